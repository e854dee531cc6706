//! `metrics()` against the cluster's own counts, and its Prometheus text.

use std::thread;

use kuring::{BrokerMetrics, Traffic};
use kuring_testkit::{Fault, RequestKind, Stats};
use openmetrics_parser::PrometheusValue;
use openmetrics_parser::prometheus::parse_prometheus;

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

#[test]
fn the_prometheus_text_parses_to_the_same_figures_whatever_the_client_id() {
    const CLIENT_ID: &str = "a\"} 1\nkuring_forged{x=\"\\n\\ é,#{\t\\";
    let rig = Rig::new(Driver::POLL, 3);
    let (producer, topic) = rig.start(&[("client.id", CLIENT_ID)]);
    send_around(&topic, 3, 0..100);
    producer.close(PATIENCE).unwrap();
    assert_eq!(rig.cluster.stats().last_client_id(), Some(CLIENT_ID));
    let metrics = producer.metrics();
    let page = parse_prometheus(&metrics.to_prometheus()).unwrap();

    assert_eq!(page.families.len(), 5 + 10 + 10 + 9);
    for sample in page.families.values().flat_map(|family| family.iter_samples()) {
        // The parser leaves escapes as they are, and JSON's include Prometheus's.
        let labels = sample.get_labelset().unwrap();
        let escaped = labels.get_label_value("client_id").unwrap().replace('\t', "\\t");
        assert_eq!(serde_json::from_str::<String>(&format!("\"{escaped}\"")).unwrap(), CLIENT_ID);
    }
    let figures = |name: &str, label: &str| -> Vec<(String, f64)> {
        let figure = |sample: &openmetrics_parser::Sample<PrometheusValue>| {
            let value = match &sample.value {
                PrometheusValue::Counter(counter) => counter.value.as_f64(),
                PrometheusValue::Gauge(gauge) => gauge.as_f64(),
                PrometheusValue::Histogram(histogram) => histogram.count.unwrap() as f64,
                other => panic!("{other:?}"),
            };
            let labels = sample.get_labelset().unwrap();
            (labels.get_label_value(label).unwrap_or_default().to_owned(), value)
        };
        page.families[name].iter_samples().map(figure).collect()
    };
    assert_eq!(figures("kuring_records_written_total", "topic"), [(String::new(), 100.0)]);
    assert_eq!(figures("kuring_buffer_bytes", "topic"), [(String::new(), 33_554_432.0)]);
    assert_eq!(figures("kuring_topic_records_written_total", "topic"), [(rig.topic, 100.0)]);
    let requests = metrics.brokers.iter().map(|b| (b.id.to_string(), b.requests as f64));
    assert_eq!(
        figures("kuring_broker_request_latency_seconds", "broker"),
        Vec::from_iter(requests)
    );
}

#[test]
fn the_prometheus_text_parses_before_any_broker_has_answered() {
    let dead = DeadPort::new();
    let producer = Driver::POLL.producer(&dead.address(), &[]);
    let page = parse_prometheus(&producer.metrics().to_prometheus()).unwrap();
    assert_eq!(page.families.len(), 5 + 10);
}
