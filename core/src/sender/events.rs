//! What the driver tells the sender about connections.

use std::io;
use std::net::SocketAddr;

use super::connection::{Breach, Connection, Purpose, Request};
use super::network::Network;
use super::node::Link;
use super::{ConnectionId, Frame, Job, Progress, Sender};
use crate::base::time::Time;
use crate::protocol::{Api, Malformed};
use crate::types::error::Cause;

/// A connection's buffer keeps this much memory after a large response.
const INBOX_KEPT_LEN: usize = 64 << 10;

impl Sender {
    /// The lookup of an [`Action::Resolve`](super::Action::Resolve) has ended.
    pub fn handle_resolved(
        &mut self,
        now: Time,
        id: ConnectionId,
        found: io::Result<Vec<SocketAddr>>,
    ) {
        let Some(slot) = self.begin_event(now, id) else { return };
        let node = &mut self.network.nodes[slot];
        let problem =
            found.as_ref().err().map_or("it has no address".to_owned(), io::Error::to_string);
        node.untried = found.unwrap_or_default();
        node.untried.reverse();
        match node.untried.pop() {
            Some(address) => self.network.dial(slot, address),
            None => {
                self.fail(slot, format_args!("has a host name that cannot be resolved: {problem}"))
            }
        }
    }

    /// The socket of an [`Action::Connect`](super::Action::Connect) is connected.
    pub fn handle_connected(&mut self, now: Time, id: ConnectionId) {
        let Some(slot) = self.begin_event(now, id) else { return };
        self.network.nodes[slot].link = Link::Open(Connection::new(now));
        self.greet(slot);
    }

    /// The job of an [`Action::Pack`](super::Action::Pack) has been run.
    pub fn handle_packed(&mut self, now: Time, job: Job) {
        self.room.made = true;
        let Some(slot) = self.begin_event(now, job.connection) else { return };
        self.cx.count(&job.order.topic, |traffic| traffic.sent_bytes.add(job.len as u64));
        if let Some(frame) =
            self.network.nodes[slot].connection_mut().and_then(|c| c.frame.as_mut())
        {
            frame.take_back(job);
        }
    }

    /// The socket has taken all of the frame of an [`Action::Send`](super::Action::Send).
    pub fn handle_sent(&mut self, now: Time, id: ConnectionId, mut frame: Frame) {
        let request_count = frame.request_count();
        frame.clear();
        self.room.made = true;
        let Some(slot) = self.begin_event(now, id) else { return };
        let Some(connection) = self.network.nodes[slot].connection_mut() else { return };
        (connection.frame, connection.used_at) = (Some(frame), now);
        let had_oldest_request = connection.requests.len() <= request_count;
        if had_oldest_request {
            connection.moved_at = now;
        }
        if let Some(version) = connection.version_to_try.take() {
            return self.ask_versions(slot, version);
        }
        while self.cx.config.acks == 0
            && let Some(connection) = self.network.nodes[slot].connection_mut()
            && let Some(at) = connection.requests.iter().position(|r| !r.purpose.expects_answer())
            && let Some(Request { purpose: Purpose::Produce(shipment), .. }) =
                connection.requests.remove(at)
        {
            self.finish_shipment(shipment, Ok(()));
        }
    }

    /// A connection whose oldest request is slow. The driver answers with
    /// [`handle_progress`](Self::handle_progress), so that a request whose bytes still move over a
    /// narrow link does not time out.
    pub fn poll_stalled(&mut self) -> Option<ConnectionId> {
        self.network.stalled.pop()
    }

    /// The driver's answer to [`poll_stalled`](Self::poll_stalled).
    pub fn handle_progress(&mut self, now: Time, id: ConnectionId, progress: Progress) {
        let Progress { delivered_bytes, is_drained } = progress;
        let Some(slot) = self.begin_event(now, id) else { return };
        let Some(connection) = self.network.nodes[slot].connection_mut() else { return };
        connection.is_drained = is_drained && connection.frame.is_some();
        let before = connection.delivered_bytes.replace(delivered_bytes);
        if before.is_some_and(|before| before < delivered_bytes) {
            connection.moved_at = now;
        }
    }

    /// The driver has dropped a frame that it had kept, and given another in its place.
    pub fn handle_released(&mut self) {
        self.room.made = true;
    }

    /// Bytes have arrived.
    pub fn handle_received(&mut self, now: Time, id: ConnectionId, bytes: &[u8]) {
        let Some(slot) = self.begin_event(now, id) else { return };
        self.network.nodes[slot].counters.received_bytes.add(bytes.len() as u64);
        let Some(connection) = self.network.nodes[slot].connection_mut() else { return };
        (connection.used_at, connection.moved_at) = (now, now);
        let mut inbox = std::mem::take(&mut connection.inbox);
        inbox.extend_from_slice(bytes);
        let mut unread = &inbox[..];
        // Any response may end the connection that it came on.
        while self.network.current(id).is_some()
            && let Some(connection) = self.network.nodes[slot].connection_mut()
        {
            match connection.next_response(&mut unread) {
                Ok(Some((request, body))) => self.dispatch(slot, request, body),
                Ok(None) => {
                    let read = inbox.len() - unread.len();
                    if read > 0 {
                        inbox.drain(..read);
                        inbox.shrink_to(INBOX_KEPT_LEN);
                    }
                    connection.inbox = inbox;
                    return;
                }
                Err(Breach { what, is_tls }) => {
                    let cause = self.network.nodes[slot].cause(what);
                    return self
                        .disconnect(slot, Some(if is_tls { cause.denying() } else { cause }));
                }
            }
        }
    }

    /// The connection could not be made, has failed, or was closed by the peer if there is no
    /// `error`. The sender answers with an [`Action::Close`](super::Action::Close).
    pub fn handle_disconnected(&mut self, now: Time, id: ConnectionId, error: Option<io::Error>) {
        let Some(slot) = self.begin_event(now, id) else { return };
        let cause = self.explain_end(slot, error);
        self.disconnect(slot, cause);
    }

    /// Drops the connections that have taken too long, or been idle for too long.
    pub(super) fn time_out_connections(&mut self) {
        self.network.stalled.clear();
        for slot in 0..self.network.nodes.len() {
            let node = &self.network.nodes[slot];
            if node.idle_at(&self.cx) <= self.cx.now {
                self.network.hang_up(slot);
            } else if node.deadline(&self.cx) <= self.cx.now {
                let timeout = self.cx.config.request_timeout;
                match Network::awaited_step(node) {
                    Some(step) => self.fail(slot, step),
                    None => {
                        self.network.nodes[slot].capacity.collapse();
                        let setting = self.cx.config.request_timeout_setting();
                        self.fail(
                            slot,
                            format_args!("did not answer within {setting} ({timeout:?})"),
                        );
                    }
                }
            } else if node.measure_at(&self.cx) <= self.cx.now
                && let Some(connection) = self.network.nodes[slot].connection_mut()
            {
                connection.measured_at = self.cx.now;
                self.network.stalled.push(self.network.id(slot));
            }
        }
    }

    /// Closes a connection that is retiring, once it has all its answers. The next looks the
    /// broker's address up again.
    pub(super) fn close_if_retired(&mut self, slot: usize) {
        let is_over = |c: &Connection| c.is_retiring && !c.is_busy() && c.is_frame_free();
        if self.network.nodes[slot].connection().is_some_and(is_over) {
            self.disconnect(slot, None);
        }
    }

    fn begin_event(&mut self, now: Time, id: ConnectionId) -> Option<usize> {
        self.cx.now = now;
        self.network.current(id)
    }

    fn dispatch(&mut self, slot: usize, request: Request, body: &[u8]) {
        let Request { version, mut purpose, begun_at, .. } = request;
        let node = &mut self.network.nodes[slot];
        let latency = self.cx.now.since(begun_at);
        node.counters.request_latency.add(latency);
        if let Purpose::Produce(shipment) = &purpose {
            node.capacity.observe(shipment.len, latency, &self.cx);
        }
        node.rebuffs.take_if(|_| purpose.api() != Api::ApiVersions);
        let handled = match &mut purpose {
            Purpose::ApiVersions => self.hear_versions(slot, body, version),
            Purpose::SaslHandshake => self.hear_handshake(slot, body, version),
            Purpose::SaslAuthenticate => self.hear_login(slot, body, version),
            Purpose::Verify(api) => self.hear_verification(slot, *api, body, version),
            Purpose::Features => self.hear_features(body, version),
            Purpose::ResendCheck(api, slots) => {
                self.hear_resend_check(slot, *api, slots, body, version)
            }
            Purpose::Metadata => self.hear_metadata(slot, body, version),
            Purpose::InitProducerId => self.hear_identity(slot, body, version),
            Purpose::Produce(shipment) => self.hear_produce(slot, shipment, body, version),
            Purpose::Transaction(question) => self.hear_coordinator(slot, question, body, version),
        };
        match (handled, purpose) {
            (Ok(()), Purpose::Produce(shipment)) if shipment.parcels.iter().all(|p| p.answered) => {
                self.finish_shipment(shipment, Ok(()));
            }
            (Ok(()), purpose @ Purpose::Produce(_)) => {
                self.reject_response(slot, purpose, Malformed("it leaves out a partition"));
            }
            (Ok(()), _) => {}
            (Err(problem), purpose) => self.reject_response(slot, purpose, problem),
        }
    }

    fn reject_response(&mut self, slot: usize, purpose: Purpose, problem: Malformed) {
        let api = purpose.api();
        let cause = self.network.nodes[slot]
            .cause(format_args!("sent a malformed {api:?} response: {problem}"));
        self.abandon(purpose, &cause);
        self.disconnect(slot, Some(cause));
    }

    pub(super) fn fail(&mut self, slot: usize, predicate: impl std::fmt::Display) {
        self.disconnect(slot, Some(self.network.nodes[slot].cause(predicate)));
    }

    pub(super) fn disconnect(&mut self, slot: usize, cause: Option<Cause>) {
        let unanswered = self.network.hang_up(slot);
        if unanswered.iter().any(|request| request.purpose.api() == Api::Produce) {
            self.network.nodes[slot].capacity.lose(&self.cx);
        }
        self.network.recover(slot, cause.as_ref(), &mut self.cx);
        if let Some(cause) = &cause {
            unanswered.into_iter().for_each(|request| self.abandon(request.purpose, cause));
        }
        // The broker may be gone, and with `acks=0` closing is its only way to say that it is not
        // the leader.
        self.topics.mark_all_stale(&mut self.cx);
        self.waits.news = true;
    }

    /// Deals with a request that will never be answered.
    pub(super) fn abandon(&mut self, purpose: Purpose, cause: &Cause) {
        match purpose {
            Purpose::ApiVersions | Purpose::SaslHandshake | Purpose::SaslAuthenticate => {}
            Purpose::Verify(_) | Purpose::Features => {}
            Purpose::ResendCheck(_, slots) => self.abandon_resend_check(&slots, cause),
            Purpose::Metadata => self.topics.request_failed(cause, &mut self.cx),
            Purpose::InitProducerId => self.identity.request_failed(cause.clone(), &mut self.cx),
            Purpose::Produce(shipment) => self.finish_shipment(shipment, Err(cause)),
            Purpose::Transaction(question) => self.lose_question(&question, cause),
        }
    }
}
