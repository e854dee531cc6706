//! A producer's metrics, by name or as a Prometheus page.

use std::ffi::{CString, c_char, c_void};
use std::ptr;
use std::time::Duration;

use kuring::{Histogram, Metric, MetricKind, Sample};

use crate::pointers::borrow;
use crate::producer::{either, kuring_producer};
use crate::status::{Problem, guard, kuring_status};
use crate::text::c_string;

/// How a metric's values behave.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum kuring_metric_kind {
    /// A total, which only rises.
    KURING_COUNTER = 0,
    /// A level, which rises and falls.
    KURING_GAUGE = 1,
    /// Durations, counted in buckets.
    KURING_HISTOGRAM = 2,
}

/// One bucket of a histogram.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct kuring_bucket {
    /// Its upper bound. That of the last is infinity.
    pub seconds: f64,
    /// How many durations are at most that long.
    pub count: u64,
}

/// The value of a metric: for the producer, or for one topic, broker or cause. Later versions may
/// add fields at the end.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct kuring_sample {
    /// As in docs/monitoring.md, such as "kuring_records_written_total".
    pub name: *const c_char,
    /// One sentence that says what it measures.
    pub help: *const c_char,
    /// "topic", "broker", "cause" or NULL.
    pub label: *const c_char,
    /// Which one, or NULL.
    pub label_value: *const c_char,
    /// Later versions may add values.
    pub kind: kuring_metric_kind,
    /// For a histogram, how many durations it has. An age that is not known yet is NaN.
    pub value: f64,
    /// For a histogram, their sum.
    pub sum_seconds: f64,
    /// For a histogram, its buckets in rising order.
    pub buckets: *const kuring_bucket,
    /// It is 0 for the other kinds.
    pub bucket_count: usize,
}

/// Hears one sample, which is good until it returns.
pub type kuring_sample_visitor =
    Option<unsafe extern "C" fn(context: *mut c_void, sample: *const kuring_sample)>;

/// Hears a text of `len` bytes and a NUL, which is good until it returns.
pub type kuring_text_visitor =
    Option<unsafe extern "C" fn(context: *mut c_void, text: *const c_char, len: usize)>;

/// Takes a snapshot of the metrics, and calls `visit` for each sample. It takes a lock and allocates,
/// so call it away from the thread that must be quick.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_metrics(
    producer: *const kuring_producer,
    visit: kuring_sample_visitor,
    context: *mut c_void,
) -> kuring_status {
    guard(|| {
        let visit = visit.ok_or(Problem::NO_VISITOR)?;
        // SAFETY: the contract.
        let producer = unsafe { borrow(producer) }?;
        let snapshot = either!(producer, it => it.metrics());
        for metric in Metric::all() {
            for sample in metric.samples(&snapshot) {
                // SAFETY: the caller gave a function of this type, and the context that it expects.
                lend(metric, &sample, |sample| unsafe { visit(context, sample) });
            }
        }
        Ok(())
    })
}

/// The same, but it calls `visit` once, with the whole snapshot in Prometheus's text format.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_prometheus(
    producer: *const kuring_producer,
    visit: kuring_text_visitor,
    context: *mut c_void,
) -> kuring_status {
    guard(|| {
        let visit = visit.ok_or(Problem::NO_VISITOR)?;
        // SAFETY: the contract.
        let producer = unsafe { borrow(producer) }?;
        let page = c_string(&either!(producer, it => it.metrics()).to_prometheus());
        // SAFETY: the caller gave a function of this type, and the context that it expects.
        unsafe { visit(context, page.as_ptr(), page.count_bytes()) };
        Ok(())
    })
}

fn lend(metric: &Metric, sample: &Sample<'_>, visit: impl FnOnce(&kuring_sample)) {
    let (name, help) = (c_string(&metric.name()), c_string(&metric.help()));
    let (label, label_value) =
        sample.label().map(|(key, value)| (c_string(&key), c_string(&value))).unzip();
    let or_null = |text: &Option<CString>| text.as_ref().map_or(ptr::null(), |text| text.as_ptr());
    let buckets = sample.histogram().into_iter().flat_map(Histogram::buckets);
    let buckets: Vec<_> = buckets
        .map(|(bound, count)| kuring_bucket {
            seconds: if bound == Duration::MAX { f64::INFINITY } else { bound.as_secs_f64() },
            count,
        })
        .collect();
    visit(&kuring_sample {
        name: name.as_ptr(),
        help: help.as_ptr(),
        label: or_null(&label),
        label_value: or_null(&label_value),
        kind: match metric.kind() {
            MetricKind::Counter => kuring_metric_kind::KURING_COUNTER,
            MetricKind::Histogram => kuring_metric_kind::KURING_HISTOGRAM,
            _ => kuring_metric_kind::KURING_GAUGE,
        },
        value: sample.value(),
        sum_seconds: sample.histogram().map_or(0.0, |histogram| histogram.sum().as_secs_f64()),
        buckets: buckets.as_ptr(),
        bucket_count: buckets.len(),
    });
}
