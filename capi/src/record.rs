//! A record as C gives it.

use std::ffi::{c_char, c_void};

use kuring::{Header, Record};

use crate::pointers::{borrow, slice, text};
use crate::status::Problem;

/// The record goes to its `partition`, whatever its key.
pub const KURING_HAS_PARTITION: u32 = 1;
/// The record has its `timestamp`, and not the time of the send.
pub const KURING_HAS_TIMESTAMP: u32 = 2;
/// The record's outcome comes out of kuring_poll, with its `token`.
pub const KURING_HAS_TOKEN: u32 = 4;

const HEADERS_ON_STACK: usize = 16;

/// A send copies all of it. Start from zeros. A NULL key or value is null, which is not empty.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct kuring_record {
    /// Any of the KURING_HAS_ flags, joined by |.
    pub flags: u32,
    /// Numbered from 0.
    pub partition: i32,
    /// In milliseconds since the Unix epoch.
    pub timestamp: i64,
    /// Any number.
    pub token: u64,
    /// It chooses the partition as in the Java client.
    pub key: *const c_void,
    /// In bytes.
    pub key_len: usize,
    /// NULL makes a tombstone.
    pub value: *const c_void,
    /// In bytes.
    pub value_len: usize,
    /// They keep their order, and a key may repeat.
    pub headers: *const kuring_header,
    /// With more than 16, a send allocates.
    pub header_count: usize,
}

/// One header of a record.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct kuring_header {
    /// Text.
    pub key: *const c_char,
    /// NULL is null.
    pub value: *const c_void,
    /// In bytes.
    pub value_len: usize,
}

/// Calls `send` with the record. It needs the crate's contract to hold.
#[inline]
pub(crate) unsafe fn with_record(
    record: *const kuring_record,
    send: impl FnOnce(Record<'_>) -> Result<(), Problem>,
) -> Result<(), Problem> {
    // SAFETY: the contract.
    let (given, key, value, headers) = unsafe {
        let given = borrow(record)?;
        let key = slice(given.key.cast::<u8>(), given.key_len)?;
        let value = slice(given.value.cast::<u8>(), given.value_len)?;
        (given, key, value, slice(given.headers, given.header_count)?.unwrap_or_default())
    };
    if given.flags & !(KURING_HAS_PARTITION | KURING_HAS_TIMESTAMP | KURING_HAS_TOKEN) != 0 {
        return Err(Problem::Misuse("the record has unknown flags; start from zeros"));
    }
    let (mut on_stack, mut on_heap);
    let converted: &mut [Header<'_>] = match headers.len() {
        0 => &mut [],
        len @ ..=HEADERS_ON_STACK => {
            on_stack = [Header::null(""); HEADERS_ON_STACK];
            &mut on_stack[..len]
        }
        len => {
            on_heap = vec![Header::null(""); len];
            &mut on_heap
        }
    };
    for (to, from) in converted.iter_mut().zip(headers) {
        // SAFETY: the contract.
        let (key, value) =
            unsafe { (text(from.key)?, slice(from.value.cast::<u8>(), from.value_len)?) };
        *to = value.map_or(Header::null(key), |value| Header::new(key, value));
    }

    let mut record = value.map_or_else(Record::tombstone, Record::new).headers(converted);
    if let Some(key) = key {
        record = record.key(key);
    }
    if given.flags & KURING_HAS_PARTITION != 0 {
        record = record.partition(given.partition);
    }
    if given.flags & KURING_HAS_TIMESTAMP != 0 {
        record = record.timestamp(given.timestamp);
    }
    if given.flags & KURING_HAS_TOKEN != 0 {
        record = record.token(given.token);
    }
    send(record)
}
