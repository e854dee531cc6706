//! Forgetting the topics that have no handle and no records.
//!
//! A *sweep* looks for them now and then. A topic goes after `metadata.max.idle.ms`, or sooner if
//! very many are idle, so that short-lived topics leave memory level. But a program that goes round
//! thousands of topics by name leaves each of them idle for a moment too. So a topic that comes back
//! after it went early is not made to go early again.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use super::MetadataCache;
use crate::accumulator;
use crate::base::ids::TopicIndex;
use crate::base::time::Time;
use crate::context::Context;

/// Past this many idle topics, the longest idle are forgotten before their time.
const IDLE_TOPICS_MAX: usize = 2000;
/// A sweep is also due when there are a quarter more topics than after the last, and this many more.
const GROWTH_MIN: usize = 500;
/// How many names of topics that went early are remembered. A collision only costs one more lookup.
const FINGERPRINTS: usize = 1 << 17;
const SWEEPS_AN_IDLE_LIMIT: u32 = 4;
const INTERVAL_MIN: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct IdleTopics {
    next_sweep_at: Time,
    topics_after_sweep: usize,
    /// Hashes of the names of topics that went early, each at a place of its own. Empty until one has.
    fingerprints: Vec<u32>,
}

/// What sweeps have seen of one topic.
#[derive(Debug)]
pub(super) struct Usage {
    /// When it was last found in use, and how many batches it had had by then.
    used_at: Time,
    batches: u64,
    /// It went early once, and came back. Another name may since have taken its fingerprint's place.
    is_recurring: bool,
}

impl Usage {
    pub(super) fn new(now: Time) -> Self {
        Self { used_at: now, batches: 0, is_recurring: false }
    }
}

impl IdleTopics {
    pub(super) fn next_sweep_at(&self) -> Time {
        self.next_sweep_at
    }

    fn remember(&mut self, name: &str) {
        let (place, fingerprint) = fingerprint(name);
        self.fingerprints.resize(FINGERPRINTS, 0);
        self.fingerprints[place] = fingerprint;
    }

    fn went_early(&self, name: &str) -> bool {
        let (place, fingerprint) = fingerprint(name);
        self.fingerprints.get(place) == Some(&fingerprint)
    }
}

impl MetadataCache {
    /// If a sweep is due, forgets idle topics and returns them. `batch_count` gives the number of
    /// batches that a topic has ever had. `release` is the last word on a topic: if it says yes, the
    /// next use of the name must make a new topic.
    pub(crate) fn sweep_if_due(
        &mut self,
        batch_count: impl Fn(TopicIndex) -> u64,
        mut release: impl FnMut(&Arc<accumulator::Topic>) -> bool,
        cx: &Context,
    ) -> Vec<TopicIndex> {
        let before = self.idle.topics_after_sweep;
        let has_grown = self.topics.len() >= before + GROWTH_MIN.max(before / 4);
        if cx.now < self.idle.next_sweep_at && !has_grown {
            return Vec::new();
        }
        let idle_max = cx.config.topic_idle_max;
        let idle = self.find_idle(batch_count, cx.now);
        let expired_count = idle.partition_point(|(used_at, _)| *used_at + idle_max <= cx.now);
        let (expired, recent) = idle.split_at(expired_count);
        let mut surplus: Vec<_> = recent.iter().filter(|(_, at)| !self.is_recurring(*at)).collect();
        surplus.truncate(surplus.len().saturating_sub(IDLE_TOPICS_MAX));
        let mut forgotten = Vec::new();
        for &(used_at, index) in expired.iter().chain(surplus) {
            let topic = &self.topics[index];
            if !topic.refresh.is_in_flight && release(topic.shared()) {
                if cx.now < used_at + idle_max {
                    self.idle.remember(topic.shared().name());
                }
                self.remove(index);
                forgotten.push(index);
            }
        }
        self.refresh.retain_topics(|index| self.topics.contains(index.get()));
        self.idle.next_sweep_at = cx.now + (idle_max / SWEEPS_AN_IDLE_LIMIT).max(INTERVAL_MIN);
        self.idle.topics_after_sweep = self.topics.len();
        forgotten
    }

    /// The topics that have not been used since the last sweep, each with when it last was, from the
    /// longest idle on.
    fn find_idle(
        &mut self,
        batch_count: impl Fn(TopicIndex) -> u64,
        now: Time,
    ) -> Vec<(Time, TopicIndex)> {
        let mut idle = Vec::new();
        for (key, topic) in &mut self.topics {
            let index = TopicIndex::new(key);
            let batches = batch_count(index);
            if topic.shared().has_handles() || batches != topic.usage.batches {
                (topic.usage.used_at, topic.usage.batches) = (now, batches);
            } else {
                idle.push((topic.usage.used_at, index));
            }
        }
        idle.sort_unstable();
        idle
    }

    fn is_recurring(&mut self, index: TopicIndex) -> bool {
        let topic = &mut self.topics[index];
        topic.usage.is_recurring |= self.idle.went_early(topic.shared().name());
        topic.usage.is_recurring
    }

    fn remove(&mut self, index: TopicIndex) {
        let topic = self.topics.remove(index.get());
        self.by_name.remove(topic.shared().name());
        [topic.id, topic.former_id].iter().for_each(|id| self.release_id(id, index));
    }
}

fn fingerprint(name: &str) -> (usize, u32) {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
    (hash as usize % FINGERPRINTS, (hash >> 32) as u32)
}
