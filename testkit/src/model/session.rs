//! SASL on one connection: the PLAIN login, and the session that it opens.
//!
//! Only the simulation logs in. The embedded cluster's sockets have no SASL.

use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::{
    ApiKey, RequestHeader, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use kafka_protocol::protocol::Decodable;

use super::handshake::Addressee;
use super::request::Body;
use super::{Call, Model, Reply, Request};
use crate::KafkaVersion;
use crate::cursor::Cursor;

const MECHANISM: &str = "PLAIN";
/// Kafka refuses a connection's renewals if they come closer together than this.
const BETWEEN_RENEWALS_MIN_MS: i64 = 1000;

/// The login that the brokers demand.
#[derive(Clone, Copy, Debug)]
pub struct Sasl {
    /// The one PLAIN message that is accepted.
    pub credentials: &'static [u8],
    /// Kafka's `connections.max.reauth.ms`. Kafka 2.1 has no such limit.
    pub session_lifetime: Option<Duration>,
}

/// What a broker knows of one connection.
#[derive(Clone, Debug, Default)]
pub struct Session {
    stage: Stage,
    expires_ms: Option<i64>,
    renewed_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    New,
    Greeted,
    AwaitingCredentials,
    LoggedIn,
    Refused,
}

impl Session {
    /// Whether the client has logged in more than once.
    pub fn was_renewed(&self) -> bool {
        self.renewed_ms.is_some() && self.stage == Stage::LoggedIn
    }
}

impl Model {
    /// Does what [`handle`](Self::handle) does, after the login that [`Sasl`] demands. A request
    /// that the login's state does not allow counts as a bad request.
    pub fn handle_in(
        &mut self,
        session: &mut Session,
        broker: i32,
        frame: &[u8],
        now_ms: i64,
    ) -> Reply {
        let Some(sasl) = self.config.sasl else { return self.handle(broker, frame, now_ms) };
        if !self.is_up(broker) {
            return Reply::Close;
        }
        let key = Cursor(frame.get(4..).unwrap_or_default()).i16();
        let served = match key.and_then(|key| ApiKey::try_from(key).ok()) {
            Some(key @ (ApiKey::SaslHandshake | ApiKey::SaslAuthenticate)) => {
                self.log_in(session, sasl, key, (broker, now_ms), frame)
            }
            Some(ApiKey::ApiVersions) if session.stage == Stage::New => {
                Ok(self.greet_before_login(session, broker, frame, now_ms))
            }
            _ if session.stage != Stage::LoggedIn => Err("a request came before the login".into()),
            _ if session.expires_ms.is_some_and(|expires_ms| expires_ms < now_ms) => {
                Ok(Reply::Close)
            }
            _ => Ok(self.handle(broker, frame, now_ms)),
        };
        served.unwrap_or_else(|reason| self.handle_parsed(broker, Err(reason.to_string()), now_ms))
    }

    /// Makes every login fail, or lets them succeed again.
    pub fn refuse_logins(&mut self, refused: bool) {
        self.refuses_logins = refused;
    }

    /// The newest version of each SASL request.
    pub(super) fn sasl_versions(&self) -> [(ApiKey, i16); 2] {
        let authenticate = if self.config.version == KafkaVersion::V2_1 { 0 } else { 2 };
        [(ApiKey::SaslHandshake, 1), (ApiKey::SaslAuthenticate, authenticate)]
    }

    /// Kafka's authenticator answers this request itself, and does not compare the ids in it.
    fn greet_before_login(
        &mut self,
        session: &mut Session,
        broker: i32,
        frame: &[u8],
        now_ms: i64,
    ) -> Reply {
        let mut request = Request::parse(Bytes::copy_from_slice(frame), &self.config);
        if let Ok(Request { body: Body::ApiVersions(_, addressee), .. }) = &mut request {
            *addressee = Addressee::default();
            session.stage = Stage::Greeted;
        }
        self.handle_parsed(broker, request, now_ms)
    }

    fn log_in(
        &self,
        session: &mut Session,
        sasl: Sasl,
        key: ApiKey,
        (broker, now_ms): (i32, i64),
        frame: &[u8],
    ) -> Result<Reply, Box<dyn std::error::Error>> {
        let version = Cursor(&frame[6..]).i16().ok_or("the request is cut short")?;
        if !self.sasl_versions().iter().any(|&(of, newest)| of == key && version <= newest) {
            return Err(format!("{key:?} v{version} is not served").into());
        }
        let mut bytes = Bytes::copy_from_slice(frame);
        bytes.advance(4);
        let RequestHeader { correlation_id, .. } =
            RequestHeader::decode(&mut bytes, key.request_header_version(version))?;
        let call = Call { broker, version, correlation_id, now_ms, fault: None };
        if key == ApiKey::SaslHandshake {
            let error = session.shake_hands(&Decodable::decode(&mut bytes, version)?, now_ms)?;
            let response = SaslHandshakeResponse::default().with_mechanisms(vec![MECHANISM.into()]);
            return Ok(call.answer(&response.with_error_code(error.map_or(0, |e| e.code()))));
        }

        let request = SaslAuthenticateRequest::decode(&mut bytes, version)?;
        if session.stage != Stage::AwaitingCredentials {
            return Err("SaslAuthenticate came without a SaslHandshake".into());
        }
        let response = SaslAuthenticateResponse::default();
        if self.refuses_logins || request.auth_bytes != sasl.credentials {
            session.stage = Stage::Refused;
            return Ok(call.answer(&response.with_error_code(SaslAuthenticationFailed.code())));
        }
        let lifetime = sasl.session_lifetime.filter(|_| version >= 1);
        let lifetime_ms = lifetime.map(|lifetime| lifetime.as_millis() as i64);
        (session.stage, session.expires_ms) = (Stage::LoggedIn, lifetime_ms.map(|ms| now_ms + ms));
        Ok(call.answer(&response.with_session_lifetime_ms(lifetime_ms.unwrap_or(0))))
    }
}

impl Session {
    /// Gives the error to answer with, if any.
    fn shake_hands(
        &mut self,
        request: &SaslHandshakeRequest,
        now_ms: i64,
    ) -> Result<Option<ResponseError>, &'static str> {
        match self.stage {
            Stage::New | Stage::Greeted => {}
            Stage::LoggedIn if self.expires_ms.is_some() => {
                let last = self.renewed_ms.replace(now_ms);
                if last.is_some_and(|last| now_ms - last < BETWEEN_RENEWALS_MIN_MS) {
                    return Err("a session was renewed twice within a second");
                }
            }
            _ => return Err("SaslHandshake came when no login could begin"),
        }
        let is_offered = request.mechanism.as_str() == MECHANISM;
        self.stage = if is_offered { Stage::AwaitingCredentials } else { Stage::Refused };
        Ok((!is_offered).then_some(UnsupportedSaslMechanism))
    }
}
