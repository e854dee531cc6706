//! With `metadata.wait=false`, records are accepted before their topic exists, and land when it does.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::time::Duration;

use kuring::serializer::{BytesSerializer, StringSerializer};
use kuring::{Producer, TopicView, TypedRecord, TypedTopic};

use crate::support::*;

/// A send that waited would fail, and the topic comes only when the test creates it.
pub(crate) const HOLDING: [(&str, &str); 3] =
    [("metadata.wait", "false"), ("allow.auto.create.topics", "false"), ("max.block.ms", "0")];

impl Rig {
    /// A rig whose topic does not exist yet.
    pub(crate) fn before_its_topic(driver: Driver) -> Self {
        Self::without_topic(crate::cluster(), driver)
    }

    pub(crate) fn holding(&self, settings: &[(&str, &str)]) -> kuring::Builder {
        self.builder(&[&HOLDING, settings].concat())
    }

    pub(crate) fn start_holding(&self, settings: &[(&str, &str)]) -> (Producer, Topic) {
        let producer = self.driver.build(self.holding(settings));
        let topic = producer.topic(&self.topic).unwrap();
        (producer, topic)
    }

    pub(crate) fn create(&self, partitions: i32) {
        self.cluster.create_topic_with(&self.topic, &TopicConfig::new(partitions)).unwrap();
    }
}

#[apply(over_both_drivers)]
fn every_verb_takes_a_record_that_lands_where_it_would_have(driver: Driver) {
    const HELD: u64 = 3000;
    let rig = Rig::before_its_topic(driver);
    let (tell, heard) = mpsc::channel();
    let tell_callback = tell.clone();
    let producer = driver.build(rig.holding(&[]).listener(move |token, outcome| {
        tell.send((token, outcome.result().unwrap().clone())).unwrap();
    }));
    let topic = producer.topic(&rig.topic).unwrap();
    let typed: TypedTopic<str, [u8]> = topic.typed(StringSerializer, BytesSerializer);
    // Records that are `HELD` apart have the same key or partition.
    let send = |number: u64| {
        let (value, turn) = (numbered(number, 100), number % HELD);
        let (key, tell) = (format!("key {turn}"), tell_callback.clone());
        let (keyed, pieces) = (Record::new(&value).key(&key), [&value[..3], &value[3..]]);
        let copy = |out: &mut [u8]| {
            out.copy_from_slice(&value);
            true
        };
        match turn % 10 {
            0 => topic.send(keyed.partition((turn % 7) as i32)).unwrap(),
            1 => topic.try_send(keyed.token(number)).unwrap(),
            2 => pollster::block_on(topic.send_async(keyed.header("a", "b"))).unwrap(),
            3 => producer.send(&rig.topic, Record::from_pieces(&pieces).key(&key)).unwrap(),
            4 => producer.try_send(&rig.topic, keyed).unwrap(),
            5 => pollster::block_on(producer.send_async(&rig.topic, keyed)).unwrap(),
            6 => typed.send(TypedRecord::new(&value[..]).key(&key[..])).unwrap().unwrap(),
            7 => {
                topic.send(Record::in_place(9, |_| false)).unwrap_err();
                topic.send(Record::in_place(100, copy).key(&key)).unwrap()
            }
            8 => topic
                .send(keyed.on_delivery(move |outcome| {
                    tell.send((number, outcome.result().unwrap().clone())).unwrap();
                }))
                .unwrap(),
            _ => topic.send(Record::new(&value)).unwrap(),
        }
    };
    let mut sent: Vec<_> = (0..HELD).map(send).collect();
    let mut mark = producer.mark();
    assert_eq!(undelivered(&producer.flush(MOMENT).unwrap_err()), (0, 0, HELD));

    rig.create(7);
    topic.ready(PATIENCE).unwrap();
    sent.extend((HELD..2 * HELD).map(send));
    mark.wait_timeout(PATIENCE).unwrap().unwrap();
    assert!(sent[..HELD as usize].iter_mut().all(|it| it.wait_timeout(Duration::ZERO).is_some()));
    producer.close(PATIENCE).unwrap();

    let written = all_written(sent);
    rig.assert_log_is_as(&written);
    let (held, direct) = written.split_at(HELD as usize);
    for (number, (held, direct)) in held.iter().zip(direct).enumerate() {
        assert!(number % 10 == 9 || held.partition() == direct.partition(), "record {number}");
    }
    let keyless = held.iter().skip(9).step_by(10).map(Written::partition);
    assert!(BTreeSet::from_iter(keyless).len() > 1, "keyless records are spread");
    let heard: Vec<_> = heard.try_iter().collect();
    assert_eq!(heard.len(), written.len() / 5);
    assert!(heard.iter().all(|(number, outcome)| *outcome == written[*number as usize]));
}

#[test]
fn a_record_that_has_no_partition_to_go_to_fails_alone() {
    let rig = Rig::before_its_topic(Driver::io_uring());
    let by_key = |_: &TopicView<'_>, key: Option<&[u8]>, value: Option<&[u8]>| match key? {
        b"panic" => std::panic::resume_unwind(Box::new(())),
        b"astray" => Some(3),
        _ => Some(1 + i32::from(value.is_some())),
    };
    let (producer, mut outcomes) = rig.driver.build_polled(rig.holding(&[]).partitioner(by_key));
    let values: Vec<_> = (0..3).map(|number| numbered(number, 20)).collect();
    let pieces = [&values[1][..]];
    let records = [
        Record::new(&values[0]).key("whole"),
        Record::new("a").partition(99),
        Record::new("b").partition(-1),
        Record::from_pieces(&pieces).key("in pieces"),
        Record::new("c").key("panic"),
        Record::new("d").key("astray"),
        Record::new(&values[2]).key("whole"),
    ];
    let send = |(token, record): (u64, Record<'_>)| producer.send(&rig.topic, record.token(token));
    let sent: Vec<_> = (0..).zip(records).map(|record| send(record).unwrap()).collect();
    rig.create(3);
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (4, 0, 0));

    let mut polled = Vec::new();
    while outcomes.poll(1, |token, outcome| {
        let value = outcome.failed_record().and_then(|record| Some(record.value()?[0]));
        polled.push((token, outcome.partition(), value));
    }) > 0
    {}
    polled.sort_unstable();
    let [a, b, c, d] = [b'a', b'b', b'c', b'd'].map(Some);
    let expected =
        [(0, 2, None), (1, 99, a), (2, -1, b), (3, 1, None), (4, -1, c), (5, 3, d), (6, 2, None)];
    assert_eq!(polled, expected);

    let (written, failed): (Vec<_>, Vec<_>) =
        sent.into_iter().map(outcome).partition(Result::is_ok);
    rig.assert_log_is_as(&written.into_iter().flatten().collect::<Vec<_>>());
    let failed: Vec<_> = failed.into_iter().map(Result::unwrap_err).collect();
    assert_error(&failed[0], ErrorKind::UnknownPartition, &["partition 99", "the topic has 3"]);
    assert_error(&failed[1], ErrorKind::UnknownPartition, &["partition -1"]);
    assert_error(&failed[2], ErrorKind::InvalidRecord, &["the partitioner panicked"]);
    assert_error(&failed[3], ErrorKind::UnknownPartition, &["partition 3"]);
    for (error, value) in failed.iter().zip([b"a", b"b", b"c", b"d"]) {
        assert_eq!(error.fate(), Some(Fate::NotWritten));
        assert_eq!(error.failed_record().unwrap().value(), Some(&value[..]));
    }
    let metrics = producer.metrics();
    assert_eq!((metrics.buffer_used_bytes, metrics.traffic.records_pending), (0, 0));
}

#[test]
fn a_record_whose_topic_never_comes_times_out_with_the_cause_while_others_are_written() {
    let rig = Rig::new(Driver::io_uring(), 1);
    let hasty = [("delivery.timeout.ms", "3000"), ("request.timeout.ms", "2000")];
    let (producer, topic) = rig.start_holding(&hasty);
    let mistyped = format!("{}-mistyped", rig.topic);
    let keyed = producer.try_send(&mistyped, Record::new("lost").key("k")).unwrap();
    let named = producer.try_send(&mistyped, Record::new("lost").partition(4)).unwrap();
    assert_eq!(outcome(send_to(&topic, 0, 0)).unwrap().offset(), Some(0));

    for (delivery, partition) in [(keyed, None), (named, Some(4))] {
        let error = outcome(delivery).unwrap_err();
        let phrases = [&mistyped, "delivery.timeout.ms", "UNKNOWN_TOPIC_OR_PARTITION"];
        assert_error(&error, ErrorKind::TimedOut, &phrases);
        assert_eq!((error.fate(), error.partition()), (Some(Fate::NotWritten), partition));
        assert_eq!(error.failed_record().unwrap().value(), Some(&b"lost"[..]));
    }
    assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (2, 0, 0));
}

#[test]
fn a_first_record_by_name_has_its_topic_created() {
    let rig = Rig::before_its_topic(Driver::POLL);
    let producer = rig.driver.build(rig.holding(&[("allow.auto.create.topics", "true")]));
    let send = |number| producer.try_send(&rig.topic, Record::new(&numbered(number, 8))).unwrap();
    let sent: Vec<_> = (0..50).map(send).collect();
    producer.close(PATIENCE).unwrap();
    rig.assert_log_is_as(&all_written(sent));
}

/// These need Kafka 2.5, so the runs on imitations of older brokers leave them out by this name.
mod transactions {
    use super::*;

    #[test]
    fn a_commit_waits_for_held_records_and_an_abort_fails_them() {
        let rig = Rig::before_its_topic(Driver::io_uring());
        let builder = rig.holding(&[("max.block.ms", "60000")]).transactional_id(&rig.topic);
        let producer = builder.build_transactional().unwrap();
        let topic = producer.topic(&rig.topic).unwrap();

        let aborted = producer.begin().unwrap();
        let lost = aborted.try_send(&topic, Record::new("lost")).unwrap();
        aborted.abort().unwrap();
        assert_eq!(outcome(lost).unwrap_err().kind(), ErrorKind::Aborted);

        let transaction = producer.begin().unwrap();
        let send = |number: u64| {
            let value = numbered(number, 50);
            transaction.try_send(&topic, Record::new(&value).key(&value)).unwrap()
        };
        let sent: Vec<_> = (0..100).map(send).collect();
        let (task, commit) = start_waiting(transaction.commit_async());
        rig.create(3);
        task.finish(commit).unwrap();
        let written = all_written(sent);
        // A consumer sees the records once the coordinator has written its markers.
        wait_until("the records can be read", || rig.read().len() == written.len());
        rig.assert_log_is_as(&written);
    }
}
