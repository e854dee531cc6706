//! The embedded cluster, through its sockets.

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::support::batch::{as_json, at, damaged, golden, plain, stamped};
use crate::support::*;
use kafka_protocol::messages::ProduceResponse;
use kuring_testkit::internal::with_model;
use kuring_testkit::{Cluster, Error, Fault, RequestKind, TopicConfig};

fn cluster(brokers: i32, partitions: i32) -> (Cluster, String) {
    let cluster = Cluster::start(brokers).unwrap();
    cluster.create_topic("t", partitions).unwrap();
    let bootstrap = cluster.bootstrap();
    (cluster, bootstrap)
}

#[test]
fn answers_as_kafka_does() {
    let (cluster, bootstrap) = cluster(1, 1);
    for (topic, settings, rule) in rules::ALL {
        cluster.create_topic_with(topic, &topic_config(1, settings)).unwrap();
        rule(&mut connect(&bootstrap, 1), topic);
    }
}

#[test]
fn restarts_as_kafka_does() {
    let (cluster, bootstrap) = cluster(1, 1);
    inspection_rules::restart(&mut connect(&bootstrap, 1), "t", || {
        with_model(&cluster, |model, _| model.restart_broker(1)).unwrap();
        connect(&bootstrap, 1)
    });
}

#[test]
fn refuses_sloppy_batches_that_kafka_lets_pass() {
    let (cluster, bootstrap) = cluster(1, 1);
    let mut cases = rules::sloppy_batches();
    cases.iter_mut().for_each(|(_, _, code)| *code = 87);
    rules::assert_codes(&mut connect(&bootstrap, 1), "t", &cases);
    assert_eq!(cluster.stats().refused_batches(), cases.len() as u64);
}

#[test]
fn gives_back_the_records_that_java_encoded() {
    let cases = golden();
    let cluster = Cluster::start(1).unwrap();
    cluster.create_topic_with("t", &topic_config(cases.len() as i32, ANY_TIME)).unwrap();
    let mut client = connect(&cluster.bootstrap(), 1);
    let mut written = Vec::new();
    for (partition, (batch, case)) in (0..).zip(cases) {
        assert_eq!(produce(&mut client, "t", partition, &plain(&["first"])), (0, 0));
        let outcome = produce(&mut client, "t", partition, &batch);
        let records = cluster.records("t", partition).unwrap();
        if case["transactional"] == true {
            assert_eq!(outcome, (53, -1));
        } else {
            assert_eq!(outcome, (0, 1));
            assert_eq!(as_json(&records[1..]), case["records"]);
            let codec = cluster.batches("t", partition).unwrap()[1].codec();
            assert_eq!(case["codec"], format!("{codec:?}").to_lowercase());
        }
        assert!((0..).zip(&records).all(|(at, r)| (r.partition(), r.offset()) == (partition, at)));
        written.extend(records);
    }
    let mut visited = Vec::new();
    cluster.for_each_record("t", |record| visited.push(record)).unwrap();
    assert_eq!(visited, written);
}

#[test]
fn counts_and_lists_what_arrives() {
    let (cluster, bootstrap) = cluster(1, 2);
    let mut client = connect(&bootstrap, 1);
    let (first, second) = (stamped(7, 2, 0, &["ab", "c"]), stamped(7, 2, 2, &["def"]));
    describe(&mut client, "t");
    client.call(&produce_request("t", &[(0, &first), (1, &first)]), PRODUCE).unwrap();
    produce(&mut client, "t", 1, &second);
    produce(&mut client, "t", 1, &second);
    let gap = produce_request("t", &[(1, &stamped(7, 2, 9, &["x"]))]).with_acks(1);
    connect(&bootstrap, 1).call(&gap, 8).unwrap();

    let stats = cluster.stats();
    assert_eq!((stats.records(), stats.value_bytes(), stats.batches()), (5, 9, 3));
    assert_eq!(stats.batch_bytes(), (2 * first.len() + second.len()) as u64);
    assert_eq!((stats.produce_requests(), stats.metadata_requests()), (4, 1));
    assert_eq!((stats.duplicates(), stats.refused_batches(), stats.bad_requests()), (1, 1, 0));
    assert_eq!((stats.connections(), stats.max_partitions_per_request()), (2, 2));
    assert_eq!((stats.last_produce_version(), stats.last_acks()), (Some(8), Some(1)));
    assert_eq!(stats.last_produce_timeout_ms(), Some(20_000));
    assert_eq!(stats.last_client_id(), Some("kuring-testkit"));
    assert_eq!(stats.last_refusal(), Some("t-1: producer 7 at epoch 2 sent sequence 9, not 3"));

    let [_, last] = cluster.batches("t", 1).unwrap()[..] else { panic!("two were appended") };
    assert_eq!((last.partition(), last.base_offset()), (1, 2));
    assert_eq!((last.record_count(), last.size()), (1, second.len()));
    assert_eq!((last.producer_id(), last.producer_epoch(), last.base_sequence()), (7, 2, 2));
}

#[test]
fn count_only_checks_checksums_and_sequences() {
    let cluster = Cluster::builder().count_only(true).start().unwrap();
    cluster.create_topic("t", 1).unwrap();
    let mut client = connect(&cluster.bootstrap(), 1);
    let large = "x".repeat(300_000);
    let batch = |sequence, value| stamped(7, 0, sequence, &[value, value]);
    // The sizes rise and fall, so the read buffer is both replaced and reused.
    for (sequence, value) in [(0, "a"), (2, &large), (4, "b"), (6, &large), (6, &large)] {
        assert_eq!(produce(&mut client, "t", 0, &batch(sequence, value)), (0, sequence.into()));
    }
    assert_eq!(produce(&mut client, "t", 0, &batch(9, "a")), (45, -1));
    assert_eq!(produce(&mut client, "t", 0, &damaged(&batch(8, "a"), at::RECORDS, &[0])), (2, -1));
    let stats = cluster.stats();
    assert_eq!((stats.records(), stats.duplicates(), stats.refused_batches()), (8, 1, 2));
    assert!(cluster.records("t", 0).unwrap_err().to_string().contains("count-only"));
}

#[test]
fn a_stopped_broker_fails_over_and_returns_on_its_port() {
    let (cluster, bootstrap) = cluster(3, 3);
    let leaders = || [0, 1, 2].map(|partition| cluster.leader("t", partition).unwrap());
    let batch = stamped(7, 0, 0, &["a"]);
    let mut old = connect(&bootstrap, 1);
    assert_eq!(leaders(), [Some(1), Some(2), Some(3)]);
    assert_eq!(produce(&mut old, "t", 0, &batch), (0, 0));

    cluster.stop_broker(1).unwrap();
    assert_closed(&mut old);
    let refusal = TcpStream::connect(address(&bootstrap, 1)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
    assert_eq!(leaders(), [Some(2), Some(2), Some(3)]);
    assert_eq!(produce(&mut connect(&bootstrap, 2), "t", 0, &batch), (0, 0), "a known duplicate");

    cluster.start_broker(1).unwrap();
    let mut new = connect(&bootstrap, 1);
    assert_eq!(produce(&mut new, "t", 0, &plain(&["b"])), (6, -1));
    cluster.move_leader("t", 0, 1).unwrap();
    assert_eq!(produce(&mut new, "t", 0, &plain(&["b"])), (0, 1));

    cluster.stop_broker_leaderless(3).unwrap();
    assert_eq!(leaders(), [Some(1), Some(2), None]);
    cluster.start_broker(3).unwrap();
    assert_eq!(leaders(), [Some(1), Some(2), Some(3)]);
}

#[test]
fn a_paused_broker_neither_writes_nor_answers_until_resumed() {
    let (cluster, bootstrap) = cluster(2, 2);
    cluster.pause_broker(1).unwrap();
    let mut client = connect(&bootstrap, 1);
    client.send(&produce_request("t", &[(0, &plain(&["a"]))]), PRODUCE).unwrap();
    assert_silent(&mut client);
    assert_eq!(cluster.stats().produce_requests(), 0);
    assert_eq!(produce(&mut connect(&bootstrap, 2), "t", 1, &plain(&["b"])), (0, 0));

    cluster.resume_broker(1).unwrap();
    assert_eq!(outcomes(&client.receive(PRODUCE).unwrap().1), [(0, 0)]);
}

#[test]
fn a_paused_broker_lets_the_socket_fill_up() {
    let (cluster, bootstrap) = cluster(1, 1);
    cluster.pause_broker(1).unwrap();
    let mut client = connect(&bootstrap, 1);
    client.socket().set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    let request = produce_request("t", &[(0, &plain(&[&"x".repeat(1_000_000)]))]);
    let stuck = (0..200).find_map(|_| client.send(&request, PRODUCE).err());
    assert_eq!(stuck.map(|error| error.kind()), Some(ErrorKind::WouldBlock));
}

#[test]
fn held_answers_show_the_requests_in_flight() {
    let (cluster, bootstrap) = cluster(1, 1);
    let (mut busy, mut other) = (connect(&bootstrap, 1), connect(&bootstrap, 1));
    let request = produce_request("t", &[(0, &plain(&["a"]))]);
    cluster.hold_answers(1).unwrap();
    for _ in 0..5 {
        busy.send(&request, PRODUCE).unwrap();
    }
    other.send(&metadata_request("t", false), METADATA).unwrap();
    eventually(|| cluster.stats().records() == 5 && cluster.stats().metadata_requests() == 1);
    assert_eq!(cluster.in_flight(1).unwrap(), 5);
    assert_silent(&mut busy);

    cluster.release_answers(1).unwrap();
    busy.send(&request, PRODUCE).unwrap();
    for offset in 0..6 {
        let (id, response) = busy.receive::<ProduceResponse>(PRODUCE).unwrap();
        assert_eq!((id, outcomes(&response)), (offset + 1, vec![(0, offset.into())]));
    }
    eventually(|| cluster.in_flight(1).unwrap() == 0);
}

#[test]
fn dropped_connections_can_be_made_again() {
    let (cluster, bootstrap) = cluster(2, 1);
    let mut clients = [1, 2].map(|broker| connect(&bootstrap, broker));
    eventually(|| cluster.stats().connections() == 2);
    cluster.drop_connections();
    clients.iter_mut().for_each(assert_closed);
    assert_eq!(produce(&mut connect(&bootstrap, 1), "t", 0, &plain(&["a"])), (0, 0));
}

#[test]
fn other_protocols_lose_only_their_own_connection() {
    let (cluster, bootstrap) = cluster(1, 1);
    for bytes in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0xff; 8], &[0; 4]] {
        let mut client = connect(&bootstrap, 1);
        client.socket().write_all(bytes).unwrap();
        assert_closed(&mut client);
    }
    assert_eq!(cluster.stats().bad_requests(), 3);
    assert_eq!(produce(&mut connect(&bootstrap, 1), "t", 0, &plain(&["a"])), (0, 0));
}

#[test]
fn creates_topics_on_demand_as_configured() {
    for (auto_create, code, partitions) in [(true, 0, 4), (false, 3, 0)] {
        let builder = Cluster::builder().default_partitions(4).auto_create(auto_create);
        let cluster = builder.start().unwrap();
        let mut client = connect(&cluster.bootstrap(), 1);
        client.call(&metadata_request("new", true), METADATA).unwrap();
        let topic = describe(&mut client, "new");
        assert_eq!((topic.error_code, topic.partitions.len()), (code, partitions));
    }
}

#[test]
fn misuse_is_explained() {
    #[track_caller]
    fn says<T: std::fmt::Debug>(result: Result<T, Error>, text: &str) {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(text), "{message}");
    }
    says(Cluster::start(0), "at least 1 broker");
    says(Cluster::builder().default_partitions(0).start(), "partitions, not 0");

    let (cluster, _) = cluster(2, 3);
    let create = |config: TopicConfig| cluster.create_topic_with("u", &config);
    says(cluster.create_topic("t", 1), "already exists");
    says(cluster.create_topic("a b", 1), "not a topic name");
    says(cluster.create_topic("u", -1), "partitions, not -1");
    says(create(TopicConfig::new(1).replicas(3)), "1 to 2 replicas");
    says(create(TopicConfig::new(1).set("retention.ms", 1)), "no topic setting \"retention.ms\"");
    says(create(TopicConfig::new(1).set("max.message.bytes", "1k")), "a whole number");
    says(cluster.records("u", 0), "no topic \"u\"");
    says(cluster.records("t", 3), "partitions are 0 to 2");
    says(cluster.leader("t", -1), "partitions are 0 to 2");
    says(cluster.stop_broker(0), "brokers are 1 to 2");
    says(cluster.start_broker(3), "brokers are 1 to 2");
    says(cluster.start_broker(1), "already running");
    cluster.stop_broker(1).unwrap();
    says(cluster.stop_broker(1), "already stopped");
    says(cluster.pause_broker(1), "call `start_broker` first");
    says(cluster.move_leader("t", 0, 1), "call `start_broker` first");

    let metadata = |fault: Fault| cluster.inject(fault.on(RequestKind::Metadata));
    says(cluster.inject(Fault::error(0)), "means success");
    says(cluster.inject(Fault::disconnect().times(0)), "never strike");
    says(cluster.inject(Fault::disconnect().broker(9)), "no broker 9");
    says(cluster.inject(Fault::error(1).on(RequestKind::ApiVersions).topic("t")), "name a topic");
    says(metadata(Fault::write_then_disconnect()), "write nothing");
    says(metadata(Fault::disconnect().partition(0)), "leave out `partition`");
    assert_eq!(cluster.pending_faults(), 0);
}
