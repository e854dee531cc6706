//! A partition as the sender sees it: batches come in from the ring, and outcomes go out.

use std::sync::Arc;

use super::Context;
use super::piece::Piece;
use super::queue::{Name, Queue};
use crate::error::Failure;
use crate::intake::{self, Budget, LEADERLESS, Topic};
use crate::outcome::Resolution;
use crate::time::Time;

#[derive(Debug)]
pub(super) struct Partition {
    pub(super) shared: Arc<intake::Partition>,
    pub(super) topic: Arc<Topic>,
    pub(super) index: i32,
    pub(super) queue: Queue,
    /// The slot of the node that leads it.
    pub(super) leader: Option<usize>,
    pub(super) leader_epoch: Option<i32>,
    /// How many batches have had all their outcomes delivered.
    pub(super) settled: u64,
    /// Batches before this one do not linger.
    pub(super) hurry_before: u64,
    /// Whether it is in its leader's lists.
    pub(super) listed_ready: bool,
    pub(super) listed_lingering: bool,
    pub(super) timer: Option<Time>,
    pub(super) busy: bool,
    /// The verdicts of the oldest batch's pieces so far.
    resolution: Resolution,
    /// The pages of the batches in `queue`, which are charged to the leader's account.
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
    pub(super) fn new(shared: Arc<intake::Partition>, topic: Arc<Topic>, index: i32) -> Self {
        Self {
            resolution: Resolution::new(topic.name().clone(), index),
            shared,
            topic,
            index,
            queue: Queue::default(),
            leader: None,
            leader_epoch: None,
            settled: 0,
            hurry_before: 0,
            listed_ready: false,
            listed_lingering: false,
            timer: None,
            busy: false,
            pages: 0,
        }
    }

    /// Moves the complete batches from the ring to the queue, and says whether there were any.
    pub(super) fn absorb(&mut self, cx: &mut Context) -> bool {
        let before = self.shared.ring.taken();
        while let Some(taken) = self.shared.ring.take(&mut cx.tickets) {
            let pages = taken.sealed.pages();
            if (taken.account, taken.pages_charged) != (self.shared.account(), pages) {
                cx.intake.budget.charge(self.shared.account(), pages);
                cx.intake.budget.refund(taken.account, taken.pages_charged);
            }
            self.pages += pages;
            self.shared.observe(taken.sealed.len());
            let deadline = taken.opened_at + cx.config.delivery_timeout;
            self.queue.push(Piece::whole(taken.sealed, taken.promise, deadline));
        }
        self.shared.ring.taken() != before
    }

    /// Delivers the outcomes that are next in order, and says whether that freed a batch.
    pub(super) fn settle(&mut self, cx: &mut Context) -> bool {
        self.queue.renumber_if_due(Name(&self.topic, self.index));
        let before = self.settled;
        while let Some(mut piece) = self.queue.pop_decided() {
            if let Some(Err(error)) = &piece.verdict {
                cx.count_failure(piece.count().into(), error);
            }
            self.resolution
                .verdicts
                .extend(piece.verdict.take().map(|verdict| (piece.records.start, verdict)));
            if !piece.is_last_of_batch() {
                continue;
            }
            self.pages -= piece.batch.pages();
            cx.intake.budget.refund(self.shared.account(), piece.batch.pages());
            // A user who has heard all their tokens has no reason to poll for these pages.
            if piece.batch.tokens(0).next().is_some() {
                cx.reporter.report(&cx.intake, piece.batch, &self.resolution);
            }
            if let Some(promise) = piece.promise {
                promise.keep(&self.resolution);
            }
            self.resolution.verdicts.clear();
            self.resolution.verdicts.shrink_to(4);
            self.settled += 1;
        }
        self.settled != before
    }

    /// Fails the pieces whose deadline is `until` or earlier.
    pub(super) fn give_up(&mut self, until: Time, why: impl Fn() -> Failure) {
        self.queue.give_up(|piece| piece.deadline <= until, why, Name(&self.topic, self.index));
    }

    pub(super) fn offer(&self, cx: &Context) -> Offer {
        let Some(index) = self.leader.and_then(|leader| self.queue.next(leader, cx)) else {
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

    /// When its oldest record will have taken too long.
    pub(super) fn deadline(&self, cx: &Context) -> Option<Time> {
        let queued = self.queue.pieces().front().map(|piece| piece.deadline);
        queued.or_else(|| Some(self.open_since()? + cx.config.delivery_timeout))
    }

    /// How many records of the batches before number `end` have no outcome yet.
    pub(super) fn pending_records(&self, end: u64) -> u64 {
        let batches = self.queue.pieces().iter().filter(|piece| piece.is_last_of_batch());
        let queued = batches.take(end.saturating_sub(self.settled) as usize);
        queued.map(|piece| u64::from(piece.batch.count())).sum::<u64>()
            + self.shared.ring.records_before(end)
    }

    /// Takes its pages along to the new leader's account.
    pub(super) fn set_leader(&mut self, leader: Option<usize>, cx: &Context) {
        let account = leader.map_or(LEADERLESS, Budget::account_of);
        cx.intake.budget.charge(account, self.pages);
        cx.intake.budget.refund(self.shared.account(), self.pages);
        self.shared.set_account(account);
        self.leader = leader;
        (self.listed_ready, self.listed_lingering) = (false, false);
        self.queue.leader_changed();
    }
}
