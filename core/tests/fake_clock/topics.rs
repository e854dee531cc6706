//! Topics that come and go.

use kuring_core::types::error::ErrorKind;
use kuring_testkit::internal::ModelConfig;

use super::fixture::*;

const NO_CREATION: (&str, &str) = ("allow.auto.create.topics", "false");

fn known_topics(test: &Fixture) -> Vec<String> {
    test.accumulator().metrics(test.now()).topics.into_iter().map(|topic| topic.name).collect()
}

#[test]
fn without_creation_a_missing_topic_fails_in_one_round_trip_and_works_as_soon_as_it_exists() {
    let mut test = Fixture::new(&[NO_CREATION]);
    test.warm_up();
    let missing = test.accumulator().topic("missing").unwrap();
    for _ in 0..20 {
        let began = test.now();
        assert_eq!(test.send(&missing, 0).unwrap_err().kind(), ErrorKind::UnknownTopic);
        assert_eq!(test.now().since(began), TRIP);
    }
    test.network.model.create_topic("missing", 1).unwrap();
    assert_eq!(test.write(&missing, 0), 2 * TRIP);
}

#[test]
fn a_missing_topic_that_nobody_holds_is_not_asked_about_until_it_is_used_again() {
    let brokers = ModelConfig { auto_create: false, ..ModelConfig::default() };
    for settings in [&[][..], &[NO_CREATION]] {
        let mut test = Fixture::with_brokers(brokers, settings);
        test.warm_up();
        drop(test.accumulator().topic("typo").unwrap());
        test.run_for(ms(60_000));
        assert_eq!(test.times_of(Deed::AskMetadata).len(), 1);

        // A caller that has only `try_send` waits for nothing.
        test.network.model.create_topic("typo", 1).unwrap();
        let topic = test.accumulator().topic("typo").unwrap();
        test.run_for(2 * TRIP);
        assert_eq!(test.write(&topic, 0), TRIP);
    }
}

#[test]
fn a_topic_is_forgotten_after_metadata_max_idle_ms_unless_it_is_held_or_used() {
    let mut test = Fixture::new(&[("metadata.max.idle.ms", "8000")]);
    let _held = test.warm_up();
    let write_to = |test: &mut Fixture, name| {
        let topic = test.accumulator().topic(name).unwrap();
        test.write(&topic, 0);
    };
    write_to(&mut test, "idle");
    write_to(&mut test, "used");
    test.run_for(ms(7000));
    assert_eq!(known_topics(&test), ["idle", TOPIC, "used"]);
    write_to(&mut test, "used");
    test.run_for(ms(6000));
    assert_eq!(known_topics(&test), [TOPIC, "used"]);
    test.run_for(ms(6000));
    assert_eq!(known_topics(&test), [TOPIC]);
    assert_eq!(test.accumulator().metrics(test.now()).traffic.records_written, 3);
}

#[test]
fn a_topic_with_records_is_not_forgotten_however_long_they_wait() {
    let mut test =
        Fixture::new(&[("metadata.max.idle.ms", "5000"), ("delivery.timeout.ms", "unlimited")]);
    let topic = test.warm_up();
    test.network.model.remove_leader(TOPIC, 0).unwrap();
    let receipt = test.send(&topic, 0).unwrap();
    drop(topic);
    test.run_for(ms(1_000_000));
    test.network.model.move_leader(TOPIC, 0, 2).unwrap();
    assert_eq!(test.written(&receipt).offset(), Some(0));
}

#[test]
fn a_partition_beyond_the_known_ones_is_asked_about_at_once() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    test.run_for(ms(1000));
    test.network.model.add_partitions(TOPIC, 2).unwrap();
    assert_eq!(test.write(&topic, 4), 2 * TRIP);
}

/// The bytes that a sender holds after `count` topics have each been opened, given to `visit`
/// with 99 others, and dropped.
fn bytes_held_after(count: usize, visit: impl Fn(&mut Fixture, &[String])) -> i64 {
    let brokers = ModelConfig { count_only: true, ..ModelConfig::default() };
    let mut test = Fixture::with_brokers(brokers, &[NO_CREATION]);
    test.warm_up();
    for first in (0..count).step_by(100) {
        visit(&mut test, &(first..first + 100).map(|n| format!("topic-{n}")).collect::<Vec<_>>());
    }
    let known = known_topics(&test).len();
    let bytes = -allocation_counter::measure(|| drop(test.rig.sender)).bytes_current;
    println!("{bytes} bytes and {known} topics are held after {count}");
    bytes
}

#[track_caller]
fn assert_level(visit: impl Fn(&mut Fixture, &[String])) {
    let (early, late) = (bytes_held_after(10_000, &visit), bytes_held_after(100_000, &visit));
    assert!(early > 0 && late < early * 3 / 2 && late < 24 << 20, "{early}, and then {late}");
}

#[test]
fn a_hundred_thousand_short_lived_topics_leave_memory_level() {
    assert_level(|test, names| {
        names.iter().for_each(|name| test.network.model.create_topic(name, 1).unwrap());
        let topics: Vec<_> =
            names.iter().map(|name| test.accumulator().topic(name).unwrap()).collect();
        let receipts: Vec<_> = topics.iter().map(|topic| test.send(topic, 0).unwrap()).collect();
        receipts.iter().for_each(|receipt| _ = test.written(receipt));
    });
}

#[test]
fn so_do_topics_that_are_dropped_while_they_are_being_asked_about() {
    assert_level(|test, names| {
        names.iter().for_each(|name| drop(test.accumulator().topic(name).unwrap()));
        test.run_for(TRIP / 3);
    });
}

#[test]
fn fifty_thousand_busy_topics_that_are_used_by_name_are_not_asked_about_again_and_again() {
    let brokers = ModelConfig { count_only: true, ..ModelConfig::default() };
    let mut test = Fixture::with_brokers(brokers, &[NO_CREATION]);
    let names: Vec<_> = (0..50_000).map(|number| format!("topic-{number}")).collect();
    names.iter().for_each(|name| test.network.model.create_topic(name, 1).unwrap());
    let mut go_round = || {
        test.network.deeds.clear();
        for names in names.chunks(100) {
            let topics: Vec<_> =
                names.iter().map(|name| test.accumulator().topic(name).unwrap()).collect();
            let receipts: Vec<_> =
                topics.iter().map(|topic| test.send(topic, 0).unwrap()).collect();
            test.all_written(&receipts);
        }
        test.times_of(Deed::AskMetadata).len()
    };
    let requests = [(); 5].map(|()| go_round());
    assert_eq!(requests[4], 0, "{requests:?}");
}

#[test]
fn a_deleted_topic_is_created_again_by_a_record_and_not_by_an_idle_handle() {
    let mut test = Fixture::new(&[("metadata.max.age.ms", "1000")]);
    let topic = test.warm_up();
    test.write(&topic, 0);
    test.network.model.delete_topic(TOPIC).unwrap();
    for number in 0..10 {
        let new = test.accumulator().topic(&format!("new-{number}")).unwrap();
        test.write(&new, 0);
        test.run_for(ms(3000));
    }
    assert!(test.network.model.partition_count(TOPIC).is_err());
    test.write(&topic, 0);
    assert_eq!(test.network.model.records(TOPIC, 0).unwrap().len(), 1);
}
