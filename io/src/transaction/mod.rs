//! Transactions: records and consumer offsets that take effect together or not at all.
//!
//! These handles wrap `Producer`, `Topic` and `TypedTopic`. The state of a transaction is in the
//! core.

mod producer;
mod sending;
mod typed;

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use kuring_core::accumulator::{self, Accumulator};
use kuring_core::base::time::Time;
use kuring_core::types::error::{Error, ErrorKind, Failure, Recovery};
use kuring_core::types::offsets::{ConsumerOffset, GroupMetadata};
use kuring_core::types::prepared::PreparedTransaction;

pub use producer::{TransactionalProducer, TransactionalTopic};
pub use typed::TransactionalTypedTopic;

use crate::producer::Mark;
use crate::runtime::blocking::{self, GRACE};
use crate::runtime::yielding;
use crate::sys::clock;

/// An open transaction. Made by [`TransactionalProducer::begin`].
///
/// Clones are handles on the same transaction, and any number of threads or tasks may send through
/// them. A record is in the transaction if its send began before [`commit`](Self::commit) did.
/// Dropping the last handle aborts it, unless it is [prepared](Self::prepare) or a commit has begun,
/// and never blocks.
///
/// A record that fails, at its send or later, fails the transaction. So there is no need to wait
/// for a [`Delivery`](crate::Delivery), and an acknowledged record is not yet a committed one.
///
/// Every call that waits does so for at most `max.block.ms`, and [`Error::recovery`] says what to
/// do about an error.
#[derive(Clone)]
#[must_use = "a transaction is aborted when it is dropped"]
pub struct Transaction {
    shared: Arc<accumulator::Transaction>,
    block_max: Duration,
}

impl Transaction {
    /// Makes `offsets` the group's committed offsets if, and when, the transaction commits.
    ///
    /// ```
    /// # use kuring::{ConsumerOffset, GroupMetadata, Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// # cluster.create_topic("orders", 1)?;
    /// # let builder = Producer::builder(cluster.bootstrap()).transactional_id("billing-1");
    /// # let producer = builder.build_transactional()?;
    /// # let member = cluster.join_group("billing", None);
    /// # let (generation, member_id) = (member.generation(), member.member_id());
    /// // The consumer has read offset 41 of partition 0 of "orders".
    /// let group = GroupMetadata::new("billing").member(generation, member_id);
    /// let transaction = producer.begin()?;
    /// transaction.send(&producer.topic("invoices")?, Record::new("for order 41"))?;
    /// transaction.send_offsets_to_transaction(&[ConsumerOffset::new("orders", 0, 42)], &group)?;
    /// transaction.commit()?;
    /// # assert_eq!(cluster.committed_offset("billing", "orders", 0)?.unwrap().offset(), 42);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The transaction has failed, for instance because the consumer has lost its place in the
    /// group or `max.block.ms` has passed.
    pub fn send_offsets_to_transaction(
        &self,
        offsets: &[ConsumerOffset],
        group: &GroupMetadata,
    ) -> Result<(), Error> {
        let deadline = self.deadline();
        block_on(
            self.shared.accumulator(),
            deadline,
            ErrorKind::TimedOut,
            self.shared.send_offsets(offsets, group, deadline),
        )
    }

    /// The async twin of [`send_offsets_to_transaction`](Self::send_offsets_to_transaction). Once
    /// it has been polled, the offsets are sent even if the future is dropped.
    pub async fn send_offsets_to_transaction_async(
        &self,
        offsets: &[ConsumerOffset],
        group: &GroupMetadata,
    ) -> Result<(), Error> {
        let deadline = self.deadline();
        wait_for(
            self.shared.accumulator(),
            deadline,
            ErrorKind::TimedOut,
            self.shared.send_offsets(offsets, group, deadline),
        )
        .await
    }

    /// Sends without lingering every record accepted so far, and waits until they are written. That
    /// commits nothing, and the transaction takes further records.
    ///
    /// # Errors
    /// [`Aborted`](ErrorKind::Aborted) if the transaction has failed or was aborted.
    /// [`TimedOut`](ErrorKind::TimedOut) after `timeout`, and the transaction goes on.
    pub fn flush(&self, timeout: Duration) -> Result<(), Error> {
        let deadline = clock::now() + timeout;
        block_on(self.shared.accumulator(), deadline, ErrorKind::TimedOut, self.flush_by(deadline))
    }

    /// The async twin of [`flush`](Self::flush).
    pub async fn flush_async(&self, timeout: Duration) -> Result<(), Error> {
        let deadline = clock::now() + timeout;
        wait_for(self.shared.accumulator(), deadline, ErrorKind::TimedOut, self.flush_by(deadline))
            .await
    }

    /// Asks what [`flush`](Self::flush) does, without waiting and without hurrying any batch. The mark
    /// is not a handle on the transaction, and does not keep it open.
    pub fn mark(&self) -> Mark {
        let accumulator = self.shared.accumulator();
        Mark::of_transaction(accumulator, self.shared.flush_with(accumulator.mark()))
    }

    /// Refuses further records, waits until all are written, and gives a value to save in the
    /// application's checkpoint. It may be called again.
    ///
    /// Once the checkpoint is saved, call [`commit`](Self::commit). If the process ends first, the next
    /// one gives the value to [`Builder::commit_prepared`](crate::Builder::commit_prepared). Neither a
    /// drop nor a close aborts a transaction once this has returned `Ok`. The coordinator still does,
    /// `transaction.timeout.ms` after its first write, so set that above your longest restart.
    ///
    /// Keep a handle: the producer begins no other transaction until this one is ended through it,
    /// even if `commit_prepared` has ended it. Once the last handle is gone, `begin` is a fatal error.
    ///
    /// # Errors
    /// [`Aborted`](ErrorKind::Aborted) if the transaction has failed, or is already older than
    /// `transaction.timeout.ms`. [`TimedOut`](ErrorKind::TimedOut) after `max.block.ms`.
    pub fn prepare(&self) -> Result<PreparedTransaction, Error> {
        let deadline = self.deadline();
        let prepare = self.shared.prepare(deadline);
        block_on(self.shared.accumulator(), deadline, ErrorKind::TimedOut, prepare)
    }

    /// The async twin of [`prepare`](Self::prepare). Once it has been polled, the transaction takes
    /// no more records even if the future is dropped.
    pub async fn prepare_async(&self) -> Result<PreparedTransaction, Error> {
        let deadline = self.deadline();
        let prepare = self.shared.prepare(deadline);
        wait_for(self.shared.accumulator(), deadline, ErrorKind::TimedOut, prepare).await
    }

    /// Refuses further records, waits for the sends that have begun and for every record to be
    /// written, and commits. It may be called again, and from several threads at once.
    ///
    /// # Errors
    /// [`InDoubt`](ErrorKind::InDoubt) with [`Recovery::Retry`] after `max.block.ms`: the commit
    /// goes on, and only another commit may follow. `InDoubt` with [`Recovery::Fatal`] if this
    /// producer can never learn the result. [`Lost`](ErrorKind::Lost) if the transaction was prepared,
    /// and the coordinator has aborted it. After any other error nothing is committed by this call.
    pub fn commit(&self) -> Result<(), Error> {
        let deadline = self.deadline();
        block_on(
            self.shared.accumulator(),
            deadline,
            ErrorKind::InDoubt,
            self.shared.commit(deadline),
        )
    }

    /// The async twin of [`commit`](Self::commit). Once it has been polled, dropping the future
    /// leaves the commit in doubt, as a timeout does.
    pub async fn commit_async(&self) -> Result<(), Error> {
        let deadline = self.deadline();
        wait_for(
            self.shared.accumulator(),
            deadline,
            ErrorKind::InDoubt,
            self.shared.commit(deadline),
        )
        .await
    }

    /// Refuses further records, fails those with no outcome yet as
    /// [`Aborted`](ErrorKind::Aborted), and aborts. It may be called again.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut) after `max.block.ms`; the abort goes on.
    /// [`Misuse`](ErrorKind::Misuse) if a commit has begun and has not failed.
    pub fn abort(&self) -> Result<(), Error> {
        let deadline = self.deadline();
        block_on(
            self.shared.accumulator(),
            deadline,
            ErrorKind::TimedOut,
            self.shared.abort(deadline),
        )
    }

    /// The async twin of [`abort`](Self::abort). Once it has been polled, the abort goes on even if
    /// the future is dropped.
    pub async fn abort_async(&self) -> Result<(), Error> {
        let deadline = self.deadline();
        wait_for(
            self.shared.accumulator(),
            deadline,
            ErrorKind::TimedOut,
            self.shared.abort(deadline),
        )
        .await
    }

    async fn flush_by(&self, deadline: Time) -> Result<(), Error> {
        let accumulator = self.shared.accumulator();
        let flush = self.shared.flush_with(accumulator.flush(deadline));
        poll_fn(|context| flush.poll(accumulator, context.waker())).await
    }

    fn deadline(&self) -> Time {
        clock::now() + self.block_max
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

/// Blocks on a call that the user may repeat. If the sender is held up and does not answer, the
/// error has the kind `if_unanswered`.
pub(crate) fn block_on<T>(
    accumulator: &Accumulator,
    deadline: Time,
    if_unanswered: ErrorKind,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    blocking::may_wait()?;
    blocking::wait(deadline, GRACE, call)
        .unwrap_or_else(|| Err(unanswered(accumulator, if_unanswered)))
}

/// The async twin of [`block_on`].
pub(crate) async fn wait_for<T>(
    accumulator: &Accumulator,
    deadline: Time,
    if_unanswered: ErrorKind,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    yielding::wait(deadline, GRACE, call)
        .await
        .unwrap_or_else(|| Err(unanswered(accumulator, if_unanswered)))
}

fn unanswered(accumulator: &Accumulator, kind: ErrorKind) -> Error {
    let failure =
        Failure::new(kind, "the deadline passed").because(accumulator.activity().holdup());
    failure.advising(Recovery::Retry)
}
