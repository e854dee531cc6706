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
use super::node::Link;
use super::{NetworkClient, Response};
use crate::base::address::Address;
use crate::base::ids::NodeIndex;
use crate::base::text::quoted;
use crate::base::time::Time;
use crate::config::MechanismName;
use crate::context::Context;
use crate::protocol::api_versions::Versions;
use crate::protocol::{Api, ErrorCode, Malformed, sasl};
use crate::types::error::Cause;

/// A broker refuses a login within a second of the one before.
const BETWEEN_LOGINS_MIN: Duration = Duration::from_millis(1050);
const UNANSWERED: &str = "has not answered the SASL login";

/// The credentials for one mechanism. No call of this or of an [`Exchange`] may block.
pub trait Authenticator {
    /// Starts a login to `broker`. Its first answer follows no message.
    fn begin(&mut self, broker: &Address) -> Box<dyn Exchange>;
}

/// One login.
pub trait Exchange {
    /// Takes the broker's next message.
    fn receive(&mut self, message: &[u8]);

    /// The answer to the latest message. If it is pending, the sender is woken when it comes.
    fn poll_answer(&mut self) -> Poll<Result<Answer, Cause>>;

    /// The broker has refused the login, so the credentials may be out of date.
    fn refused(&mut self) {}
}

/// What a mechanism does next.
#[expect(missing_debug_implementations, reason = "a message may hold a secret")]
pub enum Answer {
    /// Sends a message. If it `is_last`, the login is complete once the broker has taken it.
    #[expect(missing_docs, reason = "the variant describes its fields")]
    Send { message: Vec<u8>, is_last: bool },
    /// The broker's message has completed the login.
    Done,
}

pub(super) struct SaslSession {
    versions: Versions,
    login: Option<Login>,
    /// From then on the connection takes no other request until it has logged in.
    due_at: Time,
    allowed_at: Time,
}

/// A login that is under way.
struct Login {
    exchange: Box<dyn Exchange>,
    step: Step,
    /// The mechanism is named to the broker only when its first message is ready, so that the
    /// broker does not wait for a KDC or a token endpoint.
    has_named_mechanism: bool,
    needs_token: bool,
    /// When to stop waiting for the mechanism, on a connection that has no deadline for its setup.
    gives_up_at: Time,
    /// When our latest message was sent. The broker's session begins no earlier.
    sent_at: Time,
    /// The length of the session, as the broker's latest response has it.
    lifetime: Option<Duration>,
}

enum Step {
    AwaitingMechanism,
    /// This message goes as soon as the connection has its frame.
    ReadyToSend {
        message: Vec<u8>,
        is_last: bool,
    },
    AwaitingHandshake {
        message: Vec<u8>,
        is_last: bool,
    },
    AwaitingResponse {
        is_last: bool,
    },
    /// The connection ends when the requests that were sent before have been answered.
    Failed(Cause),
}

impl SaslSession {
    pub(super) fn new(versions: Versions) -> Self {
        Self { versions, login: None, due_at: Time::ZERO, allowed_at: Time::ZERO }
    }

    pub(super) fn is_due(&self, now: Time) -> bool {
        self.due_at <= now
    }

    pub(super) fn is_logging_in(&self) -> bool {
        self.login.is_some()
    }

    pub(super) fn next_deadline(&self) -> Time {
        self.login.as_ref().map_or(self.due_at.max(self.allowed_at), |login| login.gives_up_at)
    }

    pub(super) fn awaited_step(&self) -> &'static str {
        self.login.as_ref().map_or(UNANSWERED, Login::awaited_step)
    }
}

impl Login {
    fn awaited_step(&self) -> &'static str {
        match self.step {
            Step::AwaitingMechanism if self.needs_token => {
                "cannot be logged in to yet, since no token has come; check \
                 sasl.oauthbearer.token.endpoint.url or the token provider"
            }
            Step::AwaitingMechanism => {
                "cannot be logged in to yet, since the SASL mechanism has not made its message; \
                 check the service that its credentials come from"
            }
            _ => UNANSWERED,
        }
    }
}

impl fmt::Debug for SaslSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SaslSession").field("due_at", &self.due_at).finish_non_exhaustive()
    }
}

impl<T> NetworkClient<T> {
    /// Takes the answers that mechanisms have made since the last turn. It comes early in a turn, so
    /// that a connection whose login is complete carries requests in the same turn.
    pub(crate) fn collect_sasl_answers(&mut self, cx: &mut Context) {
        if self.authenticator.is_some() {
            self.indexes().for_each(|index| self.collect_sasl_answer(index, cx));
        }
    }

    /// Whether some login waits for its mechanism's answer.
    pub(crate) fn awaits_sasl_answer(&self) -> bool {
        let mut logins =
            self.nodes.iter().filter_map(|node| node.connection()?.sasl.as_ref()?.login.as_ref());
        self.authenticator.is_some()
            && logins.any(|login| matches!(login.step, Step::AwaitingMechanism))
    }

    /// Begins the connection's login if one is due, and sends its next request.
    pub(super) fn advance_sasl_session(&mut self, index: NodeIndex, cx: &mut Context) {
        if self.authenticator.is_none() {
            return;
        }
        self.begin_login_if_due(index, cx);
        let Some(connection) = self.nodes[index].connection_mut() else { return };
        let (is_free, is_answered) = (connection.is_frame_free(), connection.requests.is_empty());
        let Some(SaslSession { versions, login: Some(login), .. }) = &mut connection.sasl else {
            return;
        };
        let newest = |api| (api, versions.of(api).unwrap_or(0));
        match &mut login.step {
            Step::ReadyToSend { message, is_last } if is_free => {
                let (message, is_last) = (std::mem::take(message), *is_last);
                if std::mem::replace(&mut login.has_named_mechanism, true) {
                    (login.step, login.sent_at) = (Step::AwaitingResponse { is_last }, cx.now);
                    let api = newest(Api::SaslAuthenticate);
                    if let Some(request) = connection.begin_request(api, &self.client_id, cx.now) {
                        request.finish_setup(|writer| sasl::write_message(writer, &message));
                    }
                } else {
                    login.step = Step::AwaitingHandshake { message, is_last };
                    let api = newest(Api::SaslHandshake);
                    let name = cx.config.security.sasl.mechanism.as_str();
                    if let Some(request) = connection.begin_request(api, &self.client_id, cx.now) {
                        request.finish_setup(|writer| sasl::write_handshake(writer, name));
                    }
                }
            }
            Step::Failed(cause) if is_answered => {
                let cause = cause.clone();
                self.disconnect(index, Some(cause), cx);
            }
            _ => {}
        }
    }

    pub(super) fn handle_sasl_handshake_response(
        &mut self,
        response: Response<'_>,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let name = self.name(response.node);
        match sasl::parse_handshake(response.body, response.version)? {
            (None, _) => {
                if let Some(login) = self.login_mut(response.node)
                    && let Step::AwaitingHandshake { message, is_last } = &mut login.step
                {
                    let (message, is_last) = (std::mem::take(message), *is_last);
                    login.step = Step::ReadyToSend { message, is_last };
                }
            }
            (Some(code @ ErrorCode::UNSUPPORTED_SASL_MECHANISM), offered) => {
                let offered = quoted(&offered.join(", "));
                let cause = name.cause(format_args!("answered {code}; it offers {offered}"));
                self.disconnect(response.node, Some(cause.with_code(code).denying()), cx);
            }
            (Some(code), _) => {
                self.disconnect(response.node, Some(name.answered(code, "").denying()), cx)
            }
        }
        Ok(())
    }

    pub(super) fn handle_sasl_authenticate_response(
        &mut self,
        response: Response<'_>,
        cx: &mut Context,
    ) -> Result<(), Malformed> {
        let reply = sasl::parse_reply(response.body, response.version)?;
        let Some(login) = self.login_mut(response.node) else { return Ok(()) };
        login.lifetime = reply.lifetime;
        if let Some(code) = reply.error {
            login.exchange.refused();
            let advice = cx.config.security.sasl.mechanism.credentials();
            let cause = self.name(response.node).answered(code, reply.explanation);
            let cause = cause.reworded(format_args!("{cause}; check {advice}"));
            self.disconnect(response.node, Some(cause.denying()), cx);
        } else if matches!(login.step, Step::AwaitingResponse { is_last: true }) {
            self.complete_login(response.node, cx);
        } else {
            login.exchange.receive(reply.message);
            login.step = Step::AwaitingMechanism;
        }
        Ok(())
    }

    fn login_mut(&mut self, index: NodeIndex) -> Option<&mut Login> {
        self.nodes[index].connection_mut()?.sasl.as_mut()?.login.as_mut()
    }

    fn begin_login_if_due(&mut self, index: NodeIndex, cx: &mut Context) {
        let node = &mut self.nodes[index];
        let (Link::Open(connection), Some(authenticator)) =
            (&mut node.link, &mut self.authenticator)
        else {
            return;
        };
        let Some(session) = &mut connection.sasl else { return };
        if session.is_logging_in() || cx.now < session.next_deadline() {
            return;
        }
        let gives_up_at = match connection.stage {
            Stage::Verifying(_) => return,
            Stage::Established(_) => cx.now + cx.config.setup_timeout.max,
            _ => Time::NEVER,
        };
        session.login = Some(Login {
            exchange: authenticator.begin(node.name.identity()),
            step: Step::AwaitingMechanism,
            has_named_mechanism: false,
            needs_token: cx.config.security.sasl.mechanism == MechanismName::OAuthBearer,
            gives_up_at,
            sent_at: cx.now,
            lifetime: None,
        });
        self.collect_sasl_answer(index, cx);
    }

    fn collect_sasl_answer(&mut self, index: NodeIndex, cx: &mut Context) {
        let node = &mut self.nodes[index];
        let Link::Open(connection) = &mut node.link else { return };
        let Some(SaslSession { login: Some(login), .. }) = &mut connection.sasl else { return };
        if !matches!(login.step, Step::AwaitingMechanism) {
            return;
        }
        let failed = |why: Cause| {
            let cause = node.name.cause(format_args!("failed the login: {why}"));
            Step::Failed(cause.with_source_of(&why).denying())
        };
        login.step = match login.exchange.poll_answer() {
            Poll::Ready(Ok(Answer::Send { message, is_last })) => {
                Step::ReadyToSend { message, is_last }
            }
            Poll::Ready(Ok(Answer::Done)) if login.has_named_mechanism => {
                return self.complete_login(index, cx);
            }
            Poll::Ready(Ok(Answer::Done)) => failed(Cause::new(
                "the SASL mechanism has no first message, and Kafka needs one, if only an empty one",
            )),
            Poll::Ready(Err(why)) => failed(why),
            Poll::Pending if cx.now < login.gives_up_at => return,
            Poll::Pending => Step::Failed(node.name.cause(login.awaited_step())),
        };
    }

    fn complete_login(&mut self, index: NodeIndex, cx: &mut Context) {
        let Some(connection) = self.nodes[index].connection_mut() else { return };
        let is_first_login = !connection.is_established();
        let Some(session) = &mut connection.sasl else { return };
        let Some(Login { lifetime, sent_at, .. }) = session.login.take() else { return };
        // This is earlier than in Java, since a request that the broker reads too late costs the
        // connection. It is spread, so that a fleet of producers does not pause together.
        let share = 0.75 + 0.1 * cx.random.f64();
        session.due_at = lifetime.map_or(Time::NEVER, |all| sent_at + all.mul_f64(share));
        if is_first_login {
            let versions = session.versions;
            self.verify_or_establish(index, versions, cx);
        } else {
            session.allowed_at = cx.now + BETWEEN_LOGINS_MIN;
            tracing::debug!("logged in to {} again", self.name(index));
        }
    }
}
