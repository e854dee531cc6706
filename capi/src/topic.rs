//! Topics, and sending outside transactions.

use std::ffi::c_char;

use kuring::{Error, Topic, TransactionalTopic};

use crate::pointers::{borrow, free, hand_out, text};
use crate::producer::{AnyProducer, kuring_producer, millis};
use crate::record::{kuring_record, with_record};
use crate::status::{Problem, guard, kuring_status};

/// One topic of one producer.
#[derive(Debug)]
pub struct kuring_topic(AnyTopic);

#[derive(Debug)]
enum AnyTopic {
    Plain(Topic),
    Transactional(TransactionalTopic),
}

impl kuring_topic {
    pub(crate) fn plain(&self) -> Result<&Topic, Problem> {
        let AnyTopic::Plain(topic) = &self.0 else {
            return Err(Problem::Misuse("this producer sends only by kuring_transaction_send"));
        };
        Ok(topic)
    }

    pub(crate) fn transactional(&self) -> Result<&TransactionalTopic, Problem> {
        let AnyTopic::Transactional(topic) = &self.0 else {
            return Err(Problem::Misuse("the topic is of a producer that has no transactions"));
        };
        Ok(topic)
    }
}

/// Makes a handle for sending to a topic, without waiting. Keep it: this call takes a lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_topic_new(
    producer: *const kuring_producer,
    name: *const c_char,
    topic: *mut *mut kuring_topic,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        hand_out(topic, || {
            Ok(kuring_topic(match &borrow(producer)?.0 {
                AnyProducer::Plain(producer, _) => AnyTopic::Plain(producer.topic(text(name)?)?),
                AnyProducer::Transactional(producer) => {
                    AnyTopic::Transactional(producer.topic(text(name)?)?)
                }
            }))
        })
    }
}

/// Waits until a record would go straight out. kuring_try_send needs this first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_topic_ready(
    topic: *const kuring_topic,
    timeout_ms: u32,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| match &unsafe { borrow(topic) }?.0 {
        AnyTopic::Plain(topic) => Ok(topic.ready(millis(timeout_ms))?),
        AnyTopic::Transactional(topic) => Ok(topic.ready(millis(timeout_ms))?),
    })
}

/// Frees a topic, or NULL. Its records are still sent.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_topic_free(topic: *mut kuring_topic) {
    // SAFETY: the contract.
    unsafe { free(topic) }
}

/// Accepts a record, waiting up to max.block.ms for the topic's partitions and for room. After an
/// error the record is not sent, and has no outcome.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_send(
    topic: *const kuring_topic,
    record: *const kuring_record,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let topic = borrow(topic)?.plain()?;
        with_record(record, |record| Ok(topic.send(record).map(drop)?))
    })
}

/// Like kuring_send, but returns KURING_FULL or KURING_NOT_READY where that would wait. It takes no
/// lock and allocates nothing, apart from what a thread's first error sets up.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_try_send(
    topic: *const kuring_topic,
    record: *const kuring_record,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let topic = borrow(topic)?.plain()?;
        with_record(record, |record| Ok(topic.try_send(record).map(drop).map_err(Error::from)?))
    })
}
