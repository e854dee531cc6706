//! A future wakes the task that polled it last, and a close needs no task at all.

use std::pin::Pin;
use std::time::Duration;

use super::{jammed, send_large};
use crate::support::*;

type Call<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>>;

/// Longer than any test waits, so that no deadline does the waking.
const FOR_EVER: Duration = Duration::MAX;
const BLOCK_FOR_EVER: (&str, &str) = ("max.block.ms", "3600000");

fn call<'a, T>(future: impl Future<Output = Result<T, Error>> + Send + 'a) -> Call<'a> {
    Box::pin(async { future.await.map(drop) })
}

fn assert_woken_after_a_move<const N: usize>(calls: [Call<'_>; N], unblock: impl FnOnce()) {
    let moved = calls.map(|call| start_waiting(start_waiting(call).1));
    unblock();
    for (task, call) in moved {
        task.finish(call).unwrap();
    }
}

#[apply(over_both_drivers)]
fn a_future_that_waits_for_the_cluster_may_move_between_tasks(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    rig.cluster.pause_broker(1).unwrap();
    let producer = driver.build(rig.builder(&[BLOCK_FOR_EVER]));
    let topic = producer.topic(&rig.topic).unwrap();
    let calls = [
        call(topic.ready_async(FOR_EVER)),
        call(producer.cluster_async()),
        call(producer.partitions_for_async(&rig.topic)),
        call(send_large(&topic, 0)),
    ];
    assert_woken_after_a_move(calls, || rig.cluster.resume_broker(1).unwrap());
}

#[apply(over_both_drivers)]
fn a_future_that_waits_for_answers_may_move_between_tasks(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, filled) = jammed(&rig, &[BLOCK_FOR_EVER]);
    let calls = [call(send_large(&topic, filled)), call(producer.flush_async(FOR_EVER))];
    assert_woken_after_a_move(calls, || rig.cluster.release_answers(1).unwrap());

    producer.flush(PATIENCE).unwrap();
    rig.cluster.hold_answers(1).unwrap();
    let delivery = send_to(&topic, 0, filled + 1);
    let calls = [call(delivery), call(producer.mark()), call(producer.close_async(FOR_EVER))];
    assert_woken_after_a_move(calls, || rig.cluster.release_answers(1).unwrap());
    rig.assert_log(0..filled + 2);
}

#[apply(over_both_drivers)]
fn a_cancelled_close_still_closes(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, filled) = jammed(&rig, &[BLOCK_FOR_EVER, LINGER_FOR_EVER]);
    let (task, waiting) = start_waiting(send_large(&topic, u64::MAX));
    drop(start_waiting(producer.close_async(FOR_EVER)));

    assert_error(&task.finish(waiting).unwrap_err(), ErrorKind::Closed, &["closed"]);
    assert_eq!(topic.send(Record::new("")).unwrap_err().kind(), ErrorKind::Closed);
    rig.cluster.release_answers(1).unwrap();
    wait_until("all is written", || rig.cluster.stats().records() == filled);
    pollster::block_on(producer.close_async(PATIENCE)).unwrap();
    rig.assert_log(0..filled);
}

#[apply(over_both_drivers)]
fn a_cancelled_close_keeps_its_deadline_and_leaves_its_failures_to_the_next(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[("request.timeout.ms", "3600000")]);
    rig.cluster.hold_answers(1).unwrap();
    let delivery = send_to(&topic, 0, 0);
    rig.wait_for_in_flight(1, 1);
    drop(start_waiting(producer.close_async(6 * MOMENT)));

    assert_error(&outcome(delivery).unwrap_err(), ErrorKind::Closed, &["closed"]);
    assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (0, 1, 0));
}
