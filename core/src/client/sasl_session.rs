//! SASL on a connection: logging in before its first use, and again before its session ends.
//!
//! This file carries the messages. The mechanisms that make them are in the `kuring` crate, because
//! they need secrets, randomness and threads. While a connection logs in it takes no other request,
//! but the requests that were sent before are still answered.
//!
//! A connection logs in again on a timer, where Java waits for its next request. The first send after
//! a quiet spell then pays no extra round trips. A failed login fails no accepted record, so that a
//! rotation of credentials that goes wrong for a minute loses nothing.

use std::fmt;
use std::task::Poll;
use std::time::Duration;

use super::connection::Stage;
use super::{NetworkClient, Response};
use crate::base::ids::NodeIndex;
use crate::base::text::quoted;
use crate::base::time::Time;
use crate::config::Mechanism;
use crate::context::Context;
use crate::protocol::api_versions::Versions;
use crate::protocol::{Api, ErrorCode, Malformed, sasl};
use crate::types::error::Cause;

/// A broker refuses a login within a second of the one before.
const BETWEEN_LOGINS_MIN: Duration = Duration::from_millis(1050);

/// The credentials for one mechanism.
pub trait Authenticator {
    /// Starts a login. If the credentials are pending, the sender is woken when they come. An error
    /// says why there are none.
    fn begin(&mut self) -> Poll<Result<Box<dyn Exchange>, Cause>>;

    /// A login has failed, so the credentials may be out of date.
    fn refused(&mut self) {}
}

/// One login.
pub trait Exchange {
    /// The message to send after the broker's, or `None` if the login is complete. The first
    /// message follows an empty one. An error says what is wrong with the broker's.
    fn answer(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, String>;
}

pub(super) struct SaslSession {
    versions: Versions,
    step: Step,
    /// From then on the connection takes no other request until it has logged in.
    due_at: Time,
    allowed_at: Time,
    /// When our latest message was sent. The broker's session begins no earlier.
    sent_at: Time,
}

enum Step {
    /// No login is under way.
    Idle,
    AwaitingCredentials,
    AwaitingResponse(Box<dyn Exchange>),
    /// This message goes as soon as the connection has its frame.
    ReadyToSend(Box<dyn Exchange>, Vec<u8>),
}

impl SaslSession {
    pub(super) fn new(versions: Versions) -> Self {
        let at_once = Time::ZERO;
        Self { versions, step: Step::Idle, due_at: at_once, allowed_at: at_once, sent_at: at_once }
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        self.due_at <= now
    }

    pub(super) fn next_login_at(&self) -> Time {
        self.due_at.max(self.allowed_at)
    }

    pub(super) fn awaited_step(&self) -> &'static str {
        match self.step {
            Step::AwaitingCredentials => {
                "cannot be logged in to yet, since no token has come; check \
                 sasl.oauthbearer.token.endpoint.url or the token provider"
            }
            _ => "has not answered the SASL login",
        }
    }
}

impl fmt::Debug for SaslSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SaslSession").field("due_at", &self.due_at).finish_non_exhaustive()
    }
}

impl<T> NetworkClient<T> {
    /// Sends the next request of the connection's login, if one is due.
    pub(super) fn advance_sasl_session(&mut self, index: NodeIndex, cx: &mut Context) {
        let Self { nodes, authenticator: Some(authenticator), client_id, .. } = self else {
            return;
        };
        let Some(connection) = nodes[index].connection_mut() else { return };
        let is_free =
            connection.is_frame_free() && !matches!(connection.stage, Stage::Verifying(_));
        let Some(session) = connection.sasl.as_mut().filter(|_| is_free) else { return };
        let versions = session.versions;
        let newest = |api| (api, versions.of(api).unwrap_or(0));
        match std::mem::replace(&mut session.step, Step::Idle) {
            awaiting @ Step::AwaitingResponse(_) => session.step = awaiting,
            Step::ReadyToSend(exchange, message) => {
                (session.step, session.sent_at) = (Step::AwaitingResponse(exchange), cx.now);
                let request =
                    connection.begin_request(newest(Api::SaslAuthenticate), client_id, cx.now);
                if let Some(request) = request {
                    request.finish_setup(|writer| sasl::write_message(writer, &message));
                }
            }
            _ if cx.now < session.next_login_at() => {}
            _ => match authenticator.begin() {
                Poll::Ready(Ok(exchange)) => {
                    session.step = Step::AwaitingResponse(exchange);
                    let name = cx.config.security.sasl.mechanism.map_or("", Mechanism::name);
                    let request =
                        connection.begin_request(newest(Api::SaslHandshake), client_id, cx.now);
                    if let Some(request) = request {
                        request.finish_setup(|writer| sasl::write_handshake(writer, name));
                    }
                }
                // The responses that are still to come are worth more than giving up early.
                _ if !connection.requests.is_empty() => {}
                Poll::Ready(Err(why)) => {
                    let cause = nodes[index].name.cause(format_args!("needs a login: {why}"));
                    self.fail_login(index, cause.with_source_of(&why), cx);
                }
                // A new connection has a deadline for this wait, and can say what it waits for.
                Poll::Pending if matches!(connection.stage, Stage::Established(_)) => {
                    self.disconnect(index, None, cx)
                }
                Poll::Pending => session.step = Step::AwaitingCredentials,
            },
        }
    }

    pub(super) fn handle_sasl_handshake_response(
        &mut self,
        response: Response<'_>,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let name = self.name(response.node);
        match sasl::parse_handshake(response.body, response.version)? {
            (None, _) => self.continue_exchange(response.node, &[], None, cx),
            (Some(code @ ErrorCode::UNSUPPORTED_SASL_MECHANISM), offered) => {
                let offered = quoted(&offered.join(", "));
                let cause = name.cause(format_args!("answered {code}; it offers {offered}"));
                self.fail_login(response.node, cause.with_code(code), cx);
            }
            (Some(code), _) => self.fail_login(response.node, name.answered(code, ""), cx),
        }
        Ok(())
    }

    pub(super) fn handle_sasl_authenticate_response(
        &mut self,
        response: Response<'_>,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let reply = sasl::parse_reply(response.body, response.version)?;
        let Some(code) = reply.error else {
            self.continue_exchange(response.node, reply.message, reply.lifetime, cx);
            return Ok(());
        };
        let advice = match cx.config.security.sasl.mechanism {
            Some(Mechanism::OAuthBearer) => "the token provider, or the sasl.oauthbearer.* keys",
            _ => "sasl.username and sasl.password, or sasl.jaas.config",
        };
        let cause = self.name(response.node).answered(code, reply.explanation);
        self.fail_login(response.node, cause.reworded(format_args!("{cause}; check {advice}")), cx);
        Ok(())
    }

    /// Hands the broker's message to the mechanism. `lifetime` is that of the session.
    fn continue_exchange(
        &mut self,
        index: NodeIndex,
        message: &[u8],
        lifetime: Option<Duration>,
        cx: &mut Context,
    ) {
        let Some(connection) = self.nodes[index].connection_mut() else { return };
        let is_first_login = !connection.is_established();
        let Some(session) = &mut connection.sasl else { return };
        let Step::AwaitingResponse(mut exchange) = std::mem::replace(&mut session.step, Step::Idle)
        else {
            return;
        };
        match exchange.answer(message) {
            Ok(Some(next)) => session.step = Step::ReadyToSend(exchange, next),
            Ok(None) => {
                // This is earlier than in Java, since a request that the broker reads too late costs
                // the connection. It is spread, so that a fleet of producers does not pause together.
                let share = 0.75 + 0.1 * cx.random.f64();
                session.due_at =
                    lifetime.map_or(Time::NEVER, |all| session.sent_at + all.mul_f64(share));
                if is_first_login {
                    let versions = session.versions;
                    self.verify_or_establish(index, versions, cx);
                } else {
                    session.allowed_at = cx.now + BETWEEN_LOGINS_MIN;
                    tracing::debug!("logged in to {} again", self.name(index));
                }
            }
            Err(why) => {
                let cause = self.name(index).cause(format_args!("failed the login: {why}"));
                self.fail_login(index, cause, cx);
            }
        }
    }

    fn fail_login(&mut self, index: NodeIndex, cause: Cause, cx: &mut Context) {
        self.authenticator.iter_mut().for_each(|authenticator| authenticator.refused());
        self.disconnect(index, Some(cause.denying()), cx);
    }
}
