//! The queue of the outcomes of records that have a token.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Mutex;

use kuring::OutcomeQueue;

use crate::outcome::{Lender, kuring_visitor};
use crate::pointers::{borrow, hand_out, place, put, try_lock};
use crate::producer::kuring_producer;
use crate::status::{Problem, guard, kuring_status};

#[derive(Debug)]
pub(crate) struct Queue {
    /// It is only ever tried, so that neither a second thread nor a visitor can block on it.
    reader: Mutex<(OutcomeQueue, Box<Lender>)>,
    fd: RawFd,
}

impl Queue {
    pub(crate) fn new(outcomes: OutcomeQueue) -> Self {
        Self { fd: outcomes.as_raw_fd(), reader: Mutex::new((outcomes, Lender::new().into())) }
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

/// Gives the descriptor to wait on for reading after kuring_queue_arm, by level or by edge. It stays
/// the same until the producer is freed. Never read it or close it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_queue_fd(
    producer: *const kuring_producer,
    fd: *mut c_int,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let fd = place(fd)?.write(-1);
        *fd = borrow(producer)?.queue()?.fd;
        Ok(())
    })
}

/// Has the next outcome make the descriptor readable. Call it before every wait. `may_wait` is false
/// if you must poll first, and while a poll runs. A queue that is not armed costs no system call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_queue_arm(
    producer: *const kuring_producer,
    may_wait: *mut bool,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let may_wait = place(may_wait)?.write(false);
        *may_wait =
            try_lock(&borrow(producer)?.queue()?.reader)?.is_some_and(|mut reader| reader.0.arm());
        Ok(())
    })
}

/// Makes another handle on the same producer, with an outcome queue of its own. The records of the
/// topics that are made from it have their outcomes there alone. Recovered records have theirs in the
/// first handle's queue.
///
/// All handles share their batches, connections and buffer.memory, so a flush, a purge or a close is
/// for all of them. Freeing one discards its outcomes, and only freeing the last closes the producer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_shard_new(
    producer: *const kuring_producer,
    shard: *mut *mut kuring_producer,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        hand_out(shard, || {
            let instead = "a transactional producer has no outcome queue, and so no shards";
            let (shard, outcomes) =
                borrow(producer)?.without_transactions(instead)?.with_outcome_queue()?;
            Ok(kuring_producer::plain(shard, outcomes))
        })
    }
}
