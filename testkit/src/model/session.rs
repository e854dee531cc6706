//! SASL on one connection: the order of a login's requests, and the session that it opens.

use std::error::Error;
use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError::{SaslAuthenticationFailed, UnsupportedSaslMechanism};
use kafka_protocol::messages::{
    ApiKey, RequestHeader, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use kafka_protocol::protocol::Decodable;

use super::handshake::Addressee;
use super::login::{Accounts, Exchange, Step};
use super::request::Body;
use super::{Call, Model, Reply, Request};
use crate::cursor::Cursor;
use crate::{KafkaVersion, SaslConfig, SaslMechanism};

/// Kafka refuses a connection's renewals if they come closer together than this.
const BETWEEN_RENEWALS_MIN_MS: i64 = 1000;

/// A [`SaslConfig`] with one PLAIN user, in a form that can be copied.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "`SaslConfig` describes each field")]
pub struct Sasl {
    pub user: &'static str,
    pub password: &'static str,
    pub session_lifetime: Option<Duration>,
}

impl Sasl {
    pub(super) fn accounts(self) -> Accounts {
        let config = SaslConfig::new(SaslMechanism::Plain).user(self.user, self.password);
        Accounts::new(SaslConfig { session_lifetime: self.session_lifetime, ..config })
    }
}

/// What a broker knows of one connection.
#[derive(Clone, Debug, Default)]
pub struct Session {
    stage: Stage,
    /// The first login settles the mechanism and the user, and no later one may change them.
    mechanism: Option<SaslMechanism>,
    user: Option<String>,
    expires_ms: Option<i64>,
    renewed_ms: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    New,
    Greeted,
    LoggingIn(Exchange),
    LoggedIn,
    Refused,
}

impl Session {
    /// Whether the client has logged in more than once.
    pub fn was_renewed(&self) -> bool {
        self.renewed_ms.is_some() && self.stage == Stage::LoggedIn
    }

    /// Whether a login has failed. Kafka closes the connection once it has said so.
    pub(crate) fn is_refused(&self) -> bool {
        self.stage == Stage::Refused
    }
}

impl Model {
    /// Does what [`handle`](Self::handle) does, after the login that the brokers demand. A request
    /// that the login's state does not allow counts as a bad request.
    pub fn handle_in(
        &mut self,
        session: &mut Session,
        broker: i32,
        frame: &[u8],
        now_ms: i64,
    ) -> Reply {
        let frame = Bytes::copy_from_slice(frame);
        let request = Request::parse(frame.clone(), &self.config);
        self.handle_parsed_in(session, broker, frame, request, now_ms)
    }

    /// Makes every login fail, or lets them succeed again.
    pub fn refuse_logins(&mut self, refused: bool) {
        self.refuses_logins = refused;
    }

    pub(crate) fn require_login(&mut self, config: SaslConfig) {
        self.accounts = Some(Accounts::new(config));
    }

    /// The half of `handle_in` that needs the state. `request` is what `frame` parsed as, which for
    /// the two SASL requests is an error: they are decoded here.
    pub(crate) fn handle_parsed_in(
        &mut self,
        session: &mut Session,
        broker: i32,
        frame: Bytes,
        mut request: Result<Request, String>,
        now_ms: i64,
    ) -> Reply {
        if self.accounts.is_none() || !self.is_up(broker) {
            return self.handle_parsed(broker, request, now_ms);
        }
        let key = Cursor(frame.get(4..).unwrap_or_default()).i16();
        match key.and_then(|key| ApiKey::try_from(key).ok()) {
            Some(key @ (ApiKey::SaslHandshake | ApiKey::SaslAuthenticate)) => {
                match self.log_in(session, key, (broker, now_ms), frame) {
                    Ok(reply) => return reply,
                    Err(reason) => request = Err(reason.to_string()),
                }
            }
            Some(ApiKey::ApiVersions) if session.stage == Stage::New => {
                // Kafka's authenticator answers this itself, and does not compare the ids in it.
                if let Ok(Request { body: Body::ApiVersions(_, addressee), .. }) = &mut request {
                    *addressee = Addressee::default();
                    session.stage = Stage::Greeted;
                }
            }
            _ if session.stage != Stage::LoggedIn => {
                request = Err("a request came before the SASL login".to_owned());
            }
            _ if session.expires_ms.is_some_and(|expires_ms| expires_ms < now_ms) => {
                self.stats.expired_sessions += 1;
                return Reply::Close;
            }
            _ => {}
        }
        self.handle_parsed(broker, request, now_ms)
    }

    /// The newest version of each SASL request.
    pub(super) fn sasl_versions(&self) -> [(ApiKey, i16); 2] {
        let authenticate = if self.config.version == KafkaVersion::V2_1 { 0 } else { 2 };
        [(ApiKey::SaslHandshake, 1), (ApiKey::SaslAuthenticate, authenticate)]
    }

    fn log_in(
        &mut self,
        session: &mut Session,
        key: ApiKey,
        (broker, now_ms): (i32, i64),
        mut bytes: Bytes,
    ) -> Result<Reply, Box<dyn Error>> {
        let version = Cursor(&bytes[6..]).i16().ok_or("the request is cut short")?;
        if !self
            .sasl_versions()
            .iter()
            .any(|&(of, last)| of == key && (0..=last).contains(&version))
        {
            return Err(format!("{key:?} v{version} is not served").into());
        }
        bytes.advance(4);
        let RequestHeader { correlation_id, .. } =
            RequestHeader::decode(&mut bytes, key.request_header_version(version))?;
        let call = Call { broker, version, correlation_id, now_ms, fault: None };
        Ok(if key == ApiKey::SaslHandshake {
            self.sasl_handshake(session, &call, &Decodable::decode(&mut bytes, version)?)?
        } else {
            self.sasl_authenticate(session, &call, &Decodable::decode(&mut bytes, version)?)?
        })
    }

    fn sasl_handshake(
        &mut self,
        session: &mut Session,
        call: &Call,
        request: &SaslHandshakeRequest,
    ) -> Result<Reply, &'static str> {
        match session.stage {
            Stage::New | Stage::Greeted => {}
            Stage::LoggedIn if session.expires_ms.is_some() => {
                let last = session.renewed_ms.replace(call.now_ms);
                if last.is_some_and(|last| call.now_ms - last < BETWEEN_RENEWALS_MIN_MS) {
                    return Err("a session was renewed twice within a second");
                }
            }
            _ => return Err("SaslHandshake came when no login could begin"),
        }
        let offered = &self.accounts().config.mechanisms;
        let names = offered.iter().map(|mechanism| mechanism.name().into()).collect();
        let mut response = SaslHandshakeResponse::default().with_mechanisms(names);
        match offered.iter().find(|mechanism| mechanism.name() == request.mechanism.as_str()) {
            Some(&mechanism) if *session.mechanism.get_or_insert(mechanism) != mechanism => {
                return Err("a session was renewed with another mechanism");
            }
            Some(&mechanism) => session.stage = Stage::LoggingIn(Exchange::Started(mechanism)),
            None => {
                self.refuse_login(session, &format!("{} is not offered", request.mechanism));
                response.error_code = UnsupportedSaslMechanism.code();
            }
        }
        Ok(call.answer(&response))
    }

    fn sasl_authenticate(
        &mut self,
        session: &mut Session,
        call: &Call,
        request: &SaslAuthenticateRequest,
    ) -> Result<Reply, &'static str> {
        let Stage::LoggingIn(exchange) = &session.stage else {
            return Err("SaslAuthenticate came without a SaslHandshake");
        };
        let nonce = format!("{}-{}", call.now_ms, self.stats.logins);
        let step = match self.accounts().step(exchange, &request.auth_bytes, &nonce) {
            _ if self.refuses_logins => Err("all logins are refused"),
            Ok(Step::LoggedIn { user, .. }) if session.user.is_some() && session.user != user => {
                Err("a session was renewed by another user")
            }
            step => step,
        };

        let mut response = SaslAuthenticateResponse::default();
        match step {
            Ok(Step::Continue { reply, next }) => {
                (response.auth_bytes, session.stage) = (reply.into(), Stage::LoggingIn(next));
            }
            Ok(Step::LoggedIn { reply, user }) => {
                let lifetime =
                    self.accounts().config.session_lifetime.filter(|_| call.version >= 1);
                let lifetime_ms =
                    lifetime.map(|time| time.as_millis().try_into().unwrap_or(i64::MAX));
                session.expires_ms = lifetime_ms.map(|ms| call.now_ms.saturating_add(ms));
                (session.stage, session.user) = (Stage::LoggedIn, user);
                self.stats.logins += 1;
                self.stats.reauthentications += u64::from(session.was_renewed());
                response.auth_bytes = reply.into();
                response.session_lifetime_ms = lifetime_ms.unwrap_or(0);
            }
            Err(reason) => {
                self.refuse_login(session, reason);
                response.error_code = SaslAuthenticationFailed.code();
                response.error_message = Some(format!("Authentication failed: {reason}").into());
            }
        }
        Ok(call.answer(&response))
    }

    fn refuse_login(&mut self, session: &mut Session, reason: &str) {
        session.stage = Stage::Refused;
        self.stats.failed_logins += 1;
        self.stats.last_refusal = Some(format!("a SASL login failed: {reason}"));
    }

    fn accounts(&self) -> &Accounts {
        self.accounts.as_ref().expect("SASL requests are served only where there are accounts")
    }
}
