//! Bringing the cache in line with a Metadata response, or with the leader hints of a Produce response.

use std::collections::BTreeMap;

use super::topic::{Leadership, describe};
use super::{Event, MetadataCache, MetadataRequest};
use crate::base::ids::{BrokerId, Leader, LeaderChange, NodeIndex, TopicIndex};
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::client::{NetworkClient, NodeName, Response};
use crate::context::Context;
use crate::protocol::metadata::{self, Broker};
use crate::protocol::produce::{LeaderHint, TopicRef};
use crate::protocol::{ErrorCode, Malformed, NO_TOPIC_ID, TopicId};
use crate::types::cluster::TopicList;

/// What one response has changed, kept so that its events can be given in order.
#[derive(Default)]
pub(super) struct Changes {
    leaders: Vec<LeaderChange>,
    resized: Vec<TopicIndex>,
}

impl MetadataCache {
    /// `has_records` is asked about a partition that has no leader.
    pub(crate) fn handle_response<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        request: MetadataRequest,
        response: Response<'_>,
        has_records: impl Fn(TopicIndex, i32) -> bool,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let (from, mut response) =
            (response.node, metadata::parse(response.body, response.version)?);
        client.throttle(from, response.throttle, cx);
        let refusal = match response.error {
            Some(code) => Some(client.name(from).answered(code, "")),
            None if response.brokers.is_empty() => {
                Some(client.name(from).cause("knows of no broker with a usable address"))
            }
            None => self
                .check_cluster(response.cluster_id)
                .or_else(|| client.reject_if_foreign(from, response.cluster_id, cx)),
        };
        if let Some(cause) = refusal {
            self.handle_failure(&cause, cx);
            if response.error == Some(ErrorCode::REBOOTSTRAP_REQUIRED) {
                self.rebootstrap(client, &cause, cx);
            }
            self.events.push_back(Event::Updated { listing: None });
            return Ok(());
        }
        self.refresh.unanswered_since = None;
        cx.accumulator.stats.status.last_metadata_response.set(Some(cx.now));
        let listing = request.is_for_all_topics.then(|| (self.refresh.requests, list(&response)));

        let mut changes = Changes::default();
        self.update_cluster(client, from, &response, &mut changes, cx);
        let listed =
            response.brokers.iter().map(|broker| (broker.id, broker.address.clone())).collect();
        let nodes = client.add_brokers(&listed, cx);
        let as_leader = |&Broker { id: broker, rack, .. }: &Broker<'_>| {
            let is_in_rack = cx.config.prefers_rack(rack);
            (broker, Leader { broker, node: nodes[&broker], is_in_rack })
        };
        let leaders = response.brokers.iter().map(as_leader).collect();
        let mut answered = Vec::new();
        for topic in &mut response.topics {
            if let Some(index) = self.find(TopicRef::Name(topic.name)) {
                self.update_topic(index, topic, client.name(from), &leaders, &mut changes);
                answered.push(index);
            }
        }
        self.complete_request(request, cx);
        self.forget_leaders(&client.retain_brokers(&listed, cx), &mut changes, cx);
        for index in answered {
            if self.needs_a_leader(index, &has_records) {
                self.request_update(index, cx);
            }
        }
        self.report(changes);
        self.events.push_back(Event::Updated { listing });
        Ok(())
    }

    /// Moves partitions to the leaders that a Produce response has named, which spares them the wait
    /// for a refresh and the backoff. `named` has the addresses that came with the hints.
    pub(crate) fn follow_hints<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        hints: &[(TopicIndex, i32, LeaderHint)],
        named: &[Broker<'_>],
        cx: &Context,
    ) {
        let mut changes = Changes::default();
        for &(index, partition, LeaderHint { broker, epoch }) in hints {
            let leadership = &mut self.topics[index].leaderships[partition as usize];
            if leadership.epoch.is_none_or(|known| epoch <= known) {
                continue;
            }
            let named = named.iter().find(|named| named.id == broker);
            let node = client
                .node_of(broker)
                .or_else(|| Some(client.add_broker(broker, named?.address.clone(), cx)));
            if let Some(node) = node {
                leadership.epoch = Some(epoch);
                let is_in_rack = named.is_some_and(|named| cx.config.prefers_rack(named.rack));
                let leader = Leader { broker, node, is_in_rack };
                changes.set_leader((index, partition), leadership, Some(leader));
            }
        }
        self.report(changes);
    }

    /// Leaves without a leader the partitions that these nodes have led.
    pub(super) fn forget_leaders(
        &mut self,
        removed: &[NodeIndex],
        changes: &mut Changes,
        cx: &mut Context,
    ) {
        if removed.is_empty() {
            return;
        }
        for index in self.indexes() {
            let changed_before = changes.leaders.len();
            for (partition, leadership) in (0..).zip(&mut self.topics[index].leaderships) {
                if leadership.leader.is_some_and(|leader| removed.contains(&leader.node)) {
                    changes.set_leader((index, partition), leadership, None);
                }
            }
            if changes.leaders.len() > changed_before {
                self.request_update(index, cx);
            }
        }
    }

    pub(super) fn report(&mut self, Changes { leaders, resized }: Changes) {
        if !leaders.is_empty() {
            self.events.push_back(Event::LeadersChanged(leaders));
        }
        for topic in resized.into_iter().map(|index| &self.topics[index]) {
            let (topic, count) = (topic.shared().clone(), topic.count);
            self.events.push_back(Event::PartitionCountChanged { topic, count });
        }
    }

    fn update_topic(
        &mut self,
        index: TopicIndex,
        answer: &mut metadata::Topic<'_>,
        from: &NodeName,
        leaders: &BTreeMap<BrokerId, Leader>,
        changes: &mut Changes,
    ) {
        let is_empty = answer.layout.partitions.is_empty();
        let error = answer.error.or(is_empty.then_some(ErrorCode::LEADER_NOT_AVAILABLE));
        let topic = &mut self.topics[index];
        let was_known = !topic.is_unknown();
        topic.answered_by = self.refresh.requests;
        topic.shared().set_last_answer(error);
        topic.shared().recount_wanted.store(false, Relaxed);
        topic.trouble = error.map(|code| from.answered(code, ""));
        if let Some(refusal) = topic.refusal().filter(|_| topic.count == 0) {
            self.events.push_back(Event::TopicRefused(index, refusal));
        }
        // A topic that has been deleted keeps its partitions, with no leaders, in case it comes back.
        let partitions = match error {
            None => &answer.layout.partitions[..],
            Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => &[],
            Some(_) => return,
        };
        if partitions.len() > topic.leaderships.len() {
            topic.leaderships.resize(partitions.len(), Leadership::default());
            let (topic, count) = (topic.shared().clone(), partitions.len());
            self.events.push_back(Event::PartitionsAdded { topic, count });
        }
        match error {
            None => self.set_topic_id(index, answer.id),
            Some(_) => self.events.extend(was_known.then_some(Event::TopicDeleted)),
        }

        let (topic, changed_before) = (&mut self.topics[index], changes.leaders.len());
        for (partition, leadership) in (0..).zip(&mut topic.leaderships) {
            let Some(entry) = partitions.get(partition as usize) else {
                changes.set_leader((index, partition), leadership, None);
                continue;
            };
            // A broker that lags behind the others must not move a leader back.
            if entry.leader_epoch.is_none() || entry.leader_epoch >= leadership.epoch {
                leadership.epoch = entry.leader_epoch;
                let leader = leaders.get(&entry.leader).copied();
                changes.set_leader((index, partition), leadership, leader);
            }
        }
        if changes.leaders.len() > changed_before {
            topic.refresh.pace.note_change();
        }
        if error.is_none() {
            (topic.counted_by, topic.refresh.is_wanted) = (self.refresh.requests, false);
            if std::mem::replace(&mut topic.count, partitions.len()) != topic.count {
                changes.resized.push(index);
            }
            topic.layout = std::mem::take(&mut answer.layout);
        }
    }

    fn set_topic_id(&mut self, index: TopicIndex, id: TopicId) {
        let topic = &mut self.topics[index];
        if id == topic.id || id == NO_TOPIC_ID {
            return;
        }
        let previous = std::mem::replace(&mut topic.id, id);
        let oldest = std::mem::replace(&mut topic.former_id, previous);
        if previous != NO_TOPIC_ID {
            topic.leaderships.iter_mut().for_each(|leadership| leadership.epoch = None);
            topic.refresh.pace.note_change();
            self.recreations += 1;
            self.events.push_back(Event::TopicRecreated(index));
        }
        self.release_id(&oldest, index);
        self.by_id.insert(id, index);
    }

    /// Keyless records avoid a partition with no leader, so only asking again brings them back. A
    /// partition that is gone, alone or with its topic, matters only while it has records.
    fn needs_a_leader(
        &self,
        index: TopicIndex,
        has_records: impl Fn(TopicIndex, i32) -> bool,
    ) -> bool {
        let topic = &self.topics[index];
        let count = if topic.is_unknown() { 0 } else { topic.count };
        (0..).zip(&topic.leaderships).any(|(partition, leadership)| {
            leadership.leader.is_none()
                && ((partition as usize) < count || has_records(index, partition))
        })
    }
}

impl Changes {
    fn set_leader(
        &mut self,
        (topic, partition): (TopicIndex, i32),
        leadership: &mut Leadership,
        leader: Option<Leader>,
    ) {
        if std::mem::replace(&mut leadership.leader, leader) != leader {
            self.leaders.push(LeaderChange { topic, partition, leader });
        }
    }
}

fn list(response: &metadata::Response<'_>) -> TopicList {
    let describe = |metadata::Topic { name, layout, .. }: &metadata::Topic<'_>| {
        let leader = |index: usize| Some(layout.partitions[index].leader.0).filter(|id| *id >= 0);
        ((*name).to_owned(), describe(layout, leader))
    };
    response.topics.iter().map(describe).collect()
}
