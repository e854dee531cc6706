//! Deciding, for one partition at a time, what it waits for: its leader, a timer, or nothing.
//!
//! Whatever happens to a partition, it is then *reviewed*. The sender never scans for work.

use super::lookahead::look_ahead;
use super::partition::{Admission, Readiness};
use super::{Event, ProduceQueues};
use crate::base::ids::PartitionIndex;
use crate::base::time::Time;
use crate::context::Context;
use crate::types::error::{Cause, ErrorKind, Failure};

impl ProduceQueues {
    /// Takes back the tickets that application threads have finished with.
    pub(crate) fn reclaim_tickets(&mut self) {
        self.outcomes.tickets.reclaim();
    }

    /// Reviews the partitions in which an application thread has opened or completed a batch, and
    /// says whether there were any.
    pub(crate) fn review_announced(&mut self, cx: &Context) -> bool {
        let mut announced = std::mem::take(&mut self.announced);
        announced.extend(cx.accumulator.ready.take_all().map(|partition| partition.index()));
        for (at, index) in announced.iter().enumerate() {
            look_ahead(&self.partitions, |steps| announced.get(at + steps).copied());
            // Its batch may have had its outcomes, and its topic been forgotten, since it was announced.
            if self.partitions.contains(index.get()) {
                self.review(*index, cx);
            }
        }
        let any = !announced.is_empty();
        announced.clear();
        self.announced = announced;
        any
    }

    /// Reviews the partitions whose timers are due. It stops at one whose oldest batch has reached
    /// `delivery.timeout.ms`, which the caller must then [`expire`](Self::expire).
    ///
    /// Only this judges that timeout, and only in a turn. If handling one response did so, it could
    /// expire the next batch, whose response is in the same read.
    pub(crate) fn poll_expired(&mut self, cx: &Context) -> Option<PartitionIndex> {
        while let Some(&(due, index)) = self.timers.first()
            && due <= cx.now
        {
            self.timers.pop_first();
            let partition = &mut self.partitions[index];
            partition.timer = None;
            if partition
                .open_since()
                .is_some_and(|since| since + cx.config.delivery_timeout <= cx.now)
            {
                partition.shared.ring.seal();
            }
            self.review(index, cx);
            let oldest = self.partitions[index].queue.batches().front();
            if oldest.is_some_and(|batch| batch.deadline(cx) <= cx.now) {
                return Some(index);
            }
        }
        None
    }

    /// Fails the partition's batches that have reached `delivery.timeout.ms`.
    pub(crate) fn expire(&mut self, index: PartitionIndex, cause: Cause, cx: &Context) {
        let what = format!("delivery.timeout.ms ({:?}) passed", cx.config.delivery_timeout);
        let failure = Failure::new(ErrorKind::TimedOut, what).because(cause);
        self.partitions[index].fail_until(cx.now, &failure, cx);
        self.review(index, cx);
    }

    /// Brings a partition up to date: takes its complete batches, delivers the outcomes that are
    /// decided, sets its timer, and lists it with its leader if it has something to send.
    pub(super) fn review(&mut self, index: PartitionIndex, cx: &Context) {
        let Self { partitions, outcomes, has_freed_room, .. } = self;
        let partition = &mut partitions[index];
        if partition.is_holding() {
            return self.review_holding(index, cx);
        }
        partition.end_standby_if_due(cx);
        *has_freed_room |= partition.take_complete_batches(outcomes, cx);
        *has_freed_room |= partition.deliver_outcomes(outcomes, cx);
        *has_freed_room |= partition.update_account(cx);
        if partition.is_open_on_former_account() {
            partition.shared.ring.seal();
            *has_freed_room |= partition.take_complete_batches(outcomes, cx);
            *has_freed_room |= partition.deliver_outcomes(outcomes, cx);
        }
        partition.update_kept_standby(cx);
        let kept_until = partition.kept_until;
        partition.shared.set_queued_batches(partition.queue.batches().len());
        if self.update_busy(index, cx) {
            self.set_timer(index, cx);
            self.list_with_leader(index, cx);
        } else if let Some(until) = kept_until {
            self.has_kept_standbys = true;
            self.review_by(index, until);
        }
    }

    /// Counts the partition as busy or as idle, and says whether it is busy.
    #[inline(always)]
    pub(super) fn update_busy(&mut self, index: PartitionIndex, cx: &Context) -> bool {
        let partition = &mut self.partitions[index];
        // While it is the only busy partition, the status can be exact at no cost.
        if self.busy_count == usize::from(partition.is_busy) {
            cx.accumulator.stats.status.oldest_record.set(partition.oldest_record_at());
        }
        let is_busy = !(partition.is_idle() || partition.is_idle_with_standby());
        self.busy_count = self.busy_count + usize::from(is_busy) - usize::from(partition.is_busy);
        partition.is_busy = is_busy;
        is_busy
    }

    pub(super) fn set_timer(&mut self, index: PartitionIndex, cx: &Context) {
        let partition = &self.partitions[index];
        let backoff_ends = Some(partition.queue.backoff_until()).filter(|until| *until > cx.now);
        if let Some(due) = partition.deadline(cx).into_iter().chain(backoff_ends).min() {
            self.review_by(index, due);
        }
    }

    /// A timer that is too early costs only one idle review, so it is moved only if it is too late.
    #[inline(always)]
    pub(super) fn review_by(&mut self, index: PartitionIndex, due: Time) {
        let partition = &mut self.partitions[index];
        if due < partition.timer.unwrap_or(Time::NEVER) {
            if let Some(armed) = partition.timer.replace(due) {
                self.timers.remove(&(armed, index));
            }
            self.timers.insert((due, index));
        }
    }

    fn list_with_leader(&mut self, index: PartitionIndex, cx: &Context) {
        let partition = &mut self.partitions[index];
        let Some(leader) = partition.leader else {
            return self.events.push_back(Event::NeedsMetadata(partition.topic.index()));
        };
        if partition.admission == Admission::Outside {
            partition.admission = Admission::Awaited;
            return self.events.push_back(Event::NeedsAdmission(index));
        }
        let broker = &mut self.brokers[leader];
        match partition.readiness(cx) {
            Readiness::Nothing => {}
            Readiness::Now(_) => {
                if !std::mem::replace(&mut partition.is_listed_ready, true) {
                    broker.ready.push_back(index);
                }
            }
            Readiness::At(due) => {
                if !std::mem::replace(&mut partition.is_listed_lingering, true) {
                    broker.lingering.push_back(index);
                }
                broker.linger_until = Some(broker.linger_until.map_or(due, |until| until.min(due)));
            }
        }
    }
}
