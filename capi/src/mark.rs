//! Marks, which say whether all records so far are written, without flushing them.

use std::sync::Mutex;

use kuring::Mark;

use crate::pointers::{borrow, free, hand_out, try_lock};
use crate::producer::{kuring_producer, millis};
use crate::status::{Problem, guard, kuring_status};
use crate::transaction::kuring_transaction;

/// Says whether every record accepted before it was written. For checkpoints: save a position once
/// the mark made after it says KURING_OK.
#[derive(Debug)]
pub struct kuring_mark(Mutex<Mark>);

/// Asks what kuring_flush does, without waiting and without hurrying any batch. Its answer counts as
/// told to the thread that makes it. This call takes a lock and allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_mark_new(
    producer: *const kuring_producer,
    mark: *mut *mut kuring_mark,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        hand_out(mark, || {
            let instead = "a transaction is marked by kuring_transaction_mark";
            Ok(kuring_mark(borrow(producer)?.without_transactions(instead)?.mark().into()))
        })
    }
}

/// The same for kuring_transaction_flush. The mark does not keep the transaction open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_mark(
    transaction: *const kuring_transaction,
    mark: *mut *mut kuring_mark,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe { hand_out(mark, || Ok(kuring_mark(borrow(transaction)?.0.mark().into()))) }
}

/// Gives the mark's answer, or KURING_PENDING if there is none after the timeout. With 0 it only
/// looks. Once there is an answer, every call gives it. One thread at a time may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_mark_wait(
    mark: *const kuring_mark,
    timeout_ms: u32,
) -> kuring_status {
    guard(|| {
        // SAFETY: the contract.
        let mark = try_lock(&unsafe { borrow(mark) }?.0)?;
        let mut mark = mark.ok_or(Problem::Misuse("another thread is waiting for this mark"))?;
        Ok(mark.wait_timeout(millis(timeout_ms)).ok_or(Problem::Pending)??)
    })
}

/// Frees a mark, or NULL. One that has given no answer leaves its failures for the next mark or flush.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_mark_free(mark: *mut kuring_mark) {
    // SAFETY: the contract.
    unsafe { free(mark) }
}
