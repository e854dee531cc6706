//! What the sender thread does when it has no work.

use std::thread;

use rustix::thread::sched_getcpu;

use super::{Task, alone};
use crate::support::*;

/// Waits for a moment that `sender` spends wholly asleep, or wholly awake.
#[track_caller]
pub(super) fn wait_for_unbroken(sender: &Task, asleep: bool) {
    wait_until(if asleep { "the sender parks" } else { "the sender spins" }, || {
        let before = (sender.is_asleep(), sender.sleeps());
        thread::sleep(MOMENT);
        before.0 == asleep && (sender.is_asleep(), sender.sleeps()) == before
    });
}

#[apply(over_both_drivers)]
fn it_parks_by_default_and_a_send_wakes_it(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let (_producer, topic) = rig.start(&[]);
        for number in 0..2 {
            wait_for_unbroken(&Task::sender(), true);
            outcome(send_to(&topic, 0, number)).unwrap();
        }
    });
}

#[apply(over_both_drivers)]
fn it_parks_while_records_wait_for_a_frozen_or_dead_broker(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, topic) = rig.start(&[]);
        rig.cluster.pause_broker(1).unwrap();
        send_around(&topic, 1, 0..1000);
        wait_for_unbroken(&Task::sender(), true);
        rig.cluster.stop_broker(1).unwrap();
        wait_for_unbroken(&Task::sender(), true);
        rig.cluster.start_broker(1).unwrap();
        producer.flush(PATIENCE).unwrap();
        wait_for_unbroken(&Task::sender(), true);
    });
}

#[apply(over_both_drivers)]
fn it_spins_when_asked_to_and_still_serves(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let builders =
            [rig.builder(&[("sender.idle", "spin")]), rig.builder(&[]).low_latency(sched_getcpu())];
        let mut reported = Vec::new();
        for (first, builder) in (0..).step_by(1000).zip(builders) {
            let (producer, topic) = rig.start_from(builder);
            wait_for_unbroken(&Task::sender(), false);
            rig.cluster.drop_connections();
            reported.extend(all_written(send_around(&topic, 1, first..first + 1000)));
            producer.close(PATIENCE).unwrap();
        }
        rig.assert_log_is_as(&reported);
    });
}
