//! The broker's side of idempotence, for one partition.

use std::collections::{BTreeMap, VecDeque};

use kafka_protocol::ResponseError;

use super::produce::Refusal;
use crate::KafkaVersion;

/// The fields of a batch that identify it to a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) producer_id: i64,
    pub(super) epoch: i16,
    pub(super) first_sequence: i32,
    pub(super) record_count: i32,
}

/// Where and when a batch was appended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    pub(super) base_offset: i64,
    pub(super) timestamp: i64,
}

/// Each producer's latest batches, oldest first and all of one epoch.
#[derive(Clone, Debug, Default)]
pub(super) struct Sequences(BTreeMap<i64, VecDeque<(Stamp, Receipt)>>);

impl Sequences {
    /// The receipt of the original, if this batch is a resend of a remembered one.
    pub(super) fn duplicate(&self, stamp: Stamp) -> Option<Receipt> {
        let recent = self.0.get(&stamp.producer_id)?;
        recent.iter().find(|(known, _)| *known == stamp).map(|&(_, receipt)| receipt)
    }

    pub(super) fn check(&self, stamp: Stamp, version: KafkaVersion) -> Result<(), Refusal> {
        let Stamp { producer_id, epoch, first_sequence, .. } = stamp;
        if producer_id < 0 {
            return Ok(());
        }
        let last = self.0.get(&producer_id).and_then(VecDeque::back).map(|(last, _)| last);
        let (expected, error) = match last {
            None if version == KafkaVersion::V2_1 => (0, ResponseError::UnknownProducerId),
            None => return Ok(()),
            Some(last) if epoch < last.epoch => {
                let reason =
                    format!("producer {producer_id} sent epoch {epoch} after {}", last.epoch);
                return Err(Refusal::new(ResponseError::InvalidProducerEpoch, reason));
            }
            Some(last) if epoch > last.epoch => (0, ResponseError::OutOfOrderSequenceNumber),
            Some(last) => (last.next_sequence(), ResponseError::OutOfOrderSequenceNumber),
        };
        if first_sequence != expected {
            let reason = format!(
                "producer {producer_id} at epoch {epoch} sent sequence {first_sequence}, not {expected}"
            );
            return Err(Refusal::new(error, reason));
        }
        Ok(())
    }

    pub(super) fn remember(&mut self, stamp: Stamp, receipt: Receipt) {
        if stamp.producer_id < 0 {
            return;
        }
        let recent = self.0.entry(stamp.producer_id).or_default();
        recent.retain(|(known, _)| known.epoch == stamp.epoch);
        if recent.len() == REMEMBERED_BATCHES {
            recent.pop_front();
        }
        recent.push_back((stamp, receipt));
    }
}

impl Stamp {
    /// Sequences wrap from `i32::MAX` to 0.
    fn next_sequence(&self) -> i32 {
        self.first_sequence.wrapping_add(self.record_count) & i32::MAX
    }
}

const REMEMBERED_BATCHES: usize = 5;
