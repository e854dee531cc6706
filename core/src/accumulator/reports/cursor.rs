//! Going through a batch's tokens, and making the outcome of each.

use std::sync::Arc;

use crate::buffer::complete_batch::CompleteBatch;
use crate::buffer::selection::Selection;
use crate::protocol::record;
use crate::types::failed_record::FailedRecord;
use crate::types::outcome::{Outcome, QueueId, RecordInfo, Resolution};

/// A place in a batch, which only moves forward.
#[derive(Debug, Default)]
pub(in crate::accumulator) struct Cursor {
    /// The first record that has not been visited.
    next: u32,
    /// The records' bytes are walked only as far as a failure needs: to this record, at this offset.
    walked: (u32, usize),
    /// The records that it goes over, unless that is all.
    pub(super) selection: Option<Arc<Selection>>,
    /// The one queue whose tokens it visits, if the batch has those of others too.
    pub(super) only: Option<QueueId>,
}

impl Cursor {
    pub(in crate::accumulator) fn over(selection: &Option<Arc<Selection>>) -> Self {
        Self { selection: selection.clone(), ..Self::default() }
    }

    pub(super) fn has_tokens_left(&self, batch: &CompleteBatch) -> bool {
        self.next_token(batch).is_some()
    }

    /// Calls `note` with the queue of each token that is left.
    pub(super) fn for_each_queue(&self, batch: &CompleteBatch, mut note: impl FnMut(QueueId)) {
        let Some(selection) = &self.selection else {
            return batch.tokens(self.next).for_each(|(_, _, info)| note(info.queue()));
        };
        let mut next = self.next;
        while let Some((index, _, info)) = selection.next_token(batch, next) {
            note(info.queue());
            next = index + 1;
        }
    }

    #[inline]
    fn next_token(&self, batch: &CompleteBatch) -> Option<(u32, u64, RecordInfo)> {
        let is_own = |info: RecordInfo| self.only.is_none_or(|only| info.queue() == only);
        let Some(selection) = &self.selection else {
            return batch.tokens(self.next).find(|(_, _, info)| is_own(*info));
        };
        let first = selection.next_token(batch, self.next);
        std::iter::successors(first, |(index, ..)| selection.next_token(batch, index + 1))
            .find(|(_, _, info)| is_own(*info))
    }

    /// Visits up to `limit` records with tokens. It moves past a record before the visit, so a
    /// visitor that panics is never told the same outcome twice.
    #[inline]
    pub(super) fn visit(
        &mut self,
        batch: &CompleteBatch,
        resolution: &Resolution,
        limit: usize,
        mut visitor: impl FnMut(u64, &Outcome<'_>),
    ) -> usize {
        let is_whole = self.selection.is_none() && self.only.is_none();
        let Some((first, ack)) = resolution.verdicts.only_ack().filter(|_| is_whole) else {
            return self.visit_any(batch, resolution, limit, &mut visitor);
        };
        let mut outcome = resolution.blank_outcome();
        let mut visited = 0;
        let mut tokens = batch.tokens(self.next);
        while visited < limit
            && let Some((index, token, info)) = tokens.next()
        {
            self.next = index + 1;
            outcome
                .set_written(ack.after(index.wrapping_sub(first)), self.plain(batch, index, info));
            visitor(token, &outcome);
            visited += 1;
        }
        visited
    }

    /// The same for a part of the batch, or one with failures. It is apart so that the usual loop has no
    /// branch for those.
    #[inline(never)]
    fn visit_any(
        &mut self,
        batch: &CompleteBatch,
        resolution: &Resolution,
        limit: usize,
        visitor: &mut dyn FnMut(u64, &Outcome<'_>),
    ) -> usize {
        let mut outcome = resolution.blank_outcome();
        let mut visited = 0;
        while visited < limit
            && let Some((index, token, info)) = self.next_token(batch)
        {
            self.next = index + 1;
            self.fill(&mut outcome, batch, resolution, index, info);
            if outcome.result().is_err() {
                resolution.verdicts.unheard.hear(index);
            }
            visitor(token, &outcome);
            visited += 1;
        }
        visited
    }

    #[inline(always)]
    pub(in crate::accumulator) fn fill<'a>(
        &mut self,
        outcome: &mut Outcome<'a>,
        batch: &'a CompleteBatch,
        resolution: &'a Resolution,
        index: u32,
        info: RecordInfo,
    ) {
        resolution.fill(outcome, index, self.plain(batch, index, info));
        outcome.record = if outcome.result().is_err() { self.walk_to(batch, index) } else { None };
    }

    /// Puts the key's length back where a tag has the number of a queue.
    #[inline(always)]
    fn plain(&mut self, batch: &CompleteBatch, index: u32, mut info: RecordInfo) -> RecordInfo {
        if info.names_queue() {
            info.key_len = info.short_key_len().unwrap_or_else(|| self.key_len(batch, index));
        }
        info
    }

    #[cold]
    fn key_len(&mut self, batch: &CompleteBatch, index: u32) -> i32 {
        self.walk_to(batch, index)
            .and_then(|record| record.key())
            .map_or(-1, |key| key.len() as i32)
    }

    #[cold]
    fn walk_to<'a>(&mut self, batch: &'a CompleteBatch, index: u32) -> Option<FailedRecord<'a>> {
        let base_timestamp = batch.contents().base_timestamp;
        if let Some(selection) = &self.selection {
            return Some(FailedRecord::new(&selection.record(batch, index)?, base_timestamp));
        }
        let (from, mut offset) = self.walked;
        let mut records = record::stored(&batch.records()[offset..]);
        offset +=
            records.by_ref().take((index - from) as usize).map(|stored| stored.size).sum::<usize>();
        self.walked = (index, offset);
        Some(FailedRecord::new(&records.next()?, base_timestamp))
    }
}
