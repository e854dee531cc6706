//! The cluster's brokers as they come, move and go, and going back to the bootstrap list.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Sender;
use super::node::{Node, Role};
use crate::base::sync::lock;
use crate::config::Address;
use crate::protocol::metadata::{Broker, Response};
use crate::types::cluster::{BrokerInfo, ClusterInfo};
use crate::types::error::{Cause, ErrorKind, quoted};

/// With a trigger of 0, a request must still have some time to be answered.
const REBOOTSTRAP_AFTER_MIN: Duration = Duration::from_millis(500);

impl Sender {
    /// Keeps what [`describe_cluster`](Self::describe_cluster) tells. If the id shows that this is
    /// another cluster than before, nothing that the old one granted holds.
    pub(super) fn learn_cluster(&mut self, node: usize, response: &Response<'_>) {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let known_id = self.cluster.take().and_then(|cluster| cluster.id);
        let id = given(response.cluster_id).or_else(|| known_id.clone());
        if let Some(known) = known_id.filter(|known| Some(known) != id.as_ref()) {
            if self.cluster_change_warnings.allows(self.cx.now) {
                tracing::warn!(
                    "the cluster's id has changed from {} to {}",
                    quoted(&known),
                    quoted(response.cluster_id)
                );
            }
            self.identity.discard();
            if self.network.nodes[node].role == Role::Bootstrap {
                // Connections to the old cluster's brokers must not outlive it.
                self.dismiss_brokers(&BTreeMap::new(), Vec::new());
            }
            if self.transactor.has_epoch() {
                self.halt_transactions(ErrorKind::Broker, "the cluster's id has changed", None);
            }
            for (_, partition) in &mut self.partitions {
                partition.leader_epoch = None;
                partition.queue.disown_numbers();
            }
            self.topics.mark_all_stale(&mut self.cx);
        }
        let describe = |Broker { id, address, rack }: &Broker<'_>| BrokerInfo {
            id: *id,
            host: address.host().to_owned(),
            port: address.port(),
            rack: given(rack),
        };
        let mut brokers: Vec<BrokerInfo> = response.brokers.iter().map(describe).collect();
        brokers.sort_unstable_by_key(|broker| broker.id);
        let controller = (response.controller >= 0).then_some(response.controller);
        self.cluster = Some(ClusterInfo { id, controller, brokers, least_loaded: None });
    }

    pub(super) fn describe_cluster(&self) -> Option<ClusterInfo> {
        let usable = self
            .network
            .nodes
            .iter()
            .filter(|node| node.broker_id().is_some() && node.failures == 0);
        let load =
            |node: &&Node| (!node.is_established(), node.connection().map(|c| c.requests.len()));
        let least_loaded = usable.min_by_key(load).and_then(Node::broker_id);
        self.cluster.clone().map(|cluster| ClusterInfo { least_loaded, ..cluster })
    }

    /// Gives each listed broker a slot, and returns them by id. One that has moved gets a new slot.
    pub(super) fn admit_brokers(
        &mut self,
        listed: &BTreeMap<i32, Address>,
    ) -> BTreeMap<i32, usize> {
        let nodes = self.network.nodes.iter().enumerate();
        let unchanged = nodes.filter_map(|(slot, node)| {
            node.broker_id().filter(|id| listed.get(id) == Some(&node.address)).map(|id| (id, slot))
        });
        let mut slots: BTreeMap<i32, usize> = unchanged.collect();
        for (id, address) in listed {
            slots
                .entry(*id)
                .or_insert_with(|| self.network.add_broker(*id, address.clone(), &self.cx));
        }
        slots
    }

    /// Drops the brokers that have left or moved, so that nothing waits on one that is frozen.
    /// `moved` has the partitions whose leaders have just changed.
    pub(super) fn dismiss_brokers(
        &mut self,
        listed: &BTreeMap<i32, Address>,
        mut moved: Vec<usize>,
    ) {
        let mut unanswered = Vec::new();
        for node in 0..self.network.nodes.len() {
            let gone = &self.network.nodes[node];
            let Some(id) = gone.broker_id().filter(|id| listed.get(id) != Some(&gone.address))
            else {
                continue;
            };
            let cause = gone.cause("is no longer in the cluster at that address");
            let led =
                self.partitions.iter().filter(|(_, partition)| partition.leader == Some(node));
            for slot in led.take(gone.leads).map(|(slot, _)| slot).collect::<Vec<_>>() {
                self.set_leader(slot, None, &mut moved);
                self.topics.mark_stale(self.partitions[slot].topic.number(), &mut self.cx);
            }
            unanswered
                .extend(self.network.hang_up(node).into_iter().map(|r| (r.purpose, cause.clone())));
            let gone = &mut self.network.nodes[node];
            (gone.role, gone.wanted) = (Role::Vacant, false);
            if !listed.contains_key(&id) {
                lock(&self.cx.accumulator.board.brokers).remove(&id);
            }
        }
        self.review_moved(moved);
        unanswered.into_iter().for_each(|(purpose, cause)| self.abandon(purpose, &cause));
    }

    /// Moves partitions to the leaders that a Produce response names, which spares them the wait
    /// for metadata and the backoff.
    pub(super) fn follow_hints(&mut self, hints: &[(usize, (i32, i32))], named: &[Broker<'_>]) {
        let mut moved = Vec::new();
        for &(slot, (leader, epoch)) in hints {
            if self.partitions[slot].leader_epoch.is_none_or(|known| epoch <= known) {
                continue;
            }
            let known = self.network.nodes.iter().position(|node| node.broker_id() == Some(leader));
            let address = || Some(named.iter().find(|broker| broker.id == leader)?.address.clone());
            if let Some(node) =
                known.or_else(|| Some(self.network.add_broker(leader, address()?, &self.cx)))
            {
                self.partitions[slot].leader_epoch = Some(epoch);
                self.set_leader(slot, Some(node), &mut moved);
            }
        }
        self.review_moved(moved);
    }

    pub(super) fn rebootstrap_if_due(&mut self) {
        if let Some((since, after)) =
            self.topics.unanswered_since.zip(self.cx.config.rebootstrap_after)
            && self.network.nodes.iter().any(|node| node.broker_id().is_some())
            && self.cx.is_due(since + after.max(REBOOTSTRAP_AFTER_MIN))
        {
            let what =
                "no broker has given metadata within metadata.recovery.rebootstrap.trigger.ms";
            self.rebootstrap(&Cause::new(what));
        }
    }

    /// Forgets every broker and closes every connection, so that only the bootstrap list is left.
    pub(super) fn rebootstrap(&mut self, cause: &Cause) {
        if self.cx.config.rebootstrap_after.is_none() {
            return;
        }
        if self.health.cluster_warnings.allows(self.cx.now) {
            tracing::warn!("going back to bootstrap.servers: {cause}");
        }
        self.partitions.iter_mut().for_each(|(_, partition)| partition.leader_epoch = None);
        self.topics.unanswered_since = None;
        self.dismiss_brokers(&BTreeMap::new(), Vec::new());
        for slot in 0..self.network.nodes.len() {
            if self.network.nodes[slot].is_established() {
                let unanswered = self.network.hang_up(slot);
                unanswered.into_iter().for_each(|request| self.abandon(request.purpose, cause));
            }
        }
        self.topics.mark_all_stale(&mut self.cx);
    }
}
