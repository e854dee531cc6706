//! The cluster and a topic's partitions, as the latest metadata describes them.

use std::collections::BTreeMap;

/// Topics' partitions, by the topics' names.
pub type TopicList = BTreeMap<String, Vec<PartitionInfo>>;

/// The brokers of a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterInfo {
    /// The cluster's id.
    pub id: Option<String>,
    /// The broker that takes administrative requests. A KRaft cluster names any live broker.
    pub controller: Option<i32>,
    /// The live brokers, in the order of their ids.
    pub brokers: Vec<BrokerInfo>,
    /// The broker with the fewest of this producer's requests in flight, among those it is
    /// connected to; or else one that it has not failed to reach.
    pub least_loaded: Option<i32>,
}

/// One broker.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BrokerInfo {
    /// Its id.
    pub id: i32,
    /// The host that it advertises.
    pub host: String,
    /// The port that it advertises.
    pub port: u16,
    /// Its `broker.rack`.
    pub rack: Option<String>,
}

/// One partition. Brokers are given by their ids.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionInfo {
    /// Its number.
    pub partition: i32,
    /// Its leader, if it has one.
    pub leader: Option<i32>,
    /// All its replicas, the preferred leader first.
    pub replicas: Vec<i32>,
    /// The replicas that are caught up with the leader.
    pub in_sync_replicas: Vec<i32>,
    /// The replicas that are down.
    pub offline_replicas: Vec<i32>,
}
