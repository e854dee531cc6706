//! `partitioner.rack.aware`. Broker 1 leads partitions 0, 3 and so on.

use std::collections::BTreeSet;

use crate::support::*;

const IN_EAST: [(&str, &str); 3] =
    [("partitioner.rack.aware", "true"), ("client.rack", "east"), ("linger.ms", "0")];

fn racked(partitions: i32) -> Rig {
    let rig = Rig::new(Driver::io_uring(), partitions);
    rig.cluster.set_rack(1, "east").unwrap();
    rig.cluster.set_rack(2, "west").unwrap();
    rig
}

/// The partitions that 120 keyless batches go to.
fn used(topic: &Topic) -> Vec<i32> {
    let place = |_| outcome(topic.send(Record::new("keyless")).unwrap()).unwrap().partition();
    (0..120).map(place).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn keyless_records_stay_in_the_rack_and_others_do_not() {
    let rig = racked(6);
    for adaptive in ["true", "false"] {
        let adaptive = ("partitioner.adaptive.partitioning.enable", adaptive);
        let (_producer, topic) = rig.start(&[&IN_EAST[..], &[adaptive]].concat());
        assert_eq!(used(&topic), [0, 3]);
        let keyed = |key: u8| outcome(topic.send(Record::new("").key(&[key])).unwrap()).unwrap();
        assert!((0..20).any(|key| keyed(key).partition() % 3 != 0));
    }
}

#[test]
fn every_rack_is_used_if_that_is_not_asked_for_or_none_is_ours() {
    let rig = racked(3);
    for other in [("partitioner.rack.aware", "false"), ("client.rack", "north")] {
        let (_producer, topic) = rig.start(&[&IN_EAST[..], &[other]].concat());
        assert_eq!(used(&topic), [0, 1, 2], "{other:?}");
    }
}

#[test]
fn the_one_partition_in_the_rack_is_found_among_many() {
    let rig = racked(300);
    (3..300).step_by(3).for_each(|number| rig.cluster.move_leader(&rig.topic, number, 2).unwrap());
    let (_producer, topic) = rig.start(&IN_EAST);
    assert_eq!(used(&topic), [0]);
}

#[test]
fn records_leave_the_rack_while_its_broker_is_down() {
    let rig = racked(3);
    let (producer, topic) = rig.start(&IN_EAST);
    rig.cluster.stop_broker_leaderless(1).unwrap();
    wait_until("that is known", || {
        producer.partitions_for(&rig.topic).unwrap()[0].leader.is_none()
    });
    assert_eq!(used(&topic), [1, 2]);
    rig.cluster.start_broker(1).unwrap();
    wait_until("they are back", || used(&topic) == [0]);
}

#[test]
fn a_slow_broker_of_the_rack_keeps_the_records() {
    let rig = racked(3);
    let (_producer, topic) = rig.start(&[&IN_EAST[..], &[("batch.size", "0")]].concat());
    rig.cluster.hold_answers(1).unwrap();
    let mut sent = vec![topic.send(Record::new("first")).unwrap()];
    std::thread::sleep(MOMENT);
    sent.extend((0..50).map(|_| topic.send(Record::new("later")).unwrap()));
    rig.cluster.release_answers(1).unwrap();
    assert!(all_written(sent).iter().all(|written| written.partition() == 0));
}

#[test]
fn records_follow_a_leader_that_moves_and_a_broker_that_changes_its_rack() {
    let rig = racked(3);
    let (_producer, topic) = rig.start(&[&IN_EAST[..], &[("metadata.max.age.ms", "100")]].concat());
    rig.cluster.move_leader(&rig.topic, 0, 2).unwrap();
    rig.cluster.move_leader(&rig.topic, 1, 1).unwrap();
    wait_until("they have followed", || used(&topic) == [1]);
    rig.cluster.set_rack(3, "east").unwrap();
    wait_until("they have spread", || used(&topic) == [1, 2]);
}
