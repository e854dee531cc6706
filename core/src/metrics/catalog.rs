//! The one definition of each metric: its name, its meaning, and where a snapshot has it.

use std::sync::LazyLock;

use self::Read::{Counter, Durations, Gauge};
use super::{BrokerMetrics, Histogram, Metrics, Traffic};
use crate::types::error::ErrorKind;

/// A name without its prefix, a help text, and how to read the figure from a `T`.
type Definition<T> = (&'static str, &'static str, Read<T>);

#[rustfmt::skip]
const PRODUCER: &[Definition<Metrics>] = &[
    ("buffer_bytes", "Size of the slab.", Gauge(|m| m.buffer_bytes as f64)),
    ("buffer_used_bytes", "Bytes of the slab held by batches.", Gauge(|m| m.buffer_used_bytes as f64)),
    ("buffer_exhaustions_total", "Times that sends began to find no room.", Counter(|m| m.buffer_exhaustions as f64)),
    ("waiting_sends", "Sends waiting for metadata or for room.", Gauge(|m| m.waiting_sends as f64)),
    ("metadata_age_seconds", "Time since metadata was last heard.", Gauge(|m| m.metadata_age.map_or(f64::NAN, |age| age.as_secs_f64()))),
];

/// These are read from the count of one kind of error.
#[rustfmt::skip]
const CAUSE: &[Definition<u64>] = &[
    ("sends_refused_total", "Sends that returned an error, by its kind.", Counter(|count| *count as f64)),
];

#[rustfmt::skip]
const TRAFFIC: &[Definition<Traffic>] = &[
    ("records_pending", "Records accepted that have no outcome yet.", Gauge(|t| t.records_pending as f64)),
    ("records_written_total", "Records written.", Counter(|t| t.records_written as f64)),
    ("records_not_written_total", "Records that failed and are not in the log.", Counter(|t| t.records_not_written as f64)),
    ("records_unknown_total", "Records that failed and may be in the log.", Counter(|t| t.records_unknown as f64)),
    ("records_retried_total", "Records sent again.", Counter(|t| t.records_retried as f64)),
    ("batches_sent_total", "Batches sent, retries included.", Counter(|t| t.batches_sent as f64)),
    ("batch_splits_total", "Batches cut in two for being too large.", Counter(|t| t.batch_splits as f64)),
    ("uncompressed_bytes_total", "Batch bytes sent, before compression.", Counter(|t| t.uncompressed_bytes as f64)),
    ("sent_bytes_total", "Batch bytes sent, as they went out.", Counter(|t| t.sent_bytes as f64)),
    ("queue_time_seconds", "From a batch's first record to its first attempt.", Durations(|t| &t.queue_time)),
    ("delivery_latency_seconds", "From a batch's first record to its outcome.", Durations(|t| &t.delivery_latency)),
];

#[rustfmt::skip]
const BROKER: &[Definition<BrokerMetrics>] = &[
    ("connected", "Whether the producer is connected.", Gauge(|b| u8::from(b.connected).into())),
    ("connections_total", "Connections set up.", Counter(|b| b.connections as f64)),
    ("connection_failures_total", "Connections that failed.", Counter(|b| b.connection_failures as f64)),
    ("requests_total", "Requests sent.", Counter(|b| b.requests as f64)),
    ("requests_in_flight", "Requests awaiting an answer.", Gauge(|b| b.requests_in_flight as f64)),
    ("sent_bytes_total", "Bytes sent.", Counter(|b| b.sent_bytes as f64)),
    ("received_bytes_total", "Bytes received.", Counter(|b| b.received_bytes as f64)),
    ("throttled_seconds_total", "Time paused for a quota.", Counter(|b| b.throttled.as_secs_f64())),
    ("request_latency_seconds", "From writing a request to its answer.", Durations(|b| &b.request_latency)),
];

/// These causes have a series from the start, so that a rate shows their first refusal. Any other
/// gets one when it first happens.
const USUAL_CAUSES: [ErrorKind; 11] = [
    ErrorKind::Full,
    ErrorKind::NotReady,
    ErrorKind::TimedOut,
    ErrorKind::InvalidTopic,
    ErrorKind::UnknownTopic,
    ErrorKind::InvalidRecord,
    ErrorKind::RecordTooLarge,
    ErrorKind::Serialization,
    ErrorKind::Broker,
    ErrorKind::Authentication,
    ErrorKind::Closed,
];

static ALL: LazyLock<Vec<Metric>> = LazyLock::new(|| {
    fn define<T>(
        prefix: &'static str,
        definitions: &'static [Definition<T>],
        source: fn(&'static Read<T>) -> Source,
    ) -> impl Iterator<Item = Metric> {
        definitions.iter().map(move |(name, help, read)| Metric {
            name: format!("{prefix}_{name}"),
            help,
            kind: read.kind(),
            source: source(read),
        })
    }
    (define("kuring", PRODUCER, Source::Producer))
        .chain(define("kuring", CAUSE, Source::EachCause))
        .chain(define("kuring", TRAFFIC, Source::AllTopics))
        .chain(define("kuring_topic", TRAFFIC, Source::EachTopic))
        .chain(define("kuring_broker", BROKER, Source::EachBroker))
        .collect()
});

/// The definition of one metric, for exporting to a system that kuring has no exporter for.
///
/// ```
/// # use kuring_core::metrics::{Metric, Metrics};
/// fn print(metrics: &Metrics) {
///     for metric in Metric::all() {
///         for sample in metric.samples(metrics) {
///             println!("{} {:?} {}", metric.name(), sample.label(), sample.value());
///         }
///     }
/// }
/// ```
#[derive(Debug)]
pub struct Metric {
    name: String,
    help: &'static str,
    kind: MetricKind,
    source: Source,
}

/// How the values of a [`Metric`] behave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MetricKind {
    /// A total, which only rises.
    Counter,
    /// A level, which rises and falls.
    Gauge,
    /// Durations, counted in buckets.
    Histogram,
}

/// The value of a [`Metric`] in one snapshot: for the producer, or for one topic, broker or cause.
#[derive(Clone, Debug)]
pub struct Sample<'a> {
    label: Option<(&'static str, String)>,
    value: f64,
    histogram: Option<&'a Histogram>,
}

#[derive(Debug)]
enum Read<T> {
    Counter(fn(&T) -> f64),
    Gauge(fn(&T) -> f64),
    Durations(fn(&T) -> &Histogram),
}

#[derive(Debug)]
enum Source {
    Producer(&'static Read<Metrics>),
    EachCause(&'static Read<u64>),
    AllTopics(&'static Read<Traffic>),
    EachTopic(&'static Read<Traffic>),
    EachBroker(&'static Read<BrokerMetrics>),
}

impl Metric {
    /// Every metric, in the order of the Prometheus page.
    pub fn all() -> &'static [Self] {
        &ALL
    }

    /// Its name on the Prometheus page, such as `kuring_records_written_total`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One sentence that says what it measures.
    pub fn help(&self) -> &str {
        self.help
    }

    /// Whether it is a counter, a gauge or a histogram.
    pub fn kind(&self) -> MetricKind {
        self.kind
    }

    /// The label that tells one producer's samples apart: `topic`, `broker` or `cause`. Without
    /// one, a producer has one sample.
    pub fn label(&self) -> Option<&'static str> {
        match self.source {
            Source::Producer(_) | Source::AllTopics(_) => None,
            Source::EachCause(_) => Some("cause"),
            Source::EachTopic(_) => Some("topic"),
            Source::EachBroker(_) => Some("broker"),
        }
    }

    /// Its values in a snapshot.
    pub fn samples<'a>(&self, metrics: &'a Metrics) -> Vec<Sample<'a>> {
        let label = |value: &dyn ToString| self.label().map(|name| (name, value.to_string()));
        match self.source {
            Source::Producer(read) => vec![read.sample(metrics, None)],
            Source::AllTopics(read) => vec![read.sample(&metrics.traffic, None)],
            Source::EachCause(read) => (ErrorKind::ALL.iter().zip(&metrics.refusals))
                .filter(|(kind, count)| **count > 0 || USUAL_CAUSES.contains(kind))
                .map(|(kind, count)| read.sample(count, label(&kind.as_str())))
                .collect(),
            Source::EachTopic(read) => {
                metrics.topics.iter().map(|it| read.sample(&it.traffic, label(&it.name))).collect()
            }
            Source::EachBroker(read) => {
                metrics.brokers.iter().map(|it| read.sample(it, label(&it.id))).collect()
            }
        }
    }
}

impl<'a> Sample<'a> {
    /// The name and the value of its metric's [label](Metric::label).
    pub fn label(&self) -> Option<(&'static str, &str)> {
        self.label.as_ref().map(|(name, value)| (*name, value.as_str()))
    }

    /// The value of a counter or a gauge, or the count of a histogram. An age that is not known yet
    /// is NaN.
    pub fn value(&self) -> f64 {
        self.value
    }

    /// The buckets and the sum, if its metric is a histogram.
    pub fn histogram(&self) -> Option<&'a Histogram> {
        self.histogram
    }
}

impl<T> Read<T> {
    fn kind(&self) -> MetricKind {
        match self {
            Counter(_) => MetricKind::Counter,
            Gauge(_) => MetricKind::Gauge,
            Durations(_) => MetricKind::Histogram,
        }
    }

    fn sample<'a>(&self, source: &'a T, label: Option<(&'static str, String)>) -> Sample<'a> {
        match self {
            Counter(read) | Gauge(read) => Sample { label, value: read(source), histogram: None },
            Durations(read) => {
                let histogram = read(source);
                Sample { label, value: histogram.count() as f64, histogram: Some(histogram) }
            }
        }
    }
}
