//! Flushing, closing and dropping on a healthy cluster.

use std::time::Duration;

use crate::support::*;

#[apply(over_both_drivers)]
fn flush_close_and_drop_each_send_what_lingers(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let mut reported = Vec::new();
    let finishes: [fn(kuring::Producer) -> _; 3] = [
        |producer| producer.flush(PATIENCE).map(|()| Some(producer)),
        |producer| producer.close(PATIENCE).map(|()| Some(producer)),
        |_dropped| Ok(None),
    ];
    for (first, finish) in (0..).step_by(30).zip(finishes) {
        let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
        let sent = send_around(&topic, 3, first..first + 30);
        let _kept = finish(producer).unwrap();
        for mut delivery in sent {
            reported.push(delivery.wait_timeout(Duration::ZERO).expect("no outcome").unwrap());
        }
    }
    rig.assert_log_is_as(&reported);
}

#[apply(over_both_drivers)]
fn a_closed_producer_refuses_and_says_why(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[]);
    producer.clone().close(PATIENCE).unwrap();

    let late = producer.topic("opened-after-close").unwrap();
    for topic in [topic, late] {
        let refusals = [
            topic.send(Record::new("late")).unwrap_err(),
            topic.try_send(Record::new("late")).unwrap_err().into(),
            topic.ready(PATIENCE).unwrap_err(),
        ];
        for error in refusals {
            assert_error(&error, ErrorKind::Closed, &[topic.name(), "closed"]);
        }
    }
    producer.flush(PATIENCE).unwrap();
    producer.close(Duration::ZERO).unwrap();
}
