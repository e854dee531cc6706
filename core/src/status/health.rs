//! Working out the producer's status, and telling the operator of trouble that lasts.
//!
//! That looks at every partition. So it is done at most four times a second, and only after something
//! has happened: an idle producer does not wake for it, unless it is in trouble.

use std::time::Duration;

use super::Diagnosis;
use super::diagnosis::no_producer_id;
use super::topics::TopicSurvey;
use crate::base::log_throttle::LogThrottle;
use crate::base::time::Time;
use crate::config::STATUS_INTERVAL;
use crate::metrics::{Problem, State, status};
use crate::types::error::Cause;

/// A leader election, or the creation of a topic, is over by then and needs no warning.
const WARN_AFTER: Duration = Duration::from_secs(1);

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
        let (before, topics) = (status.state(), TopicSurvey::new(view));
        status.oldest_record.set(topics.oldest_record);
        status.oldest_deliverable_record.set(topics.oldest_deliverable_record);
        let health = if is_closing {
            status::Health::of_whole_producer(State::Closed, None)
        } else if let Some(cause) = why_connecting(view, before) {
            status::Health::of_whole_producer(State::Connecting, Some(cause))
        } else {
            self.assess(view, topics)
        };
        self.next_allowed_at = view.cx.now + STATUS_INTERVAL;
        // Dropping the last handle on a topic ends its problem, and does not wake the sender.
        self.is_update_owed = health.state != State::Connecting && health.cause.is_some();
        if before != State::Fatal {
            status.publish_health(health);
        }
    }

    fn assess<T>(&mut self, view: &Diagnosis<'_, T>, topics: TopicSurvey) -> status::Health {
        let Diagnosis { client, produce, producer_id, .. } = view;
        let is_leader = |node| produce.load_of(node).is_leader;
        let outage = client.failure_among(|_| false);
        let no_id = producer_id.trouble().and_then(|_| view.of_producer_id());

        let needed = client.indexes().filter(|node| outage.is_some() || is_leader(*node));
        let failure = |node| client.name(node).broker_id().zip(client.failure_of(node));
        let mut failures: Vec<_> = needed.filter_map(failure).collect();
        failures.dedup_by_key(|(id, _)| *id);
        let mut problems: Vec<_> = failures
            .into_iter()
            .map(|(id, cause)| Problem::of_broker(id.0, cause.clone()))
            .collect();
        let outage = outage.map(|why| Cause::explained("no broker can be reached", Some(why)));
        problems.extend(outage.into_iter().chain(no_id.clone()).map(Problem::of_cluster));

        let cause = client.failure_among(is_leader).or(no_id);
        let is_degraded = cause.is_some() || !topics.failing.is_empty();
        let has_unavailable_topics = !topics.unavailable.is_empty();
        let worst_topic = topics.failing.iter().chain(&topics.unavailable).next();
        let cause = cause.or_else(|| self.watch_topics(worst_topic, view.cx.now));
        problems.extend(topics.failing.into_iter().chain(topics.unavailable));
        Problem::sort(&mut problems);
        let state = if is_degraded { State::Degraded } else { State::Ready };
        status::Health { state, cause, problems, has_unavailable_topics }
    }

    /// Connections log their own failures. This logs the trouble of topics, once it has lasted.
    fn watch_topics(&mut self, worst: Option<&Problem>, now: Time) -> Option<Cause> {
        let cause = worst.map(|problem| problem.cause.clone());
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

/// What a producer that is still starting waits for.
fn why_connecting<T>(view: &Diagnosis<'_, T>, before: State) -> Option<Cause> {
    let Diagnosis { client, metadata, producer_id, .. } = view;
    if before != State::Connecting || producer_id.is_refused() {
        None
    } else if !metadata.knows_cluster() {
        Some(view.why_unanswered(None))
    } else {
        producer_id.is_missing().then(|| no_producer_id(client.trouble().or(producer_id.trouble())))
    }
}
