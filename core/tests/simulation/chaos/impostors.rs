//! Faults that put another broker, or another cluster, where the producer expects its own.

use kuring_core::base::time::Time;

use super::{Chaos, Event};
use crate::simulation::context::Context;
use crate::simulation::network::Network;
use crate::simulation::routes::{Listener, Peer};

impl Chaos<'_> {
    /// The broker's address leads elsewhere for a while, or for good if the broker moves.
    pub(super) fn swap_address(
        &mut self,
        broker: i32,
        over_at: Time,
        network: &mut Network<'_>,
        cx: &mut Context,
    ) {
        let has_moved = self.moved.contains(&broker);
        let port =
            if has_moved { Listener::Second } else { Listener::First }.address(broker).port();
        let peer =
            Peer { broker: cx.random.i32(1..=self.scenario.brokers), is_foreign: cx.random.bool() };
        if peer == (Peer { broker, is_foreign: false }) {
            return;
        }
        cx.trace(format_args!("    port {port} leads to {peer:?}"));
        network.misroute(port, peer, cx);
        if has_moved || cx.chance(0.7) {
            self.agenda.add(over_at, Event::Reroute { port });
        } else {
            network.model.set_address(broker, Listener::Second.address(broker)).unwrap();
            self.moved.push(broker);
        }
    }

    /// Other producers get the first ids of the new cluster, and write batches that ours would pass
    /// for. It waits until every topic has been written to: only a topic id that has changed can
    /// tell the producer that this is a new cluster. Returns whether it was rebuilt.
    pub(crate) fn rebuild(&mut self, network: &mut Network<'_>, cx: &mut Context) -> bool {
        let (model, topics) = (&mut network.model, &self.scenario.topics);
        let partitions = self.partitions(model);
        let is_written = |name: &str| {
            let mut all = 0..model.partition_count(name).unwrap_or(0);
            all.any(|at| !model.batches(name, at).unwrap().is_empty())
        };
        if !topics.iter().all(|topic| is_written(&topic.name)) {
            return false;
        }
        let ids_used = model.issue_producer_id();
        model.rebuild();
        let (epoch, mut id) = (cx.random.i16(0..=1), 0);
        while id < ids_used {
            id = model.issue_producer_id();
            for &(topic, partition) in &partitions {
                for sequence in 0..cx.random.i32(1..=5) {
                    model
                        .append_for((id, epoch), sequence, &topics[topic].name, partition)
                        .unwrap();
                }
            }
        }
        network.cut_all(cx);
        cx.cover("cluster rebuilt");
        true
    }
}
