//! Tickets: where a batch's outcomes wait for the `Delivery` of each of its records.
//!
//! 1. A ticket is *installed* in the descriptor of a slab page, before any batch is opened there.
//!    So an append never has to find or allocate one.
//! 2. Each record of the batch has one [`Receipt`]. Making one costs nothing: `holders` goes
//!    negative as receipts are dropped, and the sender adds the record count once it is final.
//! 3. If every receipt is gone by then, the ticket stays where it is for the next batch. If not,
//!    the sender installs a spare, and the old ticket belongs jointly to its receipts and one
//!    [`Promise`]. It has no tie to the slab any more.
//! 4. The promise writes `resolution` and then sets `resolved`; receipts read it only after they
//!    see that flag.
//! 5. Whoever brings `holders` from one to zero pushes the ticket home. So a thread that sends
//!    never frees one, unless the producer is gone.
#![allow(unsafe_code)]

use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::memory::prefetch;
use super::stack::{Link, Stack, impl_linked};
use crate::base::fork::Origin;
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr};
use crate::base::sync::{Mutex, UnsafeCell, lock};
use crate::base::waker::wake;
use crate::types::error::{Error, ErrorKind, Failure, Fate};
use crate::types::failed_record::FailedBatch;
use crate::types::outcome::{RecordInfo, Resolution, Written};

/// Spare tickets beyond this many go back to the heap.
const SPARES_MAX: usize = 4096;

#[derive(Debug)]
pub(super) struct Ticket {
    holders: AtomicI32,
    resolved: AtomicBool,
    /// `None` on a resolved ticket means that the promise was dropped unkept.
    resolution: UnsafeCell<Option<Box<Resolution>>>,
    wakers: Mutex<Vec<Waker>>,
    link: Link<Self>,
    home: Arc<Stack<Self>>,
    origin: Origin,
}

// SAFETY: `resolution` is the only field that is not `Sync`, and rule 4 orders its accesses.
unsafe impl Sync for Ticket {}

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
            // Or a spare would keep a failed batch's records and errors for as long as it is not used.
            ticket.resolution.with_mut(|cell| {
                // SAFETY: a ticket that has come home has no receipt and no promise (rule 5).
                if let Some(resolution) = unsafe { &mut *cell } {
                    resolution.clear();
                }
            });
            self.spares.push(ticket);
        }
    }

    fn take(&mut self) -> *mut Ticket {
        let ticket = self.spares.pop().unwrap_or_else(|| {
            Arc::new(Ticket {
                holders: AtomicI32::new(0),
                resolved: AtomicBool::new(false),
                resolution: UnsafeCell::new(None),
                wakers: Mutex::default(),
                link: Link::new(),
                home: self.returned.clone(),
                origin: Origin::here(),
            })
        });
        ticket.resolved.store(false, Relaxed);
        Arc::into_raw(ticket).cast_mut()
    }
}

/// Tickets point to their home, so an open home that holds some would never be freed.
impl Drop for TicketPool {
    fn drop(&mut self) {
        self.returned.close();
    }
}

/// The place in a descriptor where a ticket is installed.
#[derive(Debug)]
pub(super) struct Installed(AtomicPtr<Ticket>);

impl Installed {
    pub(super) fn new(pool: &mut TicketPool) -> Self {
        Self(AtomicPtr::new(pool.take()))
    }

    /// Most receipts are dropped at once, which writes to the ticket.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        prefetch(self.0.load(Relaxed).wrapping_byte_add(offset_of!(Ticket, holders)));
    }

    /// # Safety
    /// The caller has reserved record `index` of this descriptor's batch and not yet committed it,
    /// and calls this once for it.
    #[inline(always)]
    pub(super) unsafe fn claim(&self, index: u32) -> Claim {
        // SAFETY: only pointers from `Arc::into_raw` are installed.
        let ticket = unsafe { NonNull::new_unchecked(self.0.load(Relaxed)) };
        Claim { share: Share(ticket), index }
    }

    /// Applies rule 3. There is no promise to keep if nobody holds a receipt.
    ///
    /// # Safety
    /// The batch is complete with `count` records, its pages are not yet released, and this is
    /// called once for it.
    pub(super) unsafe fn detach(&self, count: u32, pool: &mut TicketPool) -> Option<Promise> {
        let pointer = NonNull::new(self.0.load(Relaxed))?;
        // SAFETY: an installed ticket is alive.
        let ticket = unsafe { pointer.as_ref() };
        let count = count as i32;
        if ticket.holders.compare_exchange(-count, 0, Acquire, Relaxed).is_ok() {
            // A receipt may have been polled before it was dropped.
            lock(&ticket.wakers).clear();
            return None;
        }
        self.0.store(pool.take(), Relaxed);
        ticket.holders.fetch_add(count + 1, AcqRel);
        Some(Promise { share: Share(pointer), kept: false })
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        // SAFETY: the descriptor owns the count of the ticket installed in it. No receipt points
        // to it, because each ring detaches its batches' tickets before it lets go of the slab.
        drop(unsafe { Arc::from_raw(self.0.load(Relaxed)) });
    }
}

/// One count of a ticket's `holders`.
#[derive(Debug)]
struct Share(NonNull<Ticket>);

// SAFETY: a share is used as an `Arc<Ticket>` is, and `Ticket` is `Send` and `Sync`.
unsafe impl Send for Share {}
// SAFETY: as above.
unsafe impl Sync for Share {}

impl Share {
    #[inline(always)]
    fn ticket(&self) -> &Ticket {
        // SAFETY: a ticket is neither reused nor freed while it has a holder (rules 3 and 5).
        unsafe { self.0.as_ref() }
    }

    /// # Safety
    /// The caller has just brought `holders` from one to zero.
    #[cold]
    unsafe fn send_home(ticket: NonNull<Ticket>) {
        // SAFETY: we were the last holder, so the count that the descriptor gave up is ours.
        let ticket = unsafe { Arc::from_raw(ticket.as_ptr()) };
        ticket.home.clone().push(ticket);
    }
}

impl Drop for Share {
    #[inline(always)]
    fn drop(&mut self) {
        if self.ticket().holders.fetch_sub(1, AcqRel) == 1 {
            // SAFETY: just so.
            unsafe { Self::send_home(self.0) };
        }
    }
}

/// The sender's duty to resolve a ticket. Dropping it wakes the waiters with an error.
#[derive(Debug)]
pub(crate) struct Promise {
    share: Share,
    kept: bool,
}

impl Promise {
    pub(crate) fn keep(mut self, resolution: &Resolution, failed: Option<FailedBatch>) {
        self.write(|cell| resolution.copy_to(cell, failed));
        self.kept = true;
    }

    fn write(&mut self, write: impl FnOnce(&mut Option<Box<Resolution>>)) {
        // SAFETY: there is one promise for a ticket, and `resolved` is not set yet (rule 4).
        self.share.ticket().resolution.with_mut(|cell| write(unsafe { &mut *cell }));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if !self.kept {
            self.write(|cell| *cell = None);
        }
        let ticket = self.share.ticket();
        ticket.resolved.store(true, Release);
        let wakers = std::mem::take(&mut *lock(&ticket.wakers));
        wakers.into_iter().for_each(wake);
    }
}

const NO_WAKER: u32 = u32::MAX;

/// A [`Receipt`] without the parts that the sending thread already has.
#[derive(Debug)]
pub(crate) struct Claim {
    share: Share,
    index: u32,
}

impl Claim {
    #[inline(always)]
    pub(crate) fn into_receipt(self, facts: RecordInfo) -> Receipt {
        Receipt { share: self.share, facts, index: self.index, waker_slot: NO_WAKER }
    }
}

/// One accepted record's claim on its outcome.
#[derive(Debug)]
pub struct Receipt {
    share: Share,
    facts: RecordInfo,
    index: u32,
    /// Where in the ticket's list our waker is, so that polling again replaces it.
    waker_slot: u32,
}

impl Receipt {
    /// The outcome, if there is one yet.
    pub fn result(&self) -> Option<Result<Written, Error>> {
        let ticket = self.share.ticket();
        if !ticket.resolved.load(Acquire) {
            // The parent goes on sending the record.
            let forked = || Err(Failure::forked().fate(Fate::Unknown).into());
            return ticket.origin.is_a_parent().then(forked);
        }
        // SAFETY: `resolved` is set, so the promise has finished writing (rule 4).
        Some(ticket.resolution.with(|cell| match unsafe { &*cell } {
            Some(resolution) => resolution.result(self.index, self.facts),
            None => {
                let failure = Failure::new(ErrorKind::Closed, "the sender thread stopped");
                Err(failure.fate(Fate::Unknown).into())
            }
        }))
    }

    /// The outcome, or else a promise to wake `waker` when there is one.
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<Written, Error>> {
        if let Some(result) = self.result() {
            return Poll::Ready(result);
        }
        let mut wakers = lock(&self.share.ticket().wakers);
        // The promise sets the flag before it takes this lock, so one of us sees the other.
        if let Some(result) = self.result() {
            return Poll::Ready(result);
        }
        match wakers.get_mut(self.waker_slot as usize) {
            Some(earlier) => earlier.clone_from(waker),
            None => {
                self.waker_slot = wakers.len() as u32;
                wakers.push(waker.clone());
            }
        }
        Poll::Pending
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_spare_ticket_keeps_no_copy_of_a_failed_batch() {
        let mut pool = TicketPool::new();
        let installed = Installed::new(&mut pool);
        // SAFETY: this is the one record of a batch, which is then complete.
        let (claim, promise) = unsafe { (installed.claim(0), installed.detach(1, &mut pool)) };
        promise
            .unwrap()
            .keep(&Resolution::new("t".into(), 0), Some(FailedBatch::copy_of(&[], 0, |_| true)));
        drop(claim);
        pool.reclaim();
        // SAFETY: a spare has no holder.
        let kept = pool.spares[0].resolution.with(|cell| unsafe { &*cell }.as_ref().unwrap());
        assert!(kept.failed.is_none());
    }
}
