//! Records whose every byte follows from their name, so that the log alone shows a torn one.

use crate::support::Stored;

/// Each sending thread has a lane.
pub(super) const LANES: usize = 4;
pub(super) const PARTITIONS: i32 = 4;
/// The most records that one call sends.
pub(super) const BURST_MAX: u64 = 8;
const NAME_LEN: usize = 8;

/// The fields are in the order in which a lane sends its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name {
    pub(super) lane: usize,
    /// The number of the child that sent it, from 1.
    pub(super) child: usize,
    pub(super) number: u64,
}

impl Name {
    /// Panics if the record is not whole.
    pub(super) fn of(stored: &Stored) -> Self {
        let value = stored.value().unwrap_or_default();
        let word = u64::from_be_bytes(*value.first_chunk().expect("a record has no name"));
        let (lane, child) = ((word >> 56) as usize, (word >> 32) as usize & 0xff_ffff);
        let name = Self { lane, child, number: word & 0xffff_ffff };
        assert!(value == name.value() && stored.key() == name.key(), "{name:?} is torn");
        assert!(name.partition().is_none_or(|it| it == stored.partition()), "{name:?} is astray");
        name
    }

    /// The last lane gives no tokens, because a record is stored differently without one.
    pub(super) fn token(self) -> Option<u64> {
        (self.lane < LANES - 1).then(|| self.word())
    }

    pub(super) fn value(self) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(self.word());
        let len_max = if random.u8(..50) == 0 { 3000 } else { 100 };
        let mut value = vec![b'.'; NAME_LEN + random.usize(..len_max)];
        let (name, rest) = value.split_at_mut(NAME_LEN);
        name.copy_from_slice(&self.word().to_be_bytes());
        let noise_len = rest.len() / 2;
        random.fill(&mut rest[..noise_len]);
        value
    }

    pub(super) fn key(self) -> Option<&'static [u8]> {
        let keys: [&[u8]; 5] = [b"a", b"bb", b"ccc", b"dddd", b"eeeee"];
        (self.number % 3 == 1).then(|| keys[self.number as usize % keys.len()])
    }

    pub(super) fn partition(self) -> Option<i32> {
        (self.number % 3 == 2).then_some(self.number as i32 % PARTITIONS)
    }

    /// Its top byte is the lane, by which the file keeps a last token for each writer.
    fn word(self) -> u64 {
        (self.lane as u64) << 56 | (self.child as u64) << 32 | self.number
    }
}
