//! The queue of the outcomes of records that have a token.

use std::ffi::c_void;
use std::sync::Mutex;

use kuring::OutcomeQueue;

use crate::outcome::{Lender, kuring_visitor};
use crate::pointers::{borrow, put, try_lock};
use crate::producer::kuring_producer;
use crate::status::{Problem, guard, kuring_status};

#[derive(Debug)]
pub(crate) struct Queue {
    /// It is only ever tried, so that neither a second thread nor a visitor can block on it.
    reader: Mutex<(OutcomeQueue, Box<Lender>)>,
}

impl Queue {
    pub(crate) fn new(outcomes: OutcomeQueue) -> Self {
        Self { reader: Mutex::new((outcomes, Lender::new().into())) }
    }
}

/// Calls `visit` for up to `limit` outcomes, in order within each partition, and puts their number
/// in `count` unless that is NULL. While one poll of a producer runs, another finds nothing.
///
/// It never waits, and allocates nothing. Only a failed record with over 256 headers, or over 16 KiB
/// of header keys, makes it enlarge its room for them.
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
        let visit = visit.ok_or(Problem::NO_VISITOR)?;
        // SAFETY: the contract.
        let Some(mut reader) = try_lock(&unsafe { borrow(producer) }?.queue()?.reader)? else {
            return Ok(());
        };
        let (outcomes, lender) = &mut *reader;
        visited = outcomes.poll(limit, |token, outcome| {
            // SAFETY: the caller gave a function of this type, and the context that it expects.
            lender.lend(Some(token), outcome, |outcome| unsafe { visit(context, outcome) });
        });
        Ok(())
    });
    // SAFETY: the contract.
    unsafe { put(count, visited) };
    status
}
