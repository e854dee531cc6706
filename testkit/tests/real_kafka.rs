//! Holds real Kafka to the answers that the embedded cluster gives, and tests `RealKafka`.
//! It runs on a cluster of any size.

mod support;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use kuring_testkit::internal::{Client, RealKafka};
use kuring_testkit::{Cluster, TopicConfig};
use support::batch::{as_json, golden, plain};
use support::*;

fn leader_of(kafka: &RealKafka, topic: &str, partition: i32) -> Client {
    connect(&kafka.bootstrap(), kafka.leader(topic, partition).unwrap().unwrap())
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
    // The golden batches have fixed timestamps, which may lie in the future.
    let config = TopicConfig::new(2).set("message.timestamp.after.max.ms", i64::MAX);
    let (kafka, topic) = create("golden", &config);
    let embedded = Cluster::start(1).unwrap();
    embedded.create_topic(&topic, 2).unwrap();
    let mut clients = [leader_of(&kafka, &topic, 1), connect(&embedded.bootstrap(), 1)];

    let mut expected = Vec::new();
    for (batch, case) in golden() {
        if case["codec"] == "none" && case["transactional"] == false {
            let outcomes = clients.each_mut().map(|client| produce(client, &topic, 1, &batch));
            assert_eq!(outcomes, [(0, expected.len() as i64); 2]);
            expected.extend_from_slice(case["records"].as_array().unwrap());
        }
    }
    let records = kafka.records(&topic, 1).unwrap();
    assert_eq!(as_json(&records), serde_json::Value::from(expected));
    assert_eq!(records, embedded.records(&topic, 1).unwrap());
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
fn misuse_is_explained() {
    let (kafka, topic) = create("misuse", &TopicConfig::new(1));
    let errors = [
        (kafka.create_topic(&topic, 1), "already exists"),
        (kafka.create_topic_with("u", &TopicConfig::new(1).set("colour", "red")), "colour"),
        (kafka.leader(&topic, 1).map(drop), "has no partition 1"),
        (kafka.records(&topic, 1).map(drop), "there is no topic or partition"),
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
