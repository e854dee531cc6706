//! Requests on their way to a socket.

use super::ConnectionId;
use crate::buffer::complete_batch::CompleteBatch;
use crate::protocol::writer::put_len;
use crate::repack::packer::{Order, Packer};

/// The bytes of one or more requests: our own text, with batches gathered in between.
///
/// A frame keeps its batches' pages from being freed or rewritten. A driver must therefore hold
/// it for as long as the kernel may read any slice of it.
#[derive(Debug, Default)]
pub struct Frame {
    pub(crate) text: Vec<u8>,
    /// Each batch, with the length of the text that goes before it.
    batches: Vec<(usize, Batch)>,
    /// A batch that is not packed yet counts with its uncompressed length.
    batches_len: usize,
    /// For each request, how much text and how many batches go before it.
    requests: Vec<(usize, usize)>,
    /// The batches to be packed elsewhere, by their indices, and whether their lengths are varints.
    orders: Vec<(usize, Order, bool)>,
    /// How many of those have been handed out and not come back.
    jobs_out: usize,
    /// The first segment not wholly sent. Even ones are text and odd ones are batches.
    segment: usize,
    sent_of_segment: usize,
    sent: usize,
}

#[derive(Debug)]
enum Batch {
    InSlab(CompleteBatch),
    /// With its length before it. It is empty until its job comes back.
    Packed(Vec<u8>),
}

/// One batch of a frame, to be compressed on another thread.
#[derive(Debug)]
pub struct Job {
    pub(super) connection: ConnectionId,
    pub(super) order: Order,
    index: usize,
    flexible: bool,
    /// The length of the batch, once it is packed.
    pub(super) len: usize,
    bytes: Vec<u8>,
}

impl Job {
    /// Does the work. The job then goes to [`Sender::handle_packed`](super::Sender::handle_packed).
    pub fn run(&mut self, packer: &mut Packer) {
        const PREFIX_LEN_MAX: usize = 5;
        let batch = packer.pack(&self.order.cut, self.order.stamp);
        self.len = batch.len();
        self.bytes.reserve_exact(PREFIX_LEN_MAX + batch.len());
        put_len(&mut self.bytes, batch.len(), self.flexible);
        self.bytes.extend_from_slice(batch);
    }
}

impl Frame {
    /// Empties it, and lends its buffer for bytes that are no request, such as TLS records.
    pub fn refill(&mut self) -> &mut Vec<u8> {
        self.clear();
        &mut self.text
    }

    /// The slices still to be sent, in order. None is empty.
    pub fn unsent(&self) -> impl Iterator<Item = &[u8]> {
        let first = self.segment(self.segment).map(|bytes| &bytes[self.sent_of_segment..]);
        let rest = (self.segment + 1..).map_while(|index| self.segment(index));
        first.into_iter().chain(rest).filter(|bytes| !bytes.is_empty())
    }

    /// Notes that the socket took `len` more bytes.
    pub fn advance(&mut self, len: usize) {
        let is_freed = |batch: &_| matches!(batch, (_, Batch::InSlab(batch)) if batch.is_freed());
        debug_assert!(!self.batches.iter().any(is_freed), "a send in flight held a freed page");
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

    /// Its bytes, sent and unsent.
    #[expect(clippy::len_without_is_empty, reason = "a driver is given no empty frame")]
    pub fn len(&self) -> usize {
        self.text.len() + self.batches_len
    }

    /// Leaves room for the request's size.
    pub(crate) fn begin_request(&mut self) {
        self.requests.push((self.text.len(), self.batches.len()));
        self.text.extend_from_slice(&[0; 4]);
    }

    pub(crate) fn gather(&mut self, batch: CompleteBatch) {
        self.batches_len += batch.len();
        self.batches.push((self.text.len(), Batch::InSlab(batch)));
    }

    pub(crate) fn defer(&mut self, order: Order, flexible: bool) {
        self.batches_len += order.cut.len();
        self.orders.push((self.batches.len(), order, flexible));
        self.batches.push((self.text.len(), Batch::Packed(Vec::new())));
    }

    pub(super) fn hand_out_jobs(&mut self, connection: ConnectionId) -> impl Iterator<Item = Job> {
        self.jobs_out += self.orders.len();
        self.orders.drain(..).map(move |(index, order, flexible)| Job {
            connection,
            order,
            index,
            flexible,
            len: 0,
            bytes: Vec::new(),
        })
    }

    pub(super) fn take_back(&mut self, job: Job) {
        self.jobs_out -= 1;
        self.batches_len = self.batches_len - job.order.cut.len() + job.bytes.len();
        self.batches[job.index].1 = Batch::Packed(job.bytes);
    }

    pub(super) fn awaits_jobs(&self) -> bool {
        self.jobs_out > 0
    }

    pub(super) fn request_count(&self) -> usize {
        self.requests.len()
    }

    /// Fills in the size of each request.
    pub(super) fn finish(&mut self) {
        let mut end = (self.text.len(), self.batches.len());
        for &start in self.requests.iter().rev() {
            let batches = self.batches[start.1..end.1].iter().map(|(_, batch)| batch.bytes().len());
            let size = (end.0 - start.0 - 4 + batches.sum::<usize>()) as u32;
            self.text[start.0..][..4].copy_from_slice(&size.to_be_bytes());
            end = start;
        }
    }

    /// Lets go of the batches, and keeps the memory for the next requests.
    pub(super) fn clear(&mut self) {
        self.text.clear();
        self.batches.clear();
        self.requests.clear();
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

impl Batch {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::InSlab(batch) => batch.bytes(),
            Self::Packed(bytes) => bytes,
        }
    }
}
