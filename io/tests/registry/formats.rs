//! The bytes that are written, and the schemas and subjects that they are written with.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use kuring::serializer::{AvroSerializer, ProtobufSerializer, Serializer, StringSerializer};
use kuring::{TypedRecord, TypedTopic};
use serde_json::json;

use crate::allocator::{HeapUse, heap_use_of};
use crate::support::*;
use crate::{Case, longs, number};

const POINT: &str = r#"{"type": "record", "name": "Point", "namespace": "geo", "fields": [{"name": "x", "type": "int"}]}"#;
const PROTO: &str = r#"syntax = "proto3"; package p;
    message A { uint32 x = 1; }
    message B { map<string, string> tags = 1; message C { uint32 x = 1; } }"#;

#[derive(serde::Serialize)]
struct Point {
    x: i32,
}

#[derive(prost::Message)]
struct Message {
    #[prost(uint32, tag = "1")]
    x: u32,
}

/// The value that reaches the log.
fn written<V: 'static>(
    case: &Case,
    serializer: impl Serializer<V>,
    value: &V,
) -> Result<Vec<u8>, Error> {
    let topic: TypedTopic<str, V> = case.topic.typed(StringSerializer, serializer);
    outcome(topic.send(TypedRecord::new(value))?.unwrap())?;
    Ok(case.rig.read().last().unwrap().value().unwrap().to_vec())
}

#[test]
fn a_bad_record_is_told_from_a_bad_schema() {
    let case = Case::start(&[]);
    let saved_on_windows = format!("\u{feff}{}\r\n", POINT.replace(", ", ",\r\n"));
    let avro = AvroSerializer::new(&case.mock.client(), saved_on_windows).unwrap();
    assert_eq!(written(&case, avro.clone(), &Point { x: -2 }).unwrap(), [0, 1, 2, 3, 4, 3]);
    let error = written(&case, avro, &"text").unwrap_err();
    assert_error(&error, ErrorKind::Serialization, &["the value serializer failed"]);
    assert_eq!(case.mock.state().requests.len(), 1);

    for schema in ["", "{", r#""geo.Point""#, &"[".repeat(100_000)] {
        let error = AvroSerializer::new(&case.mock.client(), schema).unwrap_err();
        assert_error(&error, ErrorKind::Config, &["Avro schema is invalid"]);
    }
}

#[test]
fn protobuf_says_which_message_of_the_schema_it_is() {
    let case = Case::start(&[]);
    let write = |name| {
        written(&case, ProtobufSerializer::new(&case.mock.client(), PROTO, name), &Message { x: 7 })
    };
    assert_eq!(write("p.A").unwrap(), [0, 1, 2, 3, 4, 0, 8, 7]);
    assert_eq!(write(".p.B.C").unwrap(), [0, 1, 2, 3, 4, 4, 2, 0, 8, 7]);
    assert_error(&write("A").unwrap_err(), ErrorKind::SchemaRegistry, &["could not find name A"]);

    let latest = ProtobufSerializer::latest(&case.mock.client(), "p.A");
    assert_eq!(written(&case, latest, &Message { x: 7 }).unwrap(), [0, 1, 2, 3, 4, 0, 8, 7]);
    let error = written(&case, AvroSerializer::latest(&case.mock.client()), &1).unwrap_err();
    assert_error(&error, ErrorKind::SchemaRegistry, &["Protobuf, and not Avro"]);
}

#[test]
fn the_latest_schema_is_used_with_its_references_and_nothing_is_registered() {
    #[derive(serde::Serialize)]
    struct Line {
        from: Point,
        to: Point,
    }

    let case = Case::start(&[]);
    let latest = || AvroSerializer::latest(&case.mock.client());
    let error = written(&case, latest(), &1).unwrap_err();
    assert_error(&error, ErrorKind::SchemaRegistry, &["404", "has been registered"]);

    let subject = format!("{}-value", case.rig.topic);
    let fields = [("from", "geo.Point"), ("to", "geo.Point")]
        .map(|(name, of)| json!({"name": name, "type": of}));
    let line = json!({"type": "record", "name": "Line", "fields": fields}).to_string();
    let refer_to = |subject| json!([{"name": "geo.Point", "subject": subject, "version": 1}]);
    case.mock.state().register("point", json!({"schema": POINT}));
    case.mock.state().register(&subject, json!({"schema": "\"long\""}));
    case.mock.state().register(&subject, json!({"schema": line, "references": refer_to("point")}));
    let value = Line { from: Point { x: 1 }, to: Point { x: 2 } };
    assert_eq!(written(&case, latest(), &value).unwrap(), [0, 1, 2, 3, 6, 2, 4]);

    case.mock.state().register("loop", json!({"schema": line, "references": refer_to("loop")}));
    let error = written(&case, latest().subject(|_, _| "loop".into()), &value).unwrap_err();
    assert_error(&error, ErrorKind::SchemaRegistry, &["more than 32 deep"]);
    assert!(case.mock.state().requests.iter().all(|request| request.starts_with("GET ")));
}

#[test]
fn each_topic_has_a_subject_for_keys_and_one_for_values() {
    let case = Case::start(&[]);
    let avro = longs(&case.mock.client());
    for topic in ["a", "b", "a"] {
        let topic: TypedTopic<i64, i64> =
            case.producer.topic(topic).unwrap().typed(avro.clone(), avro.clone());
        topic.send(TypedRecord::tombstone().key(&1)).unwrap();
        topic.send(TypedRecord::new(&1)).unwrap();
    }
    let renamed = avro.subject(|topic, is_key| format!(":.ctx:{topic}/{is_key}?#"));
    case.producer.topic("a").unwrap().typed(StringSerializer, renamed).send(number(&1)).unwrap();
    let subjects = ["a-key", "a-value", "b-key", "b-value", ":.ctx:a%2Ffalse%3F%23"];
    assert_eq!(
        case.mock.state().requests,
        subjects.map(|name| format!("POST /subjects/{name}/versions"))
    );
}

#[test]
fn once_the_schema_is_known_a_send_needs_no_registry_and_allocates_nothing() {
    let case = Case::start(&[]);
    let protobuf = ProtobufSerializer::new(&case.mock.client(), PROTO, "p.A");
    let avro = AvroSerializer::new(&case.mock.client(), POINT).unwrap();
    let points: TypedTopic<Message, Point> = case.topic.typed(protobuf, avro);
    points.ready(PATIENCE).unwrap();
    case.mock.pause(true);
    let send = || {
        let record = TypedRecord::new(&Point { x: 1 }).key(&Message { x: 2 });
        let sent = pin!(points.send_async(record)).poll(&mut Context::from_waker(Waker::noop()));
        assert!(matches!(sent, Poll::Ready(Ok(Some(_)))));
    };
    send();
    assert_eq!(heap_use_of(|| (0..1000).for_each(|_| send())), HeapUse::default());
    assert_eq!((case.log().len(), case.mock.state().requests.len()), (1001, 2));
}
