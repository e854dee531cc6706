//! Several records that one thread appends to a batch together. The rules cited here are those at the
//! head of the slab's file.
//!
//! The thread first *outlines* them against a reading of the batch's state, which holds nobody up. It
//! then reserves exactly that much, so nothing has to be given back.

use super::{Appendable, BatchId, Descriptor, ONE_RECORD, Reservation, Slab, prefetch_lines};
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::buffer::delivery_tag::TAG_LEN;
use crate::buffer::ticket::Span;
use crate::encoding::claimed;
use crate::protocol::varint::{self, doubled};

/// Records that would fit an open batch, if it stayed as it was read.
#[derive(Debug)]
pub(crate) struct Outline<'a> {
    slab: &'a Slab,
    batch: &'a Descriptor,
    id: BatchId,
    state: u64,
    base_timestamp: i64,
    len_max: u32,
    run_len: usize,
    tag_len: u8,
    /// The number of records and the batch's length at `state`.
    before: (u32, usize),
    /// The same with the outlined records.
    after: (u32, usize),
}

/// Records that are reserved and not committed (rule 8). If it is dropped, its batch is never complete.
#[derive(Debug)]
pub(crate) struct Stretch<'a>(&'a Outline<'a>);

impl Slab {
    /// `None` if the batch is sealed, or is a standby.
    ///
    /// # Safety
    /// As for [`join`](Self::join).
    #[inline(always)]
    pub(in crate::buffer) unsafe fn outline(&self, id: BatchId) -> Option<Outline<'_>> {
        let batch = &self.descriptors[id.page()];
        let state = batch.state.load(Acquire);
        let (count, len) = batch.extent(state);
        (id.is_open(state) && count > 0).then(|| Outline {
            slab: self,
            batch,
            id,
            state,
            base_timestamp: batch.base_timestamp.load(Relaxed),
            len_max: batch.len_max.load(Relaxed),
            run_len: self.run_len(batch),
            tag_len: batch.tag_len.load(Relaxed),
            before: (count.into(), len),
            after: (count.into(), len),
        })
    }
}

impl Outline<'_> {
    /// Adds a record, unless the batch has no room for it.
    #[inline(always)]
    pub(crate) fn add(&mut self, entry: &impl Appendable) -> bool {
        let (index, start) = self.after;
        let Some((_, size)) = entry.find_place(index as u16, self.base_timestamp) else {
            return false;
        };
        let after = (index + 1, start + size);
        let lacks_tag = entry.record().needs_tag() && usize::from(self.tag_len) < TAG_LEN;
        if lacks_tag || !self.has_room_for(after) {
            return false;
        }
        self.after = after;
        true
    }

    /// Reserves its records (rule 2). This fails if the batch has been sealed, or if others have
    /// appended so much that these no longer fit, or would need wider offset deltas.
    #[inline(always)]
    pub(crate) fn reserve(&mut self) -> Option<Stretch<'_>> {
        let (count, len) = (self.after.0 - self.before.0, self.after.1 - self.before.1);
        if count == 0 {
            return None;
        }
        loop {
            let next = self.state + u64::from(count) * ONE_RECORD + len as u64;
            let Err(state) = self.batch.state.compare_exchange(self.state, next, Release, Acquire)
            else {
                self.batch.ticket.prefetch();
                return Some(Stretch(self));
            };
            let (first, start) = self.batch.extent(state);
            let (before, after) = ((first.into(), start), (u32::from(first) + count, start + len));
            let width = |index: u32| varint::len(doubled(index as usize));
            let is_as_wide = width(self.before.0) == width(after.0 - 1);
            if !(self.id.is_open(state) && is_as_wide && self.has_room_for(after)) {
                return None;
            }
            (self.state, self.before, self.after) = (state, before, after);
        }
    }

    #[inline(always)]
    fn has_room_for(&self, (count, len): (u32, usize)) -> bool {
        len <= self.len_max as usize
            && len + count as usize * usize::from(self.tag_len) <= self.run_len
            && count <= u16::MAX.into()
    }
}

impl Stretch<'_> {
    /// Writes the records that were outlined, and panics if they are others. Each comes with whether it
    /// is kept, and after one that is withdrawn none may be. Then this commits them, and returns the
    /// span of those that were kept, and whether that completed the batch.
    #[inline(always)]
    pub(crate) fn commit(
        self,
        entries: impl Iterator<Item = (impl Appendable, bool)>,
    ) -> (Span, bool) {
        let &Outline { batch, before, after, tag_len, .. } = self.0;
        // SAFETY: `reserve` made this stretch, which is consumed here and committed only below.
        let kept_end = unsafe {
            if tag_len == 0 { self.write::<false>(entries) } else { self.write::<true>(entries) }
        };
        // SAFETY: these records are reserved and are committed only on the next line, and they have no
        // other receipt.
        let span = unsafe { batch.ticket.span(before.0..kept_end, after.0 - before.0) };
        (span, batch.commit((after.1 - before.1) as u32))
    }

    /// Returns the index after the last record that is kept. It is not inlined, so that its loop has all
    /// the registers.
    ///
    /// # Safety
    /// This is called once, before the commit, and `HAS_TAGS` says whether the batch has tags.
    #[inline(never)]
    unsafe fn write<const HAS_TAGS: bool>(
        &self,
        entries: impl Iterator<Item = (impl Appendable, bool)>,
    ) -> u32 {
        let &Outline { slab, batch, id, base_timestamp, run_len, tag_len, before, after, .. } =
            self.0;
        let (base, distance) = (slab.len_of(id.page()), batch.prefetch_distance());
        // SAFETY: the swap reserved these bytes (rule 2), which `has_room_for` showed to be in the run.
        // Nothing reads them before the commit (rule 5).
        let mut unwritten = unsafe { slab.memory.bytes_mut(base + before.1..base + after.1) };
        let (mut index, mut kept_end, mut max_timestamp) = (before.0, before.0, base_timestamp);
        for (entry, kept) in entries {
            let found = entry.find_place(index as u16, base_timestamp);
            let (place, size) = found.expect("the record was outlined");
            let bytes;
            (bytes, unwritten) = unwritten.split_at_mut(size);
            prefetch_lines(unwritten.as_ptr().wrapping_add(distance), size);
            entry.write_at(place, bytes);
            if !kept {
                claimed::withdraw(bytes);
            }
            if HAS_TAGS || !kept {
                assert!(index < after.0);
                let end = after.1 - unwritten.len();
                let tag = HAS_TAGS.then(|| run_len - (index as usize + 1) * usize::from(tag_len));
                let reservation = Reservation {
                    page: id.page(),
                    index: index as u16,
                    bytes: end - size..end,
                    tag,
                };
                // SAFETY: this record and its tag are reserved and not committed, `has_room_for` showed
                // that they lie apart in the run, and each index comes once.
                unsafe {
                    slab.finish(batch, &reservation, (entry.record(), kept), entry.timestamp())
                };
            }
            max_timestamp = max_timestamp.max(entry.timestamp());
            (index, kept_end) = (index + 1, kept_end + u32::from(kept));
        }
        assert!(index == after.0 && unwritten.is_empty());
        batch.note_timestamp(max_timestamp);
        kept_end
    }
}
