//! The calls that wait on the sender: for a topic, for a flush, and for the close.

use super::Sender;
use super::network::Network;
use super::schedule::explain;
use crate::error::{Cause, Error, ErrorKind, Failure, Fate, Refusal};
use crate::intake::{Command, Goal, Pending, Replier};
use crate::time::Time;
use crate::wire::ErrorCode;

#[derive(Debug, Default)]
pub(super) struct Waits {
    /// Something has happened that a wait for a topic may have been waiting for.
    pub(super) news: bool,
    topics: Vec<TopicWait>,
    flushes: Vec<Flush>,
    closing: Option<Closing>,
    /// Dropped with the sender, which is what they wait for.
    closers: Vec<Replier<()>>,
}

#[derive(Debug)]
struct TopicWait {
    topic: usize,
    goal: Goal,
    /// Only a later metadata request than this one can show that a partition does not exist.
    after_request: u64,
    deadline: Time,
    replier: Replier<Result<(), Error>>,
}

#[derive(Debug)]
struct Flush {
    backlog: Backlog,
    deadline: Time,
    replier: Replier<Option<Pending>>,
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
}

impl Sender {
    pub(super) fn obey(&mut self, command: Command) {
        match command {
            Command::Open(topic) => self.topics.add(topic, &mut self.cx),
            Command::Await { .. } if self.waits.is_closing() => {}
            Command::Await { topic, goal, deadline, replier } => {
                let count = self.topics.all[topic].count;
                if matches!(goal, Goal::Partition(index) if count > 0 && index as usize >= count) {
                    self.topics.mark_stale(topic, &mut self.cx);
                }
                let after_request = self.topics.requests;
                self.waits.topics.push(TopicWait { topic, goal, after_request, deadline, replier });
                self.waits.news = true;
            }
            Command::ExplainFull { topic, partition, replier } => {
                let topic = &self.topics.all[topic];
                let what = format!(
                    "no room in buffer.memory within max.block.ms ({:?})",
                    self.cx.config.block_max
                );
                let cause = topic.slots.get(partition as usize).map(|slot| self.diagnose(*slot));
                let failure =
                    Failure::new(ErrorKind::Full, what).because(cause).fate(Fate::NotWritten);
                replier.answer(failure.at(topic.shared.name(), Some(partition)));
            }
            Command::Flush { deadline, replier } => {
                let backlog = self.hurry_backlog();
                self.waits.flushes.push(Flush { backlog, deadline, replier });
            }
            Command::Close { deadline, replier } => {
                self.waits.closers.push(replier);
                self.begin_close(deadline, None);
            }
        }
    }

    pub(super) fn begin_close(&mut self, deadline: Time, breakdown: Option<Cause>) {
        let deadline =
            self.waits.closing.as_ref().map_or(deadline, |closing| closing.deadline.min(deadline));
        self.partitions.iter().for_each(|partition| partition.shared.ring.close());
        self.waits.closing = Some(Closing { backlog: self.hurry_backlog(), deadline, breakdown });
        self.waits.topics.clear();
        self.cx.intake.line.wake_all();
    }

    pub(super) fn answer_topic_waits(&mut self) {
        let news = std::mem::take(&mut self.waits.news);
        let mut waits = std::mem::take(&mut self.waits.topics);
        waits.retain(|wait| {
            let overdue = self.cx.is_due(wait.deadline);
            let answer = if news || overdue { self.reach(wait, overdue) } else { None };
            answer.map(|answer| wait.replier.answer(answer)).is_none()
        });
        self.waits.topics = waits;
    }

    pub(super) fn answer_flushes(&mut self) {
        let mut flushes = std::mem::take(&mut self.waits.flushes);
        flushes.retain_mut(|flush| {
            match self.first_unsettled(&mut flush.backlog) {
                None => flush.replier.answer(None),
                Some(slot) if self.cx.is_due(flush.deadline) => {
                    let pending =
                        |&(slot, end): &(usize, u64)| self.partitions[slot].pending_records(end);
                    let (partition, cause) = (&self.partitions[slot], self.diagnose(slot));
                    let place =
                        format!("topic {}, partition {}", partition.topic.name(), partition.index);
                    let records = flush.backlog.iter().map(pending).sum();
                    flush
                        .replier
                        .answer(Some(Pending { records, cause: explain(&place, Some(cause)) }));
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
            && connections
                .any(|connection| connection.versions.is_some() && !connection.requests.is_empty());
        let finished = self.first_unsettled(&mut closing.backlog).is_none()
            && (overdue || !may_lose_unacknowledged);
        self.waits.closing = Some(closing);
        finished
    }

    /// This looks at every partition's head, because a batch can hold an accepted record before
    /// the thread that opened it has announced it.
    fn hurry_backlog(&mut self) -> Backlog {
        let all =
            self.partitions.iter().map(|partition| partition.shared.ring.opened()).enumerate();
        let backlog: Backlog =
            all.filter(|&(slot, end)| self.partitions[slot].settled < end).collect();
        backlog.iter().for_each(|&(slot, _)| self.hurry(slot));
        backlog
    }

    fn first_unsettled(&self, backlog: &mut Backlog) -> Option<usize> {
        while backlog.pop_if(|(slot, end)| self.partitions[*slot].settled >= *end).is_some() {}
        backlog.last().map(|(slot, _)| *slot)
    }

    /// The answer to a wait for a topic, if there is one yet.
    fn reach(&mut self, wait: &TopicWait, overdue: bool) -> Option<Result<(), Error>> {
        let topic = &self.topics.all[wait.topic];
        let name = topic.shared.name().clone();
        let (kind, what, cause) =
            match (wait.goal, topic.trouble.as_ref().and_then(|cause| cause.code)) {
                (Goal::Partition(index), _) if (index as usize) < topic.count => {
                    return Some(Ok(()));
                }
                (_, Some(ErrorCode::INVALID_TOPIC)) => (
                    ErrorKind::InvalidTopic,
                    "the cluster refuses the topic",
                    topic.trouble.clone(),
                ),
                (_, Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED)) => {
                    (ErrorKind::Broker, "the cluster refuses the topic", topic.trouble.clone())
                }
                _ if topic.count == 0 => {
                    let cause = self.network.trouble().or_else(|| topic.trouble.clone());
                    let cause = cause.unwrap_or_else(|| Cause::new("no broker has answered yet"));
                    (
                        ErrorKind::TimedOut,
                        "its partitions were not known by the deadline",
                        Some(cause),
                    )
                }
                (Goal::Partition(index), _) => {
                    let refusal = Refusal::NoSuchPartition { count: topic.count };
                    let is_certain = topic.counted_by > wait.after_request;
                    return (is_certain || overdue)
                        .then(|| Err(Error::refused(refusal, &name, Some(index))));
                }
                (Goal::Warm, _) if self.identity.refused => (
                    ErrorKind::Broker,
                    "the cluster refused a producer id",
                    self.identity.trouble.clone(),
                ),
                (Goal::Warm, _) => match self.warm_up(wait.topic) {
                    Ok(()) => return Some(Ok(())),
                    Err(cause) => {
                        (ErrorKind::TimedOut, "it was not ready by the deadline", Some(cause))
                    }
                },
            };
        let failure = Failure::new(kind, what).because(cause);
        let failure =
            if wait.goal == Goal::Warm { failure } else { failure.fate(Fate::NotWritten) };
        (overdue || kind != ErrorKind::TimedOut).then(|| Err(failure.at(&name, None)))
    }

    /// Connects to the topic's leaders. It is warm when each has been tried and one has answered.
    fn warm_up(&mut self, number: usize) -> Result<(), Cause> {
        let topic = &self.topics.all[number];
        let (mut any_established, mut untried) = (false, None);
        for leader in
            topic.slots[..topic.count].iter().filter_map(|slot| self.partitions[*slot].leader)
        {
            let node = &mut self.network.nodes[leader];
            any_established |= node.is_established();
            if !node.is_established() && node.failures == 0 {
                node.wanted = node.is_down();
                untried = Some(leader);
            }
        }
        if let Some(node) = untried.map(|slot| &self.network.nodes[slot]) {
            Err(Network::trouble_of(node).unwrap_or_else(|| node.cause("is not connected yet")))
        } else if !any_established {
            let cause = self.diagnose(topic.slots[0]);
            self.topics.mark_stale(number, &mut self.cx);
            Err(cause)
        } else if self.identity.is_missing(&self.cx) {
            Err(explain("there is no producer id yet", self.identity.trouble.clone()))
        } else {
            Ok(())
        }
    }
}
