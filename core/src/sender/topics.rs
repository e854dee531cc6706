//! The topics in use, and when to ask about them again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use super::Context;
use super::partition::Partition;
use crate::accumulator;
use crate::base::time::Time;
use crate::protocol::metadata::Layout;
use crate::protocol::produce::TopicRef;
use crate::protocol::{ErrorCode, NO_TOPIC_ID, TopicId};
use crate::types::error::Cause;

/// With `metadata.max.age.ms` and `retry.backoff.ms` both 0, the sender must still get to sleep.
const AGE_MIN: Duration = Duration::from_millis(10);
/// This keeps a response within what is read of one.
const TOPICS_A_REQUEST_MAX: usize = 10_000;

#[derive(Debug, Default)]
pub(super) struct Topics {
    /// By their numbers.
    pub(super) all: Slab<Topic>,
    by_name: HashMap<Arc<str>, usize>,
    by_id: HashMap<TopicId, usize>,
    /// The topics for the next request, and when it is due. It may be due for the brokers alone.
    stale: Vec<usize>,
    due: Option<Time>,
    /// The topics of the request in flight. There is never more than one.
    asked: Option<Vec<usize>>,
    /// That request lets the broker create them.
    may_create: bool,
    /// How many requests have been begun.
    pub(super) requests: u64,
    /// How many topics have been found re-created.
    pub(super) recreations: u64,
    pace: Pace,
    too_old_at: Time,
    /// Since when a request has been due, with no good answer.
    pub(super) unanswered_since: Option<Time>,
}

#[derive(Debug)]
pub(super) struct Topic {
    pub(super) shared: Arc<accumulator::Topic>,
    id: TopicId,
    former_id: TopicId,
    /// The slot of each partition that it has ever had. The first `count` exist now.
    pub(super) slots: Vec<usize>,
    pub(super) count: usize,
    pub(super) layout: Layout,
    /// The numbers of the last request that was answered for it, and of the last that brought its
    /// partitions.
    pub(super) answered_by: u64,
    pub(super) counted_by: u64,
    /// Why the last request did not.
    pub(super) trouble: Option<Cause>,
    is_stale: bool,
    /// A call waits for it, or has since it was last found.
    pub(super) is_wanted: bool,
    /// It is in the request in flight.
    pub(super) is_asked: bool,
    pub(super) pace: Pace,
    /// When a sweep last found it in use, and how many batches it had had by then.
    pub(super) used: (Time, u64),
    /// It was forgotten before its time once, and came back.
    pub(super) is_recurring: bool,
}

impl Topic {
    /// Its partitions have never been heard of, or it has been deleted since.
    pub(super) fn is_unknown(&self) -> bool {
        let code = self.trouble.as_ref().and_then(|cause| cause.code);
        self.count == 0 || code == Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
    }
}

/// Spaces out questions that keep getting the same answer.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pace {
    asked_at: Option<Time>,
    repeats: u32,
}

impl Pace {
    pub(super) fn got_news(&mut self) {
        self.repeats = 0;
    }

    fn next(&self, cx: &mut Context) -> Time {
        self.asked_at
            .map_or(cx.now, |at| at + cx.config.retry_backoff.delay(self.repeats, &mut cx.random))
    }

    fn ask(&mut self, cx: &Context) {
        let max = cx.config.retry_backoff.max;
        let is_repeat = self.asked_at.is_some_and(|at| cx.now < at + max + max);
        *self = Self {
            asked_at: Some(cx.now),
            repeats: if is_repeat { self.repeats.saturating_add(1) } else { 0 },
        };
    }
}

impl Topics {
    /// Asks about the topic, and adds it first if it is new.
    pub(super) fn open(&mut self, shared: Arc<accumulator::Topic>, cx: &mut Context) {
        if let Some(&number) = self.by_name.get(shared.name()) {
            return self.mark_stale(number, cx);
        }
        let number = self.all.vacant_key();
        shared.adopt(number, cx.random.u32(..));
        self.by_name.insert(shared.name().clone(), number);
        self.all.insert(Topic {
            shared,
            id: NO_TOPIC_ID,
            former_id: NO_TOPIC_ID,
            slots: Vec::new(),
            count: 0,
            layout: Layout::default(),
            answered_by: 0,
            counted_by: 0,
            trouble: None,
            is_stale: false,
            is_wanted: false,
            is_asked: false,
            used: (cx.now, 0),
            is_recurring: false,
            pace: Pace::default(),
        });
        self.mark_stale(number, cx);
    }

    /// Forgets these topics, none of which is in the request in flight.
    pub(super) fn remove(&mut self, numbers: &[usize]) {
        for number in numbers {
            let topic = self.all.remove(*number);
            self.by_name.remove(topic.shared.name());
            [topic.id, topic.former_id].iter().for_each(|id| self.release_id(id, *number));
        }
        self.stale.retain(|number| self.all.contains(*number));
    }

    pub(super) fn number_of(&self, topic: TopicRef<'_>) -> Option<usize> {
        match topic {
            TopicRef::Name(name) => self.by_name.get(name).copied(),
            TopicRef::Id(id) => self.by_id.get(&id).copied(),
        }
    }

    pub(super) fn id(&self, number: usize) -> &TopicId {
        &self.all[number].id
    }

    /// Notes the topic's id, and says whether it shows that the topic was re-created.
    pub(super) fn set_id(&mut self, number: usize, id: TopicId) -> bool {
        let topic = &mut self.all[number];
        if id == topic.id || id == NO_TOPIC_ID {
            return false;
        }
        // Requests that are in flight will still be answered under the id that they used.
        let previous = std::mem::replace(&mut topic.id, id);
        let oldest = std::mem::replace(&mut topic.former_id, previous);
        self.release_id(&oldest, number);
        self.by_id.insert(id, number);
        self.recreations += u64::from(previous != NO_TOPIC_ID);
        previous != NO_TOPIC_ID
    }

    /// The leader epoch that the partition's leader will check requests against.
    pub(super) fn leader_epoch(&self, partition: &Partition) -> Option<i32> {
        let listed = &self.all[partition.topic.number()].layout.partitions;
        partition.leader_epoch.or_else(|| listed.get(partition.index as usize)?.reported_epoch)
    }

    /// Whether a broker has given a topic that we know an id that we have never seen it have.
    pub(super) fn is_new_id(&self, name: &str, id: TopicId) -> bool {
        let topic = self.by_name.get(name).map(|number| &self.all[*number]);
        topic.is_some_and(|topic| {
            topic.id != NO_TOPIC_ID && ![topic.id, topic.former_id, NO_TOPIC_ID].contains(&id)
        })
    }

    /// For a caller who waits for the topic. If it has been deleted, it may be created again.
    pub(super) fn want_created(&mut self, number: usize, cx: &mut Context) {
        if self.all[number].count > 0 && self.all[number].is_unknown() {
            self.all[number].is_wanted = true;
            self.mark_stale(number, cx);
        }
    }

    pub(super) fn trouble(&self, number: usize) -> Option<Cause> {
        self.all[number].trouble.clone()
    }

    pub(super) fn mark_stale(&mut self, number: usize, cx: &mut Context) {
        let topic = &mut self.all[number];
        if !std::mem::replace(&mut topic.is_stale, true) {
            self.stale.push(number);
            let due = topic.pace.next(cx);
            self.due_by(due, cx);
        }
    }

    /// For a caller who waits, and to whom the answer will be final.
    pub(super) fn ask_at_once(&mut self, number: usize, cx: &mut Context) {
        self.mark_stale(number, cx);
        self.due_by(cx.now, cx);
    }

    pub(super) fn numbers(&self) -> Vec<usize> {
        self.all.iter().map(|(number, _)| number).collect()
    }

    pub(super) fn mark_all_stale(&mut self, cx: &mut Context) {
        self.numbers().into_iter().for_each(|number| self.mark_stale(number, cx));
        if self.due.is_none() {
            let due = self.pace.next(cx);
            self.due_by(due, cx);
        }
    }

    pub(super) fn is_request_due(&mut self, cx: &mut Context) -> bool {
        if cx.is_due(self.too_old_at) {
            let age_max = cx.config.metadata_age_max.max(cx.config.retry_backoff.base);
            self.too_old_at = cx.now + age_max.max(AGE_MIN);
            cx.wake_by(self.too_old_at);
            self.mark_all_stale(cx);
        }
        let is_due = self.asked.is_none() && self.due.is_some_and(|due| cx.is_due(due));
        self.unanswered_since = self.unanswered_since.or(is_due.then_some(cx.now));
        is_due
    }

    /// Starts a request for some stale topics. It says whether the broker may create them, and gives
    /// their names. `is_busy` says whether the partition in a slot has records.
    ///
    /// A refresh must not bring back a topic that was deleted under an idle handle. Leave to create
    /// covers a whole request, so the topics that need it are asked about apart from the others.
    pub(super) fn begin_request(
        &mut self,
        is_busy: impl Fn(usize) -> bool,
        cx: &Context,
    ) -> (bool, impl ExactSizeIterator<Item = &str>) {
        self.requests += 1;
        self.pace.ask(cx);
        let needs_creation = |number: &usize| {
            let topic = &self.all[*number];
            let is_needed = topic.count == 0
                || topic.is_wanted
                || topic.slots.iter().any(|slot| is_busy(*slot));
            cx.config.auto_create_topics && topic.is_unknown() && is_needed
        };
        let may_create = self.stale.first().is_some_and(needs_creation);
        let alike = self.stale.extract_if(.., |number| needs_creation(number) == may_create);
        let asked: Vec<usize> = alike.take(TOPICS_A_REQUEST_MAX).collect();
        self.may_create = may_create;
        self.due = (!self.stale.is_empty()).then_some(cx.now);
        for number in &asked {
            let topic = &mut self.all[*number];
            (topic.is_stale, topic.is_asked) = (false, true);
            topic.pace.ask(cx);
        }
        let asked = self.asked.insert(asked).iter();
        (may_create, asked.map(|number| &**self.all[*number].shared.name()))
    }

    /// Whether the request in flight is a refresh, or else no topic is left that needs one.
    pub(super) fn has_asked_about_known_topics(&self) -> bool {
        !self.may_create || self.stale.iter().all(|number| self.all[*number].is_unknown())
    }

    /// Ends the request, and asks again for each held topic whose partitions it did not bring.
    pub(super) fn end_request(&mut self, cx: &mut Context) {
        for number in self.asked.take().unwrap_or_default() {
            let topic = &mut self.all[number];
            topic.is_asked = false;
            if topic.counted_by != self.requests && topic.shared.has_handles() {
                self.mark_stale(number, cx);
            }
        }
    }

    pub(super) fn request_failed(&mut self, cause: &Cause, cx: &mut Context) {
        for number in self.asked.iter().flatten() {
            self.all[*number].trouble = Some(cause.clone());
        }
        self.end_request(cx);
        self.mark_all_stale(cx);
    }

    /// A broker may have given the same id to another topic.
    fn release_id(&mut self, id: &TopicId, number: usize) {
        if self.by_id.get(id) == Some(&number) {
            self.by_id.remove(id);
        }
    }

    fn due_by(&mut self, due: Time, cx: &mut Context) {
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        cx.wake_by(due);
    }
}
