//! Addresses that come to lead to another broker or cluster, and clusters that are rebuilt.

use kuring_core::accumulator::Handle;
use kuring_testkit::internal::{Model, ModelConfig};
use kuring_testkit::{Fault, KafkaVersion};

use super::fixture::*;

const RELEASES: [KafkaVersion; 3] = [KafkaVersion::V2_1, KafkaVersion::V3_9, KafkaVersion::V4];
/// An address of broker 2 that it does not advertise.
const FRONT_DOOR: i32 = 9;

fn on(version: KafkaVersion, bootstrap: &str) -> (Fixture, Handle) {
    let brokers = ModelConfig { version, ..ModelConfig::default() };
    let mut test = Fixture::with_brokers(brokers, &[("bootstrap.servers", bootstrap)]);
    test.network.routes.insert(address(FRONT_DOOR), 2);
    let topic = test.warm_up();
    test.write(&topic, 0);
    (test, topic)
}

/// Gives these addresses to another cluster, which creates any topic that it is asked about.
fn hand_over(test: &mut Fixture, version: KafkaVersion, numbers: &[i32]) {
    let brokers = ModelConfig { version, default_partitions: 3, ..ModelConfig::default() };
    let mut other = Model::new(&[1, 2, 3].map(address), brokers).unwrap();
    other.set_cluster_id("another").unwrap();
    test.network.stranger = Some((numbers.iter().copied().map(address).collect(), other));
    (1..=3).for_each(|broker| test.cut(broker));
    test.run_for(2 * TRIP);
}

#[test]
fn nothing_is_written_or_created_in_a_cluster_that_the_bootstrap_list_does_not_lead_to() {
    // The second list has the lost address too, beside ones that still lead to our cluster.
    for bootstrap in ["127.0.0.1:9", "127.0.0.1:1,127.0.0.1:9"] {
        for (version, lost) in RELEASES.into_iter().flat_map(|v| [(v, &[1][..]), (v, &[1, 2, 3])]) {
            let (mut test, topic) = on(version, bootstrap);
            hand_over(&mut test, version, lost);
            let receipt = test.send(&topic, 0).unwrap();
            let _fresh = test.accumulator().topic("fresh").unwrap();
            test.run_for(ms(60_000));
            let status = test.accumulator().status(test.now());
            assert!(status.cause().unwrap().contains("advertised.listeners"), "{status:?}");
            let (_, other) = test.network.stranger.take().unwrap();
            assert!(receipt.result().is_none() && other.stats().produce_requests() == 0);
            assert!(
                other.partition_count(TOPIC).is_err() && other.partition_count("fresh").is_err()
            );
            assert!(test.times_of(Deed::Connect(address(1))).len() < 100, "{version:?}");

            assert_eq!(test.written(&receipt).offset(), Some(1));
        }
    }
}

#[test]
fn the_producer_follows_when_the_bootstrap_list_moves_too() {
    for version in RELEASES {
        let (mut test, topic) = on(version, "127.0.0.1:1,127.0.0.1:9");
        hand_over(&mut test, version, &[1, 2, 3, FRONT_DOOR]);
        assert!(test.write(&topic, 0) < ms(3000));
        assert_eq!(test.network.stranger.unwrap().1.records(TOPIC, 0).unwrap().len(), 1);
    }
}

#[test]
fn a_connection_that_has_reached_the_wrong_broker_is_made_again() {
    for version in RELEASES {
        let (mut test, topic) = on(version, "127.0.0.1:9");
        test.cut(1);
        test.network.routes.insert(address(1), 3);
        test.run_for(2 * TRIP);
        let receipt = test.send(&topic, 0).unwrap();
        test.run_for(ms(200));
        // The address is right again, but a connection that is open stays where it is.
        test.network.reroute_new_connections(address(1), 1);
        test.run_for(ms(5000));
        assert_eq!(receipt.result().unwrap().unwrap().offset(), Some(1), "{version:?}");
    }
}

#[test]
fn so_is_one_that_has_denied_a_topic_which_is_then_forgotten() {
    let brokers = ModelConfig { version: KafkaVersion::V3_9, ..ModelConfig::default() };
    let settings = [("retries", "1"), ("metadata.max.idle.ms", "5000")];
    let mut test = Fixture::with_brokers(brokers, &settings);
    test.network.routes.insert(address(1), 3);
    let send_after_a_pause = |test: &mut Fixture| {
        test.run_for(ms(10_000));
        let topic = test.warm_up();
        let receipt = test.send(&topic, 0).unwrap();
        test.outcome(&receipt)
    };
    let error = send_after_a_pause(&mut test).unwrap_err();
    assert!(error.to_string().contains("NOT_LEADER_OR_FOLLOWER"), "{error}");
    test.network.reroute_new_connections(address(1), 1);
    assert_eq!(send_after_a_pause(&mut test).unwrap().offset(), Some(0));
}

#[test]
fn a_rebuilt_cluster_gets_no_batch_under_the_old_producer_id() {
    for version in [KafkaVersion::V3_9, KafkaVersion::V4] {
        let (mut test, topic) = on(version, "127.0.0.1:9");
        test.network.model.rebuild();
        // Another producer is given our id there, and writes what would be our next sequence.
        let mut other = Fixture::new(&[]);
        other.network.model = test.network.model.clone();
        let theirs = other.warm_up();
        (0..2).for_each(|_| _ = other.write(&theirs, 0));
        test.network.model = other.network.model;
        (1..=3).for_each(|broker| test.cut(broker));
        test.run_for(2 * TRIP);

        let receipts = test.append_lines(&topic, 0..1);
        assert_eq!(test.fates(&receipts), [Ok(2)], "{version:?}");
        let batches = test.network.model.batches(TOPIC, 0).unwrap();
        assert!(batches.iter().map(|batch| batch.producer_id()).eq([1000, 1000, 1001]));
    }
}

#[test]
fn a_batch_in_doubt_arrives_once_in_a_topic_that_is_re_created() {
    const NOT_LEADER_OR_FOLLOWER: i16 = 6;
    for version in [KafkaVersion::V3_9, KafkaVersion::V4] {
        let (mut test, topic) = on(version, "127.0.0.1:9");
        test.network.model.delete_topic(TOPIC).unwrap();
        test.network.model.create_topic(TOPIC, 3).unwrap();
        test.network.model.inject(Fault::write_then_error(NOT_LEADER_OR_FOLLOWER)).unwrap();
        for number in 0..2 {
            let receipts = test.append_lines(&topic, number..number + 1);
            test.all_written(&receipts);
        }
        assert_eq!(test.lines_in(TOPIC), [0, 1]);
        assert_eq!(test.network.model.batches(TOPIC, 0).unwrap()[1].producer_id(), 1001);
    }
}
