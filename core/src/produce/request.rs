//! Building Produce requests from a broker's ready partitions. A request has one batch of each.

use super::batch::{Payload, ProducerBatch, Route};
use super::lookahead::{look_ahead, look_ahead_at_records};
use super::partition::Readiness;
use super::queue::PartitionName;
use super::{ProduceQueues, ProducerIdManager, ResendCheckRequest, Topology};
use crate::accumulator::Topic;
use crate::base::ids::{NodeIndex, PartitionIndex, TopicIndex};
use crate::base::time::Time;
use crate::client::{ConnectionId, NetworkClient, RequestBuilder};
use crate::config::Config;
use crate::context::Context;
use crate::protocol::produce::{self, TOPIC_IDS_FROM};
use crate::protocol::{Api, NO_TOPIC_ID};
use crate::repack::packer::Packer;

/// Small requests share one send. Past this many bytes, checksumming another request would only keep
/// the first ones waiting.
const FRAME_LEN_ENOUGH: usize = 256 << 10;

/// The tag of a Produce request: which batches it carries.
#[derive(Debug)]
pub(crate) struct InFlightProduce {
    /// No other request has this number. Its batches carry it too.
    pub(super) attempt: u64,
    /// [`Topology::recreations`] when it was sent.
    pub(super) recreations: u64,
    /// The uncompressed length of its batches.
    pub(super) len: usize,
    /// Sorted, so that a response's partition is found by binary search.
    pub(super) entries: Vec<PartitionEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartitionEntry {
    pub(super) topic: TopicIndex,
    pub(super) number: i32,
    pub(super) index: PartitionIndex,
    pub(super) is_answered: bool,
}

/// What other components require of the requests of this turn.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SendRules {
    /// The version tells a broker which transaction protocol to follow.
    pub(crate) version_max: i16,
    /// A flush is under way, so no standby may be opened.
    pub(crate) is_flushing: bool,
}

/// Memory that is reused from one request to the next.
#[derive(Debug)]
pub(super) struct Scratch {
    /// For one linger after each request, the sender sleeps no longer than that. In a steady stream,
    /// the send that opens the next batch then makes no system call to wake it.
    pub(super) watch_until: Time,
    attempts: u64,
    pub(super) spare_entries: Vec<Vec<PartitionEntry>>,
    /// The partitions that have left the ready list for the current request.
    drained: Vec<PartitionIndex>,
    packer: Packer,
    frame_len_enough: usize,
}

impl Scratch {
    pub(super) fn new(config: &Config) -> Self {
        let packer = Packer::new(config.compression);
        // A connection has one frame, which must hold a batch for each compression thread.
        let threads = if packer.compresses() { config.compression_threads } else { 0 };
        Self {
            watch_until: Time::ZERO,
            attempts: 0,
            spare_entries: Vec::new(),
            drained: Vec::new(),
            packer,
            frame_len_enough: FRAME_LEN_ENOUGH
                + threads.saturating_sub(1) * config.request_size_max,
        }
    }
}

impl ProduceQueues {
    /// Writes as many requests as each broker's connection has room for.
    pub(crate) fn send_requests<T: From<InFlightProduce> + From<ResendCheckRequest>>(
        &mut self,
        client: &mut NetworkClient<T>,
        topology: &impl Topology,
        producer_id: &mut ProducerIdManager,
        rules: SendRules,
        cx: &Context,
    ) {
        for node in self.node_indexes() {
            while !self.brokers[node].ready.is_empty()
                && !producer_id.is_missing()
                && client.room(node, cx).is_some_and(|len| len < self.scratch.frame_len_enough)
            {
                self.scratch.attempts += 1;
                let mut request = InFlightProduce {
                    attempt: self.scratch.attempts,
                    recreations: topology.recreations(),
                    len: 0,
                    entries: self.scratch.spare_entries.pop().unwrap_or_default(),
                };
                let connection = client.connection_id(node);
                let needed_check =
                    self.drain(&mut request, connection, topology, producer_id, rules, cx);
                if request.entries.is_empty() {
                    self.scratch.spare_entries.push(request.entries);
                    if let Some(api) = needed_check {
                        self.send_resend_check(client, node, api, topology, cx);
                    }
                } else {
                    self.send_request(client, node, request, topology, rules, cx);
                }
                while let Some(index) = self.scratch.drained.pop() {
                    look_ahead(&self.partitions, |steps| {
                        self.scratch.drained.iter().nth_back(steps).copied()
                    });
                    self.review(index, cx);
                }
            }
        }
    }

    /// Puts one batch of each ready partition in `request`, as far as `max.request.size` allows. It
    /// stops at a partition that needs a resend check first, and returns the request for that.
    fn drain(
        &mut self,
        request: &mut InFlightProduce,
        connection: ConnectionId,
        topology: &impl Topology,
        producer_id: &mut ProducerIdManager,
        rules: SendRules,
        cx: &Context,
    ) -> Option<Api> {
        let broker = &mut self.brokers[connection.node()];
        while let Some(&index) = broker.ready.front() {
            look_ahead(&self.partitions, |steps| broker.ready.get(steps).copied());
            let partition = &mut self.partitions[index];
            if let Readiness::Now(place) = partition.readiness(cx) {
                if let check @ Some(_) = partition.queue.needed_check(place, connection, cx) {
                    return check;
                }
                // Only now is the open batch sealed. Until it can really go, records may join it.
                if place == partition.queue.batches().len() {
                    partition.seal_to_send(rules, cx);
                    self.has_freed_room |= partition.take_complete_batches(&mut self.outcomes, cx);
                }
                if !producer_id.is_enabled() {
                    partition.queue.disable_sequences();
                }
                let (topic, number) = (partition.topic.index(), partition.number);
                let link_len_max = broker.capacity.left_after(request.len);
                let name = PartitionName(&partition.topic, number);
                // There is no length if the batch is empty, withdrawn or not complete.
                let durable = self.outcomes.durable.as_ref();
                if let Some(len) = partition.queue.fit(place, link_len_max, name, cx)
                    && durable.is_none_or(|durable| partition.may_attempt(place, durable, cx))
                {
                    let route =
                        Route { connection, leader_epoch: topology.leader_epoch(topic, number) };
                    if (request.len > 0 && request.len + len > cx.config.request_size_max)
                        || !partition.queue.begin_attempt(
                            place,
                            (route, request.attempt),
                            producer_id,
                            cx.now,
                        )
                    {
                        return None;
                    }
                    if let Some(durable) = durable {
                        partition.sent_topic_id = *topology.topic_id(topic);
                        partition.note_sent(durable, cx);
                    }
                    request.len += len;
                    request.entries.push(PartitionEntry {
                        topic,
                        number,
                        index,
                        is_answered: false,
                    });
                }
                self.scratch.drained.push(index);
            }
            partition.is_listed_ready = false;
            broker.ready.pop_front();
        }
        None
    }

    fn send_request<T: From<InFlightProduce>>(
        &mut self,
        client: &mut NetworkClient<T>,
        node: NodeIndex,
        mut request: InFlightProduce,
        topology: &impl Topology,
        rules: SendRules,
        cx: &Context,
    ) {
        request.entries.sort_unstable();
        let by_topic = request.entries.chunk_by(|a, b| a.topic == b.topic);
        let all_have_ids =
            by_topic.clone().all(|group| *topology.topic_id(group[0].topic) != NO_TOPIC_ID);
        let version_max = if all_have_ids { Api::Produce.newest() } else { TOPIC_IDS_FROM - 1 };
        // The connection has room, and it was established only with a version of Produce.
        let Some(mut builder) =
            client.begin_request(node, Api::Produce, version_max.min(rules.version_max), cx)
        else {
            return;
        };
        let config = &cx.config;
        let (id, topics) = (config.transactional_id.as_deref(), by_topic.clone().count());
        produce::begin_request(builder.body(), id, config.acks, config.broker_timeout, topics);
        for group in by_topic {
            let name = self.partitions[group[0].index].topic.name();
            produce::begin_topic(
                builder.body(),
                name,
                topology.topic_id(group[0].topic),
                group.len(),
            );
            for (at, entry) in group.iter().enumerate() {
                let ahead = |steps: usize| Some(group.get(at + steps)?.index);
                look_ahead(&self.partitions, ahead);
                look_ahead_at_records(&self.partitions, ahead(1));
                let partition = &mut self.partitions[entry.index];
                let goes_by_name = builder.version() < TOPIC_IDS_FROM;
                if let Some(batch) = partition.queue.batch_in(request.attempt, goes_by_name) {
                    produce::begin_partition(builder.body(), entry.number);
                    write_batch(
                        &mut builder,
                        batch,
                        &partition.topic,
                        &mut self.scratch.packer,
                        cx,
                    );
                    produce::end_structure(builder.body());
                }
            }
            produce::end_structure(builder.body());
        }
        produce::end_structure(builder.body());
        if config.acks == 0 {
            builder.finish_one_way(request)
        } else {
            builder.finish(request)
        }
        self.scratch.watch_until = cx.now + config.light_sleep_max();
        self.brokers[node].last_request_at = Some(cx.now);
    }
}

fn write_batch<T>(
    builder: &mut RequestBuilder<'_, T>,
    batch: &mut ProducerBatch,
    topic: &std::sync::Arc<Topic>,
    packer: &mut Packer,
    cx: &Context,
) {
    let is_retry = std::mem::replace(&mut batch.was_sent, true);
    let (uncompressed_len, count, opened_at) =
        (batch.range.len(), batch.range.count(), batch.opened_at);
    let as_before = batch.packed_as_before();
    let payload = as_before.as_deref().map_or_else(|| batch.payload(packer, cx), Payload::Packed);
    let sent_len = match payload {
        Payload::InSlab(whole) => {
            produce::write_batch_len(builder.body(), whole.len());
            builder.gather(whole);
            whole.len()
        }
        Payload::Packed(bytes) => {
            produce::write_batch(builder.body(), bytes);
            bytes.len()
        }
        // Its bytes are counted when its job comes back.
        Payload::Deferred(range, sequence) => {
            builder.defer(range.clone(), sequence, topic.clone());
            0
        }
    };
    cx.count(topic, |traffic| {
        traffic.batches_sent.add(1);
        traffic.uncompressed_bytes.add(uncompressed_len as u64);
        traffic.sent_bytes.add(sent_len as u64);
        if is_retry {
            traffic.records_retried.add(count.into());
        } else {
            traffic.queue_time.add(cx.now.since(opened_at));
        }
    });
}
