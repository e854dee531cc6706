//! Deciding, for one partition at a time, what it waits for: its leader, a timer, or nothing.

use std::time::Duration;

use super::Sender;
use super::network::Network;
use super::partition::Offer;
use super::transaction::Admission;
use crate::base::time::Time;
use crate::types::error::{Cause, ErrorKind, Failure};

/// How early a broker's batches may go along with another's, if a quarter of the linger is no less.
const LINGER_CUT_MAX: Duration = Duration::from_millis(1);
pub(super) const DELETED: &str = "the topic no longer exists";

impl Sender {
    /// Brings a partition up to date after anything has happened to it.
    pub(super) fn review(&mut self, slot: usize) {
        let Self { partitions, cx, room, .. } = self;
        let partition = &mut partitions[slot];
        let has_expired = |since: Time| since + cx.config.delivery_timeout <= cx.turn_began;
        // Nobody announces a standby's first record, so it stays only while a linger will end it.
        let is_unwatched =
            partition.is_standing_by() && !matches!(partition.offer(cx), Offer::After(_));
        if is_unwatched || partition.open_since().is_some_and(has_expired) {
            partition.shared.ring.seal();
        }
        room.made |= partition.absorb(cx);
        room.made |= partition.settle(cx);
        self.expire(slot);

        let Self { partitions, cx, timers, room, .. } = self;
        let partition = &mut partitions[slot];
        room.made |= partition.update_account(cx);
        if partition.is_open_on_former_account() {
            partition.shared.ring.seal();
            room.made |= partition.absorb(cx);
            room.made |= partition.settle(cx);
        }
        partition.shared.set_queued_batches(partition.queue.pieces().len());
        let busy = !partition.is_idle();
        if self.busy_partitions == usize::from(partition.busy) {
            cx.accumulator.board.status.oldest_record.set(partition.oldest_record());
        }
        self.busy_partitions =
            self.busy_partitions + usize::from(busy) - usize::from(partition.busy);
        partition.busy = busy;
        if !busy {
            return;
        }
        // A timer that is too early costs one idle review, so it is moved only when it is too late.
        let backoff = Some(partition.queue.backoff_until).filter(|until| *until > cx.now);
        if let Some(due) = partition.deadline(cx).into_iter().chain(backoff).min()
            && partition.timer.is_none_or(|armed| due < armed)
        {
            if let Some(armed) = partition.timer.replace(due) {
                timers.remove(&(armed, slot));
            }
            timers.insert((due, slot));
        }

        let Some(leader) = partition.leader else {
            return self.topics.mark_stale(partition.topic.number(), cx);
        };
        if partition.admission == Admission::Outside {
            partition.admission = self.transactor.admit(slot, cx.now);
        }
        let outbox = &mut self.network.nodes[leader].outbox;
        match partition.offer(cx) {
            Offer::Nothing => {}
            Offer::Now(_) => {
                if !std::mem::replace(&mut partition.listed_ready, true) {
                    outbox.ready.push_back(slot);
                }
            }
            Offer::After(due) => {
                if !std::mem::replace(&mut partition.listed_lingering, true) {
                    outbox.lingering.push_back(slot);
                }
                outbox.linger_until = Some(outbox.linger_until.map_or(due, |until| until.min(due)));
            }
        }
    }

    pub(super) fn fire_timers(&mut self) {
        while let Some(&(due, slot)) = self.timers.first()
            && due <= self.cx.now
        {
            self.timers.pop_first();
            self.partitions[slot].timer = None;
            self.review(slot);
        }
    }

    /// When one broker's batches go, so do those of each broker that is nearly due. That brings
    /// the brokers into step, and their requests then share one wake-up and one system call.
    pub(super) fn end_due_lingers(&mut self) {
        let mut any_was_due = false;
        for node in 0..self.network.nodes.len() {
            any_was_due |= self.end_lingering_if_due(node);
        }
        if !any_was_due {
            return;
        }
        let linger = self.cx.config.linger;
        let soon = self.cx.now + LINGER_CUT_MAX.min(linger / 4);
        for node in 0..self.network.nodes.len() {
            let outbox = &self.network.nodes[node].outbox;
            let is_nearly_due = |slot: &usize| {
                let partition = &self.partitions[*slot];
                !partition.is_standing_by()
                    && partition.open_since().is_some_and(|since| since + linger <= soon)
            };
            if outbox.linger_until.is_some_and(|until| until <= soon)
                && outbox.lingering.iter().any(is_nearly_due)
            {
                self.end_lingering(node);
            }
        }
    }

    /// When one open batch has lingered enough, all of that broker's go, so that a slow stream over
    /// many partitions costs one request for each `linger.ms` and not one for each partition. Says
    /// whether one had.
    fn end_lingering_if_due(&mut self, node: usize) -> bool {
        let outbox = &self.network.nodes[node].outbox;
        if outbox.linger_until.is_none_or(|until| until > self.cx.now) {
            return false;
        }
        // A standby that nobody has used ends alone.
        for index in 0..outbox.lingering.len() {
            let slot = self.network.nodes[node].outbox.lingering[index];
            if self.partitions[slot].is_standing_by() {
                self.review(slot);
            }
        }
        // The batch that set the time may have filled and left since.
        let outbox = &mut self.network.nodes[node].outbox;
        let opened = outbox.lingering.iter().filter_map(|slot| self.partitions[*slot].open_since());
        outbox.linger_until = opened.min().map(|opened_at| opened_at + self.cx.config.linger);
        if outbox.linger_until.is_some_and(|until| until > self.cx.now) {
            return false;
        }
        let has_open_batch = outbox.linger_until.is_some();
        self.end_lingering(node);
        has_open_batch
    }

    pub(super) fn end_lingering(&mut self, node: usize) {
        self.network.nodes[node].outbox.linger_until = None;
        for _ in 0..self.network.nodes[node].outbox.lingering.len() {
            if let Some(slot) = self.network.nodes[node].outbox.lingering.pop_front() {
                self.partitions[slot].listed_lingering = false;
                self.hurry(slot);
            }
        }
    }

    /// Lets the batches that are open now go without lingering.
    pub(super) fn hurry(&mut self, slot: usize) {
        let partition = &mut self.partitions[slot];
        partition.hurry_before = partition.shared.ring.opened();
        self.review(slot);
    }

    /// Fails every record that has been accepted, as far as their writers have finished.
    pub(super) fn fail_everything(&mut self, kind: ErrorKind, what: &str, cause: Option<&Cause>) {
        for slot in self.busy_slots() {
            let partition = &mut self.partitions[slot];
            partition.shared.ring.seal();
            partition.absorb(&mut self.cx);
            let cause = cause.cloned().unwrap_or_else(|| self.diagnose(slot));
            self.partitions[slot].give_up(
                Time::NEVER,
                || Failure::new(kind, what).because(cause.clone()),
                &self.cx,
            );
            self.review(slot);
        }
    }

    /// This looks at every partition's head, because a batch can hold an accepted record before
    /// the thread that opened it has announced it.
    pub(super) fn busy_slots(&self) -> Vec<usize> {
        self.partitions
            .iter()
            .filter(|(_, partition)| !partition.is_idle())
            .map(|(slot, _)| slot)
            .collect()
    }

    /// The best account of why a partition's records are not getting through.
    pub(super) fn diagnose(&self, slot: usize) -> Cause {
        let partition = &self.partitions[slot];
        let Some(leader) = partition.leader.map(|slot| &self.network.nodes[slot]) else {
            return self.why_leaderless(slot);
        };
        if partition.admission == Admission::Awaited {
            explain("the partition is not in the transaction yet", Some(self.coordinator_trouble()))
        } else if let Some(trouble) =
            Network::trouble_of(leader).or_else(|| partition.queue.trouble.clone())
        {
            trouble
        } else if self.identity.is_missing(&self.cx) {
            explain("there is no producer id yet", self.identity.trouble.clone())
        } else if leader
            .connection()
            .is_some_and(|connection| self.cx.now < connection.throttled_until)
        {
            leader.cause("has told this client to pause, for exceeding its quota")
        } else if leader.connection().is_some_and(|connection| connection.awaits_only_compression())
        {
            Cause::new(
                "compression is holding it up; lower the compression level or batch.size, or \
                 raise compression.threads",
            )
        } else if partition.queue.is_awaiting_answer() {
            leader.cause("has not answered yet")
        } else if partition.shared.ring.front().is_some_and(|front| front.sealed) {
            Cause::new("a thread has stalled in the middle of a send")
        } else if partition.busy {
            leader.cause("has not caught up with what was sent before")
        } else {
            Cause::new(
                "the slab is held by other partitions or by outcomes that have not been polled, or \
                 an earlier send_async is waiting and is no longer polled",
            )
        }
    }

    fn why_leaderless(&self, slot: usize) -> Cause {
        let partition = &self.partitions[slot];
        let topic = &self.topics.all[partition.topic.number()];
        if topic.count > 0 && topic.is_unknown() {
            explain(DELETED, topic.trouble.clone())
        } else if partition.index as usize >= topic.count {
            Cause::new(format_args!(
                "the partition no longer exists; the topic now has {}, numbered from 0",
                topic.count
            ))
        } else {
            let why =
                self.network.trouble().or_else(|| self.topics.trouble(partition.topic.number()));
            explain("the partition has no leader", why.or_else(|| partition.queue.trouble.clone()))
        }
    }

    fn expire(&mut self, slot: usize) {
        let now = self.cx.turn_began;
        if self.partitions[slot]
            .queue
            .pieces()
            .front()
            .is_some_and(|piece| piece.deadline(&self.cx) <= now)
        {
            let cause = self.diagnose(slot);
            let what =
                format!("delivery.timeout.ms ({:?}) passed", self.cx.config.delivery_timeout);
            let partition = &mut self.partitions[slot];
            partition.give_up(
                now,
                || Failure::new(ErrorKind::TimedOut, &*what).because(cause.clone()),
                &self.cx,
            );
            self.room.made |= partition.settle(&mut self.cx);
        }
    }
}

/// `what`, followed by the cause behind it if there is one.
pub(super) fn explain(what: &str, why: Option<Cause>) -> Cause {
    why.map_or_else(|| Cause::new(what), |why| why.reworded(format_args!("{what}: {why}")))
}
