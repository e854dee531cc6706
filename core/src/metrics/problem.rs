//! One entry in a status's list of what is wrong.

use std::fmt;
use std::sync::Arc;

use crate::types::error::Cause;

/// Something that is wrong with the cluster, with one broker, or with one topic.
///
/// Its text names the place, the cause and, where there is one, the fix.
///
/// ```
/// # use kuring_core::metrics::Status;
/// fn can_write_to(topic: &str, status: &Status) -> bool {
///     !status.problems().iter().any(|it| it.is_cluster_wide() || it.topic() == Some(topic))
/// }
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Problem {
    place: Place,
    pub(crate) cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Cluster,
    Broker(i32),
    Topic(Arc<str>, Vec<i32>),
}

impl Problem {
    /// Whether it concerns the whole cluster or the whole producer: no broker can be reached, there
    /// is no producer id, or the state is [`Fatal`](super::State::Fatal).
    pub fn is_cluster_wide(&self) -> bool {
        self.place == Place::Cluster
    }

    /// For the problem of a broker, its id.
    pub fn broker(&self) -> Option<i32> {
        if let Place::Broker(id) = self.place { Some(id) } else { None }
    }

    /// For the problem of a topic, its name.
    pub fn topic(&self) -> Option<&str> {
        if let Place::Topic(name, _) = &self.place { Some(name) } else { None }
    }

    /// For the problem of a topic, the partitions that are failing. It is empty if the topic fails
    /// as a whole.
    pub fn partitions(&self) -> &[i32] {
        if let Place::Topic(_, partitions) = &self.place { partitions } else { &[] }
    }

    /// Kafka's error code, if the cause is a broker's answer.
    pub fn broker_code(&self) -> Option<i16> {
        self.cause.code.map(|code| code.0)
    }

    pub(crate) fn of_cluster(cause: Cause) -> Self {
        Self { place: Place::Cluster, cause }
    }

    pub(crate) fn of_broker(id: i32, cause: Cause) -> Self {
        Self { place: Place::Broker(id), cause }
    }

    pub(crate) fn of_topic(name: &Arc<str>, partitions: Vec<i32>, cause: Cause) -> Self {
        Self { place: Place::Topic(name.clone(), partitions), cause }
    }

    /// Puts them in the order that [`Status::problems`](super::Status::problems) promises.
    pub(crate) fn sort(problems: &mut [Self]) {
        problems.sort_by(|a, b| a.place.cmp(&b.place));
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl fmt::Debug for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.place)
    }
}
