//! The group coordinator, as far as a transactional producer meets it.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestPartition;
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{TxnOffsetCommitRequest, TxnOffsetCommitResponse};

use super::transaction::{Marker, Part};
use super::{Call, Model, Reply};
use crate::error::Result;
use crate::{CommittedOffset, GroupMember, KafkaVersion};

/// Kafka's default `offset.metadata.max.bytes`.
const METADATA_LEN_MAX: usize = 4096;

type Offsets = BTreeMap<(String, i32), CommittedOffset>;

#[derive(Clone, Debug, Default)]
pub(super) struct Group {
    member: Option<GroupMember>,
    committed: Offsets,
    /// The offsets of open transactions, by producer id.
    pending: BTreeMap<i64, Offsets>,
}

impl Group {
    pub(super) fn write_marker(&mut self, marker: Marker) {
        let offsets = self.pending.remove(&marker.producer.0).filter(|_| marker.committed);
        self.committed.extend(offsets.into_iter().flatten());
    }

    fn check_member(
        &self,
        request: &TxnOffsetCommitRequest,
        release: KafkaVersion,
    ) -> Result<(), ResponseError> {
        let (generation, id) = (request.generation_id, request.member_id.as_str());
        let instance = request.group_instance_id.as_deref();
        match &self.member {
            _ if generation < 0 && id.is_empty() && instance.is_none() => Ok(()),
            None if generation < 0 => Ok(()),
            None if release < KafkaVersion::V4 => Err(UnknownMemberId),
            None => Err(IllegalGeneration),
            Some(member) if instance.is_some() && instance != member.instance_id.as_deref() => {
                Err(UnknownMemberId)
            }
            Some(member) if id != member.member_id => {
                Err(if instance.is_some() { FencedInstanceId } else { UnknownMemberId })
            }
            Some(member) if generation != member.generation => Err(IllegalGeneration),
            Some(_) => Ok(()),
        }
    }
}

impl Model {
    /// Makes a new member the only one of a group, in a new generation.
    pub fn join_group(&mut self, group: &str, instance_id: Option<&str>) -> GroupMember {
        let member = &mut self.groups.entry(group.to_owned()).or_default().member;
        let generation = member.as_ref().map_or(1, |former| former.generation + 1);
        let (member_id, instance_id) =
            (format!("member-{generation}"), instance_id.map(Into::into));
        member.insert(GroupMember { generation, member_id, instance_id }).clone()
    }

    /// The offset that a group has committed for a partition.
    pub fn committed_offset(
        &self,
        group: &str,
        topic: &str,
        partition: i32,
    ) -> Result<Option<CommittedOffset>> {
        self.layout.partition(topic, partition)?;
        let key = (topic.to_owned(), partition);
        Ok(self.groups.get(group).and_then(|group| group.committed.get(&key)).cloned())
    }

    /// Makes a running broker the coordinator of all groups.
    pub fn move_group_coordinator(&mut self, broker: i32) -> Result<()> {
        self.layout.group_coordinator = self.layout.running(broker)?;
        Ok(())
    }

    pub(super) fn txn_offset_commit(
        &mut self,
        call: &Call,
        request: &TxnOffsetCommitRequest,
    ) -> Reply {
        let stored = call.serve(|| self.store_offsets(call, request));
        let topics = request.topics.iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|partition| {
                let code = match (self.flaw_of(&topic.name, partition), stored) {
                    (Some(flaw @ UnknownTopicOrPartition), _) | (Some(flaw), Ok(())) => flaw.code(),
                    (_, stored) => stored.err().unwrap_or(0),
                };
                TxnOffsetCommitResponsePartition::default()
                    .with_partition_index(partition.partition_index)
                    .with_error_code(code)
            });
            TxnOffsetCommitResponseTopic::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        let response =
            TxnOffsetCommitResponse::default().with_throttle_time_ms(call.throttle_time_ms());
        call.answer(&response.with_topics(topics.collect()))
    }

    fn store_offsets(
        &mut self,
        call: &Call,
        request: &TxnOffsetCommitRequest,
    ) -> Result<(), ResponseError> {
        if call.broker != self.layout.group_coordinator {
            return Err(NotCoordinator);
        }
        let (group, producer) = (request.group_id.to_string(), request.producer_id.0);
        let writer = (request.transactional_id.as_str(), (producer, request.producer_epoch));
        let enlisted =
            self.enlist(writer, Part::Group(group.clone()), call.version >= 5, call.now_ms);
        enlisted.map_err(|error| match error {
            TransactionAbortable if call.version < 4 => InvalidTxnState,
            other => other,
        })?;
        self.groups.entry(group.clone()).or_default().check_member(request, self.config.version)?;

        let all = request.topics.iter().flat_map(|t| t.partitions.iter().map(|p| (&t.name, p)));
        let sound = all.filter(|(topic, partition)| self.flaw_of(topic, partition).is_none());
        let offsets: Offsets = sound
            .map(|(topic, partition)| {
                let offset = CommittedOffset {
                    offset: partition.committed_offset,
                    leader_epoch: partition.committed_leader_epoch,
                    metadata: partition.committed_metadata.as_deref().unwrap_or("").to_owned(),
                };
                ((topic.to_string(), partition.partition_index), offset)
            })
            .collect();
        self.groups.entry(group).or_default().pending.entry(producer).or_default().extend(offsets);
        Ok(())
    }

    fn flaw_of(
        &self,
        topic: &str,
        partition: &TxnOffsetCommitRequestPartition,
    ) -> Option<ResponseError> {
        if self.part(topic, partition.partition_index).is_none() {
            return Some(UnknownTopicOrPartition);
        }
        let metadata = partition.committed_metadata.as_ref()?;
        (metadata.encode_utf16().count() > METADATA_LEN_MAX).then_some(OffsetMetadataTooLarge)
    }
}
