//! An HTTP service that writes each tenant's events to a topic of its own.
//!
//! ```sh
//! KAFKA_BOOTSTRAP_SERVERS=localhost:9092 LISTEN=127.0.0.1:8080 cargo run -p ingestion
//! curl --data-binary $'signed up\npaid' 127.0.0.1:8080/tenants/acme/events   # to events.acme
//! ```
//!
//! | Request | Answer |
//! |---|---|
//! | `POST /tenants/{tenant}/events` | 200 once each line of the body is in the topic `events.{tenant}` |
//! | `GET /ready` | 200 or 503, for a readiness probe, with the producer's problems |
//! | `GET /metrics` | The producer's metrics, for Prometheus |
//!
//! It listens at once, even if Kafka is down, and a tenant whose topic is missing holds up no other.
//! It authenticates nobody, so put it behind a gateway that does, and that hides the last two paths.

mod events;
mod trace;

use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use kuring::{Builder, ErrorKind, Producer};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// Together they are less than the 30 seconds that Kubernetes allows before SIGKILL.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

#[tokio::main]
async fn main() -> Result<()> {
    tracing_subscriber::fmt().init();
    let producer = Builder::new()
        .set("client.id", "ingestion")
        // A send does not wait for its topic's partitions, so the cluster may be down at the start.
        .set("metadata.wait", false)
        // Callers choose the tenant's name, and must not be able to create topics with it.
        .set("allow.auto.create.topics", false)
        // A caller hears of a full buffer within a second, and of an outage within ten.
        .set("max.block.ms", 1_000)
        .set("request.timeout.ms", 5_000)
        .set("delivery.timeout.ms", 10_000)
        .env("KAFKA_")?
        .build()?;

    let served = serve(producer.clone()).await;
    let closed = close(&producer).await;
    served.and(closed)
}

/// Serves until SIGTERM or Ctrl-C, and then finishes the requests that have begun.
async fn serve(producer: Producer) -> Result<()> {
    let routes = Router::new()
        .route("/tenants/{tenant}/events", post(events::ingest))
        .route("/ready", get(ready))
        .route("/metrics", get(metrics))
        .layer(DefaultBodyLimit::max(events::BODY_LEN_MAX))
        .with_state(producer);

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let address = std::env::var("LISTEN").unwrap_or("127.0.0.1:8080".into());
    let listener = TcpListener::bind(&address).await.context(format!("LISTEN={address}"))?;
    tracing::info!("listening on {}", listener.local_addr()?);

    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, routes).with_graceful_shutdown(async { _ = stopped.await });
    let server = tokio::spawn(server.into_future());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("finishing the requests that have begun");
    drop(stop);
    match tokio::time::timeout(DRAIN_TIMEOUT, server).await {
        Ok(served) => served??,
        Err(_) => tracing::warn!("gave up the requests that were still unfinished"),
    }
    Ok(())
}

/// A failure that a request has already answered for is no reason to exit with an error.
async fn close(producer: &Producer) -> Result<()> {
    let Err(error) = producer.close_async(CLOSE_TIMEOUT).await else { return Ok(()) };
    let were_all_heard = error.undelivered().is_some_and(|records| records.unheard == 0);
    if error.kind() == ErrorKind::Undelivered && were_all_heard {
        Ok(())
    } else {
        Err(error.into())
    }
}

/// A tenant's missing topic is listed, and does not make the service unready.
async fn ready(State(producer): State<Producer>) -> (StatusCode, String) {
    let status = producer.status();
    let is_ready = status.state() == kuring::State::Ready
        && status.oldest_record_age() < Some(Duration::from_secs(5));
    let problems: String = status.problems().iter().map(|it| format!("{it}\n")).collect();
    let code = if is_ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (code, format!("{:?}\n{problems}", status.state()))
}

/// Callers choose the topics' names, so series for each topic would have no bound.
async fn metrics(State(producer): State<Producer>) -> impl IntoResponse {
    let page = producer.metrics().without_topics().to_prometheus();
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
}
