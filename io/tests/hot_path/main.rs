//! After `ready()`, with a spinning sender, `try_send` with a token and the polling of outcomes
//! never wait for a lock, allocate, free or enter the kernel.
//!
//! Every case runs them on a thread that has done nothing else, so each also shows a thread's
//! first record.
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![allow(unsafe_code)]

mod allocator;
mod controls;
mod driven;
mod guard;
mod in_file;
mod intercepted_send;
mod plain_send;
mod pump;
mod refusals;
mod rig;
mod sender;
mod shards;
mod tracer;
mod typed_send;

use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Waker};

use kuring::{ErrorKind, Header, Record, Topic};
use kuring_testkit::{Fault, RequestKind};

use crate::pump::Pump;
use crate::rig::{BROKERS, PARTITIONS, PATIENCE, TOPIC, on_each_backend, wait_for};

static BYTES: [u8; 2 << 20] = [b'x'; 2 << 20];
static PIECES: [&[u8]; 3] = [b"head", b"", b"body"];
static HEADERS: [Header<'_>; 6] = [Header::null("flag"); 6];

/// Every way to build and route a record, in turn.
fn any_record(number: u64) -> Record<'static> {
    let (record, key) = (Record::new(&BYTES[..100]), &BYTES[..number as usize % 31]);
    match number % 7 {
        0 => record,
        1 => record.key(key),
        2 => record.header("a", "1").header("b", "2").header("c", "3").header("d", "4"),
        3 => record.key(key).headers(&HEADERS),
        4 => record.partition(number as i32 / 7 % PARTITIONS).timestamp(1_700_000_000_000),
        5 => Record::from_pieces(&PIECES).key(key),
        _ => Record::tombstone().key(key),
    }
}

#[test]
fn a_steady_stream() {
    on_each_backend(|rig| {
        let (_producer, topic, outcomes) = rig.start(rig.builder());
        let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Full);
        // Enough to use every page of the slab several times.
        wait_for("30,000 records", || {
            pump.offer(3000);
            pump.drain().0 >= 30_000
        });
        assert_eq!(pump.drain(), (rig.cluster.stats().records(), 0));
        pump.assert_clean();
    });
}

/// Sends then guess where their batches are. The second round finds each guess stale.
#[test]
fn a_stream_over_a_thousand_busy_partitions() {
    on_each_backend(|rig| {
        rig.cluster.create_topic("wide", 1000).unwrap();
        let (producer, _, outcomes) = rig.start(rig.builder().set("buffer.memory", 32 << 20));
        let topic = producer.topic("wide").unwrap();
        topic.ready(PATIENCE).unwrap();
        let record = |number| Record::new("tick").partition(number as i32 % 1000);
        let pump = Pump::start(&topic, outcomes, record, ErrorKind::Full);
        for round in 1..=2 {
            (1..=BROKERS).for_each(|broker| rig.cluster.pause_broker(broker).unwrap());
            (0..5).for_each(|_| pump.offer(1000));
            (1..=BROKERS).for_each(|broker| rig.cluster.resume_broker(broker).unwrap());
            assert_eq!(pump.drain(), (round * 5000, 0));
        }
        assert_eq!(rig.cluster.stats().records(), 10_000);
        pump.assert_clean();
    });
}

#[test]
fn the_first_record_of_each_partition() {
    on_each_backend(|rig| {
        let (_producer, topic, outcomes) = rig.start(rig.builder());
        let record = |number| Record::new("first").partition(number as i32);
        let pump = Pump::start(&topic, outcomes, record, ErrorKind::Full);
        pump.offer(PARTITIONS as u64);
        assert_eq!(pump.drain(), (PARTITIONS as u64, 0));
        pump.assert_clean();
    });
}

#[test]
fn the_first_record_of_a_later_thread() {
    on_each_backend(|rig| {
        let (producer, topic, _outcomes) = rig.start(rig.builder());
        for _ in 0..3 {
            let pump = Pump::start(&topic, None, any_record, ErrorKind::Full);
            pump.offer(1);
            pump.assert_clean();
        }
        producer.flush(PATIENCE).unwrap();
        assert_eq!(rig.cluster.stats().records(), 3);
    });
}

#[test]
fn a_record_larger_than_a_batch() {
    on_each_backend(|rig| {
        let (_producer, topic, outcomes) = rig.start(rig.builder());
        let pump =
            Pump::start(&topic, outcomes, |_| Record::new(&BYTES[..300_000]), ErrorKind::Full);
        pump.offer(1);
        assert_eq!(pump.drain(), (1, 0));
        pump.assert_clean();
    });
}

#[test]
fn values_that_are_written_in_place_or_withdrawn() {
    on_each_backend(|rig| {
        let (_producer, topic, outcomes) = rig.start(rig.builder());
        let record = |number| {
            Record::in_place(100, move |value: &mut [u8]| {
                value[0] = number as u8;
                number % 3 != 0
            })
        };
        let pump = Pump::start(&topic, outcomes, record, ErrorKind::Withdrawn);
        for _ in 0..20 {
            pump.offer(6);
            pump.drain();
        }
        assert_eq!((pump.drain(), rig.cluster.stats().records()), ((80, 0), 80));
        pump.assert_clean();
    });
}

#[test]
fn each_built_in_partitioner() {
    on_each_backend(|rig| {
        for name in ["round_robin", "random", "consistent_random", "murmur2", "fnv1a"] {
            let (_producer, topic, outcomes) = rig.start(rig.builder().set("partitioner", name));
            let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Full);
            pump.offer(50);
            assert_eq!(pump.drain().1, 0);
            pump.assert_clean();
        }
    });
}

#[test]
fn a_leader_change() {
    on_each_backend(|rig| {
        let (_producer, topic, outcomes) = rig.start(rig.builder());
        let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Full);
        for leader in 1..=BROKERS {
            pump.offer(300);
            (0..PARTITIONS).for_each(|p| rig.cluster.move_leader(TOPIC, p, leader).unwrap());
            pump.offer(300);
            pump.drain();
        }
        assert!(rig.cluster.stats().refused_batches() > 0, "no batch met a former leader");
        rig.cluster.stop_broker(BROKERS).unwrap();
        pump.offer(300);
        assert_eq!(pump.drain(), (rig.cluster.stats().records(), 0));
        pump.assert_clean();
    });
}

#[test]
fn a_slab_that_is_full_because_the_brokers_are_stuck() {
    on_each_backend(|rig| {
        let (_producer, topic, outcomes) = rig.start(rig.builder());
        let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Full);
        (1..=BROKERS).for_each(|broker| rig.cluster.pause_broker(broker).unwrap());
        pump.fill();
        pump.offer(10_000);
        (1..=BROKERS).for_each(|broker| rig.cluster.resume_broker(broker).unwrap());
        assert_recovers(pump);
    });
}

#[test]
fn a_slab_that_is_full_because_nobody_polls() {
    on_each_backend(|rig| {
        let (producer, topic, outcomes) = rig.start(rig.builder());
        let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Full);
        pump.board.is_polling.store(false, SeqCst);
        pump.fill();
        producer.flush(PATIENCE).unwrap();
        pump.offer(10_000);
        assert_recovers(pump);
    });
}

#[test]
fn a_dead_cluster() {
    on_each_backend(|rig| {
        let builder =
            rig.builder().set("request.timeout.ms", 1000).set("delivery.timeout.ms", 1000);
        let (_producer, topic, outcomes) = rig.start(builder);
        let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Full);
        (1..=BROKERS).for_each(|broker| rig.cluster.stop_broker(broker).unwrap());
        pump.fill();
        let (written, failed) = pump.drain();
        assert!(written == 0 && failed > 0, "{written} written and {failed} failed");
        // By now the sender knows that nobody is there, and the slab has room again.
        pump.offer(100);
        assert!(pump.drain().1 > failed);
        pump.assert_clean();
    });
}

#[test]
fn deliveries_that_are_dropped_after_their_outcomes() {
    const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
    on_each_backend(|rig| {
        let (_producer, topic, outcomes) = rig.start(rig.builder().set("batch.size", 1000));
        let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Full);
        pump.board.is_holding.store(true, SeqCst);
        pump.offer(300);
        pump.drain();
        rig.cluster.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED).times(usize::MAX)).unwrap();
        pump.offer(30);
        let (written, failed) = pump.drain();
        assert!(written > 0 && failed > 0, "{written} written and {failed} failed");
        pump.assert_clean();
    });
}

#[test]
fn refusing_a_bad_record() {
    on_each_backend(|rig| {
        let (_producer, topic, _outcomes) = rig.start(rig.builder());
        assert_refuses(&topic, |_| Record::new(&BYTES), ErrorKind::RecordTooLarge);
        assert_refuses(&topic, |_| Record::new("").timestamp(-1), ErrorKind::InvalidRecord);
        assert_refuses(&topic, |_| Record::new("").partition(-1), ErrorKind::UnknownPartition);
        let beyond = |_| Record::new("").partition(PARTITIONS);
        assert_refuses(&topic, beyond, ErrorKind::UnknownPartition);
    });
}

#[test]
fn refusing_a_record_larger_than_the_slab() {
    on_each_backend(|rig| {
        let (_producer, topic, _outcomes) =
            rig.start(rig.builder().set("max.request.size", 4 << 20));
        assert_refuses(&topic, |_| Record::new(&BYTES), ErrorKind::RecordTooLarge);
    });
}

#[test]
fn refusing_a_token_that_nothing_would_hear() {
    on_each_backend(|rig| {
        let producer = rig.builder().build().unwrap();
        assert_refuses(&rig.ready_topic(&producer), any_record, ErrorKind::InvalidRecord);
    });
}

#[test]
fn refusing_a_key_that_the_settings_do_not_place() {
    on_each_backend(|rig| {
        let (_producer, topic, _outcomes) =
            rig.start(rig.builder().set("message.timeout.ms", 60_000));
        assert_refuses(&topic, |_| Record::new("").key("key"), ErrorKind::Config);
    });
}

#[test]
fn refusing_to_pass_a_send_that_waits() {
    on_each_backend(|rig| {
        let (_producer, topic, _outcomes) = rig.start(rig.builder());
        (1..=BROKERS).for_each(|broker| rig.cluster.pause_broker(broker).unwrap());
        let large = || Record::new(&BYTES[..200_000]).partition(0);
        while topic.try_send(large()).is_ok() {}
        let mut waiter = std::pin::pin!(topic.send_async(large()));
        assert!(waiter.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        (1..=BROKERS).for_each(|broker| rig.cluster.resume_broker(broker).unwrap());
        assert_refuses(&topic, |_| Record::new("").partition(0), ErrorKind::Full);
    });
}

#[test]
fn refusing_a_topic_that_is_not_ready() {
    on_each_backend(|rig| {
        let (producer, _topic, _outcomes) = rig.start(rig.builder());
        let missing = producer.topic("missing").unwrap();
        wait_for("the cluster to answer", || {
            missing.try_send(Record::new("")).unwrap_err().error().broker_code().is_some()
        });
        assert_refuses(&missing, any_record, ErrorKind::NotReady);

        rig.cluster
            .inject(Fault::never_answer().on(RequestKind::Metadata).times(usize::MAX))
            .unwrap();
        assert_refuses(&producer.topic("unanswered").unwrap(), any_record, ErrorKind::NotReady);
    });
}

#[test]
fn records_that_wait_for_their_topic_and_then_land() {
    on_each_backend(|rig| {
        let (producer, _topic, outcomes) = rig.start(rig.builder().set("metadata.wait", false));
        let pump =
            Pump::start(&producer.topic("late").unwrap(), outcomes, any_record, ErrorKind::Full);
        pump.fill();
        rig.cluster.create_topic("late", PARTITIONS).unwrap();
        let (written, failed) = pump.drain();
        assert!(written > 1000);
        assert_eq!((written, failed), (rig.cluster.stats().records(), 0));
        pump.assert_clean();
    });
}

#[test]
fn refusing_and_polling_after_close() {
    on_each_backend(|rig| {
        let (producer, topic, outcomes) = rig.start(rig.builder());
        let pump = Pump::start(&topic, outcomes, any_record, ErrorKind::Closed);
        pump.board.is_polling.store(false, SeqCst);
        pump.offer(12);
        producer.close(PATIENCE).unwrap();
        pump.offer(100);
        assert_eq!(pump.drain(), (12, 0));
        pump.assert_clean();
    });
}

fn assert_refuses(topic: &Topic, record: fn(u64) -> Record<'static>, kind: ErrorKind) {
    let pump = Pump::start(topic, None, record, kind);
    pump.offer(100);
    assert_eq!(pump.board.refused.load(SeqCst), 100, "{kind:?}");
    pump.assert_clean();
}

fn assert_recovers(pump: Pump) {
    let (written, _) = pump.drain();
    wait_for("room for another record", || {
        pump.offer(100);
        pump.drain().0 > written
    });
    assert_eq!(pump.drain().1, 0);
    pump.assert_clean();
}
