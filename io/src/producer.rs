//! The handle that owns the sender thread.

use std::fmt;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use kuring_core::config::Config;
use kuring_core::intake::{Intake, Pending, Seen, Sink};

use crate::blocking::{self, GRACE};
use crate::sender_thread::{self, Started};
use crate::{Backend, Builder, Error, Topic, clock};

/// After a close's deadline the sender still has to tell the listener of all that failed.
const CLOSE_GRACE: Duration = Duration::from_secs(1);

/// A connection to one Kafka cluster, with its slab and its sender thread.
///
/// Make one for a process and share it: it is cheap to clone, and any thread may use it. Dropping
/// the last clone is a [`close`](Self::close) that may take up to `request.timeout.ms`, and that
/// logs what it could not deliver.
pub struct Producer {
    shared: Arc<Shared>,
    /// The failures that this handle's flushes have reported.
    seen: Mutex<Seen>,
}

struct Shared {
    started: Started,
    thread: Mutex<Option<JoinHandle<()>>>,
    block_max: Duration,
    drop_timeout: Duration,
    /// The failures that any handle's flushes have reported.
    seen: Mutex<Seen>,
}

impl Producer {
    /// Starts on the settings for a producer. `bootstrap_servers` is one or more `host:port`,
    /// separated by commas.
    pub fn builder(bootstrap_servers: impl AsRef<str>) -> Builder {
        Builder::new(bootstrap_servers.as_ref())
    }

    /// A handle for sending to a topic. It returns at once, and the search for the topic's
    /// partitions goes on in the background. Keep the handle: this call takes a lock, and sending
    /// through the handle does not.
    ///
    /// # Errors
    /// [`InvalidTopic`](crate::ErrorKind::InvalidTopic) unless the name is 1 to 249 ASCII letters,
    /// digits, `.`, `_` and `-`, and is not `.` or `..`.
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        Ok(Topic::new(self.intake().clone(), self.intake().topic(name)?, self.shared.block_max))
    }

    /// Sends without lingering every record accepted so far, and waits for their outcomes.
    ///
    /// `Ok` means that all of them were written, so `producer.flush(timeout)?; save(position)` is
    /// safe. Each clone keeps its own account: a failure is reported once to every clone that
    /// existed before it was reported.
    ///
    /// # Errors
    /// [`Undelivered`](crate::ErrorKind::Undelivered) if any record, from any thread and with or
    /// without a [`Delivery`](crate::Delivery), has failed since this handle's previous flush.
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if some have no outcome after `timeout`; they are
    /// still being sent. [`Error::undelivered`] has the numbers.
    pub fn flush(&self, timeout: Duration) -> Result<(), Error> {
        blocking::may_wait()?;
        let seen = *lock(&self.seen);
        let deadline = clock::now() + timeout;
        let reply = self.intake().flush(deadline);
        let answer = blocking::wait(deadline + GRACE, |waker| reply.poll(waker));
        self.report_since(seen, answer.map_or_else(stuck, Option::flatten))
    }

    /// Refuses further records, flushes for up to `timeout`, fails what is left, and stops the
    /// sender. Sends that are waiting return [`Closed`](crate::ErrorKind::Closed).
    ///
    /// When it returns, every outcome has been delivered. It may be called again, and from several
    /// threads at once; the earliest deadline holds.
    ///
    /// # Errors
    /// [`Undelivered`](crate::ErrorKind::Undelivered) as for [`flush`](Self::flush).
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if a listener, or a thread that has stalled inside
    /// a send, still holds up the sender a second after `timeout`; the close then finishes in the
    /// background. From a listener it begins the close and returns
    /// [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock).
    pub fn close(&self, timeout: Duration) -> Result<(), Error> {
        let seen = *lock(&self.seen);
        let pending = self.shared.close(timeout)?;
        self.report_since(seen, pending)
    }

    /// How the sender thread does its I/O.
    pub fn backend(&self) -> Backend {
        self.shared.started.backend
    }

    /// Why io_uring is not in use, if `io.backend=auto` tried it and fell back to poll.
    pub fn io_uring_refusal(&self) -> Option<&io::Error> {
        self.shared.started.io_uring_refusal.as_ref()
    }

    pub(crate) fn start(config: Config, sink: Sink) -> Result<Self, Error> {
        let (block_max, drop_timeout) = (config.block_max, config.request_timeout);
        let (started, thread) = sender_thread::spawn(config, sink)?;
        let thread = Mutex::new(Some(thread));
        let shared = Shared { started, thread, block_max, drop_timeout, seen: Mutex::default() };
        Ok(Self { shared: Arc::new(shared), seen: Mutex::default() })
    }

    pub(crate) fn intake(&self) -> &Arc<Intake> {
        &self.shared.started.intake
    }

    /// `seen` is read before the wait, so that flushes which overlap on one handle all see a failure.
    fn report_since(&self, seen: Seen, pending: Option<Pending>) -> Result<(), Error> {
        let (result, seen) = seen.report(self.intake(), pending);
        for account in [&self.seen, &self.shared.seen] {
            let mut account = lock(account);
            *account = account.max(seen);
        }
        result
    }
}

impl Clone for Producer {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), seen: Mutex::new(*lock(&self.seen)) }
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("backend", &self.backend()).finish_non_exhaustive()
    }
}

impl Shared {
    fn close(&self, timeout: Duration) -> Result<Option<Pending>, Error> {
        let deadline = clock::now() + timeout;
        let reply = self.started.intake.close(deadline);
        blocking::may_wait()?;
        if blocking::wait(deadline + CLOSE_GRACE, |waker| reply.poll(waker)).is_none() {
            return Ok(stuck());
        }
        // The thread has only to return. If it panicked, that has been reported to every waiter.
        let _ = lock(&self.thread).take().map(JoinHandle::join);
        Ok(None)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Ok(pending) = self.close(self.drop_timeout)
            && let (Err(error), _) = lock(&self.seen).report(&self.started.intake, pending)
        {
            tracing::error!("a producer was dropped with records undelivered: {error}");
        }
    }
}

fn stuck() -> Option<Pending> {
    Some(Pending::unanswered(blocking::sender_is_stuck()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
