//! What the coordinators' answers mean: go on, ask again, abort or give up.

use std::time::Duration;

use super::{Admission, Question, Stage};
use crate::base::time::Backoff;
use crate::protocol::find_coordinator::{self, CoordinatorType};
use crate::protocol::transaction::{self, Partitions};
use crate::protocol::{ErrorCode, Malformed, init_producer_id};
use crate::sender::Sender;
use crate::types::error::{Cause, ErrorKind, Failure, quoted};

/// The transaction before is usually finished within a few milliseconds.
const WHILE_BUSY: Backoff =
    Backoff { base: Duration::from_millis(2), max: Duration::from_millis(50) };
const FENCED: &str = "the producer is fenced: a newer one has its transactional.id, or a \
                      transaction outlasted transaction.timeout.ms";

/// An error code, and the partition that it is about.
type Refusal = (ErrorCode, String);

impl Sender {
    pub(in crate::sender) fn hear_coordinator(
        &mut self,
        slot: usize,
        question: &Question,
        body: &[u8],
        version: i16,
    ) -> Result<(), Malformed> {
        if self.transactor.fatal.is_some() {
            return Ok(());
        }
        let heard = self.apply_answer(question, body, version)?;
        self.transactor.asked = None;
        match heard {
            Err((code, place)) => {
                let cause = self.network.nodes[slot].answered(code, "");
                if code == ErrorCode::NOT_COORDINATOR {
                    self.network.nodes[slot]
                        .suspect_after(self.transactor.failures.saturating_add(1));
                }
                self.hear_refusal(question, code, cause.reworded(format_args!("{cause}{place}")));
            }
            // Finding a coordinator that then refuses is no progress.
            Ok(()) if matches!(question, Question::Find(..)) => {}
            Ok(()) => (self.transactor.failures, self.transactor.trouble) = (0, None),
        }
        Ok(())
    }

    pub(in crate::sender) fn lose_question(&mut self, question: &Question, cause: &Cause) {
        self.transactor.asked = None;
        self.transactor.is_spent |= !matches!(question, Question::Find(..));
        self.transactor.coordinators.forget(question.subject());
        self.retry_later(Some(cause.clone()), false);
    }

    pub(super) fn retry_later(&mut self, why: Option<Cause>, is_busy: bool) {
        let Self { transactor, cx, .. } = self;
        let backoff = if is_busy { WHILE_BUSY } else { cx.config.retry_backoff };
        transactor.retry_at = cx.now + backoff.delay(transactor.failures, &mut cx.random);
        transactor.failures = transactor.failures.saturating_add(1);
        transactor.trouble = why.or(transactor.trouble.take());
        self.identity.trouble.clone_from(&transactor.trouble);
        cx.wake_by(transactor.retry_at);
    }

    fn apply_answer(
        &mut self,
        question: &Question,
        body: &[u8],
        version: i16,
    ) -> Result<Result<(), Refusal>, Malformed> {
        let plain = |code| (code, String::new());
        let open = &mut self.transactor.open;
        Ok(match (question, open) {
            (Question::Find(subject, key), _) => find_coordinator::parse(body, version)?
                .map(|found| self.learn_coordinator(*subject, key.clone(), found))
                .map_err(plain),
            (Question::Init, _) | (_, None) => {
                init_producer_id::parse(body, version)?.map(|new| self.adopt(new)).map_err(plain)
            }
            (Question::AddPartitions(end), Some(open)) => {
                let answer = transaction::parse_add_partitions(body, version)?;
                all_of(end - open.added, &answer)?.map(|()| self.grant_admission(*end))
            }
            (Question::AddOffsets(group), Some(open)) => {
                let refusal = transaction::parse_add_offsets(body, version)?;
                refusal.map(plain).map_or(Ok(()), Err).map(|()| open.groups.push(group.clone()))
            }
            (Question::CommitOffsets(count), Some(open)) => {
                all_of(*count, &transaction::parse_offset_commit(body, version)?)?.map(|()| {
                    // They are gone if the transaction has failed meanwhile.
                    if let Some((stored, _)) = open.offsets.pop_front() {
                        stored.replier.answer(Ok(()));
                        open.gate.leave();
                    }
                })
            }
            (Question::End { commit }, Some(_)) => transaction::parse_end(body, version)?
                .map(|next| self.ended(*commit, next))
                .map_err(plain),
        })
    }

    fn adopt(&mut self, producer: (i64, i16)) {
        (self.transactor.producer, self.transactor.is_spent) =
            (Some(producer), producer.1 == i16::MAX);
        self.identity.adopt(producer);
        self.waits.news = true;
    }

    fn grant_admission(&mut self, end: usize) {
        let Some(open) = &mut self.transactor.open else { return };
        let start = std::mem::replace(&mut open.added, end);
        let granted = open.slots[start..end].to_vec();
        for slot in granted {
            self.partitions[slot].admission = Admission::Granted;
            self.review(slot);
        }
    }

    fn ended(&mut self, committed: bool, next: Option<(i64, i16)>) {
        // An epoch that has not moved is no new one.
        match next.filter(|next| Some(*next) != self.transactor.producer) {
            Some(next) => self.adopt(next),
            None => self.transactor.is_spent |= !committed || self.transactor.is_v2,
        }
        self.close_open(committed);
    }

    fn hear_refusal(&mut self, question: &Question, code: ErrorCode, cause: Cause) {
        if matches!(code, ErrorCode::NOT_COORDINATOR | ErrorCode::COORDINATOR_NOT_AVAILABLE) {
            self.transactor.coordinators.forget(question.subject());
        }
        if code.is_retriable() {
            return self.retry_later(Some(cause), code == ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        let (is_v2, may_have_timed_out) = (self.transactor.is_v2, self.may_have_timed_out());
        let Some(open) = &mut self.transactor.open else { return self.halt_for(code, cause) };
        let is_only_attempt = open.stage == Stage::Committing { attempts: 1 };
        let what = match (question, code) {
            // What would have opened it never arrived.
            (Question::End { commit: false }, ErrorCode::INVALID_TXN_STATE)
                if !is_v2 && open.added == 0 && open.groups.is_empty() =>
            {
                return self.ended(false, None);
            }
            (Question::End { commit: true }, ErrorCode::INVALID_TXN_STATE) if is_v2 => {
                if !may_have_timed_out {
                    open.stage = Stage::Aborting;
                    return self.halt_for(ErrorCode::PRODUCER_FENCED, cause);
                }
                "the coordinator has aborted it for outlasting transaction.timeout.ms"
            }
            (Question::End { .. }, ErrorCode::TRANSACTION_ABORTABLE) if is_only_attempt => {
                "its commit was refused"
            }
            (Question::End { .. } | Question::Find(CoordinatorType::Transaction, _), _)
            | (_, ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_ID_MAPPING)
            | (_, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED) => {
                if matches!(question, Question::End { .. })
                    && is_only_attempt
                    && code.proves_unwritten()
                {
                    open.stage = Stage::Committing { attempts: 0 };
                }
                return self.halt_for(code, cause);
            }
            (Question::AddPartitions(_), _) => "a partition could not be added to it",
            _ => "its offsets were refused",
        };
        open.gate.fail(&Failure::new(ErrorKind::Broker, what).because(cause).into());
        if matches!(open.stage, Stage::Committing { .. })
            && matches!(question, Question::End { .. })
        {
            open.stage = Stage::Aborting;
        }
    }

    pub(super) fn halt_for(&mut self, code: ErrorCode, cause: Cause) {
        let (kind, what) = match code {
            ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH => {
                (ErrorKind::Fenced, FENCED)
            }
            ErrorCode::INVALID_TRANSACTION_TIMEOUT => {
                (ErrorKind::Config, "transaction.timeout.ms is above the broker's maximum")
            }
            _ => (ErrorKind::Broker, "the transaction coordinator refuses this producer"),
        };
        self.halt_transactions(kind, what, Some(cause));
    }
}

fn all_of(asked: usize, answer: &Partitions<'_>) -> Result<Result<(), Refusal>, Malformed> {
    match answer.refusal {
        Some((code, topic, index)) => {
            Ok(Err((code, format!(" for partition {index} of {}", quoted(topic)))))
        }
        None if answer.accepted == asked => Ok(Ok(())),
        None => Err(Malformed("it leaves out a partition")),
    }
}
