//! The handler that takes one tenant's events, one on each line of the body.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use kuring::{Error, ErrorKind, Header, Producer, Record, broker_code};

use crate::trace::TraceContext;

/// Any line of such a body fits in Kafka's default limit of 1 MB.
pub(crate) const BODY_LEN_MAX: usize = 512 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Each event gets the trace headers, so a body of many short lines would grow a hundredfold.
const EVENTS_MAX: usize = 1000;
const TENANT_LEN_MAX: usize = 64;

/// Answers 200 only if every event was written. After an error from Kafka some may have been, so a
/// caller who tries again gets each event at least once.
pub(crate) async fn ingest(
    State(producer): State<Producer>,
    Path(tenant): Path<String>,
    request: Request,
) -> Response {
    if !is_tenant_name(&tenant) {
        let rule = format!("a tenant's name is 1 to {TENANT_LEN_MAX} of a-z, 0-9 and '-'\n");
        return (StatusCode::BAD_REQUEST, rule).into_response();
    }
    let trace = TraceContext::of(request.headers());
    let body = match tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, &())).await {
        Ok(Ok(body)) => body,
        Ok(Err(rejection)) => return rejection.into_response(),
        Err(_) => {
            return (StatusCode::REQUEST_TIMEOUT, "the body came too slowly\n").into_response();
        }
    };
    let count = lines(&body).count();
    if count > EVENTS_MAX {
        let rule = format!("a request may have {EVENTS_MAX} events\n");
        return (StatusCode::PAYLOAD_TOO_LARGE, rule).into_response();
    }

    // A handler is dropped if its caller hangs up. A task goes on, and hears its records' outcomes.
    let answer = tokio::spawn(async move {
        match write(&producer, &format!("events.{tenant}"), &body, &trace.headers()).await {
            Ok(()) => format!("{count} written\n").into_response(),
            Err(error) => refusal(&error),
        }
    });
    answer.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

/// Kafka allows '.' and '_' too, but takes two names that differ only in those for the same.
fn is_tenant_name(name: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    (1..=TENANT_LEN_MAX).contains(&name.len()) && name.bytes().all(is_allowed)
}

fn lines(body: &[u8]) -> impl Iterator<Item = &[u8]> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let lines = body.split(|byte| *byte == b'\n');
    lines
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
        .filter(|it| !it.trim_ascii().is_empty())
}

/// The scope waits for this request's records, and hears of no other request's failures.
async fn write(
    producer: &Producer,
    topic: &str,
    body: &[u8],
    headers: &[Header<'_>],
) -> Result<(), Error> {
    let (topic, scope) = (producer.topic(topic)?, producer.scope());
    let mut accepted = Ok(());
    for line in lines(body) {
        accepted = scope.send_async(&topic, Record::new(line).headers(headers)).await;
        if accepted.is_err() {
            break;
        }
    }
    // Even after a refusal, so that no record of this request is still on its way at the answer.
    let written = scope.mark().await;
    written.map_err(|summary| scope.first_failure().unwrap_or(summary)).and(accepted)
}

/// The error's own text names brokers and settings, so it goes to the log and not to the caller.
fn refusal(error: &Error) -> Response {
    tracing::warn!("refused a request: {error}");
    match (error.kind(), error.broker_code()) {
        (ErrorKind::UnknownTopic, _) | (_, Some(broker_code::UNKNOWN_TOPIC_OR_PARTITION)) => {
            (StatusCode::NOT_FOUND, "there is no such tenant\n").into_response()
        }
        (ErrorKind::RecordTooLarge, _) => {
            (StatusCode::PAYLOAD_TOO_LARGE, "an event is too large\n").into_response()
        }
        (ErrorKind::InvalidRecord, _) => {
            (StatusCode::UNPROCESSABLE_ENTITY, "an event was refused\n").into_response()
        }
        (kind, _) if error.is_retriable() || kind == ErrorKind::Closed => {
            let retry_after = [(header::RETRY_AFTER, "1")];
            (StatusCode::SERVICE_UNAVAILABLE, retry_after, "try again\n").into_response()
        }
        _ => (StatusCode::INTERNAL_SERVER_ERROR, "the events cannot be stored\n").into_response(),
    }
}
