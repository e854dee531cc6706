//! What is sent as one batch: a batch of the slab, or a run of its records after a split.

use std::ops::Range;

use crate::codec::batch::{self, HEADER_LEN, Stamp};
use crate::codec::record;
use crate::error::Fate;
use crate::lockfree::sealed::Sealed;
use crate::lockfree::ticket::Promise;
use crate::outcome::Verdict;
use crate::time::Time;
use crate::wire::produce::Payload;

#[derive(Debug)]
pub(super) struct Piece {
    pub(super) batch: Sealed,
    pub(super) records: Range<u32>,
    /// Where those records are in the batch.
    bytes: Range<u32>,
    /// Held by the batch's last piece.
    pub(super) promise: Option<Promise>,
    pub(super) deadline: Time,
    /// Given at the first attempt, and kept through retries.
    pub(super) stamp: Option<Stamp>,
    /// The header in the slab is written, with this stamp.
    header_is_current: bool,
    /// The request that it is in.
    pub(super) attempt: Option<u64>,
    pub(super) failures: u32,
    /// Some attempt may have reached the log. From then on it is never split, renumbered or
    /// called not written.
    pub(super) in_doubt: bool,
    /// Its outcome, while it waits for the pieces before it to have theirs.
    pub(super) verdict: Option<Verdict>,
}

impl Piece {
    pub(super) fn whole(batch: Sealed, promise: Option<Promise>, deadline: Time) -> Self {
        Self {
            records: 0..batch.count(),
            bytes: HEADER_LEN as u32..batch.len() as u32,
            batch,
            promise,
            deadline,
            stamp: None,
            header_is_current: false,
            attempt: None,
            failures: 0,
            in_doubt: false,
            verdict: None,
        }
    }

    pub(super) fn count(&self) -> u32 {
        self.records.end - self.records.start
    }

    /// Its length as a batch. Rebuilding changes the deltas, and so may change this a little.
    pub(super) fn len(&self) -> usize {
        HEADER_LEN + self.bytes.len()
    }

    pub(super) fn is_last_of_batch(&self) -> bool {
        self.records.end == self.batch.count()
    }

    pub(super) fn is_sendable(&self) -> bool {
        self.verdict.is_none() && self.attempt.is_none()
    }

    pub(super) fn is_splittable(&self) -> bool {
        self.count() > 1 && !self.in_doubt
    }

    /// What can be said of it if it is given up now.
    pub(super) fn fate(&self) -> Fate {
        if self.in_doubt || self.attempt.is_some() { Fate::Unknown } else { Fate::NotWritten }
    }

    pub(super) fn max_timestamp(&self) -> i64 {
        let deltas = record::stored(self.record_bytes()).map(|stored| stored.timestamp_delta);
        self.batch.contents().base_timestamp + deltas.max().unwrap_or(0)
    }

    pub(super) fn restamp(&mut self, stamp: Option<Stamp>) {
        self.stamp = stamp;
        self.header_is_current = false;
    }

    /// Splits off as many of the first records as fit `len_max`, and at least one. The two pieces
    /// keep the sequence numbers that their records had.
    pub(super) fn split_front(&mut self, len_max: usize) -> Self {
        let (mut count, mut len) = (0, 0);
        for stored in record::stored(self.record_bytes()).take(self.count() as usize - 1) {
            if count > 0 && HEADER_LEN + len + stored.size > len_max {
                break;
            }
            (count, len) = (count + 1, len + stored.size);
        }
        let mut front = Self::whole(self.batch.clone(), None, self.deadline);
        front.records = self.records.start..self.records.start + count;
        front.bytes = self.bytes.start..self.bytes.start + len as u32;
        front.stamp = self.stamp;
        (self.records.start, self.bytes.start) = (front.records.end, front.bytes.end);
        self.restamp(self.stamp.map(|stamp| stamp.after(count)));
        front
    }

    /// The bytes to send. A whole batch goes straight from the slab. A part of one is rebuilt in
    /// `scratch`, and so is a batch that needs a new header while the kernel still has the old one.
    pub(super) fn payload<'a>(&'a mut self, scratch: &'a mut Vec<u8>) -> Payload<'a> {
        let stamp = self.stamp.unwrap_or(Stamp::NONE);
        let contents = self.batch.contents();
        if !self.header_is_current
            && self.count() == contents.count
            && let Some(bytes) = self.batch.bytes_mut()
        {
            batch::write_header(bytes, contents, stamp);
            self.header_is_current = true;
        }
        if self.header_is_current {
            return Payload::InSlab(&self.batch);
        }
        scratch.clear();
        batch::rebuild(self.record_bytes(), contents.base_timestamp, stamp, scratch);
        Payload::Rebuilt(scratch)
    }

    fn record_bytes(&self) -> &[u8] {
        &self.batch.bytes()[self.bytes.start as usize..self.bytes.end as usize]
    }
}
