//! Avro and Protobuf on the embedded cluster, with a mock of the Schema Registry.

#[allow(dead_code, unsafe_code)]
#[path = "../hot_path/allocator.rs"]
mod allocator;
#[path = "../support/mod.rs"]
mod support;

mod access;
mod formats;
mod mock;
mod waiting;

use kuring::serializer::{AvroSerializer, SchemaRegistry, StringSerializer};
use kuring::{Producer, TypedRecord, TypedTopic};
use kuring_testkit::Cluster as Kafka;

use self::mock::MockRegistry;
use self::support::*;

fn cluster() -> Kafka {
    Kafka::start(1).unwrap()
}

/// A topic of one partition, whose values are Avro's `long`.
struct Case {
    /// It is dropped first, while the cluster can still take its records.
    producer: Producer,
    rig: Rig,
    mock: MockRegistry,
    topic: Topic,
    numbers: TypedTopic<str, i64>,
}

impl Case {
    fn start(settings: &[(&str, &str)]) -> Self {
        let (rig, mock) = (Rig::new(Driver::POLL, 1), MockRegistry::start());
        let (producer, topic) = rig.start(settings);
        let numbers = topic.typed(StringSerializer, longs(&mock.client()));
        Self { producer, rig, mock, topic, numbers }
    }

    /// Sends one record with a new serializer.
    fn send_through(&self, registry: &SchemaRegistry) -> Result<Option<Delivery>, Error> {
        self.topic.typed(StringSerializer, longs(registry)).send(number(&1))
    }

    /// The numbers in the log, which must be below 64. A tombstone is -1.
    fn log(&self) -> Vec<i64> {
        self.producer.flush(PATIENCE).unwrap();
        let number = |stored: &Stored| stored.value().map_or(-1, |value| i64::from(value[5] / 2));
        self.rig.read().iter().map(number).collect()
    }
}

fn longs(registry: &SchemaRegistry) -> AvroSerializer {
    AvroSerializer::new(registry, r#""long""#).unwrap()
}

fn number(number: &i64) -> TypedRecord<'_, str, i64> {
    TypedRecord::new(number)
}
