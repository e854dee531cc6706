//! One partition as the sender sees it: batches come in from its ring, and outcomes go out.

use std::sync::Arc;

use super::batch::ProducerBatch;
use super::outcomes::Outcomes;
use super::queue::{BatchQueue, PartitionName};
use crate::accumulator::{self, Budget, FIRST_HELD_BATCH, InFile, STALLED, Topic};
use crate::base::ids::{Leader, NodeIndex, ProducerIdAndEpoch};
use crate::base::time::Time;
use crate::buffer::ring::{Consumer, Front};
use crate::buffer::slab::UNDATED;
use crate::context::Context;
use crate::protocol::{NO_TOPIC_ID, TopicId};
use crate::repack::record_range::RecordRange;
use crate::types::error::{Cause, Failure};
use crate::types::outcome::Resolution;

#[derive(Debug)]
pub(crate) struct Partition {
    /// The side of the partition that application threads use, with its ring.
    pub(super) shared: Arc<accumulator::Partition>,
    /// The right to take batches from that ring.
    consumer: Consumer,
    pub(super) topic: Arc<Topic>,
    /// Its number within the topic, or -1 for the topic's [holding ring](super::holding).
    pub(super) number: i32,
    pub(super) queue: BatchQueue,
    /// Its connection to its leader.
    pub(super) leader: Option<NodeIndex>,
    pub(super) admission: Admission,
    /// The topic's holding ring may still have records for it, so it leaves its own ring alone.
    pub(super) awaits_placing: bool,
    /// The ring's batches before the one of this number do not linger.
    pub(super) no_linger_before: u64,
    /// Whether it is in each of the two lists of its leader's `BrokerQueue`.
    pub(super) is_listed_ready: bool,
    pub(super) is_listed_lingering: bool,
    pub(super) timer: Option<Time>,
    /// Its ring may have a kept [standby](super::standby), which ends then.
    pub(super) kept_until: Option<Time>,
    /// Whether it was not [idle](Self::is_idle) when it was last reviewed.
    pub(super) is_busy: bool,
    /// The verdicts so far on the oldest slab batch, if it was split and some parts have none yet.
    resolution: Option<Box<Resolution>>,
    /// With a buffer file, the id that the topic had when the last attempt began.
    pub(super) sent_topic_id: TopicId,
    /// The pages of the batches in `queue`, which are charged to the partition's account.
    pages: usize,
}

/// Whether a partition's batches may be sent. Without transactions they always may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Granted,
    /// It is not in the transaction, and has not asked to be.
    Outside,
    Awaited,
}

/// What a partition can send to its leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Readiness {
    Nothing,
    /// The batch at this index of the queue. One past the end stands for the ring's open batch.
    Now(usize),
    /// The ring's open batch, at this time.
    At(Time),
}

/// What other components may ask.
impl Partition {
    pub(crate) fn topic(&self) -> &Arc<Topic> {
        &self.topic
    }

    pub(crate) fn number(&self) -> i32 {
        self.number
    }

    /// The partition that its errors name.
    pub(crate) fn place(&self) -> Option<i32> {
        (!self.is_holding()).then_some(self.number)
    }

    pub(crate) fn leader(&self) -> Option<NodeIndex> {
        self.leader
    }

    /// Its leader, if that has denied being so since it last took a batch.
    pub(crate) fn denying_leader(&self) -> Option<NodeIndex> {
        self.leader.filter(|_| self.queue.has_denials())
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub(crate) fn awaits_admission(&self) -> bool {
        self.admission == Admission::Awaited
    }

    pub(crate) fn awaits_response(&self) -> bool {
        self.queue.awaits_response()
    }

    /// Whether its oldest batch is sealed, and a thread has yet to finish writing a record into it.
    pub(crate) fn awaits_writer(&self) -> bool {
        self.shared.ring.front().is_some_and(|front| front.sealed)
    }

    /// Why and when its last attempt failed, unless one has succeeded since.
    pub(crate) fn trouble(&self) -> Option<(&Cause, Time)> {
        self.queue.trouble()
    }

    /// When its oldest record with no outcome was accepted.
    pub(crate) fn oldest_record_at(&self) -> Option<Time> {
        let is_dated = |front: &Front| front.records > 0 && front.opened_at != UNDATED;
        let queued = self.queue.batches().front().map(|batch| batch.opened_at);
        queued.or_else(|| Some(self.shared.ring.front().filter(is_dated)?.opened_at))
    }

    /// Whether it is in the open transaction, or has had sequence numbers under `producer`.
    pub(crate) fn is_tied_to(&self, producer: ProducerIdAndEpoch) -> bool {
        self.admission != Admission::Outside || self.queue.has_used(producer)
    }

    /// A halted partition stays, or records could follow its gap after all.
    pub(crate) fn may_be_forgotten(&self) -> bool {
        self.is_idle() && !self.awaits_response() && !self.shared.is_halted()
    }

    /// How many batches its ring has ever opened.
    pub(crate) fn batch_count(&self) -> u64 {
        self.shared.ring.opened() % FIRST_HELD_BATCH
    }
}

impl Partition {
    pub(super) fn new(
        shared: Arc<accumulator::Partition>,
        consumer: Consumer,
        topic: Arc<Topic>,
        number: i32,
        cx: &Context,
    ) -> Self {
        let is_transactional = cx.config.transactional_id.is_some();
        Self {
            shared,
            consumer,
            topic,
            number,
            queue: BatchQueue::new(&cx.config),
            leader: None,
            admission: if is_transactional { Admission::Outside } else { Admission::Granted },
            awaits_placing: false,
            no_linger_before: 0,
            is_listed_ready: false,
            is_listed_lingering: false,
            timer: None,
            kept_until: None,
            is_busy: false,
            resolution: None,
            sent_topic_id: NO_TOPIC_ID,
            pages: 0,
        }
    }

    /// Drops the ring's complete batches, which gives each of their receipts an error.
    pub(super) fn drop_complete_batches(&mut self, outcomes: &mut Outcomes) {
        while self.shared.ring.take(&mut self.consumer, &mut outcomes.tickets).is_some() {}
    }

    /// Moves the complete batches from the ring to the queue, and says whether there were any.
    pub(super) fn take_complete_batches(&mut self, outcomes: &mut Outcomes, cx: &Context) -> bool {
        if self.awaits_placing {
            return false;
        }
        let (before, budget) = (self.shared.ring.taken(), &cx.accumulator.budget);
        while let Some(taken) = self.shared.ring.take(&mut self.consumer, &mut outcomes.tickets) {
            if taken.batch.count() == 0 {
                budget.refund(taken.account, taken.pages_charged);
                continue;
            }
            let pages = taken.batch.pages();
            if (taken.account, taken.pages_charged) != (self.shared.account(), pages) {
                budget.charge(self.shared.account(), pages);
                budget.refund(taken.account, taken.pages_charged);
                self.refund_holding(taken.pages_charged - pages);
            }
            self.pages += pages;
            self.shared.observe(taken.batch.len());
            let number = self.shared.ring.taken() - 1;
            let opened_at = self.date(taken.opened_at, cx);
            let mut batch = ProducerBatch::new(RecordRange::of(taken.batch), number, opened_at);
            (batch.promise, batch.callbacks) = (taken.promise, taken.callbacks);
            cx.count(&self.topic, |traffic| traffic.records_taken.add(batch.range.count().into()));
            self.queue.push(batch);
        }
        self.shared.ring.taken() != before
    }

    /// Queues a part of a held batch, or a recovered one.
    pub(super) fn adopt(&mut self, part: ProducerBatch, cx: &Context) {
        self.charge(part.range.pages(), cx);
        self.queue.push(part);
    }

    /// Counts the pages of a batch that has not come from its ring.
    pub(super) fn charge(&mut self, pages: usize, cx: &Context) {
        self.pages += pages;
        cx.accumulator.budget.charge(self.shared.account(), pages);
        if let Some(holding) = self.topic.holding.as_ref().filter(|_| self.is_holding()) {
            holding.charge(pages);
        }
    }

    /// Stops counting the pages of a batch that has left the queue.
    pub(super) fn release(&mut self, pages: usize, cx: &Context) {
        self.pages -= pages;
        cx.accumulator.budget.refund(self.shared.account(), pages);
        self.refund_holding(pages);
    }

    /// The number of the oldest slab batch with an outcome still to be delivered.
    pub(super) fn first_unsettled(&self) -> u64 {
        self.queue.batches().front().map_or(self.shared.ring.taken(), |batch| batch.number)
    }

    /// Delivers the outcomes that are next in order, and says whether that freed a slab batch.
    pub(super) fn deliver_outcomes(&mut self, outcomes: &mut Outcomes, cx: &Context) -> bool {
        let before = self.first_unsettled();
        self.queue.renumber_if_due(PartitionName(&self.topic, self.number));
        if let Some(durable) = &outcomes.durable {
            self.note_gap(durable, cx);
        }
        self.halt_if_due(outcomes, cx);
        while let Some(batch) = self.queue.pop_decided(PartitionName(&self.topic, self.number)) {
            self.conclude(batch, outcomes, cx);
        }
        self.first_unsettled() != before
    }

    /// Fails what cannot have reached the log, and returns how many records that was. These outcomes
    /// do not wait for older ones. In an outage the oldest batch is in doubt, and would hold all the
    /// others in the slab until its timeout.
    pub(super) fn purge(&mut self, outcomes: &mut Outcomes, cx: &Context) -> u64 {
        self.shared.ring.seal();
        self.take_complete_batches(outcomes, cx);
        let purged = self.queue.purge(PartitionName(&self.topic, self.number));
        self.halt_if_due(outcomes, cx);
        let of_oldest_batch = self.resolution.take_if(|_| !self.queue.batches().is_empty());
        let mut records = 0;
        for batch in purged {
            records += u64::from(batch.range.count());
            self.conclude(batch, outcomes, cx);
        }
        self.resolution = of_oldest_batch;
        records
    }

    /// Fails the queued batches whose delivery timeout ends at `until` or earlier.
    pub(super) fn fail_until(&mut self, until: Time, failure: &Failure, cx: &Context) {
        let name = PartitionName(&self.topic, self.number);
        self.queue.fail_oldest(|batch| batch.deadline(cx) <= until, failure, name);
    }

    pub(super) fn readiness(&self, cx: &Context) -> Readiness {
        let leader = self.leader.filter(|_| self.admission == Admission::Granted);
        let Some(index) = leader.and_then(|leader| self.queue.next_to_send(leader, cx)) else {
            return Readiness::Nothing;
        };
        if index < self.queue.batches().len() {
            return Readiness::Now(index);
        }
        // A batch that is sealed and not complete is announced by its last writer.
        let Some(opened_at) = self.open_since().filter(|_| !self.awaits_placing) else {
            return Readiness::Nothing;
        };
        // A batch may have been opened since the turn began, and so seem not to be due.
        if cx.config.linger.is_zero() {
            return if self.is_standing_by() { Readiness::Nothing } else { Readiness::Now(index) };
        }
        let due = opened_at + cx.config.linger;
        let is_hurried = opened_at < cx.hurried_before;
        if due <= cx.now || is_hurried || self.shared.ring.taken() < self.no_linger_before {
            Readiness::Now(index)
        } else {
            Readiness::At(due)
        }
    }

    /// When the ring's oldest batch was opened, if it still takes records.
    pub(super) fn open_since(&self) -> Option<Time> {
        self.shared.ring.front().filter(|front| !front.sealed).map(|front| front.opened_at)
    }

    /// When its oldest record reaches `delivery.timeout.ms`.
    pub(super) fn deadline(&self, cx: &Context) -> Option<Time> {
        let queued = self.queue.batches().front().map(|batch| batch.opened_at);
        queued.or_else(|| self.open_since()).map(|since| since + cx.config.delivery_timeout)
    }

    /// How many records of the slab batches before number `end` have no outcome yet.
    pub(super) fn pending_records(&self, end: u64) -> u64 {
        let queued = self.queue.batches().iter().take_while(|batch| batch.number < end);
        queued.map(|batch| u64::from(batch.range.count())).sum::<u64>()
            + self.shared.ring.records_before(end)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.first_unsettled() == self.shared.ring.opened()
    }

    pub(super) fn set_leader(
        &mut self,
        leader: Option<Leader>,
        node: Option<NodeIndex>,
        cx: &Context,
    ) {
        self.leader = node;
        let account = leader.map_or(STALLED, |leader| Budget::account_of(leader.node));
        self.shared.set_leader(leader.map(|leader| leader.broker.0), account);
        self.shared.set_in_rack(leader.is_some_and(|leader| leader.is_in_rack));
        (self.is_listed_ready, self.is_listed_lingering) = (false, false);
        self.queue.leader_changed();
        self.update_account(cx);
    }

    /// Moves the partition, with its pages, to the account of the budget that it now belongs to, and
    /// says whether that is another.
    ///
    /// It is on the account of stalled partitions from a broker's refusal until a retry succeeds or no
    /// batch is left. A connection that fails is the broker's trouble, and stays on its account.
    pub(super) fn update_account(&mut self, cx: &Context) -> bool {
        let was_refused = self.trouble().is_some_and(|(cause, _)| cause.code.is_some());
        let is_retrying = was_refused && !self.queue.batches().is_empty();
        let account = if is_retrying { STALLED } else { self.shared.leader_account() };
        let former = self.shared.account();
        if account != former {
            cx.accumulator.budget.charge(account, self.pages);
            // Refunded last, so that the partition's own sends do not take the room that it leaves.
            self.shared.set_account(account);
            cx.accumulator.budget.refund(former, self.pages);
            cx.accumulator.wait_queue.reconsider(&self.topic, self.place());
        }
        account != former
    }

    /// Whether it is stalled, and its open batch is still charged to a broker. A batch moves to its
    /// partition's account only when it leaves the ring.
    pub(super) fn is_open_on_former_account(&self) -> bool {
        self.shared.account() == STALLED
            && self.shared.ring.front().is_some_and(|open| !open.sealed && open.account != STALLED)
    }

    /// Closes the ring after a failure under `enable.gapless.guarantee`. This comes before the failure
    /// is delivered, so that a caller who hears of it cannot send another record behind it.
    pub(super) fn halt_if_due(&mut self, outcomes: &mut Outcomes, cx: &Context) {
        if let Some((_, cause)) = self.queue.cutoff().filter(|_| !self.shared.is_halted()) {
            let what = "enable.gapless.guarantee has halted a partition";
            cx.declare_fatal(Cause::explained(what, Some(cause.clone())));
            self.shared.halt();
            cx.accumulator.wait_queue.reconsider(&self.topic, self.place());
            self.take_complete_batches(outcomes, cx);
        }
    }

    /// Acts on the verdict of a batch that has left the queue.
    #[inline]
    pub(super) fn conclude(&mut self, batch: ProducerBatch, outcomes: &mut Outcomes, cx: &Context) {
        match &batch.verdict {
            Some(Err(error)) if self.is_holding() => {
                self.fail_held(error.clone(), batch, outcomes, cx)
            }
            _ => self.conclude_part(batch, self.number, outcomes, cx),
        }
    }

    /// Notes the batch's verdict. If it is the last part of its slab batch, this delivers the outcomes
    /// of all the parts as those of partition `number`, and gives the pages back.
    pub(super) fn conclude_part(
        &mut self,
        mut batch: ProducerBatch,
        number: i32,
        outcomes: &mut Outcomes,
        cx: &Context,
    ) {
        let Some(verdict) = batch.verdict.take() else { return };
        if let Some(durable) = &outcomes.durable {
            self.note_verdict(&batch, &verdict, durable, cx);
        }
        let records = u64::from(batch.range.count());
        match &verdict {
            Ok(_) => cx.count(&self.topic, |traffic| traffic.records_written.add(records)),
            Err(error) => outcomes.count_failure(&self.topic, records, error, cx),
        }
        for error in batch.range.holes.iter().filter_map(|hole| hole.error.as_ref()) {
            outcomes.count_failure(&self.topic, 1, error, cx);
        }
        let mut resolution =
            self.resolution.take().unwrap_or_else(|| outcomes.blank_resolution(&self.topic));
        resolution.partition = number;
        if verdict.is_err() || !batch.range.holes.is_empty() {
            let period = cx.accumulator.failures.period();
            resolution.verdicts.unheard.add(batch.range.records.clone(), period);
        }
        outcomes.note_written(&self.topic, self.number, &verdict);
        batch.range.add_verdict(&verdict, &mut resolution.verdicts);
        if !batch.range.ends_batch() {
            self.resolution = Some(resolution);
            return;
        }
        outcomes.add_recovery(&mut resolution.verdicts.distinct, cx);
        let is_recovered = batch.is_recovered();
        let ProducerBatch { range, promise, callbacks, opened_at, .. } = batch;
        cx.count(&self.topic, |traffic| traffic.delivery_latency.add(cx.now.since(opened_at)));
        self.release(range.pages(), cx);
        let verdicts = &resolution.verdicts;
        let failed =
            (promise.is_some() && verdicts.has_failures()).then(|| range.copy_failed(verdicts));
        if outcomes.durable.is_some() {
            let whole = (range, verdict.is_ok(), is_recovered);
            self.report_durably(whole, callbacks, &resolution, outcomes, cx);
        } else {
            let whole = (range.batch, range.selection);
            let no_file = InFile::default();
            outcomes.reporter.report(&cx.accumulator, whole, callbacks, &resolution, no_file);
        }
        if let Some(promise) = promise {
            promise.keep(&resolution, failed);
        }
        outcomes.recycle(resolution);
    }
}
