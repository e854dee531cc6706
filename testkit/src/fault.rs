use std::time::Duration;

use kafka_protocol::messages::ApiKey;

use crate::KafkaVersion;

/// The requests that the brokers serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum RequestKind {
    /// Writes batches.
    Produce,
    /// Asks for brokers, topics and leaders.
    Metadata,
    /// Opens a connection by asking which versions the broker speaks.
    ApiVersions,
    /// Asks for the id of an idempotent or transactional producer.
    InitProducerId,
    /// Asks which broker coordinates a transactional id or a group.
    FindCoordinator,
    /// Names the partitions that a transaction will write to. Version 2 of the protocol has none.
    AddPartitionsToTxn,
    /// Names a group that a transaction will commit offsets for. Version 2 has none.
    AddOffsetsToTxn,
    /// Writes a group's offsets in a transaction.
    TxnOffsetCommit,
    /// Commits or aborts a transaction.
    EndTxn,
    /// Asks where a partition's log ends.
    ListOffsets,
    /// Asks which producers a partition remembers. Kafka 2.1 has none.
    DescribeProducers,
    /// Reads one batch, to learn whether its transaction was committed. A consumer's is refused.
    Fetch,
}

impl RequestKind {
    pub(crate) const ALL: [Self; 12] = [
        Self::Produce,
        Self::Metadata,
        Self::ApiVersions,
        Self::InitProducerId,
        Self::FindCoordinator,
        Self::AddPartitionsToTxn,
        Self::AddOffsetsToTxn,
        Self::TxnOffsetCommit,
        Self::EndTxn,
        Self::ListOffsets,
        Self::DescribeProducers,
        Self::Fetch,
    ];

    pub(crate) fn api_key(self) -> ApiKey {
        match self {
            Self::Produce => ApiKey::Produce,
            Self::Metadata => ApiKey::Metadata,
            Self::ApiVersions => ApiKey::ApiVersions,
            Self::InitProducerId => ApiKey::InitProducerId,
            Self::FindCoordinator => ApiKey::FindCoordinator,
            Self::AddPartitionsToTxn => ApiKey::AddPartitionsToTxn,
            Self::AddOffsetsToTxn => ApiKey::AddOffsetsToTxn,
            Self::TxnOffsetCommit => ApiKey::TxnOffsetCommit,
            Self::EndTxn => ApiKey::EndTxn,
            Self::ListOffsets => ApiKey::ListOffsets,
            Self::DescribeProducers => ApiKey::DescribeProducers,
            Self::Fetch => ApiKey::Fetch,
        }
    }
}

/// Something that goes wrong with coming requests; by default, with the next Produce request.
///
/// To write, for the requests of a transaction, is to make the change that they ask for.
///
/// A request meets at most one fault: the first injected of those that match it. Error codes are
/// [Kafka's](https://kafka.apache.org/protocol#protocol_error_codes).
///
/// ```
/// use kuring_testkit::{Cluster, Fault, RequestKind};
///
/// const NOT_ENOUGH_REPLICAS: i16 = 19;
///
/// let cluster = Cluster::start(3)?;
/// cluster.inject(Fault::error(NOT_ENOUGH_REPLICAS).topic("orders").partition(0).times(3))?;
/// cluster.inject(Fault::disconnect().on(RequestKind::Metadata).broker(2))?;
/// # Ok::<(), kuring_testkit::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "a fault does nothing until it is passed to `Cluster::inject`"]
pub struct Fault {
    pub(crate) action: Action,
    pub(crate) kind: RequestKind,
    pub(crate) times: usize,
    pub(crate) broker: Option<i32>,
    pub(crate) topic: Option<String>,
    pub(crate) partition: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Error(i16),
    WriteThenError(i16),
    Disconnect,
    WriteThenDisconnect,
    NeverAnswer,
    WriteThenNeverAnswer,
    Delay(Duration),
    Throttle(Duration),
    Rebootstrap,
}

impl Fault {
    /// Answers with this error code, and writes nothing.
    ///
    /// If the fault names a topic or a partition, the rest of the request is served as usual.
    pub fn error(code: i16) -> Self {
        Self::new(Action::Error(code))
    }

    /// Writes the batches, then answers with this error code, as a leader does when replication
    /// times out. A batch that the broker refuses keeps its own error.
    pub fn write_then_error(code: i16) -> Self {
        Self::new(Action::WriteThenError(code))
    }

    /// Closes the connection, and writes nothing.
    pub fn disconnect() -> Self {
        Self::new(Action::Disconnect)
    }

    /// Writes the batches, then closes the connection without an answer.
    pub fn write_then_disconnect() -> Self {
        Self::new(Action::WriteThenDisconnect)
    }

    /// Ignores the request and all later ones on its connection, which stays open.
    pub fn never_answer() -> Self {
        Self::new(Action::NeverAnswer)
    }

    /// Writes the batches, then behaves as [`never_answer`](Self::never_answer).
    pub fn write_then_never_answer() -> Self {
        Self::new(Action::WriteThenNeverAnswer)
    }

    /// Serves the request at once and answers this much later. Later answers wait behind it.
    pub fn delay(by: Duration) -> Self {
        Self::new(Action::Delay(by))
    }

    /// Serves the request and reports this throttle time in the answer.
    ///
    /// The broker does not enforce the pause, so a test can see whether the client keeps it.
    pub fn throttle(time: Duration) -> Self {
        Self::new(Action::Throttle(time))
    }

    /// Answers a Metadata request with `REBOOTSTRAP_REQUIRED` (129) and nothing else, which sends
    /// a client back to its bootstrap servers. It passes over versions before 13, which cannot
    /// carry that error.
    pub fn rebootstrap_required() -> Self {
        Self::new(Action::Rebootstrap).on(RequestKind::Metadata)
    }

    /// Strikes requests of this kind instead of Produce requests.
    pub fn on(mut self, kind: RequestKind) -> Self {
        self.kind = kind;
        self
    }

    /// Strikes this many requests instead of one. `usize::MAX` lasts until it is cleared.
    pub fn times(mut self, times: usize) -> Self {
        self.times = times;
        self
    }

    /// Strikes only requests to this broker.
    pub fn broker(mut self, broker: i32) -> Self {
        self.broker = Some(broker);
        self
    }

    /// Strikes only Produce or Metadata requests about this topic.
    pub fn topic(mut self, topic: &str) -> Self {
        self.topic = Some(topic.to_owned());
        self
    }

    /// Strikes only Produce requests that write to this partition.
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    fn new(action: Action) -> Self {
        let kind = RequestKind::Produce;
        Self { action, kind, times: 1, broker: None, topic: None, partition: None }
    }

    pub(crate) fn fits_version(&self, version: i16) -> bool {
        self.action != Action::Rebootstrap || version >= 13
    }

    pub(crate) fn covers_topic(&self, topic: &str) -> bool {
        self.topic.as_deref().is_none_or(|only| only == topic)
    }

    pub(crate) fn covers(&self, topic: &str, partition: i32) -> bool {
        self.covers_topic(topic) && self.partition.is_none_or(|only| only == partition)
    }

    pub(crate) fn error_code(&self) -> Option<i16> {
        match self.action {
            Action::Error(code) | Action::WriteThenError(code) => Some(code),
            _ => None,
        }
    }

    /// Why this fault could never strike as its author meant, if that is so.
    pub(crate) fn flaw(&self, release: KafkaVersion) -> Option<&'static str> {
        let produce = self.kind == RequestKind::Produce;
        let writes = matches!(
            self.action,
            Action::WriteThenError(_) | Action::WriteThenDisconnect | Action::WriteThenNeverAnswer
        );
        let only_asks = matches!(
            self.kind,
            RequestKind::Metadata
                | RequestKind::ApiVersions
                | RequestKind::FindCoordinator
                | RequestKind::ListOffsets
                | RequestKind::DescribeProducers
                | RequestKind::Fetch
        );
        if self.times == 0 {
            Some("`times(0)` would never strike; ask for 1 or more")
        } else if self.error_code() == Some(0) {
            Some("error code 0 means success; pass one of Kafka's error codes")
        } else if self.action == Action::Rebootstrap && self.kind != RequestKind::Metadata {
            Some("only a Metadata answer can ask for a rebootstrap; leave out `on`")
        } else if release.served(self.kind).is_empty() {
            Some("this release has no such request; build the cluster with a newer version")
        } else if !self.fits_version(*release.served(self.kind).end()) {
            Some("only Kafka 4 can ask for a rebootstrap; build the cluster with that version")
        } else if writes && only_asks {
            Some("requests of this kind write nothing; use `error`, `disconnect` or `never_answer`")
        } else if self.partition.is_some() && !produce {
            Some("only Produce requests name a partition; leave out `partition`")
        } else if self.topic.is_some() && !produce && self.kind != RequestKind::Metadata {
            Some("only Produce and Metadata requests name a topic; leave out `topic`")
        } else {
            None
        }
    }
}
