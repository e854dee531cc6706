//! Marking the brokers that keyless records should avoid.
//!
//! A broker is *down* if its connection has failed, or if it has kept us waiting for longer than
//! `partitioner.availability.timeout.ms`. It *lags* if it is far behind the other brokers. The batch
//! for such a broker cannot be sent, so it stays open, and a thread that stuck to it would give that
//! broker most of its records. Brokers are only compared with each other, so a cluster that is far
//! away, or evenly overloaded, has none that lags.

use std::time::Duration;

use crate::accumulator::Budget;
use crate::base::ids::NodeIndex;
use crate::base::time::Time;
use crate::client::NetworkClient;
use crate::context::Context;
use crate::produce::{BrokerLoad, ProduceQueues};

/// A broker lags once it has kept us waiting this many times as long as the quickest does.
const LAG_FACTOR: u32 = 4;
/// Shorter waits are ordinary jitter.
const LAG_MIN: Duration = Duration::from_millis(25);

#[derive(Debug)]
pub(crate) struct Availability {
    /// One for each node. Only those of the brokers' first nodes are used.
    waits: Vec<Wait>,
    /// When a broker that goes on not answering will be down, or will lag.
    next_change_at: Time,
}

#[derive(Clone, Copy, Debug, Default)]
struct Wait {
    is_leader: bool,
    /// Since when it has had batches ready and has taken none.
    stalled_since: Option<Time>,
    /// Since when its oldest request, or else a batch that is ready, has been waiting.
    since: Option<Time>,
    /// How long the wait before this one took.
    last: Duration,
}

impl Availability {
    pub(crate) fn new() -> Self {
        Self { waits: Vec::new(), next_change_at: Time::NEVER }
    }

    pub(crate) fn next_deadline(&self) -> Time {
        self.next_change_at
    }

    /// Marks each broker, and says whether one has begun or ceased to lag. A keyless record that waits
    /// for room may then have other partitions to try.
    pub(crate) fn update<T>(
        &mut self,
        client: &NetworkClient<T>,
        produce: &ProduceQueues,
        cx: &Context,
    ) -> bool {
        let budget = &cx.accumulator.budget;
        let timeout = cx.config.availability_timeout.filter(|_| cx.config.adaptive);
        self.waits.resize(client.indexes().count(), Wait::default());
        self.next_change_at = Time::NEVER;
        let (mut quickest, mut leaders) = (Duration::MAX, 0);
        for node in client.brokers() {
            let nodes = node.and_next(cx.config.connections_per_broker);
            let loads = nodes.clone().map(|node| produce.load_of(node));
            let load = loads.reduce(BrokerLoad::with).unwrap_or_default();
            let oldest_request =
                nodes.clone().filter_map(|node| client.oldest_request_at(node)).min();
            // A connection that no partition uses is not dialled again, so its failure would never end.
            let matters = |node: &NodeIndex| !load.is_leader || produce.load_of(*node).is_leader;
            let has_failed = nodes.filter(matters).any(|node| client.has_failed(node));
            let wait = &mut self.waits[node];
            wait.observe(load, oldest_request, cx.now);
            let waiting = oldest_request.into_iter().chain(wait.stalled_since).min();
            let slow_at =
                waiting.zip(timeout).map_or(Time::NEVER, |(since, timeout)| since + timeout);
            budget.set_down(Budget::account_of(node), has_failed || slow_at <= cx.now);
            self.next_change_at = self.next_change_at.min(cx.if_ahead(slow_at));
            if wait.is_leader {
                (quickest, leaders) = (quickest.min(wait.latency(cx.now)), leaders + 1);
            }
        }
        let patience = quickest.saturating_mul(LAG_FACTOR).max(LAG_MIN);
        let mut has_changed = false;
        for node in client.brokers().filter(|node| self.waits[*node].is_leader) {
            let since = self.waits[node].since.filter(|_| leaders > 1);
            let lags_at = since.map_or(Time::NEVER, |since| since + patience);
            has_changed |= budget.set_lagging(Budget::account_of(node), lags_at <= cx.now);
            self.next_change_at = self.next_change_at.min(cx.if_ahead(lags_at));
        }
        has_changed
    }
}

impl Wait {
    fn observe(&mut self, load: BrokerLoad, oldest_request: Option<Time>, now: Time) {
        let stalled_since = self.stalled_since.filter(|_| load.last_request_at != Some(now));
        self.is_leader = load.is_leader;
        self.stalled_since = load.has_ready_batches.then(|| stalled_since.unwrap_or(now));
        let since = oldest_request.or(load.has_ready_batches.then(|| self.since.unwrap_or(now)));
        if let Some(former) = self.since.filter(|former| Some(*former) != since) {
            self.last = now.since(former);
        }
        self.since = since;
    }

    fn latency(&self, now: Time) -> Duration {
        self.last.max(self.since.map_or(Duration::ZERO, |since| now.since(since)))
    }
}
