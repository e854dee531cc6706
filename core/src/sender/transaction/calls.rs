//! The calls that wait on a transaction.

use super::Open;
use crate::accumulator::{Call, Transaction};
use crate::base::time::Time;
use crate::sender::Sender;
use crate::types::error::{Error, ErrorKind, Failure, Recovery};

impl Sender {
    pub(in crate::sender) fn take_call(&mut self, call: Call, deadline: Time) {
        match (call, &mut self.transactor.open) {
            (Call::Offsets(offsets), Some(open)) => open.offsets.push_back((offsets, deadline)),
            (call, _) => self.transactor.calls.push((call, deadline)),
        }
    }

    /// Offsets that may or may not be stored leave nothing sure to commit.
    pub(super) fn expire_offsets(&mut self) {
        let Some(open) = &self.transactor.open else { return };
        let first = open.offsets.iter().map(|(_, deadline)| *deadline).min();
        if first.is_some_and(|deadline| self.cx.is_due(deadline)) {
            let failure = Failure::new(ErrorKind::TimedOut, "its offsets were not stored in time");
            open.gate.fail(&failure.because(self.coordinator_trouble()).into());
        }
    }

    pub(super) fn answer_calls(&mut self) {
        let mut calls = std::mem::take(&mut self.transactor.calls);
        calls.retain(|(call, deadline)| !self.answer_call(call, *deadline));
        self.transactor.calls = calls;
    }

    /// Says whether the wait is over.
    fn answer_call(&mut self, call: &Call, deadline: Time) -> bool {
        let overdue = self.cx.is_due(deadline);
        let late = |sender: &Self, kind, what| {
            Failure::new(kind, what).because(sender.why_unfinished()).advising(Recovery::Retry)
        };
        match call {
            Call::Init(replier) => {
                let what = "the producer had no epoch by the deadline";
                let started = self.transactor.producer.map(|_| Ok(()));
                let answer = self.refusal().map(Err).or(started);
                replier.settle(
                    answer.or_else(|| overdue.then(|| Err(late(self, ErrorKind::TimedOut, what)))),
                )
            }
            Call::Begin(replier) => {
                let what = "no transaction could begin by the deadline";
                let answer = self.refusal().map(Err).or_else(|| self.try_begin());
                replier.settle(
                    answer.or_else(|| overdue.then(|| Err(late(self, ErrorKind::TimedOut, what)))),
                )
            }
            Call::End { gate, commit, replier } => {
                let (kind, what) = match commit {
                    true => (ErrorKind::InDoubt, "the commit is still under way; commit again"),
                    false => (ErrorKind::TimedOut, "the abort is still under way"),
                };
                replier.settle(
                    gate.verdict(*commit).or_else(|| overdue.then(|| Err(late(self, kind, what)))),
                )
            }
            // These are inside a gate, so there is an open transaction and it has them.
            Call::Offsets(_) => true,
        }
    }

    fn refusal(&self) -> Option<Error> {
        let closed =
            || self.waits.is_closing().then(|| Failure::closed().advising(Recovery::Fatal));
        self.transactor.fatal.clone().or_else(closed)
    }

    fn try_begin(&mut self) -> Option<Result<Transaction, Error>> {
        let Self { transactor, cx, .. } = self;
        if let Some(open) = &transactor.open {
            let what = "a transaction is open already; commit it, abort it or drop its handles";
            let refusal = || Err(Failure::new(ErrorKind::Misuse, what).into());
            return (!open.gate.read().is_shut()).then(refusal);
        }
        if transactor.needs_epoch() {
            return None;
        }
        transactor.features.transaction_began(cx.now);
        let gate = transactor.open.insert(Open::default()).gate.clone();
        cx.transaction = Some(gate.clone());
        Some(Ok(Transaction::new(cx.accumulator.clone(), gate)))
    }
}
