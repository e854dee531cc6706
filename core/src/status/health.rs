//! Working out the producer's status, and telling the operator of trouble that lasts.
//!
//! That looks at every partition. So it is done at most four times a second, and only after something
//! has happened: an idle producer does not wake for it, unless it is in trouble.

use std::time::Duration;

use super::Diagnosis;
use super::diagnosis::{DELETED, no_producer_id};
use crate::base::log_throttle::LogThrottle;
use crate::base::time::Time;
use crate::config::STATUS_INTERVAL;
use crate::metadata::Topic;
use crate::metrics::State;
use crate::produce::Partition;
use crate::protocol::ErrorCode;
use crate::types::error::Cause;

/// A leader election, or the creation of a topic, is over by then and needs no warning.
const WARN_AFTER: Duration = Duration::from_secs(1);
/// A partition with no records left stays in trouble for this long. It cannot be for ever, because a
/// service that a probe has taken out of use sends nothing that could show it to be well.
const TROUBLE_REMEMBERED: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Health {
    /// The status is not worked out again before then.
    next_allowed_at: Time,
    /// The status that was published may be out of date.
    is_update_owed: bool,
    /// A connection or a response may have ended the state `Connecting`.
    may_have_started: bool,
    /// Since when some topic or partition has been in trouble, and whether that was logged.
    troubled: Option<(Time, bool)>,
    trouble_warnings: LogThrottle,
}

impl Health {
    pub(crate) fn next_deadline(&self) -> Time {
        if self.is_update_owed { self.next_allowed_at } else { Time::NEVER }
    }

    /// A connection has come or gone, or a broker has answered about the cluster or the producer id.
    pub(crate) fn note_progress(&mut self) {
        self.may_have_started = true;
    }

    /// For each turn. One that comes too soon after the last update leaves the update for later.
    pub(crate) fn publish_if_due<T>(&mut self, view: &Diagnosis<'_, T>) {
        let has_started = std::mem::take(&mut self.may_have_started)
            && view.cx.accumulator.stats.status.state() == State::Connecting;
        if has_started || self.next_allowed_at <= view.cx.now {
            self.publish(view, false);
        } else {
            self.is_update_owed = true;
        }
    }

    pub(crate) fn publish<T>(&mut self, view: &Diagnosis<'_, T>, is_closing: bool) {
        let status = &view.cx.accumulator.stats.status;
        let busy = view.produce.partitions().filter(|partition| partition.is_busy());
        let oldest_record = busy.filter_map(Partition::oldest_record_at).min();
        let before = status.state();
        let (state, cause) =
            if is_closing { (State::Closed, None) } else { self.assess(view, before) };
        status.oldest_record.set(oldest_record);
        if before != State::Fatal {
            status.publish(state, cause);
        }
        self.next_allowed_at = view.cx.now + STATUS_INTERVAL;
        self.is_update_owed = state == State::Degraded;
    }

    fn assess<T>(&mut self, view: &Diagnosis<'_, T>, before: State) -> (State, Option<Cause>) {
        let Diagnosis { client, metadata, produce, producer_id, .. } = view;
        let is_starting = before == State::Connecting && !producer_id.is_refused();
        if is_starting && !metadata.knows_cluster() {
            (State::Connecting, Some(view.why_unanswered(None)))
        } else if is_starting && producer_id.is_missing() {
            (State::Connecting, Some(no_producer_id(client.trouble().or(producer_id.trouble()))))
        } else {
            let cause = client.failure_among(|node| produce.load_of(node).is_leader);
            let cause = cause.or_else(|| producer_id.trouble().and(view.of_producer_id()));
            let cause = cause.or_else(|| self.watch_topics(view));
            (if cause.is_some() { State::Degraded } else { State::Ready }, cause)
        }
    }

    /// Connections log their own failures. This logs the trouble of topics, once it has lasted.
    fn watch_topics<T>(&mut self, view: &Diagnosis<'_, T>) -> Option<Cause> {
        let (cause, now) =
            (view.metadata.topics().find_map(|topic| trouble_of(topic, view)), view.cx.now);
        match (&cause, &mut self.troubled) {
            (Some(_), None) => self.troubled = Some((now, false)),
            (Some(cause), Some((since, is_logged))) => {
                if *since + WARN_AFTER <= now && self.trouble_warnings.allows(now) {
                    *is_logged = true;
                    tracing::warn!("{cause}");
                }
            }
            (None, troubled) => {
                if let Some((_, true)) = troubled.take() {
                    tracing::info!("no topic is in trouble any longer");
                }
            }
        }
        cause
    }
}

fn trouble_of<T>(topic: &Topic, view: &Diagnosis<'_, T>) -> Option<Cause> {
    let (shared, has_handles) = (topic.shared(), topic.shared().has_handles());
    if let Some(cause) =
        topic.trouble().filter(|cause| has_handles && cause.code.is_some()).cloned()
    {
        let cause = if topic.is_deleted() { Cause::explained(DELETED, Some(cause)) } else { cause };
        return Some(Cause::explained(&format!("topic {}", shared.name()), Some(cause)));
    }
    let troubled = view.produce.partitions_of(shared.index()).find(|partition| {
        let exists = (partition.number() as usize) < topic.partition_count();
        let is_needed = partition.is_busy() || (has_handles && exists);
        // A record that is too large says nothing of its partition.
        let failure = partition
            .trouble()
            .filter(|(cause, _)| !cause.code.is_some_and(ErrorCode::is_too_large));
        (is_needed && partition.leader().is_none())
            || failure
                .is_some_and(|(_, at)| partition.is_busy() || view.cx.now < at + TROUBLE_REMEMBERED)
    });
    troubled.map(|partition| view.with_place(partition))
}
