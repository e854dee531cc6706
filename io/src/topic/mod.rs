//! `Topic`, the handle that records are sent through.
//!
//! A send appends to the core's accumulator on the calling thread. It uses `runtime` only when it
//! has to wait.

mod burst;
mod claim;
mod intercepted;
mod refusal;
mod waiting;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use kuring_core::accumulator::{Accumulator, Handle, Receipt, Refused, Reply, Turn};
use kuring_core::base::time::Time;
use kuring_core::types::cluster::PartitionInfo;
use kuring_core::types::error::{Error, Failure};
use kuring_core::types::in_place::ValueWriter;
use kuring_core::types::outcome::QueueId;
use kuring_core::types::record::{Record, address, owns_memory};

pub(crate) use burst::Burst;
pub use burst::SendAllError;
pub use claim::Claim;
pub use refusal::TrySendError;

use crate::delivery::Delivery;
use crate::interceptor::RawChain;
use crate::runtime::{blocking, yielding};
use crate::sys::clock::{self, ThisThread};

/// One topic of a [`Producer`](crate::Producer). Made by [`Producer::topic`](crate::Producer::topic).
///
/// Any number of threads may send through one handle or through clones of it, and none waits for
/// another while there is room. If one send returns before another starts, the two records keep
/// that order within a partition. So they do if one has begun to wait before the other starts.
///
/// A handle does not keep its producer open, and dropping it never blocks.
#[derive(Clone)]
pub struct Topic {
    accumulator: Arc<Accumulator>,
    shared: Handle,
    block_max: Duration,
    /// Where its records' tokens go. Every way to send must address them.
    queue: QueueId,
    /// Those of the whole producer. Every way to send must run them.
    interceptors: Option<RawChain>,
}

impl Topic {
    pub(crate) fn new(
        accumulator: Arc<Accumulator>,
        shared: Handle,
        block_max: Duration,
        queue: QueueId,
    ) -> Self {
        let interceptors = RawChain::of(&accumulator);
        Self { accumulator, shared, block_max, queue, interceptors }
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        self.shared.name()
    }

    /// Waits until a record would go straight out: the partitions are known, the producer has its
    /// id, and each leader that can be reached is connected. At least one must be.
    ///
    /// [`try_send`](Self::try_send) needs this first, unless `metadata.wait=false`;
    /// [`send`](Self::send) does not.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after `timeout`, with what was in the way. A topic that
    /// the cluster refuses fails at once.
    pub fn ready(&self, timeout: Duration) -> Result<(), Error> {
        self.ask(timeout, |deadline| self.accumulator.await_ready(&self.shared, deadline))
    }

    /// The async twin of [`ready`](Self::ready).
    pub async fn ready_async(&self, timeout: Duration) -> Result<(), Error> {
        self.ask_async(timeout, |deadline| self.accumulator.await_ready(&self.shared, deadline))
            .await
    }

    /// Accepts a record. If the topic's partitions are not known yet, or there is no room in
    /// `buffer.memory`, it waits its turn for up to `max.block.ms`.
    ///
    /// With `metadata.wait=false` it waits only for room. The record then waits for the partitions in
    /// `buffer.memory`, and any error that depends on them comes as its outcome.
    ///
    /// Drop the [`Delivery`] to fire and forget: [`flush`](crate::Producer::flush) still reports a
    /// failure.
    ///
    /// # Errors
    /// The record was not accepted, and has no other outcome. It is too large or invalid, names a
    /// partition that the topic lacks, has a key that the settings
    /// [do not say how to place](crate::ErrorKind::Config), has waited too long, or the producer is closed.
    #[inline(always)]
    pub fn send<W: ValueWriter>(&self, mut record: Record<'_, W>) -> Result<Delivery, Error> {
        let receipt = self.send_borrowed(&mut record)?;
        if !owns_memory(&record) {
            mem::forget(record);
        }
        Ok(Delivery::new(receipt))
    }

    /// Like [`send`](Self::send), but it yields where `send` would block. It needs no particular
    /// runtime, and if it is cancelled it has sent nothing.
    ///
    /// The send begins when the future is first polled. If it has to wait, no send that begins later
    /// passes it in its partition, in whatever order they are polled from then on. So keep polling
    /// the future or drop it: one that is set aside holds up later sends until `max.block.ms` has
    /// passed, and then fails.
    ///
    /// The first `.await` is for the record to be accepted, and a second for its outcome.
    ///
    /// ```
    /// # use kuring::{Error, Record, Topic};
    /// async fn pay(orders: &Topic) -> Result<Option<i64>, Error> {
    ///     let written = orders.send_async(Record::new("paid")).await?.await?;
    ///     Ok(written.offset())
    /// }
    /// ```
    #[inline(always)]
    #[expect(clippy::manual_async_fn, reason = "an async fn would keep two copies of the record")]
    pub fn send_async<W: ValueWriter>(
        &self,
        mut record: Record<'_, W>,
    ) -> impl Future<Output = Result<Delivery, Error>> {
        async move { self.send_borrowed_async(&mut record).await.map(Delivery::new) }
    }

    /// Accepts a record or hands it back, at once.
    ///
    /// It never takes a lock, allocates or frees. With `sender.idle=spin` it makes no system call
    /// either, whether it accepts or refuses.
    ///
    /// ```
    /// # use kuring::{Error, ErrorKind, Record, Topic};
    /// /// Says whether the tick was taken. A stale one is not worth waiting for.
    /// fn offer(ticks: &Topic, tick: &[u8]) -> Result<bool, Error> {
    ///     match ticks.try_send(Record::new(tick)) {
    ///         Ok(_) => Ok(true),
    ///         Err(refused) if refused.kind() == ErrorKind::Full => Ok(false),
    ///         Err(refused) => Err(refused.into()),
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    /// [`Full`](crate::ErrorKind::Full) or [`NotReady`](crate::ErrorKind::NotReady) where [`send`](Self::send)
    /// would wait, which includes while earlier sends are waiting. Otherwise as `send`.
    #[inline(always)]
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn try_send<'a, W: ValueWriter>(
        &self,
        record: Record<'a, W>,
    ) -> Result<Delivery, TrySendError<'a, W>> {
        match self.try_send_borrowed(&record) {
            Ok(receipt) => {
                if !owns_memory(&record) {
                    mem::forget(record);
                }
                Ok(Delivery::new(receipt))
            }
            Err(error) => Err(TrySendError { error, record }),
        }
    }

    pub(crate) fn accumulator(&self) -> &Arc<Accumulator> {
        &self.accumulator
    }

    pub(crate) fn block_max(&self) -> Duration {
        self.block_max
    }

    pub(crate) fn shared(&self) -> &Handle {
        &self.shared
    }

    pub(crate) fn partitions(&self) -> Result<Vec<PartitionInfo>, Error> {
        self.ask(self.block_max, |deadline| {
            self.accumulator.list_partitions(&self.shared, deadline)
        })
    }

    pub(crate) async fn partitions_async(&self) -> Result<Vec<PartitionInfo>, Error> {
        let list = |deadline| self.accumulator.list_partitions(&self.shared, deadline);
        self.ask_async(self.block_max, list).await
    }

    /// Counts a send that is about to return `error`.
    #[cold]
    pub(crate) fn counted(&self, error: Error) -> Error {
        self.accumulator.count_refusal(&error);
        self.accumulator.explained(error)
    }

    pub(crate) fn unsent(&self, failure: Failure) -> Error {
        self.shared.unsent(failure)
    }

    /// The three sends, each of which leaves a record that it refuses fit to be sent again.
    #[inline(always)]
    fn send_borrowed(&self, record: &mut Record<'_, impl ValueWriter>) -> Result<Receipt, Error> {
        if let Some(chain) = &self.interceptors {
            return self.send_intercepted(chain, record).map_err(|error| *error);
        }
        match self.append(record, None) {
            Ok(receipt) => Ok(receipt),
            Err(refused) => {
                self.block_and_append(record, refused).map_err(|error| self.counted(*error))
            }
        }
    }

    async fn send_borrowed_async(
        &self,
        record: &mut Record<'_, impl ValueWriter>,
    ) -> Result<Receipt, Error> {
        if let Some(chain) = &self.interceptors {
            return self.send_intercepted_async(chain, record).await;
        }
        let refused = match self.append(record, None) {
            Ok(receipt) => return Ok(receipt),
            Err(refused) => refused,
        };
        self.yield_and_append(record, refused).await.map_err(|error| self.counted(error))
    }

    #[inline(always)]
    fn try_send_borrowed(&self, record: &Record<'_, impl ValueWriter>) -> Result<Receipt, Error> {
        if let Some(chain) = &self.interceptors {
            return self.try_send_intercepted(chain, record);
        }
        match self.append(record, None) {
            Ok(receipt) => Ok(receipt),
            Err(refused) => Err(self.counted(refused.error(&self.shared))),
        }
    }

    #[inline(always)]
    fn append(
        &self,
        record: &Record<'_, impl ValueWriter>,
        turn: Option<&Turn>,
    ) -> Result<Receipt, Refused> {
        address(record, self.queue);
        self.shared.append(&self.accumulator, record, &ThisThread, turn)
    }

    fn ask<T>(
        &self,
        timeout: Duration,
        ask: impl FnOnce(Time) -> Reply<Result<T, Error>>,
    ) -> Result<T, Error> {
        let deadline = clock::now() + timeout;
        let answer = blocking::call(&self.accumulator, deadline, self.await_reply(ask(deadline)));
        answer.map_err(|failure| failure.at(self.shared.name(), None))?
    }

    async fn ask_async<T>(
        &self,
        timeout: Duration,
        ask: impl FnOnce(Time) -> Reply<Result<T, Error>>,
    ) -> Result<T, Error> {
        let deadline = clock::now() + timeout;
        let answer =
            yielding::call(&self.accumulator, deadline, self.await_reply(ask(deadline))).await;
        answer.map_err(|failure| failure.at(self.shared.name(), None))?
    }

    async fn await_reply<T>(&self, reply: Reply<Result<T, Error>>) -> Result<T, Error> {
        reply.await.ok_or_else(|| self.accumulator.why_gone().at(self.shared.name(), None))?
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topic").field("name", &self.name()).finish_non_exhaustive()
    }
}
