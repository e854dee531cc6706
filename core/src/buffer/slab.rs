//! The slab, and the protocol by which threads append to a batch in it.
//!
//! A batch occupies one run of pages: its header and records grow up from the start, in wire
//! format, and the notes of a batch with tokens or callbacks grow down from the end. Its bookkeeping is in
//! the descriptor of the run's first page.
//!
//! ```text
//! state:  | generation: 24 | sealed: 1 | records: 16 | bytes that have joined: 23 |
//! ```
//!
//! 1. A [`Draft`] owns a claimed run. It writes the descriptor, and stores `state` last, with a new
//!    generation and its own record already reserved. Nobody else knows that generation yet.
//! 2. A thread reserves by compare-and-swap on `state`, which fails if the batch is sealed or the
//!    generation has changed. So the descriptor fields that it read before were this batch's. The
//!    reserved bytes and note are its alone.
//! 3. It commits by adding its size to `committed`, with release.
//! 4. Whoever sets the sealed flag adds `COMPLETE` minus the final length. So `committed` reaches
//!    `COMPLETE` exactly once, after the seal and every commit, in whichever order they come.
//! 5. A thread that reads `COMPLETE` with acquire sees all the bytes. No writer is left.
//! 6. A [`Standby`] is published with no record and no base timestamp. The first thread to come
//!    sets that by compare-and-swap, and only a record with that timestamp may be the first.
//!    Reserving releases, so that whoever finds a record there also finds the timestamp.
//!
//! The generation wraps. To be fooled, a thread must stall between its load and its swap while one
//! page starts exactly a multiple of 2^24 batches, and then find the same count and length.
#![allow(unsafe_code)]

mod opening;

use std::io;
use std::ops::{Range, RangeInclusive};

pub(super) use self::opening::Unpublished;
pub(crate) use self::opening::{Draft, Plan, Standby};
use super::delivery_tag::{self, TAG_LEN};
use super::memory::Memory;
use super::pages::PageMap;
use super::ticket::{Claim, Installed, TicketPool};
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicBool, AtomicI64, AtomicU8, AtomicU32, AtomicU64};
use crate::base::time::Time;
use crate::encoding::record::{Entry, Measured};
use crate::encoding::short::Short;

const LENGTH_BITS: u32 = 23;
const COUNT_BITS: u32 = u16::BITS;
const GENERATION_SHIFT: u32 = LENGTH_BITS + COUNT_BITS + 1;
const ONE_RECORD: u64 = 1 << LENGTH_BITS;
const SEALED: u64 = 1 << (LENGTH_BITS + COUNT_BITS);
const COMPLETE: u32 = 1 << 31;
/// A send refuses a negative one.
const NO_TIMESTAMP: i64 = -1;
const PAGE_BITS: u32 = 16;
const CACHE_LINE: usize = 64;
/// A batch is prefetched one line ahead for each this many bytes that it may hold, within limits.
/// Small batches mean many partitions, whose lines would push each other out of the cache.
const BYTES_A_LINE_AHEAD: usize = 4096;
const LINES_AHEAD: RangeInclusive<usize> = 2..=16;

/// The most pages that a slab can have.
pub(crate) const PAGES_MAX: usize = 1 << PAGE_BITS;
/// The largest batch of more than one record.
pub(crate) const SHARED_BATCH_MAX: usize = 1 << LENGTH_BITS;
/// Bits of a descriptor's `marks`: some record was withdrawn, and some note holds a callback.
pub(super) const HAS_WITHDRAWN: u8 = 1;
pub(super) const HAS_CALLBACKS: u8 = 2;

#[derive(Debug)]
pub(crate) struct Slab {
    pub(super) memory: Memory,
    pub(super) descriptors: Box<[Descriptor]>,
    page_shift: u32,
    pub(crate) pages: PageMap,
}

#[derive(Debug)]
#[repr(align(64))]
pub(super) struct Descriptor {
    state: AtomicU64,
    committed: AtomicU32,
    /// The header and a draft's record, which may be too long for the field in `state`.
    first_len: AtomicU32,
    /// No more than the run holds.
    len_max: AtomicU32,
    pub(super) run_pages: AtomicU32,
    pub(super) base_timestamp: AtomicI64,
    pub(super) max_timestamp: AtomicI64,
    pub(super) opened_at: AtomicU64,
    pub(super) ticket: Installed,
    /// How many `CompleteBatch` handles there are.
    pub(super) holders: AtomicU32,
    pub(super) has_tags: AtomicBool,
    pub(super) marks: AtomicU8,
    pub(super) account: AtomicU8,
    lines_ahead: AtomicU8,
}

/// A batch's first page and generation, in 40 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BatchId(pub(super) u64);

impl BatchId {
    pub(super) const BITS: u32 = 64 - GENERATION_SHIFT + PAGE_BITS;

    #[inline(always)]
    pub(super) fn page(self) -> usize {
        self.0 as usize % PAGES_MAX
    }

    #[inline(always)]
    fn is_open(self, state: u64) -> bool {
        state >> (GENERATION_SHIFT - 1) == (self.0 >> PAGE_BITS) << 1
    }
}

/// A record is in a batch.
#[derive(Debug)]
pub(crate) struct Appended {
    pub(crate) claim: Claim,
    /// This commit completed the batch, so the sender must be told.
    pub(crate) completed: bool,
}

/// An encoder whose sizes the slab relies on.
///
/// # Safety
/// A size from [`Entry::find_place`] must be at least one, or the batch could be complete while the
/// record's delivery tag is still being written. It must be at most `isize::MAX`, so that adding it
/// to an offset cannot wrap.
pub(crate) unsafe trait Appendable: Entry {}

// SAFETY: a size includes the attribute byte. The rest is a few varints and the lengths of the key,
// the headers and the value. `Record::value_len` caps the last, and the others are in memory.
unsafe impl Appendable for Measured<'_> {}
// SAFETY: a size includes the attribute byte, and `Short::new` takes only a few kilobytes.
unsafe impl Appendable for Short<'_> {}

/// What came of an attempt to append to the open batch. `V` comes with the results after which the
/// caller may open a new batch: it is a [`Vacancy`](super::ring::Vacancy), or nothing.
#[derive(Debug)]
pub(crate) enum Join<V = ()> {
    Appended(Appended),
    /// The record did not fit, and this thread sealed the batch.
    Filled {
        run_len: usize,
        completed: bool,
        vacancy: V,
    },
    /// The batch is open and empty, and must [begin](Slab::begin) before it takes this record.
    Standby,
    /// There is no open batch, or an entry that does not [persist](Entry::PERSISTS) has given up.
    NoBatch(V),
}

impl Slab {
    pub(crate) fn new(pages: usize, page_len: usize, tickets: &mut TicketPool) -> io::Result<Self> {
        assert!(pages <= PAGES_MAX && page_len.is_power_of_two());
        let memory = Memory::new(pages * page_len)?;
        let descriptors = (0..pages).map(|_| Descriptor::new(tickets)).collect();
        Ok(Self { memory, descriptors, page_shift: page_len.ilog2(), pages: PageMap::new(pages) })
    }

    #[inline(always)]
    pub(crate) fn len_of(&self, pages: usize) -> usize {
        pages << self.page_shift
    }

    pub(crate) fn pages_for(&self, len: usize) -> usize {
        len.div_ceil(self.len_of(1))
    }

    /// # Safety
    /// The caller owns `run`, and nothing reads or writes it any more.
    pub(super) unsafe fn free(&self, run: Range<usize>) {
        // SAFETY: the caller's promise.
        unsafe { self.memory.poison(self.len_of(run.start)..self.len_of(run.end)) };
        self.pages.release(run);
    }

    /// Appends `entry` to the batch, or seals the batch if it does not fit (rules 2 to 4).
    ///
    /// # Safety
    /// `id` was read, with acquire, from where its draft was published.
    #[inline(always)]
    pub(super) unsafe fn join<E: Appendable>(&self, id: BatchId, entry: &E) -> Join {
        let batch = &self.descriptors[id.page()];
        let mut state = batch.state.load(Acquire);
        while id.is_open(state) {
            let (index, start) = batch.extent(state);
            let base_timestamp = batch.base_timestamp.load(Relaxed);
            if index == 0 && base_timestamp != entry.timestamp() {
                return Join::Standby;
            }
            let Some((place, size)) = entry.find_place(index, base_timestamp) else { break };
            let end = start + size;
            let (note, fits) = if batch.has_tags.load(Relaxed) {
                let at = self.run_len(batch).saturating_sub((usize::from(index) + 1) * TAG_LEN);
                (Some(at), end <= at)
            } else {
                (None, !entry.record().needs_tag())
            };
            if !fits || end > batch.len_max.load(Relaxed) as usize || index == u16::MAX {
                return self.seal_full(batch, id);
            }
            let next = state + ONE_RECORD + size as u64;
            match batch.state.compare_exchange_weak(state, next, Release, Acquire) {
                Ok(_) => {
                    let slot = Reservation { page: id.page(), index, bytes: start..end, note };
                    // SAFETY: the swap reserved this slot (rule 2).
                    let appended = unsafe { self.fill(batch, slot, entry, place, size) };
                    return Join::Appended(appended);
                }
                Err(_) if !E::PERSISTS => break,
                Err(actual) => state = actual,
            }
        }
        Join::NoBatch(())
    }

    /// Readies a standby for a first record with this timestamp, or seals it if it has another
    /// (rule 6). Says whether that completed it.
    ///
    /// A thread so late that the page has a newer standby can only make that one go unused.
    #[inline(always)]
    pub(super) fn begin(&self, id: BatchId, timestamp: i64, now: impl FnOnce() -> Time) -> bool {
        let batch = &self.descriptors[id.page()];
        self.prefetch(self.len_of(id.page()), batch.prefetch_distance());
        batch.ticket.prefetch();
        let since = batch.opened_at.load(Relaxed);
        match batch.base_timestamp.compare_exchange(NO_TIMESTAMP, timestamp, Relaxed, Relaxed) {
            Ok(_) => {
                // Failing means that the page has a newer batch.
                let _ = batch.opened_at.compare_exchange(since, now().nanos(), Relaxed, Relaxed);
                false
            }
            Err(base) => base != timestamp && batch.seal(id) == Some(true),
        }
    }

    #[inline(always)]
    fn seal_full(&self, batch: &Descriptor, id: BatchId) -> Join {
        let run_len = self.run_len(batch);
        batch.seal(id).map_or(Join::NoBatch(()), |completed| Join::Filled {
            run_len,
            completed,
            vacancy: (),
        })
    }

    #[inline(always)]
    fn run_len(&self, batch: &Descriptor) -> usize {
        self.len_of(batch.run_pages.load(Relaxed) as usize)
    }

    /// Writes the record and commits `committing` bytes (rule 3).
    ///
    /// # Safety
    /// The caller has reserved `slot` and not yet committed it.
    #[inline(always)]
    unsafe fn fill<E: Appendable>(
        &self,
        batch: &Descriptor,
        slot: Reservation,
        entry: &E,
        place: E::Place,
        committing: usize,
    ) -> Appended {
        let base = self.len_of(slot.page);
        // The commit waits for the record's cache lines, which the sender's core had last. Asking
        // for those of later records now hides that wait. Counting from this record's end keeps the
        // next one's last line within reach, whatever their length.
        let ahead = base + batch.prefetch_distance();
        self.prefetch(ahead + slot.bytes.end, slot.bytes.len());
        batch.ticket.prefetch();
        // SAFETY: the reservation gives us these bytes until we commit.
        let kept = entry.write_at(place, unsafe {
            self.memory.bytes_mut(base + slot.bytes.start..base + slot.bytes.end)
        });
        let mut marks = if kept { 0 } else { HAS_WITHDRAWN };
        if let Some(at) = slot.note
            // SAFETY: the reservation includes this note.
            && let Some(note) = unsafe { self.memory.bytes_mut(base + at..base + at + TAG_LEN) }.first_chunk_mut()
        {
            self.memory.prefetch((base + at).wrapping_sub(2 * CACHE_LINE));
            if !kept {
                delivery_tag::silence(note);
            } else if delivery_tag::write(note, entry.record(), entry.timestamp()) {
                marks |= HAS_CALLBACKS;
            }
        }
        if marks != 0 && batch.marks.load(Relaxed) & marks != marks {
            batch.marks.fetch_or(marks, Relaxed);
        }
        if entry.timestamp() > batch.max_timestamp.load(Relaxed) {
            batch.max_timestamp.fetch_max(entry.timestamp(), Relaxed);
        }
        // SAFETY: the record is reserved and not committed, and this is its one claim.
        let claim = unsafe { batch.ticket.claim(slot.index.into()) };
        Appended { claim, completed: batch.commit(committing as u32) }
    }

    #[inline(always)]
    fn prefetch(&self, start: usize, len: usize) {
        self.memory.prefetch(start);
        self.memory.prefetch(start + CACHE_LINE);
        if len > 2 * CACHE_LINE {
            let further =
                (2 * CACHE_LINE..len.min(LINES_AHEAD.end() * CACHE_LINE)).step_by(CACHE_LINE);
            further.for_each(|offset| self.memory.prefetch(start + offset));
        }
    }
}

/// A record's share of a run, in bytes from the run's start.
struct Reservation {
    page: usize,
    index: u16,
    bytes: Range<usize>,
    note: Option<usize>,
}

impl Descriptor {
    fn new(tickets: &mut TicketPool) -> Self {
        Self {
            state: AtomicU64::new(SEALED),
            committed: AtomicU32::new(0),
            first_len: AtomicU32::new(0),
            len_max: AtomicU32::new(0),
            run_pages: AtomicU32::new(0),
            base_timestamp: AtomicI64::new(0),
            max_timestamp: AtomicI64::new(0),
            opened_at: AtomicU64::new(0),
            ticket: Installed::new(tickets),
            holders: AtomicU32::new(0),
            has_tags: AtomicBool::new(false),
            marks: AtomicU8::new(0),
            account: AtomicU8::new(0),
            lines_ahead: AtomicU8::new(0),
        }
    }

    /// Seals the batch if it is still open (rule 4), and then says whether that completed it.
    #[cold]
    pub(super) fn seal(&self, id: BatchId) -> Option<bool> {
        let seal = |state| id.is_open(state).then_some(state | SEALED);
        let state = self.state.fetch_update(Relaxed, Relaxed, seal).ok()?;
        Some(self.commit(COMPLETE - self.extent(state).1 as u32))
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.state.load(Relaxed) & SEALED != 0
    }

    pub(super) fn has_withdrawn(&self) -> bool {
        self.marks.load(Relaxed) & HAS_WITHDRAWN != 0
    }

    /// Rule 5.
    pub(super) fn is_complete(&self) -> bool {
        self.committed.load(Acquire) == COMPLETE
    }

    /// The records reserved so far, and the batch's length with them.
    pub(super) fn reserved(&self) -> (u32, usize) {
        let (count, len) = self.extent(self.state.load(Relaxed));
        (count.into(), len)
    }

    #[inline(always)]
    fn prefetch_distance(&self) -> usize {
        usize::from(self.lines_ahead.load(Relaxed)) * CACHE_LINE
    }

    #[inline(always)]
    fn extent(&self, state: u64) -> (u16, usize) {
        let count = (state >> LENGTH_BITS) as u16;
        (count, self.first_len.load(Relaxed) as usize + (state % ONE_RECORD) as usize)
    }

    #[inline(always)]
    fn commit(&self, amount: u32) -> bool {
        self.committed.fetch_add(amount, AcqRel) + amount == COMPLETE
    }
}
