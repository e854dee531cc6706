//! The unit that is sent, retried and acknowledged as one record batch.

use crate::accumulator::{FIRST_HELD_BATCH, SlowWork};
use crate::base::time::Time;
use crate::buffer::complete_batch::{Callbacks, CompleteBatch};
use crate::buffer::ticket::Promise;
use crate::client::ConnectionId;
use crate::config::Compression;
use crate::context::Context;
use crate::protocol::batch::{self, BatchSequence};
use crate::repack::packer::Packer;
use crate::repack::record_range::RecordRange;
use crate::types::error::Fate;
use crate::types::outcome::{Ack, Verdict};

/// A record's place in its partition: the number of its slab batch, and its index in that.
pub(super) type Position = (u64, u32);

/// Usually all the records of one batch in the slab. After a split, several of these share one
/// *slab batch*, and each has a range of its records.
#[derive(Debug)]
pub(super) struct ProducerBatch {
    pub(super) range: RecordRange,
    /// How many slab batches the partition had before this one's.
    pub(super) number: u64,
    pub(super) opened_at: Time,
    /// Who hears the outcomes. After a split, the batch with the last records holds these.
    pub(super) promise: Option<Promise>,
    pub(super) callbacks: Callbacks,
    /// Given at the first attempt, and kept through retries.
    pub(super) sequence: Option<BatchSequence>,
    /// The header in the slab has been written with `sequence`.
    is_header_current: bool,
    /// The number of the request that it is in flight in.
    pub(super) attempt: Option<u64>,
    /// When its latest attempt was sent, and where to.
    pub(super) sent: Option<(Time, Route)>,
    pub(super) was_sent: bool,
    pub(super) failures: u32,
    /// Those of the failures that do not count against `retries`.
    pub(super) free_failures: u32,
    /// Some attempt may have reached the log. The batch then keeps its first sequence, which is what
    /// stops a retry from being written twice, and it is never reported as not written.
    pub(super) doubt: Option<Doubt>,
    /// It has lost records since later batches got their sequences, which no longer follow its own.
    pub(super) precedes_gap: bool,
    /// It was split off the next batch only to get through a link that keeps being cut.
    pub(super) is_trial: bool,
    /// It is recovered and has this partition, but waits behind records that have none.
    pub(super) bound_for: Option<i32>,
    /// It is recovered and in doubt, and its attempt had this codec and not ours.
    pub(super) former_compression: Option<Compression>,
    /// Its result, while it waits for the batches before it to have theirs.
    pub(super) verdict: Option<Verdict>,
}

/// What is known of the attempts that may or may not have been written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Doubt {
    /// The index, in the slab batch, of the first record of the latest such attempt. It is below the
    /// batch's own first record if the batch has been split off since.
    pub(super) first_record: u32,
    pub(super) first_sent: FirstSent,
    /// The batch has had a new sequence since, for a topic that was re-created.
    pub(super) was_renumbered: bool,
    /// The batch has been split or has lost records since, so a broker would not recognise it.
    pub(super) was_changed: bool,
    /// How many attempts at the batch as it is now were lost with their connections.
    pub(super) losses: u32,
    /// It has been sent again behind a gap, and was not recognised as a duplicate.
    pub(super) was_probed: bool,
}

/// When the earliest attempt in doubt was sent.
#[derive(Clone, Copy, Debug)]
pub(super) enum FirstSent {
    Here(Time, Route),
    /// By an earlier producer on the buffer file, at these milliseconds since the Unix epoch.
    Earlier(i64),
}

/// Where an attempt was sent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    pub(super) connection: ConnectionId,
    pub(super) leader_epoch: Option<i32>,
}

impl Route {
    /// A restart of the leader raises the leader epoch, even if the same broker leads again.
    pub(super) fn has_same_leader(self, other: Self) -> bool {
        (self.connection.node(), self.leader_epoch) == (other.connection.node(), other.leader_epoch)
    }
}

/// The bytes of a batch.
#[derive(Debug)]
pub(super) enum Payload<'a> {
    InSlab(&'a CompleteBatch),
    Packed(&'a [u8]),
    /// A compression thread will make them.
    Deferred(&'a RecordRange, BatchSequence),
}

impl ProducerBatch {
    pub(super) fn new(range: RecordRange, number: u64, opened_at: Time) -> Self {
        let mut batch = Self {
            range,
            number,
            opened_at,
            promise: None,
            callbacks: Callbacks::new(),
            sequence: None,
            is_header_current: false,
            attempt: None,
            sent: None,
            was_sent: false,
            failures: 0,
            free_failures: 0,
            doubt: None,
            precedes_gap: false,
            is_trial: false,
            bound_for: None,
            former_compression: None,
            verdict: None,
        };
        batch.conclude_if_empty();
        batch
    }

    /// A batch whose records were all withdrawn or refused has nothing to send. It gets a verdict
    /// that covers no record.
    pub(super) fn conclude_if_empty(&mut self) {
        if self.range.count() == 0 {
            self.verdict = Some(Ok(Ack::default()));
        }
    }

    /// Whether an earlier producer on the buffer file accepted its records.
    pub(super) fn is_recovered(&self) -> bool {
        self.number < FIRST_HELD_BATCH
    }

    pub(super) fn position(&self) -> Position {
        (self.number, self.range.records.start)
    }

    pub(super) fn deadline(&self, cx: &Context) -> Time {
        self.opened_at + cx.config.delivery_timeout
    }

    pub(super) fn is_sendable(&self) -> bool {
        self.verdict.is_none() && self.attempt.is_none()
    }

    /// Notes that its latest attempt may have been written.
    pub(super) fn cast_doubt(&mut self) {
        let first_record = self.range.records.start;
        let first = |(sent_at, route)| Doubt {
            first_record,
            first_sent: FirstSent::Here(sent_at, route),
            was_renumbered: false,
            was_changed: false,
            losses: 0,
            was_probed: false,
        };
        self.doubt =
            self.doubt.map(|doubt| Doubt { first_record, ..doubt }).or(self.sent.map(first));
    }

    pub(super) fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    pub(super) fn may_be_written(&self) -> bool {
        self.is_in_doubt() || (matches!(self.verdict, Some(Ok(_))) && self.range.count() > 0)
    }

    /// What can be said of its records if it is given up now.
    pub(super) fn fate(&self) -> Fate {
        if self.is_in_doubt() || self.attempt.is_some() { Fate::Unknown } else { Fate::NotWritten }
    }

    pub(super) fn set_sequence(&mut self, sequence: Option<BatchSequence>) {
        self.sequence = sequence;
        self.is_header_current = false;
    }

    /// Splits off the first records. Each record keeps the sequence number that it had.
    pub(super) fn split_front(&mut self, len_max: usize) -> Self {
        let mut front = Self::new(self.range.split_front(len_max), self.number, self.opened_at);
        self.note_change();
        (front.sequence, front.was_sent, front.doubt) = (self.sequence, self.was_sent, self.doubt);
        front.former_compression = self.former_compression;
        self.set_sequence(self.sequence.map(|sequence| sequence.after(front.range.count())));
        front
    }

    /// Notes that it no longer has the records that its earlier attempts had.
    pub(super) fn note_change(&mut self) {
        self.is_trial = false;
        self.doubt = self.doubt.map(|doubt| Doubt { was_changed: true, losses: 0, ..doubt });
    }

    /// The bytes to send, if it needs another codec than the producer's.
    #[inline]
    pub(super) fn packed_as_before(&self) -> Option<Vec<u8>> {
        let sequence = self.sequence.unwrap_or(BatchSequence::NONE);
        Some(Packer::new(self.former_compression?).pack(&self.range, sequence).to_vec())
    }

    /// The bytes to send. A whole, uncompressed batch goes straight from the slab, unless it needs a
    /// new header while the kernel may still be reading the old one.
    pub(super) fn payload<'a>(&'a mut self, packer: &'a mut Packer, cx: &Context) -> Payload<'a> {
        let sequence = self.sequence.unwrap_or(BatchSequence::NONE);
        if packer.compresses() {
            if cx.config.compression_threads > 0 {
                return Payload::Deferred(&self.range, sequence);
            }
            let (activity, range) = (cx.accumulator.activity(), &self.range);
            let packed = activity
                .during(SlowWork::Compressing, move || Packer::pack(packer, range, sequence));
            return Payload::Packed(packed);
        }
        if self.range.is_whole_batch() {
            let contents = self.range.batch.contents();
            if !self.is_header_current
                && let Some(bytes) = self.range.batch.bytes_mut()
            {
                batch::write_header(bytes, contents, sequence);
                self.is_header_current = true;
            }
            if self.is_header_current {
                return Payload::InSlab(&self.range.batch);
            }
        }
        Payload::Packed(packer.pack(&self.range, sequence))
    }
}
