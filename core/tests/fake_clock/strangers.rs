//! Addresses that come to lead to another broker or cluster, and clusters that are rebuilt.

use kuring_core::accumulator::Handle;
use kuring_testkit::internal::{Model, ModelConfig};
use kuring_testkit::{Fault, KafkaVersion};

use crate::rig::*;

const RELEASES: [KafkaVersion; 3] = [KafkaVersion::V2_1, KafkaVersion::V3_9, KafkaVersion::V4];
/// An address of broker 2 that it does not advertise.
const FRONT_DOOR: i32 = 9;

fn on(version: KafkaVersion, bootstrap: &str) -> (Rig, Handle) {
    let brokers = ModelConfig { version, ..ModelConfig::default() };
    let mut rig = Rig::with_brokers(brokers, &[("bootstrap.servers", bootstrap)]);
    rig.routes.insert(address(FRONT_DOOR), 2);
    let topic = rig.warm_up();
    rig.write(&topic, 0);
    (rig, topic)
}

/// Gives these addresses to another cluster, which creates any topic that it is asked about.
fn hand_over(rig: &mut Rig, version: KafkaVersion, numbers: &[i32]) {
    let brokers = ModelConfig { version, default_partitions: 3, ..ModelConfig::default() };
    let mut other = Model::new(&[1, 2, 3].map(address), brokers).unwrap();
    other.set_cluster_id("another").unwrap();
    rig.stranger = Some((numbers.iter().copied().map(address).collect(), other));
    (1..=3).for_each(|broker| rig.cut(broker));
    rig.run_for(2 * TRIP);
}

#[test]
fn nothing_is_written_or_created_in_a_cluster_that_the_bootstrap_list_does_not_lead_to() {
    // The second list has the lost address too, beside ones that still lead to our cluster.
    for bootstrap in ["127.0.0.1:9", "127.0.0.1:1,127.0.0.1:9"] {
        for (version, lost) in RELEASES.into_iter().flat_map(|v| [(v, &[1][..]), (v, &[1, 2, 3])]) {
            let (mut rig, topic) = on(version, bootstrap);
            hand_over(&mut rig, version, lost);
            let receipt = rig.send(&topic, 0).unwrap();
            let _fresh = rig.accumulator().topic("fresh").unwrap();
            rig.run_for(ms(60_000));
            let status = rig.accumulator().status(rig.now);
            assert!(status.cause().unwrap().contains("advertised.listeners"), "{status:?}");
            let (_, other) = rig.stranger.take().unwrap();
            assert!(receipt.result().is_none() && other.stats().produce_requests() == 0);
            assert!(
                other.partition_count(TOPIC).is_err() && other.partition_count("fresh").is_err()
            );
            assert!(rig.times_of(Deed::Connect(address(1))).len() < 100, "{version:?}");

            assert_eq!(rig.written(&receipt).offset(), Some(1));
        }
    }
}

#[test]
fn the_producer_follows_when_the_bootstrap_list_moves_too() {
    for version in RELEASES {
        let (mut rig, topic) = on(version, "127.0.0.1:1,127.0.0.1:9");
        hand_over(&mut rig, version, &[1, 2, 3, FRONT_DOOR]);
        assert!(rig.write(&topic, 0) < ms(3000));
        assert_eq!(rig.stranger.unwrap().1.records(TOPIC, 0).unwrap().len(), 1);
    }
}

#[test]
fn a_connection_that_has_reached_the_wrong_broker_is_made_again() {
    for version in RELEASES {
        let (mut rig, topic) = on(version, "127.0.0.1:9");
        rig.cut(1);
        rig.routes.insert(address(1), 3);
        rig.run_for(2 * TRIP);
        let receipt = rig.send(&topic, 0).unwrap();
        rig.run_for(ms(200));
        // The address is right again, but a connection that is open stays where it is.
        rig.reroute_new_connections(address(1), 1);
        rig.run_for(ms(5000));
        assert_eq!(receipt.result().unwrap().unwrap().offset(), Some(1), "{version:?}");
    }
}

#[test]
fn a_rebuilt_cluster_gets_no_batch_under_the_old_producer_id() {
    for version in [KafkaVersion::V3_9, KafkaVersion::V4] {
        let (mut rig, topic) = on(version, "127.0.0.1:9");
        rig.model.rebuild();
        // Another producer is given our id there, and writes what would be our next sequence.
        let mut other = Rig::new(&[]);
        other.model = rig.model.clone();
        let theirs = other.warm_up();
        (0..2).for_each(|_| _ = other.write(&theirs, 0));
        rig.model = other.model;
        (1..=3).for_each(|broker| rig.cut(broker));
        rig.run_for(2 * TRIP);

        let receipts = rig.append_lines(&topic, 0..1);
        assert_eq!(rig.fates(&receipts), [Ok(2)], "{version:?}");
        let batches = rig.model.batches(TOPIC, 0).unwrap();
        assert!(batches.iter().map(|batch| batch.producer_id()).eq([1000, 1000, 1001]));
    }
}

#[test]
fn a_batch_in_doubt_arrives_once_in_a_topic_that_is_re_created() {
    const NOT_LEADER_OR_FOLLOWER: i16 = 6;
    for version in [KafkaVersion::V3_9, KafkaVersion::V4] {
        let (mut rig, topic) = on(version, "127.0.0.1:9");
        rig.model.delete_topic(TOPIC).unwrap();
        rig.model.create_topic(TOPIC, 3).unwrap();
        rig.model.inject(Fault::write_then_error(NOT_LEADER_OR_FOLLOWER)).unwrap();
        for number in 0..2 {
            let receipts = rig.append_lines(&topic, number..number + 1);
            rig.all_written(&receipts);
        }
        assert_eq!(rig.lines_in(TOPIC), [0, 1]);
        assert_eq!(rig.model.batches(TOPIC, 0).unwrap()[1].producer_id(), 1001);
    }
}
