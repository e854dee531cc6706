//! Choosing a node for a request, writing the request, and handing it to the driver.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::connection::{Connection, InFlightRequest};
use super::node::{Link, Node, SETUP_PATIENCE};
use super::{Action, ConnectionId, Event, Frame, Job, NetworkClient};
use crate::accumulator::Topic;
use crate::base::ids::NodeIndex;
use crate::base::time::Time;
use crate::buffer::complete_batch::CompleteBatch;
use crate::context::Context;
use crate::protocol::Api;
use crate::protocol::batch::BatchSequence;
use crate::protocol::writer::Writer;
use crate::repack::record_range::RecordRange;

/// No quota asks for a longer pause, which would put a broker out of use for good.
const THROTTLE_MAX: Duration = Duration::from_secs(300);

/// Where in a turn a request is made that any broker can answer.
///
/// Metadata and InitProducerId requests go before Produce requests, but they alternate with them.
/// With one request in flight, a refresh that is always due would otherwise starve the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    /// It yields on a connection whose last request was of the same kind.
    BeforeProduce,
    /// It takes any room that is left.
    AfterProduce,
}

/// A request whose header is written. Its maker writes the body, and then finishes it.
#[must_use = "a request that is not finished would leave its response with no owner"]
pub(crate) struct RequestBuilder<'a, T> {
    frame: &'a mut Frame,
    /// The frame's length before the body.
    start: usize,
    request: InFlightRequest<T>,
    in_flight: &'a mut VecDeque<InFlightRequest<T>>,
    newest_one_way: &'a mut Option<i32>,
}

impl<'a, T> RequestBuilder<'a, T> {
    pub(super) fn new(
        frame: &'a mut Frame,
        request: InFlightRequest<T>,
        in_flight: &'a mut VecDeque<InFlightRequest<T>>,
        newest_one_way: &'a mut Option<i32>,
    ) -> Self {
        Self { start: frame.len(), frame, request, in_flight, newest_one_way }
    }

    pub(crate) fn version(&self) -> i16 {
        self.request.version
    }

    /// Continues the request's body.
    pub(crate) fn body(&mut self) -> Writer<'_> {
        self.frame.writer(self.request.api, self.request.version)
    }

    /// Puts a batch of the slab in the request without copying it.
    pub(crate) fn gather(&mut self, batch: &CompleteBatch) {
        self.frame.gather(batch.clone());
    }

    /// Leaves a place for a batch, and for its length, which a compression thread will fill.
    pub(crate) fn defer(&mut self, range: RecordRange, sequence: BatchSequence, topic: Arc<Topic>) {
        let is_flexible = self.request.api.is_flexible(self.request.version);
        self.frame.defer(range, sequence, topic, is_flexible);
    }

    /// `tag` comes back with the response, or in [`Event::RequestFailed`].
    pub(crate) fn finish(self, tag: impl Into<T>) {
        let (tag, len) = (Some(tag.into()), self.frame.len() - self.start);
        self.in_flight.push_back(InFlightRequest { tag, len, ..self.request });
    }

    /// For a request that gets no response. `tag` comes back in [`Event::RequestSent`].
    pub(crate) fn finish_one_way(mut self, tag: impl Into<T>) {
        self.request.expects_response = false;
        *self.newest_one_way = Some(self.request.correlation_id);
        self.finish(tag);
    }

    /// For a request of the client's own.
    pub(super) fn finish_setup(self, write: impl FnOnce(Writer<'_>)) {
        write(self.frame.writer(self.request.api, self.request.version));
        self.in_flight.push_back(self.request);
    }
}

impl<T> NetworkClient<T> {
    /// If the node can take a request now, the bytes that this turn has written for it so far.
    pub(crate) fn room(&self, index: NodeIndex, cx: &Context) -> Option<usize> {
        let connection = self.nodes[index].connection().filter(|c| c.has_room(cx))?;
        connection.frame.as_ref().map(Frame::len)
    }

    /// Begins a request to a node that has [room](Self::room), in the newest version up to
    /// `version_max` that its broker speaks. `None` if it speaks none.
    pub(crate) fn begin_request(
        &mut self,
        index: NodeIndex,
        api: Api,
        version_max: i16,
        cx: &Context,
    ) -> Option<RequestBuilder<'_, T>> {
        let connection = self.nodes[index].connection_mut()?;
        let version = connection.versions()?.of(api)?.min(version_max);
        connection.last_api = Some(api);
        connection.begin_request((api, version), &self.client_id, cx.now)
    }

    /// The node for a request that any broker can answer: the one with room and the fewest requests
    /// in flight. If none has room, this works towards a connection.
    ///
    /// Equal nodes take turns, so that one broker with a stale view is not all that we ever hear.
    pub(crate) fn least_loaded(
        &mut self,
        api: Api,
        priority: Priority,
        cx: &mut Context,
    ) -> Option<NodeIndex> {
        let with_room = self.indexes().filter_map(|index| {
            let node = &self.nodes[index];
            let connection = node.connection().filter(|c| c.has_room(cx))?;
            Some((connection.requests.len(), node.is_bootstrap(), node.chosen_at, index))
        });
        let Some((.., index)) = with_room.min() else {
            self.dial_another(cx);
            return None;
        };
        let node = &mut self.nodes[index];
        if priority == Priority::BeforeProduce && node.connection()?.last_api == Some(api) {
            return None;
        }
        node.chosen_at = cx.now;
        Some(index)
    }

    /// Sends nothing to the node for as long as its response has asked.
    pub(crate) fn throttle(&mut self, index: NodeIndex, pause: Duration, cx: &Context) {
        let (node, pause) = (&mut self.nodes[index], pause.min(THROTTLE_MAX));
        let Some(connection) = node.connection_mut().filter(|_| !pause.is_zero()) else { return };
        connection.throttled_until = connection.throttled_until.max(cx.now + pause);
        node.counters.throttled_millis.add(pause.as_millis() as u64);
        if node.throttle_warnings.allows(cx.now) {
            let name = &node.name;
            tracing::warn!(
                "{name} is throttling this client, by {pause:?}, for exceeding its quota"
            );
        }
    }

    pub(crate) fn is_throttled(&self, index: NodeIndex, cx: &Context) -> bool {
        self.nodes[index].connection().is_some_and(|connection| cx.now < connection.throttled_until)
    }

    /// Whether the node's only request has not left, because its batches are still being compressed.
    pub(crate) fn awaits_compression(&self, index: NodeIndex) -> bool {
        self.nodes[index].connection().is_some_and(|connection| {
            connection.requests.len() == 1
                && connection.frame.as_ref().is_some_and(Frame::awaits_jobs)
        })
    }

    /// When the oldest request in flight to the node was begun.
    pub(crate) fn oldest_request_at(&self, index: NodeIndex) -> Option<Time> {
        Some(self.nodes[index].connection()?.requests.front()?.begun_at)
    }

    /// Whether a request of this kind is in flight to any node.
    pub(crate) fn has_in_flight(&self, api: Api) -> bool {
        self.connections().flat_map(|c| &c.requests).any(|request| request.api == api)
    }

    /// Whether any established connection has something left to send or to receive.
    pub(crate) fn is_busy(&self) -> bool {
        self.connections().any(|connection| connection.is_established() && connection.is_busy())
    }

    /// The job of an [`Action::Pack`] has been run.
    pub(crate) fn handle_packed(&mut self, job: Job, cx: &Context) {
        if self.is_open(job.connection())
            && let Some(connection) = self.nodes[job.connection().node()].connection_mut()
            && let Some(frame) = &mut connection.frame
        {
            cx.count(job.topic(), |traffic| traffic.sent_bytes.add(job.packed_len() as u64));
            frame.take_back(job);
        }
    }

    /// The socket has taken all of the frame of an [`Action::Send`].
    pub(crate) fn handle_sent(&mut self, id: ConnectionId, mut frame: Frame, cx: &Context) {
        let request_count = frame.request_count();
        frame.clear();
        let is_open = self.is_open(id);
        let node = self.nodes.get_mut(id.slot()).filter(|_| is_open);
        let Some(connection) = node.and_then(Node::connection_mut) else { return };
        (connection.frame, connection.used_at) = (Some(frame), cx.now);
        let had_oldest_request = connection.requests.len() <= request_count;
        if had_oldest_request {
            connection.moved_at = cx.now;
        }
        while let Some(at) = connection.requests.iter().position(|r| !r.expects_response) {
            let tag = connection.requests.remove(at).and_then(|request| request.tag);
            self.events.extend(tag.map(Event::RequestSent));
        }
        self.resume_probe(id.node(), cx);
    }

    /// Hands the connection's frame to the driver, once it has requests and all of their batches.
    pub(super) fn transmit(&mut self, index: NodeIndex) {
        let id = self.connection_id(index);
        self.nodes[index].show_requests_in_flight();
        let Node { link: Link::Open(connection), counters, .. } = &mut self.nodes[index] else {
            return;
        };
        let jobs = connection.frame.iter_mut().flat_map(|frame| frame.hand_out_jobs(id));
        self.actions.extend(jobs.map(Action::Pack));
        let is_complete = |frame: &mut Frame| frame.len() > 0 && !frame.awaits_jobs();
        if let Some(mut frame) = connection.frame.take_if(is_complete) {
            connection.delivered_bytes.take_if(|_| connection.is_drained);
            frame.finish();
            counters.requests.add(frame.request_count() as u64);
            counters.sent_bytes.add(frame.len() as u64);
            self.actions.push_back(Action::Send(id, frame));
        }
    }

    fn connections(&self) -> impl Iterator<Item = &Connection<T>> {
        self.nodes.iter().filter_map(Node::connection)
    }

    /// Dials one more node, unless a connection has only just been begun.
    fn dial_another(&mut self, cx: &mut Context) {
        let setting_up = self.nodes.iter().filter(|node| node.is_setting_up());
        let newest_attempt = setting_up.filter_map(|node| node.attempted_at).max();
        if newest_attempt.is_some_and(|began| cx.now < began + SETUP_PATIENCE) {
            return;
        }
        let may_bootstrap = !self.nodes.iter().any(Node::is_established)
            && (cx.config.rebootstrap_after.is_some() || !self.knows_brokers());
        let candidates = self.indexes().filter(|index| {
            let node = &self.nodes[*index];
            let may_dial = node.stands_for_broker() || (node.is_bootstrap() && may_bootstrap);
            may_dial && node.is_down() && node.retry_at <= cx.now
        });
        // Brokers that have not failed come first. The rest take turns with the bootstrap list.
        let rank = |node: &Node<T>| (node.failures > 0 || node.is_bootstrap(), node.attempted_at);
        if let Some(index) = candidates.min_by_key(|index| rank(&self.nodes[*index])) {
            self.connect(index, cx);
        }
    }
}
