//! Measuring each record from before its send to its outcome. Times are in microseconds.

use super::Flags;
use super::latencies::{Latencies, Totals};
use crate::console;

/// A clock that is read twice for every record, so it uses the cycle counter where that is sound.
#[derive(Clone)]
pub(super) struct Stopwatch {
    clock: quanta::Clock,
    origin: u64,
}

impl Stopwatch {
    pub(super) fn start() -> Self {
        let clock = quanta::Clock::new();
        Self { origin: clock.raw(), clock }
    }

    #[inline]
    pub(super) fn now(&self) -> u64 {
        self.clock.delta_as_nanos(self.origin, self.clock.raw()) / 1000
    }
}

/// What the meter needs to know of a send. It travels as the record's token.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub(super) sent: u64,
    /// There was a warm-up, and this record came after it.
    pub(super) is_steady: bool,
}

impl Stamp {
    pub(super) fn from_token(token: u64) -> Self {
        Self { sent: token >> 1, is_steady: token & 1 == 1 }
    }

    pub(super) fn token(self) -> u64 {
        self.sent << 1 | u64::from(self.is_steady)
    }
}

/// Prints progress as records are written, and the summaries when it is dropped. The listener owns
/// it, so no outcome pays for a lock.
pub(super) struct Meter {
    record_size: u32,
    interval: u64,
    /// Since the last progress line, or the first send.
    window: Option<Totals>,
    all: Latencies,
    steady: Option<Latencies>,
    last_outcome: u64,
}

impl Meter {
    pub(super) fn new(flags: &Flags) -> Self {
        Self {
            record_size: flags.record_size,
            interval: u64::from(flags.reporting_interval) * 1000,
            window: None,
            all: Latencies::new(),
            steady: None,
            last_outcome: 0,
        }
    }

    #[inline]
    pub(super) fn count_written(&mut self, Stamp { sent, is_steady }: Stamp, now: u64) {
        let latency = now.saturating_sub(sent);
        self.last_outcome = now;
        self.all.add(sent, latency);
        if is_steady {
            let steady = self.steady.get_or_insert_with(|| {
                console::print("In steady state.");
                Latencies::new()
            });
            steady.add(sent, latency);
        }
        let window = self.window.get_or_insert(Totals::starting_at(sent));
        window.add(latency);
        if now.saturating_sub(window.start) >= self.interval {
            console::print(window.progress_line(now, self.record_size));
            *window = Totals::starting_at(now);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // With nothing written there is nothing to measure.
        if self.window.is_none() {
            return;
        }
        console::print(self.all.summary_line("", self.last_outcome, self.record_size));
        if let Some(steady) = &self.steady {
            console::print(steady.summary_line(
                " steady state",
                self.last_outcome,
                self.record_size,
            ));
        }
    }
}
