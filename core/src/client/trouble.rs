//! Saying why a node, or the whole cluster, cannot be reached, in words that name the fix.

use std::io;
use std::time::Duration;

use super::connection::Stage;
use super::node::{Link, Node};
use super::sasl_session::SaslSession;
use super::{NetworkClient, NoSocket};
use crate::base::ids::NodeIndex;
use crate::context::Context;
use crate::types::error::{Cause, TlsFailure};

/// A SASL listener hangs up at the first request of a client that has not logged in. A restarting
/// broker may do the same, but it does not go on doing so for this long.
const HANG_UPS_LASTING: Duration = Duration::from_secs(3);

impl<T> NetworkClient<T> {
    /// Why the node cannot be asked anything, if that is so.
    pub(crate) fn trouble_of(&self, index: NodeIndex) -> Option<Cause> {
        self.nodes[index].current_trouble()
    }

    /// Why the node's last connection failed, unless one has been established since.
    pub(crate) fn failure_of(&self, index: NodeIndex) -> Option<&Cause> {
        self.nodes[index].trouble.as_ref()
    }

    /// Why no broker can be asked anything, if that is so.
    pub(crate) fn trouble(&self) -> Option<Cause> {
        if self.nodes.iter().any(Node::is_established) {
            return None;
        }
        let tried =
            self.nodes.iter().filter(|node| node.is_in_use() && node.attempted_at.is_some());
        tried.max_by_key(|node| (node.trouble.is_some(), node.attempted_at))?.current_trouble()
    }

    /// The failure of a node that matters: one for which `is_needed`, or any if every broker has
    /// failed. To have no connection is not a failure, since idle ones are closed.
    pub(crate) fn failure_among(&self, is_needed: impl Fn(NodeIndex) -> bool) -> Option<Cause> {
        let mut brokers = self.nodes.iter().filter(|node| node.stands_for_broker());
        let is_cut_off = self.trouble().is_some() && brokers.all(|node| node.trouble.is_some());
        let matters =
            |index: &NodeIndex| is_needed(*index) || (is_cut_off && self.nodes[*index].is_in_use());
        // Brokers come after the bootstrap list, and their failures say more.
        self.indexes().filter(matters).filter_map(|index| self.failure_of(index)).last().cloned()
    }

    /// Why waiting for a broker is not expected to help: every node has failed, and at least one has
    /// refused our TLS or our login; or no host has resolved within `bootstrap.resolve.timeout.ms`.
    pub(crate) fn denial(&self) -> Option<Cause> {
        if let unresolved @ Some(_) = self.unresolved() {
            return unresolved;
        }
        let knows_brokers = self.knows_brokers();
        let mut denial = None;
        for node in &self.nodes {
            if node.is_established() {
                return None;
            } else if node.stands_for_broker() || (node.is_in_use() && !knows_brokers) {
                denial = denial.or(Some(node.trouble.as_ref()?).filter(|cause| cause.is_denial));
            }
        }
        denial.cloned()
    }
}

impl<T> Node<T> {
    /// What a connection that is being set up is waiting for.
    pub(super) fn awaited_step(&self) -> Option<&'static str> {
        match &self.link {
            Link::Down => None,
            Link::Resolving => Some("has a host name that the resolver has not answered for"),
            Link::Connecting => {
                Some("has not accepted the connection; check the address and firewalls")
            }
            Link::Open(connection) => match connection.stage {
                Stage::Probing { .. } => Some(
                    "accepted the connection but has not answered as a Kafka broker does; check the port",
                ),
                Stage::LoggingIn => connection.sasl.as_ref().map(SaslSession::awaited_step),
                Stage::Verifying(_) => Some("has not said which cluster it is in"),
                Stage::Established(_) => None,
            },
        }
    }

    /// Why the driver has lost the connection, or `None` if the broker only closed an idle one.
    pub(super) fn explain_disconnection(
        &mut self,
        error: Option<io::Error>,
        cx: &Context,
    ) -> Option<Cause> {
        let detail = error.as_ref().and_then(io::Error::get_ref);
        let how = error.as_ref().map_or(String::new(), |error| format!(": {error}"));
        let mut is_denial = false;
        let what = match (detail.and_then(|detail| detail.downcast_ref()), self.connection()) {
            (Some(TlsFailure::Refused(why)), _) => {
                is_denial = true;
                why.to_string()
            }
            // A load balancer does just this while its brokers restart, so waiting may help.
            (Some(TlsFailure::HungUp(why)), _) => why.to_string(),
            _ if detail.is_some_and(|detail| detail.is::<NoSocket>()) => {
                format!("was not tried{how}")
            }
            (_, None) if self.is_broker() => {
                format!("cannot be reached at that advertised address{how}")
            }
            (_, None) => format!("cannot be reached{how}; check bootstrap.servers"),
            (_, Some(connection)) => match connection.stage {
                Stage::Probing { .. } => {
                    self.probe = self.probe.after_reset();
                    format!(
                        "closed the connection without answering{how}; it may not be a Kafka \
                         broker, or security.protocol may be wrong"
                    )
                }
                Stage::LoggingIn => format!("closed the connection in the login{how}"),
                Stage::Established(_) if connection.requests.is_empty() => return None,
                _ if connection.may_lack_login() => {
                    is_denial = self.keeps_hanging_up(cx);
                    format!(
                        "closed the connection at the first request{how}; it may need SASL, so \
                         check security.protocol"
                    )
                }
                _ => format!("closed the connection{how}"),
            },
        };
        let mut cause = self.name.cause(what);
        if let Some(error) = error {
            cause = cause.with_source(error);
        }
        Some(if is_denial { cause.denying() } else { cause })
    }

    fn current_trouble(&self) -> Option<Cause> {
        self.trouble.clone().or_else(|| Some(self.name.cause(self.awaited_step()?)))
    }

    /// Notes a hang-up at the first request, and says whether they have lasted.
    fn keeps_hanging_up(&mut self, cx: &Context) -> bool {
        let pause_max = HANG_UPS_LASTING + cx.config.reconnect_backoff.max;
        let run = self.hang_ups.filter(|(_, last)| cx.now <= *last + pause_max);
        let first = run.map_or(cx.now, |(first, _)| first);
        self.hang_ups = Some((first, cx.now));
        first + HANG_UPS_LASTING <= cx.now
    }
}
