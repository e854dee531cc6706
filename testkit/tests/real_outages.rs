//! Stops and pauses real brokers, so it has a test program to itself. It needs three brokers.

mod support;

use std::sync::{Mutex, PoisonError};

use kuring_testkit::TopicConfig;
use kuring_testkit::internal::RealKafka;
use support::batch::stamped;
use support::*;

/// Each test needs the cluster to itself.
static CLUSTER: Mutex<()> = Mutex::new(());

#[test]
fn records_outlive_a_killed_and_a_frozen_leader() {
    let _alone = CLUSTER.lock().unwrap_or_else(PoisonError::into_inner);
    let kafka = RealKafka::attach(SCRIPT).unwrap();
    assert_eq!(kafka.broker_count(), 3, "start the cluster with `scripts/kafka.sh up 3`");
    let topic = fresh("outages");
    kafka.create_topic_with(&topic, &topic_config(1, &[("min.insync.replicas", "2")])).unwrap();
    let settled_leader = || {
        kafka.wait_until_settled(&topic).unwrap();
        kafka.leader(&topic, 0).unwrap().unwrap()
    };
    let write = |broker, sequence, value| {
        let batch = stamped(7, 0, sequence, &[value]);
        produce(&mut connect(&kafka.bootstrap(), broker), &topic, 0, &batch)
    };

    let first = settled_leader();
    assert_eq!(write(first, 0, "a"), (0, 0));
    kafka.stop_broker(first).unwrap();
    let second = settled_leader();
    assert_ne!(second, first);
    let partition = describe(&mut connect(&kafka.bootstrap(), second), &topic).partitions.remove(0);
    assert_eq!(partition.offline_replicas, [first]);
    assert!(kafka.replicas(&topic, 0).unwrap().contains(&first));
    assert!(!kafka.in_sync_replicas(&topic, 0).unwrap().contains(&first));
    assert_eq!(write(second, 0, "a"), (0, 0), "the new leader knows the duplicate");
    assert_eq!(write(second, 1, "b"), (0, 1));

    kafka.start_broker(first).unwrap();
    assert_eq!(settled_leader(), second);
    let request = produce_request(&topic, &[(0, &stamped(7, 0, 2, &["c"]))]);
    let response = connect(&kafka.bootstrap(), first).call(&request, PRODUCE).unwrap();
    assert_eq!(outcomes(&response), [(6, -1)]);
    assert_eq!(first_answer(&response).current_leader.leader_id, second);
    let hinted = response.node_endpoints.iter().map(|node| node.port as u16);
    assert!(hinted.eq([address(&kafka.bootstrap(), second).port()]));

    kafka.pause_broker(second).unwrap();
    let third = settled_leader();
    assert_ne!(third, second);
    assert_eq!(write(third, 2, "c"), (0, 2));
    assert_eq!(values(&kafka.records(&topic, 0).unwrap()), ["a", "b", "c"]);
    kafka.resume_broker(second).unwrap();
    assert_eq!(settled_leader(), third);
}

#[test]
fn a_restart_expires_producers_as_in_the_embedded_cluster() {
    let _alone = CLUSTER.lock().unwrap_or_else(PoisonError::into_inner);
    let (kafka, topic) = (RealKafka::attach(SCRIPT).unwrap(), fresh("expiry"));
    kafka.create_topic_with(&topic, &TopicConfig::new(1).replicas(1)).unwrap();
    let leader = kafka.leader(&topic, 0).unwrap().unwrap();
    inspection_rules::restart(&mut connect(&kafka.bootstrap(), leader), &topic, || {
        kafka.shut_down_broker(leader).unwrap();
        kafka.start_broker(leader).unwrap();
        kafka.wait_until_settled(&topic).unwrap();
        connect(&kafka.bootstrap(), leader)
    });
}
