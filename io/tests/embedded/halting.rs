//! `enable.gapless.guarantee` through outages and purges, and the timeout that never ends.

use std::thread;
use std::time::Duration;

use kuring_testkit::{Cluster, Fault, TopicConfig};

use crate::staging::*;
use crate::support::*;

fn failures(deliveries: Vec<Delivery>) -> Vec<(ErrorKind, Fate)> {
    let errors = deliveries.into_iter().map(|delivery| outcome(delivery).unwrap_err());
    errors.map(|error| (error.kind(), error.fate().unwrap())).collect()
}

#[test]
fn a_timeout_fails_the_younger_records_too() {
    let rig = Rig::new(Driver::io_uring(), 2);
    let timeouts = [("request.timeout.ms", "2000"), ("delivery.timeout.ms", "3000")];
    let (producer, topic) = rig.start(&[&[GAPLESS, ONE_RECORD_A_BATCH], &timeouts[..]].concat());
    all_written(send_around(&topic, 1, 0..3));
    rig.cluster.stop_broker_leaderless(1).unwrap();
    wait_until("the outage is known", || producer.status().cause().is_some());
    let oldest = send_to(&topic, 0, 100);
    let mut younger = Vec::new();
    // The last of these is a moment old when the first expires.
    while let Ok(delivery) = topic.send(Record::new(&numbered(101, 100)).partition(0)) {
        younger.push(delivery);
        thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(failures(vec![oldest]), [(ErrorKind::TimedOut, Fate::NotWritten)]);
    assert_eq!(failures(younger).pop(), Some((ErrorKind::Halted, Fate::NotWritten)));

    rig.cluster.start_broker(1).unwrap();
    outcome(send_to(&topic, 1, 3)).unwrap();
    thread::sleep(3 * MOMENT);
    assert_halted(&producer, &topic, 0, "delivery.timeout.ms");
    rig.assert_log(0..4);
}

#[test]
fn a_purge_halts_the_partitions_that_it_took_from_and_spares_what_is_in_flight() {
    let rig = Rig::new(Driver::io_uring(), 2);
    let (producer, topic) = rig.start(&[GAPLESS, ONE_RECORD_A_BATCH]);
    outcome(send_to(&topic, 0, 0)).unwrap();
    rig.cluster.hold_answers(1).unwrap();
    let (spared, unsent) = (send_to(&topic, 0, 1), send_around(&topic, 1, 100..103));
    rig.wait_for_in_flight(1, 1);
    assert_eq!(producer.purge(PATIENCE).unwrap(), 3);
    assert_halted(&producer, &topic, 0, "purged");
    assert_eq!(failures(unsent), [(ErrorKind::Purged, Fate::NotWritten); 3]);

    // What is before the gap may still be retried.
    rig.cluster.drop_connections();
    rig.cluster.release_answers(1).unwrap();
    all_written([spared, send_to(&topic, 1, 2)]);
    rig.assert_log(0..3);
}

#[test]
fn nothing_is_sent_behind_a_batch_that_may_yet_fail() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[GAPLESS, ONE_RECORD_A_BATCH]);
    outcome(send_to(&topic, 0, 0)).unwrap();
    rig.cluster.hold_answers(1).unwrap();
    rig.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    let (refused, behind) = (send_to(&topic, 0, 1), send_around(&topic, 1, 2..10));
    rig.wait_for_in_flight(1, 1);
    thread::sleep(MOMENT);
    rig.cluster.release_answers(1).unwrap();

    assert_eq!(failures(vec![refused]), [(ErrorKind::Broker, Fate::NotWritten)]);
    assert_halted(&producer, &topic, 0, "TOPIC_AUTHORIZATION_FAILED");
    assert_eq!(failures(behind), [(ErrorKind::Halted, Fate::NotWritten); 8]);
    assert_eq!(rig.cluster.stats().produce_requests(), 2);
    rig.assert_log(0..1);
}

#[test]
fn a_send_that_waits_for_room_is_refused_when_its_partition_halts() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[GAPLESS, SMALL_SLAB]);
    rig.cluster.hold_answers(1).unwrap();
    rig.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    fill(&topic, 0, 0);
    let waiting = thread::spawn(move || topic.send(Record::new(&[0; 100_000])));
    wait_until("the send waits", || producer.metrics().waiting_sends == 1);
    rig.wait_for_in_flight(1, 1);
    rig.cluster.release_answers(1).unwrap();

    assert_eq!(waiting.join().unwrap().unwrap_err().kind(), ErrorKind::Halted);
    wait_until("the slab is empty", || producer.metrics().buffer_used_bytes == 0);
    rig.assert_log(0..0);
}

#[test]
fn a_halted_partition_is_not_forgotten_with_its_idle_topic() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[GAPLESS, ("metadata.max.idle.ms", "5000")]);
    rig.fail_records(&topic, 0..1);
    drop(topic);
    producer.send("younger", Record::new("")).and_then(outcome).unwrap();
    wait_until("a younger topic is forgotten", || producer.metrics().topics.len() < 2);
    assert_halted(&producer, &producer.topic(&rig.topic).unwrap(), 0, "AUTHORIZATION");
}

#[test]
fn faults_that_a_retry_overcomes_halt_nothing_and_an_unlimited_timeout_outlasts_them() {
    for (unlimited, timeout) in [
        (("delivery.timeout.ms", "unlimited"), "request.timeout.ms"),
        (("message.timeout.ms", "0"), "socket.timeout.ms"),
    ] {
        let rig = Rig::on_one_broker(Driver::io_uring(), 1);
        let settings = [GAPLESS, ONE_RECORD_A_BATCH, QUICK_RETRIES, (timeout, "500"), unlimited];
        let (producer, topic) = rig.start(&settings);
        outcome(send_to(&topic, 0, 0)).unwrap();
        rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).times(3));
        rig.inject(Fault::write_then_never_answer());
        rig.inject(Fault::write_then_disconnect());
        send_around(&topic, 1, 1..30);
        producer.flush(PATIENCE).unwrap();
        rig.assert_log(0..30);

        // Only a close ends the wait.
        rig.cluster.stop_broker(1).unwrap();
        let mut stuck = send_to(&topic, 0, 30);
        assert!(stuck.wait_timeout(Duration::from_secs(1)).is_none());
        producer.close(MOMENT).unwrap_err();
        assert_eq!(outcome(stuck).unwrap_err().kind(), ErrorKind::Closed);
    }
}

#[test]
fn keyless_records_prefer_a_partition_whose_leader_is_down_to_a_halted_one() {
    for class in ["", "org.apache.kafka.clients.producer.RoundRobinPartitioner"] {
        let rig = Rig::on(Cluster::start(2).unwrap(), Driver::io_uring(), TopicConfig::new(2));
        rig.cluster.move_leader(&rig.topic, 0, 1).unwrap();
        rig.cluster.move_leader(&rig.topic, 1, 2).unwrap();
        rig.cluster.stop_broker_leaderless(2).unwrap();
        let (producer, topic) =
            rig.start(&[GAPLESS, LINGER_FOR_EVER, ("partitioner.class", class)]);
        let _purged = send_to(&topic, 0, 0);
        assert_eq!(producer.purge(PATIENCE).unwrap(), 1);

        let sent: Vec<_> = (0..20).map(|_| topic.send(Record::new("keyless")).unwrap()).collect();
        rig.cluster.start_broker(2).unwrap();
        assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (1, 0, 0));
        assert!(all_written(sent).iter().all(|written| written.partition() == 1));
    }
}
