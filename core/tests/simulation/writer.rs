//! An application thread in `send` or `try_send`, with its blocking turned into states.

use std::task::{Poll, Waker};

use kuring_core::error::{Error, ErrorKind};
use kuring_core::intake::{Caller, Handle, Intake, Place, Refused, Reply, Wait};
use kuring_core::record::Record;
use kuring_core::time::Time;

use crate::context::Context;
use crate::draft::Draft;
use crate::ledger::Ledger;
use crate::scenario::Scenario;

/// What all the application's threads send through.
pub(crate) struct Handles<'a> {
    pub(crate) intake: &'a Intake,
    pub(crate) scenario: &'a Scenario,
    /// They keep the topics from being forgotten.
    pub(crate) held: Vec<Handle>,
}

impl Handles<'_> {
    pub(crate) fn topic(&self, number: usize) -> Handle {
        self.intake.topic(&self.scenario.topics[number].name).unwrap()
    }

    pub(crate) fn hold_all(&mut self) {
        self.held = (0..self.scenario.topics.len()).map(|number| self.topic(number)).collect();
    }

    /// One try, which enters the record in the ledger if it is accepted.
    pub(crate) fn append(
        &self,
        draft: &mut Draft,
        (lane, turn): (usize, Option<u8>),
        ledger: &mut Ledger<'_>,
        cx: &mut Context,
    ) -> Result<(), Refused> {
        let caller = Thread { now: cx.now, unix_millis: cx.wall_origin_ms + cx.elapsed_ms(), lane };
        let (topic, id) = (self.topic(draft.topic), ledger.entries.len());
        if std::mem::take(&mut draft.follows_withdrawal) {
            let record = Record::in_place(cx.random.usize(..50), |_| false).token(u64::MAX);
            let record = draft.partition.into_iter().fold(record, Record::partition);
            let refused = topic.append(self.intake, &record, &caller, turn).unwrap_err();
            cx.cover_if(refused.error(&topic).kind() == ErrorKind::Withdrawn, "record withdrawn");
        }
        let post = draft.has_callback.then(|| ledger.called_back.poster());
        let receipt = draft.lend(id, |mut record| {
            if let Some(post) = post {
                record = record.on_delivery(move |outcome| {
                    post((id, outcome.result().cloned().map_err(Error::clone)))
                });
            }
            topic.append(self.intake, &record, &caller, turn)
        })?;
        ledger.accept(draft.clone(), draft.timestamp.unwrap_or(caller.unix_millis), receipt, cx);
        Ok(())
    }
}

pub(crate) struct Thread {
    pub(crate) now: Time,
    pub(crate) unix_millis: i64,
    pub(crate) lane: usize,
}

impl Caller for Thread {
    fn unix_millis(&self) -> i64 {
        self.unix_millis
    }

    fn now(&self) -> Time {
        self.now
    }

    fn lane(&self) -> usize {
        self.lane
    }
}

/// One call of `send`, or of `try_send` if it has no deadline.
pub(crate) struct Writer<'a> {
    draft: Draft,
    topic: Option<Handle>,
    lane: usize,
    deadline: Option<Time>,
    waker: Waker,
    state: State<'a>,
}

enum State<'a> {
    Trying,
    InLine(Place<'a>),
    AwaitingPartitions(Reply<Result<(), Error>>),
    AwaitingExcuse(Reply<Error>),
}

impl<'a> Writer<'a> {
    pub(crate) fn new(draft: Draft, lane: usize, deadline: Option<Time>, waker: Waker) -> Self {
        Self { draft, topic: None, lane, deadline, waker, state: State::Trying }
    }

    /// When it wakes by itself, if its waker is not called before.
    pub(crate) fn parked_until(&self) -> Option<Time> {
        self.deadline.filter(|_| matches!(self.state, State::InLine(_)))
    }

    /// When the sender must have answered it.
    pub(crate) fn answer_due(&self) -> Option<Time> {
        self.deadline.filter(|_| !matches!(self.state, State::Trying | State::InLine(_)))
    }

    /// Runs until the call returns or sleeps.
    pub(crate) fn resume(
        &mut self,
        handles: &Handles<'a>,
        ledger: &mut Ledger<'_>,
        cx: &mut Context,
    ) -> Poll<Result<(), ErrorKind>> {
        let intake = handles.intake;
        let topic = &*self.topic.get_or_insert_with(|| handles.topic(self.draft.topic));
        let kind = |error: Option<Error>| error.map_or(ErrorKind::Closed, |error| error.kind());
        let mut has_just_moved = false;
        loop {
            let turn = match &self.state {
                State::Trying => None,
                State::InLine(place) => place.turn(),
                State::AwaitingExcuse(reply) => {
                    return reply.answer(&self.waker).map(kind).map(Err);
                }
                State::AwaitingPartitions(reply) => {
                    match std::task::ready!(reply.answer(&self.waker)) {
                        Some(Ok(())) => self.state = State::Trying,
                        failure => return Poll::Ready(Err(kind(failure.and_then(Result::err)))),
                    }
                    None
                }
            };
            let Err(refused) = handles.append(&mut self.draft, (self.lane, turn), ledger, cx)
            else {
                cx.cover_if(turn.is_some(), "send waited for room");
                return Poll::Ready(Ok(()));
            };
            cx.cover_if(matches!(refused.wait(), Some(Wait::Room { .. })), "slab full");
            let Some((wait, deadline)) = refused.wait().zip(self.deadline) else {
                return Poll::Ready(Err(refused.error(topic).kind()));
            };
            self.state = match (wait, &mut self.state) {
                (Wait::Partitions(partition), _) => {
                    State::AwaitingPartitions(intake.await_partitions(topic, partition, deadline))
                }
                (Wait::Room { partition, .. }, _) if cx.now >= deadline => {
                    State::AwaitingExcuse(intake.explain_full(topic, partition))
                }
                (Wait::Room { account, .. }, State::InLine(place)) => {
                    has_just_moved = place.move_to(account) && !has_just_moved;
                    if has_just_moved { continue } else { return Poll::Pending }
                }
                (Wait::Room { account, .. }, _) => {
                    State::InLine(Place::join(intake, account, self.waker.clone()))
                }
            };
        }
    }
}
