//! The calls that wait on the sender: for a flush, a mark, a purge and the close.

mod waitlist;

pub(super) use waitlist::Waitlist;

use super::Sender;
use super::schedule::explain;
use super::topic_waits::{Inquiries, Inquiry};
use crate::accumulator::{Command, Flushed, Pending, Replier};
use crate::base::time::Time;
use crate::types::error::{Cause, ErrorKind};

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// Something has happened that a wait for a topic may have been waiting for.
    pub(super) news: bool,
    pub(super) inquiries: Inquiries,
    /// A flush waits for all that the ones before it do, so they have one subject.
    flushes: Waitlist<(), Flush>,
    closing: Option<Closing>,
    /// Dropped with the sender, which is what they wait for.
    closers: Vec<Replier<()>>,
}

#[derive(Debug)]
struct Flush {
    backlog: Backlog,
    replier: Replier<Flushed>,
}

#[derive(Debug)]
struct Closing {
    backlog: Backlog,
    deadline: Time,
    /// Why the sender cannot go on, if it was not asked to close.
    breakdown: Option<Cause>,
}

/// Partitions by their slots, each with the number of batches that it must have settled.
type Backlog = Vec<(usize, u64)>;

impl Waits {
    pub(super) fn is_closing(&self) -> bool {
        self.closing.is_some()
    }

    pub(super) fn has_flush(&self) -> bool {
        !self.flushes.is_empty()
    }

    /// Drops the partitions for which `exists` is false, all of whose batches are settled.
    pub(super) fn forget_partitions(&mut self, exists: impl Fn(usize) -> bool) {
        for flush in self.flushes.calls_of(()) {
            flush.backlog.retain(|(slot, _)| exists(*slot));
        }
    }
}

impl Sender {
    pub(super) fn obey(&mut self, command: Command) {
        match command {
            Command::Open(topic) => self.topics.open(topic.0.clone(), &mut self.cx),
            Command::Await { .. } | Command::Describe { .. } | Command::List { .. }
                if self.waits.is_closing() => {}
            Command::Await { topic, goal, deadline } => self.await_topic(topic, goal, deadline),
            Command::Describe { deadline, replier } => {
                self.waits.inquiries.push(Inquiry::Cluster(replier), deadline);
            }
            Command::List { deadline, replier } => {
                self.waits.inquiries.push(Inquiry::Listing { request: None, replier }, deadline);
                self.topics.mark_all_stale(&mut self.cx);
            }
            Command::Flush { deadline, hurry, replier } => {
                let backlog = self.backlog(hurry);
                let is_abandoned = |flush: &Flush| flush.replier.is_abandoned();
                self.waits.flushes.push((), deadline, Flush { backlog, replier }, is_abandoned);
            }
            Command::Purge(replier) => {
                let mut records = 0;
                for slot in self.busy_slots() {
                    records += self.partitions[slot].purge(&mut self.cx);
                    self.review(slot);
                }
                self.room.made = true;
                replier.answer(records);
            }
            Command::Transact { call, deadline } => self.take_call(call, deadline),
            Command::Close { deadline, replier } => {
                self.waits.closers.push(replier);
                self.begin_close(deadline, None);
            }
        }
    }

    pub(super) fn begin_close(&mut self, deadline: Time, breakdown: Option<Cause>) {
        let deadline =
            self.waits.closing.as_ref().map_or(deadline, |closing| closing.deadline.min(deadline));
        let breakdown = breakdown.or_else(|| self.waits.closing.take()?.breakdown);
        self.partitions.iter().for_each(|(_, partition)| partition.shared.ring.close());
        self.waits.closing = Some(Closing { backlog: self.backlog(true), deadline, breakdown });
        self.waits.inquiries = Inquiries::default();
        self.abort_for_close();
        self.publish_health();
        self.cx.accumulator.wait_queue.close();
    }

    pub(super) fn answer_flushes(&mut self) {
        if self.waits.flushes.is_empty() {
            return;
        }
        let mut flushes = std::mem::take(&mut self.waits.flushes);
        flushes.settle_while((), |flush| {
            let is_done = self.first_unsettled(&mut flush.backlog).is_none();
            flush.replier.settle(is_done.then(|| self.cx.accumulator.flushed(None)))
        });
        while self.cx.is_due(flushes.first_deadline())
            && let Some(mut flush) = flushes.pop_by_deadline()
        {
            let pending = self.first_unsettled(&mut flush.backlog).map(|slot| {
                let pending =
                    |&(slot, end): &(usize, u64)| self.partitions[slot].pending_records(end);
                let (partition, cause) = (&self.partitions[slot], self.diagnose(slot));
                let place =
                    format!("topic {}, partition {}", partition.topic.name(), partition.index);
                let records = flush.backlog.iter().map(pending).sum();
                Pending { records, cause: explain(&place, Some(cause)) }
            });
            flush.replier.answer(self.cx.accumulator.flushed(pending));
        }
        self.waits.flushes = flushes;
    }

    /// Whether a close has been asked for, and every record now has its outcome.
    pub(super) fn finish_close(&mut self) -> bool {
        let Some(mut closing) = self.waits.closing.take() else { return false };
        let overdue = self.cx.is_due(closing.deadline);
        if overdue {
            let what = match closing.breakdown {
                Some(_) => "the sender stopped",
                None => "the producer was closed before the record was acknowledged",
            };
            self.fail_everything(ErrorKind::Closed, what, closing.breakdown.as_ref());
        }
        // Closing a socket with an answer unread resets it, which drops what it has not yet sent.
        let mut connections = self.network.nodes.iter().filter_map(|node| node.connection());
        let may_lose_unacknowledged = self.cx.config.acks == 0
            && connections.any(|connection| connection.versions.is_some() && connection.is_busy());
        let finished = self.first_unsettled(&mut closing.backlog).is_none()
            && (overdue || !(may_lose_unacknowledged || self.transactor.is_open()));
        self.waits.closing = Some(closing);
        finished
    }

    fn backlog(&mut self, hurry: bool) -> Backlog {
        let end_of = |slot: usize| {
            let partition = &self.partitions[slot];
            (slot, partition.shared.ring.opened() - u64::from(partition.is_standing_by()))
        };
        let backlog: Backlog = self.busy_slots().into_iter().map(end_of).collect();
        if hurry {
            for &(slot, _) in &backlog {
                // Withdrawn records must not be waited for, and only a sealed batch shows which
                // they are. In an outage nothing else would seal it.
                let ring = &self.partitions[slot].shared.ring;
                if ring.has_withdrawn() {
                    ring.seal();
                }
                self.hurry(slot);
            }
        }
        backlog
    }

    fn first_unsettled(&self, backlog: &mut Backlog) -> Option<usize> {
        while backlog.pop_if(|(slot, end)| self.partitions[*slot].settled() >= *end).is_some() {}
        backlog.last().map(|(slot, _)| *slot)
    }
}
