//! Snapshots in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};
use std::time::Duration;

use super::{Metric, MetricKind, Metrics, Sample};

impl Metrics {
    /// The snapshot in Prometheus's text format, for a `/metrics` page.
    ///
    /// Names begin with `kuring_`, `kuring_topic_` or `kuring_broker_`, and carry the labels
    /// `client_id`, and `topic`, `broker` or `cause`. Two such pages cannot be joined; for that there
    /// is [`prometheus_page`](Self::prometheus_page).
    pub fn to_prometheus(&self) -> String {
        page(&[(label("client_id", &self.client_id), self)])
    }

    /// One page for the snapshots of several producers. Each series also has the label `producer`,
    /// with the [`producer_number`](Self::producer_number), so their client ids may be equal. Of
    /// several snapshots of one producer, the last is used.
    pub fn prometheus_page<'a>(snapshots: impl IntoIterator<Item = &'a Self>) -> String {
        let by_number: BTreeMap<_, _> =
            snapshots.into_iter().map(|it| (it.producer_number, it)).collect();
        let labelled = by_number.into_iter().map(|(number, it)| {
            (format!("{},{}", label("client_id", &it.client_id), label("producer", number)), it)
        });
        page(&labelled.collect::<Vec<_>>())
    }
}

/// The value of the label `le` for a bucket's bound.
pub(super) fn bound_label(bound: Duration) -> String {
    match bound {
        Duration::MAX => "+Inf".to_owned(),
        _ => (bound.as_micros() as f64 / 1e6).to_string(),
    }
}

/// Each snapshot comes with the labels that all its series have.
fn page(producers: &[(String, &Metrics)]) -> String {
    let mut page = String::new();
    for metric in Metric::all() {
        // Writing to a `String` cannot fail.
        _ = write_family(&mut page, metric, producers);
    }
    page
}

/// The format demands that all series of one name stand together, under one heading.
fn write_family(
    page: &mut String,
    metric: &Metric,
    producers: &[(String, &Metrics)],
) -> fmt::Result {
    let (name, help) = (metric.name(), metric.help());
    let kind = match metric.kind() {
        MetricKind::Counter => "counter",
        MetricKind::Gauge => "gauge",
        MetricKind::Histogram => "histogram",
    };
    let samples = producers.iter().flat_map(|(labels, metrics)| {
        metric.samples(metrics).into_iter().map(move |sample| (labels, sample))
    });
    for (index, (labels, sample)) in samples.enumerate() {
        if index == 0 {
            writeln!(page, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
        }
        write_sample(page, name, labels, &sample)?;
    }
    Ok(())
}

fn write_sample(page: &mut String, name: &str, labels: &str, sample: &Sample<'_>) -> fmt::Result {
    let labels = match sample.label() {
        Some((key, value)) => &format!("{labels},{}", label(key, value)),
        None => labels,
    };
    let Some(histogram) = sample.histogram() else {
        return writeln!(page, "{name}{{{labels}}} {}", sample.value());
    };
    for (bound, count) in histogram.buckets() {
        writeln!(page, "{name}_bucket{{{labels},le=\"{}\"}} {count}", bound_label(bound))?;
    }
    writeln!(page, "{name}_sum{{{labels}}} {}", histogram.sum().as_secs_f64())?;
    writeln!(page, "{name}_count{{{labels}}} {}", histogram.count())
}

fn label(name: &str, value: impl Display) -> String {
    let escaped = value.to_string().replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
    format!("{name}=\"{escaped}\"")
}
