//! A send that has begun to wait is not passed in its partition, and holds up no other.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use kuring::TopicView;
use kuring_testkit::Cluster;

use super::crowd::Crowd;
use super::{jammed, send_large};
use crate::staging::*;
use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Route {
    OneKey,
    ManyKeys,
    Keyless,
    Partition(i32),
}

async fn send(topic: &Topic, number: u64, route: Route) -> Result<Delivery, Error> {
    let (value, key) = (numbered(number, 100), number.to_be_bytes());
    let record = Record::new(&value);
    let record = match route {
        Route::OneKey => record.key("row"),
        Route::ManyKeys => record.key(&key),
        Route::Keyless => record,
        Route::Partition(partition) => record.partition(partition),
    };
    topic.send_async(record).await
}

#[track_caller]
fn assert_each_partition_is_in_order(rig: &Rig, records: u64) {
    let log = rig.read();
    assert_eq!(log.len() as u64, records);
    for partition in log.chunk_by(|a, b| a.partition() == b.partition()) {
        assert!(partition.is_sorted_by_key(number_in), "a partition is out of order");
    }
}

fn try_send_to(topic: &Topic, partition: i32, number: u64) -> Result<Delivery, ErrorKind> {
    let value = numbered(number, 100);
    topic.try_send(Record::new(&value).partition(partition)).map_err(|refused| refused.kind())
}

#[test]
fn sends_that_wait_for_room_keep_their_order_while_more_arrive_and_leaders_move() {
    use Route::*;
    for routes in [&[OneKey][..], &[ManyKeys], &[Keyless], &[Keyless, ManyKeys, Partition(1)]] {
        let rig = Rig::new(Driver::io_uring(), 3);
        let (producer, topic) = rig.start(&[SMALL_SLAB, QUICK_RETRIES]);
        let send = |number| send(&topic, number, routes[number as usize % routes.len()]);
        let mut crowd = Crowd::new();
        (1..=3).for_each(|broker| rig.cluster.hold_answers(broker).unwrap());
        (0..20_000).for_each(|number| crowd.start(send(number)));
        assert!(crowd.waiting > 15_000);

        (1..=3).for_each(|broker| rig.cluster.release_answers(broker).unwrap());
        for number in 20_000..40_000 {
            if number % 4000 == 0 {
                let leader = (number / 4000 % 3 + 1) as i32;
                (0..3).for_each(|p| rig.cluster.move_leader(&rig.topic, p, leader).unwrap());
            }
            assert!(crowd.waiting == 0 || crowd.poll_next(PATIENCE));
            crowd.start(send(number));
        }
        crowd.finish();
        producer.close(PATIENCE).unwrap();
        assert_each_partition_is_in_order(&rig, 40_000);
    }
}

#[test]
fn sends_that_wait_for_metadata_keep_their_order_under_any_partitioner() {
    let by_value = |_: &TopicView<'_>, _: Option<&[u8]>, value: Option<&[u8]>| {
        value.map(|value| i32::from(value[7] % 3))
    };
    for (route, is_custom) in
        [(Route::ManyKeys, false), (Route::Keyless, false), (Route::Keyless, true)]
    {
        let rig = Rig::on_one_broker(Driver::io_uring(), 3);
        rig.cluster.pause_broker(1).unwrap();
        let builder = rig.builder(&[SMALL_SLAB]);
        let producer =
            rig.driver.build(if is_custom { builder.partitioner(by_value) } else { builder });
        let topic = producer.topic(&rig.topic).unwrap();
        let value = numbered(5000, 100);
        let mut crowd = Crowd::new();
        (0..5000).for_each(|number| crowd.start(send(&topic, number, route)));
        rig.cluster.resume_broker(1).unwrap();
        topic.ready(PATIENCE).unwrap();

        assert_eq!(try_send_to(&topic, 0, 5000).unwrap_err(), ErrorKind::Full);
        crowd.start(producer.send_async(&rig.topic, Record::new(&value)));
        crowd.poll_backwards();
        crowd.finish();
        producer.close(PATIENCE).unwrap();
        assert_each_partition_is_in_order(&rig, 5001);
    }
}

#[test]
fn a_blocking_send_does_not_join_the_batch_of_an_earlier_waiter_ahead_of_its_turn() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic, filled) = jammed(&rig, &[LINGER_FOR_EVER]);
    let (first_task, first) = start_waiting(send_large(&topic, filled));
    let (task, second) = start_waiting(send(&topic, filled + 1, Route::Keyless));
    let (last_task, last) = start_waiting(send(&topic, filled + 2, Route::Keyless));
    rig.cluster.release_answers(1).unwrap();
    first_task.finish(first).unwrap();
    task.finish(second).unwrap();

    // The second has left a batch open, with room.
    thread::scope(|scope| {
        let blocking = scope.spawn(|| send_to(&topic, 0, filled + 3));
        wait_until("it waits", || producer.metrics().waiting_sends == 2 || blocking.is_finished());
        last_task.finish(last).unwrap();
    });
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..filled + 4);
}

#[test]
fn a_send_that_is_no_longer_polled_holds_others_only_until_its_deadline() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic, filled) = jammed(&rig, &[("max.block.ms", "500")]);
    let (task, forgotten) = start_waiting(send_large(&topic, u64::MAX));
    rig.cluster.release_answers(1).unwrap();
    wait_until("a later send is accepted", || try_send_to(&topic, 0, filled).is_ok());

    // There is room for it now, but it would be out of order.
    assert_error(&task.finish(forgotten).unwrap_err(), ErrorKind::Full, &["max.block.ms"]);
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..=filled);
}

#[test]
fn a_waiter_for_a_stuck_partition_holds_up_no_other_even_if_both_waited_for_metadata() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 2);
    let refusal = kuring_testkit::Fault::error(NOT_ENOUGH_REPLICAS).partition(0);
    rig.inject(refusal.times(usize::MAX));
    rig.cluster.pause_broker(1).unwrap();
    let producer = rig.driver.build(rig.builder(&[SMALL_SLAB, QUICK_RETRIES]));
    let topic = producer.topic(&rig.topic).unwrap();
    let mut crowd = Crowd::new();
    for number in 0..10_000 {
        crowd.start(send(&topic, number, Route::Partition(number as i32 / 5000)));
    }
    rig.cluster.resume_broker(1).unwrap();
    wait_until("the healthy partition has all its records", || {
        while crowd.poll_next(Duration::ZERO) {}
        rig.cluster.stats().records() == 5000
    });
    assert!(crowd.waiting > 2000 && crowd.errors.is_empty());

    rig.cluster.clear_faults();
    crowd.finish();
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..10_000);
}

#[test]
fn a_waiter_for_a_partition_that_is_being_added_holds_only_that_one() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[]);
    rig.cluster.pause_broker(1).unwrap();
    rig.cluster.add_partitions(&rig.topic, 1).unwrap();
    let (task, waiter) = start_waiting(send(&topic, 1, Route::Partition(1)));
    try_send_to(&topic, 0, 0).unwrap();
    rig.cluster.resume_broker(1).unwrap();
    wait_until("it is known", || producer.partitions_for(&rig.topic).unwrap().len() == 2);

    assert_eq!(try_send_to(&topic, 1, 2).unwrap_err(), ErrorKind::Full);
    task.finish(waiter).unwrap();
    try_send_to(&topic, 1, 2).unwrap();
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..3);
}

/// Each thread's next send would otherwise find the others still in line, and join them.
#[test]
fn threads_that_have_waited_do_not_go_on_taking_turns() {
    let cluster = Cluster::builder().brokers(1).count_only(true).start().unwrap();
    let rig = Rig::on(cluster, Driver::io_uring(), TopicConfig::new(1));
    rig.cluster.pause_broker(1).unwrap();
    let producer = rig.driver.build(rig.builder(&[]));
    let topic = producer.topic(&rig.topic).unwrap();
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = RaiseOnDrop(&is_over);
        for _ in 0..16 {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    topic.send(Record::new("")).unwrap();
                }
            });
        }
        wait_until("all of them wait", || producer.metrics().waiting_sends == 16);
        rig.cluster.resume_broker(1).unwrap();
        wait_until("none of them waits", || producer.metrics().waiting_sends == 0);
    });
}
