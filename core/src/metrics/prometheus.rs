//! A snapshot in Prometheus's text format.

use std::fmt::{Display, Write};
use std::time::Duration;

use super::{BrokerMetrics, Histogram, Metrics, Traffic};

/// One kind of figure: its name after `kuring_`, its help text, and how to read it from a `T`.
type Family<T> = (&'static str, &'static str, for<'a> fn(&'a T) -> Figure<'a>);

enum Figure<'a> {
    Counter(f64),
    Gauge(f64),
    Histogram(&'a Histogram),
}

#[rustfmt::skip]
const PRODUCER: &[Family<Metrics>] = &[
    ("buffer_bytes", "Size of the slab.", |m| Figure::Gauge(m.buffer_bytes as f64)),
    ("buffer_used_bytes", "Bytes of the slab held by batches.", |m| Figure::Gauge(m.buffer_used_bytes as f64)),
    ("buffer_exhaustions_total", "Times that sends began to find no room.", |m| Figure::Counter(m.buffer_exhaustions as f64)),
    ("waiting_sends", "Sends waiting for metadata or for room.", |m| Figure::Gauge(m.waiting_sends as f64)),
    ("metadata_age_seconds", "Time since metadata was last heard.", |m| Figure::Gauge(m.metadata_age.map_or(f64::NAN, |age| age.as_secs_f64()))),
];

#[rustfmt::skip]
const TRAFFIC: &[Family<Traffic>] = &[
    ("records_written_total", "Records written.", |t| Figure::Counter(t.records_written as f64)),
    ("records_not_written_total", "Records that failed and are not in the log.", |t| Figure::Counter(t.records_not_written as f64)),
    ("records_unknown_total", "Records that failed and may be in the log.", |t| Figure::Counter(t.records_unknown as f64)),
    ("records_retried_total", "Records sent again.", |t| Figure::Counter(t.records_retried as f64)),
    ("batches_sent_total", "Batches sent, retries included.", |t| Figure::Counter(t.batches_sent as f64)),
    ("batch_splits_total", "Batches cut in two for being too large.", |t| Figure::Counter(t.batch_splits as f64)),
    ("uncompressed_bytes_total", "Batch bytes sent, before compression.", |t| Figure::Counter(t.uncompressed_bytes as f64)),
    ("sent_bytes_total", "Batch bytes sent, as they went out.", |t| Figure::Counter(t.sent_bytes as f64)),
    ("queue_time_seconds", "From a batch's first record to its first attempt.", |t| Figure::Histogram(&t.queue_time)),
    ("delivery_latency_seconds", "From a batch's first record to its outcome.", |t| Figure::Histogram(&t.delivery_latency)),
];

#[rustfmt::skip]
const BROKER: &[Family<BrokerMetrics>] = &[
    ("connected", "Whether the producer is connected.", |b| Figure::Gauge(u8::from(b.connected).into())),
    ("connections_total", "Connections set up.", |b| Figure::Counter(b.connections as f64)),
    ("connection_failures_total", "Connections that failed.", |b| Figure::Counter(b.connection_failures as f64)),
    ("requests_total", "Requests sent.", |b| Figure::Counter(b.requests as f64)),
    ("requests_in_flight", "Requests awaiting an answer.", |b| Figure::Gauge(b.requests_in_flight as f64)),
    ("sent_bytes_total", "Bytes sent.", |b| Figure::Counter(b.sent_bytes as f64)),
    ("received_bytes_total", "Bytes received.", |b| Figure::Counter(b.received_bytes as f64)),
    ("throttled_seconds_total", "Time paused for a quota.", |b| Figure::Counter(b.throttled.as_secs_f64())),
    ("request_latency_seconds", "From writing a request to its answer.", |b| Figure::Histogram(&b.request_latency)),
];

impl Metrics {
    /// The snapshot in Prometheus's text format, for a `/metrics` page.
    ///
    /// Names begin with `kuring_`, `kuring_topic_` or `kuring_broker_`, and carry the labels
    /// `client_id`, and `topic` or `broker`.
    pub fn to_prometheus(&self) -> String {
        let client = label("client_id", &self.client_id);
        let topics = self
            .topics
            .iter()
            .map(|t| (format!("{client},{}", label("topic", &t.name)), &t.traffic));
        let brokers = self
            .brokers
            .iter()
            .map(|broker| (format!("{client},{}", label("broker", broker.id)), broker));
        let mut page = String::new();
        write_families(&mut page, "kuring", PRODUCER, &[(client.clone(), self)]);
        write_families(&mut page, "kuring", TRAFFIC, &[(client.clone(), &self.traffic)]);
        write_families(&mut page, "kuring_topic", TRAFFIC, &topics.collect::<Vec<_>>());
        write_families(&mut page, "kuring_broker", BROKER, &brokers.collect::<Vec<_>>());
        page
    }
}

fn label(name: &str, value: impl Display) -> String {
    let escaped = value.to_string().replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    format!("{name}=\"{escaped}\"")
}

fn write_families<T>(
    page: &mut String,
    prefix: &str,
    families: &[Family<T>],
    sources: &[(String, &T)],
) {
    // Writing to a `String` cannot fail.
    let mut line = |text: std::fmt::Arguments<'_>| _ = writeln!(page, "{text}");
    for (name, help, read) in families {
        let name = format!("{prefix}_{name}");
        for (index, (labels, source)) in sources.iter().enumerate() {
            let figure = read(source);
            if index == 0 {
                let kind = match figure {
                    Figure::Counter(_) => "counter",
                    Figure::Gauge(_) => "gauge",
                    Figure::Histogram(_) => "histogram",
                };
                line(format_args!("# HELP {name} {help}\n# TYPE {name} {kind}"));
            }
            match figure {
                Figure::Counter(value) | Figure::Gauge(value) => {
                    line(format_args!("{name}{{{labels}}} {value}"))
                }
                Figure::Histogram(histogram) => {
                    for (bound, count) in histogram.buckets() {
                        let seconds = bound.as_micros() as f64 / 1e6;
                        let bound: &dyn Display =
                            if bound == Duration::MAX { &"+Inf" } else { &seconds };
                        line(format_args!("{name}_bucket{{{labels},le=\"{bound}\"}} {count}"));
                    }
                    line(format_args!("{name}_sum{{{labels}}} {}", histogram.sum().as_secs_f64()));
                    line(format_args!("{name}_count{{{labels}}} {}", histogram.count()));
                }
            }
        }
    }
}
