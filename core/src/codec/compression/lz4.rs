//! An LZ4 frame of independent blocks. Kafka refuses linked ones.

use lzzzz::{lz4, lz4_hc};

use super::{Codec, append_with};

/// `lzzzz` keeps the working memory, once for each thread.
pub(super) enum Lz4 {
    Fast,
    High(i32),
}

impl Lz4 {
    /// The level is Java's, where the default of 9 stands for the fast compressor.
    pub(super) fn new(level: u32) -> Self {
        match level {
            9 => Self::Fast,
            _ => Self::High(level.clamp(1, lz4_hc::CLEVEL_MAX as u32) as i32),
        }
    }

    fn compress(&self, block: &[u8], room: &mut [u8]) -> Option<usize> {
        match *self {
            Self::Fast => lz4::compress(block, room, lz4::ACC_LEVEL_DEFAULT).ok(),
            Self::High(level) => lz4_hc::compress(block, room, level).ok(),
        }
    }
}

impl Codec for Lz4 {
    fn id(&self) -> i16 {
        3
    }

    fn append(&mut self, records: &[u8], out: &mut Vec<u8>) -> Option<()> {
        out.extend_from_slice(&HEADER);
        for block in records.chunks(BLOCK_LEN) {
            // With room for the worst case, the compressor leaves out its bounds checks.
            append_with(out, 4 + lz4::max_compressed_size(block.len()), |room| {
                let (prefix, room) = room.split_first_chunk_mut()?;
                let (mut length, mut flag) = (self.compress(block, room)?, 0);
                if length >= block.len() {
                    (length, flag) = (block.len(), STORED);
                    room[..length].copy_from_slice(block);
                }
                *prefix = (length as u32 | flag).to_le_bytes();
                Some(prefix.len() + length)
            })?;
        }
        out.extend_from_slice(&END_MARK);
        Some(())
    }
}

/// The magic; independent blocks with no checksums; 64 KiB blocks; the hash of those two bytes.
const HEADER: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const BLOCK_LEN: usize = 64 * 1024;
const STORED: u32 = 1 << 31;
const END_MARK: [u8; 4] = [0; 4];
