//! The latencies of a stretch of records, and kafka-producer-perf-test's lines about them.
//!
//! Times are in microseconds.

use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};

const HISTOGRAM_MAX: u64 = 24 * 3600 * 1_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;
const BYTES_IN_MB: f64 = (1 << 20) as f64;
/// Each with its key in JSON.
const QUANTILES: [(&str, f64); 5] =
    [("p50", 0.5), ("p95", 0.95), ("p99", 0.99), ("p99_9", 0.999), ("p99_99", 0.9999)];

/// What a progress line needs.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    pub(super) start: u64,
    records: u64,
    bytes: u64,
    latency_sum: u128,
    latency_max: u64,
}

impl Totals {
    pub(super) fn starting_at(start: u64) -> Self {
        Self { start, records: 0, bytes: 0, latency_sum: 0, latency_max: 0 }
    }

    #[inline]
    pub(super) fn add(&mut self, latency: u64, bytes: u64) {
        self.records += 1;
        self.bytes += bytes;
        self.latency_sum += u128::from(latency);
        self.latency_max = self.latency_max.max(latency);
    }

    pub(super) fn progress_line(&self, end: u64) -> String {
        let [rate, megabytes, average, max] = self.figures(end);
        format!(
            "{} records sent, {rate:.1} records/sec ({megabytes:.2} MB/sec), \
             {average:.1} ms avg latency, {max:.1} ms max latency.",
            self.records
        )
    }

    fn figures(&self, end: u64) -> [f64; 4] {
        let seconds = self.seconds(end);
        let megabytes = self.bytes as f64 / BYTES_IN_MB / seconds;
        let rate = self.records as f64 / seconds;
        [rate, megabytes, self.latency_average() / 1e3, self.latency_max as f64 / 1e3]
    }

    fn seconds(&self, end: u64) -> f64 {
        end.saturating_sub(self.start).max(1) as f64 / 1e6
    }

    fn latency_average(&self) -> f64 {
        self.latency_sum as f64 / self.records.max(1) as f64
    }
}

/// What a summary line needs. The stretch starts with the earliest send among its records.
pub(super) struct Latencies {
    totals: Totals,
    histogram: Histogram<u64>,
}

impl Latencies {
    pub(super) fn new() -> Self {
        let histogram = Histogram::new_with_max(HISTOGRAM_MAX, SIGNIFICANT_DIGITS);
        let histogram = histogram.expect("the bounds are valid constants");
        Self { totals: Totals::starting_at(u64::MAX), histogram }
    }

    #[inline]
    pub(super) fn add(&mut self, sent: u64, latency: u64, bytes: u64) {
        self.totals.start = self.totals.start.min(sent);
        self.totals.add(latency, bytes);
        self.histogram.saturating_record(latency);
    }

    /// `label` goes between the count and "records".
    pub(super) fn summary_line(&self, label: &str, end: u64) -> String {
        let [rate, megabytes, average, max] = self.totals.figures(end);
        let [p50, p95, p99, p999, _] = self.percentiles().map(|micros| micros / 1000);
        format!(
            "{}{label} records sent, {rate:.6} records/sec ({megabytes:.2} MB/sec), \
             {average:.2} ms avg latency, {max:.2} ms max latency, \
             {p50} ms 50th, {p95} ms 95th, {p99} ms 99th, {p999} ms 99.9th.",
            self.totals.records
        )
    }

    pub(super) fn microseconds_line(&self) -> String {
        let [p50, p95, p99, p999, p9999] = self.percentiles();
        format!(
            "{p50} us 50th, {p95} us 95th, {p99} us 99th, {p999} us 99.9th, {p9999} us 99.99th, {} us max",
            self.totals.latency_max
        )
    }

    pub(super) fn to_json(&self, end: u64) -> Value {
        let [rate, megabytes, ..] = self.totals.figures(end);
        let keys = QUANTILES.iter().map(|(key, _)| (*key).to_owned());
        let mut latency: Map<_, _> = keys.zip(self.percentiles().map(Value::from)).collect();
        latency.insert("avg".to_owned(), self.totals.latency_average().into());
        latency.insert("max".to_owned(), self.totals.latency_max.into());
        json!({
            "records": self.totals.records,
            "value_bytes": self.totals.bytes,
            "seconds": self.totals.seconds(end),
            "records_per_second": rate,
            "mb_per_second": megabytes,
            "latency_us": latency,
        })
    }

    fn percentiles(&self) -> [u64; 5] {
        let at = |quantile| self.histogram.value_at_quantile(quantile);
        QUANTILES.map(|(_, quantile)| at(quantile).min(self.totals.latency_max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_hold_the_right_figures() {
        let mut latencies = Latencies::new();
        for millis in 1..=1000 {
            latencies.add(1_000_000 + millis - 1, millis * 1000, 4096);
        }
        assert_eq!(
            latencies.totals.progress_line(3_000_000),
            "1000 records sent, 500.0 records/sec (1.95 MB/sec), 500.5 ms avg latency, \
             1000.0 ms max latency."
        );
        assert_eq!(
            latencies.summary_line(" steady state", 3_000_000),
            "1000 steady state records sent, 500.000000 records/sec (1.95 MB/sec), \
             500.50 ms avg latency, 1000.00 ms max latency, \
             500 ms 50th, 950 ms 95th, 990 ms 99th, 999 ms 99.9th."
        );
    }

    #[test]
    fn microseconds_are_exact_while_they_are_few() {
        let mut latencies = Latencies::new();
        (1..=2000).for_each(|micros| latencies.add(0, micros, 1 << 19));
        assert_eq!(
            latencies.microseconds_line(),
            "1000 us 50th, 1900 us 95th, 1980 us 99th, 1998 us 99.9th, 2000 us 99.99th, 2000 us max"
        );
        let expected = json!({
            "records": 2000, "value_bytes": 1000 << 20, "seconds": 4.0,
            "records_per_second": 500.0, "mb_per_second": 250.0,
            "latency_us": {
                "avg": 1000.5, "max": 2000,
                "p50": 1000, "p95": 1900, "p99": 1980, "p99_9": 1998, "p99_99": 2000,
            },
        });
        assert_eq!(latencies.to_json(4_000_000), expected);
    }
}
