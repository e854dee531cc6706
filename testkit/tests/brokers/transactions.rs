//! The embedded cluster's coordinators.

use crate::support::transaction_rules;
use crate::support::transactor::{Kafka, Transactor};
use kuring_testkit::{Cluster, Fault, KafkaVersion, RequestKind};

fn kafka(version: KafkaVersion) -> Kafka {
    Kafka::Embedded(Cluster::builder().brokers(3).version(version).start().unwrap())
}

/// Runs `test` with a producer that has written in a transaction, under both protocols.
fn with_open_transaction(test: impl Fn(&Cluster, Transactor<'_>)) {
    for is_v2 in [false, true] {
        let kafka = kafka(KafkaVersion::V4);
        let Kafka::Embedded(cluster) = &kafka else { unreachable!() };
        let mut t = Transactor::new(&kafka, "t", is_v2);
        assert_eq!((t.start(), t.write(0, "a")), (0, (0, 0)));
        test(cluster, t);
    }
}

#[test]
fn answers_as_kafka_does() {
    for (version, protocol) in [(KafkaVersion::V3_9, 1), (KafkaVersion::V4, 2)] {
        let kafka = kafka(version);
        assert_eq!(kafka.transaction_version(), protocol);
        transaction_rules::check(&kafka, &transaction_rules::ALL);
        transaction_rules::check(&kafka, &[("exhaustion", transaction_rules::exhaustion)]);
    }
}

#[test]
fn held_markers_keep_a_decided_transaction_unfinished() {
    with_open_transaction(|cluster, mut t| {
        cluster.hold_markers();
        let before = t.clone();
        assert_eq!(t.end_once(true), 0);
        assert_eq!([true, false].map(|commit| before.clone().end_once(commit)), [51, 48]);
        assert_eq!((t.init_once(1), t.committed().as_str()), (51, ""));
        cluster.release_markers();
        assert_eq!((t.committed().as_str(), cluster.stats().commits()), ("0=a", 1));
    });
}

#[test]
fn a_transaction_follows_its_coordinator() {
    with_open_transaction(|cluster, mut t| {
        cluster.move_transaction_coordinator(2).unwrap();
        assert_eq!((t.coordinator(), t.clone().init_once(1)), (2, 16));
        cluster.stop_broker(2).unwrap();
        assert_eq!((t.coordinator(), cluster.transaction_coordinator()), (1, 1));
        assert!(cluster.move_group_coordinator(2).unwrap_err().to_string().contains("stopped"));
        assert_eq!((t.end(true), t.committed().as_str()), (0, "0=a"));
    });
}

#[test]
fn a_fault_strikes_before_or_after_the_change() {
    with_open_transaction(|cluster, mut t| {
        cluster.inject(Fault::error(15).on(RequestKind::EndTxn)).unwrap();
        cluster.inject(Fault::write_then_error(16).on(RequestKind::EndTxn)).unwrap();
        assert_eq!((t.end_once(true), t.is_open()), (15, true));
        assert_eq!((t.end_once(true), t.committed().as_str()), (16, "0=a"));
        assert_eq!(t.end_once(true), 0);
    });
}

#[test]
fn a_test_can_time_out_a_transaction_and_expire_its_id() {
    with_open_transaction(|cluster, t| {
        assert!(cluster.expire_transactional_id(&t.name).is_err());
        cluster.time_out_transaction(&t.name).unwrap();
        assert!(cluster.time_out_transaction(&t.name).is_err());
        assert_eq!((t.add_offsets(), cluster.stats().aborts()), (90, 1));
        cluster.expire_transactional_id(&t.name).unwrap();
        assert_eq!(t.add_offsets(), 49);
    });
}

#[test]
fn only_kafka_4_has_a_transaction_version_to_set() {
    for (version, allowed) in [(KafkaVersion::V3_9, false), (KafkaVersion::V4, true)] {
        let cluster = Cluster::builder().version(version).start().unwrap();
        assert!(cluster.set_transaction_version(3).is_err());
        assert_eq!(cluster.set_transaction_version(1).is_ok(), allowed);
        assert_eq!(Kafka::Embedded(cluster).transaction_version(), 1);
    }
}
