//! Snappy in Xerial's framing. Kafka does not know the official frame format.

use snap::raw::{Encoder, max_compress_len};

use super::{Codec, append_with};

pub(super) struct Snappy(Encoder);

impl Snappy {
    pub(super) fn new() -> Self {
        Self(Encoder::new())
    }
}

impl Codec for Snappy {
    fn id(&self) -> i16 {
        2
    }

    fn append(&mut self, records: &[u8], out: &mut Vec<u8>) -> Option<()> {
        out.extend_from_slice(HEADER);
        records.chunks(BLOCK_LEN).try_for_each(|block| {
            append_with(out, 4 + max_compress_len(block.len()), |room| {
                let (prefix, room) = room.split_first_chunk_mut()?;
                let length = self.0.compress(block, room).ok()?;
                *prefix = (length as u32).to_be_bytes();
                Some(prefix.len() + length)
            })
        })
    }
}

/// The magic, the version, and the oldest version that can read it.
const HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const BLOCK_LEN: usize = 32 * 1024;
