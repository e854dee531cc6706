//! Which topic and partition a record lands in.

use std::collections::BTreeSet;

use crate::support::*;

#[apply(over_both_drivers)]
fn an_explicit_partition_wins_over_the_key(driver: Driver) {
    let rig = Rig::new(driver, 6);
    let (_producer, topic) = rig.start(&[]);
    let send = |n: u64| topic.send(Record::new(&numbered(n, 8)).key("k").partition(n as i32));
    let reported = all_written((0..6).map(|number| send(number).unwrap()));

    assert!(reported.iter().map(Written::partition).eq(0..6));
    rig.assert_log_is_as(&reported);
}

#[apply(over_both_drivers)]
fn keys_land_where_the_java_client_puts_them(driver: Driver) {
    let golden = include_str!("../../../golden/murmur2.jsonl").lines().map(|line| {
        let case: serde_json::Value = serde_json::from_str(line).unwrap();
        (hex::decode(case["key"].as_str().unwrap()).unwrap(), case["of_12"].as_i64().unwrap())
    });
    let cases: Vec<_> = golden.chain([(b"100:48069".to_vec(), 9)]).collect();
    let rig = Rig::new(driver, 12);
    let (_producer, topic) = rig.start(&[]);
    let send = |(number, (key, _))| topic.send(Record::new(&numbered(number, 8)).key(&key));
    let sent: Vec<_> = (0..).zip(cases.clone()).map(send).map(Result::unwrap).collect();

    for stored in rig.assert_log_holds(&all_written(sent)) {
        let (key, partition) = &cases[number_in(&stored) as usize];
        assert_eq!((stored.key(), i64::from(stored.partition())), (Some(&key[..]), *partition));
    }

    let rig = Rig::new(driver, 15);
    let (_producer, of_15) = rig.start(&[]);
    assert_eq!(
        outcome(of_15.send(Record::new("").key("TT0124")).unwrap()).unwrap().partition(),
        10
    );
}

#[apply(over_both_drivers)]
fn keyless_records_stick_for_a_batch_and_then_spread(driver: Driver) {
    let rig = Rig::new(driver, 4);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let mut used = BTreeSet::new();
    wait_until("every partition has had a batch", || {
        let sent: Vec<_> = (0..20).map(|_| topic.send(Record::new("keyless")).unwrap()).collect();
        producer.flush(PATIENCE).unwrap();
        let partitions: BTreeSet<_> = all_written(sent).iter().map(Written::partition).collect();
        assert_eq!(partitions.len(), 1, "one batch's worth went to {partitions:?}");
        used.extend(partitions);
        used.len() == 4
    });
}

#[apply(over_both_drivers)]
fn a_bad_partition_is_refused_and_the_producer_carries_on(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let (producer, topic) = rig.start(&[]);
    for partition in [3, i32::MAX, -1, i32::MIN] {
        let record = || Record::new("lost").partition(partition);
        for error in
            [topic.send(record()).unwrap_err(), topic.try_send(record()).unwrap_err().into()]
        {
            assert_error(&error, ErrorKind::UnknownPartition, &[&rig.topic, "the topic has 3"]);
            assert_eq!(
                (error.partition(), error.fate()),
                (Some(partition), Some(Fate::NotWritten))
            );
        }
    }
    assert_eq!(outcome(send_to(&topic, 2, 0)).unwrap().offset(), Some(0));
    producer.close(PATIENCE).unwrap();
}

#[apply(over_both_drivers)]
fn the_first_send_creates_a_missing_topic(driver: Driver) {
    let rig = Rig::without_topic(crate::cluster(), driver);
    let producer = driver.build(rig.builder(&[]));
    let sent = send_around(&producer.topic(&rig.topic).unwrap(), 1, 0..1000);
    rig.assert_log_is_as(&all_written(sent));
}
