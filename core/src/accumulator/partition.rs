//! Appending to one partition: join its open batch, or open the next.

use std::sync::Arc;

use super::append::{Attempt, Caller};
use super::budget::{AllocationHint, Budget, Condition, STALLED};
use super::claim::Claimant;
use super::wait_queue::FirstWaiter;
use super::{Accumulator, Topic};
use crate::base::ids::PartitionIndex;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32};
use crate::base::time::Time;
use crate::buffer::memory::prefetch;
use crate::buffer::ring::{Head, Ring, Vacancy};
use crate::buffer::signal::Work;
use crate::buffer::slab::{Appendable, Appended, Draft, Join, Reserved};
use crate::buffer::stack::{Link, impl_linked};
use crate::buffer::ticket::Claim;
use crate::encoding::record::{Entry, Place};
use crate::types::error::{Refusal, Room};

/// A batch that a claim opens has room for this many such claims. With room for only one, the second
/// would seal it, however little the first had committed.
const CLAIMS_IN_A_RUN: usize = 4;

/// A partition as application threads see it.
#[derive(Debug)]
#[repr(C, align(64))]
pub(crate) struct Partition {
    pub(crate) ring: Ring,
    link: Link<Self>,
    /// Its [`PartitionIndex`] in the sender's table. Until the sender sets this, no partition has it.
    index: AtomicU32,
    /// The bytes to ask for the next batch. This doubles when a batch fills, and halves when one
    /// stays small.
    run_len: AtomicU32,
    /// The account that its batches are charged to: its leader's, unless it is stalled.
    account: AtomicU8,
    leader_account: AtomicU8,
    /// It has seen a token or a callback, so its batches have room for delivery tags.
    has_tags: AtomicBool,
    /// Its ring is closed because a record failed under the gapless guarantee.
    halted: AtomicBool,
    /// This is negative if there is no leader.
    leader_id: AtomicI32,
    queued_batches: AtomicU32,
    /// Its leader is in the rack that keyless records prefer.
    in_rack: AtomicBool,
    pub(crate) first_waiter: FirstWaiter,
}

/// Why a record did not join a batch.
#[derive(Clone, Copy, Debug)]
pub(super) enum Miss<V = ()> {
    /// None is open with room for it.
    NoBatch(V),
    /// The open one has no record yet, and must [begin](Partition::begin) first.
    Standby,
}

impl_linked!(Partition, link);

impl Partition {
    pub(crate) fn new(ring: Ring) -> Self {
        Self {
            ring,
            link: Link::new(),
            index: AtomicU32::new(u32::MAX),
            run_len: AtomicU32::new(0),
            account: AtomicU8::new(STALLED),
            leader_account: AtomicU8::new(STALLED),
            has_tags: AtomicBool::new(false),
            halted: AtomicBool::new(false),
            leader_id: AtomicI32::new(-1),
            queued_batches: AtomicU32::new(0),
            in_rack: AtomicBool::new(false),
            first_waiter: FirstWaiter::new(),
        }
    }

    pub(crate) fn index(&self) -> PartitionIndex {
        PartitionIndex::new(self.index.load(Relaxed) as usize)
    }

    pub(crate) fn set_index(&self, index: PartitionIndex) {
        self.index.store(index.get() as u32, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn account(&self) -> u8 {
        self.account.load(Relaxed)
    }

    pub(crate) fn leader_account(&self) -> u8 {
        self.leader_account.load(Relaxed)
    }

    pub(crate) fn leader_id(&self) -> Option<i32> {
        Some(self.leader_id.load(Relaxed)).filter(|id| *id >= 0)
    }

    pub(crate) fn set_leader(&self, id: Option<i32>, account: u8) {
        self.leader_id.store(id.unwrap_or(-1), Relaxed);
        self.leader_account.store(account, Relaxed);
    }

    pub(super) fn is_in_rack(&self) -> bool {
        self.in_rack.load(Relaxed)
    }

    pub(crate) fn set_in_rack(&self, is_in_rack: bool) {
        self.in_rack.store(is_in_rack, Relaxed);
    }

    pub(crate) fn set_account(&self, account: u8) {
        self.account.store(account, Relaxed);
    }

    pub(crate) fn condition(&self, budget: &Budget) -> Condition {
        if self.is_halted() {
            Condition::Halted
        } else if budget.is_healthy(self.account()) {
            Condition::Healthy
        } else if budget.is_down(self.leader_account()) {
            Condition::Down
        } else {
            Condition::Lagging
        }
    }

    pub(crate) fn queued_batches(&self) -> usize {
        self.queued_batches.load(Relaxed) as usize
    }

    pub(crate) fn set_queued_batches(&self, count: usize) {
        if self.queued_batches() != count {
            self.queued_batches.store(count as u32, Relaxed);
        }
    }

    /// Refuses all further records. A thread that finds the ring closed also sees `halted`.
    pub(crate) fn halt(&self) {
        self.halted.store(true, Relaxed);
        self.ring.close();
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.halted.load(Relaxed)
    }

    /// Halves the room of the next batch, if the one that the sender has taken used little of it.
    pub(crate) fn observe(&self, batch_len: usize) {
        let run_len = self.run_len.load(Relaxed);
        if batch_len < run_len as usize / 4 {
            self.run_len.store(run_len / 2, Relaxed);
        }
    }

    /// Appends if there is an open batch with room.
    #[inline(always)]
    pub(super) fn join(
        self: &Arc<Self>,
        accumulator: &Accumulator,
        entry: &impl Appendable,
    ) -> (Head, Result<Claim, Miss>) {
        let (head, joined, reserved) = self.join_or_reserve(accumulator, entry);
        Claimant::give(entry, self, reserved);
        (head, joined)
    }

    /// The same, but what a claim has reserved is returned, and not given to its [`Claimant`].
    #[inline(always)]
    pub(super) fn join_or_reserve(
        self: &Arc<Self>,
        accumulator: &Accumulator,
        entry: &impl Appendable,
    ) -> (Head, Result<Claim, Miss>, Option<Reserved>) {
        let (head, mut join) = self.ring.join(entry);
        let reserved = join.take_reserved();
        (head, self.handle_join(accumulator, join), reserved)
    }

    /// Tells the sender if the attempt completed a batch. If the batch was full, the next one asks
    /// for twice the room.
    #[inline(always)]
    fn handle_join<V>(
        self: &Arc<Self>,
        accumulator: &Accumulator,
        join: Join<V>,
    ) -> Result<Claim, Miss<V>> {
        let (claim, completed) = match join {
            Join::Appended(Appended { claim, completed, .. }) => {
                // Any other batch has its first record when it opens.
                if claim.is_first() {
                    accumulator.announce_standby(self);
                }
                (Ok(claim), completed)
            }
            Join::Filled { run_len, completed, vacancy } => {
                self.run_len.store(u32::try_from(2 * run_len).unwrap_or(u32::MAX), Relaxed);
                if completed {
                    accumulator.announce_filled(self, run_len);
                }
                (Err(Miss::NoBatch(vacancy)), false)
            }
            Join::Standby => (Err(Miss::Standby), false),
            Join::NoBatch(vacancy) => (Err(Miss::NoBatch(vacancy)), false),
        };
        if completed {
            accumulator.announce(self, Work::Urgent);
        }
        claim
    }

    /// Follows [`Miss::Standby`]. The batch's linger and its timeout start here.
    #[inline(always)]
    pub(super) fn begin(
        self: &Arc<Self>,
        accumulator: &Accumulator,
        head: Head,
        timestamp: i64,
        caller: &(impl Caller + ?Sized),
    ) {
        if accumulator.keeps_standbys {
            // It arrives while the record is written, in time for announcing it.
            prefetch(&accumulator.signal);
        }
        if self.ring.begin(head, timestamp, || caller.now()) {
            accumulator.announce(self, Work::Urgent);
        }
    }

    /// Appends, and returns the position of the batch that took the record.
    pub(super) fn append(self: &Arc<Self>, attempt: &Attempt<'_>) -> Result<(Claim, u32), Refusal> {
        if self.first_waiter.is_ahead_of(attempt.turn) {
            return Err(Refusal::Behind);
        }
        self.join_or_open(attempt.record, attempt, |vacancy| self.try_open(vacancy, attempt))
    }

    /// Joins the open batch with `entry`, which is the attempt's record, or else calls `try_open`.
    #[inline(always)]
    pub(super) fn join_or_open(
        self: &Arc<Self>,
        entry: &impl Appendable,
        attempt: &Attempt<'_>,
        try_open: impl Fn(Vacancy) -> Result<Claim, Room>,
    ) -> Result<(Claim, u32), Refusal> {
        let mut failed = None;
        loop {
            let (head, mut join) = self.ring.join_or_find_vacancy(entry);
            Claimant::give(entry, self, join.take_reserved());
            let vacancy = match self.handle_join(attempt.accumulator, join) {
                Ok(claim) => return Ok((claim, head.position())),
                Err(Miss::Standby) => {
                    self.begin(attempt.accumulator, head, attempt.record.timestamp, attempt.caller);
                    continue;
                }
                Err(Miss::NoBatch(vacancy)) => vacancy,
            };
            if head.is_closed() {
                return Err(if self.is_halted() { Refusal::Halted } else { Refusal::Closed });
            }
            // If another thread has opened a batch since, we only lost a race, and may find room.
            if let Some((_, room)) = failed.filter(|(position, _)| *position == head.position()) {
                // A topic that has used up its own allowance is no reason to hurry the others.
                // But its allowance may be small because of failures that the sender could drop.
                if room != Room::Holding || attempt.accumulator.has_untaken_failures() {
                    attempt.accumulator.flag(&attempt.accumulator.budget.pressure);
                }
                let (Accumulator { budget, wait_queue, .. }, account) =
                    (attempt.accumulator, self.account());
                let may_open = wait_queue.may_open(account, attempt.turn);
                return Err(Refusal::Full(
                    room,
                    budget.shortage(attempt.record, account, may_open),
                ));
            }
            match try_open(vacancy) {
                Ok(claim) => return Ok((claim, head.next_position())),
                Err(room) => failed = Some((head.position(), room)),
            }
        }
    }

    fn try_open(self: &Arc<Self>, vacancy: Vacancy, attempt: &Attempt<'_>) -> Result<Claim, Room> {
        let Accumulator { budget, wait_queue, .. } = attempt.accumulator;
        // A caller who is refused in a loop must not take cache lines away from other threads.
        if !budget.pressure.load(Relaxed) {
            self.prefetch_for_opening(attempt.accumulator);
        }
        let account = self.account();
        let no_pages = Room::Pages(account);
        if !(wait_queue.may_open(account, attempt.turn) && budget.admits(account)) {
            return Err(no_pages);
        }
        let mut hint = self.hint_for(attempt, account);
        if self.queued_batches() == 0 {
            hint.run_len = budget.limit_uncounted(hint.run_len);
        }
        let draft = budget.draft(attempt.record, hint, attempt.caller.now()).ok_or(no_pages)?;
        self.open(vacancy, draft, account, attempt.accumulator).ok_or(no_pages)
    }

    /// Publishes the draft on `account`, unless the vacancy is gone.
    #[inline(always)]
    pub(super) fn open(
        self: &Arc<Self>,
        vacancy: Vacancy,
        draft: Draft<'_, impl Appendable<Place = Place>>,
        account: u8,
        accumulator: &Accumulator,
    ) -> Option<Claim> {
        // Charged before it is published, because the sender may refund it at any time after.
        let (pages, entry) = (draft.pages(), draft.entry());
        accumulator.budget.charge(account, pages);
        let Some(Appended { claim, completed, reserved }) = self.ring.open(vacancy, draft) else {
            accumulator.budget.refund(account, pages);
            return None;
        };
        Claimant::give(entry, self, reserved);
        accumulator.announce(self, if completed { Work::Urgent } else { Work::Lingering });
        Some(claim)
    }

    /// What to ask for a batch that starts with the attempt's record.
    #[inline(always)]
    pub(super) fn hint_for(&self, attempt: &Attempt<'_>, account: u8) -> AllocationHint {
        let has_tags = attempt.record.record.needs_tag() || self.has_tags.load(Relaxed);
        self.has_tags.store(has_tags, Relaxed);
        let mut hint = self.hint(attempt.topic, has_tags, account);
        if attempt.record.is_claim() {
            hint.run_len =
                hint.run_len.max(attempt.record.body_len.saturating_mul(CLAIMS_IN_A_RUN));
        }
        hint
    }

    /// Seals the open batch and, if there is room to spare, leaves an empty one in its place. Unless
    /// the sender keeps standbys, no send announces it, so the caller must review the partition later.
    pub(crate) fn seal_and_stand_by(&self, topic: &Topic, budget: &Budget, now: Time) {
        let hint = self.hint(topic, self.has_tags.load(Relaxed), self.account());
        let Some(standby) = budget.standby(hint, now) else { return self.ring.seal() };
        let pages = standby.pages();
        if self.ring.seal_for(standby) {
            budget.charge(hint.account, pages);
        }
    }

    #[inline(always)]
    fn hint(&self, topic: &Topic, has_tags: bool, account: u8) -> AllocationHint {
        let run_len = self.run_len.load(Relaxed) as usize;
        AllocationHint { run_len, len_max: topic.batch_len_max(), has_tags, account }
    }

    /// Opening writes to a dozen cache lines that the sender had last. Prefetched together, they
    /// arrive in the time of one.
    fn prefetch_for_opening(self: &Arc<Self>, accumulator: &Accumulator) {
        let reference_counts = Arc::as_ptr(self).wrapping_byte_sub(align_of::<Self>());
        prefetch(reference_counts);
        prefetch(&self.ring);
        prefetch(&self.has_tags);
        prefetch(&accumulator.ready);
        prefetch(&accumulator.signal);
        accumulator.budget.prefetch(self.account());
    }
}
