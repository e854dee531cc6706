//! The tests for any cluster, on the Kafka that `scripts/kafka.sh up 1` or `up 3` started.

mod any_cluster;
mod real_only;
mod support;
mod with_kcat;

use kuring_testkit::internal::RealKafka as Kafka;

fn cluster() -> Kafka {
    Kafka::attach(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh")).unwrap()
}

fn cluster_id(cluster: &Kafka) -> String {
    cluster.cluster_id().unwrap()
}
