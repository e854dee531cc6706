//! `Kafka` and `cluster()` for a test program that runs on real Kafka.

pub(crate) use kuring_testkit::internal::RealKafka as Kafka;

pub(crate) fn cluster() -> Kafka {
    Kafka::attach(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh")).unwrap()
}
