//! Requests on their way to a socket.

use crate::lockfree::sealed::Sealed;

/// The bytes of one or more requests: our own text, with batches of the slab gathered in between.
///
/// A frame keeps its batches' pages from being freed or rewritten. A driver must therefore hold
/// it for as long as the kernel may read any slice of it.
#[derive(Debug, Default)]
pub struct Frame {
    pub(crate) text: Vec<u8>,
    /// Each batch, with the length of the text that goes before it.
    batches: Vec<(usize, Sealed)>,
    batches_len: usize,
    /// The first segment not wholly sent. Even ones are text and odd ones are batches.
    segment: usize,
    sent_of_segment: usize,
    sent: usize,
}

impl Frame {
    /// The slices still to be sent, in order. None is empty.
    pub fn unsent(&self) -> impl Iterator<Item = &[u8]> {
        let first = self.segment(self.segment).map(|bytes| &bytes[self.sent_of_segment..]);
        let rest = (self.segment + 1..).map_while(|index| self.segment(index));
        first.into_iter().chain(rest).filter(|bytes| !bytes.is_empty())
    }

    /// Notes that the socket took `len` more bytes.
    pub fn advance(&mut self, len: usize) {
        self.sent += len;
        self.sent_of_segment += len;
        while let Some(len) = self.segment(self.segment).map(<[u8]>::len)
            && self.sent_of_segment >= len
        {
            self.sent_of_segment -= len;
            self.segment += 1;
        }
    }

    /// Whether the socket has taken all of it.
    pub fn is_sent(&self) -> bool {
        self.sent >= self.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.text.len() + self.batches_len
    }

    pub(crate) fn gather(&mut self, batch: Sealed) {
        self.batches_len += batch.len();
        self.batches.push((self.text.len(), batch));
    }

    /// Lets go of the batches, and keeps the memory for the next requests.
    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.batches.clear();
        (self.batches_len, self.segment, self.sent_of_segment, self.sent) = (0, 0, 0, 0);
    }

    fn segment(&self, index: usize) -> Option<&[u8]> {
        let batch = index / 2;
        if index % 2 == 1 {
            return self.batches.get(batch).map(|(_, batch)| batch.bytes());
        }
        let start = if batch == 0 { 0 } else { self.batches.get(batch - 1)?.0 };
        let end = self.batches.get(batch).map_or(self.text.len(), |(end, _)| *end);
        Some(&self.text[start..end])
    }
}
