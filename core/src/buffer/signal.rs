//! The flag through which other threads tell the sender of work, and learn whether it must be woken.
//!
//! 1. Both sides change one word by read-modify-write. So either the sender sees the work before it
//!    sleeps, or the thread that brings the work sees that the sender sleeps. Raising has release
//!    ordering and [`Signal::take`] has acquire ordering, so the sender sees the work itself.
//! 2. A `send_now` stores its time and then raises. Its records may be in a batch that another thread
//!    has opened and not yet announced. That thread raises and then reads the time, and raising also
//!    has acquire ordering. So either the sender finds the batch, or its opener wakes the sender again.

use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::base::sync::atomic::{AtomicU32, AtomicU64};
use crate::base::time::Time;

/// The word's low bits are the [`Work`] that has been announced. Those above them are the kinds of
/// work that the sleeping sender wants to be woken for.
const WAKE_FOR_SHIFT: u32 = 8;
const WORK_BITS: u32 = (1 << WAKE_FOR_SHIFT) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    /// A batch was opened, and has `linger.ms` to wait.
    Lingering = 0b001,
    /// Something can be done at once.
    Urgent = 0b010,
    /// Every linger is to end. That is urgent too.
    SendNow = 0b110,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sleep {
    /// The sender will wake by itself within `linger.ms`, so only urgent work wakes it.
    Light = 0b10,
    /// Any work wakes it.
    Deep = 0b11,
}

/// The work that was announced between two turns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct News(u32);

impl News {
    pub(crate) fn is_any(self) -> bool {
        self.0 != 0
    }

    pub(crate) fn has(self, work: Work) -> bool {
        self.0 & work as u32 == work as u32
    }
}

#[derive(Debug, Default)]
pub(crate) struct Signal {
    word: AtomicU32,
    /// Just after the time of the latest `send_now`.
    hurried_before: AtomicU64,
}

impl Signal {
    /// Announces work, and returns whether the caller must wake the sender. At most one caller is
    /// told to during one sleep.
    #[must_use]
    pub(crate) fn raise(&self, work: Work) -> bool {
        let before = self.word.fetch_or(work as u32, AcqRel);
        let wake_for = before >> WAKE_FOR_SHIFT;
        wake_for & work as u32 != 0 && wake_for & before == 0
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
        self.word.fetch_or((sleep as u32) << WAKE_FOR_SHIFT, Relaxed) & sleep as u32 == 0
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.word.load(Relaxed) & WORK_BITS != 0
    }

    /// Marks the sender awake, and gives the work that was announced since the last call.
    pub(crate) fn take(&self) -> News {
        // A spinning sender must not pull the cache line away from the threads that raise.
        News(if self.word.load(Relaxed) == 0 { 0 } else { self.word.swap(0, Acquire) & WORK_BITS })
    }
}
