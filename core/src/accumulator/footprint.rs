//! Lists the heap memory that a send writes to, so that its page faults can be taken ahead of it.

use std::sync::Arc;

use super::Accumulator;
use crate::base::sync::lock;
use crate::buffer::residency::Footprint;

impl Accumulator {
    /// Adds all that a send writes to on the heap, whether its record is accepted or refused.
    ///
    /// The sender's waker cannot be looked into, so it is called, which writes what a send would.
    pub fn trace_sends(self: &Arc<Self>, footprint: &mut Footprint) {
        footprint.add_shared(self);
        footprint.add(&*self.stats);
        self.budget.trace(footprint);
        self.guesses.trace(footprint);
        self.spare_lists.trace(footprint);
        lock(&self.newest_gate).upgrade().iter().for_each(|gate| footprint.add_shared(gate));
        for topic in self.topics.all() {
            footprint.add_shared(&topic);
            footprint.add_shared(topic.name());
            let holding = topic.holding.as_deref().inspect(|holding| footprint.add(*holding));
            let partitions = topic.table.get().into_iter().flatten();
            for partition in partitions.chain(holding.map(|holding| &holding.partition)) {
                footprint.add_shared(partition);
            }
        }
        (self.wake_sender)();
    }
}
