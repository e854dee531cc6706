//! Measuring each record from before its send to its outcome. Times are in microseconds.

use std::sync::mpsc::Sender;

use super::Flags;
use super::latencies::{Latencies, Totals};
use super::report::{Format, Measured};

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

/// Prints progress as records are written, and hands over what it has measured when it is dropped.
/// The listener owns it, so no outcome pays for a lock.
pub(super) struct Meter {
    format: Format,
    interval: u64,
    /// Since the last progress line, or the first send.
    window: Option<Totals>,
    measured: Measured,
    recipient: Sender<Measured>,
}

impl Meter {
    pub(super) fn new(flags: &Flags, recipient: Sender<Measured>) -> Self {
        Self {
            format: Format::of(flags),
            interval: u64::from(flags.reporting_interval) * 1000,
            window: None,
            measured: Measured::default(),
            recipient,
        }
    }

    #[inline]
    pub(super) fn count_written(&mut self, Stamp { sent, is_steady }: Stamp, bytes: u64, now: u64) {
        let latency = now.saturating_sub(sent);
        self.measured.end = now;
        self.measured.all.get_or_insert_with(Latencies::new).add(sent, latency, bytes);
        if is_steady {
            let steady = self.measured.steady.get_or_insert_with(|| {
                self.format.progress("In steady state.");
                Latencies::new()
            });
            steady.add(sent, latency, bytes);
        }
        let window = self.window.get_or_insert(Totals::starting_at(sent));
        window.add(latency, bytes);
        if now.saturating_sub(window.start) >= self.interval {
            self.format.progress(window.progress_line(now));
            *window = Totals::starting_at(now);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // Nobody listens if the producer could not be built.
        let _ = self.recipient.send(std::mem::take(&mut self.measured));
    }
}
