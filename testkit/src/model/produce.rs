//! Produce requests.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceResponse;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse,
    TopicProduceResponse,
};
use uuid::Uuid;

use super::layout::Broker;
use super::log::{Standing, StoredBatch};
use super::request::{CheckedBatch, PartitionData, Produce, TopicData};
use super::sequences::{Receipt, Stamp};
use super::transaction::Part;
use super::validation::check_records;
use super::{Call, Model, Reply};
use crate::fault::Action;
use crate::{BatchInfo, Codec, KafkaVersion};

/// From this version on, a write adds its partition to its transaction.
const TRANSACTIONS_V2_FROM: i16 = 12;

/// Why a broker does not append a batch.
pub(super) struct Refusal {
    error: ResponseError,
    reason: String,
    /// The records at fault, by their index in the batch.
    culprits: Vec<(i32, String)>,
}

impl Refusal {
    pub(super) fn new(error: ResponseError, reason: impl ToString) -> Self {
        Self { error, reason: reason.to_string(), culprits: Vec::new() }
    }

    pub(super) fn blaming(self, culprits: Vec<(i32, String)>) -> Self {
        Self { culprits, ..self }
    }
}

impl Model {
    pub(super) fn produce(&mut self, call: &Call, request: &Produce) -> Reply {
        let mut response =
            ProduceResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        let mut hinted_leaders = BTreeSet::new();
        let mut any_failed = false;
        for topic in &request.topics {
            let mut answers = Vec::with_capacity(topic.partitions.len());
            for partition in &topic.partitions {
                let mut answer = self.answer_partition(call, request, topic, partition);
                any_failed |= answer.error_code != 0;
                if answer.error_code == ResponseError::NotLeaderOrFollower.code()
                    && call.version >= 10
                    && let Some(hint) = self.leader_hint(topic, partition.index)
                {
                    hinted_leaders.insert(hint.leader_id);
                    answer.current_leader = hint;
                }
                answers.push(answer);
            }
            response.responses.push(
                TopicProduceResponse::default()
                    .with_name(topic.name.clone())
                    .with_topic_id(topic.id)
                    .with_partition_responses(answers),
            );
        }

        if request.acks == 0 && !self.config.answers_without_acks {
            // Closing is the only way to tell a client that expects no answer.
            return if any_failed { Reply::Close } else { Reply::NoAnswer };
        }
        response.node_endpoints.extend(hinted_leaders.into_iter().map(|leader| {
            let Broker { address, rack, .. } = &self.layout.brokers[&leader.0];
            NodeEndpoint::default()
                .with_node_id(leader)
                .with_host(address.ip().to_string().into())
                .with_port(address.port().into())
                .with_rack(rack.clone().map(Into::into))
        }));
        call.answer(&response)
    }

    /// The topic's name, also where the request gives its id. Empty for an id never issued.
    pub(super) fn name_of<'a>(&'a self, topic: &'a TopicData) -> &'a str {
        self.logs.get(&topic.id).map_or(&topic.name, |log| &log.name)
    }

    fn answer_partition(
        &mut self,
        call: &Call,
        request: &Produce,
        topic: &TopicData,
        data: &PartitionData,
    ) -> PartitionProduceResponse {
        let answer =
            PartitionProduceResponse::default().with_index(data.index).with_base_offset(-1);
        let fault = call.fault.as_ref().filter(|f| f.covers(self.name_of(topic), data.index));
        let action = fault.map(|fault| fault.action);
        if let Some(Action::Error(code)) = action {
            return answer.with_error_code(code);
        }

        let outcome = self.admit(call, request.acks, topic, data).and_then(|(id, batch)| {
            self.join_transaction(call, request, (id, data.index), batch.stamp)?;
            self.append(call, id, data, batch)
        });
        match (outcome, action) {
            (Ok(_), Some(Action::WriteThenError(code))) => answer.with_error_code(code),
            (Ok(receipt), _) => answer
                .with_base_offset(receipt.base_offset)
                .with_log_append_time_ms(receipt.timestamp)
                .with_log_start_offset(0),
            (Err(Refusal { error, reason, culprits }), _) => {
                let name = self.name_of(topic);
                self.stats.last_refusal = Some(format!("{name}-{}: {reason}", data.index));
                self.stats.refused_batches += 1;
                let culprits = culprits.into_iter().map(|(index, reason)| {
                    BatchIndexAndErrorMessage::default()
                        .with_batch_index(index)
                        .with_batch_index_error_message(Some(reason.into()))
                });
                let is_too_new = error == ResponseError::InvalidRecord
                    && self.config.version == KafkaVersion::V2_1;
                let error = if is_too_new { ResponseError::CorruptMessage } else { error };
                let answer = answer.with_error_code(error.code());
                if self.config.names_no_records {
                    return answer;
                }
                answer
                    .with_error_message(Some(reason.into()))
                    .with_record_errors(culprits.collect())
            }
        }
    }

    /// Makes every check that does not depend on the log's contents, and finds the topic's id.
    fn admit(
        &self,
        call: &Call,
        acks: i16,
        topic: &TopicData,
        data: &PartitionData,
    ) -> Result<(Uuid, CheckedBatch), Refusal> {
        use ResponseError::*;

        let found = self.layout.topics.get(self.name_of(topic));
        if call.version >= 13 && found.is_none_or(|found| found.id != topic.id) {
            return Err(Refusal::new(UnknownTopicId, "no topic has this id"));
        }
        let Some((found, partition)) = found.and_then(|t| Some((t, t.partition(data.index)?)))
        else {
            return Err(Refusal::new(UnknownTopicOrPartition, "no such topic or partition"));
        };
        if call.version < 7 && data.checked.is_ok_and(|batch| batch.codec == Codec::Zstd) {
            return Err(Refusal::new(UnsupportedCompressionType, "zstd needs Produce v7"));
        }
        if !(-1..=1).contains(&acks) {
            return Err(Refusal::new(InvalidRequiredAcks, format!("acks is {acks}")));
        }
        if partition.leader() != Some(call.broker) {
            let reason = format!("broker {} is not the leader", call.broker);
            return Err(Refusal::new(NotLeaderOrFollower, reason));
        }

        let settings = self.logs[&found.id].settings;
        let in_sync = self.layout.in_sync(partition).count();
        let required = settings.min_in_sync_replicas.min(partition.replicas.len());
        if acks == -1 && in_sync < required {
            let reason = format!("{in_sync} replicas are in sync, and {required} are required");
            return Err(Refusal::new(NotEnoughReplicas, reason));
        }
        let (size, limit) = (data.bytes.len(), settings.max_message_bytes);
        if size > limit {
            let reason = format!("the batch has {size} bytes, and max.message.bytes is {limit}");
            return Err(Refusal::new(MessageTooLarge, reason));
        }
        let batch = data.checked.map_err(|error| Refusal::new(error.response_error(), error))?;
        if let Some(summary) = &batch.summary {
            check_records(&data.bytes, summary, &settings, call.now_ms)?;
        }
        Ok((found.id, batch))
    }

    /// A transaction's first batch in a partition needs the coordinator's consent.
    fn join_transaction(
        &mut self,
        call: &Call,
        request: &Produce,
        (topic, index): (Uuid, i32),
        stamp: Stamp,
    ) -> Result<(), Refusal> {
        use ResponseError::*;

        if !stamp.transactional {
            return Ok(());
        }
        let Some(id) = &request.transactional_id else {
            let reason = "the batch is transactional, and the request has no transactional id";
            return Err(Refusal::new(TransactionalIdAuthorizationFailed, reason));
        };
        if self.logs[&topic].partitions[index as usize].sequences.continues_transaction(stamp) {
            return Ok(());
        }
        let writer = (id.as_str(), (stamp.producer_id, stamp.epoch));
        let may_add = call.version >= TRANSACTIONS_V2_FROM;
        self.enlist(writer, Part::Partition(topic, index), may_add, call.now_ms).map_err(|cause| {
            let error = match cause {
                ConcurrentTransactions if !may_add => NotEnoughReplicas,
                TransactionAbortable if call.version < 11 => InvalidTxnState,
                other => other,
            };
            Refusal::new(error, format!("the transaction coordinator answered {cause}"))
        })
    }

    /// Appends a batch unless it is a duplicate, and gives the offset and time to answer with.
    fn append(
        &mut self,
        call: &Call,
        topic_id: Uuid,
        data: &PartitionData,
        batch: CheckedBatch,
    ) -> Result<Receipt, Refusal> {
        let topic = self.logs.get_mut(&topic_id).expect("every topic has a log");
        let log_append_time = topic.settings.log_append_time.then_some(call.now_ms);
        let log = &mut topic.partitions[data.index as usize];
        let stamp = batch.stamp;
        log.sequences.defer_to(call.broker, stamp.producer_id);
        if let Some(original) = log.sequences.duplicate(stamp) {
            self.stats.duplicates += 1;
            return Ok(original);
        }
        let if_unknown = if self.config.version == KafkaVersion::V2_1 {
            Some(ResponseError::UnknownProducerId)
        } else {
            let is_v2 = stamp.transactional && call.version >= TRANSACTIONS_V2_FROM;
            is_v2.then_some(ResponseError::OutOfOrderSequenceNumber)
        };
        log.sequences.check(stamp, if_unknown)?;

        let base_offset = log.end_offset;
        log.end_offset += i64::from(stamp.record_count);
        // Kafka gives a duplicate this timestamp as its log append time, even on a CreateTime topic.
        let timestamp = log_append_time.unwrap_or(batch.max_timestamp);
        log.sequences.remember(stamp, Receipt { base_offset, timestamp });
        if !self.config.count_only {
            let info = BatchInfo {
                partition: data.index,
                base_offset,
                record_count: stamp.record_count as usize,
                size: data.bytes.len(),
                codec: batch.codec,
                producer_id: stamp.producer_id,
                producer_epoch: stamp.epoch,
                base_sequence: stamp.first_sequence,
            };
            let standing =
                if stamp.transactional { Standing::Undecided } else { Standing::Committed };
            log.batches.push(StoredBatch {
                info,
                log_append_time,
                standing,
                bytes: data.bytes[..].into(),
            });
        }

        self.stats.records += stamp.record_count as u64;
        self.stats.value_bytes += batch.summary.map_or(0, |summary| summary.value_bytes);
        self.stats.batches += 1;
        self.stats.unsequenced_batches += u64::from(stamp.producer_id < 0);
        self.stats.batch_bytes += data.bytes.len() as u64;
        Ok(Receipt { base_offset, timestamp: log_append_time.unwrap_or(-1) })
    }

    fn leader_hint(&self, topic: &TopicData, index: i32) -> Option<LeaderIdAndEpoch> {
        let partition = self.layout.topics.get(self.name_of(topic))?.partition(index)?;
        let hint = LeaderIdAndEpoch::default().with_leader_epoch(partition.leader_epoch);
        Some(hint.with_leader_id(partition.leader()?.into()))
    }
}
