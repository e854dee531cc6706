//! A record is read back as it was sent.

use std::thread;
use std::time::Duration;

use kuring::Header;

use crate::support::*;

#[apply(over_both_drivers)]
fn null_empty_and_filled_stay_apart(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[]);
    let every_byte: Vec<u8> = (0..=u8::MAX).collect();
    let kinds = [None, Some(&[][..]), Some(&every_byte[..])];
    let pairs: Vec<_> = kinds.iter().flat_map(|key| kinds.map(|value| (*key, value))).collect();
    for (key, value) in &pairs {
        let record = value.map_or_else(Record::tombstone, Record::new);
        topic.send(key.iter().fold(record, |record, key| record.key(*key))).unwrap();
    }
    producer.flush(PATIENCE).unwrap();

    let log = rig.read();
    assert_eq!(log.iter().map(|stored| (stored.key(), stored.value())).collect::<Vec<_>>(), pairs);
}

#[apply(over_both_drivers)]
fn headers_keep_their_order_repeats_and_nulls(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[]);
    let odd = [Header::null("null"), Header::new("empty", ""), Header::new("", "ключ")];
    let names: Vec<String> = (0..200).map(|number| format!("ключ-{number}")).collect();
    for record in [
        Record::new("none"),
        Record::new("repeated").header("a", "1").header("b", "2").header("a", "3"),
        Record::tombstone().headers(&odd),
        names.iter().fold(Record::new("many"), |record, name| record.header(name, name)),
    ] {
        topic.send(record).unwrap();
    }
    producer.flush(PATIENCE).unwrap();

    let log = rig.read();
    let found: Vec<Vec<_>> = log.iter().map(|stored| stored.headers().collect()).collect();
    let filled = |key, value: &'static str| (key, Some(value.as_bytes()));
    let expected = [
        vec![],
        vec![filled("a", "1"), filled("b", "2"), filled("a", "3")],
        vec![("null", None), filled("empty", ""), filled("", "ключ")],
        names.iter().map(|name| (&**name, Some(name.as_bytes()))).collect(),
    ];
    assert_eq!(found, expected);
}

#[apply(over_both_drivers)]
fn a_timestamp_is_the_callers_or_the_time_of_the_send(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    // They share a batch, so some are far before its first timestamp and some far after.
    let given = [1_700_000_000_000, 0, 1000, 1_700_000_000_001, 999];
    let stamped = |(number, at)| topic.send(Record::new(&numbered(number, 8)).timestamp(at));
    let mut sent: Vec<_> = (0..).zip(given).map(stamped).map(Result::unwrap).collect();
    let before = unix_millis();
    sent.push(send_to(&topic, 0, 5));
    let during = before..=unix_millis();
    let negative = topic.send(Record::new("").timestamp(-5)).unwrap_err();
    producer.flush(PATIENCE).unwrap();

    assert_error(&negative, ErrorKind::InvalidRecord, &["-5", "negative"]);
    let reported = all_written(sent);
    assert_eq!(reported[..5].iter().map(Written::timestamp).collect::<Vec<_>>(), given);
    assert!(during.contains(&reported[5].timestamp()), "{:?} {during:?}", reported[5]);
    rig.assert_log_is_as(&reported);
}

/// The sender opens a stream's batches ahead of their first records, whatever those turn out to be.
#[apply(over_both_drivers)]
fn a_steady_stream_keeps_its_timestamps_from_one_batch_to_the_next(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (_producer, topic) = rig.start(&[("linger.ms", "3")]);
    let (mut random, now) = (fastrand::Rng::with_seed(5), unix_millis());
    let given: Vec<_> = (0..2000).map(|number| now - random.i64(0..1 << (number % 24))).collect();
    let send = |(number, at)| {
        thread::sleep(Duration::from_micros(100));
        let value = numbered(number, if random.u8(..100) == 0 { 40_000 } else { 8 });
        let record = Record::new(&value).timestamp(at);
        topic.send(if random.bool() { record } else { record.header("a", "1") }).unwrap()
    };
    let reported = all_written((0..).zip(given.clone()).map(send).collect::<Vec<_>>());

    assert_eq!(reported.iter().map(Written::timestamp).collect::<Vec<_>>(), given);
    rig.assert_log_is_as(&reported);
}

#[apply(over_both_drivers)]
fn a_log_append_time_topic_reports_the_brokers_time(driver: Driver) {
    let config = TopicConfig::new(1).set("message.timestamp.type", "LogAppendTime");
    let rig = Rig::with_topic(driver, config);
    let (_producer, topic) = rig.start(&[]);
    let before = unix_millis();
    let send = |number| topic.send(Record::new(&numbered(number, 8)).timestamp(1000)).unwrap();
    let reported = all_written([send(0), send(1)]);

    assert!((before..=unix_millis()).contains(&reported[0].timestamp()), "{reported:?}");
    rig.assert_log_is_as(&reported);
}
