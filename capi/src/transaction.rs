//! Transactions.

use std::ffi::c_char;

use kuring::{
    ConsumerOffset, Error, GroupMetadata, Record, Transaction, TransactionalProducer,
    TransactionalTopic,
};

use crate::pointers::{borrow, free, hand_out, optional_text, slice, text};
use crate::producer::{AnyProducer, kuring_producer, millis};
use crate::record::{KURING_HAS_TOKEN, kuring_record, with_record};
use crate::status::{Problem, guard, kuring_status};
use crate::topic::kuring_topic;

/// An open transaction. Each of its calls waits for at most max.block.ms, and after an error
/// kuring_last_recovery says what to do.
#[derive(Debug)]
pub struct kuring_transaction(pub(crate) Transaction);

/// How far a consumer has got in one partition.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct kuring_offset {
    /// The topic that it reads.
    pub topic: *const c_char,
    /// Numbered from 0.
    pub partition: i32,
    /// That of the last record processed, or -1.
    pub leader_epoch: i32,
    /// The offset of the next record to read.
    pub next: i64,
}

/// A consumer group, and the member that read the records.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct kuring_group {
    /// The consumer's group.id.
    pub id: *const c_char,
    /// If it is NULL, the broker cannot refuse a consumer that has lost its place in the group.
    pub member_id: *const c_char,
    /// A static member's group.instance.id, or NULL.
    pub instance_id: *const c_char,
    /// The member's generation or epoch when it read.
    pub generation: i32,
}

/// Waits until earlier producers with this transactional.id are fenced, and what they left open is
/// settled. kuring_begin does so too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_init_transactions(
    producer: *const kuring_producer,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| Ok(transactional(unsafe { borrow(producer) }?)?.init()?))
}

/// Opens a transaction. A producer has one open at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_begin(
    producer: *const kuring_producer,
    transaction: *mut *mut kuring_transaction,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        hand_out(transaction, || Ok(kuring_transaction(transactional(borrow(producer)?)?.begin()?)))
    }
}

/// As kuring_send, for a record with no token. A record that fails, now or later, fails the
/// transaction. KURING_MISUSE does only for a topic of another transactional producer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_send(
    transaction: *const kuring_transaction,
    topic: *const kuring_topic,
    record: *const kuring_record,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        with_transaction(transaction, topic, record, |open, topic, record| {
            open.send(topic, record).map(drop)
        })
    })
}

/// As kuring_try_send. KURING_FULL and KURING_NOT_READY leave the transaction as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_try_send(
    transaction: *const kuring_transaction,
    topic: *const kuring_topic,
    record: *const kuring_record,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        with_transaction(transaction, topic, record, |open, topic, record| {
            Ok(open.try_send(topic, record).map(drop)?)
        })
    })
}

/// Makes `count` offsets the group's committed ones if, and when, the transaction commits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_send_offsets(
    transaction: *const kuring_transaction,
    offsets: *const kuring_offset,
    count: usize,
    group: *const kuring_group,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| unsafe {
        let given = borrow(group)?;
        let mut group = GroupMetadata::new(text(given.id)?);
        if let Some(member) = optional_text(given.member_id)? {
            group = group.member(given.generation, member);
        }
        if let Some(instance) = optional_text(given.instance_id)? {
            group = group.instance_id(instance);
        }
        let convert = |at: &kuring_offset| {
            Ok(ConsumerOffset::new(text(at.topic)?, at.partition, at.next)
                .leader_epoch(at.leader_epoch))
        };
        let offsets = slice(offsets, count)?.unwrap_or_default().iter().map(convert);
        let offsets = offsets.collect::<Result<Vec<_>, Problem>>()?;
        Ok(borrow(transaction)?.0.send_offsets_to_transaction(&offsets, &group)?)
    })
}

/// Sends without lingering every record accepted so far, and waits until they are written. That
/// commits nothing. After KURING_TIMED_OUT the transaction goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_flush(
    transaction: *const kuring_transaction,
    timeout_ms: u32,
) -> kuring_status {
    // SAFETY: the contract.
    guard(|| Ok(unsafe { borrow(transaction) }?.0.flush(millis(timeout_ms))?))
}

/// Waits for every record to be written, and commits. After KURING_IN_DOUBT only another commit may
/// follow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_commit(transaction: *const kuring_transaction) -> kuring_status {
    // SAFETY: the contract.
    guard(|| Ok(unsafe { borrow(transaction) }?.0.commit()?))
}

/// Aborts. It may be called again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_abort(transaction: *const kuring_transaction) -> kuring_status {
    // SAFETY: the contract.
    guard(|| Ok(unsafe { borrow(transaction) }?.0.abort()?))
}

/// Frees a transaction, or NULL, without waiting. It is aborted unless a commit has begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_free(transaction: *mut kuring_transaction) {
    // SAFETY: the contract.
    unsafe { free(transaction) }
}

fn transactional(producer: &kuring_producer) -> Result<&TransactionalProducer, Problem> {
    let AnyProducer::Transactional(producer) = &producer.0 else {
        return Err(Problem::Misuse("transactions need kuring_producer_new_transactional"));
    };
    Ok(producer)
}

/// Calls `send` with the three. It needs the crate's contract to hold.
pub(crate) unsafe fn with_transaction<'a, T>(
    transaction: *const kuring_transaction,
    topic: *const kuring_topic,
    record: *const kuring_record,
    send: impl FnOnce(&'a Transaction, &'a TransactionalTopic, Record<'_>) -> Result<T, Error>,
) -> Result<T, Problem> {
    // SAFETY: the contract.
    unsafe {
        check_no_token(borrow(record)?)?;
        let (transaction, topic) = (&borrow(transaction)?.0, borrow(topic)?.transactional()?);
        with_record(record, |record| Ok(send(transaction, topic, record)?))
    }
}

pub(crate) fn check_no_token(record: &kuring_record) -> Result<(), Problem> {
    match record.flags & KURING_HAS_TOKEN {
        0 => Ok(()),
        _ => {
            Err(Problem::Misuse("a transaction's record has no token; kuring_commit tells of all"))
        }
    }
}
