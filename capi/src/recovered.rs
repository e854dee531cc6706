//! What a producer found in the file at `buffer.path`.

use std::ffi::c_void;
use std::ptr;

use kuring::{Producer, Recovered};

use crate::outcome::{Lender, kuring_visitor};
use crate::pointers::{borrow, put};
use crate::producer::{AnyProducer, kuring_producer};
use crate::status::{Problem, guard, kuring_status};

/// What a producer found in the file at buffer.path. Later versions may add fields at the end.
///
/// The outcomes of these records come out of kuring_poll, with the tokens that an earlier process
/// gave them. If your tokens are pointers or indexes, set buffer.report.recovered=false.
#[repr(C)]
#[derive(Debug)]
#[non_exhaustive]
pub struct kuring_recovered {
    /// How many records of earlier producers it held. They go before anything newer.
    pub records: u64,
    /// How many of those may be in the log already. The broker writes them once.
    pub in_doubt: u64,
    /// How many of those fail at once, and are not sent.
    pub failed: u64,
    /// How many more a crash of the host is known to have damaged. They get no outcome.
    pub lost: u64,
    /// The token of the last record with one that was ever accepted, even if it is written by now.
    pub last_token: u64,
    /// False if there was no such record, and after a crash of the host.
    pub has_last_token: bool,
    /// The host crashed while the file was open, so none of its records is sent.
    pub host_crashed: bool,
}

impl kuring_recovered {
    pub(crate) fn of(producer: &Producer) -> Option<Self> {
        producer.recovered().map(|found| Self {
            records: found.records(),
            in_doubt: found.in_doubt(),
            failed: found.failed(),
            lost: found.lost(),
            last_token: found.last_token().unwrap_or(0),
            has_last_token: found.last_token().is_some(),
            host_crashed: found.host_crashed(),
        })
    }
}

/// What the producer found, which is good until it is freed. It is NULL without buffer.path, and
/// for a NULL producer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_producer_recovered(
    producer: *const kuring_producer,
) -> *const kuring_recovered {
    // SAFETY: the contract.
    let found = unsafe { producer.as_ref() }.and_then(|producer| producer.1.as_ref());
    found.map_or(ptr::null(), ptr::from_ref)
}

/// Puts in `token` the last one that earlier producers accepted among those whose top byte is
/// `writer`. It returns false if there is none, or a pointer is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_last_token_of(
    producer: *const kuring_producer,
    writer: u8,
    token: *mut u64,
) -> bool {
    // SAFETY: the contract.
    let found = unsafe { producer.as_ref() }.and_then(recovered).filter(|_| !token.is_null());
    let Some(last) = found.and_then(|found| found.last_token_of(writer)) else { return false };
    // SAFETY: the contract, and it is not null.
    unsafe { token.write(last) };
    true
}

/// Calls `visit` for each recovered record that has failed so far and that kuring_poll does not
/// give, as when it has no token, and puts their number in `count` unless that is NULL. Each then
/// leaves the file. Call it after kuring_flush and before kuring_close: those that are not taken
/// stay for the next producer. Without buffer.path it finds nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kuring_take_failures(
    producer: *const kuring_producer,
    visit: kuring_visitor,
    context: *mut c_void,
    count: *mut usize,
) -> kuring_status {
    let mut visited = 0;
    let status = guard(|| {
        let visit = visit.ok_or(Problem::NO_VISITOR)?;
        // SAFETY: the contract.
        let Some(found) = recovered(unsafe { borrow(producer) }?) else { return Ok(()) };
        let mut lender = Lender::new();
        visited = found.take_failures(|token, outcome| {
            // SAFETY: the caller gave a function of this type, and the context that it expects.
            lender.lend(token, outcome, |outcome| unsafe { visit(context, outcome) });
        });
        Ok(())
    });
    // SAFETY: the contract.
    unsafe { put(count, visited) };
    status
}

fn recovered(producer: &kuring_producer) -> Option<Recovered<'_>> {
    match &producer.0 {
        AnyProducer::Plain(producer, _) => producer.recovered(),
        AnyProducer::Transactional(_) => None,
    }
}
