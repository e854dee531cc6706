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
/// The record's `value` points to `value_len` kuring_pieces, which make up the value one after
/// another. With more than 16, a send allocates.
pub const KURING_HAS_PIECES: u32 = 8;

const FLAGS: u32 =
    KURING_HAS_PARTITION | KURING_HAS_TIMESTAMP | KURING_HAS_TOKEN | KURING_HAS_PIECES;

/// How many headers, and how many pieces, are converted without allocating.
const ON_STACK: usize = 16;
/// How many headers a `Record` holds without allocating.
const HEADERS_IN_A_RECORD: usize = 4;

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
    /// In bytes, or with KURING_HAS_PIECES in pieces.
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

/// One piece of a value, for KURING_HAS_PIECES.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct kuring_piece {
    /// It may be NULL if `len` is 0.
    pub data: *const c_void,
    /// In bytes.
    pub len: usize,
}

/// Calls `send` with the record. It needs the crate's contract to hold.
#[inline]
pub(crate) unsafe fn with_record<T>(
    record: *const kuring_record,
    send: impl FnOnce(Record<'_>) -> Result<T, Problem>,
) -> Result<T, Problem> {
    // SAFETY: the contract.
    let (given, key, given_headers) = unsafe {
        let given = borrow(record)?;
        let key = slice(given.key.cast::<u8>(), given.key_len)?;
        (given, key, slice(given.headers, given.header_count)?.unwrap_or_default())
    };
    if given.flags & !FLAGS != 0 {
        return Err(Problem::Misuse("the record has unknown flags; start from zeros"));
    }

    let mut piece_room = Room::Unused;
    let record = if given.flags & KURING_HAS_PIECES == 0 {
        // SAFETY: the contract.
        let value = unsafe { slice(given.value.cast::<u8>(), given.value_len) }?;
        value.map_or_else(Record::tombstone, Record::new)
    } else {
        // SAFETY: the contract, and the flag says what `value` points to.
        let given_pieces = unsafe { slice(given.value.cast::<kuring_piece>(), given.value_len) }?;
        let given_pieces = given_pieces.unwrap_or_default();
        let pieces = piece_room.take(given_pieces.len(), &[][..]);
        for (to, from) in pieces.iter_mut().zip(given_pieces) {
            // SAFETY: the contract.
            *to = unsafe { slice(from.data.cast::<u8>(), from.len) }?.unwrap_or_default();
        }
        Record::from_pieces(pieces)
    };

    let mut header_room = Room::Unused;
    let headers = header_room.take(given_headers.len(), Header::null(""));
    for (to, from) in headers.iter_mut().zip(given_headers) {
        // SAFETY: the contract.
        let (key, value) =
            unsafe { (text(from.key)?, slice(from.value.cast::<u8>(), from.value_len)?) };
        *to = value.map_or(Header::null(key), |value| Header::new(key, value));
    }
    send(with_fields(record.headers(headers), key, given))
}

/// The record, if it is valid and needs no room beside itself. It needs the crate's contract to hold.
#[inline]
pub(crate) unsafe fn self_contained(given: &kuring_record) -> Option<Record<'_>> {
    if given.flags & !(FLAGS ^ KURING_HAS_PIECES) != 0 || given.header_count > HEADERS_IN_A_RECORD {
        return None;
    }
    // SAFETY: the contract.
    unsafe {
        let value = slice(given.value.cast::<u8>(), given.value_len).ok()?;
        let mut record = value.map_or_else(Record::tombstone, Record::new);
        for header in slice(given.headers, given.header_count).ok()?.unwrap_or_default() {
            let key = text(header.key).ok()?;
            record = match slice(header.value.cast::<u8>(), header.value_len).ok()? {
                Some(value) => record.header(key, value),
                None => record.null_header(key),
            };
        }
        Some(with_fields(record, slice(given.key.cast::<u8>(), given.key_len).ok()?, given))
    }
}

#[inline(always)]
fn with_fields<'a>(
    mut record: Record<'a>,
    key: Option<&'a [u8]>,
    given: &kuring_record,
) -> Record<'a> {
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
    record
}

/// Room for the Rust form of a C array. A record that needs none does not pay to fill it.
enum Room<T> {
    Unused,
    Stack([T; ON_STACK]),
    Heap(Vec<T>),
}

impl<T: Copy> Room<T> {
    #[inline]
    fn take(&mut self, len: usize, blank: T) -> &mut [T] {
        match len {
            0 => {}
            1..=ON_STACK => *self = Self::Stack([blank; ON_STACK]),
            _ => *self = Self::Heap(vec![blank; len]),
        }
        match self {
            Self::Unused => &mut [],
            Self::Stack(items) => &mut items[..len],
            Self::Heap(items) => items,
        }
    }
}
