//! An embedded Kafka cluster for testing producers.
//!
//! A [`Cluster`] is a few brokers on loopback ports inside your test process. They speak Kafka's
//! wire protocol, so any producer can write to them, and they check checksums, batch layout and
//! idempotent sequences. The test reads back what was written, moves leaders, stops brokers and
//! scripts [`Fault`]s.
//!
//! ```
//! use kuring_testkit::{Cluster, Fault};
//!
//! let cluster = Cluster::start(3)?;
//! cluster.create_topic("orders", 6)?;
//!
//! // The next batch is written, but its producer never hears so.
//! cluster.inject(Fault::write_then_disconnect().topic("orders"))?;
//!
//! // Partition 0 fails over from broker 1 to broker 2.
//! cluster.stop_broker(1)?;
//! assert_eq!(cluster.leader("orders", 0)?, Some(2));
//!
//! let bootstrap_servers = cluster.bootstrap();
//! // ... run the code under test against `bootstrap_servers` ...
//!
//! for record in cluster.records("orders", 0)? {
//!     println!("{}: {:?}", record.offset(), record.value());
//! }
//! assert_eq!(cluster.stats().refused_batches(), 0);
//! # Ok::<(), kuring_testkit::Error>(())
//! ```
//!
//! The brokers serve what a producer asks, transactions included. They can demand a SASL login
//! ([`SaslConfig`]) and, with the cargo feature `tls`, TLS. Consumers cannot read from them. They
//! refuse a few sloppy batches that Kafka accepts; [`Stats::last_refusal`] says what was wrong.

#![forbid(unsafe_code)]

mod batch;
mod client;
mod cluster;
mod codec;
mod cursor;
mod error;
mod fault;
mod group;
mod model;
mod quirk;
mod real;
mod record;
mod sasl;
mod stats;
mod topic;
mod version;

pub use cluster::{Cluster, ClusterBuilder};
pub use codec::Codec;
pub use error::Error;
pub use fault::{Fault, RequestKind};
pub use group::{CommittedOffset, GroupMember};
pub use quirk::Quirk;
pub use record::{BatchInfo, Record};
pub use sasl::{SaslConfig, SaslMechanism};
pub use stats::Stats;
pub use topic::TopicConfig;
pub use version::KafkaVersion;

/// For kuring's own simulation, fuzzers and test suite. Any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::batch::{Batch, BatchError};
    pub use crate::client::{Client, decode_response, encode_request};
    pub use crate::cluster::{rebuild, with_model};
    pub use crate::codec::decompress;
    pub use crate::model::{Model, ModelConfig, Reply, Sasl, Session};
    pub use crate::real::{Listener, RealKafka};
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
