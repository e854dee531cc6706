//! The live counters behind a snapshot. Only the sender thread writes them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{BUCKETS, BrokerMetrics, FIRST_BOUND, Histogram, Traffic};

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// With one writer this needs no read-modify-write.
    pub(crate) fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    pub(crate) fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct LiveHistogram {
    counts: [Counter; BUCKETS],
    sum_micros: Counter,
}

impl LiveHistogram {
    pub(crate) fn add(&self, duration: Duration) {
        let multiples = (duration.as_nanos() as u64).div_ceil(FIRST_BOUND.as_nanos() as u64);
        self.counts[(multiples.next_power_of_two().ilog2() as usize).min(BUCKETS - 1)].add(1);
        self.sum_micros.add(duration.as_micros() as u64);
    }

    fn snapshot(&self) -> Histogram {
        Histogram {
            counts: self.counts.each_ref().map(Counter::get),
            sum: Duration::from_micros(self.sum_micros.get()),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct TrafficCounters {
    pub(crate) records_written: Counter,
    pub(crate) records_not_written: Counter,
    pub(crate) records_unknown: Counter,
    pub(crate) records_retried: Counter,
    pub(crate) batches_sent: Counter,
    pub(crate) batch_splits: Counter,
    pub(crate) uncompressed_bytes: Counter,
    pub(crate) sent_bytes: Counter,
    pub(crate) queue_time: LiveHistogram,
    pub(crate) delivery_latency: LiveHistogram,
}

impl TrafficCounters {
    pub(crate) fn snapshot(&self) -> Traffic {
        Traffic {
            records_written: self.records_written.get(),
            records_not_written: self.records_not_written.get(),
            records_unknown: self.records_unknown.get(),
            records_retried: self.records_retried.get(),
            batches_sent: self.batches_sent.get(),
            batch_splits: self.batch_splits.get(),
            uncompressed_bytes: self.uncompressed_bytes.get(),
            sent_bytes: self.sent_bytes.get(),
            queue_time: self.queue_time.snapshot(),
            delivery_latency: self.delivery_latency.snapshot(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct BrokerCounters {
    pub(crate) connected: Counter,
    pub(crate) connections: Counter,
    pub(crate) connection_failures: Counter,
    pub(crate) requests: Counter,
    pub(crate) requests_in_flight: Counter,
    pub(crate) sent_bytes: Counter,
    pub(crate) received_bytes: Counter,
    pub(crate) throttled_millis: Counter,
    pub(crate) request_latency: LiveHistogram,
}

impl BrokerCounters {
    pub(crate) fn snapshot(&self, id: i32) -> BrokerMetrics {
        BrokerMetrics {
            id,
            connected: self.connected.get() != 0,
            connections: self.connections.get(),
            connection_failures: self.connection_failures.get(),
            requests: self.requests.get(),
            requests_in_flight: self.requests_in_flight.get(),
            sent_bytes: self.sent_bytes.get(),
            received_bytes: self.received_bytes.get(),
            throttled: Duration::from_millis(self.throttled_millis.get()),
            request_latency: self.request_latency.snapshot(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_counted_under_the_first_bound_that_it_does_not_exceed() {
        let micros = Duration::from_micros;
        let live = LiveHistogram::default();
        assert_eq!(live.snapshot().quantile(0.5), None);
        [0, 100, 101, 800]
            .map(micros)
            .into_iter()
            .chain([Duration::from_secs(999)])
            .for_each(|d| live.add(d));
        let histogram = live.snapshot();
        let first: Vec<_> = histogram.buckets().take(4).collect();
        assert_eq!(first, [(micros(100), 2), (micros(200), 3), (micros(400), 3), (micros(800), 4)]);
        assert_eq!((histogram.count(), histogram.sum()), (5, micros(999_001_001)));
        assert_eq!(
            [0.5, 1.0].map(|q| histogram.quantile(q)),
            [Some(micros(200)), Some(Duration::MAX)]
        );
    }
}
