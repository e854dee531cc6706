//! ListOffsets and DescribeProducers, with which a producer finds out whether a batch was written.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::describe_producers_response::{PartitionResponse, TopicResponse};
use kafka_protocol::messages::list_offsets_request::ListOffsetsPartition;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{
    DescribeProducersRequest, DescribeProducersResponse, ListOffsetsRequest, ListOffsetsResponse,
};

use super::layout::Partition;
use super::log::PartitionLog;
use super::{Call, Model, Reply};

/// The timestamp that asks for the end of the log.
const LATEST: i64 = -1;
/// The replica id that a follower answers too.
const DEBUGGING_REPLICA: i32 = -2;
const READ_COMMITTED: i8 = 1;
const ANY_LEADER_EPOCH: i32 = -1;

impl Model {
    /// Takes away or gives back the Read permission on all topics. DescribeProducers and Fetch need it.
    /// ListOffsets needs only Describe, which Write implies.
    pub fn deny_reads(&mut self, denied: bool) {
        self.denies_reads = denied;
    }

    pub(super) fn list_offsets(&self, call: &Call, request: &ListOffsetsRequest) -> Reply {
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                let answer = ListOffsetsPartitionResponse::default()
                    .with_partition_index(asked.partition_index);
                match call.serve(|| self.end_of_log(call, request, &topic.name, asked)) {
                    Ok((offset, _)) if call.version < 4 => answer.with_offset(offset),
                    Ok((offset, epoch)) => answer.with_offset(offset).with_leader_epoch(epoch),
                    Err(code) => answer.with_error_code(code),
                }
            });
            ListOffsetsTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        let response =
            ListOffsetsResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        call.answer(&response.with_topics(topics.collect()))
    }

    pub(super) fn describe_producers(
        &self,
        call: &Call,
        request: &DescribeProducersRequest,
    ) -> Reply {
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partition_indexes.iter().map(|&index| {
                let producers = call.serve(|| {
                    if self.denies_reads {
                        return Err(TopicAuthorizationFailed);
                    }
                    let (_, log) = self.replica(call.broker, &topic.name, index)?;
                    Ok(log.sequences.describe(call.broker))
                });
                let answer = PartitionResponse::default().with_partition_index(index);
                match producers {
                    Ok(producers) => answer.with_active_producers(producers),
                    Err(code) => answer.with_error_code(code),
                }
            });
            TopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        let response =
            DescribeProducersResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        call.answer(&response.with_topics(topics.collect()))
    }

    /// The offset and the leader epoch. Replication is instant, so the high watermark that a
    /// consumer is told is also the end of the log.
    fn end_of_log(
        &self,
        call: &Call,
        request: &ListOffsetsRequest,
        topic: &str,
        asked: &ListOffsetsPartition,
    ) -> Result<(i64, i32), ResponseError> {
        let named = request.topics.iter().filter(|other| other.name.as_str() == topic);
        let mentions = named
            .flat_map(|topic| &topic.partitions)
            .filter(|other| other.partition_index == asked.partition_index);
        if asked.timestamp != LATEST || mentions.count() > 1 {
            return Err(InvalidRequest);
        }
        let (partition, log) = self.replica(call.broker, topic, asked.partition_index)?;
        match asked.current_leader_epoch {
            ANY_LEADER_EPOCH => {}
            epoch if epoch < partition.leader_epoch => return Err(FencedLeaderEpoch),
            epoch if epoch > partition.leader_epoch => return Err(UnknownLeaderEpoch),
            _ => {}
        }
        let is_debugging = request.replica_id == DEBUGGING_REPLICA;
        if !is_debugging && partition.leader() != Some(call.broker) {
            return Err(NotLeaderOrFollower);
        }
        let stops_at_transactions = !is_debugging && request.isolation_level == READ_COMMITTED;
        let first_open = log.sequences.first_open_offset().filter(|_| stops_at_transactions);
        Ok((first_open.unwrap_or(log.end_offset), partition.leader_epoch))
    }

    pub(super) fn replica(
        &self,
        broker: i32,
        topic: &str,
        index: i32,
    ) -> Result<(&Partition, &PartitionLog), ResponseError> {
        let topic = self.layout.topics.get(topic).ok_or(UnknownTopicOrPartition)?;
        let partition = topic.partition(index).ok_or(UnknownTopicOrPartition)?;
        if !partition.replicas.contains(&broker) {
            return Err(NotLeaderOrFollower);
        }
        Ok((partition, &self.logs[&topic.id].partitions[index as usize]))
    }
}
