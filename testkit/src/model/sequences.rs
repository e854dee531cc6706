//! The broker's side of idempotence, for one partition.

use std::collections::{BTreeMap, VecDeque};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_response;

use super::produce::Refusal;
use super::transaction::Producer;

/// The fields of a batch that identify it to a broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) producer_id: i64,
    pub(super) epoch: i16,
    pub(super) first_sequence: i32,
    pub(super) record_count: i32,
    pub(super) transactional: bool,
}

/// Where and when a batch was appended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    pub(super) base_offset: i64,
    pub(super) timestamp: i64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Sequences(BTreeMap<i64, ProducerState>);

#[derive(Clone, Debug, Default)]
struct ProducerState {
    epoch: i16,
    /// Its latest batches of that epoch, oldest first.
    recent: VecDeque<(Stamp, Receipt)>,
    /// The first offset of its open transaction.
    open_from: Option<i64>,
    /// The largest record timestamp of its last batch, or the time of its last marker.
    last_timestamp: i64,
    /// The replicas that dropped this state when they restarted. The others still have it.
    forgotten_by: Vec<i32>,
    /// The replicas that loaded it from a snapshot, and so have only the last of `recent`.
    snapshot_by: Vec<i32>,
}

impl ProducerState {
    fn has_expired(&self, cutoff_ms: i64) -> bool {
        self.open_from.is_none() && self.last_timestamp <= cutoff_ms
    }
}

impl Sequences {
    /// The receipt of the original, if this batch is a resend of a remembered one.
    pub(super) fn duplicate(&self, stamp: Stamp) -> Option<Receipt> {
        let recent = &self.0.get(&stamp.producer_id)?.recent;
        recent.iter().find(|(known, _)| *known == stamp).map(|&(_, receipt)| receipt)
    }

    /// Whether the batch belongs to a transaction that has already written here.
    pub(super) fn continues_transaction(&self, stamp: Stamp) -> bool {
        let state = self.0.get(&stamp.producer_id);
        state.is_some_and(|state| state.open_from.is_some() && state.epoch == stamp.epoch)
    }

    /// `if_unknown` is the error for a producer with no state here that does not start at 0.
    pub(super) fn check(
        &self,
        stamp: Stamp,
        if_unknown: Option<ResponseError>,
    ) -> Result<(), Refusal> {
        let Stamp { producer_id, epoch, first_sequence, .. } = stamp;
        if producer_id < 0 {
            return Ok(());
        }
        let state = self.0.get(&producer_id);
        let (expected, error) = match (state, if_unknown) {
            (None, Some(error)) => (0, error),
            (None, None) => return Ok(()),
            (Some(state), _) if epoch < state.epoch => {
                let reason =
                    format!("producer {producer_id} sent epoch {epoch} after {}", state.epoch);
                return Err(Refusal::new(ResponseError::InvalidProducerEpoch, reason));
            }
            (Some(state), _) => {
                let last = state.recent.back().filter(|_| epoch == state.epoch);
                let next = last.map_or(0, |(last, _)| last.next_sequence());
                (next, ResponseError::OutOfOrderSequenceNumber)
            }
        };
        if first_sequence != expected {
            let reason = format!(
                "producer {producer_id} at epoch {epoch} sent sequence {first_sequence}, not {expected}"
            );
            return Err(Refusal::new(error, reason));
        }
        if !stamp.transactional && state.is_some_and(|state| state.open_from.is_some()) {
            let reason = format!("producer {producer_id} wrote outside its open transaction");
            return Err(Refusal::new(ResponseError::InvalidTxnState, reason));
        }
        Ok(())
    }

    pub(super) fn remember(&mut self, stamp: Stamp, receipt: Receipt) {
        if stamp.producer_id < 0 {
            return;
        }
        let state = self.note_write((stamp.producer_id, stamp.epoch), receipt.timestamp);
        if state.recent.len() == REMEMBERED_BATCHES {
            state.recent.pop_front();
        }
        state.recent.push_back((stamp, receipt));
        if stamp.transactional {
            state.open_from.get_or_insert(receipt.base_offset);
        }
    }

    /// Takes a marker's epoch, and gives the first offset of the transaction that it ends.
    pub(super) fn end_transaction(&mut self, producer: Producer, now_ms: i64) -> Option<i64> {
        self.note_write(producer, now_ms).open_from.take()
    }

    /// Where the oldest open transaction starts.
    pub(super) fn first_open_offset(&self) -> Option<i64> {
        self.0.values().filter_map(|state| state.open_from).min()
    }

    /// The producers that one replica knows.
    pub(super) fn describe(&self, broker: i32) -> Vec<describe_producers_response::ProducerState> {
        let known = self.0.iter().filter(|(_, state)| !state.forgotten_by.contains(&broker));
        let described = known.map(|(&id, state)| {
            let last = state.recent.back().map(|(last, _)| last.last_sequence());
            describe_producers_response::ProducerState::default()
                .with_producer_id(id.into())
                .with_producer_epoch(state.epoch.into())
                .with_last_sequence(last.unwrap_or(-1))
                .with_last_timestamp(state.last_timestamp)
                .with_coordinator_epoch(-1)
                .with_current_txn_start_offset(state.open_from.unwrap_or(-1))
        });
        described.collect()
    }

    /// Drops on every replica the idle producers whose last timestamp is not after `cutoff_ms`.
    pub(super) fn expire(&mut self, cutoff_ms: i64) {
        self.0.retain(|_, state| !state.has_expired(cutoff_ms));
    }

    /// Drops them on one replica, which matters once that replica leads.
    pub(super) fn expire_on(&mut self, broker: i32, cutoff_ms: i64) {
        for state in self.0.values_mut().filter(|state| state.has_expired(cutoff_ms)) {
            state.forgotten_by.push(broker);
        }
    }

    pub(super) fn snapshot_on(&mut self, broker: i32) {
        self.0.values_mut().for_each(|state| state.snapshot_by.push(broker));
    }

    /// Leaves only what the leader knows of a producer, before it judges one of its batches.
    pub(super) fn defer_to(&mut self, leader: i32, producer_id: i64) {
        let Some(state) = self.0.get_mut(&producer_id) else { return };
        if state.forgotten_by.contains(&leader) {
            self.0.remove(&producer_id);
        } else if state.snapshot_by.contains(&leader) {
            state.recent.drain(..state.recent.len().saturating_sub(1));
        }
    }

    pub(super) fn forget_idle(&mut self) {
        self.0.retain(|_, state| state.open_from.is_some());
    }

    fn note_write(&mut self, (id, epoch): Producer, timestamp: i64) -> &mut ProducerState {
        let state = self.0.entry(id).or_default();
        state.last_timestamp = timestamp;
        state.forgotten_by.clear();
        state.snapshot_by.clear();
        if std::mem::replace(&mut state.epoch, epoch) != epoch {
            state.recent.clear();
        }
        state
    }
}

impl Stamp {
    /// Sequences wrap from `i32::MAX` to 0.
    fn next_sequence(&self) -> i32 {
        self.first_sequence.wrapping_add(self.record_count) & i32::MAX
    }

    fn last_sequence(&self) -> i32 {
        (self.next_sequence() - 1) & i32::MAX
    }
}

const REMEMBERED_BATCHES: usize = 5;
