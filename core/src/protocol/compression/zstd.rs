//! A zstd frame. Unlike Java's it states its content size, which spares a consumer from guessing.

use std::io::Cursor;

use zstd::bulk::Compressor;
use zstd::zstd_safe::{CLEVEL_DEFAULT, CParameter};

use super::Codec;

/// The tables that the default level has for 16 KiB, which is Java's batch. Those that it would
/// take for 1 MiB are four times the size, and push the batch out of the core's cache.
const DEFAULT_TABLES: [CParameter; 2] = [CParameter::HashLog(15), CParameter::ChainLog(14)];

pub(super) struct Zstd(Compressor<'static>);

impl Zstd {
    pub(super) fn new(level: i32) -> Option<Self> {
        let mut compressor = Compressor::new(level).ok()?;
        if level == CLEVEL_DEFAULT {
            DEFAULT_TABLES.into_iter().try_for_each(|size| compressor.set_parameter(size)).ok()?;
        }
        Some(Self(compressor))
    }
}

impl Codec for Zstd {
    fn id(&self) -> i16 {
        4
    }

    fn append(&mut self, records: &[u8], out: &mut Vec<u8>) -> Option<()> {
        out.reserve(records.len());
        let end = out.len() as u64;
        let mut spare = Cursor::new(out);
        spare.set_position(end);
        self.0.compress_to_buffer(records, &mut spare).ok().map(drop)
    }
}
