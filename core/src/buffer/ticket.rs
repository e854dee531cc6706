//! Tickets: where a batch's outcomes wait for the `Delivery` of each of its records.
//!
//! A `Delivery` holds a [`Receipt`], which is a pointer to a ticket and the record's index. A ticket
//! holds no pages of the slab, so a user may keep any number of receipts. The sender's side of a
//! ticket is a [`Promise`].
//!
//! 1. Every page's descriptor has a ticket installed in advance, because any page may start a batch
//!    and a send must not allocate.
//! 2. Each record of the batch gets one receipt. Making one does not touch the ticket: `holders`
//!    goes negative as receipts are dropped, and the sender adds the record count once it is final.
//!    A [`Span`] is the receipts of several records in one.
//! 3. If every receipt is gone by then, the ticket stays installed for the next batch. If not, the
//!    sender *detaches* it and installs a spare. The detached ticket belongs jointly to its receipts
//!    and one promise, and has no tie to the slab any more.
//! 4. The promise writes `resolution` and then sets `resolved` with release ordering. A receipt
//!    reads `resolution` only after it has seen that flag with acquire ordering.
//! 5. Whoever brings `holders` down to zero returns the ticket to its pool. So an application
//!    thread never frees a ticket, unless the producer is gone.
//! 6. If a batch's records go to several partitions, its promise *forwards* the ticket. It makes a
//!    detached ticket for each part, and resolves its own, by rule 4, with where each record went.
//!    The forwarded ticket is a holder of those, so a receipt may become a holder of one at any time.
#![allow(unsafe_code)]

mod receipt;
mod span;

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::Waker;

pub(crate) use self::receipt::Claim;
pub use self::receipt::Receipt;
pub(crate) use self::span::{Listening, Span};
use super::memory::prefetch;
use super::residency::Footprint;
use super::stack::{Link, Stack, impl_linked};
use crate::base::fork::Origin;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};
use crate::base::sync::{Mutex, UnsafeCell, lock};
use crate::base::waker::wake;
use crate::types::failed_record::FailedBatch;
use crate::types::outcome::Resolution;

/// Spare tickets beyond this many are freed.
const SPARES_MAX: usize = 4096;
/// A ticket keeps the room for this many wakers, so that the tasks of its next batch need not allocate.
const WAKERS_KEPT_MAX: usize = 32;

#[derive(Debug)]
pub(super) struct Ticket {
    /// How many receipts and promises point to it, once it is detached (rule 2).
    holders: AtomicI32,
    resolved: AtomicBool,
    /// `None` on a resolved ticket means that the promise was dropped without an outcome.
    resolution: UnsafeCell<Option<Box<Resolution>>>,
    /// It is written and read by the same rules as `resolution`, and takes precedence.
    forwarding: UnsafeCell<Option<Box<Forwarding>>>,
    wakers: Mutex<Vec<Waker>>,
    link: Link<Self>,
    /// The `returned` stack of the pool that made it.
    pool: Arc<Stack<Self>>,
    origin: Origin,
}

// SAFETY: the two cells are the only fields that are not `Sync`. The promise writes them before any
// receipt reads them (rule 4), and the pool clears them after the last holder is gone (rule 5).
// Receipts on several threads read them at once. The bound allows that for `resolution`, and
// `forwarding` has only numbers and pointers to other tickets.
unsafe impl Sync for Ticket where Resolution: Send + Sync {}

/// Where the outcomes of a forwarded ticket are (rule 6).
#[derive(Debug)]
struct Forwarding {
    parts: Vec<TicketRef>,
    places: Vec<PlaceInPart>,
}

/// Which part of its batch a record went to, and its index there. A batch has under 2^16 records.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct PlaceInPart {
    pub(crate) part: u16,
    pub(crate) index: u16,
}

impl_linked!(Ticket, link);

/// The sender's supply of tickets.
#[derive(Debug)]
pub(crate) struct TicketPool {
    returned: Arc<Stack<Ticket>>,
    spares: Vec<Arc<Ticket>>,
}

impl TicketPool {
    pub(crate) fn new() -> Self {
        Self { returned: Arc::new(Stack::new()), spares: Vec::new() }
    }

    /// Takes back the tickets whose last holder is gone.
    pub(crate) fn reclaim(&mut self) {
        let room = SPARES_MAX - self.spares.len();
        for ticket in self.returned.take_all().take(room) {
            // Otherwise a spare would keep a failed batch's records and errors until it is used.
            ticket.resolution.with_mut(|cell| {
                // SAFETY: a ticket is returned only by its last holder (rule 5), so nothing else
                // points to it.
                if let Some(resolution) = unsafe { &mut *cell } {
                    resolution.clear();
                }
            });
            // SAFETY: as above. The tickets that this lets go of come back in a later call.
            drop(ticket.forwarding.with_mut(|cell| unsafe { (*cell).take() }));
            self.spares.push(ticket);
        }
    }

    fn take(&mut self) -> *mut Ticket {
        let ticket = self.spares.pop().unwrap_or_else(|| {
            Arc::new(Ticket {
                holders: AtomicI32::new(0),
                resolved: AtomicBool::new(false),
                resolution: UnsafeCell::new(None),
                forwarding: UnsafeCell::new(None),
                wakers: Mutex::default(),
                link: Link::new(),
                pool: self.returned.clone(),
                origin: Origin::here(),
            })
        });
        ticket.resolved.store(false, Relaxed);
        Arc::into_raw(ticket).cast_mut()
    }
}

/// A returned ticket and the stack that holds it point to each other. Closing the stack breaks that
/// cycle, and has each ticket that is returned later freed at once.
impl Drop for TicketPool {
    fn drop(&mut self) {
        self.returned.close();
    }
}

/// The place in a descriptor where a ticket is installed. It owns one count of the ticket's `Arc`.
#[derive(Debug)]
pub(super) struct TicketSlot(AtomicPtr<Ticket>);

impl TicketSlot {
    pub(super) fn new(pool: &mut TicketPool) -> Self {
        Self(AtomicPtr::new(pool.take()))
    }

    /// A ticket that is installed later needs no tracing, because the sender has just written to it.
    pub(super) fn trace(&self, footprint: &mut Footprint) {
        footprint.add_raw(self.0.load(Relaxed));
    }

    /// Fetches the cache line of `holders`. Most receipts are dropped at once, which writes to it.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        prefetch(self.0.load(Relaxed).wrapping_byte_add(offset_of!(Ticket, holders)));
    }

    /// # Safety
    /// The caller has reserved record `index` of this descriptor's batch and not yet committed it,
    /// and calls this once for it.
    #[inline(always)]
    pub(super) unsafe fn claim(&self, index: u32) -> Claim {
        // SAFETY: `new` and `detach` store only pointers from `Arc::into_raw`, which are not null.
        let ticket = unsafe { NonNull::new_unchecked(self.0.load(Relaxed)) };
        Claim { reference: TicketRef(ticket), index }
    }

    /// Applies rule 3, and returns no promise if nobody holds a receipt. If a record was reserved
    /// and never claimed, `holders` cannot reach zero, and the ticket is leaked.
    ///
    /// # Safety
    /// `count` records of the batch were reserved, and no writer is left. The batch's pages have not
    /// been freed, and this is called only once for the batch.
    pub(super) unsafe fn detach(&self, count: u32, pool: &mut TicketPool) -> Option<Promise> {
        let pointer = NonNull::new(self.0.load(Relaxed))?;
        // SAFETY: this slot owns a count of the ticket's `Arc`. Below, that count passes to the
        // holders, of which the promise is one.
        let ticket = unsafe { pointer.as_ref() };
        let count = count as i32;
        if ticket.holders.compare_exchange(-count, 0, Acquire, Relaxed).is_ok() {
            // A receipt may have been polled before it was dropped.
            lock(&ticket.wakers).clear();
            return None;
        }
        self.0.store(pool.take(), Relaxed);
        ticket.holders.fetch_add(count + 1, AcqRel);
        Some(Promise { reference: TicketRef(pointer), kept: false })
    }
}

impl Drop for TicketSlot {
    fn drop(&mut self) {
        // SAFETY: this slot owns the count that `into_raw` left. No receipt points to the ticket:
        // receipts are made only for batches that a ring has published, and a ring keeps the slab
        // alive until it has detached all their tickets, complete or not (rule 6 of the ring).
        drop(unsafe { Arc::from_raw(self.0.load(Relaxed)) });
    }
}

/// A pointer to a ticket that counts as one of its `holders`.
#[derive(Debug)]
struct TicketRef(NonNull<Ticket>);

// SAFETY: like an `Arc`, it lends `&Ticket` and may drop the ticket on any thread, and it has the
// bounds that `Arc` has.
unsafe impl Send for TicketRef where Ticket: Send + Sync {}
// SAFETY: all that `&TicketRef` gives is `&Ticket`.
unsafe impl Sync for TicketRef where Ticket: Sync {}

impl TicketRef {
    #[inline(always)]
    fn ticket(&self) -> &Ticket {
        // SAFETY: an installed ticket is freed only when no receipt points to it (see the `drop` of
        // `TicketSlot`), and a detached one only after its last holder is dropped (rule 5).
        unsafe { self.0.as_ref() }
    }

    /// Where its records went, if it has been forwarded (rule 6).
    fn forwarding(&self) -> Option<&Forwarding> {
        let ticket = self.ticket();
        // SAFETY: `resolved` is set, so the promise has finished writing (rule 4). Nothing writes
        // again until the last holder is gone, and the result borrows a holder.
        let read = || ticket.forwarding.with(|cell| unsafe { (*cell).as_deref() });
        ticket.resolved.load(Acquire).then(read)?
    }

    /// Another holder of a ticket that is detached.
    fn share(&self) -> Self {
        self.ticket().holders.fetch_add(1, Relaxed);
        Self(self.0)
    }

    /// # Safety
    /// The caller stands for this many holders, and does not use the reference again.
    #[inline(always)]
    unsafe fn release(&self, holders: i32) {
        if self.ticket().holders.fetch_sub(holders, AcqRel) == holders {
            // SAFETY: the subtraction has just brought `holders` down to zero. That happens only to a
            // detached ticket, since the count of an installed one is never above zero.
            unsafe { Self::return_to_pool(self.0) };
        }
    }

    /// # Safety
    /// The caller has just brought `holders` down to zero.
    #[cold]
    unsafe fn return_to_pool(ticket: NonNull<Ticket>) {
        // SAFETY: the caller was the last holder, so it owns the `Arc` count that `detach` passed on.
        let ticket = unsafe { Arc::from_raw(ticket.as_ptr()) };
        ticket.pool.clone().push(ticket);
    }
}

impl Drop for TicketRef {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is one holder, and this is its end.
        unsafe { self.release(1) };
    }
}

/// The sender's side of a ticket. Dropping it without an outcome gives every receipt an error.
#[derive(Debug)]
pub(crate) struct Promise {
    reference: TicketRef,
    kept: bool,
}

impl Promise {
    /// Gives the receipts their outcomes, and wakes the tasks that wait for them.
    pub(crate) fn keep(mut self, resolution: &Resolution, failed: Option<FailedBatch>) {
        self.write(|cell| resolution.copy_to(cell, failed));
        self.kept = true;
    }

    /// Applies rule 6, and returns the promise of each of the `parts`. `places` has an entry for each
    /// record of the batch. The tasks that wait are woken, and then wait for their own part.
    pub(crate) fn forward(
        self,
        parts: usize,
        places: Vec<PlaceInPart>,
        pool: &mut TicketPool,
    ) -> Vec<Self> {
        let detached = || {
            let reference = TicketRef(NonNull::new(pool.take())?);
            // The promise is the first holder, and takes over the `Arc` count that `take` left.
            reference.ticket().holders.store(1, Relaxed);
            Some(Self { reference, kept: false })
        };
        let promises: Vec<Self> = std::iter::from_fn(detached).take(parts).collect();
        let parts = promises.iter().map(|promise| promise.reference.share()).collect();
        let forwarding = Some(Box::new(Forwarding { parts, places }));
        // SAFETY: this is the ticket's one promise, and we own it. Only its `drop` sets `resolved`,
        // so no receipt reads the cell yet (rule 4).
        self.reference.ticket().forwarding.with_mut(|cell| unsafe { *cell = forwarding });
        promises
    }

    fn write(&mut self, write: impl FnOnce(&mut Option<Box<Resolution>>)) {
        // SAFETY: A ticket has one promise, and we have it borrowed mutably. Only the
        // end of its `drop` sets `resolved`, so no receipt reads the cell yet (rule 4).
        self.reference.ticket().resolution.with_mut(|cell| write(unsafe { &mut *cell }));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if !self.kept {
            self.write(|cell| *cell = None);
        }
        let ticket = self.reference.ticket();
        ticket.resolved.store(true, Release);
        let mut wakers = std::mem::take(&mut *lock(&ticket.wakers));
        // Waking a task writes to it, and it is in the cache of the core that ran it.
        wakers.iter().for_each(|waker| prefetch(waker.data()));
        wakers.drain(..).for_each(wake);
        // Nobody adds a waker to a resolved ticket, so this takes the place of an empty list.
        if (1..=WAKERS_KEPT_MAX).contains(&wakers.capacity()) {
            *lock(&ticket.wakers) = wakers;
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_spare_ticket_keeps_no_copy_of_a_failed_batch() {
        let mut pool = TicketPool::new();
        let installed = TicketSlot::new(&mut pool);
        // SAFETY: the slot stands for a batch of one record, which is claimed once and then detached.
        let (claim, promise) = unsafe { (installed.claim(0), installed.detach(1, &mut pool)) };
        promise
            .unwrap()
            .keep(&Resolution::new("t".into(), 0), Some(FailedBatch::copy_of(&[], 0, |_| true)));
        drop(claim);
        pool.reclaim();
        // SAFETY: a spare has no holder, so nothing writes to it.
        let kept = pool.spares[0].resolution.with(|cell| unsafe { &*cell }.as_ref().unwrap());
        assert!(kept.failed.is_none());
    }
}
