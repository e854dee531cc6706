//! The service on real Kafka with one broker, which it stops.

mod service;

use kuring_testkit::internal::RealKafka as Kafka;

/// They are one test, because the second must not stop the broker under the first.
#[test]
fn it_serves_through_a_missing_topic_and_through_starting_in_an_outage() {
    let cluster = Kafka::attach(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/kafka.sh"));
    let cluster = cluster.unwrap();
    assert_eq!(cluster.broker_count(), 1, "start the cluster with `scripts/kafka.sh up 1`");
    service::serves_others_while_one_tenants_topic_is_missing(&cluster);
    service::starts_in_an_outage_and_finishes_its_requests_after_sigterm(&cluster);
}
