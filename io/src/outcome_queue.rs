//! The queue of outcomes that the user's own loop polls.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;

use kuring_core::accumulator::{Accumulator, Poller};
use kuring_core::types::error::{Error, ErrorKind, Failure};
use kuring_core::types::outcome::{Outcome, QueueId};

use crate::sys::doorbell::Doorbell;

/// The outcomes of records that have a [token](crate::Record::token), in order within each
/// partition. Made by [`Builder::build_polled`](crate::Builder::build_polled), and for each shard by
/// [`Producer::with_outcome_queue`](crate::Producer::with_outcome_queue). To wait for outcomes,
/// [`arm`](Self::arm) it and wait on its descriptor.
///
/// A batch keeps its share of `buffer.memory` until its outcomes are polled. So if you stop
/// polling, sends are refused or wait, and no outcome is lost; a thread that both sends and polls
/// should use [`try_send`](crate::Topic::try_send). The queue can still be polled after the
/// producer is closed. Once it is dropped, outcomes are discarded.
///
/// One queue never holds back the outcomes of another. But they share `buffer.memory`, so drop a
/// queue that you no longer poll. In a forked child, an inherited queue gives nothing.
///
/// ```
/// # use std::time::Duration;
/// # use kuring::{Producer, Record};
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// let (producer, mut outcomes) = Producer::builder(cluster.bootstrap()).build_polled()?;
/// let ticks = producer.topic("ticks")?;
/// ticks.ready(Duration::from_secs(10))?;
/// ticks.try_send(Record::new("101.5").token(7))?;
///
/// while outcomes.poll(64, |token, outcome| assert!(token == 7 && outcome.result().is_ok())) == 0 {}
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct OutcomeQueue {
    poller: Poller,
    doorbell: Arc<Doorbell>,
}

impl OutcomeQueue {
    /// The queue that the producer was built with.
    pub(crate) fn new(accumulator: Arc<Accumulator>) -> Result<Self, Error> {
        Ok(Self::of(open_doorbell()?, Poller::new(accumulator)))
    }

    pub(crate) fn add_to(accumulator: Arc<Accumulator>) -> Result<(QueueId, Self), Error> {
        let doorbell = open_doorbell()?;
        let (id, poller) = Poller::of_new_queue(accumulator)?;
        Ok((id, Self::of(doorbell, poller)))
    }

    /// Calls `visitor` with the token and the outcome of up to `limit` records, and returns how
    /// many there were.
    ///
    /// It never waits, takes a lock, allocates or frees. With `sender.idle=spin` it makes no system
    /// call either. The one exception is with `buffer.path` after the producer has closed: the poll
    /// then takes failures out of the file itself, and closes the file after the last outcome.
    #[inline]
    pub fn poll(&mut self, limit: usize, visitor: impl FnMut(u64, &Outcome<'_>)) -> usize {
        self.poller.poll(limit, visitor)
    }

    /// Has the next outcome make the queue's descriptor readable. Returns `true` if you may now wait
    /// for that, and `false` if there are outcomes to [`poll`](Self::poll) first.
    ///
    /// Call it before every wait. It clears the descriptor, so do not read that yourself. The
    /// descriptor works with `poll`, `epoll`, `kqueue` and io_uring, by level or by edge, and may
    /// now and then be readable with nothing to poll.
    ///
    /// Each wake-up costs the sender one system call, and the next `arm` one more. A queue that is
    /// not armed costs none. It never takes a lock or allocates.
    ///
    /// ```
    /// # use std::os::fd::{AsFd, BorrowedFd};
    /// # use kuring::OutcomeQueue;
    /// /// Returns once it has printed at least one outcome.
    /// fn hear(outcomes: &mut OutcomeQueue, wait_until_readable: impl Fn(BorrowedFd<'_>)) {
    ///     while outcomes.poll(64, |token, outcome| println!("{token}: {outcome:?}")) == 0 {
    ///         if outcomes.arm() {
    ///             wait_until_readable(outcomes.as_fd());
    ///         }
    ///     }
    /// }
    /// ```
    #[must_use = "if it is false, the descriptor may never become readable"]
    pub fn arm(&mut self) -> bool {
        self.poller.arm(|| self.doorbell.clear())
    }

    fn of(doorbell: Doorbell, poller: Poller) -> Self {
        let doorbell = Arc::new(doorbell);
        // The producer may outlive the queue, and must not keep its descriptor open.
        let weak = Arc::downgrade(&doorbell);
        poller.wake_with(Box::new(move || weak.upgrade().iter().for_each(|bell| bell.ring())));
        Self { poller, doorbell }
    }
}

/// The descriptor to wait on after [`arm`](OutcomeQueue::arm). It is the same for the queue's life.
impl AsFd for OutcomeQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.doorbell.as_fd()
    }
}

/// The same descriptor, as tokio's `AsyncFd` and mio's `SourceFd` take it.
impl AsRawFd for OutcomeQueue {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

fn open_doorbell() -> Result<Doorbell, Failure> {
    Doorbell::new().map_err(|error| {
        let what = format!("cannot open an outcome queue's descriptor: {error}; see ulimit -n");
        Failure::new(ErrorKind::System, what).with_source(error)
    })
}
