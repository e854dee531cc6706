//! What a mark waits for, and what it says when the producer has gone.

use std::time::Duration;

use crate::support::*;

#[test]
fn it_waits_for_earlier_records_of_every_partition_and_for_no_later_one() {
    let rig = Rig::new(Driver::io_uring(), 3);
    let (producer, topic) = rig.start(&[]);
    [1, 2].into_iter().for_each(|broker| rig.cluster.hold_answers(broker).unwrap());
    send_to(&topic, 0, 0);
    let mut before = producer.mark();
    outcome(send_to(&topic, 2, 1)).unwrap();
    send_to(&topic, 1, 2);
    let mut after = producer.mark();
    assert!(before.wait_timeout(MOMENT).is_none());

    rig.cluster.release_answers(1).unwrap();
    before.wait_timeout(PATIENCE).unwrap().unwrap();
    assert!(after.wait_timeout(MOMENT).is_none());
    rig.cluster.release_answers(2).unwrap();
    after.wait_timeout(PATIENCE).unwrap().unwrap();
}

#[test]
fn one_that_is_dropped_unread_leaves_its_failures_to_the_next_flush() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[]);
    rig.fail_records(&topic, 0..2);
    let answered = producer.mark();
    topic.ready(PATIENCE).unwrap();
    drop((answered, producer.mark()));
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (2, 0, 0));
}

#[test]
fn it_is_answered_during_and_after_a_close_and_outlives_its_producer() {
    for is_stuck in [false, true] {
        let rig = Rig::on_one_broker(Driver::io_uring(), 1);
        let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
        let other_handle = producer.clone();
        if is_stuck {
            rig.cluster.hold_answers(1).unwrap();
        }
        send_around(&topic, 1, 0..3);
        let before = producer.mark();
        assert_eq!(producer.close(if is_stuck { MOMENT } else { PATIENCE }).is_err(), is_stuck);
        producer.mark().wait().unwrap();
        let after = other_handle.mark();
        drop((producer, other_handle, topic));

        for mut mark in [before, after] {
            let counts = mark.wait_timeout(Duration::ZERO).unwrap().map_err(|e| undelivered(&e));
            let failed = counts.err().map(|(not_written, unknown, _)| not_written + unknown);
            assert_eq!(failed, is_stuck.then_some(3));
        }
    }
}
