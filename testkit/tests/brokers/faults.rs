//! Scripted faults, as a client on a socket sees them.

use std::time::{Duration, Instant};

use crate::support::batch::{plain, stamped};
use crate::support::*;
use kafka_protocol::messages::{ApiVersionsRequest, ProduceResponse};
use kuring_testkit::internal::Client;
use kuring_testkit::{Cluster, Fault, RequestKind};

/// A connection to broker 1 of 2, which leads partitions 0 and 2 of the topics `t` and `u`.
fn with_fault(fault: Fault) -> (Cluster, Client) {
    let cluster = Cluster::start(2).unwrap();
    cluster.create_topic("t", 3).unwrap();
    cluster.create_topic("u", 3).unwrap();
    cluster.inject(fault).unwrap();
    let client = connect(&cluster.bootstrap(), 1);
    (cluster, client)
}

fn send(client: &mut Client, value: &str) {
    client.send(&produce_request("t", &[(0, &plain(&[value]))]), PRODUCE).unwrap();
}

#[test]
fn an_error_writes_nothing_and_runs_out() {
    let (cluster, mut client) = with_fault(Fault::error(19).times(2));
    assert_eq!(produce(&mut client, "t", 0, &plain(&["a"])), (19, -1));
    assert_eq!(cluster.pending_faults(), 1);
    assert_eq!(produce(&mut client, "t", 0, &plain(&["b"])), (19, -1));
    assert_eq!(produce(&mut client, "t", 0, &plain(&["c"])), (0, 0));
    assert_eq!(values(&cluster.records("t", 0).unwrap()), ["c"]);
    assert_eq!((cluster.pending_faults(), cluster.stats().refused_batches()), (0, 0));
}

#[test]
fn an_error_after_the_write_makes_the_retry_a_duplicate() {
    let (cluster, mut client) = with_fault(Fault::write_then_error(20));
    let batch = stamped(7, 0, 0, &["a"]);
    assert_eq!(produce(&mut client, "t", 0, &batch), (20, -1));
    assert_eq!(produce(&mut client, "t", 0, &batch), (0, 0));
    assert_eq!((cluster.stats().records(), cluster.stats().duplicates()), (1, 1));
}

#[test]
fn a_connection_drops_before_or_after_the_write() {
    for (fault, written) in [(Fault::disconnect(), 0), (Fault::write_then_disconnect(), 1)] {
        let (cluster, mut client) = with_fault(fault);
        send(&mut client, "a");
        assert_closed(&mut client);
        assert_eq!(cluster.stats().records(), written);
    }
}

#[test]
fn an_unanswered_request_blocks_only_its_connection() {
    for (fault, written) in [(Fault::never_answer(), 0), (Fault::write_then_never_answer(), 1)] {
        let (cluster, mut client) = with_fault(fault);
        send(&mut client, "a");
        send(&mut client, "b");
        eventually(|| cluster.pending_faults() == 0);
        assert_silent(&mut client);
        let mut fresh = connect(&cluster.bootstrap(), 1);
        assert_eq!(produce(&mut fresh, "t", 0, &plain(&["c"])), (0, written));
    }
}

#[test]
fn later_answers_wait_behind_a_delayed_one() {
    let delay = Duration::from_millis(200);
    let (_cluster, mut client) = with_fault(Fault::delay(delay));
    let start = Instant::now();
    send(&mut client, "a");
    send(&mut client, "b");
    assert_eq!(client.receive::<ProduceResponse>(PRODUCE).unwrap().0, 1);
    assert!(start.elapsed() >= delay);
    assert_eq!(client.receive::<ProduceResponse>(PRODUCE).unwrap().0, 2);
}

#[test]
fn throttling_is_reported_with_a_normal_answer() {
    let (_cluster, mut client) = with_fault(Fault::throttle(Duration::from_millis(250)));
    let request = produce_request("t", &[(0, &plain(&["a"]))]);
    let [first, second] = [(); 2].map(|()| client.call(&request, PRODUCE).unwrap());
    assert_eq!((first.throttle_time_ms, outcomes(&first)), (250, vec![(0, 0)]));
    assert_eq!(second.throttle_time_ms, 0);
}

#[test]
fn a_fault_spares_other_brokers_topics_and_partitions() {
    let (cluster, mut client) = with_fault(Fault::error(56).topic("t").partition(2));
    cluster.inject(Fault::error(7).broker(2)).unwrap();
    let batch = plain(&["a"]);
    assert_eq!(produce(&mut client, "u", 2, &batch), (0, 0));
    assert_eq!(produce(&mut client, "t", 0, &batch), (0, 0));

    let mut both = produce_request("t", &[(0, &batch), (2, &batch)]);
    both.topic_data[0].topic_id = describe(&mut client, "t").topic_id;
    assert_eq!(outcomes(&client.call(&both, 13).unwrap()), [(0, 1), (56, -1)]);
    assert_eq!(produce(&mut connect(&cluster.bootstrap(), 2), "t", 1, &batch), (7, -1));
}

#[test]
fn every_kind_of_request_can_fail() {
    let (cluster, mut client) = with_fault(Fault::error(29).on(RequestKind::Metadata).topic("u"));
    cluster.inject(Fault::error(14).on(RequestKind::InitProducerId)).unwrap();
    cluster.inject(Fault::error(42).on(RequestKind::ApiVersions)).unwrap();
    assert_eq!(produce(&mut client, "u", 0, &plain(&["a"])), (0, 0));
    assert_eq!(["t", "u", "u"].map(|topic| describe(&mut client, topic).error_code), [0, 29, 0]);
    let refused = client.call(&producer_id_request(), 5).unwrap();
    assert_eq!((refused.error_code, refused.producer_id.0), (14, -1));
    assert_eq!(client.call(&ApiVersionsRequest::default(), 0).unwrap().error_code, 42);
}

#[test]
fn faults_strike_in_order_until_cleared() {
    let (cluster, mut client) = with_fault(Fault::error(2));
    cluster.inject(Fault::error(19).times(usize::MAX)).unwrap();
    assert_eq!([(); 3].map(|()| produce(&mut client, "t", 0, &plain(&["a"])).0), [2, 19, 19]);
    cluster.clear_faults();
    assert_eq!(produce(&mut client, "t", 0, &plain(&["a"])), (0, 0));
}
