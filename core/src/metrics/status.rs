//! A producer's health, which the sender publishes and any thread reads without waiting.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;

use super::Problem;
use crate::base::time::Time;
use crate::types::error::Cause;

/// How a producer is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// It has not yet learned the cluster's brokers and got its producer id.
    Connecting,
    /// It can write to the cluster. A topic may still be missing or closed to this client, which
    /// [`Status::problems`] tells.
    Ready,
    /// The cluster, or a broker or partition that it needs, is failing. It keeps trying.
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
        let health = Arc::new(Health::of_whole_producer(State::Fatal, Some(cause)));
        Self { health, oldest_record_age: None }
    }

    /// The state. It follows events within a quarter of a second.
    pub fn state(&self) -> State {
        self.health.state
    }

    /// What is wrong, or what the producer is waiting for. Of several
    /// [`problems`](Self::problems), it is the one that matters most.
    pub fn cause(&self) -> Option<&str> {
        self.health.cause.as_ref().map(Cause::text)
    }

    /// All that is known to be wrong: first with the cluster, then with each broker in the order of
    /// their ids, then with each topic in the order of their names.
    pub fn problems(&self) -> &[Problem] {
        &self.health.problems
    }

    /// How long the oldest record with no outcome has been waiting, if there is one. It may be too
    /// high by a quarter of a second, and it keeps growing if the sender thread is stuck.
    ///
    /// Records for a topic that is missing or closed to this client are left out, since their wait
    /// says nothing of the producer or the cluster.
    pub fn oldest_record_age(&self) -> Option<Duration> {
        self.oldest_record_age
    }
}

/// What the sender has found out, at one moment.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Health {
    pub(crate) state: State,
    pub(crate) cause: Option<Cause>,
    pub(crate) problems: Vec<Problem>,
    /// Some topic is *unavailable*: it is missing, or closed to this client.
    pub(crate) has_unavailable_topics: bool,
}

impl Health {
    pub(crate) fn of_whole_producer(state: State, cause: Option<Cause>) -> Self {
        let problems = cause.iter().cloned().map(Problem::of_cluster).collect();
        Self { state, cause, problems, has_unavailable_topics: false }
    }
}

/// The live values behind a [`Status`].
#[derive(Debug)]
pub(crate) struct SharedStatus {
    health: ArcSwap<Health>,
    pub(crate) oldest_record: AtomicTime,
    /// The same without the unavailable topics. It is not as fresh, so it is used only if there are any.
    pub(crate) oldest_deliverable_record: AtomicTime,
    pub(crate) last_metadata_response: AtomicTime,
}

impl SharedStatus {
    pub(crate) fn new() -> Self {
        let problems = vec![Problem::of_cluster(Cause::new("no broker has answered yet"))];
        let health = Health { problems, ..Health::of_whole_producer(State::Connecting, None) };
        Self {
            health: ArcSwap::from_pointee(health),
            oldest_record: AtomicTime::default(),
            oldest_deliverable_record: AtomicTime::default(),
            last_metadata_response: AtomicTime::default(),
        }
    }

    pub(crate) fn state(&self) -> State {
        self.health.load().state
    }

    /// For a state whose cause is not one broker or topic.
    pub(crate) fn publish(&self, state: State, cause: Option<Cause>) {
        self.publish_health(Health::of_whole_producer(state, cause));
    }

    pub(crate) fn publish_health(&self, health: Health) {
        if **self.health.load() != health {
            self.health.store(Arc::new(health));
        }
    }

    pub(crate) fn read(&self, now: Time) -> Status {
        let health = self.health.load_full();
        let oldest = match health.has_unavailable_topics {
            true => &self.oldest_deliverable_record,
            false => &self.oldest_record,
        };
        Status { health, oldest_record_age: oldest.age(now) }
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
