//! A zstd frame. Unlike Java's it states its content size, which spares a consumer from guessing.

use zstd::bulk::Compressor;

use super::{Codec, append_with};

pub(super) struct Zstd(Compressor<'static>);

impl Zstd {
    pub(super) fn new(level: i32) -> Option<Self> {
        Compressor::new(level).ok().map(Self)
    }
}

impl Codec for Zstd {
    fn id(&self) -> i16 {
        4
    }

    fn append(&mut self, records: &[u8], out: &mut Vec<u8>) -> Option<()> {
        append_with(out, records.len(), |room| self.0.compress_to_buffer(records, room).ok())
    }
}
