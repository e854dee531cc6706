//! The rules for asking a broker who it is, where a log ends, and which producers it remembers.

use std::io::Write;

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, DescribeProducersRequest, ListOffsetsRequest,
};
use kuring_testkit::internal::{Client, encode_request};

use super::batch::{damaged, dated, plain, stamped};
use super::*;

pub fn end_request(topic: &str, partition: i32, replica: i32, epoch: i32) -> ListOffsetsRequest {
    let partition = ListOffsetsPartition::default()
        .with_partition_index(partition)
        .with_current_leader_epoch(epoch)
        .with_timestamp(-1);
    let topic = ListOffsetsTopic::default()
        .with_name(TopicName(topic.to_owned().into()))
        .with_partitions(vec![partition]);
    ListOffsetsRequest::default().with_replica_id(replica.into()).with_topics(vec![topic])
}

pub fn producers_request(topic: &str, partition: i32) -> DescribeProducersRequest {
    let topic = TopicRequest::default()
        .with_name(TopicName(topic.to_owned().into()))
        .with_partition_indexes(vec![partition]);
    DescribeProducersRequest::default().with_topics(vec![topic])
}

/// An ApiVersions request of version 5, which `kafka-protocol` cannot encode.
pub fn addressed_greeting(cluster_id: Option<&str>, node_id: i32) -> Vec<u8> {
    let request = ApiVersionsRequest::default()
        .with_client_software_name("a".into())
        .with_client_software_version("1".into());
    let mut frame = encode_request(&request, 4, 1).unwrap();
    let tagged_fields = frame.pop().unwrap();
    frame.push(cluster_id.map_or(0, |id| id.len() as u8 + 1));
    frame.extend(cluster_id.unwrap_or_default().as_bytes());
    frame.extend(node_id.to_be_bytes());
    frame.push(tagged_fields);
    let frame = damaged(&frame, 0, &(frame.len() as i32 - 4).to_be_bytes());
    damaged(&frame, 6, &5i16.to_be_bytes())
}

/// KIP-1242. A broker before 4.4 must refuse the version instead.
pub fn addressee(client: &mut Client, topic: &str) {
    let listed = client.call(&ApiVersionsRequest::default(), 0).unwrap().api_keys;
    let own = listed.iter().find(|api| api.api_key == ApiKey::ApiVersions as i16).unwrap();
    let compares = own.max_version >= 5;
    let metadata = client.call(&metadata_request(topic, false), METADATA).unwrap();
    let cluster = metadata.cluster_id.as_deref();
    let node = metadata.topics[0].partitions[0].leader_id.0;
    let cases = [
        (None, -1, 0),
        (cluster, node, 0),
        (cluster, -1, 42),
        (None, node, 42),
        (cluster, node + 1, 129),
        (Some("anotherClusterEntirely"), node, 129),
    ];
    for (cluster, node, code) in cases {
        client.socket().write_all(&addressed_greeting(cluster, node)).unwrap();
        let (layout, code) = if compares { (4, code) } else { (0, 35) };
        let (_, answer) = client.receive::<ApiVersionsResponse>(layout).unwrap();
        assert_eq!(answer.error_code, code, "{cluster:?} {node}");
        assert_eq!(answer.finalized_features_epoch >= 0, code == 0);
    }
}

pub fn end_offsets(client: &mut Client, topic: &str) {
    assert_eq!(produce(client, topic, 0, &plain(&["a", "b"])), (0, 0));
    let epoch = describe(client, topic).partitions[0].leader_epoch;
    for (version, replica) in [(4, -1), (5, -2), (6, -1), (6, -2)] {
        let mut ask = |topic, partition, epoch| {
            let response = client.call(&end_request(topic, partition, replica, epoch), version);
            let answer = response.unwrap().topics.remove(0).partitions.remove(0);
            (answer.error_code, answer.offset, answer.leader_epoch)
        };
        assert_eq!([ask(topic, 0, -1), ask(topic, 0, epoch)], [(0, 2, epoch); 2]);
        assert_eq!(ask(topic, 0, epoch + 1), (75, -1, -1));
        assert_eq!([ask(topic, 99, -1), ask("never-created", 0, -1)], [(3, -1, -1); 2]);
    }
    let mut twice = end_request(topic, 0, -1, -1);
    twice.topics.push(twice.topics[0].clone());
    assert_eq!(client.call(&twice, 6).unwrap().topics[0].partitions[0].error_code, 42);
}

pub fn producers(client: &mut Client, topic: &str) {
    let ask = |client: &mut Client, topic, partition| {
        let response = client.call(&producers_request(topic, partition), 0);
        let answer = response.unwrap().topics.remove(0).partitions.remove(0);
        let listed = answer.active_producers.iter().map(|state| {
            assert_eq!((state.coordinator_epoch, state.current_txn_start_offset), (-1, -1));
            (state.producer_id.0, state.producer_epoch, state.last_sequence, state.last_timestamp)
        });
        (answer.error_code, listed.collect::<Vec<_>>())
    };
    produce(client, topic, 0, &plain(&["a"]));
    assert_eq!(ask(client, topic, 0), (0, vec![]));

    let earlier = now_ms() - 60_000;
    produce(client, topic, 0, &dated(7, 0, now_ms()));
    produce(client, topic, 0, &dated(7, 1, earlier));
    assert_eq!(ask(client, topic, 0), (0, vec![(7, 0, 1, earlier)]), "the last batch counts");
    produce(client, topic, 0, &stamped(7, 3, 0, &["a", "b", "c"]));
    assert_eq!(ask(client, topic, 0), (0, vec![(7, 3, 2, batch::TIMESTAMP)]));

    assert_eq!([ask(client, topic, 99).0, ask(client, "never-created", 0).0], [3, 3]);
}

/// After a clean restart a broker has forgotten the producers whose records have old timestamps,
/// and all but the last batch of the others. `restart` gives a connection to it once it is back.
pub fn restart(client: &mut Client, topic: &str, restart: impl FnOnce() -> Client) {
    let aged = |id, sequence, hours: i64| dated(id, sequence, now_ms() - hours * 3_600_000);
    let batches = [aged(7, 0, 25), aged(8, 0, 23), aged(8, 1, 23)];
    let send_all = |client: &mut Client| batches.each_ref().map(|b| produce(client, topic, 0, b));
    assert_eq!(send_all(client), [(0, 0), (0, 1), (0, 2)]);
    let epoch = describe(client, topic).partitions[0].leader_epoch;

    let client = &mut restart();
    let ask = |client: &mut Client, epoch| {
        let response = client.call(&end_request(topic, 0, -1, epoch), 6).unwrap();
        response.topics[0].partitions[0].error_code
    };
    eventually(|| ask(client, -1) == 0);
    assert_eq!(ask(client, epoch), 74);
    let listed = client.call(&producers_request(topic, 0), 0).unwrap().topics.remove(0);
    assert!(listed.partitions[0].active_producers.iter().map(|state| state.producer_id.0).eq([8]));
    assert_eq!(send_all(client), [(0, 3), (45, -1), (0, 2)]);
}
