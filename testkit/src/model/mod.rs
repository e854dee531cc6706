//! A Kafka cluster as a deterministic state machine: no sockets, threads, clock or randomness.
//!
//! Replication is instant and perfect, so each partition has one log and one set of producer
//! states, whichever broker leads it.

mod arrays;
mod control;
mod coordinator;
mod fetch;
mod forgetting;
mod groups;
mod handshake;
mod inspection;
mod layout;
mod log;
mod login;
mod markers;
mod metadata;
mod produce;
mod request;
mod sequences;
mod session;
mod transaction;
mod validation;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::protocol::{Encodable, HeaderVersion};
use uuid::Uuid;

use self::groups::Group;
use self::layout::Layout;
use self::log::TopicLog;
pub(crate) use self::log::committed;
use self::login::Accounts;
use self::request::Body;
pub(crate) use self::request::{MAX_REQUEST_SIZE, Request};
pub use self::session::{Sasl, Session};
use self::transaction::{ProducerIds, Transaction};
use crate::error::Result;
use crate::fault::Action;
use crate::{Error, Fault, KafkaVersion, RequestKind, Stats};

/// The cluster. Its brokers are numbered from 1.
#[derive(Clone, Debug)]
pub struct Model {
    config: ModelConfig,
    layout: Layout,
    /// What brokers with stale metadata tell their clients instead of `layout`.
    stale_layouts: BTreeMap<i32, Layout>,
    /// By topic id. Deleted topics stay, so that a checker can still read what they acknowledged.
    logs: BTreeMap<Uuid, TopicLog>,
    faults: Vec<Fault>,
    producer_ids: ProducerIds,
    /// By transactional id.
    transactions: BTreeMap<String, Transaction>,
    transaction_version: i16,
    /// Rises with each change to a finalized feature.
    features_epoch: i64,
    holds_markers: bool,
    denies_reads: bool,
    /// `None` if the brokers demand no SASL login.
    accounts: Option<Accounts>,
    refuses_logins: bool,
    /// The brokers that have started since `now_ms` was last set.
    started: Vec<i32>,
    /// The wall clock, as of the latest request or call to `advance`.
    now_ms: i64,
    groups: BTreeMap<String, Group>,
    pub(crate) stats: Stats,
}

/// The settings of all brokers.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "`ClusterBuilder` describes each field")]
pub struct ModelConfig {
    pub version: KafkaVersion,
    pub default_partitions: i32,
    pub auto_create: bool,
    pub count_only: bool,
    pub closes_at_new_api_versions: bool,
    pub hides_topic_ids: bool,
    pub answers_without_acks: bool,
    pub names_no_records: bool,
    pub idle_limit: Option<Duration>,
    pub produce_time: Duration,
    /// Kafka's `producer.id.expiration.ms`.
    pub producer_expiration_ms: i64,
    /// Only [`Model::handle_in`] enforces it.
    pub sasl: Option<Sasl>,
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self {
            version: KafkaVersion::default(),
            default_partitions: 1,
            auto_create: true,
            count_only: false,
            closes_at_new_api_versions: false,
            hides_topic_ids: false,
            answers_without_acks: false,
            names_no_records: false,
            idle_limit: None,
            produce_time: Duration::ZERO,
            producer_expiration_ms: 86_400_000,
            sasl: None,
        }
    }
}

impl ModelConfig {
    fn served(&self, kind: RequestKind) -> RangeInclusive<i16> {
        match kind {
            RequestKind::ApiVersions if self.closes_at_new_api_versions => 0..=2,
            _ => self.version.served(kind),
        }
    }
}

/// What the connection must do after a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// Send a response, after all earlier ones.
    Answer {
        /// The response with its size prefix.
        frame: Vec<u8>,
        /// How long to wait first; zero but for a scripted delay.
        delay: Duration,
    },
    /// Send nothing and carry on, as after a Produce request with `acks=0`.
    NoAnswer,
    /// Stay open, but serve no further request.
    Hang,
    /// Close the connection.
    Close,
}

impl Model {
    /// A cluster with one broker for each address to advertise, and no topics.
    pub fn new(addresses: &[SocketAddr], config: ModelConfig) -> Result<Self> {
        if addresses.is_empty() {
            return Err(Error::new("a cluster needs at least 1 broker"));
        }
        layout::check_partition_count(config.default_partitions)?;
        Ok(Self {
            config,
            layout: Layout::new(addresses),
            stale_layouts: BTreeMap::new(),
            logs: BTreeMap::new(),
            faults: Vec::new(),
            producer_ids: ProducerIds::new(),
            transactions: BTreeMap::new(),
            transaction_version: 2,
            features_epoch: 1,
            holds_markers: false,
            denies_reads: false,
            accounts: config.sasl.map(Sasl::accounts),
            refuses_logins: false,
            started: Vec::new(),
            now_ms: 0,
            groups: BTreeMap::new(),
            stats: Stats::default(),
        })
    }

    /// Serves one whole request frame, size prefix included, that reached `broker`.
    ///
    /// `now_ms` is the broker's wall clock, for timestamps and the timeouts of transactions.
    pub fn handle(&mut self, broker: i32, frame: &[u8], now_ms: i64) -> Reply {
        let request = Request::parse(Bytes::copy_from_slice(frame), &self.config);
        self.handle_parsed(broker, request, now_ms)
    }

    /// The half of `handle` that needs the state, and so a server's lock.
    pub(crate) fn handle_parsed(
        &mut self,
        broker: i32,
        request: Result<Request, String>,
        now_ms: i64,
    ) -> Reply {
        if !self.is_up(broker) {
            return Reply::Close;
        }
        let request = match request {
            Ok(request) => request,
            Err(reason) => {
                self.stats.bad_requests += 1;
                self.stats.last_refusal = Some(reason);
                return Reply::Close;
            }
        };
        self.count(broker, &request);
        self.advance(now_ms);

        let fault = self.take_fault(broker, &request);
        let action = fault.as_ref().map(|fault| fault.action);
        match action {
            Some(Action::Disconnect) => return Reply::Close,
            Some(Action::NeverAnswer) => return Reply::Hang,
            _ => {}
        }
        let Request { version, correlation_id, body, .. } = request;
        let call = Call { broker, version, correlation_id, now_ms, fault };
        let reply = match body {
            Body::ApiVersions(request, addressee) => self.api_versions(&call, &request, &addressee),
            Body::ApiVersionsTooNew => self.api_versions_too_new(&call),
            Body::InitProducerId(request) => self.init_producer_id(&call, &request),
            Body::Metadata(request) => self.metadata(&call, &request),
            Body::Produce(request) => self.produce(&call, &request),
            Body::FindCoordinator(request) => self.find_coordinator(&call, &request),
            Body::AddPartitionsToTxn(request) => self.add_partitions_to_txn(&call, &request),
            Body::AddOffsetsToTxn(request) => self.add_offsets_to_txn(&call, &request),
            Body::TxnOffsetCommit(request) => self.txn_offset_commit(&call, &request),
            Body::EndTxn(request) => self.end_txn(&call, &request),
            Body::ListOffsets(request) => self.list_offsets(&call, &request),
            Body::DescribeProducers(request) => self.describe_producers(&call, &request),
            Body::Fetch(request) => self.fetch(&call, &request),
        };
        self.write_markers();
        match action {
            Some(Action::WriteThenDisconnect) => Reply::Close,
            Some(Action::WriteThenNeverAnswer) => Reply::Hang,
            _ => reply,
        }
    }

    fn count(&mut self, broker: i32, request: &Request) {
        let stats = &mut self.stats;
        *stats.requests.entry((broker, request.kind)).or_default() += 1;
        if stats.last_client_id.as_deref() != request.client_id.as_deref() {
            stats.last_client_id = request.client_id.as_deref().map(str::to_owned);
        }
        if let Body::Produce(produce) = &request.body {
            let partitions = produce.topics.iter().map(|topic| topic.partitions.len()).sum();
            stats.max_partitions_per_request = stats.max_partitions_per_request.max(partitions);
            stats.last_produce_version = Some(request.version);
            stats.last_acks = Some(produce.acks);
            stats.last_produce_timeout_ms = Some(produce.timeout_ms);
        }
    }

    fn take_fault(&mut self, broker: i32, request: &Request) -> Option<Fault> {
        let index = self.faults.iter().position(|fault| {
            fault.kind == request.kind
                && fault.fits_version(request.version)
                && fault.broker.is_none_or(|only| only == broker)
                && self.is_about(&request.body, fault)
        })?;
        let fault = &mut self.faults[index];
        fault.times -= 1;
        Some(if fault.times == 0 { self.faults.remove(index) } else { fault.clone() })
    }

    /// Whether a request touches the topic and partition that a fault is limited to.
    fn is_about(&self, body: &Body, fault: &Fault) -> bool {
        match body {
            Body::Produce(produce) => produce.topics.iter().any(|topic| {
                let name = self.name_of(topic);
                topic.partitions.iter().any(|partition| fault.covers(name, partition.index))
            }),
            Body::Metadata(request) if fault.topic.is_some() => {
                request.topics.as_ref().is_none_or(|topics| {
                    let mut names = topics.iter().filter_map(|topic| topic.name.as_ref());
                    names.any(|name| fault.covers_topic(name))
                })
            }
            _ => true,
        }
    }
}

/// The circumstances of the request being served.
struct Call {
    broker: i32,
    version: i16,
    correlation_id: i32,
    now_ms: i64,
    fault: Option<Fault>,
}

impl Call {
    fn scripted_error(&self) -> Option<i16> {
        self.fault.as_ref()?.error_code()
    }

    /// Does the work of a request that has one error code, as far as its fault allows.
    fn serve<T>(&self, work: impl FnOnce() -> Result<T, ResponseError>) -> Result<T, i16> {
        let action = self.fault.as_ref().map(|fault| fault.action);
        if let Some(Action::Error(code)) = action {
            return Err(code);
        }
        let done = work().map_err(|error| error.code())?;
        self.scripted_error().map_or(Ok(done), Err)
    }

    fn throttle_time_ms(&self) -> i32 {
        match self.fault.as_ref().map(|fault| fault.action) {
            Some(Action::Throttle(time)) => time.as_millis().try_into().unwrap_or(i32::MAX),
            _ => 0,
        }
    }

    fn answer<R: Encodable + HeaderVersion>(&self, response: &R) -> Reply {
        self.answer_as(self.version, response)
    }

    fn answer_as<R: Encodable + HeaderVersion>(&self, version: i16, response: &R) -> Reply {
        let mut frame = vec![0; 4];
        ResponseHeader::default()
            .with_correlation_id(self.correlation_id)
            .encode(&mut frame, R::header_version(version))
            .and_then(|()| response.encode(&mut frame, version))
            .expect("responses hold only what their version can encode");
        let size = (frame.len() - 4) as u32;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        let delay = match self.fault.as_ref().map(|fault| fault.action) {
            Some(Action::Delay(delay)) => delay,
            _ => Duration::ZERO,
        };
        Reply::Answer { frame, delay }
    }
}
