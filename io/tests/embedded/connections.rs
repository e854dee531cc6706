//! Several connections to one broker, under faults.

use crate::staging::*;
use crate::support::*;

const FOUR: (&str, &str) = ("connections.per.broker", "4");

#[apply(over_both_drivers)]
fn each_has_its_own_requests_in_flight(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 8);
    let one_at_a_time = ("max.in.flight.requests.per.connection", "1");
    let (producer, topic) = rig.start(&[FOUR, one_at_a_time, ("batch.size", "200")]);
    let mut written = all_written(send_around(&topic, 8, 0..8));
    rig.cluster.hold_answers(1).unwrap();
    let sent = send_around(&topic, 8, 8..800);
    wait_until("each has one", || producer.metrics().brokers[0].requests_in_flight == 4);
    rig.wait_for_in_flight(1, 1);
    assert_eq!(rig.cluster.in_flight(1).unwrap(), 1);
    rig.cluster.release_answers(1).unwrap();
    written.extend(all_written(sent));
    rig.assert_log_is_as(&written);
    assert_eq!(rig.cluster.stats().max_partitions_per_request(), 2);
}

#[test]
fn only_those_that_have_a_partition_are_made() {
    let rig = Rig::on_one_broker(Driver::POLL, 2);
    let (producer, topic) = rig.start(&[FOUR]);
    all_written(send_around(&topic, 2, 0..100));
    assert_eq!(producer.metrics().brokers[0].connections, 2);
}

#[apply(over_both_drivers)]
fn order_holds_while_leaders_move_and_connections_drop(driver: Driver) {
    let rig = Rig::new(driver, 9);
    let settings = [FOUR, QUICK_RETRIES, ("reconnect.backoff.ms", "1"), ("batch.size", "500")];
    let (_producer, topic) = rig.start(&settings);
    let mut sent = Vec::new();
    for round in 0..18 {
        sent.extend(send_around(&topic, 9, round * 900..(round + 1) * 900));
        rig.cluster.move_leader(&rig.topic, round as i32 % 9, 1 + round as i32 / 2 % 3).unwrap();
        if round % 3 == 0 {
            rig.cluster.drop_connections();
        }
    }
    rig.assert_log_is_as(&all_written(sent));
}

#[test]
fn a_broker_that_is_down_is_one_problem_and_comes_back_whole() {
    let rig = Rig::on_one_broker(Driver::POLL, 4);
    let (producer, topic) = rig.start(&[FOUR, ("reconnect.backoff.max.ms", "50")]);
    let mut written = all_written(send_around(&topic, 4, 0..4));
    rig.cluster.stop_broker(1).unwrap();
    let sent = send_around(&topic, 4, 4..8);
    let about_it =
        || producer.status().problems().iter().filter(|it| it.broker() == Some(1)).count();
    wait_until("the broker is a problem", || about_it() > 0);
    std::thread::sleep(MOMENT);
    assert_eq!(about_it(), 1);
    assert!(!producer.metrics().brokers[0].connected);

    rig.cluster.start_broker(1).unwrap();
    written.extend(all_written(sent));
    wait_until("no problem is left", || producer.status().problems().is_empty());
    rig.assert_log_is_as(&written);
}
