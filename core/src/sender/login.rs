//! SASL on a connection: logging in before its first use, and again before its session ends.
//!
//! The mechanisms are not here, since they need secrets, randomness and threads. While a connection
//! logs in it takes no other request, but those sent before are still answered.

use std::fmt;
use std::task::Poll;
use std::time::Duration;

use super::Sender;
use super::connection::Purpose;
use crate::base::time::Time;
use crate::config::Mechanism;
use crate::protocol::api_versions::Versions;
use crate::protocol::{Api, ErrorCode, Malformed, sasl};
use crate::types::error::{Cause, quoted};

/// A broker refuses a login within a second of the one before.
const BETWEEN_LOGINS_MIN: Duration = Duration::from_millis(1050);

/// The credentials for one mechanism.
pub trait Authenticator {
    /// Starts a login. If the credentials are pending, the alarm is rung when they come. An error
    /// says why there are none.
    fn begin(&mut self) -> Poll<Result<Box<dyn Exchange>, String>>;

    /// A login has failed, so the credentials may be out of date.
    fn refused(&mut self) {}
}

/// One login.
pub trait Exchange {
    /// The message to send after the broker's, or `None` if the login is complete. The first
    /// message follows an empty one. An error says what is wrong with the broker's.
    fn answer(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, String>;
}

pub(super) struct Login {
    /// They are the connection's only once it has logged in.
    versions: Versions,
    stage: Stage,
    /// When it takes no more requests until it has logged in.
    due_at: Time,
    allowed_at: Time,
    /// When the latest message was sent. A session begins no earlier.
    spoke_at: Time,
}

enum Stage {
    Resting,
    AwaitingCredentials,
    Listening(Box<dyn Exchange>),
    /// This message goes as soon as the connection has its frame.
    Speaking(Box<dyn Exchange>, Vec<u8>),
}

impl Login {
    pub(super) fn new(versions: Versions) -> Self {
        let at_once = Time::ZERO;
        let stage = Stage::Resting;
        Self { versions, stage, due_at: at_once, allowed_at: at_once, spoke_at: at_once }
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        self.due_at <= now
    }

    pub(super) fn awaited_step(&self) -> &'static str {
        match self.stage {
            Stage::AwaitingCredentials => {
                "cannot be logged in to yet, since no token has come; check \
                 sasl.oauthbearer.token.endpoint.url or the token provider"
            }
            _ => "has not answered the SASL login",
        }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("due_at", &self.due_at).finish_non_exhaustive()
    }
}

impl Sender {
    /// Gives the credentials that the settings' SASL needs.
    pub fn authenticate_with(&mut self, authenticator: Box<dyn Authenticator>) {
        self.authenticator = Some(authenticator);
    }

    /// Sends the next request of the connection's login, if one is due.
    pub(super) fn advance_login(&mut self, slot: usize) {
        let Self { network, authenticator: Some(authenticator), cx, .. } = self else { return };
        let Some(connection) = network.nodes[slot].connection_mut() else { return };
        let is_free = connection.is_frame_free() && connection.unverified.is_none();
        let Some(login) = connection.login.as_mut().filter(|_| is_free) else { return };
        let version_of = |api| login.versions.of(api).unwrap_or(0);
        let (handshake, authenticate) =
            (version_of(Api::SaslHandshake), version_of(Api::SaslAuthenticate));
        match std::mem::replace(&mut login.stage, Stage::Resting) {
            listening @ Stage::Listening(_) => login.stage = listening,
            Stage::Speaking(exchange, message) => {
                (login.stage, login.spoke_at) = (Stage::Listening(exchange), cx.now);
                let writer = connection.begin(Purpose::SaslAuthenticate, authenticate, cx);
                writer.into_iter().for_each(|writer| sasl::write_message(writer, &message));
            }
            _ if !cx.is_due(login.due_at.max(login.allowed_at)) => {}
            _ => match authenticator.begin() {
                Poll::Ready(Ok(exchange)) => {
                    login.stage = Stage::Listening(exchange);
                    let name = cx.config.security.sasl.mechanism.map_or("", Mechanism::name);
                    let writer = connection.begin(Purpose::SaslHandshake, handshake, cx);
                    writer.into_iter().for_each(|writer| sasl::write_handshake(writer, name));
                }
                _ if !connection.requests.is_empty() => {}
                Poll::Ready(Err(why)) => {
                    let cause = network.nodes[slot].cause(format_args!("needs a login: {why}"));
                    self.deny(slot, cause);
                }
                // A new connection has a deadline for this wait, and can say what it waits for.
                Poll::Pending if connection.versions.is_some() => {
                    self.disconnect(slot, None);
                    self.cx.wake_by(self.cx.now);
                }
                Poll::Pending => login.stage = Stage::AwaitingCredentials,
            },
        }
    }

    pub(super) fn hear_handshake(
        &mut self,
        slot: usize,
        body: &[u8],
        version: i16,
    ) -> Result<(), Malformed> {
        let node = &self.network.nodes[slot];
        let (code, offered) = sasl::parse_handshake(body, version)?;
        let cause = match code {
            None => {
                self.pass_on(slot, &[], None);
                return Ok(());
            }
            Some(code @ ErrorCode::UNSUPPORTED_SASL_MECHANISM) => {
                let offered = quoted(&offered.join(", "));
                node.cause(format_args!("answered {code}; it offers {offered}")).with_code(code)
            }
            Some(code) => node.answered(code, ""),
        };
        self.deny(slot, cause);
        Ok(())
    }

    pub(super) fn hear_login(
        &mut self,
        slot: usize,
        body: &[u8],
        version: i16,
    ) -> Result<(), Malformed> {
        let reply = sasl::parse_reply(body, version)?;
        let Some(code) = reply.error else {
            self.pass_on(slot, reply.message, reply.lifetime);
            return Ok(());
        };
        let advice = match self.cx.config.security.sasl.mechanism {
            Some(Mechanism::OAuthBearer) => "the token provider, or the sasl.oauthbearer.* keys",
            _ => "sasl.username and sasl.password, or sasl.jaas.config",
        };
        let cause = self.network.nodes[slot].answered(code, reply.explanation);
        self.deny(slot, cause.reworded(format_args!("{cause}; check {advice}")));
        Ok(())
    }

    /// Hands the broker's message to the mechanism.
    fn pass_on(&mut self, slot: usize, message: &[u8], lifetime: Option<Duration>) {
        let Self { network, cx, .. } = self;
        let Some(connection) = network.nodes[slot].connection_mut() else { return };
        let Some(login) = &mut connection.login else { return };
        let Stage::Listening(mut exchange) = std::mem::replace(&mut login.stage, Stage::Resting)
        else {
            return;
        };
        match exchange.answer(message) {
            Ok(Some(next)) => login.stage = Stage::Speaking(exchange, next),
            Ok(None) => {
                // Earlier than Java, since a request that the broker reads too late costs the
                // connection. Spread, so that a fleet does not pause together.
                let share = 0.75 + 0.1 * cx.random.f64();
                login.due_at =
                    lifetime.map_or(Time::NEVER, |all| login.spoke_at + all.mul_f64(share));
                if connection.versions.is_some() {
                    login.allowed_at = cx.now + BETWEEN_LOGINS_MIN;
                    tracing::debug!("logged in to {} again", network.nodes[slot]);
                    self.waits.news = true;
                } else {
                    let versions = login.versions;
                    self.verify_or_establish(slot, versions);
                }
            }
            Err(why) => {
                let cause = network.nodes[slot].cause(format_args!("failed the login: {why}"));
                self.deny(slot, cause);
            }
        }
    }

    fn deny(&mut self, slot: usize, cause: Cause) {
        self.authenticator.iter_mut().for_each(|authenticator| authenticator.refused());
        self.disconnect(slot, Some(cause.denying()));
        self.cx.wake_by(self.cx.now);
    }
}
