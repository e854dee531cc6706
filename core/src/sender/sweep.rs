//! Forgetting the topics that have no handle and no records.
//!
//! A topic goes after `metadata.max.idle.ms`, or sooner if very many are idle, so that short-lived
//! topics leave memory level. But a program that goes round thousands of topics by name leaves each
//! idle for a moment too. So a topic that comes back after it went early is not sent early again.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use super::Sender;
use crate::base::time::Time;

/// Past this many idle topics, the longest idle are forgotten before their time.
const IDLE_TOPICS_MAX: usize = 2000;
/// A sweep is also due when there are a quarter more topics than after the last, and this many.
const GROWTH_MIN: usize = 500;
/// The names that are remembered of topics that went early. A collision only costs one more lookup.
const FINGERPRINTS: usize = 1 << 17;
const SWEEPS_AN_IDLE_LIMIT: u32 = 4;
const INTERVAL_MIN: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Sweeper {
    due: Time,
    topics_left: usize,
    /// Hashes of the names of topics that went early, each at a place of its own. Empty until one has.
    fingerprints: Vec<u32>,
}

impl Sweeper {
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

fn fingerprint(name: &str) -> (usize, u32) {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(name);
    (hash as usize % FINGERPRINTS, (hash >> 32) as u32)
}

impl Sender {
    pub(super) fn sweep_if_due(&mut self) {
        let Sweeper { due, topics_left, .. } = self.sweeper;
        let has_grown = self.topics.all.len() >= topics_left + GROWTH_MIN.max(topics_left / 4);
        if !(self.cx.is_due(due) || has_grown) || self.waits.is_closing() {
            return;
        }
        let (now, idle_max) = (self.cx.now, self.cx.config.topic_idle_max);
        let mut idle = self.idle_topics();
        idle.sort_unstable();
        let (expired, recent) =
            idle.split_at(idle.partition_point(|(used_at, _)| *used_at + idle_max <= now));
        let mut surplus: Vec<_> = recent.iter().filter(|(_, n)| !self.is_recurring(*n)).collect();
        surplus.truncate(surplus.len().saturating_sub(IDLE_TOPICS_MAX));
        let mut forgotten = Vec::new();
        for &(used_at, number) in expired.iter().chain(surplus) {
            if self.transactions_release(number) && self.unregister(number) {
                forgotten.push(number);
                if used_at + idle_max > now {
                    self.sweeper.remember(self.topics.all[number].shared.name());
                }
            }
        }
        if !forgotten.is_empty() {
            self.forget(&forgotten);
        }
        let due = now + (idle_max / SWEEPS_AN_IDLE_LIMIT).max(INTERVAL_MIN);
        (self.sweeper.due, self.sweeper.topics_left) = (due, self.topics.all.len());
        self.cx.wake_by(due);
    }

    /// Whether the topic has come back after it went early. Another name may since have taken the
    /// place of its fingerprint, so the topic keeps the answer.
    fn is_recurring(&mut self, number: usize) -> bool {
        let topic = &mut self.topics.all[number];
        topic.is_recurring = topic.is_recurring || self.sweeper.went_early(topic.shared.name());
        topic.is_recurring
    }

    /// The topics that have not been used since the last sweep, each with when it last was.
    fn idle_topics(&mut self) -> Vec<(Time, usize)> {
        let mut idle = Vec::new();
        for (number, topic) in &mut self.topics.all {
            let partitions = topic.slots.iter().map(|slot| &self.partitions[*slot]);
            let batches = partitions.map(|partition| partition.shared.ring.opened()).sum();
            if topic.shared.has_handles() || batches != topic.used.1 {
                topic.used = (self.cx.now, batches);
            } else {
                idle.push((topic.used.0, number));
            }
        }
        idle
    }

    /// If this succeeds, the next use of the name makes a new topic. A halted partition stays, or
    /// records could follow its gap after all.
    fn unregister(&self, number: usize) -> bool {
        let topic = &self.topics.all[number];
        let mut partitions = topic.slots.iter().map(|slot| &self.partitions[*slot]);
        let is_idle = || {
            partitions
                .all(|p| p.is_idle() && !p.queue.is_awaiting_answer() && !p.shared.is_halted())
        };
        !topic.is_asked && self.cx.accumulator.topics.remove_if(&topic.shared, is_idle)
    }

    /// Removes the topics, and all that refers to their partitions' slots.
    fn forget(&mut self, numbers: &[usize]) {
        for slot in numbers.iter().flat_map(|number| &self.topics.all[*number].slots) {
            let partition = self.partitions.remove(*slot);
            self.busy_partitions -= usize::from(partition.busy);
            if let Some(armed) = partition.timer {
                self.timers.remove(&(armed, *slot));
            }
            if let Some(leader) = partition.leader {
                self.network.nodes[leader].leads -= 1;
            }
        }
        let exists = |slot: usize| self.partitions.contains(slot);
        for node in &mut self.network.nodes {
            node.outbox.ready.retain(|slot| exists(*slot));
            node.outbox.lingering.retain(|slot| exists(*slot));
        }
        self.waits.forget_partitions(exists);
        self.topics.remove(numbers);
        self.identity.leave_epoch();
    }
}
