//! The values of generated records.

use std::io::Write;

use anyhow::{Context, Result};
use fastrand::Rng;

use super::report::Format;
use super::{Flags, payload_file};

/// Small enough to stay in the cache, and prime so that every start in it is used.
const STARTS: usize = 131_071;

pub(super) enum Payloads {
    /// Random letters A to Z. To draw each record's afresh would cost several times more than to
    /// send it, so each is the next window on one pool.
    Letters {
        pool: Vec<u8>,
        len: usize,
        start: usize,
        step: usize,
    },
    Entries(payload_file::Entries, Rng),
    Numbers(Vec<u8>),
}

impl Payloads {
    pub(super) fn new(flags: &Flags, mut random: Rng) -> Result<Self> {
        if let Some(path) = &flags.payload_file {
            let format = Format::of(flags);
            let shown = std::path::absolute(path).context("cannot find --payload-file")?;
            format.progress(format_args!("Reading payloads from: {}", shown.display()));
            let entries = payload_file::Entries::read(path, &flags.payload_delimiter)?;
            format.progress(format_args!("Number of records read: {}", entries.count()));
            Ok(Self::Entries(entries, random))
        } else if flags.payload_monotonic {
            Ok(Self::Numbers(Vec::new()))
        } else {
            let len = flags.record_size as usize;
            let pool = (0..STARTS + len).map(|_| random.u8(b'A'..=b'Z')).collect();
            Ok(Self::Letters { pool, len, start: 0, step: (len % STARTS).max(1) })
        }
    }

    pub(super) fn usual_len(&self) -> usize {
        match self {
            Self::Letters { len, .. } => *len,
            Self::Entries(entries, _) => entries.average_len(),
            Self::Numbers(_) => 8,
        }
    }

    #[inline]
    pub(super) fn of_record(&mut self, index: u64) -> &[u8] {
        match self {
            Self::Letters { pool, len, start, step } => {
                *start += *step;
                if *start >= STARTS {
                    *start -= STARTS;
                }
                &pool[*start..][..*len]
            }
            Self::Entries(entries, random) => entries.nth(random.usize(..entries.count())),
            Self::Numbers(text) => decimal(index, text),
        }
    }
}

pub(super) fn decimal(number: u64, text: &mut Vec<u8>) -> &[u8] {
    text.clear();
    // Writing to a `Vec` cannot fail.
    let _ = write!(text, "{number}");
    text
}
