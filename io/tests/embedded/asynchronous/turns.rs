//! Sends that wait for room: their order, and what cancelling one does.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::{jammed, send_large};
use crate::staging::*;
use crate::support::*;

#[apply(over_both_drivers)]
fn a_timer_keeps_ticking_beside_sends_that_wait_for_a_dead_broker(driver: Driver) {
    on_one_thread(async {
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, topic) = rig.start(&[SMALL_SLAB]);
        rig.cluster.stop_broker(1).unwrap();
        let accepted = Arc::new(AtomicU64::new(0));
        let sending = tokio::spawn({
            let accepted = accepted.clone();
            async move {
                for number in 0..1000 {
                    topic.send_async(Record::new(&numbered(number, FILLER_LEN))).await.unwrap();
                    accepted.fetch_add(1, SeqCst);
                }
            }
        });
        let ticking = tokio::spawn(async {
            for _ in 0..50 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        });

        // A send that blocked the thread would have failed at max.block.ms before this returned.
        ticking.await.unwrap();
        assert!(!sending.is_finished() && (1..300).contains(&accepted.load(SeqCst)));
        assert_eq!(producer.metrics().waiting_sends, 1);
        rig.cluster.start_broker(1).unwrap();
        sending.await.unwrap();
        producer.close_async(PATIENCE).await.unwrap();
        rig.assert_log(0..1000);
    });
}

#[apply(over_both_drivers)]
fn waiters_are_served_in_turn_whichever_is_polled_first(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, filled) = jammed(&rig, &[("batch.size", "16384")]);
    let numbers = filled..filled + 20;
    let mut waiters: Vec<_> = numbers.map(|n| start_waiting(send_large(&topic, n))).collect();
    rig.cluster.release_answers(1).unwrap();
    producer.flush(PATIENCE).unwrap();

    // There is room now, but it is not for a newcomer.
    let newcomer = topic.try_send(Record::new("")).map(drop).map_err(|refused| refused.kind());
    assert_eq!(newcomer, Err(ErrorKind::Full));
    waiters.reverse();
    wait_until("all are served", || {
        waiters.retain_mut(|(task, send)| task.poll(send).map(Result::unwrap).is_pending());
        waiters.is_empty()
    });
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..filled + 20);
}

#[apply(over_both_drivers)]
fn a_cancelled_send_has_sent_nothing_and_passes_its_turn_on(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, filled) = jammed(&rig, &[]);
    let [first, (task, mut second), third] =
        [u64::MAX, filled, u64::MAX].map(|number| start_waiting(send_large(&topic, number)));
    rig.cluster.release_answers(1).unwrap();
    producer.flush(PATIENCE).unwrap();
    wait_until("the first is told of the room", || first.0.is_woken());
    assert!(task.poll(&mut second).is_pending());

    drop(first);
    assert!(task.is_woken(), "the turn was not passed on");
    task.finish(second).unwrap();
    drop(third);
    assert_eq!(producer.metrics().waiting_sends, 0);
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..=filled);
}

#[apply(over_both_drivers)]
fn a_send_cancelled_before_its_topic_is_known_has_sent_nothing(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    rig.cluster.pause_broker(1).unwrap();
    let producer = driver.build(rig.builder(&[]));
    let topic = producer.topic(&rig.topic).unwrap();
    let (tell, told) = std::sync::mpsc::channel();
    let record = Record::new("cancelled").on_delivery(move |_| tell.send(()).unwrap());
    drop(start_waiting(topic.send_async(record)));

    rig.cluster.resume_broker(1).unwrap();
    send_to(&topic, 0, 0);
    producer.close(PATIENCE).unwrap();
    assert!(told.recv().is_err());
    rig.assert_log(0..1);
}

#[apply(over_both_drivers)]
fn many_tasks_share_a_small_slab_while_some_give_up(driver: Driver) {
    const TASKS: u64 = 50;
    const EACH: u64 = 100;
    let rig = Rig::new(driver, 3);
    let (producer, topic) = rig.start(&[SMALL_SLAB]);
    let send_all = async |topic: Topic, task: u64| {
        let mut accepted = Vec::new();
        for number in task * EACH..(task + 1) * EACH {
            let value = numbered(number, 5 * FILLER_LEN);
            let patience = if number % 2 == 0 { PATIENCE } else { Duration::ZERO };
            match tokio::time::timeout(patience, topic.send_async(Record::new(&value))).await {
                Ok(sent) => accepted.push(sent.map(|_| number).unwrap()),
                Err(_) => assert!(patience.is_zero(), "a waiter was forgotten"),
            }
        }
        accepted
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let tasks: Vec<_> =
        (0..TASKS).map(|task| runtime.spawn(send_all(topic.clone(), task))).collect();
    let accepted = tasks.into_iter().flat_map(|task| runtime.block_on(task).unwrap());
    let accepted: Vec<u64> = accepted.collect();
    producer.close(PATIENCE).unwrap();

    let mut found: Vec<u64> = rig.read().iter().map(number_in).collect();
    found.sort_unstable();
    assert_eq!(found, accepted);
}
