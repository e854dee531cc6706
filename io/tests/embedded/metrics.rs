//! `metrics()` against the cluster's own counts.

use std::thread;

use kuring::serializer::{BoxError, Output, Serializer, StringSerializer};
use kuring::{BrokerMetrics, Metric, Producer, Traffic, TypedRecord};
use kuring_testkit::{Fault, RequestKind, Stats};

use crate::staging::*;
use crate::support::*;

fn outcomes(traffic: &Traffic) -> [u64; 3] {
    [traffic.records_written, traffic.records_not_written, traffic.records_unknown]
}

#[test]
fn topics_and_brokers_agree_exactly_with_the_cluster() {
    for (codec, threads) in [("none", "0"), ("gzip", "0"), ("lz4", "2")] {
        let rig = Rig::new(Driver::POLL, 3);
        rig.cluster.create_topic("other", 2).unwrap();
        let (producer, topic) =
            rig.start(&[("compression.type", codec), ("compression.threads", threads)]);
        let other = producer.topic("other").unwrap();
        other.ready(PATIENCE).unwrap();
        let (stats_before, before) = (rig.cluster.stats(), producer.metrics());
        for _ in 0..10 {
            send_around(&topic, 3, 0..3000);
            send_around(&other, 2, 0..70);
            producer.flush(PATIENCE).unwrap();
        }
        producer.close(PATIENCE).unwrap();

        let (stats, metrics) = (rig.cluster.stats(), producer.metrics());
        let all = &metrics.traffic;
        assert_eq!((outcomes(all), all.records_retried), ([30_700, 0, 0], 0));
        assert_eq!((all.batches_sent, all.sent_bytes), (stats.batches(), stats.batch_bytes()));
        assert!(all.uncompressed_bytes > stats.value_bytes());
        assert_eq!(all.uncompressed_bytes == all.sent_bytes, codec == "none");
        assert_eq!([all.queue_time.count(), all.delivery_latency.count()], [stats.batches(); 2]);

        assert!(metrics.topics.iter().map(|topic| &*topic.name).eq(["other", &rig.topic]));
        for (topic, (partitions, records)) in metrics.topics.iter().zip([(2, 700), (3, 30_000)]) {
            let batches =
                (0..partitions).flat_map(|p| rig.cluster.batches(&topic.name, p).unwrap());
            let sizes: Vec<u64> = batches.map(|batch| batch.size() as u64).collect();
            let Traffic { records_written, batches_sent, sent_bytes, .. } = topic.traffic;
            let expected = (records, sizes.len() as u64, sizes.iter().sum());
            assert_eq!((records_written, batches_sent, sent_bytes), expected);
        }

        let mut sent_bytes = 0;
        for (before, after) in before.brokers.iter().zip(&metrics.brokers) {
            let produced = |stats: &Stats| stats.requests(after.id, RequestKind::Produce);
            assert_eq!(
                after.requests - before.requests,
                produced(&stats) - produced(&stats_before)
            );
            assert_eq!((after.request_latency.count(), after.connections), (after.requests, 1));
            assert!(after.received_bytes > before.received_bytes);
            sent_bytes += after.sent_bytes - before.sent_bytes;
        }
        let framing = sent_bytes - stats.batch_bytes();
        assert!((30..150).contains(&(framing / stats.produce_requests())), "{framing}");
    }
}

#[test]
fn retries_failures_splits_and_broken_connections_are_counted() {
    let rig = Rig::with_topic(Driver::POLL, TopicConfig::new(1).set("max.message.bytes", 1000));
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER, QUICK_RETRIES, ("retries", "2")]);
    let send = |count| {
        send_around(&topic, 1, 0..count);
        let _ = producer.flush(PATIENCE);
        let metrics = producer.metrics();
        assert_eq!(outcomes(&metrics.traffic), outcomes(&metrics.topics[0].traffic));
        (outcomes(&metrics.traffic), metrics.traffic.records_retried)
    };
    rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).times(2));
    assert_eq!(send(5), ([5, 0, 0], 10));
    rig.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    assert_eq!(send(4), ([5, 4, 0], 10));
    rig.inject(Fault::disconnect().times(3));
    assert_eq!(send(3), ([5, 4, 3], 16));
    assert_eq!(send(12).0, [17, 4, 3]);

    let metrics = producer.metrics();
    assert_eq!(metrics.traffic.batches_sent, rig.cluster.stats().produce_requests());
    assert_eq!(metrics.traffic.batch_splits + 2, rig.cluster.stats().batches());
    let BrokerMetrics { connected, connections, connection_failures, .. } = metrics.brokers[0];
    assert_eq!((connected, connections, connection_failures), (true, 4, 3));
}

#[test]
fn the_gauges_show_a_full_slab_and_its_relief() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (producer, topic) = rig.start(&[SMALL_SLAB]);
    let idle = producer.metrics();
    assert_eq!((idle.buffer_bytes, idle.buffer_used_bytes), (262_144, 0));
    assert_eq!((idle.buffer_exhaustions, idle.waiting_sends), (0, 0));

    rig.cluster.hold_answers(1).unwrap();
    let held = (fill(&topic, 0, 0).len() * FILLER_LEN) as u64;
    thread::scope(|scope| {
        scope.spawn(|| topic.send(Record::new(&numbered(0, 100_000))).unwrap());
        wait_until("the send waits", || {
            let metrics = producer.metrics();
            metrics.waiting_sends == 1 && metrics.brokers[0].requests_in_flight == 1
        });
        let full = producer.metrics();
        rig.cluster.release_answers(1).unwrap();
        assert!((held..=full.buffer_bytes).contains(&full.buffer_used_bytes), "{full:?}");
        assert!(full.buffer_exhaustions > 0);
    });
    producer.flush(PATIENCE).unwrap();
    wait_until("all is given back", || {
        let metrics = producer.metrics();
        metrics.buffer_used_bytes + metrics.waiting_sends + metrics.brokers[0].requests_in_flight
            == 0
    });
}

/// The kinds that have refusals, in the order of the page.
fn refusals(producer: &Producer) -> Vec<(String, f64)> {
    let metric = Metric::all().iter().find(|it| it.name() == "kuring_sends_refused_total").unwrap();
    let metrics = producer.metrics();
    let samples = metric.samples(&metrics).into_iter().filter(|it| it.value() > 0.0);
    samples.map(|it| (it.label().unwrap().1.to_owned(), it.value())).collect()
}

#[test]
fn each_verb_counts_its_refusal_once_under_its_cause() {
    struct Broken;
    impl Serializer<str> for Broken {
        fn serialize(&self, _: &str, _: &mut Output<'_>) -> Result<(), BoxError> {
            Err("broken".into())
        }
    }
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (producer, topic) = rig.start(&[("max.request.size", "1000")]);
    outcome(send_to(&topic, 0, 0)).unwrap();
    rig.fail_records(&topic, 1..2);
    assert_eq!(refusals(&producer), []);

    let large = "x".repeat(2000);
    let typed = topic.typed::<str, str>(Broken, StringSerializer);
    topic.send(Record::new(&large)).unwrap_err();
    topic.try_send(Record::new(&large)).unwrap_err();
    pollster::block_on(topic.send_async(Record::new(&large))).unwrap_err();
    producer.send(&rig.topic, Record::new(&large)).unwrap_err();
    typed.send(TypedRecord::new(&*large)).unwrap_err();
    typed.try_send(TypedRecord::new(&*large)).unwrap_err();
    typed.send(TypedRecord::new("").key("")).unwrap_err();
    pollster::block_on(typed.send_async(TypedRecord::new("").key(""))).unwrap_err();
    producer.send("no spaces", Record::new("")).unwrap_err();
    producer.topic("not a send").unwrap_err();
    topic.send(Record::new("").partition(7)).unwrap_err();
    producer.close(PATIENCE).unwrap_err();
    topic.send(Record::new("")).unwrap_err();

    let expected = [
        ("invalid_topic", 1.0),
        ("record_too_large", 6.0),
        ("serialization", 2.0),
        ("unknown_partition", 1.0),
        ("closed", 1.0),
    ];
    assert_eq!(refusals(&producer), expected.map(|(cause, count)| (cause.to_owned(), count)));
    assert_eq!(producer.metrics().sends_refused(ErrorKind::RecordTooLarge), 6);
}

#[test]
fn a_send_that_waits_counts_only_if_it_gives_up() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (patient, topic) = rig.start(&[SMALL_SLAB]);
    let (hasty, hasty_topic) = rig.start(&[SMALL_SLAB, ("max.block.ms", "50")]);
    let full = |producer: &Producer| producer.metrics().sends_refused(ErrorKind::Full);
    rig.cluster.hold_answers(1).unwrap();
    _ = (fill(&topic, 0, 0), fill(&hasty_topic, 0, 0));
    assert_eq!((full(&patient), full(&hasty)), (3, 3), "filling ends with a refusal three times");

    let value = numbered(0, 100_000);
    hasty_topic.send(Record::new(&value)).unwrap_err();
    thread::scope(|scope| {
        scope.spawn(|| topic.send(Record::new(&value)).unwrap());
        wait_until("the send waits", || patient.metrics().waiting_sends == 1);
        rig.cluster.release_answers(1).unwrap();
    });
    assert_eq!((full(&patient), full(&hasty)), (3, 4));
}

#[test]
fn a_transaction_counts_the_sends_that_it_refuses() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let producer = rig.builder(&[]).transactional_id("counted").build_transactional().unwrap();
    let (topic, transaction) = (producer.topic(&rig.topic).unwrap(), producer.begin().unwrap());
    transaction.send(&topic, Record::new("").timestamp(-1)).unwrap_err();
    let late = transaction.send(&topic, Record::new("")).unwrap_err();
    assert!(!late.is_retriable());
    let refused = [ErrorKind::InvalidRecord, late.kind()];
    assert_eq!(refused.map(|kind| producer.metrics().sends_refused(kind)), [1, 1]);
}

#[test]
fn records_are_pending_in_open_batches_in_queues_and_in_flight() {
    let rig = Rig::on_one_broker(Driver::POLL, 2);
    rig.cluster.create_topic("other", 1).unwrap();
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER, ("batch.size", "1000")]);
    let other = producer.topic("other").unwrap();
    let pending = || {
        let metrics = producer.metrics();
        let of_topic = |index: usize| metrics.topics[index].traffic.records_pending;
        [metrics.traffic.records_pending, of_topic(0), of_topic(1)]
    };
    assert_eq!(pending(), [0, 0, 0]);
    for count in 1..=3 {
        send_to(&other, 0, 0);
        assert_eq!(pending(), [count, count, 0], "the sender has not been told of these");
    }

    rig.cluster.hold_answers(1).unwrap();
    send_around(&topic, 2, 0..1000);
    rig.wait_for_in_flight(1, 1);
    assert_eq!(undelivered(&producer.flush(MOMENT).unwrap_err()), (0, 0, 1003));
    wait_until("all are counted", || pending() == [1003, 3, 1000]);
    let purged = producer.purge(PATIENCE).unwrap();
    assert_eq!((purged > 0, pending()[0]), (true, 1003 - purged));
    rig.cluster.release_answers(1).unwrap();
    producer.flush(PATIENCE).unwrap_err();
    assert_eq!(pending(), [0, 0, 0]);
}
