//! The slab, and the protocol by which threads append to a batch in it.
//!
//! A batch occupies one run of pages. Its header and records grow up from the start of the run, in
//! wire format. If it has delivery tags, they grow down from the end. Its bookkeeping is in the
//! [`Descriptor`] of the run's first page, and chiefly in one word:
//!
//! ```text
//! state:  | generation: 24 | sealed: 1 | records: 16 | bytes appended: 23 |
//! ```
//!
//! The *generation* counts the batches that have started at that page.
//!
//! 1. A [`Draft`] is a new batch that owns a run and that no other thread knows of. It writes the
//!    descriptor, and stores `state` last, with a new generation and its first record reserved.
//! 2. A thread *reserves* room for a record by compare-and-swap on `state`. That fails if the batch
//!    is sealed or the generation has changed, so the descriptor fields that the thread read before
//!    a successful swap were this batch's. The reserved bytes and tag are that thread's alone.
//! 3. It writes the record and *commits* it, by adding its size to `committed` with release ordering.
//! 4. Whoever sets the sealed flag adds `COMPLETE` minus the final length. So `committed` reaches
//!    `COMPLETE` exactly once, after the seal and every commit, in whichever order they come.
//! 5. A thread that reads `COMPLETE` with acquire ordering sees all the bytes. No writer is left.
//! 6. A [`Standby`] is published with no record and no base timestamp. The first thread to come sets
//!    the timestamp by compare-and-swap, and only a record with that timestamp may be the first. A
//!    reservation has release ordering, so whoever finds a record there also finds the timestamp.
//! 7. A *claim* commits later, and may commit less than it reserved. If no record follows it, it gives
//!    the rest back by compare-and-swap on `state`, with release ordering, once it has stopped writing
//!    there. The count stays as it is, so no value of `state` comes twice. After a seal it still commits
//!    all that it reserved, which is what the sealer subtracted. If a record follows, the rest is padding.
//! 8. A [`Stretch`] is several consecutive records that one swap reserves and one addition commits.
//!
//! The generation wraps. A reservation could land in the wrong batch only if a thread stalled between
//! its load and its swap while one page started an exact multiple of 2^24 batches, and then found the
//! same count and length.
#![allow(unsafe_code)]

mod claiming;
mod descriptor;
mod in_file;
mod opening;
mod stretch;

use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

pub(crate) use self::claiming::Reserved;
pub(super) use self::descriptor::{BatchId, Descriptor, Links};
pub(super) use self::opening::Unpublished;
pub(crate) use self::opening::{Draft, Plan, Standby};
pub(crate) use self::stretch::{Outline, Stretch};
use super::delivery_tag::{self, TAG_LEN};
use super::file::MappedFile;
use super::file::format::MARK_LEN;
use super::memory::{CACHE_LINE, Memory, prefetch};
use super::pages::PageMap;
use super::ticket::{Claim, TicketPool};
use crate::base::ids::Unique;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::base::time::Time;
use crate::encoding::held::Held;
use crate::encoding::record::{Entry, Measured};
use crate::encoding::short::{Short, ShortValue};
use crate::types::record::AnyRecord;

const LENGTH_BITS: u32 = 23;
const COUNT_BITS: u32 = u16::BITS;
const GENERATION_SHIFT: u32 = LENGTH_BITS + COUNT_BITS + 1;
const ONE_RECORD: u64 = 1 << LENGTH_BITS;
const SEALED: u64 = 1 << (LENGTH_BITS + COUNT_BITS);
/// The value of `committed` in a complete batch.
const COMPLETE: u32 = 1 << 31;
/// The base timestamp of a standby with no record. No record has it: a send refuses a negative one.
const NO_TIMESTAMP: i64 = -1;
const PAGE_BITS: u32 = 16;
/// With pages this small, 10,000 partitions can each have an open batch in the default 32 MiB.
const PAGE_LEN_MIN: usize = 2048;
/// An append prefetches one cache line ahead for each this many bytes that its batch may hold, within
/// `LINES_AHEAD`. Small batches mean many partitions, whose lines would evict each other.
const BYTES_PER_LINE_AHEAD: usize = 4096;
const LINES_AHEAD: RangeInclusive<usize> = 2..=16;
/// A claim prefetches for no more than this, since most commit far less than they reserve.
const CLAIM_LEN_LIKELY: usize = 4 * CACHE_LINE;

/// When a standby counts as opened, if it is the sender that will date its first record. That spares
/// the send a reading of the clock.
pub(crate) const UNDATED: Time = Time::NEVER;
/// The most pages that a slab can have. A page number and a generation must fit in a ring's `head`,
/// so that one swap publishes a batch.
pub(crate) const PAGES_MAX: usize = 1 << PAGE_BITS;
/// The largest batch of more than one record.
pub(crate) const SHARED_BATCH_MAX: usize = 1 << LENGTH_BITS;
/// Bits of a descriptor's `flags`: some record was withdrawn, some tag holds a callback, and some record
/// is followed by padding.
pub(super) const HAS_WITHDRAWN: u8 = 1;
pub(super) const HAS_CALLBACKS: u8 = 2;
pub(super) const HAS_PADDING: u8 = 4;

#[derive(Debug)]
pub(crate) struct Slab {
    pub(super) memory: Memory,
    pub(super) descriptors: Box<[Descriptor]>,
    page_shift: u32,
    /// The length of each record's tag in a batch without delivery tags, and in one with them.
    tag_lens: [u8; 2],
    pub(crate) pages: PageMap,
    pub(super) file: Option<Arc<MappedFile>>,
    id: Unique,
}

/// A record has its place in a batch.
#[derive(Debug)]
pub(crate) struct Appended {
    pub(crate) claim: Claim,
    /// This commit completed the batch, so the sender must be told.
    pub(crate) completed: bool,
    /// The record is a claim's, and is not committed yet (rule 7).
    pub(crate) reserved: Option<Reserved>,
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
// SAFETY: it has the size of its `Measured` record, with another varint for the offset delta.
unsafe impl Appendable for Held<'_> {}
// SAFETY: a size includes the attribute byte, and a `Short` has only a few kilobytes.
unsafe impl<V: ShortValue, const HEADERS: bool> Appendable for Short<'_, V, HEADERS> {}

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
    /// There is no open batch, or an entry that does not [retry](Entry::RETRIES) has given up.
    NoBatch(V),
}

impl<V> Join<V> {
    /// What a claim's record has reserved.
    #[inline(always)]
    pub(crate) fn take_reserved(&mut self) -> Option<Reserved> {
        if let Self::Appended(appended) = self { appended.reserved.take() } else { None }
    }
}

impl Slab {
    pub(crate) fn new(pages: usize, page_len: usize, tickets: &mut TicketPool) -> io::Result<Self> {
        assert!(pages <= PAGES_MAX && page_len.is_power_of_two());
        Ok(Self::over(Memory::new(pages * page_len)?, pages, page_len.ilog2(), tickets))
    }

    fn over(memory: Memory, pages: usize, page_shift: u32, tickets: &mut TicketPool) -> Self {
        let descriptors = (0..pages).map(|_| Descriptor::new(tickets)).collect();
        let (tag_lens, pages) = ([0, TAG_LEN as u8], PageMap::new(pages));
        Self { memory, descriptors, page_shift, tag_lens, pages, file: None, id: Unique::new() }
    }

    /// How many pages a slab of at most `len` bytes has, and their length.
    pub(crate) fn pages_of(len: usize) -> (usize, usize) {
        let page_len = len.div_ceil(PAGES_MAX).next_power_of_two().max(PAGE_LEN_MIN);
        (len / page_len, page_len)
    }

    /// The room that each record takes at the end of its run, with or without delivery tags.
    #[inline(always)]
    pub(crate) fn tag_len(&self, has_tags: bool) -> usize {
        self.tag_lens[usize::from(has_tags)].into()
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
        // SAFETY: the caller guarantees that nothing else reads or writes the run.
        unsafe { self.memory.poison(self.len_of(run.start)..self.len_of(run.end)) };
        self.pages.release(run);
    }

    /// Appends `entry` to the batch, or seals the batch if it does not fit (rules 2 to 4).
    ///
    /// # Safety
    /// `id` is of a batch of this slab, and was read with acquire ordering from where a ring
    /// published it.
    #[inline(always)]
    pub(super) unsafe fn join<E: Appendable>(&self, id: BatchId, entry: &E) -> Join {
        let batch = &self.descriptors[id.page()];
        // If another core has the line, a plain load would fetch it once to read and once to write.
        prefetch(batch);
        let mut state = batch.state.load(Acquire);
        while id.is_open(state) {
            let (index, start) = batch.extent(state);
            let base_timestamp = batch.base_timestamp.load(Relaxed);
            if index == 0 && base_timestamp != entry.timestamp() {
                return Join::Standby;
            }
            let Some((place, size)) = entry.find_place(index, base_timestamp) else { break };
            let end = start + size;
            let tag_len = usize::from(batch.tag_len.load(Relaxed));
            let (tag, fits) = if tag_len != 0 {
                let at = self.run_len(batch).saturating_sub((usize::from(index) + 1) * tag_len);
                (Some(at), end <= at && (tag_len != MARK_LEN || !entry.record().needs_tag()))
            } else {
                (None, !entry.record().needs_tag())
            };
            if !fits || end > batch.len_max.load(Relaxed) as usize || index == u16::MAX {
                return self.seal_full(batch, id);
            }
            let next = state + ONE_RECORD + size as u64;
            match batch.state.compare_exchange_weak(state, next, Release, Acquire) {
                Ok(_) => {
                    let reservation =
                        Reservation { page: id.page(), index, bytes: start..end, tag };
                    // SAFETY: the swap reserved these bytes and this tag (rule 2). They are inside
                    // the run and do not overlap, by the checks of `len_max` and `fits` above.
                    let appended = unsafe { self.fill(batch, reservation, entry, place, size) };
                    return Join::Appended(appended);
                }
                Err(_) if !E::RETRIES => break,
                Err(actual) => state = actual,
            }
        }
        Join::NoBatch(())
    }

    /// Readies a standby for a first record with this timestamp, or seals it if it has another
    /// (rule 6). Returns whether the seal completed it.
    ///
    /// A thread may be so late that the page has a newer standby. The worst that it can do is set
    /// that one's timestamp, so that the next record seals it and opens another batch.
    #[inline(always)]
    pub(super) fn begin(&self, id: BatchId, timestamp: i64, now: impl FnOnce() -> Time) -> bool {
        let batch = &self.descriptors[id.page()];
        self.prefetch(self.len_of(id.page()), batch.prefetch_distance());
        batch.ticket.prefetch();
        let since = batch.opened_at.load(Relaxed);
        match batch.base_timestamp.compare_exchange(NO_TIMESTAMP, timestamp, Relaxed, Relaxed) {
            Ok(_) if since == UNDATED.nanos() => false,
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

    /// Writes the record, which has `size` bytes, and commits it unless it is a claim's (rules 3 and 7).
    ///
    /// # Safety
    /// The caller has reserved `reservation` and not yet committed it.
    #[inline(always)]
    unsafe fn fill<E: Appendable>(
        &self,
        batch: &Descriptor,
        reservation: Reservation,
        entry: &E,
        place: E::Place,
        size: usize,
    ) -> Appended {
        let base = self.len_of(reservation.page);
        // The commit waits for the record's cache lines, which were last on the sender's core. One
        // missed line for each record halves the rate over 1,000 partitions, so the lines of later
        // records are prefetched now. The distance counts from this record's end, so that it covers
        // the next record's last line however long the records are.
        let ahead = base + batch.prefetch_distance();
        let likely_len = if entry.is_claim() { size.min(CLAIM_LEN_LIKELY) } else { size };
        self.prefetch(ahead + reservation.bytes.end, likely_len);
        batch.ticket.prefetch();
        // SAFETY: the caller reserved these bytes, so no other writer has them (rule 2). Nothing
        // reads them until the batch is complete, which needs the commit below (rule 5).
        let kept = entry.write_at(place, unsafe {
            self.memory.bytes_mut(base + reservation.bytes.start..base + reservation.bytes.end)
        });
        // SAFETY: the caller reserved the record, and it is committed only below or by its claim. `fill`
        // consumes the reservation, so this is its only receipt.
        let claim = || unsafe { batch.ticket.claim(reservation.index.into()) };
        if entry.is_claim() {
            let reserved = Some(Reserved::new(self, &reservation));
            return Appended { claim: claim(), completed: false, reserved };
        }
        // SAFETY: the caller reserved the record, and it is committed only on the next line.
        unsafe { self.finish(batch, &reservation, (entry.record(), kept), entry.timestamp()) };
        Appended { claim: claim(), completed: batch.commit(size as u32), reserved: None }
    }

    /// Does all that comes between writing a record and committing it: writes its tag, and brings the
    /// descriptor up to date. The record was withdrawn unless it is `kept`.
    ///
    /// # Safety
    /// The caller has reserved `reservation` and not yet committed it, and calls this once for it.
    #[inline(always)]
    unsafe fn finish(
        &self,
        batch: &Descriptor,
        reservation: &Reservation,
        (record, kept): (&AnyRecord<'_>, bool),
        timestamp: i64,
    ) {
        let base = self.len_of(reservation.page);
        let mut flags = if kept { 0 } else { HAS_WITHDRAWN };
        if reservation.tag.is_some() && self.file.is_some() {
            let place = (reservation.page, reservation.index);
            // SAFETY: the caller reserved this record, and it is committed only below.
            flags |= unsafe {
                self.mark(place, reservation.bytes.start, kept.then_some(record), timestamp)
            };
        } else if let Some(at) = reservation.tag
            // SAFETY: the reservation includes this tag, which does not overlap the record.
            && let Some(tag) = unsafe { self.memory.bytes_mut(base + at..base + at + TAG_LEN) }.first_chunk_mut()
        {
            self.memory.prefetch((base + at).wrapping_sub(2 * CACHE_LINE));
            if !kept {
                delivery_tag::write_empty(tag);
            } else if delivery_tag::write(tag, record, timestamp) {
                flags |= HAS_CALLBACKS;
            }
        }
        if flags != 0 && batch.flags.load(Relaxed) & flags != flags {
            batch.flags.fetch_or(flags, Relaxed);
        }
        batch.note_timestamp(timestamp);
    }

    /// Fetches what an append would write, if an open batch starts at `page`.
    #[inline(always)]
    pub(crate) fn prefetch_append(&self, page: usize) {
        let Some(batch) = self.descriptors.get(page) else { return };
        prefetch(batch);
        if !batch.is_sealed() {
            self.prefetch(self.len_of(page) + batch.reserved().1, 3 * CACHE_LINE);
            batch.ticket.prefetch();
        }
    }

    #[inline(always)]
    fn prefetch(&self, start: usize, len: usize) {
        prefetch_lines(self.memory.address(start), len);
    }
}

/// Fetches at least two lines, and enough for `len` bytes if those are not very many.
#[inline(always)]
fn prefetch_lines(start: *const u8, len: usize) {
    prefetch(start);
    prefetch(start.wrapping_add(CACHE_LINE));
    let mut offset = 2 * CACHE_LINE;
    while offset < len.min(LINES_AHEAD.end() * CACHE_LINE) {
        prefetch(start.wrapping_add(offset));
        offset += CACHE_LINE;
    }
}

/// The room reserved for one record and its tag. Offsets count from the start of the run.
struct Reservation {
    page: usize,
    index: u16,
    bytes: Range<usize>,
    tag: Option<usize>,
}
