//! A scope hears of its own records and of no others, and a flush says how many failures nobody had heard.

use std::thread;
use std::time::Duration;

use kuring::serializer::StringSerializer;
use kuring::{Interceptor, Producer, Scope, TypedRecord};
use kuring_testkit::{Cluster, Fault};

use crate::staging::*;
use crate::support::*;

/// Its topic is compacted, so a record with no key fails, and fails alone.
fn strict_rig() -> Rig {
    Rig::on(Cluster::start(1).unwrap(), Driver::io_uring(), strict_topic(1))
}

fn good() -> Record<'static> {
    Record::new("good").key("key")
}

fn bad() -> Record<'static> {
    Record::new("bad")
}

/// How many records had failed, and how many of those nobody had heard of.
#[track_caller]
fn failed(result: Result<(), Error>) -> (u64, u64) {
    let counts = result.unwrap_err().undelivered().unwrap();
    (counts.not_written + counts.unknown, counts.unheard)
}

fn wait_for_failures(producer: &Producer, count: u64) {
    wait_until("the records have failed", || {
        producer.metrics().traffic.records_not_written == count
    });
}

#[test]
fn scopes_that_share_a_batch_and_a_thread_hear_only_of_their_own_records() {
    let rig = strict_rig();
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let (lucky, unlucky) = (producer.scope(), producer.scope());
    for _ in 0..3 {
        lucky.send(&topic, good()).unwrap();
        unlucky.send(&topic, bad()).unwrap();
        unlucky.send(&topic, good()).unwrap();
        topic.send(bad()).unwrap();
    }
    lucky.flush(PATIENCE).unwrap();
    assert!(lucky.first_failure().is_none());
    assert_eq!(rig.cluster.batches(&rig.topic, 0).unwrap().len(), 1);
    assert_eq!(failed(unlucky.flush(PATIENCE)), (3, 3));
    assert_eq!(failed(unlucky.clone().mark().wait()), (3, 0));
    assert_eq!(unlucky.first_failure().unwrap().failed_record().unwrap().value().unwrap(), b"bad");
    producer.scope().mark().wait().unwrap();
    assert_eq!(failed(producer.close(PATIENCE)), (6, 3));
}

#[apply(on_each_executor)]
async fn every_verb_adds_its_record(driver: Driver) {
    let rig = Rig::on(Cluster::start(1).unwrap(), driver, strict_topic(1));
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let typed = topic.typed::<str, str>(StringSerializer, StringSerializer);
    let scope = producer.scope();
    scope.send(&topic, bad()).unwrap();
    scope.try_send(&topic, bad()).unwrap();
    scope.send_async(&topic, bad()).await.unwrap();
    scope.send_typed(&typed, TypedRecord::new("bad")).unwrap();
    scope.try_send_typed(&typed, TypedRecord::new("bad")).unwrap();
    scope.send_typed_async(&typed, TypedRecord::new("bad")).await.unwrap();
    scope.track(producer.send_async(&rig.topic, bad()).await.unwrap());
    scope.send(&topic, good().timestamp(-1)).unwrap_err();
    assert_eq!(failed(scope.flush_async(PATIENCE).await), (7, 7));
    assert_eq!(failed(scope.mark().await), (7, 0));
}

#[test]
fn it_does_not_wait_for_the_stuck_records_of_another() {
    let rig = Rig::new(Driver::io_uring(), 2);
    let (producer, topic) = rig.start(&[]);
    rig.cluster.hold_answers(1).unwrap();
    let (stuck, free) = (producer.scope(), producer.scope());
    stuck.send(&topic, good().partition(0)).unwrap();
    stuck.send(&topic, good().partition(1)).unwrap();
    free.send(&topic, good().partition(1)).unwrap();
    free.flush(PATIENCE).unwrap();
    let error = stuck.flush(MOMENT).unwrap_err();
    assert_error(&error, ErrorKind::TimedOut, &["1 record had no outcome"]);
    assert_eq!(undelivered(&error), (0, 0, 1));
    rig.cluster.release_answers(1).unwrap();
    stuck.flush(PATIENCE).unwrap();
}

#[test]
fn records_that_wait_for_metadata_are_in_their_scope_like_any_other() {
    let rig = strict_rig();
    let settings =
        [LINGER_FOR_EVER, ("metadata.wait", "false"), ("allow.auto.create.topics", "false")];
    rig.cluster.pause_broker(1).unwrap();
    let producer = rig.builder(&settings).build().unwrap();
    let (topic, missing) = (producer.topic(&rig.topic).unwrap(), producer.topic("typo").unwrap());
    let [lucky, unlucky, stuck] = [(); 3].map(|()| producer.scope());
    stuck.send(&missing, good()).unwrap();
    missing.send(good()).unwrap();
    lucky.send(&topic, good()).unwrap();
    unlucky.send(&topic, bad()).unwrap();
    lucky.send(&topic, good()).unwrap();
    let (task, flush) = start_waiting(lucky.flush_async(PATIENCE));
    rig.cluster.resume_broker(1).unwrap();
    task.finish(flush).unwrap();
    assert_eq!(failed(unlucky.mark().wait()), (1, 1));
    assert!(stuck.mark().wait_timeout(MOMENT).is_none());

    assert_eq!(producer.purge(PATIENCE).unwrap(), 2);
    assert_eq!(failed(stuck.mark().wait()), (1, 1));
    assert_eq!(failed(producer.close(PATIENCE)), (3, 1));
}

#[test]
fn its_mark_hurries_nothing_waits_for_no_later_record_and_wakes_every_waiter() {
    let rig = Rig::new(Driver::io_uring(), 2);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let scope = producer.scope();
    scope.send(&topic, good().partition(0)).unwrap();
    let waiting = [start_waiting(scope.mark()), start_waiting(scope.mark())];
    assert!(scope.mark().wait_timeout(MOMENT).is_none());

    rig.cluster.hold_answers(2).unwrap();
    scope.send(&topic, good().partition(1)).unwrap();
    scope.flush(Duration::ZERO).unwrap_err();
    waiting.into_iter().for_each(|(task, mark)| task.finish(mark).unwrap());
    let mut last = scope.mark();
    assert!(last.wait_timeout(MOMENT).is_none());
    producer.close(Duration::ZERO).unwrap_err();
    drop(producer);
    assert_eq!(failed(last.wait()), (1, 0));
}

#[test]
fn threads_that_share_scopes_count_each_failure_in_its_own() {
    let rig = strict_rig();
    let (producer, topic) = rig.start(&[]);
    let scopes: Vec<Scope> = (0..3).map(|_| producer.scope()).collect();
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                for number in 0..300 {
                    let (which, round) = (number % 3, number / 3);
                    scopes[which].send(&topic, if round < which { bad() } else { good() }).unwrap();
                    if round % 50 == 49 {
                        assert_eq!(scopes[which].mark().wait().is_ok(), which == 0);
                    }
                }
            });
        }
    });
    scopes[0].flush(PATIENCE).unwrap();
    assert_eq!(failed(scopes[1].flush(PATIENCE)), (4, 0));
    assert_eq!(failed(scopes[2].flush(PATIENCE)), (8, 0));
    assert_eq!(failed(producer.close(PATIENCE)), (12, 0));
}

#[test]
fn it_keeps_little_of_a_long_interval_even_behind_a_stuck_record() {
    let rig = Rig::new(Driver::io_uring(), 2);
    let (producer, topic) = rig.start(&[("linger.ms", "0")]);
    rig.cluster.hold_answers(1).unwrap();
    let scope = producer.scope();
    scope.send(&topic, good().partition(0)).unwrap();
    for _ in 0..100 {
        (0..100).for_each(|_| scope.send(&topic, good().partition(1)).unwrap());
        outcome(send_to(&topic, 1, 0)).unwrap();
        let digits: String = format!("{scope:?}").chars().filter(char::is_ascii_digit).collect();
        assert!(digits.parse::<u32>().unwrap() <= 202, "{scope:?}");
    }
    rig.cluster.release_answers(1).unwrap();
    scope.mark().wait().unwrap();
}

#[test]
fn a_failure_counts_as_heard_once_however_it_is_heard() {
    struct Watcher;
    impl Interceptor<str, str> for Watcher {}

    let rig = strict_rig();
    let (producer, topic, mut queue) = rig.start_polled(&[]);
    let typed = topic.typed::<str, str>(StringSerializer, StringSerializer).interceptor(Watcher);
    // Five are heard.
    let mut read_twice = topic.send(bad()).unwrap();
    let awaited = topic.send(bad()).unwrap();
    topic.send(bad().token(1)).unwrap();
    let in_every_way = topic.send(bad().token(2).on_delivery(|_| ())).unwrap();
    typed.send(TypedRecord::new("bad").on_delivery(|_| ())).unwrap();
    // Five are not.
    topic.send(bad()).unwrap();
    let _never_read = topic.send(bad()).unwrap();
    typed.send(TypedRecord::new("bad")).unwrap();
    let never_asked = producer.scope();
    never_asked.send(&topic, bad()).unwrap();
    topic.send(bad().token(3)).unwrap();

    outcome(topic.send(good()).unwrap()).unwrap();
    (0..100).for_each(|_| never_asked.send(&topic, good()).unwrap());
    read_twice.wait_timeout(PATIENCE).unwrap().unwrap_err();
    read_twice.wait().unwrap_err();
    pollster::block_on(awaited).unwrap_err();
    in_every_way.wait().unwrap_err();
    assert_eq!(queue.poll(2, |_, _| ()), 2);
    assert_eq!(failed(producer.clone().flush(PATIENCE)), (10, 5));
    assert_eq!(failed(never_asked.flush(PATIENCE)), (1, 0));
    assert_eq!(failed(producer.close(PATIENCE)), (10, 0));
}

#[test]
fn hearing_late_of_a_reported_failure_hides_no_newer_one() {
    let rig = strict_rig();
    let (producer, topic, heard) = rig.start_listening(&[]);
    let old = topic.send(bad()).unwrap();
    assert_eq!(failed(producer.flush(PATIENCE)), (1, 1));
    topic.send(bad()).unwrap();
    topic.send(bad().token(1)).unwrap();
    heard.recv_timeout(PATIENCE).unwrap().1.unwrap_err();
    old.wait().unwrap_err();
    assert_eq!(failed(producer.close(PATIENCE)), (2, 1));
}

#[test]
fn a_flush_that_times_out_and_a_mark_that_is_not_read_leave_failures_unheard() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[]);
    rig.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    send_to(&topic, 0, 0);
    wait_for_failures(&producer, 1);
    let unread = producer.mark();
    topic.ready(PATIENCE).unwrap();
    rig.cluster.hold_answers(1).unwrap();
    send_to(&topic, 0, 1);
    assert_eq!(failed(producer.flush(MOMENT)), (1, 1));
    rig.cluster.release_answers(1).unwrap();
    drop(unread);
    assert_eq!(failed(producer.close(PATIENCE)), (1, 1));
}
