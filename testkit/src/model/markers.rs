//! How transactions end, and what a test does to them from outside.

use super::Model;
use super::transaction::{LAST_EPOCH, Part, Phase, Transaction};
use crate::error::Result;
use crate::{Error, KafkaVersion};

impl Model {
    /// Aborts the transactions whose time has run out, and writes the markers that are due. Every
    /// request does this too.
    pub fn advance(&mut self, now_ms: i64) {
        self.now_ms = now_ms;
        self.load_producers();
        for transaction in self.transactions.values_mut() {
            if matches!(transaction.phase, Phase::Open { expires_ms } if expires_ms < now_ms) {
                transaction.fence();
            }
        }
        self.write_markers();
    }

    /// Sets the finalized level of the feature `transaction.version`, and raises the epoch of the
    /// finalized features.
    pub fn set_transaction_version(&mut self, level: i16) -> Result<()> {
        if self.config.version < KafkaVersion::V4 || !(1..=2).contains(&level) {
            return Err(Error::new(format!(
                "transaction.version cannot be {level}; it is 1 or 2, and only Kafka 4 has it"
            )));
        }
        self.transaction_version = level;
        self.features_epoch += 1;
        Ok(())
    }

    /// The broker that coordinates all transactions.
    pub fn transaction_coordinator(&self) -> i32 {
        self.layout.transaction_coordinator
    }

    /// Makes a running broker the coordinator of all transactions.
    pub fn move_transaction_coordinator(&mut self, broker: i32) -> Result<()> {
        self.layout.transaction_coordinator = self.layout.running(broker)?;
        Ok(())
    }

    /// Leaves transactions decided and unfinished until `release_markers`.
    pub fn hold_markers(&mut self) {
        self.holds_markers = true;
    }

    /// Finishes the decided transactions, and later ones at once.
    pub fn release_markers(&mut self) {
        self.holds_markers = false;
        self.write_markers();
    }

    /// Whether a transaction of this id has begun and is not decided.
    pub fn has_open_transaction(&self, id: &str) -> bool {
        self.transactions.get(id).is_some_and(|found| matches!(found.phase, Phase::Open { .. }))
    }

    /// Aborts an open transaction as its timeout would.
    pub fn time_out_transaction(&mut self, id: &str) -> Result<()> {
        if !self.has_open_transaction(id) {
            return Err(Error::new(format!("{id:?} has no open transaction; write in one first")));
        }
        self.transactions.entry(id.to_owned()).and_modify(Transaction::fence);
        self.write_markers();
        Ok(())
    }

    /// Forgets an idle transactional id, as `transactional.id.expiration.ms` does.
    pub fn expire_transactional_id(&mut self, id: &str) -> Result<()> {
        self.check_idle(id)?;
        self.transactions.remove(id);
        Ok(())
    }

    /// Uses up an idle id's epochs, so that the next producer to start has `left` after its first.
    pub fn use_up_epochs(&mut self, id: &str, left: u8) -> Result<()> {
        self.check_idle(id)?;
        let new = || Transaction::new(self.producer_ids.issue(), 1);
        let transaction = self.transactions.entry(id.to_owned()).or_insert_with(new);
        transaction.epoch = transaction.epoch.max(LAST_EPOCH - 1 - i16::from(left));
        transaction.phase = Phase::Empty;
        Ok(())
    }

    pub(super) fn write_markers(&mut self) {
        for transaction in self.transactions.values_mut().filter(|_| !self.holds_markers) {
            let Phase::Ending(marker) = transaction.phase else { continue };
            for part in std::mem::take(&mut transaction.parts) {
                match part {
                    Part::Partition(topic, index) => {
                        let topic = self.logs.get_mut(&topic).expect("every topic has a log");
                        topic.partitions[index as usize].write_marker(marker, self.now_ms);
                    }
                    Part::Group(id) => self.groups.entry(id).or_default().write_marker(marker),
                }
            }
            transaction.phase = Phase::Ended { committed: marker.committed };
            let stats = &mut self.stats;
            *(if marker.committed { &mut stats.commits } else { &mut stats.aborts }) += 1;
        }
    }

    fn check_idle(&self, id: &str) -> Result<()> {
        match self.transactions.get(id).map(|transaction| transaction.phase) {
            Some(Phase::Open { .. } | Phase::Ending(_)) => {
                Err(Error::new(format!("{id:?} is in a transaction; let that end first")))
            }
            _ => Ok(()),
        }
    }
}
