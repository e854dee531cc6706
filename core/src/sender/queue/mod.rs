//! One partition's pieces, from the ring to their verdicts, and the rules that keep their order.
//!
//! 1. Pieces are numbered when first sent, and a retry keeps its numbers, so that the broker
//!    recognises a duplicate. Only the first five may be sent, for it remembers no more.
//! 2. A broker with no state for us accepts any sequence. So one piece at a time is in flight until
//!    the current leader acknowledges the oldest: at the start, after any failure, after a leader
//!    change and after a long idle.
//! 3. A refused sequence means nothing while an older piece is unsettled. On the oldest it means a
//!    gap, and the pieces start a new epoch once none is in flight.
//! 4. A piece that is in doubt never gets new numbers, which could duplicate it. It fails as
//!    unknown instead. Nor does one before a piece that may be written, which a broker that forgot
//!    us can have taken first. It fails as not written.
//! 5. Verdicts leave in order, but for those of a purge.
//! 6. Under the gapless guarantee nothing that is behind a failure is sent. One piece at a time is
//!    in flight, because a broker that has lost our state would take a later one over a gap.
//! 7. In a transaction nothing gets new numbers. What would need them fails.
//! 8. A piece in doubt that cannot go unchanged keeps its first sequence; see [`doubt`].
//! 9. Without sequences, batches leave no larger than Java's unless `batch.size` is set. A larger
//!    one that its topic refuses would be passed by the next, or with `acks=0` lost in silence, and
//!    the retry of one would write that many more records twice.
//! 10. A piece in doubt whose timestamps are old goes again only after a check; see [`expiry`].

mod corruption;
mod doubt;
mod expiry;
mod renumbering;
mod setback;

use std::collections::VecDeque;
use std::time::Duration;

use corruption::Corruption;
use expiry::ResendCheck;
use renumbering::NewLog;
pub(super) use setback::{Blame, Setback};

use super::identity::Identity;
use super::piece::{Piece, Position, Route};
use super::{ConnectionId, Context};
use crate::accumulator::Topic;
use crate::base::time::Time;
use crate::config::{BROKER_MEMORY_BATCHES, Config};
use crate::protocol::batch::BatchSequence;
use crate::types::error::{Cause, Error, Failure, Fate};
use crate::types::outcome::Ack;

/// After this long without an acknowledgement, the broker may have forgotten us.
const LONG_IDLE: Duration = Duration::from_secs(30);
/// Java's default `batch.size`. Whatever link and topic take Java's batches take this many bytes.
const UNGROWN_BATCH_LEN: usize = 16 << 10;
/// An emptied queue keeps memory for this many pieces.
const KEPT_PIECES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Queue {
    pieces: VecDeque<Piece>,
    /// Requests that carry a piece of ours, even one that has expired since.
    in_flight: usize,
    /// The connection of the latest of those requests.
    last_connection: Option<ConnectionId>,
    /// Some request has named the topic, and not given its id.
    pub(super) was_sent_by_name: bool,
    /// Until when more than one piece may be in flight (rule 2).
    trusted_until: Time,
    pub(super) backoff_until: Time,
    /// The stamp for the next piece that has none.
    next_stamp: Option<BatchSequence>,
    first_sequence: i32,
    /// A numbered piece has failed, so the next unnumbered one starts a new epoch.
    gap: bool,
    /// `next_stamp` has a producer id that may no longer be ours, so no acknowledgement closes the gap.
    is_disowned: bool,
    /// No late request can fill that gap, and no piece behind it is known to be written.
    gap_is_final: bool,
    /// The batch that left the gap was never in doubt.
    is_gap_sure: bool,
    /// The broker has confirmed a gap (rule 3).
    renumber: bool,
    /// The last acknowledgement that could not be for a duplicate had a log append time.
    broker_sets_time: bool,
    /// Why and when the last attempt failed, until one succeeds.
    pub(super) trouble: Option<Cause>,
    pub(super) troubled_at: Time,
    /// The topic has been re-created, and the pieces have yet to be numbered for it.
    new_log: Option<NewLog>,
    /// The offset after the last batch that was acknowledged under the current producer id.
    acknowledged_until: Option<i64>,
    resend_check: ResendCheck,
    /// How often in a row the current leader has denied that it is.
    denials: u32,
    corruption: Corruption,
    /// The topic takes no producer id, and the user has not asked for idempotence.
    is_unsequenced: bool,
    gapless: bool,
    /// The first failure, if `gapless` (rule 6).
    cutoff: Option<(Position, Cause)>,
}

/// The partition that errors are about.
#[derive(Clone, Copy)]
pub(super) struct Name<'a>(pub(super) &'a Topic, pub(super) i32);

impl Name<'_> {
    fn error(self, failure: Failure, fate: Fate) -> Error {
        failure.fate(fate).at(self.0.name(), Some(self.1))
    }
}

impl Queue {
    pub(super) fn new(config: &Config) -> Self {
        Self { gapless: config.gapless, first_sequence: config.first_sequence, ..Self::default() }
    }

    /// The failure that ends a gapless partition.
    pub(super) fn halting_cause(&self) -> Option<&Cause> {
        self.cutoff.as_ref().map(|(_, cause)| cause)
    }

    pub(super) fn push(&mut self, piece: Piece) {
        // There may be 10,000 queues, and most never hold more than one or two pieces.
        if self.pieces.len() == self.pieces.capacity() {
            self.pieces.reserve_exact(self.pieces.len().max(1));
        }
        self.pieces.push_back(piece);
    }

    pub(super) fn pieces(&self) -> &VecDeque<Piece> {
        &self.pieces
    }

    pub(super) fn is_awaiting_answer(&self) -> bool {
        self.in_flight > 0 || self.is_being_checked()
    }

    pub(super) fn last_connection(&self) -> Option<ConnectionId> {
        self.last_connection
    }

    /// Counts a `NOT_LEADER_OR_FOLLOWER` of the current leader, and returns how many there have been.
    /// The answers to requests that were in flight together count as one.
    pub(super) fn count_denial(&mut self) -> u32 {
        if self.in_flight > 1 {
            return 0;
        }
        self.denials = self.denials.saturating_add(1);
        self.denials
    }

    fn last_node(&self) -> Option<usize> {
        self.last_connection.map(ConnectionId::slot)
    }

    pub(super) fn has_used(&self, producer: (i64, i16)) -> bool {
        self.next_stamp.is_some_and(|stamp| (stamp.producer_id, stamp.epoch) == producer)
    }

    /// The index of the piece that may be sent to `leader` now, which is the length of the queue
    /// if that would be a new one.
    pub(super) fn next(&self, leader: usize, cx: &Context) -> Option<usize> {
        let may_overlap =
            !self.gapless && cx.now < self.trusted_until && self.last_node() == Some(leader);
        if cx.now < self.backoff_until
            || (self.in_flight > 0 && !may_overlap)
            || self.is_being_checked()
            || self.new_log.is_some()
        {
            return None;
        }
        let first_sendable = || self.pieces.iter().position(Piece::is_sendable);
        let probe = self.next_probe();
        let index = probe.or_else(first_sendable).unwrap_or(self.pieces.len());
        let is_cut_off =
            self.pieces.get(index).map_or(self.cutoff.is_some(), |piece| self.is_cut_off(piece));
        let is_remembered =
            !self.has_sequences(cx) || index < BROKER_MEMORY_BATCHES || probe.is_some();
        (is_remembered && !is_cut_off).then_some(index)
    }

    fn has_sequences(&self, cx: &Context) -> bool {
        cx.config.idempotent && !self.is_unsequenced
    }

    /// Cuts the piece at `index` down to what the topic accepts and to `link_len_max` (rule 9), and returns
    /// its length. A piece in doubt stays whole if it can, since only then is it recognised.
    pub(super) fn fit(
        &mut self,
        index: usize,
        link_len_max: usize,
        name: Name<'_>,
        cx: &Context,
    ) -> Option<usize> {
        let piece = self.pieces.get(index).filter(|piece| piece.is_sendable())?;
        let topic_len_max = name.0.batch_len_max();
        let len_max = match cx.config.batch_size {
            Some(_) => usize::MAX,
            None if self.has_sequences(cx) => link_len_max.max(UNGROWN_BATCH_LEN),
            None => UNGROWN_BATCH_LEN,
        };
        let (len, is_in_doubt) = (piece.cut.len(), piece.is_in_doubt());
        if piece.cut.count() > 1 && len > len_max.min(topic_len_max) {
            match (is_in_doubt, len_max < topic_len_max) {
                (false, true) => self.split(index, len_max),
                (false, false) => self.split_refused(index, topic_len_max, name, cx),
                (true, true) if index == 0 => self.begin_trial(len_max),
                (true, _) => {}
            }
        }
        Some(self.pieces[index].cut.len())
    }

    /// Makes a piece of its own, at `index`, of as many of the first records as fit `len_max`.
    fn split(&mut self, index: usize, len_max: usize) {
        let front = self.pieces[index].split_front(len_max);
        self.pieces.insert(index, front);
    }

    /// The same for a piece that the topic does not take whole, which the metrics count.
    fn split_refused(&mut self, index: usize, len_max: usize, name: Name<'_>, cx: &Context) {
        self.split(index, len_max);
        cx.count(name.0, |traffic| traffic.batch_splits.add(1));
    }

    /// Numbers the piece at `index` if need be, and marks it as in flight. It fails only for want
    /// of a producer id.
    pub(super) fn launch(
        &mut self,
        index: usize,
        (route, attempt): (Route, u64),
        identity: Option<&mut Identity>,
        now: Time,
    ) -> bool {
        let piece = &mut self.pieces[index];
        if let Some(identity) = identity
            && piece.stamp.is_none()
            && !self.is_unsequenced
        {
            let next = self.next_stamp.filter(|_| !self.is_disowned);
            let stamp = next.and_then(|next| identity.continued_stamp(next, self.gap));
            let Some(mut stamp) = stamp.or_else(|| identity.fresh_stamp(self.next_stamp)) else {
                return false;
            };
            if self.next_stamp.is_none() && stamp.epoch == 0 {
                stamp.sequence = self.first_sequence;
            }
            // No broker has state for a new id (rule 2).
            if self.next_stamp.is_some_and(|next| next.producer_id != stamp.producer_id) {
                (self.trusted_until, self.acknowledged_until) = (Time::ZERO, None);
            }
            piece.restamp(Some(stamp));
            self.next_stamp = Some(stamp.after(piece.cut.count()));
            (self.gap, self.gap_is_final, self.is_disowned) = (false, false, false);
        }
        (piece.attempt, piece.sent) = (Some(attempt), Some((now, route)));
        self.in_flight += 1;
        self.last_connection = Some(route.connection);
        true
    }

    pub(super) fn launched_mut(&mut self, attempt: u64) -> Option<&mut Piece> {
        self.pieces.iter_mut().find(|piece| piece.attempt == Some(attempt))
    }

    pub(super) fn acknowledge(
        &mut self,
        attempt: u64,
        mut ack: Ack,
        leader: Option<usize>,
        cx: &Context,
    ) {
        let Some(index) = self.land(attempt) else { return };
        let piece = &mut self.pieces[index];
        // For a duplicate, Kafka gives the batch's largest timestamp as its log append time even
        // on a topic that keeps the records' own.
        if !piece.is_in_doubt() {
            self.broker_sets_time = ack.log_append_time.is_some();
        } else if !self.broker_sets_time {
            ack.log_append_time.take_if(|time| *time == piece.cut.max_timestamp());
        }
        piece.verdict = Some(Ok(ack));
        // A later batch may have been taken ahead of an earlier one that is still in doubt.
        if index == 0 {
            self.acknowledged_until = ack.after(piece.cut.count()).base_offset;
        }
        // Some services acknowledge any old sequence as a duplicate, and then give no offset.
        if piece.stamp.is_some() && ack.base_offset.is_some() {
            self.dispel_doubts_behind(index);
        }
        self.gap_is_final = false;
        self.corruption.acknowledged();
        if index == 0 && !self.renumber && leader == self.last_node() {
            if !self.is_disowned {
                (self.trusted_until, self.gap) = (cx.now + LONG_IDLE, false);
            }
            self.backoff_until = Time::ZERO;
            (self.trouble, self.denials) = (None, 0);
        }
    }

    /// Removes the oldest piece, if it has its verdict (rule 5).
    pub(super) fn pop_decided(&mut self, name: Name<'_>) -> Option<Piece> {
        self.fail_if_cut_off(name);
        self.pieces.front()?.verdict.as_ref()?;
        let piece = self.pieces.pop_front()?;
        if piece.stamp.is_some() && matches!(piece.verdict, Some(Err(_))) {
            self.start_afresh();
        }
        if self.pieces.is_empty() {
            self.pieces.shrink_to(KEPT_PIECES);
        }
        Some(piece)
    }

    pub(super) fn leader_changed(&mut self) {
        self.distrust();
        (self.backoff_until, self.denials) = (Time::ZERO, 0);
    }

    /// The broker's state may no longer follow from our numbers.
    fn start_afresh(&mut self) {
        self.distrust();
        self.gap = true;
    }

    /// The pieces that have numbers keep them, and go one at a time. The next takes a new id.
    pub(super) fn disown_numbers(&mut self) {
        self.start_afresh();
        self.is_disowned = true;
    }

    fn is_cut_off(&self, piece: &Piece) -> bool {
        self.cutoff.as_ref().is_some_and(|(position, _)| piece.position() > *position)
    }

    fn distrust(&mut self) {
        self.trusted_until = Time::ZERO;
    }

    /// Ends an attempt, and finds its piece unless that has been given up.
    fn land(&mut self, attempt: u64) -> Option<usize> {
        self.in_flight -= 1;
        let index = self.pieces.iter().position(|piece| piece.attempt == Some(attempt))?;
        self.pieces[index].attempt = None;
        self.pieces[index].verdict.is_none().then_some(index)
    }
}
