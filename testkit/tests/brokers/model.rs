//! The model cluster, driven without sockets as a simulation drives it.

use std::net::SocketAddr;
use std::time::Duration;

use crate::support::batch::{TIMESTAMP, damaged, dated, keyed, plain, stamped};
use crate::support::inspection_rules::{addressed_greeting, end_request, producers_request};
use crate::support::{
    first_answer, metadata_request, outcomes, produce_request, producer_id_request, values,
};
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::txn_offset_commit_request::TxnOffsetCommitRequestTopic;
use kafka_protocol::messages::{
    AddPartitionsToTxnRequest, ApiVersionsRequest, ApiVersionsResponse, FindCoordinatorRequest,
    MetadataRequest, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    TxnOffsetCommitRequest,
};
use kafka_protocol::protocol::Request;
use kuring_testkit::internal::{
    Model, ModelConfig, Reply, Sasl, Session, decode_response, encode_request,
};
use kuring_testkit::{KafkaVersion, TopicConfig};

const NOW_MS: i64 = 1_800_000_000_000;

/// Three brokers, on ports 9001 to 9003, and a topic `t` of two partitions.
fn model(version: KafkaVersion) -> Model {
    let addresses = [9001, 9002, 9003].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
    let mut model = Model::new(&addresses, ModelConfig { version, ..Default::default() }).unwrap();
    model.create_topic("t", 2).unwrap();
    model
}

fn handle(model: &mut Model, broker: i32, request: &impl Request, version: i16) -> Reply {
    model.handle(broker, &encode_request(request, version, 5).unwrap(), NOW_MS)
}

#[track_caller]
fn call<R: Request>(model: &mut Model, broker: i32, request: &R, version: i16) -> R::Response {
    let Reply::Answer { frame, .. } = handle(model, broker, request, version) else {
        panic!("no answer: {:?}", model.stats().last_refusal());
    };
    let (correlation_id, response) = decode_response(&frame, version).unwrap();
    assert_eq!(correlation_id, 5);
    response
}

fn produce(model: &mut Model, broker: i32, topic: &str, batch: &[u8]) -> (i16, i64) {
    outcomes(&call(model, broker, &produce_request(topic, &[(0, batch)]), 7))[0]
}

fn describe(model: &mut Model, broker: i32) -> MetadataResponseTopic {
    call(model, broker, &metadata_request("t", false), 13).topics.remove(0)
}

/// The error code, leader and leader epoch that a broker reports for partition 0.
fn leadership(model: &mut Model, broker: i32) -> (i16, i32, i32) {
    let partition = describe(model, broker).partitions.remove(0);
    (partition.error_code, partition.leader_id.0, partition.leader_epoch)
}

#[test]
fn each_release_serves_its_versions_and_no_newer() {
    let releases = [
        (KafkaVersion::V2_1, [7, 7, 2, 1]),
        (KafkaVersion::V2_8, [9, 11, 3, 4]),
        (KafkaVersion::V3_9, [11, 12, 4, 5]),
        (KafkaVersion::V4, [13, 13, 5, 5]),
    ];
    for (release, newest) in releases {
        let model = &mut model(release);
        let listed = call(model, 1, &ApiVersionsRequest::default(), 0).api_keys;
        let max = |key| listed.iter().find(|api| api.api_key == key).unwrap().max_version;
        assert_eq!([0, 3, 18, 22].map(max), newest);

        let mut request = produce_request("t", &[(0, &plain(&["a"]))]);
        for version in 0..=max(3) {
            let topic = call(model, 1, &metadata_request("t", true), version).topics.remove(0);
            assert_eq!(topic.partitions[1].leader_id, 2);
            assert_eq!(topic.topic_id.is_nil(), version < 10);
            request.topic_data[0].topic_id = topic.topic_id;
        }
        for version in 3..=13 {
            if version <= max(0) {
                let offset = i64::from(version - 3);
                assert_eq!(outcomes(&call(model, 1, &request, version)), [(0, offset)]);
            } else {
                assert_eq!(handle(model, 1, &request, version), Reply::Close);
            }
        }
        for version in 0..=max(22) {
            let id = call(model, 1, &producer_id_request(), version).producer_id;
            assert_eq!(id, 1000 + i64::from(version));
        }
    }
}

#[test]
fn old_releases_keep_their_own_ways() {
    let releases = [(KafkaVersion::V2_1, 0, (59, -1)), (KafkaVersion::V2_8, 1, (0, 1))];
    for (release, versions_listed, after_forgetting) in releases {
        let model = &mut model(release);
        let Reply::Answer { frame, .. } = handle(model, 1, &ApiVersionsRequest::default(), 4)
        else {
            panic!("a version that is too new still gets an answer");
        };
        let (_, answer) = decode_response::<ApiVersionsResponse>(&frame, 0).unwrap();
        assert_eq!((answer.error_code, answer.api_keys.len()), (35, versions_listed));

        let mut create = || call(model, 1, &metadata_request("new", true), 7).topics[0].error_code;
        assert_eq!([create(), create()], [5, 0]);

        assert_eq!(produce(model, 1, "t", &stamped(7, 0, 0, &["a"])), (0, 0));
        model.forget_producers("t", 0).unwrap();
        assert_eq!(produce(model, 1, "t", &stamped(7, 0, 1, &["b"])), after_forgetting);
    }
}

#[test]
fn a_forgotten_producer_can_write_a_batch_twice() {
    let model = &mut model(KafkaVersion::V4);
    let batch = stamped(7, 0, 0, &["a"]);
    assert_eq!(produce(model, 1, "t", &batch), (0, 0));
    model.forget_producers("t", 0).unwrap();
    assert_eq!(produce(model, 1, "t", &batch), (0, 1));
}

/// The ids of the producers that a broker lists for partition 0, or its error code.
fn producers(model: &mut Model, broker: i32) -> Result<Vec<i64>, i16> {
    let answer = &call(model, broker, &producers_request("t", 0), 0).topics[0].partitions[0];
    match answer.error_code {
        0 => Ok(answer.active_producers.iter().map(|producer| producer.producer_id.0).collect()),
        code => Err(code),
    }
}

#[test]
fn producers_expire_by_the_timestamp_of_their_last_batch() {
    const DAY_MS: i64 = 86_400_000;
    let model = &mut model(KafkaVersion::V4);
    let old = dated(7, 0, NOW_MS - DAY_MS);
    assert_eq!(produce(model, 1, "t", &dated(8, 0, NOW_MS - DAY_MS + 1)), (0, 0));
    assert_eq!(produce(model, 1, "t", &old), (0, 1));

    model.restart_broker(2).unwrap();
    assert_eq!([1, 2].map(|broker| producers(model, broker)), [Ok(vec![7, 8]), Ok(vec![8])]);
    assert_eq!(produce(model, 1, "t", &old), (0, 1), "the leader has not restarted");

    model.restart_broker(1).unwrap();
    assert_eq!(leadership(model, 1), (0, 1, 2));
    assert_eq!(produce(model, 1, "t", &old), (0, 2));
    assert_eq!(producers(model, 2), Ok(vec![7, 8]));

    model.expire_producers(NOW_MS);
    assert_eq!(producers(model, 3), Ok(vec![8]));
    model.deny_reads(true);
    assert_eq!(producers(model, 3), Err(29));
}

#[test]
fn only_the_debugging_replica_id_gets_a_followers_end_offset() {
    let model = &mut model(KafkaVersion::V4);
    produce(model, 1, "t", &plain(&["a"]));
    model.move_leader("t", 0, 2).unwrap();
    let mut ask = |broker, replica, epoch| {
        let response = call(model, broker, &end_request("t", 0, replica, epoch), 6);
        let answer = &response.topics[0].partitions[0];
        (answer.error_code, answer.offset, answer.leader_epoch)
    };
    assert_eq!([ask(2, -1, 1), ask(1, -2, 1)], [(0, 1, 1); 2]);
    assert_eq!([ask(1, -1, 1), ask(1, -1, 0)], [(6, -1, -1), (74, -1, -1)]);
}

#[test]
fn a_rebuilt_cluster_has_new_topic_ids_and_the_same_producer_ids() {
    let model = &mut model(KafkaVersion::V4);
    let ids = |model: &mut Model| {
        (call(model, 1, &producer_id_request(), 4).producer_id, describe(model, 1).topic_id)
    };
    let before = ids(model);
    assert_eq!(produce(model, 1, "t", &stamped(7, 0, 0, &["old"])), (0, 0));
    model.move_leader("t", 0, 2).unwrap();

    model.rebuild();
    let after = ids(model);
    assert!(before.0 == after.0 && before.1 != after.1, "{before:?} {after:?}");
    assert_eq!(leadership(model, 1), (0, 1, 0));
    assert_eq!(produce(model, 1, "t", &stamped(7, 0, 0, &["new"])), (0, 0));
    let history = model.records_by_incarnation("t", 0).unwrap();
    assert_eq!(history.iter().map(|log| values(log)).collect::<Vec<_>>(), [["old"], ["new"]]);
}

#[test]
fn a_change_of_the_transaction_version_raises_the_epoch_of_the_features() {
    let model = &mut model(KafkaVersion::V4);
    let request = ApiVersionsRequest::default()
        .with_client_software_name("a".into())
        .with_client_software_version("1".into());
    let seen = [1, 2].map(|level| {
        model.set_transaction_version(level).unwrap();
        let answer = call(model, 1, &request, 4);
        (answer.finalized_features_epoch, answer.finalized_features[0].max_version_level)
    });
    assert_eq!(seen, [(2, 1), (3, 2)]);
}

#[test]
fn a_service_may_refuse_a_batch_without_naming_the_record() {
    let config = ModelConfig { names_no_records: true, ..Default::default() };
    let model = &mut Model::new(&[SocketAddr::from(([127, 0, 0, 1], 9001))], config).unwrap();
    model.create_topic_with("t", &TopicConfig::new(1).set("cleanup.policy", "compact")).unwrap();
    let batch = keyed(&[(NOW_MS, Some("k")), (NOW_MS, None)]);
    let response = call(model, 1, &produce_request("t", &[(0, &batch)]), 12);
    let answer = first_answer(&response);
    assert_eq!((answer.error_code, answer.record_errors.len()), (87, 0));
    assert_eq!(answer.error_message, None);
}

#[test]
fn ids_are_compared_only_after_the_login_and_a_session_ends() {
    let sasl = Sasl { user: "u", password: "p", session_lifetime: Some(Duration::from_secs(5)) };
    let config = ModelConfig { sasl: Some(sasl), ..Default::default() };
    let mut model = Model::new(&[SocketAddr::from(([127, 0, 0, 1], 9001))], config).unwrap();
    let greeting = addressed_greeting(Some("another"), 1);
    let handshake = SaslHandshakeRequest::default().with_mechanism("PLAIN".into());
    let handshake = encode_request(&handshake, 1, 1).unwrap();
    let login = |message: &'static [u8]| {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        encode_request(&request, 2, 1).unwrap()
    };
    let mut send = |session: &mut Session, frame: &[u8], after_ms| match model.handle_in(
        session,
        1,
        frame,
        NOW_MS + after_ms,
    ) {
        Reply::Answer { frame, .. } => Some(frame),
        _ => None,
    };
    let greeted = |frame: Option<Vec<u8>>| {
        decode_response::<ApiVersionsResponse>(&frame.unwrap(), 4).unwrap().1.error_code
    };
    let logged_in = |frame: Option<Vec<u8>>| {
        let (_, answer) = decode_response::<SaslAuthenticateResponse>(&frame.unwrap(), 2).unwrap();
        (answer.error_code, answer.session_lifetime_ms)
    };

    let metadata = encode_request(&metadata_request("t", false), 13, 1).unwrap();
    assert_eq!(send(&mut Session::default(), &metadata, 0), None);
    let session = &mut Session::default();
    assert_eq!(greeted(send(session, &greeting, 0)), 0);
    send(session, &handshake, 0).unwrap();
    assert_eq!(logged_in(send(session, &login(b"\0u\0p"), 0)), (0, 5000));
    assert_eq!(greeted(send(session, &greeting, 0)), 129);

    send(session, &handshake, 4000).unwrap();
    assert_eq!(logged_in(send(session, &login(b"\0u\0p"), 4000)), (0, 5000));
    assert!(send(session, &metadata, 9000).is_some());
    assert_eq!(send(&mut session.clone(), &metadata, 9001), None);
    send(session, &handshake, 9001).unwrap();
    assert_eq!(logged_in(send(session, &login(b"\0u\0wrong"), 9001)), (58, 0));
}

#[test]
fn a_former_leader_hints_at_the_new_one_from_version_10() {
    let model = &mut model(KafkaVersion::V4);
    model.move_leader("t", 0, 3).unwrap();
    assert_eq!(leadership(model, 2), (0, 3, 1));
    let request = produce_request("t", &[(0, &plain(&["a"]))]);
    for (version, hint, endpoints) in [(9, (-1, -1), vec![]), (10, (3, 1), vec![(3, 9003)])] {
        let response = call(model, 1, &request, version);
        let leader = &first_answer(&response).current_leader;
        assert_eq!(outcomes(&response), [(6, -1)]);
        assert_eq!((leader.leader_id.0, leader.leader_epoch), hint);
        assert!(
            response.node_endpoints.iter().map(|node| (node.node_id.0, node.port)).eq(endpoints)
        );
    }
}

#[test]
fn a_removed_leader_stays_away_until_one_is_named() {
    let model = &mut model(KafkaVersion::V4);
    model.remove_leader("t", 0).unwrap();
    model.stop_broker(2).unwrap();
    model.start_broker(2).unwrap();
    assert_eq!(leadership(model, 1), (5, -1, 1));
    assert_eq!(produce(model, 1, "t", &plain(&["a"])), (6, -1));
    model.move_leader("t", 0, 2).unwrap();
    assert_eq!(produce(model, 2, "t", &plain(&["a"])), (0, 0));
}

#[test]
fn a_stopped_broker_leaves_the_metadata_and_the_in_sync_set() {
    let model = &mut model(KafkaVersion::V4);
    model.create_topic_with("lone", &TopicConfig::new(1).replicas(1)).unwrap();
    model.create_topic_with("safe", &TopicConfig::new(1).set("min.insync.replicas", 3)).unwrap();
    model.stop_broker(1).unwrap();
    assert_eq!(handle(model, 1, &metadata_request("t", false), 13), Reply::Close);

    let all = call(model, 2, &MetadataRequest::default().with_topics(None), 13);
    assert!(
        all.brokers.iter().map(|broker| (broker.node_id.0, broker.port)).eq([(2, 9002), (3, 9003)])
    );
    assert!(all.topics.iter().map(|topic| topic.partitions[0].leader_id.0).eq([-1, 2, 2]));
    let partition = &all.topics[2].partitions[0];
    assert_eq!(partition.replica_nodes, [1, 2, 3]);
    assert_eq!(partition.isr_nodes, [2, 3]);
    assert_eq!(partition.offline_replicas, [1]);

    assert_eq!(produce(model, 2, "safe", &plain(&["a"])), (19, -1));
    model.start_broker(1).unwrap();
    assert_eq!(produce(model, 2, "safe", &plain(&["a"])), (0, 0));
    assert_eq!(model.leader("lone", 0).unwrap(), Some(1));
}

#[test]
fn one_broker_can_serve_stale_metadata() {
    let model = &mut model(KafkaVersion::V4);
    model.freeze_metadata(1).unwrap();
    model.move_leader("t", 0, 2).unwrap();
    model.add_partitions("t", 3).unwrap();
    assert_eq!([leadership(model, 1), leadership(model, 2)], [(0, 1, 0), (0, 2, 1)]);
    assert_eq!([1, 2].map(|broker| describe(model, broker).partitions.len()), [2, 5]);
    assert_eq!(produce(model, 1, "t", &plain(&["a"])), (6, -1));
    model.thaw_metadata(1).unwrap();
    assert_eq!(leadership(model, 1), (0, 2, 1));
}

#[test]
fn a_recreated_topic_has_a_new_id_and_an_empty_log() {
    let model = &mut model(KafkaVersion::V4);
    let mut request = produce_request("t", &[(0, &plain(&["old"]))]);
    request.topic_data[0].topic_id = describe(model, 1).topic_id;
    assert_eq!(outcomes(&call(model, 1, &request, 13)), [(0, 0)]);

    model.delete_topic("t").unwrap();
    assert_eq!(describe(model, 1).error_code, 3);
    assert_eq!(outcomes(&call(model, 1, &request, 12)), [(3, -1)]);
    model.create_topic("t", 1).unwrap();
    assert_eq!(outcomes(&call(model, 1, &request, 13)), [(100, -1)]);
    assert_eq!(produce(model, 1, "t", &plain(&["new"])), (0, 0));

    assert_eq!(values(&model.records("t", 0).unwrap()), ["new"]);
    let history = model.records_by_incarnation("t", 0).unwrap();
    assert_eq!(history.iter().map(|log| values(log)).collect::<Vec<_>>(), [["old"], ["new"]]);
}

#[test]
fn log_append_time_is_the_time_passed_in() {
    let model = &mut model(KafkaVersion::V4);
    let config = TopicConfig::new(1).set("message.timestamp.type", "LogAppendTime");
    model.create_topic_with("stamped", &config).unwrap();
    for (topic, timestamp) in [("t", TIMESTAMP), ("stamped", NOW_MS)] {
        produce(model, 1, topic, &plain(&["a"]));
        assert_eq!(model.records(topic, 0).unwrap()[0].timestamp(), timestamp);
    }
}

#[test]
fn only_kafka_4_refuses_timestamps_more_than_an_hour_ahead() {
    for (release, code) in [(KafkaVersion::V3_9, 0), (KafkaVersion::V4, 32)] {
        let model = &mut model(release);
        let mut send = |ahead| produce(model, 1, "t", &keyed(&[(NOW_MS + ahead, None)])).0;
        assert_eq!([send(-NOW_MS), send(3_600_000), send(3_600_001)], [0, 0, code]);
    }
}

#[test]
fn garbled_requests_are_survived_and_answered_alike_on_every_run() {
    let batch = plain(&["a"]);
    let produce = produce_request("t", &[(0, &batch), (1, &batch)]);
    let mut frames = vec![encode_request(&producer_id_request(), 5, 1).unwrap()];
    for version in [3, 9, 13] {
        frames.push(encode_request(&produce, version, 1).unwrap());
        frames.push(encode_request(&metadata_request("new", true), version, 1).unwrap());
    }
    let added = AddPartitionsToTxnRequest::default().with_v3_and_below_topics(vec![
        AddPartitionsToTxnTopic::default().with_partitions(vec![0]),
    ]);
    let offsets = TxnOffsetCommitRequestTopic::default().with_partitions(vec![Default::default()]);
    let offsets = TxnOffsetCommitRequest::default().with_topics(vec![offsets]);
    for version in [1, 3] {
        frames.push(encode_request(&added, version, 1).unwrap());
        frames.push(encode_request(&offsets, version, 1).unwrap());
    }
    let keys = FindCoordinatorRequest::default().with_coordinator_keys(vec!["some key".into()]);
    frames.push(encode_request(&keys, 4, 1).unwrap());
    frames.push(encode_request(&end_request("t", 0, -1, 0), 4, 1).unwrap());
    frames.push(encode_request(&end_request("t", 0, -1, 0), 6, 1).unwrap());
    frames.push(encode_request(&producers_request("t", 0), 0, 1).unwrap());
    frames.push(addressed_greeting(Some("cluster"), 1));
    let run = || {
        let (mut model, mut random) = (model(KafkaVersion::V4), fastrand::Rng::with_seed(1));
        let replies: Vec<_> = (0..30_000)
            .map(|_| {
                let frame = random.choice(&frames).unwrap();
                let huge: [&[u8]; 3] =
                    [&[0x7f, 0xff, 0xff, 0xff], &[0xff, 0xff, 0xff, 0x7f], &[random.u8(..)]];
                let garbled =
                    damaged(frame, random.usize(..frame.len() - 3), huge[random.usize(..3)]);
                model.handle(1, &garbled, NOW_MS)
            })
            .collect();
        (replies, model.stats().clone())
    };
    let (replies, stats) = run();
    assert!(stats.bad_requests() > 1000 && stats.records() > 1000, "{stats:?}");
    assert!(run() == (replies, stats));
}
