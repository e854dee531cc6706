//! Opening a connection: agreeing on versions, and making sense of a peer that hangs up early.

use std::fmt;
use std::io;
use std::time::Duration;

use super::Sender;
use super::connection::Purpose;
use super::login::Login;
use crate::protocol::api_versions::{self, FEATURES_FROM, IDENTITY_FROM, Response, Versions};
use crate::protocol::{Api, Malformed};
use crate::types::error::{Cause, TlsFailure};

/// A SASL listener hangs up at the first request as a restarting broker may, but goes on doing so.
const REBUFFED_FOR_LONG: Duration = Duration::from_secs(3);

/// What a driver puts in an `io::Error` when the operating system gives it no socket. That is no
/// fault of the broker or of its address.
#[derive(Debug)]
pub struct NoSocket(pub io::Error);

impl fmt::Display for NoSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice = "if it has too many files open, close some or raise its limit (ulimit -n)";
        write!(f, "this process cannot open a socket: {}; {advice}", self.0)
    }
}

impl std::error::Error for NoSocket {}

/// How a node is asked for its versions. Some services reset the connection at a version of that
/// request which they do not know, so a reset makes the next attempt use the other form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Greeting {
    #[default]
    Newest,
    Oldest,
    /// The oldest was answered and listed the newest, so the reset may have been chance.
    NewestAgain,
    OldestOnly,
}

impl Greeting {
    fn version(self, newest: i16) -> i16 {
        match self {
            Self::Newest | Self::NewestAgain => newest,
            Self::Oldest | Self::OldestOnly => 0,
        }
    }

    fn after_reset(self) -> Self {
        match self {
            Self::Newest => Self::Oldest,
            Self::NewestAgain => Self::OldestOnly,
            Self::Oldest | Self::OldestOnly => Self::Newest,
        }
    }

    fn after_answer(self, versions: &Versions) -> Self {
        match self {
            Self::Oldest if versions.of(Api::ApiVersions) >= Some(FEATURES_FROM) => {
                Self::NewestAgain
            }
            Self::NewestAgain => Self::Newest,
            unchanged => unchanged,
        }
    }
}

impl Sender {
    /// Sends a connection's first request. Where that can verify the broker too, it saves a round
    /// trip; an older broker would refuse that version, which costs one.
    pub(super) fn greet(&mut self, slot: usize) {
        let node = &self.network.nodes[slot];
        let verifies = self.network.offers_identity_check
            && !self.cx.config.security.uses_sasl
            && self.expected_cluster().zip(node.broker_id()).is_some();
        let newest = if verifies { IDENTITY_FROM } else { FEATURES_FROM };
        self.ask_versions(slot, node.greeting.version(newest));
    }

    pub(super) fn ask_versions(&mut self, slot: usize, version: i16) {
        let node = &mut self.network.nodes[slot];
        let expected = self.cluster.as_ref().and_then(|c| c.id.as_deref()).zip(node.broker_id());
        let Some(connection) = node.connection_mut() else { return };
        // A driver may report an answer before the send that it answers, and still have the frame.
        connection.version_to_try = connection.frame.is_none().then_some(version);
        let writer = connection.begin(Purpose::ApiVersions, version, &self.cx);
        writer.into_iter().for_each(|writer| api_versions::write_request(writer, expected));
        self.network.transmit(slot);
    }

    pub(super) fn hear_versions(
        &mut self,
        slot: usize,
        body: &[u8],
        version: i16,
    ) -> Result<(), Malformed> {
        match api_versions::parse(body, version)? {
            Response::TryVersion(older) => self.ask_versions(slot, older),
            Response::Refused(code) => self.hear_refused_versions(slot, code),
            Response::Agreed(versions) => self.agree(slot, versions, version >= IDENTITY_FROM),
        }
        Ok(())
    }

    fn agree(&mut self, slot: usize, versions: Versions, is_verified: bool) {
        self.network.offers_identity_check = versions.of(Api::ApiVersions) >= Some(IDENTITY_FROM);
        let node = &mut self.network.nodes[slot];
        let lacking = |apis: [Api; 2]| apis.into_iter().find(|api| versions.of(*api).is_none());
        let uses_sasl = self.cx.config.security.uses_sasl;
        node.greeting = node.greeting.after_answer(&versions);
        if let Some(api) = lacking([Api::Produce, Api::Metadata]) {
            let advice = "it is older than Kafka 2.1, or this is a controller's listener";
            self.fail(slot, format_args!("offers no usable version of {api:?}; {advice}"));
        } else if uses_sasl && lacking([Api::SaslHandshake, Api::SaslAuthenticate]).is_some() {
            let cause = node.cause("offers no SASL; check security.protocol").denying();
            self.disconnect(slot, Some(cause));
        } else if node.greeting == Greeting::NewestAgain
            && self.cx.config.transactional_id.is_some()
        {
            // Only the newest form tells which protocol transactions should follow.
            node.wanted = true;
            self.disconnect(slot, None);
        } else if let Some(connection) = node.connection_mut() {
            if uses_sasl {
                connection.login = Some(Login::new(versions));
            } else if is_verified {
                self.establish(slot, versions);
            } else {
                self.verify_or_establish(slot, versions);
            }
        }
    }

    /// Why a connection ended, unless it was only idle.
    pub(super) fn explain_end(&mut self, slot: usize, error: Option<io::Error>) -> Option<Cause> {
        let (node, now) = (&mut self.network.nodes[slot], self.cx.now);
        let tls = error.as_ref().and_then(|error| error.get_ref()?.downcast_ref::<TlsFailure>());
        let how = error.as_ref().map_or(String::new(), |error| format!(": {error}"));
        let is_local =
            error.as_ref().and_then(io::Error::get_ref).is_some_and(|e| e.is::<NoSocket>());
        let rebuff = match (tls, node.connection()) {
            (Some(TlsFailure::Refused(why)), _) => return Some(node.cause(why).denying()),
            // A load balancer does just this while its brokers restart, so waiting may help.
            (Some(TlsFailure::HungUp(why)), _) => return Some(node.cause(why)),
            _ if is_local => return Some(node.cause(format_args!("was not tried{how}"))),
            (_, None) if node.broker_id().is_some() => {
                let what = format_args!("cannot be reached at that advertised address{how}");
                return Some(node.cause(what));
            }
            (_, None) => {
                let what = format_args!("cannot be reached{how}; check bootstrap.servers");
                return Some(node.cause(what));
            }
            (_, Some(connection)) if !connection.is_greeted() => {
                node.greeting = node.greeting.after_reset();
                return Some(node.cause(format_args!(
                    "closed the connection without answering{how}; it may not be a Kafka broker, \
                     or security.protocol may be wrong"
                )));
            }
            (_, Some(connection)) if connection.versions.or(connection.unverified).is_none() => {
                return Some(node.cause(format_args!("closed the connection in the login{how}")));
            }
            (_, Some(connection))
                if connection.versions.is_some() && connection.requests.is_empty() =>
            {
                return None;
            }
            (_, Some(connection)) if connection.may_lack_login() => format!(
                "closed the connection at the first request{how}; it may need SASL, so check \
                 security.protocol"
            ),
            _ => return Some(node.cause(format_args!("closed the connection{how}"))),
        };
        let pause_max = REBUFFED_FOR_LONG + self.cx.config.reconnect_backoff.max;
        let run = node.rebuffs.filter(|(_, last)| now <= *last + pause_max);
        let (first, _) = *node.rebuffs.insert((run.map_or(now, |(first, _)| first), now));
        let is_lasting = first + REBUFFED_FOR_LONG <= now;
        Some(if is_lasting { node.cause(rebuff).denying() } else { node.cause(rebuff) })
    }
}
