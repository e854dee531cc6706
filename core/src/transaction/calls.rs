//! The user's calls that wait on the transaction manager: init, begin, send offsets, prepare, commit
//! and abort.

use super::{Event, OpenTransaction, TransactionManager};
use crate::accumulator::{Call, Transaction};
use crate::base::time::Time;
use crate::client::giving_up_on;
use crate::context::Context;
use crate::types::error::{Cause, Error, ErrorKind, Failure, Recovery};

/// What other components know of why a call has not finished.
pub(crate) trait Obstacles {
    /// Why some partition's records have no outcome, if any has records.
    fn of_records(&self) -> Option<Cause>;
    /// Why the coordinator's next response has not come.
    fn of_coordinator(&self) -> Cause;
    /// Why no connection can be secured, if that is so.
    fn denial(&self) -> Option<Cause>;
}

impl TransactionManager {
    pub(crate) fn take_call(&mut self, call: Call, deadline: Time) {
        match (call, &mut self.open) {
            (Call::Offsets(offsets), Some(open)) => open.offsets.push_back((offsets, deadline)),
            (call, _) => self.calls.push((call, deadline)),
        }
    }

    /// Fails the producer if its first call cannot get a connection secured. Fails the transaction if
    /// its offsets are overdue, since offsets that may or may not be stored leave nothing sure to commit.
    pub(crate) fn give_up_if_due(&mut self, obstacles: &impl Obstacles, cx: &Context) {
        self.refuse_late_prepare(cx);
        if !self.has_epoch()
            && !self.calls.is_empty()
            && let Some(denial) = obstacles.denial()
        {
            let (kind, what) = giving_up_on(&denial);
            self.halt(kind, what, Some(denial), cx);
        }
        if let Some(open) = &self.open
            && open.offsets.iter().any(|(_, deadline)| *deadline <= cx.now)
        {
            let failure = Failure::new(ErrorKind::TimedOut, "its offsets were not stored in time");
            open.gate.fail(&failure.because(obstacles.of_coordinator()).into());
        }
    }

    /// Answers each call that has its result, or whose deadline has come.
    pub(crate) fn answer_calls(
        &mut self,
        is_closing: bool,
        obstacles: &impl Obstacles,
        cx: &Context,
    ) {
        let mut calls = std::mem::take(&mut self.calls);
        calls.retain(|(call, deadline)| {
            let late = |manager: &Self, kind, what| {
                let failure =
                    || Failure::new(kind, what).because(manager.why_unfinished(obstacles));
                (*deadline <= cx.now).then(|| failure().advising(Recovery::Retry))
            };
            let is_over = match call {
                Call::Init(reply_to) => {
                    let what = "the producer had no epoch by the deadline";
                    let answer =
                        self.refusal(is_closing).map(Err).or(self.producer.map(|_| Ok(())));
                    reply_to
                        .settle(answer.or_else(|| late(self, ErrorKind::TimedOut, what).map(Err)))
                }
                Call::Begin(reply_to) => {
                    let what = "no transaction could begin by the deadline";
                    let answer = self.refusal(is_closing).map(Err).or_else(|| self.try_begin(cx));
                    reply_to
                        .settle(answer.or_else(|| late(self, ErrorKind::TimedOut, what).map(Err)))
                }
                Call::Prepare(gate, reply_to) => {
                    let what = "the transaction was not prepared by the deadline";
                    let answer = self.prepared(gate, cx);
                    reply_to
                        .settle(answer.or_else(|| late(self, ErrorKind::TimedOut, what).map(Err)))
                }
                Call::Resume(prepared, reply_to) => {
                    let refusal = self.refusal(is_closing);
                    reply_to
                        .settle(Some(refusal.map_or_else(|| Ok(self.resume(prepared, cx)), Err)))
                }
                Call::End { gate, commit, reply_to } => {
                    let (kind, what) = match commit {
                        true => (ErrorKind::InDoubt, "the commit is still under way; commit again"),
                        false => (ErrorKind::TimedOut, "the abort is still under way"),
                    };
                    reply_to
                        .settle(gate.verdict(*commit).or_else(|| late(self, kind, what).map(Err)))
                }
                // Offsets come only from inside a gate, so the open transaction has taken them.
                Call::Offsets(_) => true,
            };
            !is_over
        });
        self.calls = calls;
    }

    fn refusal(&self, is_closing: bool) -> Option<Error> {
        self.fatal
            .clone()
            .or_else(|| is_closing.then(|| Failure::closed().advising(Recovery::Fatal)))
    }

    /// `None` if the call has to wait, for the last transaction to end or for a new epoch.
    fn try_begin(&mut self, cx: &Context) -> Option<Result<Transaction, Error>> {
        if self.open.as_ref().is_some_and(|open| open.gate.read().is_left_prepared()) {
            let what = "a prepared transaction's last handle was dropped, so this producer can never \
                        learn how it ends; end it with commit_prepared or abort_prepared, and only \
                        then build a new producer";
            self.halt(ErrorKind::Misuse, what, None, cx);
            return self.fatal.clone().map(Err);
        }
        if let Some(open) = &self.open {
            let what = match open.gate.read() {
                reading if reading.is_preparing() => {
                    "a prepared transaction is open; commit or abort it through its handle, or use \
                     a producer with another transactional.id"
                }
                reading if reading.is_shut() => return None,
                _ => "a transaction is open already; commit it, abort it or drop its handles",
            };
            return Some(Err(Failure::new(ErrorKind::Misuse, what).into()));
        }
        if self.needs_epoch() {
            return None;
        }
        self.prepared_ending = None;
        self.features.transaction_began(cx.now);
        let gate = self.open.insert(OpenTransaction::default()).gate.clone();
        self.events.push_back(Event::Began(gate.clone()));
        Some(Ok(Transaction::new(cx.accumulator.clone(), gate)))
    }

    fn why_unfinished(&self, obstacles: &impl Obstacles) -> Cause {
        obstacles.of_records().unwrap_or_else(|| match &self.open {
            Some(open) if !open.gate.read().is_drained() => {
                Cause::new("a call that began in the transaction has not returned")
            }
            _ => obstacles.of_coordinator(),
        })
    }
}
