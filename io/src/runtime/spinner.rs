//! Waiting a moment without sleeping, for as long as that pays.
//!
//! Waking a thread takes longer than a broker on the same machine takes to answer. So a thread
//! that expects news at once looks for it a little while before it sleeps. Each look in vain
//! doubles the number of waits that do not look, so a far broker or a busy machine costs little.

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
    /// It offers its core between looks, for the thread that is to bring the news may need it.
    pub(crate) const fn yielding(limit: Duration) -> Self {
        Self { limit, pause: thread::yield_now, skips_left: 0, skips_after_miss: 1 }
    }

    /// It keeps its core, which is quicker when the news comes from another.
    pub(crate) const fn holding(limit: Duration) -> Self {
        Self { pause: hint::spin_loop, ..Self::yielding(limit) }
    }

    /// Returns true when `has_come` says so. Returns false at the limit or `deadline`, or at once
    /// if this wait is skipped.
    pub(crate) fn wait(&mut self, deadline: Time, mut has_come: impl FnMut() -> bool) -> bool {
        if self.skips_left > 0 {
            self.skips_left -= 1;
            return false;
        }
        let end = deadline.min(clock::now() + self.limit);
        while !has_come() {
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

    fn waits_that_look(spinner: &mut Spinner, waits: usize, has_come: bool) -> usize {
        let looks = |_: &usize| {
            let mut has_looked = false;
            let has_seen = spinner.wait(Time::NEVER, || {
                has_looked = true;
                has_come
            });
            assert_eq!(has_seen, has_looked && has_come);
            has_looked
        };
        (0..waits).filter(looks).count()
    }

    #[test]
    fn it_stops_looking_in_vain_and_starts_again_when_news_comes_at_once() {
        for new in [Spinner::yielding, Spinner::holding] {
            let mut spinner = new(Duration::from_micros(1));
            assert_eq!(waits_that_look(&mut spinner, 1033, false), 10);
            assert_eq!(waits_that_look(&mut spinner, 5 * 1025, false), 5);
            assert_eq!(waits_that_look(&mut spinner, 100, true), 100);
            assert_eq!(waits_that_look(&mut spinner, 3, false), 2);
        }
    }

    #[test]
    fn a_deadline_that_comes_before_the_news_is_a_miss() {
        let mut spinner = Spinner::yielding(Duration::from_secs(3600));
        assert!(!spinner.wait(clock::now(), || false));
        assert_eq!(waits_that_look(&mut spinner, 1, true), 0);
    }
}
