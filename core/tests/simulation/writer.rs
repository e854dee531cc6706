//! An application thread in `send` or `try_send`, written as a state machine that never blocks.

use std::task::{Poll, Waker};

use kuring_core::accumulator::{
    Accumulator, Caller, Handle, Receipt, Receipts, Refused, Turn, Unsent, Waiter,
};
use kuring_core::base::time::Time;
use kuring_core::types::error::{Error, ErrorKind};
use kuring_core::types::outcome::QueueId;
use kuring_core::types::record::Record;

use crate::simulation::context::Context;
use crate::simulation::draft::Draft;
use crate::simulation::ledger::Ledger;
use crate::simulation::scenario::Scenario;

/// What all the application's threads send through.
pub(crate) struct Handles<'a> {
    pub(crate) accumulator: &'a Accumulator,
    pub(crate) scenario: &'a Scenario,
    /// They keep the topics from being forgotten.
    pub(crate) held: Vec<Handle>,
}

impl Handles<'_> {
    pub(crate) fn topic(&self, number: usize) -> Handle {
        self.accumulator.topic(&self.scenario.topics[number].name).unwrap()
    }

    pub(crate) fn hold_all(&mut self) {
        self.held = (0..self.scenario.topics.len()).map(|number| self.topic(number)).collect();
    }

    /// One try, which enters the record in the ledger if it is accepted.
    pub(crate) fn append(
        &self,
        draft: &mut Draft,
        (lane, turn): (usize, Option<&Turn>),
        ledger: &mut Ledger<'_>,
        cx: &mut Context,
    ) -> Result<(), Refused> {
        let caller = cx.clock.on_thread(lane);
        let (topic, id) = (self.topic(draft.topic), ledger.entries.len());
        if std::mem::take(&mut draft.follows_withdrawal) {
            let record = Record::in_place(cx.random.usize(..50), |_| false).token(u64::MAX);
            let record = draft.partition.into_iter().fold(record, Record::partition);
            let refused = topic.append(self.accumulator, &record, &caller, turn).unwrap_err();
            cx.cover_if(refused.error(&topic).kind() == ErrorKind::Withdrawn, "record withdrawn");
        }
        let post = draft.has_callback.then(|| ledger.called_back.poster());
        let is_burst = !draft.keeps_receipt && turn.is_none() && id % 2 == 0;
        let receipt = draft.lend(id, |mut record| {
            if let Some(post) = post {
                record = record.on_delivery(move |outcome| {
                    post((id, outcome.result().cloned().map_err(Error::clone)))
                });
            }
            match is_burst {
                true => append_burst(&topic, self.accumulator, record, &caller),
                false => topic.append(self.accumulator, &record, &caller, turn).map(Some),
            }
        })?;
        cx.cover_if(receipt.is_none(), "burst joined a batch");
        ledger.accept(draft.clone(), draft.timestamp.unwrap_or(caller.unix_millis()), receipt, cx);
        Ok(())
    }
}

/// A `try_send_all` of one record. There is a receipt only if the record had to go by itself.
pub(crate) fn append_burst(
    topic: &Handle,
    accumulator: &Accumulator,
    record: Record<'_>,
    caller: &impl Caller,
) -> Result<Option<Receipt>, Refused> {
    let burst = (&mut Unsent::new([record].into_iter()), QueueId::OWN);
    let alone = topic.append_all(accumulator, burst, caller, &mut Receipts::default());
    alone.map(|record| topic.append(accumulator, &record, caller, None)).transpose()
}

/// One call of `send`, or of `try_send` if it does not block.
pub(crate) struct Writer<'a> {
    draft: Draft,
    topic: Option<Handle>,
    lane: usize,
    blocks: bool,
    waker: Waker,
    waiter: Option<Waiter<'a>>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(draft: Draft, lane: usize, blocks: bool, waker: Waker) -> Self {
        Self { draft, topic: None, lane, blocks, waker, waiter: None }
    }

    /// When the sender must have woken it.
    pub(crate) fn answer_due(&self) -> Option<Time> {
        self.waiter.as_ref().map(Waiter::deadline)
    }

    /// Runs until the call returns or sleeps.
    pub(crate) fn resume(
        &mut self,
        handles: &Handles<'a>,
        ledger: &mut Ledger<'_>,
        cx: &mut Context,
    ) -> Poll<Result<(), ErrorKind>> {
        let Self { draft, lane, .. } = self;
        let topic = &*self.topic.get_or_insert_with(|| handles.topic(draft.topic));
        let now = cx.clock.now;
        let mut append = |turn: Option<&Turn>| {
            let result = handles.append(draft, (*lane, turn), ledger, cx);
            cx.cover_if(result.is_err_and(|refused| refused.is_for_want_of_room()), "slab full");
            cx.cover_if(result.is_ok() && turn.is_some(), "send waited for room");
            result
        };
        let waiter = match &mut self.waiter {
            Some(waiter) => waiter,
            None => {
                let Err(refused) = append(None) else { return Poll::Ready(Ok(())) };
                if !self.blocks {
                    return Poll::Ready(Err(refused.error(topic).kind()));
                }
                let joined = Waiter::join(handles.accumulator, topic, refused, now);
                self.waiter.insert(joined.map_err(|error| error.kind())?)
            }
        };
        waiter.poll(&self.waker, |turn| append(Some(turn))).map_err(|error| error.kind())
    }
}
