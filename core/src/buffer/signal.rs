//! The flag through which other threads tell the sender of work, and learn whether it must be woken.
//!
//! ```text
//! word:  | groups with a used standby: 48 | the work that ends this sleep: 8 | the work announced: 8 |
//! ```
//!
//! 1. Both sides change the word by read-modify-write. So either the sender sees the work before it
//!    sleeps, or the thread that brings the work sees that the sender sleeps. Raising has release
//!    ordering and [`Signal::take`] has acquire ordering, so the sender sees the work itself.
//! 2. A `send_now` stores its time and then raises. Its records may be in a batch that another thread
//!    has opened and not yet announced. That thread raises and then reads the time, and raising also
//!    has acquire ordering. So either the sender finds the batch, or its opener wakes the sender again.
//! 3. The first record of a kept standby names its partition in the same write, and pushes it on no
//!    stack. Partitions whose indexes are equal modulo [`GROUPS`] share a bit.

use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::base::sync::atomic::{AtomicU64, AtomicUsize};
use crate::base::time::Time;

const WAKE_FOR_SHIFT: u32 = 8;
const WORK_BITS: u64 = (1 << WAKE_FOR_SHIFT) - 1;
const GROUPS_SHIFT: usize = 16;
pub(crate) const GROUPS: usize = 64 - GROUPS_SHIFT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    /// A batch was opened, and has `linger.ms` to wait.
    Lingering = 0b0001,
    /// A batch is full, and can wait for a moment.
    Filled = 0b0010,
    /// Something can be done at once.
    Urgent = 0b0100,
    /// Every linger is to end. That is urgent too.
    SendNow = 0b1100,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sleep {
    /// The sender will wake by itself in a moment, so only urgent work wakes it.
    Brief = 0b100,
    /// It will wake by itself within `linger.ms`, so a batch that was opened does not wake it.
    Light = 0b110,
    /// Any work wakes it.
    Deep = 0b111,
}

/// The work that was announced between two turns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct News(u64);

impl News {
    pub(crate) fn is_any(self) -> bool {
        self.0 & WORK_BITS != 0
    }

    pub(crate) fn has(self, work: Work) -> bool {
        self.0 & work as u64 == work as u64
    }

    /// The groups in which a kept standby has taken its first record (rule 3).
    pub(crate) fn groups(self) -> impl Iterator<Item = usize> {
        let first = Some(self.0 >> GROUPS_SHIFT).filter(|bits| *bits != 0);
        std::iter::successors(first, |bits| Some(bits & (bits - 1)).filter(|bits| *bits != 0))
            .map(|bits| bits.trailing_zeros() as usize)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Signal {
    word: AtomicU64,
    /// Just after the time of the latest `send_now`.
    hurried_before: AtomicU64,
    /// About how many bytes of full batches the sender has not seen. It hands over nothing.
    filled_len: AtomicUsize,
}

impl Signal {
    /// Announces work, and returns whether the caller must wake the sender. At most one caller is
    /// told to during one sleep.
    #[must_use]
    pub(crate) fn raise(&self, work: Work) -> bool {
        self.raise_bits(work as u64)
    }

    /// The same for work in a partition, whose oldest batch was `opened_at` (rule 2).
    #[must_use]
    pub(crate) fn announce(&self, work: Work, opened_at: impl FnOnce() -> Option<Time>) -> bool {
        let is_hurried = || {
            let before = self.hurried_before();
            before > Time::ZERO && opened_at().is_some_and(|opened_at| opened_at < before)
        };
        self.raise(work) || (work == Work::Lingering && is_hurried() && self.raise(Work::Urgent))
    }

    /// The same for a full batch of `len` bytes. Such batches are urgent once they add up to `len_max`.
    #[must_use]
    pub(crate) fn announce_filled(&self, len: usize, len_max: usize) -> bool {
        let is_urgent = self.filled_len.fetch_add(len, Relaxed) + len >= len_max;
        self.raise_bits(Work::Filled as u64 | if is_urgent { Work::Urgent as u64 } else { 0 })
    }

    /// The same for the first record of a kept standby, in the partition of this index (rule 3).
    #[must_use]
    pub(crate) fn announce_standby(&self, index: usize) -> bool {
        self.raise_bits(Work::Urgent as u64 | 1 << (GROUPS_SHIFT + index % GROUPS))
    }

    /// The same for a `send_now` at `now`.
    #[must_use]
    pub(crate) fn hurry(&self, now: Time) -> bool {
        self.hurried_before.fetch_max(now.nanos().saturating_add(1), Relaxed);
        self.raise(Work::SendNow)
    }

    /// The batches that were opened before this are not to linger.
    pub(crate) fn hurried_before(&self) -> Time {
        Time::from_nanos(self.hurried_before.load(Relaxed))
    }

    /// Marks the sender asleep. Returns `false` if there is already work that would end this kind of
    /// sleep, and the sender must then stay awake.
    #[must_use]
    pub(crate) fn try_sleep(&self, sleep: Sleep) -> bool {
        self.word.fetch_or((sleep as u64) << WAKE_FOR_SHIFT, Relaxed) & sleep as u64 == 0
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.word.load(Relaxed) & WORK_BITS != 0
    }

    /// Marks the sender awake, and gives the work that was announced since the last call.
    pub(crate) fn take(&self) -> News {
        // A spinning sender must not pull the cache line away from the threads that raise.
        let news = News(if self.word.load(Relaxed) == 0 { 0 } else { self.word.swap(0, Acquire) });
        if news.has(Work::Filled) {
            self.filled_len.store(0, Relaxed);
        }
        news
    }

    #[inline(always)]
    fn raise_bits(&self, bits: u64) -> bool {
        let before = self.word.fetch_or(bits, AcqRel);
        let wake_for = before >> WAKE_FOR_SHIFT & WORK_BITS;
        wake_for & bits != 0 && wake_for & before == 0
    }
}
