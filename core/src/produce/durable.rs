//! Keeping the journal of a buffer file in step with the queues. The rules cited here are those of
//! the [`journal`](crate::journal) module. Without a file, nothing in here runs.

use std::collections::BTreeMap;
use std::time::Duration;

use super::batch::ProducerBatch;
use super::holding::FIRST_DIRECT_BATCH;
use super::outcomes::Outcomes;
use super::queue::PartitionName;
use super::{Partition, ProduceQueues};
use crate::accumulator::{Audience, InFile, Untaken};
use crate::base::ids::PartitionIndex;
use crate::buffer::complete_batch::Callbacks;
use crate::context::Context;
use crate::journal::{Ledger, Order, Progress, SharedLedger};
use crate::repack::record_range::RecordRange;
use crate::types::error::{Error, ErrorKind, Failure, Fate};
use crate::types::outcome::{Resolution, Verdict};

/// How soon a partition that found no room in the journal looks again.
pub(super) const JOURNAL_PAUSE: Duration = Duration::from_millis(5);

/// The sender's hold on its buffer file.
#[derive(Debug)]
pub(super) struct Durable {
    pub(super) ledger: SharedLedger,
    /// By stamp, the place of each recovered run in its topic. Only the gapless guarantee needs it.
    pub(super) recovered_orders: BTreeMap<u64, Order>,
    /// Records have been left for the next producer, so no later one may be sent.
    pub(super) is_keeping: bool,
}

impl ProduceQueues {
    pub(crate) fn has_file(&self) -> bool {
        self.outcomes.durable.is_some()
    }

    /// Ties the file's records to this cluster.
    pub(crate) fn note_cluster(&self, id: &str) {
        self.outcomes.durable.iter().for_each(|durable| durable.ledger.lock().set_cluster(id));
    }

    /// Whether the journal, if there is one, has room for placing the oldest batch of a holding ring.
    pub(super) fn may_place_next(&self, index: PartitionIndex) -> bool {
        let holding = &self.partitions[index];
        let next = holding.queue.batches().front().filter(|batch| batch.bound_for.is_none());
        self.outcomes.durable.as_ref().zip(next).is_none_or(|(durable, batch)| {
            let partitions = self.indexes_of(holding.topic.index()).len();
            durable.ledger.lock().has_room_to_place(&batch.range.batch, partitions)
        })
    }

    /// Leaves all of the partition's records in the file, as far as their writers have finished,
    /// and gives them `kept` as their outcome.
    pub(crate) fn keep_all(&mut self, index: PartitionIndex, kept: &Failure, cx: &Context) {
        let Some(durable) = &mut self.outcomes.durable else { return };
        durable.is_keeping = true;
        let partition = &mut self.partitions[index];
        // Responses may have ended a doubt since the last attempt began. After a long stop that can
        // be what lets the batch go again.
        if partition.queue.sent_batches().next().is_some() && partition.has_room(0, durable, cx) {
            partition.note_sent(durable, cx);
        }
        partition.shared.ring.seal();
        partition.take_complete_batches(&mut self.outcomes, cx);
        partition.queue.keep_all(kept, PartitionName(&partition.topic, partition.number));
        self.review(index, cx);
    }
}

impl Partition {
    /// Whether an attempt at the batch at `place` can be put in the journal. If not, it pauses.
    pub(super) fn may_attempt(&mut self, place: usize, durable: &Durable, cx: &Context) -> bool {
        let may_attempt = !durable.is_keeping && self.has_room(place, durable, cx);
        if !may_attempt {
            self.queue.pause_until(cx.now + JOURNAL_PAUSE);
        }
        may_attempt
    }

    /// Rule 1, for when an attempt has begun and its bytes have not left.
    pub(super) fn note_sent(&self, durable: &Durable, cx: &Context) {
        let head = self.queue.sent_head(self.sent_topic_id);
        let parts = self.queue.sent_batches().filter_map(|batch| batch.part(cx));
        let name = (&**self.topic.name(), self.number);
        durable.ledger.lock().set_sent(self.shared.index(), name, head, parts);
    }

    /// For before a batch that has been refused for good leaves the queue. The next producer must know
    /// of the gap that it leaves, or it could only give up the batches in doubt behind that.
    pub(super) fn note_gap(&mut self, durable: &Durable, cx: &Context) {
        if !durable.is_keeping && self.queue.confirm_gap() {
            let name = (self.shared.index(), &**self.topic.name());
            let parts = self.queue.sent_batches().count();
            let has_room = durable.ledger.lock().has_room_to_send(name, parts, true);
            if has_room {
                self.note_sent(durable, cx);
            }
        }
    }

    /// Rule 3, and rule 4 for a written part whose slab batch has more parts to come. A broker
    /// remembers only five batches, so such a part could not be sent again for long.
    pub(super) fn note_verdict(
        &self,
        batch: &ProducerBatch,
        verdict: &Verdict,
        durable: &Durable,
        cx: &Context,
    ) {
        let range = &batch.range;
        if verdict.is_err() || !range.holes.is_empty() {
            self.note_failures(batch, verdict.as_ref().err(), durable, cx);
        }
        if verdict.is_ok() && !range.ends_batch() {
            set_written(range, &mut durable.ledger.lock());
        }
    }

    /// Reports the outcomes of the slab batch that ends with `range`, and then follows rule 4.
    pub(super) fn report_durably(
        &self,
        (range, is_written, is_recovered): (RecordRange, bool, bool),
        callbacks: Callbacks,
        resolution: &Resolution,
        outcomes: &mut Outcomes,
        cx: &Context,
    ) {
        let Outcomes { durable: Some(durable), reporter, .. } = outcomes else { return };
        let (batch, ledger) = (&range.batch, &durable.ledger);
        let is_apart = is_recovered && !cx.config.reports_recovered;
        // The failed records, by who is told of them: someone now, the poller, or nobody yet.
        let (mut told, mut untaken) = (Vec::new(), Vec::new());
        let mut polled = BTreeMap::<_, Vec<u32>>::new();
        if resolution.verdicts.has_failures() {
            let ledger = ledger.lock();
            for place in 0..range.records.end {
                let index = range.index_in_batch(place);
                let Progress::Failed(_) = ledger.progress_of(batch, index) else { continue };
                let (token, info) = batch.token_of(index).unzip();
                match info.filter(|_| !is_apart).map(|info| reporter.audience(info, is_recovered)) {
                    Some(Audience::Queue(id)) => polled.entry(id).or_default().push(index),
                    Some(Audience::Listener) => told.push(index),
                    _ if is_recovered => untaken.push((place, token)),
                    _ => told.push(index),
                }
            }
        }
        if is_apart {
            let records = (batch, range.selection.as_deref());
            reporter.tell_observer(&cx.accumulator, records, resolution);
        } else {
            let whole = (batch.clone(), range.selection.clone());
            let hand_over = |(id, records)| Some((id, ledger.handover(batch, records)?));
            let handovers = polled.into_iter().filter_map(hand_over).collect();
            let in_file = InFile { is_recovered, handovers };
            reporter.report(&cx.accumulator, whole, callbacks, resolution, in_file);
        }
        let indexes = untaken.iter().map(|(place, _)| range.index_in_batch(*place)).collect();
        if let Some((handover, recovered)) =
            ledger.handover(batch, indexes).zip(cx.accumulator.recovered())
        {
            let (batch, selection, mut copy) = (batch.clone(), range.selection.clone(), None);
            resolution.copy_to(&mut copy, None);
            let (resolution, records, since) = (copy, untaken.into(), cx.now);
            recovered.keep(Untaken { batch, selection, resolution, records, handover, since });
        }

        let mut ledger = ledger.lock();
        if is_written {
            set_written(&range, &mut ledger);
        }
        ledger.set_done(batch, told.len() as u32, told.into_iter());
        if !durable.is_keeping && self.queue.sent_batches().next().is_none() {
            ledger.forget_sent(self.shared.index());
        }
    }

    /// A part stands for the pending records in its range. So the failures among the sent batches are
    /// noted first, and only then is it known what room is left.
    fn has_room(&self, place: usize, durable: &Durable, cx: &Context) -> bool {
        let is_new = self.queue.batches().get(place).is_some_and(|batch| !batch.was_sent);
        let mut parts = usize::from(is_new);
        for batch in self.queue.sent_batches() {
            let error = batch.verdict.as_ref().and_then(|verdict| verdict.as_ref().err());
            if error.is_some() || !batch.range.holes.is_empty() {
                self.note_failures(batch, error, durable, cx);
            }
            parts += 1;
        }
        let name = (self.shared.index(), &**self.topic.name());
        durable.ledger.lock().has_room_to_send(name, parts, !self.queue.awaits_response())
    }

    /// Notes the records that a broker has rejected, and with an `error` the batch's other records.
    #[cold]
    fn note_failures(
        &self,
        batch: &ProducerBatch,
        error: Option<&Error>,
        durable: &Durable,
        cx: &Context,
    ) {
        let (range, mut ledger) = (&batch.range, durable.ledger.lock());
        let error = error.filter(|error| error.kind() != ErrorKind::Kept);
        let rejected =
            range.holes.iter().filter_map(|hole| Some((hole.index, hole.error.as_ref()?)));
        let others = error.into_iter().flat_map(|it| range.kept_indexes().map(move |at| (at, it)));
        let mut failed: Vec<(u32, &Error)> = rejected
            .chain(others)
            .map(|(place, error)| (range.index_in_batch(place), error))
            .filter(|(index, _)| ledger.progress_of(&range.batch, *index) == Progress::Pending)
            .collect();
        failed.sort_unstable_by_key(|(index, _)| *index);
        // A partition that does not exist has no log in which its record could leave a gap.
        let gap = failed.iter().find(|(_, error)| error.kind() != ErrorKind::UnknownPartition);
        if let Some((&(index, _), stamp)) = gap.zip(batch.stamp()).filter(|_| cx.config.gapless) {
            let is_direct = batch.number >= FIRST_DIRECT_BATCH;
            let own = Order { session: ledger.session(), is_direct, stamp, index };
            let run = durable.recovered_orders.get(&stamp).unwrap_or(&own);
            ledger.cut_off(self.topic.name(), self.place(), Order { index, ..*run });
        }
        for fate in [Fate::NotWritten, Fate::Unknown] {
            let alike =
                failed.iter().filter(|(_, error)| error.fate().unwrap_or(Fate::Unknown) == fate);
            let records: Vec<u32> = alike.map(|(index, _)| *index).collect();
            ledger.set_progress(&range.batch, &records, Progress::Failed(fate));
        }
    }
}

impl Durable {
    /// Rule 2, for the parts of one held batch that have a partition. Its other records have failed.
    pub(super) fn note_placement(&self, parts: &[(i32, ProducerBatch)]) {
        let Some(whole) = parts.first().map(|(_, part)| &part.range.batch) else { return };
        let mut partitions = vec![None; whole.count() as usize];
        for (number, ProducerBatch { range, .. }) in parts {
            for place in range.kept_indexes() {
                partitions[range.index_in_batch(place) as usize] = Some(*number);
            }
        }
        let pending = partitions.iter().flatten().count();
        self.ledger.lock().set_placement(whole, &partitions, pending);
    }
}

fn set_written(range: &RecordRange, ledger: &mut Ledger) {
    let records = range.kept_indexes().map(|place| range.index_in_batch(place));
    ledger.set_done(&range.batch, range.count(), records);
}
