//! Confluent's Python deserializers read Avro and Protobuf back from real Kafka. The Schema Registry
//! is a mock. `.ci/full registry` installs them, and names their Python in `KURING_TEST_PYTHON`.

#[path = "registry/mock.rs"]
mod mock;
mod support;
#[path = "../examples/typed_events/main.rs"]
mod typed_events;

use std::env;
use std::process::{Command, Output};

use kuring::serializer::{AvroSerializer, ProtobufSerializer};
use kuring::{TypedRecord, TypedTopic};
use serde_json::{Value, json};

use self::mock::MockRegistry;
use self::support::real::{Kafka, cluster};
use self::support::*;

#[track_caller]
fn said(output: Output) -> String {
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{said}{}", String::from_utf8_lossy(&output.stderr));
    said
}

/// The key and the value of each record of these topics.
fn read_back(cluster: &Kafka, mock: &MockRegistry, topics: &[&str]) -> Vec<Value> {
    let python = env::var("KURING_TEST_PYTHON").expect("run this with `.ci/full registry`");
    let mut command = Command::new(python);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/registry/read_back.py"));
    let said = said(command.args([cluster.bootstrap(), mock.url()]).args(topics).output().unwrap());
    said.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_example_writes_its_good_events_and_skips_the_bad_one() {
    // The example reads its environment, so this test starts itself again to run it.
    if env::var_os("KURING_TEST_IS_EXAMPLE").is_some() {
        return typed_events::main().unwrap();
    }
    let (cluster, mock) = (cluster(), MockRegistry::start());
    let prefix = format!("example-{}-", unix_millis());
    let topics = ["orders", "clicks"].map(|name| format!("{prefix}{name}"));
    topics.iter().for_each(|topic| cluster.create_topic(topic, 1).unwrap());
    let example = Command::new(env::current_exe().unwrap())
        .args(["--exact", "--nocapture", std::thread::current().name().unwrap()])
        .env("KURING_TEST_IS_EXAMPLE", "1")
        .env("KAFKA_BOOTSTRAP_SERVERS", cluster.bootstrap())
        .env("SCHEMA_REGISTRY_URL", mock.url())
        .env("TOPIC_PREFIX", prefix)
        .output();
    let said = said(example.unwrap());
    assert!(said.contains("skipped order-8"), "{said}");

    assert_eq!(
        read_back(&cluster, &mock, &[&topics[0], &topics[1]]),
        [
            json!(["order-7", {"item": "th\u{e9}", "cents": 450, "status": "PLACED", "coupon": null}]),
            json!(["order-7", {"item": "th\u{e9}", "cents": 405, "status": "PAID", "coupon": "TEN"}]),
            json!(["order-7", null]),
            json!(["visitor-1", {"shop.Click": {"page": "/tea", "position": 3}}]),
        ]
    );
}

#[test]
fn keys_bare_bytes_and_first_and_nested_messages_are_read_back() {
    struct Bytes(Vec<u8>);

    impl serde::Serialize for Bytes {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_bytes(&self.0)
        }
    }

    #[derive(prost::Message)]
    struct Count {
        #[prost(uint32, tag = "1")]
        n: u32,
    }

    let (rig, mock) = (Rig::new(Driver::POLL, 1), MockRegistry::start());
    let (producer, topic) = rig.start(&[]);
    let avro = |schema| AvroSerializer::new(&mock.client(), schema).unwrap();
    let blobs: TypedTopic<str, Bytes> = topic.typed(avro(r#""string""#), avro(r#""bytes""#));
    blobs.send(TypedRecord::new(&Bytes(vec![200; 70])).key("k")).unwrap();

    let schema = r#"syntax = "proto3"; package p;
        message A { uint32 n = 1; }
        message B { message C {} message D { uint32 n = 1; } }"#;
    let protobuf = |name| ProtobufSerializer::new(&mock.client(), schema, name);
    let counts: TypedTopic<Count, Count> = topic.typed(protobuf("p.A"), protobuf("p.B.D"));
    counts.send(TypedRecord::new(&Count { n: 2 }).key(&Count { n: 1 })).unwrap();
    producer.close(PATIENCE).unwrap();

    assert_eq!(
        read_back(&rig.cluster, &mock, &[&rig.topic]),
        [json!(["k", vec![200; 70]]), json!([{"p.A": {"n": 1}}, {"p.B.D": {"n": 2}}])]
    );
}
