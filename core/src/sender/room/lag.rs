//! Noticing a broker that has fallen far behind the others, so that keyless records go elsewhere.
//!
//! The batch for such a broker cannot be sent, so it stays open, and a thread that stuck to it
//! would give that broker most of its records. Brokers are only compared with each other. A far
//! cluster, or one that is evenly overloaded, has none that lags.

use std::time::Duration;

use crate::accumulator::Budget;
use crate::base::time::Time;
use crate::sender::Sender;
use crate::sender::node::Node;

/// A broker lags once it has kept us waiting this many times as long as the quickest does.
const LAG_FACTOR: u32 = 4;
/// Shorter waits are ordinary jitter.
const LAG_MIN: Duration = Duration::from_millis(25);

/// One for each slot of the table of nodes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lag {
    /// Since when its oldest request, or a batch that is due, has been waiting.
    since: Option<Time>,
    /// How long the wait before this one took.
    last_wait: Duration,
}

impl Lag {
    fn observe(&mut self, node: &Node, now: Time) {
        let has_batches = !node.outbox.ready.is_empty();
        let since = node.waited_for_since().or(has_batches.then(|| self.since.unwrap_or(now)));
        if let Some(former) = self.since.filter(|former| Some(*former) != since) {
            self.last_wait = now.since(former);
        }
        self.since = since;
    }

    fn latency(&self, now: Time) -> Duration {
        self.last_wait.max(self.since.map_or(Duration::ZERO, |since| now.since(since)))
    }
}

impl Sender {
    pub(super) fn judge_lag(&mut self) {
        let Self { network, room, cx, .. } = self;
        room.lags.resize(network.nodes.len(), Lag::default());
        let (mut quickest, mut leaders) = (Duration::MAX, 0);
        for (node, lag) in network.nodes.iter().zip(&mut room.lags) {
            lag.observe(node, cx.now);
            if node.leads > 0 {
                quickest = quickest.min(lag.latency(cx.now));
                leaders += 1;
            }
        }
        let patience = quickest.saturating_mul(LAG_FACTOR).max(LAG_MIN);
        for (slot, (node, lag)) in network.nodes.iter().zip(&room.lags).enumerate() {
            if node.leads > 0 {
                let lags = leaders > 1 && lag.since.is_some_and(|at| cx.is_due(at + patience));
                // A keyless record that waits for room may now have other partitions to try.
                room.made |= cx.accumulator.budget.set_lagging(Budget::account_of(slot), lags);
            }
        }
    }
}
