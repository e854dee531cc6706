//! The buffers that each thread reuses for serializing.
//!
//! A send takes them away from its thread, and gives them to the thread on which it ends. So a
//! serializer that sends, and a task that runs while another waits for room, get their own.

use std::cell::Cell;
use std::mem;
use std::ops::Range;

use kuring_core::types::record::Header;

/// What one buffer may keep between sends. It holds any record that the defaults allow.
const KEPT_BYTES_MAX: usize = 1 << 20;
const KEPT_HEADERS_MAX: usize = 1024;

thread_local! {
    static BUFFERS: Cell<Option<Buffers>> = const { Cell::new(None) };
    static HEADER_SLICE: Cell<Vec<Header<'static>>> = const { Cell::new(Vec::new()) };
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
        // A record may be sent while its thread's locals are being destroyed.
        Self(BUFFERS.try_with(Cell::take).ok().flatten().unwrap_or_default())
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
        let _ = BUFFERS.try_with(|kept| kept.set(Some(mem::take(&mut self.0))));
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
        let mut headers: Vec<Header<'_>> = HEADER_SLICE.try_with(Cell::take).unwrap_or_default();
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
            let _ = HEADER_SLICE.try_with(|kept| kept.set(emptied));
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
        assert_eq!(HEADER_SLICE.take().capacity(), 0);
    }
}
