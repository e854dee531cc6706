//! Working out the producer's status, and telling the operator of trouble that lasts.

use std::time::Duration;

use super::schedule::{DELETED, explain};
use super::{Hush, Sender};
use crate::base::time::Time;
use crate::metrics::State;
use crate::protocol::ErrorCode;
use crate::types::error::Cause;

/// The status looks at every partition, so it is worked out this often at most.
pub(super) const INTERVAL: Duration = Duration::from_millis(250);
/// A leader election, or the creation of a topic, is over by then and needs no warning.
const WARN_AFTER: Duration = Duration::from_secs(1);
/// A partition with no records left stays in trouble for this long. Not for ever, because a
/// service that a probe has taken out of use sends nothing that could show it to be well.
const TROUBLE_REMEMBERED: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Health {
    due: Time,
    /// Since when some topic or partition has been in trouble, and whether that was logged.
    troubled: Option<(Time, bool)>,
    trouble_warnings: Hush,
    pub(super) cluster_warnings: Hush,
}

impl Sender {
    /// A turn that comes too soon leaves a timer, and the timer's turn leaves none. So an idle
    /// producer does not wake for this, unless it is in trouble.
    pub(super) fn publish_health_if_due(&mut self) {
        let may_have_recovered =
            self.waits.news && self.cx.accumulator.board.status.state() == State::Connecting;
        if may_have_recovered || self.cx.is_due(self.health.due) {
            self.publish_health();
        }
    }

    pub(super) fn publish_health(&mut self) {
        self.health.due = self.cx.now + INTERVAL;
        let busy = self.partitions.iter().filter(|(_, partition)| partition.busy);
        let oldest_record = busy.filter_map(|(_, partition)| partition.oldest_record()).min();
        let before = self.cx.accumulator.board.status.state();
        let (state, cause) = self.assess(before);
        let status = &self.cx.accumulator.board.status;
        status.oldest_record.set(oldest_record);
        if before != State::Fatal {
            status.publish(state, cause);
        }
        if state == State::Degraded {
            self.cx.wake_by(self.health.due);
        }
    }

    fn assess(&mut self, before: State) -> (State, Option<Cause>) {
        let is_starting = before == State::Connecting && !self.identity.refused;
        let no_identity = self.identity.is_missing(&self.cx).then(|| self.identity.trouble.clone());
        let explain_identity = |why| explain("there is no producer id yet", why);
        if self.waits.is_closing() {
            (State::Closed, None)
        } else if is_starting && self.cluster.is_none() {
            (State::Connecting, Some(self.why_unanswered(None)))
        } else if is_starting && let Some(why) = no_identity {
            (State::Connecting, Some(explain_identity(self.network.trouble().or(why))))
        } else {
            let cause =
                self.broker_trouble().or_else(|| Some(explain_identity(Some(no_identity??))));
            let cause = cause.or_else(|| self.watch_topics());
            (if cause.is_some() { State::Degraded } else { State::Ready }, cause)
        }
    }

    /// A node that leads none of our partitions matters only if every broker has failed. To have
    /// no connection is not enough, since idle ones are closed.
    fn broker_trouble(&self) -> Option<Cause> {
        let mut brokers = self.network.nodes.iter().filter(|node| node.broker_id().is_some());
        let is_cut_off =
            self.network.trouble().is_some() && brokers.all(|node| node.trouble.is_some());
        let mut needed = self
            .network
            .nodes
            .iter()
            .filter(|node| node.leads > 0 || (is_cut_off && node.is_in_use()));
        // Brokers come after the bootstrap list, and their trouble says more.
        needed.rfind(|node| node.trouble.is_some())?.trouble.clone()
    }

    /// Connections log their own failures. This logs the trouble that has no other voice.
    fn watch_topics(&mut self) -> Option<Cause> {
        let (cause, now) = (self.topic_trouble(), self.cx.now);
        match (&cause, &mut self.health.troubled) {
            (Some(_), None) => self.health.troubled = Some((now, false)),
            (Some(cause), Some((since, logged))) => {
                if *since + WARN_AFTER <= now && self.health.trouble_warnings.allows(now) {
                    *logged = true;
                    tracing::warn!("{cause}");
                }
            }
            (None, troubled) => {
                if let Some((_, true)) = troubled.take() {
                    tracing::info!("no topic is in trouble any longer");
                }
            }
        }
        cause
    }

    fn topic_trouble(&self) -> Option<Cause> {
        self.topics.all.iter().find_map(|(_, topic)| {
            let (name, is_held) = (topic.shared.name(), topic.shared.has_handles());
            if let Some(cause) =
                topic.trouble.clone().filter(|cause| is_held && cause.code.is_some())
            {
                let is_deleted = topic.count > 0 && topic.is_unknown();
                let cause = if is_deleted { explain(DELETED, Some(cause)) } else { cause };
                return Some(explain(&format!("topic {name}"), Some(cause)));
            }
            let slot = *topic.slots.iter().find(|slot| {
                let partition = &self.partitions[**slot];
                let is_needed =
                    partition.busy || (is_held && (partition.index as usize) < topic.count);
                let queue = &partition.queue;
                // A record that is too large says nothing of its partition.
                let has_failed = queue
                    .trouble
                    .as_ref()
                    .is_some_and(|cause| !cause.code.is_some_and(ErrorCode::is_too_large));
                let is_recent = self.cx.now < queue.troubled_at + TROUBLE_REMEMBERED;
                (is_needed && partition.leader.is_none())
                    || (has_failed && (partition.busy || is_recent))
            })?;
            let place = format!("topic {name}, partition {}", self.partitions[slot].index);
            Some(explain(&place, Some(self.diagnose(slot))))
        })
    }
}
