//! Taking in outcomes, and deciding whether a failure has a fault to justify it.

use std::task::Poll;

use kuring_core::types::error::{Error, ErrorKind, Fate};
use kuring_core::types::outcome;

use super::super::mortality::Vitals;
use super::{Entry, Excuse, Ledger, State, id_of_token};
use crate::simulation::context::{Context, SHORTFALL};
use crate::simulation::draft::Likeness;
use crate::simulation::ledger::{Mailbox, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in super::super) enum Channel {
    /// The listener or the polled queue.
    Token(u64),
    /// `Recovered::take_failures`.
    Taken(Option<u64>),
    /// These two give the record's id.
    Callback(usize),
    Receipt(usize),
}

/// An outcome that was handed over while its process lived.
pub(in super::super) struct Heard {
    channel: Channel,
    outcome: Outcome,
    record: Option<Likeness>,
}

impl Heard {
    /// A function that posts each outcome that it is given, and can die before or after that. It
    /// checks nothing, because the producer would swallow its panic.
    pub(in super::super) fn hearer(
        vitals: &Vitals,
        mailbox: &Mailbox<Self>,
    ) -> impl Fn(Channel, &outcome::Outcome<'_>) + Send + use<> {
        let (vitals, post) = (vitals.clone(), mailbox.poster());
        move |channel, outcome| {
            if outcome.result().is_err() {
                vitals.note_failure();
            }
            if vitals.step() {
                let record = outcome.failed_record().map(Likeness::of);
                post(Self {
                    channel,
                    outcome: outcome.result().cloned().map_err(Error::clone),
                    record,
                });
            }
            vitals.step();
        }
    }
}

impl Ledger<'_> {
    pub(in super::super) fn hear_receipts(&mut self, is_alive: bool, cx: &mut Context) {
        for id in self.woken.take() {
            let entry = &mut self.entries[id];
            let polled = entry.receipt.as_mut().map(|receipt| receipt.poll(&self.woken.waker(id)));
            let Some(Poll::Ready(outcome)) = polled else { continue };
            entry.receipt = None;
            let error = outcome.as_ref().err();
            if is_alive {
                let record = error.and_then(Error::failed_record).map(Likeness::of);
                self.hear(Heard { channel: Channel::Receipt(id), outcome, record }, cx);
            } else if entry.is_unheard()
                && error.is_some_and(|error| error.kind() != ErrorKind::Kept)
            {
                entry.failed_at_death = true;
            }
        }
    }

    pub(in super::super) fn hear(&mut self, heard: Heard, cx: &mut Context) {
        let Heard { channel, outcome, record } = heard;
        let id = match channel {
            Channel::Token(token) => id_of_token(token),
            Channel::Taken(_) => record.expect("a failure comes with its record").id,
            Channel::Callback(id) | Channel::Receipt(id) => id,
        };
        cx.trace(format_args!("record {id} by {channel:x?}: {outcome:?}"));
        let (entry, process) = (&self.entries[id], &self.process);
        assert!(
            entry.state != State::Unaccepted,
            "record {id} has an outcome, and was not accepted"
        );
        match channel {
            Channel::Token(token) => assert_eq!(entry.token, Some(token)),
            Channel::Taken(token) => {
                assert!(token.is_none() && entry.token.is_none(), "record {id} has a listener");
                cx.cover("failure without a token handed over");
            }
            Channel::Callback(_) | Channel::Receipt(_) => {}
        }
        let is_again =
            entry.outcomes.iter().any(|(by, on, _)| (*by, *on) == (process.number, channel));
        assert!(!is_again, "one process gave record {id} two outcomes");
        assert!(
            process.flushed_at < entry.ended_at,
            "a flush returned before record {id}'s outcome"
        );
        let topic = outcome.as_ref().map_or_else(Error::topic, |written| Some(written.topic()));
        assert_eq!(topic, Some(&*self.scenario.topics[entry.draft.topic].name), "record {id}");

        if let Err(error) = &outcome {
            let likeness = entry.draft.likeness(entry.timestamp);
            assert_eq!(record, Some(likeness), "record {id} is handed over with other contents");
            if error.kind() != ErrorKind::Kept {
                self.judge_failure(id, entry, error, cx);
            }
        }
        self.entries[id].outcomes.push((self.process.number, channel, outcome));
    }

    /// A flush that was called at `called_at` has returned, and all outcomes have been polled.
    pub(in super::super) fn hear_flush(&mut self, called_at: u64, failures: u64) {
        let process = &mut self.process;
        process.failures_reported += failures;
        process.flushed_at = called_at;
        if !self.scenario.is_backfill() {
            self.excuses.fill(None);
        }
        let covered = self.entries.iter().filter(|entry| entry.ended_at < called_at);
        let failed = covered.filter(|entry| entry.failures().any(|(by, _)| by == process.number));
        let (failed, reported) = (failed.count() as u64, process.failures_reported);
        assert!(failed <= reported, "flushes have reported {reported} of {failed} failures");

        let (mut heard, mut tokenless) = (0, 0);
        for entry in self.entries.iter().filter(|entry| entry.process < process.number) {
            let is_heard = entry.outcomes.iter().any(|(by, ..)| *by == process.number);
            heard += u64::from(is_heard);
            tokenless +=
                u64::from(!is_heard && entry.token.is_none() && entry.state != State::Unaccepted);
        }
        let is_plausible = (heard..=heard + tokenless).contains(&self.recovered());
        assert!(is_plausible, "{} records were recovered, and {heard} heard of", self.recovered());
    }

    fn judge_failure(&self, id: usize, entry: &Entry, error: &Error, cx: &mut Context) {
        let (scenario, process) = (self.scenario, &self.process);
        let (is_unknown, is_recovered) =
            (error.fate() == Some(Fate::Unknown), entry.process < process.number);
        assert!(error.fate().is_some(), "record {id} has no fate: {error}");
        cx.cover_if(error.kind() == ErrorKind::Halted, "partition halted");
        if entry.is_suspect && error.kind() == ErrorKind::Interrupted {
            return cx.cover_if(is_unknown, "unknown after a host crash");
        }
        if let Some((by, earlier)) = entry.failures().next() {
            assert_eq!(earlier.fate(), error.fate(), "record {id} has two fates");
            return cx.cover_if(by < process.number, "failure handed over again");
        }
        let has_left = self.may_have_left(entry);
        assert!(!(is_unknown && is_recovered) || has_left, "record {id} was never sent: {error}");
        let is_early =
            error.kind() == ErrorKind::TimedOut && Some(cx.clock.now) < process.first_deadline;
        assert!(!is_early, "the timeout of record {id} did not start anew");
        let is_untraced = is_recovered && error.to_string().contains("before the restart");
        cx.cover_if(is_untraced, "unknown after a search that settled nothing");
        // A failure that is handed over after a crash no longer has its cause.
        let may_be_untraced = is_untraced || (is_unknown && error.kind() == ErrorKind::Interrupted);
        let seems_long_stopped = self.clock_gained_ms + cx.clock.elapsed_ms() > 600_000;
        if !scenario.is_forgiving()
            || entry.may_be_refused(scenario)
            || (may_be_untraced && seems_long_stopped)
        {
            return;
        }

        match entry.excuse.filter(|_| has_left) {
            Some(Excuse::Forgotten) => cx.cover_if(is_unknown, "unknown after the brokers forgot"),
            Some(Excuse::Recreated) => {
                cx.cover_if(is_unknown, "unknown after the topic was re-created")
            }
            None => {
                let plan = &scenario.topics[entry.draft.topic];
                let mut neighbours =
                    self.entries.iter().filter(|it| it.draft.topic == entry.draft.topic);
                let is_shortfall = has_left
                    && matches!(error.kind(), ErrorKind::Broker | ErrorKind::Interrupted)
                    && neighbours.any(|other| plan.may_refuse(&other.draft));
                assert!(
                    is_shortfall,
                    "record {id} failed in {:?} weather: {error}",
                    scenario.weather
                );
                cx.cover(SHORTFALL);
            }
        }
    }
}
