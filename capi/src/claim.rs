//! Writing a value straight into its batch.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

use kuring::{Claim, Error};

use crate::pointers::{borrow, borrow_mut, place};
use crate::record::{kuring_record, with_record};
use crate::status::{Problem, guard, kuring_status};
use crate::topic::kuring_topic;
use crate::transaction::{kuring_transaction, with_transaction};

/// Room for one record's value, inside its batch. Keep it anywhere, as on the stack, and end it once:
/// by kuring_claim_commit or kuring_claim_withdraw. Its partition sends nothing further until then,
/// so do not wait in between.
///
/// One thread at a time may use it. It may be moved, after which the old copy must not be used. Its
/// topic, and its transaction if it has one, must not be freed before it ends.
#[repr(C)]
#[derive(Debug)]
pub struct kuring_claimed {
    /// Where to write the value. It is not aligned, and holds old bytes. It is NULL if the call
    /// failed, and once the claim has ended.
    pub value: *mut c_void,
    /// In bytes.
    pub capacity: usize,
    /// For the library.
    pub internal: [MaybeUninit<u64>; 30],
}

// A `Claim` is kept in `internal`, whose size is fixed by programs that are already compiled.
const _: () =
    assert!(size_of::<Claim<'_>>() <= 30 * 8 && align_of::<Claim<'_>>() <= align_of::<u64>());

/// Like kuring_send, for a value that you then write yourself, of at most `capacity` bytes. `record`
/// gives the rest, and has no value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_claim(
    topic: *const kuring_topic,
    record: *const kuring_record,
    capacity: usize,
    claimed: *mut kuring_claimed,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        open(claimed, || {
            let topic = borrow(topic)?.plain()?;
            with_record(record, |record| Ok(topic.claim(record, capacity)?))
        })
    }
}

/// The same for kuring_try_send. Neither it nor the commit takes a lock or allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_try_claim(
    topic: *const kuring_topic,
    record: *const kuring_record,
    capacity: usize,
    claimed: *mut kuring_claimed,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        open(claimed, || {
            let topic = borrow(topic)?.plain()?;
            with_record(record, |record| {
                Ok(topic.try_claim(record, capacity).map_err(Error::from)?)
            })
        })
    }
}

/// The same for kuring_transaction_send. Withdrawing the record fails the transaction.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_claim(
    transaction: *const kuring_transaction,
    topic: *const kuring_topic,
    record: *const kuring_record,
    capacity: usize,
    claimed: *mut kuring_claimed,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        open(claimed, || {
            with_transaction(transaction, topic, record, |open, topic, record| {
                open.claim(topic, record, capacity)
            })
        })
    }
}

/// The same for kuring_transaction_try_send.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_try_claim(
    transaction: *const kuring_transaction,
    topic: *const kuring_topic,
    record: *const kuring_record,
    capacity: usize,
    claimed: *mut kuring_claimed,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        open(claimed, || {
            with_transaction(transaction, topic, record, |open, topic, record| {
                Ok(open.try_claim(topic, record, capacity)?)
            })
        })
    }
}

/// Accepts the record, whose value is the first `len` bytes. You must have written all of those. It
/// ends the claim even if it fails: with a `len` over the capacity, the record is withdrawn.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_claim_commit(
    claimed: *mut kuring_claimed,
    len: usize,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| Ok(unsafe { end(claimed) }?.commit(len).map(drop)?))
}

/// Ends a claim without sending. The record has no outcome, and its neighbours are not affected.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_claim_withdraw(claimed: *mut kuring_claimed) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe { end(claimed) }.map(drop))
}

#[inline]
unsafe fn open<'a>(
    claimed: *mut kuring_claimed,
    claim: impl FnOnce() -> Result<Claim<'a>, Problem>,
) -> kuring_status {
    guard(|| {
        let internal = [MaybeUninit::uninit(); 30];
        let ended = kuring_claimed { value: ptr::null_mut(), capacity: 0, internal };
        // SAFETY: the contract.
        let claimed = unsafe { place(claimed) }?.write(ended);
        let claim = claim()?;
        // SAFETY: the assertion above shows that it fits. The caller keeps what it borrows until `end`.
        let kept = unsafe { &mut *claimed.internal.as_mut_ptr().cast::<MaybeUninit<Claim<'a>>>() };
        // The bytes are in the batch or on the heap, so they stay where they are when a claim moves.
        let value: &mut [u8] = kept.write(claim);
        (claimed.capacity, claimed.value) = (value.len(), value.as_mut_ptr().cast());
        Ok(())
    })
}

/// `claimed` must hold zeros, or what `open` left in it.
#[inline]
unsafe fn end<'a>(claimed: *mut kuring_claimed) -> Result<Claim<'a>, Problem> {
    // SAFETY: the contract.
    let claimed = unsafe { borrow_mut(claimed) }?;
    if std::mem::take(&mut claimed.value).is_null() {
        return Err(Problem::Misuse("the claim was refused, or has ended already"));
    }
    claimed.capacity = 0;
    // SAFETY: `value` was not null, so `open` put a claim here, and nothing has taken it since.
    Ok(unsafe { claimed.internal.as_ptr().cast::<Claim<'a>>().read() })
}
