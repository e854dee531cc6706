//! Requests that fail, and answers that are lost.

use std::time::{Duration, Instant};

use kuring_testkit::{Fault, RequestKind};

use crate::staging::*;
use crate::support::*;

#[apply(over_both_drivers)]
fn retries_keep_order_with_idempotence_or_with_one_request_in_flight(driver: Driver) {
    let one_plain =
        [("enable.idempotence", "false"), ("max.in.flight.requests.per.connection", "1")];
    for settings in [&[][..], &one_plain] {
        let rig = Rig::new(driver, 1);
        let (_producer, topic) =
            rig.start(&[settings, &[ONE_RECORD_A_BATCH, QUICK_RETRIES]].concat());
        let mut reported = all_written([send_to(&topic, 0, 0)]);
        let faults = [
            Fault::error(NOT_LEADER_OR_FOLLOWER),
            Fault::error(NOT_ENOUGH_REPLICAS).times(7),
            Fault::disconnect().times(2),
        ];
        for (first, fault) in (1..).step_by(20).zip(faults) {
            rig.inject(fault);
            reported.extend(all_written(send_around(&topic, 1, first..first + 20)));
            assert_eq!(rig.cluster.pending_faults(), 0);
        }
        rig.assert_log_is_as(&reported);
    }
}

#[apply(over_both_drivers)]
fn the_pause_between_retries_doubles(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (_producer, topic) = rig.start(&[("retry.backoff.ms", "50")]);
    rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).times(3));
    let began = Instant::now();
    outcome(send_to(&topic, 0, 0)).unwrap();

    let least_with_jitter = Duration::from_millis(50 + 100 + 200) * 4 / 5;
    assert!(began.elapsed() >= least_with_jitter, "{:?}", began.elapsed());
    assert_eq!(rig.cluster.stats().produce_requests(), 4);
}

#[apply(over_both_drivers)]
fn a_lost_answer_duplicates_nothing_and_the_report_is_still_true(driver: Driver) {
    for timestamps in ["CreateTime", "LogAppendTime"] {
        for fault in [Fault::write_then_disconnect(), Fault::write_then_error(REQUEST_TIMED_OUT)] {
            let config = TopicConfig::new(1).set("message.timestamp.type", timestamps);
            let rig = Rig::with_topic(driver, config);
            let (producer, topic) = rig.start(&[LINGER_FOR_EVER, QUICK_RETRIES]);
            let mut sent = Vec::new();
            // A broker answers a duplicate with the batch's largest timestamp, on either topic.
            for (first, times) in [(0, [1000, 3000, 2000]), (3, [6000, 5000, 4000])] {
                rig.inject(fault.clone());
                for (number, time) in (first..).zip(times) {
                    sent.push(
                        topic.send(Record::new(&numbered(number, 8)).timestamp(time)).unwrap(),
                    );
                }
                producer.flush(PATIENCE).unwrap();
            }
            assert_eq!(rig.cluster.stats().duplicates(), 2);
            rig.assert_log_is_as(&all_written(sent));
        }
    }
}

#[apply(over_both_drivers)]
fn five_lost_answers_duplicate_nothing(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (_producer, topic) = rig.start(&[ONE_RECORD_A_BATCH, QUICK_RETRIES]);
    let mut reported = all_written([send_to(&topic, 0, 0)]);
    rig.cluster.hold_answers(1).unwrap();
    let sent = send_around(&topic, 1, 1..20);
    rig.wait_for_in_flight(1, 5);
    rig.cluster.drop_connections();
    rig.cluster.release_answers(1).unwrap();

    reported.extend(all_written(sent));
    rig.assert_log_is_as(&reported);
    assert_eq!(rig.cluster.stats().duplicates(), 5);
}

#[apply(over_both_drivers)]
fn a_sequence_error_on_one_partition_does_not_duplicate_anothers_retry(driver: Driver) {
    let rig = Rig::new(driver, 2);
    let (_producer, topic) = rig.start(&[QUICK_RETRIES]);
    let mut reported = all_written(send_around(&topic, 2, 0..2));
    rig.cluster.hold_answers(1).unwrap();
    let unanswered = send_to(&topic, 0, 2);
    rig.wait_for_in_flight(1, 1);
    rig.inject(Fault::error(OUT_OF_ORDER_SEQUENCE_NUMBER).partition(1));
    let renumbered = outcome(send_to(&topic, 1, 3)).unwrap();
    rig.cluster.drop_connections();
    rig.cluster.release_answers(1).unwrap();

    reported.extend([outcome(unanswered).unwrap(), renumbered]);
    reported.extend(all_written(send_around(&topic, 2, 4..10)));
    rig.assert_log_is_as(&reported);
    assert_eq!(rig.cluster.stats().duplicates(), 1);
}

#[apply(over_both_drivers)]
fn a_batch_refused_for_good_fails_at_once_and_those_behind_it_arrive(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (_producer, topic) = rig.start(&[ONE_RECORD_A_BATCH]);
    outcome(send_to(&topic, 0, 0)).unwrap();
    rig.cluster.hold_answers(1).unwrap();
    rig.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    let (refused, behind) = (send_to(&topic, 0, 1), send_around(&topic, 1, 2..10));
    rig.wait_for_in_flight(1, 5);
    rig.cluster.release_answers(1).unwrap();

    let error = outcome(refused).unwrap_err();
    assert_error(&error, ErrorKind::Broker, &["broker 1", "TOPIC_AUTHORIZATION_FAILED", "grant"]);
    assert_eq!(error.fate(), Some(Fate::NotWritten));
    all_written(behind);
    rig.assert_log([0].into_iter().chain(2..10));
}

#[apply(over_both_drivers)]
fn when_retries_run_out_the_error_has_the_last_cause_and_the_true_fate(driver: Driver) {
    let cases = [
        (
            Fault::error(NOT_ENOUGH_REPLICAS),
            ErrorKind::Broker,
            "NOT_ENOUGH_REPLICAS",
            Fate::NotWritten,
        ),
        (
            Fault::write_then_disconnect(),
            ErrorKind::Network,
            "closed the connection",
            Fate::Unknown,
        ),
    ];
    for (fault, kind, cause, fate) in cases {
        let rig = Rig::new(driver, 1);
        let (_producer, topic) = rig.start(&[("retries", "2"), QUICK_RETRIES]);
        rig.inject(fault.times(3));
        let error = outcome(send_to(&topic, 0, 0)).unwrap_err();

        assert_error(&error, kind, &["no retries are left", "broker 1", cause]);
        assert_eq!((error.fate(), rig.cluster.stats().produce_requests()), (Some(fate), 3));
        outcome(send_to(&topic, 0, 1)).unwrap();
        rig.assert_log(u64::from(fate == Fate::NotWritten)..2);
    }
}

#[apply(over_both_drivers)]
fn a_stumbling_handshake_is_tried_again(driver: Driver) {
    let rig = Rig::new(driver, 1);
    rig.inject(Fault::disconnect().on(RequestKind::ApiVersions).times(2));
    rig.inject(Fault::disconnect().on(RequestKind::Metadata).times(2));
    rig.inject(Fault::error(COORDINATOR_LOAD_IN_PROGRESS).on(RequestKind::InitProducerId).times(2));
    let (_producer, topic) = rig.start(&[QUICK_RETRIES]);
    assert_eq!(outcome(send_to(&topic, 0, 0)).unwrap().offset(), Some(0));
    assert_eq!(rig.cluster.pending_faults(), 0);
}

#[apply(over_both_drivers)]
fn a_refused_producer_id_fails_records_with_the_fix_until_it_is_granted(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let refusal = Fault::error(CLUSTER_AUTHORIZATION_FAILED).on(RequestKind::InitProducerId);
    rig.inject(refusal.times(usize::MAX));
    let producer = driver.build(rig.builder(&[QUICK_RETRIES]));
    let topic = producer.topic(&rig.topic).unwrap();

    let failed = outcome(send_to(&topic, 0, 0)).unwrap_err();
    assert_eq!(failed.fate(), Some(Fate::NotWritten));
    for error in [failed, topic.ready(PATIENCE).unwrap_err()] {
        assert_error(&error, ErrorKind::Broker, &["producer id", "enable.idempotence=false"]);
        assert_eq!(error.broker_code(), Some(CLUSTER_AUTHORIZATION_FAILED));
    }
    let (_plain, advised) = rig.start(&[("enable.idempotence", "false")]);
    outcome(send_to(&advised, 0, 1)).unwrap();

    rig.cluster.clear_faults();
    wait_until("the id is granted", || topic.ready(PATIENCE).is_ok());
    outcome(send_to(&topic, 0, 2)).unwrap();
    rig.assert_log(1..3);
}
