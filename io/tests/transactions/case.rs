//! One test on one cluster. Its topic, its transactional id and its group have the same name.
#![allow(dead_code, reason = "each test program uses a part of this")]

use std::ops::Deref;
use std::pin::pin;
use std::task::{Context, Waker};

pub(crate) use kuring::{
    ConsumerOffset, GroupMetadata, Recovery, Transaction, TransactionalProducer, TransactionalTopic,
};

use crate::support::*;

pub(crate) struct Case {
    rig: Rig,
    pub(crate) is_v2: bool,
}

/// Runs `test` on each cluster, with a topic of three partitions. The drivers take turns.
pub(crate) fn each(test: impl Fn(&Case)) {
    each_with(TopicConfig::new(3), test);
}

pub(crate) fn each_with(topic: TopicConfig, test: impl Fn(&Case)) {
    let drivers = [Driver::io_uring(), Driver::POLL].into_iter().cycle();
    for ((cluster, is_v2), driver) in super::clusters().into_iter().zip(drivers) {
        println!("on {cluster:?} with {driver:?}, version 2: {is_v2}");
        test(&Case { rig: Rig::on(cluster, driver, topic.clone()), is_v2 });
    }
}

impl Deref for Case {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Case {
    pub(crate) fn build(&self, settings: &[(&str, &str)]) -> TransactionalProducer {
        let builder = self.builder(settings).transactional_id(&self.topic);
        builder.build_transactional().unwrap()
    }

    /// A producer that has its epoch, and its handle on the topic, which is ready.
    pub(crate) fn start(
        &self,
        settings: &[(&str, &str)],
    ) -> (TransactionalProducer, TransactionalTopic) {
        let producer = self.build(settings);
        let topic = producer.topic(&self.topic).unwrap();
        topic.ready(PATIENCE).unwrap();
        (producer, topic)
    }

    pub(crate) fn is_open(&self) -> bool {
        super::has_open_transaction(&self.cluster, &self.topic)
    }

    /// The numbers that a `read_committed` consumer finds, by partition and then by offset.
    pub(crate) fn committed(&self) -> Vec<u64> {
        self.is_open();
        self.read().iter().map(number_in).collect()
    }

    /// Those that a `read_uncommitted` consumer finds in partition 0.
    pub(crate) fn uncommitted(&self) -> Vec<u64> {
        self.cluster.uncommitted_records(&self.topic, 0).unwrap().iter().map(number_in).collect()
    }

    pub(crate) fn group(&self) -> GroupMetadata {
        GroupMetadata::new(&self.topic)
    }

    pub(crate) fn offset(&self, next: i64) -> [ConsumerOffset; 1] {
        [ConsumerOffset::new(&self.topic, 0, next)]
    }

    pub(crate) fn committed_offset(&self) -> Option<i64> {
        self.is_open();
        let found = self.cluster.committed_offset(&self.topic, &self.topic, 0).unwrap();
        found.map(|found| found.offset())
    }
}

pub(crate) fn put(
    transaction: &Transaction,
    topic: &TransactionalTopic,
    partition: i32,
    number: u64,
) -> Result<Delivery, Error> {
    transaction.send(topic, Record::new(&numbered(number, 100)).partition(partition))
}

/// Begins a transaction, and waits until this record of it is in partition 0.
#[track_caller]
pub(crate) fn begin_with(
    producer: &TransactionalProducer,
    topic: &TransactionalTopic,
    number: u64,
) -> Transaction {
    let transaction = producer.begin().unwrap();
    outcome(put(&transaction, topic, 0, number).unwrap()).unwrap();
    transaction
}

/// Fails the transaction and aborts it. That takes an epoch under either version of the protocol.
#[track_caller]
pub(crate) fn abort_for_a_failure(transaction: &Transaction, topic: &TransactionalTopic) {
    transaction.send(topic, Record::new("").timestamp(-1)).unwrap_err();
    transaction.abort().unwrap();
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(
    result: Result<T, Error>,
    kind: ErrorKind,
    recovery: impl Into<Option<Recovery>>,
    phrase: &str,
) -> Error {
    let error = result.unwrap_err();
    assert_error(&error, kind, &[phrase]);
    assert_eq!(error.recovery(), recovery.into(), "{error}");
    error
}

/// Runs a future, which must be `Send`.
pub(crate) fn run<T>(future: impl Future<Output = T> + Send) -> T {
    pollster::block_on(future)
}

/// Polls a future once, and drops it.
pub(crate) fn cancel(future: impl Future) {
    let _ = pin!(future).poll(&mut Context::from_waker(Waker::noop()));
}
