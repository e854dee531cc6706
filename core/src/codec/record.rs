//! One record inside a batch.
//!
//! A record is a length, an attribute byte, a timestamp delta and an offset delta, which all
//! depend on its place in the batch, and then a *body* of key, value and headers, which does not.

use super::batch::HEADER_LEN;
use super::varint;
use crate::record::Record;

/// A record with its timestamp settled and its body measured, ready to be placed in any batch.
#[derive(Debug)]
pub struct Measured<'r> {
    pub(crate) record: &'r Record<'r>,
    pub(crate) timestamp: i64,
    pub(crate) body_len: usize,
}

impl<'r> Measured<'r> {
    /// Measures `record`. The timestamp must not be negative.
    #[inline(always)]
    pub fn new(record: &'r Record<'r>, timestamp: i64) -> Self {
        let count = record.headers.len();
        let mut body_len =
            field_len(record.key) + field_len(record.value) + varint::len(count as i64);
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

    /// Fills `out`, which must be [`Place::size`] bytes long.
    #[inline(always)]
    pub fn write(&self, place: Place, out: &mut [u8]) {
        let record = self.record;
        let mut at = place.write_prefix(out);
        at = put_field(out, at, record.key);
        at = put_field(out, at, record.value);
        let count = record.headers.len();
        at = varint::put(out, at, count as i64);
        if count > 0 {
            for header in record.headers.iter() {
                at = put_field(out, at, Some(header.key.as_bytes()));
                at = put_field(out, at, header.value);
            }
        }
        debug_assert_eq!(at, out.len());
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
pub(crate) struct Stored<'a> {
    pub(crate) size: usize,
    pub(crate) timestamp_delta: i64,
    pub(crate) body: &'a [u8],
}

/// Walks the records in `bytes`, which holds whole records and no batch header.
pub(crate) fn stored(mut bytes: &[u8]) -> impl Iterator<Item = Stored<'_>> {
    std::iter::from_fn(move || {
        let before = bytes.len();
        let declared_len = usize::try_from(varint::take(&mut bytes)?).ok()?;
        let mut body = bytes.split_off(..declared_len)?.get(1..)?;
        let timestamp_delta = varint::take(&mut body)?;
        varint::take(&mut body)?;
        Some(Stored { size: before - bytes.len(), timestamp_delta, body })
    })
}

#[inline(always)]
fn field_len(field: Option<&[u8]>) -> usize {
    field.map_or(1, |bytes| varint::len(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
fn put_field(out: &mut [u8], at: usize, field: Option<&[u8]>) -> usize {
    let Some(bytes) = field else { return varint::put(out, at, -1) };
    let at = varint::put(out, at, bytes.len() as i64);
    out[at..][..bytes.len()].copy_from_slice(bytes);
    at + bytes.len()
}
