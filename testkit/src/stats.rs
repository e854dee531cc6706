use std::collections::BTreeMap;

use crate::RequestKind;

/// What a cluster has seen since it started, over all its brokers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub(crate) records: u64,
    pub(crate) value_bytes: u64,
    pub(crate) batches: u64,
    pub(crate) batch_bytes: u64,
    pub(crate) unsequenced_batches: u64,
    pub(crate) duplicates: u64,
    pub(crate) refused_batches: u64,
    pub(crate) bad_requests: u64,
    pub(crate) commits: u64,
    pub(crate) aborts: u64,
    pub(crate) requests: BTreeMap<(i32, RequestKind), u64>,
    pub(crate) connections: u64,
    pub(crate) open_connections: usize,
    pub(crate) logins: u64,
    pub(crate) reauthentications: u64,
    pub(crate) failed_logins: u64,
    pub(crate) expired_sessions: u64,
    pub(crate) max_partitions_per_request: usize,
    pub(crate) last_produce_version: Option<i16>,
    pub(crate) last_acks: Option<i16>,
    pub(crate) last_produce_timeout_ms: Option<i32>,
    pub(crate) last_client_id: Option<String>,
    pub(crate) last_refusal: Option<String>,
}

impl Stats {
    /// Records appended.
    pub fn records(&self) -> u64 {
        self.records
    }

    /// Bytes in the values of those records. A count-only cluster does not look, and reports 0.
    pub fn value_bytes(&self) -> u64 {
        self.value_bytes
    }

    /// Batches appended.
    pub fn batches(&self) -> u64 {
        self.batches
    }

    /// Bytes in those batches, as they were on the wire.
    pub fn batch_bytes(&self) -> u64 {
        self.batch_bytes
    }

    /// Those of the batches that had no producer id, and so came without idempotence.
    pub fn unsequenced_batches(&self) -> u64 {
        self.unsequenced_batches
    }

    /// Resent batches that were recognized by their sequence, and acknowledged but not appended.
    pub fn duplicates(&self) -> u64 {
        self.duplicates
    }

    /// Batches that broke a broker's rule or reached the wrong broker. Scripted faults do not count.
    pub fn refused_batches(&self) -> u64 {
        self.refused_batches
    }

    /// Transactions that were committed.
    pub fn commits(&self) -> u64 {
        self.commits
    }

    /// Transactions that were aborted, by their producer or by the coordinator.
    pub fn aborts(&self) -> u64 {
        self.aborts
    }

    /// Produce requests received, whatever became of them.
    pub fn produce_requests(&self) -> u64 {
        self.total(RequestKind::Produce)
    }

    /// Metadata requests received, whatever became of them.
    pub fn metadata_requests(&self) -> u64 {
        self.total(RequestKind::Metadata)
    }

    /// Requests of one kind that one broker received, whatever became of them.
    pub fn requests(&self, broker: i32, kind: RequestKind) -> u64 {
        self.requests.get(&(broker, kind)).copied().unwrap_or(0)
    }

    /// Malformed or unsupported requests. Each closed its connection.
    pub fn bad_requests(&self) -> u64 {
        self.bad_requests
    }

    /// Connections accepted, closed ones included.
    pub fn connections(&self) -> u64 {
        self.connections
    }

    /// Connections that were open when this snapshot was taken.
    pub fn open_connections(&self) -> usize {
        self.open_connections
    }

    /// SASL logins that succeeded, re-authentications included.
    pub fn logins(&self) -> u64 {
        self.logins
    }

    /// Those of the logins that renewed the session of an open connection.
    pub fn reauthentications(&self) -> u64 {
        self.reauthentications
    }

    /// SASL logins that were refused, for their mechanism or their credentials.
    pub fn failed_logins(&self) -> u64 {
        self.failed_logins
    }

    /// Connections that were closed because a request came after their SASL session had ended.
    pub fn expired_sessions(&self) -> u64 {
        self.expired_sessions
    }

    /// The most partitions that one Produce request wrote to.
    pub fn max_partitions_per_request(&self) -> usize {
        self.max_partitions_per_request
    }

    /// The version of the latest Produce request.
    pub fn last_produce_version(&self) -> Option<i16> {
        self.last_produce_version
    }

    /// The `acks` of the latest Produce request; -1 is `all`.
    pub fn last_acks(&self) -> Option<i16> {
        self.last_acks
    }

    /// How long the latest Produce request allowed the broker to wait for replicas.
    pub fn last_produce_timeout_ms(&self) -> Option<i32> {
        self.last_produce_timeout_ms
    }

    /// The client id of the latest request, unless it was null.
    pub fn last_client_id(&self) -> Option<&str> {
        self.last_client_id.as_deref()
    }

    /// What was wrong with the latest refused batch, bad request, failed login or failed TLS
    /// handshake, in words that may change.
    pub fn last_refusal(&self) -> Option<&str> {
        self.last_refusal.as_deref()
    }

    fn total(&self, kind: RequestKind) -> u64 {
        self.requests.iter().filter(|((_, of), _)| *of == kind).map(|(_, count)| count).sum()
    }
}
