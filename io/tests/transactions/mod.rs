//! Transactions on the embedded cluster, under both versions of the protocol.

mod any_cluster;
mod calls;
mod case;
mod faults;
mod prepared;
mod preparing;
mod settings;
#[cfg(target_os = "linux")]
mod sink;
mod typed;

use kuring::TransactionalProducer;
use kuring_testkit::{Cluster as Kafka, GroupMember, KafkaVersion};

use crate::support::wait_until;

/// The embedded cluster times a transaction out when it is told to, so this need not be short.
const SHORT_TIMEOUT_MS: u32 = 60_000;

/// Broker 1 coordinates transactions and leads partition 0, and broker 3 coordinates groups.
fn cluster() -> Kafka {
    Kafka::start(3).unwrap()
}

/// Each cluster, and whether it has version 2 of the protocol.
fn clusters() -> Vec<(Kafka, bool)> {
    let old = |version| Kafka::builder().brokers(3).version(version).start().unwrap();
    let not_upgraded = cluster();
    not_upgraded.set_transaction_version(1).unwrap();
    let v1 = [old(KafkaVersion::V2_8), old(KafkaVersion::V3_9), not_upgraded];
    v1.into_iter().map(|kafka| (kafka, false)).chain([(cluster(), true)]).collect()
}

fn has_open_transaction(kafka: &Kafka, id: &str) -> bool {
    kafka.has_open_transaction(id)
}

fn time_out(kafka: &Kafka, id: &str) {
    kafka.time_out_transaction(id).unwrap();
}

fn expire(kafka: &Kafka, id: &str) {
    kafka.expire_transactional_id(id).unwrap();
}

/// So many idle topics have the oldest forgotten at once.
fn forget_topics_until(producer: &TransactionalProducer, is_done: impl Fn() -> bool) {
    let mut names = (0..).map(|number| format!("idle-{number}"));
    wait_until("the topic is forgotten", || {
        names.by_ref().take(100).for_each(|name| drop(producer.topic(&name).unwrap()));
        is_done()
    });
}

fn join_group(kafka: &Kafka, group: &str, instance_id: Option<&str>) -> GroupMember {
    kafka.join_group(group, instance_id)
}

#[test]
fn transactions_go_on_when_the_epochs_run_out() {
    case::each(any_cluster::outlast_the_epochs);
}
