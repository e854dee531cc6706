//! Prepared transactions and the checkpointed sink, on the Kafka that `scripts/kafka.sh up` started.
//! `.ci/full prepared` runs them under each version of the protocol.

#[path = "transactions/case.rs"]
mod case;
#[path = "transactions/prepared.rs"]
mod prepared;
#[path = "transactions/sink.rs"]
mod sink;
mod support;

use std::env::var;

use support::real::{Kafka, cluster};
use support::wait_until;

/// Long enough to prepare a transaction on a busy machine.
const SHORT_TIMEOUT_MS: u32 = 6000;

/// Each cluster, and whether it has version 2 of the protocol.
fn clusters() -> Vec<(Kafka, bool)> {
    let is_v1 = var("KAFKA_VERSION").is_ok_and(|version| version.starts_with("3."))
        || var("KAFKA_FEATURES").is_ok_and(|features| features.contains("transaction.version=1"));
    vec![(cluster(), !is_v1)]
}

/// Returns once a decided transaction's markers are written.
fn has_open_transaction(kafka: &Kafka, id: &str) -> bool {
    kafka.has_open_transaction(id).unwrap()
}

fn time_out(kafka: &Kafka, id: &str) {
    wait_until("the transaction has timed out", || !has_open_transaction(kafka, id));
}

/// The broker needs a short `transactional.id.expiration.ms`.
/// The id has been through some epochs, and one that the coordinator does not know has epoch 0.
fn expire(kafka: &Kafka, id: &str) {
    assert_ne!(kafka.producer_epoch(id).unwrap(), 0);
    wait_until("the id has expired", || kafka.producer_epoch(id).unwrap() == 0);
}

/// The producer needs a short `metadata.max.idle.ms`.
fn forget_topics_until(_: &kuring::TransactionalProducer, is_done: impl Fn() -> bool) {
    wait_until("the topic is forgotten", is_done);
}
