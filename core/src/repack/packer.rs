//! Packs a range of records into a batch of its own, and compresses it if the producer compresses.
//!
//! The records stay uncompressed in the slab. So a batch can be split after any response, and a
//! record that fails can be shown whole, with no decompressor. The price is that a retry compresses
//! again, and that compression does not make the slab last longer in an outage.

use super::record_range::RecordRange;
use crate::config::Compression;
use crate::encoding::renumber::renumber;
use crate::protocol::batch::{self, BatchSequence, HEADER_LEN};
use crate::protocol::compression::Compressor;

/// One thread's codec and scratch memory. The memory holds two batches at most.
#[derive(Debug)]
pub struct Packer {
    compressor: Option<Compressor>,
    renumbered: Vec<u8>,
    packed: Vec<u8>,
}

impl Packer {
    /// A packer that uses this codec and level.
    pub fn new(compression: Compression) -> Self {
        Self {
            compressor: Compressor::new(compression),
            renumbered: Vec::new(),
            packed: Vec::new(),
        }
    }

    pub(crate) fn compresses(&self) -> bool {
        self.compressor.is_some()
    }

    /// A batch of the range's records, with its header. They are left uncompressed if compression
    /// would not shrink them.
    pub(crate) fn pack(&mut self, range: &RecordRange, sequence: BatchSequence) -> &[u8] {
        let (mut contents, mut records) = (range.batch.contents(), range.batch.records());
        if !range.is_whole_batch() {
            self.renumbered.clear();
            let kept = range.kept().map(|(_, stored)| stored);
            contents = renumber(kept, contents.base_timestamp, &mut self.renumbered);
            records = &self.renumbered;
        }
        self.packed.resize(HEADER_LEN, 0);
        let compress = |codec: &mut Compressor| {
            codec.compress(records, &mut self.packed).then(|| codec.codec_id())
        };
        let codec_id = self.compressor.as_mut().and_then(compress).unwrap_or_else(|| {
            self.packed.extend_from_slice(records);
            0
        });
        batch::write_header_with_codec(&mut self.packed, contents, sequence, codec_id);
        &self.packed
    }
}
