//! What is sent as one batch: a batch of the slab, or some of its records.

use std::sync::Arc;

use super::{ConnectionId, Context};
use crate::accumulator::{SlowWork, Topic};
use crate::base::time::Time;
use crate::buffer::complete_batch::Callbacks;
use crate::buffer::ticket::Promise;
use crate::protocol::batch::{self, BatchSequence};
use crate::protocol::produce::Payload;
use crate::repack::packer::{Order, Packer};
use crate::repack::record_range::RecordRange;
use crate::types::error::Fate;
use crate::types::outcome::{Ack, Verdict};

/// A record's place in its partition: the number of its batch, and its index there.
pub(super) type Position = (u64, u32);

#[derive(Debug)]
pub(super) struct Piece {
    pub(super) cut: RecordRange,
    /// How many batches its partition had before this one.
    pub(super) number: u64,
    pub(super) opened_at: Time,
    /// The batch's last piece holds these two.
    pub(super) promise: Option<Promise>,
    pub(super) callbacks: Callbacks,
    /// Given at the first attempt, and kept through retries.
    pub(super) stamp: Option<BatchSequence>,
    /// The header in the slab is written, with this stamp.
    header_is_current: bool,
    /// The request that it is in.
    pub(super) attempt: Option<u64>,
    /// When its latest attempt was sent, and where to.
    pub(super) sent: Option<(Time, Route)>,
    pub(super) was_sent: bool,
    pub(super) failures: u32,
    /// Those of them that do not count against `retries`.
    pub(super) free_failures: u32,
    /// Some attempt may have reached the log. It then keeps its first sequence, which is what stops
    /// a retry from being written twice, and it is never called not written.
    pub(super) doubt: Option<Doubt>,
    /// It has lost records since later pieces were numbered, so their sequences no longer follow.
    pub(super) precedes_gap: bool,
    /// It was split off the next piece only to get through a link that keeps being cut.
    pub(super) is_trial: bool,
    /// Its outcome, while it waits for the pieces before it to have theirs.
    pub(super) verdict: Option<Verdict>,
}

/// An attempt that may or may not have been written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Doubt {
    /// The index, in the slab's batch, of the first record of the latest such attempt. It is below
    /// the piece's own first record if the piece has been split off since.
    pub(super) first_record: u32,
    /// When the earliest such attempt was sent, and where to.
    pub(super) sent_at: Time,
    pub(super) route: Route,
    /// The piece has had new numbers since, for a topic that was re-created.
    pub(super) was_renumbered: bool,
    /// The piece has been split or thinned since, so a broker would not recognise it.
    pub(super) was_cut: bool,
    /// How many attempts at the piece as it is now were lost with their connections.
    pub(super) losses: u32,
    /// It has been sent again behind a gap, and was not recognised.
    pub(super) was_probed: bool,
}

/// Where an attempt was sent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    pub(super) connection: ConnectionId,
    pub(super) leader_epoch: Option<i32>,
}

impl Route {
    /// A restart of the leader raises the epoch, even if it stays the leader.
    pub(super) fn has_same_leader(self, other: Self) -> bool {
        (self.connection.slot(), self.leader_epoch) == (other.connection.slot(), other.leader_epoch)
    }
}

impl Piece {
    pub(super) fn new(cut: RecordRange, number: u64, opened_at: Time) -> Self {
        let mut piece = Self {
            cut,
            number,
            opened_at,
            promise: None,
            callbacks: Callbacks::new(),
            stamp: None,
            header_is_current: false,
            attempt: None,
            sent: None,
            was_sent: false,
            failures: 0,
            free_failures: 0,
            doubt: None,
            precedes_gap: false,
            is_trial: false,
            verdict: None,
        };
        piece.conclude_if_empty();
        piece
    }

    /// A piece that is all holes has nothing to send, and its verdict covers no record.
    pub(super) fn conclude_if_empty(&mut self) {
        if self.cut.count() == 0 {
            self.verdict = Some(Ok(Ack::default()));
        }
    }

    pub(super) fn position(&self) -> Position {
        (self.number, self.cut.records.start)
    }

    pub(super) fn deadline(&self, cx: &Context) -> Time {
        self.opened_at + cx.config.delivery_timeout
    }

    pub(super) fn is_sendable(&self) -> bool {
        self.verdict.is_none() && self.attempt.is_none()
    }

    /// Notes that its latest attempt may have been written.
    pub(super) fn cast_doubt(&mut self) {
        let first_record = self.cut.records.start;
        let first = |(sent_at, route)| Doubt {
            first_record,
            sent_at,
            route,
            was_renumbered: false,
            was_cut: false,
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
        self.is_in_doubt() || (matches!(self.verdict, Some(Ok(_))) && self.cut.count() > 0)
    }

    /// What can be said of it if it is given up now.
    pub(super) fn fate(&self) -> Fate {
        if self.is_in_doubt() || self.attempt.is_some() { Fate::Unknown } else { Fate::NotWritten }
    }

    pub(super) fn restamp(&mut self, stamp: Option<BatchSequence>) {
        self.stamp = stamp;
        self.header_is_current = false;
    }

    /// Splits off the first records. The two pieces keep the sequence numbers that their records had.
    pub(super) fn split_front(&mut self, len_max: usize) -> Self {
        let mut front = Self::new(self.cut.split_front(len_max), self.number, self.opened_at);
        self.note_cut();
        (front.stamp, front.was_sent, front.doubt) = (self.stamp, self.was_sent, self.doubt);
        self.restamp(self.stamp.map(|stamp| stamp.after(front.cut.count())));
        front
    }

    pub(super) fn note_cut(&mut self) {
        self.is_trial = false;
        self.doubt = self.doubt.map(|doubt| Doubt { was_cut: true, losses: 0, ..doubt });
    }

    /// The bytes to send. A whole, uncompressed batch goes straight from the slab, unless it needs
    /// a new header while the kernel still has the old one.
    pub(super) fn payload<'a>(
        &'a mut self,
        topic: &Arc<Topic>,
        packer: &'a mut Packer,
        cx: &Context,
    ) -> Payload<'a> {
        let stamp = self.stamp.unwrap_or(BatchSequence::NONE);
        let contents = self.cut.batch.contents();
        if packer.compresses() {
            if cx.config.compression_threads > 0 {
                return Payload::Deferred(Order {
                    cut: self.cut.clone(),
                    stamp,
                    topic: topic.clone(),
                });
            }
        } else if self.cut.is_whole_batch() {
            if !self.header_is_current
                && let Some(bytes) = self.cut.batch.bytes_mut()
            {
                batch::write_header(bytes, contents, stamp);
                self.header_is_current = true;
            }
            if self.header_is_current {
                return Payload::InSlab(&self.cut.batch);
            }
        }
        if !packer.compresses() {
            return Payload::Packed(packer.pack(&self.cut, stamp));
        }
        let activity = cx.accumulator.activity();
        Payload::Packed(activity.during(SlowWork::Compressing, || packer.pack(&self.cut, stamp)))
    }
}
