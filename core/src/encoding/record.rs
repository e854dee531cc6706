//! The general encoder, which writes any record into a batch.
//!
//! A record starts with a *prefix*: its length, an attribute byte, a timestamp delta and an offset
//! delta. The prefix depends on the record's place in the batch. The *body* follows, with the key,
//! value and headers, and is the same in any place.

use crate::protocol::batch::HEADER_LEN;
use crate::protocol::record::WITHDRAWN;
use crate::protocol::varint::{self, NULL, doubled, zigzag};
use crate::types::record::{AnyRecord, Headers, Value};

/// A record that is ready to be written into a batch.
pub(crate) trait Entry {
    /// The record's prefix, which depends on where in a batch it goes.
    type Place: Copy;

    /// Whether an append tries again when it loses the race to reserve. If so, `find_place` must
    /// always find a place. An append with no retry loop needs fewer registers.
    const RETRIES: bool;

    fn record(&self) -> &AnyRecord<'_>;

    fn timestamp(&self) -> i64;

    /// Its place and size as record number `index` of a batch that began at `base_timestamp`, or
    /// `None` if this encoder cannot write it there.
    fn find_place(&self, index: u16, base_timestamp: i64) -> Option<(Self::Place, usize)>;

    /// Fills `out`, whose length is the size from `find_place`.
    /// Returns `false` if the record was withdrawn.
    fn write_at(&self, place: Self::Place, out: &mut [u8]) -> bool;

    /// Whether `write_at` leaves the value to be written, and the record to be committed, by a claim.
    #[inline(always)]
    fn is_claim(&self) -> bool {
        let record = self.record();
        matches!(record.value, Value::InPlace(_)) && record.writer.claimant().is_some()
    }
}

/// A record with its timestamp chosen and its body measured, ready to be placed in any batch.
#[derive(Debug)]
pub struct Measured<'r> {
    pub(crate) record: &'r AnyRecord<'r>,
    pub(crate) timestamp: i64,
    pub(crate) body_len: usize,
}

impl<'r> Measured<'r> {
    /// Measures `record`. The timestamp must not be negative.
    #[inline(always)]
    pub fn new(record: &'r AnyRecord<'r>, timestamp: i64) -> Self {
        let headers_len = if record.headers.is_empty() { 1 } else { headers_len(&record.headers) };
        let body_len = field_len(record.key) + sized_field_len(record.value_len()) + headers_len;
        Self { record, timestamp, body_len }
    }

    /// Its place as record number `index` of a batch that began at `base_timestamp`.
    #[inline(always)]
    pub fn place(&self, index: u32, base_timestamp: i64) -> Place {
        Place::new(index, self.timestamp.wrapping_sub(base_timestamp), self.body_len)
    }

    /// The length of a batch that holds only this record.
    #[inline]
    pub(crate) fn lone_batch_len(&self) -> usize {
        HEADER_LEN + self.place(0, self.timestamp).size()
    }

    /// Fills `out`, which must be [`Place::size`] bytes long. Returns `false` if the record's
    /// writer withdrew it, which leaves it well formed and marked as withdrawn.
    #[inline(always)]
    pub fn write(&self, place: Place, out: &mut [u8]) -> bool {
        let record = self.record;
        let rest = put_field(place.write_prefix(out), record.key);
        let (rest, kept) = match record.value {
            Value::Bytes(bytes) => (put_field(rest, Some(bytes)), true),
            _ => self.put_other_value(rest),
        };
        match rest {
            [no_headers] => *no_headers = 0,
            _ => put_headers(rest, &record.headers),
        }
        if !kept {
            out[varint::len(doubled(place.declared_len))] = WITHDRAWN;
        }
        kept
    }

    /// Writes a value that is not one slice. Returns the rest of `out`, and whether the record is kept.
    #[inline(never)]
    fn put_other_value<'o>(&self, out: &'o mut [u8]) -> (&'o mut [u8], bool) {
        let Some(len) = self.record.value_len() else { return (put_field(out, None), true) };
        let (value, rest) = varint::put(out, doubled(len)).split_at_mut(len);
        let Value::Pieces(pieces) = self.record.value else {
            return (rest, self.record.writer.fill(value));
        };
        pieces.iter().fold(value, |value, piece| put_bytes(value, piece));
        (rest, true)
    }
}

impl Entry for Measured<'_> {
    type Place = Place;

    const RETRIES: bool = true;

    #[inline(always)]
    fn record(&self) -> &AnyRecord<'_> {
        self.record
    }

    #[inline(always)]
    fn timestamp(&self) -> i64 {
        self.timestamp
    }

    #[inline(always)]
    fn find_place(&self, index: u16, base_timestamp: i64) -> Option<(Place, usize)> {
        let place = self.place(index.into(), base_timestamp);
        Some((place, place.size()))
    }

    #[inline(always)]
    fn write_at(&self, place: Place, out: &mut [u8]) -> bool {
        self.write(place, out)
    }
}

/// The part of a record that depends on where in a batch it goes.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// The offset delta and the timestamp delta are stored zigzag-encoded.
    index: u64,
    timestamp_delta: u64,
    /// The value of the length field, which counts all that follows it.
    declared_len: usize,
}

impl Place {
    #[inline(always)]
    pub(crate) fn new(index: u32, timestamp_delta: i64, body_len: usize) -> Self {
        Self::with_offset_delta(index.into(), timestamp_delta, body_len)
    }

    #[inline(always)]
    pub(super) fn with_offset_delta(delta: u64, timestamp_delta: i64, body_len: usize) -> Self {
        let (index, timestamp_delta) = (delta << 1, zigzag(timestamp_delta));
        let declared_len = 1 + varint::len(timestamp_delta) + varint::len(index) + body_len;
        Self { index, timestamp_delta, declared_len }
    }

    /// The whole record's size in this place.
    #[inline(always)]
    pub fn size(self) -> usize {
        varint::len(doubled(self.declared_len)) + self.declared_len
    }

    /// Writes all that precedes the body, and returns the rest of `out`.
    #[inline(always)]
    pub(crate) fn write_prefix(self, out: &mut [u8]) -> &mut [u8] {
        const ATTRIBUTES: u64 = 0;
        let out = varint::put(varint::put(out, doubled(self.declared_len)), ATTRIBUTES);
        varint::put(varint::put(out, self.timestamp_delta), self.index)
    }
}

#[inline(always)]
fn field_len(field: Option<&[u8]>) -> usize {
    sized_field_len(field.map(<[u8]>::len))
}

#[inline(always)]
fn sized_field_len(len: Option<usize>) -> usize {
    len.map_or(1, |len| varint::len(doubled(len)) + len)
}

#[inline(never)]
pub(super) fn headers_len(headers: &Headers<'_>) -> usize {
    let mut len = varint::len(doubled(headers.len()));
    for header in headers.iter() {
        len += field_len(Some(header.key.as_bytes())) + field_len(header.value);
    }
    len
}

/// This has a plain loop, since the compiler does not always inline a `fold`.
#[inline(never)]
fn put_headers(out: &mut [u8], headers: &Headers<'_>) {
    let mut rest = varint::put(out, doubled(headers.len()));
    for header in headers.iter() {
        rest = put_field(put_field(rest, Some(header.key.as_bytes())), header.value);
    }
    debug_assert!(rest.is_empty());
}

#[inline(always)]
fn put_field<'o>(out: &'o mut [u8], field: Option<&[u8]>) -> &'o mut [u8] {
    match field {
        Some(bytes) => put_bytes(varint::put(out, doubled(bytes.len())), bytes),
        None => varint::put(out, NULL),
    }
}

#[inline(always)]
fn put_bytes<'o>(out: &'o mut [u8], bytes: &[u8]) -> &'o mut [u8] {
    let (own, rest) = out.split_at_mut(bytes.len());
    own.copy_from_slice(bytes);
    rest
}
