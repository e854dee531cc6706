//! Services that are not Kafka, and only speak its protocol.

use std::time::Duration;

use kuring_testkit::{Cluster, Fault, Quirk, RequestKind};

use crate::support::*;

fn service(driver: Driver, quirk: Quirk) -> Rig {
    Rig::on(
        Cluster::builder().brokers(2).quirk(quirk).start().unwrap(),
        driver,
        TopicConfig::new(2),
    )
}

#[apply(over_both_drivers)]
fn one_that_closes_at_a_new_version_of_api_versions(driver: Driver) {
    let rig = service(driver, Quirk::ClosesAtNewApiVersions);
    let (_producer, topic) = rig.start(&[]);
    let mut reported = all_written(send_around(&topic, 2, 0..10));
    let closed = rig.cluster.stats().bad_requests();
    assert!(closed > 0, "the newest version was never tried");

    rig.cluster.drop_connections();
    reported.extend(all_written(send_around(&topic, 2, 10..20)));
    rig.assert_log_is_as(&reported);
    let again = rig.cluster.stats().bad_requests() - closed;
    assert!(again <= 2, "only the bootstrap entries may have had to learn: {again}");

    let producer = rig.builder(&[]).transactional_id("old").build_transactional().unwrap();
    let (topic, transaction) = (producer.topic(&rig.topic).unwrap(), producer.begin().unwrap());
    transaction.send(&topic, Record::new("")).unwrap();
    transaction.commit().unwrap();
    assert_eq!(rig.read().len(), 21);
}

#[test]
fn one_reset_by_chance_does_not_hide_the_newer_transaction_protocol() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let address = rig.cluster.bootstrap();
    rig.inject(Fault::disconnect().on(RequestKind::ApiVersions));
    let producer = Driver::POLL.builder(&address, &[]).transactional_id("new");
    let producer = producer.build_transactional().unwrap();
    let (topic, transaction) = (producer.topic(&rig.topic).unwrap(), producer.begin().unwrap());
    transaction.send(&topic, Record::new("")).unwrap();
    transaction.commit().unwrap();
    let stats = rig.cluster.stats();
    assert_eq!((stats.commits(), stats.requests(1, RequestKind::AddPartitionsToTxn)), (1, 0));
}

#[apply(over_both_drivers)]
fn one_with_new_produce_versions_and_no_topic_ids(driver: Driver) {
    let rig = service(driver, Quirk::NoTopicIds);
    let (_producer, topic) = rig.start(&[]);
    rig.assert_log_is_as(&all_written(send_around(&topic, 2, 0..100)));
    assert_eq!(rig.cluster.stats().last_produce_version(), Some(12));
}

#[apply(over_both_drivers)]
fn one_that_answers_without_acks(driver: Driver) {
    let logs = Logs::capture();
    let rig = service(driver, Quirk::AnswersWithoutAcks);
    let settings = [("acks", "0"), ("batch.size", "1000"), ("metadata.max.age.ms", "1")];
    let (producer, topic) = rig.start(&settings);
    for round in 0..20 {
        all_written(
            (round * 500..(round + 1) * 500).map(|n| send_to(&topic, 0, n)).collect::<Vec<_>>(),
        );
    }
    assert!(producer.metrics().brokers.iter().all(|broker| broker.connections == 1));
    producer.close(PATIENCE).unwrap();
    wait_until("the broker has read all", || rig.cluster.stats().records() == 10_000);
    rig.assert_log(0..10_000);
    assert_eq!(logs.warnings(), [""; 0]);
}

#[apply(over_both_drivers)]
fn one_that_forgets_idle_connections(driver: Driver) {
    let limit = Duration::from_millis(1000);
    let rig = service(driver, Quirk::ForgetsIdleConnections(limit));
    let (prepared, topic) = rig.start(&[("connections.max.idle.ms", "100")]);
    let (unprepared, other) = rig.start(&[("request.timeout.ms", "1000")]);
    let mut reported = all_written([send_to(&topic, 0, 0), send_to(&other, 1, 1)]);
    std::thread::sleep(limit + MOMENT);
    reported.extend(all_written([send_to(&topic, 0, 2), send_to(&other, 1, 3)]));
    rig.assert_log_is_as(&reported);
    assert_eq!(prepared.metrics().traffic.records_retried, 0);
    assert!(unprepared.metrics().traffic.records_retried > 0);
}

/// The embedded cluster is one: it refuses a batch whose maximum is not the true one.
#[test]
fn one_that_needs_the_maximum_timestamp() {
    for codec in ["none", "snappy"] {
        let rig = Rig::on_one_broker(Driver::io_uring(), 1);
        let (producer, topic) = rig.start(&[LINGER_FOR_EVER, ("compression.type", codec)]);
        for timestamp in [5000, 9000, 1000] {
            topic.send(Record::new(&[0; 100]).timestamp(timestamp)).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
        let stats = rig.cluster.stats();
        assert_eq!((stats.records(), stats.batches(), stats.last_refusal()), (3, 1, None));
    }
}

#[apply(over_both_drivers)]
fn one_that_is_far_away_gets_large_batches(driver: Driver) {
    let cluster = Cluster::builder().count_only(true).start().unwrap();
    let rig = Rig::on(cluster, driver, TopicConfig::new(1));
    let (producer, topic) = rig.start(&[]);
    rig.inject(Fault::delay(Duration::from_millis(400)).times(usize::MAX));
    for _ in 0..20_000 {
        topic.send(Record::new(&[0; 1000])).unwrap();
    }
    producer.close(PATIENCE).unwrap();
    let stats = rig.cluster.stats();
    assert_eq!(stats.records(), 20_000);
    // In batches of Java's 16 KiB these 20 MB would be 1,250 requests, and 100 s.
    assert!(stats.produce_requests() <= 100, "{} requests", stats.produce_requests());
}
