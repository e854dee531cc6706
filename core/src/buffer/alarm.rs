//! The flag through which a thread that waits on a descriptor asks to be woken.
//!
//! 1. The sleeper *arms* the alarm and then looks for work. The waker adds work and then *triggers*
//!    the alarm, which disarms it. Both swap one word, so one of the two sees the other.
//! 2. Only a trigger that finds it armed makes the descriptor readable, so a sleeper that never arms
//!    costs no system call.
//! 3. The waker may be slow to do that. So the sleeper counts the wake-ups that are due, and clears
//!    the descriptor before each arming until it has had them all. A late one ends a wait early, and
//!    never leaves the descriptor readable for good.

use crate::base::sync::atomic::AtomicBool;
use crate::base::sync::atomic::Ordering::AcqRel;

#[derive(Debug, Default)]
pub(crate) struct Alarm(AtomicBool);

impl Alarm {
    /// For after work has been added. Returns whether the caller must wake the sleeper.
    #[must_use]
    pub(crate) fn trigger(&self) -> bool {
        self.0.swap(false, AcqRel)
    }
}

/// What the one thread that arms an [`Alarm`] knows of it.
#[derive(Debug, Default)]
pub(crate) struct Sleeper {
    has_armed: bool,
    wake_ups_due: u64,
}

impl Sleeper {
    /// Arms `alarm` if `is_idle`, and says whether it did. `clear` makes the descriptor unreadable,
    /// and says how many wake-ups it had.
    pub(crate) fn arm(
        &mut self,
        alarm: &Alarm,
        clear: impl FnOnce() -> u64,
        mut is_idle: impl FnMut() -> bool,
    ) -> bool {
        // A caller that is never idle then makes no system call, and causes none.
        if !is_idle() {
            return false;
        }
        self.disarm(alarm);
        if self.wake_ups_due > 0 {
            self.wake_ups_due = self.wake_ups_due.saturating_sub(clear());
        }
        alarm.0.swap(true, AcqRel);
        self.has_armed = true;
        let is_idle = is_idle();
        if !is_idle {
            self.disarm(alarm);
        }
        is_idle
    }

    fn disarm(&mut self, alarm: &Alarm) {
        if std::mem::take(&mut self.has_armed) && !alarm.0.swap(false, AcqRel) {
            self.wake_ups_due += 1;
        }
    }
}
