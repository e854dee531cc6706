//! Changes to the embedded cluster's topics, brokers and addresses, seen through its sockets.

use std::io::ErrorKind;
use std::net::TcpStream;

use crate::support::batch::plain;
use crate::support::*;
use kafka_protocol::messages::MetadataResponse;
use kuring_testkit::{Cluster, Fault, KafkaVersion, RequestKind, TopicConfig};

fn cluster(brokers: i32) -> Cluster {
    let cluster = Cluster::start(brokers).unwrap();
    cluster.create_topic("t", 1).unwrap();
    cluster
}

fn metadata(cluster: &Cluster, broker: i32, version: i16) -> MetadataResponse {
    connect(&cluster.bootstrap(), broker).call(&metadata_request("t", false), version).unwrap()
}

fn write(cluster: &Cluster, broker: i32, partition: i32) -> (i16, i64) {
    produce(&mut connect(&cluster.bootstrap(), broker), "t", partition, &plain(&["a"]))
}

#[test]
fn topics_grow_and_go_while_a_frozen_broker_sees_neither() {
    let cluster = cluster(2);
    let sizes = || [1, 2].map(|broker| metadata(&cluster, broker, 13).topics[0].partitions.len());
    cluster.freeze_metadata(1).unwrap();
    cluster.add_partitions("t", 2).unwrap();
    assert_eq!((sizes(), write(&cluster, 1, 2)), ([1, 3], (0, 0)));
    cluster.delete_topic("t").unwrap();
    assert_eq!((sizes(), write(&cluster, 1, 0)), ([1, 0], (3, -1)));
    cluster.thaw_metadata(1).unwrap();
    assert_eq!(sizes(), [0, 0]);
}

#[test]
fn metadata_gives_racks_replicas_and_a_running_controller() {
    let cluster = Cluster::start(3).unwrap();
    cluster.create_topic_with("t", &TopicConfig::new(1).replicas(2)).unwrap();
    cluster.set_rack(2, "east").unwrap();
    cluster.stop_broker(1).unwrap();
    assert_eq!(cluster.replicas("t", 0).unwrap(), [1, 2]);
    assert_eq!(cluster.in_sync_replicas("t", 0).unwrap(), [2]);

    let response = metadata(&cluster, 3, 13);
    assert!(response.brokers.iter().map(|broker| broker.rack.as_deref()).eq([Some("east"), None]));
    assert_eq!(response.cluster_id.as_deref(), Some(&*cluster.cluster_id()));
    cluster.set_cluster_id("another").unwrap();
    assert_eq!(metadata(&cluster, 2, 13).cluster_id.as_deref(), Some("another"));
    assert_eq!(response.controller_id, 2);
    let request = produce_request("t", &[(0, &plain(&["a"]))]);
    let hint = connect(&cluster.bootstrap(), 3).call(&request, PRODUCE).unwrap();
    assert_eq!(hint.node_endpoints[0].rack.as_deref(), Some("east"));
}

#[test]
fn a_moved_broker_serves_only_its_new_port() {
    let cluster = cluster(2);
    let old = address(&cluster.bootstrap(), 1);
    let mut client = connect(&cluster.bootstrap(), 1);
    assert_eq!(produce(&mut client, "t", 0, &plain(&["a"])), (0, 0));

    cluster.move_broker(1).unwrap();
    assert_closed(&mut client);
    assert_eq!(TcpStream::connect(old).unwrap_err().kind(), ErrorKind::ConnectionRefused);
    let new = address(&cluster.bootstrap(), 1);
    assert_eq!(metadata(&cluster, 2, 13).brokers[0].port, i32::from(new.port()));
    assert_eq!(write(&cluster, 1, 0), (0, 1));

    cluster.stop_broker(2).unwrap();
    cluster.move_broker(2).unwrap();
    assert!(TcpStream::connect(address(&cluster.bootstrap(), 2)).is_err());
    cluster.start_broker(2).unwrap();
    assert_eq!(metadata(&cluster, 2, 13).brokers.len(), 2);
    assert!(cluster.move_broker(3).unwrap_err().to_string().contains("no broker 3"));
}

#[test]
fn listens_on_ipv6() {
    let cluster = Cluster::builder().ipv6(true).start().unwrap();
    cluster.create_topic("t", 1).unwrap();
    cluster.move_broker(1).unwrap();
    assert!(cluster.bootstrap().starts_with("[::1]:"));
    assert_eq!(metadata(&cluster, 1, 13).brokers[0].host.as_str(), "::1");
    assert_eq!(write(&cluster, 1, 0), (0, 0));
}

#[test]
fn a_rebootstrap_is_asked_only_of_version_13() {
    let cluster = cluster(1);
    cluster.inject(Fault::rebootstrap_required()).unwrap();
    let answers = [12, 13, 13].map(|version| metadata(&cluster, 1, version));
    let answers = answers.map(|answer| (answer.error_code, answer.brokers.len()));
    assert_eq!(answers, [(0, 1), (129, 0), (0, 1)]);

    let old = Cluster::builder().version(KafkaVersion::V3_9).start().unwrap();
    let refusal = old.inject(Fault::rebootstrap_required()).unwrap_err();
    assert!(refusal.to_string().contains("only Kafka 4"));
    assert!(cluster.inject(Fault::rebootstrap_required().on(RequestKind::Produce)).is_err());
}

#[test]
fn counts_open_connections_and_each_brokers_requests() {
    let cluster = cluster(2);
    let [mut first, mut second] = [1, 2].map(|broker| connect(&cluster.bootstrap(), broker));
    produce(&mut first, "t", 0, &plain(&["a"]));
    describe(&mut second, "t");
    describe(&mut second, "t");
    let stats = cluster.stats();
    assert_eq!([1, 2].map(|broker| stats.requests(broker, RequestKind::Produce)), [1, 0]);
    assert_eq!([1, 2].map(|broker| stats.requests(broker, RequestKind::Metadata)), [0, 2]);
    assert_eq!(stats.open_connections(), 2);
    drop(first);
    eventually(|| cluster.stats().open_connections() == 1);
}
