//! Topics and leaders, asked for over the wire because a JVM takes seconds to start.

use std::net::SocketAddr;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::{
    ApiVersionsRequest, CreateTopicsRequest, DescribeProducersRequest, ListOffsetsRequest,
    MetadataRequest,
};

use super::RealKafka;
use super::wire::{PATIENCE, call, check, describe, look_up, topic_name, wait_until};
use crate::error::Result;
use crate::{Error, TopicConfig};

impl RealKafka {
    /// Creates a topic with a replica on every broker, and waits until it can be written to.
    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<()> {
        self.create_topic_with(name, &TopicConfig::new(partitions))
    }

    /// Creates a topic with any of Kafka's topic settings, and waits until it can be written to.
    pub fn create_topic_with(&self, name: &str, config: &TopicConfig) -> Result<()> {
        let replicas = config.replicas.unwrap_or(self.broker_count());
        let topic = CreatableTopic::default()
            .with_num_partitions(config.partitions)
            .with_replication_factor(replicas.try_into().unwrap_or(i16::MAX));
        self.create(name, topic, config)
    }

    /// Creates a topic whose partitions are on the given brokers, each with its leader first. A
    /// follower may be a stopped broker. Only the topic settings are taken from `config`.
    pub fn create_topic_on(
        &self,
        name: &str,
        replicas: &[&[i32]],
        config: &TopicConfig,
    ) -> Result<()> {
        let assignments = (0..).zip(replicas).map(|(partition, brokers)| {
            CreatableReplicaAssignment::default()
                .with_partition_index(partition)
                .with_broker_ids(brokers.iter().map(|&broker| broker.into()).collect())
        });
        let topic = CreatableTopic::default()
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(assignments.collect());
        self.create(name, topic, config)
    }

    /// Whether the first broker that answers knows the topic. Asking does not create it.
    pub fn has_topic(&self, topic: &str) -> Result<bool> {
        let code = look_up(self.first_responsive()?, topic)?.error_code;
        Ok(code != ResponseError::UnknownTopicOrPartition.code())
    }

    /// The ids of the producers that a partition's leader remembers.
    pub fn producer_ids(&self, topic: &str, partition: i32) -> Result<Vec<i64>> {
        let leader = self.address(self.partition(topic, partition)?.leader_id.0)?;
        let asked = TopicRequest::default()
            .with_name(topic_name(topic))
            .with_partition_indexes(vec![partition]);
        let request = DescribeProducersRequest::default().with_topics(vec![asked]);
        let topics = call(leader, &request, 0, PATIENCE)?.topics;
        let answer =
            topics.into_iter().flat_map(|topic| topic.partitions).next().unwrap_or_default();
        check(
            &format!("list the producers of {topic:?}"),
            answer.error_code,
            answer.error_message,
        )?;
        Ok(answer.active_producers.iter().map(|producer| producer.producer_id.0).collect())
    }

    /// Waits until the brokers that answer agree on a leader among them for every partition, all
    /// their replicas are in sync, and the leaders serve. Call it after a stop, pause or start.
    pub fn wait_until_settled(&self, topic: &str) -> Result<()> {
        self.settle(topic, &self.responsive_brokers()?)
    }

    /// The leader of a partition, according to the first broker that answers.
    pub fn leader(&self, topic: &str, partition: i32) -> Result<Option<i32>> {
        Ok(Some(self.partition(topic, partition)?.leader_id.0).filter(|&leader| leader >= 0))
    }

    /// The brokers that hold a partition, the preferred leader first.
    pub fn replicas(&self, topic: &str, partition: i32) -> Result<Vec<i32>> {
        Ok(self.partition(topic, partition)?.replica_nodes.iter().map(|id| id.0).collect())
    }

    /// Those of a partition's replicas that are in sync, in the order that Metadata gives.
    pub fn in_sync_replicas(&self, topic: &str, partition: i32) -> Result<Vec<i32>> {
        Ok(self.partition(topic, partition)?.isr_nodes.iter().map(|id| id.0).collect())
    }

    /// The offset that each partition's next record will get. A transaction's marker takes one too.
    pub fn end_offsets(&self, topic: &str) -> Result<Vec<i64>> {
        let partitions = describe(self.first_responsive()?, topic)?;
        let end_offset = |partition: &MetadataResponsePartition| {
            let leader = self.address(partition.leader_id.0)?;
            ask_end_offsets(leader, topic, [partition.partition_index].into_iter())
        };
        Ok(partitions.iter().map(end_offset).collect::<Result<Vec<_>>>()?.concat())
    }

    /// The id that the brokers report.
    pub fn cluster_id(&self) -> Result<String> {
        let request = MetadataRequest::default().with_topics(Some(Vec::new()));
        let response = call(self.first_responsive()?, &request, 9, PATIENCE)?;
        Ok(response.cluster_id.unwrap_or_default().to_string())
    }

    /// The brokers that are neither stopped nor paused; at least one.
    pub(super) fn responsive_brokers(&self) -> Result<Vec<SocketAddr>> {
        let brokers: Vec<_> = self.addresses.iter().copied().filter(|&a| responds(a)).collect();
        if brokers.is_empty() { Err(no_broker_answers()) } else { Ok(brokers) }
    }

    pub(super) fn settle(&self, topic: &str, brokers: &[SocketAddr]) -> Result<()> {
        wait_until(&format!("topic {topic:?} has not settled"), || {
            self.check_settled(topic, brokers)
        })
    }

    pub(super) fn first_responsive(&self) -> Result<SocketAddr> {
        let address = self.addresses.iter().copied().find(|&address| responds(address));
        address.ok_or_else(no_broker_answers)
    }

    fn create(&self, name: &str, topic: CreatableTopic, config: &TopicConfig) -> Result<()> {
        let settings = config.settings.iter().map(|(key, value)| {
            CreatableTopicConfig::default()
                .with_name(key.clone().into())
                .with_value(Some(value.clone().into()))
        });
        let topic = topic.with_name(topic_name(name)).with_configs(settings.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);

        let brokers = self.responsive_brokers()?;
        for result in call(brokers[0], &request, 5, PATIENCE)?.topics {
            check(&format!("create topic {name:?}"), result.error_code, result.error_message)?;
        }
        self.settle(name, &brokers)
    }

    fn partition(&self, topic: &str, index: i32) -> Result<MetadataResponsePartition> {
        let partitions = describe(self.first_responsive()?, topic)?;
        let count = partitions.len();
        partitions.into_iter().find(|found| found.partition_index == index).ok_or_else(|| {
            Error::new(format!(
                "topic {topic:?} has no partition {index}; it has {count}, numbered from 0"
            ))
        })
    }

    fn check_settled(&self, topic: &str, brokers: &[SocketAddr]) -> Result<()> {
        let partitions = describe(brokers[0], topic)?;
        for &broker in &brokers[1..] {
            if describe(broker, topic)? != partitions {
                return Err(Error::new("the brokers' metadata differs"));
            }
        }
        let answers = |broker| self.address(broker).is_ok_and(|address| brokers.contains(&address));
        for partition in &partitions {
            let mut replicas = partition.replica_nodes.iter();
            if !answers(partition.leader_id.0)
                || replicas.any(|id| answers(id.0) != partition.isr_nodes.contains(id))
            {
                let index = partition.partition_index;
                return Err(Error::new(format!("partition {index} lacks a leader or a replica")));
            }
        }

        // A broker names itself as leader a moment before it acts as one.
        for (broker, &address) in (1..).zip(&self.addresses) {
            let led = partitions.iter().filter(|partition| partition.leader_id == broker);
            ask_end_offsets(address, topic, led.map(|partition| partition.partition_index))?;
        }
        Ok(())
    }
}

/// Fails unless the broker acts as the leader of them all.
pub(super) fn ask_end_offsets(
    address: SocketAddr,
    topic: &str,
    partitions: impl Iterator<Item = i32>,
) -> Result<Vec<i64>> {
    const LATEST: i64 = -1;
    let partitions: Vec<_> = partitions
        .map(|index| ListOffsetsPartition::default().with_partition_index(index))
        .map(|partition| partition.with_timestamp(LATEST))
        .collect();
    if partitions.is_empty() {
        return Ok(Vec::new());
    }
    let topic =
        ListOffsetsTopic::default().with_name(topic_name(topic)).with_partitions(partitions);
    let request =
        ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    let response = call(address, &request, 5, PATIENCE)?;
    let answers = response.topics.iter().flat_map(|topic| &topic.partitions);
    let offsets = answers.map(|answer| match answer.error_code.err() {
        Some(error) => Err(Error::new(format!("the leader at {address} answers {error}"))),
        None => Ok(answer.offset),
    });
    offsets.collect()
}

fn responds(address: SocketAddr) -> bool {
    call(address, &ApiVersionsRequest::default(), 0, Duration::from_secs(3)).is_ok()
}

fn no_broker_answers() -> Error {
    Error::new("no broker answers; start or resume one, or run `scripts/kafka.sh up 3` again")
}
