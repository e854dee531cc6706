//! Requests and batches for the tests to send, well-formed or not.

#![allow(dead_code, unreachable_pub, reason = "each test program uses its own part")]

pub mod batch;
pub mod inspection_rules;
pub mod record_rules;
pub mod rules;
pub mod transaction_rules;
pub mod transactor;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{
    InitProducerIdRequest, MetadataRequest, ProduceRequest, ProduceResponse, TopicName,
};
use kuring_testkit::internal::Client;
use kuring_testkit::{Record, TopicConfig};

pub const PATIENCE: Duration = Duration::from_secs(30);

/// The newest Produce version that Kafka 3.9 and 4 share. It names topics.
pub const PRODUCE: i16 = 11;
pub const METADATA: i16 = 12;

pub const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh");

/// The golden batches have fixed timestamps, which may lie in the future.
pub const ANY_TIME: rules::Settings = &[("message.timestamp.after.max.ms", "9223372036854775807")];

pub fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

/// A topic name that no earlier run has used on a cluster that outlives the tests.
pub fn fresh(name: &str) -> String {
    format!("{name}-{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_micros())
}

pub fn topic_config(partitions: i32, settings: &[(&str, &str)]) -> TopicConfig {
    settings
        .iter()
        .fold(TopicConfig::new(partitions), |config, (key, value)| config.set(key, value))
}

pub fn address(bootstrap: &str, broker: i32) -> SocketAddr {
    bootstrap.split(',').nth(broker as usize - 1).unwrap().parse().unwrap()
}

pub fn connect(bootstrap: &str, broker: i32) -> Client {
    Client::connect(address(bootstrap, broker), PATIENCE).unwrap()
}

pub fn produce_request(topic: &str, batches: &[(i32, &[u8])]) -> ProduceRequest {
    let partitions = batches.iter().map(|&(index, bytes)| {
        PartitionProduceData::default().with_index(index).with_records(Some(bytes.to_vec().into()))
    });
    let topic = TopicProduceData::default()
        .with_name(TopicName(topic.to_owned().into()))
        .with_partition_data(partitions.collect());
    ProduceRequest::default().with_acks(-1).with_timeout_ms(20_000).with_topic_data(vec![topic])
}

pub fn metadata_request(topic: &str, create: bool) -> MetadataRequest {
    let topic = MetadataRequestTopic::default().with_name(Some(TopicName(topic.to_owned().into())));
    MetadataRequest::default().with_topics(Some(vec![topic])).with_allow_auto_topic_creation(create)
}

pub fn producer_id_request() -> InitProducerIdRequest {
    InitProducerIdRequest::default()
        .with_transactional_id(None)
        .with_transaction_timeout_ms(i32::MAX)
}

pub fn first_answer(response: &ProduceResponse) -> &PartitionProduceResponse {
    &response.responses[0].partition_responses[0]
}

/// The error code and base offset of each partition.
pub fn outcomes(response: &ProduceResponse) -> Vec<(i16, i64)> {
    let answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    answers.map(|answer| (answer.error_code, answer.base_offset)).collect()
}

/// Sends one batch, and returns the error code and base offset.
pub fn produce(client: &mut Client, topic: &str, partition: i32, batch: &[u8]) -> (i16, i64) {
    outcomes(&client.call(&produce_request(topic, &[(partition, batch)]), PRODUCE).unwrap())[0]
}

pub fn describe(client: &mut Client, topic: &str) -> MetadataResponseTopic {
    client.call(&metadata_request(topic, false), METADATA).unwrap().topics.remove(0)
}

pub fn values(records: &[Record]) -> Vec<&str> {
    records.iter().map(|record| str::from_utf8(record.value().unwrap()).unwrap()).collect()
}

#[track_caller]
pub fn assert_closed(client: &mut Client) {
    let kind = next_failure(client).kind();
    assert!(matches!(kind, ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset), "{kind}");
}

/// Asserts that the connection stays open and nothing arrives for a while.
#[track_caller]
pub fn assert_silent(client: &mut Client) {
    client.socket().set_read_timeout(Some(Duration::from_millis(150))).unwrap();
    let kind = next_failure(client).kind();
    assert!(matches!(kind, ErrorKind::WouldBlock | ErrorKind::TimedOut), "{kind}");
    client.socket().set_read_timeout(Some(PATIENCE)).unwrap();
}

#[track_caller]
fn next_failure(client: &mut Client) -> io::Error {
    client.receive::<ProduceResponse>(PRODUCE).unwrap_err()
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "still not so after {PATIENCE:?}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
