//! Keeping the table of nodes in line with the brokers that the cluster has.

use std::collections::BTreeMap;

use super::NetworkClient;
use super::node::{Node, Role};
use crate::base::address::Address;
use crate::base::ids::{BrokerId, NodeIndex};
use crate::base::sync::lock;
use crate::context::Context;
use crate::types::error::Cause;

impl<T> NetworkClient<T> {
    pub(crate) fn knows_brokers(&self) -> bool {
        self.nodes.iter().any(Node::is_broker)
    }

    /// The first node of each broker.
    pub(crate) fn brokers(&self) -> impl Iterator<Item = NodeIndex> {
        self.indexes().filter(|index| self.nodes[*index].stands_for_broker())
    }

    pub(crate) fn node_of(&self, broker: BrokerId) -> Option<NodeIndex> {
        self.brokers().find(|index| self.name(*index).broker_id() == Some(broker))
    }

    /// The broker that has not failed and has the fewest requests in flight, connected if possible.
    pub(crate) fn least_loaded_broker(&self) -> Option<BrokerId> {
        let nodes_of = |first: NodeIndex| {
            let extra = self.nodes[first.get() + 1..].iter().take_while(|node| node.rank > 0);
            extra.chain([&self.nodes[first]])
        };
        let load = |first: &NodeIndex| {
            let requests = nodes_of(*first).filter_map(Node::connection).map(|c| c.requests.len());
            (!nodes_of(*first).any(Node::is_established), requests.reduce(usize::saturating_add))
        };
        let usable = self.brokers().filter(|first| !self.has_failed(*first));
        self.name(usable.min_by_key(load)?).broker_id()
    }

    /// Adds the nodes of a broker, and returns the first.
    pub(crate) fn add_broker(&mut self, id: BrokerId, address: Address, cx: &Context) -> NodeIndex {
        // A broker's nodes become vacant together, so there is room for all.
        let vacant = self.indexes().find(|index| !self.nodes[*index].is_in_use());
        let first = vacant.unwrap_or(NodeIndex::new(self.nodes.len()));
        let counters = lock(&cx.accumulator.stats.brokers).entry(id.0).or_default().clone();
        for (rank, index) in first.and_next(cx.config.connections_per_broker).enumerate() {
            // The serial goes on counting, so that no connection id is ever used twice.
            let serial = vacant.map_or(0, |_| self.nodes[index].serial);
            let mut node = Node::new(Role::Broker(id), address.clone(), serial);
            (node.rank, node.counters) = (rank, counters.clone());
            match vacant {
                Some(_) => self.nodes[index] = node,
                None => self.nodes.push(node),
            }
        }
        first
    }

    /// Gives the first node of each listed broker. A broker that is new, or has moved, gets new nodes.
    pub(crate) fn add_brokers(
        &mut self,
        listed: &BTreeMap<BrokerId, Address>,
        cx: &Context,
    ) -> BTreeMap<BrokerId, NodeIndex> {
        let unchanged = self.brokers().filter_map(|index| {
            let name = self.name(index);
            name.broker_id().filter(|id| listed.get(id) == Some(&name.address)).zip(Some(index))
        });
        let mut nodes: BTreeMap<_, _> = unchanged.collect();
        for (id, address) in listed {
            nodes.entry(*id).or_insert_with(|| self.add_broker(*id, address.clone(), cx));
        }
        nodes
    }

    /// Removes the brokers that are not listed at their addresses, and returns their nodes. Their
    /// requests fail at once, so that nothing waits on a broker that is frozen.
    pub(crate) fn retain_brokers(
        &mut self,
        listed: &BTreeMap<BrokerId, Address>,
        cx: &Context,
    ) -> Vec<NodeIndex> {
        let mut removed = Vec::new();
        for index in self.indexes() {
            let name = self.name(index);
            let Some(id) = name.broker_id().filter(|id| listed.get(id) != Some(&name.address))
            else {
                continue;
            };
            self.close(index, &name.cause("is no longer in the cluster at that address"), false);
            let node = &mut self.nodes[index];
            (node.name.role, node.is_wanted) = (Role::Vacant, false);
            if !listed.contains_key(&id) {
                lock(&cx.accumulator.stats.brokers).remove(&id.0);
            }
            removed.push(index);
        }
        removed
    }

    /// Closes every established connection, and fails its requests with `cause`.
    pub(crate) fn close_established(&mut self, cause: &Cause) {
        for index in self.indexes() {
            if self.is_established(index) {
                self.close(index, cause, false);
            }
        }
    }
}
