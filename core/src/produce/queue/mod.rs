//! One partition's batches, from the accumulator to their verdicts, and the rules that keep them in
//! order and free of duplicates.
//!
//! A batch is *in doubt* if an attempt at it ended with no proof that it was not written, as when a
//! connection breaks. A *gap* is a run of sequence numbers that the broker will never see, because
//! their batch has failed. The broker refuses everything behind a gap. To *renumber* batches is to
//! give them sequences from 0 under a new producer epoch, which closes the gap.
//!
//! 1. A batch gets its sequence when it is first sent, and a retry keeps it, so that the broker
//!    recognises a duplicate. Only the oldest five may be sent, because the broker remembers five.
//! 2. A broker that has no state for our producer id accepts any sequence. So only one batch is in
//!    flight until the current leader has acknowledged the oldest. That holds at the start, after any
//!    failure, after a change of leader and after a long idle time.
//! 3. A refused sequence means nothing while an older batch has no verdict. On the oldest batch it
//!    means a gap, and the batches are renumbered once none is in flight.
//! 4. A batch in doubt is never renumbered, since that could duplicate it. It fails as unknown. Nor is
//!    a batch renumbered if a later one may be written, since that would reorder them. A broker that
//!    forgot us can have taken the later one first. The earlier one fails as not written.
//! 5. Verdicts leave the queue in order, except those of a purge.
//! 6. With `enable.gapless.guarantee`, nothing behind a failure is sent. One batch is in flight at a
//!    time, because a broker that has lost our state would take a later one across the gap.
//! 7. In a transaction no batch is renumbered. One that would need it fails.
//! 8. A batch in doubt that cannot be retried unchanged keeps its first sequence; see [`doubt`].
//! 9. Without idempotence, batches leave no larger than Java's unless `batch.size` is set. If the topic
//!    refused a larger one, the next would overtake it, or with `acks=0` it would be lost in silence.
//!    A retry of a larger one would also duplicate more records.
//! 10. A batch in doubt whose timestamps are old is retried only after a check; see [`expiry`].

mod corruption;
mod doubt;
mod expiry;
mod failures;
mod renumbering;
mod restoring;

use std::collections::VecDeque;
use std::time::Duration;

use corruption::Corruption;
use expiry::ResendCheck;
pub(super) use failures::{Blame, HALTED, ProduceFailure};
use renumbering::NewLog;

use super::ProducerIdManager;
use super::batch::{Position, ProducerBatch, Route};
use crate::accumulator::Topic;
use crate::base::ids::{NodeIndex, ProducerIdAndEpoch};
use crate::base::time::Time;
use crate::client::ConnectionId;
use crate::config::{BROKER_MEMORY_BATCHES, Config};
use crate::context::Context;
use crate::protocol::batch::BatchSequence;
use crate::types::error::{Cause, Error, Failure, Fate};
use crate::types::outcome::Ack;

/// After this long without an acknowledgement, the broker may have forgotten us.
const LONG_IDLE: Duration = Duration::from_secs(30);
/// Java's default `batch.size`. Whatever link and topic take Java's batches take this many bytes.
const UNGROWN_BATCH_LEN: usize = 16 << 10;
/// An emptied queue keeps memory for this many batches.
const KEPT_BATCHES: usize = 8;

/// There may be 10,000 of these, so what only a failure needs is boxed.
#[derive(Debug, Default)]
pub(super) struct BatchQueue {
    batches: VecDeque<ProducerBatch>,
    /// How many requests carry one of its batches, even one that has expired since.
    in_flight: usize,
    /// The connection of the latest of those requests.
    last_connection: Option<ConnectionId>,
    /// Some request has given the topic's name, and not its id.
    was_sent_by_name: bool,
    /// Until when more than one batch may be in flight (rule 2).
    trusted_until: Time,
    backoff_until: Time,
    /// Its batches go without a producer id.
    is_unsequenced: bool,
    /// The sequence for the next batch that has none.
    next_sequence: Option<BatchSequence>,
    first_sequence: i32,
    /// A batch that had a sequence has failed, so the next that has none starts a new epoch.
    has_gap: bool,
    /// `next_sequence` has a producer id that may no longer be ours. No acknowledgement closes that gap.
    is_disowned: bool,
    /// No late request can fill the gap, and no batch behind it is known to be written.
    is_gap_final: bool,
    /// The batch that left the gap was never in doubt.
    is_gap_sure: bool,
    /// The broker has confirmed the gap (rule 3).
    needs_renumbering: bool,
    /// The topic stamps records with the broker's time. The last acknowledgement that could not have
    /// been for a duplicate showed that.
    broker_sets_time: bool,
    /// Why and when the last attempt failed, until one succeeds.
    trouble: Option<Box<(Cause, Time)>>,
    /// The topic has been re-created, and the batches have yet to be renumbered for it.
    new_log: Option<NewLog>,
    /// The offset after the last batch that was acknowledged under the current producer id.
    acknowledged_until: Option<i64>,
    resend_check: ResendCheck,
    /// A search of the log has found the producer of a recovered batch in doubt.
    was_found_in_log: bool,
    /// How often in a row the current leader has answered that it is not the leader.
    denials: u32,
    corruption: Corruption,
    gapless: bool,
    /// The first failure, if `gapless` (rule 6).
    cutoff: Option<Box<(Position, Cause)>>,
}

/// The partition that errors are about.
#[derive(Clone, Copy)]
pub(super) struct PartitionName<'a>(pub(super) &'a Topic, pub(super) i32);

impl PartitionName<'_> {
    fn error(self, failure: Failure, fate: Fate) -> Error {
        failure.fate(fate).at(self.0.name(), Some(self.1).filter(|number| *number >= 0))
    }
}

impl BatchQueue {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            gapless: config.gapless,
            first_sequence: config.first_sequence,
            is_unsequenced: !config.idempotent,
            ..Self::default()
        }
    }

    /// The failure that ends a gapless partition.
    pub(super) fn cutoff(&self) -> Option<&(Position, Cause)> {
        self.cutoff.as_deref()
    }

    #[inline]
    pub(super) fn push(&mut self, batch: ProducerBatch) {
        // There may be 10,000 queues, and most never hold more than one or two batches.
        if self.batches.len() == self.batches.capacity() {
            self.batches.reserve_exact(self.batches.len().max(1));
        }
        self.batches.push_back(batch);
    }

    /// Removes the oldest batch of a queue that never sends.
    pub(super) fn pop_unsent(&mut self) -> Option<ProducerBatch> {
        let batch = self.batches.pop_front();
        if self.batches.is_empty() {
            self.batches = VecDeque::new();
        }
        batch
    }

    pub(super) fn batches(&self) -> &VecDeque<ProducerBatch> {
        &self.batches
    }

    pub(super) fn awaits_response(&self) -> bool {
        self.in_flight > 0 || self.is_being_checked()
    }

    pub(super) fn trouble(&self) -> Option<(&Cause, Time)> {
        self.trouble.as_deref().map(|(cause, at)| (cause, *at))
    }

    fn last_cause(&self) -> Option<Cause> {
        self.trouble().map(|(cause, _)| cause.clone())
    }

    pub(super) fn backoff_until(&self) -> Time {
        self.backoff_until
    }

    /// From now on its batches go without a producer id.
    pub(super) fn disable_sequences(&mut self) {
        self.is_unsequenced = true;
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

    pub(super) fn has_denials(&self) -> bool {
        self.denials > 0
    }

    pub(super) fn last_node(&self) -> Option<NodeIndex> {
        self.last_connection.map(ConnectionId::node)
    }

    pub(super) fn has_used(&self, producer: ProducerIdAndEpoch) -> bool {
        self.next_sequence.is_some_and(|sequence| sequence.producer() == producer)
    }

    /// The index of the batch that may be sent to `leader` now, which is the length of the queue
    /// if that would be a new one.
    pub(super) fn next_to_send(&self, leader: NodeIndex, cx: &Context) -> Option<usize> {
        let may_overlap =
            !self.gapless && cx.now < self.trusted_until && self.last_node() == Some(leader);
        if cx.now < self.backoff_until
            || (self.in_flight > 0 && !may_overlap)
            || self.is_being_checked()
            || self.new_log.is_some()
        {
            return None;
        }
        let first_sendable = || self.batches.iter().position(ProducerBatch::is_sendable);
        let probe = self.next_probe();
        let index = probe.or_else(first_sendable).unwrap_or(self.batches.len());
        let is_cut_off =
            self.batches.get(index).map_or(self.cutoff.is_some(), |batch| self.is_cut_off(batch));
        let is_remembered = self.is_unsequenced || index < BROKER_MEMORY_BATCHES || probe.is_some();
        (is_remembered && !is_cut_off).then_some(index)
    }

    /// Splits the batch at `index` down to what the topic accepts and to `link_len_max` (rule 9), and
    /// returns its length. A batch in doubt stays whole if it can, since only then is it recognised.
    pub(super) fn fit(
        &mut self,
        index: usize,
        link_len_max: usize,
        name: PartitionName<'_>,
        cx: &Context,
    ) -> Option<usize> {
        let batch = self.batches.get(index).filter(|batch| batch.is_sendable())?;
        let topic_len_max = name.0.batch_len_max();
        let len_max = match cx.config.batch_size {
            Some(_) => usize::MAX,
            None if self.is_unsequenced => UNGROWN_BATCH_LEN,
            None => link_len_max.max(UNGROWN_BATCH_LEN),
        };
        let (limit, is_in_doubt) = (len_max.min(topic_len_max), batch.is_in_doubt());
        // Without sequences, later batches would pass one that is refused for a few bytes too many.
        // The bound reads every record, so it is asked only of a batch that seems to fit.
        let is_too_long =
            batch.range.len() > limit || (self.is_unsequenced && batch.range.len_bound() > limit);
        if batch.range.count() > 1 && is_too_long {
            match (is_in_doubt, len_max < topic_len_max) {
                (false, true) => self.split(index, len_max),
                // Held records were batched with no regard to any limit.
                (false, false) if batch.range.selection.is_some() && !batch.was_sent => {
                    self.split(index, topic_len_max)
                }
                (false, false) => self.split_refused(index, topic_len_max, name, cx),
                (true, true) if index == 0 => self.begin_trial(),
                (true, _) => {}
            }
        }
        Some(self.batches[index].range.len())
    }

    /// Makes a batch of its own, at `index`, of as many of the first records as fit `len_max`.
    fn split(&mut self, index: usize, len_max: usize) {
        let front = self.batches[index].split_front(len_max);
        self.batches.insert(index, front);
    }

    /// Splits a batch that the topic does not take whole. Only these splits count in the metrics.
    fn split_refused(
        &mut self,
        index: usize,
        len_max: usize,
        name: PartitionName<'_>,
        cx: &Context,
    ) {
        self.split(index, len_max);
        cx.count(name.0, |traffic| traffic.batch_splits.add(1));
    }

    /// Gives the batch at `index` a sequence if it needs one, and marks it as in flight. It returns
    /// false if that has to wait for a new producer id.
    pub(super) fn begin_attempt(
        &mut self,
        index: usize,
        (route, attempt): (Route, u64),
        producer_id: &mut ProducerIdManager,
        now: Time,
    ) -> bool {
        let batch = &mut self.batches[index];
        if batch.sequence.is_none() && !self.is_unsequenced {
            let next = self.next_sequence.filter(|_| !self.is_disowned);
            let sequence = next.and_then(|next| producer_id.continued_sequence(next, self.has_gap));
            let Some(mut sequence) =
                sequence.or_else(|| producer_id.fresh_sequence(self.next_sequence))
            else {
                return false;
            };
            if self.next_sequence.is_none() && sequence.epoch == 0 {
                sequence.sequence = self.first_sequence;
            }
            // No broker has state for a new id (rule 2).
            if self.next_sequence.is_some_and(|next| next.producer_id != sequence.producer_id) {
                (self.trusted_until, self.acknowledged_until) = (Time::ZERO, None);
            }
            batch.set_sequence(Some(sequence));
            self.next_sequence = Some(sequence.after(batch.range.count()));
            (self.has_gap, self.is_gap_final, self.is_disowned) = (false, false, false);
        }
        (batch.attempt, batch.sent) = (Some(attempt), Some((now, route)));
        self.in_flight += 1;
        self.last_connection = Some(route.connection);
        true
    }

    /// The batch that is to be written into the request of this number.
    pub(super) fn batch_in(
        &mut self,
        attempt: u64,
        goes_by_name: bool,
    ) -> Option<&mut ProducerBatch> {
        self.was_sent_by_name |= goes_by_name;
        self.batches.iter_mut().find(|batch| batch.attempt == Some(attempt))
    }

    pub(super) fn acknowledge(
        &mut self,
        attempt: u64,
        mut ack: Ack,
        leader: Option<NodeIndex>,
        cx: &Context,
    ) {
        let Some(index) = self.complete_attempt(attempt) else { return };
        let batch = &mut self.batches[index];
        // For a duplicate, Kafka gives the batch's largest timestamp as its log append time even
        // on a topic that keeps the records' own.
        if !batch.is_in_doubt() {
            self.broker_sets_time = ack.log_append_time.is_some();
        } else if !self.broker_sets_time {
            ack.log_append_time.take_if(|time| *time == batch.range.max_timestamp());
        }
        batch.verdict = Some(Ok(ack));
        // A later batch may have been taken ahead of an earlier one that is still in doubt.
        if index == 0 {
            self.acknowledged_until = ack.after(batch.range.count()).base_offset;
        }
        // Some services acknowledge any old sequence as a duplicate, and then give no offset.
        if batch.sequence.is_some() && ack.base_offset.is_some() {
            self.dispel_doubts_behind(index);
        }
        self.is_gap_final = false;
        self.corruption.acknowledged();
        if index == 0 && !self.needs_renumbering && leader == self.last_node() {
            if !self.is_disowned {
                (self.trusted_until, self.has_gap) = (cx.now + LONG_IDLE, false);
            }
            self.backoff_until = Time::ZERO;
            (self.trouble, self.denials) = (None, 0);
        }
    }

    /// Removes the oldest batch, if it has its verdict (rule 5).
    #[inline]
    pub(super) fn pop_decided(&mut self, name: PartitionName<'_>) -> Option<ProducerBatch> {
        self.fail_if_cut_off(name);
        self.batches.front()?.verdict.as_ref()?;
        let batch = self.batches.pop_front()?;
        if batch.sequence.is_some() && matches!(batch.verdict, Some(Err(_))) {
            self.start_afresh();
        }
        if self.batches.is_empty() {
            self.batches.shrink_to(KEPT_BATCHES);
        }
        Some(batch)
    }

    pub(super) fn leader_changed(&mut self) {
        self.distrust();
        (self.backoff_until, self.denials) = (Time::ZERO, 0);
    }

    /// Allows only one batch in flight and notes a gap, because the broker's state may no longer match
    /// our sequences.
    fn start_afresh(&mut self) {
        self.distrust();
        self.has_gap = true;
    }

    /// The batches that have sequences keep them, and go one at a time. The next takes a new producer id.
    pub(super) fn disown_sequences(&mut self) {
        self.start_afresh();
        self.is_disowned = true;
    }

    fn is_cut_off(&self, batch: &ProducerBatch) -> bool {
        self.cutoff.as_deref().is_some_and(|(position, _)| batch.position() > *position)
    }

    /// Allows only one batch in flight, until the leader acknowledges the oldest (rule 2).
    fn distrust(&mut self) {
        self.trusted_until = Time::ZERO;
    }

    /// Ends an attempt, and returns the index of its batch unless that has already failed.
    fn complete_attempt(&mut self, attempt: u64) -> Option<usize> {
        self.in_flight -= 1;
        let index = self.batches.iter().position(|batch| batch.attempt == Some(attempt))?;
        self.batches[index].attempt = None;
        self.batches[index].verdict.is_none().then_some(index)
    }
}
