//! Leaders that move, and brokers that stop, freeze or hang up.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use kuring_testkit::Fault;

use crate::staging::*;
use crate::support::*;

const SHORT_DELIVERY: [(&str, &str); 2] =
    [("delivery.timeout.ms", "1500"), ("request.timeout.ms", "1000")];

#[apply(over_both_drivers)]
fn a_stream_survives_moving_leaders_restarts_and_cut_connections(driver: Driver) {
    let rig = Rig::new(driver, 6);
    let quick_reconnects = ("reconnect.backoff.ms", "5");
    let (_producer, topic) = rig.start(&[("batch.size", "2000"), QUICK_RETRIES, quick_reconnects]);
    let mut random = fastrand::Rng::with_seed(7);
    let mut sent = Vec::new();
    for round in 0..30 {
        let first = round * 2000;
        sent.extend(send_around(&topic, 6, first..first + 2000));
        wait_until("the round is under way", || rig.cluster.stats().records() > first + 200);
        let broker = random.i32(1..=3);
        match round % 3 {
            0 => rig.cluster.move_leader(&rig.topic, random.i32(0..6), broker).unwrap(),
            1 => rig.cluster.drop_connections(),
            _ => {
                rig.cluster.stop_broker(broker).unwrap();
                rig.cluster.start_broker(broker).unwrap();
            }
        }
    }
    rig.assert_log_is_as(&all_written(sent));
}

#[apply(over_both_drivers)]
fn queued_and_unanswered_records_follow_a_dead_leaders_successor(driver: Driver) {
    let rig = Rig::new(driver, 1);
    // The only bootstrap address is the one that dies.
    let bootstrap = rig.cluster.bootstrap();
    let builder = driver.builder(bootstrap.split(',').next().unwrap(), &[ONE_RECORD_A_BATCH]);
    let (_producer, topic) = rig.start_from(builder);
    let mut reported = all_written([send_to(&topic, 0, 0)]);
    rig.cluster.hold_answers(1).unwrap();
    let sent = send_around(&topic, 1, 1..30);
    rig.wait_for_in_flight(1, 5);
    rig.cluster.stop_broker(1).unwrap();

    reported.extend(all_written(sent));
    rig.assert_log_is_as(&reported);
}

#[apply(over_both_drivers)]
fn a_new_leader_gets_one_batch_until_it_acknowledges(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[ONE_RECORD_A_BATCH, QUICK_RETRIES]);
    outcome(send_to(&topic, 0, 0)).unwrap();
    rig.cluster.move_leader(&rig.topic, 0, 2).unwrap();
    rig.inject(Fault::delay(10 * PATIENCE).broker(2));
    send_around(&topic, 1, 1..20);
    wait_until("the new leader has a batch", || rig.cluster.stats().records() > 1);
    thread::sleep(MOMENT);
    assert_eq!(rig.cluster.stats().records(), 2);

    rig.cluster.drop_connections();
    producer.flush(PATIENCE).unwrap();
    rig.assert_log(0..20);
}

#[apply(over_both_drivers)]
fn records_wait_out_a_restart_of_the_only_broker(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[]);
    let mut reported = all_written(send_around(&topic, 1, 0..100));
    rig.cluster.stop_broker(1).unwrap();
    let sent = send_around(&topic, 1, 100..200);
    wait_until("a flush names the outage", || {
        let error = producer.flush(MOMENT).unwrap_err().to_string();
        error.contains("broker 1") && error.contains("refused")
    });
    rig.cluster.start_broker(1).unwrap();

    reported.extend(all_written(sent));
    rig.assert_log_is_as(&reported);
}

#[apply(over_both_drivers)]
fn a_connection_closed_while_idle_costs_no_error(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[]);
    for number in 0..3 {
        outcome(send_to(&topic, 0, number)).unwrap();
        rig.cluster.drop_connections();
    }
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..3);
}

#[apply(over_both_drivers)]
fn an_unanswered_request_is_sent_again_after_request_timeout_ms(driver: Driver) {
    for fault in [Fault::never_answer(), Fault::write_then_never_answer()] {
        let rig = Rig::on_one_broker(driver, 1);
        let (_producer, topic) = rig.start(&[("request.timeout.ms", "300"), QUICK_RETRIES]);
        rig.inject(fault);
        let began = Instant::now();
        let reported = all_written(send_around(&topic, 1, 0..10));
        assert!(began.elapsed() >= Duration::from_millis(300));
        rig.assert_log_is_as(&reported);
    }
}

#[apply(over_both_drivers)]
fn a_frozen_broker_thaws_onto_stale_requests_and_nothing_is_duplicated(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (_producer, topic) = rig.start(&[("request.timeout.ms", "300")]);
    let mut reported = all_written([send_to(&topic, 0, 0)]);
    let connections = rig.cluster.stats().connections();
    rig.cluster.pause_broker(1).unwrap();
    // More than the sockets hold, so the connection is dropped in the middle of a send.
    let sent = send_around(&topic, 1, 1..100_000);
    wait_until("the producer reconnects", || rig.cluster.stats().connections() > connections);
    rig.cluster.resume_broker(1).unwrap();

    reported.extend(all_written(sent));
    rig.assert_log_is_as(&reported);
}

#[apply(over_both_drivers)]
fn records_leave_a_frozen_broker_that_loses_its_partition(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (_producer, topic) = rig.start(&[("request.timeout.ms", "300")]);
    rig.cluster.pause_broker(1).unwrap();
    let sent = send_around(&topic, 1, 0..100);
    rig.cluster.move_leader(&rig.topic, 0, 2).unwrap();
    rig.assert_log_is_as(&all_written(sent));
}

#[apply(over_both_drivers)]
fn a_delivery_timeout_gives_the_cause_and_the_true_fate(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let (_producer, topic) =
        rig.start(&[&SHORT_DELIVERY[..], &[("retry.backoff.max.ms", "10")]].concat());
    rig.cluster.stop_broker_leaderless(1).unwrap();
    rig.inject(Fault::write_then_error(REQUEST_TIMED_OUT).partition(1).times(usize::MAX));
    rig.inject(Fault::write_then_never_answer().partition(2).times(usize::MAX));
    // A record that went to the dead broker's old connection would be unknown.
    let asked = rig.cluster.stats().metadata_requests();
    wait_until("the producer knows", || {
        topic.try_send(Record::new("").partition(3)).unwrap_err();
        rig.cluster.stats().metadata_requests() > asked + 1
    });
    let began = Instant::now();
    let errors = [0, 1, 2].map(|n| send_to(&topic, n, n as u64)).map(|d| outcome(d).unwrap_err());
    assert!(began.elapsed() >= Duration::from_millis(1500));

    let expected = [
        (Fate::NotWritten, ["partition 0", "not written", "no leader"]),
        (Fate::Unknown, ["partition 1", "broker 2", "REQUEST_TIMED_OUT"]),
        (Fate::Unknown, ["partition 2", "broker 3", "answer"]),
    ];
    for (error, (fate, phrases)) in errors.iter().zip(expected) {
        assert_error(
            error,
            ErrorKind::TimedOut,
            &[&phrases[..], &["delivery.timeout.ms"]].concat(),
        );
        assert_eq!(error.fate(), Some(fate));
    }
    rig.assert_log([1, 2]);
}

#[apply(over_both_drivers)]
fn every_gap_that_a_long_freeze_leaves_was_reported(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (_producer, topic) = rig.start(&[&SHORT_DELIVERY[..], &[("batch.size", "1000")]].concat());
    let mut results: Vec<_> = send_around(&topic, 1, 0..100).into_iter().map(outcome).collect();
    rig.cluster.pause_broker(1).unwrap();
    results.extend(send_around(&topic, 1, 100..200).into_iter().map(outcome));
    let straddling = send_around(&topic, 1, 200..300);
    rig.cluster.resume_broker(1).unwrap();
    results.extend(straddling.into_iter().map(outcome));
    wait_until("records get through again", || {
        results.push(outcome(send_to(&topic, 0, results.len() as u64)));
        results.last().unwrap().is_ok()
    });

    let log: Vec<u64> = rig.read().iter().map(number_in).collect();
    assert!(log.is_sorted_by(|a, b| a < b), "{log:?}");
    let mut fates = BTreeSet::new();
    for (number, result) in (0..).zip(&results) {
        let offset = log.binary_search(&number).ok().map(|offset| offset as i64);
        match result {
            Ok(written) => assert_eq!(written.offset(), offset),
            Err(error) if error.fate() == Some(Fate::NotWritten) => assert_eq!(offset, None),
            Err(error) => assert_eq!(error.fate(), Some(Fate::Unknown)),
        }
        fates.insert(result.as_ref().err().map(|error| error.fate() == Some(Fate::Unknown)));
    }
    assert_eq!(fates.len(), 3, "some are written, some not written and some unknown");
}
