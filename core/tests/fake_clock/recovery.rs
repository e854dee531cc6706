//! Going back to `bootstrap.servers`.

use kuring_core::metrics::State;
use kuring_testkit::Fault;

use crate::rig::*;

/// An address of broker 1 that it does not advertise, as a load balancer's would be.
const FRONT_DOOR: i32 = 9;
const NO_RECOVERY: (&str, &str) = ("metadata.recovery.strategy", "none");

fn through_front_door(settings: &[(&str, &str)]) -> Rig {
    let mut rig = Rig::new(&[settings, &[("bootstrap.servers", "127.0.0.1:9")]].concat());
    rig.routes.insert(address(FRONT_DOOR), 1);
    rig
}

fn move_all_brokers(rig: &mut Rig) {
    for broker in 1..=3 {
        rig.routes.insert(address(10 + broker), broker);
        rig.model.set_address(broker, address(10 + broker)).unwrap();
    }
}

fn knocks(rig: &Rig) -> usize {
    rig.times_of(Deed::Connect(address(FRONT_DOOR))).len()
}

#[test]
fn a_cluster_that_has_moved_is_found_at_once_unless_the_strategy_is_none() {
    for (settings, is_found) in [(&[][..], true), (&[NO_RECOVERY], false)] {
        let mut rig = through_front_door(settings);
        let topic = rig.warm_up();
        (1..=3).for_each(|broker| rig.kill(broker));
        (1..=3).for_each(|broker| _ = rig.routes.remove(&address(broker)));
        move_all_brokers(&mut rig);
        (1..=3).for_each(|broker| rig.model.start_broker(broker).unwrap());
        let receipt = rig.send(&topic, 0).unwrap();
        rig.run_for(ms(1000));
        assert_eq!(
            (receipt.result().is_some_and(|r| r.is_ok()), knocks(&rig)),
            (is_found, is_found.into())
        );
        rig.run_for(ms(400_000));
        assert_eq!(knocks(&rig), is_found.into());
        assert_eq!(rig.state(), if is_found { State::Ready } else { State::Degraded });
    }
}

#[test]
fn brokers_that_stay_connected_and_silent_are_left_at_the_trigger() {
    let mut rig = through_front_door(&[
        ("metadata.recovery.rebootstrap.trigger.ms", "4000"),
        ("metadata.max.age.ms", "1000"),
    ]);
    let topic = rig.warm_up();
    rig.black_holes = (1..=3).map(address).collect();
    move_all_brokers(&mut rig);
    let took = rig.write(&topic, 0);
    assert!((ms(4990)..ms(5300)).contains(&took), "{took:?}");
    assert_eq!((knocks(&rig), rig.model.records(TOPIC, 0).unwrap().len()), (1, 1));
}

#[test]
fn error_129_closes_every_connection_unless_the_strategy_is_none() {
    for (settings, times) in [(&[][..], 1), (&[NO_RECOVERY], 0)] {
        let mut rig = through_front_door(&[settings, &[("metadata.max.age.ms", "1000")]].concat());
        let topic = rig.warm_up();
        rig.model.inject(Fault::rebootstrap_required()).unwrap();
        while rig.now.since(Default::default()) < ms(1500) {
            (0..3).for_each(|partition| _ = rig.write(&topic, partition));
        }
        let closes = [1, 2, 3].map(|broker| rig.times_of(Deed::Close(address(broker))).len());
        assert_eq!((rig.model.pending_faults(), knocks(&rig), closes), (0, times, [times; 3]));
        assert_eq!(
            rig.model.stats().records(),
            rig.accumulator().metrics(rig.now).traffic.records_written
        );
    }
}

#[test]
fn error_129_for_ever_is_no_storm() {
    let mut rig = through_front_door(&[("metadata.max.age.ms", "1000")]);
    let topic = rig.warm_up();
    rig.model.inject(Fault::rebootstrap_required().times(usize::MAX)).unwrap();
    rig.run_for(ms(60_000));
    assert!((30..90).contains(&knocks(&rig)), "{}", knocks(&rig));
    assert_eq!(rig.state(), State::Degraded);
    rig.model.clear_faults();
    assert!(rig.write(&topic, 0) < ms(1100));
}

#[test]
fn another_cluster_is_asked_for_its_own_producer_id() {
    const NOT_LEADER_OR_FOLLOWER: i16 = 6;
    let mut rig = Rig::new(&[("batch.size", "1")]);
    let topic = rig.warm_up();
    (0..2).for_each(|partition| _ = rig.write(&topic, partition));
    rig.run_for(ms(5000));
    rig.model.set_cluster_id("another").unwrap();
    // Partition 0 is in the middle of a retry when the change is seen, and partition 1 is idle.
    rig.model.inject(Fault::error(NOT_LEADER_OR_FOLLOWER)).unwrap();
    rig.write(&topic, 0);
    (0..4).for_each(|turn| _ = rig.write(&topic, turn % 2));

    let stamps = |partition| -> Vec<_> {
        let batches = rig.model.batches(TOPIC, partition).unwrap();
        batches.iter().map(|batch| (batch.producer_id(), batch.base_sequence())).collect()
    };
    assert_eq!(stamps(0), [(1000, 0), (1000, 1), (1001, 0), (1001, 1)]);
    assert_eq!(stamps(1), [(1000, 0), (1001, 0), (1001, 1)]);
}
