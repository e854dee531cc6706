//! Sends that are known to be asleep, waiting for room or for a topic.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::Task;
use crate::staging::*;
use crate::support::*;

/// Sends from a new thread, and returns once that thread sleeps in the send.
fn blocked_send(topic: &Topic, number: u64, len: usize) -> JoinHandle<Result<Delivery, Error>> {
    let (topic, value) = (topic.clone(), numbered(number, len));
    let (tell, told) = mpsc::channel();
    let thread = thread::spawn(move || {
        tell.send(Task::current()).unwrap();
        topic.send(Record::new(&value).partition(0))
    });
    let task = told.recv().unwrap();
    // One look might catch it at a lock on its way there.
    let mut looks_asleep = 0;
    wait_until("the send blocks", || {
        assert!(!thread.is_finished(), "the send did not block");
        looks_asleep = if task.is_asleep() { looks_asleep + 1 } else { 0 };
        looks_asleep == 10
    });
    thread
}

#[apply(over_both_drivers)]
fn sends_that_wait_for_room_are_served_in_turn(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    // Each record needs a batch of its own, so none can join the batch of one that was served.
    let (producer, topic) = rig.start(&[SMALL_SLAB, ONE_RECORD_A_BATCH]);
    rig.cluster.hold_answers(1).unwrap();
    let filled = fill(&topic, 0, 0).len() as u64;
    let lens = [150_000, FILLER_LEN, 100_000, FILLER_LEN, FILLER_LEN, 200_000];
    let waiters: Vec<_> =
        (filled..).zip(lens).map(|(n, len)| blocked_send(&topic, n, len)).collect();
    rig.cluster.release_answers(1).unwrap();

    all_written(waiters.into_iter().map(|waiter| waiter.join().unwrap().unwrap()));
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..filled + lens.len() as u64);
}

#[apply(over_both_drivers)]
fn a_send_that_waits_for_a_stuck_broker_holds_up_no_other(driver: Driver) {
    let rig = Rig::new(driver, 2);
    // A send that was held up would reach max.block.ms before request.timeout.ms, which is 30 s.
    let (producer, topic) = rig.start(&[SMALL_SLAB, ("max.block.ms", "20000")]);
    rig.cluster.hold_answers(1).unwrap();
    let filled = fill(&topic, 0, 0).len() as u64;
    let waiter = blocked_send(&topic, filled, 100_000);
    // These are twice the slab, so they too have to wait for room, and to be served.
    let sent: Vec<_> =
        (filled + 1..filled + 5000).map(|number| send_to(&topic, 1, number)).collect();
    all_written(sent);
    assert!(!waiter.is_finished());

    rig.cluster.release_answers(1).unwrap();
    waiter.join().unwrap().unwrap();
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..filled + 5000);
}

#[apply(over_both_drivers)]
fn polling_the_queue_wakes_a_send(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, mut outcomes) = rig.start_polled(&[SMALL_SLAB]);
    topic.send(Record::new(&numbered(0, 150_000)).token(0)).unwrap();
    producer.flush(PATIENCE).unwrap();
    let waiter = blocked_send(&topic, 1, 150_000);
    assert_eq!(outcomes.poll(1, |_, _| {}), 1);
    outcome(waiter.join().unwrap().unwrap()).unwrap();
}

#[apply(over_both_drivers)]
fn close_wakes_waiting_sends_before_it_has_flushed(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[SMALL_SLAB]);
    rig.cluster.pause_broker(1).unwrap();
    let filled = fill(&topic, 0, 0).len() as u64;
    let unknown = producer.topic("unknown").unwrap();
    let waiters = [&topic, &topic, &unknown].map(|topic| blocked_send(topic, 0, 100_000));
    let closer = thread::spawn(move || producer.close(Duration::MAX));

    for waiter in waiters {
        let error = waiter.join().unwrap().unwrap_err();
        assert_error(&error, ErrorKind::Closed, &["closed"]);
        assert_eq!(error.fate(), Some(Fate::NotWritten));
    }
    rig.cluster.resume_broker(1).unwrap();
    closer.join().unwrap().unwrap();
    rig.assert_log(0..filled);
}
