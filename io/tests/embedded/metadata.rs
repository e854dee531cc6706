//! Brokers that come, go and move, and many topics at once.

use std::task::{Context, Waker};

use kuring::Producer;
use kuring_testkit::{Cluster, Fault, RequestKind};

use crate::staging::*;
use crate::support::*;

#[test]
fn racks_the_controller_and_offline_replicas_follow_the_cluster() {
    let rig = Rig::with_topic(Driver::POLL, TopicConfig::new(2).replicas(2));
    rig.cluster.set_rack(2, "eu-west-1b").unwrap();
    let (producer, _topic) = rig.start(&[]);
    let racks = || -> Vec<_> {
        producer.cluster().unwrap().brokers.into_iter().map(|b| (b.id, b.rack)).collect()
    };
    let rack = Some("eu-west-1b".to_owned());
    assert_eq!(racks(), [(1, None), (2, rack.clone()), (3, None)]);
    assert_eq!(producer.cluster().unwrap().controller, Some(1));

    rig.cluster.stop_broker_leaderless(1).unwrap();
    wait_until("the broker is gone", || racks() == [(2, rack.clone()), (3, None)]);
    assert_eq!(producer.cluster().unwrap().controller, Some(2));
    let first = producer.partitions_for(&rig.topic).unwrap().remove(0);
    assert_eq!((first.leader, first.replicas), (None, vec![1, 2]));
    assert_eq!((first.in_sync_replicas, first.offline_replicas), (vec![2], vec![1]));
}

#[test]
fn a_listing_outlasts_a_lost_answer_and_ends_at_its_deadline() {
    let rig = Rig::new(Driver::POLL, 1);
    let (producer, _topic) = rig.start(&[]);
    rig.cluster.inject(Fault::disconnect().on(RequestKind::Metadata).times(3)).unwrap();
    assert!(producer.list_topics().unwrap().keys().eq([&rig.topic]));
    assert_eq!(rig.cluster.pending_faults(), 0);

    (1..=3).for_each(|broker| rig.cluster.pause_broker(broker).unwrap());
    let hurried = rig.driver.build(rig.builder(&[("max.block.ms", "100")]));
    assert_error(&hurried.list_topics().unwrap_err(), ErrorKind::TimedOut, &[]);
}

#[test]
fn listings_that_never_pause_leave_room_for_creating_a_topic() {
    let rig = Rig::without_topic(crate::cluster(), Driver::POLL);
    (1..=3).for_each(|broker| rig.cluster.pause_broker(broker).unwrap());
    let producer = rig.driver.build(rig.builder(&[]));
    let _unanswered = start_waiting(producer.list_topics_async());
    let _topic = producer.topic(&rig.topic).unwrap();
    (1..=3).for_each(|broker| rig.cluster.resume_broker(broker).unwrap());
    wait_until("it is listed", || producer.list_topics().unwrap().contains_key(&rig.topic));
}

#[test]
fn the_least_loaded_broker_is_the_one_with_nothing_in_flight() {
    let rig = Rig::new(Driver::POLL, 3);
    let (producer, topic) = rig.start(&[]);
    for free in 1..=3 {
        let busy = (1..=3).filter(|broker| *broker != free);
        for broker in busy.clone() {
            rig.cluster.hold_answers(broker).unwrap();
            send_to(&topic, broker - 1, 0);
            rig.wait_for_in_flight(broker, 1);
        }
        assert_eq!(producer.cluster().unwrap().least_loaded, Some(free));
        busy.for_each(|broker| rig.cluster.release_answers(broker).unwrap());
        producer.flush(PATIENCE).unwrap();
    }
}

#[test]
fn the_listings_fail_after_max_block_ms_with_the_cause() {
    let dead = DeadPort::new();
    let producer = Driver::POLL.producer(&dead.address(), &[("max.block.ms", "150")]);
    wait_until("it has tried", || producer.status().cause().is_some_and(|c| c.contains("refused")));
    for error in [producer.cluster().unwrap_err(), producer.partitions_for("t").unwrap_err()] {
        assert_error(&error, ErrorKind::TimedOut, &[&dead.address(), "refused"]);
    }
}

#[apply(over_both_drivers)]
fn a_stream_survives_brokers_that_move_and_calls_for_a_rebootstrap(driver: Driver) {
    let logs = Logs::capture();
    let rig = Rig::new(driver, 3);
    let (producer, topic) = rig.start(&[QUICK_RETRIES, ("metadata.max.age.ms", "20")]);
    let mut sent = Vec::new();
    let mut send_more =
        || sent.extend(send_around(&topic, 3, sent.len() as u64..sent.len() as u64 + 30));
    for broker in [2, 3, 2] {
        send_more();
        rig.cluster.move_broker(broker).unwrap();
        rig.inject(Fault::rebootstrap_required().times(2));
        wait_until("it has been sent back", || {
            send_more();
            rig.cluster.pending_faults() == 0
        });
    }
    producer.flush(PATIENCE).unwrap();
    rig.assert_log_is_as(&all_written(sent));
    assert_eq!(logs.count(&["going back to bootstrap.servers", "REBOOTSTRAP_REQUIRED"]), 1);
}

#[test]
fn another_clusters_id_is_listed_and_logged() {
    let logs = Logs::capture();
    let rig = Rig::new(Driver::POLL, 1);
    let (producer, _topic) = rig.start(&[("metadata.max.age.ms", "20")]);
    let before = rig.cluster.cluster_id();
    rig.cluster.set_cluster_id("another").unwrap();
    logs.wait_for(&["has changed", &before, "\"another\""]);
    assert_eq!(producer.cluster().unwrap().id.as_deref(), Some("another"));
}

#[apply(over_both_drivers)]
fn an_idle_connection_is_closed_and_another_takes_its_place(driver: Driver) {
    let logs = Logs::capture();
    let rig = Rig::new(driver, 3);
    let (_producer, topic) = rig.start(&[("connections.max.idle.ms", "200")]);
    let mut reported = all_written(send_around(&topic, 3, 0..3));
    wait_until("all are closed", || rig.cluster.stats().open_connections() == 0);
    reported.extend(all_written(send_around(&topic, 3, 3..6)));
    rig.assert_log_is_as(&reported);
    assert_eq!(logs.warnings(), [""; 0]);
}

/// The embedded brokers advertise IPv6 addresses without brackets, as Kafka does.
#[apply(over_both_drivers)]
fn a_cluster_on_ipv6_is_reached(driver: Driver) {
    let cluster = Cluster::builder().brokers(3).ipv6(true).start().unwrap();
    let rig = Rig::on(cluster, driver, TopicConfig::new(3));
    let (producer, topic) = rig.start(&[]);
    rig.assert_log_is_as(&all_written(send_around(&topic, 3, 0..30)));
    assert_eq!(producer.cluster().unwrap().brokers[0].host, "::1");
}

fn open_all(producer: &Producer, count: usize) -> Vec<Topic> {
    (0..count).map(|number| producer.topic(&format!("topic-{number}")).unwrap()).collect()
}

#[test]
fn five_thousand_topics_opened_together_share_requests() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    (0..5000).for_each(|number| rig.cluster.create_topic(&format!("topic-{number}"), 1).unwrap());
    let (producer, _topic) = rig.start(&[]);
    let before = rig.cluster.stats().metadata_requests();

    // With a network that took no time, each topic could rightly have a request of its own.
    rig.cluster.hold_answers(1).unwrap();
    let topics = open_all(&producer, 5000);
    let mut sends: Vec<_> =
        topics.iter().map(|t| Box::pin(t.send_async(Record::new("")))).collect();
    let mut context = Context::from_waker(Waker::noop());
    assert!(sends.iter_mut().all(|send| send.as_mut().poll(&mut context).is_pending()));
    producer.cluster().unwrap();
    rig.cluster.release_answers(1).unwrap();
    wait_until("all are accepted", || {
        sends.retain_mut(|send| send.as_mut().poll(&mut context).map(Result::unwrap).is_pending());
        sends.is_empty()
    });
    producer.flush(PATIENCE).unwrap();

    let stats = rig.cluster.stats();
    assert_eq!(stats.records(), 5000);
    assert!(stats.metadata_requests() - before <= 2, "{stats:?}");
}

#[test]
fn ten_thousand_partitions_of_a_thousand_topics_run_in_the_default_slab() {
    let cluster = Cluster::builder().brokers(3).default_partitions(10).start().unwrap();
    let producer = Driver::POLL.producer(&cluster.bootstrap(), &[]);
    let topics = open_all(&producer, 1000);
    // More than the slab holds.
    for number in 0..400 {
        topics.iter().for_each(|topic| drop(send_to(topic, (number % 10) as i32, number)));
    }
    producer.flush(PATIENCE).unwrap();

    for topic in &topics {
        let mut numbers = Vec::new();
        cluster.for_each_record(topic.name(), |record| numbers.push(number_in(&record))).unwrap();
        assert!(numbers.into_iter().eq((0..10).flat_map(|first| (first..400).step_by(10))));
    }
    let metrics = producer.metrics();
    assert_eq!((metrics.topics.len(), metrics.traffic.records_retried), (1000, 0));
}
