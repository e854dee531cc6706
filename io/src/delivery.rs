//! The handle on one record's outcome.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use kuring_core::accumulator::Receipt;
use kuring_core::base::time::Time;
use kuring_core::types::error::Error;
use kuring_core::types::outcome::Written;

use crate::runtime::blocking;
use crate::runtime::spinner::Spinner;
use crate::sys::clock;

/// Long enough for a round trip to a near broker.
const OUTCOME_WAIT: Duration = Duration::from_micros(100);

thread_local! {
    static SPINNER: Cell<Spinner> = const { Cell::new(Spinner::yielding(OUTCOME_WAIT)) };
}

/// The outcome of an accepted record, to wait for or to `.await` on any executor.
///
/// Dropping it does not cancel the record. It holds none of `buffer.memory` and may outlive its
/// producer, so any number can be collected before they are waited for.
///
/// ```
/// # use kuring::{Producer, Record};
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// # let producer = Producer::builder(cluster.bootstrap()).build()?;
/// let events = producer.topic("events")?;
/// let first = events.send(Record::new("one").partition(0))?;
/// let second = events.send(Record::new("two").partition(0))?;
/// assert_eq!((first.wait()?.offset(), second.wait()?.offset()), (Some(0), Some(1)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Delivery(Receipt);

impl Delivery {
    #[inline]
    pub(crate) fn new(receipt: Receipt) -> Self {
        Self(receipt)
    }

    pub(crate) fn into_receipt(self) -> Receipt {
        self.0
    }

    /// Blocks until the record has its outcome, which takes at most `delivery.timeout.ms`. While
    /// a thread's outcomes come within 100 µs, it waits for them without sleeping.
    ///
    /// # Errors
    /// The record failed, and [`Error::fate`] says whether it may be in the log. In a listener or
    /// callback, a wait that would block returns [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock) instead.
    pub fn wait(mut self) -> Result<Written, Error> {
        loop {
            if let Some(result) = self.wait_until(Time::NEVER) {
                return result;
            }
        }
    }

    /// Like [`wait`](Self::wait), or `None` if there is no outcome after `timeout`. A zero timeout
    /// only looks.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Option<Result<Written, Error>> {
        if timeout.is_zero() { self.result() } else { self.wait_until(clock::now() + timeout) }
    }

    fn result(&self) -> Option<Result<Written, Error>> {
        Some(self.0.result()?.inspect_err(|_| self.0.hear()))
    }

    fn wait_until(&mut self, deadline: Time) -> Option<Result<Written, Error>> {
        self.result().or_else(|| match blocking::may_wait() {
            Ok(()) if blocking::runs_turns() => blocking::wait(deadline, Duration::ZERO, self),
            Ok(()) => {
                let (mut spinner, mut result) = (SPINNER.get(), None);
                spinner.wait(deadline, || {
                    result = self.result();
                    result.is_some()
                });
                SPINNER.set(spinner);
                result.or_else(|| blocking::wait(deadline, Duration::ZERO, self))
            }
            Err(failure) => Some(Err(failure.into())),
        })
    }
}

impl Future for Delivery {
    type Output = Result<Written, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll(context.waker()).map(|result| result.inspect_err(|_| self.0.hear()))
    }
}
