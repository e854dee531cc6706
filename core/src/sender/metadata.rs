//! Asking for metadata, and bringing brokers, partitions and leaders in line with the answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Sender;
use super::connection::Purpose;
use super::network::Repeat;
use super::node::Role;
use super::partition::Partition;
use crate::config::Address;
use crate::error::Cause;
use crate::intake;
use crate::lockfree::ring::Ring;
use crate::lockfree::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::wire::metadata::{self, Topic};
use crate::wire::produce::TopicRef;
use crate::wire::{Api, ErrorCode, Malformed};

/// A topic's rings share this many slots, within the bounds below. 512 batches of 16 KiB are 4 ms
/// of one thread's sending, for which the sender may be off its CPU without anyone noticing.
const TOPIC_RING_SLOTS: usize = 4096;
const RING_SLOTS_MIN: usize = 32;
const RING_SLOTS_MAX: usize = 512;

impl Sender {
    pub(super) fn ask_metadata(&mut self, repeat: Repeat) {
        let Self { topics, network, cx, .. } = self;
        if topics.is_request_due(cx)
            && let Some(slot) = network.choose(Api::Metadata, repeat, cx)
            && let Some(writer) =
                network.nodes[slot].begin(Purpose::Metadata, Api::Metadata.newest(), cx)
        {
            metadata::write_request(writer, topics.begin_request(cx));
        }
    }

    /// Asks again about the topics for which a record named a partition that we do not know.
    pub(super) fn recount_if_wanted(&mut self) {
        let wanted = &self.cx.intake.recount_wanted;
        if wanted.load(Relaxed) && wanted.swap(false, Acquire) {
            for number in 0..self.topics.all.len() {
                if self.topics.all[number].shared.recount_wanted.load(Relaxed) {
                    self.topics.mark_stale(number, &mut self.cx);
                }
            }
        }
    }

    pub(super) fn hear_metadata(
        &mut self,
        node: usize,
        body: &[u8],
        version: i16,
    ) -> Result<(), Malformed> {
        let response = metadata::parse(body, version)?;
        self.waits.news = true;
        if response.brokers.is_empty() {
            let cause = self.network.nodes[node].cause("knows of no broker with a usable address");
            self.topics.request_failed(&cause, &mut self.cx);
            return Ok(());
        }
        let listed: BTreeMap<i32, Address> = response.brokers.into_iter().collect();
        let slots = self.admit_brokers(&listed);
        let mut moved = Vec::new();
        for topic in &response.topics {
            if let Some(number) = self.topics.number_of(TopicRef::Name(topic.name)) {
                self.update_topic(number, topic, node, &slots, &mut moved);
            }
        }
        self.topics.end_request(&mut self.cx);
        let unanswered = self.dismiss_brokers(&listed, &mut moved);

        if !moved.is_empty() {
            self.room.made = true;
            for node in &mut self.network.nodes {
                node.outbox.ready.retain(|slot| self.partitions[*slot].listed_ready);
                node.outbox.lingering.retain(|slot| self.partitions[*slot].listed_lingering);
            }
            moved.into_iter().for_each(|slot| self.review(slot));
        }
        unanswered.into_iter().for_each(|(purpose, cause)| self.abandon(purpose, &cause));
        // Keyless records avoid a partition with no leader, so only asking again brings them back.
        // One that the topic has lost matters only while it has records.
        for topic in &response.topics {
            let Some(number) = self.topics.number_of(TopicRef::Name(topic.name)) else { continue };
            let known = &self.topics.all[number];
            let mut partitions = known.slots.iter().map(|slot| &self.partitions[*slot]);
            if partitions
                .any(|p| p.leader.is_none() && (p.busy || (p.index as usize) < known.count))
            {
                self.topics.mark_stale(number, &mut self.cx);
            }
        }
        Ok(())
    }

    /// Gives each listed broker a slot, and returns them by id. One that has moved gets a new slot.
    fn admit_brokers(&mut self, listed: &BTreeMap<i32, Address>) -> BTreeMap<i32, usize> {
        let nodes = self.network.nodes.iter().enumerate();
        let unchanged = nodes.filter_map(|(slot, node)| {
            node.broker_id().filter(|id| listed.get(id) == Some(&node.address)).map(|id| (id, slot))
        });
        let mut slots: BTreeMap<i32, usize> = unchanged.collect();
        for (id, address) in listed {
            slots
                .entry(*id)
                .or_insert_with(|| self.network.add_broker(*id, address.clone(), &self.cx));
        }
        slots
    }

    /// Drops the brokers that have left or moved, so that nothing waits on one that is frozen, and
    /// returns the requests that were in flight to them.
    fn dismiss_brokers(
        &mut self,
        listed: &BTreeMap<i32, Address>,
        moved: &mut Vec<usize>,
    ) -> Vec<(Purpose, Cause)> {
        let mut unanswered = Vec::new();
        for node in 0..self.network.nodes.len() {
            let gone = &self.network.nodes[node];
            if gone.broker_id().is_none_or(|id| listed.get(&id) == Some(&gone.address)) {
                continue;
            }
            let cause = gone.cause("is no longer in the cluster at that address");
            if gone.leads > 0 {
                for slot in 0..self.partitions.len() {
                    if self.partitions[slot].leader == Some(node) {
                        self.set_leader(slot, None, moved);
                        self.topics.mark_stale(self.partitions[slot].topic.number, &mut self.cx);
                    }
                }
            }
            unanswered
                .extend(self.network.hang_up(node).into_iter().map(|r| (r.purpose, cause.clone())));
            let gone = &mut self.network.nodes[node];
            (gone.role, gone.wanted) = (Role::Vacant, false);
        }
        unanswered
    }

    fn update_topic(
        &mut self,
        number: usize,
        answer: &Topic<'_>,
        node: usize,
        brokers: &BTreeMap<i32, usize>,
        moved: &mut Vec<usize>,
    ) {
        let error = answer
            .error
            .or(answer.partitions.is_empty().then_some(ErrorCode::LEADER_NOT_AVAILABLE));
        let topic = &mut self.topics.all[number];
        topic.shared.set_last_answer(error);
        topic.shared.recount_wanted.store(false, Relaxed);
        topic.trouble = error.map(|code| self.network.nodes[node].answered(code, ""));
        if error.is_some_and(|code| code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) {
            return;
        }
        // A topic that has been deleted keeps its table, with no leaders, in case it comes back.
        let partitions = if error.is_some() { &[] } else { &answer.partitions[..] };
        let recreated = error.is_none() && self.topics.set_id(number, answer.id);
        self.grow_topic(number, partitions.len());
        let moved_before = moved.len();
        for index in 0..self.topics.all[number].slots.len() {
            let slot = self.topics.all[number].slots[index];
            let partition = &mut self.partitions[slot];
            if recreated {
                partition.leader_epoch = None;
                partition.queue.start_afresh();
            }
            let Some(entry) = partitions.get(index) else {
                self.set_leader(slot, None, moved);
                continue;
            };
            // A broker that lags behind the others must not move a leader back.
            if entry.leader_epoch.is_none() || entry.leader_epoch >= partition.leader_epoch {
                partition.leader_epoch = entry.leader_epoch;
                self.set_leader(slot, brokers.get(&entry.leader).copied(), moved);
            }
        }
        let topic = &mut self.topics.all[number];
        if moved.len() > moved_before {
            topic.pace.got_news();
        }
        if error.is_none() {
            topic.counted_by = self.topics.requests;
            if std::mem::replace(&mut topic.count, partitions.len()) != topic.count {
                topic.shared.publish(
                    topic.slots[..topic.count].iter().map(|s| self.partitions[*s].shared.clone()),
                );
            }
        }
    }

    fn grow_topic(&mut self, number: usize, count: usize) {
        let topic = &mut self.topics.all[number];
        for index in topic.slots.len()..count {
            let slots = (TOPIC_RING_SLOTS / count)
                .next_power_of_two()
                .clamp(RING_SLOTS_MIN, RING_SLOTS_MAX);
            let ring = Ring::new(self.cx.intake.budget.slab.clone(), slots);
            if self.waits.is_closing() {
                ring.close();
            }
            let slot = self.partitions.len();
            let shared = Arc::new(intake::Partition::new(ring, slot as u32));
            self.partitions.push(Partition::new(shared, topic.shared.clone(), index as i32));
            topic.slots.push(slot);
        }
        self.cx.intake.budget.divide(self.partitions.len(), self.busy_partitions);
    }

    fn set_leader(&mut self, slot: usize, leader: Option<usize>, moved: &mut Vec<usize>) {
        let partition = &mut self.partitions[slot];
        if partition.leader != leader {
            partition.leader.into_iter().for_each(|old| self.network.nodes[old].leads -= 1);
            leader.into_iter().for_each(|new| self.network.nodes[new].leads += 1);
            partition.set_leader(leader, &self.cx);
            moved.push(slot);
        }
    }
}
