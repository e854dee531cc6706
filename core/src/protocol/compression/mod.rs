//! Compresses a batch's records, framed as the Java client frames them.

#[cfg(feature = "gzip")]
mod gzip;
#[cfg(feature = "lz4")]
mod lz4;
#[cfg(feature = "lz4")]
mod lz4_search;
#[cfg(feature = "snappy")]
mod snappy;
#[cfg(feature = "zstd")]
mod zstd;

use std::fmt;

/// The Java client uses the fast LZ4 compressor at this level, and the HC one at every other.
pub(crate) const LZ4_FAST: u32 = 9;

/// The codec, with its level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the variants are the values of compression.type")]
pub enum Compression {
    #[default]
    None,
    Gzip(u32),
    Snappy,
    Lz4(u32),
    Zstd(i32),
}

/// One codec at one level, with the working memory that it reuses from batch to batch.
pub struct Compressor {
    codec: Box<dyn Codec>,
}

impl Compressor {
    /// `None` for no compression, and for a codec whose cargo feature is off.
    pub fn new(compression: Compression) -> Option<Self> {
        let codec: Option<Box<dyn Codec>> = match compression {
            #[cfg(feature = "gzip")]
            Compression::Gzip(level) => Some(Box::new(gzip::Gzip::new(level))),
            #[cfg(feature = "snappy")]
            Compression::Snappy => Some(Box::new(snappy::Snappy::new())),
            #[cfg(feature = "lz4")]
            Compression::Lz4(level) => Some(Box::new(lz4::Lz4::new(level))),
            #[cfg(feature = "zstd")]
            Compression::Zstd(level) => Some(Box::new(zstd::Zstd::new(level)?)),
            _ => None,
        };
        codec.map(|codec| Self { codec })
    }

    /// The codec's bits in a batch's attributes.
    pub fn codec_id(&self) -> i16 {
        self.codec.id()
    }

    /// Appends the compressed form of `records` to `out`. If that is no smaller than `records`, or
    /// the codec fails, it returns false and leaves the contents of `out` as they were.
    #[must_use]
    pub fn compress(&mut self, records: &[u8], out: &mut Vec<u8>) -> bool {
        let start = out.len();
        let shrank = self.codec.append(records, out).is_some() && out.len() - start < records.len();
        if !shrank {
            out.truncate(start);
        }
        shrank
    }
}

impl fmt::Debug for Compressor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compressor").field("codec_id", &self.codec_id()).finish_non_exhaustive()
    }
}

trait Codec: Send {
    fn id(&self) -> i16;

    /// Appends one whole frame. It may give up once the frame is sure to be no smaller than
    /// `records`, and need not clean up `out` then.
    fn append(&mut self, records: &[u8], out: &mut Vec<u8>) -> Option<()>;
}

/// Lends `write` this much room at the end of `out`, and keeps as many bytes as it says it wrote.
#[cfg(any(feature = "gzip", feature = "snappy", feature = "lz4"))]
fn append_with(
    out: &mut Vec<u8>,
    room: usize,
    write: impl FnOnce(&mut [u8]) -> Option<usize>,
) -> Option<()> {
    let start = out.len();
    out.resize(start + room, 0);
    let written = write(&mut out[start..])?;
    out.truncate(start + written);
    Some(())
}
