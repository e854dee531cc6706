//! The producer whose every record is in a transaction, and its topics.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use kuring_core::base::time::Time;
use kuring_core::metrics::{Metrics, Status};
use kuring_core::types::cluster::{ClusterInfo, PartitionInfo};
use kuring_core::types::error::{Error, ErrorKind};

use super::{Transaction, block_on, wait_for};
use crate::net::Backend;
use crate::producer::Producer;
use crate::sys::clock;
use crate::topic::Topic;

/// A producer that sends only in transactions. Made by
/// [`Builder::build_transactional`](crate::Builder::build_transactional).
///
/// It has one [`Transaction`] open at a time. It is cheap to clone, and dropping the last clone is a
/// [`close`](Self::close) that may take up to `request.timeout.ms`.
///
/// ```
/// use kuring::{Producer, Record};
///
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// # let bootstrap = cluster.bootstrap();
/// let producer = Producer::builder(bootstrap).transactional_id("ledger-1").build_transactional()?;
/// let (debits, credits) = (producer.topic("debits")?, producer.topic("credits")?);
///
/// let transaction = producer.begin()?;
/// transaction.send(&debits, Record::new("-10").key("alice"))?;
/// transaction.send(&credits, Record::new("+10").key("bob"))?;
/// transaction.commit()?;
/// # assert_eq!(cluster.records("credits", 0)?.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct TransactionalProducer {
    inner: Producer,
    block_max: Duration,
}

impl TransactionalProducer {
    pub(crate) fn new(inner: Producer, block_max: Duration) -> Self {
        Self { inner, block_max }
    }

    /// Waits until earlier producers with this `transactional.id` are fenced, and what they left
    /// open is committed or aborted. Call it before reading the offsets that they committed.
    ///
    /// Building the producer starts this, and [`begin`](Self::begin) waits for it too.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut) after `max.block.ms`, and it goes on. Any other is fatal.
    pub fn init(&self) -> Result<(), Error> {
        let deadline = self.deadline();
        block_on(
            self.inner.accumulator(),
            deadline,
            ErrorKind::TimedOut,
            self.inner.accumulator().init_transactions(deadline),
        )
    }

    /// The async twin of [`init`](Self::init).
    pub async fn init_async(&self) -> Result<(), Error> {
        let deadline = self.deadline();
        wait_for(
            self.inner.accumulator(),
            deadline,
            ErrorKind::TimedOut,
            self.inner.accumulator().init_transactions(deadline),
        )
        .await
    }

    /// Opens a transaction. It waits for [`init`](Self::init), and for the transaction before if
    /// that is being committed or aborted.
    ///
    /// # Errors
    /// As for `init`, and [`Misuse`](ErrorKind::Misuse) if a transaction is open.
    pub fn begin(&self) -> Result<Transaction, Error> {
        let deadline = self.deadline();
        block_on(
            self.inner.accumulator(),
            deadline,
            ErrorKind::TimedOut,
            self.begin_until(deadline),
        )
    }

    /// The async twin of [`begin`](Self::begin). If it is cancelled, no transaction stays open.
    pub async fn begin_async(&self) -> Result<Transaction, Error> {
        let deadline = self.deadline();
        wait_for(
            self.inner.accumulator(),
            deadline,
            ErrorKind::TimedOut,
            self.begin_until(deadline),
        )
        .await
    }

    /// As [`Producer::topic`]. A handle serves all of the producer's transactions.
    pub fn topic(&self, name: &str) -> Result<TransactionalTopic, Error> {
        self.inner.topic(name).map(|inner| TransactionalTopic { inner })
    }

    /// As [`Producer::partitions_for`].
    pub fn partitions_for(&self, topic: &str) -> Result<Vec<PartitionInfo>, Error> {
        self.inner.partitions_for(topic)
    }

    /// The async twin of [`partitions_for`](Self::partitions_for).
    pub async fn partitions_for_async(&self, topic: &str) -> Result<Vec<PartitionInfo>, Error> {
        self.inner.partitions_for_async(topic).await
    }

    /// As [`Producer::cluster`].
    pub fn cluster(&self) -> Result<ClusterInfo, Error> {
        self.inner.cluster()
    }

    /// The async twin of [`cluster`](Self::cluster).
    pub async fn cluster_async(&self) -> Result<ClusterInfo, Error> {
        self.inner.cluster_async().await
    }

    /// As [`Producer::list_topics`].
    pub fn list_topics(&self) -> Result<BTreeMap<String, Vec<PartitionInfo>>, Error> {
        self.inner.list_topics()
    }

    /// The async twin of [`list_topics`](Self::list_topics).
    pub async fn list_topics_async(&self) -> Result<BTreeMap<String, Vec<PartitionInfo>>, Error> {
        self.inner.list_topics_async().await
    }

    /// Aborts the open transaction, or finishes its commit if that has begun, and stops the sender.
    /// What is not done after `timeout` is left to the coordinator. A
    /// [prepared](Transaction::prepare) transaction stays open.
    ///
    /// # Errors
    /// As [`Producer::close`], but a record's failure is reported by its transaction alone.
    pub fn close(&self, timeout: Duration) -> Result<(), Error> {
        self.inner.close(timeout)
    }

    /// The async twin of [`close`](Self::close).
    pub async fn close_async(&self, timeout: Duration) -> Result<(), Error> {
        self.inner.close_async(timeout).await
    }

    /// As [`Producer::send_now`]. A commit does this by itself.
    pub fn send_now(&self) {
        self.inner.send_now();
    }

    /// As [`Producer::status`]. It is [`Fatal`](crate::State::Fatal) after a fatal error.
    pub fn status(&self) -> Status {
        self.inner.status()
    }

    /// As [`Producer::metrics`]. A record counts as written whether or not it is committed.
    pub fn metrics(&self) -> Metrics {
        self.inner.metrics()
    }

    /// How the sender thread does its I/O.
    pub fn backend(&self) -> Backend {
        self.inner.backend()
    }

    /// As [`Producer::io_uring_refusal`].
    pub fn io_uring_refusal(&self) -> Option<&io::Error> {
        self.inner.io_uring_refusal()
    }

    async fn begin_until(&self, deadline: Time) -> Result<Transaction, Error> {
        let shared = Arc::new(self.inner.accumulator().begin(deadline).await?);
        Ok(Transaction { shared, block_max: self.block_max })
    }

    fn deadline(&self) -> Time {
        clock::now() + self.block_max
    }
}

/// One topic of a [`TransactionalProducer`]. Records go to it through a [`Transaction`].
#[derive(Clone, Debug)]
pub struct TransactionalTopic {
    pub(super) inner: Topic,
}

impl TransactionalTopic {
    /// The topic's name.
    pub fn name(&self) -> &str {
        self.inner.name()
    }

    /// As [`Topic::ready`].
    pub fn ready(&self, timeout: Duration) -> Result<(), Error> {
        self.inner.ready(timeout)
    }

    /// The async twin of [`ready`](Self::ready).
    pub async fn ready_async(&self, timeout: Duration) -> Result<(), Error> {
        self.inner.ready_async(timeout).await
    }
}
