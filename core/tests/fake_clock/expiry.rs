//! Records with old timestamps, whose producer a broker may forget at any time.

use kuring_core::accumulator::{Handle, Receipt};
use kuring_core::types::error::Fate;
use kuring_core::types::record::Record;
use kuring_testkit::internal::ModelConfig;
use kuring_testkit::{Fault, KafkaVersion, RequestKind};

use super::fixture::*;

const HOUR_MS: i64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Meanwhile {
    Nothing,
    Restart,
    Sweep,
}

fn append(test: &Fixture, topic: &Handle, number: u32, hours_old: i64) -> Receipt {
    let value = number.to_string();
    test.append(topic, Record::new(&value).timestamp(test.unix_millis() - hours_old * HOUR_MS))
}

/// Writes record 0, loses the attempt at record 1 to `fault`, and then writes record 2. Returns
/// the outcome of record 1, after checking that the log has each record once.
fn second_outcome(
    mut test: Fixture,
    hours_old: i64,
    fault: Fault,
    meanwhile: Meanwhile,
) -> Result<i64, Fate> {
    let topic = test.warm_up();
    let first = append(&test, &topic, 0, hours_old);
    test.written(&first);
    test.network.model.inject(fault).unwrap();
    let second = append(&test, &topic, 1, hours_old);
    test.run_for(2 * TRIP);
    match meanwhile {
        Meanwhile::Nothing => {}
        Meanwhile::Restart => test.network.model.restart_broker(1).unwrap(),
        Meanwhile::Sweep => test.network.model.expire_producers(test.unix_millis()),
    }
    let fate = test.fates(&[second])[0];
    let third = append(&test, &topic, 2, hours_old);
    test.written(&third);
    assert_eq!(test.lines_in(TOPIC), [0, 1, 2], "{meanwhile:?}");
    fate
}

/// A client that may ask for a partition's producers, two that may not, one of which is given no
/// topic ids, and one whose broker is too old to be asked.
fn rigs() -> [Fixture; 4] {
    let mut write_only = Fixture::new(&[]);
    write_only.network.model.deny_reads(true);
    let old = ModelConfig { version: KafkaVersion::V2_1, ..ModelConfig::default() };
    let mut no_ids =
        Fixture::with_brokers(ModelConfig { hides_topic_ids: true, ..ModelConfig::default() }, &[]);
    no_ids.network.model.deny_reads(true);
    [Fixture::new(&[]), write_only, no_ids, Fixture::with_brokers(old, &[])]
}

#[test]
fn a_broker_that_has_forgotten_the_producer_gets_no_second_copy() {
    let lost_answer = Fault::write_then_disconnect;
    for test in rigs() {
        assert_eq!(second_outcome(test, 48, lost_answer(), Meanwhile::Restart), Err(Fate::Unknown));
    }
    let swept = second_outcome(Fixture::new(&[]), 48, lost_answer(), Meanwhile::Sweep);
    assert_eq!(swept, Err(Fate::Unknown));
}

#[test]
fn a_cluster_with_a_shorter_expiration_gets_none_either() {
    let brokers = ModelConfig { producer_expiration_ms: HOUR_MS, ..ModelConfig::default() };
    let test = Fixture::with_brokers(brokers, &[]);
    let fate = second_outcome(test, 2, Fault::write_then_disconnect(), Meanwhile::Restart);
    assert_eq!(fate, Err(Fate::Unknown));
}

#[test]
fn a_backfill_rides_out_an_ordinary_reconnection() {
    for fault in [Fault::write_then_disconnect(), Fault::disconnect()] {
        for test in rigs() {
            assert_eq!(second_outcome(test, 48, fault.clone(), Meanwhile::Nothing), Ok(1));
        }
    }
}

#[test]
fn a_batch_that_the_end_offset_shows_to_be_absent_is_sent_again_after_a_restart() {
    let [allowed, write_only, ..] = rigs();
    for test in [allowed, write_only] {
        assert_eq!(second_outcome(test, 48, Fault::disconnect(), Meanwhile::Restart), Ok(1));
    }
}

#[test]
fn timestamps_within_the_expiration_ride_out_a_restart() {
    for test in rigs() {
        assert_eq!(
            second_outcome(test, 12, Fault::write_then_disconnect(), Meanwhile::Restart),
            Ok(1)
        );
    }
}

#[test]
fn fresh_timestamps_are_retried_with_no_question() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    test.network.model.inject(Fault::write_then_disconnect()).unwrap();
    test.write(&topic, 0);
    assert_eq!(test.network.model.stats().requests(1, RequestKind::DescribeProducers), 0);
}

#[test]
fn a_check_that_fails_is_made_again() {
    for kind in [RequestKind::DescribeProducers, RequestKind::ListOffsets] {
        for fault in [Fault::disconnect(), Fault::error(6)] {
            let mut test = Fixture::new(&[]);
            test.network.model.inject(fault.on(kind).times(2)).unwrap();
            assert_eq!(second_outcome(test, 48, Fault::disconnect(), Meanwhile::Restart), Ok(1));
        }
    }
}

#[test]
fn only_the_batches_that_the_log_has_room_for_stay_unknown() {
    let mut test = Fixture::new(&[("linger.ms", "0")]);
    let topic = test.warm_up();
    let first = append(&test, &topic, 0, 48);
    test.written(&first);
    test.network.model.inject(Fault::write_then_never_answer()).unwrap();
    test.network.model.inject(Fault::never_answer().times(2)).unwrap();
    let receipts = [1, 2, 3].map(|number| {
        let receipt = append(&test, &topic, number, 48);
        test.run_for(2 * TRIP);
        receipt
    });
    test.network.model.restart_broker(1).unwrap();
    test.cut(1);
    assert_eq!(test.fates(&receipts), [Err(Fate::Unknown), Ok(2), Ok(3)]);
    assert_eq!(test.lines_in(TOPIC), [0, 1, 2, 3]);
}
