//! What a turn waits for, and calls that wait for a turn.

use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use kuring::Producer;

use super::NO_LINGER;
use crate::support::*;

#[apply(over_both_drivers)]
fn a_call_from_inside_a_turn_is_refused_and_the_next_one_outside_works(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (shared, (tell, heard)) = (Arc::new(OnceLock::<Producer>::new()), mpsc::channel());
    let inside = Arc::downgrade(&shared);
    let builder = rig.builder(&[]).listener(move |_, _| {
        let flushed = inside.upgrade().unwrap().get().unwrap().flush(PATIENCE);
        tell.send((thread::current().id(), flushed)).unwrap();
    });
    let (producer, _turns) = builder.build_driven().unwrap();
    let producer = shared.get_or_init(|| producer);
    producer.send(&rig.topic, Record::new("").token(1)).unwrap();
    producer.flush(PATIENCE).unwrap();
    let (listener_thread, flushed) = heard.try_recv().unwrap();
    assert_eq!(listener_thread, thread::current().id());
    assert_error(&flushed.unwrap_err(), ErrorKind::WouldDeadlock, &["in a turn", "after the turn"]);
}

#[apply(over_both_drivers)]
fn another_threads_call_says_that_the_host_runs_no_turns(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, _topic, _turns) = rig.start_driven(&[]);
    let flushed = thread::scope(|scope| scope.spawn(|| producer.flush(Duration::ZERO)).join());
    assert_error(&flushed.unwrap().unwrap_err(), ErrorKind::TimedOut, &["Driver::turn"]);
}

#[apply(over_both_drivers)]
fn a_wait_turns_every_driver_of_its_thread_whichever_producer_it_is_for(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (_threaded, of_threaded) = rig.start(&[]);
    let (first, of_first, _turns) = rig.start_driven(&[]);
    outcome(send_to(&of_threaded, 0, 0)).unwrap();
    let (_second, of_second, _turns) = rig.start_driven(&[]);
    for (number, topic) in (1..).zip([&of_first, &of_second, &of_threaded]) {
        outcome(send_to(topic, 0, number)).unwrap();
    }
    first.close(PATIENCE).unwrap();
    outcome(send_to(&of_second, 0, 4)).unwrap();
    rig.assert_log(0..5);
}

#[apply(over_both_drivers)]
fn the_shortest_timeout_still_runs_a_turn(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (_producer, topic, _turns) = rig.start_driven(&[]);
    let mut delivery = send_to(&topic, 0, 0);
    wait_until("it is written", || delivery.wait_timeout(Duration::from_nanos(1)).is_some());
}

#[apply(over_both_drivers)]
fn a_turn_that_has_answered_a_call_does_not_go_on_to_sleep(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, _topic, mut turns) = rig.start_driven(&[]);
    wait_until("the driver is idle", || {
        turns.turn(Duration::ZERO) && turns.before_sleep() > PATIENCE
    });
    let (task, _cluster) = start_waiting(producer.cluster_async());
    let began = Instant::now();
    turns.turn(PATIENCE);
    assert!(task.is_woken() && began.elapsed() < PATIENCE);
}

#[apply(over_both_drivers)]
fn a_response_that_came_while_the_host_was_away_is_not_timed_out(driver: Driver) {
    const TIMEOUT: Duration = Duration::from_secs(1);
    let rig = Rig::on_one_broker(driver, 1);
    let timeouts = [("request.timeout.ms", "1000"), ("delivery.timeout.ms", "1000"), NO_LINGER];
    let (_producer, topic, mut turns) = rig.start_driven(&timeouts);
    rig.cluster.hold_answers(1).unwrap();
    let delivery = send_to(&topic, 0, 0);
    wait_until("it is sent", || turns.turn(Duration::ZERO) && rig.read().len() == 1);
    rig.cluster.release_answers(1).unwrap();
    thread::sleep(TIMEOUT + MOMENT);
    // New work must not have the deadline judged before the socket is read.
    send_to(&topic, 0, 1);
    outcome(delivery).unwrap();
}

#[apply(over_both_drivers)]
fn short_requests_that_a_full_socket_takes_in_parts_arrive_whole(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let many_in_flight =
        [("enable.idempotence", "false"), ("max.in.flight.requests.per.connection", "50")];
    let settings = [[NO_LINGER, ("send.buffer.bytes", "4096")], many_in_flight].concat();
    let (producer, topic, mut turns) = rig.start_driven(&settings);
    rig.cluster.pause_broker(1).unwrap();
    for number in 0..40 {
        topic.send(Record::new(&numbered(number, 50_000))).unwrap();
        turns.turn(Duration::from_millis(1));
    }
    rig.cluster.resume_broker(1).unwrap();
    producer.flush(PATIENCE).unwrap();
    rig.assert_log(0..40);
    assert_eq!(producer.metrics().topics[0].traffic.records_retried, 0);
}
