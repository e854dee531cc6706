//! The life of a connection: looking the host up, dialling, timing out, closing and backing off.

use std::{fmt, io};

use super::bootstrap::Resolution;
use super::connection::{Connection, Stage};
use super::node::Link;
use super::{Action, ConnectionId, Endpoint, Event, Lookup, NetworkClient, Progress, Route};
use crate::base::ids::NodeIndex;
use crate::context::Context;
use crate::protocol::TopicId;
use crate::protocol::api_versions::Versions;
use crate::types::error::Cause;

/// A broker that denies this many times in a row that it is the leader or the coordinator gets a
/// new connection. Each denial is followed by a backoff and a refresh, so an election is over by then.
const DENIALS_BEFORE_RECONNECTING: u32 = 4;

impl<T> NetworkClient<T> {
    /// Asks for a connection to the node, if it has none, although there is nothing to send yet.
    pub(crate) fn want_connection(&mut self, index: NodeIndex) {
        let node = &mut self.nodes[index];
        node.is_wanted = node.is_down();
    }

    /// Whether a connection to the node is being set up, or has been asked for.
    pub(crate) fn is_connecting(&self, index: NodeIndex) -> bool {
        self.nodes[index].is_wanted || self.nodes[index].is_setting_up()
    }

    /// The node has denied `denials` times in a row that it is the leader or the coordinator, while
    /// the cluster goes on saying that it is. The connection may have reached another broker, which
    /// one before Kafka 4.4 cannot tell us. So now and then it is retired, and made again.
    pub(crate) fn note_denials(&mut self, index: NodeIndex, denials: u32) {
        if denials > 0 && denials.is_multiple_of(DENIALS_BEFORE_RECONNECTING) {
            self.retire(index);
        }
    }

    /// Closes the node's connection once its requests are answered.
    pub(crate) fn retire(&mut self, index: NodeIndex) {
        if let Some(connection) = self.nodes[index].connection_mut() {
            connection.is_retiring = true;
        }
    }

    /// The lookup of an [`Action::Resolve`] has ended.
    pub(crate) fn handle_resolved(
        &mut self,
        id: ConnectionId,
        found: io::Result<Vec<Endpoint>>,
        cx: &mut Context,
    ) {
        // An earlier lookup that was slow may have answered for this connection already.
        if !self.is_open(id) || !matches!(self.nodes[id.node()].link, Link::Resolving) {
            return;
        }
        let (addresses, error) = match found {
            Ok(addresses) => (addresses, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let node = &mut self.nodes[id.node()];
        node.untried = addresses;
        node.untried.reverse();
        if let Some(address) = node.untried.pop() {
            return self.dial(id.node(), address);
        }
        let problem = error.as_ref().map_or("it has no address".to_owned(), io::Error::to_string);
        let subject = if cx.config.rewrites_addresses { "an address" } else { "a host name" };
        let mut cause =
            node.name.cause(format_args!("has {subject} that cannot be resolved: {problem}"));
        if let Some(error) = error {
            cause = cause.with_source(error);
        }
        self.disconnect(id.node(), Some(cause), cx);
    }

    /// The socket of an [`Action::Connect`] is connected.
    pub(crate) fn handle_connected(&mut self, id: ConnectionId, cx: &Context) {
        if self.is_open(id) {
            self.nodes[id.node()].link = Link::Open(Connection::new(cx.now));
            self.begin_probe(id.node(), cx);
        }
    }

    /// The connection could not be made or has failed. With no `error`, the peer has closed it.
    pub(crate) fn handle_disconnected(
        &mut self,
        id: ConnectionId,
        error: Option<io::Error>,
        cx: &mut Context,
    ) {
        if self.is_open(id) {
            let cause = self.nodes[id.node()].explain_disconnection(error, cx);
            self.disconnect(id.node(), cause, cx);
        }
    }

    pub(crate) fn handle_progress(&mut self, id: ConnectionId, progress: Progress, cx: &Context) {
        if self.is_open(id)
            && let Some(connection) = self.nodes[id.node()].connection_mut()
        {
            connection.is_drained = progress.is_drained && connection.frame.is_some();
            let before = connection.delivered_bytes.replace(progress.delivered_bytes);
            if before.is_some_and(|before| before < progress.delivered_bytes) {
                connection.moved_at = cx.now;
            }
        }
    }

    /// Ends the connections that have taken too long, or been idle for too long, and has those with
    /// a slow request measured.
    pub(crate) fn time_out_connections(&mut self, cx: &mut Context) {
        self.stalled.clear();
        if self.resolution.deadline() <= cx.now {
            self.resolution = Resolution::Overdue;
            self.events.push_back(Event::Unresolved);
        }
        for index in self.indexes() {
            let node = &mut self.nodes[index];
            if node.goes_idle_at(cx) <= cx.now {
                self.close_idle(index);
            } else if node.times_out_at(cx) <= cx.now {
                let (setting, timeout) =
                    (cx.config.request_timeout_setting(), cx.config.request_timeout);
                let cause = match node.awaited_step() {
                    Some(step) => node.name.cause(step),
                    None => node
                        .name
                        .cause(format_args!("did not answer within {setting} ({timeout:?})")),
                };
                self.close(index, &cause, true);
                self.back_off(index, Some(cause), cx);
            } else if let Some(connection) = node.connection_mut()
                && connection.measure_at(cx) <= cx.now
            {
                connection.measured_at = cx.now;
                self.stalled.push(self.connection_id(index));
            }
        }
    }

    /// Dials the node's next untried address, or looks its addresses up.
    pub(super) fn connect(&mut self, index: NodeIndex, cx: &mut Context) {
        let node = &mut self.nodes[index];
        node.is_wanted = false;
        node.serial = node.serial.wrapping_add(1);
        node.attempted_at = Some(cx.now);
        node.setup_deadline = cx.after_backoff(cx.config.setup_timeout, node.failures);
        let canonical = cx.config.canonical_bootstrap && node.is_bootstrap();
        let ip =
            node.name.address.literal().filter(|_| !canonical && !cx.config.rewrites_addresses);
        match node.untried.pop().or(ip.map(Endpoint::from)) {
            Some(endpoint) => self.dial(index, endpoint),
            None => {
                (node.link, node.name.route) = (Link::Resolving, Route::Direct);
                self.resolution.note_lookup(cx);
                let lookup = Lookup { address: node.name.address.clone(), canonical };
                self.actions.push_back(Action::Resolve(self.connection_id(index), lookup));
            }
        }
    }

    /// The connection's setup is complete.
    pub(super) fn establish(
        &mut self,
        index: NodeIndex,
        versions: Versions,
        sampled_topic: Option<(String, TopicId)>,
    ) {
        let node = &mut self.nodes[index];
        let Some(connection) = node.connection_mut() else { return };
        connection.stage = Stage::Established(versions);
        (node.failures, node.trouble, node.denial) = (0, None, None);
        node.untried.clear();
        if std::mem::take(&mut node.is_failure_logged) {
            tracing::info!("connected to {} again", node.name);
        }
        node.counters.connections.add(1);
        node.show_connected(true);
        self.events.push_back(Event::Connected { features: versions.features, sampled_topic });
    }

    /// Ends the connection as a failure, whose cause reads "broker 1 at host:9092 `predicate`".
    pub(super) fn fail(
        &mut self,
        index: NodeIndex,
        predicate: impl fmt::Display,
        cx: &mut Context,
    ) {
        self.disconnect(index, Some(self.name(index).cause(predicate)), cx);
    }

    /// Ends the connection, and backs off. With no `cause` it does not count as a failure, and the
    /// connection must have no request of another component in flight.
    pub(super) fn disconnect(&mut self, index: NodeIndex, cause: Option<Cause>, cx: &mut Context) {
        match &cause {
            Some(cause) => self.close(index, cause, false),
            None => self.close_idle(index),
        }
        self.back_off(index, cause, cx);
    }

    /// Closes the socket, and fails its requests with `cause`.
    pub(super) fn close(&mut self, index: NodeIndex, cause: &Cause, timed_out: bool) {
        if let Some(connection) = self.nodes[index].connection_mut() {
            let failed =
                |tag| Event::RequestFailed { node: index, tag, cause: cause.clone(), timed_out };
            let tags = connection.requests.drain(..).filter_map(|request| request.tag);
            self.events.extend(tags.map(failed));
        }
        self.close_idle(index);
    }

    /// Closes a connection that is retiring, once it has all of its responses. The next one looks
    /// the broker's address up again.
    pub(super) fn close_if_retired(&mut self, index: NodeIndex, cx: &mut Context) {
        let is_over = |c: &Connection<T>| c.is_retiring && !c.is_busy() && c.is_frame_free();
        if self.nodes[index].connection().is_some_and(is_over) {
            self.disconnect(index, None, cx);
        }
    }

    /// Closes idle bootstrap connections once a broker is connected at its advertised address.
    pub(super) fn close_bootstrap_connections(&mut self) {
        for index in self.indexes() {
            let node = &self.nodes[index];
            if !node.is_bootstrap() {
                return;
            }
            if node.connection().is_some_and(|connection| connection.requests.is_empty())
                && self.nodes.iter().any(|node| node.is_broker() && node.is_established())
            {
                self.close_idle(index);
            }
        }
    }

    fn dial(&mut self, index: NodeIndex, Endpoint { socket, route }: Endpoint) {
        let node = &mut self.nodes[index];
        (node.link, node.name.route) = (Link::Connecting, route);
        self.resolution = Resolution::Settled;
        self.actions.push_back(Action::Connect(self.connection_id(index), socket));
    }

    /// Closes the socket without failing any request. `close` fails those in flight first.
    fn close_idle(&mut self, index: NodeIndex) {
        let node = &mut self.nodes[index];
        let link = std::mem::replace(&mut node.link, Link::Down);
        node.show_connected(false);
        node.show_requests_in_flight();
        if let Link::Connecting | Link::Open(_) = link {
            self.actions.push_back(Action::Close(self.connection_id(index)));
        }
    }

    /// Tries the host's next address at once, or else waits for `reconnect.backoff.ms`.
    fn back_off(&mut self, index: NodeIndex, cause: Option<Cause>, cx: &mut Context) {
        self.events.push_back(Event::Disconnected);
        let node = &mut self.nodes[index];
        let denial = node.denial.take().or_else(|| cause.clone().filter(|cause| cause.is_denial));
        if !node.untried.is_empty() {
            node.denial = denial;
            return self.connect(index, cx);
        }
        node.retry_at = cx.after_backoff(cx.config.reconnect_backoff, node.failures);
        let Some(cause) = denial.or(cause) else { return };
        if node.failure_warnings.allows(cx.now) {
            node.is_failure_logged = true;
            tracing::warn!("{cause}");
        }
        node.failures = node.failures.saturating_add(1);
        node.trouble = Some(cause);
        node.counters.connection_failures.add(1);
    }
}
