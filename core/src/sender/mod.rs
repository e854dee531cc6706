//! The sender: a state machine that owns the components, and routes events between them.
//!
//! It has no socket, thread or clock. Its inputs are `handle_*` and its outputs are `poll_*`, so the
//! real drivers and the tests' fake ones run the same code. A driver repeats these steps until
//! [`Sender::is_finished`]:
//!
//! 1. Call [`handle_wall_clock`](Sender::handle_wall_clock) and [`handle_turn`](Sender::handle_turn).
//! 2. Carry out every [`Action`] from [`poll_action`](Sender::poll_action), and measure every
//!    connection from [`poll_stalled`](Sender::poll_stalled).
//! 3. If [`try_sleep`](Sender::try_sleep) allows, wait for I/O, for the waker, or until
//!    [`poll_timeout`](Sender::poll_timeout). If not, collect I/O without waiting.
//! 4. Report what has happened to connections through the other `handle_*` methods.
//!
//! Deadlines are judged only in a turn, against the time that it is given. The driver must have
//! reported all that arrived before that time. Otherwise a process that was stopped would fail records
//! whose responses wait in its sockets.
//!
//! | File | Job |
//! |---|---|
//! | `mod` | The components, and what a driver asks between turns |
//! | `turn` | The order of the steps of a turn, and when the next one comes |
//! | `network` | Giving each response to the component that made its request |
//! | `events` | Giving each component's events to the others |
//! | `commands` | The calls of application threads, and the close |

/// A [`Diagnosis`](crate::status::Diagnosis) of the sender. It is a macro so that it borrows only the
/// components that it reads, and the other fields can be changed meanwhile.
macro_rules! diagnosis {
    ($sender:expr) => {
        crate::status::Diagnosis {
            client: &$sender.client,
            metadata: &$sender.metadata,
            produce: &$sender.produce,
            producer_id: &$sender.producer_id,
            coordinator: $sender.transactions.coordinator_status(),
            cx: &$sender.cx,
        }
    };
}

mod commands;
mod events;
mod network;
mod turn;

use std::fmt;
use std::sync::Arc;

use network::Request;

use crate::accumulator::partitioner::Partitioner;
use crate::accumulator::{Accumulator, ReplySender, SenderWaker, Sink};
use crate::base::time::Time;
use crate::buffer::file::OpenFile;
use crate::buffer::ticket::TicketPool;
use crate::calls::{Backpressure, Close, Flushes, Lookups};
use crate::client::NetworkClient;
pub use crate::client::{
    Action, Answer, Authenticator, ConnectionId, Endpoint, Exchange, Frame, Job, Lookup, NoSocket,
    Progress, Route,
};
use crate::config::Config;
use crate::context::Context;
use crate::metadata::MetadataCache;
use crate::metrics::State;
use crate::produce::{ProduceQueues, ProducerIdManager};
use crate::status::{Availability, Health};
use crate::transaction::TransactionManager;
use crate::types::error::{Error, ErrorKind};

/// The state machine. See the [module](self) for how to drive it.
pub struct Sender {
    cx: Context,
    client: NetworkClient<Request>,
    metadata: MetadataCache,
    produce: ProduceQueues,
    producer_id: ProducerIdManager,
    transactions: TransactionManager,
    health: Health,
    availability: Availability,
    backpressure: Backpressure,
    lookups: Lookups,
    flushes: Flushes,
    close: Option<Close>,
    /// The last turn ended with an event that an earlier step of a turn has to act on.
    needs_another_turn: bool,
    rest: turn::Rest,
    was_busy: bool,
    is_finished: bool,
    /// The calls of `close` wait for these to be dropped. They come last, so that all else is gone by then.
    closers: Vec<ReplySender<()>>,
}

impl Sender {
    /// Maps the slab. All of the sender's choices follow from `seed` and from its inputs.
    pub fn new(
        config: Config,
        sink: Sink,
        partitioner: Option<Box<dyn Partitioner>>,
        waker: SenderWaker,
        seed: u64,
    ) -> Result<Self, Error> {
        Self::with_file(config, None, sink, partitioner, waker, seed)
    }

    /// The same with the slab in `file`, if there is one. The records that it holds are queued.
    pub fn with_file(
        config: Config,
        file: Option<OpenFile>,
        sink: Sink,
        partitioner: Option<Box<dyn Partitioner>>,
        waker: SenderWaker,
        seed: u64,
    ) -> Result<Self, Error> {
        let (mut tickets, accepts_tokens) = (TicketPool::new(), !matches!(sink, Sink::None));
        let (accumulator, found) =
            Accumulator::new(&config, file, accepts_tokens, partitioner, &mut tickets, waker)?;
        let mut cx = Context::new(config, Arc::new(accumulator), seed);
        let (mut metadata, mut produce) =
            (MetadataCache::default(), ProduceQueues::new(sink, tickets, &cx));
        if let Some(found) = found
            && let Some(cluster_id) =
                produce.recover(found, |topic, cx| metadata.open(topic.clone(), cx), &mut cx)?
        {
            metadata.require_cluster(cluster_id);
        }
        Ok(Self {
            client: NetworkClient::new(&mut cx),
            metadata,
            produce,
            producer_id: ProducerIdManager::new(&cx.config),
            transactions: TransactionManager::default(),
            health: Health::default(),
            availability: Availability::new(),
            backpressure: Backpressure::default(),
            lookups: Lookups::default(),
            flushes: Flushes::default(),
            close: None,
            needs_another_turn: true,
            rest: turn::Rest::default(),
            was_busy: false,
            is_finished: false,
            closers: Vec::new(),
            cx,
        })
    }

    /// Gives the credentials that the settings' SASL needs.
    pub fn authenticate_with(&mut self, authenticator: Box<dyn Authenticator>) {
        self.client.authenticate_with(authenticator);
    }

    /// What application threads write their records to.
    pub fn accumulator(&self) -> &Arc<Accumulator> {
        &self.cx.accumulator
    }

    /// The wall clock shows `unix_millis` at `now`. Brokers forget a producer by the timestamps of its
    /// records, so the sender has to know how old those are.
    pub fn handle_wall_clock(&mut self, now: Time, unix_millis: i64) {
        self.cx.set_wall_clock(now, unix_millis);
    }

    /// Whether, since the last call, the last record of a producer with no linger has had its outcome.
    /// The thread that waited for it may send the next one in less time than a sleeper takes to wake.
    pub fn take_lull(&mut self) -> bool {
        let was_busy = std::mem::replace(&mut self.was_busy, self.produce.is_busy());
        was_busy && !self.produce.is_busy() && self.cx.config.linger.is_zero()
    }

    /// Whether another thread has brought work for the next turn.
    pub fn has_news(&self) -> bool {
        self.cx.accumulator.signal.is_raised()
    }

    /// Whether it has closed, and every record has its outcome. The driver then closes its sockets.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }
}

/// If the sender is dropped before it has finished, every waiter still gets an error.
impl Drop for Sender {
    fn drop(&mut self) {
        self.transactions.halt(ErrorKind::Closed, "the producer is closed", None, &self.cx);
        self.close_rings();
        self.produce.abandon(&self.cx);
        let status = &self.cx.accumulator.stats.status;
        status.oldest_record.set(None);
        if status.state() != State::Fatal {
            status.publish(State::Closed, None);
        }
        self.client.mark_all_closed();
        self.cx.accumulator.shut();
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender")
            .field("now", &self.cx.now)
            .field("client", &self.client)
            .field("metadata", &self.metadata)
            .field("produce", &self.produce)
            .field("producer_id", &self.producer_id)
            .finish_non_exhaustive()
    }
}
