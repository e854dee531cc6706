//! The calls that wait for news of a topic or of the cluster.

use super::Sender;
use super::network::Network;
use super::schedule::explain;
use super::waits::Waits;
use crate::cluster::{ClusterInfo, TopicList};
use crate::error::{Cause, Error, ErrorKind, Failure, Fate, Refusal};
use crate::intake::{Goal, Handle, Replier};
use crate::time::Time;
use crate::wire::ErrorCode;
use crate::wire::metadata::{Response, Topic};

#[derive(Debug)]
pub(super) enum Inquiry {
    Topic(TopicWait),
    Cluster {
        deadline: Time,
        replier: Replier<Result<ClusterInfo, Error>>,
    },
    /// `request` is the number of the last metadata request that asked for all topics on its behalf.
    Listing {
        deadline: Time,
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
    deadline: Time,
}

pub(super) const DENIED: &str = "no connection to the cluster could be secured";

impl Waits {
    /// Gives this metadata request to the calls that wait for all topics, and says if there are any.
    pub(super) fn begin_listing(&mut self, number: u64) -> bool {
        let mut is_wanted = false;
        for inquiry in &mut self.inquiries {
            if let Inquiry::Listing { request, .. } = inquiry {
                (*request, is_wanted) = (Some(number), true);
            }
        }
        is_wanted
    }
}

impl Sender {
    pub(super) fn await_topic(&mut self, topic: Handle, goal: Goal, deadline: Time) {
        let known = &self.topics.all[topic.number()];
        let count = known.count;
        if known.is_unknown() && !self.cx.config.auto_create_topics {
            self.topics.ask_at_once(topic.number(), &mut self.cx);
        } else if matches!(goal, Goal::Partition(index, _) if count > 0 && index as usize >= count)
        {
            self.topics.mark_stale(topic.number(), &mut self.cx);
        }
        let after_request = self.topics.requests;
        self.waits.inquiries.push(Inquiry::Topic(TopicWait {
            topic,
            goal,
            after_request,
            deadline,
        }));
        self.waits.news = true;
    }

    pub(super) fn answer_topic_waits(&mut self) {
        let news = std::mem::take(&mut self.waits.news);
        let mut inquiries = std::mem::take(&mut self.waits.inquiries);
        inquiries.retain(|inquiry| {
            let (Inquiry::Topic(TopicWait { deadline, .. })
            | Inquiry::Cluster { deadline, .. }
            | Inquiry::Listing { deadline, .. }) = inquiry;
            let overdue = self.cx.is_due(*deadline);
            let is_over = match inquiry {
                _ if !(news || overdue) => false,
                Inquiry::Topic(wait) => self.answer_topic(wait, overdue),
                Inquiry::Cluster { replier, .. } => {
                    let failure = || self.give_up("brokers", overdue).map(Err);
                    replier.settle(self.describe_cluster().map(Ok).or_else(failure))
                }
                Inquiry::Listing { replier, .. } => {
                    replier.settle(self.give_up("topics", overdue).map(Err))
                }
            };
            !is_over
        });
        self.waits.inquiries = inquiries;
    }

    /// Answers the calls for all topics, if this is the response to their request.
    pub(super) fn answer_listings(&mut self, response: &Response<'_>) {
        let describe = |Topic { name, layout, .. }: &Topic<'_>| {
            let leader = |index: usize| Some(layout.partitions[index].leader).filter(|id| *id >= 0);
            ((*name).to_owned(), layout.describe(leader))
        };
        let mut was_wanted = false;
        self.waits.inquiries.retain(|inquiry| {
            let Inquiry::Listing { request, replier, .. } = inquiry else { return true };
            was_wanted = true;
            let is_answer = *request == Some(self.topics.requests);
            !replier.settle(is_answer.then(|| Ok(response.topics.iter().map(describe).collect())))
        });
        // Either the listing's turn is next, or it has left out the missing topics that we need.
        if was_wanted {
            self.topics.mark_all_stale(&mut self.cx);
        }
    }

    /// Says whether the wait is over.
    fn answer_topic(&mut self, wait: &TopicWait, overdue: bool) -> bool {
        let reached = self.reach(wait, overdue);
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
    fn reach(&mut self, wait: &TopicWait, overdue: bool) -> Option<Result<(), Error>> {
        let topic = &self.topics.all[wait.topic.number()];
        let (name, trouble) = (wait.topic.name(), topic.trouble.clone());
        let is_final = !self.cx.config.auto_create_topics && topic.answered_by > wait.after_request;
        let refused = "the cluster refuses the topic";
        let denial = topic.is_unknown().then(|| self.network.denial()).flatten();
        let (kind, what, cause) = match (&wait.goal, trouble.as_ref().and_then(|cause| cause.code))
        {
            (Goal::Partition(index, _), _) if (*index as usize) < topic.count => {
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
            _ if topic.is_unknown() => (
                ErrorKind::TimedOut,
                "its partitions were not known by the deadline",
                Some(self.why_unanswered(trouble)),
            ),
            (Goal::Listed(_), _) => return Some(Ok(())),
            (Goal::Partition(index, _), _) => {
                let refusal = Refusal::NoSuchPartition { count: topic.count };
                let is_certain = topic.counted_by > wait.after_request;
                return (is_certain || overdue)
                    .then(|| Err(Error::refused(refusal, name, Some(*index))));
            }
            (Goal::Warm(_), _) if self.identity.refused => (
                ErrorKind::Broker,
                "the cluster refused a producer id",
                self.identity.trouble.clone(),
            ),
            (Goal::Warm(_), _) => match self.warm_up(wait.topic.number()) {
                Ok(()) => return Some(Ok(())),
                Err(cause) if cause.is_denial => (ErrorKind::Authentication, DENIED, Some(cause)),
                Err(cause) => {
                    (ErrorKind::TimedOut, "it was not ready by the deadline", Some(cause))
                }
            },
        };
        (overdue || kind != ErrorKind::TimedOut).then(|| {
            let failure = Failure::new(kind, what).because(cause);
            let is_for_record = matches!(wait.goal, Goal::Partition(..));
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
