//! A Kafka producer for programs that cannot afford a slow `send`.
//!
//! A send copies its record into a lock-free batch in one preallocated slab and returns. A sender
//! thread ships the batches through io_uring, in order and, by default, exactly once in the log.
//!
//! ```
//! use kuring::{Producer, Record};
//! use std::time::Duration;
//!
//! # let cluster = kuring_testkit::Cluster::start(1)?;
//! # let bootstrap = cluster.bootstrap();
//! let producer = Producer::builder(bootstrap).set("linger.ms", 1).build()?;
//! let orders = producer.topic("orders")?;
//!
//! let first = orders.send(Record::new("placed").key("order-7"))?.wait()?;
//! assert_eq!(first.offset(), Some(0));
//!
//! orders.send(Record::new("paid").key("order-7"))?; // fire and forget
//! producer.close(Duration::from_secs(5))?; // an error if anything was not delivered
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every record that a send accepts gets exactly one outcome: [`Written`], or an [`Error`] whose
//! [`Fate`] says whether it may be in the log. Hear it through the [`Delivery`], through a
//! [token](Record::token), or for all records at once through [`Producer::flush`].
//!
//! | To | See |
//! |---|---|
//! | Give settings, by the Java client's names or librdkafka's | [`Builder`] |
//! | Send from threads, tasks, or a loop that must not stall | [`Topic::send`], [`Topic::send_async`], [`Topic::try_send`] |
//! | Encode a value straight into its batch | [`Record::in_place`], [`Topic::try_claim`] |
//! | Hear outcomes without allocating | [`Builder::listener`], [`OutcomeQueue`] |
//! | Ask whether the records of one request were written | [`Scope`] |
//! | Keep checkpoints | [`Mark`] |
//! | Keep accepted records through a crash of the process | The setting `buffer.path`, and [`Recovered`] |
//! | Send your own types | [`TypedTopic`], [`serializer`] |
//! | Write to several topics at once, or not at all | [`TransactionalProducer`] |
//! | Run the sender in your own event loop | [`Driver`] |
//! | Watch it | [`Producer::status`], [`Producer::metrics`] |
//!
//! The package's folder `docs/` has the manual, with every setting in `docs/settings.md`.
//!
//! # Cargo features
//!
//! | Feature | Gives | Default | Needs a C compiler |
//! |---|---|---|---|
//! | `gzip`, `snappy`, `lz4` | That value of `compression.type` | On | No |
//! | `zstd` | Likewise | On | Yes |
//! | `tls` | TLS, with certificates and keys in PEM | On | Yes |
//! | `keystores` | `tls`, with JKS, JCEKS and PKCS#12 stores too | On | Yes |
//! | `sasl` | PLAIN, SCRAM and OAUTHBEARER | On | No |
//! | `oidc` | Tokens from an OAuth endpoint, over HTTP | Off | Yes |
//! | `aws` | Amazon MSK's IAM access control. It needs Rust 1.94.1. | Off | Yes |
//! | `kerberos` | GSSAPI, on the system's MIT Kerberos | Off | Yes, and libclang |
//! | `avro`, `protobuf` | `AvroSerializer`, `ProtobufSerializer`, with a Schema Registry | Off | Yes |
//! | `json`, `uuid` | `JsonSerializer`, `UuidSerializer` | Off | No |
//! | `metrics` | `Metrics::export`, to the `metrics` crate | Off | No |
//!
//! A setting that needs a feature which the build lacks fails [`Builder::build`].

mod builder;
mod deliveries;
mod delivery;
mod interceptor;
mod net;
mod outcome_queue;
mod producer;
mod runtime;
pub mod sasl;
mod scratch;
mod security;
pub mod serializer;
mod sys;
mod topic;
mod transaction;
mod typed;

pub use kuring_core::accumulator::Recovered;
pub use kuring_core::accumulator::partitioner::{Partitioner, TopicView};
pub use kuring_core::metrics::{
    BrokerMetrics, Histogram, Metric, MetricKind, Metrics, Problem, Sample, State, Status,
    TopicMetrics, Traffic,
};
pub use kuring_core::protocol::broker_code;
pub use kuring_core::types::cluster::{BrokerInfo, ClusterInfo, PartitionInfo};
pub use kuring_core::types::error::{Error, ErrorKind, Fate, Recovery, Undelivered};
pub use kuring_core::types::failed_record::FailedRecord;
pub use kuring_core::types::in_place::{InPlace, ValueWriter};
pub use kuring_core::types::offsets::{ConsumerOffset, GroupMetadata};
pub use kuring_core::types::outcome::{Outcome, TimestampType, Written};
pub use kuring_core::types::prepared::PreparedTransaction;
pub use kuring_core::types::record::{Header, Record};

pub use builder::{Acks, Builder, Compression};
pub use deliveries::Deliveries;
pub use delivery::Delivery;
pub use interceptor::{InterceptedRecord, Interceptor};
pub use net::Backend;
pub use outcome_queue::OutcomeQueue;
pub use producer::{Driver, Mark, Producer, Scope};
pub use sasl::token::{BearerToken, TokenProvider};
// For the `kuring` command, and no part of the API.
#[doc(hidden)]
pub use sys::buffer_file::BufferReader;
pub use topic::{Claim, SendAllError, Topic, TrySendError};
pub use transaction::{
    Transaction, TransactionalProducer, TransactionalTopic, TransactionalTypedTopic,
};
pub use typed::{TypedRecord, TypedTopic, TypedTrySendError};

// Packaging moves the README into the crate, and Cargo says where it is.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;

// `docs` is a link in this crate's folder, so a package has the pages too.
#[cfg(all(doctest, feature = "json"))]
#[doc = include_str!("../docs/serializers.md")]
struct SerializersPage;

#[cfg(all(doctest, feature = "avro", feature = "protobuf"))]
#[doc = include_str!("../docs/schema-registry.md")]
struct SchemaRegistryPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/migrating.md")]
struct MigratingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingPage;

#[cfg(all(doctest, feature = "zstd"))]
#[doc = include_str!("../docs/guide.md")]
struct GuidePage;

#[cfg(all(doctest, feature = "metrics"))]
#[doc = include_str!("../docs/monitoring.md")]
struct MonitoringPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/buffer.md")]
struct BufferPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/configuration.md")]
struct ConfigurationPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/transactions.md")]
struct TransactionsPage;

#[cfg(all(doctest, feature = "sasl"))]
#[doc = include_str!("../docs/logins.md")]
struct LoginsPage;
