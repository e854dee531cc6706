//! The sender, as a state machine with no socket, thread or clock.
//!
//! Inputs are `handle_*` and outputs are `poll_*`. A driver repeats these steps until
//! [`Sender::is_finished`]:
//!
//! 1. Call [`handle_wall_clock`](Sender::handle_wall_clock) and [`handle_turn`](Sender::handle_turn).
//! 2. Carry out every [`Action`] from [`poll_action`](Sender::poll_action), and measure every
//!    connection from [`poll_stalled`](Sender::poll_stalled).
//! 3. If [`try_sleep`](Sender::try_sleep) allows, wait for I/O, for the alarm, or until
//!    [`poll_timeout`](Sender::poll_timeout). If not, collect I/O without waiting.
//! 4. Report what happened to connections through the other `handle_*` methods.
//!
//! Deadlines are judged only in a turn, against the time that it is given. The driver must have
//! reported all that arrived before that time, or a process that was stopped would fail records whose
//! answers wait in its sockets.

mod brokers;
mod capacity;
mod connection;
mod context;
mod events;
mod frame;
mod greeting;
mod health;
mod identity;
mod login;
mod metadata;
mod network;
mod node;
mod partition;
mod piece;
mod produce;
mod queue;
mod resend_check;
mod room;
mod schedule;
mod sweep;
#[cfg(all(test, not(loom)))]
mod tests;
mod topic_waits;
mod topics;
mod transaction;
mod verification;
mod waits;

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use slab::Slab;

use context::{Context, Hush};
pub use frame::{Frame, Job};
pub use greeting::NoSocket;
pub use login::{Authenticator, Exchange};
use network::Repeat;

use crate::accumulator::partitioner::Partitioner;
use crate::accumulator::{Accumulator, Reporter, SenderWaker, Sink};
use crate::base::time::Time;
use crate::buffer::signal::Sleep;
use crate::buffer::ticket::TicketPool;
use crate::config::{Address, Config};
use crate::metrics::State;
use crate::types::cluster::ClusterInfo;
use crate::types::error::{Cause, Error, ErrorKind, Failure, Fate};

/// One connection. An id is never used again for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId {
    slot: u32,
    serial: u32,
}

impl ConnectionId {
    /// A small number that no two open connections share.
    pub fn slot(self) -> usize {
        self.slot as usize
    }
}

/// A host to look up.
#[derive(Debug)]
pub struct Lookup {
    /// The host and its port.
    pub address: Address,
    /// Go on from each of its addresses to the canonical name, and give those names' addresses.
    pub canonical: bool,
}

/// What the sender needs its driver to do.
#[derive(Debug)]
pub enum Action {
    /// Look up the host, away from this thread, and report with [`Sender::handle_resolved`].
    Resolve(ConnectionId, Lookup),
    /// Run the job on another thread, and give it back with [`Sender::handle_packed`].
    Pack(Job),
    /// Connect, and report with [`Sender::handle_connected`]. From then on, report all that arrives.
    Connect(ConnectionId, SocketAddr),
    /// Send all of the frame, and give it back with [`Sender::handle_sent`]. The connection gets no
    /// other frame until then.
    Send(ConnectionId, Frame),
    /// Close the socket. Drop its frame, if any, once the kernel has finished with it.
    Close(ConnectionId),
}

/// The state machine. See the [module](self) for how to drive it.
pub struct Sender {
    cx: Context,
    network: network::Network,
    authenticator: Option<Box<dyn Authenticator>>,
    topics: topics::Topics,
    identity: identity::Identity,
    transactor: transaction::Transactor,
    /// `None` until a broker has answered.
    cluster: Option<ClusterInfo>,
    cluster_change_warnings: Hush,
    /// Before this, a connection that has reached a stranger causes no rebootstrap.
    rebootstrap_at: Time,
    /// Every partition of every topic. A partition's index here is its *slot*.
    partitions: Slab<partition::Partition>,
    busy_partitions: usize,
    was_busy: bool,
    /// When to review a partition, and its slot.
    timers: BTreeSet<(Time, usize)>,
    shipping: produce::Shipping,
    room: room::Room,
    health: health::Health,
    sweeper: sweep::Sweeper,
    finished: bool,
    /// Last, so that a close returns only when all else is gone.
    waits: waits::Waits,
}

impl Sender {
    /// Maps the slab. All the sender's choices follow from `seed` and from its inputs.
    pub fn new(
        config: Config,
        sink: Sink,
        partitioner: Option<Box<dyn Partitioner>>,
        alarm: SenderWaker,
        seed: u64,
    ) -> Result<Self, Error> {
        let mut tickets = TicketPool::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let accumulator = Arc::new(Accumulator::new(
            &config,
            !matches!(sink, Sink::None),
            partitioner,
            &mut tickets,
            alarm,
        )?);
        Ok(Self {
            network: network::Network::new(&config, &mut random),
            shipping: produce::Shipping::new(&config),
            cx: Context {
                client_id: config.client_id.clone().unwrap_or_default(),
                config,
                accumulator,
                tickets,
                reporter: Reporter::new(sink),
                random,
                now: Time::ZERO,
                turn_began: Time::ZERO,
                wall_clock: (Time::ZERO, 0),
                wake_at: Time::ZERO,
                failure_warnings: Hush::default(),
                transaction: None,
            },
            authenticator: None,
            topics: topics::Topics::default(),
            identity: identity::Identity::default(),
            transactor: transaction::Transactor::default(),
            cluster: None,
            cluster_change_warnings: Hush::default(),
            rebootstrap_at: Time::ZERO,
            partitions: Slab::new(),
            busy_partitions: 0,
            was_busy: false,
            timers: BTreeSet::new(),
            health: health::Health::default(),
            sweeper: sweep::Sweeper::default(),
            room: room::Room::default(),
            finished: false,
            waits: waits::Waits::default(),
        })
    }

    /// The application threads' way in.
    pub fn accumulator(&self) -> &Arc<Accumulator> {
        &self.cx.accumulator
    }

    /// The wall clock shows `unix_millis` at `now`. Brokers forget a producer by the timestamps of its
    /// records, so the sender has to know how old those are.
    pub fn handle_wall_clock(&mut self, now: Time, unix_millis: i64) {
        self.cx.wall_clock = (now, unix_millis);
    }

    /// Does all that is due: takes in new work, judges deadlines and writes requests.
    pub fn handle_turn(&mut self, now: Time) {
        (self.cx.now, self.cx.turn_began, self.cx.wake_at) = (now, now, Time::NEVER);
        let signalled = self.cx.accumulator.signal.take();
        self.cx.tickets.reclaim();
        if signalled {
            for partition in self.cx.accumulator.ready.take_all() {
                self.room.any_open = true;
                // Its batch may have been settled, and its topic forgotten, since it was announced.
                if self.partitions.contains(partition.slot as usize) {
                    self.review(partition.slot as usize);
                }
            }
            self.cx.accumulator.take_commands().into_iter().for_each(|command| self.obey(command));
            self.recount_if_wanted();
        }
        self.time_out_connections();
        self.rebootstrap_if_due();
        self.fire_timers();
        self.relieve_pressure();
        self.advance_transaction();
        self.finished = self.finish_close();
        if !self.finished {
            self.sweep_if_due();
            self.publish_health_if_due();
            self.answer_topic_waits();
            self.write_requests();
            (0..self.network.nodes.len()).for_each(|node| self.serve_node(node));
            self.network.retire_bootstrap();
        }
        self.answer_flushes();
        self.cx.accumulator.budget.divide(self.partitions.len(), self.busy_partitions);
        self.serve_line();
    }

    /// The driver cannot go on. Every record fails with `cause` in the turns that follow.
    pub fn handle_breakdown(&mut self, cause: Cause) {
        self.cx
            .declare_fatal(cause.reworded(format_args!("the sender thread has stopped: {cause}")));
        self.begin_close(Time::ZERO, Some(cause));
    }

    /// The host that a connection is meant to reach, which its certificate must name.
    pub fn host_of(&self, id: ConnectionId) -> &str {
        self.network.nodes[id.slot()].address.host()
    }

    /// The next thing for the driver to do.
    pub fn poll_action(&mut self) -> Option<Action> {
        self.network.actions.pop_front()
    }

    /// When the next turn is due if nothing happens before. Valid straight after a turn.
    pub fn poll_timeout(&self) -> Time {
        let nodes = self.network.nodes.iter();
        let deadlines = nodes.flat_map(|node| {
            [
                node.deadline(&self.cx),
                node.measure_at(&self.cx),
                node.idle_at(&self.cx),
                node.outbox.linger_until.unwrap_or(Time::NEVER),
            ]
        });
        deadlines.chain(self.timers.first().map(|(due, _)| *due)).fold(self.cx.wake_at, Time::min)
    }

    /// Whether the driver may sleep until [`poll_timeout`](Self::poll_timeout). If so, the alarm
    /// will be rung for any work that cannot wait that long.
    pub fn try_sleep(&self) -> bool {
        let is_short = self.poll_timeout() <= self.cx.now + self.light_sleep_max();
        self.cx.accumulator.signal.try_sleep(if is_short { Sleep::Light } else { Sleep::Deep })
    }

    /// Whether, since the last call, the last record of a producer with no linger has had its
    /// outcome. Its caller may send the next in less time than a sleeper takes to wake.
    pub fn take_lull(&mut self) -> bool {
        let was_busy = std::mem::replace(&mut self.was_busy, self.busy_partitions > 0);
        was_busy && self.busy_partitions == 0 && self.cx.config.linger.is_zero()
    }

    /// Whether another thread has brought work for the next turn.
    pub fn has_news(&self) -> bool {
        self.cx.accumulator.signal.is_raised()
    }

    /// Whether it has closed, and every record has its outcome. The driver then closes its sockets.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// A light sleeper does not hear of a new batch, whose age the status has to show.
    fn light_sleep_max(&self) -> Duration {
        self.cx.config.linger.min(health::INTERVAL)
    }

    /// Questions go before batches, but not twice in a row on one connection: one that is due again
    /// by the time of its answer would keep a connection's only place in flight for ever.
    fn write_requests(&mut self) {
        self.ask_metadata(Repeat::Later);
        self.ask_identity(Repeat::Later);
        self.ask_coordinator();
        self.ask_features();
        self.end_due_lingers();
        (0..self.network.nodes.len()).for_each(|node| self.ship(node));
        self.cx.is_due(self.shipping.watch_until);
        self.ask_metadata(Repeat::Now);
        self.ask_identity(Repeat::Now);
    }

    fn serve_node(&mut self, slot: usize) {
        self.advance_login(slot);
        self.ask_to_verify(slot);
        self.close_if_retired(slot);
        self.network.transmit(slot);
        self.network.judge_availability(slot, &mut self.cx);
        let node = &self.network.nodes[slot];
        if let Some(connection) = node.connection() {
            self.cx.is_due(connection.throttled_until);
        }
        if node.is_down() && node.needs_connection() && self.cx.is_due(node.retry_at) {
            self.network.connect(slot, &mut self.cx);
        }
    }
}

/// If the sender is dropped before it has finished, every waiter still gets an error.
impl Drop for Sender {
    fn drop(&mut self) {
        self.halt_transactions(ErrorKind::Closed, "the producer is closed", None);
        for (_, partition) in &self.partitions {
            let ring = &partition.shared.ring;
            ring.close();
            let abandoned = partition.pending_records(ring.opened());
            if abandoned > 0 {
                let failure =
                    Failure::new(ErrorKind::Closed, "the sender stopped").fate(Fate::Unknown);
                self.cx.count_failure(
                    &partition.topic,
                    abandoned,
                    &failure.at(partition.topic.name(), Some(partition.index)),
                );
            }
            while ring.take(&mut self.cx.tickets).is_some() {}
        }
        let status = &self.cx.accumulator.board.status;
        status.oldest_record.set(None);
        if status.state() != State::Fatal {
            status.publish(State::Closed, None);
        }
        self.network.nodes.iter().for_each(|node| node.counters.connected.set(0));
        self.cx.accumulator.shut();
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender")
            .field("now", &self.cx.now)
            .field("network", &self.network)
            .field("topics", &self.topics)
            .field("identity", &self.identity)
            .field("busy_partitions", &self.busy_partitions)
            .finish_non_exhaustive()
    }
}

/// How far a connection's bytes have come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// How many the peer has acknowledged since the connection was made.
    pub delivered_bytes: u64,
    /// Whether it has acknowledged all that were written to the socket.
    pub is_drained: bool,
}
