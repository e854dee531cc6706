//! The flag through which other threads tell the sender of work, and learn whether it must be woken.
//!
//! Both sides change one word by read-modify-write. So either the sender sees the work before it
//! sleeps, or the thread that brings the work sees that the sender sleeps. [`Signal::raise`] has
//! release ordering and [`Signal::take`] has acquire ordering, so the sender sees the work itself.

use crate::base::sync::atomic::AtomicU32;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The word's low two bits are the [`Work`] that has been announced. The two above them are the
/// kinds of work that the sleeping sender wants to be woken for.
const WAKE_FOR_SHIFT: u32 = 2;
const WORK_BITS: u32 = 0b11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    /// A batch was opened, and has `linger.ms` to wait.
    Lingering = 0b01,
    /// Something can be done at once.
    Urgent = 0b10,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sleep {
    /// The sender will wake by itself within `linger.ms`, so only urgent work wakes it.
    Light = 0b10,
    /// Any work wakes it.
    Deep = 0b11,
}

#[derive(Debug, Default)]
pub(crate) struct Signal(AtomicU32);

impl Signal {
    /// Announces work, and returns whether the caller must wake the sender. At most one caller is
    /// told to during one sleep.
    #[must_use]
    pub(crate) fn raise(&self, work: Work) -> bool {
        let before = self.0.fetch_or(work as u32, Release);
        let wake_for = before >> WAKE_FOR_SHIFT;
        wake_for & work as u32 != 0 && wake_for & before == 0
    }

    /// Marks the sender asleep. Returns `false` if there is already work that would end this kind of
    /// sleep, and the sender must then stay awake.
    #[must_use]
    pub(crate) fn try_sleep(&self, sleep: Sleep) -> bool {
        self.0.fetch_or((sleep as u32) << WAKE_FOR_SHIFT, Relaxed) & sleep as u32 == 0
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Relaxed) & WORK_BITS != 0
    }

    /// Marks the sender awake, and says whether work was announced since the last call.
    pub(crate) fn take(&self) -> bool {
        // A spinning sender must not pull the cache line away from the threads that raise.
        self.0.load(Relaxed) != 0 && self.0.swap(0, Acquire) & WORK_BITS != 0
    }
}
