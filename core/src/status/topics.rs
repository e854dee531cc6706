//! Finding the topics that are in trouble, and telling whose fault that is.
//!
//! A topic is *failing* if the cluster cannot serve it, as when a partition has no leader. It is
//! *unavailable* if a healthy cluster says that it is missing or closed to this client. Every instance
//! of a service finds the same topics unavailable, and a user of the service may choose their names.
//! So those must not fail a readiness probe, by the state or by the age of their records.

use std::time::Duration;

use super::Diagnosis;
use super::diagnosis::DELETED;
use crate::base::time::Time;
use crate::metadata::Topic;
use crate::metrics::Problem;
use crate::produce::Partition;
use crate::protocol::ErrorCode;
use crate::types::error::Cause;

/// A partition with no records left stays in trouble for this long. It cannot be for ever, because a
/// service that a probe has taken out of use sends nothing that could show it to be well.
const TROUBLE_REMEMBERED: Duration = Duration::from_secs(5);

/// One look at every topic.
#[derive(Debug, Default)]
pub(super) struct TopicSurvey {
    pub(super) failing: Vec<Problem>,
    pub(super) unavailable: Vec<Problem>,
    /// When the oldest record with no outcome was accepted.
    pub(super) oldest_record: Option<Time>,
    /// The same, among the records that do not wait for an unavailable topic or partition.
    pub(super) oldest_deliverable_record: Option<Time>,
}

impl TopicSurvey {
    pub(super) fn new<T>(view: &Diagnosis<'_, T>) -> Self {
        let mut survey = Self::default();
        view.metadata.topics().for_each(|topic| survey.add(topic, view));
        survey
    }

    fn add<T>(&mut self, topic: &Topic, view: &Diagnosis<'_, T>) {
        let (name, now) = (topic.shared().name(), view.cx.now);
        let partitions = || view.produce.partitions_of(topic.shared().index());
        let refusal = topic.shared().last_answer();
        // A topic that is being created is not the cluster's fault either, whatever the code.
        let refusal =
            refusal.filter(|code| code.blames_the_topic() || topic.partition_count() == 0);
        let is_unavailable = |partition: &Partition| {
            let code = partition.trouble().and_then(|(cause, _)| cause.code);
            refusal.is_some()
                || partition.number() >= topic.partition_count() as i32
                || (partition.leader().is_some() && code.is_some_and(ErrorCode::blames_the_topic))
        };
        for partition in partitions().filter(|partition| partition.is_busy()) {
            let since = partition.oldest_record_at();
            self.oldest_record = earlier(self.oldest_record, since);
            if !is_unavailable(partition) {
                self.oldest_deliverable_record = earlier(self.oldest_deliverable_record, since);
            }
        }

        let is_in_use = || topic.shared().has_handles() || partitions().any(Partition::is_busy);
        let answer = topic.trouble().filter(|cause| cause.code.is_some()).cloned();
        let answer = answer.or_else(|| refusal.map(|code| Cause::new(code).with_code(code)));
        if let Some(cause) = answer.filter(|_| is_in_use()) {
            let list =
                if cause.code == refusal { &mut self.unavailable } else { &mut self.failing };
            let cause =
                if topic.is_deleted() { Cause::explained(DELETED, Some(cause)) } else { cause };
            let cause = Cause::explained(&format!("topic {name}"), Some(cause));
            return list.push(Problem::of_topic(name, Vec::new(), cause));
        }

        let (unavailable, failing): (Vec<_>, Vec<_>) = partitions()
            .filter(|partition| !partition.is_holding() && is_troubled(partition, topic, now))
            .partition(|partition| is_unavailable(partition));
        for (troubled, list) in [(unavailable, &mut self.unavailable), (failing, &mut self.failing)]
        {
            if let Some(first) = troubled.first() {
                let numbers = troubled.iter().map(|partition| partition.number()).collect();
                list.push(Problem::of_topic(name, numbers, view.with_place(first)));
            }
        }
    }
}

fn is_troubled(partition: &Partition, topic: &Topic, now: Time) -> bool {
    let exists = (partition.number() as usize) < topic.partition_count();
    let is_needed = partition.is_busy() || (exists && topic.shared().has_handles());
    // A record that is too large says nothing of its partition.
    let failure =
        partition.trouble().filter(|(cause, _)| !cause.code.is_some_and(ErrorCode::is_too_large));
    (is_needed && partition.leader().is_none())
        || failure.is_some_and(|(_, at)| partition.is_busy() || now < at + TROUBLE_REMEMBERED)
}

fn earlier(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    a.into_iter().chain(b).min()
}
