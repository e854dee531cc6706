//! What the sender does for the sends that wait for room in the slab.
//!
//! The accumulator's wait queue holds those sends. This part frees memory sooner while they wait, wakes
//! them when room has been made, and fails them at `max.block.ms`. Nobody is woken while nothing changes.

use std::time::Duration;

use super::lookups::why_unrouted;
use crate::accumulator::Topic;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::time::Time;
use crate::context::Context;
use crate::produce::ProduceQueues;
use crate::status::Diagnosis;
use crate::types::error::{Error, ErrorKind, Failure, Fate};

/// If ending the lingers has freed nothing for this long, open batches give their unused pages back.
const STARVED_AFTER: Duration = Duration::from_millis(20);
/// A keyless record waits at one account of the budget, and is told of room there at once. Room that is
/// made anywhere else is offered to it this much later, to this many such records at a time.
const KEYLESS_DELAY: Duration = Duration::from_millis(50);
const KEYLESS_AT_ONCE: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Backpressure {
    /// Since when an append has been refused for want of room, with none made since.
    pressure_since: Option<Time>,
    /// Room may have been made since the waiting sends were last woken.
    has_new_room: bool,
    /// A batch may have been opened since all were last sealed.
    has_open_batches: bool,
    /// How many times pages had been released when this last looked.
    releases_seen: usize,
    /// How many keyless records have yet to hear of the room that was made, and when the next do.
    keyless_untold: usize,
    tell_keyless_at: Option<Time>,
}

impl Backpressure {
    pub(crate) fn next_deadline(&self, cx: &Context) -> Time {
        let starved_at = self.pressure_since.map(|since| since + STARVED_AFTER);
        let own = starved_at.into_iter().chain(self.tell_keyless_at);
        own.fold(cx.accumulator.wait_queue.first_deadline(), Time::min)
    }

    pub(crate) fn note_room(&mut self) {
        self.has_new_room = true;
    }

    pub(crate) fn note_open_batch(&mut self) {
        self.has_open_batches = true;
    }

    /// Under pressure nothing lingers. A batch is still left open until it can go, because sealing at
    /// every refusal would shrink batches just when the brokers are the bottleneck.
    pub(crate) fn relieve(&mut self, produce: &mut ProduceQueues, cx: &Context) {
        if self.pressure_since.is_none() && cx.accumulator.budget.pressure.load(Relaxed) {
            self.pressure_since = Some(cx.now);
            cx.accumulator.stats.buffer_exhaustions.add(1);
            produce.end_all_lingers(cx);
            produce.end_kept_standbys(cx);
        }
        if self.pressure_since.is_some_and(|since| since + STARVED_AFTER <= cx.now) {
            self.lower_pressure(cx);
            self.has_new_room |= cx.accumulator.recovered().is_some_and(|it| it.make_room(cx.now));
            if std::mem::take(&mut self.has_open_batches) {
                // A waiter may have lost a race for the last pages to an opener that gave them back.
                self.has_new_room = true;
                produce.busy_indexes().into_iter().for_each(|index| produce.seal(index, cx));
            }
        }
    }

    /// Fails the sends that have waited too long, and wakes those that may now find room.
    pub(crate) fn serve_waiting_sends<T>(&mut self, view: &Diagnosis<'_, T>) {
        let cx = view.cx;
        let (wait_queue, budget) = (&cx.accumulator.wait_queue, &cx.accumulator.budget);
        let has_new_room = std::mem::take(&mut self.has_new_room) | self.were_pages_released(cx);
        if has_new_room && self.pressure_since.is_some() {
            self.lower_pressure(cx);
        }
        if wait_queue.first_deadline() <= cx.now {
            wait_queue.expire(cx.now, |topic, partition| explain_wait(topic, partition, view));
        }
        if has_new_room && wait_queue.is_anyone_waiting() {
            self.keyless_untold = wait_queue.offer_room(|account| budget.admits(account));
        }
        if self.tell_keyless_at.take_if(|at| *at <= cx.now).is_some() {
            let count = self.keyless_untold.min(KEYLESS_AT_ONCE);
            wait_queue.wake_keyless(count);
            self.keyless_untold -= count;
        }
        let next = self.tell_keyless_at.unwrap_or(cx.now + KEYLESS_DELAY);
        self.tell_keyless_at = (self.keyless_untold > 0).then_some(next);
    }

    /// The poller of outcomes and the driver also give pages back. A spinning sender must not keep
    /// reading a cache line that every opener writes, so this looks only while a send waits.
    fn were_pages_released(&mut self, cx: &Context) -> bool {
        cx.accumulator.wait_queue.len() > 0 && {
            let releases = cx.accumulator.budget.slab.pages.releases();
            std::mem::replace(&mut self.releases_seen, releases) != releases
        }
    }

    fn lower_pressure(&mut self, cx: &Context) {
        self.pressure_since = None;
        cx.accumulator.budget.pressure.store(false, Relaxed);
    }
}

/// The error of the sends that have waited for `max.block.ms`, for this partition or for any.
fn explain_wait<T>(topic: &Topic, number: Option<i32>, view: &Diagnosis<'_, T>) -> Error {
    // With a holding ring, a send waits for nothing but room.
    let is_held = topic.holding.is_some() && view.metadata.has_opened(topic);
    if !is_held && let Some(error) = why_unrouted(topic, number.unwrap_or(0), view) {
        return error;
    }
    let busy = || view.produce.partitions_of(topic.index()).find(|partition| partition.is_busy());
    let partition = number.is_none().then(busy).flatten();
    let partition = partition.or(view.produce.partition_of(topic.index(), number.unwrap_or(0)));
    let partition = partition.or_else(|| view.produce.partitions_of(topic.index()).next());
    let what =
        format!("no room in buffer.memory within max.block.ms ({:?})", view.cx.config.block_max);
    let cause = partition.map(|partition| view.of_partition(partition));
    Failure::new(ErrorKind::Full, what)
        .because(cause)
        .fate(Fate::NotWritten)
        .at(topic.name(), number)
}
