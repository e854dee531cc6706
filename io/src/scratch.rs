//! The buffers that each thread reuses for serializing and intercepting records.
//!
//! A send takes them away from its thread, and gives them to the thread on which it ends. So a
//! serializer that sends, and a task that runs while another waits for room, get their own.

use std::cell::RefCell;
use std::mem;
use std::ops::Range;
use std::thread::LocalKey;

use kuring_core::types::record::{Header, Record};

/// What one buffer may keep between sends. It holds any record that the defaults allow.
const KEPT_BYTES_MAX: usize = 1 << 20;
const KEPT_HEADERS_MAX: usize = 1024;
/// How many buffers of each kind a thread keeps. A typed send with the producer's interceptors has
/// two of most kinds in use at once, and an interceptor may add spares for a key and a value.
const KEPT_BUFFERS_MAX: usize = 3;

type Pool<T> = RefCell<Vec<T>>;

thread_local! {
    static BUFFERS: Pool<Buffers> = const { RefCell::new(Vec::new()) };
    static SPARES: Pool<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static HEADER_SLICES: Pool<Vec<Header<'static>>> = const { RefCell::new(Vec::new()) };
}

fn take_from<T: Default>(pool: &'static LocalKey<Pool<T>>) -> T {
    // A record may be sent while its thread's locals are being destroyed.
    pool.try_with(|pool| pool.borrow_mut().pop()).ok().flatten().unwrap_or_default()
}

fn return_to<T>(pool: &'static LocalKey<Pool<T>>, buffer: T) {
    let _ = pool.try_with(|pool| {
        let mut pool = pool.borrow_mut();
        if pool.len() < KEPT_BUFFERS_MAX {
            pool.push(buffer);
        }
    });
}

#[derive(Default)]
pub(crate) struct Buffers {
    pub(crate) key: Vec<u8>,
    pub(crate) value: Vec<u8>,
    pub(crate) headers: HeaderBuffer,
}

/// The thread's buffers, empty, until this is dropped.
pub(crate) struct Scratch(pub(crate) Buffers);

impl Scratch {
    pub(crate) fn take() -> Self {
        Self(take_from(&BUFFERS))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let Buffers { key, value, headers } = &mut self.0;
        for bytes in [key, value, &mut headers.values] {
            bytes.clear();
            bytes.shrink_to(KEPT_BYTES_MAX);
        }
        headers.keys.clear();
        headers.keys.shrink_to(KEPT_BYTES_MAX);
        headers.spans.clear();
        headers.spans.shrink_to(KEPT_HEADERS_MAX);
        return_to(&BUFFERS, mem::take(&mut self.0));
    }
}

/// One more of the thread's buffers, empty, until this is dropped.
pub(crate) struct Spare(pub(crate) Vec<u8>);

impl Spare {
    pub(crate) fn take() -> Self {
        Self(take_from(&SPARES))
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.0.clear();
        self.0.shrink_to(KEPT_BYTES_MAX);
        return_to(&SPARES, mem::take(&mut self.0));
    }
}

/// A record's bytes, in the thread's buffers.
pub(crate) struct Serialized {
    pub(crate) scratch: Scratch,
    pub(crate) has_key: bool,
    pub(crate) has_value: bool,
    pub(crate) timestamp: Option<i64>,
    pub(crate) partition: Option<i32>,
    pub(crate) token: Option<u64>,
}

impl Serialized {
    pub(crate) fn headers(&self) -> HeaderSlice<'_> {
        self.scratch.0.headers.to_slice()
    }

    pub(crate) fn record<'a>(&'a self, headers: &'a HeaderSlice<'_>) -> Record<'a> {
        let Buffers { key, value, .. } = &self.scratch.0;
        let mut record = if self.has_value { Record::new(value) } else { Record::tombstone() };
        if self.has_key {
            record = record.key(key);
        }
        if let Some(timestamp) = self.timestamp {
            record = record.timestamp(timestamp);
        }
        if let Some(partition) = self.partition {
            record = record.partition(partition);
        }
        if let Some(token) = self.token {
            record = record.token(token);
        }
        record.headers(&headers.0)
    }
}

/// Copies of a record's headers, since an interceptor's or a serializer's do not outlive its call.
#[derive(Default)]
pub(crate) struct HeaderBuffer {
    keys: String,
    values: Vec<u8>,
    spans: Vec<Span>,
}

struct Span {
    key: Range<usize>,
    value: Option<Range<usize>>,
}

impl HeaderBuffer {
    pub(crate) fn push(&mut self, header: Header<'_>) {
        let (key_start, value_start) = (self.keys.len(), self.values.len());
        self.keys.push_str(header.key());
        self.values.extend_from_slice(header.value().unwrap_or_default());
        self.spans.push(Span {
            key: key_start..self.keys.len(),
            value: header.value().map(|_| value_start..self.values.len()),
        });
    }

    pub(crate) fn remove(&mut self, key: &str) {
        self.spans.retain(|span| self.keys[span.key.clone()] != *key);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Header<'_>> {
        self.spans.iter().map(|span| {
            let key = &self.keys[span.key.clone()];
            span.value.clone().map_or(Header::null(key), |at| Header::new(key, &self.values[at]))
        })
    }

    pub(crate) fn to_slice(&self) -> HeaderSlice<'_> {
        if self.spans.is_empty() {
            return HeaderSlice(Vec::new());
        }
        let mut headers: Vec<Header<'_>> = take_from(&HEADER_SLICES);
        headers.extend(self.iter());
        HeaderSlice(headers)
    }
}

/// Headers in the form that a `Record` borrows, in memory that the thread reuses.
pub(crate) struct HeaderSlice<'a>(pub(crate) Vec<Header<'a>>);

impl Drop for HeaderSlice<'_> {
    fn drop(&mut self) {
        if (1..=KEPT_HEADERS_MAX).contains(&self.0.capacity()) {
            // Collecting a vector's own iterator reuses its memory. No item is kept, so the new
            // vector can have the `'static` lifetime.
            let emptied = mem::take(&mut self.0).into_iter().map_while(|_| None).collect();
            return_to(&HEADER_SLICES, emptied);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_record_leaves_the_thread_no_more_than_the_limit() {
        let huge = "x".repeat(8 * KEPT_BYTES_MAX);
        let mut scratch = Scratch::take();
        let Buffers { key, value, headers } = &mut scratch.0;
        key.extend_from_slice(huge.as_bytes());
        value.extend_from_slice(huge.as_bytes());
        headers.push(Header::new(&huge, &huge));
        (0..8 * KEPT_HEADERS_MAX).for_each(|_| headers.push(Header::null("")));
        drop(headers.to_slice());
        drop(scratch);

        let Buffers { key, value, headers } = &Scratch::take().0;
        let kept =
            [key.capacity(), value.capacity(), headers.keys.capacity(), headers.values.capacity()];
        assert_eq!(kept, [KEPT_BYTES_MAX; 4]);
        assert_eq!(headers.spans.capacity(), KEPT_HEADERS_MAX);
        assert_eq!(take_from(&HEADER_SLICES).capacity(), 0);
    }
}
