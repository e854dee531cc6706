//! The threads of a driven producer, and its driver in a forked child.

use super::forking::in_child;
use super::{Task, alone};
use crate::support::*;

#[apply(over_both_drivers)]
fn it_has_no_sender_thread_and_a_child_leaves_its_sockets_alone(driver: Driver) {
    alone(|| {
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, topic, turns) = rig.start_driven(&[LINGER_FOR_EVER]);
        assert!(Task::all().all(|task| task.status("Name") != "kuring-sender"));
        send_to(&topic, 0, 0);
        let connections = || producer.metrics().brokers.iter().map(|b| b.connections).sum::<u64>();
        let before = connections();

        let _turns = in_child(turns, |mut turns| {
            assert!(!turns.turn(PATIENCE) && turns.before_await().is_zero());
            assert_eq!(producer.flush(PATIENCE).unwrap_err().kind(), ErrorKind::Closed);
            let (own, own_topic, _own_turns) = rig.start_driven(&[]);
            send_to(&own_topic, 0, 1);
            own.close(PATIENCE).unwrap();
            drop(turns);
        });
        producer.flush(PATIENCE).unwrap();
        rig.assert_log([1, 0]);
        assert_eq!(connections(), before);
    });
}
