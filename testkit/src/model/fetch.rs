//! Fetch, with which a producer finds out whether a transaction was committed.
//!
//! Only a request for a single batch is served. The log keeps no markers, which a consumer would need.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::log::Standing;
use super::{Call, Model, Reply};

const READ_COMMITTED: i8 = 1;

impl Model {
    pub(super) fn fetch(&self, call: &Call, request: &FetchRequest) -> Reply {
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let answer = call.serve(|| self.read_batch(call, request, &topic.topic, asked));
                let refusal =
                    |code| PartitionData::default().with_error_code(code).with_high_watermark(-1);
                answer.unwrap_or_else(refusal).with_partition_index(asked.partition)
            });
            FetchableTopicResponse::default()
                .with_topic(topic.topic.clone())
                .with_partitions(partitions.collect())
        });
        let response = FetchResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        call.answer(&response.with_responses(topics.collect()))
    }

    fn read_batch(
        &self,
        call: &Call,
        request: &FetchRequest,
        topic: &str,
        asked: &FetchPartition,
    ) -> Result<PartitionData, ResponseError> {
        if request.isolation_level != READ_COMMITTED || asked.partition_max_bytes != 1 {
            return Err(InvalidRequest);
        }
        if self.denies_reads {
            return Err(TopicAuthorizationFailed);
        }
        let (partition, log) = self.replica(call.broker, topic, asked.partition)?;
        if partition.leader() != Some(call.broker) {
            return Err(NotLeaderOrFollower);
        }
        if !(0..=log.end_offset).contains(&asked.fetch_offset) {
            return Err(OffsetOutOfRange);
        }
        let stable_end = log.sequences.first_open_offset().unwrap_or(log.end_offset);
        let answer = PartitionData::default()
            .with_high_watermark(log.end_offset)
            .with_last_stable_offset(stable_end)
            .with_log_start_offset(0);
        let found = log.batches.iter().find(|batch| {
            batch.info.base_offset + batch.info.record_count as i64 > asked.fetch_offset
        });
        let Some(batch) = found.filter(|batch| batch.info.base_offset < stable_end) else {
            return Ok(answer);
        };
        let aborted = (batch.standing == Standing::Aborted).then(|| {
            AbortedTransaction::default()
                .with_producer_id(batch.info.producer_id.into())
                .with_first_offset(batch.info.base_offset)
        });
        let records = [&batch.info.base_offset.to_be_bytes(), &batch.bytes[8..]].concat();
        Ok(answer
            .with_aborted_transactions(Some(aborted.into_iter().collect()))
            .with_records(Some(records.into())))
    }
}
