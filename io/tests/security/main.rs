//! TLS and SASL, on the Kafka that `KAFKA_SECURE=1 scripts/kafka.sh up` started.

#[path = "../support/mod.rs"]
mod support;

mod case;
mod endpoint;
mod logins;
mod stores;
mod tls;
mod tokens;

use kuring_testkit::internal::RealKafka as Kafka;

fn cluster() -> Kafka {
    Kafka::attach(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh")).unwrap()
}
