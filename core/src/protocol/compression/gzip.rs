//! A gzip stream. `flate2`'s own gzip writer cannot be reused, so this frames raw deflate.

use flate2::{Compress, Compression, Crc, FlushCompress, Status};

use super::{Codec, append_with};

pub(super) struct Gzip(Compress);

impl Gzip {
    pub(super) fn new(level: u32) -> Self {
        Self(Compress::new(Compression::new(level.min(9)), false))
    }
}

impl Codec for Gzip {
    fn id(&self) -> i16 {
        1
    }

    fn append(&mut self, records: &[u8], out: &mut Vec<u8>) -> Option<()> {
        out.extend_from_slice(&HEADER);
        self.0.reset();
        append_with(out, records.len(), |room| {
            let status = self.0.compress(records, room, FlushCompress::Finish).ok()?;
            (status == Status::StreamEnd).then(|| self.0.total_out() as usize)
        })?;
        let mut crc = Crc::new();
        crc.update(records);
        out.extend_from_slice(&crc.sum().to_le_bytes());
        out.extend_from_slice(&crc.amount().to_le_bytes());
        Some(())
    }
}

/// Deflate, with no flags, no time and an unknown operating system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
