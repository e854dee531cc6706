//! What a test does to the model from outside, and how it reads the result.

use std::net::SocketAddr;

use uuid::Uuid;

use super::Model;
use super::layout::{Leadership, Topic, check_partition_count};
use super::log::{PartitionLog, Settings, StoredBatch, TopicLog, committed};
use super::sequences::{Receipt, Stamp};
use crate::error::Result;
use crate::topic::is_valid_name;
use crate::{BatchInfo, Error, Fault, Record, Stats, TopicConfig};

/// Topics.
impl Model {
    /// Creates a topic with a replica on every broker.
    pub fn create_topic(&mut self, name: &str, partitions: i32) -> Result<()> {
        self.create_topic_with(name, &TopicConfig::new(partitions))
    }

    /// A topic that was deleted comes back with a new id, empty logs and leader epochs of 0.
    pub fn create_topic_with(&mut self, name: &str, config: &TopicConfig) -> Result<()> {
        if !is_valid_name(name) {
            return Err(Error::new(format!(
                "{name:?} is not a topic name; use 1 to 249 ASCII letters, digits, '.', '_' and '-'"
            )));
        }
        if self.layout.topics.contains_key(name) {
            return Err(Error::new(format!("topic {name:?} already exists; choose another name")));
        }
        check_partition_count(config.partitions)?;
        let brokers = self.layout.broker_count();
        let replicas = config.replicas.unwrap_or(brokers);
        if !(1..=brokers).contains(&replicas) {
            return Err(Error::new(format!(
                "a topic on this cluster can have 1 to {brokers} replicas, not {replicas}"
            )));
        }
        let settings = Settings::parse(&config.settings, self.config.version)?;

        let id = self.add_log(TopicLog { name: name.to_owned(), settings, partitions: Vec::new() });
        self.layout.topics.insert(name.to_owned(), Topic { id, replicas, partitions: Vec::new() });
        self.add_partitions(name, config.partitions)
    }

    /// Gives a topic this many more partitions.
    pub fn add_partitions(&mut self, topic: &str, count: i32) -> Result<()> {
        if count < 1 {
            return Err(Error::new(format!("cannot add {count} partitions; add 1 or more")));
        }
        let total = self.partition_count(topic)?.saturating_add(count);
        check_partition_count(total)?;
        self.layout.grow(topic, total);
        self.log_mut(topic)?.partitions.resize_with(total as usize, PartitionLog::default);
        Ok(())
    }

    /// Deletes a topic. `records_by_incarnation` can still read it.
    pub fn delete_topic(&mut self, topic: &str) -> Result<()> {
        self.layout.topic(topic)?;
        self.layout.topics.remove(topic);
        Ok(())
    }

    /// How many partitions a topic has.
    pub fn partition_count(&self, topic: &str) -> Result<i32> {
        Ok(self.layout.topic(topic)?.partitions.len() as i32)
    }

    /// Gives the next producer id to a producer that is not under test.
    pub fn issue_producer_id(&mut self) -> i64 {
        self.producer_ids.issue()
    }

    /// Appends a batch of one record from such a producer. The record takes an offset and a
    /// sequence number, but is neither counted nor read back.
    pub fn append_for(
        &mut self,
        (producer_id, epoch): (i64, i16),
        first_sequence: i32,
        topic: &str,
        partition: i32,
    ) -> Result<()> {
        self.layout.partition(topic, partition)?;
        let timestamp = self.now_ms;
        let log = &mut self.log_mut(topic)?.partitions[partition as usize];
        let stamp =
            Stamp { producer_id, epoch, first_sequence, record_count: 1, transactional: false };
        log.sequences.remember(stamp, Receipt { base_offset: log.end_offset, timestamp });
        log.end_offset += 1;
        Ok(())
    }

    /// Stores a log under a topic id that has not been used.
    pub(super) fn add_log(&mut self, log: TopicLog) -> Uuid {
        let id = Uuid::from_u64_pair(u64::from_be_bytes(*b"kuringid"), self.logs.len() as u64);
        self.logs.insert(id, log);
        id
    }

    pub(super) fn log_mut(&mut self, topic: &str) -> Result<&mut TopicLog> {
        let id = self.layout.topic(topic)?.id;
        Ok(self.logs.get_mut(&id).expect("every topic has a log"))
    }
}

/// Leaders and brokers.
impl Model {
    /// The broker that leads a partition, if one does.
    pub fn leader(&self, topic: &str, partition: i32) -> Result<Option<i32>> {
        Ok(self.layout.partition(topic, partition)?.leader())
    }

    /// The brokers that hold a partition.
    pub fn replicas(&self, topic: &str, partition: i32) -> Result<Vec<i32>> {
        Ok(self.layout.partition(topic, partition)?.replicas.clone())
    }

    /// Those of a partition's replicas whose brokers are running.
    pub fn in_sync_replicas(&self, topic: &str, partition: i32) -> Result<Vec<i32>> {
        Ok(self.layout.in_sync(self.layout.partition(topic, partition)?).collect())
    }

    /// Changes the address that a broker is advertised at.
    pub fn set_address(&mut self, broker: i32, address: SocketAddr) -> Result<()> {
        self.layout.broker_mut(broker)?.address = address;
        Ok(())
    }

    /// Names the rack that a broker is advertised in.
    pub fn set_rack(&mut self, broker: i32, rack: &str) -> Result<()> {
        self.layout.broker_mut(broker)?.rack = Some(short_text("a rack's name", rack)?);
        Ok(())
    }

    /// The id that the brokers report.
    pub fn cluster_id(&self) -> &str {
        &self.layout.cluster_id
    }

    /// Changes the id that the brokers report, and nothing else.
    pub fn set_cluster_id(&mut self, id: &str) -> Result<()> {
        self.layout.cluster_id = short_text("a cluster id", id)?;
        Ok(())
    }

    /// Raises the leader epoch. A broker that held no replica takes over the first one.
    pub fn move_leader(&mut self, topic: &str, partition: i32, broker: i32) -> Result<()> {
        self.layout.running(broker)?;
        let partition = self.layout.partition_mut(topic, partition)?;
        if !partition.replicas.contains(&broker) {
            partition.replicas[0] = broker;
        }
        partition.change_leadership(Leadership::Led(broker));
        Ok(())
    }

    /// Leaves a partition without a leader until `move_leader` gives it one.
    pub fn remove_leader(&mut self, topic: &str, partition: i32) -> Result<()> {
        self.layout.partition_mut(topic, partition)?.change_leadership(Leadership::Withheld);
        Ok(())
    }

    /// Whether a broker exists and is running. One that is not closes every connection.
    pub fn is_up(&self, broker: i32) -> bool {
        self.layout.is_up(broker)
    }

    /// Takes a broker out of the metadata, and moves its partitions to replicas that are up.
    pub fn stop_broker(&mut self, broker: i32) -> Result<()> {
        self.stop(broker, true)
    }

    /// Takes a broker out of the metadata, and leaves its partitions leaderless.
    pub fn stop_broker_leaderless(&mut self, broker: i32) -> Result<()> {
        self.stop(broker, false)
    }

    /// Brings a broker back, as leader of those of its partitions that lost theirs to a stop.
    /// It has forgotten the producers that [`expire_producers`](Self::expire_producers) would drop.
    pub fn start_broker(&mut self, broker: i32) -> Result<()> {
        if self.layout.broker(broker)?.up {
            return Err(Error::new(format!(
                "broker {broker} is already running; call `stop_broker` first"
            )));
        }
        self.layout.start(broker);
        self.started.push(broker);
        Ok(())
    }

    /// Makes a broker go on answering Metadata requests with the cluster as it is now. It still
    /// judges Produce requests by the true state.
    pub fn freeze_metadata(&mut self, broker: i32) -> Result<()> {
        self.check_broker(broker)?;
        self.stale_layouts.insert(broker, self.layout.clone());
        Ok(())
    }

    /// Makes a broker tell the truth again.
    pub fn thaw_metadata(&mut self, broker: i32) -> Result<()> {
        self.check_broker(broker)?;
        self.stale_layouts.remove(&broker);
        Ok(())
    }

    pub(crate) fn check_broker(&self, broker: i32) -> Result<()> {
        self.layout.broker(broker).map(drop)
    }

    fn stop(&mut self, broker: i32, fail_over: bool) -> Result<()> {
        if !self.layout.broker(broker)?.up {
            return Err(Error::new(format!(
                "broker {broker} is already stopped; call `start_broker` first"
            )));
        }
        self.layout.stop(broker, fail_over);
        Ok(())
    }
}

/// Scripted faults.
impl Model {
    /// Scripts a fault for coming requests. Fails if it could never strike.
    pub fn inject(&mut self, fault: Fault) -> Result<()> {
        if let Some(flaw) = fault.flaw(self.config.version) {
            return Err(Error::new(format!("cannot inject this fault: {flaw}")));
        }
        if let Some(broker) = fault.broker {
            self.check_broker(broker)?;
        }
        self.faults.push(fault);
        Ok(())
    }

    /// How many more requests the injected faults will strike.
    pub fn pending_faults(&self) -> usize {
        self.faults.iter().fold(0, |total, fault| total.saturating_add(fault.times))
    }

    /// Withdraws the faults that have yet to strike.
    pub fn clear_faults(&mut self) {
        self.faults.clear();
    }
}

/// Reading back.
impl Model {
    /// The counters. Connections are not the model's business, so it counts none.
    pub fn stats(&self) -> &Stats {
        &self.stats
    }

    /// The records of a partition that a `read_committed` consumer sees, by offset.
    pub fn records(&self, topic: &str, partition: i32) -> Result<Vec<Record>> {
        Ok(committed(self.stored(topic, partition)?).flat_map(StoredBatch::records).collect())
    }

    /// All records of a partition, by offset.
    pub fn uncommitted_records(&self, topic: &str, partition: i32) -> Result<Vec<Record>> {
        Ok(self.stored(topic, partition)?.iter().flat_map(StoredBatch::records).collect())
    }

    /// All the partition's records in each topic that has had this name, oldest topic first.
    pub fn records_by_incarnation(&self, topic: &str, partition: i32) -> Result<Vec<Vec<Record>>> {
        self.check_stores()?;
        let incarnations = self.logs.values().filter(|log| log.name == topic).map(|log| {
            let log = log.partitions.get(partition as usize).into_iter();
            log.flat_map(|log| &log.batches).flat_map(StoredBatch::records).collect()
        });
        Ok(incarnations.collect())
    }

    /// All batches of a partition, by offset.
    pub fn batches(&self, topic: &str, partition: i32) -> Result<Vec<BatchInfo>> {
        Ok(self.stored(topic, partition)?.iter().map(|batch| batch.info).collect())
    }

    pub(crate) fn stored(&self, topic: &str, partition: i32) -> Result<&[StoredBatch]> {
        self.check_stores()?;
        self.layout.partition(topic, partition)?;
        let id = self.layout.topic(topic)?.id;
        Ok(&self.logs[&id].partitions[partition as usize].batches)
    }

    fn check_stores(&self) -> Result<()> {
        if self.config.count_only {
            return Err(Error::new(
                "a count-only cluster stores nothing; read `stats`, or build it without `count_only`",
            ));
        }
        Ok(())
    }
}

/// Old versions give a string's length in an `i16`.
fn short_text(what: &str, text: &str) -> Result<String> {
    if i16::try_from(text.len()).is_err() {
        return Err(Error::new(format!("{what} can have 32767 bytes; choose a shorter one")));
    }
    Ok(text.to_owned())
}
