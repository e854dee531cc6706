//! Asking a leader about its partitions before batches in doubt are sent to it again.
//!
//! This file writes the requests and reads the responses. `queue/expiry.rs` says when a check is
//! needed, and what its answers decide.

use std::collections::BTreeSet;

use super::batch::Route;
use super::partition::Readiness;
use super::queue::PartitionName;
use super::{Event, ProduceQueues, Topology};
use crate::base::ids::{NodeIndex, PartitionIndex};
use crate::client::{ConnectionId, NetworkClient, Response};
use crate::context::Context;
use crate::protocol::fetch::{self, Authorship};
use crate::protocol::produce::TopicRef;
use crate::protocol::{Api, ErrorCode, Malformed, describe_producers, list_offsets};
use crate::types::error::Cause;

/// The tag of a DescribeProducers, ListOffsets or Fetch request: the partitions that await its response.
#[derive(Debug)]
pub(crate) struct ResendCheckRequest(BTreeSet<PartitionIndex>);

/// What a leader has said of one partition.
#[derive(Clone, Copy)]
enum Finding<'a> {
    /// The ids of its producers, or `None` if the leader cannot or will not give them.
    Producers(Option<&'a [i64]>),
    /// The end of its log, or `None` likewise.
    LogEnd(Option<i64>),
    /// The batch of its log that was asked for, or `None` likewise.
    Batch(Option<Authorship>),
}

impl Finding<'_> {
    fn none_from(api: Api) -> Self {
        match api {
            Api::ListOffsets => Self::LogEnd(None),
            Api::Fetch => Self::Batch(None),
            _ => Self::Producers(None),
        }
    }
}

impl ProduceQueues {
    /// Sends `api` about all of the node's ready partitions that need it, or a Fetch about the first.
    /// The node has room.
    pub(super) fn send_resend_check<T: From<ResendCheckRequest>>(
        &mut self,
        client: &mut NetworkClient<T>,
        node: NodeIndex,
        api: Api,
        topology: &impl Topology,
        cx: &Context,
    ) {
        let (connection, mut indexes) = (client.connection_id(node), Vec::new());
        self.brokers[node].ready.retain(|index| {
            let partition = &mut self.partitions[*index];
            let is_asked = (api != Api::Fetch || indexes.is_empty())
                && matches!(partition.readiness(cx), Readiness::Now(place)
                if partition.queue.needed_check(place, connection, cx) == Some(api));
            if is_asked {
                partition.queue.begin_check(api);
                partition.is_listed_ready = false;
                indexes.push(*index);
            }
            !is_asked
        });
        let Some(mut request) = client.begin_request(node, api, api.newest(), cx) else {
            for index in indexes {
                self.apply_finding(index, Finding::none_from(api), connection, topology, cx);
            }
            return;
        };
        indexes.sort_unstable_by_key(|index| self.partitions[*index].topic.index());
        let asked = indexes.iter().map(|index| &self.partitions[*index]);
        if api == Api::Fetch {
            for partition in asked {
                let (topic, offset) = (partition.topic.name(), partition.queue.searched_offset());
                fetch::write_request(request.body(), topic, partition.number, offset);
            }
        } else if api == Api::ListOffsets {
            let epoch = |p: &super::Partition| topology.leader_epoch(p.topic.index(), p.number);
            let asked: Vec<_> = asked.map(|p| (&**p.topic.name(), p.number, epoch(p))).collect();
            list_offsets::write_request(request.body(), &asked);
        } else {
            let asked: Vec<_> = asked.map(|p| (&**p.topic.name(), p.number)).collect();
            describe_producers::write_request(request.body(), &asked);
        }
        request.finish(ResendCheckRequest(indexes.into_iter().collect()));
    }

    /// After an error, `request` is left with the partitions that the response did not answer for.
    pub(crate) fn handle_resend_check_response<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        request: &mut ResendCheckRequest,
        response: Response<'_>,
        topology: &impl Topology,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let Response { node, api, body, version, .. } = response;
        let connection = client.connection_id(node);
        let first = request.0.first().map(|index| &self.partitions[*index]);
        let first = first.map(|partition| (partition.topic.name().clone(), partition.number));
        let mut each = |name: &str, number: i32, answer: Result<Finding<'_>, ErrorCode>| {
            let topic = topology.find_topic(TopicRef::Name(name));
            let index = topic.and_then(|topic| self.indexes_of(topic).get(number as usize));
            let Some(index) = index.and_then(|index| request.0.take(index)) else { return };
            match answer {
                _ if self.partitions[index].leader != Some(node) => self.restart_check(
                    index,
                    client.name(node).cause("is no longer the leader"),
                    cx,
                ),
                Err(code) if code.is_retriable() => {
                    self.events
                        .push_back(Event::NeedsMetadata(self.partitions[index].topic.index()));
                    self.note_refusal(client, node, index, code);
                    self.restart_check(index, client.name(node).answered(code, ""), cx);
                }
                _ => {
                    let finding = answer.unwrap_or(Finding::none_from(api));
                    self.apply_finding(index, finding, connection, topology, cx);
                }
            }
        };
        if let (Api::Fetch, Some((name, number))) = (api, first) {
            each(&name, number, fetch::parse_authorship(body, version)?.map(Finding::Batch));
        } else if api == Api::ListOffsets {
            list_offsets::parse(body, version, |name, number, end| {
                each(name, number, end.map(|end| Finding::LogEnd(Some(end))))
            })?;
        } else {
            describe_producers::parse(body, version, |name, number, ids| {
                each(name, number, ids.map(|ids| Finding::Producers(Some(ids))))
            })?;
        }
        if request.0.is_empty() { Ok(()) } else { Err(Malformed("it leaves out a partition")) }
    }

    pub(crate) fn handle_resend_check_failure(
        &mut self,
        request: ResendCheckRequest,
        cause: &Cause,
        cx: &mut Context,
    ) {
        request.0.into_iter().for_each(|index| self.restart_check(index, cause.clone(), cx));
    }

    fn restart_check(&mut self, index: PartitionIndex, cause: Cause, cx: &mut Context) {
        self.partitions[index].queue.check_failed(cause, cx);
        self.review(index, cx);
    }

    fn apply_finding(
        &mut self,
        index: PartitionIndex,
        finding: Finding<'_>,
        connection: ConnectionId,
        topology: &impl Topology,
        cx: &Context,
    ) {
        let partition = &mut self.partitions[index];
        let name = PartitionName(&partition.topic, partition.number);
        match finding {
            Finding::Batch(found) => partition.queue.handle_searched(found, name, cx),
            Finding::Producers(ids) => partition.queue.handle_producers(ids, connection),
            Finding::LogEnd(end) => {
                let leader_epoch = topology.leader_epoch(partition.topic.index(), partition.number);
                partition.queue.handle_log_end(end, Route { connection, leader_epoch }, name, cx);
            }
        }
        self.review(index, cx);
    }
}
