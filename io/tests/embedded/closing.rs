//! Closing and dropping a producer when things are not going well.

use std::sync::Barrier;
use std::thread;
use std::time::{Duration, Instant};

use crate::staging::*;
use crate::support::*;

#[apply(over_both_drivers)]
fn close_ends_by_its_deadline_and_counts_a_stalled_backlog(driver: Driver) {
    const RECORDS: u64 = 200_000;
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[("request.timeout.ms", "3600000")]);
    outcome(send_to(&topic, 0, 0)).unwrap();
    rig.cluster.pause_broker(1).unwrap();
    let sent = send_around(&topic, 1, 1..1 + RECORDS);
    assert_eq!(undelivered(&producer.flush(MOMENT).unwrap_err()), (0, 0, RECORDS));

    let began = Instant::now();
    let error = producer.close(MOMENT).unwrap_err();
    assert!((MOMENT..PATIENCE).contains(&began.elapsed()));
    assert_error(&error, ErrorKind::Undelivered, &["200000 records", "closed", "broker 1"]);
    let errors = sent.into_iter().map(|mut d| d.wait_timeout(Duration::ZERO).unwrap().unwrap_err());
    let unknown = errors.filter(|error| error.fate() == Some(Fate::Unknown)).count() as u64;
    assert!(0 < unknown && unknown < RECORDS);
    assert_eq!(undelivered(&error), (RECORDS - unknown, unknown, 0));
    producer.close(MOMENT).unwrap();

    rig.cluster.resume_broker(1).unwrap();
    thread::sleep(MOMENT);
    assert!(rig.cluster.stats().records() <= 1 + unknown, "a record that was not written is there");
}

#[apply(over_both_drivers)]
fn the_earliest_of_racing_closes_holds_and_each_handle_is_told(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[("request.timeout.ms", "3600000")]);
    rig.cluster.hold_answers(1).unwrap();
    send_to(&topic, 0, 0);
    rig.wait_for_in_flight(1, 1);

    let close = |timeout| {
        let handle = producer.clone();
        thread::spawn(move || handle.close(timeout).unwrap_err())
    };
    for closer in [10 * PATIENCE, 10 * PATIENCE, MOMENT].map(close) {
        assert_eq!(undelivered(&closer.join().unwrap()), (0, 1, 0));
    }
}

#[apply(over_both_drivers)]
fn a_send_that_races_a_close_is_either_refused_or_written(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 4);
    let mut accepted = 0;
    for _ in 0..30 {
        let (producer, topic) = rig.start(&[SMALL_SLAB]);
        let start = Barrier::new(5);
        let send_until_closed = || {
            start.wait();
            let sent = std::iter::repeat_with(|| topic.send(Record::new("racing")));
            sent.map_while(|sent| sent.map_err(|e| assert_eq!(e.kind(), ErrorKind::Closed)).ok())
                .count()
        };
        let close = || {
            start.wait();
            producer.close(PATIENCE).unwrap();
        };
        thread::scope(|scope| {
            let senders = [(); 3].map(|()| scope.spawn(send_until_closed));
            scope.spawn(close);
            close();
            let written = rig.cluster.stats().records();
            accepted += senders.map(|sender| sender.join().unwrap() as u64).iter().sum::<u64>();
            assert_eq!(written, accepted);
        });
    }
}

#[apply(over_both_drivers)]
fn only_the_last_clones_drop_closes(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let mut lingering = send_to(&topic, 0, 0);
    let last = producer.clone();
    drop((producer, topic));
    assert!(lingering.wait_timeout(MOMENT).is_none());

    let topic = last.topic(&rig.topic).unwrap();
    send_to(&topic, 0, 1);
    drop(last);
    rig.assert_log(0..2);
    assert_error(&topic.send(Record::new("")).unwrap_err(), ErrorKind::Closed, &["last clone"]);
}

#[apply(over_both_drivers)]
fn a_drop_gives_up_on_a_stalled_broker_after_request_timeout_ms(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let timeouts = [("request.timeout.ms", "300"), ("delivery.timeout.ms", "3600000")];
    let (producer, topic) = rig.start(&timeouts);
    rig.cluster.pause_broker(1).unwrap();
    let delivery = send_to(&topic, 0, 0);
    drop(producer);
    assert_error(&outcome(delivery).unwrap_err(), ErrorKind::Closed, &["closed", "broker 1"]);
}
