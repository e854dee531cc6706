//! Passing a request's W3C trace context on to its records, so that consumers can join the trace.

use axum::http::HeaderMap;
use kuring::Header;

/// The standard asks that a `tracestate` of this length be passed on.
const HEADER_LEN_MAX: usize = 512;

/// The headers `traceparent` and `tracestate`, as far as they are valid.
#[derive(Default)]
pub(crate) struct TraceContext {
    parent: Option<String>,
    state: Option<String>,
}

impl TraceContext {
    /// A bad context is left out, as the standard says, and does not fail the request.
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let joined = |name| {
            let values = headers.get_all(name).iter().map(|value| value.to_str().ok());
            let text = values.collect::<Option<Vec<_>>>()?.join(",");
            (1..=HEADER_LEN_MAX).contains(&text.len()).then_some(text)
        };
        match joined("traceparent").filter(|parent| is_traceparent(parent)) {
            None => Self::default(),
            parent => Self { parent, state: joined("tracestate") },
        }
    }

    pub(crate) fn headers(&self) -> Vec<Header<'_>> {
        let both = [("traceparent", &self.parent), ("tracestate", &self.state)].into_iter();
        both.filter_map(|(name, value)| Some(Header::new(name, value.as_ref()?))).collect()
    }
}

/// The form is `version-traceid-parentid-flags`. Versions after `00` may have more fields.
fn is_traceparent(text: &str) -> bool {
    let is_hex = |field: &str, len| {
        field.len() == len && field.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_id = |field: &str, len| is_hex(field, len) && field.bytes().any(|digit| digit != b'0');
    let fields: Vec<_> = text.split('-').collect();
    let [version, trace, parent, flags, ref more @ ..] = fields[..] else { return false };
    let is_version = is_hex(version, 2) && version != "ff" && (version != "00" || more.is_empty());
    is_version && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2)
}
