//! Metrics as other systems get them: Prometheus's text, the `metrics` crate, and the manual's table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use kuring::{Metric, Metrics};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use openmetrics_parser::PrometheusValue;
use openmetrics_parser::prometheus::parse_prometheus;

use crate::staging::*;
use crate::support::*;

/// The last snapshots of two producers with one client id, which wrote 10 and 20 records.
fn twins() -> [Metrics; 2] {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    [10, 20].map(|records| {
        let (producer, topic) = rig.start(&[("client.id", "twin")]);
        send_around(&topic, 1, 0..records);
        producer.close(PATIENCE).unwrap();
        producer.metrics()
    })
}

/// A page's series, each with its value. None may be there twice.
fn series(page: &str) -> BTreeMap<String, f64> {
    let lines = || page.lines().filter(|line| !line.starts_with('#'));
    let split = lines().map(|line| line.rsplit_once(' ').unwrap());
    let series: BTreeMap<_, _> = split.map(|(name, v)| (name.into(), v.parse().unwrap())).collect();
    assert_eq!(series.len(), lines().count());
    series
}

#[test]
fn the_prometheus_text_parses_to_the_same_figures_whatever_the_client_id() {
    const CLIENT_ID: &str = "a\"} 1\nkuring_forged{x=\"\\n\\ é,#{\t\\";
    let rig = Rig::new(Driver::POLL, 3);
    let (producer, topic) = rig.start(&[("client.id", CLIENT_ID)]);
    send_around(&topic, 3, 0..100);
    producer.close(PATIENCE).unwrap();
    assert_eq!(rig.cluster.stats().last_client_id(), Some(CLIENT_ID));
    let metrics = producer.metrics();
    let page = parse_prometheus(&metrics.to_prometheus()).unwrap();

    assert_eq!(page.families.len(), Metric::all().len());
    for sample in page.families.values().flat_map(|family| family.iter_samples()) {
        // The parser leaves escapes as they are, and JSON's include Prometheus's.
        let labels = sample.get_labelset().unwrap();
        let escaped = labels.get_label_value("client_id").unwrap().replace('\t', "\\t");
        assert_eq!(serde_json::from_str::<String>(&format!("\"{escaped}\"")).unwrap(), CLIENT_ID);
    }
    let figures = |name: &str, label: &str| -> Vec<(String, f64)> {
        let figure = |sample: &openmetrics_parser::Sample<PrometheusValue>| {
            let value = match &sample.value {
                PrometheusValue::Counter(counter) => counter.value.as_f64(),
                PrometheusValue::Gauge(gauge) => gauge.as_f64(),
                PrometheusValue::Histogram(histogram) => histogram.count.unwrap() as f64,
                other => panic!("{other:?}"),
            };
            let labels = sample.get_labelset().unwrap();
            (labels.get_label_value(label).unwrap_or_default().to_owned(), value)
        };
        page.families[name].iter_samples().map(figure).collect()
    };
    assert_eq!(figures("kuring_records_written_total", "topic"), [(String::new(), 100.0)]);
    assert_eq!(figures("kuring_buffer_bytes", "topic"), [(String::new(), 33_554_432.0)]);
    assert_eq!(figures("kuring_topic_records_written_total", "topic"), [(rig.topic, 100.0)]);
    let requests = metrics.brokers.iter().map(|b| (b.id.to_string(), b.requests as f64));
    assert_eq!(
        figures("kuring_broker_request_latency_seconds", "broker"),
        Vec::from_iter(requests)
    );
}

#[test]
fn the_prometheus_text_parses_before_any_broker_has_answered() {
    let dead = DeadPort::new();
    let producer = Driver::POLL.producer(&dead.address(), &[]);
    let page = parse_prometheus(&producer.metrics().to_prometheus()).unwrap();
    assert_eq!(page.families.len(), 6 + 11);
}

#[test]
fn producers_with_one_client_id_share_a_page() {
    let [first, second] = twins();
    let text = Metrics::prometheus_page([&second, &first, &second]);
    let page = parse_prometheus(&text).unwrap();
    assert_eq!(page.families.len(), Metric::all().len());
    assert_eq!(page.families["kuring_topic_queue_time_seconds"].iter_samples().count(), 2);
    let series = series(&text);
    let of = |it: &Metrics| format!("client_id=\"twin\",producer=\"{}\"", it.producer_number);
    let written = |it| series[&format!("kuring_records_written_total{{{}}}", of(it))];
    assert_eq!([&first, &second].map(written), [10.0, 20.0]);
    for bound in ["0.00001", "0.0001", "104.8576", "+Inf"] {
        let bucket = format!("kuring_queue_time_seconds_bucket{{{},le=\"{bound}\"}}", of(&first));
        assert!(series.contains_key(&bucket), "{bucket}");
    }
    assert_eq!(Metrics::prometheus_page([]), "");
}

#[test]
fn topics_can_be_left_out() {
    let [metrics, _] = twins();
    let mut expected = series(&metrics.to_prometheus());
    expected.retain(|name, _| !name.starts_with("kuring_topic_"));
    let page = metrics.without_topics().to_prometheus();
    assert_eq!(parse_prometheus(&page).unwrap().families.len(), Metric::all().len() - 11);
    assert_eq!(series(&page), expected);
}

/// Keeps each series' value, and whether it is a gauge.
#[derive(Default)]
struct Keeper(Mutex<BTreeMap<String, (Arc<AtomicU64>, bool)>>);

impl Keeper {
    fn value(&self, key: &Key, is_gauge: bool) -> Arc<AtomicU64> {
        let labels: Vec<_> = key.labels().map(|l| format!("{}={:?}", l.key(), l.value())).collect();
        let name = format!("{}{{{}}}", key.name(), labels.join(","));
        self.0.lock().unwrap().entry(name).or_insert((Arc::default(), is_gauge)).0.clone()
    }
}

impl Recorder for Keeper {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        // With its recommended naming, metrics-exporter-prometheus adds this to a counter that lacks it.
        assert!(key.name().ends_with("_total"), "{key} would be renamed");
        Counter::from_arc(self.value(key, false))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.value(key, true))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        panic!("{key} would be counted again by each export")
    }
}

#[test]
fn the_metrics_crate_gets_the_series_of_the_page_however_often_they_are_exported() {
    let (mut twins, keeper) = (twins(), Keeper::default());
    twins[0].brokers[0].throttled = MOMENT;
    metrics::with_local_recorder(&keeper, || twins.iter().chain(&twins).for_each(Metrics::export));
    let kept = keeper.0.into_inner().unwrap().into_iter().map(|(name, (value, is_gauge))| {
        let bits = value.load(Relaxed);
        (name, if is_gauge { f64::from_bits(bits) } else { bits as f64 })
    });
    assert_eq!(BTreeMap::from_iter(kept), series(&Metrics::prometheus_page(&twins)));
}

#[test]
fn the_manual_lists_each_metric_as_it_is_defined() {
    let row = |metric: &Metric| {
        let label = metric.label().map_or(String::new(), |label| format!(" `{label}`"));
        format!("| `{}` | {:?} |{label} | {} |", metric.name(), metric.kind(), metric.help())
    };
    let defined: Vec<_> = Metric::all().iter().map(row).collect();
    let manual = include_str!("../../docs/monitoring.md");
    let listed: Vec<_> = manual.lines().filter(|line| line.starts_with("| `kuring_")).collect();
    assert!(listed == defined, "docs/monitoring.md needs these rows:\n{}", defined.join("\n"));
    let names: BTreeSet<_> = Metric::all().iter().map(Metric::name).collect();
    assert_eq!(names.len(), defined.len());
}
