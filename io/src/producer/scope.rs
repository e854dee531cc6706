//! `Scope`, which says whether the records of one piece of work were written.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use kuring_core::accumulator::{self, Accumulator, ScopeWait};
use kuring_core::types::error::Error;
use kuring_core::types::in_place::ValueWriter;
use kuring_core::types::record::Record;

use super::{Mark, Producer};
use crate::delivery::Delivery;
use crate::runtime::{blocking, yielding};
use crate::sys::clock;
use crate::topic::{Topic, TrySendError};
use crate::typed::{TypedRecord, TypedTopic, TypedTrySendError};

/// The records of one piece of work, such as a request or the interval between two checkpoints.
/// Made by [`Producer::scope`].
///
/// Its [`mark`](Self::mark) and [`flush`](Self::flush) wait for its own records and report its own
/// failures, whatever else the producer is sending. Clones are handles on the same scope, and any
/// number of threads or tasks may send through them, to any of the producer's topics.
///
/// ```
/// # use kuring::{Error, Producer, Record, Topic};
/// async fn handle(producer: &Producer, events: &Topic, body: &str) -> Result<(), Error> {
///     let scope = producer.scope();
///     for line in body.lines() {
///         scope.send_async(events, Record::new(line)).await?;
///     }
///     scope.mark().await
/// }
/// ```
///
/// `Ok` means that every record which the scope had accepted was written. So a scope that has a
/// failure reports it every time; make a new one for the next piece of work. A send that returns an
/// error has not added its record, and the scope does not repeat that error.
///
/// A send through a scope takes the scope's lock, and may allocate. The scope's memory follows the
/// number of its records that are on their way at one time, and not the number that it has sent. It
/// does not keep its producer open, and dropping it neither blocks nor cancels a record.
#[derive(Clone)]
pub struct Scope {
    accumulator: Arc<Accumulator>,
    shared: Arc<accumulator::Scope>,
}

impl Producer {
    /// A new, empty scope. It costs two small allocations, and does not involve the sender.
    pub fn scope(&self) -> Scope {
        Scope { accumulator: self.accumulator().clone(), shared: Arc::default() }
    }
}

impl Scope {
    /// As [`Topic::send`]. For this one record's outcome, give it a callback or a token.
    pub fn send<W: ValueWriter>(&self, topic: &Topic, record: Record<'_, W>) -> Result<(), Error> {
        topic.send(record).map(|delivery| self.track(delivery))
    }

    /// As [`Topic::send_async`].
    pub async fn send_async<W: ValueWriter>(
        &self,
        topic: &Topic,
        record: Record<'_, W>,
    ) -> Result<(), Error> {
        topic.send_async(record).await.map(|delivery| self.track(delivery))
    }

    /// As [`Topic::try_send`], but for the scope's lock and memory.
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn try_send<'a, W: ValueWriter>(
        &self,
        topic: &Topic,
        record: Record<'a, W>,
    ) -> Result<(), TrySendError<'a, W>> {
        topic.try_send(record).map(|delivery| self.track(delivery))
    }

    /// As [`TypedTopic::send`]. A record that an interceptor discards is not in the scope.
    pub fn send_typed<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        topic: &TypedTopic<K, V>,
        record: TypedRecord<'_, K, V>,
    ) -> Result<(), Error> {
        topic.send(record).map(|delivery| self.track(delivery))
    }

    /// As [`TypedTopic::send_async`].
    pub async fn send_typed_async<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        topic: &TypedTopic<K, V>,
        record: TypedRecord<'_, K, V>,
    ) -> Result<(), Error> {
        topic.send_async(record).await.map(|delivery| self.track(delivery))
    }

    /// As [`TypedTopic::try_send`].
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn try_send_typed<'a, K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        topic: &TypedTopic<K, V>,
        record: TypedRecord<'a, K, V>,
    ) -> Result<(), TypedTrySendError<'a, K, V>> {
        topic.try_send(record).map(|delivery| self.track(delivery))
    }

    /// Adds a record that was sent in some other way, such as by its topic's name.
    ///
    /// ```
    /// # use kuring::{Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// # let producer = Producer::builder(cluster.bootstrap()).build()?;
    /// let scope = producer.scope();
    /// scope.track(producer.send("tenant-7", Record::new("signed up"))?);
    /// scope.mark().wait()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn track(&self, delivery: impl Into<Option<Delivery>>) {
        // In a forked child the lock may be held by a thread that is not there.
        if let Some(delivery) = delivery.into().filter(|_| !self.accumulator.is_inherited()) {
            self.shared.add(delivery.into_receipt());
        }
    }

    /// Asks whether the scope's records so far are written, without hurrying any batch. A request
    /// handler should use this, so that its records share batches with those of other requests.
    pub fn mark(&self) -> Mark {
        Mark::of_scope(&self.accumulator, self.wait())
    }

    /// Sends without lingering, and waits for the outcomes of the scope's records so far. All batches
    /// that linger now leave, and those of others are not waited for.
    ///
    /// # Errors
    /// [`Undelivered`](crate::ErrorKind::Undelivered) if any record of the scope has failed.
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if some have no outcome after `timeout`; they are
    /// still being sent. [`Error::undelivered`] has the numbers.
    pub fn flush(&self, timeout: Duration) -> Result<(), Error> {
        blocking::may_wait()?;
        let (mut wait, deadline) = (self.wait()?, clock::now() + timeout);
        let _hurrying = (!wait.is_over()).then(|| self.accumulator.flush(deadline));
        let outcomes = poll_fn(|context| wait.poll(context.waker()));
        blocking::wait(deadline, Duration::ZERO, outcomes).unwrap_or_else(|| wait.give_up())
    }

    /// The async twin of [`flush`](Self::flush).
    pub async fn flush_async(&self, timeout: Duration) -> Result<(), Error> {
        let (mut wait, deadline) = (self.wait()?, clock::now() + timeout);
        let _hurrying = (!wait.is_over()).then(|| self.accumulator.flush(deadline));
        let outcomes = poll_fn(|context| wait.poll(context.waker()));
        yielding::wait(deadline, Duration::ZERO, outcomes).await.unwrap_or_else(|| wait.give_up())
    }

    /// The error of the first of its records that the scope found to have failed, as its [`Delivery`]
    /// would have given it. It does not wait.
    pub fn first_failure(&self) -> Option<Error> {
        match self.accumulator.check_process() {
            Ok(()) => self.shared.first_failure(),
            Err(failure) => Some(failure.into()),
        }
    }

    fn wait(&self) -> Result<ScopeWait, Error> {
        self.accumulator.check_process()?;
        Ok(self.shared.wait())
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let held = if self.accumulator.is_inherited() { 0 } else { self.shared.held() };
        f.debug_struct("Scope").field("deliveries_held", &held).finish_non_exhaustive()
    }
}
