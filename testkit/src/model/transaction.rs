//! What the coordinator knows of one transactional id, and the changes that it allows.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError::{self, *};
use uuid::Uuid;

/// A producer that has this epoch gets a new id next. One more is kept for fencing it.
pub(super) const LAST_EPOCH: i16 = i16::MAX - 1;

/// A producer id and its epoch.
pub(super) type Producer = (i64, i16);

#[derive(Clone, Debug)]
pub(super) struct Transaction {
    pub(super) producer_id: i64,
    pub(super) epoch: i16,
    /// The id before the epochs last ran out.
    former_id: Option<i64>,
    /// What the latest InitProducerId said it had, so that its resend is known.
    bumped_from: Option<i16>,
    timeout_ms: i32,
    pub(super) phase: Phase,
    pub(super) parts: BTreeSet<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Empty,
    Open {
        expires_ms: i64,
    },
    /// It is decided, and its markers are yet to be written.
    Ending(Marker),
    Ended {
        committed: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Marker {
    pub(super) producer: Producer,
    pub(super) committed: bool,
}

/// Something that a transaction writes to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Partition(Uuid, i32),
    Group(String),
}

/// Hands out producer ids.
#[derive(Clone, Debug)]
pub(super) struct ProducerIds(i64);

impl ProducerIds {
    pub(super) fn new() -> Self {
        Self(999)
    }

    pub(super) fn issue(&mut self) -> i64 {
        self.0 += 1;
        self.0
    }
}

impl Transaction {
    pub(super) fn new(producer_id: i64, timeout_ms: i32) -> Self {
        Self {
            producer_id,
            epoch: 0,
            former_id: None,
            bumped_from: None,
            timeout_ms,
            phase: Phase::Empty,
            parts: BTreeSet::new(),
        }
    }

    pub(super) fn producer(&self) -> Producer {
        (self.producer_id, self.epoch)
    }

    /// Serves InitProducerId. `current` is what a producer that only wants a new epoch has now.
    pub(super) fn init(
        &mut self,
        current: Option<Producer>,
        timeout_ms: i32,
        ids: &mut ProducerIds,
    ) -> Result<Producer, ResponseError> {
        if let Some((id, epoch)) = current
            && id != self.producer_id
            && !(Some(id) == self.former_id && epoch >= LAST_EPOCH)
        {
            return Err(ProducerFenced);
        }
        let expected = current.map(|(_, epoch)| epoch);
        match self.phase {
            Phase::Ending(_) => return Err(ConcurrentTransactions),
            Phase::Open { .. } => {
                self.fence();
                return Err(ConcurrentTransactions);
            }
            _ if expected.is_none_or(|expected| expected == self.epoch) => self.bump(ids),
            _ if expected == self.bumped_from => {}
            _ => return Err(ProducerFenced),
        }
        (self.bumped_from, self.timeout_ms, self.phase) = (expected, timeout_ms, Phase::Empty);
        Ok(self.producer())
    }

    /// Aborts the open transaction under an epoch that its producer does not have.
    pub(super) fn fence(&mut self) {
        self.epoch = self.epoch.saturating_add(1);
        self.bumped_from = None;
        self.phase = Phase::Ending(Marker { producer: self.producer(), committed: false });
    }

    /// Whether this producer may add to the transaction or write in it.
    pub(super) fn check(&self, (id, epoch): Producer) -> Result<(), ResponseError> {
        match self.phase {
            _ if id != self.producer_id => Err(InvalidProducerIdMapping),
            _ if epoch != self.epoch => Err(ProducerFenced),
            Phase::Ending(_) => Err(ConcurrentTransactions),
            _ => Ok(()),
        }
    }

    /// The first part opens the transaction, and starts its time.
    pub(super) fn add(&mut self, part: Part, now_ms: i64) {
        if !matches!(self.phase, Phase::Open { .. }) {
            self.phase = Phase::Open { expires_ms: now_ms.saturating_add(self.timeout_ms.into()) };
        }
        self.parts.insert(part);
    }

    /// Serves EndTxn up to version 4, which keeps the epoch.
    pub(super) fn end_v1(&mut self, producer: Producer, commit: bool) -> Result<(), ResponseError> {
        match (self.check(producer), self.phase) {
            (Err(ConcurrentTransactions), Phase::Ending(marker)) if marker.committed != commit => {
                Err(InvalidTxnState)
            }
            (Err(error), _) => Err(error),
            (Ok(()), Phase::Open { .. }) => {
                self.phase = Phase::Ending(Marker { producer, committed: commit });
                Ok(())
            }
            (Ok(()), Phase::Ended { committed }) if committed == commit => Ok(()),
            (Ok(()), _) => Err(InvalidTxnState),
        }
    }

    /// Serves EndTxn from version 5. It raises the epoch, so a resend has the one before.
    pub(super) fn end_v2(
        &mut self,
        (id, epoch): Producer,
        commit: bool,
        ids: &mut ProducerIds,
    ) -> Result<(), ResponseError> {
        let is_resend = (id, epoch) == (self.producer_id, self.epoch - 1)
            || (Some(id), epoch, self.epoch) == (self.former_id, LAST_EPOCH, 0);
        match self.phase {
            Phase::Ending(marker) if is_resend && marker.committed == commit => {
                return Err(ConcurrentTransactions);
            }
            Phase::Ended { committed } if is_resend && committed == commit => return Ok(()),
            Phase::Ending(_) | Phase::Ended { .. } if is_resend => return Err(InvalidTxnState),
            _ => self.check((id, epoch))?,
        }
        if commit && !matches!(self.phase, Phase::Open { .. }) {
            return Err(InvalidTxnState);
        }
        let producer = (id, epoch.saturating_add(1));
        self.phase = Phase::Ending(Marker { producer, committed: commit });
        self.bumped_from = Some(epoch);
        self.bump(ids);
        Ok(())
    }

    fn bump(&mut self, ids: &mut ProducerIds) {
        if self.epoch >= LAST_EPOCH {
            self.former_id = Some(self.producer_id);
            (self.producer_id, self.epoch) = (ids.issue(), 0);
        } else {
            self.epoch += 1;
        }
    }
}
