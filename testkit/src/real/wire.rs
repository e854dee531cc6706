//! Single requests to real brokers, and waiting for their effects.

use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{MetadataRequest, TopicName};
use kafka_protocol::protocol::{Request, StrBytes};

use crate::Error;
use crate::client::Client;
use crate::error::Result;

pub(super) const PATIENCE: Duration = Duration::from_secs(60);
pub(super) const PATIENCE_MS: i32 = PATIENCE.as_millis() as i32;

pub(super) fn call<R: Request>(
    address: SocketAddr,
    request: &R,
    version: i16,
    timeout: Duration,
) -> Result<R::Response> {
    Client::connect(address, timeout)
        .and_then(|mut client| client.call(request, version))
        .map_err(|cause| Error::new(format!("the broker at {address} did not answer: {cause}")))
}

/// Turns a response's error code into an error that says what could not be done.
pub(super) fn check(action: &str, code: i16, message: Option<StrBytes>) -> Result<()> {
    let Some(error) = code.err() else { return Ok(()) };
    let detail = message.map(|message| format!(": {message}")).unwrap_or_default();
    Err(Error::new(format!("cannot {action}: {error}{detail}")))
}

/// Tries until `attempt` succeeds, and otherwise reports `failure` with the last obstacle.
pub(super) fn wait_until<T>(failure: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(20)),
            last => {
                return last
                    .map_err(|why| Error::new(format!("{failure} after {PATIENCE:?}: {why}")));
            }
        }
    }
}

/// What a broker says of a topic, be it an error.
pub(super) fn look_up(address: SocketAddr, topic: &str) -> Result<MetadataResponseTopic> {
    let asked = MetadataRequestTopic::default().with_name(Some(topic_name(topic)));
    let request = MetadataRequest::default()
        .with_topics(Some(vec![asked]))
        .with_allow_auto_topic_creation(false);
    Ok(call(address, &request, 10, PATIENCE)?.topics.pop().unwrap_or_default())
}

/// A topic's partitions, by index.
pub(super) fn describe(address: SocketAddr, topic: &str) -> Result<Vec<MetadataResponsePartition>> {
    let mut described = look_up(address, topic)?;
    check(&format!("describe topic {topic:?}"), described.error_code, None)?;
    described.partitions.sort_by_key(|partition| partition.partition_index);
    Ok(described.partitions)
}

pub(super) fn topic_name(name: &str) -> TopicName {
    TopicName(name.to_owned().into())
}
