//! The built-in serializers write what Java's do.

use std::fmt::Debug;
use std::str::FromStr;

use kuring::TypedRecord;
use kuring::serializer::*;
use serde_json::Value;
use uuid::Uuid;

use crate::support::*;

fn send<T: ?Sized + 'static>(topic: &Topic, serializer: impl Serializer<T>, value: &T) {
    topic.typed(VoidSerializer, serializer).send(TypedRecord::new(value)).unwrap();
}

fn parse<T: FromStr<Err: Debug>>(value: &Value) -> T {
    value.as_str().unwrap().parse().unwrap()
}

fn bytes(value: &Value) -> Vec<u8> {
    hex::decode(value.as_str().unwrap()).unwrap()
}

/// Sends the list through `new` if it has no null, and otherwise through `nullable`.
fn send_list<I: std::borrow::Borrow<T> + 'static, T: ?Sized>(
    topic: &Topic,
    item: impl Serializer<T>,
    list: &Value,
    parse: fn(&Value) -> I,
) {
    let items = list.as_array().unwrap().iter().map(|item| (!item.is_null()).then(|| parse(item)));
    match items.clone().collect::<Option<Vec<I>>>() {
        Some(items) => send(topic, ListSerializer::new(item), &items[..]),
        None => send(topic, ListSerializer::nullable(item), &items.collect::<Vec<_>>()[..]),
    }
}

fn send_golden(topic: &Topic, kind: &str, value: &Value) {
    match kind {
        "string" => send(topic, StringSerializer, value.as_str().unwrap()),
        "bytes" => send(topic, BytesSerializer, &bytes(value)[..]),
        "void" => send(topic, VoidSerializer, &()),
        "bool" => send(topic, BooleanSerializer, &parse(value)),
        "i16" => send(topic, ShortSerializer, &parse(value)),
        "i32" => send(topic, IntegerSerializer, &parse(value)),
        "i64" => send(topic, LongSerializer, &parse(value)),
        "f32" => send(topic, FloatSerializer, &parse(value)),
        "f64" => send(topic, DoubleSerializer, &parse(value)),
        "uuid" => send(topic, UuidSerializer, &parse(value)),
        "f32 bits" => {
            send(topic, FloatSerializer, &f32::from_be_bytes(bytes(value).try_into().unwrap()));
        }
        "f64 bits" => {
            send(topic, DoubleSerializer, &f64::from_be_bytes(bytes(value).try_into().unwrap()));
        }
        "list of string" => send_list(topic, StringSerializer, value, parse::<String>),
        "list of bytes" => send_list(topic, BytesSerializer, value, bytes),
        "list of bool" => send_list(topic, BooleanSerializer, value, parse::<bool>),
        "list of i16" => send_list(topic, ShortSerializer, value, parse::<i16>),
        "list of i32" => send_list(topic, IntegerSerializer, value, parse::<i32>),
        "list of i64" => send_list(topic, LongSerializer, value, parse::<i64>),
        "list of f32" => send_list(topic, FloatSerializer, value, parse::<f32>),
        "list of f64" => send_list(topic, DoubleSerializer, value, parse::<f64>),
        "list of uuid" => send_list(topic, UuidSerializer, value, parse::<Uuid>),
        _ => panic!("no serializer for {kind}"),
    }
}

#[test]
fn every_golden_value_has_javas_bytes() {
    let lines = include_str!("../../../../golden/serializers.jsonl").lines();
    let cases: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
    let rig = super::rig();
    let (producer, topic) = rig.start(&[]);
    for case in &cases {
        send_golden(&topic, case["type"].as_str().unwrap(), &case["value"]);
    }
    producer.close(PATIENCE).unwrap();

    let log = rig.read();
    assert!(log.len() == cases.len() && log.len() > 30);
    for (stored, case) in log.iter().zip(&cases) {
        assert_eq!(stored.value().map(hex::encode).as_deref(), case["bytes"].as_str(), "{case}");
    }
}

#[test]
fn an_item_that_is_written_as_null_does_not_make_its_list_null() {
    let rig = super::rig();
    let (producer, topic) = rig.start(&[]);
    send(&topic, ListSerializer::new(ListSerializer::new(VoidSerializer)), &[[()]; 1][..]);
    producer.close(PATIENCE).unwrap();

    let value = rig.read()[0].value().map(hex::encode);
    assert_eq!(value.unwrap(), ["0100000001", "00000009", "0100000001", "ffffffff"].concat());
}
