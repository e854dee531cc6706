//! The calls that wait for news of a topic or of the cluster: a send whose partition is not known yet,
//! `ready`, `partitions_for`, `cluster` and `list_topics`.

use super::waitlist::Waitlist;
use crate::accumulator::{self, Goal, Handle, ReplySender};
use crate::base::ids::{NodeIndex, TopicIndex};
use crate::base::time::Time;
use crate::client::giving_up_on;
use crate::metadata::Topic;
use crate::produce::Partition;
use crate::protocol::ErrorCode;
use crate::status::Diagnosis;
use crate::types::cluster::{ClusterInfo, TopicList};
use crate::types::error::{Cause, DENIED, Error, ErrorKind, Failure, Fate, Refusal};

const NOT_KNOWN: &str = "its partitions were not known by the deadline";

/// What the waiting calls need other components to do.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Want {
    Connection(NodeIndex),
    Metadata(TopicIndex),
}

#[derive(Debug, Default)]
pub(crate) struct Lookups {
    waiting: Waitlist<Subject, Lookup>,
    /// The subjects of the calls that have come since the last turn.
    new_subjects: Vec<Subject>,
    /// Something has happened that any call may have been waiting for.
    has_progressed: bool,
    wants: Vec<Want>,
}

/// What a call waits for. Calls with the same subject are answered in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Cluster,
    Listing,
    Topic(TopicIndex, Need),
}

/// A [`Goal`] without its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Partition(i32),
    Warm,
    Listed,
}

/// `after_request` is the number of the latest Metadata request when the call came. Only a later one
/// can show that something does not exist, or give a list that is current.
#[derive(Debug)]
enum Lookup {
    Topic { topic: Handle, goal: Goal, after_request: u64 },
    Cluster(ReplySender<Result<ClusterInfo, Error>>),
    Listing { reply_to: ReplySender<Result<TopicList, Error>>, after_request: u64 },
}

impl Need {
    fn of(goal: &Goal) -> Self {
        match goal {
            Goal::Partition(number, _) => Self::Partition(*number),
            Goal::Ready(_) => Self::Warm,
            Goal::Listed(_) => Self::Listed,
        }
    }
}

impl Lookups {
    pub(crate) fn poll_want(&mut self) -> Option<Want> {
        self.wants.pop()
    }

    pub(crate) fn next_deadline(&self) -> Time {
        self.waiting.first_deadline()
    }

    /// A connection has come or gone, or a broker has answered about the cluster or the producer id.
    pub(crate) fn note_progress(&mut self) {
        self.has_progressed = true;
    }

    pub(crate) fn await_topic(
        &mut self,
        topic: Handle,
        goal: Goal,
        after_request: u64,
        deadline: Time,
    ) {
        let subject = Subject::Topic(topic.index(), Need::of(&goal));
        self.push(subject, Lookup::Topic { topic, goal, after_request }, deadline);
    }

    pub(crate) fn await_cluster(
        &mut self,
        reply_to: ReplySender<Result<ClusterInfo, Error>>,
        deadline: Time,
    ) {
        self.push(Subject::Cluster, Lookup::Cluster(reply_to), deadline);
    }

    pub(crate) fn await_listing(
        &mut self,
        reply_to: ReplySender<Result<TopicList, Error>>,
        after_request: u64,
        deadline: Time,
    ) {
        self.push(Subject::Listing, Lookup::Listing { reply_to, after_request }, deadline);
    }

    pub(crate) fn wants_listing(&self) -> bool {
        self.waiting.has(Subject::Listing)
    }

    /// Answers the calls for all topics that came before the Metadata request of this number.
    pub(crate) fn answer_listings(&mut self, request: u64, topics: &TopicList) {
        self.waiting.settle_while(Subject::Listing, |lookup| {
            let Lookup::Listing { reply_to, after_request } = lookup else { return false };
            reply_to.settle((*after_request < request).then(|| Ok(topics.clone())))
        });
    }

    /// Answers each call that has its result, or whose deadline has come.
    pub(crate) fn answer<T>(&mut self, view: &Diagnosis<'_, T>) {
        let Self { waiting, new_subjects, wants, .. } = self;
        if std::mem::take(&mut self.has_progressed) {
            new_subjects.clear();
            let next = |subject: &Subject| waiting.next_subject(Some(*subject));
            new_subjects.extend(std::iter::successors(waiting.next_subject(None), next));
        }
        for subject in new_subjects.drain(..) {
            waiting.settle_while(subject, |lookup| lookup.answer(false, wants, view));
        }
        while let Some(lookup) = waiting.pop_overdue(view.cx.now) {
            lookup.answer(true, wants, view);
        }
    }

    fn push(&mut self, subject: Subject, lookup: Lookup, deadline: Time) {
        self.waiting.push(subject, deadline, lookup, |lookup| match lookup {
            Lookup::Topic { goal, .. } => goal.is_abandoned(),
            Lookup::Cluster(reply_to) => reply_to.is_abandoned(),
            Lookup::Listing { reply_to, .. } => reply_to.is_abandoned(),
        });
        if self.new_subjects.last() != Some(&subject) {
            self.new_subjects.push(subject);
        }
    }
}

impl Lookup {
    /// Says whether the wait is over, which it always is if it `is_overdue`.
    fn answer<T>(&self, is_overdue: bool, wants: &mut Vec<Want>, view: &Diagnosis<'_, T>) -> bool {
        match self {
            Self::Topic { topic, goal, after_request } => {
                let topic = view.metadata.topic(topic.index());
                let result =
                    judge(topic, Need::of(goal), (*after_request, is_overdue), wants, view);
                match goal {
                    Goal::Partition(_, reply_to) | Goal::Ready(reply_to) => reply_to.settle(result),
                    Goal::Listed(reply_to) => {
                        reply_to.settle(result.map(|found| found.map(|()| topic.describe())))
                    }
                }
            }
            Self::Cluster(reply_to) => {
                let failure = || why_give_up("brokers", is_overdue, view).map(Err);
                reply_to
                    .settle(view.metadata.describe_cluster(view.client).map(Ok).or_else(failure))
            }
            Self::Listing { reply_to, .. } => {
                reply_to.settle(why_give_up("topics", is_overdue, view).map(Err))
            }
        }
    }
}

/// The error of a send that has run out of time, if its partition is still not known.
pub(super) fn why_unrouted<T>(
    topic: &accumulator::Topic,
    partition: i32,
    view: &Diagnosis<'_, T>,
) -> Option<Error> {
    if !view.metadata.has_opened(topic) {
        // With a very short max.block.ms, the command that opens the topic is still on its way.
        let failure = Failure::new(ErrorKind::TimedOut, NOT_KNOWN);
        return Some(topic.unsent(failure.because(view.why_unanswered(None))));
    }
    let (known, latest) = (view.metadata.topic(topic.index()), view.metadata.request_count());
    judge(known, Need::Partition(partition), (latest, true), &mut Vec::new(), view)?.err()
}

/// Why to wait no longer for the cluster's `subject`, if that is so.
fn why_give_up<T>(subject: &str, is_overdue: bool, view: &Diagnosis<'_, T>) -> Option<Error> {
    if let Some(denial) = view.client.denial() {
        let (kind, what) = giving_up_on(&denial);
        return Some(Failure::new(kind, what).because(denial).into());
    }
    is_overdue.then(|| {
        let what = format!("the cluster's {subject} were not known by the deadline");
        Failure::new(ErrorKind::TimedOut, what).because(view.why_unanswered(None)).into()
    })
}

/// The result of a wait for a topic, if there is one yet.
fn judge<T>(
    topic: &Topic,
    need: Need,
    (after_request, is_overdue): (u64, bool),
    wants: &mut Vec<Want>,
    view: &Diagnosis<'_, T>,
) -> Option<Result<(), Error>> {
    let (name, trouble, count) =
        (topic.shared().name(), topic.trouble().cloned(), topic.partition_count());
    let is_final = !view.cx.config.auto_create_topics && topic.was_answered_after(after_request);
    let denial = topic.is_unknown().then(|| view.client.denial()).flatten();
    let fail = |failure: Failure| {
        let is_for_record = matches!(need, Need::Partition(_));
        Err(if is_for_record { failure.fate(Fate::NotWritten) } else { failure }.at(name, None))
    };
    let refusal = topic.refusal();
    let (kind, what, cause) = match (need, trouble.as_ref().and_then(|cause| cause.code)) {
        (Need::Partition(number), _) if (number as usize) < count => return Some(Ok(())),
        _ if refusal.is_some() => return refusal.map(fail),
        (_, Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)) if is_final => (
            ErrorKind::UnknownTopic,
            "it does not exist, and allow.auto.create.topics is off",
            trouble,
        ),
        _ if denial.is_some() => {
            let (kind, what) = giving_up_on(denial.as_ref()?);
            (kind, what, denial)
        }
        _ if topic.is_unknown() => {
            (ErrorKind::TimedOut, NOT_KNOWN, Some(view.why_unanswered(trouble)))
        }
        (Need::Listed, _) => return Some(Ok(())),
        (Need::Partition(number), _) => {
            let refusal =
                || Err(Error::refused(Refusal::NoSuchPartition { count }, name, Some(number)));
            return (is_overdue || topic.was_counted_after(after_request)).then(refusal);
        }
        (Need::Warm, _) if view.producer_id.is_refused() => {
            (ErrorKind::Broker, "the cluster refused a producer id", view.producer_id.trouble())
        }
        (Need::Warm, _) => match why_cold(topic, wants, view) {
            None => return Some(Ok(())),
            Some(cause) if cause.is_denial => (ErrorKind::Authentication, DENIED, Some(cause)),
            cause => (ErrorKind::TimedOut, "it was not ready by the deadline", cause),
        },
    };
    (is_overdue || kind != ErrorKind::TimedOut)
        .then(|| fail(Failure::new(kind, what).because(cause)))
}

/// Why a record for the topic would not go straight out, if it would not. It would once each of its
/// leaders has been tried, one of them has answered, and there is a producer id.
fn why_cold<T>(topic: &Topic, wants: &mut Vec<Want>, view: &Diagnosis<'_, T>) -> Option<Cause> {
    let (client, index) = (view.client, topic.shared().index());
    let (mut any_established, mut untried) = (false, None);
    for node in view.produce.partitions_of(index).filter_map(Partition::leader) {
        any_established |= client.is_established(node);
        if !client.is_established(node) && !client.has_failed(node) {
            wants.push(Want::Connection(node));
            untried = Some(node);
        }
    }
    if let Some(node) = untried {
        client.trouble_of(node).or_else(|| Some(client.name(node).cause("is not connected yet")))
    } else if !any_established {
        wants.push(Want::Metadata(index));
        view.produce.partition_of(index, 0).map(|first| view.of_partition(first))
    } else {
        view.of_producer_id()
    }
}
