//! What a slab does besides, when it lies in a [buffer file](crate::buffer::file). The rules cited
//! here are those at the head of that folder.
//!
//! Every record has a tag at the end of its run, which is its mark or ends with it. Until its batch is
//! taken, the tag of a record with a callback has the callback's address in place of the timestamp.
//! A later process never reads that: it works out from the record what an outcome says of it.

use std::ops::Range;
use std::sync::Arc;

use super::{COMPLETE, HAS_CALLBACKS, HAS_PADDING, HAS_WITHDRAWN, ONE_RECORD, SEALED, Slab};
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::buffer::complete_batch::{Callbacks, CompleteBatch};
use crate::buffer::delivery_tag;
use crate::buffer::file::MappedFile;
use crate::buffer::file::format::{self, FULL_TAG_LEN, MARK_LEN, Mark, RECORD_LEN_MIN};
use crate::buffer::file::scan::{self, Run};
use crate::buffer::memory::Memory;
use crate::buffer::ticket::TicketPool;
use crate::protocol::batch::HEADER_LEN;
use crate::protocol::record::{self, WITHDRAWN};
use crate::types::outcome::{QueueId, RecordInfo};
use crate::types::record::{AnyRecord, Callback};

/// The key length of a tag that owns a `Box<Callback>`.
const OWNS_CALLBACK: i32 = i32::MIN;

impl Slab {
    /// `memory` is the pages of `file`.
    pub(in crate::buffer) fn in_file(
        memory: Memory,
        file: Arc<MappedFile>,
        tickets: &mut TicketPool,
    ) -> Self {
        let geometry = file.geometry();
        let slab = Self::over(memory, geometry.pages, geometry.page_shift, tickets);
        Self { tag_lens: [MARK_LEN as u8, FULL_TAG_LEN as u8], file: Some(file), ..slab }
    }

    #[inline(always)]
    pub(crate) fn is_in_file(&self) -> bool {
        self.file.is_some()
    }

    /// Whether its file is being synced and closed, or has been.
    pub(crate) fn is_closing_file(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.is_closing())
    }

    /// The first record and the base timestamp of the run that is page 0, if that record has a mark.
    #[cfg(all(test, loom))]
    pub(crate) fn first_marked_record(&self, len: usize) -> Option<(Vec<u8>, u64)> {
        // SAFETY: the model takes no batch, so the mark is used only as a word.
        let [mark] = unsafe { self.memory.words(self.len_of(1) - MARK_LEN) };
        let offset = Some(mark.load()).filter(|mark| *mark != 0).map(Mark)?.offset();
        loom::sync::atomic::fence(loom::sync::atomic::Ordering::Acquire);
        // SAFETY: the record was written before its mark, which is what loom checks here.
        let bytes = unsafe { self.memory.bytes(offset..offset + len) }.to_vec();
        Some((bytes, self.file.as_ref()?.base_timestamp(0)))
    }

    /// Writes the tag of a record that has been written, which makes it survive (rules 2 and 3).
    /// `record` is `None` if it was withdrawn. Returns the flags that its batch gains.
    ///
    /// # Safety
    /// The caller has reserved record `index` of the batch at `page`, and not yet committed it.
    #[inline(never)]
    pub(super) unsafe fn mark(
        &self,
        (page, index): (usize, u16),
        offset: usize,
        record: Option<&AnyRecord<'_>>,
        timestamp: i64,
    ) -> u8 {
        let Some(file) = self.file.as_deref() else { return 0 };
        let batch = &self.descriptors[page];
        let tag_len = usize::from(batch.tag_len.load(Relaxed));
        let end = self.len_of(page) + self.run_len(batch) - usize::from(index) * tag_len;
        self.memory.prefetch(end.wrapping_sub(16 * MARK_LEN + tag_len));
        let stamp = file.prepare_mark(page, batch.base_timestamp.load(Relaxed));
        // SAFETY: the reservation includes the tag, which ends with this word. Nothing reads it as
        // bytes until the batch is complete.
        let [word] = unsafe { self.memory.words(end - MARK_LEN) };
        if tag_len == MARK_LEN {
            file.store(word, Mark::new(stamp, offset, false).0);
            return 0;
        }

        let token = record.and_then(|record| record.token);
        let mut info = record.map(|record| record.tag_info(timestamp)).unwrap_or_default();
        let mut flags = 0;
        if let Some(mut callback) = record.and_then(|record| record.callback.take()) {
            callback.queue = info.queue();
            let address = Box::into_raw(callback).expose_provenance();
            (info.timestamp, info.key_len, flags) = (address as i64, OWNS_CALLBACK, HAS_CALLBACKS);
        }
        // SAFETY: the reservation includes the tag, and these bytes end before its mark.
        let tag = unsafe { self.memory.bytes_mut(end - FULL_TAG_LEN..end - MARK_LEN) };
        tag[..8].copy_from_slice(&token.unwrap_or(0).to_le_bytes());
        delivery_tag::set_info(tag, info);
        let mark = || file.store(word, Mark::new(stamp, offset, token.is_some()).0);
        match token {
            Some(token) => file.with_token(token, (page, index, stamp), mark),
            None => mark(),
        }
        flags
    }

    /// Takes the callbacks out of a complete batch, stores its checksum, and frees the pages that it
    /// did not use (rule 4).
    ///
    /// # Safety
    /// This thread has seen that the batch at `page` is complete, it has no handle, and this is called
    /// only once for it.
    pub(in crate::buffer) unsafe fn take_in_file(
        &self,
        file: &MappedFile,
        page: usize,
    ) -> Callbacks {
        let batch = &self.descriptors[page];
        let ((count, len), base_timestamp) = (batch.reserved(), batch.base_timestamp.load(Relaxed));
        let tags_len = count as usize * usize::from(batch.tag_len.load(Relaxed));
        let (start, run_len) = (self.len_of(page), self.run_len(batch));
        let mut callbacks = Vec::new();

        // SAFETY: the batch has no writer left and no handle yet.
        let run = unsafe { self.memory.bytes_mut(start..start + run_len) };
        let (front, tags) = run.split_at_mut(run_len - tags_len);
        if batch.flags.load(Relaxed) & HAS_CALLBACKS != 0 {
            for (index, tag) in (0..).zip(tags.rchunks_exact_mut(FULL_TAG_LEN)) {
                let info = tag.first_chunk().map(delivery_tag::info).unwrap_or_default();
                let RecordInfo { timestamp: address, key_len, .. } = info;
                if key_len == OWNS_CALLBACK {
                    let pointer = std::ptr::with_exposed_provenance_mut(address as usize);
                    // SAFETY: only `mark` in this process sets the batch's flag, and then each tag is
                    // of its writing. It gives this key length only with an address from
                    // `Box::into_raw`, and both are overwritten here, so the box is taken once.
                    let callback: Box<Callback> = unsafe { Box::from_raw(pointer) };
                    let info = rewrite_info(tag, front, base_timestamp, callback.queue);
                    callbacks.push((index, info, callback));
                }
            }
        }
        let records = &front[HEADER_LEN..len];
        let withdrawn = match batch.has_withdrawn() {
            true => record::stored(records).filter(|stored| stored.withdrawn).count() as u32,
            false => 0,
        };
        if count > withdrawn && !file.has_checksum(page) {
            let extent = format::extent(len, count);
            let checksum = format::run_checksum(base_timestamp, extent, records, tags);
            file.store_checksum(page, extent, checksum);
        }

        let used_pages = self.pages_for(len + tags_len);
        let used_len = self.len_of(used_pages);
        if count > withdrawn && used_len <= run_len - tags_len {
            // SAFETY: as above, and `run` is not used again.
            let run = unsafe { self.memory.bytes_mut(start..start + run_len) };
            run.copy_within(run_len - tags_len.., used_len - tags_len);
            file.cut(page, used_pages);
            let pages = batch.run_pages.swap(used_pages as u32, Relaxed) as usize;
            // SAFETY: these pages were the batch's, and its records and tags now end before them.
            unsafe { self.free(page + used_pages..page + pages) };
        }
        file.await_settling(page, count - withdrawn);
        callbacks
    }

    /// Makes a complete batch of a run that an earlier process left. Each record that was never
    /// finished becomes a withdrawn one, so the others keep their indexes.
    ///
    /// # Safety
    /// The scan of this slab's file found `run`, it is adopted only once, and no other thread uses
    /// the slab.
    pub(in crate::buffer) unsafe fn adopt(self: &Arc<Self>, run: &Run) -> CompleteBatch {
        let (page, tally) = (run.pages.start, &run.tally);
        self.pages.claim_exactly(run.pages.clone());
        self.file.iter().for_each(|file| file.hold());
        let batch = &self.descriptors[page];
        batch.state.store(SEALED | (u64::from(tally.count) * ONE_RECORD), Relaxed);
        batch.committed.store(COMPLETE, Relaxed);
        batch.first_len.store(tally.len as u32, Relaxed);
        batch.run_pages.store(run.pages.len() as u32, Relaxed);
        batch.base_timestamp.store(run.base_timestamp, Relaxed);
        batch.max_timestamp.store(tally.max_timestamp, Relaxed);
        batch.tag_len.store(run.label.tag_len, Relaxed);
        let withdrawn = if tally.accepted < tally.count { HAS_WITHDRAWN } else { 0 };
        batch.flags.store(withdrawn | if tally.has_padding { HAS_PADDING } else { 0 }, Relaxed);

        let bytes = self.len_of(page)..self.len_of(run.pages.end);
        for (indexes, gap) in &tally.gaps {
            for (index, offset) in indexes.clone().zip(gap.clone().step_by(RECORD_LEN_MIN)) {
                let end = if index + 1 == indexes.end { gap.end } else { offset + RECORD_LEN_MIN };
                // SAFETY: the scan found room for these records between those that have marks, so
                // this thread is in the place of the writer that reserved this one.
                unsafe {
                    self.write_withdrawn(bytes.start + offset..bytes.start + end);
                    self.mark((page, index as u16), offset, None, 0);
                }
            }
        }
        if !run.has_checksum && usize::from(run.label.tag_len) == FULL_TAG_LEN {
            let front_len = bytes.len() - tally.count as usize * FULL_TAG_LEN;
            // SAFETY: no other thread uses the slab.
            let (front, tags) = unsafe { self.memory.bytes_mut(bytes) }.split_at_mut(front_len);
            for tag in tags.rchunks_exact_mut(FULL_TAG_LEN) {
                rewrite_info(tag, front, run.base_timestamp, QueueId::OWN);
            }
        }
        // SAFETY: the descriptor now says that the batch is complete, and it has no callback.
        unsafe { CompleteBatch::new(self.clone(), page) }.0
    }

    /// Writes a withdrawn record of exactly this size.
    ///
    /// # Safety
    /// Nothing else may read or write `bytes` during the call.
    unsafe fn write_withdrawn(&self, bytes: Range<usize>) {
        // The length always takes four bytes, since not every size can be had with the shortest.
        let doubled = (bytes.len() - 4) << 1;
        let group = |number: usize| (doubled >> (7 * number)) as u8 & 0x7f;
        let prefix = [group(0) | 0x80, group(1) | 0x80, group(2) | 0x80, group(3), WITHDRAWN, 0, 0];
        // SAFETY: the caller guarantees that nothing else uses these bytes.
        let record = unsafe { self.memory.bytes_mut(bytes) };
        record[..RECORD_LEN_MIN].copy_from_slice(&prefix);
    }
}

/// Fills in what an outcome says of the tag's record, which is in `run`.
fn rewrite_info(tag: &mut [u8], run: &[u8], base_timestamp: i64, queue: QueueId) -> RecordInfo {
    let stored = record::stored(&run[Mark::of(tag).offset()..]).next();
    let info = stored.and_then(|it| scan::info_of(&it, base_timestamp)).unwrap_or_default();
    delivery_tag::set_info(tag, info.naming(queue));
    info
}
