//! `send` may sleep and may wake the sender, but it does not use the heap.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, thread};

use kuring::{Producer, Record, Topic};

use crate::allocator::{HeapUse, heap_use_of};
use crate::rig::{BROKERS, PATIENCE, Rig, on_each_backend, wait_for};

const RECORDS: u64 = 1_000_000;
const VALUE: [u8; 50] = [b'v'; 50];

#[test]
fn a_million_sends_allocate_nothing() {
    on_each_backend(|rig| {
        let (producer, topic) = warmed_up(rig, 32 << 20);
        assert_eq!(heap_use_of(|| send_each(&topic)), HeapUse::default());
        assert_all_arrive(rig, &producer);
    });
}

#[test]
fn a_million_records_in_bursts_allocate_nothing() {
    on_each_backend(|rig| {
        let (producer, topic) = warmed_up(rig, 32 << 20);
        let keys: Vec<_> = (0..250u64).map(u64::to_be_bytes).collect();
        let send_bursts = || {
            for _ in 0..RECORDS / 500 {
                topic.send_all(keys.iter().map(|_| Record::new(&VALUE))).unwrap();
                let keyed = keys.iter().map(|key| Record::new(&VALUE).key(key).header("a", "b"));
                topic.send_all(keyed).unwrap();
            }
        };
        assert_eq!(heap_use_of(send_bursts), HeapUse::default());
        assert_all_arrive(rig, &producer);
    });
}

#[test]
fn claims_allocate_nothing() {
    on_each_backend(|rig| {
        let (producer, topic) = warmed_up(rig, 32 << 20);
        let claim_all = || {
            for _ in 0..2000 {
                let first = topic.try_claim(Record::new("").key("k"), 300).unwrap();
                let second = topic.try_claim(Record::new("").key("k").header("a", "b"), 300);
                first.commit(0).unwrap();
                drop(second.unwrap());
            }
        };
        assert_eq!(heap_use_of(claim_all), HeapUse::default());
        producer.close(PATIENCE).unwrap();
        assert_eq!(rig.cluster.stats().records(), 1 + 2000);
    });
}

#[test]
fn a_million_sends_that_wait_for_room_allocate_nothing() {
    on_each_backend(|rig| {
        let (producer, topic) = warmed_up(rig, 1 << 20);
        (1..=BROKERS).for_each(|broker| rig.cluster.pause_broker(broker).unwrap());
        let this_thread = fs::canonicalize("/proc/thread-self").unwrap();
        let is_sending = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                wait_for("a send to wait", || is_sending.load(SeqCst) && is_asleep(&this_thread));
                (1..=BROKERS).for_each(|broker| rig.cluster.resume_broker(broker).unwrap());
            });
            is_sending.store(true, SeqCst);
            assert_eq!(heap_use_of(|| send_each(&topic)), HeapUse::default());
        });
        assert_all_arrive(rig, &producer);
    });
}

/// The warm-up is one record that is waited for: a thread's first wait allocates its waker.
fn warmed_up(rig: &Rig, buffer_memory: usize) -> (Producer, Topic) {
    let builder = rig.builder().set("sender.idle", "park").set("buffer.memory", buffer_memory);
    let producer = builder.build().unwrap();
    let topic = rig.ready_topic(&producer);
    topic.send(Record::new(&VALUE)).unwrap().wait().unwrap();
    (producer, topic)
}

fn send_each(topic: &Topic) {
    for number in 0..RECORDS {
        let (record, key) = (Record::new(&VALUE), number.to_be_bytes());
        topic.send(if number % 2 == 0 { record } else { record.key(&key) }).unwrap();
    }
}

fn assert_all_arrive(rig: &Rig, producer: &Producer) {
    producer.close(PATIENCE).unwrap();
    assert_eq!(rig.cluster.stats().records(), 1 + RECORDS);
}

fn is_asleep(thread: &Path) -> bool {
    fs::read_to_string(thread.join("status")).unwrap().contains("State:\tS")
}
