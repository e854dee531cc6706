//! TLS and SASL, on the Kafka that `KAFKA_SECURE=1 scripts/kafka.sh up` started.

#[path = "../support/mod.rs"]
mod support;

mod case;
mod driving;
mod endpoint;
mod logins;
mod stores;
mod tls;
mod tokens;
mod trust;

use support::real::{Kafka, cluster};
