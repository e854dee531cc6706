//! Acting on every record that has been accepted so far: for a flush, a purge, an abort and the close.

use std::collections::BTreeMap;

use super::{Partition, ProduceQueues};
use crate::base::ids::{PartitionIndex, TopicIndex};
use crate::base::time::Time;
use crate::context::Context;
use crate::types::error::{ErrorKind, Failure, Fate};

/// The records that had no outcome at some moment. It has each busy partition, with the number of
/// the first slab batch that came later. The parts of a held batch keep its number, so the entry of
/// a holding ring also stands for every partition of its topic, with the same number.
#[derive(Debug)]
pub(crate) struct Backlog(Vec<(PartitionIndex, u64)>);

impl ProduceQueues {
    /// The records that have no outcome now. With `skips_linger` they go as soon as they can.
    pub(crate) fn backlog(&mut self, skips_linger: bool, cx: &Context) -> Backlog {
        let end_of = |index: PartitionIndex| {
            // Only this thread opens standbys, so one that is newest now was the last to be counted.
            let ring = &self.partitions[index].shared.ring;
            (index, ring.opened() - u64::from(ring.ends_with_standby()))
        };
        let backlog: Vec<_> = self.busy_indexes().into_iter().map(end_of).collect();
        for &(index, _) in backlog.iter().filter(|_| skips_linger) {
            // Withdrawn records must not be waited for, and only a sealed batch shows which they are.
            // In an outage nothing else would seal it.
            let ring = &self.partitions[index].shared.ring;
            if ring.has_withdrawn() {
                ring.seal();
            }
            self.skip_linger(index, cx);
        }
        Backlog(backlog)
    }

    /// A partition in which some record of the backlog still has no outcome.
    pub(crate) fn first_unsettled(&self, Backlog(backlog): &mut Backlog) -> Option<&Partition> {
        while let Some((index, end)) =
            backlog.pop_if(|(index, end)| self.partitions[*index].first_unsettled() >= *end)
        {
            backlog.extend(self.heirs_of(index).iter().map(|heir| (*heir, end)));
        }
        backlog.last().map(|(index, _)| &self.partitions[*index])
    }

    /// How many records of the backlog have no outcome yet.
    pub(crate) fn pending_records(&self, Backlog(backlog): &Backlog) -> u64 {
        let mut ends = BTreeMap::new();
        for (index, end) in backlog {
            for index in self.heirs_of(*index).iter().chain([index]) {
                ends.entry(*index).and_modify(|known| *known = *end.max(known)).or_insert(*end);
            }
        }
        ends.into_iter().map(|(index, end)| self.partitions[index].pending_records(end)).sum()
    }

    /// The partitions on which this one's records are placed, if it is a holding ring.
    fn heirs_of(&self, index: PartitionIndex) -> &[PartitionIndex] {
        let partition = &self.partitions[index];
        if partition.is_holding() { self.indexes_of(partition.topic.index()) } else { &[] }
    }

    /// Drops the partitions that have been [removed](Self::remove_topics), before their indexes are reused.
    pub(crate) fn prune(&self, Backlog(backlog): &mut Backlog) {
        backlog.retain(|(index, _)| self.partitions.contains(index.get()));
    }

    /// This looks at every partition's ring, because a batch can hold an accepted record before the
    /// thread that opened it has announced it.
    pub(crate) fn busy_indexes(&self) -> Vec<PartitionIndex> {
        let busy = self.partitions.iter().filter(|(_, partition)| !partition.is_idle());
        busy.map(|(key, _)| PartitionIndex::new(key)).collect()
    }

    /// Seals the partition's open batch, which gives its unused pages back.
    pub(crate) fn seal(&mut self, index: PartitionIndex, cx: &Context) {
        self.partitions[index].shared.ring.seal();
        self.review(index, cx);
    }

    /// Fails all of the partition's records, as far as their writers have finished.
    pub(crate) fn fail_all(&mut self, index: PartitionIndex, failure: &Failure, cx: &Context) {
        let partition = &mut self.partitions[index];
        partition.shared.ring.seal();
        partition.take_complete_batches(&mut self.outcomes, cx);
        partition.fail_until(Time::NEVER, failure, cx);
        self.review(index, cx);
    }

    /// Fails the records that cannot have reached a broker, of one topic or of all, and returns how
    /// many they were.
    pub(crate) fn purge(&mut self, only: Option<TopicIndex>, cx: &Context) -> u64 {
        let mut records = 0;
        let mut busy = self.busy_indexes();
        busy.retain(|index| only.is_none_or(|only| self.partitions[*index].topic.index() == only));
        // Holding rings go first, so that no record is placed on a partition that has been purged.
        busy.sort_by_key(|index| !self.partitions[*index].is_holding());
        for index in busy {
            records += self.partitions[index].purge(&mut self.outcomes, cx);
            self.review(index, cx);
        }
        self.has_freed_room = true;
        records
    }

    /// No partition takes another record.
    pub(crate) fn close_rings(&self) {
        self.partitions().for_each(|partition| partition.shared.ring.close());
        self.outcomes.durable.iter().for_each(|durable| durable.ledger.lock().begin_close());
    }

    /// For when the sender stops with work left, and has closed the rings: counts every record that has no outcome as failed.
    /// Dropping their batches then wakes whoever waits for them.
    pub(crate) fn abandon(&mut self, cx: &Context) {
        let kind = if self.has_file() { ErrorKind::Kept } else { ErrorKind::Closed };
        cx.accumulator.recovered().iter().for_each(|recovered| recovered.leave_failures());
        for (_, partition) in &mut self.partitions {
            let Partition { shared, topic, .. } = &*partition;
            let abandoned = partition.pending_records(shared.ring.opened());
            if abandoned > 0 {
                let failure = Failure::new(kind, "the sender stopped").fate(Fate::Unknown);
                self.outcomes.count_failure(
                    topic,
                    abandoned,
                    &failure.at(topic.name(), partition.place()),
                    cx,
                );
            }
            partition.drop_complete_batches(&mut self.outcomes);
        }
    }
}
