//! The partitioners other than the default.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;

use kuring::{Builder, Partitioner, TopicView};

use crate::support::*;

const CLASSES: &str = "org.apache.kafka.clients.producer";

/// Sends `batches` times 24 records with this key, and returns the partitions of each 24.
fn place(rig: &Rig, builder: Builder, key: Option<&str>, batches: usize) -> Vec<Vec<i32>> {
    let builder = builder.set("buffer.memory", 1 << 20).set(LINGER_FOR_EVER.0, LINGER_FOR_EVER.1);
    let (producer, topic) = rig.start_from(builder);
    let batch = |_| {
        let send = |_| topic.send(key.into_iter().fold(Record::new(""), Record::key)).unwrap();
        let sent: Vec<_> = (0..24).map(send).collect();
        producer.flush(PATIENCE).unwrap();
        all_written(sent).iter().map(Written::partition).collect()
    };
    (0..batches).map(batch).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Placement {
    Always(i32),
    Sticky,
    Scattered,
}

/// With 12 partitions, chance gives a wrong answer once in 12^11 times.
fn placement(rig: &Rig, builder: Builder, key: Option<&str>) -> Placement {
    let batches = place(rig, builder, key, 12);
    let count = |partitions: &[i32]| BTreeSet::from_iter(partitions).len();
    if count(&batches.concat()) == 1 {
        Placement::Always(batches[0][0])
    } else if batches.iter().filter(|batch| count(batch) == 1).count() >= 10 {
        // A sticky partition is left early if its broker lags, as a real one may under load.
        Placement::Sticky
    } else {
        assert_eq!(count(&batches.concat()), 12, "{batches:?}");
        Placement::Scattered
    }
}

#[test]
fn each_of_librdkafkas_treats_null_empty_and_filled_keys_as_it_does_there() {
    use Placement::{Always, Scattered, Sticky};
    let rig = Rig::new(Driver::io_uring(), 12);
    let cases = [
        ("random", [Sticky, Scattered, Scattered]),
        ("consistent", [Always(0), Always(0), Always(11)]),
        ("consistent_random", [Sticky, Sticky, Always(11)]),
        ("murmur2", [Always(9), Always(9), Always(4)]),
        ("murmur2_random", [Sticky, Always(9), Always(4)]),
        ("fnv1a", [Always(3), Always(3), Always(5)]),
        ("fnv1a_random", [Sticky, Always(3), Always(5)]),
    ];
    for (name, expected) in cases {
        let of = |key| placement(&rig, rig.builder(&[("partitioner", name)]), key);
        assert_eq!([None, Some(""), Some("kafka")].map(of), expected, "{name}");
    }
}

#[test]
fn the_key_that_broke_a_join_lands_as_in_the_client_that_was_chosen() {
    let rig = Rig::new(Driver::io_uring(), 15);
    for (name, partition) in [("murmur2_random", 10), ("consistent_random", 9)] {
        let placed = place(&rig, rig.builder(&[("partitioner", name)]), Some("TT0124"), 1);
        assert_eq!(placed, [[partition; 24]], "{name}");
    }
}

#[test]
fn keys_can_be_ignored_and_are_still_sent() {
    let rig = Rig::new(Driver::io_uring(), 12);
    let of = |key, value: &str| placement(&rig, rig.builder(&[(key, value)]), Some("kafka"));
    assert_eq!(of("partitioner.ignore.keys", "true"), Placement::Sticky);
    assert_eq!(
        of("partitioner.class", &format!("{CLASSES}.UniformStickyPartitioner")),
        Placement::Sticky
    );
    let default = format!("{CLASSES}.internals.DefaultPartitioner");
    assert_eq!(of("partitioner.class", &default), Placement::Always(4));
    assert!(rig.read().iter().all(|stored| stored.key() == Some(b"kafka")));
}

#[test]
fn round_robin_takes_the_partitions_in_turn_whatever_the_key() {
    let rig = Rig::new(Driver::io_uring(), 5);
    let class = format!("{CLASSES}.RoundRobinPartitioner");
    for setting in [("partitioner", "round_robin"), ("partitioner.class", &class)] {
        for key in [None, Some("kafka")] {
            let placed = place(&rig, rig.builder(&[setting]), key, 3).concat();
            assert!(placed.windows(2).all(|pair| pair[1] == (pair[0] + 1) % 5), "{placed:?}");
        }
    }
}

#[test]
fn a_users_own_sees_the_topic_and_the_record_once_and_overrides_the_settings() {
    type Seen = (String, Vec<Option<i32>>, Option<Vec<u8>>, Option<Vec<u8>>);
    struct ByLength(mpsc::Sender<Seen>);
    impl Partitioner for ByLength {
        fn partition(
            &self,
            topic: &TopicView<'_>,
            key: Option<&[u8]>,
            value: Option<&[u8]>,
        ) -> Option<i32> {
            let leaders = (-1..=topic.partition_count()).map(|at| topic.leader(at)).collect();
            assert!((-1..=3).map(|at| topic.is_available(at)).eq([false, true, true, true, false]));
            self.0
                .send((topic.name().into(), leaders, key.map(Vec::from), value.map(Vec::from)))
                .unwrap();
            Some(key?.len() as i32)
        }
    }
    let rig = Rig::new(Driver::io_uring(), 3);
    let (tell, seen) = mpsc::channel();
    let builder = rig.builder(&[("partitioner.ignore.keys", "true")]).partitioner(ByLength(tell));
    let (_producer, topic) = rig.start_from(builder);
    let leaders: Vec<_> = (0..3).map(|at| rig.cluster.leader(&rig.topic, at).unwrap()).collect();
    let leaders = [&[None], &leaders[..], &[None]].concat();

    for (key, value) in [("", Some("a")), ("k", None), ("kk", Some("")), ("kk", Some("b"))] {
        let record = value.map_or_else(Record::tombstone, Record::new).key(key);
        assert_eq!(topic.send(record).and_then(outcome).unwrap().partition(), key.len() as i32);
        let expected = (rig.topic.clone(), leaders.clone(), Some(key.into()), value.map(Vec::from));
        assert_eq!(seen.try_iter().collect::<Vec<_>>(), [expected]);
    }
    assert_eq!(outcome(send_to(&topic, 1, 0)).unwrap().partition(), 1);
    assert!(seen.try_recv().is_err(), "it was asked about a record that names its partition");
}

#[test]
fn a_users_own_may_leave_the_choice_to_the_producer() {
    let rig = Rig::new(Driver::io_uring(), 12);
    let abstain = |_: &TopicView<'_>, _: Option<&[u8]>, _: Option<&[u8]>| None;
    let builder = rig.builder(&[]).partitioner(abstain);
    assert_eq!(placement(&rig, builder, Some("kafka")), Placement::Sticky);
}

#[test]
fn a_bad_partition_or_a_panic_in_a_users_own_fails_only_that_send() {
    let rig = Rig::new(Driver::io_uring(), 2);
    let by_value = |_: &TopicView<'_>, _: Option<&[u8]>, value: Option<&[u8]>| {
        let parsed = str::from_utf8(value?).unwrap().parse();
        // This skips the panic hook, which would fill the test's output.
        Some(parsed.unwrap_or_else(|_| resume_unwind(Box::new("the partitioner panics"))))
    };
    let (producer, topic) = rig.start_from(rig.builder(&[]).partitioner(by_value));
    let mut sent = vec![topic.send(Record::new("1")).unwrap()];
    for partition in [2, -1, i32::MAX, i32::MIN] {
        let value = partition.to_string();
        let refusal = topic.try_send(Record::new(&value)).unwrap_err().into();
        for error in [refusal, topic.send(Record::new(&value)).unwrap_err()] {
            assert_error(&error, ErrorKind::UnknownPartition, &["the topic has 2"]);
            assert_eq!(
                (error.partition(), error.fate()),
                (Some(partition), Some(Fate::NotWritten))
            );
        }
    }
    catch_unwind(AssertUnwindSafe(|| topic.send(Record::new("no number")))).unwrap_err();
    sent.push(topic.send(Record::new("1")).unwrap());
    producer.close(PATIENCE).unwrap();
    assert!(all_written(sent).iter().map(Written::offset).eq([Some(0), Some(1)]));
}

#[test]
fn librdkafkas_names_without_a_partitioner_refuse_only_the_sends_that_need_one() {
    let rig = Rig::new(Driver::io_uring(), 12);
    let send = |rig: &Rig, builder: Builder, key: Option<&str>, partition: Option<i32>| {
        let (_producer, topic) = rig.start_from(builder);
        let record = key.into_iter().fold(Record::new(""), Record::key);
        topic.send(partition.into_iter().fold(record, Record::partition)).and_then(outcome)
    };
    let ported = || rig.builder(&[("message.timeout.ms", "60000")]);
    for key in ["kafka", ""] {
        let error = send(&rig, ported(), Some(key), None).unwrap_err();
        let answers = ["partitioner=consistent_random", "partitioner=murmur2_random"];
        assert_error(&error, ErrorKind::Config, &answers);
        assert_eq!(error.fate(), Some(Fate::NotWritten));
    }
    send(&rig, ported(), None, None).unwrap();
    send(&rig, ported(), Some("kafka"), Some(0)).unwrap();

    let own = |_: &TopicView<'_>, _: Option<&[u8]>, _: Option<&[u8]>| Some(0);
    let chosen = ported().set("partitioner", "murmur2_random");
    let ignoring = ported().set("partitioner.ignore.keys", true);
    for builder in [rig.builder(&[]), chosen, ignoring, ported().partitioner(own)] {
        send(&rig, builder, Some("kafka"), None).unwrap();
    }

    // With one partition, both partitioners give the same answer.
    let narrow = Rig::new(Driver::io_uring(), 1);
    send(&narrow, narrow.builder(&[("message.timeout.ms", "60000")]), Some("kafka"), None).unwrap();
}
