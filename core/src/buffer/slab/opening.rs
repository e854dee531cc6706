//! A new batch, from when its pages are claimed until a ring publishes it. The rules cited here are
//! those at the head of the slab's file.

use std::mem::ManuallyDrop;
use std::ops::Range;

use super::{
    Appendable, Appended, BYTES_PER_LINE_AHEAD, BatchId, CACHE_LINE, COMPLETE, GENERATION_SHIFT,
    LINES_AHEAD, NO_TIMESTAMP, ONE_RECORD, PAGE_BITS, Reservation, SEALED, SHARED_BATCH_MAX, Slab,
};
use crate::base::sync::atomic::Ordering::{Relaxed, Release};
use crate::base::time::Time;
use crate::buffer::file::Stream;
use crate::buffer::memory::prefetch;
use crate::encoding::record::Place;
use crate::protocol::batch::HEADER_LEN;

/// What the thread that opens a batch decides about it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    /// The run has at least `pages_needed` pages, and `pages_wanted` if that many are free in a row.
    pub(crate) pages_needed: usize,
    pub(crate) pages_wanted: usize,
    /// The run must lie below this page.
    pub(crate) pages_end: usize,
    /// The length that the batch may grow to.
    pub(crate) len_max: usize,
    /// Whether every record gets a delivery tag, even one with no token or callback.
    pub(crate) has_tags: bool,
    /// The account of the memory budget that the run is charged to.
    pub(crate) account: u8,
    pub(crate) opened_at: Time,
}

impl Slab {
    /// Claims a run for a batch that starts with `record` (rule 1).
    pub(crate) fn draft<'a, E: Appendable<Place = Place>>(
        &'a self,
        record: &'a E,
        plan: Plan,
    ) -> Option<Draft<'a, E>> {
        let (place, _) = record.find_place(0, record.timestamp())?;
        let has_tags = plan.has_tags || record.record().needs_tag();
        let first = (HEADER_LEN + place.size(), record.timestamp());
        let batch = self.lay_out(Some(first), Plan { has_tags, ..plan })?;
        Some(Draft { batch, record, place, has_tags })
    }

    /// Claims a run for a batch with no record yet (rule 6).
    pub(crate) fn standby(&self, plan: Plan) -> Option<Standby<'_>> {
        self.lay_out(None, plan).map(Standby)
    }

    /// Claims a run and writes its descriptor. `first` is the batch's length with its first record,
    /// and that record's timestamp.
    #[inline(always)]
    fn lay_out(&self, first: Option<(usize, i64)>, plan: Plan) -> Option<Unpublished<'_>> {
        let (first_len, timestamp) = first.unwrap_or((HEADER_LEN, NO_TIMESTAMP));
        assert!(first_len < COMPLETE as usize);
        let tag_len = self.tag_len(plan.has_tags);
        assert!(first_len + tag_len <= self.len_of(plan.pages_needed));
        let run = self.pages.claim(plan.pages_needed, plan.pages_wanted, plan.pages_end)?;
        // SAFETY: `claim` gives a run to one thread, and its last owner had finished with it.
        unsafe { self.memory.check_poison(self.len_of(run.start)..self.len_of(run.end)) };

        let len_max = plan.len_max.min(SHARED_BATCH_MAX);
        let size = first_len - HEADER_LEN;
        let (begun, uncounted_len, committed) = match first {
            None => (0, HEADER_LEN, HEADER_LEN as u32),
            Some(_) if first_len < len_max => {
                (ONE_RECORD + size as u64, HEADER_LEN, HEADER_LEN as u32)
            }
            Some(_) => (ONE_RECORD | SEALED, first_len, COMPLETE - size as u32),
        };
        let len_max = len_max.min(self.len_of(run.len()));
        let lines_ahead =
            (len_max / BYTES_PER_LINE_AHEAD).clamp(*LINES_AHEAD.start(), *LINES_AHEAD.end());
        let batch = &self.descriptors[run.start];
        if first.is_some() {
            prefetch(batch);
            self.prefetch(self.len_of(run.start), first_len + lines_ahead * CACHE_LINE);
            batch.ticket.prefetch();
        }
        batch.committed.store(committed, Relaxed);
        batch.first_len.store(uncounted_len as u32, Relaxed);
        batch.len_max.store(len_max as u32, Relaxed);
        batch.lines_ahead.store(lines_ahead as u8, Relaxed);
        batch.run_pages.store(run.len() as u32, Relaxed);
        // A late `begin` may write this too, and loom orders racing writes only if both read.
        batch.base_timestamp.swap(timestamp, Relaxed);
        batch.max_timestamp.store(timestamp, Relaxed);
        batch.opened_at.store(plan.opened_at.nanos(), Relaxed);
        batch.tag_len.store(tag_len as u8, Relaxed);
        batch.flags.store(0, Relaxed);
        batch.account.store(plan.account, Relaxed);
        let generation = (batch.state.load(Relaxed) >> GENERATION_SHIFT).wrapping_add(1);
        let state = generation << GENERATION_SHIFT | begun;
        batch.state.store(state, Release);
        let id = BatchId((state >> GENERATION_SHIFT) << PAGE_BITS | run.start as u64);
        Some(Unpublished { slab: self, id, run })
    }
}

/// A new batch that no ring has published yet. Dropping it gives the pages back.
#[derive(Debug)]
pub(in crate::buffer) struct Unpublished<'a> {
    pub(in crate::buffer) slab: &'a Slab,
    pub(in crate::buffer) id: BatchId,
    run: Range<usize>,
}

impl Unpublished<'_> {
    /// Gives the run an entry in the slab's file, and then tries to `publish` it. Any thread may add a
    /// record from that moment, so the entry has to be there first.
    #[inline(always)]
    pub(in crate::buffer) fn enter(
        &self,
        stream: Option<&Stream>,
        publish: impl FnOnce() -> bool,
    ) -> bool {
        let page = self.run.start;
        let in_file = stream.and_then(|stream| Some((self.slab.file.as_deref()?, stream)));
        if let Some((file, stream)) = in_file {
            let tag_len = self.slab.descriptors[page].tag_len.load(Relaxed);
            // SAFETY: this value owns the run (rule 1).
            if !unsafe { file.begin_run(stream, (page, self.run.len()), tag_len) } {
                return false;
            }
        }
        let is_published = publish();
        if let Some((file, _)) = in_file.filter(|_| !is_published) {
            file.abandon_run(page);
        }
        is_published
    }
}

impl Drop for Unpublished<'_> {
    fn drop(&mut self) {
        // SAFETY: this value owns the run, and no other thread knows of it (rule 1). A batch that a
        // ring publishes is forgotten and not dropped.
        unsafe { self.slab.free(self.run.clone()) };
    }
}

/// A new batch with its first record reserved.
#[derive(Debug)]
pub(crate) struct Draft<'a, E> {
    pub(in crate::buffer) batch: Unpublished<'a>,
    record: &'a E,
    place: Place,
    has_tags: bool,
}

impl<'a, E: Appendable<Place = Place>> Draft<'a, E> {
    pub(crate) fn entry(&self) -> &'a E {
        self.record
    }

    pub(crate) fn pages(&self) -> usize {
        self.batch.run.len()
    }

    /// Writes the first record, and leaves the run to the ring that published the batch.
    pub(in crate::buffer) fn commit(self) -> Appended {
        let Unpublished { slab, run, .. } = &*ManuallyDrop::new(self.batch);
        let size = self.place.size();
        let end = HEADER_LEN + size;
        let tag_len = slab.tag_len(self.has_tags);
        let tag = (tag_len != 0).then(|| slab.len_of(run.len()) - tag_len);
        let reservation = Reservation { page: run.start, index: 0, bytes: HEADER_LEN..end, tag };
        // SAFETY: the draft was made with this room reserved (rule 1), and `lay_out` asserted that
        // the record and its tag fit in the run. The draft is consumed here, so this runs once.
        unsafe {
            slab.fill(&slab.descriptors[run.start], reservation, self.record, self.place, size)
        }
    }
}

/// A new batch with no record, which the sender opens when it seals the last one.
///
/// Opening runs once in each `linger.ms`, so its code and data have left the cache by then, and it
/// would set the tail latency of a send. A standby's first record runs nearly the same code as any
/// other record.
#[derive(Debug)]
pub(crate) struct Standby<'a>(pub(in crate::buffer) Unpublished<'a>);

impl Standby<'_> {
    pub(crate) fn pages(&self) -> usize {
        self.0.run.len()
    }
}
