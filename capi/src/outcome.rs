//! Polling the outcomes of records that have a token.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::TryLockError;

use kuring::{Error, Fate, Outcome};

use crate::pointers::borrow;
use crate::producer::{AnyProducer, kuring_producer};
use crate::status::{Problem, c_string, guard, kuring_status, status_of};

/// What became of one record. Later versions may add fields at the end.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct kuring_outcome {
    /// The record's.
    pub token: u64,
    /// KURING_OK if it was written.
    pub status: kuring_status,
    /// Where it was sent.
    pub partition: i32,
    /// -1 if it failed, or with acks=0.
    pub offset: i64,
    /// As in the log, or -1 if it failed.
    pub timestamp: i64,
    /// Why it failed, or NULL.
    pub error: *const c_char,
    /// It failed, but may be in the log, so that sending it again could duplicate it.
    pub may_be_written: bool,
}

/// Hears one outcome, which is good until it returns.
pub type kuring_visitor =
    Option<unsafe extern "C" fn(context: *mut c_void, outcome: *const kuring_outcome)>;

/// Calls `visit` for up to `limit` outcomes, in order within each partition, and puts their number
/// in `count` unless that is NULL. It never waits, and allocates only for a failure's text. While one
/// poll of a producer runs, another finds nothing.
///
/// Records with tokens keep their share of buffer.memory until they are polled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_poll(
    producer: *const kuring_producer,
    limit: usize,
    visit: kuring_visitor,
    context: *mut c_void,
    count: *mut usize,
) -> kuring_status {
    let mut visited = 0;
    let status = guard(|| {
        let visit = visit.ok_or(Problem::Misuse("the visitor is NULL"))?;
        // SAFETY: the contract.
        let AnyProducer::Plain(_, queue) = &unsafe { borrow(producer) }?.0 else {
            return Err(Problem::Misuse("a transaction's outcome comes from kuring_commit"));
        };
        let mut queue = match queue.try_lock() {
            Ok(queue) => queue,
            Err(TryLockError::WouldBlock) => return Ok(()),
            Err(TryLockError::Poisoned(_)) => return Err(Problem::Panic),
        };
        visited = queue.poll(limit, |token, outcome| {
            // SAFETY: the caller gave a function of this type, and the context that it expects.
            lend(token, outcome, |outcome| unsafe { visit(context, outcome) });
        });
        Ok(())
    });
    if !count.is_null() {
        // SAFETY: the contract.
        unsafe { count.write(visited) };
    }
    status
}

fn lend(token: u64, outcome: &Outcome<'_>, visit: impl FnOnce(&kuring_outcome)) {
    let (written, error) = (outcome.result().ok(), outcome.result().err());
    let text = error.map(|error| c_string(error));
    visit(&kuring_outcome {
        token,
        status: error.map_or(kuring_status::KURING_OK, status_of),
        partition: outcome.partition(),
        offset: written.and_then(|written| written.offset()).unwrap_or(-1),
        timestamp: written.map_or(-1, |written| written.timestamp()),
        error: text.as_ref().map_or(ptr::null(), |text| text.as_ptr()),
        may_be_written: error.and_then(Error::fate) == Some(Fate::Unknown),
    });
}
