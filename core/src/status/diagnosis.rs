//! Finding the best account of why records or calls are not getting through, for their errors.

use crate::accumulator::SLOW_COMPRESSION;
use crate::client::NetworkClient;
use crate::context::Context;
use crate::metadata::MetadataCache;
use crate::produce::{Partition, ProduceQueues, ProducerIdManager};
use crate::transaction::{CoordinatorStatus, Obstacles};
use crate::types::error::Cause;

pub(super) const DELETED: &str = "the topic no longer exists";
const STALLED_WRITER: &str = "a thread has stalled in the middle of a send, or holds a claim";

/// A view of all the components at one moment.
pub(crate) struct Diagnosis<'a, T> {
    pub(crate) client: &'a NetworkClient<T>,
    pub(crate) metadata: &'a MetadataCache,
    pub(crate) produce: &'a ProduceQueues,
    pub(crate) producer_id: &'a ProducerIdManager,
    pub(crate) coordinator: CoordinatorStatus,
    pub(crate) cx: &'a Context,
}

impl<T> Diagnosis<'_, T> {
    /// Why a partition's records have no outcome, or why it has no room.
    pub(crate) fn of_partition(&self, partition: &Partition) -> Cause {
        let Some(leader) = partition.leader() else { return self.why_leaderless(partition) };
        let name = self.client.name(leader);
        if partition.awaits_admission() {
            Cause::explained(
                "the partition is not in the transaction yet",
                Some(self.of_coordinator()),
            )
        } else if let Some(trouble) =
            self.client.trouble_of(leader).or_else(|| last_failure(partition))
        {
            trouble
        } else if self.producer_id.is_missing() {
            no_producer_id(self.producer_id.trouble())
        } else if self.client.is_throttled(leader, self.cx) {
            name.cause("has told this client to pause, for exceeding its quota")
        } else if self.client.awaits_compression(leader) {
            Cause::new(SLOW_COMPRESSION)
        } else if partition.awaits_response() {
            name.cause("has not answered yet")
        } else if partition.awaits_writer() {
            Cause::new(STALLED_WRITER)
        } else if partition.is_busy() {
            name.cause("has not caught up with what was sent before")
        } else {
            Cause::new(
                "the slab is held by other partitions or by outcomes that have not been polled, or \
                 an earlier send_async is waiting and is no longer polled",
            )
        }
    }

    /// The same, after the name of the partition.
    pub(crate) fn with_place(&self, partition: &Partition) -> Cause {
        let number = partition.place().map(|number| format!(", partition {number}"));
        let place = format!("topic {}{}", partition.topic().name(), number.unwrap_or_default());
        Cause::explained(&place, Some(self.of_partition(partition)))
    }

    /// Why a request that any broker could answer has had no response. `trouble` is what its maker knows.
    pub(crate) fn why_unanswered(&self, trouble: Option<Cause>) -> Cause {
        self.client
            .trouble()
            .or(trouble)
            .unwrap_or_else(|| Cause::new("no broker has answered yet"))
    }

    /// Why there is no producer id, if one is needed.
    pub(crate) fn of_producer_id(&self) -> Option<Cause> {
        self.producer_id.is_missing().then(|| no_producer_id(self.producer_id.trouble()))
    }

    fn why_leaderless(&self, partition: &Partition) -> Cause {
        let topic = self.metadata.topic(partition.topic().index());
        let count = topic.partition_count();
        if partition.is_holding() && count > 0 {
            Cause::new(STALLED_WRITER)
        } else if count == 0 {
            let why = self.why_unanswered(topic.trouble().cloned());
            Cause::explained("the topic's partitions are not known", Some(why))
        } else if topic.is_deleted() {
            Cause::explained(DELETED, topic.trouble().cloned())
        } else if partition.number() as usize >= count {
            Cause::new(format_args!(
                "the partition no longer exists; the topic now has {count}, numbered from 0"
            ))
        } else {
            let why = self.client.trouble().or_else(|| topic.trouble().cloned());
            Cause::explained("the partition has no leader", why.or_else(|| last_failure(partition)))
        }
    }
}

impl<T> Obstacles for Diagnosis<'_, T> {
    fn of_records(&self) -> Option<Cause> {
        self.produce
            .partitions()
            .find(|partition| partition.is_busy())
            .map(|busy| self.with_place(busy))
    }

    fn of_coordinator(&self) -> Cause {
        let unanswered =
            || Some(self.client.name(self.coordinator.asked?).cause("has not answered yet"));
        self.why_unanswered(self.coordinator.trouble.clone().or_else(unanswered))
    }

    fn denial(&self) -> Option<Cause> {
        self.client.denial()
    }
}

pub(super) fn no_producer_id(why: Option<Cause>) -> Cause {
    Cause::explained("there is no producer id yet", why)
}

fn last_failure(partition: &Partition) -> Option<Cause> {
    partition.trouble().map(|(cause, _)| cause.clone())
}
