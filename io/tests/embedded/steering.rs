//! Records without a place of their own keep away from slow and dead brokers.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use kuring::{Producer, TopicView};
use kuring_testkit::Fault;

use crate::staging::{NOT_ENOUGH_REPLICAS, QUICK_RETRIES};
use crate::support::*;

const NO_LINGER: (&str, &str) = ("linger.ms", "0");
const NOT_ADAPTIVE: (&str, &str) = ("partitioner.adaptive.partitioning.enable", "false");

#[track_caller]
fn place(topic: &Topic, record: Record<'_>) -> i32 {
    outcome(topic.send(record).unwrap()).unwrap().partition()
}

fn wait_for_failure_of(producer: &Producer, broker: i32) {
    wait_until("the failure is known", || {
        producer.metrics().brokers.iter().any(|b| b.id == broker && b.connection_failures > 0)
    });
}

/// How many of 300 keyless batches go to broker 1, which answers none meanwhile.
fn share_of_a_slow_broker(settings: &[(&str, &str)]) -> usize {
    let rig = Rig::new(Driver::io_uring(), 3);
    let (producer, topic) = rig.start(&[&[NO_LINGER, ("batch.size", "0")], settings].concat());
    rig.cluster.hold_answers(1).unwrap();
    let send = |_| {
        let delivery = topic.send(Record::new("keyless")).unwrap();
        // The first turn of the sender writes the request, and the second has seen it go.
        (0..2).for_each(|_| drop(topic.ready(Duration::ZERO)));
        wait_until("the others have caught up", || {
            producer.metrics().brokers[1..].iter().all(|broker| broker.requests_in_flight == 0)
        });
        delivery
    };
    let sent: Vec<_> = (0..300).map(send).collect();
    rig.cluster.release_answers(1).unwrap();
    all_written(sent).iter().filter(|written| written.partition() == 0).count()
}

#[test]
fn a_slow_broker_gets_a_small_share_unless_adaptive_partitioning_is_off() {
    // These are 12 and 100 on average, and each bound is over six deviations from that.
    let (adaptive, uniform) =
        (share_of_a_slow_broker(&[]), share_of_a_slow_broker(&[NOT_ADAPTIVE]));
    assert!((1..45).contains(&adaptive) && (50..150).contains(&uniform), "{adaptive}, {uniform}");
}

/// The percentage of a steady keyless stream that goes to broker 1, whose trouble starts with it.
fn share_of_a_sick_broker(partitions: i32, is_silent: bool, settings: &[(&str, &str)]) -> usize {
    const RECORDS: usize = 1500;
    let rig = Rig::new(Driver::io_uring(), partitions);
    let (_producer, topic) = rig.start(&[&[QUICK_RETRIES], settings].concat());
    all_written(send_around(&topic, partitions as u64, 0..partitions as u64));
    if is_silent {
        rig.cluster.hold_answers(1).unwrap();
    } else {
        rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).broker(1).times(usize::MAX));
    }
    let send = |_| {
        thread::sleep(Duration::from_millis(1));
        topic.send(Record::new(&[0; 100])).unwrap()
    };
    let sent: Vec<_> = (0..RECORDS).map(send).collect();
    rig.cluster.clear_faults();
    rig.cluster.release_answers(1).unwrap();
    let sick = all_written(sent).iter().filter(|written| written.partition() % 3 == 0).count();
    wait_until("it is used again", || place(&topic, Record::new("keyless")) % 3 == 0);
    100 * sick / RECORDS
}

#[test]
fn a_steady_stream_keeps_away_from_a_partition_that_refuses_or_whose_broker_is_silent() {
    // The Java client sends it 13%, or a third if it does not adapt.
    for (partitions, is_silent) in [(3, false), (3, true), (300, true)] {
        let share = share_of_a_sick_broker(partitions, is_silent, &[]);
        println!("{partitions} partitions, silent: {is_silent}: {share}%");
        assert!(share < 13, "{share}% with {partitions} partitions; silent: {is_silent}");
    }
    let share = share_of_a_sick_broker(3, false, &[NOT_ADAPTIVE]);
    assert!((1..40).contains(&share), "{share}% without adapting");
}

#[test]
fn a_broker_gets_nothing_once_it_has_stalled_for_the_availability_timeout() {
    let rig = Rig::new(Driver::io_uring(), 3);
    let timeout = ("partitioner.availability.timeout.ms", "2000");
    let (_producer, topic) = rig.start(&[NO_LINGER, timeout]);
    rig.cluster.hold_answers(1).unwrap();
    let stalled = send_to(&topic, 0, 0);
    rig.wait_for_in_flight(1, 1);
    thread::sleep(Duration::from_millis(2000));
    (0..2).for_each(|_| drop(topic.ready(Duration::ZERO)));
    // By its queue alone it would get one in 27.
    let sent: Vec<_> = (0..400).map(|_| place(&topic, Record::new("keyless"))).collect();
    assert!(sent.contains(&1) && sent.contains(&2));

    rig.cluster.release_answers(1).unwrap();
    outcome(stalled).unwrap();
    wait_until("it is used again", || place(&topic, Record::new("keyless")) == 0);
}

#[test]
fn no_partitioner_that_has_a_choice_picks_a_leader_that_cannot_be_reached() {
    let keyed = [("partitioner", "round_robin"), ("partitioner", "random")];
    let cases = keyed.map(|setting| (setting, Some("key")));
    for (setting, key) in cases.into_iter().chain([(NO_LINGER, None), (NOT_ADAPTIVE, None)]) {
        let rig = Rig::new(Driver::io_uring(), 3);
        let (producer, topic) = rig.start(&[NO_LINGER, setting]);
        [2, 3].into_iter().for_each(|broker| rig.cluster.freeze_metadata(broker).unwrap());
        rig.cluster.stop_broker_leaderless(1).unwrap();
        let queued = send_to(&topic, 0, 0);
        wait_for_failure_of(&producer, 1);
        let next = || place(&topic, key.into_iter().fold(Record::new(""), Record::key));
        let placed: Vec<_> = (0..100).map(|_| next()).collect();
        assert!(placed.contains(&1) && placed.contains(&2), "{setting:?}");

        rig.cluster.start_broker(1).unwrap();
        outcome(queued).unwrap();
        wait_until("it is used again", || next() == 0);
    }
}

#[test]
fn a_thread_leaves_its_open_batch_when_that_batchs_broker_dies() {
    for (setting, stays_leader) in [(NO_LINGER, true), (("partitioner.ignore.keys", "true"), false)]
    {
        let rig = Rig::new(Driver::io_uring(), 2);
        rig.cluster.stop_broker_leaderless(2).unwrap();
        let (producer, topic) = rig.start(&[NO_LINGER, setting]);
        rig.cluster.hold_answers(1).unwrap();
        let mut queued = vec![topic.send(Record::new("in flight")).unwrap()];
        rig.wait_for_in_flight(1, 1);
        queued.push(topic.send(Record::new("in the open batch")).unwrap());
        rig.cluster.start_broker(2).unwrap();
        if stays_leader {
            [2, 3].into_iter().for_each(|broker| rig.cluster.freeze_metadata(broker).unwrap());
        }
        rig.cluster.stop_broker_leaderless(1).unwrap();
        outcome(send_to(&topic, 1, 0)).unwrap();
        if stays_leader {
            wait_for_failure_of(&producer, 1);
        } else {
            let leader = || producer.partitions_for(&rig.topic).unwrap()[0].leader;
            wait_until("the leader is gone", || leader().is_none());
        }

        assert!((0..10).all(|_| place(&topic, Record::new("keyless")) == 1));
        rig.cluster.start_broker(1).unwrap();
        assert!(all_written(queued).iter().all(|written| written.partition() == 0));
    }
}

#[test]
fn with_every_broker_down_keyless_records_still_share_a_batch() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 50);
    let (producer, topic) = rig.start(&[]);
    rig.cluster.stop_broker(1).unwrap();
    wait_for_failure_of(&producer, 1);
    (0..100).for_each(|_| drop(topic.send(Record::new("keyless")).unwrap()));
    rig.cluster.start_broker(1).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_eq!(rig.cluster.stats().batches(), 1);
}

#[test]
fn a_users_own_partitioner_sees_leaders_move_and_fail_and_queues_grow() {
    let rig = Rig::new(Driver::io_uring(), 2);
    let seen = Arc::new(Mutex::new(None));
    let its_seen = seen.clone();
    let spy = move |topic: &TopicView<'_>, _: Option<&[u8]>, _: Option<&[u8]>| {
        let view = (topic.leader(0), topic.is_available(0), topic.queued_batches(0));
        *its_seen.lock().unwrap() = Some(view);
        Some(1)
    };
    let builder = rig.builder(&[NO_LINGER, ("batch.size", "0")]).partitioner(spy);
    let (_producer, topic) = rig.start_from(builder);
    let wait_to_see = |view| {
        wait_until(&format!("it sees {view:?}"), || {
            place(&topic, Record::new("")) == 1 && *seen.lock().unwrap() == Some(view)
        });
    };
    wait_to_see((Some(1), true, 0));
    rig.cluster.move_leader(&rig.topic, 0, 3).unwrap();
    outcome(send_to(&topic, 0, 0)).unwrap();
    wait_to_see((Some(3), true, 0));

    [1, 2].into_iter().for_each(|broker| rig.cluster.freeze_metadata(broker).unwrap());
    rig.cluster.stop_broker_leaderless(3).unwrap();
    send_around(&topic, 1, 1..4);
    wait_to_see((Some(3), false, 3));
    [1, 2].into_iter().for_each(|broker| rig.cluster.thaw_metadata(broker).unwrap());
    wait_to_see((None, false, 3));
    rig.cluster.start_broker(3).unwrap();
    wait_to_see((Some(3), true, 0));
}

#[apply(over_both_drivers)]
fn try_send_to_healthy_brokers_keeps_succeeding_while_one_is_black_holed(driver: Driver) {
    let cluster = kuring_testkit::Cluster::builder().brokers(3).count_only(true).start().unwrap();
    let rig = Rig::on(cluster, driver, TopicConfig::new(6));
    // The frozen broker's connection times out and is tried again meanwhile.
    let accepted = flood_around_a_frozen_broker(&rig, &[("request.timeout.ms", "2000")], 3);
    assert_eq!(rig.cluster.stats().records(), accepted.len() as u64);
}
