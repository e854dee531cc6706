//! Making, flushing and closing a producer.

use std::ffi::c_char;
use std::sync::Mutex;
use std::time::Duration;

use kuring::{Builder, OutcomeQueue, Producer, TransactionalProducer};

use crate::pointers::{borrow, free, hand_out, optional_text, slice, text};
use crate::status::{Problem, guard, kuring_status};

/// A connection to one cluster, with its memory and its sender thread.
#[derive(Debug)]
pub struct kuring_producer(pub(crate) AnyProducer);

#[derive(Debug)]
pub(crate) enum AnyProducer {
    Plain(Producer, Mutex<OutcomeQueue>),
    Transactional(TransactionalProducer),
}

/// One of the settings in docs/settings.md.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct kuring_setting {
    /// Such as "bootstrap.servers".
    pub key: *const c_char,
    /// Such as "localhost:9092".
    pub value: *const c_char,
}

/// Starts a producer from a properties file, unless that is NULL, and then from `count` settings.
/// It does not wait for the cluster.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_producer_new(
    properties_file: *const c_char,
    settings: *const kuring_setting,
    count: usize,
    producer: *mut *mut kuring_producer,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        hand_out(producer, || {
            let (producer, outcomes) = builder(properties_file, settings, count)?.build_polled()?;
            Ok(kuring_producer(AnyProducer::Plain(producer, outcomes.into())))
        })
    }
}

/// The same for a producer that sends only in transactions. It needs a transactional.id, and begins
/// at once to fence every earlier producer with that id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_producer_new_transactional(
    properties_file: *const c_char,
    settings: *const kuring_setting,
    count: usize,
    producer: *mut *mut kuring_producer,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        hand_out(producer, || {
            let producer = builder(properties_file, settings, count)?.build_transactional()?;
            Ok(kuring_producer(AnyProducer::Transactional(producer)))
        })
    }
}

/// Waits for the outcomes of all records accepted so far. KURING_OK means that all were written,
/// except those whose failure an earlier flush on this thread has reported. Every thread is told
/// once of each failed record, whichever thread sent it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_flush(
    producer: *const kuring_producer,
    timeout_ms: u32,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| match &unsafe { borrow(producer) }?.0 {
        AnyProducer::Plain(producer, _) => Ok(producer.flush(millis(timeout_ms))?),
        AnyProducer::Transactional(_) => {
            Err(Problem::Misuse("a transaction is flushed by kuring_commit"))
        }
    })
}

/// Refuses further records, flushes, fails what is left after the timeout, and stops the sender. An
/// open transaction is aborted. Outcomes can still be polled afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_close(
    producer: *const kuring_producer,
    timeout_ms: u32,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| match &unsafe { borrow(producer) }?.0 {
        AnyProducer::Plain(producer, _) => Ok(producer.close(millis(timeout_ms))?),
        AnyProducer::Transactional(producer) => Ok(producer.close(millis(timeout_ms))?),
    })
}

/// Frees a producer, or NULL. One that is not closed is first closed, which may take
/// request.timeout.ms. Its topics and transactions may be freed before or after.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_producer_free(producer: *mut kuring_producer) {
    // SAFETY: the contract.
    unsafe { free(producer) }
}

unsafe fn builder(
    properties_file: *const c_char,
    settings: *const kuring_setting,
    count: usize,
) -> Result<Builder, Problem> {
    // SAFETY: the contract.
    let (path, settings) = unsafe { (optional_text(properties_file)?, slice(settings, count)?) };
    let builder = path.into_iter().try_fold(Producer::builder(""), Builder::properties_file)?;
    settings.unwrap_or_default().iter().try_fold(builder, |builder, setting| {
        // SAFETY: the contract.
        Ok(unsafe { builder.set(text(setting.key)?, text(setting.value)?) })
    })
}

pub(crate) fn millis(count: u32) -> Duration {
    Duration::from_millis(count.into())
}
