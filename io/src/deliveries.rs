//! The handle on the outcomes of a burst of records.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kuring_core::accumulator::Receipts;
use kuring_core::base::time::Time;
use kuring_core::types::error::Error;

use crate::runtime::blocking;
use crate::sys::clock;

/// The outcomes of the records that one [`send_all`](crate::Topic::send_all) has accepted, to wait
/// for or to `.await` on any executor.
///
/// It says whether they were all written, and which were not. For each record's offset, give it a
/// [token](crate::Record::token). Like a [`Delivery`](crate::Delivery), it may be dropped at once, holds
/// none of `buffer.memory`, and may outlive its producer.
///
/// Records that went to more than four batches are listed in memory that the producer lends. A send
/// allocates for that only while 32 such handles are alive, or for a burst of over 256 records.
#[derive(Debug)]
pub struct Deliveries(Receipts);

impl Deliveries {
    #[inline]
    pub(crate) fn new(receipts: Receipts) -> Self {
        Self(receipts)
    }

    /// How many records were accepted.
    pub fn count(&self) -> usize {
        self.0.count()
    }

    /// Blocks until every record has its outcome, which takes at most `delivery.timeout.ms`.
    ///
    /// # Errors
    /// That of one record that failed. [`failures`](Self::failures) gives them all. In a listener or
    /// callback, a wait that would block returns [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock).
    pub fn wait(&mut self) -> Result<(), Error> {
        loop {
            if let Some(result) = self.wait_until(Time::NEVER) {
                return result;
            }
        }
    }

    /// Like [`wait`](Self::wait), or `None` if some record has no outcome after `timeout`. A zero
    /// timeout only looks.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<(), Error>> {
        if timeout.is_zero() { self.result() } else { self.wait_until(clock::now() + timeout) }
    }

    /// The error of each record that has failed so far, in order within a partition. Each has
    /// [its record](Error::failed_record) and its [fate](Error::fate).
    pub fn failures(&self) -> impl Iterator<Item = Error> {
        self.0.failures()
    }

    fn result(&mut self) -> Option<Result<(), Error>> {
        match self.0.poll(Waker::noop()) {
            Poll::Ready(result) => Some(result),
            Poll::Pending => None,
        }
    }

    fn wait_until(&mut self, deadline: Time) -> Option<Result<(), Error>> {
        self.result().or_else(|| match blocking::may_wait() {
            Ok(()) => blocking::wait(deadline, Duration::ZERO, self),
            Err(failure) => Some(Err(failure.into())),
        })
    }
}

impl Future for Deliveries {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(context.waker())
    }
}
