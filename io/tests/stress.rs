//! Many threads use every call at once on a small slab, while the brokers misbehave.
//!
//! `.ci/full` also runs this under the sanitizers. `KURING_STRESS_SECONDS` lengthens it.

mod support;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use kuring::{Backend, Producer};
use kuring_testkit::{Cluster as Kafka, Fault, KafkaVersion, RequestKind};
use support::*;

const PARTITIONS: i32 = 4;
/// However slow the machine, a run has this many faults.
const FAULTS_MIN: usize = 40;
const HURRIED: &[(&str, &str)] = &[
    ("buffer.memory", "262144"),
    ("linger.ms", "0"),
    ("retry.backoff.ms", "1"),
    ("reconnect.backoff.ms", "1"),
];

fn cluster() -> Kafka {
    Kafka::start(3).unwrap()
}

/// A case runs for a fixed time, and would do less if all shared the CPUs. So those of one driver
/// take turns.
fn take_turn(driver: Driver) -> MutexGuard<'static, ()> {
    static TURNS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
    let turn = &TURNS[usize::from(driver.backend == Backend::Poll)];
    turn.lock().unwrap_or_else(PoisonError::into_inner)
}

#[apply(over_both_drivers)]
fn records_that_go_straight_from_the_slab(driver: Driver) {
    stress(driver, &[], Duration::ZERO);
}

#[apply(over_both_drivers)]
fn records_that_are_compressed_on_threads(driver: Driver) {
    stress(driver, &[("compression.type", "snappy"), ("compression.threads", "2")], Duration::ZERO);
}

#[apply(over_both_drivers)]
fn records_over_several_connections(driver: Driver) {
    stress(driver, &[("connections.per.broker", "2")], Duration::ZERO);
}

/// With room to spare and a linger, the sender opens batches too.
#[apply(over_both_drivers)]
fn records_that_linger(driver: Driver) {
    stress(driver, &[("linger.ms", "1"), ("buffer.memory", "4194304")], Duration::from_micros(100));
}

fn stress(driver: Driver, settings: &[(&str, &str)], rest: Duration) {
    let _turn = take_turn(driver);
    let (rig, settings) = (&Rig::new(driver, PARTITIONS), &[HURRIED, settings].concat());
    let load = Load { rig, settings, rest, lane_len: 100_000 * seconds() };
    let audit = load.run(|producer| {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| meddle(rig, producer, &is_over));
            let _ending = RaiseOnDrop(&is_over);
            make_trouble(rig, &[RequestKind::Produce]);
        });
        // The close races with the sends.
        if let Err(error) = producer.close(PATIENCE) {
            assert_error(&error, ErrorKind::Undelivered, &[]);
        }
    });
    let fates = audit();
    println!("{fates:?}");
    assert!(fates.written > 0 && fates.unknown == 0);
}

#[apply(over_both_drivers)]
fn transactions_under_each_protocol(driver: Driver) {
    let _turn = take_turn(driver);
    for version in [KafkaVersion::V3_9, KafkaVersion::V4] {
        let cluster = Kafka::builder().brokers(3).version(version).start().unwrap();
        let (rig, is_over) =
            (&Rig::on(cluster, driver, TopicConfig::new(PARTITIONS)), false.into());
        let rounds = thread::scope(|scope| {
            let rounds = scope.spawn(|| Rounds::run(rig, HURRIED, Duration::ZERO, &is_over));
            let ending = RaiseOnDrop(&is_over);
            wait_until("a record is written", || rig.cluster.stats().records() > 0);
            make_trouble(rig, &[RequestKind::Produce, RequestKind::EndTxn]);
            drop(ending);
            rounds.join().unwrap()
        });
        let [committed, abandoned, failed] = rounds.audit(rig);
        println!("{committed} committed, {abandoned} abandoned");
        assert!(committed > 0 && failed == 0);
    }
}

/// Makes every call that is not a send.
fn meddle(rig: &Rig, producer: &Producer, is_over: &AtomicBool) {
    let mut random = fastrand::Rng::with_seed(1);
    while !is_over.load(Relaxed) {
        let handle = producer.clone();
        match random.u8(..30) {
            0 => drop(handle.purge(PATIENCE).unwrap()),
            1..5 => drop(handle.flush(Duration::from_millis(random.u64(..5)))),
            5..10 => drop(handle.mark().wait_timeout(Duration::from_millis(1))),
            10..15 => drop(handle.partitions_for(&rig.topic).unwrap()),
            15..20 => drop(handle.topic(&format!("brief-{}", random.u8(..20))).unwrap()),
            _ => drop((handle.status(), handle.metrics())),
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Only faults that retries overcome.
fn make_trouble(rig: &Rig, targets: &[RequestKind]) {
    let (mut random, began, cluster) = (fastrand::Rng::with_seed(2), Instant::now(), &rig.cluster);
    let mut faults = 0;
    while faults < FAULTS_MIN || began.elapsed().as_secs() < seconds() {
        let (partition, broker) = (random.i32(0..PARTITIONS), random.i32(1..=3));
        let target = *random.choice(targets).unwrap();
        match random.u8(..5) {
            0 => cluster.drop_connections(),
            1 => cluster.move_leader(&rig.topic, partition, broker).unwrap(),
            2 => cluster.inject(Fault::write_then_disconnect().on(target)).unwrap(),
            3 => cluster.inject(Fault::error(7).on(target)).unwrap(),
            _ => cluster.inject(Fault::delay(Duration::from_millis(20)).on(target)).unwrap(),
        }
        faults += 1;
        thread::sleep(Duration::from_millis(random.u64(..50)));
    }
    cluster.clear_faults();
}

fn seconds() -> u64 {
    number_from_environment("KURING_STRESS_SECONDS").unwrap_or(1)
}
