//! Some records of a complete batch, which count as a batch of their own.
//!
//! A batch that was written before its topic's partitions were known has records for many of them.
//! Each partition gets a selection, and the records stay where they are. A selection numbers its
//! records from 0, and every index that is given to it or by it is in that numbering.

use super::complete_batch::CompleteBatch;
use crate::encoding::record::Place;
use crate::protocol::record::{self, Stored};
use crate::types::outcome::RecordInfo;

#[derive(Debug, Default)]
pub(crate) struct Selection {
    records: Vec<Selected>,
    /// The timestamp delta of its first record.
    first_delta: i64,
    /// The length of its records once they are packed.
    len: usize,
    /// Its share of the batch's pages, which is what its partition is charged.
    pages: usize,
}

#[derive(Clone, Copy, Debug)]
struct Selected {
    /// The record's index in the batch, and its offset in the batch's records.
    index: u32,
    at: u32,
}

impl Selection {
    /// Adds the batch's record number `index`, which starts `at` this offset in its records.
    pub(crate) fn push(&mut self, index: u32, at: usize, stored: &Stored<'_>) {
        if self.records.is_empty() {
            self.first_delta = stored.timestamp_delta;
        }
        self.len += self.packed_size(self.count(), stored);
        self.records.push(Selected { index, at: at as u32 });
    }

    /// Ends the adding of records.
    pub(crate) fn charged_for(mut self, pages: usize) -> Self {
        self.records.shrink_to_fit();
        Self { pages, ..self }
    }

    pub(crate) fn count(&self) -> u32 {
        self.records.len() as u32
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn pages(&self) -> usize {
        self.pages
    }

    /// The index that its record number `index` has in the batch.
    pub(crate) fn index_in_batch(&self, index: u32) -> u32 {
        self.records[index as usize].index
    }

    /// How many of its records come before the batch's record of this index.
    pub(crate) fn count_before(&self, index_in_batch: u32) -> u32 {
        self.records.partition_point(|selected| selected.index < index_in_batch) as u32
    }

    /// One record, with the size that it has once the selection is packed.
    pub(crate) fn record<'a>(&self, batch: &'a CompleteBatch, index: u32) -> Option<Stored<'a>> {
        let at = self.records.get(index as usize)?.at as usize;
        let stored = record::stored(&batch.records()[at..]).next()?;
        Some(Stored { size: self.packed_size(index, &stored), ..stored })
    }

    /// Its records as they are stored, one after another.
    pub(crate) fn copy(&self, batch: &CompleteBatch) -> Vec<u8> {
        let bytes_of = |selected: &Selected| {
            let rest = &batch.records()[selected.at as usize..];
            &rest[..record::stored(rest).next().map_or(0, |stored| stored.size)]
        };
        self.records.iter().map(bytes_of).collect::<Vec<_>>().concat()
    }

    /// The index, token and info of the next record that has a token, from record `first` on.
    pub(crate) fn next_token(
        &self,
        batch: &CompleteBatch,
        first: u32,
    ) -> Option<(u32, u64, RecordInfo)> {
        (first..).zip(self.records.get(first as usize..)?).find_map(|(index, selected)| {
            batch.token_of(selected.index).map(|(token, info)| (index, token, info))
        })
    }

    fn packed_size(&self, index: u32, stored: &Stored<'_>) -> usize {
        Place::new(index, stored.timestamp_delta - self.first_delta, stored.body.len()).size()
    }
}
