//! A batch that one thread writes with plain stores. All of its records have one timestamp.

use std::time::UNIX_EPOCH;

use kuring_bench_job::{CONTENT_TYPE, Outgoing, TRACEPARENT};
use kuring_core::protocol::batch::{Contents, HEADER_LEN};

/// As kuring's grow to: just under a broker's default `message.max.bytes`.
const LEN_MAX: usize = 1 << 20;
/// The records of every row are shorter.
const RECORD_LEN_MAX: usize = 2048;

pub(super) struct Batch {
    bytes: Vec<u8>,
    len: usize,
    count: u32,
    timestamp: i64,
}

impl Batch {
    pub(super) fn new() -> Self {
        let mut batch = Self { bytes: vec![0; LEN_MAX], len: 0, count: 0, timestamp: 0 };
        batch.clear();
        batch
    }

    pub(super) fn clear(&mut self) {
        let timestamp = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        (self.len, self.count, self.timestamp) = (HEADER_LEN, 0, timestamp);
    }

    pub(super) fn is_full(&self) -> bool {
        self.len + RECORD_LEN_MAX > LEN_MAX
    }

    pub(super) fn contents(&self) -> Contents {
        Contents {
            count: self.count,
            base_timestamp: self.timestamp,
            max_timestamp: self.timestamp,
        }
    }

    /// The room for the header, and the records.
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }

    #[inline(always)]
    pub(super) fn push(&mut self, &Outgoing { key, value, trace, .. }: &Outgoing) {
        let headers = trace.map(|trace| [(TRACEPARENT, trace), CONTENT_TYPE]);
        let field_len = |bytes: &[u8]| varint_len(bytes.len()) + bytes.len();
        let header_len =
            |(name, value): (&str, &[u8])| field_len(name.as_bytes()) + field_len(value);
        let headers_len =
            1 + headers.map_or(0, |[first, second]| header_len(first) + header_len(second));
        let index = self.count as usize;
        let len = 2 + varint_len(index) + key.map_or(1, field_len) + field_len(value) + headers_len;

        let out = put_varint(&mut self.bytes[self.len..], len);
        // The attributes and the timestamp's delta.
        let out = put_varint(put_varint(put_varint(out, 0), 0), index);
        let out = match key {
            Some(key) => put_field(out, key),
            None => put(out, &[1]),
        };
        let mut out = put_varint(put_field(out, value), headers.map_or(0, |headers| headers.len()));
        for (name, value) in headers.iter().flatten() {
            out = put_field(put_field(out, name.as_bytes()), value);
        }
        (self.len, self.count) = (self.len + varint_len(len) + len, self.count + 1);
    }
}

/// Of a number below 2^20, which is stored doubled.
#[inline(always)]
fn varint_len(number: usize) -> usize {
    1 + usize::from(number >= 1 << 6) + usize::from(number >= 1 << 13)
}

#[inline(always)]
fn put_varint(out: &mut [u8], number: usize) -> &mut [u8] {
    let [low, middle, high] = [number << 1, number >> 6, number >> 13].map(|group| group as u8);
    match varint_len(number) {
        1 => put(out, &[low]),
        2 => put(out, &[low | 0x80, middle]),
        _ => put(out, &[low | 0x80, middle | 0x80, high]),
    }
}

#[inline(always)]
fn put_field<'a>(out: &'a mut [u8], bytes: &[u8]) -> &'a mut [u8] {
    put(put_varint(out, bytes.len()), bytes)
}

#[inline(always)]
fn put<'a>(out: &'a mut [u8], bytes: &[u8]) -> &'a mut [u8] {
    let (own, rest) = out.split_at_mut(bytes.len());
    own.copy_from_slice(bytes);
    rest
}
