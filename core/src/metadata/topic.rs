//! What is known of one topic.

use std::sync::Arc;

use super::idle_topics::Usage;
use super::refresh::TopicRefresh;
use crate::accumulator;
use crate::base::ids::{Leader, NodeIndex};
use crate::base::time::Time;
use crate::protocol::metadata::Layout;
use crate::protocol::{ErrorCode, NO_TOPIC_ID, TopicId};
use crate::types::cluster::PartitionInfo;
use crate::types::error::{Cause, ErrorKind, Failure};

const REFUSED: &str = "the cluster refuses the topic";

#[derive(Debug)]
pub(crate) struct Topic {
    shared: Arc<accumulator::Topic>,
    pub(super) id: TopicId,
    /// The id before that. Requests that are in flight are still answered under it.
    pub(super) former_id: TopicId,
    /// One for each partition that the topic has ever had. The first `count` exist now.
    pub(super) leaderships: Vec<Leadership>,
    pub(super) count: usize,
    /// The replicas of each partition, as the last good response gave them.
    pub(super) layout: Layout,
    /// The numbers of the last request that was answered for it, and of the last that brought its
    /// partitions.
    pub(super) answered_by: u64,
    pub(super) counted_by: u64,
    /// Why the last request did not bring its partitions.
    pub(super) trouble: Option<Cause>,
    pub(super) refresh: TopicRefresh,
    pub(super) usage: Usage,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Leadership {
    pub(super) leader: Option<Leader>,
    /// It rises with each election, so it tells which of two brokers' views is the newer.
    pub(super) epoch: Option<i32>,
}

impl Topic {
    pub(super) fn new(shared: Arc<accumulator::Topic>, now: Time) -> Self {
        Self {
            shared,
            id: NO_TOPIC_ID,
            former_id: NO_TOPIC_ID,
            leaderships: Vec::new(),
            count: 0,
            layout: Layout::default(),
            answered_by: 0,
            counted_by: 0,
            trouble: None,
            refresh: TopicRefresh::default(),
            usage: Usage::new(now),
        }
    }

    /// The side of the topic that application threads use.
    pub(crate) fn shared(&self) -> &Arc<accumulator::Topic> {
        &self.shared
    }

    pub(crate) fn id(&self) -> &TopicId {
        &self.id
    }

    /// How many partitions it had when it was last found, or 0 if it never was.
    pub(crate) fn partition_count(&self) -> usize {
        self.count
    }

    pub(crate) fn trouble(&self) -> Option<&Cause> {
        self.trouble.as_ref()
    }

    /// Why waiting for its partitions cannot help, if the last answer has shown that.
    pub(crate) fn refusal(&self) -> Option<Failure> {
        let kind = match self.trouble.as_ref()?.code? {
            ErrorCode::INVALID_TOPIC => ErrorKind::InvalidTopic,
            ErrorCode::TOPIC_AUTHORIZATION_FAILED => ErrorKind::Broker,
            _ => return None,
        };
        Some(Failure::new(kind, REFUSED).because(self.trouble.clone()))
    }

    /// Whether its partitions have never been heard of, or it has been deleted since.
    pub(crate) fn is_unknown(&self) -> bool {
        let code = self.trouble.as_ref().and_then(|cause| cause.code);
        self.count == 0 || code == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.count > 0 && self.is_unknown()
    }

    /// Whether a request after the one of this number has been answered for the topic.
    pub(crate) fn was_answered_after(&self, request: u64) -> bool {
        self.answered_by > request
    }

    /// Whether a request after the one of this number has brought the topic's partitions.
    pub(crate) fn was_counted_after(&self, request: u64) -> bool {
        self.counted_by > request
    }

    /// The leader epoch that the partition's leader will check requests against.
    pub(crate) fn leader_epoch(&self, partition: i32) -> Option<i32> {
        let reported = || self.layout.partitions.get(partition as usize)?.reported_epoch;
        self.leaderships.get(partition as usize)?.epoch.or_else(reported)
    }

    /// Its partitions, with the newest leaders that are known.
    pub(crate) fn describe(&self) -> Vec<PartitionInfo> {
        describe(&self.layout, |index| Some(self.leaderships[index].leader?.broker.0))
    }

    pub(super) fn has_leader_on(&self, node: NodeIndex) -> bool {
        let mut leaders = self.leaderships[..self.count].iter().filter_map(|it| it.leader);
        leaders.any(|leader| leader.node == node)
    }
}

/// A layout as users see it. `leader` gives the id of a partition's leader.
pub(super) fn describe(
    layout: &Layout,
    leader: impl Fn(usize) -> Option<i32>,
) -> Vec<PartitionInfo> {
    let describe = |index: usize| {
        let [replicas, in_sync_replicas, offline_replicas] =
            layout.replicas_of(index).map(<[_]>::to_vec);
        let partition = index as i32;
        PartitionInfo {
            partition,
            leader: leader(index),
            replicas,
            in_sync_replicas,
            offline_replicas,
        }
    };
    (0..layout.partitions.len()).map(describe).collect()
}
