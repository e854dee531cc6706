use super::Cluster;
use crate::{CommittedOffset, Error, GroupMember};

/// Transactions and consumer groups.
impl Cluster {
    /// The broker that coordinates all transactions. It starts as broker 1, and fails over.
    pub fn transaction_coordinator(&self) -> i32 {
        self.shared.lock().model.transaction_coordinator()
    }

    /// Makes a running broker the coordinator of all transactions.
    pub fn move_transaction_coordinator(&self, broker: i32) -> Result<(), Error> {
        self.shared.lock().model.move_transaction_coordinator(broker)
    }

    /// Makes a running broker the coordinator of all groups, which starts as the last broker.
    pub fn move_group_coordinator(&self, broker: i32) -> Result<(), Error> {
        self.shared.lock().model.move_group_coordinator(broker)
    }

    /// Sets the level of the feature `transaction.version`, which tells new connections which
    /// protocol to use. It is 1 or 2 (the default), and only Kafka 4 has it.
    pub fn set_transaction_version(&self, level: i16) -> Result<(), Error> {
        self.shared.lock().model.set_transaction_version(level)
    }

    /// Leaves transactions decided and unfinished, as they are in Kafka for a moment. Their
    /// records stay unreadable, and their producers get `CONCURRENT_TRANSACTIONS`.
    pub fn hold_markers(&self) {
        self.shared.lock().model.hold_markers();
    }

    /// Finishes the decided transactions, and later ones at once.
    pub fn release_markers(&self) {
        self.shared.lock().model.release_markers();
    }

    /// Whether the coordinator knows of an undecided transaction with this transactional id.
    pub fn has_open_transaction(&self, id: &str) -> bool {
        self.shared.lock_now().model.has_open_transaction(id)
    }

    /// Aborts an open transaction now, as `transaction.timeout.ms` would later.
    pub fn time_out_transaction(&self, id: &str) -> Result<(), Error> {
        self.shared.lock().model.time_out_transaction(id)
    }

    /// Forgets an idle transactional id, as `transactional.id.expiration.ms` does.
    pub fn expire_transactional_id(&self, id: &str) -> Result<(), Error> {
        self.shared.lock().model.expire_transactional_id(id)
    }

    /// Uses up an idle transactional id's epochs, so that the next producer to start has `left`
    /// after its first. After those it is given a new producer id.
    pub fn use_up_epochs(&self, id: &str, left: u8) -> Result<(), Error> {
        self.shared.lock().model.use_up_epochs(id, left)
    }

    /// Makes a new member the only one of a group, in a new generation. Offsets that are sent for
    /// an earlier member are then refused.
    pub fn join_group(&self, group: &str, instance_id: Option<&str>) -> GroupMember {
        self.shared.lock().model.join_group(group, instance_id)
    }

    /// The offset that transactions have committed for a group and partition.
    pub fn committed_offset(
        &self,
        group: &str,
        topic: &str,
        partition: i32,
    ) -> Result<Option<CommittedOffset>, Error> {
        self.shared.lock().model.committed_offset(group, topic, partition)
    }
}
