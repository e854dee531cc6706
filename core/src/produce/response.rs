//! Acting on the response to a Produce request, or on the lack of one.

use std::collections::BTreeMap;

use super::lookahead::look_ahead;
use super::queue::{Blame, PartitionName, ProduceFailure};
use super::{Event, InFlightProduce, ProduceQueues, Topology};
use crate::base::ids::{NodeIndex, PartitionIndex, TopicIndex};
use crate::client::{NetworkClient, NodeName, Response};
use crate::context::Context;
use crate::protocol::metadata::Broker;
use crate::protocol::produce::{self, LeaderHint, PartitionResponse, RECORD_ERRORS_FROM};
use crate::protocol::{ErrorCode, Malformed};
use crate::types::error::Cause;
use crate::types::outcome::Ack;

/// A broker may word the refusal of each record differently. Records beyond this many wordings get
/// only the error code, so that a batch's errors take a bounded amount of memory.
const RECORD_MESSAGES_MAX: usize = 16;

/// The leaders that a response has named for the partitions that its broker does not lead.
#[derive(Debug)]
pub(crate) struct LeaderHints<'a> {
    pub(crate) leaders: Vec<(TopicIndex, i32, LeaderHint)>,
    /// The addresses of those leaders.
    pub(crate) brokers: Vec<Broker<'a>>,
}

impl ProduceQueues {
    /// Acknowledges, retries or fails each batch of `request`. After an error, those that it did not
    /// get to are left in `request`, for [`handle_failure`](Self::handle_failure).
    pub(crate) fn handle_response<'a, T>(
        &mut self,
        client: &mut NetworkClient<T>,
        request: &mut InFlightProduce,
        response: Response<'a>,
        topology: &impl Topology,
        cx: &mut Context,
    ) -> Result<LeaderHints<'a>, Malformed> {
        let Response { node, body, version, latency, .. } = response;
        self.brokers[node].capacity.observe(request.len, latency, cx);
        // Nothing in a response is believed unless all of it parses.
        let trailer = produce::parse(body, version, drop)?;
        client.throttle(node, trailer.throttle, cx);
        // A response lists its partitions topic by topic, so the last lookup nearly always serves.
        let (mut leaders, mut last_topic) = (Vec::new(), None);
        produce::parse(body, version, |answer| {
            last_topic.take_if(|(named, _)| *named != answer.topic);
            let find = || (answer.topic, topology.find_topic(answer.topic));
            let (_, Some(topic)) = *last_topic.get_or_insert_with(find) else { return };
            let found = request
                .entries
                .binary_search_by_key(&(topic, answer.partition), |e| (e.topic, e.number));
            let Ok(at) = found else { return };
            look_ahead(&self.partitions, |steps| Some(request.entries.get(at + steps)?.index));
            let entry = &mut request.entries[at];
            if std::mem::replace(&mut entry.is_answered, true) {
                return;
            }
            let result = classify(&answer, client.name(node), version);
            if let Some(code) = answer.error.filter(|_| result.is_err()) {
                self.note_refusal(client, node, entry.index, code);
                leaders.extend(answer.leader_hint.map(|hint| (topic, entry.number, hint)));
            }
            self.complete_attempt(entry.index, request.attempt, result, cx);
        })?;
        if request.entries.iter().any(|entry| !entry.is_answered) {
            return Err(Malformed("it leaves out a partition"));
        }
        self.recycle(request);
        // If a topic has been re-created since, a hint's leader epoch could outrank the new topic's.
        if request.recreations != topology.recreations() {
            leaders.clear();
        }
        Ok(LeaderHints { leaders, brokers: trailer.brokers })
    }

    /// With `acks=0`, a batch counts as written once the socket has taken it.
    pub(crate) fn handle_sent(&mut self, mut request: InFlightProduce, cx: &mut Context) {
        for entry in &request.entries {
            self.complete_attempt(entry.index, request.attempt, Ok(Ack::default()), cx);
        }
        self.recycle(&mut request);
    }

    /// The request to `node` will get no response, so each of its batches may or may not be written.
    pub(crate) fn handle_failure(
        &mut self,
        node: NodeIndex,
        mut request: InFlightProduce,
        cause: &Cause,
        timed_out: bool,
        cx: &mut Context,
    ) {
        self.brokers[node].capacity.note_loss(timed_out, cx);
        for entry in request.entries.iter().filter(|entry| !entry.is_answered) {
            let failure =
                ProduceFailure { cause: cause.clone(), may_be_written: true, blame: Blame::Batch };
            self.complete_attempt(entry.index, request.attempt, Err(failure), cx);
        }
        self.recycle(&mut request);
    }

    /// Notes what a broker's refusal of the partition says about our metadata, and about the broker.
    pub(super) fn note_refusal<T>(
        &mut self,
        client: &mut NetworkClient<T>,
        node: NodeIndex,
        index: PartitionIndex,
        code: ErrorCode,
    ) {
        let partition = &mut self.partitions[index];
        if code.means_stale_metadata() {
            self.events.push_back(Event::NeedsMetadata(partition.topic.index()));
        }
        if code == ErrorCode::NOT_LEADER_OR_FOLLOWER && partition.leader == Some(node) {
            client.note_denials(node, partition.queue.count_denial());
        }
    }

    fn complete_attempt(
        &mut self,
        index: PartitionIndex,
        attempt: u64,
        result: Result<Ack, ProduceFailure>,
        cx: &mut Context,
    ) {
        let partition = &mut self.partitions[index];
        let name = PartitionName(&partition.topic, partition.number);
        match result {
            Ok(ack) => partition.queue.acknowledge(attempt, ack, partition.leader, cx),
            Err(failure) => partition.queue.handle_failure(attempt, failure, name, cx),
        }
        self.review(index, cx);
    }

    fn recycle(&mut self, request: &mut InFlightProduce) {
        request.entries.clear();
        self.scratch.spare_entries.push(std::mem::take(&mut request.entries));
    }
}

/// What the broker's answer for one partition means for its batch.
fn classify(
    answer: &PartitionResponse<'_>,
    from: &NodeName,
    version: i16,
) -> Result<Ack, ProduceFailure> {
    let given = |value: i64| (value >= 0).then_some(value);
    let base_offset = given(answer.base_offset);
    let Some(code) = answer.error.filter(|code| *code != ErrorCode::DUPLICATE_SEQUENCE_NUMBER)
    else {
        return Ok(Ack { base_offset, log_append_time: given(answer.log_append_time) });
    };
    let cause = from.answered(code, answer.message);
    tracing::debug!("{cause}");
    // Old brokers say this of a partition that was moved away after the append, with its offset.
    let moved_away = code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION && base_offset.is_some();
    let may_be_written = moved_away || !code.proves_unwritten();
    Err(ProduceFailure { cause, may_be_written, blame: blame(answer, code, from, version) })
}

/// Which records the broker's refusal with `code` is about.
fn blame(answer: &PartitionResponse<'_>, code: ErrorCode, from: &NodeName, version: i16) -> Blame {
    let (mut record_errors, mut causes) = (BTreeMap::new(), Vec::<(&str, Cause)>::new());
    answer.each_record_error(|place, message| {
        // No batch has more records, which bounds what a response can make us keep.
        let Some(place) = u16::try_from(place).ok().filter(|_| !code.is_retriable()) else {
            return;
        };
        let find = |message| causes.iter().position(|(known, _)| *known == message);
        let is_full = causes.len() >= RECORD_MESSAGES_MAX;
        let at = find(message).or_else(|| find("").filter(|_| is_full)).unwrap_or_else(|| {
            let message = if is_full { "" } else { message };
            causes.push((message, from.answered(code, message)));
            causes.len() - 1
        });
        record_errors.entry(place.into()).or_insert_with(|| causes[at].1.clone());
    });
    if !record_errors.is_empty() {
        Blame::Records(record_errors)
    } else if !code.may_blame_a_record() {
        Blame::Batch
    } else if code.is_retriable() && version >= RECORD_ERRORS_FROM {
        Blame::RecordOrNetwork
    } else {
        Blame::UnnamedRecord
    }
}
