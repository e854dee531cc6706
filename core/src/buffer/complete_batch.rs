//! A handle to a complete batch in the slab, shared like an `Arc`.
//!
//! The partition's queue, each request that the kernel may still be reading, and the queue of
//! outcomes each hold a handle. The pages are freed when the last handle is dropped, and the batch's
//! header can be rewritten only while there is a single handle. So no page is changed or reused
//! while the kernel may read it.
//!
//! In a buffer file, the pages are freed only if every record has been [settled](CompleteBatch::settle)
//! by then. Otherwise the batch stays for the next producer.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::delivery_tag::{self, DeliveryTag, TAG_LEN};
use super::file::RunId;
use super::memory::prefetch;
use super::slab::{Descriptor, HAS_CALLBACKS, Slab};
use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use crate::protocol::batch::{Contents, HEADER_LEN};
use crate::types::outcome::RecordInfo;
use crate::types::record::Callback;

/// The callbacks of a batch's records, in order, each with its record's index.
pub(crate) type Callbacks = Vec<(u32, RecordInfo, Box<Callback>)>;

#[derive(Debug)]
pub(crate) struct CompleteBatch {
    slab: Arc<Slab>,
    page: u32,
    len: u32,
    count: u32,
}

impl CompleteBatch {
    /// Takes over the batch and its callbacks, and frees the pages that it did not use.
    ///
    /// # Safety
    /// This thread has seen that the batch at `page` is complete, and this is called only once for
    /// the batch.
    pub(super) unsafe fn new(slab: Arc<Slab>, page: usize) -> (Self, Callbacks) {
        // SAFETY: both need what the caller guarantees.
        let callbacks = unsafe {
            match &slab.file {
                None => Self::take_in_memory(&slab, page),
                Some(file) => slab.take_in_file(file, page),
            }
        };
        let (count, len) = slab.descriptors[page].reserved();
        slab.descriptors[page].links_or_holders.store(1, Relaxed);
        (Self { slab, page: page as u32, len: len as u32, count }, callbacks)
    }

    /// # Safety
    /// As for [`new`](Self::new).
    #[inline(always)]
    unsafe fn take_in_memory(slab: &Slab, page: usize) -> Callbacks {
        let batch = &slab.descriptors[page];
        if batch.has_padding() {
            // SAFETY: the batch is complete, and has no handle yet.
            unsafe { slab.remove_padding(page) };
        }
        let (count, len) = batch.reserved();
        let tags_len = count as usize * usize::from(batch.tag_len.load(Relaxed));
        let run_pages = batch.run_pages.load(Relaxed) as usize;
        let used_pages = slab.pages_for(len + tags_len);
        if used_pages < run_pages {
            let start = slab.len_of(page);
            // SAFETY: the batch is complete, so no writer is left. It has no handle yet, so nothing
            // reads it.
            let run = unsafe { slab.memory.bytes_mut(start..start + slab.len_of(run_pages)) };
            // The tags move to the end of the shorter run.
            run.copy_within(run.len() - tags_len.., slab.len_of(used_pages) - tags_len);
            batch.run_pages.store(used_pages as u32, Relaxed);
            // SAFETY: these pages were the batch's, and its records and tags now end before them.
            unsafe { slab.free(page + used_pages..page + run_pages) };
        }
        let mut callbacks = Vec::new();
        if batch.flags.load(Relaxed) & HAS_CALLBACKS != 0 {
            let end = slab.len_of(page + used_pages);
            // SAFETY: the batch has no writer left and no handle yet, and `run` is out of scope.
            let (tags, _) = unsafe { slab.memory.bytes_mut(end - tags_len..end) }.as_chunks_mut();
            for (index, tag) in (0..).zip(tags.iter_mut().rev()) {
                // SAFETY: `Slab::fill` wrote each record's tag before it committed the record. If the
                // tags were moved above, the old copies are never read as tags again.
                let callback = unsafe { delivery_tag::take_callback(tag) };
                callbacks
                    .extend(callback.map(|callback| (index, delivery_tag::info(tag), callback)));
            }
        }
        callbacks
    }

    /// What the journal knows it by, if it is in a buffer file.
    pub(crate) fn run_id(&self) -> Option<RunId> {
        Some(self.slab.file.as_ref()?.run_id(self.page as usize))
    }

    /// Notes that this many more of its accepted records need the buffer file no longer, if there is
    /// one. The batch leaves the file as soon as that is true of all. Withdrawn records do not count.
    #[inline]
    pub(crate) fn settle(&self, records: u32) {
        if let Some(file) = &self.slab.file {
            file.settle(self.page as usize, records);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }

    pub(crate) fn count(&self) -> u32 {
        self.count
    }

    /// Fetches its descriptor.
    pub(crate) fn prefetch(&self) {
        prefetch(self.descriptor());
    }

    pub(crate) fn pages(&self) -> usize {
        self.descriptor().run_pages.load(Relaxed) as usize
    }

    pub(crate) fn contents(&self) -> Contents {
        let batch = self.descriptor();
        Contents {
            count: self.count,
            base_timestamp: batch.base_timestamp.load(Relaxed),
            max_timestamp: batch.max_timestamp.load(Relaxed),
        }
    }

    /// The header and the records. The header holds stale bytes until the sender writes it.
    pub(crate) fn bytes(&self) -> &[u8] {
        let start = self.slab.len_of(self.page as usize);
        // SAFETY: this handle keeps the pages claimed. The only writer is `bytes_mut`, which needs
        // the only handle borrowed mutably, and so cannot run while this one is borrowed.
        unsafe { self.slab.memory.bytes(start..start + self.len()) }
    }

    /// The same bytes, if this is the only handle.
    pub(crate) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let start = self.slab.len_of(self.page as usize);
        let unique = self.descriptor().links_or_holders.load(Acquire) == 1;
        // SAFETY: this is the only handle, and it is borrowed mutably, so it cannot be cloned. The
        // acquire load pairs with the drop of each other handle, so their reads have finished.
        unique.then(|| unsafe { self.slab.memory.bytes_mut(start..start + self.len()) })
    }

    pub(crate) fn records(&self) -> &[u8] {
        &self.bytes()[HEADER_LEN..]
    }

    pub(crate) fn has_withdrawn(&self) -> bool {
        self.descriptor().has_withdrawn()
    }

    /// Whether some record is followed by padding, which stays only in a buffer file.
    pub(crate) fn has_padding(&self) -> bool {
        self.descriptor().has_padding()
    }

    /// The index, token and info of each record that has a token, from record `first` on.
    #[inline]
    pub(crate) fn tokens(&self, first: u32) -> Tokens<'_> {
        let end = self.slab.len_of(self.page as usize + self.pages());
        let tag_len = usize::from(self.descriptor().tag_len.load(Relaxed));
        // SAFETY: this handle keeps the pages claimed, and nothing writes to the tags after `new`:
        // `bytes_mut` ends before them.
        let tags = unsafe { self.slab.memory.bytes(end - self.count as usize * tag_len..end) };
        let left = if tag_len < TAG_LEN { 0 } else { self.count.saturating_sub(first) as usize };
        Tokens { tags: &tags[..left * tag_len], tag_len: tag_len.max(TAG_LEN), next: first }
    }

    /// The token and info of the record at `index`, if it has a token.
    pub(crate) fn token_of(&self, index: u32) -> Option<(u64, RecordInfo)> {
        let tag = self.tokens(index).next_tag()?;
        Some((delivery_tag::token(tag)?, delivery_tag::info(tag)))
    }

    /// Whether its pages have been freed although this handle exists, which would be a bug.
    pub(crate) fn is_freed(&self) -> bool {
        !self.slab.pages.is_claimed(self.page as usize)
            || self.descriptor().reserved() != (self.count, self.len())
    }

    fn descriptor(&self) -> &Descriptor {
        &self.slab.descriptors[self.page as usize]
    }
}

/// The iterator of [`CompleteBatch::tokens`]. It runs for every record, and is written by hand
/// because the compiler does not fully inline a chain of adapters.
pub(crate) struct Tokens<'a> {
    /// Tags are stored in reverse order, so the last of these is that of record `next`.
    tags: &'a [u8],
    /// Tags are longer in a buffer file.
    tag_len: usize,
    next: u32,
}

impl<'a> Tokens<'a> {
    #[inline(always)]
    fn next_tag(&mut self) -> Option<&'a DeliveryTag> {
        let (rest, tag) = self.tags.split_at(self.tags.len().checked_sub(self.tag_len)?);
        self.tags = rest;
        tag.first_chunk()
    }
}

impl Iterator for Tokens<'_> {
    type Item = (u32, u64, RecordInfo);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let tag = self.next_tag()?;
            self.next += 1;
            if let Some(token) = delivery_tag::token(tag) {
                return Some((self.next - 1, token, delivery_tag::info(tag)));
            }
        }
    }
}

impl Clone for CompleteBatch {
    fn clone(&self) -> Self {
        self.descriptor().links_or_holders.fetch_add(1, Relaxed);
        Self { slab: self.slab.clone(), ..*self }
    }
}

impl Drop for CompleteBatch {
    fn drop(&mut self) {
        if self.descriptor().links_or_holders.fetch_sub(1, AcqRel) == 1 {
            let (page, file) = (self.page as usize, self.slab.file.as_deref());
            if file.is_none_or(|file| file.is_settled(page)) {
                // SAFETY: this was the last handle, so it owns the run. The subtraction acquires what
                // each other handle's drop released, so their reads have finished.
                unsafe { self.slab.free(page..page + self.pages()) };
            }
            if let Some(file) = file {
                file.release();
            }
        }
    }
}
