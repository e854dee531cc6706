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
//! 5. Verdicts leave in order.

use std::collections::VecDeque;
use std::time::Duration;

use super::Context;
use super::identity::Identity;
use super::piece::Piece;
use crate::codec::batch::Stamp;
use crate::config::BROKER_MEMORY_BATCHES;
use crate::error::{Cause, ErrorKind, Failure};
use crate::intake::Topic;
use crate::outcome::Ack;
use crate::time::Time;
use crate::wire::ErrorCode;

/// After this long without an acknowledgement, the broker may have forgotten us.
const LONG_IDLE: Duration = Duration::from_secs(30);
/// An emptied queue keeps memory for this many pieces.
const KEPT_PIECES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Queue {
    pieces: VecDeque<Piece>,
    /// Requests that carry a piece of ours, even one that has expired since, and their node.
    in_flight: usize,
    in_flight_to: usize,
    /// Until when more than one piece may be in flight (rule 2).
    trusted_until: Time,
    pub(super) backoff_until: Time,
    /// The stamp for the next piece that has none.
    next_stamp: Option<Stamp>,
    /// A numbered piece has failed, so the next unnumbered one starts a new epoch.
    gap: bool,
    /// The broker has confirmed a gap (rule 3).
    renumber: bool,
    /// The last acknowledgement that could not be for a duplicate had a log append time.
    broker_sets_time: bool,
    /// Why the last attempt failed, until one succeeds.
    pub(super) trouble: Option<Cause>,
}

/// An attempt that did not end in an acknowledgement.
#[derive(Clone, Debug)]
pub(super) struct Setback {
    /// It has an error code if the broker answered.
    pub(super) cause: Cause,
    pub(super) may_be_written: bool,
}

/// The partition that errors are about.
#[derive(Clone, Copy)]
pub(super) struct Name<'a>(pub(super) &'a Topic, pub(super) i32);

impl Queue {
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
        self.in_flight > 0
    }

    /// The index of the piece that may be sent to `leader` now, which is the length of the queue
    /// if that would be a new one.
    pub(super) fn next(&self, leader: usize, cx: &Context) -> Option<usize> {
        let may_overlap = cx.now < self.trusted_until && self.in_flight_to == leader;
        if cx.now < self.backoff_until || (self.in_flight > 0 && !may_overlap) {
            return None;
        }
        let index = self.pieces.iter().position(Piece::is_sendable).unwrap_or(self.pieces.len());
        (!cx.config.idempotent || index < BROKER_MEMORY_BATCHES).then_some(index)
    }

    /// Cuts the piece at `index` down to what the topic accepts, and returns its length.
    pub(super) fn fit(&mut self, index: usize, len_max: usize) -> Option<usize> {
        let piece = self.pieces.get_mut(index)?;
        if piece.len() > len_max && piece.is_splittable() {
            let front = piece.split_front(len_max);
            self.pieces.insert(index, front);
        }
        Some(self.pieces[index].len())
    }

    /// Numbers the piece at `index` if need be, and marks it as in flight. It fails only for want
    /// of a producer id.
    pub(super) fn launch(
        &mut self,
        index: usize,
        (node, attempt): (usize, u64),
        identity: Option<&mut Identity>,
    ) -> bool {
        let piece = &mut self.pieces[index];
        if let Some(identity) = identity
            && piece.stamp.is_none()
        {
            let continued = self.next_stamp.filter(|_| !self.gap);
            let Some(stamp) = continued.or_else(|| identity.fresh_stamp(self.next_stamp)) else {
                return false;
            };
            piece.restamp(Some(stamp));
            self.next_stamp = Some(stamp.after(piece.count()));
            self.gap = false;
        }
        piece.attempt = Some(attempt);
        self.in_flight += 1;
        self.in_flight_to = node;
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
        if !piece.in_doubt {
            self.broker_sets_time = ack.log_append_time.is_some();
        } else if !self.broker_sets_time {
            ack.log_append_time.take_if(|time| *time == piece.max_timestamp());
        }
        piece.verdict = Some(Ok(ack));
        if index == 0 && !self.renumber && leader == Some(self.in_flight_to) {
            self.trusted_until = cx.now + LONG_IDLE;
            self.backoff_until = Time::ZERO;
            self.gap = false;
            self.trouble = None;
        }
    }

    pub(super) fn set_back(
        &mut self,
        attempt: u64,
        setback: Setback,
        name: Name<'_>,
        cx: &mut Context,
    ) {
        self.distrust();
        let Some(index) = self.land(attempt) else { return };
        let Setback { cause, may_be_written } = setback;
        let piece = &mut self.pieces[index];
        piece.in_doubt |= may_be_written;
        let code = cause.code;
        let refuses_sequence =
            piece.stamp.is_some() && code.is_some_and(ErrorCode::refuses_sequence);
        let too_large = code.is_some_and(ErrorCode::is_too_large);
        if refuses_sequence && index > 0 {
            return;
        }
        if too_large && piece.count() > 1 {
            name.0.refused_batch_of(piece.len());
            if piece.is_splittable() {
                return;
            }
        }
        let can_retry = if refuses_sequence {
            !piece.in_doubt
        } else {
            code.is_none_or(ErrorCode::is_retriable)
        };
        if can_retry && piece.failures < cx.config.retries {
            // Closing a gap that we knew of is no reason to pause.
            if !(refuses_sequence && self.gap) {
                let delay = cx.config.retry_backoff.delay(piece.failures, &mut cx.random);
                self.backoff_until = self.backoff_until.max(cx.now + delay);
            }
            piece.failures += 1;
            self.renumber |= refuses_sequence;
        } else {
            let (kind, what) = match code {
                None => (ErrorKind::Network, "the connection failed and no retries are left"),
                Some(_) if can_retry => (ErrorKind::Broker, "no retries are left"),
                Some(_) if refuses_sequence => (ErrorKind::Broker, BEHIND_A_GAP),
                Some(_) if too_large => {
                    (ErrorKind::RecordTooLarge, "it is too large for the topic")
                }
                Some(_) => (ErrorKind::Broker, "the broker refused its batch"),
            };
            fail(piece, Failure::new(kind, what).because(cause.clone()), name);
        }
        self.trouble = Some(cause);
    }

    /// Applies rules 3 and 4, if they are due.
    pub(super) fn renumber_if_due(&mut self, name: Name<'_>) {
        if !self.renumber || self.in_flight > 0 {
            return;
        }
        (self.renumber, self.gap) = (false, true);
        let may_be_written = |piece: &Piece| piece.in_doubt || matches!(piece.verdict, Some(Ok(_)));
        let last_written = self.pieces.iter().rposition(may_be_written);
        for (index, piece) in
            self.pieces.iter_mut().enumerate().filter(|(_, p)| p.verdict.is_none())
        {
            let what = match piece.in_doubt {
                true => BEHIND_A_GAP,
                false if Some(index) < last_written => {
                    "later records may be in the log already, and a retry would break their order"
                }
                false => {
                    piece.restamp(None);
                    continue;
                }
            };
            fail(piece, Failure::new(ErrorKind::Broker, what).because(self.trouble.clone()), name);
        }
    }

    /// Fails the oldest pieces for as long as `is_lost` says so.
    pub(super) fn give_up(
        &mut self,
        is_lost: impl Fn(&Piece) -> bool,
        why: impl Fn() -> Failure,
        name: Name<'_>,
    ) {
        let lost = self.pieces.iter_mut().take_while(|piece| is_lost(piece));
        lost.filter(|piece| piece.verdict.is_none()).for_each(|piece| fail(piece, why(), name));
    }

    /// Removes the oldest piece, if it has its verdict (rule 5).
    pub(super) fn pop_decided(&mut self) -> Option<Piece> {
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
        self.backoff_until = Time::ZERO;
    }

    /// The broker's state may no longer follow from our numbers.
    pub(super) fn start_afresh(&mut self) {
        self.distrust();
        self.gap = true;
    }

    #[cfg(all(test, not(loom)))]
    pub(super) fn skip_to(&mut self, stamp: Stamp) {
        self.next_stamp = Some(stamp);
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

const BEHIND_A_GAP: &str = "an earlier attempt went unanswered, and after a gap in the sequence \
                            numbers a retry could duplicate it";

fn fail(piece: &mut Piece, failure: Failure, Name(topic, partition): Name<'_>) {
    piece.verdict = Some(Err(failure.fate(piece.fate()).at(topic.name(), Some(partition))));
}
