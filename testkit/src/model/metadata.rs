//! Metadata requests, and the topics they create.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{BrokerId, MetadataRequest, MetadataResponse, TopicName};

use super::layout::{Layout, Topic};
use super::{Call, Model, Reply};
use crate::KafkaVersion;
use crate::fault::Action;
use crate::topic::is_valid_name;

impl Model {
    pub(super) fn metadata(&mut self, call: &Call, request: &MetadataRequest) -> Reply {
        if call.fault.as_ref().is_some_and(|fault| fault.action == Action::Rebootstrap) {
            let code = ResponseError::RebootstrapRequired.code();
            return call.answer(&MetadataResponse::default().with_error_code(code));
        }
        // Version 0 has no null, and asks for every topic with an empty list.
        let asked = request.topics.as_ref().filter(|topics| call.version > 0 || !topics.is_empty());
        let mut topics: Vec<MetadataResponseTopic> = match asked {
            Some(asked) => {
                let may_create = self.config.auto_create && request.allow_auto_topic_creation;
                let mut seen = BTreeSet::new();
                let distinct =
                    asked.iter().filter(|topic| seen.insert((&topic.name, topic.topic_id)));
                distinct.map(|topic| self.look_up(call, topic, may_create)).collect()
            }
            None => {
                let layout = self.layout_seen_by(call.broker);
                let all = layout.topics.iter().map(|(name, topic)| {
                    scripted(call, name).unwrap_or_else(|| describe(layout, name, topic))
                });
                all.collect()
            }
        };
        if self.config.hides_topic_ids {
            topics.iter_mut().for_each(|topic| topic.topic_id = uuid::Uuid::nil());
        }

        let layout = self.layout_seen_by(call.broker);
        let live = layout.brokers.iter().filter(|(_, broker)| broker.up);
        let brokers: Vec<_> = live
            .map(|(&id, broker)| {
                MetadataResponseBroker::default()
                    .with_node_id(id.into())
                    .with_host(broker.address.ip().to_string().into())
                    .with_port(broker.address.port().into())
                    .with_rack(broker.rack.clone().map(Into::into))
            })
            .collect();
        let response = MetadataResponse::default()
            .with_throttle_time_ms(call.throttle_time_ms())
            .with_cluster_id(Some(layout.cluster_id.clone().into()))
            .with_controller_id(brokers.first().map_or(BrokerId(-1), |broker| broker.node_id))
            .with_brokers(brokers)
            .with_topics(topics);
        call.answer(&response)
    }

    pub(super) fn layout_seen_by(&self, broker: i32) -> &Layout {
        self.stale_layouts.get(&broker).unwrap_or(&self.layout)
    }

    fn look_up(
        &mut self,
        call: &Call,
        asked: &MetadataRequestTopic,
        may_create: bool,
    ) -> MetadataResponseTopic {
        let layout = self.layout_seen_by(call.broker);
        let id = asked.topic_id;
        let name = match &asked.name {
            Some(name) if id.is_nil() => name.as_str(),
            _ if call.version < 12 => return failed("", ResponseError::InvalidRequest.code()),
            _ => match layout.topics.iter().find(|(_, topic)| topic.id == id) {
                Some((name, _)) => name,
                None => {
                    let unknown = failed("", ResponseError::UnknownTopicId.code());
                    return unknown.with_name(None).with_topic_id(id);
                }
            },
        };
        if let Some(answer) = scripted(call, name) {
            return answer;
        }
        if let Some(topic) = layout.topics.get(name) {
            return describe(layout, name, topic);
        }
        if !is_valid_name(name) {
            return failed(name, ResponseError::InvalidTopicException.code());
        }

        // Creation fails if the topic exists and only this broker's stale metadata lacks it.
        let name = name.to_owned();
        let created =
            may_create && self.create_topic(&name, self.config.default_partitions).is_ok();
        // Kafka creates topics in the background, so the request that causes it gets an error.
        let error = if created && self.config.version <= KafkaVersion::V2_8 {
            ResponseError::LeaderNotAvailable
        } else {
            ResponseError::UnknownTopicOrPartition
        };
        failed(&name, error.code())
    }
}

fn scripted(call: &Call, name: &str) -> Option<MetadataResponseTopic> {
    let fault = call.fault.as_ref().filter(|fault| fault.covers_topic(name))?;
    Some(failed(name, fault.error_code()?))
}

fn failed(name: &str, code: i16) -> MetadataResponseTopic {
    named(name).with_error_code(code)
}

fn named(name: &str) -> MetadataResponseTopic {
    MetadataResponseTopic::default().with_name(Some(TopicName(name.to_owned().into())))
}

fn describe(layout: &Layout, name: &str, topic: &Topic) -> MetadataResponseTopic {
    let partitions = (0..).zip(&topic.partitions).map(|(index, partition)| {
        let replicas = partition.replicas.iter().copied().map(BrokerId);
        let leader = partition.leader();
        MetadataResponsePartition::default()
            .with_error_code(leader.map_or(ResponseError::LeaderNotAvailable.code(), |_| 0))
            .with_partition_index(index)
            .with_leader_id(leader.unwrap_or(-1).into())
            .with_leader_epoch(partition.leader_epoch)
            .with_replica_nodes(replicas.clone().collect())
            .with_isr_nodes(layout.in_sync(partition).map(BrokerId).collect())
            .with_offline_replicas(replicas.filter(|replica| !layout.is_up(replica.0)).collect())
    });
    named(name).with_topic_id(topic.id).with_partitions(partitions.collect())
}
