//! The transaction tests for any cluster, on the Kafka that `scripts/kafka.sh up` started.

#[path = "transactions/any_cluster.rs"]
mod any_cluster;
#[path = "transactions/case.rs"]
mod case;
mod support;

use kuring_testkit::GroupMember;
use support::real::{Kafka, cluster};

/// Each cluster, and whether it has version 2 of the protocol.
fn clusters() -> Vec<(Kafka, bool)> {
    let is_kafka_3 = std::env::var("KAFKA_VERSION").is_ok_and(|version| version.starts_with("3."));
    vec![(cluster(), !is_kafka_3)]
}

/// Returns once a decided transaction's markers are written.
fn has_open_transaction(kafka: &Kafka, id: &str) -> bool {
    kafka.has_open_transaction(id).unwrap()
}

fn join_group(kafka: &Kafka, group: &str, instance_id: Option<&str>) -> GroupMember {
    kafka.join_group(group, instance_id).unwrap()
}

#[test]
#[ignore = "takes 32,000 requests; `.ci/full epochs` runs it"]
fn transactions_go_on_when_the_epochs_run_out() {
    case::each(any_cluster::outlast_the_epochs);
}
