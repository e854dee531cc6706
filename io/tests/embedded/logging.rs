//! What an operator is told through `tracing`.

use kuring_testkit::Fault;
use tracing::Level;

use crate::staging::*;
use crate::support::*;

#[test]
fn an_unreachable_address_is_named_once_however_often_it_is_tried() {
    let logs = Logs::capture();
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    rig.cluster.stop_broker(1).unwrap();
    let producer = rig.driver.build(rig.builder(&[("reconnect.backoff.ms", "1")]));
    logs.wait_for(&[&rig.cluster.bootstrap(), "refused", "bootstrap.servers"]);
    std::thread::sleep(MOMENT);
    rig.cluster.start_broker(1).unwrap();
    producer.cluster().unwrap();
    assert_eq!((logs.warnings().len(), logs.count(&["connected to", "again"])), (1, 1));
}

#[test]
fn a_broker_that_keeps_hanging_up_is_named_once() {
    let logs = Logs::capture();
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (_producer, topic) = rig.start(&[("reconnect.backoff.ms", "1"), ("retry.backoff.ms", "0")]);
    rig.inject(Fault::disconnect().times(50));
    outcome(send_to(&topic, 0, 0)).unwrap();
    assert_eq!(logs.count(&["broker 1", "closed the connection"]).min(2), logs.warnings().len());
    assert!((2..=4).contains(&logs.at_least(Level::INFO).len()));
}

#[test]
fn lasting_trouble_with_many_partitions_is_one_warning_and_its_end_is_told() {
    let logs = Logs::capture();
    let rig = Rig::with_topic(Driver::POLL, TopicConfig::new(50).set("min.insync.replicas", 3));
    rig.cluster.stop_broker(3).unwrap();
    let live = rig.cluster.bootstrap().split(',').next().unwrap().to_owned();
    let (_producer, topic) = rig.start(&[("bootstrap.servers", &live), QUICK_RETRIES]);
    let sent = send_around(&topic, 50, 0..1000);
    logs.wait_for(&[&format!("topic {}, partition", rig.topic), "NOT_ENOUGH_REPLICAS"]);
    std::thread::sleep(4 * MOMENT);
    rig.cluster.start_broker(3).unwrap();
    all_written(sent);
    logs.wait_for(&["no topic is in trouble"]);
    assert_eq!((logs.warnings().len(), logs.at_least(Level::INFO).len()), (1, 2));
}

#[test]
fn records_that_nobody_waits_for_fail_with_one_warning() {
    let logs = Logs::capture();
    let rig = Rig::new(Driver::POLL, 3);
    let (producer, topic) = rig.start(&[ONE_RECORD_A_BATCH]);
    rig.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED).times(usize::MAX));
    send_around(&topic, 3, 0..300);
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (300, 0, 0));
    assert_eq!(logs.count(&["records are failing", &rig.topic, "TOPIC_AUTHORIZATION_FAILED"]), 1);
    assert!(logs.warnings().len() <= 2);
}

#[test]
fn creating_a_topic_and_moving_leaders_are_no_cause_for_a_warning() {
    let logs = Logs::capture();
    let rig = Rig::without_topic(crate::cluster(), Driver::POLL);
    let (producer, topic) = rig.start(&[QUICK_RETRIES]);
    for leader in [2, 3, 1] {
        rig.cluster.move_leader(&rig.topic, 0, leader).unwrap();
        all_written(send_around(&topic, 1, 0..100));
    }
    producer.close(PATIENCE).unwrap();
    assert_eq!(logs.at_least(Level::INFO), [""; 0]);
}

#[test]
fn each_ignored_setting_is_one_warning() {
    let logs = Logs::capture();
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let file = "key.serializer=a.B\nmetrics.num.samples=3\nlinger.ms=1\n";
    rig.start_from(rig.builder(&[]).properties(file).unwrap());
    let counts = ["key.serializer", "metrics.num.samples"].map(|key| logs.count(&[key, "ignored"]));
    assert_eq!((counts, logs.warnings().len()), ([1, 1], 2));
}
