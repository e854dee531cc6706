//! When the producer goes back to `bootstrap.servers`.

use kuring_core::metrics::State;
use kuring_testkit::Fault;

use super::fixture::*;

/// An address of broker 1 that it does not advertise, as a load balancer's would be.
const FRONT_DOOR: i32 = 9;
const NO_RECOVERY: (&str, &str) = ("metadata.recovery.strategy", "none");

fn through_front_door(settings: &[(&str, &str)]) -> Fixture {
    let mut test = Fixture::new(&[settings, &[("bootstrap.servers", "127.0.0.1:9")]].concat());
    test.network.routes.insert(address(FRONT_DOOR), 1);
    test
}

fn move_all_brokers(test: &mut Fixture) {
    for broker in 1..=3 {
        test.network.routes.insert(address(10 + broker), broker);
        test.network.model.set_address(broker, address(10 + broker)).unwrap();
    }
}

fn knocks(test: &Fixture) -> usize {
    test.times_of(Deed::Connect(address(FRONT_DOOR))).len()
}

#[test]
fn a_cluster_that_has_moved_is_found_at_once_unless_the_strategy_is_none() {
    for (settings, is_found) in [(&[][..], true), (&[NO_RECOVERY], false)] {
        let mut test = through_front_door(settings);
        let topic = test.warm_up();
        (1..=3).for_each(|broker| test.kill(broker));
        (1..=3).for_each(|broker| _ = test.network.routes.remove(&address(broker)));
        move_all_brokers(&mut test);
        (1..=3).for_each(|broker| test.network.model.start_broker(broker).unwrap());
        let receipt = test.send(&topic, 0).unwrap();
        test.run_for(ms(1000));
        assert_eq!(
            (receipt.result().is_some_and(|r| r.is_ok()), knocks(&test)),
            (is_found, usize::from(is_found))
        );
        test.run_for(ms(400_000));
        assert_eq!(knocks(&test), usize::from(is_found));
        assert_eq!(test.state(), if is_found { State::Ready } else { State::Degraded });
    }
}

#[test]
fn brokers_that_stay_connected_and_silent_are_left_at_the_trigger() {
    let mut test = through_front_door(&[
        ("metadata.recovery.rebootstrap.trigger.ms", "4000"),
        ("metadata.max.age.ms", "1000"),
    ]);
    let topic = test.warm_up();
    test.network.black_holes = (1..=3).map(address).collect();
    move_all_brokers(&mut test);
    let took = test.write(&topic, 0);
    assert!((ms(4990)..ms(5300)).contains(&took), "{took:?}");
    assert_eq!((knocks(&test), test.network.model.records(TOPIC, 0).unwrap().len()), (1, 1));
}

#[test]
fn error_129_closes_every_connection_unless_the_strategy_is_none() {
    for (settings, times) in [(&[][..], 1), (&[NO_RECOVERY], 0)] {
        let mut test = through_front_door(&[settings, &[("metadata.max.age.ms", "1000")]].concat());
        let topic = test.warm_up();
        test.network.model.inject(Fault::rebootstrap_required()).unwrap();
        while test.now().since(Default::default()) < ms(1500) {
            (0..3).for_each(|partition| _ = test.write(&topic, partition));
        }
        let closes = [1, 2, 3].map(|broker| test.times_of(Deed::Close(address(broker))).len());
        assert_eq!(
            (test.network.model.pending_faults(), knocks(&test), closes),
            (0, times, [times; 3])
        );
        assert_eq!(
            test.network.model.stats().records(),
            test.accumulator().metrics(test.now()).traffic.records_written
        );
    }
}

#[test]
fn error_129_for_ever_is_no_storm() {
    let mut test = through_front_door(&[("metadata.max.age.ms", "1000")]);
    let topic = test.warm_up();
    test.network.model.inject(Fault::rebootstrap_required().times(usize::MAX)).unwrap();
    test.run_for(ms(60_000));
    assert!((30..90).contains(&knocks(&test)), "{}", knocks(&test));
    assert_eq!(test.state(), State::Degraded);
    test.network.model.clear_faults();
    assert!(test.write(&topic, 0) < ms(1100));
}

#[test]
fn another_cluster_is_asked_for_its_own_producer_id() {
    const NOT_LEADER_OR_FOLLOWER: i16 = 6;
    let mut test = Fixture::new(&[("batch.size", "1")]);
    let topic = test.warm_up();
    (0..2).for_each(|partition| _ = test.write(&topic, partition));
    test.run_for(ms(5000));
    test.network.model.set_cluster_id("another").unwrap();
    // Partition 0 is in the middle of a retry when the change is seen, and partition 1 is idle.
    test.network.model.inject(Fault::error(NOT_LEADER_OR_FOLLOWER)).unwrap();
    test.write(&topic, 0);
    (0..4).for_each(|turn| _ = test.write(&topic, turn % 2));

    let stamps = |partition| -> Vec<_> {
        let batches = test.network.model.batches(TOPIC, partition).unwrap();
        batches.iter().map(|batch| (batch.producer_id(), batch.base_sequence())).collect()
    };
    assert_eq!(stamps(0), [(1000, 0), (1000, 1), (1001, 0), (1001, 1)]);
    assert_eq!(stamps(1), [(1000, 0), (1001, 0), (1001, 1)]);
}
