//! Finding what a buffer file holds. It only reads, and trusts no number that it has not checked.
//!
//! It reads the table of entries and the runs that are in use, and no other page. What it allocates
//! is in proportion to the runs that it has found.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::format::{
    self, BootId, COUNTER_MAX, FIXED_LEN, FULL_TAG_LEN, Geometry, JOURNAL_WORD_AT, Label, MARK_LEN,
    Mark, NEXT_STAMP_AT, RECORD_LEN_MIN, State, Status, Unreadable, WRITERS, cell, entry, u64_at,
};
use crate::protocol::batch::{HEADER_LEN, crc32c};
use crate::protocol::metadata::TOPIC_PARTITIONS_MAX;
use crate::protocol::record::{self, PADDED, Stored, WITHDRAWN};
use crate::protocol::varint;
use crate::types::outcome::RecordInfo;

/// How the last producer that had the file open came to an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// There has been none.
    New,
    /// It closed the file.
    Closed,
    /// Its process died, and the host has run ever since. All that it wrote is there.
    ProcessDied,
    /// The host has restarted, or is another, and the file was not closed. It may be torn or stale.
    HostCrashed,
}

/// The tokens of the last records that were accepted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LastTokens(pub(super) BTreeMap<usize, u64>);

impl LastTokens {
    /// The token of the last record that had one. If sends overlapped, it is that of one of the last.
    pub fn last(&self) -> Option<u64> {
        self.0.get(&WRITERS).copied()
    }

    /// The same among the tokens that have this top byte.
    pub fn of_writer(&self, top_byte: u8) -> Option<u64> {
        self.0.get(&format::writer_of(u64::from(top_byte) << 56)).copied()
    }
}

#[derive(Debug)]
pub(super) struct Scan {
    pub(super) ending: Ending,
    /// Those that have an accepted record, in the order in which they are to be sent.
    pub(super) runs: Vec<Run>,
    /// The first pages of the other runs, and of those that a crash of the host has damaged.
    pub(super) leftovers: Vec<usize>,
    pub(super) lost_records: u64,
    pub(super) last_tokens: LastTokens,
    /// The half of the journal that counts, and the bytes of its entries.
    pub(super) journal: (usize, Range<usize>),
    /// It is above the stamp of every run.
    pub(super) next_stamp: u64,
}

/// A run whose records have been checked.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) label: Label,
    pub(crate) topic: Arc<str>,
    pub(crate) pages: Range<usize>,
    pub(crate) base_timestamp: i64,
    pub(crate) has_checksum: bool,
    pub(crate) is_suspect: bool,
    pub(crate) tally: Tally,
}

/// What the marked records of a run add up to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tally {
    /// The records up to the last that has a mark, and the batch's length with them.
    pub(crate) count: u32,
    pub(crate) len: usize,
    /// How many have a mark and were not withdrawn.
    pub(crate) accepted: u32,
    pub(crate) max_timestamp: i64,
    pub(crate) has_padding: bool,
    /// The indexes and the bytes of each row of records that were never finished.
    pub(crate) gaps: Vec<(Range<u32>, Range<usize>)>,
}

/// `file` has the length that [`Status::of`] has accepted.
pub(super) fn scan(file: &[u8], status: &Status, boot: BootId) -> Result<Scan, Unreadable> {
    let ending = match status.state {
        State::Unsized if status.session == 0 => Ending::New,
        State::Unsized | State::Closed => Ending::Closed,
        State::Open if status.boot == boot && boot != BootId::default() => Ending::ProcessDied,
        State::Open => Ending::HostCrashed,
    };
    let mut scan = Scan::empty(ending);
    if status.state == State::Closed
        && status.geometry.closing_checksum(file) != status.closing_checksum
    {
        return Err(Unreadable::damaged("its tables have changed since it was closed"));
    }
    scan.next_stamp = u64_at(file, NEXT_STAMP_AT).max(1);
    if scan.next_stamp >= COUNTER_MAX {
        return Err(Unreadable::damaged("its next stamp is out of range"));
    }
    if status.state != State::Unsized {
        match journal(file, status.geometry) {
            Some(journal) => scan.journal = journal,
            None if ending == Ending::HostCrashed => {}
            None => return Err(Unreadable::damaged("its journal does not match its checksum")),
        }
        scan.find_runs(file, status)?;
    }
    // After a crash of the host, records may be missing both before and after any token.
    if ending != Ending::HostCrashed && file.len() >= FIXED_LEN {
        scan.last_tokens = last_tokens(file, status.geometry, &scan.runs);
    }
    Ok(scan)
}

impl Scan {
    pub(super) fn empty(ending: Ending) -> Self {
        Self {
            ending,
            runs: Vec::new(),
            leftovers: Vec::new(),
            lost_records: 0,
            last_tokens: LastTokens::default(),
            journal: (0, 0..0),
            next_stamp: 1,
        }
    }

    fn find_runs(&mut self, file: &[u8], status: &Status) -> Result<(), Unreadable> {
        let (geometry, has_crashed) = (status.geometry, self.ending == Ending::HostCrashed);
        let entries_at = geometry.entries().start;
        let entry_of = |page| words::<{ entry::WORDS }>(file, format::entry_at(entries_at, page));
        let stamp_of = |page: &usize| u64_at(file, format::entry_at(entries_at, *page));
        let mut pages: Vec<usize> = (0..geometry.pages).filter(|it| stamp_of(it) != 0).collect();
        // Of two runs that overlap after a crash of the host, the older one's pages were reused.
        pages.sort_by_key(|page| std::cmp::Reverse(stamp_of(page)));
        let (mut taken, mut newer_stamp) = (BTreeMap::new(), COUNTER_MAX);
        for page in pages {
            let entry = entry_of(page);
            let mut lost = entry[entry::EXTENT] >> 32 & 0xffff;
            let run = read_entry(file, status, page, &entry).and_then(|mut run| {
                let before = taken.range(..run.pages.end).next_back();
                if run.label.stamp >= newer_stamp || before.is_some_and(|(_, end)| *end > page) {
                    return Err("collides with another");
                }
                taken.insert(page, run.pages.end);
                newer_stamp = run.label.stamp;
                self.next_stamp = self.next_stamp.max(newer_stamp + 1);
                run.is_suspect |= has_crashed;
                if has_crashed && !run.has_checksum {
                    lost = run.marks(run.bytes(file, geometry)).count() as u64;
                    return Err("has no checksum");
                }
                run.tally = run.check(run.bytes(file, geometry), &entry)?;
                Ok(run)
            });
            match run {
                Ok(run) if run.tally.accepted > 0 => self.runs.push(run),
                Ok(_) => self.leftovers.push(page),
                Err(_) if has_crashed => {
                    self.leftovers.push(page);
                    self.lost_records += lost;
                }
                Err(how) => {
                    return Err(Unreadable::damaged(format!("the batch at page {page} {how}")));
                }
            }
        }
        // A session's held records go ahead of all that it appended to the topic's partitions.
        self.runs.sort_by_key(|run| (run.label.session, run.label.partition >= 0, run.label.stamp));
        Ok(())
    }
}

fn read_entry(
    file: &[u8],
    status: &Status,
    page: usize,
    entry: &[u64; entry::WORDS],
) -> Result<Run, &'static str> {
    let label = Label::decode(entry);
    let name = &file[status.geometry.name(page, label.name_len.into())];
    let has_checksum = entry[entry::CHECKSUM] >> 32 == entry::HAS_CHECKSUM >> 32;
    let pages = if entry[entry::CUT] == 0 { label.pages.into() } else { entry[entry::CUT] };
    let is_sound = entry.starts_with(&label.encode(crc32c(name)))
        && is_topic_name(name)
        && (-1..TOPIC_PARTITIONS_MAX as i32).contains(&label.partition)
        && [MARK_LEN, FULL_TAG_LEN].contains(&label.tag_len.into())
        && label.session <= status.session
        && (1..=label.pages.into()).contains(&pages)
        && label.pages as usize <= status.geometry.pages - page
        && (has_checksum || entry[entry::CHECKSUM] | entry[entry::CUT] == 0);
    let run = || Run {
        label,
        topic: String::from_utf8_lossy(name).into(),
        pages: page..page + pages as usize,
        base_timestamp: entry[entry::BASE_TIMESTAMP].cast_signed(),
        has_checksum,
        is_suspect: label.session < status.trusted_from,
        tally: Tally::default(),
    };
    is_sound.then(run).ok_or("has an entry that is out of range or does not match its checksum")
}

fn is_topic_name(name: &[u8]) -> bool {
    let is_legal = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    (1..=249).contains(&name.len()) && name.iter().all(is_legal) && !matches!(name, b"." | b"..")
}

impl Run {
    pub(super) fn bytes<'a>(&self, file: &'a [u8], geometry: Geometry) -> &'a [u8] {
        let shift = geometry.page_shift;
        &file[geometry.slab()][self.pages.start << shift..self.pages.end << shift]
    }

    /// The index and the tag of each record that has a mark, among the first 65,535.
    fn marks<'a>(&self, bytes: &'a [u8]) -> impl Iterator<Item = (u32, &'a [u8])> + use<'a> {
        let stamp = self.label.stamp;
        let tags = (0..u16::MAX.into()).zip(bytes.rchunks_exact(self.label.tag_len.into()));
        tags.filter(move |(_, tag)| Mark::of(tag).has_stamp(stamp))
    }

    /// The same for a run that has been checked, with each record.
    pub(super) fn records<'a>(
        &self,
        bytes: &'a [u8],
    ) -> impl Iterator<Item = (u32, &'a [u8], Stored<'a>)> + use<'a, '_> {
        let marks = self.marks(bytes).take_while(|(index, _)| *index < self.tally.count);
        marks.filter(|(index, _)| !self.is_in_gap(*index)).filter_map(|(index, tag)| {
            Some((index, tag, record::stored(bytes.get(Mark::of(tag).offset()..)?).next()?))
        })
    }

    fn is_in_gap(&self, index: u32) -> bool {
        let gaps = &self.tally.gaps;
        let next = gaps.get(gaps.partition_point(|(indexes, _)| indexes.end <= index));
        next.is_some_and(|(indexes, _)| indexes.contains(&index))
    }

    fn check(&self, bytes: &[u8], entry: &[u64; entry::WORDS]) -> Result<Tally, &'static str> {
        const MALFORMED: &str = "has a malformed record";
        if !self.has_checksum {
            return self.tally(bytes, u32::MAX).ok_or(MALFORMED);
        }
        let extent = entry[entry::EXTENT];
        let (len, count) = (extent as u32 as usize, (extent >> 32) as u32);
        let checksum = || {
            let tags_len =
                usize::from(u16::try_from(count).ok()?) * usize::from(self.label.tag_len);
            let (front, tags) = bytes.split_at(bytes.len().checked_sub(tags_len)?);
            let records = front.get(HEADER_LEN..len)?;
            Some(format::run_checksum(self.base_timestamp, extent, records, tags))
        };
        if checksum() != Some(entry[entry::CHECKSUM] as u32) {
            return Err("does not match its checksum");
        }
        let is_whole = |it: &Tally| (it.count, it.len) == (count, len) && it.gaps.is_empty();
        self.tally(bytes, count).filter(is_whole).ok_or(MALFORMED)
    }

    /// Follows the marks of the first `count_max` records, or gives `None` if one is malformed.
    fn tally(&self, bytes: &[u8], count_max: u32) -> Option<Tally> {
        let mut tally = Tally { len: HEADER_LEN, ..Tally::default() };
        let tags =
            (0..count_max.min(u16::MAX.into())).zip(bytes.rchunks_exact(self.label.tag_len.into()));
        for (index, tag) in tags {
            let tag_at = bytes.len() - (index as usize + 1) * tag.len();
            let earliest = tally.len + (index - tally.count) as usize * RECORD_LEN_MIN;
            if earliest + RECORD_LEN_MIN > tag_at {
                break;
            }
            // Without a mark, these bytes are whatever the page held before.
            let (mark, offset) = (Mark::of(tag), Mark::of(tag).offset());
            if !mark.has_stamp(self.label.stamp) || !(earliest..tag_at).contains(&offset) {
                continue;
            }
            if index > tally.count {
                tally.gaps.push((tally.count..index, tally.len..offset));
            } else if offset != tally.len {
                return None;
            }
            let stored = record::stored(&bytes[offset..tag_at]).next()?;
            let timestamp = timestamp_of(&stored, self.base_timestamp)?;
            let mut after_len = &bytes[offset..];
            varint::take(&mut after_len)?;
            match after_len[0] {
                WITHDRAWN if format::token_in(tag).is_none() => {}
                0 | PADDED if self.label.partition < 0 || stored.offset_delta == index.into() => {
                    info_of(&stored, self.base_timestamp)?;
                    tally.accepted += 1;
                    tally.has_padding |= stored.padding > 0;
                    tally.max_timestamp = tally.max_timestamp.max(timestamp);
                }
                _ => return None,
            }
            (tally.count, tally.len) = (index + 1, offset + stored.size);
        }
        i32::try_from(tally.len).is_ok().then_some(tally)
    }
}

fn timestamp_of(stored: &Stored<'_>, base_timestamp: i64) -> Option<i64> {
    base_timestamp.checked_add(stored.timestamp_delta).filter(|it| *it >= 0 && base_timestamp >= 0)
}

/// What an outcome says of the record, or `None` if the record is malformed.
pub(crate) fn info_of(stored: &Stored<'_>, base_timestamp: i64) -> Option<RecordInfo> {
    fn skip_field(body: &mut &[u8]) -> Option<i32> {
        let len = i32::try_from(varint::take(body)?).ok().filter(|len| *len >= -1)?;
        body.split_off(..len.max(0) as usize).map(|_| len)
    }
    let body = &mut { stored.body };
    let (key_len, value_len) = (skip_field(body)?, skip_field(body)?);
    for _ in 0..u64::try_from(varint::take(body)?).ok()? {
        skip_field(body).filter(|name_len| *name_len >= 0)?;
        skip_field(body)?;
    }
    let timestamp = timestamp_of(stored, base_timestamp)?;
    body.is_empty().then_some(RecordInfo { timestamp, key_len, value_len })
}

fn journal(file: &[u8], geometry: Geometry) -> Option<(usize, Range<usize>)> {
    let word = u64_at(file, JOURNAL_WORD_AT);
    let (half, len) = ((word >> 63) as usize, (word << 1 >> 33) as usize);
    let room = geometry.journal_half(half);
    let bytes = file[room.clone()].get(..len)?;
    let framed_len: usize = journal_entries(bytes).map(|entry| 4 + entry.len()).sum();
    (crc32c(bytes) == word as u32 && framed_len == len)
        .then_some((half, room.start..room.start + len))
}

pub(super) fn journal_entries(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?);
        bytes.split_off(..len as usize)
    })
}

/// A cell's intent counts if it leads to a record with a token, and otherwise its token does (rule 3).
fn last_tokens(file: &[u8], geometry: Geometry, runs: &[Run]) -> LastTokens {
    let runs: BTreeMap<usize, &Run> = runs.iter().map(|run| (run.pages.start, run)).collect();
    let intended = |intent: u64| {
        let (page, index) = (usize::from(intent as u16), (intent >> 16) as u16);
        let run = runs.get(&page)?;
        let is_marked = format::intent(page, index, run.label.stamp) == intent
            && u32::from(index) < run.tally.count
            && !run.is_in_gap(index.into());
        let mut tags = run.bytes(file, geometry).rchunks_exact(run.label.tag_len.into());
        format::token_in(tags.nth(index.into()).filter(|_| is_marked)?)
    };
    let last_in = |number: usize| {
        let cell = words::<{ cell::WORDS }>(file, format::cell_at(number));
        let is_own = |token: &u64| number == WRITERS || format::writer_of(*token) == number;
        let stored = (cell[cell::HAS_TOKEN] != 0).then_some(cell[cell::TOKEN]);
        Some((number, intended(cell[cell::INTENT]).filter(is_own).or(stored)?))
    };
    LastTokens((0..=WRITERS).filter_map(last_in).collect())
}

fn words<const N: usize>(file: &[u8], at: usize) -> [u64; N] {
    std::array::from_fn(|index| u64_at(file, at + 8 * index))
}
