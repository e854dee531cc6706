//! Forgetting the topics that have no handle and no records.

use std::time::Duration;

use super::Sender;
use crate::time::Time;

/// Past this many idle topics, the longest idle are forgotten before their time.
const IDLE_TOPICS_MAX: usize = 2000;
/// A sweep is also due when there are a quarter more topics than after the last, and this many.
const GROWTH_MIN: usize = 500;
const SWEEPS_AN_IDLE_LIMIT: u32 = 4;
const INTERVAL_MIN: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Sweeper {
    due: Time,
    topics_left: usize,
}

impl Sender {
    pub(super) fn sweep_if_due(&mut self) {
        let Sweeper { due, topics_left } = self.sweeper;
        let has_grown = self.topics.all.len() >= topics_left + GROWTH_MIN.max(topics_left / 4);
        if !(self.cx.is_due(due) || has_grown) || self.waits.is_closing() {
            return;
        }
        let (now, idle_max) = (self.cx.now, self.cx.config.topic_idle_max);
        let mut idle = self.idle_topics();
        idle.sort_unstable();
        let surplus = idle.len().saturating_sub(IDLE_TOPICS_MAX);
        let expired = idle.partition_point(|(used_at, _)| *used_at + idle_max <= now);
        let chosen = idle[..surplus.max(expired)].iter().map(|(_, number)| *number);
        let forgotten: Vec<usize> = chosen
            .filter(|number| self.transactions_release(*number) && self.unregister(*number))
            .collect();
        if !forgotten.is_empty() {
            self.forget(&forgotten);
        }
        let due = now + (idle_max / SWEEPS_AN_IDLE_LIMIT).max(INTERVAL_MIN);
        self.sweeper = Sweeper { due, topics_left: self.topics.all.len() };
        self.cx.wake_by(due);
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
        !topic.is_asked && self.cx.intake.topics.remove_if(&topic.shared, is_idle)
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
