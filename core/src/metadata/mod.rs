//! The metadata cache: the cluster's brokers, and the partitions and leaders of the topics in use.
//!
//! It decides when to ask a broker again, reads the response, and reports each change as an
//! [`Event`]. It owns the table of topics, and it tells the network client which brokers exist. It
//! knows nothing of batches: where they matter, its caller says which partitions have records.

mod cluster;
mod idle_topics;
mod refresh;
#[cfg(all(test, not(loom)))]
mod tests;
mod topic;
mod update;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use slab::Slab;

pub(crate) use refresh::MetadataRequest;
pub(crate) use topic::Topic;

use crate::accumulator;
use crate::base::ids::{LeaderChange, NodeIndex, TopicIndex};
use crate::base::time::Time;
use crate::context::Context;
use crate::protocol::TopicId;
use crate::protocol::produce::TopicRef;
use crate::types::cluster::TopicList;
use crate::types::error::{Cause, Failure};

/// What has changed. One response gives its events in the order of these variants.
#[derive(Debug)]
pub(crate) enum Event {
    /// The first cluster to answer is not the [required](MetadataCache::require_cluster) one.
    WrongCluster(Cause),
    /// The cluster's id has changed, so nothing that the old cluster granted holds.
    ClusterChanged,
    /// The topic has more partitions than it has ever had: this many in all.
    PartitionsAdded {
        topic: Arc<accumulator::Topic>,
        count: usize,
    },
    /// A topic that was known does not exist any longer.
    TopicDeleted,
    /// The topic has a new id, so it is another topic under the same name.
    TopicRecreated(TopicIndex),
    /// The cluster will not give the partitions for which records wait, however often it is asked.
    TopicRefused(TopicIndex, Failure),
    LeadersChanged(Vec<LeaderChange>),
    /// Records are to be spread over this many of the topic's partitions from now on.
    PartitionCountChanged {
        topic: Arc<accumulator::Topic>,
        count: usize,
    },
    /// A response has been read. If it was for all topics, `listing` has them, with the number of
    /// its request.
    Updated {
        listing: Option<(u64, TopicList)>,
    },
}

#[derive(Debug, Default)]
pub(crate) struct MetadataCache {
    cluster: cluster::Cluster,
    topics: Slab<Topic>,
    by_name: HashMap<Arc<str>, TopicIndex>,
    by_id: HashMap<TopicId, TopicIndex>,
    /// How many times a topic has been found re-created.
    recreations: u64,
    refresh: refresh::Refresh,
    idle: idle_topics::IdleTopics,
    events: VecDeque<Event>,
}

impl MetadataCache {
    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// When a refresh, a rebootstrap or a sweep of idle topics is due.
    pub(crate) fn next_deadline(&self, cx: &Context) -> Time {
        let deadlines = [self.rebootstrap_at(cx), self.idle.next_sweep_at()];
        deadlines
            .into_iter()
            .map(|at| cx.if_ahead(at))
            .fold(self.refresh.next_deadline(cx), Time::min)
    }

    /// Asks about the topic, and adds it first if it is new.
    pub(crate) fn open(&mut self, shared: Arc<accumulator::Topic>, cx: &mut Context) {
        let index = *self.by_name.entry(shared.name().clone()).or_insert_with(|| {
            let index = TopicIndex::new(self.topics.vacant_key());
            shared.adopt(index, cx.random.u32(..));
            self.topics.insert(Topic::new(shared, cx.now));
            index
        });
        self.request_update(index, cx);
    }

    pub(crate) fn topic(&self, index: TopicIndex) -> &Topic {
        &self.topics[index]
    }

    pub(crate) fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics.iter().map(|(_, topic)| topic)
    }

    /// Whether the cache has this very topic. It does not until it has been [opened](Self::open).
    pub(crate) fn has_opened(&self, shared: &accumulator::Topic) -> bool {
        let known = self.topics.get(shared.index().get());
        known.is_some_and(|known| std::ptr::eq(&**known.shared(), shared))
    }

    pub(crate) fn find(&self, topic: TopicRef<'_>) -> Option<TopicIndex> {
        match topic {
            TopicRef::Name(name) => self.by_name.get(name).copied(),
            TopicRef::Id(id) => self.by_id.get(&id).copied(),
        }
    }

    /// The name of some topic of which the node leads a partition.
    pub(crate) fn topic_led_by(&self, node: NodeIndex) -> Option<&str> {
        self.topics().find(|topic| topic.has_leader_on(node)).map(|topic| &**topic.shared().name())
    }

    /// This rises whenever a topic is found re-created, which starts its leader epochs again.
    pub(crate) fn recreations(&self) -> u64 {
        self.recreations
    }

    fn indexes(&self) -> Vec<TopicIndex> {
        self.topics.iter().map(|(key, _)| TopicIndex::new(key)).collect()
    }

    /// Forgets that `id` means this topic. A faulty broker may have given it to another topic since.
    fn release_id(&mut self, id: &TopicId, index: TopicIndex) {
        if self.by_id.get(id) == Some(&index) {
            self.by_id.remove(id);
        }
    }
}
