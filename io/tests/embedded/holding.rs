//! Records that wait for their topic's partitions: in outages, in a full slab and in races.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use kuring::Producer;
use kuring_testkit::{Cluster, Fault, RequestKind};

use crate::staging::*;
use crate::support::*;

const MEBIBYTE_SLAB: (&str, &str) = ("buffer.memory", "1048576");
const PATIENT: (&str, &str) = ("max.block.ms", "60000");

/// A rig whose topic exists, on one broker that is down.
fn in_an_outage(partitions: i32) -> Rig {
    let rig = Rig::on_one_broker(Driver::io_uring(), partitions);
    rig.cluster.stop_broker(1).unwrap();
    rig
}

/// Sends keyed records, numbered from 0, until one is refused.
fn fill_with_keys(topic: &Topic) -> Vec<Delivery> {
    let send = |number| {
        let value = numbered(number, 40);
        let sent = topic.try_send(Record::new(&value).key(&value[..8]));
        sent.map_err(|refused| assert_error(refused.error(), ErrorKind::Full, &["not known"])).ok()
    };
    (0..).map_while(send).collect()
}

fn used_share(producer: &Producer) -> f64 {
    let metrics = producer.metrics();
    metrics.buffer_used_bytes as f64 / metrics.buffer_bytes as f64
}

#[test]
fn a_slab_that_was_filled_in_an_outage_drains_to_more_partitions_than_it_has_pages() {
    for extra in [("compression.type", "none"), ("compression.type", "lz4"), ONE_RECORD_A_BATCH] {
        let rig = in_an_outage(300);
        let (producer, topic) = rig.start_holding(&[SMALL_SLAB, PATIENT, extra]);
        let mut sent = fill_with_keys(&topic);
        assert!(used_share(&producer) > 0.4, "{}", used_share(&producer));

        // These two wait for room, the first with its partition named and the second with a key.
        let values = [0, 1].map(|more| numbered(sent.len() as u64 + more, 5000));
        let (key, first) = (0_u64.to_be_bytes(), Record::new(&values[0]).partition(0));
        let first = start_waiting(topic.send_async(first));
        let second = start_waiting(topic.send_async(Record::new(&values[1]).key(&key)));
        rig.cluster.start_broker(1).unwrap();
        sent.extend([first, second].map(|(task, send)| task.finish(send).unwrap()));
        producer.flush(PATIENCE).unwrap();
        rig.assert_log_is_as(&all_written(sent));
        wait_until("the slab is free", || used_share(&producer) == 0.0);
        assert_eq!(producer.metrics().traffic.batch_splits, 0);
    }
}

#[test]
fn missing_topics_leave_room_for_a_healthy_topic_and_for_a_new_one() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, healthy) = rig.start_holding(&[MEBIBYTE_SLAB, QUICK_RETRIES]);
    healthy.ready(PATIENCE).unwrap();
    let missing: Vec<_> = (0..20).map(|n| producer.topic(&format!("typo-{n}")).unwrap()).collect();
    // Each call ends with an answer about all of them, after six of which none counts as new.
    (0..6).for_each(|_| assert!(missing[19].ready(PATIENCE).is_err()));
    for topic in &missing {
        fill(topic, 0, 0);
    }
    assert!((0.2..0.4).contains(&used_share(&producer)), "{}", used_share(&producer));
    assert_eq!(producer.metrics().buffer_exhaustions, 0);

    rig.cluster.hold_answers(1).unwrap();
    let new = producer.topic("new").unwrap();
    let (for_new, for_healthy) = (fill(&new, 0, 0), fill(&healthy, 0, 0));
    assert!(for_new.len() > 30 && for_healthy.len() > 250, "{}", for_healthy.len());
    rig.cluster.create_topic("new", 1).unwrap();
    rig.cluster.release_answers(1).unwrap();
    all_written(for_new.into_iter().chain(for_healthy));
    producer.purge(PATIENCE).unwrap();
}

#[test]
fn a_send_that_finds_no_room_says_why_at_max_block_ms() {
    let rig = Rig::before_its_topic(Driver::io_uring());
    let (producer, topic) = rig.start_holding(&[SMALL_SLAB, ("max.block.ms", "200")]);
    topic.ready(PATIENCE).unwrap_err();
    fill(&topic, 0, 0);
    let error = topic.send(Record::new(&[0; 50_000])).unwrap_err();
    assert_error(&error, ErrorKind::Full, &["max.block.ms", "UNKNOWN_TOPIC_OR_PARTITION"]);
    producer.purge(PATIENCE).unwrap();
}

#[test]
fn threads_that_stream_through_the_switch_keep_their_order() {
    const THREADS: u64 = 3;
    for _ in 0..5 {
        let rig = Rig::before_its_topic(Driver::io_uring());
        let (producer, topic) = rig.start_holding(&[PATIENT, QUICK_RETRIES]);
        let is_over = AtomicBool::new(false);
        let stream = |thread: u64| {
            let numbers = (thread..).step_by(THREADS as usize).take(20_000);
            let send = |n: u64| topic.send(Record::new(&numbered(n, 8)).key(&[n as u8])).unwrap();
            numbers.take_while(|_| !is_over.load(Relaxed)).inspect(|n| drop(send(*n))).count()
        };
        let sent: usize = thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|n| scope.spawn(move || stream(n))).collect();
            wait_until("records are held", || producer.metrics().buffer_used_bytes > 0);
            rig.create(2);
            wait_until("records land", || rig.cluster.stats().records() > 0);
            is_over.store(true, Relaxed);
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        producer.close(PATIENCE).unwrap();
        let log = rig.read();
        assert_eq!(log.len(), sent);
        for thread in 0..THREADS {
            let own = log.iter().filter(|record| number_in(record) % THREADS == thread);
            assert!(own.map(|record| (record.partition(), number_in(record))).is_sorted());
        }
    }
}

#[test]
fn a_held_record_whose_writer_stalls_still_goes_ahead_of_later_ones() {
    let rig = Rig::before_its_topic(Driver::io_uring());
    let (producer, topic) = rig.start_holding(&[("linger.ms", "0")]);
    let first = send_to(&topic, 0, 0);
    let ((enter, entered), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
    let stall = move |value: &mut [u8]| {
        value.copy_from_slice(&numbered(1, 8));
        enter.send(()).is_ok() && resumed.recv().is_ok()
    };
    thread::scope(|scope| {
        // If an assertion fails, dropping this lets the writer go.
        let resume = resume;
        let stalled = scope.spawn(|| topic.send(Record::in_place(8, stall).partition(0)).unwrap());
        entered.recv().unwrap();
        rig.create(2);
        topic.ready(PATIENCE).unwrap();
        let later = send_to(&topic, 0, 2);
        let error = producer.flush(MOMENT).unwrap_err();
        assert_eq!(undelivered(&error), (0, 0, 3));
        resume.send(()).unwrap();
        rig.assert_log_is_as(&all_written([first, stalled.join().unwrap(), later]));
    });
}

#[test]
fn a_stuck_partition_holds_up_no_other_of_the_same_held_batch() {
    let rig = Rig::before_its_topic(Driver::io_uring());
    let (producer, topic) = rig.start_holding(&[QUICK_RETRIES]);
    let (stuck, free) = (send_to(&topic, 0, 0), send_to(&topic, 1, 1));
    let ((task, stuck), mut mark) = (start_waiting(stuck), producer.mark());
    rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).partition(0).times(usize::MAX));
    rig.create(2);
    assert_eq!(outcome(free).unwrap().partition(), 1);
    assert!(mark.wait_timeout(MOMENT).is_none(), "the mark has lost a record that was placed");
    rig.cluster.clear_faults();
    assert_eq!(task.finish(stuck).unwrap().partition(), 0);
    mark.wait_timeout(PATIENCE).unwrap().unwrap();
}

#[test]
fn an_interceptor_hears_once_of_each_record_of_a_batch_that_was_divided() {
    struct Tell(mpsc::Sender<Written>);
    impl kuring::Interceptor<[u8], [u8]> for Tell {
        fn on_acknowledgement(&self, result: Result<&Written, &Error>) {
            self.0.send(result.unwrap().clone()).unwrap();
        }
    }
    let (rig, (tell, heard)) = (Rig::before_its_topic(Driver::POLL), mpsc::channel());
    let producer = rig.driver.build(rig.holding(&[]).interceptor(Tell(tell)));
    let send = |len| {
        let value = vec![0; len];
        producer.send(&rig.topic, Record::new(&value).partition(len as i32 % 3)).unwrap()
    };
    let sent: Vec<_> = (0..12).map(send).collect();
    rig.create(3);
    producer.close(PATIENCE).unwrap();
    let mut heard: Vec<_> = heard.try_iter().collect();
    heard.sort_by_key(Written::value_size);
    assert_eq!(heard, all_written(sent));
}

#[test]
fn the_broker_refuses_one_held_record_and_splits_the_rest() {
    let rig = Rig::before_its_topic(Driver::io_uring());
    let (producer, topic) = rig.start_holding(&[]);
    let send = |number| {
        let value = numbered(number, 100);
        topic.send(Record::new(&value).key(&value).partition(number as i32 % 2)).unwrap()
    };
    let mut sent: Vec<_> = (0..100).map(send).collect();
    let keyless = topic.send(Record::new("no key").partition(1)).unwrap();
    sent.extend((100..200).map(send));
    let strict = TopicConfig::new(2).set("cleanup.policy", "compact").set("max.message.bytes", 999);
    rig.cluster.create_topic_with(&rig.topic, &strict).unwrap();
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (1, 0, 0));
    let error = outcome(keyless).unwrap_err();
    assert_eq!(error.failed_record().unwrap().value(), Some(&b"no key"[..]));
    rig.assert_log_is_as(&all_written(sent));
}

#[test]
fn each_record_has_its_own_time_to_wait() {
    let rig = in_an_outage(1);
    let hasty = [("delivery.timeout.ms", "1000"), ("request.timeout.ms", "500")];
    let (_producer, topic) = rig.start_holding(&hasty);
    let first = send_to(&topic, 0, 0);
    // The sender answers this when the time has passed, and has sealed the first batch by then.
    topic.ready(Duration::from_millis(600)).unwrap_err();
    let (sent_at, second) = (Instant::now(), send_to(&topic, 0, 1));
    assert_error(&outcome(first).unwrap_err(), ErrorKind::TimedOut, &["not known", "refused"]);
    outcome(second).unwrap_err();
    assert!(sent_at.elapsed() >= Duration::from_millis(900), "it expired with the first");
}

#[test]
fn the_status_lists_a_missing_topic_that_only_its_records_keep_in_use() {
    let rig = Rig::before_its_topic(Driver::io_uring());
    let producer = rig.driver.build(rig.holding(&[]));
    let held = producer.try_send(&rig.topic, Record::new("")).unwrap();
    let is_listed = || producer.status().problems().iter().any(|it| it.topic() == Some(&rig.topic));
    wait_until("the topic is listed", is_listed);
    assert_eq!(producer.status().state(), kuring::State::Ready);
    rig.create(1);
    outcome(held).unwrap();
    wait_until("the topic is well", || !is_listed());
}

#[test]
fn a_topic_with_no_handle_is_asked_about_for_as_long_as_its_records_wait() {
    const UNKNOWN_TOPIC_OR_PARTITION: i16 = 3;
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let missing = Fault::error(UNKNOWN_TOPIC_OR_PARTITION).on(RequestKind::Metadata);
    rig.inject(missing.topic(&rig.topic).times(8));
    let producer =
        rig.driver.build(rig.holding(&[QUICK_RETRIES, ("delivery.timeout.ms", "3600000")]));
    outcome(producer.try_send(&rig.topic, Record::new("")).unwrap()).unwrap();
    assert_eq!(rig.cluster.pending_faults(), 0);
}

#[test]
fn a_forbidden_topic_fails_its_records_at_once() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let denial = Fault::error(TOPIC_AUTHORIZATION_FAILED).on(RequestKind::Metadata);
    rig.inject(denial.topic(&rig.topic).times(usize::MAX));
    let producer = rig.driver.build(rig.holding(&[("delivery.timeout.ms", "3600000")]));
    for _ in 0..2 {
        let error = outcome(producer.try_send(&rig.topic, Record::new("")).unwrap()).unwrap_err();
        assert_error(&error, ErrorKind::Broker, &["TOPIC_AUTHORIZATION_FAILED"]);
    }
}

#[test]
fn a_partition_beyond_a_known_topic_is_refused_without_waiting() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (_producer, topic) = rig.start_holding(&[PATIENT]);
    topic.ready(PATIENCE).unwrap();
    rig.cluster.hold_answers(1).unwrap();
    let error = topic.send(Record::new("").partition(1)).unwrap_err();
    assert_error(&error, ErrorKind::UnknownPartition, &["the topic has 1"]);
    rig.cluster.release_answers(1).unwrap();
}

#[test]
fn a_close_fails_what_is_still_held_and_refuses_more() {
    let rig = in_an_outage(1);
    let (producer, topic) = rig.start_holding(&[]);
    let held = send_around(&topic, 2, 0..5);
    assert_eq!(producer.metrics().traffic.records_pending, 5);
    assert_eq!(undelivered(&producer.close(MOMENT).unwrap_err()), (5, 0, 0));
    for delivery in held {
        assert_error(&outcome(delivery).unwrap_err(), ErrorKind::Closed, &["not known"]);
    }
    for name in [&rig.topic[..], "another"] {
        assert_eq!(producer.try_send(name, Record::new("")).unwrap_err().kind(), ErrorKind::Closed);
    }
}

#[test]
fn under_the_gapless_guarantee_no_record_follows_a_held_one_that_failed() {
    let rig = Rig::before_its_topic(Driver::io_uring());
    let (producer, topic) = rig.start_holding(&[GAPLESS]);
    drop(topic.send(Record::new("").key("any")).unwrap());
    assert_eq!(producer.purge(PATIENCE).unwrap(), 1);
    assert_eq!(topic.send(Record::new("")).unwrap_err().kind(), ErrorKind::Halted);
    rig.create(2);
    topic.ready(PATIENCE).unwrap();
    for partition in 0..2 {
        let refused = topic.send(Record::new("").partition(partition)).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::Halted);
    }
}

#[test]
fn under_the_gapless_guarantee_a_panic_of_the_partitioner_ends_the_topic_there() {
    let rig = Rig::before_its_topic(Driver::io_uring());
    let panics = |_: &kuring::TopicView<'_>, _: Option<&[u8]>, _: Option<&[u8]>| -> Option<i32> {
        std::panic::resume_unwind(Box::new(()))
    };
    let producer = rig.driver.build(rig.holding(&[GAPLESS]).partitioner(panics));
    let topic = producer.topic(&rig.topic).unwrap();
    let before = send_around(&topic, 2, 0..4);
    let culprit = topic.send(Record::new("")).unwrap();
    let behind = send_around(&topic, 2, 4..100);
    rig.create(2);
    rig.assert_log_is_as(&all_written(before));
    assert_eq!(outcome(culprit).unwrap_err().kind(), ErrorKind::InvalidRecord);
    for delivery in behind {
        assert_error(&outcome(delivery).unwrap_err(), ErrorKind::Halted, &["panicked"]);
    }
}

#[test]
fn try_send_by_name_hands_back_a_record_that_it_cannot_take() {
    let cluster = Cluster::start(1).unwrap();
    cluster.hold_answers(1).unwrap();
    let producer = Driver::POLL.producer(&cluster.bootstrap(), &[]);
    let refused = producer.try_send("no spaces", Record::new("kept")).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::InvalidTopic);
    let refused = producer.try_send("named", refused.into_record()).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::NotReady);
    cluster.release_answers(1).unwrap();
    wait_until("it is accepted", || producer.try_send("named", Record::new("")).is_ok());
}
