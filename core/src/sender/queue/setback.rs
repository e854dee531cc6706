//! What a queue does when an attempt fails: retry, split, thin or give up.

use std::collections::BTreeMap;

use super::{Name, Queue, ResendCheck};
use crate::protocol::ErrorCode;
use crate::sender::Context;
use crate::sender::piece::{Piece, Position};
use crate::types::error::{Cause, Error, ErrorKind, Failure};

pub(super) const BEHIND_A_GAP: &str = "an earlier attempt went unanswered, and after a gap in the sequence \
                            numbers a retry could duplicate it";
const HALTED: &str = "an earlier record failed, and enable.gapless.guarantee lets none follow it";

/// An attempt that did not end in an acknowledgement.
#[derive(Clone, Debug)]
pub(in crate::sender) struct Setback {
    /// It has an error code if the broker answered.
    pub(in crate::sender) cause: Cause,
    pub(in crate::sender) may_be_written: bool,
    pub(in crate::sender) blame: Blame,
}

/// Which records a refusal is about.
#[derive(Clone, Debug)]
pub(in crate::sender) enum Blame {
    /// None in particular.
    Batch,
    /// These, by their places in what was sent.
    Records(BTreeMap<u32, Cause>),
    /// At least one, and the broker does not say which.
    UnnamedRecord,
    /// Either an unnamed record or the network.
    RecordOrNetwork,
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
        if !self.is_being_checked() {
            self.resend_check = ResendCheck::Unasked;
        }
        let Some(index) = self.land(attempt) else { return };
        let Setback { cause, may_be_written, blame } = setback;
        let piece = &mut self.pieces[index];
        if may_be_written {
            piece.cast_doubt();
            piece
                .doubt
                .iter_mut()
                .for_each(|doubt| doubt.losses += u32::from(cause.code.is_none()));
        }
        // A broker checks a batch's size and records before its sequence, and the topic's limits may
        // have changed since the attempt in doubt. Such a refusal counts only behind a sure gap.
        let is_invalid = matches!(blame, Blame::Records(_) | Blame::UnnamedRecord)
            || cause.code.is_some_and(ErrorCode::is_too_large);
        let is_unrecognised = cause.code == Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
            || (is_invalid && self.is_gap_sure);
        if is_unrecognised && cx.transaction.is_none() && self.hear_probe(index) {
            return;
        }
        if index == 0 && cause.code.is_some_and(ErrorCode::refuses_sequence) && self.end_trial() {
            return;
        }
        let piece = &mut self.pieces[index];
        let (len, has_several) = (piece.cut.len(), piece.cut.count() > 1);
        let culprits = match blame {
            Blame::Batch => None,
            Blame::Records(culprits) => Some(culprits),
            Blame::RecordOrNetwork if self.corruption.may_pass(cx) => None,
            // Halving finds the record in a logarithmic number of requests.
            _ if has_several => return self.split_refused(index, len / 2, name, cx),
            Blame::UnnamedRecord | Blame::RecordOrNetwork => Some([(0, cause.clone())].into()),
        };
        let code = cause.code;
        if code == Some(ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT)
            && cx.config.idempotence_is_optional
            && piece.stamp.is_some()
        {
            return self.give_up_sequences(index, &cause, name);
        }
        let refuses_sequence =
            piece.stamp.is_some() && code.is_some_and(ErrorCode::refuses_sequence);
        if (refuses_sequence || culprits.is_some()) && piece.stamp.is_some() && index > 0 {
            // If this was a probe, its answer has shown nothing.
            self.gap_is_final &= !piece.is_in_doubt();
            return;
        }
        if let Some(culprits) = culprits {
            self.thin(index, &culprits, name);
            if cx.transaction.is_some() && self.pieces[index].verdict.is_none() {
                let failure = Failure::new(ErrorKind::Aborted, "a record in its batch was refused");
                self.fail(index, failure.because(cause), name);
            }
            return;
        }
        if has_several && code.is_some_and(ErrorCode::is_too_large) {
            name.0.refused_batch_of(len);
            return self.split_refused(index, name.0.batch_len_max(), name, cx);
        }
        self.retry_or_fail(index, cause, refuses_sequence, name, cx);
    }

    fn retry_or_fail(
        &mut self,
        index: usize,
        cause: Cause,
        refuses_sequence: bool,
        name: Name<'_>,
        cx: &mut Context,
    ) {
        let (piece, code) = (&mut self.pieces[index], cause.code);
        let can_retry = if refuses_sequence {
            !piece.is_in_doubt() && cx.transaction.is_none()
        } else {
            code.is_none_or(ErrorCode::is_retriable)
        };
        // With no retries at all the user may mean "at most once", which a retry in doubt breaks.
        let is_free = cx.config.retries_count_as_librdkafka
            && (cx.config.retries > 0 || !piece.is_in_doubt())
            && (refuses_sequence || code.is_some_and(ErrorCode::costs_librdkafka_no_retry));
        if can_retry && (is_free || piece.failures - piece.free_failures < cx.config.retries) {
            // Closing a gap that we knew of is no reason to pause.
            if !(refuses_sequence && self.gap) {
                let delay = cx.config.retry_backoff.delay(piece.failures, &mut cx.random);
                self.backoff_until = self.backoff_until.max(cx.now + delay);
            }
            piece.failures += 1;
            piece.free_failures += u32::from(is_free);
            self.renumber |= refuses_sequence;
        } else {
            let (kind, what) = match code {
                None => (ErrorKind::Network, "the connection failed and no retries are left"),
                Some(_) if can_retry => (ErrorKind::Broker, "no retries are left"),
                Some(_) if refuses_sequence && cx.transaction.is_none() => {
                    (ErrorKind::Broker, BEHIND_A_GAP)
                }
                Some(code) if code.is_too_large() => {
                    (ErrorKind::RecordTooLarge, "it is too large for the topic")
                }
                Some(_) => (ErrorKind::Broker, "the broker refused its batch"),
            };
            self.fail(index, Failure::new(kind, what).because(cause.clone()), name);
            let never_lands =
                !self.pieces[index].is_in_doubt() || kind == ErrorKind::RecordTooLarge;
            if index == 0 && never_lands && !refuses_sequence {
                self.leave_gap();
            }
        }
        (self.trouble, self.troubled_at) = (Some(cause), cx.now);
    }

    /// For a topic that takes no batch with a producer id, when the user has not asked for one.
    fn give_up_sequences(&mut self, index: usize, cause: &Cause, name: Name<'_>) {
        if !std::mem::replace(&mut self.is_unsequenced, true) {
            let (topic, partition) = (name.0.name(), name.1);
            tracing::warn!(
                "topic {topic}, partition {partition} goes without idempotence: {cause}"
            );
        }
        self.pieces[index].restamp(None);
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
        let is_unsent = |piece: &&Piece| {
            piece.cut.count() == 0 || (piece.is_sendable() && !piece.is_in_doubt())
        };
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
        let any_in_doubt = self.pieces.iter().any(Piece::is_in_doubt);
        let piece = &mut self.pieces[index];
        let (count, fate) = (piece.cut.count(), piece.fate());
        let error = |kind, what, cause: &Cause| {
            name.error(Failure::new(kind, what).because(cause.clone()), fate)
        };
        // Records that are refused for one reason share one error, however many they are.
        let mut refusals: Vec<(&Cause, Error)> = Vec::new();
        let mut behind = None;
        piece.cut.thin(|place| {
            let Some(cause) = culprits.get(&place).filter(|_| behind.is_none()) else {
                return behind.clone();
            };
            behind = self.gapless.then(|| error(ErrorKind::Halted, HALTED, cause));
            let known = refusals.iter().position(|(known, _)| *known == cause);
            let at = known.unwrap_or_else(|| {
                let refusal = error(ErrorKind::InvalidRecord, "the broker refused it", cause);
                refusals.push((cause, refusal));
                refusals.len() - 1
            });
            Some(refusals[at].1.clone())
        });
        if piece.cut.count() == count {
            let blamed = culprits.values().next().cloned();
            let what = "the broker refused its batch, and blamed a record that is not in it";
            return self.fail(index, Failure::new(ErrorKind::Broker, what).because(blamed), name);
        }
        piece.conclude_if_empty();
        piece.note_cut();
        let leaves_gap = any_in_doubt && index == 0 && piece.cut.count() == 0;
        // Fewer records leave a gap before the pieces that were numbered after them.
        if any_in_doubt && piece.cut.count() > 0 {
            piece.precedes_gap = true;
        } else if !leaves_gap {
            self.renumber |= piece.stamp.is_some();
        }
        let first = piece.cut.holes.iter().find_map(|hole| Some((hole.index, hole.error.clone()?)));
        if let Some((index, error)) = first {
            let position = (piece.number, index);
            self.cut_off_after(position, &error);
        }
        if leaves_gap {
            self.leave_gap();
        }
    }

    pub(super) fn fail(&mut self, index: usize, failure: Failure, name: Name<'_>) {
        // A piece that may be written, and is not probed, could hide the others from the broker.
        self.gap_is_final &= !self.pieces[index].is_in_doubt();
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
