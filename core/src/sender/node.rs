//! A broker or a bootstrap address, and the state of our connection to it.

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;

use super::Context;
use super::connection::{Connection, Purpose};
use crate::config::Address;
use crate::error::{Cause, quoted};
use crate::time::Time;
use crate::wire::ErrorCode;
use crate::wire::writer::Writer;

#[derive(Debug)]
pub(super) struct Node {
    pub(super) role: Role,
    pub(super) address: Address,
    pub(super) link: Link,
    /// Counts connections, so that news of an old one is not taken for news of the current one.
    pub(super) serial: u32,
    /// Addresses of the last lookup that have not been tried, last first.
    pub(super) untried: Vec<SocketAddr>,
    pub(super) attempted_at: Option<Time>,
    /// When it was last asked a question that any broker can answer.
    pub(super) asked_at: Time,
    pub(super) setup_deadline: Time,
    pub(super) retry_at: Time,
    /// Failures since a connection last worked, and the last of them.
    pub(super) failures: u32,
    pub(super) trouble: Option<Cause>,
    pub(super) quiet_until: Time,
    /// Somebody waits for a connection although there is nothing to send.
    pub(super) wanted: bool,
    /// How many partitions it leads.
    pub(super) leads: usize,
    pub(super) outbox: Outbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Bootstrap,
    Broker(i32),
    /// The broker has left the cluster, and the slot is free for another.
    Vacant,
}

#[derive(Debug)]
pub(super) enum Link {
    Down,
    Resolving,
    Connecting,
    Open(Connection),
}

/// The partitions that have something for a broker, by their slots.
#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// Those that can send now. One that has sent goes to the back, so none starves.
    pub(super) ready: VecDeque<usize>,
    /// Those whose open batch waits for more records, and no later than when the first is due.
    pub(super) lingering: VecDeque<usize>,
    pub(super) linger_until: Option<Time>,
}

impl Node {
    pub(super) fn new(role: Role, address: Address, serial: u32) -> Self {
        Self {
            role,
            address,
            link: Link::Down,
            serial,
            untried: Vec::new(),
            attempted_at: None,
            asked_at: Time::ZERO,
            setup_deadline: Time::NEVER,
            retry_at: Time::ZERO,
            failures: 0,
            trouble: None,
            quiet_until: Time::ZERO,
            wanted: false,
            leads: 0,
            outbox: Outbox::default(),
        }
    }

    pub(super) fn broker_id(&self) -> Option<i32> {
        match self.role {
            Role::Broker(id) => Some(id),
            Role::Bootstrap | Role::Vacant => None,
        }
    }

    pub(super) fn connection(&self) -> Option<&Connection> {
        match &self.link {
            Link::Open(connection) => Some(connection),
            _ => None,
        }
    }

    pub(super) fn connection_mut(&mut self) -> Option<&mut Connection> {
        match &mut self.link {
            Link::Open(connection) => Some(connection),
            _ => None,
        }
    }

    /// Begins a request in the newest version, up to `version_max`, that the broker speaks.
    pub(super) fn begin(
        &mut self,
        purpose: Purpose,
        version_max: i16,
        cx: &Context,
    ) -> Option<Writer<'_>> {
        let connection = self.connection_mut()?;
        let version = connection.versions?.of(purpose.api())?.min(version_max);
        connection.begin(purpose, version, cx.now + cx.config.request_timeout, &cx.client_id)
    }

    pub(super) fn is_down(&self) -> bool {
        matches!(self.link, Link::Down)
    }

    pub(super) fn is_established(&self) -> bool {
        self.connection().is_some_and(|connection| connection.versions.is_some())
    }

    /// Keyless records avoid a leader that has failed, so only trying again can bring them back.
    pub(super) fn needs_connection(&self) -> bool {
        let has_work = !self.outbox.ready.is_empty() || !self.outbox.lingering.is_empty();
        self.wanted || has_work || (self.leads > 0 && self.failures > 0)
    }

    /// When the connection will have taken too long, to be set up or to answer.
    pub(super) fn deadline(&self) -> Time {
        match &self.link {
            Link::Down => Time::NEVER,
            Link::Open(connection) if connection.versions.is_some() => {
                connection.requests.front().map_or(Time::NEVER, |request| request.deadline)
            }
            _ => self.setup_deadline,
        }
    }

    /// A cause that reads "broker 1 at host:9092 `predicate`".
    pub(super) fn cause(&self, predicate: impl fmt::Display) -> Cause {
        Cause::new(format_args!("{self} {predicate}")).with_broker(self.broker_id())
    }

    /// The cause for an error code, with the broker's own `message` if it gave one.
    pub(super) fn answered(&self, code: ErrorCode, message: &str) -> Cause {
        match message {
            "" => self.cause(format_args!("answered {code}")),
            _ => self.cause(format_args!("answered {code}: {}", quoted(message))),
        }
        .with_code(code)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.broker_id() {
            Some(id) => write!(f, "broker {id} at {}", self.address),
            None => write!(f, "bootstrap server {}", self.address),
        }
    }
}
