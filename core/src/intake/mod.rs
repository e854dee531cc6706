//! All that application threads share with the sender.
//!
//! [`Topic::append`] is the send path, and takes no lock. The locks in here serve calls that are
//! about to wait anyway, and the opening of topics.

mod budget;
mod command;
mod line;
mod partition;
mod reports;
mod tally;
mod topic;

use std::collections::HashMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;

use crossbeam_utils::CachePadded;

pub(crate) use budget::{Budget, LEADERLESS};
pub use command::Reply;
pub(crate) use command::{Command, Goal, Replier};
pub use line::Place;
pub(crate) use partition::Partition;
pub use reports::{Listener, Poller, Sink};
pub(crate) use reports::{Reporter, Reports};
pub use tally::{Pending, Seen};
pub use topic::{Caller, Refused, Topic, Wait};

use crate::config::Config;
use crate::error::{Error, ErrorKind, Failure};
use crate::lockfree::signal::{Signal, Work};
use crate::lockfree::stack::Stack;
use crate::lockfree::sync::atomic::AtomicBool;
use crate::lockfree::sync::atomic::Ordering::Relaxed;
use crate::lockfree::sync::{Mutex, lock};
pub use crate::lockfree::ticket::Receipt;
use crate::lockfree::ticket::TicketPool;
use crate::time::Time;

/// Wakes the sender from its sleep in the driver.
pub type Alarm = Box<dyn Fn() + Send + Sync>;

/// The way in to one producer.
pub struct Intake {
    pub(crate) budget: Budget,
    pub(crate) signal: CachePadded<Signal>,
    /// The partitions with a batch that the sender has not heard of, or not heard is complete.
    pub(crate) ready: CachePadded<Stack<Partition>>,
    pub(crate) line: line::Line,
    pub(crate) tally: tally::Tally,
    pub(crate) reports: Reports,
    /// Some topic has asked for its partitions to be counted again.
    pub(crate) recount_wanted: AtomicBool,
    /// Refuses sends from the moment that `close` is called. The rings have the last word.
    closing: AtomicBool,
    hears_tokens: bool,
    commands: command::Mailbox,
    topics: Mutex<HashMap<Arc<str>, Arc<Topic>>>,
    alarm: Alarm,
}

impl Intake {
    pub(crate) fn new(
        config: &Config,
        hears_tokens: bool,
        tickets: &mut TicketPool,
        alarm: Alarm,
    ) -> Result<Self, Error> {
        let budget = Budget::new(config, tickets).map_err(|error| {
            let size = config.buffer_memory;
            Failure::new(ErrorKind::System, format!("cannot map buffer.memory={size}: {error}"))
        })?;
        Ok(Self {
            budget,
            signal: CachePadded::default(),
            ready: CachePadded::new(Stack::new()),
            line: line::Line::new(),
            tally: tally::Tally::default(),
            reports: Reports::new(),
            recount_wanted: AtomicBool::new(false),
            closing: AtomicBool::new(false),
            hears_tokens,
            commands: command::Mailbox::new(),
            topics: Mutex::default(),
            alarm,
        })
    }

    /// The topic of this name. The first call starts the search for its partitions.
    pub fn topic(&self, name: &str) -> Result<Arc<Topic>, Error> {
        let mut topics = lock(&self.topics);
        if let Some(topic) = topics.get(name) {
            return Ok(topic.clone());
        }
        let topic = Arc::new(Topic::new(name, topics.len(), self.budget.batch_len_max)?);
        topics.insert(topic.name().clone(), topic.clone());
        // Still under the lock, so that the sender hears of topics in the order of their numbers.
        self.post(Command::Open(topic.clone()));
        Ok(topic)
    }

    /// Answers when `topic` can take a record for `partition`, or with why not by `deadline`.
    pub fn await_partitions(
        &self,
        topic: &Topic,
        partition: Option<i32>,
        deadline: Time,
    ) -> Reply<Result<(), Error>> {
        let goal = Goal::Partition(partition.unwrap_or(0));
        self.ask(|replier| Command::Await { topic: topic.number, goal, deadline, replier })
    }

    /// Answers when a record for `topic` would go straight out, or with why not by `deadline`.
    pub fn await_ready(&self, topic: &Topic, deadline: Time) -> Reply<Result<(), Error>> {
        let goal = Goal::Warm;
        self.ask(|replier| Command::Await { topic: topic.number, goal, deadline, replier })
    }

    /// Answers with the error for a send that found no room for as long as it could wait.
    pub fn explain_full(&self, topic: &Topic, partition: i32) -> Reply<Error> {
        self.ask(|replier| Command::ExplainFull { topic: topic.number, partition, replier })
    }

    /// Answers when every record accepted so far has its outcome, or with what is still pending at
    /// `deadline`. [`Seen::report`] turns the answer into a result.
    pub fn flush(&self, deadline: Time) -> Reply<Option<Pending>> {
        self.ask(|replier| Command::Flush { deadline, replier })
    }

    /// Refuses further records and flushes. What is pending at `deadline` fails, and the reply is
    /// dropped once the sender has finished.
    pub fn close(&self, deadline: Time) -> Reply<()> {
        self.closing.store(true, Relaxed);
        self.ask(|replier| Command::Close { deadline, replier })
    }

    #[inline(always)]
    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(Relaxed)
    }

    /// Tells the sender to look at `partition`.
    #[cold]
    pub(crate) fn announce(&self, partition: &Arc<Partition>, work: Work) {
        self.ready.push(partition.clone());
        self.raise(work);
    }

    /// Raises `flag` for the sender. While it stays up this writes nothing, so that a caller who
    /// is refused in a loop neither wakes the sender nor slows other threads.
    pub(crate) fn flag(&self, flag: &AtomicBool) {
        if !flag.load(Relaxed) && !flag.swap(true, Relaxed) {
            self.raise(Work::Urgent);
        }
    }

    pub(crate) fn raise(&self, work: Work) {
        if self.signal.raise(work) {
            (self.alarm)();
        }
    }

    pub(crate) fn take_commands(&self) -> Vec<Command> {
        self.commands.take()
    }

    /// For when the sender is gone: whoever waits for it, now or later, learns so at once.
    pub(crate) fn shut(&self) {
        self.closing.store(true, Relaxed);
        self.commands.close();
        self.line.wake_all();
    }

    fn ask<T>(&self, command: impl FnOnce(Replier<T>) -> Command) -> Reply<T> {
        let (replier, reply) = command::channel();
        self.post(command(replier));
        reply
    }

    fn post(&self, command: Command) {
        self.commands.post(command);
        self.raise(Work::Urgent);
    }
}

impl fmt::Debug for Intake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Intake").field("closing", &self.is_closing()).finish_non_exhaustive()
    }
}

/// A waker runs the code of the user's executor, which must not be able to take the sender down.
pub(crate) fn wake(waker: Waker) {
    if catch_unwind(AssertUnwindSafe(|| waker.wake())).is_err() {
        tracing::error!("a waker panicked");
    }
}
