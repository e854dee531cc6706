//! The latencies of a stretch of records, and kafka-producer-perf-test's lines about them.
//!
//! Times are in microseconds.

use hdrhistogram::Histogram;

const HISTOGRAM_MAX: u64 = 24 * 3600 * 1_000_000;
const SIGNIFICANT_DIGITS: u8 = 3;
const BYTES_IN_MB: f64 = (1 << 20) as f64;

/// What a progress line needs.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    pub(super) start: u64,
    records: u64,
    latency_sum: u128,
    latency_max: u64,
}

impl Totals {
    pub(super) fn starting_at(start: u64) -> Self {
        Self { start, records: 0, latency_sum: 0, latency_max: 0 }
    }

    #[inline]
    pub(super) fn add(&mut self, latency: u64) {
        self.records += 1;
        self.latency_sum += u128::from(latency);
        self.latency_max = self.latency_max.max(latency);
    }

    pub(super) fn progress_line(&self, end: u64, record_size: u32) -> String {
        let [rate, megabytes, average, max] = self.figures(end, record_size);
        format!(
            "{} records sent, {rate:.1} records/sec ({megabytes:.2} MB/sec), \
             {average:.1} ms avg latency, {max:.1} ms max latency.",
            self.records
        )
    }

    fn figures(&self, end: u64, record_size: u32) -> [f64; 4] {
        let rate = self.records as f64 * 1e6 / end.saturating_sub(self.start).max(1) as f64;
        let average = self.latency_sum as f64 / self.records.max(1) as f64;
        let megabytes = rate * f64::from(record_size) / BYTES_IN_MB;
        [rate, megabytes, average / 1e3, self.latency_max as f64 / 1e3]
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
    pub(super) fn add(&mut self, sent: u64, latency: u64) {
        self.totals.start = self.totals.start.min(sent);
        self.totals.add(latency);
        self.histogram.saturating_record(latency);
    }

    /// `label` goes between the count and "records".
    pub(super) fn summary_line(&self, label: &str, end: u64, record_size: u32) -> String {
        let [rate, megabytes, average, max] = self.totals.figures(end, record_size);
        let [p50, p95, p99, p999] = [0.5, 0.95, 0.99, 0.999].map(|quantile| {
            self.histogram.value_at_quantile(quantile).min(self.totals.latency_max) / 1000
        });
        format!(
            "{}{label} records sent, {rate:.6} records/sec ({megabytes:.2} MB/sec), \
             {average:.2} ms avg latency, {max:.2} ms max latency, \
             {p50} ms 50th, {p95} ms 95th, {p99} ms 99th, {p999} ms 99.9th.",
            self.totals.records
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_hold_the_right_figures() {
        let mut latencies = Latencies::new();
        for millis in 1..=1000 {
            latencies.add(1_000_000 + millis - 1, millis * 1000);
        }
        assert_eq!(
            latencies.totals.progress_line(3_000_000, 4096),
            "1000 records sent, 500.0 records/sec (1.95 MB/sec), 500.5 ms avg latency, \
             1000.0 ms max latency."
        );
        assert_eq!(
            latencies.summary_line(" steady state", 3_000_000, 4096),
            "1000 steady state records sent, 500.000000 records/sec (1.95 MB/sec), \
             500.50 ms avg latency, 1000.00 ms max latency, \
             500 ms 50th, 950 ms 95th, 990 ms 99th, 999 ms 99.9th."
        );
    }
}
