//! A producer, and the calls that wait for its sender.

use std::ffi::c_char;
use std::time::Duration;

use kuring::{OutcomeQueue, Producer, TransactionalProducer};

use crate::pointers::{borrow, free, optional_text, place, put, text};
use crate::queue::Queue;
use crate::recovered::kuring_recovered;
use crate::status::{Problem, guard, kuring_status};

/// A connection to one cluster, with its memory and its sender.
#[derive(Debug)]
pub struct kuring_producer(pub(crate) AnyProducer, pub(crate) Option<kuring_recovered>);

#[derive(Debug)]
pub(crate) enum AnyProducer {
    Plain(Producer, Queue),
    Transactional(TransactionalProducer),
}

/// Makes a call that both kinds of producer have.
macro_rules! either {
    ($producer:expr, $it:ident => $call:expr) => {
        match &$producer.0 {
            $crate::producer::AnyProducer::Plain($it, _) => $call,
            $crate::producer::AnyProducer::Transactional($it) => $call,
        }
    };
}
pub(crate) use either;

impl kuring_producer {
    pub(crate) fn plain(producer: Producer, outcomes: OutcomeQueue) -> Self {
        let recovered = kuring_recovered::of(&producer);
        Self(AnyProducer::Plain(producer, Queue::new(outcomes)), recovered)
    }

    pub(crate) fn transactional(producer: TransactionalProducer) -> Self {
        Self(AnyProducer::Transactional(producer), None)
    }

    /// `instead` says what a transactional producer should call.
    pub(crate) fn without_transactions(&self, instead: &'static str) -> Result<&Producer, Problem> {
        match &self.0 {
            AnyProducer::Plain(producer, _) => Ok(producer),
            AnyProducer::Transactional(_) => Err(Problem::Misuse(instead)),
        }
    }

    pub(crate) fn queue(&self) -> Result<&Queue, Problem> {
        match &self.0 {
            AnyProducer::Plain(_, queue) => Ok(queue),
            AnyProducer::Transactional(_) => {
                Err(Problem::Misuse("a transaction's outcome comes from kuring_commit"))
            }
        }
    }
}

/// Puts in `count` how many partitions a topic has, as the producer last heard. For a topic that it
/// has not heard of, it waits up to max.block.ms. It takes a lock and allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_partition_count(
    producer: *const kuring_producer,
    topic: *const c_char,
    count: *mut i32,
) -> kuring_status {
    guard(|| {
        // SAFETY: the contract.
        let (count, producer, topic) =
            unsafe { (place(count)?.write(0), borrow(producer)?, text(topic)?) };
        *count = either!(producer, it => it.partitions_for(topic))?.len() as i32;
        Ok(())
    })
}

/// Ends the linger of every record accepted so far, and returns at once. Call it at the end of a
/// burst. It takes no lock and allocates nothing, and makes a system call only to wake the sender.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_send_now(producer: *const kuring_producer) -> kuring_status {
    guard(|| {
        // SAFETY: the contract.
        let producer = unsafe { borrow(producer) }?;
        either!(producer, it => it.send_now());
        Ok(())
    })
}

/// Waits for the outcomes of all records accepted so far. KURING_OK means that all were written,
/// except those whose failure an earlier flush on this thread has reported. Every thread is told
/// once of each failed record, whichever thread sent it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_flush(
    producer: *const kuring_producer,
    timeout_ms: u32,
) -> kuring_status {
    guard(|| {
        let instead = "a transaction is flushed by kuring_transaction_flush or kuring_commit";
        // SAFETY: the contract.
        Ok(unsafe { borrow(producer) }?.without_transactions(instead)?.flush(millis(timeout_ms))?)
    })
}

/// Fails with KURING_PURGED every record that cannot have reached a broker's log: those of `topic`,
/// or all if that is NULL. It puts their number in `count` unless that is NULL. After
/// KURING_TIMED_OUT the purge still takes place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_purge(
    producer: *const kuring_producer,
    topic: *const c_char,
    timeout_ms: u32,
    count: *mut u64,
) -> kuring_status {
    let mut purged = 0;
    let status = guard(|| {
        // SAFETY: the contract.
        let (producer, topic) = unsafe { (borrow(producer)?, optional_text(topic)?) };
        let producer =
            producer.without_transactions("a transaction is given up by kuring_abort")?;
        purged = match topic {
            Some(topic) => producer.purge_topic(topic, millis(timeout_ms)),
            None => producer.purge(millis(timeout_ms)),
        }?;
        Ok(())
    });
    // SAFETY: the contract.
    unsafe { put(count, purged) };
    status
}

/// Refuses further records, flushes, fails what is left after the timeout, and stops the sender. An
/// open transaction is aborted. Outcomes can still be polled afterwards.
///
/// With buffer.path, what is left after the timeout is kept in the file and does not fail.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_close(
    producer: *const kuring_producer,
    timeout_ms: u32,
) -> kuring_status {
    guard(|| {
        // SAFETY: the contract.
        let producer = unsafe { borrow(producer) }?;
        Ok(either!(producer, it => it.close(millis(timeout_ms)))?)
    })
}

/// Frees a producer, or NULL. One that is not closed is first closed, which may take
/// request.timeout.ms. Its topics and transactions may be freed before or after.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_producer_free(producer: *mut kuring_producer) {
    // SAFETY: the contract.
    unsafe { free(producer) }
}

pub(crate) fn millis(count: u32) -> Duration {
    Duration::from_millis(count.into())
}
