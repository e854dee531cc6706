//! A record that failed, read back from its batch.

use std::fmt;

use crate::protocol::record::{self, Stored};
use crate::protocol::varint;
use crate::types::record::{Header, Record};

/// A record that failed, whole, for a dead-letter topic or a log of your own.
///
/// `Record::from` turns it into a record with the same key, value, headers and timestamp.
///
/// ```
/// # use kuring_core::types::{error::Error, record::Record};
/// fn dead_letter<'a>(error: &'a Error, why: &'a str) -> Option<Record<'a>> {
///     Some(Record::from(error.failed_record()?).header("why", why))
/// }
/// ```
#[derive(Clone, Copy)]
pub struct FailedRecord<'a> {
    pub(crate) timestamp: i64,
    /// Key, value and headers, as on the wire.
    pub(crate) body: &'a [u8],
}

impl<'a> FailedRecord<'a> {
    /// The key, unless it is null.
    pub fn key(&self) -> Option<&'a [u8]> {
        take_field(&mut { self.body })
    }

    /// The value, unless it is null.
    pub fn value(&self) -> Option<&'a [u8]> {
        take_field(&mut self.after_fields(1))
    }

    /// The headers, in order.
    pub fn headers(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let mut rest = self.after_fields(2);
        let count = varint::take(&mut rest).unwrap_or(0);
        (0..count).map_while(move |_| {
            let key = str::from_utf8(take_field(&mut rest)?).ok()?;
            Some(Header { key, value: take_field(&mut rest) })
        })
    }

    /// The timestamp that it was sent with, in milliseconds since the Unix epoch.
    pub fn timestamp(&self) -> i64 {
        self.timestamp
    }

    pub(crate) fn new(stored: &Stored<'a>, base_timestamp: i64) -> Self {
        Self { timestamp: base_timestamp + stored.timestamp_delta, body: stored.body }
    }

    fn after_fields(&self, fields: usize) -> &'a [u8] {
        let mut rest = self.body;
        for _ in 0..fields {
            take_field(&mut rest);
        }
        rest
    }
}

impl<'a> From<FailedRecord<'a>> for Record<'a> {
    fn from(failed: FailedRecord<'a>) -> Self {
        let mut record = failed.value().map_or_else(Record::tombstone, Record::new);
        record.key = failed.key();
        failed.headers().for_each(|header| record.headers.push(header));
        record.timestamp(failed.timestamp)
    }
}

/// Shows sizes and not bytes, as `Record` does.
impl fmt::Debug for FailedRecord<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Record::from(*self).fmt(f)
    }
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::try_from(varint::take(bytes)?).ok()?;
    bytes.split_off(..len)
}

/// A copy of a batch's failed records on the heap, for each `Delivery` that outlives its pages.
#[derive(Debug)]
pub(crate) struct FailedBatch {
    records: Box<[u8]>,
    /// The index in the batch of each of those records, and where it starts in `records`.
    indices: Box<[u16]>,
    starts: Box<[u32]>,
    base_timestamp: i64,
}

impl FailedBatch {
    pub(crate) fn copy_of(
        mut batch: &[u8],
        base_timestamp: i64,
        has_failed: impl Fn(u32) -> bool,
    ) -> Self {
        let (mut records, mut indices, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        for (index, stored) in (0..=u16::MAX).zip(record::stored(batch)) {
            let bytes = batch.split_off(..stored.size).unwrap_or_default();
            if has_failed(index.into()) {
                indices.push(index);
                starts.push(records.len() as u32);
                records.extend_from_slice(bytes);
            }
        }
        Self {
            records: records.into(),
            indices: indices.into(),
            starts: starts.into(),
            base_timestamp,
        }
    }

    pub(crate) fn record(&self, index: u32) -> Option<FailedRecord<'_>> {
        let at = self.indices.binary_search(&index.try_into().ok()?).ok()?;
        let stored = record::stored(&self.records[self.starts[at] as usize..]).next()?;
        Some(FailedRecord::new(&stored, self.base_timestamp))
    }
}
