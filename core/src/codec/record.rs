//! One record inside a batch.
//!
//! A record is a length, an attribute byte, a timestamp delta and an offset delta, which all
//! depend on its place in the batch, and then a *body* of key, value and headers, which does not.

use super::batch::HEADER_LEN;
use super::varint;
use crate::record::{AnyRecord, Value};

/// Kafka leaves a record's attribute byte zero. Ours marks one that must never be sent.
const WITHDRAWN: u8 = 0xff;

/// A record with its timestamp settled and its body measured, ready to be placed in any batch.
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
        let count = record.headers.len();
        let mut body_len =
            field_len(record.key) + sized_field_len(record.value_len()) + varint::len(count as i64);
        if count > 0 {
            for header in record.headers.iter() {
                body_len += field_len(Some(header.key.as_bytes())) + field_len(header.value);
            }
        }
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
    /// writer withdrew it, which leaves it well formed and marked.
    #[inline(always)]
    pub fn write(&self, place: Place, out: &mut [u8]) -> bool {
        let record = self.record;
        let mut at = place.write_prefix(out);
        at = put_field(out, at, record.key);
        let kept;
        (at, kept) = match record.value {
            Value::Bytes(bytes) => (put_field(out, at, Some(bytes)), true),
            _ => self.put_other_value(place, out, at),
        };
        let count = record.headers.len();
        at = varint::put(out, at, count as i64);
        if count > 0 {
            for header in record.headers.iter() {
                at = put_field(out, at, Some(header.key.as_bytes()));
                at = put_field(out, at, header.value);
            }
        }
        debug_assert_eq!(at, out.len());
        kept
    }

    fn put_other_value(&self, place: Place, out: &mut [u8], at: usize) -> (usize, bool) {
        let Some(len) = self.record.value_len() else { return (put_field(out, at, None), true) };
        let at = varint::put(out, at, len as i64);
        let mut value = &mut out[at..at + len];
        if let Value::Pieces(pieces) = self.record.value {
            for piece in pieces {
                let target;
                (target, value) = value.split_at_mut(piece.len());
                target.copy_from_slice(piece);
            }
        } else if !self.record.writer.fill(value) {
            out[varint::len(place.declared_len as i64)] = WITHDRAWN;
            return (at + len, false);
        }
        (at + len, true)
    }
}

/// The part of a record that depends on where in a batch it goes.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    index: u32,
    timestamp_delta: i64,
    declared_len: usize,
}

impl Place {
    #[inline(always)]
    pub(crate) fn new(index: u32, timestamp_delta: i64, body_len: usize) -> Self {
        let declared_len = 1 + varint::len(timestamp_delta) + varint::len(index.into()) + body_len;
        Self { index, timestamp_delta, declared_len }
    }

    /// The whole record's size in this place.
    #[inline(always)]
    pub fn size(self) -> usize {
        varint::len(self.declared_len as i64) + self.declared_len
    }

    /// Writes all that precedes the body, and returns where the body starts.
    #[inline(always)]
    pub(crate) fn write_prefix(self, out: &mut [u8]) -> usize {
        let at = varint::put(out, 0, self.declared_len as i64);
        out[at] = 0;
        let at = varint::put(out, at + 1, self.timestamp_delta);
        varint::put(out, at, self.index.into())
    }
}

/// A record read back from a batch of our own making.
#[derive(Debug)]
pub struct Stored<'a> {
    pub(crate) size: usize,
    pub(crate) withdrawn: bool,
    pub(crate) timestamp_delta: i64,
    pub(crate) body: &'a [u8],
}

/// Walks the records in `bytes`, which holds whole records and no batch header.
pub fn stored(mut bytes: &[u8]) -> impl Iterator<Item = Stored<'_>> {
    std::iter::from_fn(move || {
        let before = bytes.len();
        let declared_len = usize::try_from(varint::take(&mut bytes)?).ok()?;
        let mut body = bytes.split_off(..declared_len)?;
        let withdrawn = *body.split_off_first()? == WITHDRAWN;
        let timestamp_delta = varint::take(&mut body)?;
        varint::take(&mut body)?;
        Some(Stored { size: before - bytes.len(), withdrawn, timestamp_delta, body })
    })
}

#[inline(always)]
fn field_len(field: Option<&[u8]>) -> usize {
    sized_field_len(field.map(<[u8]>::len))
}

#[inline(always)]
fn sized_field_len(len: Option<usize>) -> usize {
    len.map_or(1, |len| varint::len(len as i64) + len)
}

#[inline(always)]
fn put_field(out: &mut [u8], at: usize, field: Option<&[u8]>) -> usize {
    let Some(bytes) = field else { return varint::put(out, at, -1) };
    let at = varint::put(out, at, bytes.len() as i64);
    out[at..][..bytes.len()].copy_from_slice(bytes);
    at + bytes.len()
}
