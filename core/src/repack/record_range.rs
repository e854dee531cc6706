//! Some of a batch's records: a range of consecutive ones, except for its *holes*, which are the
//! records that were withdrawn or rejected.
//!
//! With a [`Selection`], the records are those that it selects, and "the batch" below means that.

use std::ops::Range;
use std::sync::Arc;

use crate::buffer::complete_batch::CompleteBatch;
use crate::buffer::selection::Selection;
use crate::encoding::record::Place;
use crate::protocol::batch::HEADER_LEN;
use crate::protocol::record::{self, Stored};
use crate::types::error::Error;
use crate::types::failed_record::FailedBatch;
use crate::types::outcome::{Verdict, Verdicts};

#[derive(Clone, Debug)]
pub(crate) struct RecordRange {
    pub(crate) batch: CompleteBatch,
    pub(crate) selection: Option<Arc<Selection>>,
    /// The indexes of the records in the batch, holes included.
    pub(crate) records: Range<u32>,
    /// The byte offsets of those records in the batch.
    bytes: Range<u32>,
    /// In the order of their indices, which are all in `records`.
    pub(crate) holes: Vec<Hole>,
}

/// A record that is not to be sent.
#[derive(Clone, Debug)]
pub(crate) struct Hole {
    pub(crate) index: u32,
    /// `None` if its writer withdrew it. It was then never accepted, and has no outcome.
    pub(crate) error: Option<Error>,
}

/// What some records take in a batch of their own. Their timestamp deltas are then from the first of
/// them, and may be longer than they were.
#[derive(Default)]
struct PackedLen {
    first_delta: Option<i64>,
    count: u32,
    len: usize,
}

impl PackedLen {
    fn add(&mut self, stored: &Stored<'_>) {
        let delta =
            stored.timestamp_delta - *self.first_delta.get_or_insert(stored.timestamp_delta);
        self.len += Place::new(self.count, delta, stored.body.len()).size();
        self.count += 1;
    }
}

impl RecordRange {
    /// All the records that were not withdrawn.
    pub(crate) fn of(batch: CompleteBatch) -> Self {
        let mut holes = Vec::new();
        if batch.has_withdrawn() {
            let withdrawn =
                (0..).zip(record::stored(batch.records())).filter(|(_, stored)| stored.withdrawn);
            holes.extend(withdrawn.map(|(index, _)| Hole { index, error: None }));
        }
        Self {
            records: 0..batch.count(),
            bytes: HEADER_LEN as u32..batch.len() as u32,
            batch,
            selection: None,
            holes,
        }
    }

    pub(crate) fn of_selection(batch: CompleteBatch, selection: Selection) -> Self {
        Self {
            records: 0..selection.count(),
            bytes: HEADER_LEN as u32..(HEADER_LEN + selection.len()) as u32,
            batch,
            selection: Some(Arc::new(selection)),
            holes: Vec::new(),
        }
    }

    /// How many records are to be sent.
    pub(crate) fn count(&self) -> u32 {
        (self.records.len() - self.holes.len()) as u32
    }

    /// Its approximate length as an uncompressed batch. Holes and padding are counted, and packing
    /// changes the records' deltas.
    pub(crate) fn len(&self) -> usize {
        HEADER_LEN + self.bytes.len()
    }

    /// No less than its length as it is sent, uncompressed. It reads the records of a part.
    pub(crate) fn len_bound(&self) -> usize {
        if self.is_whole_batch() {
            return self.len();
        }
        let mut packed = PackedLen::default();
        self.kept().for_each(|(_, stored)| packed.add(&stored));
        self.len().max(HEADER_LEN + packed.len)
    }

    /// Whether it is the slab's batch, byte for byte.
    pub(crate) fn is_whole_batch(&self) -> bool {
        self.count() == self.batch.count() && self.selection.is_none() && !self.batch.has_padding()
    }

    pub(crate) fn ends_batch(&self) -> bool {
        self.records.end == self.selection.as_deref().map_or(self.batch.count(), Selection::count)
    }

    /// The pages that the whole batch is charged for.
    pub(crate) fn pages(&self) -> usize {
        self.selection.as_deref().map_or_else(|| self.batch.pages(), Selection::pages)
    }

    /// A copy of those records of the whole batch that have failed.
    pub(crate) fn copy_failed(&self, verdicts: &Verdicts) -> FailedBatch {
        let selected = self.selection.as_ref().map(|selection| selection.copy(&self.batch));
        let records = selected.as_deref().unwrap_or(self.batch.records());
        let has_failed = |index| verdicts.of(index).0.is_err();
        FailedBatch::copy_of(records, self.batch.contents().base_timestamp, has_failed)
    }

    /// The records to be sent, each with its index in the batch.
    pub(crate) fn kept(&self) -> impl Iterator<Item = (u32, Stored<'_>)> {
        self.walk().filter_map(|(index, stored, is_hole)| (!is_hole).then_some((index, stored)))
    }

    /// The indexes of the same records, which are not read for that.
    pub(crate) fn kept_indexes(&self) -> impl Iterator<Item = u32> {
        let mut holes = self.holes.iter().peekable();
        self.records.clone().filter(move |index| holes.next_if(|it| it.index == *index).is_none())
    }

    /// The index that a record has in the slab's batch, whatever the selection.
    pub(crate) fn index_in_batch(&self, index: u32) -> u32 {
        self.selection.as_ref().map_or(index, |selection| selection.index_in_batch(index))
    }

    /// The index of the first selected record from that of `index_in_batch` on.
    pub(crate) fn index_from(&self, index_in_batch: u32) -> u32 {
        self.selection.as_ref().map_or(index_in_batch, |it| it.count_before(index_in_batch))
    }

    pub(crate) fn max_timestamp(&self) -> i64 {
        let deltas = self.kept().map(|(_, stored)| stored.timestamp_delta);
        self.batch.contents().base_timestamp + deltas.max().unwrap_or(0)
    }

    /// Splits off as many of the first records as fit `len_max`. The range must have two or
    /// more records to send, and each side gets at least one.
    pub(crate) fn split_front(&mut self, len_max: usize) -> Self {
        let (mut count, mut len, mut end) = (0, 0, self.records.start);
        let mut packed = PackedLen::default();
        for (index, stored, is_hole) in self.walk() {
            if !is_hole {
                packed.add(&stored);
            }
            let len_with_it = HEADER_LEN + packed.len.max(len + stored.size);
            if count == self.count() - 1 || (count > 0 && len_with_it > len_max) {
                break;
            }
            (count, len, end) = (count + u32::from(!is_hole), len + stored.size, index + 1);
        }
        self.split_at(end, len)
    }

    /// Splits off the records before the one at `index`, which must be neither its first nor beyond it.
    pub(crate) fn split_before(&mut self, index: u32) -> Self {
        let before = self.walk().take_while(|(at, ..)| *at < index);
        let len = before.map(|(_, stored, _)| stored.size).sum();
        self.split_at(index, len)
    }

    /// `len` is the length of the records before `end`.
    fn split_at(&mut self, end: u32, len: usize) -> Self {
        let front = Self {
            batch: self.batch.clone(),
            selection: self.selection.clone(),
            records: self.records.start..end,
            bytes: self.bytes.start..self.bytes.start + len as u32,
            holes: self.holes.extract_if(.., |hole| hole.index < end).collect(),
        };
        (self.records.start, self.bytes.start) = (end, front.bytes.end);
        front
    }

    /// Undoes [`split_front`](Self::split_front).
    pub(crate) fn rejoin(&mut self, front: Self) {
        (self.records.start, self.bytes.start) = (front.records.start, front.bytes.start);
        self.holes.splice(..0, front.holes);
    }

    /// Makes a hole of each record for which `error_of` has an error. It is called in order, with
    /// the record's index among those that were sent, which is how a broker names a record.
    pub(crate) fn drop_rejected(&mut self, mut error_of: impl FnMut(u32) -> Option<Error>) {
        let hole = |(place, (index, _))| Some(Hole { index, error: Some(error_of(place)?) });
        let new: Vec<Hole> = (0..).zip(self.kept()).filter_map(hole).collect();
        self.holes.extend(new);
        self.holes.sort_by_key(|hole| hole.index);
    }

    /// Adds `verdict` for the records that were sent, and its own error for each rejected record.
    pub(crate) fn add_verdict(&self, verdict: &Verdict, verdicts: &mut Verdicts) {
        let holes = self.holes.iter().map(|hole| (hole.index, hole.error.as_ref()));
        verdicts.add(self.records.clone(), holes, verdict);
    }

    /// Each record with its index in the batch, and whether it is a hole.
    fn walk(&self) -> impl Iterator<Item = (u32, Stored<'_>, bool)> {
        let mut consecutive = record::stored(match self.selection {
            None => &self.batch.bytes()[self.bytes.start as usize..self.bytes.end as usize],
            Some(_) => &[],
        });
        let mut holes = self.holes.iter().peekable();
        self.records.clone().map_while(move |index| {
            let stored = match &self.selection {
                None => consecutive.next()?,
                Some(selection) => selection.record(&self.batch, index)?,
            };
            Some((index, stored, holes.next_if(|hole| hole.index == index).is_some()))
        })
    }
}
