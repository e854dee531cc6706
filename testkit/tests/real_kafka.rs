//! Holds real Kafka to the answers that the embedded cluster gives, and tests `RealKafka`.
//! It runs on a cluster of any size.

mod support;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use kuring_testkit::internal::{Client, RealKafka};
use kuring_testkit::{Cluster, Record, TopicConfig};
use support::batch::{as_json, golden, golden_in, plain};
use support::*;

fn leader_of(kafka: &RealKafka, topic: &str, partition: i32) -> Client {
    connect(&kafka.bootstrap(), kafka.leader(topic, partition).unwrap().unwrap())
}

fn all_but_headers(record: &Record) -> impl PartialEq {
    (record.partition(), record.offset(), record.timestamp(), record.key(), record.value())
}

fn create(name: &str, config: &TopicConfig) -> (RealKafka, String) {
    let (kafka, topic) = (RealKafka::attach(SCRIPT).unwrap(), fresh(name));
    kafka.create_topic_with(&topic, config).unwrap();
    (kafka, topic)
}

#[test]
fn answers_as_the_embedded_cluster_does() {
    let broken = rules::ALL.into_iter().filter(|(name, settings, rule)| {
        let (kafka, topic) = create(name, &topic_config(1, settings));
        catch_unwind(AssertUnwindSafe(|| rule(&mut leader_of(&kafka, &topic, 0), &topic))).is_err()
    });
    assert_eq!(broken.map(|(name, ..)| name).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn lets_sloppy_batches_pass() {
    let (kafka, topic) = create("sloppy", &TopicConfig::new(1));
    rules::assert_codes(&mut leader_of(&kafka, &topic, 0), &topic, &rules::sloppy_batches());
}

#[test]
fn both_clusters_give_back_the_same_records() {
    let config = topic_config(2, ANY_TIME);
    let (kafka, topic) = create("golden", &config);
    let embedded = Cluster::start(1).unwrap();
    embedded.create_topic_with(&topic, &config).unwrap();
    let mut clients = [leader_of(&kafka, &topic, 1), connect(&embedded.bootstrap(), 1)];

    let mut expected = Vec::new();
    for (batch, case) in golden() {
        if case["transactional"] == false {
            // The compressed ones share a sequence, and would pass for duplicates.
            let batch = case["codec"].as_str().filter(|&c| c != "none").map_or(batch, golden_in);
            let outcomes = clients.each_mut().map(|client| produce(client, &topic, 1, &batch));
            assert_eq!(outcomes, [(0, expected.len() as i64); 2]);
            expected.extend_from_slice(case["records"].as_array().unwrap());
        }
    }
    let records = kafka.records(&topic, 1).unwrap();
    assert_eq!(as_json(&records), serde_json::Value::from(expected));
    assert_eq!(records, embedded.records(&topic, 1).unwrap());

    let by_kcat = kafka.records_by_kcat(&topic).unwrap();
    assert!(by_kcat.iter().map(all_but_headers).eq(records.iter().map(all_but_headers)));
}

#[test]
fn reads_several_topics_with_one_consumer() {
    let (kafka, first) = create("first", &TopicConfig::new(3));
    let (_, empty) = create("empty", &TopicConfig::new(1).replicas(1));
    let (_, last) = create("last", &TopicConfig::new(1));
    let large = "x".repeat(200_000);
    let mut sent = [(&first, 0, "a"), (&first, 2, &large), (&last, 0, "c")].map(|(t, p, value)| {
        assert_eq!(produce(&mut leader_of(&kafka, t, p), t, p, &plain(&[value])), (0, 0));
        (t.clone(), p, value.as_bytes().to_vec())
    });

    let mut read = Vec::new();
    kafka
        .for_each_record_of(&[&first, &empty, &last], |topic, record| {
            read.push((topic.to_owned(), record.partition(), record.value().unwrap().to_vec()));
        })
        .unwrap();
    read.sort();
    sent.sort();
    assert!(read == sent);
}

#[test]
fn topics_grow_and_go() {
    let (kafka, topic) = create("changing", &TopicConfig::new(1));
    kafka.add_partitions(&topic, 2).unwrap();
    let mut client = leader_of(&kafka, &topic, 2);
    assert_eq!(produce(&mut client, &topic, 2, &plain(&["a"])), (0, 0));
    let old = describe(&mut client, &topic);
    assert_eq!(old.partitions.len(), 3);

    kafka.delete_topic(&topic).unwrap();
    assert_eq!(describe(&mut client, &topic).error_code, 3);
    assert_eq!(produce(&mut client, &topic, 2, &plain(&["a"])), (3, -1));
    kafka.create_topic(&topic, 1).unwrap();
    assert_ne!(describe(&mut client, &topic).topic_id, old.topic_id);
    assert_eq!(kafka.cluster_id().unwrap(), "kuringTestClusterId00A");
}

#[test]
fn every_broker_can_be_made_to_lead() {
    for config in [TopicConfig::new(1), TopicConfig::new(1).replicas(1)] {
        let (kafka, topic) = create("moving", &config);
        let count = kafka.replicas(&topic, 0).unwrap().len();
        for (offset, broker) in (0..).zip(1..=kafka.broker_count()) {
            kafka.move_leader(&topic, 0, broker).unwrap();
            let mut client = connect(&kafka.bootstrap(), broker);
            assert_eq!(produce(&mut client, &topic, 0, &plain(&["a"])), (0, offset));
            assert_eq!(kafka.replicas(&topic, 0).unwrap()[0], broker);
            assert_eq!(kafka.in_sync_replicas(&topic, 0).unwrap().len(), count);
        }
    }
}

#[test]
fn a_quota_throttles_its_client_until_it_is_lifted() {
    let (kafka, topic) = create("quota", &TopicConfig::new(1));
    let request = produce_request(&topic, &[(0, &plain(&[&"x".repeat(100_000)]))]);
    // A throttled connection is muted, so each request takes a new one.
    let throttle = |client_id: &str| {
        let mut client = leader_of(&kafka, &topic, 0).named(client_id);
        client.call(&request, PRODUCE).unwrap().throttle_time_ms
    };
    kafka.set_producer_quota(&topic, Some(5000)).unwrap();
    eventually(|| throttle(&topic) > 0);
    assert_eq!(throttle("another"), 0);
    kafka.set_producer_quota(&topic, None).unwrap();
    eventually(|| throttle(&topic) == 0);
}

#[test]
fn misuse_is_explained() {
    let (kafka, topic) = create("misuse", &TopicConfig::new(1));
    let errors = [
        (kafka.create_topic(&topic, 1), "already exists"),
        (kafka.create_topic_with("u", &TopicConfig::new(1).set("colour", "red")), "colour"),
        (kafka.leader(&topic, 1).map(drop), "has no partition 1"),
        (kafka.records(&topic, 1).map(drop), "there is no topic or partition"),
        (kafka.records_by_kcat("never-created").map(drop), "Unknown topic"),
        (kafka.delete_topic("never-created"), "cannot delete topic"),
        (kafka.add_partitions(&topic, 0), "cannot grow topic"),
        (kafka.move_leader(&topic, 1, 1), "has no partition 1"),
        (kafka.set_producer_quota(&topic, Some(0)), "cannot set the quota"),
        (kafka.stop_broker(0), "there is no broker 0"),
        (kafka.start_broker(1), "already running"),
        (RealKafka::attach("no/such/script").map(drop), "pass the path of scripts/kafka.sh"),
    ];
    for (result, text) in errors {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(text), "{message}");
    }

    let nowhere = concat!(env!("CARGO_TARGET_TMPDIR"), "/no-cluster");
    let output = Command::new(SCRIPT).arg("brokers").env("KAFKA_DIR", nowhere).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("kafka.sh up 3"));
}
