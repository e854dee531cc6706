//! Waiting costs no polls, and each of very many waiters is polled only a few times.

use kuring_testkit::Cluster;

use super::crowd::Crowd;
use super::jammed;
use crate::staging::*;
use crate::support::*;

const TASKS: usize = 100_000;
const VALUE: [u8; 100] = [b'v'; 100];
const BLOCK_FOR_EVER: (&str, &str) = ("max.block.ms", "3600000");

fn counting_rig() -> Rig {
    let cluster = Cluster::builder().brokers(1).count_only(true).auto_create(false);
    Rig::on(cluster.start().unwrap(), Driver::io_uring(), TopicConfig::new(3))
}

fn crowd_of_sends(topic: &Topic) -> Crowd<'_> {
    let mut crowd = Crowd::new();
    for number in 0..TASKS {
        let record = Record::new(&VALUE);
        let is_keyless = number > TASKS / 2;
        crowd.start(topic.send_async(if is_keyless { record } else { record.partition(0) }));
    }
    crowd
}

#[test]
fn waiters_for_room_or_for_metadata_sleep_until_they_are_served() {
    for knows_topic in [true, false] {
        let rig = counting_rig();
        let producer = rig.driver.build(rig.builder(&[SMALL_SLAB, BLOCK_FOR_EVER]));
        if knows_topic {
            producer.topic(&rig.topic).unwrap().ready(PATIENCE).unwrap();
        } else {
            producer.cluster().unwrap();
        }
        rig.cluster.pause_broker(1).unwrap();
        let topic = producer.topic(&rig.topic).unwrap();
        let mut crowd = crowd_of_sends(&topic);
        while crowd.poll_next(4 * MOMENT) {
            assert!(crowd.polls < TASKS + TASKS / 10, "they are woken for nothing");
        }

        rig.cluster.resume_broker(1).unwrap();
        crowd.finish();
        assert!(crowd.polls < 4 * TASKS, "{} polls", crowd.polls);
        producer.close(PATIENCE).unwrap();
        assert_eq!(rig.cluster.stats().records(), TASKS as u64);
    }
}

#[test]
fn waiters_that_time_out_together_each_hear_what_was_in_the_way() {
    let rig = counting_rig();
    let (producer, topic, _) = jammed(&rig, &[("max.block.ms", "1000")]);
    let unknown = producer.topic("unknown").unwrap();
    for (topic, kind) in [(&topic, ErrorKind::Full), (&unknown, ErrorKind::TimedOut)] {
        let mut crowd = crowd_of_sends(topic);
        crowd.finish();
        assert!(crowd.polls < 5 * TASKS, "{} polls", crowd.polls);
        assert!(crowd.errors.len() > TASKS - 1000);
        assert_eq!(crowd.errors.iter().find(|error| error.kind() != kind).map(Error::kind), None);
    }
    rig.cluster.release_answers(1).unwrap();
}

#[test]
fn one_answer_refuses_all_that_wait_for_a_missing_topic() {
    let rig = counting_rig();
    let (producer, _) = rig.start(&[("allow.auto.create.topics", "false"), BLOCK_FOR_EVER]);
    rig.cluster.pause_broker(1).unwrap();
    let missing = producer.topic("missing").unwrap();
    let mut crowd = crowd_of_sends(&missing);
    (0..TASKS).for_each(|_| crowd.start(missing.ready_async(PATIENCE)));
    rig.cluster.resume_broker(1).unwrap();
    crowd.finish();
    assert_eq!(crowd.errors.len(), 2 * TASKS);
    assert!(crowd.errors.iter().all(|error| error.kind() == ErrorKind::UnknownTopic));
    assert!(rig.cluster.stats().metadata_requests() < 20);
}
