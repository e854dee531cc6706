//! An open buffer file, apart from its pages. The rules cited here are those at the head of the folder.
//!
//! The entries, the token cells and the words of the header are used only as atomic words, except by
//! a thread that knows that it is alone: while the file is being opened, and after the last hold.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::{fmt, io};

use memmap2::MmapRaw;

use super::format::{
    self, GENERATION_AT, Geometry, Label, NEXT_STAMP_AT, State, Status, WRITERS, cell, entry,
};
use super::storage::Storage;
use crate::base::fork::Origin;
use crate::base::sync::atomic::Ordering::{AcqRel, Relaxed};
use crate::base::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use crate::buffer::memory::{Memory, Word};
use crate::protocol::batch::crc32c;

/// A run in a buffer file. No other run of that file ever has the same stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RunId {
    pub(crate) stamp: u64,
    pub(crate) page: u32,
}

/// Whose batches a ring has.
#[derive(Debug)]
pub(crate) struct Stream {
    topic: Box<str>,
    name_checksum: u32,
    /// -1 for the topic's holding ring.
    partition: i32,
}

impl Stream {
    pub(crate) fn new(topic: &str, partition: i32) -> Self {
        Self { topic: topic.into(), name_checksum: crc32c(topic.as_bytes()), partition }
    }
}

pub(crate) struct MappedFile {
    /// All that precedes the pages.
    pub(super) tables: Memory,
    entries_at: usize,
    pub(super) status: Status,
    /// For the run that starts at each page.
    runs: Box<[RunState]>,
    /// Rule 6. It is zero while the file is being opened, and again when it has been closed.
    holds: AtomicUsize,
    storage: Arc<dyn Storage>,
    origin: Origin,
}

#[derive(Debug, Default)]
struct RunState {
    /// How many of a complete batch's accepted records are not settled.
    unsettled: AtomicU32,
    /// It outlasts the entry's, for the handles of a run that has been retired.
    stamp: AtomicU64,
}

impl MappedFile {
    /// `map` is of the whole of `storage`, which has the geometry of `status`.
    pub(super) fn new(storage: Arc<dyn Storage>, map: Arc<MmapRaw>, status: Status) -> Self {
        let geometry = status.geometry;
        Self {
            tables: Memory::part_of(map, 0..geometry.slab().start),
            entries_at: geometry.entries().start,
            status,
            runs: (0..geometry.pages).map(|_| RunState::default()).collect(),
            holds: AtomicUsize::new(0),
            storage,
            origin: Origin::here(),
        }
    }

    pub(crate) fn geometry(&self) -> Geometry {
        self.status.geometry
    }

    /// Makes a store whose order matters, and lets a test look at the file on both sides of it.
    #[inline(always)]
    pub(crate) fn store(&self, word: &Word, value: u64) {
        // Loom tries both orders only of operations on one word, and a crash can tell any two apart.
        #[cfg(loom)]
        self.holds.fetch_add(0, Relaxed);
        if cfg!(any(debug_assertions, loom)) {
            self.storage.step();
        }
        word.store(value);
        if cfg!(any(debug_assertions, loom)) {
            self.storage.step();
        }
    }

    /// Writes the entry of a new run, and takes a hold for it (rule 1). Fails if the file is closed.
    ///
    /// # Safety
    /// The caller owns the run that starts at `page`.
    pub(crate) unsafe fn begin_run(
        &self,
        stream: &Stream,
        (page, pages): (usize, usize),
        tag_len: u8,
    ) -> bool {
        if self.holds.fetch_update(Relaxed, Relaxed, |it| (it > 0).then_some(it + 1)).is_err() {
            return false;
        }
        let name = stream.topic.as_bytes();
        // SAFETY: a name is read only when the file is opened, and only the run's owner writes it.
        unsafe { self.tables.bytes_mut(self.geometry().name(page, name.len())) }
            .copy_from_slice(name);
        let label = Label {
            stamp: self.head_word(NEXT_STAMP_AT).increment(),
            session: self.status.session,
            partition: stream.partition,
            name_len: name.len() as u8,
            tag_len,
            pages: pages as u32,
        };
        let (entry, label_words) = (self.entry(page), label.encode(stream.name_checksum));
        for (index, word) in entry.iter().enumerate().skip(1) {
            word.store(label_words.get(index).copied().unwrap_or(0));
        }
        self.store(&entry[entry::STAMP], label.stamp);
        true
    }

    /// Undoes [`begin_run`](Self::begin_run) for a batch that was not published.
    pub(crate) fn abandon_run(&self, page: usize) {
        self.retire(page);
        self.release();
    }

    /// Stores the base timestamp of a run in which the caller has reserved a record, and returns the
    /// run's stamp (rule 2). A standby has no timestamp when it opens, and any of its writers may be
    /// the first to finish.
    #[inline(always)]
    pub(crate) fn prepare_mark(&self, page: usize, base_timestamp: i64) -> u64 {
        let entry = self.entry(page);
        if entry[entry::BASE_TIMESTAMP].load() != base_timestamp.cast_unsigned() {
            self.store(&entry[entry::BASE_TIMESTAMP], base_timestamp.cast_unsigned());
        }
        entry[entry::STAMP].load()
    }

    /// Runs `mark` for a record with a token, between the stores of rule 3.
    #[inline(always)]
    pub(crate) fn with_token(&self, token: u64, place: (usize, u16, u64), mark: impl FnOnce()) {
        let (own, all) = (self.cell(format::writer_of(token)), self.cell(WRITERS));
        let intent = format::intent(place.0, place.1, place.2);
        self.store(&own[cell::INTENT], intent);
        self.store(&all[cell::INTENT], intent);
        mark();
        self.set_token(own, token);
        self.set_token(all, token);
    }

    #[inline(always)]
    pub(super) fn set_token(&self, cell: &[Word; cell::WORDS], token: u64) {
        self.store(&cell[cell::TOKEN], token);
        self.store(&cell[cell::HAS_TOKEN], 1);
    }

    /// Rule 4.
    pub(crate) fn store_checksum(&self, page: usize, extent: u64, checksum: u32) {
        let entry = self.entry(page);
        self.store(&entry[entry::EXTENT], extent);
        self.store(&entry[entry::CHECKSUM], entry::HAS_CHECKSUM | u64::from(checksum));
    }

    pub(crate) fn has_checksum(&self, page: usize) -> bool {
        self.entry(page)[entry::CHECKSUM].load() != 0
    }

    /// Rule 4.
    pub(crate) fn cut(&self, page: usize, pages: usize) {
        self.store(&self.entry(page)[entry::CUT], pages as u64);
    }

    /// Starts to count the settled records of a complete batch, before it has a handle (rule 5).
    pub(crate) fn await_settling(&self, page: usize, accepted: u32) {
        self.runs[page].stamp.store(self.entry(page)[entry::STAMP].load(), Relaxed);
        self.runs[page].unsettled.store(accepted, Relaxed);
        if accepted == 0 {
            self.retire(page);
        }
    }

    /// Rule 5. The caller has a handle on the batch.
    pub(crate) fn settle(&self, page: usize, records: u32) {
        let lessen = |unsettled: u32| Some(unsettled.saturating_sub(records));
        let before = self.runs[page].unsettled.fetch_update(AcqRel, Relaxed, lessen).unwrap_or(0);
        debug_assert!(records <= before, "a record was settled twice");
        // A forked child shares the mapping, and has only a copy of its parent's handles.
        if (1..=records).contains(&before) && !self.origin.is_a_parent() {
            self.retire(page);
        }
    }

    pub(crate) fn is_settled(&self, page: usize) -> bool {
        self.runs[page].unsettled.load(Relaxed) == 0
    }

    /// The run of a complete batch.
    pub(crate) fn run_id(&self, page: usize) -> RunId {
        RunId { stamp: self.runs[page].stamp.load(Relaxed), page: page as u32 }
    }

    pub(super) fn has_run(&self, run: RunId) -> bool {
        let page = run.page as usize;
        page < self.runs.len() && self.entry(page)[entry::STAMP].load() == run.stamp
    }

    pub(super) fn retire(&self, page: usize) {
        self.store(&self.entry(page)[entry::STAMP], 0);
    }

    /// Takes a hold while the file is being opened, or on behalf of one that the caller has.
    pub(crate) fn hold(&self) {
        self.holds.fetch_add(1, Relaxed);
    }

    /// Gives up a hold (rule 6).
    pub(crate) fn release(&self) {
        if self.holds.fetch_sub(1, AcqRel) == 1 {
            self.close();
        }
    }

    /// Whether the last hold has been given up, so that the file is being synced or has been.
    pub(crate) fn is_closing(&self) -> bool {
        self.holds.load(Relaxed) == 0
    }

    #[cfg(all(test, loom))]
    pub(crate) fn base_timestamp(&self, page: usize) -> u64 {
        self.entry(page)[entry::BASE_TIMESTAMP].load()
    }

    #[cold]
    fn close(&self) {
        if self.origin.is_a_parent() {
            return;
        }
        // SAFETY: nobody has a hold or can get one, so nothing else uses the file. Each holder's
        // release happened before this, by the ordering of `holds`.
        let tables = unsafe { self.tables.bytes(0..self.geometry().slab().start) };
        let closing_checksum = self.geometry().closing_checksum(tables);
        let closed = Status { state: State::Closed, closing_checksum, ..self.status };
        if let Err(error) = self.storage.sync().and_then(|()| write_status(&*self.storage, closed))
        {
            let name = &self.storage;
            tracing::warn!(
                "cannot sync the buffer file {name}, so it may not survive a reboot: {error}"
            );
        }
        self.storage.unlock();
    }

    pub(super) fn head_word(&self, at: usize) -> &Word {
        // SAFETY: these are used only as words; see the head of this file.
        let [word] = unsafe { self.tables.words(at) };
        word
    }

    #[inline(always)]
    pub(super) fn cell(&self, number: usize) -> &[Word; cell::WORDS] {
        // SAFETY: these are used only as words; see the head of this file.
        unsafe { self.tables.words(format::cell_at(number)) }
    }

    #[inline(always)]
    fn entry(&self, page: usize) -> &[Word; entry::WORDS] {
        // SAFETY: these are used only as words; see the head of this file.
        unsafe { self.tables.words(format::entry_at(self.entries_at, page)) }
    }
}

/// A writer that panicked leaves a batch that is never complete, whose hold is never given up.
impl Drop for MappedFile {
    fn drop(&mut self) {
        if self.holds.swap(0, AcqRel) > 0 {
            self.close();
        }
    }
}

impl fmt::Debug for MappedFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MappedFile").field("status", &self.status).finish_non_exhaustive()
    }
}

/// Makes `status` the one that follows the generation that it has, and syncs the file.
pub(super) fn write_status(storage: &dyn Storage, status: Status) -> io::Result<Status> {
    let status = Status { generation: status.generation.wrapping_add(1), ..status };
    storage.write_head(Status::place(status.generation), &status.encode())?;
    storage.write_head(GENERATION_AT, &format::with_complement(status.generation))?;
    storage.sync().map(|()| status)
}
