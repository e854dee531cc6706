//! The checks that a topic's settings make of single records.

use std::ops::RangeInclusive;

use kafka_protocol::ResponseError;

use super::log::Settings;
use super::produce::Refusal;
use crate::batch::{Batch, Summary};

/// Refuses the whole batch if any record is at fault, and lists those that are.
pub(super) fn check_records(
    bytes: &[u8],
    summary: &Summary,
    settings: &Settings,
    now_ms: i64,
) -> Result<(), Refusal> {
    let window = window(settings, now_ms);
    if !(settings.compacted && summary.has_null_key)
        && window.contains(&summary.min_timestamp)
        && window.contains(&summary.max_timestamp)
    {
        return Ok(());
    }

    let records = Batch::parse(bytes).and_then(|batch| batch.records());
    let mut error = ResponseError::InvalidRecord;
    let mut culprits = Vec::new();
    for (index, record) in (0..).zip(records.expect("the summary was made by reading them")) {
        let timestamp = record.timestamp;
        if settings.compacted && record.key.is_none() {
            culprits.push((index, "Compacted topic cannot accept message without key".to_owned()));
        } else if timestamp != NO_TIMESTAMP && !window.contains(&timestamp) {
            error = ResponseError::InvalidTimestamp;
            let (earliest, latest) = (window.start(), window.end());
            let reason = format!(
                "Timestamp {timestamp} of message with offset {index} is out of range. \
                 The timestamp should be within [{earliest}, {latest}]"
            );
            culprits.push((index, reason));
        }
    }
    let Some((index, reason)) = culprits.first() else { return Ok(()) };
    let reason = format!("One or more records have been rejected; record {index}: {reason}");
    Err(Refusal::new(error, reason).blaming(culprits))
}

fn window(settings: &Settings, now_ms: i64) -> RangeInclusive<i64> {
    if settings.log_append_time {
        return i64::MIN..=i64::MAX;
    }
    now_ms.saturating_sub(settings.before_max_ms)..=now_ms.saturating_add(settings.after_max_ms)
}

const NO_TIMESTAMP: i64 = -1;
