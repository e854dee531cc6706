//! The produce queues: each partition's batches, from the accumulator to their outcomes.
//!
//! This component takes complete batches out of the accumulator's rings, decides when each is due,
//! puts them in Produce requests, retries those that fail, and delivers the outcomes. It owns the
//! table of partitions. It is told of leaders and of transactions, and asks for what it lacks with an
//! [`Event`]. What it has to look up about topics, it looks up through [`Topology`].
//!
//! | File | Job |
//! |---|---|
//! | `partition` | One partition: takes batches from its ring, and gives their outcomes |
//! | `holding` | The records that wait for their topic's partitions, and placing them on those |
//! | `batch` | One batch: its sequence, its attempts and the bytes to send |
//! | `queue` | The rules that keep one partition's batches in order and free of duplicates |
//! | `schedule`, `linger` | Which partitions are ready for their leaders, and when the others will be |
//! | `standby` | The empty batches that spare a send from opening one |
//! | `request`, `response` | Writing a Produce request, and acting on its response |
//! | `producer_id` | The producer id and epoch under which batches get sequence numbers |
//! | `durable`, `recovery` | With a buffer file: keeping its journal, and going on from what it holds |

mod backlog;
mod batch;
mod broker_queue;
mod capacity;
mod durable;
mod holding;
mod linger;
mod lookahead;
mod outcomes;
mod partition;
mod producer_id;
mod queue;
mod recovery;
mod request;
mod resend_check;
mod response;
mod schedule;
mod standby;
#[cfg(all(test, not(loom)))]
mod tests;
mod topics;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use slab::Slab;

pub(crate) use backlog::Backlog;
pub(crate) use broker_queue::BrokerLoad;
use broker_queue::BrokerQueue;
pub(crate) use partition::Partition;
pub(crate) use producer_id::{InitProducerIdRequest, ProducerIdEvent, ProducerIdManager};
pub(crate) use request::{InFlightProduce, SendRules};
pub(crate) use resend_check::ResendCheckRequest;

use crate::accumulator::{Gate, Sink};
use crate::base::ids::{NodeIndex, PartitionIndex, TopicIndex};
use crate::base::time::Time;
use crate::buffer::ticket::TicketPool;
use crate::context::Context;
use crate::protocol::TopicId;
use crate::protocol::produce::TopicRef;

/// What the produce queues need of other components, or have to tell them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
    /// A partition of the topic has records and no leader, or a broker has said that our view is stale.
    NeedsMetadata(TopicIndex),
    /// The partition has its first record of a transaction, and sends nothing until it is
    /// [admitted](ProduceQueues::admit).
    NeedsAdmission(PartitionIndex),
    /// Pages have been freed, or a partition has moved to another account of the
    /// budget. A send that waits may find room now.
    RoomFreed,
}

/// What the metadata cache knows, as far as requests and responses need it.
pub(crate) trait Topology {
    fn find_topic(&self, topic: TopicRef<'_>) -> Option<TopicIndex>;
    fn topic_id(&self, topic: TopicIndex) -> &TopicId;
    fn leader_epoch(&self, topic: TopicIndex, partition: i32) -> Option<i32>;
    /// This rises whenever a topic is found re-created.
    fn recreations(&self) -> u64;
}

pub(crate) struct ProduceQueues {
    /// This `Slab` is the `slab` crate's table, and not the slab that holds the records.
    partitions: Slab<Partition>,
    /// One for each [`TopicIndex`].
    by_topic: Vec<TopicQueues>,
    /// One for each node that has ever led a partition.
    brokers: Vec<BrokerQueue>,
    /// How many partitions have a record with no outcome, or a standby that is not kept.
    busy_count: usize,
    /// When to review a partition, for its backoff or its delivery timeout.
    timers: BTreeSet<(Time, PartitionIndex)>,
    outcomes: outcomes::Outcomes,
    recovery: recovery::Recovery,
    scratch: request::Scratch,
    /// Empty between turns. Only its memory is kept.
    announced: Vec<PartitionIndex>,
    events: VecDeque<Event>,
    has_freed_room: bool,
    /// Some idle partition may have a kept standby.
    has_kept_standbys: bool,
}

#[derive(Debug, Default)]
struct TopicQueues {
    /// In the order of their numbers.
    partitions: Vec<PartitionIndex>,
    holding: Option<PartitionIndex>,
}

impl ProduceQueues {
    pub(crate) fn new(sink: Sink, tickets: TicketPool, cx: &Context) -> Self {
        Self {
            partitions: Slab::new(),
            by_topic: Vec::new(),
            brokers: Vec::new(),
            busy_count: 0,
            timers: BTreeSet::new(),
            outcomes: outcomes::Outcomes::new(sink, tickets),
            recovery: recovery::Recovery::default(),
            scratch: request::Scratch::new(&cx.config),
            announced: Vec::new(),
            events: VecDeque::new(),
            has_freed_room: false,
            has_kept_standbys: false,
        }
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        let room_freed = || std::mem::take(&mut self.has_freed_room).then_some(Event::RoomFreed);
        self.events.pop_front().or_else(room_freed)
    }

    /// When a linger, a backoff or a delivery timeout ends.
    pub(crate) fn next_deadline(&self, cx: &Context) -> Time {
        let lingers = self.brokers.iter().filter_map(|broker| broker.linger_until);
        let timer = self.timers.first().map(|(due, _)| *due);
        lingers.chain(timer).fold(cx.if_ahead(self.scratch.watch_until), Time::min)
    }

    pub(crate) fn partition(&self, index: PartitionIndex) -> &Partition {
        &self.partitions[index]
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().map(|(_, partition)| partition)
    }

    /// The topic's holding ring if it has one, and then every partition that it has ever had, in the
    /// order of their numbers.
    pub(crate) fn partitions_of(&self, topic: TopicIndex) -> impl Iterator<Item = &Partition> {
        let numbered = self.indexes_of(topic).iter().copied();
        self.holding_of(topic).into_iter().chain(numbered).map(|index| &self.partitions[index])
    }

    pub(crate) fn partition_of(&self, topic: TopicIndex, number: i32) -> Option<&Partition> {
        self.indexes_of(topic).get(number as usize).map(|index| &self.partitions[*index])
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.busy_count > 0
    }

    pub(crate) fn load_of(&self, node: NodeIndex) -> BrokerLoad {
        self.brokers.get(node.get()).map(BrokerQueue::load).unwrap_or_default()
    }

    /// Has the accumulator size new batches for the number of partitions that there are now.
    pub(crate) fn divide_budget(&self, cx: &Context) {
        // The requests in flight on an extra connection take as much room as a few busy partitions.
        let busy_count = self.busy_count + 4 * (cx.config.connections_per_broker - 1);
        cx.accumulator.budget.size_runs(self.partitions.len(), busy_count);
        cx.accumulator.guesses.set_busy_partitions(self.busy_count);
    }

    /// Every record from now on is in the transaction that has this gate, and its failure fails that.
    pub(crate) fn begin_transaction(&mut self, gate: Arc<Gate>) {
        self.outcomes.transaction = Some(gate);
    }

    /// The partition is in the transaction, so its batches may be sent.
    pub(crate) fn admit(&mut self, index: PartitionIndex, cx: &Context) {
        self.partitions[index].admission = partition::Admission::Granted;
        self.review(index, cx);
    }

    /// The partition is not in a transaction, and has to ask again when it next has a record.
    pub(crate) fn dismiss(&mut self, index: PartitionIndex) {
        self.partitions[index].admission = partition::Admission::Outside;
    }

    /// The transaction that had these partitions is over.
    pub(crate) fn end_transaction(&mut self, partitions: &[PartitionIndex]) {
        partitions.iter().for_each(|index| self.dismiss(*index));
        self.outcomes.transaction = None;
    }

    fn indexes_of(&self, topic: TopicIndex) -> &[PartitionIndex] {
        self.by_topic.get(topic.get()).map_or(&[], |queues| &queues.partitions)
    }

    fn queues_of(&mut self, topic: TopicIndex) -> &mut TopicQueues {
        if self.by_topic.len() <= topic.get() {
            self.by_topic.resize_with(topic.get() + 1, TopicQueues::default);
        }
        &mut self.by_topic[topic.get()]
    }

    fn insert(&mut self, partition: Partition) -> PartitionIndex {
        partition.shared.set_index(PartitionIndex::new(self.partitions.vacant_key()));
        PartitionIndex::new(self.partitions.insert(partition))
    }

    fn node_indexes(&self) -> impl Iterator<Item = NodeIndex> + use<> {
        (0..self.brokers.len()).map(NodeIndex::new)
    }
}

impl std::fmt::Debug for ProduceQueues {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ProduceQueues")
            .field("busy_count", &self.busy_count)
            .field("brokers", &self.brokers)
            .finish_non_exhaustive()
    }
}
