//! Transactions: one at a time, from `begin` to the coordinator's word on its end.
//!
//! 1. A transaction has one producer id and epoch. They never change while it is open, and no batch
//!    in it gets new sequence numbers.
//! 2. Its first failure fails its other records and aborts it. A commit is sent only when the gate
//!    is drained and every record is acknowledged, and an abort only when no batch is in flight.
//! 3. One request to a coordinator is in flight at a time.
//! 4. Under version 2 of the protocol every end brings a new epoch. Under version 1 we ask for one
//!    after an abort, and after a request that went unanswered: it may yet arrive, and would then
//!    write to the next transaction or end it.
//! 5. Version 2 gives a new epoch to a producer whose transaction the coordinator has aborted. We
//!    take it only if the time had run out. Otherwise a successor caused the abort and is waiting.
//! 6. No transaction begins under the last epoch, 32,767, which some brokers hand out after a
//!    timeout (KAFKA-20090). They could not fence it, so its later records would commit alone.

mod answers;
mod calls;
mod coordinators;
mod features;
mod requests;

use std::collections::VecDeque;
use std::sync::Arc;

pub(super) use requests::Question;

use super::Sender;
use super::connection::Purpose;
use super::schedule::explain;
use super::topic_waits::DENIED;
use crate::accumulator::{Call, Gate, Offsets};
use crate::base::time::Time;
use crate::protocol::{Api, ErrorCode, transaction};
use crate::types::error::{Cause, Error, ErrorKind, Failure, Recovery};

#[derive(Debug, Default)]
pub(super) struct Transactor {
    producer: Option<(i64, i16)>,
    is_v2: bool,
    features: features::FeatureWatch,
    /// The next transaction must not have this epoch (rules 4 and 6).
    is_spent: bool,
    open: Option<Open>,
    fatal: Option<Error>,
    calls: Vec<(Call, Time)>,
    coordinators: coordinators::Coordinators,
    /// The slot of the node that has our request.
    asked: Option<usize>,
    retry_at: Time,
    failures: u32,
    /// Why the last request failed, until one succeeds.
    trouble: Option<Cause>,
}

#[derive(Debug, Default)]
struct Open {
    gate: Arc<Gate>,
    /// The slots of its partitions. The coordinator knows of the first `added`.
    slots: Vec<usize>,
    added: usize,
    offsets: VecDeque<(Offsets, Time)>,
    /// The groups that the coordinator knows of.
    groups: Vec<String>,
    /// When something was first sent that may have opened it at the coordinator.
    contact_at: Option<Time>,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Writing,
    /// The gate is drained, and the last batches have been hurried or failed.
    Settling,
    Committing {
        attempts: u32,
    },
    Aborting,
}

/// Whether a partition's batches may be sent. Without transactions they always may.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Granted,
    Outside,
    Awaited,
}

impl Transactor {
    /// For a partition that has its first record of the transaction.
    pub(super) fn admit(&mut self, slot: usize, now: Time) -> Admission {
        let open = self.open.as_mut().filter(|open| !open.gate.read().is_aborting());
        let Some(open) = open else { return Admission::Outside };
        open.slots.push(slot);
        if !self.is_v2 {
            return Admission::Awaited;
        }
        open.added = open.slots.len();
        open.contact_at.get_or_insert(now);
        Admission::Granted
    }

    /// The version number is what tells a broker which protocol to follow.
    pub(super) fn version_max(&self, api: Api) -> i16 {
        let is_v1 = self.producer.is_some() && !self.is_v2;
        if is_v1 { transaction::newest_under_v1(api) } else { api.newest() }
    }

    /// Whether the next transaction has to wait for a new epoch.
    fn needs_epoch(&self) -> bool {
        self.producer.is_none() || self.is_spent || self.features.has_changed()
    }

    pub(super) fn has_epoch(&self) -> bool {
        self.producer.is_some()
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }
}

impl Sender {
    pub(super) fn advance_transaction(&mut self) {
        if self.cx.config.transactional_id.is_some() {
            if !self.transactor.has_epoch()
                && !self.transactor.calls.is_empty()
                && let denial @ Some(_) = self.network.denial()
            {
                self.halt_transactions(ErrorKind::Authentication, DENIED, denial);
            }
            self.expire_offsets();
            self.advance_open();
            self.answer_calls();
        }
    }

    /// Ends transactions for good. If a commit has been sent, nobody can say what came of it.
    pub(super) fn halt_transactions(&mut self, kind: ErrorKind, what: &str, why: Option<Cause>) {
        let Self { transactor, identity, cx, .. } = self;
        if cx.config.transactional_id.is_none() || transactor.fatal.is_some() {
            return;
        }
        let error = Failure::new(kind, what).because(why).advising(Recovery::Fatal);
        let cause = Cause::of(&error);
        if let Some(open) = &transactor.open {
            let unknown = "the transaction may or may not be committed";
            let in_doubt = Failure::new(ErrorKind::InDoubt, unknown).because(cause.clone());
            open.gate.conclude(Err(match open.stage {
                Stage::Committing { attempts: 1.. } => in_doubt.advising(Recovery::Fatal),
                _ => error.clone(),
            }));
        }
        if kind != ErrorKind::Closed {
            cx.declare_fatal(cause.clone());
        }
        (transactor.fatal, identity.refused, identity.trouble) = (Some(error), true, Some(cause));
        self.waits.news = true;
        cx.wake_by(cx.now);
    }

    /// A close aborts the open transaction, unless its commit has been asked for.
    pub(super) fn abort_for_close(&mut self) {
        if let Some(open) = &self.transactor.open {
            open.gate.ask_to_abort();
        }
    }

    /// A forgotten partition would start again at sequence 0, which needs an epoch that it has not
    /// had. So this asks for the next one, after which the topic may go.
    pub(super) fn transactions_release(&mut self, topic: usize) -> bool {
        let Some(producer) = self.transactor.producer else { return true };
        let mut partitions =
            self.topics.all[topic].slots.iter().map(|slot| &self.partitions[*slot]);
        let is_free =
            partitions.all(|p| p.admission == Admission::Outside && !p.queue.has_used(producer));
        self.transactor.is_spent |= !is_free;
        is_free
    }

    /// Why the coordinator's next answer has not come.
    pub(super) fn coordinator_trouble(&self) -> Cause {
        let asked = self.transactor.asked.map(|slot| &self.network.nodes[slot]);
        let unanswered = || asked.map(|node| node.cause("has not answered yet"));
        self.why_unanswered(self.transactor.trouble.clone().or_else(unanswered))
    }

    fn advance_open(&mut self) {
        let Some(open) = &mut self.transactor.open else { return };
        let (gate, is_halted) = (open.gate.clone(), self.transactor.fatal.is_some());
        if matches!(open.stage, Stage::Committing { .. } | Stage::Aborting) && !is_halted {
            return;
        }
        if gate.read().is_aborting() {
            for (offsets, _) in open.offsets.drain(..) {
                offsets.replier.answer(Err(gate.why_shut()));
                gate.leave();
            }
        }
        if gate.read().is_aborting()
            && let cause = Cause::of(&gate.why_shut())
            && cause.code == Some(ErrorCode::INVALID_PRODUCER_EPOCH)
            && !self.may_have_timed_out()
        {
            self.halt_for(ErrorCode::INVALID_PRODUCER_EPOCH, cause);
        }
        let Some(open) = &mut self.transactor.open else { return };
        let reading = gate.read();
        let has_just_drained = reading.is_drained() && open.stage == Stage::Writing;
        if has_just_drained {
            open.stage = Stage::Settling;
        }
        if reading.is_aborting() && (has_just_drained || self.busy_partitions > 0) {
            let why = Cause::of(&gate.why_shut());
            self.fail_everything(ErrorKind::Aborted, "it was given up", Some(&why));
        } else if has_just_drained {
            self.busy_slots().into_iter().for_each(|slot| self.hurry(slot));
        }
        if reading.is_drained() && self.busy_partitions == 0 {
            self.end_when_quiet(!gate.read().is_aborting());
        }
    }

    /// Whether losing our epoch can be put down to a timeout that an abort recovers from (rule 5).
    fn may_have_timed_out(&self) -> bool {
        let contact_at = self.transactor.open.as_ref().and_then(|open| open.contact_at);
        let expires_at =
            contact_at.map_or(Time::NEVER, |at| at + self.cx.config.transaction_timeout);
        self.transactor.is_v2 && expires_at <= self.cx.now
    }

    fn end_when_quiet(&mut self, commit: bool) {
        let Self { transactor, network, .. } = self;
        let connections = network.nodes.iter().filter_map(|node| node.connection());
        let mut requests = connections.flat_map(|connection| &connection.requests);
        let is_quiet = transactor.asked.is_none()
            && !requests.any(|request| matches!(request.purpose, Purpose::Produce(_)));
        match &mut transactor.open {
            Some(_) if transactor.fatal.is_some() => self.close_open(false),
            Some(open) if is_quiet && open.contact_at.is_some() => {
                open.stage =
                    if commit { Stage::Committing { attempts: 0 } } else { Stage::Aborting };
                (transactor.retry_at, transactor.failures) = (Time::ZERO, 0);
            }
            Some(_) if is_quiet => self.close_open(commit),
            _ => {}
        }
    }

    fn close_open(&mut self, committed: bool) {
        let Some(open) = self.transactor.open.take() else { return };
        for slot in open.slots {
            self.partitions[slot].admission = Admission::Outside;
        }
        self.cx.transaction = None;
        open.gate.conclude(Ok(committed));
    }

    /// What the open transaction, or the producer's start, is waiting for.
    fn why_unfinished(&self) -> Cause {
        let reading = self.transactor.open.as_ref().map(|open| open.gate.read());
        if let Some((slot, partition)) = self.partitions.iter().find(|(_, p)| p.busy) {
            let place = format!("topic {}, partition {}", partition.topic.name(), partition.index);
            explain(&place, Some(self.diagnose(slot)))
        } else if reading.is_some_and(|reading| !reading.is_drained()) {
            Cause::new("a call that began in the transaction has not returned")
        } else {
            self.coordinator_trouble()
        }
    }
}
