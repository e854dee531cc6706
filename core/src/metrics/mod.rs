//! A producer's metrics and its status, as snapshots for the user.
//!
//! The sender writes the live values in `counters` and `status`, and any thread reads them. Each
//! metric's name and meaning are in `catalog`, from which `prometheus` and `facade` export them. This
//! layer uses only `base` and `types`.

mod catalog;
pub(crate) mod counters;
#[cfg(feature = "metrics")]
mod facade;
mod histogram;
mod problem;
mod prometheus;
pub(crate) mod status;

use std::time::Duration;

pub use catalog::{Metric, MetricKind, Sample};
pub use histogram::Histogram;
pub use problem::Problem;
pub use status::{State, Status};

use crate::types::error::ErrorKind;

/// A producer's counters and gauges at one moment. Counters run from when it was built.
///
/// The sender thread keeps them, once for each batch, so they cost a send nothing. Only a send that is
/// refused counts itself. [`Metric::all`] lists them by name.
///
/// ```
/// # use kuring_core::metrics::Metrics;
/// fn report(metrics: &Metrics) {
///     for topic in &metrics.topics {
///         let slowest = topic.traffic.delivery_latency.quantile(0.99);
///         println!("{}: {} written, p99 {slowest:?}", topic.name, topic.traffic.records_written);
///     }
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metrics {
    /// The producer's `client.id`.
    pub client_id: String,
    /// Tells it from the other producers of this process, which may have the same `client.id`.
    /// They are numbered from 1, in the order in which they were built.
    pub producer_number: u64,
    /// The size of the slab.
    pub buffer_bytes: u64,
    /// How much of the slab batches hold.
    pub buffer_used_bytes: u64,
    /// How often sends have begun to find no room.
    pub buffer_exhaustions: u64,
    /// Sends that are waiting for metadata or for room.
    pub waiting_sends: u64,
    /// How long ago a broker last answered a metadata request.
    pub metadata_age: Option<Duration>,
    /// All topics together, those that have been forgotten included.
    pub traffic: Traffic,
    /// The topics in use, in the order of their names.
    pub topics: Vec<TopicMetrics>,
    /// The cluster's brokers, in the order of their ids.
    pub brokers: Vec<BrokerMetrics>,
    pub(crate) refusals: [u64; ErrorKind::ALL.len()],
}

impl Metrics {
    /// How many sends have returned an error of this kind. Their records were never accepted, so
    /// they are not among the records that failed.
    pub fn sends_refused(&self, kind: ErrorKind) -> u64 {
        self.refusals[kind as usize]
    }

    /// Leaves out the figures of each topic, which are some 70 series a topic. Those of all topics
    /// together stay.
    #[must_use]
    pub fn without_topics(self) -> Self {
        Self { topics: Vec::new(), ..self }
    }
}

/// The figures of one topic.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TopicMetrics {
    /// The topic's name.
    pub name: String,
    /// Its records and batches.
    pub traffic: Traffic,
}

/// Records and batches, of a topic or of a whole producer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Traffic {
    /// Records that were accepted and have no outcome yet, those in open batches included. While
    /// records move it may be off by a batch.
    pub records_pending: u64,
    /// Records that were written.
    pub records_written: u64,
    /// Records that failed and are not in the log.
    pub records_not_written: u64,
    /// Records that failed and may be in the log.
    pub records_unknown: u64,
    /// Records sent again, once for each time.
    pub records_retried: u64,
    /// Batches sent, retries included.
    pub batches_sent: u64,
    /// Times that a batch was split in two because the topic found it too large.
    pub batch_splits: u64,
    /// The size of the batches sent, before compression.
    pub uncompressed_bytes: u64,
    /// The size of the batches sent, as they went out.
    pub sent_bytes: u64,
    /// For each batch, the time from its first record to its first attempt.
    pub queue_time: Histogram,
    /// For each batch, the time from its first record to its outcome.
    pub delivery_latency: Histogram,
}

/// The figures of one broker.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BrokerMetrics {
    /// The broker's id.
    pub id: i32,
    /// Whether the producer is connected to it.
    pub connected: bool,
    /// Connections that were set up.
    pub connections: u64,
    /// Connections that could not be set up, or broke.
    pub connection_failures: u64,
    /// Requests sent.
    pub requests: u64,
    /// Requests that await an answer.
    pub requests_in_flight: u64,
    /// Bytes sent.
    pub sent_bytes: u64,
    /// Bytes received.
    pub received_bytes: u64,
    /// How long it has told the producer to pause, for a quota.
    pub throttled: Duration,
    /// The time from writing a request to its answer.
    pub request_latency: Histogram,
}
