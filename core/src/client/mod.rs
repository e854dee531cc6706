//! The network client: connections to brokers, and the requests in flight on them.
//!
//! A *node* is an entry of `bootstrap.servers` or a broker, and has at most one connection. A broker has
//! `connections.per.broker` nodes in a row. The first stands for the broker, and the *extra* ones are
//! dialled only for the partitions that are given to them.
//!
//! A new connection agrees on API versions, logs in if SASL is set, and verifies that it has reached
//! the broker that was meant. Only then is it *established* and takes the requests of other components.
//!
//! The client does not know what those requests mean. Each carries a tag of type `T`, which comes
//! back with its [`Response`], or in an [`Event`] if there will be none. The client owns the table of
//! nodes and touches nothing else but the brokers' metrics. It does no I/O: it gives [`Action`]s to
//! a driver, and is told what came of them.

mod actions;
mod api_versions_probe;
mod bootstrap;
mod brokers;
mod connecting;
mod connection;
mod frame;
mod node;
mod requests;
mod responses;
mod sasl_session;
#[cfg(all(test, not(loom)))]
mod tests;
mod trouble;
mod verification;

use std::collections::VecDeque;

pub use actions::{Action, ConnectionId, Endpoint, Lookup, NoSocket, Progress, Route};
use bootstrap::Resolution;
pub(crate) use bootstrap::giving_up_on;
pub use frame::{Frame, Job};
pub(crate) use node::NodeName;
use node::{Node, Role};
pub(crate) use requests::{Priority, RequestBuilder};
pub(crate) use responses::Response;
pub use sasl_session::{Answer, Authenticator, Exchange};

use crate::base::ids::NodeIndex;
use crate::base::time::Time;
use crate::context::Context;
use crate::protocol::TopicId;
use crate::protocol::api_versions::{Features, Versions};
use crate::types::error::Cause;

/// What the other components have to know of.
#[derive(Debug)]
pub(crate) enum Event<T> {
    /// A connection has become established. `sampled_topic` is the id that its broker has for the
    /// topic that was named while it was verified, if one was.
    Connected { features: Features, sampled_topic: Option<(String, TopicId)> },
    /// A connection has ended, or could not be made, other than by our own choice.
    Disconnected,
    /// No host has resolved within `bootstrap.resolve.timeout.ms`, so calls should stop waiting.
    Unresolved,
    /// A request that expects no response has been handed to the socket.
    RequestSent(T),
    /// A request will get no response. The broker may have acted on it.
    RequestFailed { node: NodeIndex, tag: T, cause: Cause, timed_out: bool },
    /// A broker's address leads to another broker or cluster, so the bootstrap list should be asked.
    WrongAddress(Cause),
}

pub(crate) struct NetworkClient<T> {
    /// The bootstrap addresses come first, and then the brokers.
    nodes: Vec<Node<T>>,
    resolution: Resolution,
    client_id: String,
    authenticator: Option<Box<dyn Authenticator>>,
    verifier: verification::Verifier,
    actions: VecDeque<Action>,
    /// The connections whose progress the driver is to measure after this turn.
    stalled: Vec<ConnectionId>,
    events: VecDeque<Event<T>>,
}

impl<T> NetworkClient<T> {
    pub(crate) fn new(cx: &mut Context) -> Self {
        let bootstrap = cx.config.bootstrap.iter();
        let mut nodes: Vec<_> =
            bootstrap.map(|address| Node::new(Role::Bootstrap, address.clone(), 0)).collect();
        // Without this, a fleet of producers with the same list would all start on one broker.
        cx.random.shuffle(&mut nodes);
        Self {
            nodes,
            resolution: Resolution::new(&cx.config),
            client_id: cx.config.client_id.clone().unwrap_or_default(),
            authenticator: None,
            verifier: verification::Verifier::default(),
            actions: VecDeque::new(),
            stalled: Vec::new(),
            events: VecDeque::new(),
        }
    }

    pub(crate) fn authenticate_with(&mut self, authenticator: Box<dyn Authenticator>) {
        self.authenticator = Some(authenticator);
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event<T>> {
        self.events.pop_front()
    }

    pub(crate) fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub(crate) fn poll_stalled(&mut self) -> Option<ConnectionId> {
        self.stalled.pop()
    }

    /// When a timeout or a pause of some node ends.
    pub(crate) fn next_deadline(&self, cx: &Context) -> Time {
        let of_nodes = self.nodes.iter().map(|node| node.next_deadline(cx));
        of_nodes.fold(self.resolution.deadline(), Time::min)
    }

    /// Moves each connection's setup on, hands the requests of this turn to the driver, and dials
    /// the nodes that are needed. `is_needed` is asked about a node that has no connection, and is
    /// told whether its last one failed. `sample_topic` names a topic that a broker leads.
    pub(crate) fn end_turn<'a>(
        &mut self,
        is_needed: impl Fn(NodeIndex, bool) -> bool,
        sample_topic: impl Fn(NodeIndex) -> Option<&'a str>,
        cx: &mut Context,
    ) {
        for index in self.indexes() {
            self.advance_sasl_session(index, cx);
            self.send_verification(index, &sample_topic, cx);
            self.close_if_retired(index, cx);
            self.transmit(index);
            let node = &self.nodes[index];
            if node.is_down()
                && node.is_in_use()
                && node.retry_at <= cx.now
                && (node.is_wanted || is_needed(index, node.failures > 0))
            {
                self.connect(index, cx);
            }
        }
        self.close_bootstrap_connections();
    }

    /// Every node's index. The iterator does not borrow the client.
    pub(crate) fn indexes(&self) -> impl Iterator<Item = NodeIndex> + use<T> {
        (0..self.nodes.len()).map(NodeIndex::new)
    }

    /// The node's name, for making the cause of an error.
    pub(crate) fn name(&self, index: NodeIndex) -> &NodeName {
        &self.nodes[index].name
    }

    /// The versions that the node's broker speaks, if its connection is established.
    pub(crate) fn versions(&self, index: NodeIndex) -> Option<Versions> {
        self.nodes[index].connection()?.versions()
    }

    pub(crate) fn is_established(&self, index: NodeIndex) -> bool {
        self.nodes[index].is_established()
    }

    /// Whether the node's last connection failed, and none has been established since.
    pub(crate) fn has_failed(&self, index: NodeIndex) -> bool {
        self.nodes[index].failures > 0
    }

    /// The id of the node's present or latest connection.
    pub(crate) fn connection_id(&self, index: NodeIndex) -> ConnectionId {
        ConnectionId::new(index, self.nodes[index].serial)
    }

    /// Whether `id` is still its node's connection.
    pub(crate) fn is_open(&self, id: ConnectionId) -> bool {
        let node = self.nodes.get(id.slot());
        node.is_some_and(|node| !node.is_down()) && self.connection_id(id.node()) == id
    }

    /// Shows in the metrics that no broker is connected any longer.
    pub(crate) fn mark_all_closed(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.show_connected(false));
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for NetworkClient<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NetworkClient").field("nodes", &self.nodes).finish_non_exhaustive()
    }
}
