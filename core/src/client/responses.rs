//! Cutting received bytes into responses, and giving each to the owner of its request.

use std::time::Duration;

use super::connection::{InFlightRequest, Stage, Violation};
use super::{ConnectionId, Event, NetworkClient};
use crate::base::ids::NodeIndex;
use crate::context::Context;
use crate::protocol::{Api, Malformed};

/// A connection's buffer keeps this much memory after a large response.
const BUFFER_KEPT_LEN: usize = 64 << 10;

/// A response to another component's request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Response<'a> {
    pub(crate) node: NodeIndex,
    pub(crate) api: Api,
    pub(crate) version: i16,
    /// The time since the request was begun.
    pub(crate) latency: Duration,
    /// The bytes after the correlation id.
    pub(crate) body: &'a [u8],
}

impl<T> NetworkClient<T> {
    /// Takes a connection's unread bytes out of the client, with `bytes` added. The caller reads them
    /// with [`next_response`](Self::next_response), and returns them to [`keep_unread`](Self::keep_unread).
    /// Meanwhile it is free to use the client.
    pub(crate) fn take_unread(
        &mut self,
        id: ConnectionId,
        bytes: &[u8],
        cx: &Context,
    ) -> Option<Vec<u8>> {
        let is_open = self.is_open(id);
        let node = self.nodes.get_mut(id.slot()).filter(|_| is_open)?;
        node.counters.received_bytes.add(bytes.len() as u64);
        let connection = node.connection_mut()?;
        (connection.used_at, connection.moved_at) = (cx.now, cx.now);
        let mut unread = std::mem::take(&mut connection.unread);
        unread.extend_from_slice(bytes);
        Some(unread)
    }

    /// Takes the next response for another component off the front of `unread`. Responses to the
    /// client's own requests are handled on the way.
    pub(crate) fn next_response<'a>(
        &mut self,
        id: ConnectionId,
        unread: &mut &'a [u8],
        cx: &mut Context,
    ) -> Option<(T, Response<'a>)> {
        let index = id.node();
        // Any response may end the connection that it came on.
        while self.is_open(id) {
            let node = &mut self.nodes[index];
            let (request, body) = match node.connection_mut()?.next_response(unread) {
                Ok(next) => next?,
                Err(Violation { what, is_tls }) => {
                    let cause = node.name.cause(what);
                    self.disconnect(index, Some(if is_tls { cause.denying() } else { cause }), cx);
                    return None;
                }
            };
            let InFlightRequest { api, version, begun_at, tag, .. } = request;
            let latency = cx.now.since(begun_at);
            node.counters.request_latency.add(latency);
            node.hang_ups.take_if(|_| api != Api::ApiVersions);
            let response = Response { node: index, api, version, latency, body };
            match tag {
                Some(tag) => return Some((tag, response)),
                None => self.handle_setup_response(response, cx),
            }
        }
        None
    }

    /// Keeps the last `len` bytes of `buffer` for when the rest of their response arrives.
    pub(crate) fn keep_unread(&mut self, id: ConnectionId, mut buffer: Vec<u8>, len: usize) {
        if self.is_open(id)
            && let Some(connection) = self.nodes[id.node()].connection_mut()
        {
            if len < buffer.len() {
                buffer.drain(..buffer.len() - len);
                buffer.shrink_to(BUFFER_KEPT_LEN);
            }
            connection.unread = buffer;
        }
    }

    /// Ends the connection of a response that cannot be read, and fails the request that had `tag`.
    pub(crate) fn reject_response(
        &mut self,
        response: Response<'_>,
        tag: Option<T>,
        problem: Malformed,
        cx: &mut Context,
    ) {
        let Response { node, api, .. } = response;
        let cause =
            self.name(node).cause(format_args!("sent a malformed {api:?} response: {problem}"));
        let failed =
            |tag| Event::RequestFailed { node, tag, cause: cause.clone(), timed_out: false };
        self.events.extend(tag.map(failed));
        self.disconnect(node, Some(cause), cx);
    }

    fn handle_setup_response(&mut self, response: Response<'_>, cx: &mut Context) {
        let stage = self.nodes[response.node].connection().map(|connection| connection.stage);
        let handled = match (response.api, stage) {
            (Api::SaslHandshake, _) => self.handle_sasl_handshake_response(response, cx),
            (Api::SaslAuthenticate, _) => self.handle_sasl_authenticate_response(response, cx),
            (_, Some(Stage::Verifying(versions))) => {
                self.handle_verification_response(response, versions, cx)
            }
            _ => self.handle_api_versions_response(response, cx),
        };
        if let Err(problem) = handled {
            self.reject_response(response, None, problem, cx);
        }
    }
}
