//! The tests for any cluster, on the Kafka that `scripts/kafka.sh up 1` or `up 3` started.

mod any_cluster;
mod real_only;
mod support;
mod with_kcat;

use support::real::{Kafka, cluster};

fn cluster_id(cluster: &Kafka) -> String {
    cluster.cluster_id().unwrap()
}
