//! The calls that wait for news of a topic or of the cluster.

use super::Sender;
use super::network::Network;
use super::schedule::explain;
use super::waits::{Waitlist, Waits};
use crate::accumulator::{self, Goal, Handle, Replier};
use crate::base::time::Time;
use crate::protocol::ErrorCode;
use crate::protocol::metadata::{Response, Topic};
use crate::types::cluster::{ClusterInfo, TopicList};
use crate::types::error::{Cause, Error, ErrorKind, Failure, Fate, Refusal};

#[derive(Debug, Default)]
pub(super) struct Inquiries {
    all: Waitlist<Subject, Inquiry>,
    /// The subjects of those that have come since the last turn.
    fresh: Vec<Subject>,
}

/// What an inquiry waits for. Topics are given by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Cluster,
    Listing,
    Topic(usize, Need),
}

/// A [`Goal`] without its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Partition(i32),
    Warm,
    Listed,
}

#[derive(Debug)]
pub(super) enum Inquiry {
    Topic(TopicWait),
    Cluster(Replier<Result<ClusterInfo, Error>>),
    /// `request` is the number of the last metadata request that asked for all topics on its behalf.
    Listing {
        request: Option<u64>,
        replier: Replier<Result<TopicList, Error>>,
    },
}

#[derive(Debug)]
pub(super) struct TopicWait {
    topic: Handle,
    goal: Goal,
    /// Only a later metadata request than this one can show that something does not exist.
    after_request: u64,
}

pub(super) const DENIED: &str = "no connection to the cluster could be secured";
const NOT_KNOWN: &str = "its partitions were not known by the deadline";

impl TopicWait {
    fn need(&self) -> Need {
        match self.goal {
            Goal::Partition(index, _) => Need::Partition(index),
            Goal::Warm(_) => Need::Warm,
            Goal::Listed(_) => Need::Listed,
        }
    }
}

impl Inquiries {
    pub(super) fn push(&mut self, inquiry: Inquiry, deadline: Time) {
        let subject = match &inquiry {
            Inquiry::Topic(wait) => Subject::Topic(wait.topic.number(), wait.need()),
            Inquiry::Cluster(_) => Subject::Cluster,
            Inquiry::Listing { .. } => Subject::Listing,
        };
        self.all.push(subject, deadline, inquiry, |inquiry| match inquiry {
            Inquiry::Topic(wait) => wait.goal.is_abandoned(),
            Inquiry::Cluster(replier) => replier.is_abandoned(),
            Inquiry::Listing { replier, .. } => replier.is_abandoned(),
        });
        if self.fresh.last() != Some(&subject) {
            self.fresh.push(subject);
        }
    }
}

impl Waits {
    /// Gives this metadata request to the calls that wait for all topics, and says if there are any.
    pub(super) fn begin_listing(&mut self, number: u64) -> bool {
        let mut is_wanted = false;
        for inquiry in self.inquiries.all.calls_of(Subject::Listing) {
            if let Inquiry::Listing { request, .. } = inquiry {
                (*request, is_wanted) = (Some(number), true);
            }
        }
        is_wanted
    }
}

impl Sender {
    pub(super) fn await_topic(&mut self, topic: Handle, goal: Goal, deadline: Time) {
        self.topics.want_created(topic.number(), &mut self.cx);
        let known = &self.topics.all[topic.number()];
        let count = known.count;
        if known.is_unknown() && !self.cx.config.auto_create_topics {
            self.topics.ask_at_once(topic.number(), &mut self.cx);
        } else if matches!(goal, Goal::Partition(index, _) if count > 0 && index as usize >= count)
        {
            self.topics.mark_stale(topic.number(), &mut self.cx);
        }
        let after_request = self.topics.requests;
        self.waits
            .inquiries
            .push(Inquiry::Topic(TopicWait { topic, goal, after_request }), deadline);
    }

    pub(super) fn answer_topic_waits(&mut self) {
        let news = std::mem::take(&mut self.waits.news);
        if self.waits.inquiries.all.is_empty() && self.waits.inquiries.fresh.is_empty() {
            return;
        }
        let Inquiries { mut all, mut fresh } = std::mem::take(&mut self.waits.inquiries);
        if news {
            fresh.clear();
            let next = |subject: &Subject| all.next_subject(Some(*subject));
            fresh.extend(std::iter::successors(all.next_subject(None), next));
        }
        for subject in fresh {
            all.settle_while(subject, |inquiry| self.answer_inquiry(inquiry, false));
        }
        while self.cx.is_due(all.first_deadline())
            && let Some(inquiry) = all.pop_by_deadline()
        {
            self.answer_inquiry(&inquiry, true);
        }
        self.waits.inquiries.all = all;
    }

    /// The error of a send that has run out of time, if the partition is still not known.
    pub(super) fn why_unrouted(
        &mut self,
        topic: &accumulator::Topic,
        partition: i32,
    ) -> Option<Error> {
        let known = self.topics.all.get(topic.number());
        if !known.is_some_and(|known| std::ptr::eq(&*known.shared, topic)) {
            // With a very short max.block.ms, the command that opens the topic is still on its way.
            let failure = Failure::new(ErrorKind::TimedOut, NOT_KNOWN);
            return Some(topic.unsent(failure.because(self.why_unanswered(None))));
        }
        self.reach(topic, Need::Partition(partition), self.topics.requests, true)?.err()
    }

    /// Answers the calls for all topics, if this is the response to their request.
    pub(super) fn answer_listings(&mut self, response: &Response<'_>) {
        let describe = |Topic { name, layout, .. }: &Topic<'_>| {
            let leader = |index: usize| Some(layout.partitions[index].leader).filter(|id| *id >= 0);
            ((*name).to_owned(), layout.describe(leader))
        };
        let mut was_wanted = false;
        self.waits.inquiries.all.settle_while(Subject::Listing, |inquiry| {
            let Inquiry::Listing { request, replier } = inquiry else { return false };
            was_wanted = true;
            let is_answer = *request == Some(self.topics.requests);
            replier.settle(is_answer.then(|| Ok(response.topics.iter().map(describe).collect())))
        });
        // Either the listing's turn is next, or it has left out the missing topics that we need.
        if was_wanted {
            self.topics.mark_all_stale(&mut self.cx);
        }
    }

    /// Says whether the wait is over, which it is if it is `overdue`.
    fn answer_inquiry(&mut self, inquiry: &Inquiry, overdue: bool) -> bool {
        match inquiry {
            Inquiry::Topic(wait) => self.answer_topic(wait, overdue),
            Inquiry::Cluster(replier) => {
                let failure = || self.give_up("brokers", overdue).map(Err);
                replier.settle(self.describe_cluster().map(Ok).or_else(failure))
            }
            Inquiry::Listing { replier, .. } => {
                replier.settle(self.give_up("topics", overdue).map(Err))
            }
        }
    }

    fn answer_topic(&mut self, wait: &TopicWait, overdue: bool) -> bool {
        let reached = self.reach(&wait.topic, wait.need(), wait.after_request, overdue);
        match &wait.goal {
            Goal::Partition(_, replier) | Goal::Warm(replier) => replier.settle(reached),
            Goal::Listed(replier) => {
                let topic = &self.topics.all[wait.topic.number()];
                let leader = |index: usize| self.partitions[topic.slots[index]].shared.leader_id();
                replier.settle(reached.map(|result| result.map(|()| topic.layout.describe(leader))))
            }
        }
    }

    /// Why to wait no longer for the cluster's `subject`, if that is so.
    fn give_up(&self, subject: &str, overdue: bool) -> Option<Error> {
        if let Some(denial) = self.network.denial() {
            return Some(Failure::new(ErrorKind::Authentication, DENIED).because(denial).into());
        }
        overdue.then(|| {
            let what = format!("the cluster's {subject} were not known by the deadline");
            Failure::new(ErrorKind::TimedOut, what).because(self.why_unanswered(None)).into()
        })
    }

    /// The answer to a wait for a topic, if there is one yet.
    fn reach(
        &mut self,
        shared: &accumulator::Topic,
        need: Need,
        after_request: u64,
        overdue: bool,
    ) -> Option<Result<(), Error>> {
        let topic = &self.topics.all[shared.number()];
        let (name, trouble) = (shared.name(), topic.trouble.clone());
        let is_final = !self.cx.config.auto_create_topics && topic.answered_by > after_request;
        let refused = "the cluster refuses the topic";
        let denial = topic.is_unknown().then(|| self.network.denial()).flatten();
        let (kind, what, cause) = match (need, trouble.as_ref().and_then(|cause| cause.code)) {
            (Need::Partition(index), _) if (index as usize) < topic.count => {
                return Some(Ok(()));
            }
            (_, Some(ErrorCode::INVALID_TOPIC)) => (ErrorKind::InvalidTopic, refused, trouble),
            (_, Some(ErrorCode::TOPIC_AUTHORIZATION_FAILED)) => {
                (ErrorKind::Broker, refused, trouble)
            }
            (_, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)) if is_final => (
                ErrorKind::UnknownTopic,
                "it does not exist, and allow.auto.create.topics is off",
                trouble,
            ),
            _ if denial.is_some() => (ErrorKind::Authentication, DENIED, denial),
            _ if topic.is_unknown() => {
                (ErrorKind::TimedOut, NOT_KNOWN, Some(self.why_unanswered(trouble)))
            }
            (Need::Listed, _) => return Some(Ok(())),
            (Need::Partition(index), _) => {
                let refusal = Refusal::NoSuchPartition { count: topic.count };
                let is_certain = topic.counted_by > after_request;
                return (is_certain || overdue)
                    .then(|| Err(Error::refused(refusal, name, Some(index))));
            }
            (Need::Warm, _) if self.identity.refused => (
                ErrorKind::Broker,
                "the cluster refused a producer id",
                self.identity.trouble.clone(),
            ),
            (Need::Warm, _) => match self.warm_up(shared.number()) {
                Ok(()) => return Some(Ok(())),
                Err(cause) if cause.is_denial => (ErrorKind::Authentication, DENIED, Some(cause)),
                Err(cause) => {
                    (ErrorKind::TimedOut, "it was not ready by the deadline", Some(cause))
                }
            },
        };
        (overdue || kind != ErrorKind::TimedOut).then(|| {
            let failure = Failure::new(kind, what).because(cause);
            let is_for_record = matches!(need, Need::Partition(_));
            Err(if is_for_record { failure.fate(Fate::NotWritten) } else { failure }.at(name, None))
        })
    }

    pub(super) fn why_unanswered(&self, trouble: Option<Cause>) -> Cause {
        self.network
            .trouble()
            .or(trouble)
            .unwrap_or_else(|| Cause::new("no broker has answered yet"))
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
