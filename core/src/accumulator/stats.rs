//! The live status and counters of a producer, and the snapshots that any thread takes of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;

use super::{Accumulator, Activity, Topic};
use crate::base::sync::{Mutex, lock};
use crate::base::time::Time;
use crate::config::Config;
use crate::metrics::counters::{BrokerCounters, Counter, RefusalCounters, TrafficCounters};
use crate::metrics::status::SharedStatus;
use crate::metrics::{Metrics, Status, TopicMetrics};
use crate::types::error::{Cause, Error, Refusal};

static NEXT_PRODUCER_NUMBER: AtomicU64 = AtomicU64::new(1);

/// What the sender publishes for `status` and `metrics`.
#[derive(Debug)]
pub(crate) struct Stats {
    pub(crate) status: SharedStatus,
    pub(super) activity: Activity,
    pub(crate) traffic: TrafficCounters,
    pub(crate) buffer_exhaustions: Counter,
    pub(crate) brokers: Mutex<BTreeMap<i32, Arc<BrokerCounters>>>,
    /// Padded, so that a caller who is refused in a loop does not slow the sender.
    refusals: CachePadded<RefusalCounters>,
    client_id: String,
    producer_number: u64,
}

impl Stats {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            status: SharedStatus::new(),
            activity: Activity::default(),
            traffic: TrafficCounters::default(),
            buffer_exhaustions: Counter::default(),
            brokers: Mutex::default(),
            refusals: CachePadded::new(RefusalCounters::new()),
            client_id: config.client_id.clone().unwrap_or_default(),
            producer_number: NEXT_PRODUCER_NUMBER.fetch_add(1, Relaxed),
        }
    }
}

impl Accumulator {
    /// Counts a send that is about to return `error`. Call it once for each such send, where the
    /// error arises. It takes no lock and allocates nothing.
    #[cold]
    pub fn count_refusal(&self, error: &Error) {
        self.stats.refusals.add(error.kind());
    }

    /// The producer's health. It takes no lock.
    pub fn status(&self, now: Time) -> Status {
        if self.is_inherited() {
            Status::fatal(Cause::new(Refusal::Forked))
        } else {
            self.stats.status.read(now)
        }
    }

    /// A snapshot of the counters.
    pub fn metrics(&self, now: Time) -> Metrics {
        let (stats, slab) = (&self.stats, &self.budget.slab);
        let (mut topics, mut brokers, mut all_in_rings) = (Vec::new(), Vec::new(), 0);
        if !self.is_inherited() {
            for topic in self.topics.all() {
                let in_rings = records_in_rings(&topic);
                all_in_rings += in_rings;
                let traffic = topic.counters.snapshot(in_rings);
                topics.push(TopicMetrics { name: topic.name().to_string(), traffic });
            }
            brokers.extend(lock(&stats.brokers).iter().map(|(id, broker)| broker.snapshot(*id)));
        }
        topics.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Metrics {
            client_id: stats.client_id.clone(),
            producer_number: stats.producer_number,
            buffer_bytes: slab.len_of(slab.pages.total()) as u64,
            buffer_used_bytes: slab.len_of(slab.pages.total() - slab.pages.free()) as u64,
            buffer_exhaustions: stats.buffer_exhaustions.get(),
            waiting_sends: self.wait_queue.len().into(),
            metadata_age: stats.status.last_metadata_response.age(now),
            traffic: stats.traffic.snapshot(all_in_rings),
            topics,
            brokers,
            refusals: stats.refusals.snapshot(),
        }
    }
}

/// A batch already counts its records, so reading them here spares each send a counter.
fn records_in_rings(topic: &Topic) -> u64 {
    let partitions = topic.table.get().into_iter().flatten();
    let holding = topic.holding.as_ref().map(|holding| &holding.partition);
    partitions.chain(holding).map(|partition| partition.ring.records()).sum()
}
