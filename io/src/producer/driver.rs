//! The handle through which the host runs a producer's sender on its own thread.

use std::fmt;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;

use crate::runtime::driven::{Driven, Idling};

/// The sender of a producer that has no sender thread. Made by
/// [`Builder::build_driven`](crate::Builder::build_driven).
///
/// Nothing is sent, received or timed out except in a [`turn`](Self::turn). Call that in your loop,
/// or put the driver's [descriptor](AsFd) into your own epoll or io_uring loop and see
/// [`before_sleep`](Self::before_sleep). `docs/embedding.md` has each kind of loop.
///
/// ```
/// # use std::time::Duration;
/// # use kuring::{Producer, Record};
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// let builder = Producer::builder(cluster.bootstrap()).linger(Duration::ZERO);
/// let (producer, mut outcomes, mut driver) = builder.build_polled_driven()?;
/// let ticks = producer.topic("ticks")?;
/// ticks.ready(Duration::from_secs(10))?; // runs turns until the topic is ready
///
/// ticks.try_send(Record::new("101.5").token(7))?;
/// while outcomes.poll(64, |token, outcome| assert!(token == 7 && outcome.result().is_ok())) == 0 {
///     driver.turn(Duration::from_millis(100));
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Any thread may use the producer. On the driver's thread, a blocking call such as `flush` runs
/// turns while it waits, so listeners and callbacks may run inside it. Inside a turn such a call
/// returns [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock). An async call runs no turns.
///
/// Dropping the driver closes the producer, as dropping its last clone does. That may take up to
/// `request.timeout.ms`, and gives every record and call an outcome.
///
/// It is not `Send`, because an io_uring belongs to the thread that made it. So build it on the
/// thread that will run it.
///
/// ```compile_fail
/// fn hand_over(mut driver: kuring::Driver) {
///     std::thread::spawn(move || driver.turn(std::time::Duration::ZERO));
/// }
/// ```
#[must_use = "dropping the driver closes its producer"]
pub struct Driver(Rc<Driven>);

impl Driver {
    pub(super) fn new(driven: Rc<Driven>) -> Self {
        Self(driven)
    }

    /// Sends what is ready, waits up to `timeout` for something to happen, and delivers the outcomes
    /// that have come. Returns whether the producer is still open.
    ///
    /// It may return early with no outcome, so call it in a loop. With a zero `timeout`, or with
    /// `sender.idle=spin`, it never sleeps. If it panics or its I/O breaks down, every record fails
    /// with that cause and it returns `false`. In a forked child it only returns `false`.
    pub fn turn(&mut self, timeout: Duration) -> bool {
        self.0.turn(timeout);
        self.0.is_open()
    }

    /// Arms the descriptor, and returns how long this thread may sleep before the next turn. Call it
    /// last before each wait of your own loop, and call `turn(Duration::ZERO)` after that wait.
    ///
    /// The descriptor then becomes readable if a turn is needed sooner, for a response or for
    /// another thread's send. A send from this thread makes no system call and leaves the descriptor
    /// as it is, so after one, call this again before you sleep.
    ///
    /// Zero means that a turn is due now, or that the producer is closed. Never read the descriptor.
    #[must_use = "the next turn is due after this time, even if the descriptor is not readable"]
    pub fn before_sleep(&mut self) -> Duration {
        self.0.arm(Idling::Sleeps)
    }

    /// Like [`before_sleep`](Self::before_sleep), for a task or a callback that shares this thread
    /// with others. Their sends make the descriptor readable too, at the price of one system call
    /// for the first send after this call.
    #[must_use = "the next turn is due after this time, even if the descriptor is not readable"]
    pub fn before_await(&mut self) -> Duration {
        self.0.arm(Idling::Awaits)
    }
}

/// The one descriptor to wait on for reading, level-triggered or edge-triggered. It stays the same,
/// and open, for as long as the driver lives.
impl AsFd for Driver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.descriptor()
    }
}

impl AsRawFd for Driver {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.0.retire();
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").field("is_open", &self.0.is_open()).finish_non_exhaustive()
    }
}
