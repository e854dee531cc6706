//! Moving the open transaction towards its end, and ending transactions for good.

use super::{Event, Stage, TransactionManager};
use crate::base::time::Time;
use crate::context::Context;
use crate::protocol::ErrorCode;
use crate::types::error::{Cause, ErrorKind, Failure, Recovery};

const FENCED: &str = "the producer is fenced: a newer one has its transactional.id, or a \
                      transaction outlasted transaction.timeout.ms";

/// What is left of the open transaction's records.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outstanding {
    /// Some have no outcome.
    pub(crate) has_records: bool,
    /// A Produce request is in flight, even if its records have expired.
    pub(crate) has_requests: bool,
}

impl TransactionManager {
    /// Acts on what the gate says, and on failures. `has_records` if some record has no outcome.
    pub(crate) fn advance(&mut self, has_records: bool, cx: &Context) {
        let Some(open) = &mut self.open else { return };
        let gate = open.gate.clone();
        if open.is_ending() && self.fatal.is_none() {
            return;
        }
        if gate.read().is_aborting() {
            for (offsets, _) in open.offsets.drain(..) {
                offsets.reply_to.answer(Err(gate.why_shut()));
                gate.leave();
            }
            let cause = Cause::of(&gate.why_shut());
            if cause.code == Some(ErrorCode::INVALID_PRODUCER_EPOCH) && !self.may_have_timed_out(cx)
            {
                self.halt_for(ErrorCode::INVALID_PRODUCER_EPOCH, cause, cx);
            }
        }
        let Some(open) = &mut self.open else { return };
        let reading = gate.read();
        let has_just_drained = reading.is_drained() && open.stage == Stage::Writing;
        if has_just_drained {
            open.stage = Stage::Settling;
        }
        if reading.is_aborting() && (has_just_drained || has_records) {
            self.events.push_back(Event::FailRecords(Cause::of(&gate.why_shut())));
        } else if has_just_drained {
            self.events.push_back(Event::Flush);
        }
    }

    /// Whether the open transaction takes no more records, and waits only for those that it has.
    pub(crate) fn is_settling(&self) -> bool {
        let is_halted = self.fatal.is_some();
        self.open.as_ref().is_some_and(|open| {
            matches!(open.stage, Stage::Settling | Stage::Prepared)
                || (open.is_ending() && is_halted)
        })
    }

    /// Prepares, commits or aborts a transaction that [is settling](Self::is_settling), once rule 3 allows.
    pub(crate) fn end_if_settled(&mut self, outstanding: Outstanding) {
        let Some(open) = self.open.as_mut().filter(|_| !outstanding.has_records) else { return };
        let reading = open.gate.read();
        let commit = !reading.is_aborting();
        let is_quiet = self.asked.is_none() && !outstanding.has_requests;
        if self.fatal.is_some() {
            self.close_open(false);
        } else if is_quiet && reading.is_preparing() {
            open.stage = Stage::Prepared;
        } else if is_quiet && open.contact_at.is_some() {
            open.stage = if commit { Stage::Committing { attempts: 0 } } else { Stage::Aborting };
            (self.retry_at, self.failures) = (Time::ZERO, 0);
        } else if is_quiet {
            // The coordinator has never heard of it.
            self.close_open(commit);
        }
    }

    /// The producer's close aborts the open transaction, unless it is prepared or its commit has been
    /// asked for.
    pub(crate) fn abort_for_close(&self) {
        if let Some(open) = &self.open {
            open.gate.abandon();
        }
    }

    /// Ends transactions for good. If a commit has been sent, nobody can say what came of it.
    pub(crate) fn halt(&mut self, kind: ErrorKind, what: &str, why: Option<Cause>, cx: &Context) {
        if cx.config.transactional_id.is_none() || self.fatal.is_some() {
            return;
        }
        let error = Failure::new(kind, what).because(why).advising(Recovery::Fatal);
        let cause = Cause::of(&error);
        if let Some(open) = &self.open {
            let unknown = "the transaction may or may not be committed";
            let in_doubt = Failure::new(ErrorKind::InDoubt, unknown).because(cause.clone());
            open.gate.conclude(Err(match open.stage {
                Stage::Committing { attempts: 1.. } | Stage::Reading { .. } => {
                    in_doubt.advising(Recovery::Fatal)
                }
                _ => error.clone(),
            }));
        }
        if kind != ErrorKind::Closed && !cx.config.only_ends_prepared {
            cx.declare_fatal(cause.clone());
        }
        self.fatal = Some(error);
        self.events.push_back(Event::Halted(cause));
    }

    /// The same for an error code of a coordinator or of a leader.
    pub(super) fn halt_for(&mut self, code: ErrorCode, cause: Cause, cx: &Context) {
        let (kind, what) = match code {
            ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH => {
                (ErrorKind::Fenced, FENCED)
            }
            ErrorCode::INVALID_TRANSACTION_TIMEOUT => {
                (ErrorKind::Config, "transaction.timeout.ms is above the broker's maximum")
            }
            _ => (ErrorKind::Broker, "the transaction coordinator refuses this producer"),
        };
        self.halt(kind, what, Some(cause), cx);
    }

    /// Whether losing our epoch can be put down to a timeout that an abort recovers from (rule 6).
    pub(super) fn may_have_timed_out(&self, cx: &Context) -> bool {
        let contact_at = self.open.as_ref().and_then(|open| open.contact_at);
        self.is_v2 && contact_at.is_some_and(|at| at + cx.config.transaction_timeout <= cx.now)
    }

    pub(super) fn close_open(&mut self, is_committed: bool) {
        if let Some(open) = self.open.take() {
            let partitions = open.partitions.iter().map(|partition| partition.index);
            self.events.push_back(Event::Ended(partitions.collect()));
            open.gate.conclude(Ok(is_committed));
        }
    }
}

impl super::OpenTransaction {
    /// Whether all that is left is to learn how it ends.
    fn is_ending(&self) -> bool {
        matches!(self.stage, Stage::Committing { .. } | Stage::Aborting | Stage::Reading { .. })
    }
}
