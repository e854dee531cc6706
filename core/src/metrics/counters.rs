//! The live counters behind a snapshot. Only the sender thread writes them, except for the refusals.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::histogram::LiveHistogram;
use super::{BrokerMetrics, Traffic};
use crate::types::error::ErrorKind;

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

/// The sends that have returned an error, by its kind. Any thread adds to them.
#[derive(Debug)]
pub(crate) struct RefusalCounters([AtomicU64; ErrorKind::ALL.len()]);

impl RefusalCounters {
    pub(crate) fn new() -> Self {
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }

    pub(crate) fn add(&self, kind: ErrorKind) {
        self.0[kind as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn snapshot(&self) -> [u64; ErrorKind::ALL.len()] {
        self.0.each_ref().map(|count| count.load(Relaxed))
    }
}

#[derive(Debug, Default)]
pub(crate) struct TrafficCounters {
    /// Records that the sender has taken from the rings.
    pub(crate) records_taken: Counter,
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
    /// `in_rings` is the number of records that the sender has not taken yet.
    pub(crate) fn snapshot(&self, in_rings: u64) -> Traffic {
        let [records_written, records_not_written, records_unknown] =
            [&self.records_written, &self.records_not_written, &self.records_unknown]
                .map(Counter::get);
        // A sender that breaks down also fails the records that it has never taken.
        let settled = records_written + records_not_written + records_unknown;
        Traffic {
            records_pending: in_rings + self.records_taken.get().saturating_sub(settled),
            records_written,
            records_not_written,
            records_unknown,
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
