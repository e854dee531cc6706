//! The producer's metrics under the Java client's names, for `--print-metrics`.

use std::collections::BTreeMap;
use std::fmt;

use kuring::{BrokerMetrics, Histogram, Metrics, Traffic};
use serde_json::Value;

/// Figures by `group:name:{tags}`. An average of nothing is NaN, as in Java.
pub(super) struct MetricTable {
    figures: BTreeMap<String, f64>,
    client_id: String,
    seconds: f64,
}

impl MetricTable {
    /// Rates are averages over the `seconds` that the run took.
    pub(super) fn new(metrics: &Metrics, seconds: f64) -> Self {
        let client_id = metrics.client_id.escape_debug().to_string();
        let mut table = Self { figures: BTreeMap::new(), client_id, seconds };
        let Metrics { buffer_bytes, buffer_used_bytes, traffic, .. } = metrics;

        let mut group = table.group("producer-metrics", "");
        group.add("buffer-total-bytes", *buffer_bytes as f64);
        group.add("buffer-available-bytes", (buffer_bytes - buffer_used_bytes) as f64);
        group.add("waiting-threads", metrics.waiting_sends as f64);
        group.add("metadata-age", metrics.metadata_age.map_or(f64::NAN, |age| age.as_secs_f64()));
        group.add("batch-size-avg", traffic.sent_bytes as f64 / traffic.batches_sent as f64);
        group.add("record-queue-time-avg", average_millis([&traffic.queue_time]));
        group.add_count("batch-split", traffic.batch_splits);
        group.add_count("connection-creation", metrics.brokers.iter().map(|b| b.connections).sum());
        group.add_records(traffic, "compression-rate-avg");
        group.add_requests(&metrics.brokers);

        for topic in &metrics.topics {
            let mut group =
                table.group("producer-topic-metrics", &format!(", topic={}", topic.name));
            group.add_count("byte", topic.traffic.sent_bytes);
            group.add_records(&topic.traffic, "compression-rate");
        }
        for broker in metrics.brokers.iter().filter(|broker| broker.connections > 0) {
            let tags = format!(", node-id=node-{}", broker.id);
            table.group("producer-node-metrics", &tags).add_requests(std::slice::from_ref(broker));
        }
        table
    }

    pub(super) fn into_json(self) -> Value {
        self.figures.into_iter().collect()
    }

    fn group(&mut self, name: &'static str, more_tags: &str) -> Group<'_> {
        Group { name, tags: format!("client-id={}{more_tags}", self.client_id), table: self }
    }
}

impl fmt::Display for MetricTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A format string takes no greater width.
        let width = self
            .figures
            .keys()
            .map(|name| name.chars().count())
            .fold(0, usize::max)
            .min(u16::MAX.into());
        write!(f, "\n{:width$}   Value", "Metric Name")?;
        self.figures.iter().try_for_each(|(name, value)| write!(f, "\n{name:width$} : {value:.3}"))
    }
}

struct Group<'a> {
    table: &'a mut MetricTable,
    name: &'static str,
    tags: String,
}

impl Group<'_> {
    fn add(&mut self, metric: &str, value: f64) {
        self.table.figures.insert(format!("{}:{metric}:{{{}}}", self.name, self.tags), value);
    }

    fn add_count(&mut self, stem: &str, count: u64) {
        self.add(&format!("{stem}-total"), count as f64);
        self.add(&format!("{stem}-rate"), count as f64 / self.table.seconds);
    }

    fn add_records(&mut self, traffic: &Traffic, compression: &str) {
        self.add_count("record-send", traffic.records_written + traffic.records_retried);
        self.add_count("record-retry", traffic.records_retried);
        self.add_count("record-error", traffic.records_not_written + traffic.records_unknown);
        self.add(compression, traffic.sent_bytes as f64 / traffic.uncompressed_bytes as f64);
    }

    fn add_requests(&mut self, brokers: &[BrokerMetrics]) {
        let sum = |figure: fn(&BrokerMetrics) -> u64| brokers.iter().map(figure).sum::<u64>();
        let (requests, sent_bytes) = (sum(|b| b.requests), sum(|b| b.sent_bytes));
        self.add_count("request", requests);
        self.add_count("response", sum(|b| b.request_latency.count()));
        self.add_count("outgoing-byte", sent_bytes);
        self.add_count("incoming-byte", sum(|b| b.received_bytes));
        self.add("request-size-avg", sent_bytes as f64 / requests as f64);
        self.add("request-latency-avg", average_millis(brokers.iter().map(|b| &b.request_latency)));
    }
}

fn average_millis<'a>(histograms: impl IntoIterator<Item = &'a Histogram>) -> f64 {
    let add = |(sum, count), it: &Histogram| (sum + it.sum().as_secs_f64(), count + it.count());
    let (seconds, count) = histograms.into_iter().fold((0.0, 0), add);
    seconds * 1e3 / count as f64
}
