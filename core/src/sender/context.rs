//! What every part of the sender needs: the settings, the time, and ways to tell the outside.

use std::sync::Arc;
use std::time::Duration;

use crate::accumulator::{Accumulator, Gate, Reporter, Topic};
use crate::base::time::Time;
use crate::buffer::ticket::TicketPool;
use crate::config::Config;
use crate::metrics::State;
use crate::metrics::counters::TrafficCounters;
use crate::types::error::{Cause, Error, ErrorKind, Fate, Recovery};
use crate::types::outcome::Verdict;

/// Trouble that goes on is logged this often at most.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Context {
    pub(super) config: Config,
    pub(super) client_id: String,
    pub(super) accumulator: Arc<Accumulator>,
    pub(super) tickets: TicketPool,
    pub(super) reporter: Reporter,
    pub(super) random: fastrand::Rng,
    pub(super) now: Time,
    /// All that had arrived by then has been read, so deadlines are judged against this time.
    pub(super) turn_began: Time,
    /// The last reading of the wall clock, in milliseconds since the Unix epoch, and when it was.
    pub(super) wall_clock: (Time, i64),
    pub(super) wake_at: Time,
    pub(super) failure_warnings: Hush,
    /// The open transaction, which every record with no outcome is in.
    pub(super) transaction: Option<Arc<Gate>>,
}

impl Context {
    /// Whether `time` has come. If not, there will be a turn when it does.
    pub(super) fn is_due(&mut self, time: Time) -> bool {
        if time > self.now {
            self.wake_by(time);
        }
        time <= self.now
    }

    pub(super) fn wake_by(&mut self, time: Time) {
        self.wake_at = self.wake_at.min(time);
    }

    /// How long ago a record's timestamp was, or zero if it is in the future.
    pub(super) fn age_of(&self, unix_millis: i64) -> Duration {
        let (read_at, reading) = self.wall_clock;
        let now = reading.saturating_add(self.now.since(read_at).as_millis() as i64);
        Duration::from_millis(now.saturating_sub(unix_millis).max(0) as u64)
    }

    /// Counts for the topic and for the whole producer.
    pub(super) fn count(&self, topic: &Topic, add: impl Fn(&TrafficCounters)) {
        add(&topic.counters);
        add(&self.accumulator.board.traffic);
    }

    /// Nobody may be waiting for these records, so their failure is logged as well.
    pub(super) fn count_failure(&mut self, topic: &Topic, records: u64, error: &Error) {
        match &self.transaction {
            Some(gate) => gate.fail(error),
            None => self.accumulator.tally.add(records, error),
        }
        self.count(topic, |traffic| match error.fate() {
            Some(Fate::NotWritten) => traffic.records_not_written.add(records),
            _ => traffic.records_unknown.add(records),
        });
        if error.kind() != ErrorKind::Aborted && self.failure_warnings.allows(self.now) {
            tracing::warn!("records are failing: {error}");
        }
    }

    /// In a transaction, has each failure say what to do next.
    pub(super) fn advise(&self, verdicts: &mut [(u32, Verdict)]) {
        if self.transaction.is_some() {
            let is_over = self.accumulator.is_closing()
                || self.accumulator.board.status.state() == State::Fatal;
            let errors = verdicts.iter_mut().filter_map(|(_, verdict)| verdict.as_mut().err());
            errors.for_each(|error| {
                error.advise(if is_over { Recovery::Fatal } else { Recovery::Abort })
            });
        }
    }

    /// The first cause stands for good.
    pub(super) fn declare_fatal(&self, cause: Cause) {
        let status = &self.accumulator.board.status;
        if status.state() != State::Fatal {
            tracing::error!("{cause}");
            status.publish(State::Fatal, Some(cause));
        }
    }
}

/// Keeps one kind of warning from flooding the log.
#[derive(Debug, Default)]
pub(super) struct Hush {
    until: Time,
}

impl Hush {
    pub(super) fn allows(&mut self, now: Time) -> bool {
        let allows = now >= self.until;
        if allows {
            self.until = now + WARNING_INTERVAL;
        }
        allows
    }
}
