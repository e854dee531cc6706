//! What the sender does when the slab runs short, and when it has made room.

mod lag;

use std::time::Duration;

use super::Sender;
use crate::accumulator::Topic;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::time::Time;
use crate::types::error::{Error, ErrorKind, Failure, Fate};

/// If hurrying has freed nothing for this long, open batches give their unused pages back.
const STARVED_AFTER: Duration = Duration::from_millis(20);
/// A keyless record waits at one account, and is told of room there at once. Room that is made
/// anywhere else is offered to it this much later, to this many such records at a time.
const KEYLESS_DELAY: Duration = Duration::from_millis(50);
const KEYLESS_AT_ONCE: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Room {
    /// Pages or ring slots were freed, or a leader moved, since waiters were last woken.
    pub(super) made: bool,
    /// A batch may have been opened since all were last sealed.
    pub(super) any_open: bool,
    pressure_since: Option<Time>,
    releases_seen: usize,
    /// How many keyless records have yet to hear of the room that was made, and when the next do.
    keyless_untold: usize,
    tell_keyless_at: Option<Time>,
    lags: Vec<lag::Lag>,
}

impl Sender {
    /// Under pressure nothing lingers. A batch is still left open until it can go, because sealing
    /// at every refusal would shrink batches just when the brokers are the bottleneck.
    pub(super) fn relieve_pressure(&mut self) {
        if self.room.pressure_since.is_none() && self.cx.accumulator.budget.pressure.load(Relaxed) {
            self.room.pressure_since = Some(self.cx.now);
            self.cx.accumulator.board.buffer_exhaustions.add(1);
            (0..self.network.nodes.len()).for_each(|node| self.end_lingering(node));
        }
        if self.room.pressure_since.is_some_and(|since| self.cx.is_due(since + STARVED_AFTER)) {
            self.lower_pressure();
            if std::mem::take(&mut self.room.any_open) {
                // A waiter may have lost a race for the last pages to an opener that gave them back.
                self.room.made = true;
                for slot in self.busy_slots() {
                    self.partitions[slot].shared.ring.seal();
                    self.review(slot);
                }
            }
        }
    }

    /// Fails the sends that have waited too long, and wakes those that may now find room. Nobody
    /// is woken while nothing changes.
    pub(super) fn serve_line(&mut self) {
        self.judge_lag();
        let made = std::mem::take(&mut self.room.made) | self.were_pages_released();
        if made && self.room.pressure_since.is_some() {
            self.lower_pressure();
        }
        if self.cx.is_due(self.cx.accumulator.wait_queue.first_deadline()) {
            let accumulator = self.cx.accumulator.clone();
            accumulator
                .wait_queue
                .expire(self.cx.now, |topic, partition| self.explain_wait(topic, partition));
            self.cx.wake_by(accumulator.wait_queue.first_deadline());
        }
        let Self { room, cx, .. } = self;
        if made && cx.accumulator.wait_queue.is_anyone_waiting() {
            let keyless = cx
                .accumulator
                .wait_queue
                .offer_room(|account| cx.accumulator.budget.admits(account));
            room.keyless_untold = keyless;
        }
        if room.tell_keyless_at.take_if(|at| *at <= cx.now).is_some() {
            let count = room.keyless_untold.min(KEYLESS_AT_ONCE);
            cx.accumulator.wait_queue.wake_keyless(count);
            room.keyless_untold -= count;
        }
        if room.keyless_untold > 0 {
            cx.wake_by(*room.tell_keyless_at.get_or_insert(cx.now + KEYLESS_DELAY));
        }
    }

    /// The poller of outcomes and the driver also give pages back. A spinning sender must not keep
    /// reading a line that every opener writes, so this looks only while a send waits.
    fn were_pages_released(&mut self) -> bool {
        let accumulator = &self.cx.accumulator;
        accumulator.wait_queue.len() > 0 && {
            let releases = accumulator.budget.slab.pages.releases();
            std::mem::replace(&mut self.room.releases_seen, releases) != releases
        }
    }

    /// The error of the sends that have waited for `max.block.ms` in the line of this partition, or
    /// in the topic's own.
    fn explain_wait(&mut self, topic: &Topic, partition: Option<i32>) -> Error {
        if let Some(error) = self.why_unrouted(topic, partition.unwrap_or(0)) {
            return error;
        }
        let slots = &self.topics.all[topic.number()].slots;
        let slot = match partition {
            Some(index) => slots.get(index as usize),
            None => slots.iter().find(|slot| self.partitions[**slot].busy).or(slots.first()),
        };
        let block_max = self.cx.config.block_max;
        let what = format!("no room in buffer.memory within max.block.ms ({block_max:?})");
        let failure = Failure::new(ErrorKind::Full, what).because(slot.map(|s| self.diagnose(*s)));
        failure.fate(Fate::NotWritten).at(topic.name(), partition)
    }

    fn lower_pressure(&mut self) {
        self.room.pressure_since = None;
        self.cx.accumulator.budget.pressure.store(false, Relaxed);
    }
}
