//! Giving a queue's batches new sequence numbers: after a gap, or for a topic that was re-created.

use super::failures::BEHIND_A_GAP;
use super::{BatchQueue, PartitionName};
use crate::client::ConnectionId;
use crate::context::Context;
use crate::produce::batch::ProducerBatch;
use crate::types::error::{ErrorKind, Failure};

const OVERTAKEN: &str =
    "later records may be in the log already, and a retry would break their order";
const RECREATED: &str = "an earlier attempt went unanswered and the topic has been re-created, so a \
                         retry could duplicate it or pass for another producer's records";

/// What is known of the attempts in doubt when a topic turns out to be a new one.
///
/// A new topic id may mean that the cluster was rebuilt. Our producer id may then be another
/// producer's, whose batches ours would be taken for. So the batches need sequences under a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NewLog {
    /// They carried the old topic's id, so none is in the new topic.
    WasNotReached,
    /// They went by name, and may be in it. But their connection has outlived the change, so the
    /// cluster is the same, and they can keep their sequences.
    InSameCluster,
    /// They went by name, and the cluster may have been rebuilt. Or the id has changed twice.
    MayHaveBeenReached,
}

impl BatchQueue {
    /// `is_open` says whether a connection still is.
    pub(in crate::produce) fn topic_was_recreated(
        &mut self,
        is_open: impl Fn(ConnectionId) -> bool,
        cx: &Context,
    ) {
        let is_still_connected = self.last_connection.is_some_and(is_open);
        self.acknowledged_until = None;
        if cx.config.transactional_id.is_some() || !cx.config.idempotent {
            return self.start_afresh();
        }
        self.disown_sequences();
        self.new_log = Some(match (self.was_sent_by_name, is_still_connected) {
            // Stale metadata may have changed the id back, before anything was renumbered.
            (false, _) if self.new_log.is_some() => NewLog::MayHaveBeenReached,
            (false, _) => NewLog::WasNotReached,
            (true, true) => NewLog::InSameCluster,
            (true, false) => NewLog::MayHaveBeenReached,
        });
    }

    /// Sequences change only while no batch is in flight.
    pub(in crate::produce) fn renumber_if_due(&mut self, name: PartitionName<'_>) {
        if self.in_flight == 0 {
            if let Some(new_log) = self.new_log.take() {
                self.renumber_for(new_log, name);
            }
            if self.needs_renumbering && self.next_probe().is_none() {
                self.end_probes();
                self.renumber_after_gap(name);
            }
        }
    }

    fn renumber_for(&mut self, new_log: NewLog, name: PartitionName<'_>) {
        let may_be_there = |batch: &ProducerBatch| match new_log {
            NewLog::WasNotReached => batch.may_be_written() && batch.verdict.is_some(),
            NewLog::InSameCluster | NewLog::MayHaveBeenReached => batch.may_be_written(),
        };
        let last_written = self.batches.iter().rposition(may_be_there);
        let kept = last_written.filter(|_| new_log == NewLog::InSameCluster).map_or(0, |at| at + 1);
        self.needs_renumbering &= kept > 0;
        self.is_gap_final = false;
        self.acknowledged_until = None;
        for index in kept..self.batches.len() {
            let batch = &mut self.batches[index];
            if batch.verdict.is_some() {
                continue;
            }
            // A broker with stale metadata can make the id change back, to a topic that the batch
            // has been sent to. So it is renumbered once at most.
            let is_lost = batch.doubt.as_mut().is_some_and(|doubt| {
                std::mem::replace(&mut doubt.was_renumbered, true)
                    || new_log != NewLog::WasNotReached
            });
            if is_lost || Some(index) < last_written {
                let what = if is_lost { RECREATED } else { OVERTAKEN };
                let failure = Failure::new(ErrorKind::Broker, what);
                self.fail(index, failure.because(self.last_cause()), name);
            } else {
                batch.set_sequence(None);
                batch.precedes_gap = false;
            }
        }
    }

    /// Applies rules 3 and 4.
    fn renumber_after_gap(&mut self, name: PartitionName<'_>) {
        (self.needs_renumbering, self.has_gap) = (false, true);
        let last_written = self.batches.iter().rposition(ProducerBatch::may_be_written);
        for index in 0..self.batches.len() {
            let batch = &mut self.batches[index];
            let what = match batch.is_in_doubt() {
                _ if batch.verdict.is_some() => continue,
                true => BEHIND_A_GAP,
                false if Some(index) < last_written => OVERTAKEN,
                false => {
                    batch.set_sequence(None);
                    batch.precedes_gap = false;
                    continue;
                }
            };
            self.fail(
                index,
                Failure::new(ErrorKind::Broker, what).because(self.last_cause()),
                name,
            );
        }
    }
}
