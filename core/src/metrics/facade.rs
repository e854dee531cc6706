//! Snapshots for the recorder of the `metrics` crate.

use ::metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use super::prometheus::bound_label;
use super::{Metric, MetricKind, Metrics};

impl Metrics {
    /// Gives the snapshot to the `metrics` crate's recorder. It needs the feature `metrics`. Call it
    /// on a timer, or before each scrape; exporting a snapshot twice counts nothing twice.
    ///
    /// The series are those of [`prometheus_page`](Self::prometheus_page). That crate takes no
    /// histogram that is already counted, and its counters are whole numbers. So the series of a
    /// histogram go as gauges, and so does a total of seconds.
    pub fn export(&self) {
        let producer = [
            Label::new("client_id", self.client_id.clone()),
            Label::new("producer", self.producer_number.to_string()),
        ];
        for metric in Metric::all() {
            let (name, help) = (metric.name(), metric.help());
            for sample in metric.samples(self) {
                let own = sample.label().map(|(key, value)| Label::new(key, value.to_owned()));
                let labels: Vec<_> = producer.iter().cloned().chain(own).collect();
                if let Some(histogram) = sample.histogram() {
                    // As counters, an exporter could add `_total` to their names, and they would not
                    // start again with the sum when a topic that was forgotten returns.
                    for (bound, count) in histogram.buckets() {
                        let labels =
                            [&labels[..], &[Label::new("le", bound_label(bound))]].concat();
                        set_gauge(format!("{name}_bucket"), help, labels, count as f64);
                    }
                    set_gauge(format!("{name}_count"), help, labels.clone(), sample.value());
                    set_gauge(format!("{name}_sum"), help, labels, histogram.sum().as_secs_f64());
                } else if metric.kind() == MetricKind::Gauge || name.ends_with("_seconds_total") {
                    set_gauge(name.to_owned(), help, labels, sample.value());
                } else {
                    set_counter(name.to_owned(), help, labels, sample.value() as u64);
                }
            }
        }
    }
}

fn set_counter(name: String, help: &'static str, labels: Vec<Label>, value: u64) {
    describe_counter!(name.clone(), help);
    counter!(name, labels).absolute(value);
}

fn set_gauge(name: String, help: &'static str, labels: Vec<Label>, value: f64) {
    describe_gauge!(name.clone(), help);
    gauge!(name, labels).set(value);
}
