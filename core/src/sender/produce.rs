//! Building Produce requests from a broker's ready partitions, and applying the answers.

use super::Sender;
use super::connection::{Parcel, Purpose, Shipment};
use super::partition::Offer;
use super::queue::{Name, Setback};
use crate::error::Cause;
use crate::outcome::Ack;
use crate::wire::produce::{self, Answer, Request, TOPIC_IDS_FROM};
use crate::wire::{Api, ErrorCode, Malformed, NO_TOPIC_ID};

/// Small requests share one send. Past this, checksumming another would only keep the first waiting.
const FRAME_LEN_ENOUGH: usize = 256 << 10;

/// Memory that is reused from one request to the next.
#[derive(Debug, Default)]
pub(super) struct Shipping {
    attempts: u64,
    parcels: Vec<Parcel>,
    spare_lists: Vec<Vec<Parcel>>,
    scratch: Vec<u8>,
}

impl Sender {
    /// Writes as many requests as the node's connection has room for.
    pub(super) fn ship(&mut self, node: usize) {
        while !self.network.nodes[node].outbox.ready.is_empty()
            && !self.identity.is_missing(&self.cx)
            && let Some(connection) = self.network.nodes[node].connection()
            && connection.has_room(self.cx.config.in_flight_max)
            && connection.frame.as_ref().is_some_and(|frame| frame.len() < FRAME_LEN_ENOUGH)
        {
            self.shipping.attempts += 1;
            self.load(node);
            if !self.shipping.parcels.is_empty() {
                self.write_request(node);
            }
            while let Some(parcel) = self.shipping.parcels.pop() {
                self.review(parcel.slot);
            }
        }
    }

    /// Launches one piece of each ready partition, as far as `max.request.size` allows.
    fn load(&mut self, node: usize) {
        let Self { partitions, network, identity, shipping, cx, .. } = self;
        let ready = &mut network.nodes[node].outbox.ready;
        let mut request_len = 0;
        while let Some(&slot) = ready.front() {
            let partition = &mut partitions[slot];
            if let Offer::Now(index) = partition.offer(cx) {
                // Only now is the open batch sealed: until it can really go, records may join it.
                if index == partition.queue.pieces().len() {
                    partition.shared.ring.seal();
                    self.room.made |= partition.absorb(cx);
                }
                if let Some(len) = partition.queue.fit(index, partition.topic.batch_len_max()) {
                    if request_len > 0 && request_len + len > cx.config.request_size_max {
                        return;
                    }
                    let identity = cx.config.idempotent.then_some(&mut *identity);
                    if !partition.queue.launch(index, (node, shipping.attempts), identity) {
                        return cx.wake_by(cx.now);
                    }
                    request_len += len;
                    let (topic, partition) = (partition.topic.number, partition.index);
                    shipping.parcels.push(Parcel { topic, partition, slot, answered: false });
                }
            }
            partition.listed_ready = false;
            ready.pop_front();
        }
    }

    fn write_request(&mut self, node: usize) {
        let Self { partitions, network, topics, shipping, cx, .. } = self;
        let Shipping { attempts: attempt, parcels, spare_lists, scratch } = shipping;
        parcels.sort_unstable();
        let by_topic = parcels.chunk_by(|a, b| a.topic == b.topic);
        let all_have_ids = by_topic.clone().all(|group| *topics.id(group[0].topic) != NO_TOPIC_ID);
        let version_max = if all_have_ids { Api::Produce.newest() } else { TOPIC_IDS_FROM - 1 };

        let mut list = spare_lists.pop().unwrap_or_default();
        list.clone_from(parcels);
        let shipment =
            Shipment { attempt: *attempt, expects_answer: cx.config.acks != 0, parcels: list };
        // `ship` saw room, and the handshake saw a version of Produce.
        let Some(writer) = network.nodes[node].begin(Purpose::Produce(shipment), version_max, cx)
        else {
            return;
        };
        let mut request = Request::new(
            writer,
            cx.config.acks,
            cx.config.request_timeout,
            by_topic.clone().count(),
        );
        for group in by_topic {
            request.topic(
                partitions[group[0].slot].topic.name(),
                topics.id(group[0].topic),
                group.len(),
            );
            for parcel in group {
                if let Some(piece) = partitions[parcel.slot].queue.launched_mut(*attempt) {
                    request.batch(parcel.partition, piece.payload(scratch));
                }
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
        produce::parse(body, version, drop)?;
        produce::parse(body, version, |answer| {
            let Some(topic) = self.topics.number_of(answer.topic) else { return };
            let key = |parcel: &Parcel| (parcel.topic, parcel.partition);
            if let Ok(at) = shipment.parcels.binary_search_by_key(&(topic, answer.partition), key)
                && !std::mem::replace(&mut shipment.parcels[at].answered, true)
            {
                let result = self.judge(node, topic, answer);
                self.land(shipment.parcels[at].slot, shipment.attempt, result);
            }
        })
    }

    /// Ends the attempt of each batch that had no answer: as sent, or as lost to `Err`'s cause.
    pub(super) fn finish_shipment(&mut self, shipment: Shipment, ending: Result<(), &Cause>) {
        for parcel in shipment.parcels.iter().filter(|parcel| !parcel.answered) {
            let lost = |cause: &Cause| Setback { cause: cause.clone(), may_be_written: true };
            self.land(parcel.slot, shipment.attempt, ending.map(|()| Ack::default()).map_err(lost));
        }
        self.shipping.spare_lists.push(shipment.parcels);
    }

    fn judge(&mut self, node: usize, topic: usize, answer: Answer<'_>) -> Result<Ack, Setback> {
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
        let cause = self.network.nodes[node].answered(code, answer.message);
        tracing::debug!("{cause}");
        Err(Setback { cause, may_be_written: moved_away || !code.proves_unwritten() })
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
