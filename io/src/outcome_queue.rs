//! The queue of outcomes that the user's own loop polls.

use std::sync::Arc;

use kuring_core::accumulator::{Accumulator, Poller};
use kuring_core::types::outcome::Outcome;

/// The outcomes of records that have a [token](crate::Record::token), in order within each
/// partition. Made by [`Builder::build_polled`](crate::Builder::build_polled).
///
/// A batch keeps its share of `buffer.memory` until its outcomes are polled. So if you stop
/// polling, sends are refused or wait, and no outcome is lost; a thread that both sends and polls
/// should use [`try_send`](crate::Topic::try_send). The queue can still be polled after the
/// producer is closed. Once it is dropped, outcomes are discarded.
///
/// ```
/// # use std::time::Duration;
/// # use kuring::{Producer, Record};
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// let (producer, mut outcomes) = Producer::builder(cluster.bootstrap()).build_polled()?;
/// let ticks = producer.topic("ticks")?;
/// ticks.ready(Duration::from_secs(10))?;
/// ticks.try_send(Record::new("101.5").token(7))?;
///
/// while outcomes.poll(64, |token, outcome| assert!(token == 7 && outcome.result().is_ok())) == 0 {}
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct OutcomeQueue(Poller);

impl OutcomeQueue {
    pub(crate) fn new(accumulator: Arc<Accumulator>) -> Self {
        Self(Poller::new(accumulator))
    }

    /// Calls `visitor` with the token and the outcome of up to `limit` records, and returns how
    /// many there were.
    ///
    /// It never waits, takes a lock, allocates or frees. With `sender.idle=spin` it makes no system
    /// call either.
    #[inline]
    pub fn poll(&mut self, limit: usize, visitor: impl FnMut(u64, &Outcome<'_>)) -> usize {
        self.0.poll(limit, visitor)
    }
}
