//! One node: a broker or a bootstrap address, and the state of our connection to it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::api_versions_probe::ApiVersionsProbe;
use super::connection::Connection;
use super::{Endpoint, Route};
use crate::base::address::Address;
use crate::base::ids::BrokerId;
use crate::base::log_throttle::LogThrottle;
use crate::base::text::quoted;
use crate::base::time::Time;
use crate::context::Context;
use crate::metrics::counters::BrokerCounters;
use crate::protocol::ErrorCode;
use crate::types::error::Cause;

/// However low `connections.max.idle.ms` is, a new connection must live long enough to be used.
const IDLE_MIN: Duration = Duration::from_millis(100);
/// A request that any broker can answer waits this long for a connection that is being set up.
/// Then another node is dialled beside it, so that one silent address does not delay the start.
pub(super) const SETUP_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Node<T> {
    pub(super) name: NodeName,
    /// How many nodes of the same broker come before it.
    pub(super) rank: usize,
    pub(super) link: Link<T>,
    /// Counts connections, so that an event of an old one is not taken for one of the current one.
    pub(super) serial: u32,
    /// The addresses of the last lookup that have not been tried. The next is at the end.
    pub(super) untried: Vec<Endpoint>,
    pub(super) attempted_at: Option<Time>,
    pub(super) setup_deadline: Time,
    pub(super) retry_at: Time,
    /// A component waits for a connection although it has no batch for this node.
    pub(super) is_wanted: bool,
    /// When it was last chosen for a request that any broker can answer.
    pub(super) chosen_at: Time,
    pub(super) probe: ApiVersionsProbe,
    /// The failures since a connection was last established, and the cause of the latest.
    pub(super) failures: u32,
    pub(super) trouble: Option<Cause>,
    /// A refusal of TLS or SASL by one of the host's earlier addresses. It tells the user more than
    /// that a later address cannot be reached.
    pub(super) denial: Option<Cause>,
    /// When it first and last hung up in the way that a SASL listener does without a login.
    pub(super) hang_ups: Option<(Time, Time)>,
    pub(super) failure_warnings: LogThrottle,
    /// A recovery is logged only if the failure was.
    pub(super) is_failure_logged: bool,
    pub(super) throttle_warnings: LogThrottle,
    /// A broker's nodes share these.
    pub(super) counters: Arc<BrokerCounters>,
    /// What it has added to their two gauges.
    shown_connected: u64,
    shown_in_flight: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Bootstrap,
    Broker(BrokerId),
    /// The broker has left the cluster, and its entry is free for another.
    Vacant,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every node in use is open")]
pub(super) enum Link<T> {
    Down,
    Resolving,
    Connecting,
    Open(Connection<T>),
}

/// How errors and logs speak of a node, as in "broker 1 at host:9092".
#[derive(Debug)]
pub(crate) struct NodeName {
    pub(super) role: Role,
    pub(super) address: Address,
    /// That of the present or latest connection.
    pub(super) route: Route,
}

impl<T> Node<T> {
    pub(super) fn new(role: Role, address: Address, serial: u32) -> Self {
        Self {
            name: NodeName { role, address, route: Route::Direct },
            rank: 0,
            link: Link::Down,
            serial,
            untried: Vec::new(),
            attempted_at: None,
            setup_deadline: Time::NEVER,
            retry_at: Time::ZERO,
            is_wanted: false,
            chosen_at: Time::ZERO,
            probe: ApiVersionsProbe::default(),
            failures: 0,
            trouble: None,
            denial: None,
            hang_ups: None,
            failure_warnings: LogThrottle::default(),
            is_failure_logged: false,
            throttle_warnings: LogThrottle::default(),
            counters: Arc::default(),
            shown_connected: 0,
            shown_in_flight: 0,
        }
    }

    pub(super) fn show_connected(&mut self, is_connected: bool) {
        let before = std::mem::replace(&mut self.shown_connected, is_connected.into());
        self.counters.connected.add(self.shown_connected.wrapping_sub(before));
    }

    pub(super) fn show_requests_in_flight(&mut self) {
        let count = self.connection().map_or(0, |connection| connection.requests.len() as u64);
        let before = std::mem::replace(&mut self.shown_in_flight, count);
        self.counters.requests_in_flight.add(count.wrapping_sub(before));
    }

    /// Whether it is a broker's first node.
    pub(super) fn stands_for_broker(&self) -> bool {
        self.is_broker() && self.rank == 0
    }

    pub(super) fn is_broker(&self) -> bool {
        self.name.broker_id().is_some()
    }

    pub(super) fn is_bootstrap(&self) -> bool {
        self.name.role == Role::Bootstrap
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.name.role != Role::Vacant
    }

    pub(super) fn is_down(&self) -> bool {
        matches!(self.link, Link::Down)
    }

    pub(super) fn is_established(&self) -> bool {
        self.connection().is_some_and(Connection::is_established)
    }

    pub(super) fn is_setting_up(&self) -> bool {
        !self.is_down() && !self.is_established()
    }

    pub(super) fn connection(&self) -> Option<&Connection<T>> {
        match &self.link {
            Link::Open(connection) => Some(connection),
            _ => None,
        }
    }

    pub(super) fn connection_mut(&mut self) -> Option<&mut Connection<T>> {
        match &mut self.link {
            Link::Open(connection) => Some(connection),
            _ => None,
        }
    }

    /// When the connection will have taken too long, to be set up or to answer a request.
    pub(super) fn times_out_at(&self, cx: &Context) -> Time {
        match &self.link {
            Link::Down => Time::NEVER,
            Link::Open(connection) if connection.is_established() => {
                connection.request_deadline(cx)
            }
            _ => self.setup_deadline,
        }
    }

    /// When the connection will have been idle for `connections.max.idle.ms`. A firewall or a load
    /// balancer may have dropped it in silence by then.
    pub(super) fn goes_idle_at(&self, cx: &Context) -> Time {
        let idle_since = self.connection().and_then(Connection::idle_since);
        let limit = idle_since.zip(cx.config.connection_idle_max);
        limit.map_or(Time::NEVER, |(since, max)| since + max.max(IDLE_MIN))
    }

    pub(super) fn next_deadline(&self, cx: &Context) -> Time {
        if self.is_down() {
            return cx.if_ahead(self.retry_at);
        }
        let patience_ends = self.attempted_at.filter(|_| self.is_setting_up());
        let patience_ends = patience_ends.map_or(Time::NEVER, |at| at + SETUP_PATIENCE);
        let of_connection = self.connection().map_or(Time::NEVER, |c| c.next_deadline(cx));
        let timeouts = self.times_out_at(cx).min(self.goes_idle_at(cx));
        timeouts.min(of_connection).min(cx.if_ahead(patience_ends))
    }
}

impl NodeName {
    pub(crate) fn broker_id(&self) -> Option<BrokerId> {
        match self.role {
            Role::Broker(id) => Some(id),
            Role::Bootstrap | Role::Vacant => None,
        }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    /// The address whose host the broker's certificate must name, and that SASL is given.
    pub(crate) fn identity(&self) -> &Address {
        match &self.route {
            Route::Canonical(name) => name,
            Route::Direct | Route::Rewritten(_) => &self.address,
        }
    }

    /// A cause that reads "broker 1 at host:9092 `predicate`".
    pub(crate) fn cause(&self, predicate: impl fmt::Display) -> Cause {
        Cause::new(format_args!("{self} {predicate}")).with_broker(self.broker_id().map(|id| id.0))
    }

    /// The cause for an error code, with the broker's own `message` if it gave one.
    pub(crate) fn answered(&self, code: ErrorCode, message: &str) -> Cause {
        match message {
            "" => self.cause(format_args!("answered {code}")),
            _ => self.cause(format_args!("answered {code}: {}", quoted(message))),
        }
        .with_code(code)
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.broker_id() {
            Some(id) => write!(f, "broker {id} at {}", self.address),
            None => write!(f, "bootstrap server {}", self.address),
        }?;
        match &self.route {
            Route::Canonical(name) if *name != self.address => {
                write!(f, " (canonical name {})", name.host())
            }
            Route::Rewritten(to) => write!(f, " (rewritten to {to})"),
            Route::Direct | Route::Canonical(_) => Ok(()),
        }
    }
}
