//! One open socket: the requests in flight on it, and the matching of responses to them.

use std::collections::VecDeque;
use std::time::Duration;

use super::sasl_session::SaslSession;
use super::{Frame, RequestBuilder};
use crate::base::time::Time;
use crate::context::Context;
use crate::protocol::Api;
use crate::protocol::api_versions::Versions;

/// The largest response that is read. Memory is taken only as its bytes really arrive.
const RESPONSE_LEN_MAX: usize = 64 << 20;
/// The responses of the handshake are small, so a large one shows at once that the peer is not Kafka.
const HANDSHAKE_RESPONSE_LEN_MAX: usize = 64 << 10;
/// How often the progress of a slow request is measured within `request.timeout.ms`. Each of the
/// five requests that may be in flight spoils one measurement, so it has to be more than that.
const MEASUREMENTS_A_TIMEOUT: u32 = 8;
const MEASUREMENT_INTERVAL_MIN: Duration = Duration::from_millis(1);
/// A request longer than this gets twice the timeout, if a proxy may still be forwarding it.
const SLOW_TO_FORWARD_LEN: usize = 512 << 10;

#[derive(Debug)]
pub(super) struct Connection<T> {
    pub(super) stage: Stage,
    pub(super) sasl: Option<SaslSession>,
    /// It may have reached the wrong broker. It takes no more requests, and closes when it is idle.
    pub(super) is_retiring: bool,
    /// Oldest first, which is the order of the responses.
    pub(super) requests: VecDeque<InFlightRequest<T>>,
    /// `None` while the driver has it. A socket has one send in flight, so that none is overtaken.
    pub(super) frame: Option<Frame>,
    /// Received bytes that do not make a whole response yet.
    pub(super) unread: Vec<u8>,
    /// The kind of the newest request that another component made.
    pub(super) last_api: Option<Api>,
    /// The broker reads nothing from us until then, because of a quota.
    pub(super) throttled_until: Time,
    /// When bytes were last sent or received.
    pub(super) used_at: Time,
    /// When bytes last moved for the oldest request. Its timeout runs from then.
    pub(super) moved_at: Time,
    /// When the driver was last asked how many bytes the peer has taken, and what it said. If the peer
    /// had taken them all, the next request drops the count, since its bytes say nothing of the oldest.
    pub(super) measured_at: Time,
    pub(super) delivered_bytes: Option<u64>,
    /// At the last measurement, the peer had taken every byte.
    pub(super) is_drained: bool,
    next_correlation_id: i32,
    /// It has answered a request since it was established.
    has_served: bool,
    /// The correlation id of the newest request that expects no response, as with `acks=0`, and of
    /// the newest such request that got one all the same, as with some services.
    newest_one_way: Option<i32>,
    newest_one_way_answered: Option<i32>,
}

/// How far a connection's setup has come.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stage {
    /// ApiVersions has not been answered. If `retry_with` has a version, that request is to be sent
    /// as soon as the driver has given the frame back.
    Probing {
        retry_with: Option<i16>,
    },
    LoggingIn,
    Verifying(Versions),
    Established(Versions),
}

#[derive(Debug)]
pub(super) struct InFlightRequest<T> {
    pub(super) correlation_id: i32,
    pub(super) api: Api,
    pub(super) version: i16,
    pub(super) begun_at: Time,
    /// The length of its body, before any compression by other threads.
    pub(super) len: usize,
    pub(super) expects_response: bool,
    /// `None` for the client's own requests, which set the connection up.
    pub(super) tag: Option<T>,
}

/// A request, and the body of its response.
type Answered<'a, T> = (InFlightRequest<T>, &'a [u8]);

/// How a peer's bytes break the protocol.
pub(super) struct Violation {
    pub(super) what: String,
    pub(super) is_tls: bool,
}

impl<T> Connection<T> {
    pub(super) fn new(now: Time) -> Self {
        Self {
            stage: Stage::Probing { retry_with: None },
            sasl: None,
            is_retiring: false,
            requests: VecDeque::new(),
            frame: Some(Frame::default()),
            unread: Vec::new(),
            last_api: None,
            throttled_until: Time::ZERO,
            used_at: now,
            moved_at: now,
            measured_at: now,
            delivered_bytes: None,
            is_drained: false,
            next_correlation_id: 0,
            has_served: false,
            newest_one_way: None,
            newest_one_way_answered: None,
        }
    }

    /// The broker's versions, once the connection is established.
    pub(super) fn versions(&self) -> Option<Versions> {
        if let Stage::Established(versions) = self.stage { Some(versions) } else { None }
    }

    pub(super) fn is_established(&self) -> bool {
        matches!(self.stage, Stage::Established(_))
    }

    /// Whether it can take another component's request now.
    pub(super) fn has_room(&self, cx: &Context) -> bool {
        self.is_established()
            && !self.is_retiring
            && self.is_frame_free()
            && self.requests.len() < cx.config.in_flight_max
            && self.throttled_until <= cx.now
            && !self.sasl.as_ref().is_some_and(|session| session.is_due(cx.now))
    }

    /// Whether neither the driver nor a compression job holds up the frame.
    pub(super) fn is_frame_free(&self) -> bool {
        self.frame.as_ref().is_some_and(|frame| !frame.awaits_jobs())
    }

    /// Whether anything is still to be sent or answered.
    pub(super) fn is_busy(&self) -> bool {
        let answered = self.newest_one_way_answered;
        !self.requests.is_empty() || answered.is_some_and(|id| Some(id) != self.newest_one_way)
    }

    /// Whether this may be a SASL listener that we have not logged in to. Such a listener tells
    /// anyone its versions, and hangs up at any other request.
    pub(super) fn may_lack_login(&self) -> bool {
        let (Stage::Verifying(versions) | Stage::Established(versions)) = self.stage else {
            return false;
        };
        versions.of(Api::SaslHandshake).is_some()
            && self.sasl.is_none()
            && !self.has_served
            && self.newest_one_way.is_none()
    }

    /// Since when nothing has happened for the oldest request, or [`Time::NEVER`] if there is none.
    pub(super) fn waiting_since(&self) -> Time {
        let begun_at = self.requests.front().map_or(Time::NEVER, |request| request.begun_at);
        begun_at.max(self.moved_at).max(self.throttled_until)
    }

    /// When the oldest request times out.
    ///
    /// A proxy with deep buffers takes a large request at once, and hides how slowly the link behind
    /// it carries it. A retry would only share that link with the original, so the request gets more
    /// time. A broker that has died or hangs leaves bytes in our socket, and gets none.
    pub(super) fn request_deadline(&self, cx: &Context) -> Time {
        let is_large = self.requests.front().is_some_and(|oldest| oldest.len > SLOW_TO_FORWARD_LEN);
        let timeouts = if is_large && self.is_drained { 2 } else { 1 };
        self.waiting_since() + cx.config.request_timeout * timeouts
    }

    pub(super) fn idle_since(&self) -> Option<Time> {
        let is_logging_in = self.sasl.as_ref().is_some_and(SaslSession::is_logging_in);
        let is_idle = self.requests.is_empty() && self.frame.is_some() && !is_logging_in;
        is_idle.then(|| self.used_at.max(self.throttled_until))
    }

    /// When to ask the driver whether the bytes of a slow request are still moving.
    pub(super) fn measure_at(&self, cx: &Context) -> Time {
        if self.requests.is_empty() || !self.is_established() {
            return Time::NEVER;
        }
        let interval = cx.config.request_timeout / MEASUREMENTS_A_TIMEOUT;
        self.waiting_since().max(self.measured_at) + interval.max(MEASUREMENT_INTERVAL_MIN)
    }

    pub(super) fn next_deadline(&self, cx: &Context) -> Time {
        let login_at = self.sasl.as_ref().map_or(Time::NEVER, SaslSession::next_deadline);
        self.measure_at(cx).min(cx.if_ahead(self.throttled_until)).min(cx.if_ahead(login_at))
    }

    /// Writes a request's header into the frame, unless the driver has the frame.
    pub(super) fn begin_request(
        &mut self,
        (api, version): (Api, i16),
        client_id: &str,
        now: Time,
    ) -> Option<RequestBuilder<'_, T>> {
        let frame = self.frame.as_mut()?;
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.wrapping_add(1) & i32::MAX;
        frame.begin_request(api, version, correlation_id, client_id);
        let request = InFlightRequest {
            correlation_id,
            api,
            version,
            begun_at: now,
            len: 0,
            expects_response: true,
            tag: None,
        };
        Some(RequestBuilder::new(frame, request, &mut self.requests, &mut self.newest_one_way))
    }

    /// Takes the next response off the front of `bytes`, and pairs its body with its request.
    pub(super) fn next_response<'a>(
        &mut self,
        bytes: &mut &'a [u8],
    ) -> Result<Option<Answered<'a, T>>, Violation> {
        let size_max = match self.stage {
            Stage::Probing { .. } | Stage::LoggingIn => HANDSHAKE_RESPONSE_LEN_MAX,
            Stage::Verifying(_) | Stage::Established(_) => RESPONSE_LEN_MAX,
        };
        loop {
            let Some((size, rest)) = bytes.split_first_chunk() else { return Ok(None) };
            let size = u32::from_be_bytes(*size) as usize;
            if !(4..=size_max).contains(&size) {
                let what = format!("a response of {size} bytes, outside 4 to {size_max}");
                return Err(self.violation(bytes, what));
            }
            let Some((id, rest)) = rest.split_first_chunk() else { return Ok(None) };
            let id = i32::from_be_bytes(*id);
            let next = self.requests.iter().position(|request| request.expects_response);
            let matching = next.filter(|at| self.requests[*at].correlation_id == id);
            if matching.is_none() && !self.may_answer_one_way(id, next) {
                let what = format!("a response to request {id}, which is not the next");
                return Err(self.violation(bytes, what));
            }
            let Some((body, rest)) = rest.split_at_checked(size - 4) else { return Ok(None) };
            *bytes = rest;
            self.has_served |= self.is_established();
            match matching {
                Some(at) => return Ok(self.requests.remove(at).map(|request| (request, body))),
                None => self.newest_one_way_answered = Some(id),
            }
        }
    }

    /// Whether `id` may belong to a request that expected no response. It must be no newer than the
    /// last such request, and older than the `next` that does expect one. Correlation ids wrap, so
    /// they are compared by age.
    fn may_answer_one_way(&self, id: i32, next: Option<usize>) -> bool {
        let age = |id: i32| self.next_correlation_id.wrapping_sub(id) & i32::MAX;
        self.newest_one_way.is_some_and(|newest| (age(newest)..i32::MAX / 2).contains(&age(id)))
            && next.is_none_or(|at| age(self.requests[at].correlation_id) < age(id))
    }

    /// Before the first response, bad bytes most likely mean that the port is not Kafka's.
    fn violation(&self, bytes: &[u8], what: String) -> Violation {
        const TLS_RECORD_TYPES: std::ops::RangeInclusive<u8> = 20..=23;
        const SHOWN_LEN: usize = 32;
        let (what, is_tls) = match bytes {
            _ if !matches!(self.stage, Stage::Probing { .. }) => (format!("sent {what}"), false),
            [kind, 3, ..] if TLS_RECORD_TYPES.contains(kind) => {
                ("answered in TLS; set security.protocol to SSL or SASL_SSL".to_owned(), true)
            }
            _ => {
                let start = bytes[..bytes.len().min(SHOWN_LEN)].escape_ascii();
                let what =
                    format!("is not a Kafka broker: its answer began \"{start}\"; check the port");
                (what, false)
            }
        };
        Violation { what, is_tls }
    }
}
