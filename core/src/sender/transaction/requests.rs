//! Choosing and writing the next request to a coordinator.

use super::{Stage, Transactor};
use crate::protocol::find_coordinator::{self, CoordinatorType};
use crate::protocol::transaction::{self, TxnIdentity};
use crate::protocol::{Api, init_producer_id};
use crate::sender::Sender;
use crate::sender::connection::Purpose;
use crate::sender::network::Repeat;
use crate::types::error::ErrorKind;

/// A request, with what its answer will need.
#[derive(Clone, Debug)]
pub(in crate::sender) enum Question {
    Find(CoordinatorType, String),
    Init,
    /// For the transaction's slots before this index.
    AddPartitions(usize),
    AddOffsets(String),
    /// For this many partitions.
    CommitOffsets(usize),
    End {
        commit: bool,
    },
}

impl Question {
    pub(in crate::sender) fn api(&self) -> Api {
        match self {
            Self::Find(..) => Api::FindCoordinator,
            Self::Init => Api::InitProducerId,
            Self::AddPartitions(_) => Api::AddPartitionsToTxn,
            Self::AddOffsets(_) => Api::AddOffsetsToTxn,
            Self::CommitOffsets(_) => Api::TxnOffsetCommit,
            Self::End { .. } => Api::EndTxn,
        }
    }

    pub(super) fn subject(&self) -> CoordinatorType {
        match self {
            Self::Find(subject, _) => *subject,
            Self::CommitOffsets(_) => CoordinatorType::Group,
            _ => CoordinatorType::Transaction,
        }
    }
}

impl Transactor {
    fn next_question(&self, id: &str, is_closing: bool) -> Option<Question> {
        let to_coordinator = |question: Question, key: &str| {
            let subject = question.subject();
            let is_known = self.coordinators.knows(subject, key);
            Some(if is_known { question } else { Question::Find(subject, key.to_owned()) })
        };
        let Some(open) = &self.open else {
            let needs_epoch = self.needs_epoch() && !is_closing;
            return if needs_epoch { to_coordinator(Question::Init, id) } else { None };
        };
        let question = match open.stage {
            Stage::Committing { .. } => Question::End { commit: true },
            Stage::Aborting => Question::End { commit: false },
            _ if open.gate.read().is_aborting() => return None,
            _ if open.added < open.slots.len() => Question::AddPartitions(open.slots.len()),
            _ => {
                let (next, _) = open.offsets.front()?;
                if self.is_v2 || open.groups.contains(&next.group.id) {
                    return to_coordinator(
                        Question::CommitOffsets(next.offsets.len()),
                        &next.group.id,
                    );
                }
                Question::AddOffsets(next.group.id.clone())
            }
        };
        to_coordinator(question, id)
    }
}

impl Sender {
    pub(in crate::sender) fn ask_coordinator(&mut self) {
        let Self { transactor, cx, waits, .. } = self;
        let Some(id) = &cx.config.transactional_id else { return };
        // Until the cluster's id is known, a coordinator could be another cluster's.
        if transactor.asked.is_some() || transactor.fatal.is_some() || self.cluster.is_none() {
            return;
        }
        let Some(question) = transactor.next_question(id, waits.is_closing()) else { return };
        if !cx.is_due(transactor.retry_at) {
            return;
        }
        let slot = match question {
            Question::Find(..) => self.network.choose(question.api(), Repeat::Now, cx),
            _ => self.reach_coordinator(question.subject()),
        };
        let Some(slot) = slot else { return };
        if self.write_question(slot, question).is_some() {
            self.transactor.asked = Some(slot);
        } else {
            let cause = self.network.nodes[slot].cause("is older than Kafka 2.5");
            self.halt_transactions(ErrorKind::Broker, "transactions are not possible", Some(cause));
        }
    }

    /// `None` if the broker has no version of the request that will do.
    fn write_question(&mut self, slot: usize, question: Question) -> Option<()> {
        let Self { transactor, network, partitions, cx, .. } = self;
        let (node, id) = (&mut network.nodes[slot], cx.config.transactional_id.as_deref()?);
        let versions = node.connection()?.versions?;
        versions.of(Api::InitProducerId).filter(|v| *v >= init_producer_id::NEXT_EPOCH_FROM)?;
        let version_max = transactor.version_max(question.api());
        let writer = node.begin(Purpose::Transaction(question.clone()), version_max, cx)?;
        let party = TxnIdentity(id, transactor.producer.unwrap_or((-1, -1)));
        match (question, &mut transactor.open) {
            (Question::Find(subject, key), _) => {
                find_coordinator::write_request(writer, subject, &key)
            }
            (Question::Init, _) | (_, None) => {
                // Until the answer comes, no transaction may begin under the old epoch.
                transactor.is_spent = true;
                transactor.is_v2 = transactor.features.choose_protocol(&versions);
                let timeout = cx.config.transaction_timeout;
                init_producer_id::write(writer, Some(id), timeout, transactor.producer);
            }
            (Question::AddPartitions(end), Some(open)) => {
                let new = open.slots[open.added..end].iter().map(|slot| &partitions[*slot]);
                let mut names: Vec<_> = new.map(|p| (&**p.topic.name(), p.index)).collect();
                names.sort_unstable();
                transaction::write_add_partitions(writer, party, &names);
                open.contact_at.get_or_insert(cx.now);
            }
            (Question::AddOffsets(group), Some(open)) => {
                transaction::write_add_offsets(writer, party, &group);
                open.contact_at.get_or_insert(cx.now);
            }
            (Question::CommitOffsets(_), Some(open)) => {
                let (next, _) = &open.offsets[0];
                transaction::write_offset_commit(writer, party, &next.group, &next.offsets);
                open.contact_at.get_or_insert(cx.now);
            }
            (Question::End { commit }, Some(open)) => {
                transaction::write_end(writer, party, commit);
                if let Stage::Committing { attempts } = &mut open.stage {
                    *attempts = attempts.saturating_add(1);
                }
            }
        }
        Some(())
    }
}
