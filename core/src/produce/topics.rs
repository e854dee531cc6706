//! Following the metadata cache: partitions that come and go, and leaders that move.

use std::sync::Arc;

use super::holding::FIRST_DIRECT_BATCH;
use super::{BrokerQueue, Partition, ProduceQueues};
use crate::accumulator::{self, Topic};
use crate::base::ids::{LeaderChange, NodeIndex, TopicIndex};
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::buffer::ring::Ring;
use crate::client::ConnectionId;
use crate::context::Context;

impl ProduceQueues {
    /// Makes queues for the topic's partitions up to `count`. They have no leader yet, and get no
    /// records until they are [published](Self::publish_partitions).
    pub(crate) fn add_partitions(
        &mut self,
        topic: &Arc<Topic>,
        count: usize,
        is_closing: bool,
        cx: &Context,
    ) {
        let awaits_placing = self.is_holding(topic.index());
        for number in self.indexes_of(topic.index()).len()..count {
            let slab = cx.accumulator.budget.slab.clone();
            let (ring, consumer) =
                Ring::new(slab, (topic.name(), number as i32), FIRST_DIRECT_BATCH);
            if is_closing {
                ring.close();
            }
            let shared = Arc::new(accumulator::Partition::new(ring));
            let mut partition = Partition::new(shared, consumer, topic.clone(), number as i32, cx);
            partition.awaits_placing = awaits_placing;
            let index = self.insert(partition);
            self.queues_of(topic.index()).partitions.push(index);
        }
        self.pass_on_halt(topic.index(), cx);
        self.divide_budget(cx);
    }

    /// Has application threads spread the topic's records over its first `count` partitions, and
    /// places the records that have waited for them.
    pub(crate) fn publish_partitions(&mut self, topic: &Topic, count: usize, cx: &Context) {
        let indexes = &self.indexes_of(topic.index())[..count];
        topic.publish(indexes.iter().map(|index| self.partitions[*index].shared.clone()));
        cx.accumulator.budget.knows_a_topic.store(true, Relaxed);
        if let Some(holding) = self.holding_of(topic.index()) {
            self.review(holding, cx);
            cx.accumulator.wait_queue.reconsider(topic, None);
        }
    }

    pub(crate) fn change_leaders(&mut self, changes: &[LeaderChange], cx: &Context) {
        let mut moved = Vec::with_capacity(changes.len());
        for &LeaderChange { topic, partition, leader } in changes {
            let index = self.indexes_of(topic)[partition as usize];
            let partition = &mut self.partitions[index];
            if let Some(former) = partition.leader {
                self.brokers[former].leads -= 1;
            }
            let former = partition.leader.or(partition.queue.last_node());
            let node = leader.map(|leader| choose_node(&mut self.brokers, leader.node, former, cx));
            if let Some(node) = node {
                let broker = &mut self.brokers[node];
                // The node may be another broker by now, on another link.
                if broker.leads == 0 {
                    broker.capacity = Default::default();
                }
                broker.leads += 1;
            }
            partition.set_leader(leader, node, cx);
            moved.push(index);
        }
        for broker in &mut self.brokers {
            broker.ready.retain(|index| self.partitions[*index].is_listed_ready);
            broker.lingering.retain(|index| self.partitions[*index].is_listed_lingering);
        }
        moved.into_iter().for_each(|index| self.review(index, cx));
        self.has_freed_room = true;
    }

    /// The topic is a new one under the old name. `is_open` says whether a connection still is.
    pub(crate) fn restart_sequences(
        &mut self,
        topic: TopicIndex,
        is_open: impl Fn(ConnectionId) -> bool,
        cx: &Context,
    ) {
        for index in self.indexes_of(topic).to_vec() {
            self.partitions[index].queue.topic_was_recreated(&is_open, cx);
            self.review(index, cx);
        }
    }

    /// The cluster is another one, so each partition's next new batch takes a new producer id.
    pub(crate) fn disown_sequences(&mut self) {
        self.partitions.iter_mut().for_each(|(_, partition)| partition.queue.disown_sequences());
    }

    /// Removes the partitions of these topics, each of which [may be forgotten](Partition::may_be_forgotten).
    pub(crate) fn remove_topics(&mut self, topics: &[TopicIndex]) {
        for topic in topics {
            let queues = std::mem::take(self.queues_of(*topic));
            for index in queues.partitions.into_iter().chain(queues.holding) {
                let partition = self.partitions.remove(index.get());
                self.busy_count -= usize::from(partition.is_busy);
                if let Some(armed) = partition.timer {
                    self.timers.remove(&(armed, index));
                }
                if let Some(leader) = partition.leader {
                    self.brokers[leader].leads -= 1;
                }
            }
        }
        for broker in &mut self.brokers {
            broker.ready.retain(|index| self.partitions.contains(index.get()));
            broker.lingering.retain(|index| self.partitions.contains(index.get()));
        }
    }
}

/// Which connection to its leader a partition is to use: the one that it had, or else the one with the
/// fewest partitions. With `acks=0`, records could overtake those that wait in another socket.
fn choose_node(
    queues: &mut Vec<BrokerQueue>,
    first: NodeIndex,
    former: Option<NodeIndex>,
    cx: &Context,
) -> NodeIndex {
    let connections = cx.config.connections_per_broker;
    queues.resize_with(queues.len().max(first.get() + connections), BrokerQueue::default);
    let rank = |node: &NodeIndex| (Some(*node) != former, queues[*node].leads);
    first.and_next(connections).min_by_key(rank).unwrap_or(first)
}
