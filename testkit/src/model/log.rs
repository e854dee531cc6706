//! What a topic stores.

use std::sync::Arc;

use super::sequences::Sequences;
use super::transaction::Marker;
use crate::batch::Batch;
use crate::error::Result;
use crate::{BatchInfo, Error, KafkaVersion, Record};

#[derive(Clone, Debug)]
pub(super) struct TopicLog {
    pub(super) name: String,
    pub(super) settings: Settings,
    pub(super) partitions: Vec<PartitionLog>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct PartitionLog {
    pub(super) end_offset: i64,
    pub(super) sequences: Sequences,
    pub(super) batches: Vec<StoredBatch>,
}

impl PartitionLog {
    /// Ends the producer's transaction here. The marker takes an offset even if it wrote nothing.
    pub(super) fn write_marker(&mut self, marker: Marker, now_ms: i64) {
        self.end_offset += 1;
        let Some(first_offset) = self.sequences.end_transaction(marker.producer, now_ms) else {
            return;
        };
        let since =
            self.batches.iter_mut().rev().take_while(|b| b.info.base_offset >= first_offset);
        for batch in since.filter(|batch| batch.info.producer_id == marker.producer.0) {
            batch.standing = if marker.committed { Standing::Committed } else { Standing::Aborted };
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// Its transaction committed, or it is in none.
    Committed,
    Undecided,
    Aborted,
}

/// The batches that a `read_committed` consumer sees. It stops at the first open transaction.
pub(crate) fn committed(batches: &[StoredBatch]) -> impl Iterator<Item = &StoredBatch> {
    let stable = batches.iter().take_while(|batch| batch.standing != Standing::Undecided);
    stable.filter(|batch| batch.standing == Standing::Committed)
}

/// Kept as it arrived, which takes a fraction of the memory of decoded records.
#[derive(Clone, Debug)]
pub(crate) struct StoredBatch {
    pub(super) info: BatchInfo,
    pub(super) log_append_time: Option<i64>,
    pub(super) standing: Standing,
    pub(super) bytes: Arc<[u8]>,
}

impl StoredBatch {
    pub(crate) fn records(&self) -> Vec<Record> {
        let mut records = Batch::parse(&self.bytes)
            .and_then(|batch| batch.records())
            .expect("the batch was checked before it was stored");
        for record in &mut records {
            record.partition = self.info.partition;
            record.offset += self.info.base_offset;
            record.timestamp = self.log_append_time.unwrap_or(record.timestamp);
        }
        records
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) max_message_bytes: usize,
    pub(super) log_append_time: bool,
    pub(super) min_in_sync_replicas: usize,
    pub(super) compacted: bool,
    pub(super) before_max_ms: i64,
    pub(super) after_max_ms: i64,
}

impl Settings {
    pub(super) fn parse(pairs: &[(String, String)], version: KafkaVersion) -> Result<Self> {
        let mut settings = Self {
            max_message_bytes: 1_048_588,
            log_append_time: false,
            min_in_sync_replicas: 1,
            compacted: false,
            before_max_ms: i64::MAX,
            after_max_ms: if version >= KafkaVersion::V4 { 3_600_000 } else { i64::MAX },
        };
        for (key, value) in pairs {
            let invalid = |wanted| Error::new(format!("{key} must be {wanted}, not {value:?}"));
            let number = || value.parse().map_err(|_| invalid("a whole number"));
            let millis = || {
                let millis = value.parse().ok().filter(|&millis: &i64| millis >= 0);
                millis.ok_or_else(|| invalid("0 or more milliseconds"))
            };
            match key.as_str() {
                "cleanup.policy" => {
                    let mut policies = value.split(',').map(str::trim);
                    if !policies.clone().all(|policy| matches!(policy, "compact" | "delete")) {
                        return Err(invalid("compact, delete or both"));
                    }
                    settings.compacted = policies.any(|policy| policy == "compact");
                }
                "message.timestamp.after.max.ms" => settings.after_max_ms = millis()?,
                "message.timestamp.before.max.ms" => settings.before_max_ms = millis()?,
                "max.message.bytes" => settings.max_message_bytes = number()?,
                "min.insync.replicas" => settings.min_in_sync_replicas = number()?,
                "message.timestamp.type" => {
                    settings.log_append_time = match value.as_str() {
                        "CreateTime" => false,
                        "LogAppendTime" => true,
                        _ => return Err(invalid("CreateTime or LogAppendTime")),
                    }
                }
                _ => {
                    return Err(Error::new(format!(
                        "the embedded cluster has no topic setting {key:?}; it honours \
                         cleanup.policy, max.message.bytes, message.timestamp.after.max.ms, \
                         message.timestamp.before.max.ms, message.timestamp.type and \
                         min.insync.replicas"
                    )));
                }
            }
        }
        Ok(settings)
    }
}
