//! `Mark`, which says whether all records so far are written, without flushing them.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kuring_core::accumulator::{Accumulator, Flushed, Reply, ScopeWait, TransactionFlush};
use kuring_core::base::time::Time;
use kuring_core::types::error::Error;

use super::reported::{FlushCall, ReportedFailures};
use crate::runtime::blocking;
use crate::sys::clock;

/// Says whether every record accepted before it was written. Made by
/// [`Producer::mark`](crate::Producer::mark), or by [`Scope::mark`](crate::Scope::mark) and
/// [`Transaction::mark`](crate::Transaction::mark) for their own records.
///
/// Look at it, wait for it or `.await` it while sending goes on. Its answer is that of a
/// [`flush`](crate::Producer::flush), and comes within `delivery.timeout.ms`. A mark that is
/// dropped unread leaves its failures for the next mark or flush to report.
///
/// A producer [reports a failure once to each caller](crate::Producer::flush). A mark's
/// caller is the task that awaits it, or else the thread that made it.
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
    accumulator: Arc<Accumulator>,
    subject: Subject,
    answer: Option<Result<(), Error>>,
}

/// Whose records a mark waits for.
#[derive(Debug)]
enum Subject {
    Producer {
        call: FlushCall,
        reply: Reply<Flushed>,
    },
    Scope(ScopeWait),
    Transaction(TransactionFlush),
    /// The mark had its answer when it was made.
    None,
}

impl Mark {
    pub(super) fn new(accumulator: &Arc<Accumulator>, reported: &ReportedFailures) -> Self {
        let call = reported.begin_call();
        Self::of(accumulator, Subject::Producer { call, reply: accumulator.mark() })
    }

    pub(super) fn of_scope(accumulator: &Arc<Accumulator>, wait: Result<ScopeWait, Error>) -> Self {
        match wait {
            Ok(wait) => Self::of(accumulator, Subject::Scope(wait)),
            Err(error) => Self { answer: Some(Err(error)), ..Self::of(accumulator, Subject::None) },
        }
    }

    pub(crate) fn of_transaction(accumulator: &Arc<Accumulator>, flush: TransactionFlush) -> Self {
        Self::of(accumulator, Subject::Transaction(flush))
    }

    fn of(accumulator: &Arc<Accumulator>, subject: Subject) -> Self {
        Self { accumulator: accumulator.clone(), subject, answer: None }
    }

    /// Blocks until every record accepted before the mark has its outcome.
    ///
    /// # Errors
    /// [`Undelivered`](crate::ErrorKind::Undelivered) if a record has failed, and, for a producer's mark,
    /// the caller had not been told so when the mark was made. That may be a record that was accepted
    /// after the mark.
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
        if timeout.is_zero() {
            self.block_until(Time::ZERO)
        } else {
            self.wait_until(clock::now() + timeout)
        }
    }

    fn wait_until(&mut self, deadline: Time) -> Option<Result<(), Error>> {
        self.block_until(Time::ZERO).or_else(|| match blocking::may_wait() {
            Ok(()) => self.block_until(deadline),
            Err(failure) => Some(Err(failure.into())),
        })
    }

    fn block_until(&mut self, deadline: Time) -> Option<Result<(), Error>> {
        let answer = poll_fn(|context| self.poll_answer(context.waker(), false));
        blocking::wait(deadline, Duration::ZERO, answer)
    }

    fn poll_answer(&mut self, waker: &Waker, is_task: bool) -> Poll<Result<(), Error>> {
        if self.answer.is_none()
            && let Poll::Ready(answer) = self.subject.poll(&self.accumulator, waker, is_task)
        {
            self.answer = Some(answer);
        }
        self.answer.clone().map_or(Poll::Pending, Poll::Ready)
    }
}

impl Subject {
    fn poll(
        &mut self,
        accumulator: &Accumulator,
        waker: &Waker,
        is_task: bool,
    ) -> Poll<Result<(), Error>> {
        match self {
            Self::Producer { call, reply } if is_task => {
                call.record_poll();
                let reply = reply.answer(waker);
                reply.map(|reply| call.result_for_task(waker, flushed(accumulator, reply)?))
            }
            Self::Producer { call, reply } => reply
                .answer(waker)
                .map(|reply| call.result_for_thread(flushed(accumulator, reply)?)),
            Self::Scope(wait) => {
                accumulator.check_process()?;
                wait.poll(waker)
            }
            Self::Transaction(flush) => flush.poll(accumulator, waker),
            Self::None => Poll::Pending,
        }
    }
}

impl Future for Mark {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_answer(context.waker(), true)
    }
}

/// What the sender's reply to a flush or a mark means.
pub(super) fn flushed(accumulator: &Accumulator, reply: Option<Flushed>) -> Result<Flushed, Error> {
    accumulator.check_process()?;
    // A sender that has closed without answering has given every record its outcome.
    Ok(reply.unwrap_or_else(|| accumulator.flushed(None)))
}
