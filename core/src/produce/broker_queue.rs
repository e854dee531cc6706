//! The partitions that have something for one connection to a broker.

use std::collections::VecDeque;

use super::capacity::Capacity;
use crate::base::ids::PartitionIndex;
use crate::base::time::Time;

#[derive(Debug, Default)]
pub(super) struct BrokerQueue {
    /// The partitions that can send now. One that has sent goes to the back, so that none starves.
    pub(super) ready: VecDeque<PartitionIndex>,
    /// The partitions whose open batch waits for more records.
    pub(super) lingering: VecDeque<PartitionIndex>,
    /// No later than when the first of those has lingered enough.
    pub(super) linger_until: Option<Time>,
    /// How many partitions use it.
    pub(super) leads: usize,
    pub(super) capacity: Capacity,
    pub(super) last_request_at: Option<Time>,
}

/// How much a broker is needed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BrokerLoad {
    pub(crate) is_leader: bool,
    pub(crate) has_ready_batches: bool,
    pub(crate) has_lingering_batches: bool,
    /// When it was last sent a Produce request.
    pub(crate) last_request_at: Option<Time>,
}

impl BrokerQueue {
    pub(super) fn load(&self) -> BrokerLoad {
        BrokerLoad {
            is_leader: self.leads > 0,
            has_ready_batches: !self.ready.is_empty(),
            has_lingering_batches: !self.lingering.is_empty(),
            last_request_at: self.last_request_at,
        }
    }
}

impl BrokerLoad {
    /// That of two connections together.
    pub(crate) fn with(self, other: Self) -> Self {
        Self {
            is_leader: self.is_leader || other.is_leader,
            has_ready_batches: self.has_ready_batches || other.has_ready_batches,
            has_lingering_batches: self.has_lingering_batches || other.has_lingering_batches,
            last_request_at: self.last_request_at.max(other.last_request_at),
        }
    }

    /// Whether a broker that has no connection should be dialled. Keyless records avoid a leader that
    /// `has_failed`, so only trying again can bring them back to it.
    pub(crate) fn needs_connection(self, has_failed: bool) -> bool {
        self.has_ready_batches || self.has_lingering_batches || (self.is_leader && has_failed)
    }
}
