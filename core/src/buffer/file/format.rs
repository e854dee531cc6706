//! The layout of a buffer file, as `docs/buffer-format.md` gives it. Every number is little-endian.
//!
//! Every later release must read what this one writes. A change to any constant or encoding here
//! needs a new [`VERSION`], and a reader for the old one.

use std::fmt;
use std::ops::Range;

use crc_fast::{CrcAlgorithm, Digest};

use crate::buffer::delivery_tag;
use crate::buffer::slab::PAGES_MAX;
use crate::protocol::batch::crc32c;

const MAGIC: [u8; 8] = *b"\x89KURING\n";
pub(super) const VERSION: u32 = 1;

/// The header is one sector, which a disk writes whole or not at all.
pub(super) const HEAD_LEN: usize = 512;
pub(super) const GENERATION_AT: usize = 16;
const STATUS_AT: usize = 128;
const STATUS_LEN: usize = 128;
pub(super) const JOURNAL_WORD_AT: usize = 384;
pub(super) const NEXT_STAMP_AT: usize = 448;

// Loom follows each byte and word, so its files are smaller.
const ALIGNMENT: usize = if cfg!(loom) { 64 } else { 4096 };
const PAGE_SHIFT_MIN: u32 = if cfg!(loom) { 7 } else { 11 };
/// There is a cell for each top byte of a token, and then one for all tokens.
pub(super) const WRITERS: usize = if cfg!(loom) { 1 } else { 256 };
const CELL_LEN: usize = 64;
/// What lies before this does not move when the file is resized.
pub(super) const FIXED_LEN: usize =
    (HEAD_LEN + (WRITERS + 1) * CELL_LEN).next_multiple_of(ALIGNMENT);

const ENTRY_LEN: usize = 64;
const NAME_SLOT_LEN: usize = if cfg!(loom) { 8 } else { 256 };
pub(super) const JOURNAL_LEN_MAX: usize = 1 << 30;
/// No session or stamp gets this far, so adding to one that was read cannot overflow.
pub(super) const COUNTER_MAX: u64 = 1 << 62;

/// The words of a token cell.
pub(super) mod cell {
    /// Where the mark of the latest record to be begun is, or will be.
    pub(crate) const INTENT: usize = 0;
    pub(crate) const TOKEN: usize = 1;
    pub(crate) const HAS_TOKEN: usize = 2;
    pub(crate) const WORDS: usize = 3;
}

/// The words of a run's entry.
pub(super) mod entry {
    /// Zero if no run starts at the page.
    pub(crate) const STAMP: usize = 0;
    pub(crate) const SESSION: usize = 1;
    /// The partition, the length of the topic's name and the length of a tag.
    pub(crate) const STREAM: usize = 2;
    /// The pages that the run opened with, and the checksum of the label.
    pub(crate) const PAGES: usize = 3;
    /// The pages that it has been cut to, or zero.
    pub(crate) const CUT: usize = 4;
    pub(crate) const BASE_TIMESTAMP: usize = 5;
    /// The batch's length and its count of records. It is valid only with a checksum.
    pub(crate) const EXTENT: usize = 6;
    /// The checksum, with [`HAS_CHECKSUM`], or zero.
    pub(crate) const CHECKSUM: usize = 7;
    pub(crate) const WORDS: usize = 8;

    pub(crate) const HAS_CHECKSUM: u64 = 1 << 32;
}

/// The tag of a record in a run that has no tokens or callbacks is only its mark.
pub(crate) const MARK_LEN: usize = 8;
/// It is a [delivery tag](delivery_tag) with a mark in the place of its kind.
pub(crate) const FULL_TAG_LEN: usize = 32;
/// A record has a length, attributes, two deltas, a key, a value and a count of headers.
pub(crate) const RECORD_LEN_MIN: usize = 7;

/// What tells one run of the host from another. All zeros means that it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BootId(pub [u8; 16]);

/// Why a file cannot be read as a buffer file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// It does not begin as a buffer file does.
    Foreign,
    /// It has this version of the format.
    Newer(u32),
    /// It is shorter than its header says.
    Truncated {
        /// The bytes that it has.
        len: u64,
        /// The bytes that it should have.
        expected: u64,
    },
    /// This part of it has changed in a way that no crash explains.
    Damaged(String),
}

impl Unreadable {
    pub(super) fn damaged(what: impl Into<String>) -> Self {
        Self::Damaged(what.into())
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const START_ANEW: &str = "move it away to start with an empty buffer";
        match self {
            Self::Foreign => f.write_str("is not a kuring buffer file; give another path"),
            Self::Newer(version) => write!(
                f,
                "has format version {version}, and this release reads only up to {VERSION}; open \
                 it with the newer release of kuring that wrote it"
            ),
            Self::Truncated { len, expected } => {
                write!(f, "is truncated: it has {len} of its {expected} bytes; {START_ANEW}")
            }
            Self::Damaged(what) => write!(f, "is damaged: {what}; {START_ANEW}"),
        }
    }
}

impl std::error::Error for Unreadable {}

/// The sizes from which the place of everything follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub(crate) page_shift: u32,
    pub(crate) pages: usize,
    /// The length of each half of the journal.
    pub(crate) journal_len: usize,
}

impl Geometry {
    pub(super) fn is_valid(self) -> bool {
        (PAGE_SHIFT_MIN..=46).contains(&self.page_shift)
            && (1..=PAGES_MAX).contains(&self.pages)
            && self.journal_len <= JOURNAL_LEN_MAX
            && isize::try_from(((self.pages as u64) << self.page_shift) + (1 << 32)).is_ok()
    }

    pub(super) fn journal_half(self, half: usize) -> Range<usize> {
        let start = FIXED_LEN + half * self.journal_len;
        start..start + self.journal_len
    }

    pub(super) fn entries(self) -> Range<usize> {
        aligned_after(self.journal_half(1), self.pages * ENTRY_LEN)
    }

    pub(super) fn names(self) -> Range<usize> {
        aligned_after(self.entries(), self.pages * NAME_SLOT_LEN)
    }

    pub(crate) fn slab(self) -> Range<usize> {
        aligned_after(self.names(), self.pages << self.page_shift)
    }

    pub(super) fn file_len(self) -> usize {
        self.slab().end
    }

    pub(super) fn name(self, page: usize, len: usize) -> Range<usize> {
        let start = self.names().start + page * NAME_SLOT_LEN;
        start..start + len.min(NAME_SLOT_LEN)
    }

    /// The checksum of all that a clean close leaves and that has no checksum of its own.
    pub(super) fn closing_checksum(self, file: &[u8]) -> u32 {
        checksum(&[&file[JOURNAL_WORD_AT..FIXED_LEN], &file[self.entries()]])
    }
}

fn aligned_after(before: Range<usize>, len: usize) -> Range<usize> {
    let start = before.end.next_multiple_of(ALIGNMENT);
    start..start + len
}

#[inline(always)]
pub(super) fn entry_at(entries_at: usize, page: usize) -> usize {
    entries_at + page * ENTRY_LEN
}

#[inline(always)]
pub(super) fn cell_at(cell: usize) -> usize {
    HEAD_LEN + cell * CELL_LEN
}

#[inline(always)]
pub(super) fn writer_of(token: u64) -> usize {
    (token >> 56) as usize % WRITERS
}

#[inline(always)]
pub(super) fn intent(page: usize, index: u16, stamp: u64) -> u64 {
    page as u64 | u64::from(index) << 16 | stamp << 32
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// It is being created or resized. It has no run, and may have any length.
    Unsized = 1,
    Open = 2,
    Closed = 3,
}

/// The part of the header that changes. There are two copies, and the generation says which counts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Status {
    pub(super) generation: u32,
    pub(super) state: State,
    pub(super) geometry: Geometry,
    /// How many times the file has been opened.
    pub(super) session: u64,
    /// The runs of the sessions before this one have been through a crash of the host.
    pub(super) trusted_from: u64,
    pub(super) boot: BootId,
    pub(super) closing_checksum: u32,
}

impl Status {
    pub(super) fn blank() -> Self {
        Self {
            generation: 0,
            state: State::Unsized,
            geometry: Geometry::default(),
            session: 0,
            trusted_from: 0,
            boot: BootId::default(),
            closing_checksum: 0,
        }
    }

    /// The header of a new file.
    pub(super) fn first_head(first_stamp: u64) -> [u8; HEAD_LEN] {
        let mut head = [0; HEAD_LEN];
        put(&mut head, 0, MAGIC);
        put(&mut head, 8, with_complement(VERSION));
        put(&mut head, GENERATION_AT, with_complement(0));
        put(&mut head, STATUS_AT, Self::blank().encode());
        put(&mut head, NEXT_STAMP_AT, first_stamp.to_le_bytes());
        head
    }

    /// Reads the first [`HEAD_LEN`] bytes, or fewer, of a file of `len` bytes. `None` means that
    /// nothing has been written to it yet.
    pub(super) fn of(head: &[u8], len: u64) -> Result<Option<Self>, Unreadable> {
        // After a crash of the host, a file may have the length of its first write and not the bytes.
        if len == 0 || (len == HEAD_LEN as u64 && head.iter().all(|byte| *byte == 0)) {
            return Ok(None);
        }
        if !MAGIC.starts_with(&head[..head.len().min(MAGIC.len())]) {
            return Err(Unreadable::Foreign);
        }
        let bad_header = || Unreadable::damaged("its header does not match its checksum");
        match (head.len() >= 16).then(|| (u32_at(head, 8), !u32_at(head, 12))) {
            None | Some((VERSION, VERSION)) => {}
            Some((version, again)) if version == again && version > VERSION => {
                return Err(Unreadable::Newer(version));
            }
            Some(_) => return Err(bad_header()),
        }
        if head.len() < HEAD_LEN {
            return Err(Unreadable::Truncated { len, expected: HEAD_LEN as u64 });
        }
        let generation = u32_at(head, GENERATION_AT);
        let status = Self::decode(&field(head, Self::place(generation)))
            .filter(|status| field(head, GENERATION_AT) == with_complement(status.generation))
            .ok_or_else(bad_header)?;
        if status.state == State::Unsized {
            return Ok(Some(status));
        }
        match status.geometry.file_len() as u64 {
            expected if len < expected => Err(Unreadable::Truncated { len, expected }),
            expected if len > expected => Err(Unreadable::damaged(format!(
                "it has {len} bytes, and was made with {expected}"
            ))),
            _ => Ok(Some(status)),
        }
    }

    pub(super) fn place(generation: u32) -> usize {
        STATUS_AT + (generation % 2) as usize * STATUS_LEN
    }

    pub(super) fn encode(&self) -> [u8; STATUS_LEN] {
        let mut bytes = [0; STATUS_LEN];
        put(&mut bytes, 0, self.generation.to_le_bytes());
        put(&mut bytes, 4, (self.state as u32).to_le_bytes());
        put(&mut bytes, 12, self.geometry.page_shift.to_le_bytes());
        put(&mut bytes, 16, (self.geometry.pages as u32).to_le_bytes());
        put(&mut bytes, 20, (self.geometry.journal_len as u32).to_le_bytes());
        put(&mut bytes, 24, self.session.to_le_bytes());
        put(&mut bytes, 32, self.trusted_from.to_le_bytes());
        put(&mut bytes, 40, self.boot.0);
        put(&mut bytes, 56, self.closing_checksum.to_le_bytes());
        let checksum = crc32c(&bytes[..STATUS_LEN - 4]);
        put(&mut bytes, STATUS_LEN - 4, checksum.to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8; STATUS_LEN]) -> Option<Self> {
        let states = [State::Unsized, State::Open, State::Closed];
        let status = Self {
            generation: u32_at(bytes, 0),
            state: states.into_iter().find(|state| *state as u32 == u32_at(bytes, 4))?,
            geometry: Geometry {
                page_shift: u32_at(bytes, 12),
                pages: u32_at(bytes, 16) as usize,
                journal_len: u32_at(bytes, 20) as usize,
            },
            session: u64_at(bytes, 24),
            trusted_from: u64_at(bytes, 32),
            boot: BootId(field(bytes, 40)),
            closing_checksum: u32_at(bytes, 56),
        };
        let is_sound = crc32c(&bytes[..STATUS_LEN - 4]) == u32_at(bytes, STATUS_LEN - 4)
            && (status.state == State::Unsized || status.geometry.is_valid())
            && status.session < COUNTER_MAX
            && status.trusted_from <= status.session;
        is_sound.then_some(status)
    }
}

/// A number that no checksum covers is followed by its complement, so that damage to it shows.
pub(super) fn with_complement(number: u32) -> [u8; 8] {
    (u64::from(number) | u64::from(!number) << 32).to_le_bytes()
}

/// The part of an entry that is written when its run opens, and never changes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    pub(crate) stamp: u64,
    pub(crate) session: u64,
    /// -1 for a holding ring.
    pub(crate) partition: i32,
    pub(crate) name_len: u8,
    pub(crate) tag_len: u8,
    pub(crate) pages: u32,
}

impl Label {
    /// The first four words of the entry, for a topic whose name has this checksum.
    pub(super) fn encode(&self, name_checksum: u32) -> [u64; 4] {
        let stream = u64::from(self.partition.cast_unsigned())
            | u64::from(self.name_len) << 32
            | u64::from(self.tag_len) << 40;
        let words = [self.stamp, self.session, stream, self.pages.into()];
        let checksum = crc32c(&words.map(u64::to_le_bytes).as_flattened()[..28]) ^ name_checksum;
        [self.stamp, self.session, stream, u64::from(self.pages) | u64::from(checksum) << 32]
    }

    /// It is sound only if it encodes to the same words again.
    pub(super) fn decode(words: &[u64; entry::WORDS]) -> Self {
        let stream = words[entry::STREAM];
        Self {
            stamp: words[entry::STAMP],
            session: words[entry::SESSION],
            partition: stream as i32,
            name_len: (stream >> 32) as u8,
            tag_len: (stream >> 40) as u8,
            pages: words[entry::PAGES] as u32,
        }
    }
}

/// `| the stamp's low bits: 40 | the record's offset in its run: 23 | has a token: 1 |`
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark(pub(crate) u64);

impl Mark {
    #[inline(always)]
    pub(crate) fn new(stamp: u64, offset: usize, has_token: bool) -> Self {
        Self(stamp << 24 | (offset as u64) << 1 | u64::from(has_token))
    }

    /// The mark at the end of a tag of either length.
    #[inline(always)]
    pub(crate) fn of(tag: &[u8]) -> Self {
        Self(u64_at(tag, tag.len() - MARK_LEN))
    }

    pub(super) fn has_stamp(self, stamp: u64) -> bool {
        (self.0 ^ stamp << 24) >> 24 == 0
    }

    pub(crate) fn offset(self) -> usize {
        (self.0 % (1 << 24)) as usize >> 1
    }
}

/// The token in a tag of either length.
pub(super) fn token_in(tag: &[u8]) -> Option<u64> {
    delivery_tag::token(tag.first_chunk()?)
}

pub(crate) fn extent(len: usize, count: u32) -> u64 {
    len as u64 | u64::from(count) << 32
}

pub(crate) fn run_checksum(base_timestamp: i64, extent: u64, records: &[u8], tags: &[u8]) -> u32 {
    let words = [base_timestamp.to_le_bytes(), extent.to_le_bytes()];
    checksum(&[words.as_flattened(), records, tags])
}

/// `| which half: 1 | its length: 31 | its checksum: 32 |`
pub(super) fn journal_word(half: usize, len: usize, checksum: u32) -> u64 {
    (half as u64) << 63 | (len as u64) << 32 | u64::from(checksum)
}

pub(super) fn new_digest() -> Digest {
    Digest::new(CrcAlgorithm::Crc32Iscsi)
}

fn checksum(pieces: &[&[u8]]) -> u32 {
    let mut digest = new_digest();
    pieces.iter().for_each(|piece| digest.update(piece));
    digest.finalize() as u32
}

#[inline(always)]
pub(super) fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(field(bytes, at))
}

#[inline(always)]
fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(field(bytes, at))
}

#[inline(always)]
fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    let mut field = [0; N];
    field.copy_from_slice(&bytes[at..at + N]);
    field
}

#[inline(always)]
fn put<const N: usize>(bytes: &mut [u8], at: usize, field: [u8; N]) {
    bytes[at..at + N].copy_from_slice(&field);
}
