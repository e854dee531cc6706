//! Asking for metadata, and bringing partitions and their leaders in line with the answer.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Sender;
use super::connection::Purpose;
use super::network::Repeat;

use super::partition::Partition;

use crate::accumulator;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::buffer::ring::Ring;
use crate::protocol::metadata::{self, Topic};
use crate::protocol::produce::TopicRef;
use crate::protocol::{Api, ErrorCode, Malformed};

/// A topic's rings share this many slots, within the bounds below. 512 batches of 16 KiB are 4 ms
/// of one thread's sending, for which the sender may be off its CPU without anyone noticing.
const TOPIC_RING_SLOTS: usize = 4096;
const RING_SLOTS_MIN: usize = 32;
const RING_SLOTS_MAX: usize = 512;

impl Sender {
    pub(super) fn ask_metadata(&mut self, repeat: Repeat) {
        let Self { topics, network, waits, partitions, cx, .. } = self;
        if topics.is_request_due(cx)
            && let Some(slot) = network.choose(Api::Metadata, repeat, cx)
            && let Some(writer) =
                network.nodes[slot].begin(Purpose::Metadata, Api::Metadata.newest(), cx)
        {
            // A request for all topics creates none, so it takes turns with those that name them.
            let may_list = topics.all.is_empty() || topics.requests % 2 == 0;
            let lists = may_list && waits.begin_listing(topics.requests + 1);
            let (may_create, names) = topics.begin_request(|slot| partitions[slot].busy, cx);
            if lists {
                metadata::write_request_for_all(writer);
            } else {
                metadata::write_request(writer, names, may_create);
            }
        }
    }

    /// Asks again about the topics for which a record named a partition that we do not know.
    pub(super) fn recount_if_wanted(&mut self) {
        let wanted = &self.cx.accumulator.recount_wanted;
        if wanted.load(Relaxed) && wanted.swap(false, Acquire) {
            for number in self.topics.numbers() {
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
        let mut response = metadata::parse(body, version)?;
        self.waits.news = true;
        let from = &mut self.network.nodes[node];
        from.throttle(response.throttle, &self.cx);
        if response.error.is_some() || response.brokers.is_empty() {
            let cause = match response.error {
                Some(code) => from.answered(code, ""),
                None => from.cause("knows of no broker with a usable address"),
            };
            self.topics.request_failed(&cause, &mut self.cx);
            if response.error == Some(ErrorCode::REBOOTSTRAP_REQUIRED) {
                self.rebootstrap(&cause);
            }
            return Ok(());
        }
        if let Some(cause) = self.foreign_cluster(node, response.cluster_id) {
            self.topics.request_failed(&cause, &mut self.cx);
            self.reject_stranger(node, cause);
            return Ok(());
        }
        self.topics.unanswered_since = None;
        self.cx.accumulator.board.status.metadata_heard.set(Some(self.cx.now));
        self.learn_cluster(node, &response);
        self.answer_listings(&response);
        let listed =
            response.brokers.into_iter().map(|broker| (broker.id, broker.address)).collect();
        let slots = self.admit_brokers(&listed);
        let mut moved = Vec::new();
        for topic in &mut response.topics {
            if let Some(number) = self.topics.number_of(TopicRef::Name(topic.name)) {
                self.update_topic(number, topic, node, &slots, &mut moved);
            }
        }
        if self.topics.has_asked_about_known_topics() {
            self.refresh_is_complete();
        }
        self.topics.end_request(&mut self.cx);
        self.dismiss_brokers(&listed, moved);
        // Keyless records avoid a partition with no leader, so only asking again brings them back.
        // One that is lost, alone or with its topic, matters only while it has records.
        for topic in &response.topics {
            let Some(number) = self.topics.number_of(TopicRef::Name(topic.name)) else { continue };
            let known = &self.topics.all[number];
            let mut partitions = known.slots.iter().map(|slot| &self.partitions[*slot]);
            let count = if known.is_unknown() { 0 } else { known.count };
            if partitions.any(|p| p.leader.is_none() && (p.busy || (p.index as usize) < count)) {
                self.topics.mark_stale(number, &mut self.cx);
            }
        }
        Ok(())
    }

    fn update_topic(
        &mut self,
        number: usize,
        answer: &mut Topic<'_>,
        node: usize,
        brokers: &BTreeMap<i32, usize>,
        moved: &mut Vec<usize>,
    ) {
        let error = answer.error.or(answer
            .layout
            .partitions
            .is_empty()
            .then_some(ErrorCode::LEADER_NOT_AVAILABLE));
        let topic = &mut self.topics.all[number];
        let was_known = !topic.is_unknown();
        topic.answered_by = self.topics.requests;
        topic.shared.set_last_answer(error);
        topic.shared.recount_wanted.store(false, Relaxed);
        topic.trouble = error.map(|code| self.network.nodes[node].answered(code, ""));
        if error.is_some_and(|code| code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) {
            return;
        }
        // A topic that has been deleted keeps its table, with no leaders, in case it comes back.
        let partitions = if error.is_some() { &[] } else { &answer.layout.partitions[..] };
        let recreated = error.is_none() && self.topics.set_id(number, answer.id);
        // Either may mean a rebuilt cluster, which hands out the same producer ids again.
        if (recreated || (was_known && error.is_some()))
            && self.cx.config.transactional_id.is_none()
        {
            self.identity.discard();
        }
        self.grow_topic(number, partitions.len());
        let moved_before = moved.len();
        for index in 0..self.topics.all[number].slots.len() {
            let slot = self.topics.all[number].slots[index];
            let partition = &mut self.partitions[slot];
            if recreated {
                partition.leader_epoch = None;
                let last_used = partition.queue.last_connection();
                let is_still_open = last_used.and_then(|id| self.network.current(id)).is_some();
                partition.queue.topic_was_recreated(is_still_open, &self.cx);
                moved.push(slot);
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
            (topic.counted_by, topic.is_wanted) = (self.topics.requests, false);
            if std::mem::replace(&mut topic.count, partitions.len()) != topic.count {
                topic.shared.publish(
                    topic.slots[..topic.count].iter().map(|s| self.partitions[*s].shared.clone()),
                );
            }
            topic.layout = std::mem::take(&mut answer.layout);
        }
    }

    fn grow_topic(&mut self, number: usize, count: usize) {
        let topic = &mut self.topics.all[number];
        for index in topic.slots.len()..count {
            let slots = (TOPIC_RING_SLOTS / count)
                .next_power_of_two()
                .clamp(RING_SLOTS_MIN, RING_SLOTS_MAX);
            let ring = Ring::new(self.cx.accumulator.budget.slab.clone(), slots);
            if self.waits.is_closing() {
                ring.close();
            }
            let slot = self.partitions.vacant_key();
            let shared = Arc::new(accumulator::Partition::new(ring, slot as u32));
            self.partitions.insert(Partition::new(
                shared,
                topic.shared.clone(),
                index as i32,
                &self.cx,
            ));
            topic.slots.push(slot);
        }
        self.cx.accumulator.budget.divide(self.partitions.len(), self.busy_partitions);
    }

    /// Whoever has moved leaders must then call [`review_moved`](Self::review_moved).
    pub(super) fn set_leader(
        &mut self,
        slot: usize,
        leader: Option<usize>,
        moved: &mut Vec<usize>,
    ) {
        let partition = &mut self.partitions[slot];
        if partition.leader != leader {
            partition.leader.into_iter().for_each(|old| self.network.nodes[old].leads -= 1);
            leader.into_iter().for_each(|new| self.network.nodes[new].leads += 1);
            partition.set_leader(
                leader,
                leader.and_then(|node| self.network.nodes[node].broker_id()),
                &self.cx,
            );
            moved.push(slot);
        }
    }

    pub(super) fn review_moved(&mut self, moved: Vec<usize>) {
        if !moved.is_empty() {
            self.room.made = true;
            for node in &mut self.network.nodes {
                node.outbox.ready.retain(|slot| self.partitions[*slot].listed_ready);
                node.outbox.lingering.retain(|slot| self.partitions[*slot].listed_lingering);
            }
            moved.into_iter().for_each(|slot| self.review(slot));
        }
    }
}
