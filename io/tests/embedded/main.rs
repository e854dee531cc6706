//! The whole product on the embedded cluster: the tests for any cluster, and those that script
//! faults or look inside the brokers. They are one program, so that some run while others wait.

#[path = "../any_cluster/mod.rs"]
mod any_cluster;
#[path = "../killing/mod.rs"]
mod killing;
#[path = "../support/mod.rs"]
mod support;
#[path = "../transactions/mod.rs"]
mod transactions;

mod addresses;
mod asynchronous;
mod batching;
mod bootstrap;
mod borrowed_pages;
mod building;
mod bursts;
mod callbacks;
mod closing;
mod compression;
mod connections;
#[cfg(target_os = "linux")]
mod descriptors;
mod driving;
mod errors;
mod exporting;
mod flushing;
mod halting;
mod holding;
mod intercepting;
mod killed;
mod listeners;
mod logging;
mod marking;
mod metadata;
mod metrics;
mod narrow_links;
mod optional_logins;
mod outages;
#[cfg(target_os = "linux")]
mod pauses;
mod ported;
mod ports;
mod pressure;
mod providers;
mod purging;
mod racks;
mod recovering;
mod retries;
mod scopes;
#[cfg(all(feature = "tls", feature = "sasl"))]
mod secured;
mod services;
mod settings;
mod shards;
mod sharing;
mod sources;
mod staging;
mod status;
mod steering;
mod thinning;
mod topics;
mod typed;

// These look at threads through /proc.
#[cfg(target_os = "linux")]
mod linux;

use kuring_testkit::{Cluster as Kafka, KafkaVersion};

/// Broker 1 leads a topic's partition 0, broker 2 its partition 1, and so on around.
fn cluster() -> Kafka {
    let version = match std::env::var("KURING_TEST_IMITATE").as_deref() {
        Ok("2.1") => KafkaVersion::V2_1,
        Ok("2.8") => KafkaVersion::V2_8,
        Ok(other) => panic!("KURING_TEST_IMITATE must be 2.1 or 2.8, not {other:?}"),
        Err(_) => KafkaVersion::default(),
    };
    Kafka::builder().brokers(3).version(version).start().unwrap()
}

fn cluster_id(cluster: &Kafka) -> String {
    cluster.cluster_id()
}
