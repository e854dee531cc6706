//! A producer's health, which the sender publishes and any thread reads without waiting.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;

use crate::base::time::Time;
use crate::types::error::Cause;

/// How a producer is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// It has not yet learned the cluster's brokers and got its producer id.
    Connecting,
    /// Nothing is known to be wrong.
    Ready,
    /// A broker, topic or partition that it needs is failing. It keeps trying.
    Degraded,
    /// It will not recover: the sender has stopped or was left behind by a fork, a gapless partition
    /// has halted, or transactions have met a fatal error.
    Fatal,
    /// It has been closed.
    Closed,
}

/// A producer's health, for a readiness probe.
///
/// ```
/// # use std::time::Duration;
/// # use kuring_core::metrics::{State, Status};
/// fn is_ready(status: &Status) -> bool {
///     // A broker that hangs shows in the age long before it shows in the state.
///     status.state() == State::Ready && status.oldest_record_age() < Some(Duration::from_secs(5))
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Status {
    health: Arc<Health>,
    oldest_record_age: Option<Duration>,
}

impl Status {
    pub(crate) fn fatal(cause: Cause) -> Self {
        let health = Arc::new(Health { state: State::Fatal, cause: Some(cause) });
        Self { health, oldest_record_age: None }
    }

    /// The state. It follows events within a quarter of a second.
    pub fn state(&self) -> State {
        self.health.state
    }

    /// What is wrong, or what the producer is waiting for.
    pub fn cause(&self) -> Option<&str> {
        self.health.cause.as_ref().map(Cause::text)
    }

    /// How long the oldest record with no outcome has been waiting, if there is one. It may be too
    /// high by a quarter of a second, and it keeps growing if the sender thread is stuck.
    pub fn oldest_record_age(&self) -> Option<Duration> {
        self.oldest_record_age
    }
}

#[derive(Debug, PartialEq, Eq)]
struct Health {
    state: State,
    cause: Option<Cause>,
}

/// The live values behind a [`Status`].
#[derive(Debug)]
pub(crate) struct SharedStatus {
    health: ArcSwap<Health>,
    pub(crate) oldest_record: AtomicTime,
    pub(crate) last_metadata_response: AtomicTime,
}

impl SharedStatus {
    pub(crate) fn new() -> Self {
        let health = ArcSwap::from_pointee(Health { state: State::Connecting, cause: None });
        Self {
            health,
            oldest_record: AtomicTime::default(),
            last_metadata_response: AtomicTime::default(),
        }
    }

    pub(crate) fn state(&self) -> State {
        self.health.load().state
    }

    pub(crate) fn publish(&self, state: State, cause: Option<Cause>) {
        let health = Health { state, cause };
        if **self.health.load() != health {
            self.health.store(Arc::new(health));
        }
    }

    pub(crate) fn read(&self, now: Time) -> Status {
        Status { health: self.health.load_full(), oldest_record_age: self.oldest_record.age(now) }
    }
}

/// An `Option<Time>` that threads can share.
#[derive(Debug, Default)]
pub(crate) struct AtomicTime(AtomicU64);

impl AtomicTime {
    pub(crate) fn set(&self, time: Option<Time>) {
        self.0.store(time.map_or(0, |time| time.nanos().max(1)), Relaxed);
    }

    pub(crate) fn age(&self, now: Time) -> Option<Duration> {
        let nanos = self.0.load(Relaxed);
        (nanos != 0).then(|| now.since(Time::from_nanos(nanos)))
    }
}
