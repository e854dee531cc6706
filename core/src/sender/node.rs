//! A broker or a bootstrap address, and the state of our connection to it.

use std::collections::VecDeque;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use super::capacity::Capacity;
use super::connection::{Connection, Purpose};
use super::greeting::Greeting;
use super::{Context, Hush};
use crate::base::time::Time;
use crate::config::Address;
use crate::metrics::counters::BrokerCounters;
use crate::protocol::ErrorCode;
use crate::protocol::writer::Writer;
use crate::types::error::{Cause, quoted};

/// However low `connections.max.idle.ms` is, a new connection must still live to carry a request.
const IDLE_MIN: Duration = Duration::from_millis(100);
/// A longer pause than any quota asks for would put a broker out of use for good.
const THROTTLE_MAX: Duration = Duration::from_secs(300);
/// Each denial is followed by a backoff and by fresh metadata, so an election is over by then.
const DENIALS_BEFORE_RECONNECTING: u32 = 4;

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
    /// From one of the host's earlier addresses. It says more than that a later one is unreachable.
    pub(super) denial: Option<Cause>,
    /// When it first and last hung up in a way that suggests the wrong `security.protocol`.
    pub(super) rebuffs: Option<(Time, Time)>,
    pub(super) greeting: Greeting,
    pub(super) failure_warnings: Hush,
    /// Only then is its recovery logged.
    pub(super) is_failure_logged: bool,
    throttle_warnings: Hush,
    /// Since when it has had batches ready and taken none.
    pub(super) stalled_since: Option<Time>,
    pub(super) counters: Arc<BrokerCounters>,
    /// Somebody waits for a connection although there is nothing to send.
    pub(super) wanted: bool,
    /// How many partitions it leads.
    pub(super) leads: usize,
    pub(super) outbox: Outbox,
    pub(super) capacity: Capacity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Bootstrap,
    Broker(i32),
    /// The broker has left the cluster, and the slot is free for another.
    Vacant,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each broker, and most are open")]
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
            denial: None,
            rebuffs: None,
            greeting: Greeting::default(),
            failure_warnings: Hush::default(),
            is_failure_logged: false,
            throttle_warnings: Hush::default(),
            stalled_since: None,
            counters: Arc::default(),
            wanted: false,
            leads: 0,
            outbox: Outbox::default(),
            capacity: Capacity::new(),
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
        connection.begin(purpose, version, cx)
    }

    /// Sends nothing for as long as a response asks.
    pub(super) fn throttle(&mut self, pause: Duration, cx: &Context) {
        let pause = pause.min(THROTTLE_MAX);
        let Some(connection) = self.connection_mut().filter(|_| !pause.is_zero()) else { return };
        connection.throttled_until = connection.throttled_until.max(cx.now + pause);
        self.counters.throttled_millis.add(pause.as_millis() as u64);
        if self.throttle_warnings.allows(cx.now) {
            tracing::warn!(
                "{self} is throttling this client, by {pause:?}, for exceeding its quota"
            );
        }
    }

    /// It has denied this many times in a row that it is the leader or the coordinator, while the
    /// cluster goes on saying that it is. The connection may have reached another broker, which one
    /// before Kafka 4.4 cannot tell us.
    pub(super) fn suspect_after(&mut self, denials: u32) {
        let is_suspect = denials > 0 && denials.is_multiple_of(DENIALS_BEFORE_RECONNECTING);
        if let Some(connection) = self.connection_mut().filter(|_| is_suspect) {
            connection.is_retiring = true;
        }
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.role != Role::Vacant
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
    pub(super) fn deadline(&self, cx: &Context) -> Time {
        match &self.link {
            Link::Down => Time::NEVER,
            Link::Open(connection) if connection.versions.is_some() => {
                connection.request_deadline(cx)
            }
            _ => self.setup_deadline,
        }
    }

    pub(super) fn measure_at(&self, cx: &Context) -> Time {
        let established = self.connection().filter(|connection| connection.versions.is_some());
        established.map_or(Time::NEVER, |connection| connection.measure_at(cx))
    }

    /// When the connection will have been idle for so long that something between us and the
    /// broker may have dropped it in silence.
    pub(super) fn idle_at(&self, cx: &Context) -> Time {
        let idle = self.connection().filter(|c| c.requests.is_empty() && c.frame.is_some());
        let limit = idle.zip(cx.config.connection_idle_max);
        limit.map_or(Time::NEVER, |(c, max)| c.used_at.max(c.throttled_until) + max.max(IDLE_MIN))
    }

    /// Since when a request or a batch has been waiting for it.
    pub(super) fn waited_for_since(&self) -> Option<Time> {
        let oldest = self.connection().and_then(|connection| connection.requests.front());
        oldest.map(|request| request.begun_at).into_iter().chain(self.stalled_since).min()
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
