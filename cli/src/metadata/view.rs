//! What the cluster said, as tables and as JSON.

use std::collections::BTreeMap;

use kuring::{BrokerInfo, ClusterInfo, PartitionInfo};
use serde_json::{Value, json};

use super::diagnosis::Problem;
use crate::table::{NONE, table, text};

pub(super) struct View {
    pub(super) cluster: ClusterInfo,
    pub(super) topics: BTreeMap<String, Result<Vec<PartitionInfo>, Problem>>,
}

impl View {
    pub(super) fn to_tables(&self) -> String {
        let ClusterInfo { id, controller, brokers, .. } = &self.cluster;
        let cluster = [[text(id.as_deref()), ids(controller.as_slice())]];
        let brokers = brokers.iter().map(|BrokerInfo { id, host, port, rack, .. }| {
            [id.to_string(), host.clone(), port.to_string(), text(rack.as_deref())]
        });
        let topics =
            self.topics.iter().filter_map(|(name, found)| Some((name, found.as_ref().ok()?)));
        let partitions = topics.flat_map(|(name, partitions)| {
            partitions.iter().map(|partition| {
                [
                    text(Some(name)),
                    partition.partition.to_string(),
                    ids(partition.leader.as_slice()),
                    ids(&partition.replicas),
                    ids(&partition.in_sync_replicas),
                    ids(&partition.offline_replicas),
                ]
            })
        });
        [
            table(["CLUSTER", "CONTROLLER"], cluster),
            table(["BROKER", "HOST", "PORT", "RACK"], brokers),
            table(["TOPIC", "PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "OFFLINE"], partitions),
        ]
        .join("\n\n")
    }

    pub(super) fn to_json(&self) -> Value {
        let brokers = self.cluster.brokers.iter().map(|BrokerInfo { id, host, port, rack, .. }| {
            json!({ "id": id, "host": host, "port": port, "rack": rack })
        });
        let topics = self.topics.iter().map(|(name, found)| {
            let partitions = found.iter().flatten().map(|partition| {
                json!({
                    "partition": partition.partition,
                    "leader": partition.leader,
                    "replicas": partition.replicas,
                    "in_sync_replicas": partition.in_sync_replicas,
                    "offline_replicas": partition.offline_replicas,
                })
            });
            let error = found.as_ref().err().map(Problem::to_json);
            json!({ "name": name, "partitions": Value::from_iter(partitions), "error": error })
        });
        json!({
            "cluster_id": self.cluster.id,
            "controller": self.cluster.controller,
            "brokers": Value::from_iter(brokers),
            "topics": Value::from_iter(topics),
        })
    }
}

fn ids(brokers: &[i32]) -> String {
    if brokers.is_empty() {
        return NONE.to_owned();
    }
    brokers.iter().map(i32::to_string).collect::<Vec<_>>().join(",")
}
