//! What happens when `buffer.memory` runs short.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use kuring_testkit::{Cluster, Fault};

use crate::staging::*;
use crate::support::*;

/// How many of `fill`'s records would fit in the small slab if nothing else took room.
const SLAB_RECORDS: usize = 262_144 / FILLER_LEN;

#[apply(over_both_drivers)]
fn a_full_slab_hands_the_record_back(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[SMALL_SLAB, ("max.request.size", "16384")]);
    rig.cluster.hold_answers(1).unwrap();
    let filled = fill(&topic, 0, 0).len();
    assert!((SLAB_RECORDS * 2 / 3..SLAB_RECORDS).contains(&filled), "a lone broker got {filled}");

    let value = numbered(filled as u64, 10_000);
    let record = Record::new(&value).key("key").header("a", "1").timestamp(7);
    let refused = topic.try_send(record).unwrap_err();
    assert_error(refused.error(), ErrorKind::Full, &["buffer.memory"]);
    rig.cluster.release_answers(1).unwrap();
    producer.flush(PATIENCE).unwrap();
    outcome(topic.try_send(refused.into_record()).unwrap()).unwrap();

    rig.assert_log(0..=filled as u64);
    let last = rig.read().pop().unwrap();
    assert_eq!((last.key(), last.headers().len(), last.timestamp()), (Some(&b"key"[..]), 1, 7));
}

#[apply(over_both_drivers)]
fn a_send_waits_for_max_block_ms_and_then_says_what_holds_the_slab(driver: Driver) {
    for (block, phrases) in [(200, &["max.block.ms", "broker 1"][..]), (0, &["buffer.memory"])] {
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, topic) = rig.start(&[SMALL_SLAB, ("max.block.ms", &block.to_string())]);
        rig.cluster.hold_answers(1).unwrap();
        let filled = fill(&topic, 0, 0).len() as u64;
        let began = Instant::now();
        let error = topic.send(Record::new(&[0; 100_000])).unwrap_err();

        assert!(began.elapsed() >= Duration::from_millis(block));
        assert_error(&error, ErrorKind::Full, phrases);
        assert_eq!(error.fate(), Some(Fate::NotWritten));
        rig.cluster.release_answers(1).unwrap();
        producer.close(PATIENCE).unwrap();
        rig.assert_log(0..filled);
    }
}

#[apply(over_both_drivers)]
fn batches_that_are_being_retried_count_against_the_slab(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[SMALL_SLAB, ("retry.backoff.max.ms", "1")]);
    rig.inject(Fault::error(REQUEST_TIMED_OUT).times(usize::MAX));
    let mut accepted = 0;
    wait_until("there have been many retries", || {
        accepted += fill(&topic, 0, accepted).len() as u64;
        rig.cluster.stats().produce_requests() > 50
    });
    assert!(accepted < SLAB_RECORDS as u64);
    rig.cluster.clear_faults();
    producer.flush(PATIENCE).unwrap();
    rig.assert_log(0..accepted);
}

#[apply(over_both_drivers)]
fn nothing_lingers_while_a_send_has_no_room(driver: Driver) {
    // The slab has fewer pages than the topic has partitions, so open batches alone fill it.
    let rig = Rig::new(driver, 300);
    let (producer, topic) = rig.start(&[SMALL_SLAB, LINGER_FOR_EVER]);
    let sent = send_around(&topic, 300, 0..3000);
    producer.flush(PATIENCE).unwrap();
    rig.assert_log_is_as(&all_written(sent));
}

#[apply(over_both_drivers)]
fn a_large_record_is_not_starved_by_streams_of_small_ones(driver: Driver) {
    let cluster = Cluster::builder().brokers(3).count_only(true).start().unwrap();
    let rig = Rig::on(cluster, driver, TopicConfig::new(6));
    let (producer, topic) = rig.start(&[("buffer.memory", "1048576")]);
    rig.inject(Fault::delay(Duration::from_millis(5)).times(usize::MAX));
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    topic.send(Record::new(&[0; 500])).unwrap();
                }
            });
        }
        wait_until("the streams flow", || rig.cluster.stats().records() > 5000);
        // The first fits in the lane that is kept for large records, and the others do not.
        let send = |len| topic.send(Record::new(&vec![0; len]).partition(0)).and_then(outcome);
        let large = [200_000, 500_000, 900_000].map(send);
        is_over.store(true, Relaxed);
        large.into_iter().for_each(|result| drop(result.unwrap()));
    });
    producer.close(PATIENCE).unwrap();
}

#[apply(over_both_drivers)]
fn a_stuck_broker_leaves_room_for_the_others_and_keyless_records_move_away(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let (producer, topic) = rig.start(&[("buffer.memory", "8388608")]);
    rig.cluster.pause_broker(1).unwrap();
    let mut sent = fill(&topic, 0, 0);
    let stuck = sent.len();

    // Each of these is more than the whole slab.
    for partition in [Some(1), None] {
        for _ in 0..10_000 {
            let value = numbered(sent.len() as u64, FILLER_LEN);
            let record = partition.into_iter().fold(Record::new(&value), Record::partition);
            sent.push(topic.send(record).unwrap());
        }
    }
    let largest = topic.send(Record::new(&numbered(sent.len() as u64, 1_000_000)).partition(2));
    sent.push(largest.unwrap());
    let flowing = all_written(sent.split_off(stuck));
    assert!(flowing.iter().all(|written| written.partition() != 0));

    rig.cluster.resume_broker(1).unwrap();
    producer.flush(PATIENCE).unwrap();
    rig.assert_log_is_as(&[all_written(sent), flowing].concat());
}

#[test]
fn a_healthy_topic_can_keep_a_megabyte_in_flight_beside_one_that_refuses_everything() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 4);
    let (producer, healthy) = rig.start(&[]);
    rig.cluster.create_topic("sick", 1).unwrap();
    rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).topic("sick").times(usize::MAX));
    let sick = producer.topic("sick").unwrap();
    sick.ready(PATIENCE).unwrap();
    let stuck = fill(&sick, 0, 0);
    assert!(stuck.len() > 25_000, "a lone partition got {}", stuck.len());
    outcome(send_to(&healthy, 0, 0)).unwrap();

    let value = [0; FILLER_LEN];
    let try_send = |n| healthy.try_send(Record::new(&value).partition(n % 4)).unwrap();
    for _ in 0..10 {
        all_written((0..1000).map(try_send).collect::<Vec<_>>());
    }
    rig.cluster.clear_faults();
    all_written(stuck);
}

#[test]
fn topics_that_refuse_everything_leave_room_for_a_healthy_one_on_the_same_broker() {
    const SLAB_LEN: usize = 8 << 20;
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let slab = ("buffer.memory", &*SLAB_LEN.to_string());
    let (producer, healthy) = rig.start(&[slab, ("max.block.ms", "10000"), QUICK_RETRIES]);
    // A request meets only one fault, so a single one must cover all the sick topics in it.
    rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).partition(1).times(usize::MAX));
    let (mut stuck, mut waiters) = (Vec::new(), Vec::new());
    for number in 0..12 {
        let name = format!("sick-{number}");
        rig.cluster.create_topic(&name, 2).unwrap();
        let sick = producer.topic(&name).unwrap();
        outcome(send_to(&sick, 0, 0)).unwrap();
        // Partition 1 takes all that it can before the producer hears of the first refusal.
        rig.cluster.hold_answers(1).unwrap();
        stuck.extend(fill(&sick, 1, 1));
        rig.cluster.release_answers(1).unwrap();
        let large = async move { sick.send_async(Record::new(&[0; 900_000]).partition(1)).await };
        waiters.push(start_waiting(large));
        assert!(stuck.len() * FILLER_LEN > SLAB_LEN * 2 / 3, "the first had the slab to itself");

        // After one sick topic, and after them all, more than the free part of the slab passes.
        if number % 11 == 0 {
            let value = [0; FILLER_LEN];
            let sent: Vec<_> =
                (0..2000).map(|_| healthy.send(Record::new(&value)).unwrap()).collect();
            all_written(sent);
        }
    }
    drop(waiters);
    rig.cluster.clear_faults();
    all_written(stuck);
}

#[test]
fn large_records_for_a_stuck_broker_leave_room_for_small_ones_to_another() {
    let rig = Rig::new(Driver::io_uring(), 2);
    let (producer, topic) = rig.start(&[
        ("buffer.memory", "8388608"),
        ("batch.size", "16384"),
        ("max.block.ms", "10000"),
    ]);
    rig.cluster.hold_answers(1).unwrap();
    // Seven leave the broker just within its share. The eighth then takes every page that is left
    // below the reserve for large records, and the first few of the reserve.
    let try_send = |len| topic.try_send(Record::new(&vec![0; len]).partition(0)).unwrap();
    let stuck: Vec<_> = [910_000; 7].into_iter().chain([1_000_000]).map(try_send).collect();

    let sent: Vec<_> = (0..100).map(|number| send_to(&topic, 1, number)).collect();
    all_written(sent);
    rig.cluster.release_answers(1).unwrap();
    all_written(stuck);
    producer.close(PATIENCE).unwrap();
}

#[apply(over_both_drivers)]
fn keyless_records_avoid_a_leaderless_partition(driver: Driver) {
    let rig = Rig::new(driver, 2);
    rig.cluster.stop_broker_leaderless(1).unwrap();
    let (_producer, topic) = rig.start(&[("linger.ms", "0")]);
    let partition_of_next = || outcome(topic.send(Record::new("")).unwrap()).unwrap().partition();
    assert!((0..50).all(|_| partition_of_next() == 1));

    // Nothing is queued for the partition, so only the sender's own asking can find its leader.
    rig.cluster.start_broker(1).unwrap();
    wait_until("the partition is used again", || partition_of_next() == 0);
}

#[apply(over_both_drivers)]
fn an_unpolled_queue_pushes_back_and_loses_nothing(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, mut outcomes) = rig.start_polled(&[SMALL_SLAB, ("max.block.ms", "100")]);
    let (mut accepted, mut heard) = (0, Vec::new());
    let try_send = |n| topic.try_send(Record::new(&numbered(n, FILLER_LEN)).token(n)).is_ok();
    for _ in 0..3 {
        let before = accepted;
        // Once all is written and there is still no room, only the queue is in the way.
        while try_send(accepted) || (producer.flush(PATIENCE).is_ok() && try_send(accepted)) {
            accepted += 1;
            assert!(accepted - before < SLAB_RECORDS as u64, "the queue never pushed back");
        }
        let error = topic.send(Record::new(&[0; FILLER_LEN])).unwrap_err();
        assert_error(&error, ErrorKind::Full, &["not been polled"]);
        assert!(accepted > before);
        outcomes.poll(usize::MAX, |token, outcome| {
            heard.push((token, outcome.result().unwrap().offset()));
        });
    }
    assert!(heard.into_iter().eq((0..accepted).map(|token| (token, Some(token as i64)))));
}

#[apply(over_both_drivers)]
fn a_dropped_queue_holds_nothing_up(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, outcomes) = rig.start_polled(&[SMALL_SLAB]);
    let send = |n| drop(topic.send(Record::new(&numbered(n, FILLER_LEN)).token(n)).unwrap());
    (0..100).for_each(send);
    producer.flush(PATIENCE).unwrap();
    drop(outcomes);
    (100..2000).for_each(send);
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..2000);
}

#[apply(over_both_drivers)]
fn ten_thousand_partitions_have_open_batches_in_the_default_slab(driver: Driver) {
    const PARTITIONS: u64 = 10_000;
    let rig = Rig::new(driver, PARTITIONS as i32);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let try_send = |number: u64| {
        let value = numbered(number, 100);
        topic.try_send(Record::new(&value).partition((number % PARTITIONS) as i32)).unwrap()
    };
    let mut sent: Vec<_> = (0..5 * PARTITIONS).map(try_send).collect();
    assert_eq!(rig.cluster.stats().produce_requests(), 0);
    sent.extend(send_around(&topic, PARTITIONS, 5 * PARTITIONS..40 * PARTITIONS));
    producer.flush(PATIENCE).unwrap();
    rig.assert_log_is_as(&all_written(sent));
}

#[test]
fn a_partition_that_no_longer_exists_is_not_said_to_lack_a_leader() {
    for (partitions, phrase) in [(None, "topic no longer exists"), (Some(1), "now has 1")] {
        let cluster = Cluster::builder().brokers(1).auto_create(false).start().unwrap();
        let rig = Rig::on(cluster, Driver::io_uring(), TopicConfig::new(2));
        let (producer, topic) = rig.start(&[LINGER_FOR_EVER, QUICK_RETRIES]);
        send_to(&topic, 1, 0);
        rig.cluster.delete_topic(&rig.topic).unwrap();
        partitions.into_iter().for_each(|n| rig.cluster.create_topic(&rig.topic, n).unwrap());
        let says_so = |text: String| {
            assert!(!text.contains("no leader"), "{text}");
            text.contains(phrase)
        };
        wait_until("a flush says so", || says_so(producer.flush(MOMENT).unwrap_err().to_string()));
        wait_until("the status says so", || says_so(format!("{:?}", producer.status())));
        producer.purge(PATIENCE).unwrap();
    }
}
