//! What the sender does when the slab runs short, and when it has made room.

use std::time::Duration;

use super::Sender;
use crate::lockfree::sync::atomic::Ordering::Relaxed;
use crate::time::Time;

/// If hurrying has freed nothing for this long, open batches give their unused pages back.
const STARVED_AFTER: Duration = Duration::from_millis(20);
/// Every waiter tries again this often. That covers one that lost a race for the last pages, and
/// a keyless record in the line of a broker that has since got stuck.
const NUDGE_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub(super) struct Room {
    /// Pages or ring slots were freed, or a leader moved, since waiters were last woken.
    pub(super) made: bool,
    /// A batch may have been opened since all were last sealed.
    pub(super) any_open: bool,
    pressure_since: Option<Time>,
    nudge_at: Option<Time>,
}

impl Sender {
    /// Under pressure nothing lingers. A batch is still left open until it can go, because sealing
    /// at every refusal would shrink batches just when the brokers are the bottleneck.
    pub(super) fn relieve_pressure(&mut self) {
        if self.room.pressure_since.is_none() && self.cx.intake.budget.pressure.load(Relaxed) {
            self.room.pressure_since = Some(self.cx.now);
            self.cx.intake.board.buffer_exhaustions.add(1);
            (0..self.network.nodes.len()).for_each(|node| self.end_lingering(node));
        }
        if self.room.pressure_since.is_some_and(|since| self.cx.is_due(since + STARVED_AFTER)) {
            self.lower_pressure();
            if std::mem::take(&mut self.room.any_open) {
                for slot in self.busy_slots() {
                    self.partitions[slot].shared.ring.seal();
                    self.review(slot);
                }
            }
        }
    }

    /// `signalled` covers the room that the poller of outcomes makes, and a first waiter.
    pub(super) fn serve_line(&mut self, signalled: bool) {
        let made = std::mem::take(&mut self.room.made);
        if made && self.room.pressure_since.is_some() {
            self.lower_pressure();
        }
        let Self { room, cx, .. } = self;
        let nudge = room.nudge_at.is_some_and(|at| cx.is_due(at));
        if !(made || signalled || nudge) {
            return;
        }
        if !cx.intake.line.is_anyone_waiting() {
            room.nudge_at = None;
            return;
        }
        if nudge {
            room.nudge_at = None;
            cx.intake.line.wake_all();
        } else {
            cx.intake.line.wake_firsts();
        }
        cx.wake_by(*room.nudge_at.get_or_insert(cx.now + NUDGE_INTERVAL));
    }

    fn lower_pressure(&mut self) {
        self.room.pressure_since = None;
        self.cx.intake.budget.pressure.store(false, Relaxed);
    }
}
