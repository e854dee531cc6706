//! Retrying a batch in doubt when it cannot go unchanged, without ever writing it twice.
//!
//! A retry normally goes unchanged, and the broker recognises a duplicate by its first and last
//! sequence. Three things can keep an unchanged retry from ever succeeding:
//!
//! - **The topic refuses it**, for its size or for one record. The batch is made smaller, and keeps
//!   its first sequence. If the original is in the log, the broker expects a later sequence and refuses
//!   the smaller batch too. If the broker takes it, the original is not in the log and never can be.
//! - **The link is cut before it has passed.** Its first records are sent by themselves, as a *trial*.
//!   If the broker refuses their sequence they are put back, since only the whole can be recognised.
//! - **A batch before it has failed for good**, and left a gap. Every batch in doubt is then sent once
//!   more, as a *probe*. A broker always recognises the last batch that it wrote. So if it recognises
//!   none of them, none is in the log, and they can be renumbered.

use super::{BatchQueue, UNGROWN_BATCH_LEN};
use crate::produce::batch::ProducerBatch;
use crate::protocol::batch::BatchSequence;

/// One lost attempt may be bad luck, and says nothing about the batch's size.
const LOSSES_BEFORE_TRIAL: u32 = 2;

impl BatchQueue {
    /// Once the broker has taken the batch at `index`, no attempt that covered more than it can be
    /// in the log.
    pub(super) fn dispel_doubts_behind(&mut self, index: usize) {
        let taken = &self.batches[index];
        let ((number, first_record), precedes_gap) = (taken.position(), taken.precedes_gap);
        // No sequence behind a gap is ever accepted, so those batches have to be renumbered anyway.
        self.needs_renumbering |= precedes_gap;
        let later = self.batches.range_mut(index + 1..);
        for batch in later.take_while(|batch| precedes_gap || batch.number == number) {
            batch.doubt.take_if(|doubt| precedes_gap || doubt.first_record <= first_record);
        }
    }

    /// Splits the first records off the oldest batch, if the link keeps losing it whole.
    ///
    /// It must be possible to put them back. So the trial is too small to be split again, and the rest
    /// stays out of flight until the trial is acknowledged.
    pub(super) fn begin_trial(&mut self) {
        let is_stuck =
            self.batches[0].doubt.is_some_and(|doubt| doubt.losses >= LOSSES_BEFORE_TRIAL);
        if is_stuck && !self.is_gap_final {
            self.split(0, UNGROWN_BATCH_LEN);
            self.distrust();
            self.batches[0].is_trial = true;
        }
    }

    /// Puts the oldest batch back together, if it is a trial. Says whether it was.
    pub(super) fn end_trial(&mut self) -> bool {
        let rest_is_there = self.batches.get(1).is_some_and(ProducerBatch::is_sendable);
        let is_trial = self.batches[0].is_trial && rest_is_there;
        if is_trial && let Some(front) = self.batches.pop_front() {
            let whole = &mut self.batches[0];
            whole.range.rejoin(front.range);
            whole.set_sequence(front.sequence);
        }
        is_trial
    }

    /// For when the oldest batch, which had a sequence, has been refused for good and will never be
    /// written under it.
    pub(super) fn leave_gap(&mut self) {
        let (refused, Some(sequence)) = (&self.batches[0], self.batches[0].sequence) else {
            return;
        };
        let ((number, first_record), had_own_attempts) = (refused.position(), refused.failures > 0);
        self.is_gap_sure = !refused.is_in_doubt();
        self.start_afresh();
        match self.batches.get_mut(1) {
            Some(next) if next.takes_over((number, first_record), had_own_attempts) => {
                next.set_sequence(
                    next.sequence.map(|own| BatchSequence { sequence: sequence.sequence, ..own }),
                );
                next.precedes_gap = true;
            }
            _ => self.is_gap_final = true,
        }
    }

    /// The next batch to send as a probe, if the gap has been confirmed and one is left.
    pub(super) fn next_probe(&self) -> Option<usize> {
        let is_unprobed = |batch: &ProducerBatch| {
            batch.verdict.is_none() && batch.doubt.is_some_and(|d| !d.was_probed)
        };
        (self.needs_renumbering && self.is_gap_final)
            .then(|| self.batches.iter().position(is_unprobed))?
    }

    /// Notes that the broker has not recognised the batch at `index`. Says whether it was a probe.
    pub(super) fn note_unrecognised(&mut self, index: usize) -> bool {
        let doubt = self.batches[index].doubt.as_mut().filter(|_| self.is_gap_final);
        let Some(doubt) = doubt else { return false };
        // A broker would not have recognised a batch that has changed, written or not.
        (doubt.was_probed, self.is_gap_final, self.needs_renumbering) =
            (true, !doubt.was_changed, true);
        true
    }

    /// Every probe has been refused, so no batch is in doubt any longer.
    pub(super) fn end_probes(&mut self) {
        if std::mem::take(&mut self.is_gap_final) {
            self.batches.iter_mut().for_each(|batch| _ = batch.doubt.take_if(|d| d.was_probed));
        }
    }
}

impl ProducerBatch {
    /// Whether it may move up to the first sequence of the refused batch at `position`, just before
    /// it. That is the same as dropping the refused record from the attempt that held them both. It
    /// is safe unless the broker could mistake it for an attempt at the refused record alone.
    fn takes_over(&self, (number, first_record): (u64, u32), had_own_attempts: bool) -> bool {
        self.number == number
            && self.is_sendable()
            && self.doubt.is_some_and(|doubt| doubt.first_record <= first_record)
            && (self.range.count() > 1 || !had_own_attempts)
    }
}
