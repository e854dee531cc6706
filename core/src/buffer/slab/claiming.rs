//! A claim's record, from when it is reserved until it is committed or withdrawn. The rules cited here
//! are those at the head of the slab's file.

use std::ops::Range;

use super::{Descriptor, HAS_PADDING, Reservation, Slab};
use crate::base::ids::Unique;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::encoding::claimed::{self, ValueRoom};
use crate::protocol::batch::HEADER_LEN;
use crate::types::in_place::Hearers;
use crate::types::outcome::RecordInfo;

/// A record that is reserved and not committed. Each has exactly one of these, which owns its bytes and
/// its tag. If it is dropped, its batch is never complete and its pages are never freed.
#[derive(Debug)]
pub(crate) struct Reserved {
    slab: Unique,
    page: u16,
    index: u16,
    /// Its offset from the start of the run.
    start: u32,
    size: u32,
}

impl Reserved {
    #[inline(always)]
    pub(super) fn new(slab: &Slab, Reservation { page, index, bytes, .. }: &Reservation) -> Self {
        let (start, size) = (bytes.start as u32, (bytes.end - bytes.start) as u32);
        Self { slab: slab.id, page: *page as u16, index: *index, start, size }
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> usize {
        self.size as usize
    }

    /// Panics if it was reserved in another slab, as do all the calls below.
    #[inline(always)]
    pub(crate) fn bytes<'a>(&'a self, slab: &'a Slab) -> &'a [u8] {
        // SAFETY: this value owns the bytes (rule 2), and only `bytes_mut` writes to them.
        unsafe { slab.memory.bytes(self.range_in(slab)) }
    }

    #[inline(always)]
    pub(crate) fn bytes_mut<'a>(&'a mut self, slab: &'a Slab) -> &'a mut [u8] {
        // SAFETY: this value owns the bytes (rule 2), and it is borrowed mutably.
        unsafe { slab.memory.bytes_mut(self.range_in(slab)) }
    }

    /// Commits the record with the value of the length in `info`, and says whether that completed its
    /// batch (rule 7).
    #[inline(always)]
    pub(crate) fn commit(
        mut self,
        slab: &Slab,
        room: ValueRoom,
        info: RecordInfo,
        hearers: Hearers,
    ) -> bool {
        let (batch, len) = (&slab.descriptors[usize::from(self.page)], info.value_len as usize);
        let size = room.shorten(self.bytes_mut(slab), len);
        let committing = self.shrink(batch, size).unwrap_or_else(|| {
            claimed::pad(self.bytes_mut(slab), size);
            batch.flags.fetch_or(HAS_PADDING, Relaxed);
            self.size()
        });
        if batch.tag_len.load(Relaxed) == 0 {
            batch.note_timestamp(info.timestamp);
        } else {
            // SAFETY: this value is consumed here, and commits only below.
            unsafe { self.finish_with_tag(slab, info, hearers) };
        }
        batch.commit(committing as u32)
    }

    /// # Safety
    /// This is called once at most, and before the record is committed.
    #[inline(never)]
    unsafe fn finish_with_tag(self, slab: &Slab, info: RecordInfo, hearers: Hearers) {
        let batch = &slab.descriptors[usize::from(self.page)];
        let as_long_as_key = usize::try_from(info.key_len).ok().map(|it| &self.bytes(slab)[..it]);
        let record = hearers.into_record(as_long_as_key, info.value_len as usize);
        // SAFETY: this value is the reservation, and the caller guarantees the rest.
        unsafe { slab.finish(batch, &self.reservation(slab), (&record, true), info.timestamp) };
    }

    /// Commits the record as a withdrawn one, and says whether that completed its batch.
    #[cold]
    pub(crate) fn withdraw(mut self, slab: &Slab, room: ValueRoom, timestamp: i64) -> bool {
        self.check(slab);
        let batch = &slab.descriptors[usize::from(self.page)];
        let committing = self.shrink(batch, room.withdrawn_size()).unwrap_or(self.size());
        claimed::withdraw(self.bytes_mut(slab));
        let record = Hearers::NOBODY.into_record(None, 0);
        // SAFETY: this value is the reservation, and is consumed here. It commits only on the next line.
        unsafe { slab.finish(batch, &self.reservation(slab), (&record, false), timestamp) };
        batch.commit(committing as u32)
    }

    /// Gives up all but `size` bytes, unless a record follows. Returns how many are to be committed.
    #[inline(always)]
    fn shrink(&mut self, batch: &Descriptor, size: usize) -> Option<usize> {
        let reserved = self.size();
        // With no byte left, the batch could be complete before the record's tag is written.
        assert!((1..=reserved).contains(&size));
        if size == reserved {
            return Some(reserved);
        }
        let uncounted = batch.give_back(self.index, reserved - size)?;
        self.size = size as u32;
        Some(reserved - uncounted)
    }

    #[inline(always)]
    fn reservation(&self, slab: &Slab) -> Reservation {
        let (page, index, start) = (usize::from(self.page), self.index, self.start as usize);
        let batch = &slab.descriptors[page];
        let tags_len = (usize::from(index) + 1) * usize::from(batch.tag_len.load(Relaxed));
        let tag = (tags_len != 0).then(|| slab.run_len(batch) - tags_len);
        Reservation { page, index, bytes: start..start + self.size(), tag }
    }

    #[inline(always)]
    fn check(&self, slab: &Slab) {
        assert!(self.slab == slab.id, "the record was reserved in another slab");
    }

    #[inline(always)]
    fn range_in(&self, slab: &Slab) -> Range<usize> {
        self.check(slab);
        let start = slab.len_of(self.page.into()) + self.start as usize;
        start..start + self.size()
    }
}

impl Slab {
    /// Moves the records of a batch together. A buffer file keeps its padding, because a crash during
    /// the move would tear records that were accepted.
    ///
    /// # Safety
    /// This thread has seen that the batch at `page` is complete, and it has no handle yet.
    #[cold]
    pub(in crate::buffer) unsafe fn remove_padding(&self, page: usize) {
        let (batch, start) = (&self.descriptors[page], self.len_of(page));
        let records = start + HEADER_LEN..start + batch.reserved().1;
        // SAFETY: the batch has no writer left and no reader yet.
        let records = unsafe { self.memory.bytes_mut(records) };
        // A batch with padding has several records, so `state` counts all their bytes.
        batch.state.fetch_sub((records.len() - claimed::remove_padding(records)) as u64, Relaxed);
        batch.flags.fetch_and(!HAS_PADDING, Relaxed);
    }
}
