//! Ending a prepared transaction from a new process, with a producer that lives for that one call.

use std::time::Duration;

use kuring_core::base::time::Time;
use kuring_core::types::error::{Error, ErrorKind};
use kuring_core::types::prepared::PreparedTransaction;

use super::Builder;
use crate::producer::Producer;
use crate::runtime::blocking;
use crate::sys::clock;
use crate::transaction::{block_on, wait_for};

/// The producer sends no record, so it need not map and touch all of `buffer.memory`.
const BUFFER_MEMORY: usize = 1 << 20;

/// A producer that ends one prepared transaction.
struct Ender(Producer);

/// If the call is cancelled, the producer's own drop would block the task until the coordinator
/// answers, for up to `request.timeout.ms`.
impl Drop for Ender {
    fn drop(&mut self) {
        // It has no records, so its close has nothing to report.
        let _ = self.0.close(Duration::ZERO);
    }
}

impl Builder {
    /// Commits a transaction that was [prepared](crate::Transaction::prepare), by any process. It
    /// connects with these settings, takes the `transactional.id` from `prepared`, and fences nobody.
    ///
    /// Call it **before** [`build_transactional`](Self::build_transactional) with that id, which
    /// aborts the transaction. It may be repeated, and never ends a later transaction of that id.
    ///
    /// ```
    /// # use kuring::{PreparedTransaction, Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// let builder = Producer::builder(cluster.bootstrap()).transactional_id("sink-1");
    /// let producer = builder.clone().build_transactional()?;
    /// let transaction = producer.begin()?;
    /// transaction.send(&producer.topic("orders")?, Record::new("paid"))?;
    /// let checkpoint = transaction.prepare()?.to_string();
    /// drop((transaction, producer));
    ///
    /// // After a restart:
    /// builder.commit_prepared(&checkpoint.parse()?)?;
    /// let producer = builder.build_transactional()?;
    /// # assert_eq!(cluster.records("orders", 0)?.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Lost`](ErrorKind::Lost) if it was aborted, for instance by `transaction.timeout.ms`.
    /// [`Config`](ErrorKind::Config) if it was prepared on another cluster. After `max.block.ms`, an
    /// error with [`Recovery::Retry`](crate::Recovery::Retry). [`InDoubt`](ErrorKind::InDoubt) with
    /// [`Recovery::Fatal`](crate::Recovery::Fatal) if it has ended and nothing shows how;
    /// `docs/transactions.md` says when that is, and how to rule it out.
    pub fn commit_prepared(&self, prepared: &PreparedTransaction) -> Result<(), Error> {
        self.end_prepared(prepared, true)
    }

    /// The async twin of [`commit_prepared`](Self::commit_prepared). If it is cancelled, call it again.
    pub async fn commit_prepared_async(&self, prepared: &PreparedTransaction) -> Result<(), Error> {
        self.end_prepared_async(prepared, true).await
    }

    /// Aborts a prepared transaction, as [`commit_prepared`](Self::commit_prepared) commits one. It is
    /// `Ok` for one that was aborted before.
    ///
    /// # Errors
    /// [`Misuse`](ErrorKind::Misuse) if it is committed. Otherwise as `commit_prepared`.
    pub fn abort_prepared(&self, prepared: &PreparedTransaction) -> Result<(), Error> {
        self.end_prepared(prepared, false)
    }

    /// The async twin of [`abort_prepared`](Self::abort_prepared).
    pub async fn abort_prepared_async(&self, prepared: &PreparedTransaction) -> Result<(), Error> {
        self.end_prepared_async(prepared, false).await
    }

    fn end_prepared(&self, prepared: &PreparedTransaction, commit: bool) -> Result<(), Error> {
        blocking::may_wait()?;
        let (ender, deadline) = self.start_for(prepared)?;
        let accumulator = ender.0.accumulator();
        let end = accumulator.end_prepared(prepared, commit, deadline);
        block_on(accumulator, deadline, if_unanswered(commit), end)
    }

    async fn end_prepared_async(
        &self,
        prepared: &PreparedTransaction,
        commit: bool,
    ) -> Result<(), Error> {
        let (ender, deadline) = self.start_for(prepared)?;
        let accumulator = ender.0.accumulator();
        let end = accumulator.end_prepared(prepared, commit, deadline);
        let ended = wait_for(accumulator, deadline, if_unanswered(commit), end).await;
        let _ = ender.0.close_async(Duration::ZERO).await;
        ended
    }

    fn start_for(&self, prepared: &PreparedTransaction) -> Result<(Ender, Time), Error> {
        let mut config = self.config()?;
        config.transactional_id = Some(prepared.transactional_id().to_owned());
        config.only_ends_prepared = true;
        // The records in that file are another producer's to send.
        config.buffer_path = None;
        config.locks_buffer = false;
        config.buffer_memory = config.buffer_memory.min(BUFFER_MEMORY);
        (config.compression_threads, config.sender_cpus, config.sender_spins) = (0, None, false);
        let deadline = clock::now() + config.block_max;
        Ok((Ender(self.clone().start(config)?), deadline))
    }
}

fn if_unanswered(commit: bool) -> ErrorKind {
    if commit { ErrorKind::InDoubt } else { ErrorKind::TimedOut }
}
