//! What a queue does when an attempt fails: retry, split, thin, renumber or give up.

use std::collections::BTreeMap;

use super::{Name, Queue};
use crate::error::{Cause, Error, ErrorKind, Failure, Fate};
use crate::sender::Context;
use crate::sender::piece::{Piece, Position};
use crate::wire::ErrorCode;

const BEHIND_A_GAP: &str = "an earlier attempt went unanswered, and after a gap in the sequence \
                            numbers a retry could duplicate it";
const HALTED: &str = "an earlier record failed, and enable.gapless.guarantee lets none follow it";

/// An attempt that did not end in an acknowledgement.
#[derive(Clone, Debug)]
pub(in crate::sender) struct Setback {
    /// It has an error code if the broker answered.
    pub(in crate::sender) cause: Cause,
    pub(in crate::sender) may_be_written: bool,
    /// The records that the broker blames, by their places in what was sent.
    pub(in crate::sender) culprits: BTreeMap<u32, Cause>,
    /// It blames a record, and is too old to say which.
    pub(in crate::sender) hides_culprit: bool,
}

impl Queue {
    pub(in crate::sender) fn set_back(
        &mut self,
        attempt: u64,
        setback: Setback,
        name: Name<'_>,
        cx: &mut Context,
    ) {
        self.distrust();
        let Some(index) = self.land(attempt) else { return };
        let Setback { cause, may_be_written, mut culprits, hides_culprit } = setback;
        let piece = &mut self.pieces[index];
        piece.in_doubt |= may_be_written;
        let code = cause.code;
        let refuses_sequence =
            piece.stamp.is_some() && code.is_some_and(ErrorCode::refuses_sequence);
        let too_large = code.is_some_and(ErrorCode::is_too_large);
        if hides_culprit && piece.is_splittable() {
            let half = piece.cut.len() / 2;
            return self.split(index, half, name, cx);
        }
        culprits.extend(hides_culprit.then(|| (0, cause.clone())));
        let can_thin = !culprits.is_empty() && !piece.in_doubt;
        if (refuses_sequence || can_thin) && piece.stamp.is_some() && index > 0 {
            return;
        }
        if can_thin {
            self.thin(index, &culprits, name);
            if cx.transaction.is_some() && self.pieces[index].verdict.is_none() {
                let failure = Failure::new(ErrorKind::Aborted, "a record in its batch was refused");
                self.fail(index, failure.because(cause), name);
            }
            return;
        }
        if too_large && piece.cut.count() > 1 {
            name.0.refused_batch_of(piece.cut.len());
            if piece.is_splittable() {
                return;
            }
        }
        let can_retry = if refuses_sequence {
            !piece.in_doubt && cx.transaction.is_none()
        } else {
            code.is_none_or(ErrorCode::is_retriable)
        };
        if can_retry && piece.failures < cx.config.retries {
            // Closing a gap that we knew of is no reason to pause.
            if !(refuses_sequence && self.gap) {
                let delay = cx.config.retry_backoff.delay(piece.failures, &mut cx.random);
                self.backoff_until = self.backoff_until.max(cx.now + delay);
            }
            piece.failures += 1;
            self.renumber |= refuses_sequence;
        } else {
            let (kind, what) = match code {
                None => (ErrorKind::Network, "the connection failed and no retries are left"),
                Some(_) if can_retry => (ErrorKind::Broker, "no retries are left"),
                Some(_) if refuses_sequence && cx.transaction.is_none() => {
                    (ErrorKind::Broker, BEHIND_A_GAP)
                }
                Some(_) if too_large => {
                    (ErrorKind::RecordTooLarge, "it is too large for the topic")
                }
                Some(_) => (ErrorKind::Broker, "the broker refused its batch"),
            };
            self.fail(index, Failure::new(kind, what).because(cause.clone()), name);
        }
        (self.trouble, self.troubled_at) = (Some(cause), cx.now);
    }

    /// Applies rules 3 and 4, if they are due.
    pub(in crate::sender) fn renumber_if_due(&mut self, name: Name<'_>) {
        if !self.renumber || self.in_flight > 0 {
            return;
        }
        (self.renumber, self.gap) = (false, true);
        let last_written = self.pieces.iter().rposition(Piece::may_be_written);
        for index in 0..self.pieces.len() {
            let piece = &mut self.pieces[index];
            let what = match piece.in_doubt {
                _ if piece.verdict.is_some() => continue,
                true => BEHIND_A_GAP,
                false if Some(index) < last_written => {
                    "later records may be in the log already, and a retry would break their order"
                }
                false => {
                    piece.restamp(None);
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

    /// Fails the oldest pieces for as long as `is_lost` says so.
    pub(in crate::sender) fn give_up(
        &mut self,
        is_lost: impl Fn(&Piece) -> bool,
        why: impl Fn() -> Failure,
        name: Name<'_>,
    ) {
        for index in 0..self.pieces.iter().take_while(|piece| is_lost(piece)).count() {
            if self.pieces[index].verdict.is_none() {
                self.fail(index, why(), name);
            }
        }
    }

    /// Fails and removes the newest batches, as far back as no part of them can be in the log.
    pub(in crate::sender) fn purge(
        &mut self,
        name: Name<'_>,
    ) -> impl Iterator<Item = Piece> + use<> {
        let is_unsent =
            |piece: &&Piece| piece.cut.count() == 0 || (piece.is_sendable() && !piece.in_doubt);
        let unsent = self.pieces.iter().rev().take_while(is_unsent).count();
        // A split batch has its outcomes all at once, so its pieces stay together.
        let last_spared = self.pieces.iter().rev().nth(unsent).map(|piece| piece.number);
        let first = self.pieces.partition_point(|piece| Some(piece.number) <= last_spared);
        // The log has none of their sequence numbers, so the next piece can have them.
        let reused = self.pieces.range(first..).find_map(|piece| piece.stamp);
        self.next_stamp = reused.or(self.next_stamp);
        for index in first..self.pieces.len() {
            if self.pieces[index].verdict.is_none() {
                self.fail(
                    index,
                    Failure::new(ErrorKind::Purged, "it was purged").because(self.trouble.clone()),
                    name,
                );
            }
        }
        self.pieces.split_off(first).into_iter()
    }

    /// Fails the oldest piece if it is behind a failure (rule 6).
    pub(super) fn fail_if_cut_off(&mut self, name: Name<'_>) {
        if let Some((_, cause)) = &self.cutoff
            && self
                .pieces
                .front()
                .is_some_and(|piece| piece.is_sendable() && self.is_cut_off(piece))
        {
            self.fail(0, Failure::new(ErrorKind::Halted, HALTED).because(cause.clone()), name);
        }
    }

    /// Fails the culprits alone. The rest go again at once, and that counts as no retry.
    fn thin(&mut self, index: usize, culprits: &BTreeMap<u32, Cause>, name: Name<'_>) {
        let piece = &mut self.pieces[index];
        let unwritten = |kind, what, cause: &Cause| {
            name.error(Failure::new(kind, what).because(cause.clone()), Fate::NotWritten)
        };
        let count = piece.cut.count();
        let mut behind = None;
        piece.cut.thin(|place| {
            let Some(cause) = culprits.get(&place).filter(|_| behind.is_none()) else {
                return behind.clone();
            };
            behind = self.gapless.then(|| unwritten(ErrorKind::Halted, HALTED, cause));
            Some(unwritten(ErrorKind::InvalidRecord, "the broker refused it", cause))
        });
        if piece.cut.count() == count {
            let blamed = culprits.values().next().cloned();
            let what = "the broker refused its batch, and blamed a record that is not in it";
            return self.fail(index, Failure::new(ErrorKind::Broker, what).because(blamed), name);
        }
        piece.conclude_if_empty();
        // Fewer records leave a gap before the pieces that were numbered after them.
        self.renumber |= piece.stamp.is_some();
        let first = piece.cut.holes.iter().find_map(|hole| Some((hole.index, hole.error.clone()?)));
        if let Some((index, error)) = first {
            let position = (piece.number, index);
            self.cut_off_after(position, &error);
        }
    }

    fn fail(&mut self, index: usize, failure: Failure, name: Name<'_>) {
        let error = name.error(failure, self.pieces[index].fate());
        self.cut_off_after(self.pieces[index].position(), &error);
        self.pieces[index].verdict = Some(Err(error));
    }

    fn cut_off_after(&mut self, position: Position, error: &Error) {
        if self.gapless && self.cutoff.as_ref().is_none_or(|(earlier, _)| position < *earlier) {
            self.cutoff = Some((position, Cause::of(error)));
        }
    }
}
