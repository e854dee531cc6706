//! The transaction manager: one transaction at a time, from `begin` to the coordinator's word on its end.
//!
//! The *coordinator* is the broker that keeps the state of our `transactional.id`. A transaction's
//! *gate* is what its handles share with the sender: it counts the sends that are under way, and says
//! whether a commit or an abort has been asked for. This component owns the rest of a transaction's
//! state. It touches no batch: it asks for that with an [`Event`].
//!
//! 1. A transaction has one producer id and epoch. They never change while it is open, and no batch
//!    in it gets new sequence numbers.
//! 2. Its first failure fails its other records and aborts it at once, before the user asks. Nothing
//!    more of it could be committed, and consumers wait behind an open transaction.
//! 3. A commit is sent only when no send is left inside the gate and every record is acknowledged. An
//!    abort is sent only when no batch is in flight.
//! 4. One request to a coordinator is in flight at a time.
//! 5. Under version 2 of the protocol every end brings a new epoch. Under version 1 we ask for one
//!    after a transaction in which something failed, which may have left a gap in the sequences, and
//!    after a request that went unanswered. That request may yet arrive, and would otherwise write to
//!    the next transaction or end it.
//! 6. Version 2 gives a new epoch to a producer whose transaction the coordinator has aborted. We take
//!    it only if the transaction's time had run out. Otherwise a successor caused the abort.
//! 7. No transaction begins under the last epoch, 32,767, which some brokers hand out after a timeout
//!    (KAFKA-20090). They could not fence it, so its later records would commit alone.
//! 8. InitProducerId aborts whatever the id has open, even if it comes with a stale epoch. So that a
//!    successor is not harmed, we ask for a new epoch only just after EndTxn has shown that the old one
//!    is still ours. If none has, we send one that ends nothing.
//!
//! `prepared` has the further rules for a transaction that outlives its process.

mod calls;
mod coordinators;
mod features;
mod prepared;
mod progress;
mod requests;
mod responses;
#[cfg(all(test, not(loom)))]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) use calls::Obstacles;
pub(crate) use features::FeaturesRequest;
pub(crate) use progress::Outstanding;
pub(crate) use requests::TxnRequest;

use crate::accumulator::{Call, Gate, Offsets};
use crate::base::ids::{NodeIndex, PartitionIndex, ProducerIdAndEpoch};
use crate::base::time::Time;
use crate::context::Context;
use crate::protocol::{Api, transaction};
use crate::types::error::{Cause, Error};

#[derive(Debug)]
pub(crate) enum Event {
    /// The coordinator has given the producer this id and epoch.
    EpochGranted(ProducerIdAndEpoch),
    /// A request to a coordinator has failed, for this reason if one is known, and will be repeated.
    Retrying(Option<Cause>),
    /// No transaction will ever begin again.
    Halted(Cause),
    /// A coordinator is at another address than the one that its broker is known at.
    NeedsMetadata,
    /// Every record from now on is in the transaction that has this gate.
    Began(Arc<Gate>),
    /// The partition is in the transaction, so its batches may be sent.
    Admitted(PartitionIndex),
    /// The partition cannot be added, since no transaction is open or the open one is aborting.
    NotAdmitted(PartitionIndex),
    /// The commit has been asked for, so the transaction's last batches should not linger.
    Flush,
    /// The transaction is aborting, so its records should fail.
    FailRecords(Cause),
    /// The transaction that had these partitions is over.
    Ended(Vec<PartitionIndex>),
}

/// What is known of why the coordinator has not answered.
#[derive(Clone, Debug)]
pub(crate) struct CoordinatorStatus {
    /// The node that has our request.
    pub(crate) asked: Option<NodeIndex>,
    /// Why the last request failed, until one succeeds.
    pub(crate) trouble: Option<Cause>,
}

#[derive(Debug, Default)]
pub(crate) struct TransactionManager {
    producer: Option<ProducerIdAndEpoch>,
    /// The epoch follows version 2 of the protocol (KIP-890).
    is_v2: bool,
    /// The next transaction must not have this epoch (rules 5 and 7).
    is_epoch_spent: bool,
    /// Until when a new epoch may be asked for without a check of this one (rule 8).
    checked_until: Time,
    /// Whether the last transaction was committed, if it was a prepared one.
    prepared_ending: Option<bool>,
    features: features::FeatureWatch,
    open: Option<OpenTransaction>,
    /// The error that has ended transactions for good.
    fatal: Option<Error>,
    /// The calls that wait, each with its deadline.
    calls: Vec<(Call, Time)>,
    coordinators: coordinators::Coordinators,
    asked: Option<NodeIndex>,
    retry_at: Time,
    failures: u32,
    trouble: Option<Cause>,
    events: VecDeque<Event>,
}

#[derive(Debug, Default)]
struct OpenTransaction {
    gate: Arc<Gate>,
    /// The coordinator knows of the first `added` of these.
    partitions: Vec<TxnPartition>,
    added: usize,
    /// The consumer offsets that are still to be stored, each with its caller's deadline.
    offsets: VecDeque<(Offsets, Time)>,
    /// The consumer groups that the coordinator knows of.
    groups: Vec<String>,
    /// When something was first sent that may have opened the transaction at the coordinator.
    contact_at: Option<Time>,
    stage: Stage,
}

#[derive(Debug)]
struct TxnPartition {
    index: PartitionIndex,
    topic: Arc<str>,
    number: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Writing,
    /// No send is left inside the gate, and the last batches have been flushed or failed.
    Settling,
    /// Every record is acknowledged, and the application has yet to ask for the end.
    Prepared,
    /// EndTxn has been sent `attempts` times.
    Committing {
        attempts: u32,
    },
    Aborting,
    /// The coordinator has forgotten the prepared transaction, whose commit or abort was asked for.
    /// The log may know how it ended.
    Reading {
        commit: bool,
    },
}

impl TransactionManager {
    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// When a backoff ends, or the time of a call that waits runs out.
    pub(crate) fn next_deadline(&self, cx: &Context) -> Time {
        let of_offsets =
            self.open.iter().flat_map(|open| &open.offsets).map(|(_, deadline)| *deadline);
        let deadlines = self.calls.iter().map(|(_, deadline)| *deadline).chain(of_offsets);
        deadlines.chain([self.retry_at]).map(|at| cx.if_ahead(at)).fold(Time::NEVER, Time::min)
    }

    /// Adds a partition that has its first record of the transaction. Under version 2 its first
    /// Produce request tells the coordinator. Under version 1 that takes a request of its own.
    pub(crate) fn add_partition(
        &mut self,
        index: PartitionIndex,
        topic: &Arc<str>,
        number: i32,
        now: Time,
    ) {
        let Some(open) = self.open.as_mut().filter(|open| !open.gate.read().is_aborting()) else {
            return self.events.push_back(Event::NotAdmitted(index));
        };
        open.partitions.push(TxnPartition { index, topic: topic.clone(), number });
        if self.is_v2 {
            open.added = open.partitions.len();
            open.contact_at.get_or_insert(now);
            self.events.push_back(Event::Admitted(index));
        }
    }

    /// The newest version of a request that follows the protocol of the present epoch.
    pub(crate) fn version_max(&self, api: Api) -> i16 {
        let is_v1 = self.producer.is_some() && !self.is_v2;
        if is_v1 { transaction::newest_under_v1(api) } else { api.newest() }
    }

    pub(crate) fn has_epoch(&self) -> bool {
        self.producer.is_some()
    }

    /// Whether a close has a transaction to wait for. It leaves a prepared one as it is.
    pub(crate) fn is_open(&self) -> bool {
        self.open.as_ref().is_some_and(|open| !open.gate.read().is_preparing())
    }

    pub(crate) fn coordinator_status(&self) -> CoordinatorStatus {
        CoordinatorStatus { asked: self.asked, trouble: self.trouble.clone() }
    }

    /// Whether a topic may be forgotten, which it may not while `is_tied_to` our epoch. If it were used
    /// again its sequences would start at 0, which needs an epoch that it has not had. So this asks for
    /// the next epoch, after which the topic may go.
    pub(crate) fn release_topic(
        &mut self,
        is_tied_to: impl FnOnce(ProducerIdAndEpoch) -> bool,
    ) -> bool {
        let is_tied = self.producer.is_some_and(is_tied_to);
        self.is_epoch_spent |= is_tied;
        !is_tied
    }

    /// Whether the next transaction has to wait for a new epoch.
    fn needs_epoch(&self) -> bool {
        self.producer.is_none() || self.is_epoch_spent || self.features.has_changed()
    }
}
