//! One partition's ring of batches. Any thread may open a batch and append to it. Only the holder
//! of the ring's [`Consumer`], which is the sender, may take batches out.
//!
//! ```text
//! head:  | closed: 1 | has a batch: 1 | batches opened: 22 | the newest batch's id: 40 |
//! ```
//!
//! The batches are linked through their descriptors, so a ring holds as many as the slab does.
//!
//! 1. A thread opens a batch by compare-and-swap on `head`, once the newest batch is sealed. It first
//!    links its batch back to that one. The swap puts the batch in the ring, shows it to other threads,
//!    and fails if the ring is closed. The loser of a race drops its draft and joins the winner's batch.
//! 2. If the ring was empty, the winner then stores the batch's first page in `oldest`, before it
//!    commits its record. A stall in between is no worse than any stall between reserve and commit.
//! 3. The sender takes the oldest batch once it is complete. If that is also the newest, it empties
//!    `oldest` and then removes the batch's id from `head`. So an idle partition never points to a page
//!    that other partitions reuse, and the next opener's store to `oldest` comes later.
//! 4. Otherwise it follows the batch's forward link. If there is none yet, it walks back from `head` and
//!    links each batch forward. So no opener writes to another's batch, and none is walked twice.
//! 5. The sender may also open a batch: it seals the newest and publishes a standby by rules 1 and 2.
//! 6. A ring lets go of the slab only after it has detached the ticket of every batch that it
//!    published. Receipts point to those tickets, and may outlive the slab.
//!
//! A batch stays in the ring until it is complete, and no longer. So the sender never sees
//! half-written bytes. A writer that stalls delays its partition, because its batch cannot go half
//! written and later batches must not overtake it. Other threads go on appending while there is room.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::complete_batch::{Callbacks, CompleteBatch};
use super::file::Stream;
use super::memory::prefetch_to_read;
use super::slab::{
    Appendable, Appended, BatchId, Descriptor, Draft, Join, Links, Outline, Slab, Standby,
    Unpublished,
};
use super::ticket::{Promise, TicketPool};
use crate::base::ids::Unique;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicU32, AtomicU64};
use crate::base::time::Time;
use crate::encoding::record::Place;

const CLOSED: u64 = 1 << 63;
const HAS_BATCH: u64 = 1 << 62;
const POSITION_MASK: u32 = (1 << (62 - BatchId::BITS)) - 1;
const EMPTY: u32 = u32::MAX;

#[derive(Debug)]
pub(crate) struct Ring {
    head: AtomicU64,
    slab: Arc<Slab>,
    /// The number of the next batch to be taken.
    taken: AtomicU64,
    /// The first page of that batch, or `EMPTY`.
    oldest: AtomicU32,
    id: Unique,
    /// What the slab's file, if it has one, is told of each batch.
    stream: Option<Box<Stream>>,
}

/// The right to take batches from one ring. Each ring has exactly one, and it cannot be cloned.
#[derive(Debug)]
pub(crate) struct Consumer(Unique);

/// The value of a ring's `head` at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head(u64);

impl Head {
    pub(crate) fn is_closed(self) -> bool {
        self.0 & CLOSED != 0
    }

    /// How many batches have been opened, modulo 2^22. It identifies the newest batch.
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

/// What can be known of the oldest batch in a ring before it is taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Front {
    pub(crate) opened_at: Time,
    pub(crate) sealed: bool,
    pub(crate) records: u32,
    /// The account of the memory budget that its pages were charged to.
    pub(crate) account: u8,
}

/// A batch as the sender takes it.
pub(crate) struct Taken {
    pub(crate) batch: CompleteBatch,
    pub(crate) callbacks: Callbacks,
    /// `None` if no record of the batch still has a receipt.
    pub(crate) promise: Option<Promise>,
    pub(crate) opened_at: Time,
    /// The account of the memory budget that was charged when it opened, and for how many pages.
    pub(crate) account: u8,
    pub(crate) pages_charged: usize,
}

impl Ring {
    /// Its batches are numbered from `first`, which must be a multiple of 2^22. The partition is -1
    /// for a holding ring.
    pub(crate) fn new(
        slab: Arc<Slab>,
        (topic, partition): (&str, i32),
        first: u64,
    ) -> (Self, Consumer) {
        assert_eq!(first as u32 & POSITION_MASK, 0);
        let stream = slab.file.is_some().then(|| Box::new(Stream::new(topic, partition)));
        let (head, taken, id) = (AtomicU64::new(0), AtomicU64::new(first), Unique::new());
        (Self { head, slab, taken, oldest: AtomicU32::new(EMPTY), id, stream }, Consumer(id))
    }

    #[inline(always)]
    pub(crate) fn head(&self) -> Head {
        Head(self.head.load(Acquire))
    }

    /// The first page of the newest batch.
    #[inline(always)]
    pub(crate) fn newest_page(&self) -> Option<usize> {
        self.head().batch().map(BatchId::page)
    }

    /// Appends to the newest batch, and says which head it found.
    #[inline(always)]
    pub(crate) fn join(&self, entry: &impl Appendable) -> (Head, Join) {
        let head = self.head();
        let Some(id) = head.batch() else { return (head, Join::NoBatch(())) };
        // SAFETY: `head()` loaded the id with acquire ordering from where `publish` stored it, and
        // `publish` takes only batches of this slab.
        (head, unsafe { self.slab.join(id, entry) })
    }

    /// Like [`join`](Self::join), but gives the right to open a batch if the record needs one.
    #[inline(always)]
    pub(crate) fn join_or_find_vacancy<E: Appendable>(&self, record: &E) -> (Head, Join<Vacancy>) {
        // An entry that retries never gives up on an open batch, so `NoBatch` proves that none is open.
        const { assert!(E::RETRIES) };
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

    /// Begins to plan several records for the newest batch, if that is open and has one already.
    #[inline(always)]
    pub(crate) fn outline(&self) -> Option<Outline<'_>> {
        // SAFETY: as in `join`.
        unsafe { self.slab.outline(self.head().batch()?) }
    }

    /// Readies the standby for its first record, after a join at `head` gave [`Join::Standby`].
    /// Returns whether that completed the batch, as [`Slab::begin`] does.
    #[inline(always)]
    pub(crate) fn begin(&self, head: Head, timestamp: i64, now: impl FnOnce() -> Time) -> bool {
        head.batch().is_some_and(|id| self.slab.begin(id, timestamp, now))
    }

    /// Publishes the draft and commits its record (rules 1 and 2). Fails if another batch was
    /// opened first, or the ring is closed.
    pub(crate) fn open(
        &self,
        vacancy: Vacancy,
        draft: Draft<'_, impl Appendable<Place = Place>>,
    ) -> Option<Appended> {
        self.publish(vacancy, &draft.batch).then(|| draft.commit())
    }

    /// Seals the newest batch, and puts `standby` behind it (rule 5). Returns `false` if another
    /// thread opened a batch first, or the ring is closed. The caller must look for
    /// complete batches afterwards.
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
        let (seen, page) = (vacancy.0, batch.id.page());
        let older = seen.batch().map_or(page, BatchId::page);
        self.slab.descriptors[page].set_links(Links { older, newer: page });
        let opened = HAS_BATCH | u64::from(seen.next_position()) << BatchId::BITS | batch.id.0;
        // The sender may have removed the id since (rule 3), which leaves the vacancy as it was.
        let publish = |head| {
            let unchanged = head == seen.0 || head == without_batch(seen.0);
            (unchanged && !seen.is_closed()).then_some(opened)
        };
        batch.enter(self.stream.as_deref(), || {
            let Ok(before) = self.head.fetch_update(AcqRel, Acquire, publish) else { return false };
            if before & HAS_BATCH == 0 {
                self.oldest.store(page as u32, Release);
            }
            true
        })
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

    /// Whether the newest batch is a standby with no record.
    pub(crate) fn ends_with_standby(&self) -> bool {
        let newest = self.head().batch().map(|id| &self.slab.descriptors[id.page()]);
        newest.is_some_and(|batch| batch.reserved().0 == 0 && !batch.is_sealed())
    }

    /// Has the oldest batch count as opened at `now`. Only the consumer's thread may call it.
    pub(crate) fn date_front(&self, now: Time) {
        if let Some((_, batch)) = self.oldest() {
            batch.opened_at.store(now.nanos(), Relaxed);
        }
    }

    /// Refuses all further records.
    pub(crate) fn close(&self) {
        self.head.fetch_or(CLOSED, AcqRel);
        self.seal();
    }

    /// The number of the next batch to be opened. It is exact only on the consumer's thread.
    pub(crate) fn opened(&self) -> u64 {
        let taken = self.taken();
        taken + backlog(self.head(), taken)
    }

    /// The number of the next batch to be taken.
    pub(crate) fn taken(&self) -> u64 {
        self.taken.load(Relaxed)
    }

    pub(crate) fn front(&self) -> Option<Front> {
        self.oldest().map(|(_, batch)| Front {
            opened_at: Time::from_nanos(batch.opened_at.load(Relaxed)),
            sealed: batch.is_sealed(),
            records: batch.reserved().0,
            account: batch.account.load(Relaxed),
        })
    }

    /// Fetches what [`front`](Self::front) reads.
    pub(crate) fn prefetch_front(&self) {
        self.oldest().iter().for_each(|(_, batch)| prefetch_to_read(*batch));
    }

    /// How many records are in batches that are still in the ring, up to batch number `end`.
    pub(crate) fn records_before(&self, end: u64) -> u64 {
        let (taken, head) = (self.taken.load(Acquire), self.head());
        let Some(mut page) = head.batch().map(BatchId::page) else { return 0 };
        let mut records = 0;
        for number in (taken..taken + backlog(head, taken)).rev() {
            let Some(batch) = self.slab.descriptors.get(page) else { break };
            let count = batch.reserved().0;
            page = batch.links().older;
            // What was read of a batch that has been taken since means nothing.
            if self.taken() > number {
                break;
            }
            records += if number < end { u64::from(count) } else { 0 };
        }
        records
    }

    /// How many records are in the ring. Any thread may ask, and may miss a batch that is moving.
    pub(crate) fn records(&self) -> u64 {
        self.records_before(u64::MAX)
    }

    /// Takes the oldest batch if it is complete. Panics if `consumer` is another ring's.
    pub(crate) fn take(&self, consumer: &mut Consumer, tickets: &mut TicketPool) -> Option<Taken> {
        assert!(consumer.0 == self.id, "the consumer belongs to another ring");
        // SAFETY: we have this ring's one `Consumer` borrowed mutably.
        unsafe { self.take_complete(tickets) }
    }

    /// # Safety
    /// No other thread removes batches from this ring during the call.
    unsafe fn take_complete(&self, tickets: &mut TicketPool) -> Option<Taken> {
        let (page, oldest) = self.oldest().filter(|(_, it)| it.is_complete())?;
        self.remove_oldest(page);
        // This comes before anything that could panic, because the ring's `drop` can no longer find
        // the batch (rule 6).
        // SAFETY: the batch is complete, so no writer is left. Only this thread removes batches,
        // and it has just removed this one, so nobody else detaches its ticket or frees its pages.
        let promise = unsafe { oldest.ticket.detach(oldest.reserved().0, tickets) };
        let opened_at = Time::from_nanos(oldest.opened_at.load(Relaxed));
        let account = oldest.account.load(Relaxed);
        let pages_charged = oldest.run_pages.load(Relaxed) as usize;
        // SAFETY: `is_complete` returned true on this thread, and a batch is removed only once.
        let (batch, callbacks) = unsafe { CompleteBatch::new(self.slab.clone(), page) };
        Some(Taken { batch, callbacks, promise, opened_at, account, pages_charged })
    }

    /// Follows rules 3 and 4 for the oldest batch, which starts at `page`.
    fn remove_oldest(&self, page: usize) {
        let (number, batch) = (self.taken(), &self.slab.descriptors[page]);
        if batch.links().newer == page {
            self.oldest.store(EMPTY, Relaxed);
            let clear = |head| (backlog(Head(head), number) == 1).then_some(without_batch(head));
            if let Err(head) = self.head.fetch_update(AcqRel, Acquire, clear) {
                self.link_forward(Head(head), number);
            }
        }
        let newer = batch.links().newer;
        if newer != page {
            self.oldest.store(newer as u32, Release);
        }
        self.taken.store(number + 1, Release);
    }

    /// Links each batch to the next, from batch number `first` to the newest at `head` (rule 4).
    fn link_forward(&self, head: Head, first: u64) {
        let Some(mut newer) = head.batch().map(BatchId::page) else { return };
        for _ in 1..backlog(head, first) {
            let page = self.slab.descriptors[newer].links().older;
            let batch = &self.slab.descriptors[page];
            batch.set_links(Links { newer, ..batch.links() });
            newer = page;
        }
    }

    fn oldest(&self) -> Option<(usize, &Descriptor)> {
        let page = self.oldest.load(Acquire) as usize;
        Some((page, self.slab.descriptors.get(page)?))
    }
}

/// Follows rule 6. Each receipt of a batch that is still in the ring gets an error.
impl Drop for Ring {
    fn drop(&mut self) {
        if self.front().is_none() {
            return;
        }
        // Dropping a batch drops the user's callbacks, which may panic. The slab is then leaked,
        // and with it the tickets that are still to be detached.
        let slab = ManuallyDrop::new(self.slab.clone());
        self.seal();
        let mut tickets = TicketPool::new();
        while let Some((page, oldest)) = self.oldest() {
            // SAFETY: we have the ring borrowed mutably, so no other thread can use it.
            if unsafe { self.take_complete(&mut tickets) }.is_none() {
                // A writer panicked or a claim was leaked, so the batch will never be complete.
                self.remove_oldest(page);
                // SAFETY: a writer borrows the ring until it has its receipt, so none is left. The batch
                // has just been removed, so this is its only detach, and its pages are never freed.
                drop(unsafe { oldest.ticket.detach(oldest.reserved().0, &mut tickets) });
            }
        }
        drop(ManuallyDrop::into_inner(slab));
    }
}

/// How many of the batches opened at `head` are not among the first `taken`.
fn backlog(head: Head, taken: u64) -> u64 {
    (head.position().wrapping_sub(taken as u32) & POSITION_MASK).into()
}

fn without_batch(head: u64) -> u64 {
    (head & !HAS_BATCH) >> BatchId::BITS << BatchId::BITS
}

#[cfg(all(test, not(loom)))]
mod tests;
