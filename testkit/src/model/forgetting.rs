//! The ways in which a cluster loses what it knows of producers.

use super::Model;
use super::log::{PartitionLog, TopicLog};
use super::transaction::ProducerIds;
use crate::error::Result;

impl Model {
    /// Drops all that a partition knows of producers' sequences, as retention does. It keeps those
    /// of open transactions.
    pub fn forget_producers(&mut self, topic: &str, partition: i32) -> Result<()> {
        self.layout.partition(topic, partition)?;
        self.log_mut(topic)?.partitions[partition as usize].sequences.forget_idle();
        Ok(())
    }

    /// Does what Kafka's brokers do every ten minutes. Each partition forgets the producers whose
    /// last batch has a record timestamp a day or more before `now_ms`, unless they have a
    /// transaction open there.
    pub fn expire_producers(&mut self, now_ms: i64) {
        let cutoff_ms = now_ms.saturating_sub(self.config.producer_expiration_ms);
        for log in self.logs.values_mut().flat_map(|topic| &mut topic.partitions) {
            log.sequences.expire(cutoff_ms);
        }
    }

    /// Shuts a broker down cleanly and starts it again. It leads the same partitions under higher
    /// leader epochs. It loads producers from a snapshot, which has only the last batch of each, so
    /// it answers `OUT_OF_ORDER_SEQUENCE_NUMBER` to a resend of an earlier one.
    pub fn restart_broker(&mut self, broker: i32) -> Result<()> {
        self.stop_broker_leaderless(broker)?;
        for log in self.logs.values_mut().flat_map(|topic| &mut topic.partitions) {
            log.sequences.snapshot_on(broker);
        }
        self.start_broker(broker)
    }

    /// Replaces the cluster with a new one that has the same id, addresses and topics. The topics
    /// have new ids, empty logs and leader epochs of 0, and producer ids start again.
    /// `records_by_incarnation` can still read the old logs. The caller closes the connections.
    pub fn rebuild(&mut self) {
        for (name, mut topic) in std::mem::take(&mut self.layout.topics) {
            let count = std::mem::take(&mut topic.partitions).len();
            let settings = self.logs[&topic.id].settings;
            let partitions = vec![PartitionLog::default(); count];
            topic.id = self.add_log(TopicLog { name: name.clone(), settings, partitions });
            self.layout.topics.insert(name.clone(), topic);
            self.layout.grow(&name, count as i32);
        }
        self.producer_ids = ProducerIds::new();
        self.features_epoch = 1;
        self.stale_layouts.clear();
        self.transactions.clear();
        self.groups.clear();
    }

    /// A broker that starts leaves out the expired producers as it loads its partitions. Starting
    /// is given no time, so this waits until the model is next told one.
    pub(super) fn load_producers(&mut self) {
        let cutoff_ms = self.now_ms.saturating_sub(self.config.producer_expiration_ms);
        while let Some(broker) = self.started.pop() {
            for log in self.logs.values_mut().flat_map(|topic| &mut topic.partitions) {
                log.sequences.expire_on(broker, cutoff_ms);
            }
        }
    }
}
