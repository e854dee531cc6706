//! The whole product on the embedded cluster: the tests for any cluster, and those that script
//! faults or look inside the brokers.

#[path = "../any_cluster/mod.rs"]
mod any_cluster;
#[path = "../support/mod.rs"]
mod support;

mod asynchronous;
mod batching;
mod bootstrap;
mod callbacks;
mod closing;
mod compression;
mod flushing;
mod halting;
mod listeners;
mod logging;
mod marking;
mod metadata;
mod metrics;
mod outages;
mod ports;
mod pressure;
mod purging;
mod retries;
mod settings;
mod staging;
mod status;
mod steering;
mod thinning;
mod topics;

// These look at threads through /proc.
#[cfg(target_os = "linux")]
mod linux;

use kuring_testkit::Cluster as Kafka;

/// Broker 1 leads a topic's partition 0, broker 2 its partition 1, and so on around.
fn cluster() -> Kafka {
    Kafka::start(3).unwrap()
}

fn cluster_id(cluster: &Kafka) -> String {
    cluster.cluster_id()
}
