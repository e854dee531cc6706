//! Topics and leaders, asked for over the wire because a JVM takes seconds to start.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;
use kafka_protocol::messages::{
    ApiVersionsRequest, CreateTopicsRequest, ListOffsetsRequest, MetadataRequest, TopicName,
};
use kafka_protocol::protocol::Request;

use super::RealKafka;
use crate::client::Client;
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
        let settings = config.settings.iter().map(|(key, value)| {
            CreatableTopicConfig::default()
                .with_name(key.clone().into())
                .with_value(Some(value.clone().into()))
        });
        let topic = CreatableTopic::default()
            .with_name(topic_name(name))
            .with_num_partitions(config.partitions)
            .with_replication_factor(replicas.try_into().unwrap_or(i16::MAX))
            .with_configs(settings.collect());
        let request = CreateTopicsRequest::default().with_topics(vec![topic]);

        let brokers = self.responsive_brokers()?;
        for result in call(brokers[0], &request, 5, PATIENCE)?.topics {
            if let Some(error) = result.error_code.err() {
                let message = result.error_message.unwrap_or_default();
                return Err(Error::new(format!(
                    "cannot create topic {name:?}: {error}: {message}"
                )));
            }
        }
        self.settle(name, &brokers)
    }

    /// Waits until the brokers that answer agree on a leader among them for every partition, all
    /// their replicas are in sync, and the leaders serve. Call it after a stop, pause or start.
    pub fn wait_until_settled(&self, topic: &str) -> Result<()> {
        self.settle(topic, &self.responsive_brokers()?)
    }

    /// The leader of a partition, according to the first broker that answers.
    pub fn leader(&self, topic: &str, partition: i32) -> Result<Option<i32>> {
        let address = self.addresses.iter().copied().find(|&address| responds(address));
        let partitions = describe(address.ok_or_else(no_broker_answers)?, topic)?;
        match partitions.iter().find(|found| found.partition_index == partition) {
            Some(found) => Ok(Some(found.leader_id.0).filter(|&leader| leader >= 0)),
            None => Err(Error::new(format!(
                "topic {topic:?} has no partition {partition}; it has {}, numbered from 0",
                partitions.len()
            ))),
        }
    }

    /// The brokers that are neither stopped nor paused; at least one.
    pub(super) fn responsive_brokers(&self) -> Result<Vec<SocketAddr>> {
        let brokers: Vec<_> = self.addresses.iter().copied().filter(|&a| responds(a)).collect();
        if brokers.is_empty() { Err(no_broker_answers()) } else { Ok(brokers) }
    }

    fn settle(&self, topic: &str, brokers: &[SocketAddr]) -> Result<()> {
        let start = Instant::now();
        while let Err(obstacle) = self.check_settled(topic, brokers) {
            if start.elapsed() > PATIENCE {
                return Err(Error::new(format!(
                    "topic {topic:?} has not settled after {PATIENCE:?}: {obstacle}"
                )));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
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
            check_serving(address, topic, led.map(|partition| partition.partition_index))?;
        }
        Ok(())
    }
}

fn check_serving(
    address: SocketAddr,
    topic: &str,
    partitions: impl Iterator<Item = i32>,
) -> Result<()> {
    const LATEST: i64 = -1;
    let partitions: Vec<_> = partitions
        .map(|index| ListOffsetsPartition::default().with_partition_index(index))
        .map(|partition| partition.with_timestamp(LATEST))
        .collect();
    if partitions.is_empty() {
        return Ok(());
    }
    let topic =
        ListOffsetsTopic::default().with_name(topic_name(topic)).with_partitions(partitions);
    let request =
        ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]);
    let response = call(address, &request, 5, PATIENCE)?;
    let mut answers = response.topics.iter().flat_map(|topic| &topic.partitions);
    match answers.find_map(|answer| answer.error_code.err()) {
        Some(error) => Err(Error::new(format!("the leader at {address} answers {error}"))),
        None => Ok(()),
    }
}

/// A topic's partitions, by index.
fn describe(address: SocketAddr, topic: &str) -> Result<Vec<MetadataResponsePartition>> {
    let asked = MetadataRequestTopic::default().with_name(Some(topic_name(topic)));
    let request = MetadataRequest::default()
        .with_topics(Some(vec![asked]))
        .with_allow_auto_topic_creation(false);
    let mut described = call(address, &request, 9, PATIENCE)?.topics.pop().unwrap_or_default();
    if let Some(error) = described.error_code.err() {
        return Err(Error::new(format!("cannot describe topic {topic:?}: {error}")));
    }
    described.partitions.sort_by_key(|partition| partition.partition_index);
    Ok(described.partitions)
}

fn responds(address: SocketAddr) -> bool {
    call(address, &ApiVersionsRequest::default(), 0, Duration::from_secs(3)).is_ok()
}

fn call<R: Request>(
    address: SocketAddr,
    request: &R,
    version: i16,
    timeout: Duration,
) -> Result<R::Response> {
    Client::connect(address, timeout)
        .and_then(|mut client| client.call(request, version))
        .map_err(|cause| Error::new(format!("the broker at {address} did not answer: {cause}")))
}

fn no_broker_answers() -> Error {
    Error::new("no broker answers; start or resume one, or run `scripts/kafka.sh up 3` again")
}

fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}

const PATIENCE: Duration = Duration::from_secs(60);
