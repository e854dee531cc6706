//! What a queue does when an attempt fails: retry the batch, split it, drop some records or give up.

use std::collections::BTreeMap;

use super::{BatchQueue, PartitionName, ResendCheck};
use crate::context::Context;
use crate::produce::batch::{Position, ProducerBatch};
use crate::protocol::ErrorCode;
use crate::types::error::{Cause, Error, ErrorKind, Failure};

pub(super) const BEHIND_A_GAP: &str = "an earlier attempt went unanswered, and after a gap in the sequence \
                            numbers a retry could duplicate it";
pub(in crate::produce) const HALTED: &str =
    "an earlier record failed, and enable.gapless.guarantee lets none follow it";

/// An attempt that did not end in an acknowledgement.
#[derive(Clone, Debug)]
pub(in crate::produce) struct ProduceFailure {
    /// It has an error code if the broker answered.
    pub(in crate::produce) cause: Cause,
    pub(in crate::produce) may_be_written: bool,
    pub(in crate::produce) blame: Blame,
}

/// Which records a refusal is about.
#[derive(Clone, Debug)]
pub(in crate::produce) enum Blame {
    /// None in particular.
    Batch,
    /// These, by their places in what was sent.
    Records(BTreeMap<u32, Cause>),
    /// At least one, and the broker does not say which.
    UnnamedRecord,
    /// Either an unnamed record or the network.
    RecordOrNetwork,
}

impl BatchQueue {
    pub(in crate::produce) fn handle_failure(
        &mut self,
        attempt: u64,
        failure: ProduceFailure,
        name: PartitionName<'_>,
        cx: &mut Context,
    ) {
        self.distrust();
        if !self.is_being_checked() {
            self.resend_check = ResendCheck::Unasked;
        }
        let Some(index) = self.complete_attempt(attempt) else { return };
        let ProduceFailure { cause, may_be_written, blame } = failure;
        let batch = &mut self.batches[index];
        if may_be_written {
            batch.cast_doubt();
            batch
                .doubt
                .iter_mut()
                .for_each(|doubt| doubt.losses += u32::from(cause.code.is_none()));
        }
        // A broker checks a batch's size and records before its sequence, and the topic's limits may
        // have changed since the attempt in doubt. So such a refusal answers a probe only if the
        // batch that left the gap was never in doubt.
        let is_invalid = matches!(blame, Blame::Records(_) | Blame::UnnamedRecord)
            || cause.code.is_some_and(ErrorCode::is_too_large);
        let is_unrecognised = cause.code == Some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER)
            || (is_invalid && self.is_gap_sure);
        if is_unrecognised && cx.config.transactional_id.is_none() && self.note_unrecognised(index)
        {
            return;
        }
        if index == 0 && cause.code.is_some_and(ErrorCode::refuses_sequence) && self.end_trial() {
            return;
        }
        let batch = &mut self.batches[index];
        let (len, has_several) = (batch.range.len(), batch.range.count() > 1);
        let record_errors = match blame {
            Blame::Batch => None,
            Blame::Records(record_errors) => Some(record_errors),
            Blame::RecordOrNetwork if self.corruption.may_pass(cx) => None,
            // Halving finds the record in a logarithmic number of requests.
            _ if has_several => return self.split_refused(index, len / 2, name, cx),
            Blame::UnnamedRecord | Blame::RecordOrNetwork => Some([(0, cause.clone())].into()),
        };
        let code = cause.code;
        if code == Some(ErrorCode::UNSUPPORTED_FOR_MESSAGE_FORMAT)
            && cx.config.idempotence_is_optional
            && batch.sequence.is_some()
        {
            return self.give_up_sequences(index, &cause, name);
        }
        let refuses_sequence =
            batch.sequence.is_some() && code.is_some_and(ErrorCode::refuses_sequence);
        if (refuses_sequence || record_errors.is_some()) && batch.sequence.is_some() && index > 0 {
            // An older batch has to be decided first (rule 3), so this one stays in the queue. If
            // this was a probe, its answer has shown nothing.
            self.is_gap_final &= !batch.is_in_doubt();
            return;
        }
        if let Some(record_errors) = record_errors {
            self.drop_rejected(index, &record_errors, name);
            if cx.config.transactional_id.is_some() && self.batches[index].verdict.is_none() {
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
        name: PartitionName<'_>,
        cx: &mut Context,
    ) {
        let (batch, code) = (&mut self.batches[index], cause.code);
        let can_retry = if refuses_sequence {
            !batch.is_in_doubt() && cx.config.transactional_id.is_none()
        } else {
            code.is_none_or(ErrorCode::is_retriable)
        };
        // With no retries at all the user may mean "at most once", which a retry in doubt breaks.
        let is_free = cx.config.retries_count_as_librdkafka
            && (cx.config.retries > 0 || !batch.is_in_doubt())
            && (refuses_sequence || code.is_some_and(ErrorCode::costs_librdkafka_no_retry));
        if can_retry && (is_free || batch.failures - batch.free_failures < cx.config.retries) {
            // Closing a gap that we knew of is no reason to pause.
            if !(refuses_sequence && (self.has_gap || self.needs_renumbering)) {
                let until = cx.after_backoff(cx.config.retry_backoff, batch.failures);
                self.backoff_until = self.backoff_until.max(until);
            }
            batch.failures += 1;
            batch.free_failures += u32::from(is_free);
            self.needs_renumbering |= refuses_sequence;
        } else {
            let (kind, what) = match code {
                None => (ErrorKind::Network, "the connection failed and no retries are left"),
                Some(_) if can_retry => (ErrorKind::Broker, "no retries are left"),
                Some(_) if refuses_sequence && cx.config.transactional_id.is_none() => {
                    (ErrorKind::Broker, BEHIND_A_GAP)
                }
                Some(code) if code.is_too_large() => {
                    (ErrorKind::RecordTooLarge, "it is too large for the topic")
                }
                Some(_) => (ErrorKind::Broker, "the broker refused its batch"),
            };
            self.fail(index, Failure::new(kind, what).because(cause.clone()), name);
            let never_lands =
                !self.batches[index].is_in_doubt() || kind == ErrorKind::RecordTooLarge;
            if index == 0 && never_lands && !refuses_sequence {
                self.leave_gap();
            }
        }
        self.trouble = Some(Box::new((cause, cx.now)));
    }

    /// For a topic that takes no batch with a producer id, when the user has not asked for one.
    fn give_up_sequences(&mut self, index: usize, cause: &Cause, name: PartitionName<'_>) {
        if !std::mem::replace(&mut self.is_unsequenced, true) {
            let (topic, partition) = (name.0.name(), name.1);
            tracing::warn!(
                "topic {topic}, partition {partition} goes without idempotence: {cause}"
            );
        }
        self.batches[index].set_sequence(None);
    }

    /// Fails the oldest batches for as long as `is_lost` says so.
    pub(in crate::produce) fn fail_oldest(
        &mut self,
        is_lost: impl Fn(&ProducerBatch) -> bool,
        failure: &Failure,
        name: PartitionName<'_>,
    ) {
        for index in 0..self.batches.iter().take_while(|batch| is_lost(batch)).count() {
            if self.batches[index].verdict.is_none() {
                self.fail(index, failure.clone(), name);
            }
        }
    }

    /// Fails and removes the newest batches, back to the last one that may be in the log.
    pub(in crate::produce) fn purge(
        &mut self,
        name: PartitionName<'_>,
    ) -> impl Iterator<Item = ProducerBatch> + use<> {
        let is_unsent = |batch: &&ProducerBatch| {
            batch.range.count() == 0 || (batch.is_sendable() && !batch.is_in_doubt())
        };
        let unsent = self.batches.iter().rev().take_while(is_unsent).count();
        // A slab batch has all its outcomes at once, so the parts of one stay together.
        let last_spared = self.batches.iter().rev().nth(unsent).map(|batch| batch.number);
        let first = self.batches.partition_point(|batch| Some(batch.number) <= last_spared);
        // The log has none of their sequence numbers, so the next batch can have them.
        let reused = self.batches.range(first..).find_map(|batch| batch.sequence);
        self.next_sequence = reused.or(self.next_sequence);
        for index in first..self.batches.len() {
            if self.batches[index].verdict.is_none() {
                self.fail(
                    index,
                    Failure::new(ErrorKind::Purged, "it was purged").because(self.last_cause()),
                    name,
                );
            }
        }
        self.batches.split_off(first).into_iter()
    }

    /// Fails the oldest batch if it is behind a failure (rule 6).
    pub(super) fn fail_if_cut_off(&mut self, name: PartitionName<'_>) {
        if let Some((_, cause)) = self.cutoff.as_deref()
            && self
                .batches
                .front()
                .is_some_and(|batch| batch.is_sendable() && self.is_cut_off(batch))
        {
            self.fail(0, Failure::new(ErrorKind::Halted, HALTED).because(cause.clone()), name);
        }
    }

    /// Fails only the records that the broker has named. The rest go again at once, and that does not
    /// count as a retry.
    fn drop_rejected(
        &mut self,
        index: usize,
        record_errors: &BTreeMap<u32, Cause>,
        name: PartitionName<'_>,
    ) {
        let any_in_doubt = self.batches.iter().any(ProducerBatch::is_in_doubt);
        let batch = &mut self.batches[index];
        let (count, fate) = (batch.range.count(), batch.fate());
        let error = |kind, what, cause: &Cause| {
            name.error(Failure::new(kind, what).because(cause.clone()), fate)
        };
        // Records that are refused for one reason share one error, however many they are.
        let mut refusals: Vec<(&Cause, Error)> = Vec::new();
        let mut behind = None;
        batch.range.drop_rejected(|place| {
            let Some(cause) = record_errors.get(&place).filter(|_| behind.is_none()) else {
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
        if batch.range.count() == count {
            let blamed = record_errors.values().next().cloned();
            let what = "the broker refused its batch, and blamed a record that is not in it";
            return self.fail(index, Failure::new(ErrorKind::Broker, what).because(blamed), name);
        }
        batch.conclude_if_empty();
        batch.note_change();
        let leaves_gap = any_in_doubt && index == 0 && batch.range.count() == 0;
        // With fewer records, it leaves a gap before the batches that have the next sequences.
        if any_in_doubt && batch.range.count() > 0 {
            batch.precedes_gap = true;
        } else if !leaves_gap {
            self.needs_renumbering |= batch.sequence.is_some();
        }
        let first =
            batch.range.holes.iter().find_map(|hole| Some((hole.index, hole.error.clone()?)));
        if let Some((index, error)) = first {
            let position = (batch.number, index);
            self.cut_off_after(position, || Cause::of(&error));
        }
        if leaves_gap {
            self.leave_gap();
        }
    }

    pub(super) fn fail(&mut self, index: usize, failure: Failure, name: PartitionName<'_>) {
        // If this batch is the last that the broker wrote, probing the others would prove nothing.
        self.is_gap_final &= !self.batches[index].is_in_doubt();
        // Under the gapless guarantee this halts the partition, which then refuses every record.
        let failure = if self.gapless { failure.retriable(false) } else { failure };
        let error = name.error(failure, self.batches[index].fate());
        self.cut_off_after(self.batches[index].position(), || Cause::of(&error));
        self.batches[index].verdict = Some(Err(error));
    }

    /// Under the gapless guarantee, lets nothing behind `position` be sent (rule 6).
    pub(in crate::produce) fn cut_off_after(
        &mut self,
        position: Position,
        cause: impl FnOnce() -> Cause,
    ) {
        if self.gapless && self.cutoff.as_deref().is_none_or(|(earlier, _)| position < *earlier) {
            self.cutoff = Some(Box::new((position, cause())));
        }
    }
}
