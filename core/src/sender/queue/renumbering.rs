//! Giving a queue's pieces new sequence numbers: after a gap, or for a topic that was re-created.

use super::setback::BEHIND_A_GAP;
use super::{Name, Queue};
use crate::sender::Context;
use crate::sender::piece::Piece;
use crate::types::error::{ErrorKind, Failure};

const OVERTAKEN: &str =
    "later records may be in the log already, and a retry would break their order";
const RECREATED: &str = "an earlier attempt went unanswered and the topic has been re-created, so a \
                         retry could duplicate it or pass for another producer's records";

/// What is known of the attempts in doubt when a topic turns out to be a new one.
///
/// A new topic id may mean that the cluster was rebuilt. Our producer id may then be another
/// producer's, whose batches ours would be taken for. So the pieces need numbers under a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NewLog {
    /// They carried the old topic's id, so none is in the new topic.
    WasNotReached,
    /// They went by name, and may be in it. But their connection has outlived the change, so the
    /// cluster is the same, and they can keep their numbers.
    InSameCluster,
    /// They went by name, and the cluster may have been rebuilt.
    MayHaveBeenReached,
}

impl Queue {
    /// `is_still_connected` if the [last connection](Self::last_connection) is still open.
    pub(in crate::sender) fn topic_was_recreated(
        &mut self,
        is_still_connected: bool,
        cx: &Context,
    ) {
        self.acknowledged_until = None;
        if cx.config.transactional_id.is_some() || !cx.config.idempotent {
            return self.start_afresh();
        }
        self.disown_numbers();
        self.new_log = Some(match (self.was_sent_by_name, is_still_connected) {
            (false, _) => NewLog::WasNotReached,
            (true, true) => NewLog::InSameCluster,
            (true, false) => NewLog::MayHaveBeenReached,
        });
    }

    /// Numbers change only while no piece is in flight.
    pub(in crate::sender) fn renumber_if_due(&mut self, name: Name<'_>) {
        if self.in_flight == 0 {
            if let Some(new_log) = self.new_log.take() {
                self.renumber_for(new_log, name);
            }
            if self.renumber && self.next_probe().is_none() {
                self.end_probes();
                self.renumber_after_gap(name);
            }
        }
    }

    fn renumber_for(&mut self, new_log: NewLog, name: Name<'_>) {
        let may_be_there = |piece: &Piece| match new_log {
            NewLog::WasNotReached => piece.may_be_written() && piece.verdict.is_some(),
            NewLog::InSameCluster | NewLog::MayHaveBeenReached => piece.may_be_written(),
        };
        let last_written = self.pieces.iter().rposition(may_be_there);
        let kept = last_written.filter(|_| new_log == NewLog::InSameCluster).map_or(0, |at| at + 1);
        self.renumber &= kept > 0;
        self.gap_is_final = false;
        self.acknowledged_until = None;
        for index in kept..self.pieces.len() {
            let piece = &mut self.pieces[index];
            if piece.verdict.is_some() {
                continue;
            }
            // A broker with stale metadata can make the id change back, to a topic that the piece
            // has been sent to. So it is renumbered once at most.
            let is_lost = piece.doubt.as_mut().is_some_and(|doubt| {
                std::mem::replace(&mut doubt.was_renumbered, true)
                    || new_log != NewLog::WasNotReached
            });
            if is_lost || Some(index) < last_written {
                let what = if is_lost { RECREATED } else { OVERTAKEN };
                let failure = Failure::new(ErrorKind::Broker, what);
                self.fail(index, failure.because(self.trouble.clone()), name);
            } else {
                piece.restamp(None);
                piece.precedes_gap = false;
            }
        }
    }

    /// Applies rules 3 and 4.
    fn renumber_after_gap(&mut self, name: Name<'_>) {
        (self.renumber, self.gap) = (false, true);
        let last_written = self.pieces.iter().rposition(Piece::may_be_written);
        for index in 0..self.pieces.len() {
            let piece = &mut self.pieces[index];
            let what = match piece.is_in_doubt() {
                _ if piece.verdict.is_some() => continue,
                true => BEHIND_A_GAP,
                false if Some(index) < last_written => OVERTAKEN,
                false => {
                    piece.restamp(None);
                    piece.precedes_gap = false;
                    continue;
                }
            };
            self.fail(
                index,
                Failure::new(ErrorKind::Broker, what).because(self.trouble.clone()),
                name,
            );
        }
    }
}
