//! A partition as the sender sees it: batches come in from the ring, and outcomes go out.

use std::sync::Arc;

use super::Context;
use super::piece::Piece;
use super::queue::{Name, Queue};
use super::transaction::Admission;
use crate::accumulator::{self, Budget, STALLED, Topic};
use crate::base::time::Time;
use crate::repack::record_range::RecordRange;
use crate::types::error::Failure;
use crate::types::failed_record::FailedBatch;
use crate::types::outcome::{Resolution, Verdicts};

#[derive(Debug)]
pub(super) struct Partition {
    pub(super) shared: Arc<accumulator::Partition>,
    pub(super) topic: Arc<Topic>,
    pub(super) index: i32,
    pub(super) queue: Queue,
    /// The slot of the node that leads it.
    pub(super) leader: Option<usize>,
    pub(super) leader_epoch: Option<i32>,

    /// Batches before this one do not linger.
    pub(super) hurry_before: u64,
    /// Whether it is in its leader's lists.
    pub(super) listed_ready: bool,
    pub(super) listed_lingering: bool,
    pub(super) timer: Option<Time>,
    pub(super) busy: bool,
    pub(super) admission: Admission,
    /// The verdicts of the oldest batch's pieces so far.
    resolution: Resolution,
    /// The pages of the batches in `queue`, which are charged to the partition's account.
    pages: usize,
}

/// What a partition has for its leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Offer {
    Nothing,
    /// The piece at this index of the queue; one past the end stands for the open batch.
    Now(usize),
    /// The open batch, at this time.
    After(Time),
}

impl Partition {
    pub(super) fn new(
        shared: Arc<accumulator::Partition>,
        topic: Arc<Topic>,
        index: i32,
        cx: &Context,
    ) -> Self {
        Self {
            resolution: Resolution::new(topic.name().clone(), index),
            shared,
            topic,
            index,
            queue: Queue::new(&cx.config),
            leader: None,
            leader_epoch: None,

            hurry_before: 0,
            listed_ready: false,
            listed_lingering: false,
            timer: None,
            busy: false,
            admission: match cx.config.transactional_id {
                Some(_) => Admission::Outside,
                None => Admission::Granted,
            },
            pages: 0,
        }
    }

    /// Moves the complete batches from the ring to the queue, and says whether there were any.
    pub(super) fn absorb(&mut self, cx: &mut Context) -> bool {
        let before = self.shared.ring.taken();
        while let Some(taken) = self.shared.ring.take(&mut cx.tickets) {
            if taken.sealed.count() == 0 {
                cx.accumulator.budget.refund(taken.account, taken.pages_charged);
                continue;
            }
            let pages = taken.sealed.pages();
            if (taken.account, taken.pages_charged) != (self.shared.account(), pages) {
                cx.accumulator.budget.charge(self.shared.account(), pages);
                cx.accumulator.budget.refund(taken.account, taken.pages_charged);
            }
            self.pages += pages;
            self.shared.observe(taken.sealed.len());
            let mut piece = Piece::new(
                RecordRange::of(taken.sealed),
                self.shared.ring.taken() - 1,
                taken.opened_at,
            );
            (piece.promise, piece.callbacks) = (taken.promise, taken.callbacks);
            self.queue.push(piece);
        }
        self.shared.ring.taken() != before
    }

    /// The number of the oldest batch with an outcome still to be delivered.
    pub(super) fn settled(&self) -> u64 {
        self.queue.pieces().front().map_or(self.shared.ring.taken(), |piece| piece.number)
    }

    /// Delivers the outcomes that are next in order, and says whether that freed a batch.
    pub(super) fn settle(&mut self, cx: &mut Context) -> bool {
        let before = self.settled();
        self.queue.renumber_if_due(Name(&self.topic, self.index));
        self.halt_if_due(cx);
        while let Some(piece) = self.queue.pop_decided(Name(&self.topic, self.index)) {
            self.conclude(piece, cx);
        }
        self.settled() != before
    }

    /// Fails what cannot have reached the log, and returns how many records that was. These
    /// outcomes do not wait for older ones, which in an outage would hold the memory for minutes.
    pub(super) fn purge(&mut self, cx: &mut Context) -> u64 {
        self.shared.ring.seal();
        self.absorb(cx);
        let purged = self.queue.purge(Name(&self.topic, self.index));
        self.halt_if_due(cx);
        let mut of_oldest_batch = Verdicts::default();
        if !self.queue.pieces().is_empty() {
            of_oldest_batch = std::mem::take(&mut self.resolution.verdicts);
        }
        let mut records = 0;
        for piece in purged {
            records += u64::from(piece.cut.count());
            self.conclude(piece, cx);
        }
        self.resolution.verdicts = of_oldest_batch;
        records
    }

    /// Fails the pieces whose deadline is `until` or earlier.
    pub(super) fn give_up(&mut self, until: Time, why: impl Fn() -> Failure, cx: &Context) {
        self.queue.give_up(|piece| piece.deadline(cx) <= until, why, Name(&self.topic, self.index));
    }

    /// This comes before the failure is delivered, so that whoever hears of it is then refused.
    fn halt_if_due(&mut self, cx: &mut Context) {
        if let Some(cause) = self.queue.halting_cause().filter(|_| !self.shared.is_halted()) {
            cx.declare_fatal(cause.reworded(format_args!(
                "enable.gapless.guarantee has halted a partition: {cause}"
            )));
            self.shared.halt();
            cx.accumulator.wait_queue.reconsider(&self.topic, self.index);
            self.absorb(cx);
        }
    }

    /// Notes the piece's verdict, and with the last of a batch delivers the batch's outcomes.
    fn conclude(&mut self, mut piece: Piece, cx: &mut Context) {
        let Some(verdict) = piece.verdict.take() else { return };
        let records = u64::from(piece.cut.count());
        match &verdict {
            Ok(_) => cx.count(&self.topic, |traffic| traffic.records_written.add(records)),
            Err(error) => cx.count_failure(&self.topic, records, error),
        }
        for error in piece.cut.holes.iter().filter_map(|hole| hole.error.as_ref()) {
            cx.count_failure(&self.topic, 1, error);
        }
        self.resolution.verdicts.add(&piece.cut, &verdict);
        if !piece.cut.ends_batch() {
            return;
        }
        cx.advise(&mut self.resolution.verdicts.distinct);
        let Piece { cut: RecordRange { batch, .. }, promise, callbacks, opened_at, .. } = piece;
        cx.count(&self.topic, |traffic| traffic.delivery_latency.add(cx.now.since(opened_at)));
        self.pages -= batch.pages();
        cx.accumulator.budget.refund(self.shared.account(), batch.pages());
        let verdicts = &self.resolution.verdicts;
        let failed = (promise.is_some() && verdicts.has_failures()).then(|| {
            let has_failed = |index| verdicts.of(index).0.is_err();
            FailedBatch::copy_of(batch.records(), batch.contents().base_timestamp, has_failed)
        });
        cx.reporter.report(&cx.accumulator, batch, callbacks, &self.resolution);
        if let Some(promise) = promise {
            promise.keep(&self.resolution, failed);
        }
        self.resolution.clear();
    }

    pub(super) fn offer(&self, cx: &Context) -> Offer {
        let leader = self.leader.filter(|_| self.admission == Admission::Granted);
        let Some(index) = leader.and_then(|leader| self.queue.next(leader, cx)) else {
            return Offer::Nothing;
        };
        if index < self.queue.pieces().len() {
            return Offer::Now(index);
        }
        // A batch that is sealed and not complete is announced by its last writer.
        let Some(opened_at) = self.open_since() else { return Offer::Nothing };
        let due = opened_at + cx.config.linger;
        if due <= cx.now || self.shared.ring.taken() < self.hurry_before {
            Offer::Now(index)
        } else {
            Offer::After(due)
        }
    }

    /// When the ring's oldest batch was opened, if it still takes records.
    pub(super) fn open_since(&self) -> Option<Time> {
        self.shared.ring.front().filter(|front| !front.sealed).map(|front| front.opened_at)
    }

    /// Whether all that its ring holds is a standby that no record has joined.
    pub(super) fn is_standing_by(&self) -> bool {
        self.shared.ring.front().is_some_and(|front| front.records == 0 && !front.sealed)
    }

    /// When its oldest record with no outcome was accepted.
    pub(super) fn oldest_record(&self) -> Option<Time> {
        let queued = self.queue.pieces().front().map(|piece| piece.opened_at);
        queued
            .or_else(|| Some(self.shared.ring.front().filter(|front| front.records > 0)?.opened_at))
    }

    /// When its oldest record will have taken too long.
    pub(super) fn deadline(&self, cx: &Context) -> Option<Time> {
        let queued = self.queue.pieces().front().map(|piece| piece.opened_at);
        queued.or_else(|| self.open_since()).map(|since| since + cx.config.delivery_timeout)
    }

    /// How many records of the batches before number `end` have no outcome yet.
    pub(super) fn pending_records(&self, end: u64) -> u64 {
        let queued = self.queue.pieces().iter().take_while(|piece| piece.number < end);
        queued.map(|piece| u64::from(piece.cut.count())).sum::<u64>()
            + self.shared.ring.records_before(end)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.settled() == self.shared.ring.opened()
    }

    pub(super) fn set_leader(&mut self, leader: Option<usize>, id: Option<i32>, cx: &Context) {
        self.shared.set_leader(id, leader.map_or(STALLED, Budget::account_of));
        self.leader = leader;
        (self.listed_ready, self.listed_lingering) = (false, false);
        self.queue.leader_changed();
        self.update_account(cx);
    }

    /// Moves the partition, with its pages, to the account that it now belongs to, and says whether
    /// that is another. It is stalled from a broker's refusal until a retry succeeds or no batch is
    /// left. A connection that fails is the broker's trouble, and stays on the broker's account.
    pub(super) fn update_account(&mut self, cx: &Context) -> bool {
        let was_refused = self.queue.trouble.as_ref().is_some_and(|cause| cause.code.is_some());
        let is_retrying = was_refused && !self.queue.pieces().is_empty();
        let account = self.leader.filter(|_| !is_retrying).map_or(STALLED, Budget::account_of);
        let former = self.shared.account();
        if account != former {
            cx.accumulator.budget.charge(account, self.pages);
            cx.accumulator.budget.refund(former, self.pages);
            self.shared.set_account(account);
            cx.accumulator.wait_queue.reconsider(&self.topic, self.index);
        }
        account != former
    }

    /// Whether it is stalled, and its open batch is still charged to a broker. A batch moves to its
    /// partition's account only when it leaves the ring.
    pub(super) fn is_open_on_former_account(&self) -> bool {
        self.shared.account() == STALLED
            && self.shared.ring.front().is_some_and(|open| !open.sealed && open.account != STALLED)
    }
}
