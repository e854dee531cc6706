//! Finding leaders, and following them.

use kuring_testkit::internal::ModelConfig;
use kuring_testkit::{Fault, KafkaVersion, RequestKind};

use super::fixture::*;

const SLOW_RETRIES: [(&str, &str); 2] =
    [("retry.backoff.ms", "20000"), ("retry.backoff.max.ms", "20000")];

#[test]
fn the_first_record_takes_a_few_round_trips_and_no_timer() {
    for partition in 0..3 {
        let mut test = Fixture::new(&SLOW_RETRIES);
        let topic = test.accumulator().topic(TOPIC).unwrap();
        // Two to meet a broker, one for metadata and the id, two to meet the leader, one to write.
        assert_eq!(test.write(&topic, partition), 6 * TRIP);

        for name in ["second", "third"] {
            test.network.model.create_topic(name, 3).unwrap();
            let topic = test.accumulator().topic(name).unwrap();
            assert_eq!(test.write(&topic, partition), 2 * TRIP);
        }
    }
}

#[test]
fn a_topic_opened_just_after_the_start_waits_for_no_timer() {
    for delay in 0..6 {
        let mut test = Fixture::new(&SLOW_RETRIES);
        test.run_for(delay * TRIP);
        let topic = test.accumulator().topic(TOPIC).unwrap();
        assert!(test.write(&topic, 1) <= 6 * TRIP);
    }
}

#[test]
fn metadata_is_refreshed_at_metadata_max_age_ms_and_not_before() {
    let mut test = Fixture::new(&[("metadata.max.age.ms", "7000")]);
    let topic = test.warm_up();
    test.network.model.move_leader(TOPIC, 0, 3).unwrap();
    test.network.model.add_partitions(TOPIC, 1).unwrap();
    test.run_for(ms(30_000));
    assert_eq!(test.gaps_of(Deed::AskMetadata), [7000; 3]);
    assert_eq!([0, 3].map(|partition| test.write(&topic, partition)), [TRIP; 2]);
    assert!(test.accumulator().metrics(test.now()).metadata_age < Some(ms(2100)));
}

#[test]
fn a_hint_spares_the_backoff_and_the_wait_for_metadata() {
    let mut test = Fixture::new(&SLOW_RETRIES);
    let topic = test.warm_up();
    for leader in [2, 3, 1] {
        test.network.model.move_leader(TOPIC, 0, leader).unwrap();
        assert_eq!(test.write(&topic, 0), 2 * TRIP);
    }
}

#[test]
fn a_hint_may_name_a_broker_that_is_not_known_yet() {
    let mut test = Fixture::new(&SLOW_RETRIES);
    test.network.model.stop_broker(3).unwrap();
    let topic = test.warm_up();
    test.network.model.start_broker(3).unwrap();
    test.network.model.move_leader(TOPIC, 0, 3).unwrap();
    assert_eq!(test.write(&topic, 0), 4 * TRIP);
    assert_eq!(test.times_of(Deed::AskMetadata), []);
}

#[test]
fn without_hints_an_error_brings_a_refresh_at_once() {
    let brokers = ModelConfig { version: KafkaVersion::V2_8, ..ModelConfig::default() };
    let mut test = Fixture::with_brokers(brokers, &[]);
    let topic = test.warm_up();
    test.run_for(ms(5000));
    test.network.model.move_leader(TOPIC, 0, 2).unwrap();
    assert_eq!(test.write(&topic, 0), 3 * TRIP);
}

#[test]
fn a_stale_epoch_does_not_move_a_leader_back() {
    let mut test = Fixture::new(&[("metadata.max.age.ms", "200")]);
    let topic = test.warm_up();
    (1..=3).for_each(|broker| test.network.model.freeze_metadata(broker).unwrap());
    test.network.model.move_leader(TOPIC, 0, 2).unwrap();
    test.write(&topic, 0);
    for _ in 0..10 {
        test.run_for(ms(1000));
        assert_eq!(test.write(&topic, 0), TRIP);
    }
    assert!(test.times_of(Deed::AskMetadata).len() >= 9);
    let listed = test.wait(|accumulator, by| accumulator.list_partitions(&topic, by)).unwrap();
    assert_eq!(listed[0].leader, Some(2));
}

#[test]
fn a_topic_made_again_is_followed_though_its_epochs_start_over() {
    for version in [KafkaVersion::V2_8, KafkaVersion::V3_9, KafkaVersion::default()] {
        let mut test =
            Fixture::with_brokers(ModelConfig { version, ..ModelConfig::default() }, &[]);
        let topic = test.warm_up();
        for leader in [3, 2] {
            test.network.model.move_leader(TOPIC, 0, leader).unwrap();
            test.write(&topic, 0);
        }
        test.network.model.delete_topic(TOPIC).unwrap();
        test.network.model.create_topic(TOPIC, 3).unwrap();
        assert!(test.write(&topic, 0) < ms(2000), "{version:?}");
        assert_eq!(test.network.model.records(TOPIC, 0).unwrap().len(), 1);
    }
}

#[test]
fn questions_that_bring_no_news_are_spaced_out() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    test.run_for(ms(5000));
    test.network.model.remove_leader(TOPIC, 0).unwrap();
    let receipt = test.send(&topic, 0).unwrap();
    test.run_for(ms(10_000));
    assert_backoff(&test.gaps_of(Deed::AskMetadata), &[100, 200, 400, 800, 1000, 1000], 1000);
    test.network.model.move_leader(TOPIC, 0, 2).unwrap();
    test.run_for(ms(1010));
    receipt.result().unwrap().unwrap();
}

#[test]
fn a_metadata_request_that_is_lost_is_put_to_another_broker() {
    let mut test = Fixture::new(&[("request.timeout.ms", "1000")]);
    test.warm_up();
    test.network.model.create_topic("other", 1).unwrap();
    test.network.model.inject(Fault::never_answer().on(RequestKind::Metadata)).unwrap();
    let other = test.accumulator().topic("other").unwrap();
    assert!((ms(1000)..ms(1100)).contains(&test.write(&other, 0)));
}
