//! When open batches have waited long enough for more records.
//!
//! `linger.ms` is kept for each broker: when one batch's time is up, the broker's other batches go
//! with it. A slow stream over many partitions then costs one request for each linger, and not one
//! for each partition.

use std::time::Duration;

use super::ProduceQueues;
use super::lookahead::look_ahead;
use crate::base::ids::{NodeIndex, PartitionIndex};
use crate::context::Context;

/// How early a broker's batches may go along with another's, if a quarter of the linger is no less.
const EARLY_MAX: Duration = Duration::from_millis(1);

impl ProduceQueues {
    /// Ends the lingers that are due. The batches of any broker that is nearly due go as well. That
    /// brings the brokers into step, and their requests then share one wake-up and one system call.
    pub(crate) fn end_due_lingers(&mut self, cx: &Context) {
        let mut any_was_due = false;
        for node in self.node_indexes() {
            any_was_due |= self.end_linger_if_due(node, cx);
        }
        if !any_was_due {
            return;
        }
        let linger = cx.config.linger;
        let soon = cx.now + EARLY_MAX.min(linger / 4);
        for node in self.node_indexes() {
            let is_nearly_due = |index: &PartitionIndex| {
                let partition = &self.partitions[*index];
                !partition.is_standing_by()
                    && partition.open_since().is_some_and(|since| since + linger <= soon)
            };
            let broker = &self.brokers[node];
            if broker.linger_until.is_some_and(|until| until <= soon)
                && broker.lingering.iter().any(is_nearly_due)
            {
                self.end_linger(node, cx);
            }
        }
    }

    /// Lets every batch that lingers now go.
    pub(crate) fn end_all_lingers(&mut self, cx: &Context) {
        self.node_indexes().for_each(|node| self.end_linger(node, cx));
    }

    /// Lets the partition's batches that are open now go without lingering.
    pub(super) fn skip_linger(&mut self, index: PartitionIndex, cx: &Context) {
        let partition = &mut self.partitions[index];
        partition.no_linger_before = partition.shared.ring.opened();
        self.review(index, cx);
    }

    /// Says whether one of the node's open batches had lingered enough.
    fn end_linger_if_due(&mut self, node: NodeIndex, cx: &Context) -> bool {
        if self.brokers[node].linger_until.is_none_or(|until| until > cx.now) {
            return false;
        }
        // The batch that set the time may have filled and left since.
        let mut oldest = None;
        for place in 0..self.brokers[node].lingering.len() {
            let lingering = &self.brokers[node].lingering;
            look_ahead(&self.partitions, |steps| lingering.get(place + steps).copied());
            let index = lingering[place];
            // A standby that no record has joined ends by itself, and takes no other batch along.
            if self.partitions[index].is_standing_by() {
                self.review(index, cx);
            }
            oldest = self.partitions[index].open_since().into_iter().chain(oldest).min();
        }
        let broker = &mut self.brokers[node];
        broker.linger_until = oldest.map(|opened_at| opened_at + cx.config.linger);
        if broker.linger_until.is_some_and(|until| until > cx.now) {
            return false;
        }
        let has_open_batch = broker.linger_until.is_some();
        self.end_linger(node, cx);
        has_open_batch
    }

    fn end_linger(&mut self, node: NodeIndex, cx: &Context) {
        self.brokers[node].linger_until = None;
        for _ in 0..self.brokers[node].lingering.len() {
            look_ahead(&self.partitions, |steps| self.brokers[node].lingering.get(steps).copied());
            if let Some(index) = self.brokers[node].lingering.pop_front() {
                self.partitions[index].is_listed_lingering = false;
                self.skip_linger(index, cx);
            }
        }
    }
}
