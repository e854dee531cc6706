//! What a flush vouches for.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crate::staging::*;
use crate::support::*;

#[apply(over_both_drivers)]
fn each_handle_hears_of_a_failure_once(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (first, topic) = rig.start(&[]);
    let second = first.clone();
    rig.fail_records(&topic, 0..2);
    send_to(&topic, 0, 2);

    for handle in [&first, &second] {
        let error = handle.flush(PATIENCE).unwrap_err();
        assert_error(&error, ErrorKind::Undelivered, &["2 records", &rig.topic, "AUTHORIZATION"]);
        assert_eq!(undelivered(&error), (2, 0, 0));
        assert_eq!(error.broker_code(), Some(TOPIC_AUTHORIZATION_FAILED));
        handle.flush(PATIENCE).unwrap();
        handle.clone().flush(PATIENCE).unwrap();
    }
    rig.fail_records(&topic, 3..4);
    let error = first.close(PATIENCE).unwrap_err();
    assert_eq!(undelivered(&error), (1, 0, 0));
    assert_eq!(undelivered(&second.flush(PATIENCE).unwrap_err()), (1, 0, 0));
    rig.assert_log([2]);
}

#[apply(over_both_drivers)]
fn a_flush_that_times_out_counts_what_is_pending_and_gives_up_nothing(driver: Driver) {
    let rig = Rig::new(driver, 2);
    let (producer, topic) = rig.start(&[]);
    rig.fail_records(&topic, 0..1);
    rig.cluster.hold_answers(2).unwrap();
    let held: Vec<_> = (1..=500).map(|number| send_to(&topic, 1, number)).collect();
    rig.wait_for_in_flight(2, 1);

    for timeout in [MOMENT, Duration::ZERO] {
        let began = Instant::now();
        let error = producer.flush(timeout).unwrap_err();
        assert!(began.elapsed() >= timeout);
        assert_error(&error, ErrorKind::TimedOut, &["500 records", "partition 1", "broker 2"]);
        assert_eq!(undelivered(&error), (1, 0, 500));
    }
    rig.cluster.release_answers(2).unwrap();
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (1, 0, 0));
    all_written(held);
    rig.assert_log(1..=500);
}

#[apply(over_both_drivers)]
fn a_flush_ends_with_the_delivery_timeout_of_a_leaderless_partition(driver: Driver) {
    let rig = Rig::with_topic(driver, TopicConfig::new(2).replicas(1));
    rig.cluster.stop_broker(2).unwrap();
    let timeouts = [("delivery.timeout.ms", "600"), ("request.timeout.ms", "500")];
    let (producer, topic) = rig.start(&timeouts);
    send_to(&topic, 1, 0);

    let error = producer.flush(PATIENCE).unwrap_err();
    assert_error(&error, ErrorKind::Undelivered, &["partition 1", "no leader"]);
    assert_eq!(undelivered(&error), (1, 0, 0));
}

#[apply(over_both_drivers)]
fn a_flush_covers_its_threads_records_while_others_never_stop_sending(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER, SMALL_SLAB]);
    let is_over = AtomicBool::new(false);
    let flush_often = || {
        for number in 0..50 {
            let mut delivery = send_to(&topic, (number % 3) as i32, number);
            producer.flush(PATIENCE).unwrap();
            delivery.wait_timeout(Duration::ZERO).expect("flushed, so decided").unwrap();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                topic.send(Record::new("background")).unwrap();
            }
        });
        let flushers = [(); 2].map(|()| scope.spawn(flush_often)).map(|thread| thread.join());
        is_over.store(true, Relaxed);
        assert!(flushers.iter().all(Result::is_ok));
    });
}
