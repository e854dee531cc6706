//! Prepared transactions: handing one out, taking one up in a new process, and saying how it ended.
//!
//! The coordinator knows nothing of preparing. A prepared transaction is an open one that nobody
//! writes to, and whoever has its producer id and epoch can end it. So its end may be asked for twice,
//! by two processes, and long after the transactional id has moved on.
//!
//! 1. No transaction follows a prepared one under the same epoch, or the old value would end the new
//!    transaction. Version 2 sees to that. Under version 1 we ask for a new epoch.
//! 2. Success from EndTxn is then proof of the end that was asked for, and `INVALID_TXN_STATE` is proof
//!    of the other end.
//! 3. "Fenced" proves nothing. It is the answer after a timeout under version 1, and also after a commit
//!    once the id has been used again. The log is then read at the transaction's *witness*, one of
//!    its records. If the log cannot tell either, the transaction is in doubt.
//! 4. A new epoch makes the coordinator forget, so none is asked for until the next `begin`.

use std::sync::Arc;

use super::coordinators::Role;
use super::{OpenTransaction, Stage, TransactionManager};
use crate::accumulator::{Gate, Transaction};
use crate::base::text::quoted;
use crate::client::{NetworkClient, Response};
use crate::context::Context;
use crate::protocol::fetch::{self, Standing};
use crate::protocol::{ErrorCode, Malformed, metadata};
use crate::types::error::{Cause, Error, ErrorKind, Failure, Recovery};
use crate::types::prepared::{Contents, PreparedTransaction, Witness};

const LOST: &str = "the prepared transaction was aborted, and its records are lost: it outlasted \
                    transaction.timeout.ms, a producer with its transactional.id was built before \
                    this commit, or its abort was asked for";
const FORGOTTEN: &str = "the prepared transaction has ended, and may be committed or lost: the \
                         coordinator no longer knows, because it timed out or because its \
                         transactional.id has been used again or has expired, and the log cannot \
                         tell";
const GONE: &str = "the record is no longer there";

impl TransactionManager {
    /// Fails a transaction that is too old to be prepared. The application can still do its work
    /// again, which it cannot once it has saved its checkpoint.
    pub(super) fn refuse_late_prepare(&self, cx: &Context) {
        if let Some(open) = &self.open
            && open.stage != Stage::Prepared
            && open.gate.read().is_preparing()
            && open.contact_at.is_some_and(|at| at + cx.config.transaction_timeout <= cx.now)
        {
            let what = "it outlasted transaction.timeout.ms before it was prepared";
            open.gate.fail(&Failure::new(ErrorKind::TimedOut, what).into());
        }
    }

    /// The answer to a `prepare`, once it has one. The caller adds the cluster's id.
    pub(super) fn prepared(
        &self,
        gate: &Gate,
        cx: &Context,
    ) -> Option<Result<PreparedTransaction, Error>> {
        if !gate.read().is_preparing() {
            return Some(Err(gate.why_shut()));
        }
        let open = self.open.as_ref().filter(|open| open.stage == Stage::Prepared)?;
        Some(Ok(PreparedTransaction {
            cluster_id: String::new(),
            transactional_id: cx.config.transactional_id.clone()?,
            contents: match open.contact_at {
                None => Contents::Empty,
                Some(_) if self.is_v2 => Contents::V2,
                Some(_) => Contents::V1,
            },
            producer: self.producer?,
            witness: gate.witness().cloned(),
        }))
    }

    /// Makes another process's prepared transaction the open one, under its producer id and epoch.
    pub(super) fn resume(&mut self, prepared: &PreparedTransaction, cx: &Context) -> Transaction {
        let gate = Arc::new(Gate::prepared(prepared.witness.clone()));
        (self.producer, self.is_v2) = (Some(prepared.producer), prepared.contents == Contents::V2);
        self.open = Some(OpenTransaction {
            gate: gate.clone(),
            contact_at: (prepared.contents != Contents::Empty).then_some(cx.now),
            stage: Stage::Prepared,
            ..OpenTransaction::default()
        });
        Transaction::new(cx.accumulator.clone(), gate)
    }

    /// The coordinator has refused for good to end the prepared transaction (rules 2 and 3).
    pub(super) fn handle_prepared_refusal(
        &mut self,
        commit: bool,
        code: ErrorCode,
        cause: Cause,
        cx: &Context,
    ) {
        let Some(open) = &mut self.open else { return };
        match code {
            ErrorCode::INVALID_TXN_STATE => self.conclude_prepared(commit, !commit, cause, cx),
            ErrorCode::PRODUCER_FENCED
            | ErrorCode::INVALID_PRODUCER_EPOCH
            | ErrorCode::INVALID_PRODUCER_ID_MAPPING => {
                open.stage = Stage::Reading { commit };
                self.failures = 0;
                if open.gate.witness().is_none() {
                    self.leave_in_doubt(Cause::new("no offset of a record of it is known"), cx);
                }
            }
            _ => {
                // A commit that was refused at its only attempt has changed nothing.
                if open.stage == (Stage::Committing { attempts: 1 }) && code.proves_unwritten() {
                    open.stage = Stage::Committing { attempts: 0 };
                }
                self.halt_for(code, cause, cx);
            }
        }
    }

    pub(super) fn witness(&self) -> Option<&Witness> {
        self.open.as_ref()?.gate.witness()
    }

    /// Metadata says who leads the witness's partition.
    pub(super) fn handle_leader<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        Response { node, body, version, .. }: Response<'_>,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let answer = metadata::parse(body, version)?;
        let Some(Witness { topic, partition, .. }) = self.witness().cloned() else { return Ok(()) };
        let found = answer.topics.iter().find(|found| found.name == topic);
        let leader = found.and_then(|found| found.layout.partitions.get(partition as usize));
        let broker = leader.and_then(|it| answer.brokers.iter().find(|each| each.id == it.leader));
        match (found.and_then(|found| found.error), broker) {
            (None, Some(broker)) => {
                let leader = (broker.id, broker.address.clone());
                self.learn_coordinator(client, (Role::Leader, &topic), leader, cx);
            }
            (Some(code), _)
                if code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION || !code.is_retriable() =>
            {
                self.leave_in_doubt(client.name(node).answered(code, ""), cx);
            }
            (None, None) if found.is_some() && leader.is_none() => {
                self.leave_in_doubt(Cause::new(GONE), cx);
            }
            _ => self.read_again(Cause::new("the partition has no leader"), false, cx),
        }
        Ok(())
    }

    /// The witness's leader has answered.
    pub(super) fn handle_witness<T>(
        &mut self,
        client: &NetworkClient<T>,
        commit: bool,
        Response { node, body, version, .. }: Response<'_>,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let Some((witness, producer)) = self.witness().zip(self.producer) else { return Ok(()) };
        match fetch::parse(body, version, (producer.id, producer.epoch), witness.offset)? {
            Ok(standing @ (Standing::Committed | Standing::Aborted)) => {
                let cause = self.at_witness(Cause::new("the log shows it"));
                self.conclude_prepared(commit, standing == Standing::Committed, cause, cx);
            }
            Ok(Standing::Undecided) => {
                let what = "the log cannot be read until the transactions that are open there end";
                self.read_again(Cause::new(what), true, cx);
            }
            Ok(Standing::Gone) | Err(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                self.leave_in_doubt(Cause::new(GONE), cx);
            }
            Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED) => {
                let what = "refuses to show it; grant this client Read on the topic, and ask again";
                self.leave_in_doubt(client.name(node).cause(what), cx);
            }
            Err(code) if code.is_retriable() => {
                self.coordinators.forget(Role::Leader);
                self.read_again(client.name(node).answered(code, ""), false, cx);
            }
            Err(code) => self.leave_in_doubt(client.name(node).answered(code, ""), cx),
        }
        Ok(())
    }

    /// The transaction was ended by somebody else, so this producer's epoch is of no more use.
    fn conclude_prepared(&mut self, commit: bool, is_committed: bool, cause: Cause, cx: &Context) {
        if commit && !is_committed {
            return self.halt_prepared(ErrorKind::Lost, LOST, cause, cx);
        }
        if let Some(open) = &self.open {
            open.gate.conclude(Ok(is_committed));
        }
        let what = "the producer is fenced: its prepared transaction was ended from elsewhere";
        self.halt(ErrorKind::Fenced, what, Some(cause), cx);
    }

    fn leave_in_doubt(&mut self, why: Cause, cx: &Context) {
        self.halt_prepared(ErrorKind::InDoubt, FORGOTTEN, self.at_witness(why), cx);
    }

    /// Halts with an error that already says what became of the transaction.
    fn halt_prepared(&mut self, kind: ErrorKind, what: &str, cause: Cause, cx: &Context) {
        if let Some(open) = &self.open {
            let failure = Failure::new(kind, what).because(cause.clone());
            open.gate.conclude(Err(failure.advising(Recovery::Fatal)));
        }
        self.halt(kind, what, Some(cause), cx);
    }

    fn read_again(&mut self, why: Cause, is_soon: bool, cx: &mut Context) {
        self.retry_later(Some(self.at_witness(why)), is_soon, cx);
    }

    fn at_witness(&self, cause: Cause) -> Cause {
        let Some(Witness { topic, partition, offset }) = self.witness() else { return cause };
        let place = format!("offset {offset} of partition {partition} of {}", quoted(topic));
        Cause::explained(&place, Some(cause))
    }
}
