//! What every component of the sender is given: the settings, the time, a source of randomness,
//! and the accumulator that application threads write to.
//!
//! Nothing in here passes news from one component to another. They return events for that.

use std::sync::Arc;
use std::time::Duration;

use crate::accumulator::{Accumulator, Topic};
use crate::base::time::{Backoff, Time};
use crate::config::Config;
use crate::metrics::State;
use crate::metrics::counters::TrafficCounters;
use crate::types::error::Cause;

#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) config: Config,
    pub(crate) accumulator: Arc<Accumulator>,
    pub(crate) random: fastrand::Rng,
    /// The time of the turn, or of the I/O event, that is being handled.
    pub(crate) now: Time,
    turn_began: Time,
    /// A `send_now` has ended the linger of the batches that were opened before this.
    pub(crate) hurried_before: Time,
    /// When the wall clock was last read, and its milliseconds since the Unix epoch then.
    wall_clock: (Time, i64),
}

impl Context {
    pub(crate) fn new(config: Config, accumulator: Arc<Accumulator>, seed: u64) -> Self {
        Self {
            config,
            accumulator,
            random: fastrand::Rng::with_seed(seed),
            now: Time::ZERO,
            turn_began: Time::ZERO,
            hurried_before: Time::ZERO,
            wall_clock: (Time::ZERO, 0),
        }
    }

    pub(crate) fn begin_turn(&mut self, now: Time) {
        (self.now, self.turn_began) = (now, now);
    }

    pub(crate) fn set_wall_clock(&mut self, now: Time, unix_millis: i64) {
        self.wall_clock = (now, unix_millis);
    }

    /// `time` if the last turn came before it, and otherwise [`Time::NEVER`].
    ///
    /// This is for the end of a pause, such as a backoff. If work is still undone after the pause
    /// has ended, it waits for something else, and waking the sender for it would only spin.
    pub(crate) fn if_ahead(&self, time: Time) -> Time {
        if time > self.turn_began { time } else { Time::NEVER }
    }

    /// When to try again after `earlier_failures` failures in a row before this one.
    pub(crate) fn after_backoff(&mut self, backoff: Backoff, earlier_failures: u32) -> Time {
        self.now + backoff.delay(earlier_failures, &mut self.random)
    }

    /// How long ago a record's timestamp was, or zero if it is in the future.
    pub(crate) fn age_of(&self, unix_millis: i64) -> Duration {
        let now = self.unix_millis_at(self.now);
        Duration::from_millis(now.saturating_sub(unix_millis).max(0) as u64)
    }

    /// What the wall clock shows at `time`, in milliseconds since the Unix epoch.
    pub(crate) fn unix_millis_at(&self, time: Time) -> i64 {
        let (read_at, reading) = self.wall_clock;
        let ahead = time.since(read_at).as_millis() as i64 - read_at.since(time).as_millis() as i64;
        reading.saturating_add(ahead)
    }

    /// Adds to the counters of the topic and to those of the whole producer.
    pub(crate) fn count(&self, topic: &Topic, add: impl Fn(&TrafficCounters)) {
        add(&topic.counters);
        add(&self.accumulator.stats.traffic);
    }

    /// Sets the producer's state to `Fatal`. Only the first cause is kept.
    pub(crate) fn declare_fatal(&self, cause: Cause) {
        let status = &self.accumulator.stats.status;
        if status.state() != State::Fatal {
            tracing::error!("{cause}");
            status.publish(State::Fatal, Some(cause));
        }
    }
}

#[cfg(all(test, not(loom)))]
impl Context {
    /// A context for testing one component by itself, and the tickets of its accumulator.
    pub(crate) fn for_test(settings: &[(&str, &str)]) -> (Self, crate::buffer::ticket::TicketPool) {
        let usual = [("bootstrap.servers", "127.0.0.1:1"), ("buffer.memory", "1048576")];
        let config = Config::parse(&[&usual, settings].concat()).unwrap();
        let mut tickets = crate::buffer::ticket::TicketPool::new();
        let accumulator =
            Accumulator::new(&config, None, false, None, &mut tickets, Box::new(|| ()));
        (Self::new(config, Arc::new(accumulator.unwrap().0), 1), tickets)
    }
}
