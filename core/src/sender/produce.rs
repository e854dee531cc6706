//! Building Produce requests from a broker's ready partitions, and applying the answers.

use std::collections::BTreeMap;

use super::connection::{Parcel, Purpose, Shipment};
use super::node::Node;
use super::partition::Offer;
use super::piece::{Piece, Route};
use super::queue::{Blame, Name, Setback};
use super::{Context, Sender};
use crate::accumulator::Topic;
use crate::base::time::Time;
use crate::buffer::ring::Front;
use crate::config::Config;
use crate::protocol::produce::{
    self, Answer, Payload, RECORD_ERRORS_FROM, Request, TOPIC_IDS_FROM,
};
use crate::protocol::{Api, ErrorCode, Malformed, NO_TOPIC_ID};
use crate::repack::packer::Packer;
use crate::types::error::Cause;
use crate::types::outcome::Ack;

/// Small requests share one send. Past this, checksumming another would only keep the first waiting.
const FRAME_LEN_ENOUGH: usize = 256 << 10;
/// A partition that got this many records in one linger will most likely get one in the next.
const STREAM_RECORDS: u32 = 3;
/// A broker may word the refusal of each record differently. Records beyond this many wordings get
/// only the error code, so that a batch's errors take a bounded amount of memory.
const RECORD_MESSAGES_MAX: usize = 16;

/// Memory that is reused from one request to the next.
#[derive(Debug)]
pub(super) struct Shipping {
    /// After a request the sender sleeps only lightly for a while, so that in a steady stream the
    /// send which opens the next batch does not have to wake it.
    pub(super) watch_until: Time,
    attempts: u64,
    parcels: Vec<Parcel>,
    emptied: Vec<usize>,
    spare_lists: Vec<Vec<Parcel>>,
    packer: Packer,
    frame_len_enough: usize,
}

impl Shipping {
    pub(super) fn new(config: &Config) -> Self {
        let packer = Packer::new(config.compression);
        // A connection has one frame, which must hold a batch for each thread to work on.
        let threads = if packer.compresses() { config.compression_threads } else { 0 };
        let frame_len_enough =
            FRAME_LEN_ENOUGH + threads.saturating_sub(1) * config.request_size_max;
        Self {
            watch_until: Time::ZERO,
            attempts: 0,
            parcels: Vec::new(),
            emptied: Vec::new(),
            spare_lists: Vec::new(),
            packer,
            frame_len_enough,
        }
    }
}

impl Sender {
    /// Writes as many requests as the node's connection has room for.
    pub(super) fn ship(&mut self, node: usize) {
        while !self.network.nodes[node].outbox.ready.is_empty()
            && !self.identity.is_missing(&self.cx)
            && let Some(connection) = self.network.nodes[node].connection()
            && connection.has_room(&self.cx)
            && connection.awaits_refresh_after.is_none()
            && connection
                .frame
                .as_ref()
                .is_some_and(|frame| frame.len() < self.shipping.frame_len_enough)
        {
            self.shipping.attempts += 1;
            let (len, needed_check) = self.load(node);
            if !self.shipping.parcels.is_empty() {
                self.write_request(node, len);
                self.shipping.watch_until = self.cx.now + self.light_sleep_max();
                self.network.nodes[node].stalled_since = None;
            } else if let Some(api) = needed_check {
                self.ask_resend_check(node, api);
            }
            while let Some(parcel) = self.shipping.parcels.pop() {
                self.review(parcel.slot);
            }
            while let Some(slot) = self.shipping.emptied.pop() {
                self.review(slot);
            }
        }
    }

    /// Launches one piece of each ready partition, as far as `max.request.size` allows, and
    /// returns their length. It stops at a partition that needs a resend check, and names that request.
    fn load(&mut self, node: usize) -> (usize, Option<Api>) {
        let connection = self.network.id(node);
        let may_stand_by = self.may_stand_by();
        let Self { partitions, network, topics, identity, shipping, cx, .. } = self;
        let Node { outbox, capacity, .. } = &mut network.nodes[node];
        let ready = &mut outbox.ready;
        let mut request_len = 0;
        while let Some(&slot) = ready.front() {
            let partition = &mut partitions[slot];
            if let Offer::Now(index) = partition.offer(cx) {
                if let Some(api) = partition.queue.needed_check(index, connection, cx) {
                    return (request_len, Some(api));
                }
                // Only now is the open batch sealed: until it can really go, records may join it.
                if index == partition.queue.pieces().len() {
                    let shared = &partition.shared;
                    let is_stream = |front: Front| front.records >= STREAM_RECORDS;
                    if may_stand_by && shared.ring.front().is_some_and(is_stream) {
                        shared.seal_and_stand_by(&partition.topic, &cx.accumulator.budget, cx.now);
                    } else {
                        shared.ring.seal();
                    }
                    self.room.made |= partition.absorb(cx);
                }
                let len_max = capacity.left_after(request_len);
                let name = Name(&partition.topic, partition.index);
                if let Some(len) = partition.queue.fit(index, len_max, name, cx) {
                    if request_len > 0 && request_len + len > cx.config.request_size_max {
                        break;
                    }
                    let identity = cx.config.idempotent.then_some(&mut *identity);
                    let route = Route { connection, leader_epoch: topics.leader_epoch(partition) };
                    if !partition.queue.launch(index, (route, shipping.attempts), identity, cx.now)
                    {
                        cx.wake_by(cx.now);
                        break;
                    }
                    request_len += len;
                    let (topic, partition) = (partition.topic.number(), partition.index);
                    shipping.parcels.push(Parcel { topic, partition, slot, answered: false });
                } else {
                    // It is empty, withdrawn or not complete, and only a review will see to it.
                    shipping.emptied.push(slot);
                }
            }
            partition.listed_ready = false;
            ready.pop_front();
        }
        (request_len, None)
    }

    /// Whether a batch that goes may leave a standby. Its records are not announced, which suits
    /// only a linger that a light sleep covers. A flush or a commit is to leave nothing behind.
    fn may_stand_by(&self) -> bool {
        let config = &self.cx.config;
        !config.linger.is_zero()
            && config.linger == self.light_sleep_max()
            && config.transactional_id.is_none()
            && !self.waits.has_flush()
    }

    fn write_request(&mut self, node: usize, len: usize) {
        let Self { partitions, network, topics, shipping, cx, .. } = self;
        let Shipping { attempts: attempt, parcels, spare_lists, packer, .. } = shipping;
        parcels.sort_unstable();
        let by_topic = parcels.chunk_by(|a, b| a.topic == b.topic);
        let all_have_ids = by_topic.clone().all(|group| *topics.id(group[0].topic) != NO_TOPIC_ID);
        let version_max = if all_have_ids { Api::Produce.newest() } else { TOPIC_IDS_FROM - 1 };
        let version_max = version_max.min(self.transactor.version_max(Api::Produce));

        let mut list = spare_lists.pop().unwrap_or_default();
        list.clone_from(parcels);
        let shipment = Shipment {
            attempt: *attempt,
            expects_answer: cx.config.acks != 0,
            recreations: topics.recreations,
            len,
            parcels: list,
        };
        // `ship` saw room, and the handshake saw a version of Produce.
        let Some(writer) = network.nodes[node].begin(Purpose::Produce(shipment), version_max, cx)
        else {
            return;
        };
        let goes_by_name = writer.version < TOPIC_IDS_FROM;
        let mut request = Request::new(
            writer,
            cx.config.transactional_id.as_deref(),
            cx.config.acks,
            cx.config.broker_timeout,
            by_topic.clone().count(),
        );
        for group in by_topic {
            request.topic(
                partitions[group[0].slot].topic.name(),
                topics.id(group[0].topic),
                group.len(),
            );
            for parcel in group {
                let partition = &mut partitions[parcel.slot];
                partition.queue.was_sent_by_name |= goes_by_name;
                let Some(piece) = partition.queue.launched_mut(*attempt) else { continue };
                count_attempt(piece, &partition.topic, cx);
                let payload = piece.payload(&partition.topic, packer, cx);
                let len = match &payload {
                    Payload::InSlab(batch) => batch.len(),
                    Payload::Packed(bytes) => bytes.len(),
                    Payload::Deferred(_) => 0,
                };
                cx.count(&partition.topic, |traffic| traffic.sent_bytes.add(len as u64));
                request.batch(parcel.partition, payload);
            }
        }
        request.finish();
    }

    pub(super) fn hear_produce(
        &mut self,
        node: usize,
        shipment: &mut Shipment,
        body: &[u8],
        version: i16,
    ) -> Result<(), Malformed> {
        // Nothing in a response is believed unless all of it parses.
        let trailer = produce::parse(body, version, drop)?;
        self.network.nodes[node].throttle(trailer.throttle, &self.cx);
        let mut hints = Vec::new();
        produce::parse(body, version, |answer| {
            let Some(topic) = self.topics.number_of(answer.topic) else { return };
            let key = |parcel: &Parcel| (parcel.topic, parcel.partition);
            if let Ok(at) = shipment.parcels.binary_search_by_key(&(topic, answer.partition), key)
                && !std::mem::replace(&mut shipment.parcels[at].answered, true)
            {
                let (slot, result) =
                    (shipment.parcels[at].slot, self.judge(node, topic, answer, version));
                hints.extend(
                    answer.leader_hint.filter(|_| result.is_err()).map(|hint| (slot, hint)),
                );
                answer.error.into_iter().for_each(|code| self.count_denial(node, slot, code));
                self.land(slot, shipment.attempt, result);
            }
        })?;
        // An epoch of a topic that has since been re-created would outrank all of the new one's.
        if shipment.recreations == self.topics.recreations {
            self.follow_hints(&hints, &trailer.brokers);
        }
        Ok(())
    }

    /// Ends the attempt of each batch that had no answer: as sent, or as lost to `Err`'s cause.
    pub(super) fn finish_shipment(&mut self, shipment: Shipment, ending: Result<(), &Cause>) {
        for parcel in shipment.parcels.iter().filter(|parcel| !parcel.answered) {
            let lost = |cause: &Cause| Setback {
                cause: cause.clone(),
                may_be_written: true,
                blame: Blame::Batch,
            };
            self.land(parcel.slot, shipment.attempt, ending.map(|()| Ack::default()).map_err(lost));
        }
        self.shipping.spare_lists.push(shipment.parcels);
    }

    fn judge(
        &mut self,
        node: usize,
        topic: usize,
        answer: Answer<'_>,
        version: i16,
    ) -> Result<Ack, Setback> {
        let told = |value: i64| (value >= 0).then_some(value);
        let base_offset = told(answer.base_offset);
        let Some(code) = answer.error.filter(|code| *code != ErrorCode::DUPLICATE_SEQUENCE_NUMBER)
        else {
            return Ok(Ack { base_offset, log_append_time: told(answer.log_append_time) });
        };
        if code.means_stale_metadata() {
            self.topics.mark_stale(topic, &mut self.cx);
        }
        // Old brokers say this of a partition that was moved away after the append, with its offset.
        let moved_away = code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION && base_offset.is_some();
        let node = &self.network.nodes[node];
        let cause = node.answered(code, answer.message);
        tracing::debug!("{cause}");
        let may_be_written = moved_away || !code.proves_unwritten();
        Err(Setback { cause, may_be_written, blame: blame(node, &answer, code, version) })
    }

    /// Notes that the node has answered `code` for the partition, if that denies that it is the leader.
    pub(super) fn count_denial(&mut self, node: usize, slot: usize, code: ErrorCode) {
        let partition = &mut self.partitions[slot];
        if code == ErrorCode::NOT_LEADER_OR_FOLLOWER && partition.leader == Some(node) {
            self.network.nodes[node].suspect_after(partition.queue.count_denial());
        }
    }

    fn land(&mut self, slot: usize, attempt: u64, result: Result<Ack, Setback>) {
        let partition = &mut self.partitions[slot];
        let name = Name(&partition.topic, partition.index);
        match result {
            Ok(ack) => partition.queue.acknowledge(attempt, ack, partition.leader, &self.cx),
            Err(setback) => partition.queue.set_back(attempt, setback, name, &mut self.cx),
        }
        self.review(slot);
    }
}

/// Which records the broker's refusal with `code` is about.
fn blame(node: &Node, answer: &Answer<'_>, code: ErrorCode, version: i16) -> Blame {
    let (mut culprits, mut causes) = (BTreeMap::new(), Vec::<(&str, Cause)>::new());
    answer.each_record_error(|place, message| {
        // No batch has more records, which bounds what a response can make us keep.
        let Some(place) = u16::try_from(place).ok().filter(|_| !code.is_retriable()) else {
            return;
        };
        let find = |message| causes.iter().position(|(known, _)| *known == message);
        let is_full = causes.len() >= RECORD_MESSAGES_MAX;
        let at = find(message).or_else(|| find("").filter(|_| is_full)).unwrap_or_else(|| {
            let message = if is_full { "" } else { message };
            causes.push((message, node.answered(code, message)));
            causes.len() - 1
        });
        culprits.entry(place.into()).or_insert_with(|| causes[at].1.clone());
    });
    if !culprits.is_empty() {
        Blame::Records(culprits)
    } else if !code.may_blame_a_record() {
        Blame::Batch
    } else if code.is_retriable() && version >= RECORD_ERRORS_FROM {
        Blame::RecordOrNetwork
    } else {
        Blame::UnnamedRecord
    }
}

fn count_attempt(piece: &mut Piece, topic: &Topic, cx: &Context) {
    let is_retry = std::mem::replace(&mut piece.was_sent, true);
    cx.count(topic, |traffic| {
        traffic.batches_sent.add(1);
        traffic.uncompressed_bytes.add(piece.cut.len() as u64);
        if is_retry {
            traffic.records_retried.add(piece.cut.count().into());
        } else {
            traffic.queue_time.add(cx.now.since(piece.opened_at));
        }
    });
}
