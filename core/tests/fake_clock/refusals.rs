//! Batches that a broker refuses, and whether they are then retried, split or failed.

use kuring_core::types::error::{ErrorKind, Fate};
use kuring_core::types::record::Record;
use kuring_testkit::internal::ModelConfig;
use kuring_testkit::{Fault, RequestKind};

use super::fixture::*;

const CORRUPT_MESSAGE: i16 = 2;
const NOT_LEADER_OR_FOLLOWER: i16 = 6;
const MESSAGE_TOO_LARGE: i16 = 10;
const NOT_ENOUGH_REPLICAS: i16 = 19;
const CLUSTER_AUTHORIZATION_FAILED: i16 = 31;
const UNSUPPORTED_FOR_MESSAGE_FORMAT: i16 = 43;
const INVALID_RECORD: i16 = 87;

#[test]
fn a_small_topic_limit_loses_and_reorders_nothing_with_any_acks() {
    for acks in ["0", "1", "all"] {
        for lines in [4000, 100_000] {
            let mut test = Fixture::new(&[("acks", acks)]);
            let topic = test.warm_up_with("max.message.bytes", "100000");
            let mut receipts = Vec::new();
            // Uneven bursts put small batches behind large ones.
            for first in (0..lines).step_by(2000) {
                receipts.extend(test.append_lines(&topic, first..first + 1990));
                test.run_for(TRIP / 2);
                receipts.extend(test.append_lines(&topic, first + 1990..first + 2000));
                test.run_for(3 * TRIP);
            }
            test.all_written(&receipts);
            assert!(test.lines_in(TOPIC).into_iter().eq(0..lines), "acks={acks}, {lines} lines");
        }
    }
}

#[test]
fn a_batch_over_the_limit_arrives_whole_after_an_attempt_with_no_clear_answer() {
    for fault in [Fault::write_then_disconnect(), Fault::error(NOT_LEADER_OR_FOLLOWER)] {
        let mut test = Fixture::new(&[]);
        let topic = test.warm_up_with("max.message.bytes", "10000");
        let mut receipts = test.append_lines(&topic, 0..1);
        test.all_written(&receipts);
        test.network.model.inject(fault.times(3)).unwrap();
        receipts.extend(test.append_lines(&topic, 1..5000));
        assert!(test.fates(&receipts).into_iter().eq((0..5000).map(Ok)));
        assert!(test.lines_in(TOPIC).into_iter().eq(0..5000));
    }
}

/// As when the topic's limit is lowered between a write and its retry.
#[test]
fn the_halves_of_a_batch_that_was_written_are_not_written_again() {
    for code in [MESSAGE_TOO_LARGE, INVALID_RECORD] {
        let mut test = Fixture::new(&[]);
        let topic = test.warm_up();
        test.network.model.inject(Fault::write_then_disconnect()).unwrap();
        test.network.model.inject(Fault::error(code)).unwrap();
        let mut receipts = test.append_lines(&topic, 0..10);
        assert_eq!(test.fates(&receipts), [Err(Fate::Unknown); 10]);
        receipts = test.append_lines(&topic, 10..11);
        test.all_written(&receipts);
        assert!(test.lines_in(TOPIC).into_iter().eq(0..11));
    }
}

#[test]
fn an_invalid_record_fails_alone_when_the_answers_about_it_are_lost() {
    for place in [0, 5, 9] {
        let mut test = Fixture::new(&[]);
        let topic = test.warm_up_with("cleanup.policy", "compact");
        let mut receipts = test.append_lines(&topic, 0..1);
        test.all_written(&receipts);
        test.network.model.inject(Fault::write_then_disconnect().times(2)).unwrap();
        receipts.extend(test.append_lines(&topic, 1..1 + place));
        let keyless = test.append(&topic, Record::new("has no key"));
        receipts.extend(test.append_lines(&topic, 1 + place..10));
        // A second batch follows before the connection breaks.
        test.run_for(TRIP / 2);
        receipts.extend(test.append_lines(&topic, 10..20));

        assert_eq!(test.outcome(&keyless).unwrap_err().kind(), ErrorKind::InvalidRecord);
        assert!(test.fates(&receipts).into_iter().eq((0..20).map(Ok)));
        assert!(test.lines_in(TOPIC).into_iter().eq(0..20));
    }
}

#[test]
fn corruption_that_passes_fails_nothing_and_corruption_that_stays_fails_one_record() {
    for (lasts, first_written) in [(ms(10_000), 0), (ms(20_000), 1)] {
        let mut test = Fixture::new(&[]);
        let topic = test.warm_up();
        test.network.model.inject(Fault::error(CORRUPT_MESSAGE).times(1000)).unwrap();
        let mut receipts = test.append_lines(&topic, 0..1);
        test.run_for(lasts);
        test.network.model.clear_faults();
        receipts.extend(test.append_lines(&topic, 1..3));
        test.all_written(&receipts[first_written..]);
        assert!(test.lines_in(TOPIC).into_iter().eq(first_written as u32..3));
    }
}

#[test]
fn an_outage_does_not_make_corruption_seem_to_stay() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    let receipts = test.append_lines(&topic, 0..1);
    for (code, lasts) in [(CORRUPT_MESSAGE, 4), (NOT_ENOUGH_REPLICAS, 20), (CORRUPT_MESSAGE, 4)] {
        test.network.model.inject(Fault::error(code).times(1000)).unwrap();
        test.run_for(ms(lasts * 1000));
        test.network.model.clear_faults();
    }
    test.all_written(&receipts);
}

#[test]
fn the_batch_in_flight_behind_a_refused_record_goes_again_without_a_backoff() {
    let settings = [("batch.size", "0"), ("linger.ms", "0"), ("retry.backoff.ms", "1000")];
    let mut test = Fixture::new(&settings);
    let topic = test.warm_up_with("cleanup.policy", "compact");
    let first = test.append_lines(&topic, 0..1);
    test.all_written(&first);
    let (start, keyless) = (test.now(), test.append(&topic, Record::new("has no key")));
    let behind = test.append_lines(&topic, 1..2);
    test.all_written(&behind);
    assert!(test.now() < start + 5 * TRIP, "it took {:?}", test.now().since(start));
    assert_eq!(test.fates(&[keyless]), [Err(Fate::NotWritten)]);
}

#[test]
fn invalid_records_fail_alone_at_a_service_that_names_none() {
    let mut test =
        Fixture::with_brokers(ModelConfig { names_no_records: true, ..Default::default() }, &[]);
    let topic = test.warm_up_with("cleanup.policy", "compact");
    let (mut good, mut keyless) = (Vec::new(), Vec::new());
    for first in (0..300).step_by(100) {
        good.extend(test.append_lines(&topic, first..first + 100));
        keyless.push(test.append(&topic, Record::new("has no key")));
    }
    assert_eq!(test.fates(&keyless), [Err(Fate::NotWritten); 3]);
    test.all_written(&good);
    assert!(test.lines_in(TOPIC).into_iter().eq(0..300));
}

#[test]
fn under_librdkafkas_name_asking_the_wrong_broker_costs_no_retry() {
    let cases = [
        (("message.send.max.retries", "2"), NOT_LEADER_OR_FOLLOWER, Ok(0)),
        (("message.send.max.retries", "2"), NOT_ENOUGH_REPLICAS, Err(Fate::NotWritten)),
        (("message.send.max.retries", "0"), NOT_LEADER_OR_FOLLOWER, Err(Fate::Unknown)),
        (("retries", "2"), NOT_LEADER_OR_FOLLOWER, Err(Fate::Unknown)),
    ];
    for (setting, code, expected) in cases {
        let mut test = Fixture::new(&[setting]);
        let topic = test.warm_up();
        test.network.model.inject(Fault::error(code).times(5)).unwrap();
        let receipts = test.append_lines(&topic, 0..1);
        assert_eq!(test.fates(&receipts), [expected], "{setting:?}, error {code}");
    }
}

#[test]
fn idempotence_that_nobody_asked_for_yields_to_a_cluster_that_cannot_give_it() {
    let refusals = [
        Fault::error(CLUSTER_AUTHORIZATION_FAILED).on(RequestKind::InitProducerId).times(1000),
        Fault::error(UNSUPPORTED_FOR_MESSAGE_FORMAT),
    ];
    for refusal in refusals {
        for is_asked_for in [false, true] {
            let settings = [("queue.buffering.max.ms", "0"), ("enable.idempotence", "true")];
            let mut test = Fixture::new(&settings[..1 + usize::from(is_asked_for)]);
            test.network.model.inject(refusal.clone()).unwrap();
            let topic = test.accumulator().topic(TOPIC).unwrap();
            let receipt = test.send(&topic, 0).unwrap();
            assert_eq!(test.outcome(&receipt).is_err(), is_asked_for);
            assert_eq!(test.network.model.stats().unsequenced_batches(), u64::from(!is_asked_for));
        }
    }
}

#[test]
fn records_in_doubt_arrive_behind_one_that_is_refused_for_good() {
    let huge = vec![0; 20_000];
    // The refused record is alone in its batch, or the first of a batch.
    for (is_alone, is_too_large) in [(true, true), (true, false), (false, true), (false, false)] {
        let mut test = Fixture::new(&[]);
        let topic = match is_too_large {
            true => test.warm_up_with("max.message.bytes", "10000"),
            false => test.warm_up_with("cleanup.policy", "compact"),
        };
        let mut receipts = test.append_lines(&topic, 0..1);
        test.all_written(&receipts);
        test.network.model.inject(Fault::write_then_disconnect().times(3)).unwrap();
        let refused =
            test.append(&topic, Record::new(if is_too_large { &huge[..] } else { b"no key" }));
        for first in [1, 11] {
            if is_alone || first > 1 {
                test.run_for(TRIP / 4);
            }
            receipts.extend(test.append_lines(&topic, first..first + 10));
        }
        test.outcome(&refused).unwrap_err();
        assert!(
            test.fates(&receipts).into_iter().eq((0..21).map(Ok)),
            "{is_alone}, {is_too_large}"
        );
        assert!(test.lines_in(TOPIC).into_iter().eq(0..21));
    }
}

#[test]
fn a_limit_that_is_lowered_under_batches_in_doubt_doubles_none() {
    let mut test = Fixture::new(&[("linger.ms", "0")]);
    let topic = test.warm_up();
    let first = test.append_lines(&topic, 0..1);
    test.all_written(&first);
    test.network.model.inject(Fault::write_then_never_answer().times(3)).unwrap();
    let mut receipts = Vec::new();
    for number in 1..4 {
        receipts.extend(test.append_lines(&topic, number..number + 1));
        test.run_for(2 * TRIP);
    }
    test.network.model.inject(Fault::error(MESSAGE_TOO_LARGE).times(3)).unwrap();
    test.cut(1);
    assert!(!test.fates(&receipts).contains(&Err(Fate::NotWritten)));
    assert_eq!(test.lines_in(TOPIC), [0, 1, 2, 3]);
}
