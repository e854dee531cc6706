//! The calls that wait for the outcomes of all records so far: flush, mark and close.

use super::waitlist::Waitlist;
use crate::accumulator::{Flushed, Pending, ReplySender};
use crate::base::time::Time;
use crate::produce::{Backlog, ProduceQueues};
use crate::status::Diagnosis;
use crate::types::error::Cause;

/// A mark is a flush that lets batches linger, and has no deadline.
#[derive(Debug, Default)]
pub(crate) struct Flushes {
    /// A flush waits for all that the ones before it do, so they have one subject.
    waiting: Waitlist<(), Flush>,
}

#[derive(Debug)]
struct Flush {
    backlog: Backlog,
    reply_to: ReplySender<Flushed>,
}

/// A close that is under way.
#[derive(Debug)]
pub(crate) struct Close {
    pub(crate) backlog: Backlog,
    pub(crate) deadline: Time,
    /// Why the sender cannot go on, if it was not asked to close.
    pub(crate) breakdown: Option<Cause>,
}

impl Flushes {
    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub(crate) fn next_deadline(&self) -> Time {
        self.waiting.first_deadline()
    }

    pub(crate) fn push(
        &mut self,
        backlog: Backlog,
        deadline: Time,
        reply_to: ReplySender<Flushed>,
    ) {
        self.waiting
            .push((), deadline, Flush { backlog, reply_to }, |flush| flush.reply_to.is_abandoned());
    }

    /// For when the produce queues have removed partitions.
    pub(crate) fn prune(&mut self, produce: &ProduceQueues) {
        self.waiting.calls_of(()).for_each(|flush| produce.prune(&mut flush.backlog));
    }

    /// Answers each flush whose records all have their outcomes, or whose deadline has come.
    pub(crate) fn answer<T>(&mut self, view: &Diagnosis<'_, T>) {
        let Diagnosis { produce, cx, .. } = view;
        self.waiting.settle_while((), |flush| {
            let is_done = produce.first_unsettled(&mut flush.backlog).is_none();
            flush.reply_to.settle(is_done.then(|| cx.accumulator.flushed(None)))
        });
        while let Some(mut flush) = self.waiting.pop_overdue(cx.now) {
            let cause =
                produce.first_unsettled(&mut flush.backlog).map(|stuck| view.with_place(stuck));
            let pending = cause
                .map(|cause| Pending { records: produce.pending_records(&flush.backlog), cause });
            flush.reply_to.answer(cx.accumulator.flushed(pending));
        }
    }
}
