//! How a broker must answer. The embedded cluster and real Kafka are held to these same values.
//!
//! Each rule takes a connection to the leader of partition 0 of an empty topic.

use std::collections::BTreeSet;
use std::io::Write;

use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, BrokerId};
use kuring_testkit::internal::{Client, encode_request};

use super::batch::{TIMESTAMP, at, damaged, edited, plain, sealed, stamped};
use super::*;

pub type Rule = fn(&mut Client, &str);
pub type Settings = &'static [(&'static str, &'static str)];

pub const ALL: [(&str, Settings, Rule); 19] = [
    ("bad-batches", &[], bad_batches),
    ("size-limit", &[("max.message.bytes", "200")], size_limit),
    ("append-time", &[("message.timestamp.type", "LogAppendTime")], log_append_time),
    ("codecs", ANY_TIME, record_rules::codecs),
    ("bad-frames", ANY_TIME, record_rules::bad_frames),
    ("null-keys", record_rules::COMPACTED, record_rules::null_keys),
    ("timestamps", record_rules::WITHIN_A_DAY, record_rules::timestamps),
    ("ignored-timestamps", record_rules::APPEND_TIME, record_rules::ignored_timestamps),
    ("described", &[], cluster_description),
    ("duplicates", &[], duplicates),
    ("epochs", &[], epochs),
    ("wrap", &[], sequence_wrap),
    ("acks", &[], acks),
    ("metadata", &[], metadata_errors),
    ("handshake", &[], handshake),
    ("addressee", &[], inspection_rules::addressee),
    ("end-offsets", &[], inspection_rules::end_offsets),
    ("producers", &[], inspection_rules::producers),
    ("unserved", &[], unserved_version),
];

/// Sends each batch, and reports all the error codes that differ at once.
#[track_caller]
pub fn assert_codes(client: &mut Client, topic: &str, cases: &[(&str, Vec<u8>, i16)]) {
    let differences = cases.iter().filter_map(|(name, batch, expected)| {
        let (code, _) = produce(client, topic, 0, batch);
        (code != *expected).then(|| format!("{name}: {code}, not {expected}"))
    });
    assert_eq!(differences.collect::<Vec<_>>(), [""; 0]);
}

/// Batches that no correct producer writes, with what Kafka answers. The embedded cluster answers
/// `INVALID_RECORD` to them all.
pub fn sloppy_batches() -> Vec<(&'static str, Vec<u8>, i16)> {
    let good = plain(&["a", "b"]);
    vec![
        ("wrong maximum timestamp", edited(&good, at::MAX_TIMESTAMP, &(-1i64).to_be_bytes()), 0),
        ("offset delta out of line", edited(&good, at::RECORDS + 3, &[2]), 0),
        ("record attributes", edited(&good, at::RECORDS + 1, &[1]), 0),
        ("unused batch attribute", edited(&good, at::ATTRIBUTES, &[1, 0]), 0),
        ("bytes after the batch", [&good[..], &[0; 3]].concat(), 0),
    ]
}

fn bad_batches(client: &mut Client, topic: &str) {
    let good = plain(&["a", "b"]);
    let counted = |count: i32| {
        let batch = damaged(&good, at::LAST_OFFSET_DELTA, &(count - 1).to_be_bytes());
        edited(&batch, at::RECORD_COUNT, &count.to_be_bytes())
    };
    let cases = [
        ("flipped bit", damaged(&good, good.len() - 2, b"c"), 2),
        ("length below a header", damaged(&good, at::LENGTH, &3i32.to_be_bytes()), 2),
        ("negative length", damaged(&good, at::LENGTH, &(-1i32).to_be_bytes()), 2),
        ("magic 3", damaged(&good, at::MAGIC, &[3]), 2),
        ("magic 1", damaged(&good, at::MAGIC, &[1]), 87),
        ("no bytes", Vec::new(), 87),
        ("cut short", good[..good.len() - 1].to_vec(), 87),
        ("two batches", good.repeat(2), 87),
        ("base offset", damaged(&good, at::BASE_OFFSET, &1i64.to_be_bytes()), 87),
        ("no records", plain(&[]), 87),
        ("last offset delta", edited(&good, at::LAST_OFFSET_DELTA, &2i32.to_be_bytes()), 87),
        ("fewer records than counted", counted(3), 87),
        ("more records than counted", counted(1), 87),
        ("bytes after the records", sealed([&good[..], &[0]].concat()), 87),
        ("record length", edited(&good, at::RECORDS, &[16]), 87),
        ("value length", edited(&good, at::RECORDS + 5, &[40]), 87),
        ("control batch", edited(&good, at::ATTRIBUTES, &[0, 0x20]), 87),
        ("producer id without a sequence", stamped(7, 0, -1, &["a"]), 87),
        ("transactional", edited(&stamped(7, 0, 0, &["a"]), at::ATTRIBUTES, &[0, 0x10]), 53),
    ];
    assert_codes(client, topic, &cases);
    assert_eq!(produce(client, topic, 0, &good), (0, 0), "none of them was written");
    assert_eq!(produce(client, topic, 99, &good), (3, -1));
    assert_eq!(produce(client, "never-created", 0, &good), (3, -1));
}

fn size_limit(client: &mut Client, topic: &str) {
    let (fits, over) = (plain(&[&"x".repeat(130)]), plain(&[&"x".repeat(131)]));
    assert_eq!((fits.len(), over.len()), (200, 201));
    assert_eq!(produce(client, topic, 0, &over), (10, -1));
    assert_eq!(produce(client, topic, 0, &fits), (0, 0));
}

fn log_append_time(client: &mut Client, topic: &str) {
    let request = produce_request(topic, &[(0, &stamped(7, 0, 0, &["a"]))]);
    let mut time = || first_answer(&client.call(&request, PRODUCE).unwrap()).log_append_time_ms;
    let (before, appended, after) = (now_ms(), time(), now_ms());
    assert!((before..=after).contains(&appended), "{before} {appended} {after}");
    assert_eq!(time(), appended, "a duplicate gets the time of the original");
}

fn duplicates(client: &mut Client, topic: &str) {
    let pair = |sequence| stamped(7, 0, sequence, &["a", "b"]);
    for sequence in [0, 2, 4, 6, 8, 10] {
        assert_eq!(produce(client, topic, 0, &pair(sequence)), (0, sequence.into()));
    }
    for sequence in [10, 2, 6] {
        assert_eq!(produce(client, topic, 0, &pair(sequence)), (0, sequence.into()));
    }
    let cases = [
        ("older than the last five", pair(0), 45),
        ("other boundaries", stamped(7, 0, 10, &["a"]), 45),
        ("overlap", pair(11), 45),
        ("gap", pair(13), 45),
    ];
    assert_codes(client, topic, &cases);
    assert_eq!(produce(client, topic, 0, &stamped(8, 0, 0, &["a"])), (0, 12));

    let request = produce_request(topic, &[(0, &pair(12))]);
    let mut send = || first_answer(&client.call(&request, PRODUCE).unwrap()).clone();
    let (original, duplicate) = (send(), send());
    assert_eq!((original.base_offset, original.log_append_time_ms), (13, -1));
    assert_eq!((duplicate.base_offset, duplicate.log_append_time_ms), (13, TIMESTAMP));
}

fn epochs(client: &mut Client, topic: &str) {
    let mut send =
        |epoch, sequence| produce(client, topic, 0, &stamped(7, epoch, sequence, &["a"]));
    assert_eq!(send(1, 0), (0, 0));
    assert_eq!(send(1, 1), (0, 1));
    assert_eq!(send(0, 2), (47, -1));
    assert_eq!(send(3, 2), (45, -1), "a new epoch starts at 0");
    assert_eq!(send(3, 0), (0, 2));
    assert_eq!(send(1, 1), (47, -1), "the old epoch's batches are forgotten");
    assert_eq!(send(3, 1), (0, 3));
}

fn sequence_wrap(client: &mut Client, topic: &str) {
    let mut send = |id, sequence| produce(client, topic, 0, &stamped(id, 0, sequence, &["a"; 3]));
    assert_eq!(send(6, 5), (0, 0), "an unknown producer may start anywhere, even in an empty log");
    assert_eq!(send(7, i32::MAX - 1), (0, 3));
    assert_eq!(send(7, 0), (45, -1));
    assert_eq!(send(7, 1), (0, 6), "the batch before wrapped in its middle");
    assert_eq!(send(7, i32::MAX - 1), (0, 3));
    assert_eq!(send(8, i32::MAX - 2), (0, 9));
    assert_eq!(send(8, 0), (0, 12), "the batch before ended on the last sequence");
}

fn acks(client: &mut Client, topic: &str) {
    let request =
        |acks, partition| produce_request(topic, &[(partition, &plain(&["a"]))]).with_acks(acks);
    client.send(&request(0, 0), PRODUCE).unwrap();
    assert_eq!(outcomes(&client.call(&request(1, 0), PRODUCE).unwrap()), [(0, 1)]);
    assert_eq!(outcomes(&client.call(&request(2, 0), PRODUCE).unwrap()), [(21, -1)]);
    client.send(&request(0, 99), PRODUCE).unwrap();
    assert_closed(client);
}

fn metadata_errors(client: &mut Client, topic: &str) {
    let id = describe(client, topic).topic_id;
    let mut by_id = |id| {
        let mut request = metadata_request("", false);
        let asked = &mut request.topics.as_mut().unwrap()[0];
        (asked.name, asked.topic_id) = (None, id);
        let answer = client.call(&request, METADATA).unwrap().topics.remove(0);
        (answer.error_code, answer.name.map(|name| name.to_string()))
    };
    assert_eq!(by_id(id), (0, Some(topic.to_owned())));
    assert_eq!(by_id(uuid::Uuid::from_u128(77)), (100, None));

    let mut code = |name: &str, create| {
        client.call(&metadata_request(name, create), METADATA).unwrap().topics[0].error_code
    };
    for name in ["a b", "..", "", "é", &"x".repeat(250)] {
        assert_eq!((code(name, true), code(name, false)), (17, 17), "{name:?}");
    }
    let new = format!("{topic}-new");
    assert_eq!([code(&new, false), code(&new, false), code(&new, true)], [3; 3]);
    eventually(|| code(&new, false) == 0);
}

fn cluster_description(client: &mut Client, topic: &str) {
    let response = client.call(&metadata_request(topic, false), METADATA).unwrap();
    let sorted = |ids: &[BrokerId]| ids.iter().copied().collect::<BTreeSet<_>>();
    let brokers: BTreeSet<_> = response.brokers.iter().map(|broker| broker.node_id).collect();
    assert!(brokers.contains(&response.controller_id));
    assert!(response.brokers.iter().all(|broker| broker.rack.is_none()));
    assert_eq!(response.cluster_id.unwrap().len(), 22);
    let partition = &response.topics[0].partitions[0];
    assert_eq!(sorted(&partition.replica_nodes), brokers);
    assert_eq!(sorted(&partition.isr_nodes), brokers);
    assert_eq!(partition.leader_id, partition.replica_nodes[0]);
    assert!(partition.offline_replicas.is_empty());
}

fn handshake(client: &mut Client, _: &str) {
    let named = |name: &'static str| {
        ApiVersionsRequest::default()
            .with_client_software_name(name.into())
            .with_client_software_version("0.1.0".into())
    };
    let too_new = damaged(&encode_request(&named("a"), 3, 99).unwrap(), 6, &100i16.to_be_bytes());
    client.socket().write_all(&too_new).unwrap();
    let (id, answer) = client.receive::<ApiVersionsResponse>(0).unwrap();
    let listed: Vec<_> = answer.api_keys.iter().map(|api| (api.api_key, api.min_version)).collect();
    assert_eq!((id, answer.error_code, listed), (99, 35, vec![(ApiKey::ApiVersions as i16, 0)]));

    for (name, code) in [("a_b", 42), ("", 42), ("a-", 42), ("kuring", 0)] {
        assert_eq!(client.call(&named(name), 3).unwrap().error_code, code, "{name:?}");
    }

    // A broker that has just started has no producer ids to give yet.
    eventually(|| client.call(&producer_id_request(), 4).unwrap().error_code == 0);
    let first = client.call(&producer_id_request(), 4).unwrap();
    let again = producer_id_request().with_producer_id(first.producer_id).with_producer_epoch(0);
    let second = client.call(&again, 4).unwrap();
    assert_eq!((first.producer_epoch, second.producer_epoch), (0, 0));
    assert!(0 <= first.producer_id.0 && first.producer_id < second.producer_id);
    assert_eq!(client.call(&again.with_producer_epoch(-1), 4).unwrap().error_code, 42);
}

fn unserved_version(client: &mut Client, topic: &str) {
    let frame = encode_request(&produce_request(topic, &[(0, &plain(&["a"]))]), PRODUCE, 1);
    client.socket().write_all(&damaged(&frame.unwrap(), 6, &100i16.to_be_bytes())).unwrap();
    assert_closed(client);
}
