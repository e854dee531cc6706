//! The table of nodes: making and dropping connections, and choosing one for a question that any
//! broker can answer.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use super::connection::{Connection, Request};
use super::node::{Link, Node, Role};
use super::{Action, ConnectionId, Context, Lookup};
use crate::accumulator::Budget;
use crate::base::sync::lock;
use crate::config::{Address, Config};
use crate::protocol::Api;
use crate::types::error::Cause;

/// How long a question waits for one connection to be set up before another is tried beside it.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Network {
    /// The bootstrap addresses, and then the brokers. A node's index is its *slot*.
    pub(super) nodes: Vec<Node>,
    pub(super) actions: VecDeque<Action>,
    /// The connections whose progress the driver is to measure after this turn.
    pub(super) stalled: Vec<ConnectionId>,
    /// The broker that answered ApiVersions last can verify who it is (KIP-1242).
    pub(super) offers_identity_check: bool,
}

/// When to ask a question on a connection whose last request was the same question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repeat {
    Later,
    Now,
}

impl Network {
    pub(super) fn new(config: &Config, random: &mut fastrand::Rng) -> Self {
        let bootstrap = |address: &Address| Node::new(Role::Bootstrap, address.clone(), 0);
        let mut nodes: Vec<Node> = config.bootstrap.iter().map(bootstrap).collect();
        // So that a fleet of producers does not start on one broker.
        random.shuffle(&mut nodes);
        Self { nodes, actions: VecDeque::new(), stalled: Vec::new(), offers_identity_check: false }
    }

    /// The slot of the node, if `id` is still its connection.
    pub(super) fn current(&self, id: ConnectionId) -> Option<usize> {
        let node = self.nodes.get(id.slot())?;
        (node.serial == id.serial && !node.is_down()).then_some(id.slot())
    }

    pub(super) fn id(&self, slot: usize) -> ConnectionId {
        ConnectionId { slot: slot as u32, serial: self.nodes[slot].serial }
    }

    /// Gives a new broker a slot, and returns it.
    pub(super) fn add_broker(&mut self, id: i32, address: Address, cx: &Context) -> usize {
        let vacant = self.nodes.iter().position(|node| node.role == Role::Vacant);
        let serial = vacant.map_or(0, |slot| self.nodes[slot].serial);
        let mut node = Node::new(Role::Broker(id), address, serial);
        node.counters = lock(&cx.accumulator.board.brokers).entry(id).or_default().clone();
        let slot = vacant.unwrap_or(self.nodes.len());
        match self.nodes.get_mut(slot) {
            Some(vacant) => *vacant = node,
            None => self.nodes.push(node),
        }
        cx.accumulator.budget.set_down(Budget::account_of(slot), false);
        slot
    }

    /// Starts on the node's next untried address, or looks its addresses up.
    pub(super) fn connect(&mut self, slot: usize, cx: &mut Context) {
        let node = &mut self.nodes[slot];
        node.wanted = false;
        node.serial = node.serial.wrapping_add(1);
        node.attempted_at = Some(cx.now);
        node.setup_deadline = cx.now + cx.config.setup_timeout.delay(node.failures, &mut cx.random);
        match node.untried.pop().or_else(|| node.address.literal()) {
            Some(address) => self.dial(slot, address),
            None => {
                node.link = Link::Resolving;
                let canonical = cx.config.canonical_bootstrap && node.role == Role::Bootstrap;
                let lookup = Lookup { address: node.address.clone(), canonical };
                self.actions.push_back(Action::Resolve(self.id(slot), lookup));
            }
        }
    }

    pub(super) fn dial(&mut self, slot: usize, address: SocketAddr) {
        self.nodes[slot].link = Link::Connecting;
        self.actions.push_back(Action::Connect(self.id(slot), address));
    }

    pub(super) fn mark_established(&mut self, slot: usize, cx: &Context) {
        let node = &mut self.nodes[slot];
        (node.trouble, node.denial) = (None, None);
        if std::mem::take(&mut node.is_failure_logged) {
            tracing::info!("connected to {node} again");
        }
        node.failures = 0;
        node.counters.connections.add(1);
        node.counters.connected.set(1);
        node.untried.clear();
        self.set_down(slot, false, cx);
    }

    /// Drops the connection, and returns the requests that will now never be answered.
    pub(super) fn hang_up(&mut self, slot: usize) -> VecDeque<Request> {
        let link = std::mem::replace(&mut self.nodes[slot].link, Link::Down);
        self.nodes[slot].counters.connected.set(0);
        self.nodes[slot].counters.requests_in_flight.set(0);
        if matches!(link, Link::Connecting | Link::Open(_)) {
            self.actions.push_back(Action::Close(self.id(slot)));
        }
        match link {
            Link::Open(connection) => connection.requests,
            _ => VecDeque::new(),
        }
    }

    /// After a connection has ended: tries the host's next address at once, or else backs off.
    /// There is no `cause` when a broker closed a connection that was idle.
    pub(super) fn recover(&mut self, slot: usize, cause: Option<&Cause>, cx: &mut Context) {
        let node = &mut self.nodes[slot];
        let denial = node.denial.take().or_else(|| cause.filter(|cause| cause.is_denial).cloned());
        if !node.untried.is_empty() {
            node.denial = denial;
            return self.connect(slot, cx);
        }
        node.retry_at = cx.now + cx.config.reconnect_backoff.delay(node.failures, &mut cx.random);
        let Some(cause) = denial.as_ref().or(cause) else { return };
        if node.failure_warnings.allows(cx.now) {
            node.is_failure_logged = true;
            tracing::warn!("{cause}");
        }
        node.failures = node.failures.saturating_add(1);
        node.trouble = Some(cause.clone());
        self.set_down(slot, true, cx);
        self.nodes[slot].counters.connection_failures.add(1);
    }

    /// The node to put a question to now, if there is one.
    pub(super) fn choose(&mut self, api: Api, repeat: Repeat, cx: &mut Context) -> Option<usize> {
        let slot = self.least_loaded(cx)?;
        let node = &mut self.nodes[slot];
        if repeat == Repeat::Later && node.connection()?.last_api == api {
            return None;
        }
        node.asked_at = cx.now;
        Some(slot)
    }

    /// The least loaded node that can take a request now. If there is none, it works towards one.
    /// Equals take turns, so that one broker with a stale view is not all that we ever hear.
    fn least_loaded(&mut self, cx: &mut Context) -> Option<usize> {
        let open = self.nodes.iter().enumerate().filter_map(|(slot, node)| {
            let connection = node.connection().filter(|c| c.has_room(cx))?;
            Some((connection.requests.len(), node.role == Role::Bootstrap, node.asked_at, slot))
        });
        if let Some((.., slot)) = open.min() {
            return Some(slot);
        }
        let setting_up = self.nodes.iter().filter(|node| !node.is_down() && !node.is_established());
        let newest_attempt = setting_up.filter_map(|node| node.attempted_at).max();
        if newest_attempt.is_some_and(|began| !cx.is_due(began + PATIENCE)) {
            return None;
        }
        let knows_brokers = self.nodes.iter().any(|node| node.broker_id().is_some());
        let may_bootstrap = !self.nodes.iter().any(Node::is_established)
            && (cx.config.rebootstrap_after.is_some() || !knows_brokers);
        let candidates = self.nodes.iter().enumerate().filter(|(_, node)| match node.role {
            Role::Broker(_) => node.is_down() && cx.is_due(node.retry_at),
            Role::Bootstrap => node.is_down() && may_bootstrap && cx.is_due(node.retry_at),
            Role::Vacant => false,
        });
        // Brokers that have not failed come first. The rest take turns with the bootstrap list.
        let rank =
            |node: &Node| (node.failures > 0 || node.role == Role::Bootstrap, node.attempted_at);
        let (slot, _) = candidates.min_by_key(|(_, node)| rank(node))?;
        self.connect(slot, cx);
        cx.wake_by(cx.now + PATIENCE);
        None
    }

    /// Drops idle bootstrap connections once a broker is connected under its own name.
    pub(super) fn retire_bootstrap(&mut self) {
        for slot in 0..self.nodes.len() {
            let node = &self.nodes[slot];
            if node.role != Role::Bootstrap {
                return;
            }
            if node.connection().is_some_and(|connection| connection.requests.is_empty())
                && self.nodes.iter().any(|node| node.broker_id().is_some() && node.is_established())
            {
                self.hang_up(slot);
            }
        }
    }

    /// Hands the connection's frame to the driver, once it has requests and all their batches.
    pub(super) fn transmit(&mut self, slot: usize) {
        let (id, Node { link, counters, .. }) = (self.id(slot), &mut self.nodes[slot]);
        let Link::Open(connection) = link else { return };
        counters.requests_in_flight.set(connection.requests.len() as u64);
        self.actions.extend(
            connection.frame.iter_mut().flat_map(|frame| frame.hand_out_jobs(id)).map(Action::Pack),
        );
        if let Some(mut frame) =
            connection.frame.take_if(|frame| frame.len() > 0 && !frame.awaits_jobs())
        {
            connection.delivered_bytes = None;
            frame.finish();
            counters.requests.add(frame.request_count() as u64);
            counters.sent_bytes.add(frame.len() as u64);
            self.actions.push_back(Action::Send(id, frame));
        }
    }

    /// Steers keyless records away from a broker that has kept us waiting for longer than
    /// `partitioner.availability.timeout.ms`, and back when it has caught up.
    pub(super) fn judge_availability(&mut self, slot: usize, cx: &mut Context) {
        let Some(timeout) = cx.config.availability_timeout.filter(|_| cx.config.adaptive) else {
            return;
        };
        let node = &mut self.nodes[slot];
        let has_batches = !node.outbox.ready.is_empty();
        node.stalled_since = has_batches.then(|| node.stalled_since.unwrap_or(cx.now));
        let is_slow = node.waited_for_since().is_some_and(|since| cx.is_due(since + timeout));
        let has_failed = node.failures > 0;
        self.set_down(slot, is_slow || has_failed, cx);
    }

    /// Why no broker can be asked anything, if that is so.
    pub(super) fn trouble(&self) -> Option<Cause> {
        if self.nodes.iter().any(Node::is_established) {
            return None;
        }
        let tried =
            self.nodes.iter().filter(|node| node.is_in_use() && node.attempted_at.is_some());
        let latest = tried.max_by_key(|node| (node.trouble.is_some(), node.attempted_at));
        latest.and_then(Self::trouble_of)
    }

    /// Why waiting for a broker is not expected to help, if all have failed and one has denied us.
    pub(super) fn denial(&self) -> Option<Cause> {
        let knows_brokers = self.nodes.iter().any(|node| node.broker_id().is_some());
        let mut denial = None;
        for node in &self.nodes {
            if node.is_established() {
                return None;
            } else if node.broker_id().is_some() || (node.is_in_use() && !knows_brokers) {
                denial = denial.or(Some(node.trouble.as_ref()?).filter(|cause| cause.is_denial));
            }
        }
        denial.cloned()
    }

    /// Why this node cannot be asked anything, if that is so.
    pub(super) fn trouble_of(node: &Node) -> Option<Cause> {
        node.trouble.clone().or_else(|| Some(node.cause(Self::awaited_step(node)?)))
    }

    /// What a connection that is being set up is waiting for.
    pub(super) fn awaited_step(node: &Node) -> Option<&'static str> {
        match &node.link {
            Link::Resolving => Some("has a host name that the resolver has not answered for"),
            Link::Connecting => {
                Some("has not accepted the connection; check the address and firewalls")
            }
            Link::Open(Connection { unverified: Some(_), .. }) => {
                Some("has not said which cluster it is in")
            }
            Link::Open(Connection { versions: None, login: Some(login), .. }) => {
                Some(login.awaited_step())
            }
            Link::Open(connection) if connection.versions.is_none() => Some(
                "accepted the connection but has not answered as a Kafka broker does; check the port",
            ),
            Link::Open(_) | Link::Down => None,
        }
    }

    fn set_down(&self, slot: usize, down: bool, cx: &Context) {
        if self.nodes[slot].broker_id().is_some() {
            cx.accumulator.budget.set_down(Budget::account_of(slot), down);
        }
    }
}
