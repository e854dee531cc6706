//! Asking whether all records so far are written, and each handle's account of the failures.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use kuring_core::intake::{Flushed, Intake, Reply, Seen};
use kuring_core::time::Time;

use crate::mutex::lock;
use crate::{Error, blocking, clock};

/// The failures that have been reported to one handle, and to any handle of its producer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Accounts {
    handle: Arc<Mutex<Seen>>,
    pub(crate) producer: Arc<Mutex<Seen>>,
}

impl Accounts {
    /// For a new handle, which is not told again what this one has been.
    pub(crate) fn fork(&self) -> Self {
        Self { handle: Arc::new(Mutex::new(self.seen())), producer: self.producer.clone() }
    }

    /// Read before a wait, so that waits which overlap on one handle all see a failure.
    pub(crate) fn seen(&self) -> Seen {
        *lock(&self.handle)
    }

    pub(crate) fn report(&self, since: Seen, flushed: Flushed) -> Result<(), Error> {
        let (result, seen) = since.report(flushed);
        for account in [&self.handle, &self.producer] {
            let mut account = lock(account);
            *account = account.max(seen);
        }
        result
    }
}

/// Says whether every record accepted before it was written. Made by
/// [`Producer::mark`](crate::Producer::mark).
///
/// Look at it, wait for it or `.await` it while sending goes on. Its answer is that of a
/// [`flush`](crate::Producer::flush), and comes within `delivery.timeout.ms`. A mark that is
/// dropped unread leaves its failures for the next mark or flush to report.
///
/// ```
/// # use std::time::Duration;
/// # use kuring::{Producer, Record};
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// # let producer = Producer::builder(cluster.bootstrap()).build()?;
/// # let save = |position: u64| assert_eq!(position, 1);
/// let lines = producer.topic("lines")?;
/// lines.send(Record::new("first"))?;
/// let (mark, position) = (producer.mark(), 1);
/// lines.send(Record::new("second"))?;
///
/// mark.wait()?;
/// save(position);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "a mark that is dropped tells nothing"]
pub struct Mark {
    intake: Arc<Intake>,
    reply: Reply<Flushed>,
    accounts: Accounts,
    since: Seen,
    answer: Option<Result<(), Error>>,
}

impl Mark {
    pub(crate) fn new(
        intake: &Arc<Intake>,
        accounts: &Accounts,
        ask: impl FnOnce(&Intake) -> Reply<Flushed>,
    ) -> Self {
        let since = accounts.seen();
        Self {
            intake: intake.clone(),
            reply: ask(intake),
            accounts: accounts.clone(),
            since,
            answer: None,
        }
    }

    /// Blocks until every record accepted before the mark has its outcome.
    ///
    /// # Errors
    /// [`Undelivered`](crate::ErrorKind::Undelivered) if any record has failed since the handle's
    /// previous mark or flush was read. That may be one that was accepted after this mark.
    pub fn wait(mut self) -> Result<(), Error> {
        loop {
            if let Some(answer) = self.wait_until(Time::NEVER) {
                return answer;
            }
        }
    }

    /// Like [`wait`](Self::wait), or `None` if there is no answer after `timeout`. A zero timeout
    /// only looks. Once there is an answer, every call gives it.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<(), Error>> {
        if timeout.is_zero() { self.look() } else { self.wait_until(clock::now() + timeout) }
    }

    fn look(&mut self) -> Option<Result<(), Error>> {
        blocking::wait(Time::ZERO, Duration::ZERO, self)
    }

    fn wait_until(&mut self, deadline: Time) -> Option<Result<(), Error>> {
        self.look().or_else(|| match blocking::may_wait() {
            Ok(()) => blocking::wait(deadline, Duration::ZERO, self),
            Err(failure) => Some(Err(failure.into())),
        })
    }
}

impl Future for Mark {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if self.answer.is_none()
            && let Poll::Ready(flushed) = self.reply.answer(context.waker())
        {
            // A sender that has closed without answering has given every record its outcome.
            let flushed = || flushed.unwrap_or_else(|| self.intake.flushed(None));
            let checked = self.intake.check_process().map_err(Error::from);
            self.answer = Some(checked.and_then(|()| self.accounts.report(self.since, flushed())));
        }
        self.answer.clone().map_or(Poll::Pending, Poll::Ready)
    }
}
