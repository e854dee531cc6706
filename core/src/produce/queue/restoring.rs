//! The state of a queue that must outlast the process, with a buffer file: taking it, and putting it
//! back in the next producer's queue.
//!
//! It is taken whenever an attempt begins. So what is put back is a state that the queue really had,
//! after which every response was lost. The queue's rules for batches in doubt then do the rest.

use std::ops::Range;
use std::time::Duration;

use super::{BatchQueue, NewLog, PartitionName};
use crate::base::time::Time;
use crate::context::Context;
use crate::journal::{Part, PartDoubt, Sent, SentHead};
use crate::produce::batch::{Doubt, FirstSent, ProducerBatch};
use crate::protocol::TopicId;
use crate::types::error::{Failure, Fate};

impl BatchQueue {
    /// The batches that have been sent or are about to be. They are the oldest, but for empty ones.
    pub(in crate::produce) fn sent_batches(&self) -> impl Iterator<Item = &ProducerBatch> {
        let has_left = |batch: &&ProducerBatch| batch.was_sent || batch.attempt.is_some();
        let batches = self.batches.iter();
        batches
            .take_while(move |batch| has_left(batch) || batch.range.count() == 0)
            .filter(has_left)
    }

    pub(in crate::produce) fn sent_head(&self, topic_id: TopicId) -> SentHead {
        SentHead {
            topic_id,
            acknowledged_until: self.acknowledged_until,
            broker_sets_time: self.broker_sets_time,
            is_gap_final: self.is_gap_final,
            is_gap_sure: self.is_gap_sure,
        }
    }

    /// Says whether its oldest batch has been refused, and no request can ever take its place.
    ///
    /// When a broker rejects all of a batch's records and nothing is in doubt, the queue only waits for
    /// the answers in flight, and then renumbers. A crash would lose those, so this notes that gap too.
    pub(in crate::produce) fn confirm_gap(&mut self) -> bool {
        let is_refused = |batch: &&ProducerBatch| batch.was_sent && batch.is_failing();
        let Some(refused) = self.batches.front().filter(is_refused) else { return false };
        if refused.range.count() == 0
            && self.needs_renumbering
            && self.in_flight > 0
            && !self.sent_batches().any(ProducerBatch::may_be_written)
        {
            self.leave_gap();
        }
        self.is_gap_final
    }

    /// Gives the recovered batches the boundaries, sequences and doubts that they had, and returns
    /// how many of them had been sent. Newer ones take a new producer id.
    pub(in crate::produce) fn restore(
        &mut self,
        Sent { head, parts }: &Sent,
        cx: &Context,
    ) -> usize {
        let (mut restored, mut is_as_foreseen) = (0, true);
        for part in parts {
            if let Some(index) = self.split_out(restored, part) {
                self.batches[index].restore(part, cx);
                restored = index + 1;
                is_as_foreseen &=
                    !part.is_failing && self.batches[index].range.count() == part.count;
            } else {
                is_as_foreseen &= part.is_failing;
                // If it may be written, those before it must not be renumbered (rule 4).
                let may_be_written = !part.is_failing || part.doubt.is_some();
                for batch in self.batches.range_mut(..restored).filter(|_| may_be_written) {
                    let sent_at = part.doubt.map_or(0, |doubt| doubt.sent_at);
                    batch.doubt.get_or_insert(Doubt::inherited(batch.range.records.start, sent_at));
                }
            }
        }
        for batch in self.batches.range_mut(..restored) {
            batch.was_sent = true;
            let next = batch.sequence.map(|sequence| sequence.after(batch.range.count()));
            self.next_sequence = next.or(self.next_sequence);
        }
        if restored > 0 {
            self.acknowledged_until = head.acknowledged_until;
            // The journal does not say, and this is the more careful answer.
            self.was_sent_by_name = true;
            self.broker_sets_time = head.broker_sets_time;
            // Probes prove nothing if a batch that has gone since may be the last that was written.
            (self.is_gap_final, self.is_gap_sure) =
                (head.is_gap_final && is_as_foreseen, head.is_gap_sure);
            self.disown_sequences();
        }
        restored
    }

    /// The restored batches were sent to another topic of this name. Nothing shows which of the two
    /// has those in doubt.
    pub(in crate::produce) fn topic_was_replaced(&mut self) {
        self.new_log = Some(NewLog::MayHaveBeenReached);
    }

    /// Starts the delivery timeouts of its recovered batches.
    pub(in crate::produce) fn restart_timeouts(&mut self, now: Time) {
        let recovered = self.batches.iter_mut().take_while(|batch| batch.is_recovered());
        recovered.for_each(|batch| batch.opened_at = now);
    }

    pub(in crate::produce) fn pause_until(&mut self, until: Time) {
        self.backoff_until = self.backoff_until.max(until);
    }

    /// Gives `kept` to every batch that has no verdict, and that the gapless guarantee lets go. They
    /// have not failed, so they cut nothing off.
    pub(in crate::produce) fn keep_all(&mut self, kept: &Failure, name: PartitionName<'_>) {
        let error = name.error(kept.clone(), Fate::Unknown);
        for index in 0..self.batches.len() {
            let batch = &self.batches[index];
            if batch.verdict.is_none() && !(batch.is_sendable() && self.is_cut_off(batch)) {
                self.batches[index].verdict = Some(Err(error.clone()));
            }
        }
    }

    /// Makes a batch of its own of what is left of `part` in the batches from `first` on, and
    /// returns its index.
    fn split_out(&mut self, first: usize, part: &Part) -> Option<usize> {
        let is_of_run = |batch: &ProducerBatch| batch.stamp() == Some(part.stamp);
        let mut index = first + self.batches.range(first..).position(is_of_run)?;
        let range = &self.batches[index].range;
        let within = |at| range.index_from(at).clamp(range.records.start, range.records.end);
        let (Range { start, end }, whole) =
            (within(part.records.start)..within(part.records.end), range.records.clone());
        range.kept_indexes().find(|at| (start..end).contains(at))?;
        if start > whole.start {
            self.split_before(index, start);
            index += 1;
        }
        if end < whole.end {
            self.split_before(index, end);
        }
        Some(index)
    }

    fn split_before(&mut self, index: usize, record: u32) {
        let rest = &mut self.batches[index];
        let front =
            ProducerBatch::new(rest.range.split_before(record), rest.number, rest.opened_at);
        rest.conclude_if_empty();
        self.batches.insert(index, front);
    }
}

impl ProducerBatch {
    pub(in crate::produce) fn stamp(&self) -> Option<u64> {
        self.range.batch.run_id().map(|run| run.stamp)
    }

    /// Whether it has failed, or every one of its records has been rejected.
    fn is_failing(&self) -> bool {
        matches!(self.verdict, Some(Err(_))) || self.range.count() == 0
    }

    pub(super) fn has_inherited_doubt(&self) -> bool {
        self.doubt.is_some_and(|doubt| matches!(doubt.first_sent, FirstSent::Earlier(_)))
    }

    /// How long ago an earlier producer first sent it, if it has been in doubt since.
    pub(super) fn inherited_wait(&self, cx: &Context) -> Option<Duration> {
        match self.doubt?.first_sent {
            FirstSent::Earlier(unix_millis) => Some(cx.age_of(unix_millis)),
            FirstSent::Here(..) => None,
        }
    }

    /// What the journal keeps of it, as if its attempt in flight were lost.
    pub(in crate::produce) fn part(&self, cx: &Context) -> Option<Part> {
        let range = &self.range;
        let records = range.index_in_batch(range.records.start)
            ..range.index_in_batch(range.records.end - 1) + 1;
        let mut doubt = self.doubt.map(|doubt| PartDoubt {
            first_record: range.index_in_batch(doubt.first_record),
            sent_at: match doubt.first_sent {
                FirstSent::Here(at, _) => cx.unix_millis_at(at),
                FirstSent::Earlier(unix_millis) => unix_millis,
            },
            was_changed: doubt.was_changed,
            was_renumbered: doubt.was_renumbered,
        });
        if self.attempt.is_some() || (self.verdict.is_some() && !self.is_failing()) {
            let sent_at = cx.unix_millis_at(self.sent.map_or(cx.now, |(at, _)| at));
            let first =
                PartDoubt { first_record: 0, sent_at, was_changed: false, was_renumbered: false };
            doubt = Some(PartDoubt { first_record: records.start, ..doubt.unwrap_or(first) });
        }
        let is_numbered = self.sequence.is_some() || doubt.is_some();
        is_numbered.then_some(Part {
            stamp: self.stamp()?,
            records,
            count: range.count(),
            sequence: self.sequence,
            compression: self.former_compression.unwrap_or(cx.config.compression),
            doubt,
            precedes_gap: self.precedes_gap,
            is_trial: self.is_trial,
            is_failing: self.is_failing(),
        })
    }

    fn restore(&mut self, part: &Part, cx: &Context) {
        self.set_sequence(part.sequence);
        self.former_compression = Some(part.compression)
            .filter(|it| part.doubt.is_some() && *it != cx.config.compression);
        (self.precedes_gap, self.is_trial) = (part.precedes_gap, part.is_trial);
        self.doubt =
            part.doubt.map(|PartDoubt { first_record, sent_at, was_changed, was_renumbered }| {
                let first_record =
                    self.range.index_from(first_record).min(self.range.records.start);
                Doubt { was_changed, was_renumbered, ..Doubt::inherited(first_record, sent_at) }
            });
        // Some of its records failed after its last attempt began.
        if self.range.count() < part.count {
            self.note_change();
            self.precedes_gap = true;
        }
    }
}

impl Doubt {
    /// The doubt about an attempt of an earlier producer.
    fn inherited(first_record: u32, sent_at: i64) -> Self {
        Self {
            first_record,
            first_sent: FirstSent::Earlier(sent_at),
            was_renumbered: false,
            was_changed: false,
            losses: 0,
            was_probed: false,
        }
    }
}
