//! Waiting a moment without sleeping, for as long as that pays.
//!
//! Waking a thread takes longer than a broker on the same machine takes to answer. So a thread
//! that expects news at once looks for it a little while before it sleeps. Each look in vain
//! doubles the number of waits that do not look, so a far broker or a busy machine costs little.

use std::thread;
use std::time::Duration;

use kuring_core::time::Time;

use crate::clock;

const SKIPS_MAX: u32 = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Spinner {
    limit: Duration,
    skips_left: u32,
    skips_after_miss: u32,
}

impl Spinner {
    pub(crate) const fn new(limit: Duration) -> Self {
        Self { limit, skips_left: 0, skips_after_miss: 1 }
    }

    /// Returns when `has_come` says so, at the limit or `deadline`, or at once if this wait is
    /// skipped.
    pub(crate) fn wait(&mut self, deadline: Time, mut has_come: impl FnMut() -> bool) {
        if self.skips_left > 0 {
            self.skips_left -= 1;
            return;
        }
        let end = deadline.min(clock::now() + self.limit);
        while !has_come() {
            // The thread that is to bring the news may be waiting for this core.
            thread::yield_now();
            if clock::now() >= end {
                self.skips_left = self.skips_after_miss;
                self.skips_after_miss = (2 * self.skips_after_miss).min(SKIPS_MAX);
                return;
            }
        }
        self.skips_after_miss = (self.skips_after_miss * 7 / 8).max(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits_that_look(spinner: &mut Spinner, waits: usize, has_come: bool) -> usize {
        let looks = |_: &usize| {
            let mut has_looked = false;
            spinner.wait(Time::NEVER, || {
                has_looked = true;
                has_come
            });
            has_looked
        };
        (0..waits).filter(looks).count()
    }

    #[test]
    fn it_stops_looking_in_vain_and_starts_again_when_news_comes_at_once() {
        let mut spinner = Spinner::new(Duration::from_micros(1));
        assert_eq!(waits_that_look(&mut spinner, 1033, false), 10);
        assert_eq!(waits_that_look(&mut spinner, 5 * 1025, false), 5);
        assert_eq!(waits_that_look(&mut spinner, 100, true), 100);
        assert_eq!(waits_that_look(&mut spinner, 3, false), 2);
    }

    #[test]
    fn a_deadline_that_comes_before_the_news_is_a_miss() {
        let mut spinner = Spinner::new(Duration::from_secs(3600));
        spinner.wait(clock::now(), || false);
        assert_eq!(waits_that_look(&mut spinner, 1, true), 0);
    }
}
