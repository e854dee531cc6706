//! One partition's ring of batches: any thread opens and appends, and the sender takes.
//!
//! ```text
//! head:  | closed: 1 | has a batch: 1 | batches opened: 22 | the newest batch's id: 40 |
//! ```
//!
//! 1. An opener publishes a draft by compare-and-swap on `head`, once the newest batch is sealed.
//!    That one swap claims the next slot, shows the batch to other appenders, and fails if the
//!    ring is closed. A loser drops its draft and joins the winner's batch; nobody waits.
//! 2. The winner then stores the batch's page in its slot, before it commits its record. A stall
//!    in between is therefore no worse than any stall between reserve and commit.
//! 3. The sender takes the oldest batch once it is complete. It first removes that batch's id from
//!    `head`, so that an idle partition never points to a page that others reuse.
//! 4. It empties the slot and then advances `taken`, with release, which openers read before they
//!    claim a slot.
//! 5. The sender may also open: it seals the newest batch and publishes a standby by rules 1 and 2.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::complete_batch::{Callbacks, CompleteBatch};
use super::memory::prefetch;
use super::slab::{
    Appendable, Appended, BatchId, Descriptor, Draft, Join, Slab, Standby, Unpublished,
};
use super::ticket::{Promise, TicketPool};
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicU32, AtomicU64};
use crate::base::time::Time;
use crate::encoding::record::Measured;

const CLOSED: u64 = 1 << 63;
const HAS_BATCH: u64 = 1 << 62;
const POSITION_MASK: u32 = (1 << (62 - BatchId::BITS)) - 1;
const EMPTY: u32 = u32::MAX;

#[derive(Debug)]
pub(crate) struct Ring {
    head: AtomicU64,
    slab: Arc<Slab>,
    taken: AtomicU64,
    slots: Box<[AtomicU32]>,
}

/// A reading of a ring's `head`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head(u64);

impl Head {
    pub(crate) fn is_closed(self) -> bool {
        self.0 & CLOSED != 0
    }

    /// How many batches have been opened, modulo 2^22. It names the newest batch.
    #[inline(always)]
    pub(crate) fn position(self) -> u32 {
        (self.0 >> BatchId::BITS) as u32 & POSITION_MASK
    }

    pub(crate) fn next_position(self) -> u32 {
        (self.position() + 1) & POSITION_MASK
    }

    #[inline(always)]
    fn batch(self) -> Option<BatchId> {
        (self.0 & HAS_BATCH != 0).then_some(BatchId(self.0 % (1 << BatchId::BITS)))
    }
}

/// Proof that the newest batch at this head was sealed, or that there was none. Opening a batch
/// takes one, so that no batch is left unsealed behind a newer one. Only a ring can make one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Vacancy(Head);

/// The oldest batch in a ring, while it is not complete.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Front {
    pub(crate) opened_at: Time,
    pub(crate) sealed: bool,
    pub(crate) records: u32,
    /// The account that its opener charged.
    pub(crate) account: u8,
}

/// A batch as the sender takes it.
pub(crate) struct Taken {
    pub(crate) sealed: CompleteBatch,
    pub(crate) callbacks: Callbacks,
    pub(crate) promise: Option<Promise>,
    pub(crate) opened_at: Time,
    /// The account that the opener charged, and for how many pages.
    pub(crate) account: u8,
    pub(crate) pages_charged: usize,
}

impl Ring {
    pub(crate) fn new(slab: Arc<Slab>, slots: usize) -> Self {
        assert!(slots.is_power_of_two() && slots < POSITION_MASK as usize);
        let slots = (0..slots).map(|_| AtomicU32::new(EMPTY)).collect();
        Self { head: AtomicU64::new(0), slab, taken: AtomicU64::new(0), slots }
    }

    #[inline(always)]
    pub(crate) fn head(&self) -> Head {
        Head(self.head.load(Acquire))
    }

    /// Appends to the newest batch, and says which head it found.
    #[inline(always)]
    pub(crate) fn join(&self, entry: &impl Appendable) -> (Head, Join) {
        let head = self.head();
        let Some(id) = head.batch() else { return (head, Join::NoBatch(())) };
        // SAFETY: the id comes from `head`, where rule 1 published it.
        (head, unsafe { self.slab.join(id, entry) })
    }

    /// Like [`join`](Self::join), but gives the right to open a batch if the record needs one.
    #[inline(always)]
    pub(crate) fn join_or_find_vacancy(&self, record: &Measured<'_>) -> (Head, Join<Vacancy>) {
        // A `Measured` record never gives up on an open batch, so `NoBatch` means what it says.
        let (head, join) = self.join(record);
        let vacancy = Vacancy(head);
        let join = match join {
            Join::Appended(appended) => Join::Appended(appended),
            Join::Filled { run_len, completed, .. } => Join::Filled { run_len, completed, vacancy },
            Join::Standby => Join::Standby,
            Join::NoBatch(()) => Join::NoBatch(vacancy),
        };
        (head, join)
    }

    /// Follows [`Join::Standby`] at `head`, and says whether it completed that batch.
    #[inline(always)]
    pub(crate) fn begin(&self, head: Head, timestamp: i64, now: impl FnOnce() -> Time) -> bool {
        head.batch().is_some_and(|id| self.slab.begin(id, timestamp, now))
    }

    pub(crate) fn prefetch_slot(&self, vacancy: Vacancy) {
        prefetch(self.slot(vacancy.0.position().into()));
    }

    pub(crate) fn has_free_slot(&self, vacancy: Vacancy) -> bool {
        backlog(vacancy.0, self.taken.load(Acquire)) < self.slots.len() as u64
    }

    /// Publishes the draft and commits its record (rules 1 and 2). Fails if another batch was
    /// opened first, or the ring is closed or full.
    pub(crate) fn open(&self, vacancy: Vacancy, draft: Draft<'_>) -> Option<Appended> {
        self.publish(vacancy, &draft.batch).then(|| draft.commit())
    }

    /// Seals the newest batch, and puts `standby` behind it unless an opener is quicker or the ring
    /// is closed or full (rule 5). The caller must look for complete batches afterwards.
    pub(crate) fn seal_for(&self, standby: Standby<'_>) -> bool {
        let is_published = self.publish(self.seal_newest(), &standby.0);
        if is_published {
            std::mem::forget(standby);
        }
        is_published
    }

    #[inline(always)]
    fn publish(&self, vacancy: Vacancy, batch: &Unpublished<'_>) -> bool {
        assert!(std::ptr::eq(batch.slab, &*self.slab));
        let seen = vacancy.0;
        let opened = HAS_BATCH | u64::from(seen.next_position()) << BatchId::BITS | batch.id.0;
        // Rule 3 may clear the id under us, which changes nothing for an opener.
        let publish = |head| {
            let unchanged = head == seen.0 || head == without_batch(seen.0);
            (unchanged && !seen.is_closed() && self.has_free_slot(vacancy)).then_some(opened)
        };
        let is_published = self.head.fetch_update(AcqRel, Acquire, publish).is_ok();
        if is_published {
            self.slot(seen.position().into()).store(batch.id.page() as u32, Release);
        }
        is_published
    }

    /// Seals the newest batch. The caller must look for complete batches afterwards.
    pub(crate) fn seal(&self) {
        self.seal_newest();
    }

    fn seal_newest(&self) -> Vacancy {
        let head = self.head();
        if let Some(id) = head.batch() {
            self.slab.descriptors[id.page()].seal(id);
        }
        Vacancy(head)
    }

    /// Whether a record of the newest batch is known to be withdrawn.
    pub(crate) fn has_withdrawn(&self) -> bool {
        self.head().batch().is_some_and(|id| self.slab.descriptors[id.page()].has_withdrawn())
    }

    /// Refuses all further records.
    pub(crate) fn close(&self) {
        self.head.fetch_or(CLOSED, AcqRel);
        self.seal();
    }

    /// How many batches have ever been opened. Exact only on the thread that takes.
    pub(crate) fn opened(&self) -> u64 {
        let taken = self.taken();
        taken + backlog(self.head(), taken)
    }

    /// How many batches have ever been taken.
    pub(crate) fn taken(&self) -> u64 {
        self.taken.load(Relaxed)
    }

    pub(crate) fn front(&self) -> Option<Front> {
        self.batch_at(self.taken()).map(|(_, batch)| Front {
            opened_at: Time::from_nanos(batch.opened_at.load(Relaxed)),
            sealed: batch.is_sealed(),
            records: batch.reserved().0,
            account: batch.account.load(Relaxed),
        })
    }

    /// How many records are in batches that are still in the ring, up to batch number `end`.
    pub(crate) fn records_before(&self, end: u64) -> u64 {
        let batches = (self.taken()..end).filter_map(|number| self.batch_at(number));
        batches.map(|(_, batch)| u64::from(batch.reserved().0)).sum()
    }

    /// Takes the oldest batch if it is complete (rules 3 and 4). There is one pool, so needing it
    /// mutably keeps this to one thread at a time.
    pub(crate) fn take(&self, tickets: &mut TicketPool) -> Option<Taken> {
        let number = self.taken();
        let (page, batch) = self.batch_at(number).filter(|(_, batch)| batch.is_complete())?;
        let clear = |head| (backlog(Head(head), number) == 1).then_some(without_batch(head));
        // Failing means that a newer batch has replaced the id already.
        let _ = self.head.fetch_update(AcqRel, Acquire, clear);
        self.slot(number).store(EMPTY, Relaxed);
        self.taken.store(number + 1, Release);

        let opened_at = Time::from_nanos(batch.opened_at.load(Relaxed));
        let account = batch.account.load(Relaxed);
        let pages_charged = batch.run_pages.load(Relaxed) as usize;
        // SAFETY: the batch is complete, and emptying its slot made us the only one to take it.
        let (sealed, callbacks) = unsafe { CompleteBatch::new(self.slab.clone(), page) };
        // SAFETY: as above, and `sealed` still holds the pages.
        let promise = unsafe { batch.ticket.detach(sealed.count(), tickets) };
        Some(Taken { sealed, callbacks, promise, opened_at, account, pages_charged })
    }

    fn batch_at(&self, number: u64) -> Option<(usize, &Descriptor)> {
        let page = self.slot(number).load(Acquire) as usize;
        Some((page, self.slab.descriptors.get(page)?))
    }

    fn slot(&self, number: u64) -> &AtomicU32 {
        &self.slots[number as usize & (self.slots.len() - 1)]
    }
}

/// Receipts may outlive the slab, so their tickets must be out of it by then.
impl Drop for Ring {
    fn drop(&mut self) {
        if self.front().is_some() {
            self.seal();
            let mut tickets = TicketPool::new();
            while self.take(&mut tickets).is_some() {}
        }
    }
}

/// Batches opened at `head` and not among the first `taken`.
fn backlog(head: Head, taken: u64) -> u64 {
    (head.position().wrapping_sub(taken as u32) & POSITION_MASK).into()
}

fn without_batch(head: u64) -> u64 {
    (head & !HAS_BATCH) >> BatchId::BITS << BatchId::BITS
}
