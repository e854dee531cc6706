//! The calls that wait on the sender: for a flush, a mark, a purge and the close.

use super::Sender;
use super::schedule::explain;
use super::topic_waits::Inquiry;
use crate::error::{Cause, ErrorKind, Failure, Fate};
use crate::intake::{Command, Flushed, Pending, Replier};
use crate::time::Time;

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// Something has happened that a wait for a topic may have been waiting for.
    pub(super) news: bool,
    pub(super) inquiries: Vec<Inquiry>,
    flushes: Vec<Flush>,
    closing: Option<Closing>,
    /// Dropped with the sender, which is what they wait for.
    closers: Vec<Replier<()>>,
}

#[derive(Debug)]
struct Flush {
    backlog: Backlog,
    deadline: Time,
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
        for flush in &mut self.flushes {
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
                self.waits.inquiries.push(Inquiry::Cluster { deadline, replier });
                self.waits.news = true;
            }
            Command::List { deadline, replier } => {
                self.waits.inquiries.push(Inquiry::Listing { deadline, request: None, replier });
                self.topics.mark_all_stale(&mut self.cx);
                self.waits.news = true;
            }
            Command::ExplainFull { topic, partition, replier } => {
                let topic = &self.topics.all[topic.number()];
                let what = format!(
                    "no room in buffer.memory within max.block.ms ({:?})",
                    self.cx.config.block_max
                );
                let cause = topic.slots.get(partition as usize).map(|slot| self.diagnose(*slot));
                let failure =
                    Failure::new(ErrorKind::Full, what).because(cause).fate(Fate::NotWritten);
                replier.answer(failure.at(topic.shared.name(), Some(partition)));
            }
            Command::Flush { deadline, hurry, replier } => {
                let backlog = self.backlog(hurry);
                self.waits.flushes.push(Flush { backlog, deadline, replier });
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
        self.waits.inquiries.clear();
        self.abort_for_close();
        self.publish_health();
        self.cx.intake.line.wake_all();
    }

    pub(super) fn answer_flushes(&mut self) {
        let mut flushes = std::mem::take(&mut self.waits.flushes);
        flushes.retain_mut(|flush| {
            match self.first_unsettled(&mut flush.backlog) {
                _ if flush.replier.is_abandoned() => {}
                None => flush.replier.answer(self.cx.intake.flushed(None)),
                Some(slot) if self.cx.is_due(flush.deadline) => {
                    let pending =
                        |&(slot, end): &(usize, u64)| self.partitions[slot].pending_records(end);
                    let (partition, cause) = (&self.partitions[slot], self.diagnose(slot));
                    let place =
                        format!("topic {}, partition {}", partition.topic.name(), partition.index);
                    let records = flush.backlog.iter().map(pending).sum();
                    let pending = Pending { records, cause: explain(&place, Some(cause)) };
                    flush.replier.answer(self.cx.intake.flushed(Some(pending)));
                }
                Some(_) => return true,
            }
            false
        });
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
