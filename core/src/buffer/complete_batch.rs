//! A complete batch in the slab, shared like an `Arc`.
//!
//! The sender's queue, each frame that the kernel may still be reading, and the outcome queue hold
//! a handle apiece. The pages are freed when the last one is dropped, and the header can be
//! rewritten only through the only one. That is how pages come to belong to the kernel until it
//! has finished with them.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::delivery_tag::{self, DeliveryTag, TAG_LEN};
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
    /// The batch at `page` is complete, and the caller is the only one ever to take it over.
    pub(super) unsafe fn new(slab: Arc<Slab>, page: usize) -> (Self, Callbacks) {
        let batch = &slab.descriptors[page];
        let (count, len) = batch.reserved();
        let notes_len = if batch.has_tags.load(Relaxed) { count as usize * TAG_LEN } else { 0 };
        let run_pages = batch.run_pages.load(Relaxed) as usize;
        let used_pages = slab.pages_for(len + notes_len);
        if used_pages < run_pages {
            let start = slab.len_of(page);
            // SAFETY: no writer is left and no reader has begun.
            let run = unsafe { slab.memory.bytes_mut(start..start + slab.len_of(run_pages)) };
            run.copy_within(run.len() - notes_len.., slab.len_of(used_pages) - notes_len);
            batch.run_pages.store(used_pages as u32, Relaxed);
            // SAFETY: as above, and the batch now ends before these pages.
            unsafe { slab.free(page + used_pages..page + run_pages) };
        }
        let mut callbacks = Vec::new();
        if batch.marks.load(Relaxed) & HAS_CALLBACKS != 0 {
            let end = slab.len_of(page + used_pages);
            // SAFETY: as above.
            let (notes, _) = unsafe { slab.memory.bytes_mut(end - notes_len..end) }.as_chunks_mut();
            for (index, note) in (0..).zip(notes.iter_mut().rev()) {
                // SAFETY: each record's writer filled its note, and what the move left behind is
                // never read again.
                let callback = unsafe { delivery_tag::take_callback(note) };
                callbacks
                    .extend(callback.map(|callback| (index, delivery_tag::facts(note), callback)));
            }
        }
        batch.holders.store(1, Relaxed);
        (Self { slab, page: page as u32, len: len as u32, count }, callbacks)
    }

    pub(crate) fn len(&self) -> usize {
        self.len as usize
    }

    pub(crate) fn count(&self) -> u32 {
        self.count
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

    /// The header, which is garbage until it is written, and the records.
    pub(crate) fn bytes(&self) -> &[u8] {
        let start = self.slab.len_of(self.page as usize);
        // SAFETY: the only writer is `bytes_mut`, which needs the only handle borrowed mutably.
        unsafe { self.slab.memory.bytes(start..start + self.len()) }
    }

    /// The same bytes, if this is the only handle.
    pub(crate) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let start = self.slab.len_of(self.page as usize);
        let unique = self.descriptor().holders.load(Acquire) == 1;
        // SAFETY: no other handle exists, and the load pairs with the drop of each that did.
        unique.then(|| unsafe { self.slab.memory.bytes_mut(start..start + self.len()) })
    }

    pub(crate) fn records(&self) -> &[u8] {
        &self.bytes()[HEADER_LEN..]
    }

    pub(crate) fn has_withdrawn(&self) -> bool {
        self.descriptor().has_withdrawn()
    }

    /// The index, token and facts of each record that has a token, from record `first` on.
    #[inline]
    pub(crate) fn tokens(&self, first: u32) -> Tokens<'_> {
        let end = self.slab.len_of(self.page as usize + self.pages());
        let count = if self.descriptor().has_tags.load(Relaxed) { self.count as usize } else { 0 };
        // SAFETY: nothing writes to the notes after `new`.
        let (notes, _) = unsafe { self.slab.memory.bytes(end - count * TAG_LEN..end) }.as_chunks();
        Tokens { notes: &notes[..count.saturating_sub(first as usize)], next: first }
    }

    /// Whether its pages have been freed under it, which would be a bug.
    pub(crate) fn is_freed(&self) -> bool {
        !self.slab.pages.is_claimed(self.page as usize)
            || self.descriptor().reserved() != (self.count, self.len())
    }

    fn descriptor(&self) -> &Descriptor {
        &self.slab.descriptors[self.page as usize]
    }
}

/// Written out, because the compiler leaves calls in a chain of adapters, and this is run for
/// every record.
pub(crate) struct Tokens<'a> {
    /// The last is that of record `next`.
    notes: &'a [DeliveryTag],
    next: u32,
}

impl Iterator for Tokens<'_> {
    type Item = (u32, u64, RecordInfo);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let note = self.notes.split_off_last()?;
            self.next += 1;
            if let Some(token) = delivery_tag::token(note) {
                return Some((self.next - 1, token, delivery_tag::facts(note)));
            }
        }
    }
}

impl Clone for CompleteBatch {
    fn clone(&self) -> Self {
        self.descriptor().holders.fetch_add(1, Relaxed);
        Self { slab: self.slab.clone(), ..*self }
    }
}

impl Drop for CompleteBatch {
    fn drop(&mut self) {
        if self.descriptor().holders.fetch_sub(1, AcqRel) == 1 {
            let page = self.page as usize;
            // SAFETY: this was the last handle, and the subtraction pairs with each other one's.
            unsafe { self.slab.free(page..page + self.pages()) };
        }
    }
}
