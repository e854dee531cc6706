//! Putting a producer into the states that tests start from.

use std::net::SocketAddr;
use std::ops::Range;
use std::time::Duration;

use kuring_testkit::{Cluster, Fault};
use socket2::{Domain, Socket, Type};

use crate::support::*;

pub(crate) const NOT_LEADER_OR_FOLLOWER: i16 = 6;
pub(crate) const REQUEST_TIMED_OUT: i16 = 7;
pub(crate) const MESSAGE_TOO_LARGE: i16 = 10;
pub(crate) const COORDINATOR_LOAD_IN_PROGRESS: i16 = 14;
pub(crate) const NOT_ENOUGH_REPLICAS: i16 = 19;
pub(crate) const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
pub(crate) const CLUSTER_AUTHORIZATION_FAILED: i16 = 31;
pub(crate) const OUT_OF_ORDER_SEQUENCE_NUMBER: i16 = 45;

/// A record of 100 bytes fills a batch.
pub(crate) const ONE_RECORD_A_BATCH: (&str, &str) = ("batch.size", "200");
pub(crate) const QUICK_RETRIES: (&str, &str) = ("retry.backoff.ms", "5");
pub(crate) const SMALL_SLAB: (&str, &str) = ("buffer.memory", "262144");
/// The length of the records that [`fill`] sends.
pub(crate) const FILLER_LEN: usize = 1000;

impl Rig {
    pub(crate) fn on_one_broker(driver: Driver, partitions: i32) -> Self {
        Self::on(Cluster::start(1).unwrap(), driver, TopicConfig::new(partitions))
    }

    pub(crate) fn inject(&self, fault: Fault) {
        self.cluster.inject(fault).unwrap();
    }

    #[track_caller]
    pub(crate) fn wait_for_in_flight(&self, broker: i32, count: usize) {
        wait_until("the requests are in flight", || {
            self.cluster.in_flight(broker).unwrap() >= count
        });
    }

    /// Sends records to partition 0 that fail for good, and waits until they have.
    pub(crate) fn fail_records(&self, topic: &Topic, numbers: Range<u64>) {
        for number in numbers {
            self.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
            outcome(send_to(topic, 0, number)).unwrap_err();
        }
    }
}

/// Sends records numbered from `first` until one is refused as `Full`, and returns the others.
pub(crate) fn fill(topic: &Topic, partition: i32, first: u64) -> Vec<Delivery> {
    let accepted = |number| {
        let value = numbered(number, FILLER_LEN);
        let sent = topic.try_send(Record::new(&value).partition(partition));
        sent.map_err(|refused| assert_eq!(refused.kind(), ErrorKind::Full, "{refused}")).ok()
    };
    let mut sent = Vec::new();
    for _ in 0..3 {
        sent.extend((first + sent.len() as u64..first + 100_000).map_while(accepted));
        // This waits for a turn of the sender, which may give back the unused ends of batches.
        let _ = topic.ready(Duration::ZERO);
    }
    assert!(sent.len() < 100_000, "the slab never filled");
    sent
}

/// A loopback port that refuses connections, and that nobody else can take meanwhile.
pub(crate) struct DeadPort(Socket);

impl DeadPort {
    pub(crate) fn new() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
        Self(socket)
    }

    pub(crate) fn address(&self) -> String {
        self.0.local_addr().unwrap().as_socket().unwrap().to_string()
    }
}
