//! What the producer tells of the cluster, and topics that are made, grown, deleted and forgotten.

use kuring::{PartitionInfo, Producer};

use crate::support::*;

const NO_CREATION: (&str, &str) = ("allow.auto.create.topics", "false");

fn leaders(producer: &Producer, topic: &str) -> Vec<Option<i32>> {
    producer.partitions_for(topic).unwrap().iter().map(|partition| partition.leader).collect()
}

#[test]
fn partitions_and_brokers_are_listed_as_the_cluster_has_them() {
    let cluster = crate::cluster();
    let config = TopicConfig::new(5).replicas(cluster.broker_count().min(2));
    let rig = Rig::on(cluster, Driver::POLL, config);
    let (cluster, topic) = (&rig.cluster, &*rig.topic);
    let producer = rig.driver.build(rig.builder(&[]));

    let listed = producer.partitions_for(topic).unwrap();
    assert_eq!(listed.len(), 5);
    for (index, found) in (0..).zip(&listed) {
        let PartitionInfo { partition, leader, replicas, in_sync_replicas, .. } = found;
        assert_eq!((*partition, *leader), (index, cluster.leader(topic, index).unwrap()));
        assert_eq!(*replicas, cluster.replicas(topic, index).unwrap());
        assert_eq!(*in_sync_replicas, cluster.in_sync_replicas(topic, index).unwrap());
        assert!(found.offline_replicas.is_empty());
    }

    let info = producer.cluster().unwrap();
    assert_eq!(info.id, Some(crate::cluster_id(cluster)));
    let addresses: Vec<_> = info.brokers.iter().map(|b| format!("{}:{}", b.host, b.port)).collect();
    assert_eq!(addresses.join(","), cluster.bootstrap());
    assert!(info.brokers.iter().map(|broker| broker.id).eq(1..=cluster.broker_count()));
    for named in [info.controller, info.least_loaded] {
        assert!((1..=cluster.broker_count()).contains(&named.unwrap()), "{info:?}");
    }

    producer.close(PATIENCE).unwrap();
    assert_error(&producer.cluster().unwrap_err(), ErrorKind::Closed, &[]);
    assert_error(&producer.partitions_for(topic).unwrap_err(), ErrorKind::Closed, &[topic]);
}

#[test]
fn all_topics_are_listed_afresh_and_none_is_kept() {
    let rig = Rig::new(Driver::POLL, 3);
    let producer = rig.driver.build(rig.builder(&[]));
    let first = producer.list_topics().unwrap();
    assert!(producer.metrics().topics.is_empty());
    assert_eq!(first[&rig.topic], producer.partitions_for(&rig.topic).unwrap());

    let later = format!("{}-later", rig.topic);
    rig.cluster.create_topic(&later, 2).unwrap();
    on_one_thread(async {
        assert_eq!(producer.list_topics_async().await.unwrap()[&later].len(), 2);
    });

    producer.close(PATIENCE).unwrap();
    assert_error(&producer.list_topics().unwrap_err(), ErrorKind::Closed, &[]);
}

#[test]
fn growth_and_new_leaders_are_noticed_by_use_or_by_age() {
    let rig = Rig::new(Driver::POLL, 1);
    let (unhurried, topic) = rig.start(&[]);
    let (refreshing, _topic) = rig.start(&[("metadata.max.age.ms", "100")]);
    let mut reported = all_written([send_to(&topic, 0, 0)]);

    let last = rig.cluster.broker_count();
    rig.cluster.add_partitions(&rig.topic, 2).unwrap();
    assert_eq!(leaders(&unhurried, &rig.topic).len(), 1);
    reported.extend(all_written([send_to(&topic, 2, 1)]));
    assert_eq!(leaders(&unhurried, &rig.topic).len(), 3);

    for leader in [last, 1, last] {
        rig.cluster.move_leader(&rig.topic, 0, leader).unwrap();
        let first = reported.len() as u64;
        reported.extend(all_written(send_around(&topic, 3, first..first + 30)));
        assert_eq!(leaders(&unhurried, &rig.topic)[0], Some(leader));
    }
    wait_until("the idle producer has refreshed", || {
        leaders(&refreshing, &rig.topic) == leaders(&unhurried, &rig.topic)
    });
    rig.assert_log_is_as(&reported);
}

#[test]
fn without_creation_a_topic_works_exactly_while_it_exists() {
    let rig = Rig::without_topic(crate::cluster(), Driver::POLL);
    let producer = rig.driver.build(rig.builder(&[NO_CREATION]));
    let topic = producer.topic(&rig.topic).unwrap();
    let assert_missing = |error: Error| {
        assert_error(&error, ErrorKind::UnknownTopic, &[&rig.topic, "allow.auto.create.topics"]);
    };
    let unsent = topic.send(Record::new("")).unwrap_err();
    assert_eq!(unsent.fate(), Some(Fate::NotWritten));
    assert_missing(unsent);
    assert_missing(topic.ready(PATIENCE).unwrap_err());
    assert_missing(producer.partitions_for(&rig.topic).unwrap_err());

    // This would fail if asking had created it.
    rig.cluster.create_topic(&rig.topic, 3).unwrap();
    all_written(send_around(&topic, 3, 100..130));
    for leader in [1, rig.cluster.broker_count()] {
        rig.cluster.move_leader(&rig.topic, 0, leader).unwrap();
        all_written([send_to(&topic, 0, 200)]);
    }

    rig.cluster.delete_topic(&rig.topic).unwrap();
    let mut sent = send_around(&topic, 2, 0..10);
    wait_until("it is known to be gone", || producer.partitions_for(&rig.topic).is_err());
    assert_missing(producer.partitions_for(&rig.topic).unwrap_err());
    assert_missing(topic.ready(PATIENCE).unwrap_err());

    // What was accepted meanwhile goes to its successor, which is smaller and has new epochs.
    rig.cluster.create_topic(&rig.topic, 2).unwrap();
    sent.extend(send_around(&topic, 2, 10..20));
    rig.assert_log_is_as(&all_written(sent));
    let beyond = topic.send(Record::new("").partition(2)).unwrap_err();
    assert_error(&beyond, ErrorKind::UnknownPartition, &["2"]);
}

#[test]
fn a_deleted_topic_is_created_again_by_its_next_record() {
    let rig = Rig::new(Driver::POLL, 1);
    let (_producer, topic) = rig.start(&[]);
    all_written(send_around(&topic, 1, 100..110));
    rig.cluster.delete_topic(&rig.topic).unwrap();
    let reported = all_written(send_around(&topic, 1, 0..10));
    assert!(reported.iter().map(Written::offset).eq((0..10).map(Some)));
}

/// Its sequences start again at 0, which a broker must not take for duplicates.
#[test]
fn a_forgotten_topic_loses_and_duplicates_nothing_when_it_is_used_again() {
    let rig = Rig::new(Driver::POLL, 2);
    let producer = rig.driver.build(rig.builder(&[("metadata.max.idle.ms", "5000"), NO_CREATION]));
    let held = producer.topic(&format!("{}-held", rig.topic)).unwrap();
    rig.cluster.create_topic(held.name(), 1).unwrap();
    let write =
        |numbers| all_written(send_around(&producer.topic(&rig.topic).unwrap(), 2, numbers));
    let mut reported = [write(0..2), write(2..4)].concat();
    assert_eq!(outcome(send_to(&held, 0, 0)).unwrap().offset(), Some(0));

    wait_until("it is forgotten", || producer.metrics().topics.len() == 1);
    reported.extend([write(4..6), write(6..8), write(8..100)].concat());
    assert_eq!(outcome(send_to(&held, 0, 1)).unwrap().offset(), Some(1));
    rig.assert_log_is_as(&reported);
    assert_eq!(producer.metrics().traffic.records_retried, 0);
}
