//! Ten million records through the death of a leader. It needs `scripts/kafka.sh up 3`, and kills
//! brokers, so it has a test program to itself.

mod support;
#[path = "transactions/failover.rs"]
mod transactions;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use support::real::{Kafka, cluster};
use support::*;

const THREADS: u64 = 4;
const EACH: u64 = 2_500_000;
const RECORDS: u64 = THREADS * EACH;
const PARTITIONS: i32 = 12;
const VALUE_LEN: usize = 32;
const KILL_AFTER: u64 = RECORDS / 4;
/// No thread sends its last tenth until the leader is dead, however late that comes.
const SENT_BEFORE_KILL_MAX: u64 = EACH / 10 * 9;

static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[apply(over_both_drivers)]
fn every_record_is_read_once_in_order_at_its_reported_offset(driver: Driver) {
    let _alone = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    assert_eq!(cluster().broker_count(), 3, "start the cluster with `scripts/kafka.sh up 3`");
    let config = TopicConfig::new(PARTITIONS).replicas(3).set("min.insync.replicas", 2);
    let rig = Rig::with_topic(driver, config);
    let leader = |partition| rig.cluster.leader(&rig.topic, partition).unwrap().unwrap();

    let (ledger, in_first) = (Arc::new(Ledger::new(THREADS, EACH)), Arc::new(AtomicU64::new(0)));
    let took_late = Arc::new([const { AtomicBool::new(false) }; PARTITIONS as usize]);
    let (listening, counting, marking) = (ledger.clone(), in_first.clone(), took_late.clone());
    let (producer, topic) = rig.start_from(rig.builder(&[]).listener(move |number, outcome| {
        listening.enter(number, outcome.result());
        counting.fetch_add(outcome.result().is_ok_and(|at| at.partition() == 0).into(), Relaxed);
        if let (Ok(at), true) = (outcome.result(), number % EACH >= SENT_BEFORE_KILL_MAX) {
            marking[at.partition() as usize].store(true, Relaxed);
        }
    }));
    let began = Instant::now();
    let is_killed = AtomicBool::new(false);
    let (victim, led, written_at_kill, pause) = thread::scope(|scope| {
        let (topic, is_killed) = (&topic, &is_killed);
        let spawn = |thread| scope.spawn(move || send_share(topic, thread, is_killed));
        let senders: Vec<_> = (0..THREADS).map(spawn).collect();
        wait_until("a tenth is written", || ledger.written() >= RECORDS / 10);
        let broker = leader(0);
        let led: Vec<i32> = (0..PARTITIONS).filter(|index| leader(*index) == broker).collect();
        wait_until("it is time for the kill", || ledger.written() >= KILL_AFTER);
        let victim = Killed::new(&rig.cluster, broker);
        is_killed.store(true, Relaxed);
        let written_at_kill = ledger.written();
        let is_sending = || senders.iter().any(|sender| !sender.is_finished());
        (victim, led, written_at_kill, longest_pause(&in_first, is_sending))
    });
    producer.close(2 * PATIENCE).unwrap();
    let sending = began.elapsed();

    assert_eq!(ledger.written(), RECORDS, "outcomes heard");
    assert!(!led.is_empty() && led.iter().all(|index| leader(*index) != victim.broker));
    rig.cluster.wait_until_settled(&rig.topic).unwrap();
    assert_eq!(ledger.audit(&rig, &[EACH; THREADS as usize]).written, RECORDS);
    for partition in &led {
        assert!(took_late[*partition as usize].load(Relaxed), "{partition} idle after the kill");
    }
    println!(
        "{}: {RECORDS} records from {THREADS} threads written in {sending:.1?}; broker {}, leader \
         of {led:?}, was killed with {written_at_kill} written and {} to come; partition 0 paused \
         for {pause:.1?}; {RECORDS} read back in {:.1?}, each once, in order and at its \
         reported offset",
        driver.backend,
        victim.broker,
        RECORDS - written_at_kill,
        began.elapsed() - sending,
    );
    drop(victim);
    rig.cluster.wait_until_settled(&rig.topic).unwrap();
}

/// Two threads choose partitions by key, one by number, and one leaves it to the producer.
fn send_share(topic: &Topic, thread: u64, is_killed: &AtomicBool) {
    for number in thread * EACH..(thread + 1) * EACH {
        if number % EACH == SENT_BEFORE_KILL_MAX {
            wait_until("the leader is killed", || is_killed.load(Relaxed));
        }
        let value = numbered(number, VALUE_LEN);
        let record = Record::new(&value).token(number);
        let record = match thread {
            0 => record,
            1 => record.partition((number % PARTITIONS as u64) as i32),
            _ => record.key(&value[6..8]),
        };
        topic.send(record).unwrap();
    }
}

/// The longest that `count` stands still while `goes_on`.
fn longest_pause(count: &AtomicU64, goes_on: impl Fn() -> bool) -> Duration {
    let (mut seen, mut since, mut longest) = (0, Instant::now(), Duration::ZERO);
    while goes_on() {
        thread::sleep(Duration::from_millis(10));
        longest = longest.max(since.elapsed());
        if count.load(Relaxed) != seen {
            (seen, since) = (count.load(Relaxed), Instant::now());
        }
    }
    longest
}

/// A broker that got SIGKILL. It is started again however the test ends.
struct Killed<'a> {
    cluster: &'a Kafka,
    broker: i32,
}

impl<'a> Killed<'a> {
    fn new(cluster: &'a Kafka, broker: i32) -> Self {
        cluster.stop_broker(broker).unwrap();
        Self { cluster, broker }
    }
}

impl Drop for Killed<'_> {
    fn drop(&mut self) {
        let started = self.cluster.start_broker(self.broker);
        assert!(started.is_ok() || thread::panicking(), "{started:?}");
    }
}
