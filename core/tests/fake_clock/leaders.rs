//! Finding leaders, and following them.

use kuring_testkit::internal::ModelConfig;
use kuring_testkit::{Fault, KafkaVersion, RequestKind};

use crate::rig::*;

const SLOW_RETRIES: [(&str, &str); 2] =
    [("retry.backoff.ms", "20000"), ("retry.backoff.max.ms", "20000")];

#[test]
fn the_first_record_takes_a_few_round_trips_and_no_timer() {
    for partition in 0..3 {
        let mut rig = Rig::new(&SLOW_RETRIES);
        let topic = rig.accumulator().topic(TOPIC).unwrap();
        // Two to meet a broker, one for metadata and the id, two to meet the leader, one to write.
        assert_eq!(rig.write(&topic, partition), 6 * TRIP);

        for name in ["second", "third"] {
            rig.model.create_topic(name, 3).unwrap();
            let topic = rig.accumulator().topic(name).unwrap();
            assert_eq!(rig.write(&topic, partition), 2 * TRIP);
        }
    }
}

#[test]
fn a_topic_opened_just_after_the_start_waits_for_no_timer() {
    for delay in 0..6 {
        let mut rig = Rig::new(&SLOW_RETRIES);
        rig.run_for(delay * TRIP);
        let topic = rig.accumulator().topic(TOPIC).unwrap();
        assert!(rig.write(&topic, 1) <= 6 * TRIP);
    }
}

#[test]
fn metadata_is_refreshed_at_metadata_max_age_ms_and_not_before() {
    let mut rig = Rig::new(&[("metadata.max.age.ms", "7000")]);
    let topic = rig.warm_up();
    rig.model.move_leader(TOPIC, 0, 3).unwrap();
    rig.model.add_partitions(TOPIC, 1).unwrap();
    rig.run_for(ms(30_000));
    assert_eq!(rig.gaps_of(Deed::AskMetadata), [7000; 3]);
    assert_eq!([0, 3].map(|partition| rig.write(&topic, partition)), [TRIP; 2]);
    assert!(rig.accumulator().metrics(rig.now).metadata_age < Some(ms(2100)));
}

#[test]
fn a_hint_spares_the_backoff_and_the_wait_for_metadata() {
    let mut rig = Rig::new(&SLOW_RETRIES);
    let topic = rig.warm_up();
    for leader in [2, 3, 1] {
        rig.model.move_leader(TOPIC, 0, leader).unwrap();
        assert_eq!(rig.write(&topic, 0), 2 * TRIP);
    }
}

#[test]
fn a_hint_may_name_a_broker_that_is_not_known_yet() {
    let mut rig = Rig::new(&SLOW_RETRIES);
    rig.model.stop_broker(3).unwrap();
    let topic = rig.warm_up();
    rig.model.start_broker(3).unwrap();
    rig.model.move_leader(TOPIC, 0, 3).unwrap();
    assert_eq!(rig.write(&topic, 0), 4 * TRIP);
    assert_eq!(rig.times_of(Deed::AskMetadata), []);
}

#[test]
fn without_hints_an_error_brings_a_refresh_at_once() {
    let brokers = ModelConfig { version: KafkaVersion::V2_8, ..ModelConfig::default() };
    let mut rig = Rig::with_brokers(brokers, &[]);
    let topic = rig.warm_up();
    rig.run_for(ms(5000));
    rig.model.move_leader(TOPIC, 0, 2).unwrap();
    assert_eq!(rig.write(&topic, 0), 3 * TRIP);
}

#[test]
fn a_stale_epoch_does_not_move_a_leader_back() {
    let mut rig = Rig::new(&[("metadata.max.age.ms", "200")]);
    let topic = rig.warm_up();
    (1..=3).for_each(|broker| rig.model.freeze_metadata(broker).unwrap());
    rig.model.move_leader(TOPIC, 0, 2).unwrap();
    rig.write(&topic, 0);
    for _ in 0..10 {
        rig.run_for(ms(1000));
        assert_eq!(rig.write(&topic, 0), TRIP);
    }
    assert!(rig.times_of(Deed::AskMetadata).len() >= 9);
    let listed = rig.wait(|accumulator, by| accumulator.list_partitions(&topic, by)).unwrap();
    assert_eq!(listed[0].leader, Some(2));
}

#[test]
fn a_topic_made_again_is_followed_though_its_epochs_start_over() {
    for version in [KafkaVersion::V2_8, KafkaVersion::V3_9, KafkaVersion::default()] {
        let mut rig = Rig::with_brokers(ModelConfig { version, ..ModelConfig::default() }, &[]);
        let topic = rig.warm_up();
        for leader in [3, 2] {
            rig.model.move_leader(TOPIC, 0, leader).unwrap();
            rig.write(&topic, 0);
        }
        rig.model.delete_topic(TOPIC).unwrap();
        rig.model.create_topic(TOPIC, 3).unwrap();
        assert!(rig.write(&topic, 0) < ms(2000), "{version:?}");
        assert_eq!(rig.model.records(TOPIC, 0).unwrap().len(), 1);
    }
}

#[test]
fn questions_that_bring_no_news_are_spaced_out() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    rig.run_for(ms(5000));
    rig.model.remove_leader(TOPIC, 0).unwrap();
    let receipt = rig.send(&topic, 0).unwrap();
    rig.run_for(ms(10_000));
    assert_backoff(&rig.gaps_of(Deed::AskMetadata), &[100, 200, 400, 800, 1000, 1000], 1000);
    rig.model.move_leader(TOPIC, 0, 2).unwrap();
    rig.run_for(ms(1010));
    receipt.result().unwrap().unwrap();
}

#[test]
fn a_metadata_request_that_is_lost_is_put_to_another_broker() {
    let mut rig = Rig::new(&[("request.timeout.ms", "1000")]);
    rig.warm_up();
    rig.model.create_topic("other", 1).unwrap();
    rig.model.inject(Fault::never_answer().on(RequestKind::Metadata)).unwrap();
    let other = rig.accumulator().topic("other").unwrap();
    assert!((ms(1000)..ms(1100)).contains(&rig.write(&other, 0)));
}
