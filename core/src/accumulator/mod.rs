//! The record accumulator: all that application threads share with the sender.
//!
//! [`Topic::append`] is the send path. It copies a record into its partition's open batch, and takes
//! no lock. The locks in here serve the opening of topics, and calls that are about to wait anyway.
//! This layer uses `buffer`, `config`, `metrics` and what is below them. It knows nothing of brokers
//! or requests, and the sender's components call it, never the other way round.
//!
//! | Word | Meaning |
//! |---|---|
//! | Table | A topic's partitions, as the sender last published them for sends to choose from |
//! | Holding ring | Where a topic's records wait for its table, with `metadata.wait=false` |
//! | Account | The count of the slab's pages that one broker's partitions hold |
//! | Stalled | Of a partition: it has no leader, or its leader refuses its batches |
//! | Reserve | The top of the slab, which is kept for records that fit nowhere else |
//! | Pressure | A send has been refused for want of room, and none has been made since |
//! | Sticky partition | Where a thread's records without a key go, for the length of one batch |
//! | Standby | An empty batch that the sender opens, so that the next send need not |
//! | Guess | The page that a partition's open batch is likely to start at, which is used only to prefetch |
//! | Burst | The records of one `send_all` |
//! | Waiter | A send that waits for metadata or for room |
//! | Line | The waiters of one partition or topic, oldest first |
//! | Turn | The right of the first waiter in a line to try its append |
//! | Command | Anything but a record that is asked of the sender. Its answer comes as a [`Reply`]. |
//! | Gate | Counts the sends under way in a transaction, and shuts when its end is asked for |

mod activity;
mod append;
mod budget;
mod burst;
mod claim;
mod command;
mod failures;
mod footprint;
mod gate;
mod guesses;
mod holding;
pub mod interception;
mod keyless;
mod partition;
pub mod partitioner;
mod placer;
mod receipts;
mod recovered;
mod registry;
mod reports;
mod scope;
mod stats;
mod topic;
mod transaction;
pub(crate) mod wait_queue;
mod waiter;

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;

pub(crate) use activity::SLOW_COMPRESSION;
pub use activity::{Activity, SlowWork};
pub use append::{Caller, Refused};
pub(crate) use budget::{Budget, Condition, HOLDING, STALLED};
pub use burst::Unsent;
pub use claim::{Claimant, Claimed};
pub use command::Reply;
pub(crate) use command::{Command, Goal, ReplySender};
pub use failures::{Flushed, Pending, Seen};
pub(crate) use gate::Gate;
pub(crate) use holding::FIRST_HELD_BATCH;
pub(crate) use partition::Partition;
pub(crate) use placer::{Placer, Unplaceable};
pub use receipts::Receipts;
pub use recovered::Recovered;
pub(crate) use recovered::{Findings, Untaken};
pub use registry::Handle;
pub(crate) use reports::{Audience, InFile, Reporter, Reports};
pub use reports::{Listener, Poller, Sink};
pub use scope::{Scope, ScopeWait};
pub use topic::Topic;
pub(crate) use transaction::{Call, Offsets};
pub use transaction::{Pass, Transaction, TransactionFlush, unsent};
pub use wait_queue::Turn;
pub use waiter::Waiter;

use crate::accumulator::partitioner::{PartitionRule, Partitioner};
use crate::base::fork::Origin;
use crate::base::sync::Mutex;
use crate::base::sync::atomic::AtomicBool;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::time::Time;
use crate::buffer::file::{Found, OpenFile};
pub use crate::buffer::residency::Footprint;
use crate::buffer::signal::{Signal, Work};
use crate::buffer::slab::Slab;
use crate::buffer::stack::Stack;
pub use crate::buffer::ticket::Receipt;
use crate::buffer::ticket::TicketPool;
use crate::config::Config;
use crate::types::cluster::{ClusterInfo, PartitionInfo, TopicList};
use crate::types::error::{Error, ErrorKind, Failure};

/// Full batches of this many bytes wake the sender at once, so a stream at full speed never waits for it.
const FILLED_LEN_MAX: usize = 256 << 10;

/// Wakes the sender from its sleep in the driver.
pub type SenderWaker = Box<dyn Fn() + Send + Sync>;

/// One producer's batches, topics and waiting calls, shared by application threads and the sender.
pub struct Accumulator {
    pub(crate) budget: Budget,
    pub(crate) guesses: guesses::Guesses,
    pub(crate) signal: CachePadded<Signal>,
    /// The partitions in which a batch has been opened or completed since the sender last looked.
    pub(crate) ready: CachePadded<Stack<Partition>>,
    pub(crate) wait_queue: wait_queue::WaitQueue,
    pub(crate) failures: failures::FailureCounts,
    /// Padded, since the sender writes to it for each batch, and each send reads the fields around it.
    pub(crate) reports: CachePadded<Reports>,
    /// Some topic has asked for its partitions to be counted again.
    pub(crate) recount_wanted: AtomicBool,
    /// Refuses sends from the moment that `close` is called. A send that races with it is refused,
    /// or not, by its partition's ring.
    closing: AtomicBool,
    /// There is a listener or a polled queue, to which a record's token can be reported.
    accepts_tokens: bool,
    keeps_standbys: bool,
    observer: OnceLock<Box<dyn interception::Observer>>,
    /// What the sender has found in the buffer file, if there is one.
    pub(crate) findings: OnceLock<Findings>,
    /// That of the newest transaction. It is kept only for [`trace_sends`](Self::trace_sends).
    newest_gate: Mutex<Weak<Gate>>,
    origin: Origin,
    commands: command::Mailbox,
    rule: PartitionRule,
    adaptive: bool,
    rack_aware: bool,
    block_max: Duration,
    waits_for_metadata: bool,
    pub(crate) topics: registry::Registry,
    pub(crate) stats: Box<stats::Stats>,
    spare_lists: receipts::SpareLists,
    wake_sender: SenderWaker,
}

impl Accumulator {
    pub(crate) fn new(
        config: &Config,
        file: Option<OpenFile>,
        accepts_tokens: bool,
        partitioner: Option<Box<dyn Partitioner>>,
        tickets: &mut TicketPool,
        wake_sender: SenderWaker,
    ) -> Result<(Self, Option<Found>), Error> {
        let (slab, found) = match file.map(|file| file.into_slab(tickets)) {
            Some((slab, found)) => (slab, Some(found)),
            None => (Arc::new(anonymous_slab(config.buffer_memory, tickets)?), None),
        };
        if config.locks_buffer {
            slab.lock()?;
        }
        let accumulator = Self {
            budget: Budget::new(config, slab),
            guesses: guesses::Guesses::new(),
            signal: CachePadded::default(),
            ready: CachePadded::new(Stack::new()),
            wait_queue: wait_queue::WaitQueue::new(),
            failures: failures::FailureCounts::default(),
            reports: CachePadded::new(Reports::new()),
            recount_wanted: AtomicBool::new(false),
            closing: AtomicBool::new(false),
            newest_gate: Mutex::default(),
            origin: Origin::here(),
            accepts_tokens,
            keeps_standbys: config.keeps_standbys(),
            observer: OnceLock::new(),
            findings: OnceLock::new(),
            commands: command::Mailbox::new(),
            block_max: config.block_max,
            waits_for_metadata: config.waits_for_metadata,
            rule: PartitionRule::new(config, partitioner),
            adaptive: config.adaptive,
            rack_aware: config.rack_aware,
            topics: registry::Registry::default(),
            stats: Box::new(stats::Stats::new(config)),
            spare_lists: receipts::SpareLists::new(),
            wake_sender,
        };
        Ok((accumulator, found))
    }

    /// The topic of this name. The first call starts the search for its partitions.
    pub fn topic(&self, name: &str) -> Result<Handle, Error> {
        self.check_process()?;
        let open = || Topic::of(self, name);
        self.topics.handle(name, open, |topic| self.post(Command::Open(topic)))
    }

    /// Answers when `topic` can take a record for `partition`, or with why not by `deadline`.
    pub fn await_partitions(
        &self,
        topic: &Handle,
        partition: Option<i32>,
        deadline: Time,
    ) -> Reply<Result<(), Error>> {
        self.await_goal(topic, deadline, |reply_to| {
            Goal::Partition(partition.unwrap_or(0), reply_to)
        })
    }

    /// Answers when a record for `topic` would go straight out, or with why not by `deadline`.
    pub fn await_ready(&self, topic: &Handle, deadline: Time) -> Reply<Result<(), Error>> {
        self.await_goal(topic, deadline, Goal::Ready)
    }

    /// Answers with the topic's partitions once they are known, or with why not by `deadline`.
    pub fn list_partitions(
        &self,
        topic: &Handle,
        deadline: Time,
    ) -> Reply<Result<Vec<PartitionInfo>, Error>> {
        self.await_goal(topic, deadline, Goal::Listed)
    }

    /// Answers with the brokers once they are known, or with why not by `deadline`.
    pub fn describe_cluster(&self, deadline: Time) -> Reply<Result<ClusterInfo, Error>> {
        self.request(|reply_to| Command::Describe { deadline, reply_to })
    }

    /// Answers with all of the cluster's topics, or with why not by `deadline`.
    pub fn list_topics(&self, deadline: Time) -> Reply<Result<TopicList, Error>> {
        self.request(|reply_to| Command::List { deadline, reply_to })
    }

    /// Answers when every record accepted so far has its outcome, or with what is still pending at
    /// `deadline`. [`Seen::report`] turns the answer into a result.
    pub fn flush(&self, deadline: Time) -> Reply<Flushed> {
        self.request(|reply_to| Command::Flush { deadline, skips_linger: true, reply_to })
    }

    /// Like a flush with no deadline, but batches linger as usual.
    pub fn mark(&self) -> Reply<Flushed> {
        self.request(|reply_to| Command::Flush {
            deadline: Time::NEVER,
            skips_linger: false,
            reply_to,
        })
    }

    /// Ends the linger of every batch that has been opened by `now`. It never locks, allocates or
    /// waits, and makes a system call only to wake a sender that is asleep.
    pub fn send_now(&self, now: Time) {
        if !self.is_inherited() && self.signal.hurry(now) {
            (self.wake_sender)();
        }
    }

    /// What the sender thread is busy with.
    pub fn activity(&self) -> &Activity {
        &self.stats.activity
    }

    /// Whether a new call, or a send that waits, may be answered in the sender's next turn.
    pub fn has_callers(&self) -> bool {
        self.commands.has_mail() || self.wait_queue.is_anyone_waiting()
    }

    /// How many records have failed so far.
    pub fn failed_records(&self) -> u64 {
        self.failures.total()
    }

    /// Stands in for the sender's answer to a flush, when the sender has stopped or is late.
    pub fn flushed(&self, pending: Option<Pending>) -> Flushed {
        self.failures.read(pending)
    }

    /// Fails the records that cannot have reached a broker, and answers with how many.
    pub fn purge(&self) -> Reply<u64> {
        self.request(|reply_to| Command::Purge { topic: None, reply_to })
    }

    /// The same for one topic. It does not open the topic, which could create it.
    pub fn purge_topic(&self, name: &str) -> Result<Reply<u64>, Error> {
        Topic::check_name(name)?;
        Ok(self.request(|reply_to| Command::Purge { topic: Some(name.to_owned()), reply_to }))
    }

    /// Refuses further records and flushes. What is pending at `deadline` fails, and the reply is
    /// dropped once the sender has finished.
    pub fn close(&self, deadline: Time) -> Reply<()> {
        self.closing.store(true, Relaxed);
        self.request(|reply_to| Command::Close { deadline, reply_to })
    }

    /// Whether the sender has finished, but for syncing its buffer file.
    pub fn is_closing_file(&self) -> bool {
        self.budget.slab.is_closing_file()
    }

    /// Whether this process is a forked child of the one that has the sender.
    #[inline(always)]
    pub fn is_inherited(&self) -> bool {
        self.origin.is_a_parent()
    }

    /// Refuses if the producer [is inherited](Self::is_inherited).
    pub fn check_process(&self) -> Result<(), Failure> {
        if self.is_inherited() { Err(Failure::forked()) } else { Ok(()) }
    }

    /// Why a [`Reply`] has no answer.
    pub fn why_gone(&self) -> Failure {
        self.check_process().err().or_else(|| self.wrong_cluster()).unwrap_or_else(Failure::closed)
    }

    /// Whether `close` has been called.
    #[inline(always)]
    pub fn is_closing(&self) -> bool {
        self.closing.load(Relaxed)
    }

    /// Tells the sender to look at `partition`.
    #[cold]
    pub(crate) fn announce(&self, partition: &Arc<Partition>, work: Work) {
        self.ready.push(partition.clone());
        let opened_at = || partition.ring.front().map(|front| front.opened_at);
        if self.signal.announce(work, opened_at) {
            (self.wake_sender)();
        }
    }

    /// The same for a batch of `len` bytes that a record did not fit in. That record will linger in the
    /// next batch, so its thread is not waiting for this one.
    #[cold]
    pub(crate) fn announce_filled(&self, partition: &Arc<Partition>, len: usize) {
        self.ready.push(partition.clone());
        let slab = &self.budget.slab;
        // A small slab must not fill while the sender sleeps.
        let len_max = FILLED_LEN_MAX.min(slab.len_of(slab.pages.total()) / 16);
        if self.signal.announce_filled(len, len_max) {
            (self.wake_sender)();
        }
    }

    /// The same for the first record of a standby. With a linger, the sender comes back by itself.
    #[cold]
    #[inline(never)]
    pub(crate) fn announce_standby(&self, partition: &Partition) {
        if self.keeps_standbys && self.signal.announce_standby(partition.index().get()) {
            (self.wake_sender)();
        }
    }

    /// Sets `flag` and wakes the sender. While it stays set this writes nothing, so that a caller who
    /// is refused in a loop neither wakes the sender nor slows other threads.
    pub(crate) fn flag(&self, flag: &AtomicBool) {
        if !flag.load(Relaxed) && !flag.swap(true, Relaxed) {
            self.raise(Work::Urgent);
        }
    }

    /// Tells the sender that there is work, and wakes it if it would otherwise sleep too long.
    pub(crate) fn raise(&self, work: Work) {
        if self.signal.raise(work) {
            (self.wake_sender)();
        }
    }

    /// For when an application thread has given pages back.
    fn announce_room(&self) {
        if self.wait_queue.is_anyone_waiting() {
            self.raise(Work::Urgent);
        }
    }

    pub(crate) fn take_commands(&self) -> Vec<Command> {
        self.commands.take()
    }

    /// Refuses further records, and returns the topics that may have taken one in a holding ring. A
    /// topic is made under the registry's lock, so the sends to any later one are refused.
    pub(crate) fn refuse_records(&self) -> Vec<Arc<Topic>> {
        self.closing.store(true, Relaxed);
        let mut topics = if self.waits_for_metadata { Vec::new() } else { self.topics.all() };
        topics.sort_unstable_by(|a, b| a.name().cmp(b.name()));
        topics
    }

    /// For when the sender is gone: whoever waits for it, now or later, learns so at once.
    pub(crate) fn shut(&self) {
        self.closing.store(true, Relaxed);
        self.commands.close();
        self.reports.close();
        self.wait_queue.close();
    }

    fn await_goal<T>(
        &self,
        topic: &Handle,
        deadline: Time,
        goal: impl FnOnce(ReplySender<T>) -> Goal,
    ) -> Reply<T> {
        self.request(|reply_to| Command::Await {
            topic: topic.clone(),
            goal: goal(reply_to),
            deadline,
        })
    }

    fn request<T>(&self, command: impl FnOnce(ReplySender<T>) -> Command) -> Reply<T> {
        let (reply_to, reply) = command::channel();
        self.post(command(reply_to));
        reply
    }

    fn post(&self, command: Command) {
        if !self.is_inherited() {
            self.commands.post(command);
            self.raise(Work::Urgent);
        }
    }
}

fn anonymous_slab(len: usize, tickets: &mut TicketPool) -> Result<Slab, Failure> {
    let (pages, page_len) = Slab::pages_of(len);
    Slab::new(pages, page_len, tickets).map_err(|error| {
        Failure::new(ErrorKind::System, format!("cannot map buffer.memory={len}: {error}"))
            .with_source(error)
    })
}

impl fmt::Debug for Accumulator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accumulator").field("closing", &self.is_closing()).finish_non_exhaustive()
    }
}
