//! Getting a piece in doubt past what stands in its way, without ever writing it twice.
//!
//! An attempt is in doubt if no answer has shown that it was not written. Its retry normally goes
//! unchanged, and the broker recognises a duplicate by its first and last sequence. Three things can
//! keep an unchanged retry from ever succeeding:
//!
//! - **The topic refuses it**, for its size or for one record. The piece is cut down, and keeps its
//!   first sequence. If the original is in the log, the broker expects a later sequence and refuses
//!   the smaller piece too. If the broker takes it, the original is not in the log and never can be.
//! - **The link is cut before it has passed.** The same is tried with its first records. If the
//!   broker refuses their sequence, they are put back, since only the whole can be recognised.
//! - **A piece before it has failed for good**, and left a gap in the sequence. Every piece in doubt
//!   is then sent once more, as a *probe*. A broker always recognises the last batch that it wrote,
//!   so if it recognises none of them, none is in the log, and they can have new numbers.

use super::Queue;
use crate::protocol::batch::BatchSequence;
use crate::sender::piece::Piece;

/// One lost attempt is chance.
const LOSSES_BEFORE_TRIAL: u32 = 2;

impl Queue {
    /// Once the broker has taken the piece at `index`, no attempt that covered more than it can be
    /// in the log.
    pub(super) fn dispel_doubts_behind(&mut self, index: usize) {
        let taken = &self.pieces[index];
        let ((number, first_record), precedes_gap) = (taken.position(), taken.precedes_gap);
        // No sequence behind a gap is ever accepted, so those pieces need new numbers anyway.
        self.renumber |= precedes_gap;
        let later = self.pieces.range_mut(index + 1..);
        for piece in later.take_while(|piece| precedes_gap || piece.number == number) {
            piece.doubt.take_if(|doubt| precedes_gap || doubt.first_record <= first_record);
        }
    }

    /// Splits the first `len_max` bytes off the oldest piece, if the link keeps losing it whole.
    pub(super) fn begin_trial(&mut self, len_max: usize) {
        let is_stuck =
            self.pieces[0].doubt.is_some_and(|doubt| doubt.losses >= LOSSES_BEFORE_TRIAL);
        if is_stuck && !self.gap_is_final {
            self.split(0, len_max);
            self.pieces[0].is_trial = true;
        }
    }

    /// Puts the oldest piece back together, if it is a trial. Says whether it was.
    pub(super) fn end_trial(&mut self) -> bool {
        let rest_is_there = self.pieces.get(1).is_some_and(Piece::is_sendable);
        let is_trial = self.pieces[0].is_trial && rest_is_there;
        if is_trial && let Some(front) = self.pieces.pop_front() {
            let whole = &mut self.pieces[0];
            whole.cut.rejoin(front.cut);
            whole.restamp(front.stamp);
        }
        is_trial
    }

    /// For when the oldest piece, which had numbers, has been refused for good and will never be
    /// written under them.
    pub(super) fn leave_gap(&mut self) {
        let (refused, Some(stamp)) = (&self.pieces[0], self.pieces[0].stamp) else { return };
        let ((number, first_record), had_own_attempts) = (refused.position(), refused.failures > 0);
        self.is_gap_sure = !refused.is_in_doubt();
        self.start_afresh();
        match self.pieces.get_mut(1) {
            Some(next) if next.takes_over((number, first_record), had_own_attempts) => {
                next.restamp(
                    next.stamp.map(|own| BatchSequence { sequence: stamp.sequence, ..own }),
                );
                next.precedes_gap = true;
            }
            _ => self.gap_is_final = true,
        }
    }

    /// The next piece to send as a probe, if the gap has been confirmed and one is left.
    pub(super) fn next_probe(&self) -> Option<usize> {
        let is_unprobed =
            |piece: &Piece| piece.verdict.is_none() && piece.doubt.is_some_and(|d| !d.was_probed);
        (self.renumber && self.gap_is_final).then(|| self.pieces.iter().position(is_unprobed))?
    }

    /// Notes that the broker has not recognised the piece at `index`. Says whether it was a probe.
    pub(super) fn hear_probe(&mut self, index: usize) -> bool {
        let doubt = self.pieces[index].doubt.as_mut().filter(|_| self.gap_is_final);
        let Some(doubt) = doubt else { return false };
        // A broker would not have recognised a piece that has been cut, written or not.
        (doubt.was_probed, self.gap_is_final, self.renumber) = (true, !doubt.was_cut, true);
        true
    }

    /// Every probe has been refused, so no piece is in doubt any longer.
    pub(super) fn end_probes(&mut self) {
        if std::mem::take(&mut self.gap_is_final) {
            self.pieces.iter_mut().for_each(|piece| _ = piece.doubt.take_if(|d| d.was_probed));
        }
    }
}

impl Piece {
    /// Whether it may move up to the first sequence of the refused piece at `position`, just before
    /// it. That is like thinning the attempt that held them both, if it cannot then be mistaken for
    /// an attempt at the refused record alone.
    fn takes_over(&self, (number, first_record): (u64, u32), had_own_attempts: bool) -> bool {
        self.number == number
            && self.is_sendable()
            && self.doubt.is_some_and(|doubt| doubt.first_record <= first_record)
            && (self.cut.count() > 1 || !had_own_attempts)
    }
}
