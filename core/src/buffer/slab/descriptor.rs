//! The bookkeeping of one batch. The rules cited here are those at the head of the slab's file.

use super::{
    CACHE_LINE, COMPLETE, GENERATION_SHIFT, HAS_PADDING, HAS_WITHDRAWN, LENGTH_BITS, ONE_RECORD,
    PAGE_BITS, PAGES_MAX, SEALED,
};
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicI64, AtomicU8, AtomicU32, AtomicU64};
use crate::buffer::ticket::{TicketPool, TicketSlot};

/// The bookkeeping of the batch that starts at one page. It fills one cache line.
#[derive(Debug)]
#[repr(align(64))]
pub(in crate::buffer) struct Descriptor {
    pub(super) state: AtomicU64,
    pub(super) committed: AtomicU32,
    /// The part of the batch's length that `state` does not count: the header, and the record of a draft
    /// that was sealed from the start. That record may be too long for the field in `state`.
    pub(super) first_len: AtomicU32,
    /// The length that the batch may grow to, which is no more than its run holds.
    pub(super) len_max: AtomicU32,
    pub(in crate::buffer) run_pages: AtomicU32,
    pub(in crate::buffer) base_timestamp: AtomicI64,
    pub(in crate::buffer) max_timestamp: AtomicI64,
    pub(in crate::buffer) opened_at: AtomicU64,
    pub(in crate::buffer) ticket: TicketSlot,
    /// Its [`Links`] while it is in a ring, and then how many `CompleteBatch` handles there are.
    pub(in crate::buffer) links_or_holders: AtomicU32,
    /// The length of each record's tag, or 0 if there are none.
    pub(in crate::buffer) tag_len: AtomicU8,
    pub(in crate::buffer) flags: AtomicU8,
    /// The account of the memory budget that the run was charged to.
    pub(in crate::buffer) account: AtomicU8,
    pub(super) lines_ahead: AtomicU8,
}

/// The first pages of a batch's neighbours in its ring. Its own page stands for none.
#[derive(Clone, Copy, Debug)]
pub(in crate::buffer) struct Links {
    pub(in crate::buffer) older: usize,
    pub(in crate::buffer) newer: usize,
}

/// A batch's first page and generation, in 40 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::buffer) struct BatchId(pub(in crate::buffer) u64);

impl BatchId {
    pub(in crate::buffer) const BITS: u32 = 64 - GENERATION_SHIFT + PAGE_BITS;

    #[inline(always)]
    pub(in crate::buffer) fn page(self) -> usize {
        self.0 as usize % PAGES_MAX
    }

    /// Whether `state` has this generation and is not sealed.
    #[inline(always)]
    pub(super) fn is_open(self, state: u64) -> bool {
        state >> (GENERATION_SHIFT - 1) == (self.0 >> PAGE_BITS) << 1
    }
}

impl Descriptor {
    pub(super) fn new(tickets: &mut TicketPool) -> Self {
        Self {
            state: AtomicU64::new(SEALED),
            committed: AtomicU32::new(0),
            first_len: AtomicU32::new(0),
            len_max: AtomicU32::new(0),
            run_pages: AtomicU32::new(0),
            base_timestamp: AtomicI64::new(0),
            max_timestamp: AtomicI64::new(0),
            opened_at: AtomicU64::new(0),
            ticket: TicketSlot::new(tickets),
            links_or_holders: AtomicU32::new(0),
            tag_len: AtomicU8::new(0),
            flags: AtomicU8::new(0),
            account: AtomicU8::new(0),
            lines_ahead: AtomicU8::new(0),
        }
    }

    /// Seals the batch if it is still open (rule 4), and then says whether that completed it.
    #[cold]
    pub(in crate::buffer) fn seal(&self, id: BatchId) -> Option<bool> {
        let seal = |state| id.is_open(state).then_some(state | SEALED);
        let state = self.state.fetch_update(Relaxed, Relaxed, seal).ok()?;
        Some(self.commit(COMPLETE - self.extent(state).1 as u32))
    }

    #[inline(always)]
    pub(in crate::buffer) fn links(&self) -> Links {
        let word = self.links_or_holders.load(Relaxed) as usize;
        Links { older: word % PAGES_MAX, newer: word >> PAGE_BITS }
    }

    #[inline(always)]
    pub(in crate::buffer) fn set_links(&self, Links { older, newer }: Links) {
        self.links_or_holders.store((newer << PAGE_BITS | older) as u32, Relaxed);
    }

    #[inline(always)]
    pub(in crate::buffer) fn is_sealed(&self) -> bool {
        self.state.load(Relaxed) & SEALED != 0
    }

    pub(in crate::buffer) fn has_withdrawn(&self) -> bool {
        self.flags.load(Relaxed) & HAS_WITHDRAWN != 0
    }

    #[inline(always)]
    pub(in crate::buffer) fn has_padding(&self) -> bool {
        self.flags.load(Relaxed) & HAS_PADDING != 0
    }

    /// Whether the batch is sealed and every record is committed (rule 5).
    pub(in crate::buffer) fn is_complete(&self) -> bool {
        self.committed.load(Acquire) == COMPLETE
    }

    /// The records reserved so far, and the batch's length with them.
    #[inline(always)]
    pub(in crate::buffer) fn reserved(&self) -> (u32, usize) {
        let (count, len) = self.extent(self.state.load(Relaxed));
        (count.into(), len)
    }

    #[inline(always)]
    pub(super) fn prefetch_distance(&self) -> usize {
        usize::from(self.lines_ahead.load(Relaxed)) * CACHE_LINE
    }

    /// The number of records and the batch's length at `state`.
    #[inline(always)]
    pub(super) fn extent(&self, state: u64) -> (u16, usize) {
        let count = (state >> LENGTH_BITS) as u16;
        (count, self.first_len.load(Relaxed) as usize + (state % ONE_RECORD) as usize)
    }

    #[inline(always)]
    pub(super) fn note_timestamp(&self, timestamp: i64) {
        if timestamp > self.max_timestamp.load(Relaxed) {
            self.max_timestamp.fetch_max(timestamp, Relaxed);
        }
    }

    /// Takes `spare` bytes off the end of record `index`, unless another follows it (rule 7). Returns
    /// how many fewer bytes its writer is to commit.
    #[inline(always)]
    pub(super) fn give_back(&self, index: u16, spare: usize) -> Option<usize> {
        let mut state = self.state.load(Relaxed);
        while (state >> LENGTH_BITS) as u16 == index + 1 {
            if state.is_multiple_of(ONE_RECORD) {
                // The batch was sealed from the start, so no other thread goes by its length yet.
                self.first_len.store(self.first_len.load(Relaxed) - spare as u32, Relaxed);
                return Some(0);
            }
            match self.state.compare_exchange_weak(state, state - spare as u64, Release, Relaxed) {
                Ok(_) => return Some(if state & SEALED == 0 { spare } else { 0 }),
                Err(actual) => state = actual,
            }
        }
        None
    }

    /// Adds to `committed`, and returns whether that completed the batch.
    #[inline(always)]
    pub(super) fn commit(&self, amount: u32) -> bool {
        self.committed.fetch_add(amount, AcqRel) + amount == COMPLETE
    }
}
