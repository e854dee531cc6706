//! An LZ4 frame of independent blocks. Kafka refuses linked ones.

use lz4_flex::block::{CompressTable, compress_into_with_table, get_maximum_output_size};

use super::LZ4_FAST;
use super::lz4_search::Search;
use super::{Codec, append_with};

pub(super) enum Lz4 {
    Fast(CompressTable),
    High(Search),
}

impl Lz4 {
    pub(super) fn new(level: u32) -> Self {
        match level {
            LZ4_FAST => Self::Fast(CompressTable::large()),
            _ => Self::High(Search::new(level)),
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
            let prefix = out.len();
            let start = prefix + 4;
            out.resize(start, 0);
            match self {
                Self::Fast(table) => {
                    append_with(out, get_maximum_output_size(block.len()), |room| {
                        compress_into_with_table(block, room, table).ok()
                    })?
                }
                Self::High(search) => search.append(block, out),
            }
            let mut len = (out.len() - start) as u32;
            if len as usize >= block.len() {
                len = block.len() as u32 | STORED;
                out.truncate(start);
                out.extend_from_slice(block);
            }
            out[prefix..start].copy_from_slice(&len.to_le_bytes());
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
