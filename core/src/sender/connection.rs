//! One open connection: the requests that await answers, and the framing of the answers.

use std::collections::VecDeque;

use super::transaction::Question;
use super::{Context, Frame};
use crate::time::Time;
use crate::wire::Api;
use crate::wire::api_versions::Versions;
use crate::wire::writer::Writer;

/// The largest response that is read. Memory is taken only as its bytes really arrive.
const RESPONSE_LEN_MAX: usize = 64 << 20;
/// The first response is small, so a large one shows at once that the peer is not Kafka.
const FIRST_RESPONSE_LEN_MAX: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Connection {
    /// `None` until the broker has answered ApiVersions.
    pub(super) versions: Option<Versions>,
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
    next_correlation_id: i32,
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
    Metadata,
    InitProducerId,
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
            Self::ApiVersions => Api::ApiVersions,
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
            version_to_try: None,
            requests: VecDeque::new(),
            frame: Some(Frame::default()),
            inbox: Vec::new(),
            last_api: Api::ApiVersions,
            throttled_until: Time::ZERO,
            used_at: now,
            next_correlation_id: 0,
        }
    }

    pub(super) fn has_room(&self, cx: &Context) -> bool {
        self.versions.is_some()
            && self.frame.as_ref().is_some_and(|frame| !frame.awaits_jobs())
            && self.requests.len() < cx.config.in_flight_max
            && self.throttled_until <= cx.now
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
        let writer = Writer::new(frame, purpose.api(), version, correlation_id, &cx.client_id);
        self.requests.push_back(Request { correlation_id, version, begun_at: cx.now, purpose });
        Some(writer)
    }

    /// Cuts the next response from `bytes`, and pairs its body with the request that it answers.
    /// An error says how the bytes break the protocol.
    pub(super) fn next_response<'a>(
        &mut self,
        bytes: &mut &'a [u8],
    ) -> Result<Option<(Request, &'a [u8])>, String> {
        let Some((size, rest)) = bytes.split_first_chunk() else { return Ok(None) };
        let size = u32::from_be_bytes(*size) as usize;
        let size_max =
            if self.versions.is_some() { RESPONSE_LEN_MAX } else { FIRST_RESPONSE_LEN_MAX };
        if !(4..=size_max).contains(&size) {
            return Err(
                self.breach(bytes, format!("a response of {size} bytes, outside 4 to {size_max}"))
            );
        }
        let Some((id, rest)) = rest.split_first_chunk() else { return Ok(None) };
        let id = i32::from_be_bytes(*id);
        let next = self.requests.iter().position(|request| request.purpose.expects_answer());
        let Some(at) = next.filter(|at| self.requests[*at].correlation_id == id) else {
            return Err(
                self.breach(bytes, format!("a response to request {id}, which is not the next"))
            );
        };
        let Some((body, rest)) = rest.split_at_checked(size - 4) else { return Ok(None) };
        *bytes = rest;
        Ok(self.requests.remove(at).map(|request| (request, body)))
    }

    fn breach(&self, bytes: &[u8], what: String) -> String {
        const TLS_RECORD_TYPES: std::ops::RangeInclusive<u8> = 20..=23;
        const SHOWN_LEN: usize = 32;
        match bytes {
            _ if self.versions.is_some() => format!("sent {what}"),
            [kind, 3, ..] if TLS_RECORD_TYPES.contains(kind) => {
                "answered in TLS; connect to a PLAINTEXT listener".to_owned()
            }
            _ => {
                let start = bytes[..bytes.len().min(SHOWN_LEN)].escape_ascii();
                format!("is not a Kafka broker: its answer began \"{start}\"; check the port")
            }
        }
    }
}
