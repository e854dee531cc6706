//! What a coordinator's response means: go on, ask again, abort or give up.

use std::time::Duration;

use super::coordinators::Role;
use super::{Event, Stage, TransactionManager, TxnRequest};
use crate::base::ids::ProducerIdAndEpoch;
use crate::base::text::quoted;
use crate::base::time::{Backoff, Time};
use crate::client::{NetworkClient, Response};
use crate::context::Context;
use crate::protocol::find_coordinator::{self, CoordinatorType};
use crate::protocol::transaction::{self, Partitions};
use crate::protocol::{ErrorCode, Malformed, init_producer_id};
use crate::types::error::{Cause, ErrorKind, Failure};

/// For `CONCURRENT_TRANSACTIONS`. The transaction before is usually finished in a few milliseconds.
const WHILE_BUSY: Backoff =
    Backoff { base: Duration::from_millis(2), max: Duration::from_millis(50) };

/// How long an answer to EndTxn is taken as proof that there is no successor (rule 8).
const CHECK_LIFETIME: Duration = Duration::from_secs(1);

/// An error code, and the words that name the partition that it is about, if it is about one.
type Refusal = (ErrorCode, String);

impl TransactionManager {
    pub(crate) fn handle_response<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        request: &TxnRequest,
        response: Response<'_>,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        if self.fatal.is_some() {
            return Ok(());
        }
        let applied = self.apply_response(client, request, response, cx)?;
        self.asked = None;
        match applied {
            Err((code, place)) => {
                if code == ErrorCode::NOT_COORDINATOR {
                    let denials = self.coordinators.count_denial(request.role());
                    client.note_denials(response.node, denials);
                }
                let cause = client.name(response.node).answered(code, "");
                self.handle_refusal(
                    request,
                    code,
                    cause.reworded(format_args!("{cause}{place}")),
                    cx,
                );
            }
            // Finding a coordinator that then refuses is no progress, so the backoff goes on growing.
            Ok(()) if matches!(request, TxnRequest::FindCoordinator(..)) => {}
            // These have dealt with their own refusals.
            Ok(()) if request.role() == Role::Leader => {}
            Ok(()) => {
                (self.failures, self.trouble) = (0, None);
                self.coordinators.clear_denials(request.role());
            }
        }
        Ok(())
    }

    /// The request will get no response, and may still reach the coordinator (rule 5).
    pub(crate) fn handle_failure(&mut self, request: &TxnRequest, cause: Cause, cx: &mut Context) {
        self.asked = None;
        self.is_epoch_spent |= !matches!(request, TxnRequest::FindCoordinator(..));
        self.coordinators.forget(request.role());
        self.retry_later(Some(cause), false, cx);
    }

    pub(super) fn retry_later(&mut self, why: Option<Cause>, is_busy: bool, cx: &mut Context) {
        let backoff = if is_busy { WHILE_BUSY } else { cx.config.retry_backoff };
        self.retry_at = cx.after_backoff(backoff, self.failures);
        self.failures = self.failures.saturating_add(1);
        self.trouble = why.or(self.trouble.take());
        self.events.push_back(Event::Retrying(self.trouble.clone()));
    }

    fn apply_response<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        request: &TxnRequest,
        response: Response<'_>,
        cx: &mut Context,
    ) -> Result<Result<(), Refusal>, Malformed> {
        let Response { body, version, .. } = response;
        let plain = |code| (code, String::new());
        Ok(match (request, &mut self.open) {
            (TxnRequest::FindCoordinator(_, key), _) => find_coordinator::parse(body, version)?
                .map(|found| self.learn_coordinator(client, (request.role(), key), found, cx))
                .map_err(plain),
            (TxnRequest::CheckEpoch { .. }, _) => match transaction::parse_end(body, version)? {
                // The coordinator looks at the state only if the epoch is right.
                Ok(_) | Err(ErrorCode::INVALID_TXN_STATE) => {
                    (self.prepared_ending, self.checked_until) = (None, cx.now + CHECK_LIFETIME);
                    Ok(())
                }
                Err(code) => Err(plain(code)),
            },
            (TxnRequest::FindLeader, _) => return self.handle_leader(client, response, cx).map(Ok),
            (TxnRequest::ReadWitness { commit }, _) => {
                return self.handle_witness(client, *commit, response, cx).map(Ok);
            }
            (TxnRequest::InitProducerId, _) | (_, None) => {
                init_producer_id::parse(body, version)?.map(|new| self.adopt(new)).map_err(plain)
            }
            (TxnRequest::AddPartitions(end), Some(open)) => all_of(
                end - open.added,
                &transaction::parse_add_partitions(body, version)?,
            )?
            .map(|()| {
                let added = &open.partitions[std::mem::replace(&mut open.added, *end)..*end];
                self.events.extend(added.iter().map(|partition| Event::Admitted(partition.index)));
            }),
            (TxnRequest::AddOffsets(group), Some(open)) => {
                let refusal = transaction::parse_add_offsets(body, version)?;
                refusal.map(plain).map_or(Ok(()), Err).map(|()| open.groups.push(group.clone()))
            }
            (TxnRequest::CommitOffsets(count), Some(open)) => {
                all_of(*count, &transaction::parse_offset_commit(body, version)?)?.map(|()| {
                    // The offsets are gone if the transaction has failed meanwhile.
                    if let Some((stored, _)) = open.offsets.pop_front() {
                        stored.reply_to.answer(Ok(()));
                        open.gate.leave();
                    }
                })
            }
            (TxnRequest::End { commit }, Some(_)) => transaction::parse_end(body, version)?
                .map(|next| self.handle_end(*commit, next, cx.now))
                .map_err(plain),
        })
    }

    fn adopt(&mut self, producer: ProducerIdAndEpoch) {
        (self.producer, self.is_epoch_spent) = (Some(producer), producer.next_epoch().is_none());
        self.checked_until = Time::ZERO;
        self.events.push_back(Event::EpochGranted(producer));
    }

    fn handle_end(&mut self, is_committed: bool, next: Option<ProducerIdAndEpoch>, now: Time) {
        let has_failed = self.open.as_ref().is_some_and(|open| open.gate.read().has_failed());
        // An epoch that has not moved is no new one.
        match next.filter(|next| Some(*next) != self.producer) {
            Some(next) => self.adopt(next),
            None => self.is_epoch_spent |= has_failed || self.is_v2,
        }
        if self.is_handed_out() {
            self.is_epoch_spent |= !self.is_v2;
            self.prepared_ending = Some(is_committed);
        } else if self.needs_epoch() {
            self.checked_until = now + CHECK_LIFETIME;
        }
        self.close_open(is_committed);
    }

    fn is_handed_out(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.gate.read().is_handed_out())
    }

    fn handle_refusal(
        &mut self,
        request: &TxnRequest,
        code: ErrorCode,
        cause: Cause,
        cx: &mut Context,
    ) {
        if matches!(code, ErrorCode::NOT_COORDINATOR | ErrorCode::COORDINATOR_NOT_AVAILABLE) {
            self.coordinators.forget(request.role());
        }
        if code.is_retriable() {
            return self.retry_later(Some(cause), code == ErrorCode::CONCURRENT_TRANSACTIONS, cx);
        }
        if let TxnRequest::End { commit } = request
            && self.is_handed_out()
        {
            return self.handle_prepared_refusal(*commit, code, cause, cx);
        }
        let (is_v2, may_have_timed_out) = (self.is_v2, self.may_have_timed_out(cx));
        let Some(open) = &mut self.open else { return self.halt_for(code, cause, cx) };
        let is_end = matches!(request, TxnRequest::End { .. });
        let is_only_attempt = open.stage == Stage::Committing { attempts: 1 };
        let what = match (request, code) {
            // The request that would have opened the transaction never arrived.
            (TxnRequest::End { commit: false }, ErrorCode::INVALID_TXN_STATE)
                if !is_v2 && open.added == 0 && open.groups.is_empty() =>
            {
                return self.handle_end(false, None, cx.now);
            }
            (TxnRequest::End { commit: true }, ErrorCode::INVALID_TXN_STATE) if is_v2 => {
                if !may_have_timed_out {
                    open.stage = Stage::Aborting;
                    return self.halt_for(ErrorCode::PRODUCER_FENCED, cause, cx);
                }
                "the coordinator has aborted it for outlasting transaction.timeout.ms"
            }
            (TxnRequest::End { .. }, ErrorCode::TRANSACTION_ABORTABLE) if is_only_attempt => {
                "its commit was refused"
            }
            (
                TxnRequest::End { .. }
                | TxnRequest::FindCoordinator(CoordinatorType::Transaction, _),
                _,
            )
            | (_, ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_ID_MAPPING)
            | (_, ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED) => {
                // A commit that was refused at its only attempt is not in doubt.
                if is_end && is_only_attempt && code.proves_unwritten() {
                    open.stage = Stage::Committing { attempts: 0 };
                }
                return self.halt_for(code, cause, cx);
            }
            (TxnRequest::AddPartitions(_), _) => "a partition could not be added to it",
            _ => "its offsets were refused",
        };
        open.gate.fail(&Failure::new(ErrorKind::Broker, what).because(cause).into());
        if is_end && matches!(open.stage, Stage::Committing { .. }) {
            open.stage = Stage::Aborting;
        }
    }
}

/// Whether all of the `asked` partitions were accepted.
fn all_of(asked: usize, answer: &Partitions<'_>) -> Result<Result<(), Refusal>, Malformed> {
    match answer.refusal {
        Some((code, topic, number)) => {
            Ok(Err((code, format!(" for partition {number} of {}", quoted(topic)))))
        }
        None if answer.accepted == asked => Ok(Ok(())),
        None => Err(Malformed("it leaves out a partition")),
    }
}
