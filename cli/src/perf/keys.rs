//! The keys of generated records.

use anyhow::{Result, bail};

use super::Flags;
use super::payloads::decimal;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Distribution {
    /// Null keys
    None,
    /// Each key of --record-key-range in turn
    Range,
    /// A random key of --record-key-range
    Random,
}

pub(super) struct Keys {
    range: u64,
    random: Option<fastrand::Rng>,
    text: Vec<u8>,
}

impl Keys {
    /// `None` for null keys.
    pub(super) fn new(flags: &Flags, random: fastrand::Rng) -> Result<Option<Self>> {
        let (range, random) = match (flags.key_distribution, flags.record_key_range) {
            (Distribution::None, None) => return Ok(None),
            (Distribution::None, Some(_)) => {
                bail!("--record-key-range needs --key-distribution range or random")
            }
            (_, None) => bail!("this --key-distribution needs --record-key-range"),
            (Distribution::Range, Some(range)) => (range, None),
            (Distribution::Random, Some(range)) => (range, Some(random)),
        };
        Ok(Some(Self { range, random, text: Vec::new() }))
    }

    #[inline]
    pub(super) fn of_record(&mut self, index: u64) -> &[u8] {
        let key =
            self.random.as_mut().map_or(index % self.range, |random| random.u64(..self.range));
        decimal(key, &mut self.text)
    }
}
