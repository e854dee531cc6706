//! A transactional producer by hand, and the two clusters behind one face.

use std::time::Instant;

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use kuring_testkit::internal::{Client, RealKafka};
use kuring_testkit::{Cluster, CommittedOffset, GroupMember};

use super::batch::{at, edited, stamped};
use super::*;

pub enum Kafka {
    Embedded(Cluster),
    Real(RealKafka),
}

macro_rules! on_either {
    ($kafka:expr, $($call:tt)+) => {
        match $kafka {
            Kafka::Embedded(kafka) => kafka.$($call)+,
            Kafka::Real(kafka) => kafka.$($call)+,
        }
    };
}

impl Kafka {
    pub fn connect(&self, broker: i32) -> Client {
        connect(&on_either!(self, bootstrap()), broker)
    }

    pub fn broker_count(&self) -> i32 {
        on_either!(self, broker_count())
    }

    /// The newest version of the transaction protocol that it advertises.
    pub fn transaction_version(&self) -> i16 {
        let request = ApiVersionsRequest::default()
            .with_client_software_name("a".into())
            .with_client_software_version("1".into());
        let features = self.connect(1).call(&request, 3).unwrap().finalized_features;
        let feature = features.iter().find(|feature| &*feature.name == "transaction.version");
        feature.map_or(1, |feature| feature.max_version_level)
    }

    pub fn join_group(&self, group: &str, instance_id: Option<&str>) -> GroupMember {
        match self {
            Self::Embedded(kafka) => kafka.join_group(group, instance_id),
            Self::Real(kafka) => kafka.join_group(group, instance_id).unwrap(),
        }
    }

    pub fn use_up_epochs(&self, id: &str, left: u8) {
        on_either!(self, use_up_epochs(id, left)).unwrap();
    }
}

/// Its transactional id, its group and its topic of two partitions all have one name. Each method
/// returns an error code, once that is no longer one of those that pass by themselves.
#[derive(Clone)]
pub struct Transactor<'a> {
    pub kafka: &'a Kafka,
    pub name: String,
    pub is_v2: bool,
    pub timeout_ms: i32,
    pub producer: (i64, i16),
    /// The next for each partition.
    pub sequences: [i32; 2],
}

impl<'a> Transactor<'a> {
    pub fn new(kafka: &'a Kafka, name: &str, is_v2: bool) -> Self {
        let name = fresh(name);
        on_either!(kafka, create_topic(&name, 2)).unwrap();
        Self { kafka, name, is_v2, timeout_ms: 60_000, producer: (-1, -1), sequences: [0; 2] }
    }

    /// Starts as a new process would.
    pub fn start(&mut self) -> i16 {
        self.producer = (-1, -1);
        self.bump()
    }

    pub fn bump(&mut self) -> i16 {
        patiently(|| self.init_once(self.coordinator()))
    }

    pub fn init_once(&mut self, broker: i32) -> i16 {
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(self.id()))
            .with_transaction_timeout_ms(self.timeout_ms)
            .with_producer_id(self.producer.0.into())
            .with_producer_epoch(self.producer.1);
        let response = self.call(broker, &request, 4);
        self.adopt(response.error_code, response.producer_id, response.producer_epoch)
    }

    pub fn add_partitions(&self, partitions: &[i32]) -> Vec<i16> {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(self.id().0.into())
            .with_partitions(partitions.to_vec());
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id())
            .with_v3_and_below_producer_id(self.producer.0.into())
            .with_v3_and_below_producer_epoch(self.producer.1)
            .with_v3_and_below_topics(vec![topic]);
        let mut codes = Vec::new();
        patiently(|| {
            let mut topics =
                self.call(self.coordinator(), &request, 3).results_by_topic_v3_and_below;
            topics[0].results_by_partition.sort_by_key(|result| result.partition_index);
            codes = topics[0].results_by_partition.iter().map(|r| r.partition_error_code).collect();
            codes[0]
        });
        codes
    }

    /// Adds the partition if the protocol wants that, and writes. Gives the offset too.
    pub fn write(&mut self, partition: i32, value: &str) -> (i16, i64) {
        if !self.is_v2 {
            assert_eq!(self.add_partitions(&[partition]), [0]);
        }
        self.produce(partition, value, if self.is_v2 { 12 } else { 11 })
    }

    pub fn produce(&mut self, partition: i32, value: &str, version: i16) -> (i16, i64) {
        let sequence = self.sequences[partition as usize];
        let batch = stamped(self.producer.0, self.producer.1, sequence, &[value]);
        let batch = edited(&batch, at::ATTRIBUTES, &[0, 0x10]);
        let request = produce_request(&self.name, &[(partition, &batch)])
            .with_transactional_id(Some(self.id()));
        let mut outcome = (0, 0);
        patiently(|| {
            outcome = outcomes(&self.call(self.leader(partition), &request, version))[0];
            outcome.0
        });
        self.sequences[partition as usize] += i32::from(outcome.0 == 0);
        outcome
    }

    pub fn add_offsets(&self) -> i16 {
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id())
            .with_producer_id(self.producer.0.into())
            .with_producer_epoch(self.producer.1)
            .with_group_id(self.id().0.into());
        patiently(|| self.call(self.coordinator(), &request, 3).error_code)
    }

    /// A request to commit this offset for partition 0, with no member named.
    pub fn offset_request(&self, offset: i64) -> TxnOffsetCommitRequest {
        let partition = TxnOffsetCommitRequestPartition::default()
            .with_committed_offset(offset)
            .with_committed_leader_epoch(0)
            .with_committed_metadata(Some("note".into()));
        let topic = TxnOffsetCommitRequestTopic::default().with_name(self.id().0.into());
        TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id())
            .with_group_id(self.id().0.into())
            .with_producer_id(self.producer.0.into())
            .with_producer_epoch(self.producer.1)
            .with_topics(vec![topic.with_partitions(vec![partition])])
    }

    pub fn commit_offsets(&self, request: &TxnOffsetCommitRequest) -> i16 {
        let version = if self.is_v2 { 5 } else { 4 };
        patiently(|| self.call(self.find(0), request, version).topics[0].partitions[0].error_code)
    }

    /// Returns when the markers have been written.
    pub fn end(&mut self, commit: bool) -> i16 {
        let code = patiently(|| self.end_once(commit));
        self.is_open();
        code
    }

    pub fn end_once(&mut self, commit: bool) -> i16 {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id())
            .with_producer_id(self.producer.0.into())
            .with_producer_epoch(self.producer.1)
            .with_committed(commit);
        if !self.is_v2 {
            return self.call(self.coordinator(), &request, 4).error_code;
        }
        let response = self.call(self.coordinator(), &request, 5);
        self.adopt(response.error_code, response.producer_id, response.producer_epoch)
    }

    pub fn is_open(&self) -> bool {
        match self.kafka {
            Kafka::Embedded(kafka) => kafka.has_open_transaction(&self.name),
            Kafka::Real(kafka) => kafka.has_open_transaction(&self.name).unwrap(),
        }
    }

    /// Partition 0 for a `read_committed` consumer, as `offset=value` with spaces between.
    pub fn committed(&self) -> String {
        show(&on_either!(self.kafka, records(&self.name, 0)).unwrap())
    }

    pub fn uncommitted(&self) -> String {
        show(&on_either!(self.kafka, uncommitted_records(&self.name, 0)).unwrap())
    }

    pub fn committed_offset(&self) -> Option<CommittedOffset> {
        on_either!(self.kafka, committed_offset(&self.name, &self.name, 0)).unwrap()
    }

    pub fn leader(&self, partition: i32) -> i32 {
        on_either!(self.kafka, leader(&self.name, partition)).unwrap().unwrap()
    }

    pub fn coordinator(&self) -> i32 {
        self.find(1)
    }

    fn find(&self, key_type: i8) -> i32 {
        let request =
            FindCoordinatorRequest::default().with_key_type(key_type).with_key(self.id().0);
        let mut broker = -1;
        let code = patiently(|| {
            let response = self.call(self.kafka.broker_count(), &request, 3);
            broker = response.node_id.0;
            response.error_code
        });
        assert_eq!(code, 0);
        broker
    }

    fn adopt(&mut self, code: i16, id: ProducerId, epoch: i16) -> i16 {
        if code == 0 {
            (self.producer, self.sequences) = ((id.0, epoch), [0; 2]);
        }
        code
    }

    fn id(&self) -> TransactionalId {
        StrBytes::from(self.name.clone()).into()
    }

    fn call<R: Request>(&self, broker: i32, request: &R, version: i16) -> R::Response {
        self.kafka.connect(broker).call(request, version).unwrap()
    }
}

/// Asks again while a coordinator is loading, moving or finishing a transaction.
fn patiently(mut ask: impl FnMut() -> i16) -> i16 {
    let start = Instant::now();
    loop {
        match ask() {
            14 | 15 | 16 | 19 | 51 if start.elapsed() < PATIENCE => {}
            code => return code,
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn show(records: &[Record]) -> String {
    let shown =
        records.iter().zip(values(records)).map(|(r, value)| format!("{}={value}", r.offset()));
    shown.collect::<Vec<_>>().join(" ")
}
