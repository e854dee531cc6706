//! What a transactional producer needs of its settings and of its cluster.

use std::time::Duration;

use kuring::Producer;
use kuring_testkit::{Cluster, KafkaVersion};

use super::case::*;
use crate::support::*;

#[test]
fn settings_that_rule_out_transactions_are_refused() {
    let cluster = super::cluster();
    let builder = || Producer::builder(cluster.bootstrap());
    let refused =
        |result: Result<(), Error>, phrase| assert_fails(result, ErrorKind::Config, None, phrase);
    refused(builder().build_transactional().map(drop), "transactional.id is required");
    refused(builder().transactional_id("a").build().map(drop), "build_transactional()");
    refused(builder().transactional_id("a").build_polled().map(drop), "build_transactional()");
    let zero = builder().transactional_id("a").transaction_timeout(Duration::ZERO);
    refused(zero.build_transactional().map(drop), "transaction.timeout.ms");
    for (key, value, phrase) in [
        ("transactional.id", "", "transactional.id is required"),
        ("acks", "1", "needs idempotence"),
        ("retries", "0", "needs idempotence"),
        ("enable.idempotence", "false", "needs idempotence"),
    ] {
        refused(
            builder().transactional_id("a").set(key, value).build_transactional().map(drop),
            phrase,
        );
    }
}

#[test]
fn a_broker_older_than_2_5_is_named_as_the_obstacle() {
    let cluster = Cluster::builder().version(KafkaVersion::V2_1).start().unwrap();
    let producer =
        Producer::builder(cluster.bootstrap()).transactional_id("a").build_transactional();
    assert_fails(
        producer.unwrap().init(),
        ErrorKind::Broker,
        Recovery::Fatal,
        "older than Kafka 2.5",
    );
}

#[test]
fn another_cluster_at_the_same_address_is_fatal() {
    each(|case| {
        let (producer, topic) = case.start(&[("metadata.max.age.ms", "10")]);
        let transaction = begin_with(&producer, &topic, 0);
        case.cluster.set_cluster_id("another").unwrap();
        wait_until("it has noticed", || producer.status().state() == kuring::State::Fatal);
        assert_fails(transaction.commit(), ErrorKind::Broker, Recovery::Fatal, "id has changed");
    });
}
