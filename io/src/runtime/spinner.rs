//! Spins briefly before a thread sleeps, for as long as that pays.
//!
//! Waking a thread takes longer than a broker on the same machine takes to answer. So a thread that
//! expects an event at once spins for a little while first. A spin that ends without the event is a
//! *miss*. Each miss doubles the number of waits that skip the spin, so with a distant broker or a
//! busy machine only one wait in 1,025 spins.

use std::time::Duration;
use std::{hint, thread};

use kuring_core::base::time::Time;

use crate::sys::clock;

const SKIPS_MAX: u32 = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Spinner {
    limit: Duration,
    pause: fn(),
    skips_left: u32,
    skips_after_miss: u32,
}

impl Spinner {
    /// A spinner that yields its core between checks, since the thread that it waits for may need
    /// it.
    pub(crate) const fn yielding(limit: Duration) -> Self {
        Self { limit, pause: thread::yield_now, skips_left: 0, skips_after_miss: 1 }
    }

    /// A spinner that keeps its core, which is quicker when the thread that it waits for is on
    /// another.
    pub(crate) const fn holding(limit: Duration) -> Self {
        Self { pause: hint::spin_loop, ..Self::yielding(limit) }
    }

    /// Returns true as soon as `is_ready` does. Returns false at the limit or at `deadline`, or at
    /// once if this wait skips the spin.
    pub(crate) fn wait(&mut self, deadline: Time, mut is_ready: impl FnMut() -> bool) -> bool {
        if self.skips_left > 0 {
            self.skips_left -= 1;
            return false;
        }
        let end = deadline.min(clock::now() + self.limit);
        while !is_ready() {
            (self.pause)();
            if clock::now() >= end {
                self.skips_left = self.skips_after_miss;
                self.skips_after_miss = (2 * self.skips_after_miss).min(SKIPS_MAX);
                return false;
            }
        }
        self.skips_after_miss = (self.skips_after_miss * 7 / 8).max(1);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits_that_spin(spinner: &mut Spinner, waits: usize, is_ready: bool) -> usize {
        let spins = |_: &usize| {
            let mut has_spun = false;
            let has_seen = spinner.wait(Time::NEVER, || {
                has_spun = true;
                is_ready
            });
            assert_eq!(has_seen, has_spun && is_ready);
            has_spun
        };
        (0..waits).filter(spins).count()
    }

    #[test]
    fn it_spins_less_after_each_miss_and_again_after_a_hit() {
        for new in [Spinner::yielding, Spinner::holding] {
            let mut spinner = new(Duration::from_micros(1));
            assert_eq!(waits_that_spin(&mut spinner, 1033, false), 10);
            assert_eq!(waits_that_spin(&mut spinner, 5 * 1025, false), 5);
            assert_eq!(waits_that_spin(&mut spinner, 100, true), 100);
            assert_eq!(waits_that_spin(&mut spinner, 3, false), 2);
        }
    }

    #[test]
    fn reaching_the_deadline_is_a_miss() {
        let mut spinner = Spinner::yielding(Duration::from_secs(3600));
        assert!(!spinner.wait(clock::now(), || false));
        assert_eq!(waits_that_spin(&mut spinner, 1, true), 0);
    }
}
