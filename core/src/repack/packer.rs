//! The slow path: making a batch outside the slab, from some of a batch's records, or compressed.
//!
//! The records stay in the slab as they were written, so a batch can be cut again after any
//! answer, and a record that fails can be shown whole. A retry packs them again.

use super::record_range::RecordRange;
use crate::config::Compression;
use crate::encoding::renumber::renumber;
use crate::protocol::batch::{self, BatchSequence, HEADER_LEN};
use crate::protocol::compression::Compressor;

/// One thread's codec and scratch memory, which is two batches at most.
#[derive(Debug)]
pub struct Packer {
    compressor: Option<Compressor>,
    renumbered: Vec<u8>,
    packed: Vec<u8>,
}

impl Packer {
    /// A packer that compresses like this.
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

    /// A whole batch of the cut's records. If they would not shrink they go uncompressed.
    pub(crate) fn pack(&mut self, cut: &RecordRange, stamp: BatchSequence) -> &[u8] {
        let (mut contents, mut records) = (cut.batch.contents(), cut.batch.records());
        if !cut.is_whole_batch() {
            self.renumbered.clear();
            let kept = cut.kept().map(|(_, stored)| stored);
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
        batch::write_header_with_codec(&mut self.packed, contents, stamp, codec_id);
        &self.packed
    }
}
