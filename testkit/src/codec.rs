//! Reads the four codecs' framings as Kafka does, in bounded memory.

use std::borrow::Cow;
use std::io::Read;

use crate::batch::BatchError;
use crate::cursor::Cursor;

/// How a batch's records are compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Codec {
    /// Not at all.
    None,
    /// With gzip.
    Gzip,
    /// With Snappy, in Xerial's framing or as one bare block.
    Snappy,
    /// As an LZ4 frame.
    Lz4,
    /// With Zstandard.
    Zstd,
}

impl Codec {
    pub(crate) fn from_id(id: u8) -> Result<Self, BatchError> {
        let by_id = [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];
        by_id.get(usize::from(id)).copied().ok_or(BatchError::Codec(id))
    }
}

/// The most that a batch's records may take up once decompressed. Kafka has no such limit, but it
/// does not share its memory with the test.
pub(crate) const MAX_DECOMPRESSED_SIZE: usize = 128 * 1024 * 1024;

/// The uncompressed form of what follows a batch's header, given the codec's id.
pub fn decompress(codec: u8, body: &[u8]) -> Result<Cow<'_, [u8]>, BatchError> {
    let mut out = Vec::new();
    let read = match Codec::from_id(codec)? {
        Codec::None => return Ok(Cow::Borrowed(body)),
        Codec::Gzip => drain(flate2::bufread::MultiGzDecoder::new(body), &mut out),
        Codec::Snappy => snappy(body, &mut out),
        Codec::Lz4 => lz4(body, &mut out),
        Codec::Zstd => zstd(body, &mut out),
    };
    match read {
        Ok(()) => Ok(Cow::Owned(out)),
        Err(Failure::Malformed) => Err(BatchError::Compression(codec)),
        Err(Failure::TooLarge) => Err(BatchError::DecompressedSize),
    }
}

enum Failure {
    Malformed,
    TooLarge,
}

fn drain(decoder: impl Read, out: &mut Vec<u8>) -> Result<(), Failure> {
    let room = MAX_DECOMPRESSED_SIZE - out.len();
    decoder.take(room as u64 + 1).read_to_end(out).map_err(|_| Failure::Malformed)?;
    if out.len() > MAX_DECOMPRESSED_SIZE { Err(Failure::TooLarge) } else { Ok(()) }
}

/// Xerial's framing, or else one bare block, which is what librdkafka writes.
fn snappy(body: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
    let Some(framed) = body.strip_prefix(b"\x82SNAPPY\0") else { return snappy_block(body, out) };
    let mut cursor = Cursor(framed);
    let _versions = cursor.take(8).ok_or(Failure::Malformed)?;
    while cursor.remaining() > 0 {
        let block = cursor.i32().and_then(|length| cursor.take(length.try_into().ok()?));
        snappy_block(block.ok_or(Failure::Malformed)?, out)?;
    }
    Ok(())
}

fn snappy_block(block: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
    let length = snap::raw::decompress_len(block).map_err(|_| Failure::Malformed)?;
    // At best 3 bytes stand for 64, so a larger claim is false and must not be allocated.
    if length / 22 > block.len() {
        return Err(Failure::Malformed);
    }
    let start = out.len();
    if start + length > MAX_DECOMPRESSED_SIZE {
        return Err(Failure::TooLarge);
    }
    out.resize(start + length, 0);
    let read = snap::raw::Decoder::new().decompress(block, &mut out[start..]);
    read.map(drop).map_err(|_| Failure::Malformed)
}

fn lz4(body: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
    const INDEPENDENT_BLOCKS: u8 = 0x20;
    let [0x04, 0x22, 0x4d, 0x18, flags, ..] = body else { return Err(Failure::Malformed) };
    if flags & INDEPENDENT_BLOCKS == 0 {
        return Err(Failure::Malformed);
    }
    // The decoder takes the end of its input for an end mark, and Kafka does not. So it is given
    // a block size that no frame may have, which it reaches only if the mark is missing.
    const PAST_THE_END: &[u8] = &[0xff; 4];
    let mut input = body.chain(PAST_THE_END);
    drain(lz4_flex::frame::FrameDecoder::new(&mut input), out)?;
    let (rest, past) = input.into_inner();
    if rest.is_empty() && past == PAST_THE_END { Ok(()) } else { Err(Failure::Malformed) }
}

fn zstd(mut body: &[u8], out: &mut Vec<u8>) -> Result<(), Failure> {
    // The window of level 22, and the largest that zstd's own decoder takes unasked.
    const MAX_WINDOW: u64 = 1 << 27;
    while !body.is_empty() {
        let frame =
            ruzstd::decoding::StreamingDecoder::new_with_max_window_size(&mut body, MAX_WINDOW);
        drain(frame.map_err(|_| Failure::Malformed)?, out)?;
    }
    Ok(())
}
