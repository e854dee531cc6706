//! Opening a buffer file for a producer: creating it, or recovering it, and resizing it if it is empty.
//!
//! Nothing is written until the whole file has been checked. After that, each step leaves a file that
//! opens to the same records.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::{fmt, io};

use memmap2::MmapRaw;

use super::format::{
    BootId, FIXED_LEN, Geometry, HEAD_LEN, JOURNAL_LEN_MAX, JOURNAL_WORD_AT, NEXT_STAMP_AT, State,
    Status, Unreadable, WRITERS, cell,
};
use super::journal::Journal;
use super::mapped::{MappedFile, write_status};
use super::scan::{self, Ending, LastTokens, Scan};
use super::storage::Storage;
use crate::buffer::complete_batch::CompleteBatch;
use crate::buffer::memory::Memory;
use crate::buffer::slab::Slab;
use crate::buffer::ticket::TicketPool;
use crate::types::error::{Error, ErrorKind, Failure};

const JOURNAL_LEN_MIN: usize = 32 << 10;
/// A crash of the host may have lost the count of stamps and kept their marks. So the count skips
/// this many, and up to as many again at random.
const STAMPS_SKIPPED: u64 = 1 << 36;

/// How to open a buffer file.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    /// The size of its slab, if it is new or holds no record.
    pub buffer_memory: usize,
    /// The host's present run.
    pub boot: BootId,
    /// Random, so that nobody who writes records can know what a mark looks like.
    pub seed: u64,
    /// The capacity of its journal, for a test. It is otherwise a sixteenth of the slab.
    pub journal_len: Option<usize>,
    /// Says what is wrong with the journal's entries, if anything, before the file is changed.
    pub check_journal: fn(&[Vec<u8>]) -> Result<(), String>,
}

/// A buffer file that has been checked and marked as open. Dropping it closes it.
pub struct OpenFile {
    file: Arc<MappedFile>,
    map: Arc<MmapRaw>,
    journal: Journal,
    entries: Vec<Vec<u8>>,
    scan: Scan,
}

/// What a producer finds in its buffer file.
#[derive(Debug)]
pub(crate) struct Found {
    pub(crate) journal: Journal,
    /// The journal's entries, oldest first. After a crash of the host they may be stale or missing.
    pub(crate) entries: Vec<Vec<u8>>,
    /// In the order in which they are to be sent.
    pub(crate) runs: Vec<AdoptedRun>,
    pub(crate) last_tokens: LastTokens,
    pub(crate) ending: Ending,
    /// How many records are known to have been damaged by a crash of the host.
    pub(crate) lost_records: u64,
}

/// A batch of an earlier producer, with at least one accepted record. None of them is settled, its
/// pages are charged to no account, and it has no ticket.
#[derive(Debug)]
pub(crate) struct AdoptedRun {
    pub(crate) topic: Arc<str>,
    /// `None` if it is of the topic's holding ring.
    pub(crate) partition: Option<i32>,
    /// The number of the opening of the file in which it was written.
    pub(crate) session: u64,
    /// It has been through a crash of the host, so it may have been written and forgotten.
    pub(crate) is_suspect: bool,
    pub(crate) batch: CompleteBatch,
}

enum Problem {
    Unreadable(Unreadable),
    Failed(&'static str, io::Error),
    NoRoom(usize, io::Error),
}

impl From<Unreadable> for Problem {
    fn from(why: Unreadable) -> Self {
        Self::Unreadable(why)
    }
}

fn failed(to: &'static str) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::Failed(to, error)
}

impl OpenFile {
    /// Creates a buffer in an empty file, or recovers the one that is there.
    ///
    /// # Errors
    /// `Config` for a file that is not a buffer file, or is truncated, damaged or of a newer version.
    /// Its bytes are then as they were. `System` if the storage fails or has no room.
    pub fn open(storage: Box<dyn Storage>, opening: Opening) -> Result<Self, Error> {
        let (pages, page_len) = Slab::pages_of(opening.buffer_memory);
        let share = (pages * page_len / 16).clamp(JOURNAL_LEN_MIN, JOURNAL_LEN_MAX);
        let journal_len = opening.journal_len.unwrap_or(share);
        let wanted = Geometry { page_shift: page_len.ilog2(), pages, journal_len };
        Self::open_as(storage, wanted, opening)
    }

    pub(crate) fn open_as(
        storage: Box<dyn Storage>,
        wanted: Geometry,
        opening: Opening,
    ) -> Result<Self, Error> {
        let storage: Arc<dyn Storage> = storage.into();
        Self::try_open(&storage, wanted, opening).map_err(|problem| {
            let system = |what| Failure::new(ErrorKind::System, what);
            Error::from(match problem {
                Problem::Unreadable(why) => {
                    Failure::new(ErrorKind::Config, format!("the buffer file {storage} {why}"))
                }
                Problem::Failed(to, error) => {
                    system(format!("cannot {to} the buffer file {storage}: {error}"))
                        .with_source(error)
                }
                Problem::NoRoom(len, error) => {
                    let why = match error.kind() {
                        io::ErrorKind::Unsupported => {
                            "its file system cannot reserve room; put it on another".to_owned()
                        }
                        _ => format!("{error}; make room there, or lower buffer.memory"),
                    };
                    let what = format!("cannot allocate {len} bytes for the buffer file {storage}");
                    system(format!("{what}: {why}")).with_source(error)
                }
            })
        })
    }

    fn try_open(
        storage: &Arc<dyn Storage>,
        wanted: Geometry,
        Opening { boot, seed, check_journal, .. }: Opening,
    ) -> Result<Self, Problem> {
        if !wanted.is_valid() {
            return Err(Problem::NoRoom(
                wanted.pages << wanted.page_shift,
                io::ErrorKind::FileTooLarge.into(),
            ));
        }
        let found = read_status(&**storage, wanted, seed)?;
        // A copy of the file may have holes, which are filled only once it has passed the checks.
        let view = storage.view_if_sparse().map_err(failed("read"))?;
        let is_sparse = view.is_some();
        let mut map = view.map_or_else(|| storage.map(), Ok).map_err(failed("map"))?;
        // SAFETY: by the contract of `Storage`, nothing else writes to the file.
        let bytes = unsafe { whole(&map) };
        let mut scan = scan::scan(bytes, &found, boot)?;
        let entries = scan::journal_entries(&bytes[scan.journal.1.clone()]);
        let mut entries: Vec<_> = entries.map(<[u8]>::to_vec).collect();
        check_journal(&entries).map_err(Unreadable::Damaged)?;
        if is_sparse && found.state != State::Unsized {
            allocate(&**storage, found.geometry)?;
            map = storage.map().map_err(failed("map"))?;
        }

        let session = found.session + 1;
        let has_crashed = scan.ending == Ending::HostCrashed;
        let trusted_from = if has_crashed { session } else { found.trusted_from };
        let mut status = Status { state: State::Open, session, trusted_from, boot, ..found };
        let write = |status| write_status(&**storage, status).map_err(failed("write to"));
        if found.state != State::Unsized {
            let file = MappedFile::new(storage.clone(), map.clone(), status);
            // Damage is excused only until the status changes. And a file that says that it is closed
            // must not change.
            if has_crashed {
                forget_what_is_stale(&file, &mut scan, seed);
                tidy(&file, &scan);
                status = write(status)?;
            } else {
                status = write(status)?;
                tidy(&file, &scan);
            }
        }

        if found.state == State::Unsized || (scan.runs.is_empty() && found.geometry != wanted) {
            drop(map);
            if found.state != State::Unsized {
                storage.sync().map_err(failed("write to"))?;
                status = write(Status { state: State::Unsized, ..status })?;
            }
            lay_out(&**storage, wanted)?;
            status = write(Status { state: State::Open, geometry: wanted, ..status })?;
            map = storage.map().map_err(failed("map"))?;
            (scan.journal, entries) = ((0, 0..0), Vec::new());
        } else if found.geometry.slab().len() != wanted.slab().len() {
            let (kept, wanted) = (found.geometry.slab().len(), wanted.slab().len());
            tracing::warn!(
                "the buffer file {storage} holds records, so it keeps its buffer.memory={kept}; \
                 {wanted} takes effect when a producer next finds it empty"
            );
        }

        let file = Arc::new(MappedFile::new(storage.clone(), map.clone(), status));
        file.store(file.head_word(NEXT_STAMP_AT), scan.next_stamp);
        // SAFETY: by the contract of `Storage`, only this thread can write to the file, and it does
        // not while the slice lives.
        let written = &unsafe { whole(&map) }[scan.journal.1.clone()];
        let journal = Journal::new(file.clone(), scan.journal.0, written);
        Ok(Self { file, map, journal, entries, scan })
    }

    /// Makes the slab of its pages, in which the runs that it holds are complete batches.
    pub(crate) fn into_slab(self, tickets: &mut TicketPool) -> (Arc<Slab>, Found) {
        let Self { file, map, journal, entries, scan } = self;
        let Scan { ending, runs, lost_records, last_tokens, .. } = scan;
        let memory = Memory::part_of(map, file.geometry().slab());
        let slab = Arc::new(Slab::in_file(memory, file, tickets));
        let adopt = |run: scan::Run| AdoptedRun {
            // SAFETY: the scan found these runs in this file, and no other thread has the slab.
            batch: unsafe { slab.adopt(&run) },
            topic: run.topic,
            partition: Some(run.label.partition).filter(|number| *number >= 0),
            session: run.label.session,
            is_suspect: run.is_suspect,
        };
        let runs = runs.into_iter().map(adopt).collect();
        (slab, Found { journal, entries, runs, last_tokens, ending, lost_records })
    }
}

impl fmt::Debug for OpenFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenFile").field("file", &self.file).finish_non_exhaustive()
    }
}

/// Reads the header, after writing one if the file is empty.
fn read_status(storage: &dyn Storage, wanted: Geometry, seed: u64) -> Result<Status, Problem> {
    let len = storage.len().map_err(failed("read"))?;
    let head = &mut [0; HEAD_LEN][..len.min(HEAD_LEN as u64) as usize];
    storage.read_head(head).map_err(failed("read"))?;
    if let Some(status) = Status::of(head, len)? {
        return Ok(status);
    }
    let head = Status::first_head((seed >> 24) + 1);
    let problem = |error: io::Error| match error.kind() {
        io::ErrorKind::StorageFull => Problem::NoRoom(wanted.file_len(), error),
        _ => Problem::Failed("write to", error),
    };
    storage.write_head(0, &head).and_then(|()| storage.sync()).map_err(problem)?;
    Ok(Status::blank())
}

fn allocate(storage: &dyn Storage, geometry: Geometry) -> Result<(), Problem> {
    let len = geometry.file_len();
    storage.allocate(len as u64).map_err(|error| Problem::NoRoom(len, error))
}

/// Gives a file that is [unsized](State::Unsized) its length, an empty journal and empty tables.
fn lay_out(storage: &dyn Storage, geometry: Geometry) -> Result<(), Problem> {
    let shorten = || storage.truncate(storage.len()?.min(FIXED_LEN as u64));
    shorten()
        .and_then(|()| storage.write_head(JOURNAL_WORD_AT, &[0; 8]))
        .map_err(failed("resize"))?;
    // What a failed attempt has taken would leave the device full for everyone else.
    allocate(storage, geometry).inspect_err(|_| _ = shorten())?;
    storage.sync().map_err(failed("write to"))
}

/// Retires the runs that have nothing to send, and stores the last tokens, which may be known only
/// from runs that will soon be retired too.
fn tidy(file: &MappedFile, scan: &Scan) {
    for (number, token) in &scan.last_tokens.0 {
        file.set_token(file.cell(*number), *token);
    }
    scan.leftovers.iter().for_each(|page| file.retire(*page));
}

/// After a crash of the host, clears the last tokens and a torn journal, and skips stamps.
fn forget_what_is_stale(file: &MappedFile, scan: &mut Scan, seed: u64) {
    for cell in (0..=WRITERS).map(|number| file.cell(number)) {
        for word in [&cell[cell::INTENT], &cell[cell::HAS_TOKEN]] {
            if word.load() != 0 {
                file.store(word, 0);
            }
        }
    }
    if scan.journal.1.is_empty() {
        scan.journal = (0, 0..0);
        file.store(file.head_word(JOURNAL_WORD_AT), 0);
    }
    scan.next_stamp += STAMPS_SKIPPED + seed % STAMPS_SKIPPED;
    file.store(file.head_word(NEXT_STAMP_AT), scan.next_stamp);
}

/// # Safety
/// Nothing may write to the mapping while the slice lives.
unsafe fn whole(map: &MmapRaw) -> &[u8] {
    // SAFETY: by the contract of `Storage` the mapping is readable. The caller guarantees the rest.
    unsafe { std::slice::from_raw_parts(map.as_ptr(), map.len()) }
}
