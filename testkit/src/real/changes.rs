//! Changes to running topics and clients. Each returns once the brokers that answer know of it.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::describe_client_quotas_request::ComponentData;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::update_features_request::FeatureUpdateKey;
use kafka_protocol::messages::{
    AlterClientQuotasRequest, AlterPartitionReassignmentsRequest, ApiVersionsRequest, BrokerId,
    CreatePartitionsRequest, DeleteTopicsRequest, DescribeClientQuotasRequest,
    DescribeConfigsRequest, ElectLeadersRequest, IncrementalAlterConfigsRequest,
    UpdateFeaturesRequest,
};

use super::RealKafka;
use super::admin::ask_end_offsets;
use super::wire::{PATIENCE, PATIENCE_MS, call, check, describe, look_up, topic_name, wait_until};
use crate::Error;
use crate::error::Result;

impl RealKafka {
    /// Deletes a topic. A producer that still asks for it may create it again at once.
    pub fn delete_topic(&self, topic: &str) -> Result<()> {
        let brokers = self.responsive_brokers()?;
        let id = look_up(brokers[0], topic)?.topic_id;
        let request = DeleteTopicsRequest::default()
            .with_topic_names(vec![topic_name(topic)])
            .with_timeout_ms(PATIENCE_MS);
        for result in call(brokers[0], &request, 5, PATIENCE)?.responses {
            check(&format!("delete topic {topic:?}"), result.error_code, result.error_message)?;
        }
        brokers.iter().try_for_each(|&broker| {
            wait_until(&format!("topic {topic:?} is not gone"), || {
                require(look_up(broker, topic)?.topic_id != id, "a broker still has it")
            })
        })
    }

    /// Gives a topic this many more partitions, and waits until they can be written to.
    pub fn add_partitions(&self, topic: &str, count: i32) -> Result<()> {
        let brokers = self.responsive_brokers()?;
        let total = (describe(brokers[0], topic)?.len() as i32).saturating_add(count);
        let grown = CreatePartitionsTopic::default()
            .with_name(topic_name(topic))
            .with_count(total)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![grown])
            .with_timeout_ms(PATIENCE_MS);
        for result in call(brokers[0], &request, 2, PATIENCE)?.results {
            check(&format!("grow topic {topic:?}"), result.error_code, result.error_message)?;
        }
        wait_until(&format!("topic {topic:?} has not grown"), || {
            require(describe(brokers[0], topic)?.len() as i32 >= total, "partitions are missing")
        })?;
        self.settle(topic, &brokers)
    }

    /// Makes a running broker the preferred replica of a partition, and has it elected. A broker
    /// that held no replica takes over the first one. Nothing changes if it leads already.
    pub fn move_leader(&self, topic: &str, partition: i32, broker: i32) -> Result<()> {
        let brokers = self.responsive_brokers()?;
        if !brokers.contains(&self.address(broker)?) {
            return Err(Error::new(format!(
                "broker {broker} does not answer and cannot lead; start or resume it first"
            )));
        }
        let mut replicas = self.replicas(topic, partition)?;
        replicas.remove(replicas.iter().position(|&replica| replica == broker).unwrap_or(0));
        replicas.insert(0, broker);
        let moved = ReassignablePartition::default()
            .with_partition_index(partition)
            .with_replicas(Some(replicas.iter().copied().map(BrokerId).collect()));
        let moved =
            ReassignableTopic::default().with_name(topic_name(topic)).with_partitions(vec![moved]);
        let request = AlterPartitionReassignmentsRequest::default().with_topics(vec![moved]);
        let response = call(brokers[0], &request, 0, PATIENCE)?;
        let action = format!("reassign {topic}-{partition}");
        check(&action, response.error_code, response.error_message)?;
        for result in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            check(&action, result.error_code, result.error_message)?;
        }

        let elected = TopicPartitions::default()
            .with_topic(topic_name(topic))
            .with_partitions(vec![partition]);
        let request = ElectLeadersRequest::default().with_topic_partitions(Some(vec![elected]));
        // The election fails for as long as the broker is catching up.
        wait_until(&format!("broker {broker} does not lead {topic}-{partition}"), || {
            let response = call(brokers[0], &request, 2, PATIENCE)?;
            let results = response.replica_election_results.into_iter();
            for result in results.flat_map(|topic| topic.partition_result) {
                if result.error_code != ResponseError::ElectionNotNeeded.code() {
                    check("elect it", result.error_code, result.error_message)?;
                }
            }
            require(self.replicas(topic, partition)? == replicas, "the replicas are moving")?;
            require(self.leader(topic, partition)? == Some(broker), "the metadata names another")
        })?;
        self.settle(topic, &brokers)?;

        // The old leader names the new one a moment before it stops acting as leader itself.
        let new_leader = self.address(broker)?;
        wait_until(&format!("{topic}-{partition} has two leaders"), || {
            let mut others = brokers.iter().filter(|&&address| address != new_leader);
            let leads = |&other| ask_end_offsets(other, topic, [partition].into_iter()).is_ok();
            require(!others.any(leads), "the old one still serves it")
        })
    }

    /// Changes one setting of a topic.
    pub fn set_topic_setting(&self, topic: &str, key: &str, value: &str) -> Result<()> {
        const TOPIC: i8 = 2;
        let change = AlterableConfig::default()
            .with_name(key.to_owned().into())
            .with_value(Some(value.to_owned().into()));
        let resource = AlterConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(topic.to_owned().into())
            .with_configs(vec![change]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![resource]);
        let brokers = self.responsive_brokers()?;
        for result in call(brokers[0], &request, 1, PATIENCE)?.responses {
            check(&format!("set {key} of {topic:?}"), result.error_code, result.error_message)?;
        }

        let resource = DescribeConfigsResource::default()
            .with_resource_type(TOPIC)
            .with_resource_name(topic.to_owned().into())
            .with_configuration_keys(Some(vec![key.to_owned().into()]));
        let request = DescribeConfigsRequest::default().with_resources(vec![resource]);
        brokers.iter().try_for_each(|&broker| {
            wait_until(&format!("{key} of {topic:?} has not changed"), || {
                let results = call(broker, &request, 4, PATIENCE)?.results;
                let mut found = results.iter().flat_map(|result| &result.configs);
                let is_new = found.any(|setting| setting.value.as_deref() == Some(value));
                require(is_new, "a broker has the old value")
            })
        })
    }

    /// Raises the finalized level of one of the cluster's features, such as `transaction.version`.
    pub fn upgrade_feature(&self, feature: &str, level: i16) -> Result<()> {
        let update = FeatureUpdateKey::default()
            .with_feature(feature.to_owned().into())
            .with_max_version_level(level);
        let request = UpdateFeaturesRequest::default().with_feature_updates(vec![update]);
        let brokers = self.responsive_brokers()?;
        let response = call(brokers[0], &request, 2, PATIENCE)?;
        check(&format!("upgrade {feature}"), response.error_code, response.error_message)?;
        brokers.iter().try_for_each(|&broker| {
            wait_until(&format!("{feature} is not at level {level}"), || {
                let versions = ApiVersionsRequest::default()
                    .with_client_software_name("kuring-testkit".into())
                    .with_client_software_version("0".into());
                let finalized = call(broker, &versions, 3, PATIENCE)?.finalized_features;
                let known = finalized.iter().find(|known| known.name.as_str() == feature);
                let known = known.map(|known| known.max_version_level);
                require(known == Some(level), "a broker has the old level")
            })
        })
    }

    /// Limits the bytes a second that each broker takes from a client id; `None` lifts the limit.
    ///
    /// Brokers average over some 10 s, so a client is throttled after a burst of 10 times the rate.
    pub fn set_producer_quota(&self, client_id: &str, bytes_per_second: Option<u32>) -> Result<()> {
        const ENTITY: &str = "client-id";
        const KEY: &str = "producer_byte_rate";
        let (name, rate) = (Some(client_id.to_owned().into()), bytes_per_second.map(f64::from));
        let entity =
            EntityData::default().with_entity_type(ENTITY.into()).with_entity_name(name.clone());
        let change = OpData::default()
            .with_key(KEY.into())
            .with_value(rate.unwrap_or_default())
            .with_remove(rate.is_none());
        let entry = EntryData::default().with_entity(vec![entity]).with_ops(vec![change]);
        let request = AlterClientQuotasRequest::default().with_entries(vec![entry]);
        let brokers = self.responsive_brokers()?;
        for result in call(brokers[0], &request, 1, PATIENCE)?.entries {
            let action = format!("set the quota of {client_id:?}");
            check(&action, result.error_code, result.error_message)?;
        }

        let exactly = ComponentData::default().with_entity_type(ENTITY.into()).with_match(name);
        let request =
            DescribeClientQuotasRequest::default().with_components(vec![exactly]).with_strict(true);
        brokers.iter().try_for_each(|&broker| {
            wait_until(&format!("the quota of {client_id:?} has not changed"), || {
                let entries = call(broker, &request, 1, PATIENCE)?.entries.unwrap_or_default();
                let mut quotas = entries.iter().flat_map(|entry| &entry.values);
                let known = quotas.find(|quota| quota.key.as_str() == KEY).map(|quota| quota.value);
                require(known == rate, "a broker has the old one")
            })
        })
    }
}

pub(super) fn require(condition: bool, obstacle: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::new(obstacle)) }
}
