//! One open connection: the requests that await answers, and the framing of the answers.

use std::collections::VecDeque;
use std::time::Duration;

use super::login::Login;
use super::transaction::Question;
use super::{Context, Frame};
use crate::base::time::Time;
use crate::protocol::Api;
use crate::protocol::api_versions::Versions;
use crate::protocol::writer::Writer;

/// The largest response that is read. Memory is taken only as its bytes really arrive.
const RESPONSE_LEN_MAX: usize = 64 << 20;
/// The first response is small, so a large one shows at once that the peer is not Kafka.
const FIRST_RESPONSE_LEN_MAX: usize = 64 << 10;
/// More than the five requests that may be in flight, each of which spoils one measurement.
const MEASUREMENTS_A_TIMEOUT: u32 = 8;
const MEASUREMENT_INTERVAL_MIN: Duration = Duration::from_millis(1);
/// A request longer than this may wait for two timeouts, if a proxy may be passing it on.
const SLOW_TO_FORWARD_LEN: usize = 512 << 10;

#[derive(Debug)]
pub(super) struct Connection {
    /// `None` until the broker has answered ApiVersions, has accepted any SASL login, and has shown
    /// that it is the one that we meant.
    pub(super) versions: Option<Versions>,
    /// The versions, while only that last step is left.
    pub(super) unverified: Option<Versions>,
    /// Its broker has shown a new id for a topic, so it takes no batch until a Metadata request
    /// after the one of this number has been answered.
    pub(super) awaits_refresh_after: Option<u64>,
    /// It may have reached the wrong broker. It takes no more requests, and closes when it is idle.
    pub(super) is_retiring: bool,
    pub(super) login: Option<Login>,
    /// The version in which to ask for versions again, as soon as the frame is back.
    pub(super) version_to_try: Option<i16>,
    /// Oldest first, which is the order of the answers.
    pub(super) requests: VecDeque<Request>,
    /// `None` while the driver has it. One send is in flight for a socket.
    pub(super) frame: Option<Frame>,
    /// Received bytes that do not make a whole response yet.
    pub(super) inbox: Vec<u8>,
    /// What the newest request was, answered or not.
    pub(super) last_api: Api,
    /// The broker reads nothing from us until then, because of a quota.
    pub(super) throttled_until: Time,
    /// When a request was last sent or answered.
    pub(super) used_at: Time,
    /// When bytes last moved for the oldest request. Its timeout runs from then.
    pub(super) moved_at: Time,
    /// When the driver was last asked how many bytes the peer has taken, and what it said. The
    /// count is dropped when another request leaves, whose bytes say nothing of the oldest.
    pub(super) measured_at: Time,
    pub(super) delivered_bytes: Option<u64>,
    /// It also said that the peer has taken every byte.
    pub(super) is_drained: bool,
    next_correlation_id: i32,
    /// It has answered something after ApiVersions.
    has_served: bool,
    /// The newest request with `acks=0`, and the newest of them that was answered all the same, as
    /// some services do.
    unheeded: Option<i32>,
    answered_anyway: Option<i32>,
}

/// How a peer's bytes break the protocol.
pub(super) struct Breach {
    pub(super) what: String,
    pub(super) is_tls: bool,
}

#[derive(Debug)]
pub(super) struct Request {
    correlation_id: i32,
    pub(super) version: i16,
    pub(super) begun_at: Time,
    pub(super) purpose: Purpose,
}

#[derive(Debug)]
pub(super) enum Purpose {
    ApiVersions,
    SaslHandshake,
    SaslAuthenticate,
    /// Whether this is the broker that we meant, by ApiVersions or by Metadata.
    Verify(Api),
    /// ApiVersions again, for the cluster's features.
    Features,
    Metadata,
    InitProducerId,
    /// One of the two requests of a resend check, about the partitions in these slots.
    ResendCheck(Api, Vec<usize>),
    Produce(Shipment),
    Transaction(Question),
}

/// The batches of one Produce request.
#[derive(Debug, Default)]
pub(super) struct Shipment {
    /// Unique to this request.
    pub(super) attempt: u64,
    /// With `acks=0` no answer comes, and the request is done when it has been sent.
    pub(super) expects_answer: bool,
    /// How many topics had been found re-created when it was sent.
    pub(super) recreations: u64,
    /// The uncompressed length of its batches.
    pub(super) len: usize,
    /// Sorted, so that an answer's partition is found by binary search.
    pub(super) parcels: Vec<Parcel>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Parcel {
    pub(super) topic: usize,
    pub(super) partition: i32,
    pub(super) slot: usize,
    pub(super) answered: bool,
}

impl Purpose {
    pub(super) fn api(&self) -> Api {
        match self {
            Self::ApiVersions | Self::Features => Api::ApiVersions,
            Self::Verify(api) | Self::ResendCheck(api, _) => *api,
            Self::SaslHandshake => Api::SaslHandshake,
            Self::SaslAuthenticate => Api::SaslAuthenticate,
            Self::Metadata => Api::Metadata,
            Self::InitProducerId => Api::InitProducerId,
            Self::Produce(_) => Api::Produce,
            Self::Transaction(question) => question.api(),
        }
    }

    pub(super) fn expects_answer(&self) -> bool {
        !matches!(self, Self::Produce(Shipment { expects_answer: false, .. }))
    }
}

impl Connection {
    pub(super) fn new(now: Time) -> Self {
        Self {
            versions: None,
            unverified: None,
            awaits_refresh_after: None,
            is_retiring: false,
            login: None,
            version_to_try: None,
            requests: VecDeque::new(),
            frame: Some(Frame::default()),
            inbox: Vec::new(),
            last_api: Api::ApiVersions,
            throttled_until: Time::ZERO,
            used_at: now,
            moved_at: now,
            measured_at: now,
            delivered_bytes: None,
            is_drained: false,
            next_correlation_id: 0,
            has_served: false,
            unheeded: None,
            answered_anyway: None,
        }
    }

    pub(super) fn has_room(&self, cx: &Context) -> bool {
        self.versions.is_some()
            && !self.is_retiring
            && self.is_frame_free()
            && self.requests.len() < cx.config.in_flight_max
            && self.throttled_until <= cx.now
            && !self.login.as_ref().is_some_and(|login| login.is_due(cx.now))
    }

    /// Since when nothing has happened for the oldest request, or [`Time::NEVER`] if there is none.
    pub(super) fn waiting_since(&self) -> Time {
        let begun_at = self.requests.front().map_or(Time::NEVER, |request| request.begun_at);
        begun_at.max(self.moved_at).max(self.throttled_until)
    }

    /// When the oldest request times out.
    ///
    /// A proxy with deep buffers takes a large request at once, and hides how slowly the link behind
    /// it carries it. A retry would only share that link with the original, so the request gets
    /// more time. A broker that has died or hangs leaves bytes in our socket, and gets none.
    pub(super) fn request_deadline(&self, cx: &Context) -> Time {
        let oldest = self.requests.front().map(|request| &request.purpose);
        let is_large = matches!(oldest, Some(Purpose::Produce(s)) if s.len > SLOW_TO_FORWARD_LEN);
        let timeouts = if is_large && self.is_drained { 2 } else { 1 };
        self.waiting_since() + cx.config.request_timeout * timeouts
    }

    /// When to ask the driver whether the bytes of a request that is slow are still moving.
    pub(super) fn measure_at(&self, cx: &Context) -> Time {
        let interval = cx.config.request_timeout / MEASUREMENTS_A_TIMEOUT;
        self.waiting_since().max(self.measured_at) + interval.max(MEASUREMENT_INTERVAL_MIN)
    }

    /// Whether neither the driver nor a compression job holds up the frame.
    pub(super) fn is_frame_free(&self) -> bool {
        self.frame.as_ref().is_some_and(|frame| !frame.awaits_jobs())
    }

    /// Whether its only request has not left, because its batches are still being compressed.
    pub(super) fn awaits_only_compression(&self) -> bool {
        self.requests.len() == 1 && self.frame.as_ref().is_some_and(Frame::awaits_jobs)
    }

    /// Whether the broker has answered ApiVersions.
    pub(super) fn is_greeted(&self) -> bool {
        self.versions.or(self.unverified).is_some() || self.login.is_some()
    }

    /// A SASL listener tells anyone its versions, and hangs up at any other request.
    pub(super) fn may_lack_login(&self) -> bool {
        let knows_sasl = self
            .versions
            .or(self.unverified)
            .is_some_and(|all| all.of(Api::SaslHandshake).is_some());
        knows_sasl && self.login.is_none() && !self.has_served && self.unheeded.is_none()
    }

    /// Whether anything is still to be sent or answered.
    pub(super) fn is_busy(&self) -> bool {
        !self.requests.is_empty()
            || self.answered_anyway.is_some_and(|id| Some(id) != self.unheeded)
    }

    /// Begins a request in the connection's frame, unless the driver has the frame.
    pub(super) fn begin(
        &mut self,
        purpose: Purpose,
        version: i16,
        cx: &Context,
    ) -> Option<Writer<'_>> {
        let frame = self.frame.as_mut()?;
        let correlation_id = self.next_correlation_id;
        self.next_correlation_id = correlation_id.wrapping_add(1) & i32::MAX;
        self.last_api = purpose.api();
        if !purpose.expects_answer() {
            self.unheeded = Some(correlation_id);
        }
        let writer = Writer::new(frame, purpose.api(), version, correlation_id, &cx.client_id);
        self.requests.push_back(Request { correlation_id, version, begun_at: cx.now, purpose });
        Some(writer)
    }

    /// Cuts the next response from `bytes`, and pairs its body with the request that it answers.
    pub(super) fn next_response<'a>(
        &mut self,
        bytes: &mut &'a [u8],
    ) -> Result<Option<(Request, &'a [u8])>, Breach> {
        loop {
            let Some((size, rest)) = bytes.split_first_chunk() else { return Ok(None) };
            let size = u32::from_be_bytes(*size) as usize;
            let size_max = if self.versions.or(self.unverified).is_some() {
                RESPONSE_LEN_MAX
            } else {
                FIRST_RESPONSE_LEN_MAX
            };
            if !(4..=size_max).contains(&size) {
                let what = format!("a response of {size} bytes, outside 4 to {size_max}");
                return Err(self.breach(bytes, what));
            }
            let Some((id, rest)) = rest.split_first_chunk() else { return Ok(None) };
            let id = i32::from_be_bytes(*id);
            let next = self.requests.iter().position(|request| request.purpose.expects_answer());
            let at = next.filter(|at| self.requests[*at].correlation_id == id);
            if at.is_none() && !self.may_answer_unheeded(id, next) {
                let what = format!("a response to request {id}, which is not the next");
                return Err(self.breach(bytes, what));
            }
            let Some((body, rest)) = rest.split_at_checked(size - 4) else { return Ok(None) };
            *bytes = rest;
            self.has_served |= self.versions.is_some();
            match at {
                Some(at) => return Ok(self.requests.remove(at).map(|request| (request, body))),
                None => self.answered_anyway = Some(id),
            }
        }
    }

    /// Whether `id` is no newer than the last request with `acks=0`, and older than the `next`
    /// that awaits its answer. Ids wrap, so they are compared by age.
    fn may_answer_unheeded(&self, id: i32, next: Option<usize>) -> bool {
        let age = |id: i32| self.next_correlation_id.wrapping_sub(id) & i32::MAX;
        self.unheeded.is_some_and(|newest| (age(newest)..i32::MAX / 2).contains(&age(id)))
            && next.is_none_or(|at| age(self.requests[at].correlation_id) < age(id))
    }

    fn breach(&self, bytes: &[u8], what: String) -> Breach {
        const TLS_RECORD_TYPES: std::ops::RangeInclusive<u8> = 20..=23;
        const SHOWN_LEN: usize = 32;
        let (what, is_tls) = match bytes {
            _ if self.is_greeted() => (format!("sent {what}"), false),
            [kind, 3, ..] if TLS_RECORD_TYPES.contains(kind) => {
                ("answered in TLS; set security.protocol to SSL or SASL_SSL".to_owned(), true)
            }
            _ => {
                let start = bytes[..bytes.len().min(SHOWN_LEN)].escape_ascii();
                (
                    format!("is not a Kafka broker: its answer began \"{start}\"; check the port"),
                    false,
                )
            }
        };
        Breach { what, is_tls }
    }
}
