//! Requests on their way to a socket, and the compression jobs that some of them wait for.

use std::sync::Arc;

use super::ConnectionId;
use crate::accumulator::Topic;
use crate::buffer::complete_batch::CompleteBatch;
use crate::protocol::Api;
use crate::protocol::batch::BatchSequence;
use crate::protocol::writer::{Writer, put_len};
use crate::repack::packer::Packer;
use crate::repack::record_range::RecordRange;

/// The bytes of one or more requests: the fields that we wrote, which are called its *text*, with
/// batches gathered in between.
///
/// A frame keeps its batches' pages from being freed or rewritten. A driver must therefore hold
/// it for as long as the kernel may read any slice of it.
#[derive(Debug, Default)]
pub struct Frame {
    text: Vec<u8>,
    /// Each batch, with the length of the text that goes before it.
    batches: Vec<(usize, Batch)>,
    /// A batch that is not packed yet counts with its uncompressed length.
    batches_len: usize,
    /// For each request, how much text and how many batches go before it.
    requests: Vec<(usize, usize)>,
    /// The batches that compression threads are to pack.
    deferred: Vec<Deferred>,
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

#[derive(Debug)]
struct Deferred {
    /// Its place among the frame's batches.
    index: usize,
    range: RecordRange,
    sequence: BatchSequence,
    topic: Arc<Topic>,
    /// Its length is to be written as a varint.
    is_flexible: bool,
}

/// One batch of a frame, to be compressed on another thread.
///
/// A frame is sent only when all of its jobs are back, so the order on the wire needs no other rule.
#[derive(Debug)]
pub struct Job {
    connection: ConnectionId,
    batch: Deferred,
    packed_len: usize,
    bytes: Vec<u8>,
}

impl Job {
    /// Does the work. The job then goes back to the sender's `handle_packed`.
    pub fn run(&mut self, packer: &mut Packer) {
        const PREFIX_LEN_MAX: usize = 5;
        let batch = packer.pack(&self.batch.range, self.batch.sequence);
        self.packed_len = batch.len();
        self.bytes.reserve_exact(PREFIX_LEN_MAX + batch.len());
        put_len(&mut self.bytes, batch.len(), self.batch.is_flexible);
        self.bytes.extend_from_slice(batch);
    }

    pub(super) fn connection(&self) -> ConnectionId {
        self.connection
    }

    pub(super) fn topic(&self) -> &Topic {
        &self.batch.topic
    }

    pub(super) fn packed_len(&self) -> usize {
        self.packed_len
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

    /// Writes a request's header, after room for its size. The size is known only in `finish`.
    pub(super) fn begin_request(
        &mut self,
        api: Api,
        version: i16,
        correlation_id: i32,
        client_id: &str,
    ) {
        self.requests.push((self.text.len(), self.batches.len()));
        self.text.extend_from_slice(&[0; 4]);
        self.writer(api, version).header(correlation_id, client_id);
    }

    pub(super) fn writer(&mut self, api: Api, version: i16) -> Writer<'_> {
        Writer::new(&mut self.text, api, version)
    }

    pub(super) fn gather(&mut self, batch: CompleteBatch) {
        self.batches_len += batch.len();
        self.batches.push((self.text.len(), Batch::InSlab(batch)));
    }

    pub(super) fn defer(
        &mut self,
        range: RecordRange,
        sequence: BatchSequence,
        topic: Arc<Topic>,
        is_flexible: bool,
    ) {
        self.batches_len += range.len();
        self.deferred.push(Deferred {
            index: self.batches.len(),
            range,
            sequence,
            topic,
            is_flexible,
        });
        self.batches.push((self.text.len(), Batch::Packed(Vec::new())));
    }

    pub(super) fn hand_out_jobs(&mut self, connection: ConnectionId) -> impl Iterator<Item = Job> {
        self.jobs_out += self.deferred.len();
        self.deferred.drain(..).map(move |batch| Job {
            connection,
            batch,
            packed_len: 0,
            bytes: Vec::new(),
        })
    }

    pub(super) fn take_back(&mut self, job: Job) {
        self.jobs_out -= 1;
        self.batches_len = self.batches_len - job.batch.range.len() + job.bytes.len();
        self.batches[job.batch.index].1 = Batch::Packed(job.bytes);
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
