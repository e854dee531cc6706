//! The verdicts on one batch's records, stored in far less memory than the records take.
//!
//! A *verdict* is the acknowledgement or the error that a range of records got. A batch has one, or
//! more if it was split or some of its records were rejected. Outcomes that wait to be polled are
//! bounded only by the slab, which may hold a million rejected records. So each verdict is stored
//! once, and a change of verdict between two records takes six bytes.

use std::ops::Range;

use super::{Ack, Verdict};
use crate::types::error::Error;
use crate::types::unheard::UnheardBits;

/// A new verdict is compared with this many earlier ones, in search of one that it can share. A
/// broker rejects the records of a batch for fewer reasons than this.
const COMPARED_MAX: usize = 32;
/// Memory for this many verdicts is kept from one batch to the next.
const KEPT_VERDICTS: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Verdicts {
    /// Each verdict once, with the index of the first record that it covers.
    pub(crate) distinct: Vec<(u32, Verdict)>,
    /// In order. The records before the first of these have the first verdict.
    runs: Vec<Run>,
    pub(crate) unheard: UnheardBits,
}

/// Consecutive records that have one verdict. A batch has fewer than 65,536 records.
#[derive(Clone, Copy, Debug, Default)]
struct Run {
    first: u16,
    verdict: u16,
    /// How many records between the verdict's first and this run are not covered by it, and so
    /// took no offset.
    skipped: u16,
}

impl Verdicts {
    /// Adds the batch's next `records`. Those that were sent get `verdict`. `holes` gives the others
    /// in order, each with its own error, or with none if it was withdrawn.
    pub(crate) fn add<'a>(
        &mut self,
        records: Range<u32>,
        holes: impl Iterator<Item = (u32, Option<&'a Error>)>,
        verdict: &Verdict,
    ) {
        let (mut next, mut sent) = (records.start, 0);
        for (end, error) in holes.chain([(records.end, None)]) {
            if next < end {
                self.begin_run(next, verdict.clone().map(|ack| ack.after(sent)));
                sent += end - next;
            }
            if let Some(error) = error {
                self.begin_run(end, Err(error.clone()));
            }
            next = end + 1;
        }
    }

    /// If every record was written in one batch: the index of the first, and that batch's answer.
    #[inline(always)]
    pub(crate) fn only_ack(&self) -> Option<(u32, Ack)> {
        let ([], [(first, Ok(ack)), ..]) = (&self.runs[..], &self.distinct[..]) else {
            return None;
        };
        Some((*first, *ack))
    }

    /// The verdict on the record at `index`, and how many records it has covered before that one.
    #[inline(always)]
    pub(crate) fn of(&self, index: u32) -> (&Verdict, u32) {
        // Nearly every batch has one verdict, and this runs for each of its records.
        if let ([], [(first, verdict), ..]) = (&self.runs[..], &self.distinct[..]) {
            return (verdict, index.wrapping_sub(*first));
        }
        self.search(index)
    }

    #[cold]
    fn search(&self, index: u32) -> (&Verdict, u32) {
        let begun = self.runs.partition_point(|run| u32::from(run.first) <= index);
        let run = self.runs[..begun].last().copied().unwrap_or_default();
        let (first, verdict) = &self.distinct[usize::from(run.verdict)];
        // A withdrawn record may come before the first that has a verdict.
        (verdict, index.wrapping_sub(first + u32::from(run.skipped)))
    }

    pub(crate) fn has_failures(&self) -> bool {
        self.distinct.iter().any(|(_, verdict)| verdict.is_err())
    }

    /// Copies `other`, reusing the memory that it has and allocating no more than it needs.
    pub(super) fn copy_from(&mut self, other: &Self) {
        self.clear();
        self.distinct.reserve_exact(other.distinct.len());
        self.distinct.extend_from_slice(&other.distinct);
        if !other.runs.is_empty() {
            self.runs = other.runs.clone();
        }
        self.unheard = other.unheard.clone();
    }

    pub(super) fn clear(&mut self) {
        self.distinct.clear();
        self.distinct.shrink_to(KEPT_VERDICTS);
        self.runs = Vec::new();
        self.unheard = UnheardBits::default();
    }

    fn begin_run(&mut self, first: u32, verdict: Verdict) {
        let mut recent = self.distinct.iter().enumerate().rev().take(COMPARED_MAX);
        let shared = recent
            .find_map(|(at, (start, known))| Some((at, skipped(known, &verdict, first - start)?)));
        let (at, skipped) = shared.unwrap_or_else(|| {
            self.distinct.push((first, verdict));
            (self.distinct.len() - 1, 0)
        });
        let run = Run { first: first as u16, verdict: at as u16, skipped: skipped as u16 };
        let last = self.runs.last().copied().unwrap_or_default();
        if (run.verdict, run.skipped) != (last.verdict, last.skipped) {
            self.runs.push(run);
        }
    }
}

/// If `known` can stand for the verdict on a record that is `distance` after its first, this is
/// how many of the records between took no offset.
fn skipped(known: &Verdict, verdict: &Verdict, distance: u32) -> Option<u32> {
    match (known, verdict) {
        (Err(known), Err(error)) => known.has_same_reason(error).then_some(0),
        (Ok(known), Ok(ack)) if known.log_append_time == ack.log_append_time => {
            match (known.base_offset, ack.base_offset) {
                (None, None) => Some(0),
                (known, offset) => {
                    distance.checked_sub(offset?.checked_sub(known?)?.try_into().ok()?)
                }
            }
        }
        _ => None,
    }
}
