//! When to ask for metadata, and about which topics. One request is in flight at a time.

use std::time::Duration;

use super::MetadataCache;
use crate::base::ids::TopicIndex;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::base::time::Time;
use crate::client::{NetworkClient, Priority};
use crate::context::Context;
use crate::protocol::{Api, NO_TOPIC_ID, TopicId, metadata};
use crate::types::error::Cause;

/// With `metadata.max.age.ms` and `retry.backoff.ms` both 0, the sender must still get to sleep.
const AGE_MIN: Duration = Duration::from_millis(10);
/// This keeps a response below the size that the client reads.
const TOPICS_A_REQUEST_MAX: usize = 10_000;

/// The tag of a Metadata request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MetadataRequest {
    pub(super) is_for_all_topics: bool,
    pub(super) may_create: bool,
}

#[derive(Debug, Default)]
pub(super) struct Refresh {
    /// The topics for the next request, and when it is due. It may be due for the brokers alone.
    stale: Vec<TopicIndex>,
    due: Option<Time>,
    /// The topics of the request in flight.
    in_flight: Option<Vec<TopicIndex>>,
    /// How many requests have been begun, which is also the number of the latest.
    pub(super) requests: u64,
    pace: Pace,
    /// When `metadata.max.age.ms` runs out.
    too_old_at: Time,
    /// Since when a request has been due, with no good response.
    pub(super) unanswered_since: Option<Time>,
    /// A broker has shown a topic id that is new to us, after the request of this number began.
    ids_in_doubt_after: Option<u64>,
}

/// One topic's part in that.
#[derive(Debug, Default)]
pub(super) struct TopicRefresh {
    is_stale: bool,
    pub(super) is_in_flight: bool,
    /// A call has waited for the topic since it was last found.
    pub(super) is_wanted: bool,
    pub(super) pace: Pace,
}

/// Spaces out requests that keep getting the same answer, by `retry.backoff.ms`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    asked_at: Option<Time>,
    repeats: u32,
}

impl Pace {
    pub(super) fn note_change(&mut self) {
        self.repeats = 0;
    }

    fn next_at(self, cx: &mut Context) -> Time {
        let delayed = |at: Time| at + cx.config.retry_backoff.delay(self.repeats, &mut cx.random);
        self.asked_at.map(delayed).unwrap_or(cx.now)
    }

    fn note_request(&mut self, cx: &Context) {
        let max = cx.config.retry_backoff.max;
        let is_repeat = self.asked_at.is_some_and(|at| cx.now < at + max + max);
        let repeats = if is_repeat { self.repeats.saturating_add(1) } else { 0 };
        *self = Self { asked_at: Some(cx.now), repeats };
    }
}

impl Refresh {
    pub(super) fn next_deadline(&self, cx: &Context) -> Time {
        let due = self.due.filter(|_| self.in_flight.is_none()).unwrap_or(Time::NEVER);
        cx.if_ahead(due).min(cx.if_ahead(self.too_old_at))
    }

    pub(super) fn retain_topics(&mut self, exists: impl FnMut(&TopicIndex) -> bool) {
        self.stale.retain(exists);
    }

    fn due_by(&mut self, due: Time) {
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }
}

impl MetadataCache {
    /// The number of the latest request. A later one cannot have been answered before now.
    pub(crate) fn request_count(&self) -> u64 {
        self.refresh.requests
    }

    /// Puts the topic in the next request, after a backoff if it has just been asked about.
    pub(crate) fn request_update(&mut self, index: TopicIndex, cx: &mut Context) {
        let topic = &mut self.topics[index];
        // The request in flight is repeated if it does not bring what these records wait for.
        if topic.count == 0 && topic.refresh.is_in_flight && topic.shared().holds_records() {
            return;
        }
        let refresh = &mut topic.refresh;
        if !std::mem::replace(&mut refresh.is_stale, true) {
            self.refresh.stale.push(index);
            self.refresh.due_by(refresh.pace.next_at(cx));
        }
    }

    /// Asks about every topic, and about the brokers even if there is no topic.
    pub(crate) fn request_full_update(&mut self, cx: &mut Context) {
        self.indexes().into_iter().for_each(|index| self.request_update(index, cx));
        if self.refresh.due.is_none() {
            self.refresh.due = Some(self.refresh.pace.next_at(cx));
        }
    }

    /// A call has begun to wait for the topic, or for its partition of this number.
    pub(crate) fn request_for_caller(
        &mut self,
        index: TopicIndex,
        partition: Option<i32>,
        cx: &mut Context,
    ) {
        let topic = &mut self.topics[index];
        if topic.is_unknown() {
            // A topic that was never known is being asked about already.
            if topic.count > 0 {
                topic.refresh.is_wanted = true;
                self.request_update(index, cx);
            }
            // Without creation the response is final, so the caller need not sit out a backoff.
            if !cx.config.auto_create_topics {
                self.refresh.due_by(cx.now);
            }
        } else if partition.is_some_and(|partition| partition as usize >= topic.count) {
            self.request_update(index, cx);
        }
    }

    /// Asks again about the topics for which a record has named a partition that we do not know.
    pub(crate) fn recount_if_wanted(&mut self, cx: &mut Context) {
        let wanted = &cx.accumulator.recount_wanted;
        if wanted.load(Relaxed) && wanted.swap(false, Acquire) {
            for index in self.indexes() {
                if self.topics[index].shared().recount_wanted.load(Relaxed) {
                    self.request_update(index, cx);
                }
            }
        }
    }

    /// A broker that has just been connected to has this id for the topic. If it is a new one, the
    /// cluster may have been rebuilt, and no topic's id is [trusted](Self::trusts_topic_ids) until a refresh.
    pub(crate) fn compare_topic_id(&mut self, name: &str, id: TopicId, cx: &mut Context) {
        let Some(topic) = self.by_name.get(name).map(|index| &self.topics[*index]) else { return };
        if topic.id != NO_TOPIC_ID && ![topic.id, topic.former_id, NO_TOPIC_ID].contains(&id) {
            self.refresh.ids_in_doubt_after = Some(self.refresh.requests);
            self.request_full_update(cx);
        }
    }

    pub(crate) fn trusts_topic_ids(&self) -> bool {
        self.refresh.ids_in_doubt_after.is_none()
    }

    /// Sends a request if one is due and a broker can take it. `wants_listing` if a call waits for
    /// the list of all topics. `has_records` is asked about a topic that is missing.
    pub(crate) fn send_request<T: From<MetadataRequest>>(
        &mut self,
        client: &mut NetworkClient<T>,
        priority: Priority,
        wants_listing: bool,
        has_records: impl Fn(TopicIndex) -> bool,
        cx: &mut Context,
    ) {
        if self.is_request_due(cx)
            && let Some(node) = client.least_loaded(Api::Metadata, priority, cx)
            && let Some(mut request) =
                client.begin_request(node, Api::Metadata, Api::Metadata.newest(), cx)
        {
            // A request for all topics creates none, so it takes turns with those that name them.
            let may_list = self.topics.is_empty() || self.refresh.requests.is_multiple_of(2);
            let is_for_all_topics = wants_listing && may_list;
            let (asked, may_create) = self.choose_topics(has_records, cx);
            if is_for_all_topics {
                metadata::write_request_for_all(request.body());
            } else {
                let names = asked.iter().map(|index| &**self.topics[*index].shared().name());
                metadata::write_request(request.body(), names, may_create);
            }
            self.refresh.in_flight = Some(asked);
            request.finish(MetadataRequest { is_for_all_topics, may_create });
        }
    }

    /// The request in flight will get no response that can be used.
    pub(crate) fn handle_failure(&mut self, cause: &Cause, cx: &mut Context) {
        for index in self.refresh.in_flight.iter().flatten() {
            self.topics[*index].trouble = Some(cause.clone());
        }
        self.end_request(cx);
        self.request_full_update(cx);
    }

    /// The request in flight has had a good response.
    pub(super) fn complete_request(&mut self, request: MetadataRequest, cx: &mut Context) {
        let mut left = self.refresh.stale.iter().map(|index| &self.topics[*index]);
        let covered_known_topics = !request.may_create || left.all(|topic| topic.is_unknown());
        let latest = self.refresh.requests;
        self.refresh.ids_in_doubt_after.take_if(|after| covered_known_topics && *after < latest);
        self.end_request(cx);
    }

    /// Asks again for each topic with a handle or with held records whose partitions the request did not bring.
    fn end_request(&mut self, cx: &mut Context) {
        for index in self.refresh.in_flight.take().unwrap_or_default() {
            let topic = &mut self.topics[index];
            topic.refresh.is_in_flight = false;
            let is_needed = topic.shared().has_handles() || topic.shared().holds_records();
            if topic.counted_by != self.refresh.requests && is_needed {
                self.request_update(index, cx);
            }
        }
    }

    fn is_request_due(&mut self, cx: &mut Context) -> bool {
        if self.refresh.too_old_at <= cx.now {
            let age_max = cx.config.metadata_age_max.max(cx.config.retry_backoff.base);
            self.refresh.too_old_at = cx.now + age_max.max(AGE_MIN);
            self.request_full_update(cx);
        }
        let refresh = &mut self.refresh;
        let is_due = refresh.in_flight.is_none() && refresh.due.is_some_and(|due| due <= cx.now);
        if is_due {
            refresh.unanswered_since.get_or_insert(cx.now);
        }
        is_due
    }

    /// Takes the topics for a request out of the stale ones, and says whether it may create them.
    ///
    /// A refresh must not bring back a topic that was deleted under an idle handle. The permission to
    /// create covers a whole request, so the topics that need it are asked about apart from the rest.
    fn choose_topics(
        &mut self,
        has_records: impl Fn(TopicIndex) -> bool,
        cx: &Context,
    ) -> (Vec<TopicIndex>, bool) {
        let may_create_any = cx.config.auto_create_topics && !self.doubts_cluster();
        let Self { refresh, topics, .. } = self;
        refresh.requests += 1;
        refresh.pace.note_request(cx);
        let needs_creation = |index: &TopicIndex| {
            let topic = &topics[*index];
            may_create_any
                && topic.is_unknown()
                && (topic.count == 0 || topic.refresh.is_wanted || has_records(*index))
        };
        let may_create = refresh.stale.first().is_some_and(needs_creation);
        let alike = refresh.stale.extract_if(.., |index| needs_creation(index) == may_create);
        let asked: Vec<TopicIndex> = alike.take(TOPICS_A_REQUEST_MAX).collect();
        refresh.due = (!refresh.stale.is_empty()).then_some(cx.now);
        for index in &asked {
            let refresh = &mut topics[*index].refresh;
            (refresh.is_stale, refresh.is_in_flight) = (false, true);
            refresh.pace.note_request(cx);
        }
        (asked, may_create)
    }
}
