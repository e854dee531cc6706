//! Placing the records of a topic's holding ring on their partitions, once those are known.
//!
//! The holding ring is the ring of a [`Partition`] that has no number and never gets a leader. So its
//! records expire, are purged and are waited for as any others are.
//!
//! Placing copies nothing and needs no page, so it works when the slab is full. Each held batch is
//! divided into *parts*, one for each partition that it has records for. A part is a batch of its
//! partition from then on, with outcomes of its own, and is packed outside the slab when it is sent.
//! It keeps the held batch's time and number, and a partition's own ring counts from
//! [`FIRST_DIRECT_BATCH`]. The rules cited here are those of the accumulator's `holding` file.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::batch::ProducerBatch;
use super::durable::JOURNAL_PAUSE;
use super::outcomes::Outcomes;
use super::queue::HALTED;
use super::{Event, Partition, ProduceQueues};
use crate::accumulator::{HOLDING, Placer, Topic, Unplaceable};
use crate::base::ids::{PartitionIndex, TopicIndex};
use crate::buffer::selection::Selection;
use crate::buffer::ticket::{PlaceInPart, TicketPool};
use crate::context::Context;
use crate::encoding::held::Routing;
use crate::protocol::record::{self, Stored};
use crate::repack::record_range::RecordRange;
use crate::types::error::{Cause, Error, ErrorKind, Failure};

/// The partition number of a holding ring, and of an outcome that has no partition.
pub(super) const UNPLACED: i32 = -1;
/// The number of the first batch in a partition's ring. No holding ring gets this far.
pub(super) const FIRST_DIRECT_BATCH: u64 = 1 << 40;
/// A batch expires whole, by the time of its first record. So a held batch stays open for only this
/// fraction of `delivery.timeout.ms`, and its last record has nearly as long to wait as its first.
const OPEN_FOR_ONE_IN: u32 = 32;

/// Where a held record goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Destination {
    Partition(i32),
    Nowhere(Unplaceable),
    /// It follows a record that failed under the gapless guarantee, and it named this partition.
    Halted(Option<i32>),
}

impl ProduceQueues {
    /// Takes over the topic's holding ring, if it has one and this has not been done.
    pub(crate) fn add_holding(&mut self, topic: &Arc<Topic>, cx: &Context) {
        let Some((shared, consumer)) = topic.holding.as_ref().and_then(|it| it.collect()) else {
            return;
        };
        let index = self.insert(Partition::new(shared, consumer, topic.clone(), UNPLACED, cx));
        self.queues_of(topic.index()).holding = Some(index);
        // It may have announced a batch before it had an index.
        self.review(index, cx);
    }

    /// Fails the topic's held records, because waiting cannot help.
    pub(crate) fn fail_held(&mut self, topic: TopicIndex, failure: &Failure, cx: &Context) {
        if let Some(index) = self.holding_of(topic) {
            self.fail_all(index, failure, cx);
        }
    }

    pub(super) fn holding_of(&self, topic: TopicIndex) -> Option<PartitionIndex> {
        self.by_topic.get(topic.get())?.holding
    }

    /// Whether the topic's holding ring has records, or may still get some (rule 3).
    pub(super) fn is_holding(&self, topic: TopicIndex) -> bool {
        self.holding_of(topic)
            .map(|index| &self.partitions[index])
            .is_some_and(|holding| !(holding.shared.ring.head().is_closed() && holding.is_idle()))
    }

    /// What [`review`](Self::review) is for a partition.
    #[cold]
    pub(super) fn review_holding(&mut self, index: PartitionIndex, cx: &Context) {
        let holding = &mut self.partitions[index];
        let (topic, open_for) =
            (holding.topic.clone(), cx.config.delivery_timeout / OPEN_FOR_ONE_IN);
        if holding.open_since().is_some_and(|since| since + open_for <= cx.now) {
            holding.shared.ring.seal();
        }
        self.has_freed_room |= holding.take_complete_batches(&mut self.outcomes, cx);
        let mut placer = Placer::new(&topic, &cx.accumulator);
        let mut has_placed = false;
        loop {
            let holding = &mut self.partitions[index];
            self.has_freed_room |= holding.deliver_outcomes(&mut self.outcomes, cx);
            let Some(placer) = &mut placer else { break };
            if !self.may_place_next(index) {
                self.review_by(index, cx.now + JOURNAL_PAUSE);
                break;
            }
            let Some(batch) = self.partitions[index].queue.pop_unsent() else { break };
            self.place(index, batch, placer, cx);
            has_placed = true;
        }
        self.pass_on_halt(topic.index(), cx);
        let is_over = !self.is_holding(topic.index());
        for partition in self.indexes_of(topic.index()).to_vec() {
            let is_let_go =
                is_over && std::mem::take(&mut self.partitions[partition].awaits_placing);
            if has_placed || is_let_go {
                self.review(partition, cx);
            }
        }
        self.has_freed_room |= has_placed;
        if self.update_busy(index, cx) {
            self.set_timer(index, cx);
            if let Some(since) = self.partitions[index].open_since() {
                self.review_by(index, since + open_for);
            }
            if placer.is_none() {
                self.events.push_back(Event::NeedsMetadata(topic.index()));
            }
        }
    }

    /// Under the gapless guarantee, a held record that has failed could have been for any partition.
    pub(super) fn pass_on_halt(&mut self, topic: TopicIndex, cx: &Context) {
        let holding = self.holding_of(topic).map(|index| &self.partitions[index]);
        let Some((position, cause)) = holding.and_then(|it| it.queue.cutoff().cloned()) else {
            return;
        };
        for index in self.indexes_of(topic).to_vec() {
            self.partitions[index].queue.cut_off_after(position, || cause.clone());
            self.review(index, cx);
        }
    }

    fn place(
        &mut self,
        index: PartitionIndex,
        mut batch: ProducerBatch,
        placer: &mut Placer<'_>,
        cx: &Context,
    ) {
        let (topic, number) = (self.partitions[index].topic.clone(), batch.number);
        if let Some(partition) = batch.bound_for.take() {
            return self.move_part(index, partition, batch, cx);
        }
        // A partition that does not exist has no log in which its record could leave a gap.
        let mut gap = None;
        let parts = batch.divide(&mut self.outcomes.tickets, |_, stored| match gap {
            Some(_) => Destination::Halted(Routing::of(stored).partition),
            None => placer.place(stored).map_or_else(
                |why| {
                    let leaves_gap = !matches!(why, Unplaceable::NoSuchPartition(_));
                    gap = (cx.config.gapless && leaves_gap).then_some(why);
                    Destination::Nowhere(why)
                },
                Destination::Partition,
            ),
        });
        let gap = gap.map(|why| Cause::of(&placer.error(why)));
        if let Some(cause) = &gap {
            let holding = &mut self.partitions[index];
            holding.queue.cut_off_after((number, u32::MAX), || cause.clone());
            holding.halt_if_due(&mut self.outcomes, cx);
            self.pass_on_halt(topic.index(), cx);
        }
        let mut placed = Vec::with_capacity(parts.len());
        for (destination, part) in parts {
            let error = match destination {
                Destination::Partition(number) => {
                    placed.push((number, part));
                    continue;
                }
                Destination::Nowhere(why) => placer.error(why),
                Destination::Halted(named) => {
                    let failure = Failure::new(ErrorKind::Halted, HALTED).because(gap.clone());
                    topic.unsent(failure).in_partition(named)
                }
            };
            self.partitions[index].fail_part(part, error, &mut self.outcomes, cx);
        }
        self.outcomes.durable.iter().for_each(|durable| durable.note_placement(&placed));
        placed.into_iter().for_each(|(number, part)| self.move_part(index, number, part, cx));
    }

    /// Moves a batch from the holding ring at `index` to its topic's partition of this number.
    fn move_part(&mut self, index: PartitionIndex, number: i32, part: ProducerBatch, cx: &Context) {
        let target = self.indexes_of(self.partitions[index].topic.index())[number as usize];
        self.partitions[index].release(part.range.pages(), cx);
        self.partitions[target].adopt(part, cx);
    }
}

impl Partition {
    /// Whether it stands for its topic's holding ring, and is not a partition of Kafka's.
    pub(crate) fn is_holding(&self) -> bool {
        self.number == UNPLACED
    }

    /// Fails a whole held batch. A record that named its partition has that in its outcome.
    #[cold]
    pub(super) fn fail_held(
        &mut self,
        error: Error,
        batch: ProducerBatch,
        outcomes: &mut Outcomes,
        cx: &Context,
    ) {
        if let partition @ Some(_) = batch.bound_for {
            return self.fail_part(batch, error.in_partition(partition), outcomes, cx);
        }
        for (named, part) in batch.divide(&mut outcomes.tickets, |_, it| Routing::of(it).partition)
        {
            self.fail_part(part, error.in_partition(named), outcomes, cx);
        }
    }

    /// Takes pages off the holding ring's own count. The budget's account is apart from that.
    pub(super) fn refund_holding(&self, pages: usize) {
        if let Some(holding) = self.topic.holding.as_ref().filter(|_| self.is_holding()) {
            debug_assert_eq!(self.shared.account(), HOLDING);
            holding.refund(pages);
        }
    }

    fn fail_part(
        &mut self,
        mut part: ProducerBatch,
        error: Error,
        outcomes: &mut Outcomes,
        cx: &Context,
    ) {
        let number = error.partition().unwrap_or(UNPLACED);
        part.verdict = Some(Err(error));
        self.conclude_part(part, number, outcomes, cx);
    }
}

impl ProducerBatch {
    /// Makes a part for each key that `key_of` gives to a record and its index in the slab's batch. It
    /// is called in the records' order, and not for those that were withdrawn. The parts share the pages
    /// in proportion to their lengths.
    pub(super) fn divide<K: Copy + Ord>(
        self,
        tickets: &mut TicketPool,
        mut key_of: impl FnMut(u32, &Stored<'_>) -> K,
    ) -> Vec<(K, Self)> {
        let (range, whole) = (&self.range, &self.range.batch);
        let mut own = range.kept_indexes().map(|place| range.index_in_batch(place)).peekable();
        let (mut numbers, mut selections) = (BTreeMap::new(), Vec::<(K, Selection)>::new());
        let mut places = vec![PlaceInPart::default(); whole.count() as usize];
        let mut at = 0;
        for (index, stored) in (0..).zip(record::stored(whole.records())) {
            if own.next_if_eq(&index).is_some() {
                let key = key_of(index, &stored);
                let part = *numbers.entry(key).or_insert_with(|| {
                    selections.push((key, Selection::default()));
                    selections.len() - 1
                });
                let (_, selection) = &mut selections[part];
                places[index as usize] =
                    PlaceInPart { part: part as u16, index: selection.count() as u16 };
                selection.push(index, at, &stored);
            }
            at += stored.size;
        }

        let mut pages_left = range.pages();
        let mut len_left: usize = selections.iter().map(|(_, selection)| selection.len()).sum();
        let make_part = |(key, selection): (K, Selection)| {
            let pages = (pages_left as u64 * selection.len() as u64 / len_left as u64) as usize;
            (pages_left, len_left) = (pages_left - pages, len_left - selection.len());
            let range = RecordRange::of_selection(whole.clone(), selection.charged_for(pages));
            (key, Self::new(range, self.number, self.opened_at))
        };
        let mut parts: Vec<(K, Self)> = selections.into_iter().map(make_part).collect();
        for (index, info, callback) in self.callbacks {
            let PlaceInPart { part, index } = places[index as usize];
            parts[usize::from(part)].1.callbacks.push((index.into(), info, callback));
        }
        if let Some(promise) = self.promise {
            let promises = promise.forward(parts.len(), places, tickets);
            parts.iter_mut().zip(promises).for_each(|((_, part), own)| part.promise = Some(own));
        }
        parts
    }
}
