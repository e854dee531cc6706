//! Records and batches that are too large for the producer or for the topic.

use crate::support::*;

const MESSAGE_TOO_LARGE: i16 = 10;

#[apply(over_both_drivers)]
fn a_record_too_large_for_the_producer_is_refused_by_the_send(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let cases = [("max.request.size", "1048576", 0), ("buffer.memory", "1000000", 2)];
    for (key, limit, number) in cases {
        let (producer, topic) = rig.start(&[(key, limit)]);
        let oversized = vec![0; limit.parse().unwrap()];
        send_to(&topic, 0, number);
        let error = topic.send(Record::new(&oversized)).unwrap_err();
        topic.send(Record::new(&numbered(number + 1, 990_000))).unwrap();

        assert_error(&error, ErrorKind::RecordTooLarge, &[&rig.topic, key]);
        assert_eq!(error.fate(), Some(Fate::NotWritten));
        producer.close(PATIENCE).unwrap();
    }
    rig.assert_log(0..4);
}

#[apply(over_both_drivers)]
fn a_record_too_large_for_the_topic_fails_alone(driver: Driver) {
    let rig = Rig::with_topic(driver, TopicConfig::new(1).set("max.message.bytes", 2000));
    let (producer, topic, heard) = rig.start_listening(&[LINGER_FOR_EVER]);
    let mut sent = Vec::new();
    // It comes first, between others and last, and each time shares a batch or a flush with them.
    for neighbours_before in [0, 2, 5] {
        let first = sent.len() as u64;
        sent.extend(send_around(&topic, 1, first..first + neighbours_before));
        let oversized = topic.send(Record::new(&[0; 3000]).token(7)).unwrap();
        sent.extend(send_around(&topic, 1, first + neighbours_before..first + 5));
        let flushed = producer.flush(PATIENCE).unwrap_err();

        assert_error(&flushed, ErrorKind::Undelivered, &["max.message.bytes"]);
        assert_eq!(undelivered(&flushed), (1, 0, 0));
        for error in [outcome(oversized).unwrap_err(), heard.try_recv().unwrap().1.unwrap_err()] {
            assert_error(&error, ErrorKind::RecordTooLarge, &["not written", "max.message.bytes"]);
            assert_eq!((error.topic(), error.partition()), (Some(&*rig.topic), Some(0)));
            assert_eq!(error.broker(), rig.cluster.leader(&rig.topic, 0).unwrap());
            assert_eq!(error.broker_code(), Some(MESSAGE_TOO_LARGE));
            assert_eq!(error.fate(), Some(Fate::NotWritten));
        }
    }
    rig.assert_log_is_as(&all_written(sent));
}

#[apply(over_both_drivers)]
fn grown_batches_are_split_for_a_topic_with_a_small_limit(driver: Driver) {
    let rig = Rig::with_topic(driver, TopicConfig::new(2).set("max.message.bytes", 40_000));
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let sent = send_around(&topic, 2, 0..50_000);
    producer.flush(PATIENCE).unwrap();
    rig.assert_log_is_as(&all_written(sent));
}
