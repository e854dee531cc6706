//! Sending an array of records in one call.

use std::sync::Mutex;
use std::time::Instant;

use kuring::{Deliveries, Error, Record, Topic, Transaction, TransactionalTopic};

use crate::pointers::{borrow, free, put, slice, try_lock};
use crate::producer::millis;
use crate::record::{kuring_record, self_contained, with_record};
use crate::status::{Problem, guard, kuring_status};
use crate::topic::kuring_topic;
use crate::transaction::{check_no_token, kuring_transaction};

/// The outcomes of the records that one kuring_send_all has accepted.
#[derive(Debug)]
pub struct kuring_deliveries(Mutex<Vec<Deliveries>>);

/// Does what a kuring_send of each of `count` records in turn would, for much less CPU. It stops at the
/// first that is refused, and returns that error.
///
/// Whatever it returns, `accepted` gets the number of records that were accepted, and `deliveries` a
/// handle on their outcomes, which must be freed. Either may be NULL. Asking for the handle allocates.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_send_all(
    topic: *const kuring_topic,
    records: *const kuring_record,
    count: usize,
    accepted: *mut usize,
    deliveries: *mut *mut kuring_deliveries,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        let target = || Ok(Target::Topic(borrow(topic)?.plain()?));
        send_all(target, true, (records, count), accepted, deliveries)
    }
}

/// Like kuring_send_all, but stops with KURING_FULL or KURING_NOT_READY where that would wait. It takes
/// no lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_try_send_all(
    topic: *const kuring_topic,
    records: *const kuring_record,
    count: usize,
    accepted: *mut usize,
    deliveries: *mut *mut kuring_deliveries,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        let target = || Ok(Target::Topic(borrow(topic)?.plain()?));
        send_all(target, false, (records, count), accepted, deliveries)
    }
}

/// As kuring_send_all, with the rules of kuring_transaction_send.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_send_all(
    transaction: *const kuring_transaction,
    topic: *const kuring_topic,
    records: *const kuring_record,
    count: usize,
    accepted: *mut usize,
    deliveries: *mut *mut kuring_deliveries,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        let target =
            || Ok(Target::Transaction(&borrow(transaction)?.0, borrow(topic)?.transactional()?));
        send_all(target, true, (records, count), accepted, deliveries)
    }
}

/// As kuring_try_send_all, with the rules of kuring_transaction_try_send.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_transaction_try_send_all(
    transaction: *const kuring_transaction,
    topic: *const kuring_topic,
    records: *const kuring_record,
    count: usize,
    accepted: *mut usize,
    deliveries: *mut *mut kuring_deliveries,
) -> kuring_status {
    // SAFETY: the contract.
    unsafe {
        let target =
            || Ok(Target::Transaction(&borrow(transaction)?.0, borrow(topic)?.transactional()?));
        send_all(target, false, (records, count), accepted, deliveries)
    }
}

/// Gives KURING_OK once all of the records are written, or KURING_PENDING if some have no outcome after
/// the timeout. With 0 it only looks. Once all have one, it gives the error of one that has failed, if
/// any has. Tokens say which. One thread at a time may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_deliveries_wait(
    deliveries: *const kuring_deliveries,
    timeout_ms: u32,
) -> kuring_status {
    guard(|| {
        // SAFETY: the contract.
        let parts = try_lock(&unsafe { borrow(deliveries) }?.0)?;
        let mut parts =
            parts.ok_or(Problem::Misuse("another thread is waiting for these records"))?;
        let (began, mut result) = (Instant::now(), Ok(()));
        for part in parts.iter_mut() {
            let left = millis(timeout_ms).saturating_sub(began.elapsed());
            result = result.and(part.wait_timeout(left).ok_or(Problem::Pending)?);
        }
        Ok(result?)
    })
}

/// Frees the handle, or NULL. Its records are still sent, and a flush reports their failures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_deliveries_free(deliveries: *mut kuring_deliveries) {
    // SAFETY: the contract.
    unsafe { free(deliveries) }
}

#[derive(Clone, Copy)]
enum Target<'a> {
    Topic(&'a Topic),
    Transaction(&'a Transaction, &'a TransactionalTopic),
}

/// What one call has accepted so far.
struct Progress {
    accepted: usize,
    /// `None` if the caller wants no handle.
    parts: Option<Vec<Deliveries>>,
}

/// It needs the crate's contract to hold.
unsafe fn send_all<'a>(
    target: impl FnOnce() -> Result<Target<'a>, Problem>,
    waits: bool,
    (records, count): (*const kuring_record, usize),
    accepted: *mut usize,
    deliveries: *mut *mut kuring_deliveries,
) -> kuring_status {
    let mut progress = Progress { accepted: 0, parts: (!deliveries.is_null()).then(Vec::new) };
    // SAFETY: the contract.
    let status = guard(|| unsafe {
        let (target, records) = (target()?, slice(records, count)?.unwrap_or_default());
        // A record that needs room for its headers or pieces, or is not valid, goes by itself.
        while let rest @ [first, ..] = &records[progress.accepted..] {
            let (before, allowed) =
                (progress.accepted, rest.iter().take_while(|it| target.check(it).is_ok()));
            progress.send(target, waits, allowed.map_while(|record| self_contained(record)))?;
            if progress.accepted == before {
                target.check(first)?;
                with_record(first, |record| Ok(progress.send(target, waits, [record])?))?;
            }
        }
        Ok(())
    });
    // SAFETY: the contract.
    unsafe { put(accepted, progress.accepted) };
    if let Some(parts) = progress.parts {
        // SAFETY: the contract.
        unsafe { put(deliveries, Box::into_raw(Box::new(kuring_deliveries(parts.into())))) };
    }
    status
}

impl Target<'_> {
    fn check(self, record: &kuring_record) -> Result<(), Problem> {
        match self {
            Self::Topic(_) => Ok(()),
            Self::Transaction(..) => check_no_token(record),
        }
    }
}

impl Progress {
    fn send<'a>(
        &mut self,
        target: Target<'_>,
        waits: bool,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> Result<(), Error> {
        let sent = match (target, waits) {
            (Target::Topic(topic), true) => topic.send_all(records),
            (Target::Topic(topic), false) => topic.try_send_all(records),
            (Target::Transaction(open, topic), true) => open.send_all(topic, records),
            (Target::Transaction(open, topic), false) => open.try_send_all(topic, records),
        };
        let (part, result) = match sent {
            Ok(part) => (part, Ok(())),
            Err(stopped) => {
                let error = stopped.error().clone();
                (stopped.into_parts().0, Err(error))
            }
        };
        self.accepted += part.count();
        if let Some(parts) = self.parts.as_mut().filter(|_| part.count() > 0) {
            parts.push(part);
        }
        result
    }
}
