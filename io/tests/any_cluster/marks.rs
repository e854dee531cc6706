//! `mark()`, as a log shipper uses it to checkpoint.

use std::collections::VecDeque;
use std::time::Duration;

use crate::support::*;

#[test]
fn a_mark_says_ok_only_for_what_is_written_and_while_sending_goes_on() {
    let rig = Rig::new(Driver::io_uring(), 3);
    let (producer, topic) = rig.start(&[]);
    let (mut marks, mut number, mut checkpoints) = (VecDeque::new(), 0, 0);
    wait_until("there have been 50 checkpoints", || {
        let sent = send_around(&topic, 3, number..number + 30);
        marks.push_back((producer.mark(), sent));
        number += 30;
        while let Some(answer) = marks.front_mut().and_then(|m| m.0.wait_timeout(Duration::ZERO)) {
            answer.unwrap();
            for mut delivery in marks.pop_front().unwrap().1 {
                delivery.wait_timeout(Duration::ZERO).expect("the mark came first").unwrap();
            }
            checkpoints += 1;
        }
        checkpoints >= 50
    });
}

#[test]
fn a_mark_hurries_no_batch() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    producer.mark().wait_timeout(PATIENCE).unwrap().unwrap();
    send_to(&topic, 0, 0);
    let mut mark = producer.mark();
    assert!(mark.wait_timeout(MOMENT).is_none());
    send_to(&topic, 0, 1);
    producer.flush(PATIENCE).unwrap();
    mark.wait().unwrap();
    assert_eq!(producer.metrics().traffic.batches_sent, 1);
}

#[test]
fn a_failure_is_reported_by_every_mark_made_before_one_was_read() {
    let rig = Rig::with_topic(Driver::io_uring(), strict_topic(1));
    let (producer, topic) = rig.start(&[]);
    let other_handle = producer.clone();
    let keyless = topic.send(Record::new("no key")).unwrap();
    let [mut first, second, unread] = [(); 3].map(|()| producer.mark());
    outcome(keyless).unwrap_err();
    // The sender has answered the marks by the time it has answered this.
    topic.ready(PATIENCE).unwrap();
    drop(unread);
    let third = producer.mark();

    let answers =
        [first.wait_timeout(PATIENCE).unwrap(), first.wait(), second.wait(), third.wait()];
    for answer in answers.into_iter().chain([other_handle.mark().wait()]) {
        let error = answer.unwrap_err();
        assert_error(&error, ErrorKind::Undelivered, &["without key"]);
        assert_eq!(undelivered(&error), (1, 0, 0));
    }
    producer.mark().wait().unwrap();
    producer.flush(PATIENCE).unwrap();
}
