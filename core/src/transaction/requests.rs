//! Choosing and writing the next request to a coordinator.

use super::coordinators::Role;
use super::{Stage, TransactionManager};
use crate::accumulator::Call;
use crate::base::ids::{NodeIndex, ProducerIdAndEpoch};
use crate::base::time::Time;
use crate::client::{NetworkClient, Priority};
use crate::context::Context;
use crate::protocol::find_coordinator::{self, CoordinatorType};
use crate::protocol::transaction::{self, GroupMember, OffsetToCommit, TxnIdentity};
use crate::protocol::{Api, fetch, init_producer_id, metadata};
use crate::types::error::ErrorKind;
use crate::types::offsets::ConsumerOffset;

/// The tag of a request of the transaction manager, with what its response will need.
#[derive(Debug)]
pub(crate) enum TxnRequest {
    /// For this transactional id or group.
    FindCoordinator(CoordinatorType, String),
    InitProducerId,
    /// For the transaction's partitions before this index.
    AddPartitions(usize),
    /// For this group.
    AddOffsets(String),
    /// For this many partitions.
    CommitOffsets(usize),
    End {
        commit: bool,
    },
    /// An EndTxn while no transaction is open, to learn whether the epoch is still ours.
    CheckEpoch {
        commit: bool,
    },
    /// Metadata, for the leader of the witness.
    FindLeader,
    /// For a prepared transaction whose commit, or else whose abort, was asked for.
    ReadWitness {
        commit: bool,
    },
}

impl TxnRequest {
    /// The broker that it goes to, or that it looks for.
    pub(super) fn role(&self) -> Role {
        match self {
            Self::FindCoordinator(kind, _) => (*kind).into(),
            Self::CommitOffsets(_) => Role::Group,
            Self::FindLeader | Self::ReadWitness { .. } => Role::Leader,
            _ => Role::Transaction,
        }
    }

    fn api(&self) -> Api {
        match self {
            Self::FindCoordinator(..) => Api::FindCoordinator,
            Self::InitProducerId => Api::InitProducerId,
            Self::AddPartitions(_) => Api::AddPartitionsToTxn,
            Self::AddOffsets(_) => Api::AddOffsetsToTxn,
            Self::CommitOffsets(_) => Api::TxnOffsetCommit,
            Self::End { .. } | Self::CheckEpoch { .. } => Api::EndTxn,
            Self::FindLeader => Api::Metadata,
            Self::ReadWitness { .. } => Api::Fetch,
        }
    }
}

impl TransactionManager {
    /// Sends the next request to a coordinator, if one is due and its broker can take it.
    pub(crate) fn send_request<T: From<TxnRequest>>(
        &mut self,
        client: &mut NetworkClient<T>,
        is_closing: bool,
        cx: &mut Context,
    ) {
        let Some(id) = &cx.config.transactional_id else { return };
        if self.asked.is_some() || self.fatal.is_some() || cx.now < self.retry_at {
            return;
        }
        let may_ask_for_epoch = !is_closing && !cx.config.only_ends_prepared;
        let Some(request) = self.next_request(id, may_ask_for_epoch, cx.now) else { return };
        let node = match request {
            TxnRequest::FindCoordinator(..) | TxnRequest::FindLeader => {
                client.least_loaded(request.api(), Priority::AfterProduce, cx)
            }
            _ => self.reach_coordinator(client, request.role(), cx),
        };
        let Some(node) = node else { return };
        if self.write_request(client, node, request, cx).is_some() {
            self.asked = Some(node);
        } else {
            let cause = client.name(node).cause("is older than Kafka 2.5");
            self.halt(ErrorKind::Broker, "transactions are not possible", Some(cause), cx);
        }
    }

    fn next_request(&self, id: &str, may_ask_for_epoch: bool, now: Time) -> Option<TxnRequest> {
        let to_coordinator = |request: TxnRequest, key: &str| {
            let find = |kind| TxnRequest::FindCoordinator(kind, key.to_owned());
            Some(match request.role() {
                role if self.coordinators.knows(role, key) => request,
                Role::Group => find(CoordinatorType::Group),
                Role::Transaction => find(CoordinatorType::Transaction),
                Role::Leader => TxnRequest::FindLeader,
            })
        };
        let Some(open) = &self.open else {
            let is_awaited = || self.calls.iter().any(|(call, _)| matches!(call, Call::Begin(_)));
            let request = match self.prepared_ending {
                _ if !(self.needs_epoch() && may_ask_for_epoch) => return None,
                Some(commit) => is_awaited().then_some(TxnRequest::CheckEpoch { commit })?,
                None if self.has_epoch() && self.checked_until <= now => {
                    TxnRequest::CheckEpoch { commit: false }
                }
                None => TxnRequest::InitProducerId,
            };
            return to_coordinator(request, id);
        };
        let request = match open.stage {
            Stage::Committing { .. } => TxnRequest::End { commit: true },
            Stage::Aborting => TxnRequest::End { commit: false },
            Stage::Reading { commit } => {
                return to_coordinator(TxnRequest::ReadWitness { commit }, &self.witness()?.topic);
            }
            _ if open.gate.read().is_aborting() => return None,
            _ if open.added < open.partitions.len() => {
                TxnRequest::AddPartitions(open.partitions.len())
            }
            _ => {
                let (next, _) = open.offsets.front()?;
                if self.is_v2 || open.groups.contains(&next.group.id) {
                    return to_coordinator(
                        TxnRequest::CommitOffsets(next.offsets.len()),
                        &next.group.id,
                    );
                }
                TxnRequest::AddOffsets(next.group.id.clone())
            }
        };
        to_coordinator(request, id)
    }

    /// `None` if the broker has no version of the request that will do.
    fn write_request<T: From<TxnRequest>>(
        &mut self,
        client: &mut NetworkClient<T>,
        node: NodeIndex,
        request: TxnRequest,
        cx: &Context,
    ) -> Option<()> {
        let (id, versions) = (cx.config.transactional_id.as_deref()?, client.versions(node)?);
        versions.of(Api::InitProducerId).filter(|v| *v >= init_producer_id::NEXT_EPOCH_FROM)?;
        let version_max = match request {
            // Under version 2 it would raise the epoch, or pass for a resend from the epoch before.
            TxnRequest::CheckEpoch { .. } => transaction::newest_under_v1(Api::EndTxn),
            _ => self.version_max(request.api()),
        };
        let mut builder = client.begin_request(node, request.api(), version_max, cx)?;
        let writer = builder.body();
        let identity = TxnIdentity(id, self.producer.unwrap_or(ProducerIdAndEpoch::NONE));
        match (&request, &mut self.open) {
            (TxnRequest::FindCoordinator(kind, key), _) => {
                find_coordinator::write_request(writer, *kind, key)
            }
            (TxnRequest::CheckEpoch { commit }, _) => {
                transaction::write_end(writer, identity, *commit)
            }
            (TxnRequest::InitProducerId, _) | (_, None) => {
                // Until the response comes, no transaction may begin under the old epoch.
                self.is_epoch_spent = true;
                // This may raise the epoch unanswered, and a check would take that for a successor's doing.
                self.checked_until = Time::NEVER;
                self.is_v2 = self.features.choose_protocol(&versions);
                init_producer_id::write(
                    writer,
                    Some(id),
                    cx.config.transaction_timeout,
                    self.producer,
                );
            }
            (TxnRequest::AddPartitions(end), Some(open)) => {
                let new = open.partitions[open.added..*end].iter();
                let mut names: Vec<_> =
                    new.map(|partition| (&*partition.topic, partition.number)).collect();
                names.sort_unstable();
                transaction::write_add_partitions(writer, identity, &names);
                open.contact_at.get_or_insert(cx.now);
            }
            (TxnRequest::AddOffsets(group), Some(open)) => {
                transaction::write_add_offsets(writer, identity, group);
                open.contact_at.get_or_insert(cx.now);
            }
            (TxnRequest::CommitOffsets(_), Some(open)) => {
                let (next, _) = &open.offsets[0];
                let member = GroupMember {
                    group_id: &next.group.id,
                    generation: next.group.generation,
                    member_id: &next.group.member_id,
                    instance_id: next.group.instance_id.as_deref(),
                };
                let offsets: Vec<_> = next.offsets.iter().map(to_commit).collect();
                transaction::write_offset_commit(writer, identity, member, &offsets);
                open.contact_at.get_or_insert(cx.now);
            }
            (TxnRequest::End { commit }, Some(open)) => {
                transaction::write_end(writer, identity, *commit);
                if let Stage::Committing { attempts } = &mut open.stage {
                    *attempts = attempts.saturating_add(1);
                }
            }
            (TxnRequest::FindLeader, Some(open)) => {
                metadata::write_request(writer, [&*open.gate.witness()?.topic].into_iter(), false)
            }
            (TxnRequest::ReadWitness { .. }, Some(open)) => {
                let witness = open.gate.witness()?;
                fetch::write_request(writer, &witness.topic, witness.partition, witness.offset)
            }
        }
        builder.finish(request);
        Some(())
    }
}

fn to_commit(offset: &ConsumerOffset) -> OffsetToCommit<'_> {
    let ConsumerOffset { topic, partition, next, leader_epoch, metadata } = offset;
    OffsetToCommit {
        topic,
        partition: *partition,
        next: *next,
        leader_epoch: *leader_epoch,
        metadata,
    }
}
