//! The parts of a producer that have threads or files of their own, with no sender thread.

use std::time::Duration;

use super::NO_LINGER;
use crate::support::*;

/// Sends records that take several writes each, in each kind of loop.
#[track_caller]
fn assert_writes(rig: &Rig, builder: &kuring::Builder) {
    let mut reported = Vec::new();
    for kind in Host::kinds() {
        // The host's own loop connects and logs in too.
        let (producer, turns) =
            builder.clone().set("metadata.wait", "false").build_driven().unwrap();
        let mut host = kind(turns);
        for len in [100, 400_000, 100] {
            let value = numbered(reported.len() as u64, len);
            let mut delivery = producer.try_send(&rig.topic, Record::new(&value)).unwrap();
            host.run_until("it has an outcome", || delivery.wait_timeout(Duration::ZERO).is_some());
            reported.push(outcome(delivery).unwrap());
        }
    }
    rig.assert_log_is_as(&reported);
}

#[cfg(all(feature = "tls", feature = "sasl"))]
#[apply(over_both_drivers)]
fn it_resolves_a_name_and_logs_in_over_tls(driver: Driver) {
    use kuring_testkit::{Cluster, SaslConfig, SaslMechanism};

    let accounts = SaslConfig::new(SaslMechanism::ScramSha256).user("app", "secret");
    let cluster = Cluster::builder().tls(true).sasl(accounts).start().unwrap();
    let rig = Rig::on(cluster, driver, TopicConfig::new(1));
    let builder = rig.builder(&[NO_LINGER]).set_all(rig.cluster.client_settings());
    let by_name = rig.cluster.bootstrap().replace("127.0.0.1", "localhost");
    assert_writes(&rig, &builder.set("bootstrap.servers", by_name));
}

#[cfg(feature = "lz4")]
#[apply(over_both_drivers)]
fn compression_threads_wake_the_host(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    assert_writes(&rig, &rig.builder(&[("compression.type", "lz4"), ("compression.threads", "2")]));
}

#[apply(over_both_drivers)]
fn it_sends_without_a_copy_and_without_sleeping(driver: Driver) {
    for setting in [("io.zero.copy.bytes", "0"), ("sender.idle", "spin")] {
        let rig = Rig::on_one_broker(driver, 1);
        assert_writes(&rig, &rig.builder(&[NO_LINGER, setting]));
    }
}

#[apply(over_both_drivers)]
fn with_no_acknowledgement_being_sent_is_the_outcome(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (_producer, topic, turns) = rig.start_driven(&[NO_LINGER, ("acks", "0")]);
    let (mut host, mut delivery) = (Host::level_triggered(turns), send_to(&topic, 0, 0));
    host.run_by_events_until("it is sent", || delivery.wait_timeout(Duration::ZERO).is_some());
    assert_eq!(outcome(delivery).unwrap().offset(), None);
}

#[apply(over_both_drivers)]
fn transactions_commit_and_abort(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let builder = rig.builder(&[]).transactional_id("driven");
    let (producer, _turns) = builder.build_transactional_driven().unwrap();
    let topic = producer.topic(&rig.topic).unwrap();
    for number in 0..3 {
        let transaction = producer.begin().unwrap();
        outcome(transaction.send(&topic, Record::new(&numbered(number, 8))).unwrap()).unwrap();
        if number == 1 { transaction.abort() } else { transaction.commit() }.unwrap();
    }
    rig.assert_log([0, 2]);
}

#[apply(over_both_drivers)]
fn records_kept_in_a_buffer_file_reach_the_next_producers_queue(driver: Driver) {
    let (rig, folder) = (Rig::on_one_broker(driver, 1), tempfile::tempdir().unwrap());
    let builder = rig.builder(&[("buffer.memory", "1048576")]);
    let builder = builder.set("buffer.path", folder.path().join("buffer").display());
    let (producer, outcomes, turns) = builder.clone().build_polled_driven().unwrap();
    let topic = producer.topic(&rig.topic).unwrap();
    topic.ready(PATIENCE).unwrap();
    topic.send(Record::new(&numbered(0, 8)).token(7)).unwrap();
    assert_eq!(producer.close(Duration::ZERO).unwrap_err().undelivered().unwrap().kept, 1);
    drop((producer, topic, outcomes, turns));

    let (_producer, mut outcomes, turns) = builder.build_polled_driven().unwrap();
    Host::edge_triggered(turns).run_until("it is reported", || {
        outcomes.poll(1, |token, outcome| assert!(token == 7 && outcome.result().is_ok())) == 1
    });
    rig.assert_log([0]);
}

#[test]
fn there_is_no_sender_thread_to_pin() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let error = rig.builder(&[]).low_latency(0).build_driven().unwrap_err();
    assert_error(&error, ErrorKind::Config, &["sender.cpu", "pin the thread that runs the turns"]);
}
