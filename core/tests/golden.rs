//! Our bytes against the Java client's, which `golden/` holds.

use std::ops::Range;
use std::sync::mpsc;

use kafka_protocol::messages::{ApiKey, ProduceRequest};
use kafka_protocol::protocol::{Decodable, decode_request_header_from_buffer};
use kuring_core::accumulator::Sink;
use kuring_core::encoding::record::Measured;
use kuring_core::encoding::renumber::renumber;
use kuring_core::protocol::batch::{self, BatchSequence, Contents, HEADER_LEN};
use kuring_core::protocol::murmur2::murmur2;
use kuring_core::types::record::Record;
use kuring_fuzz::content::Content;
use kuring_fuzz::one_broker::OneBroker;
use kuring_testkit::KafkaVersion;
use kuring_testkit::internal::ModelConfig;
use serde_json::Value;

#[test]
fn the_codec_writes_the_java_clients_batches() {
    for Golden { name, stamp, records, batch } in uncompressed() {
        assert_eq!(hex::encode(encode(&records, stamp).0), hex::encode(batch), "{name}");
    }
}

#[test]
fn the_slab_and_the_sender_put_the_java_clients_batches_on_the_wire() {
    // A producer reaches a sequence only by sending that many records, and has no transactions.
    let (reachable, others): (Vec<_>, Vec<_>) = uncompressed()
        .into_iter()
        .partition(|golden| golden.stamp.sequence < 1000 && !golden.stamp.transactional);
    let others: Vec<_> = others.iter().map(|golden| &golden.name).collect();
    assert_eq!(others, ["last sequence before the wrap", "transactional"]);

    for golden in reachable {
        for version in [KafkaVersion::V2_1, KafkaVersion::V4] {
            for with_tokens in [false, true] {
                assert_eq!(
                    hex::encode(send(&golden, version, with_tokens)),
                    hex::encode(&golden.batch),
                    "{} to {version:?}, tokens: {with_tokens}",
                    golden.name
                );
            }
        }
    }
}

#[test]
fn rebuilding_any_run_of_records_equals_encoding_it_afresh() {
    for Golden { name, stamp, records, batch } in uncompressed() {
        let (_, spans) = encode(&records, stamp);
        for first in 0..records.len() {
            for last in first..records.len() {
                let run = &batch[spans[first].start..spans[last].end];
                let mut rebuilt = vec![0; batch::HEADER_LEN];
                let stored = kuring_core::protocol::record::stored(run);
                let contents = renumber(stored, records[0].timestamp, &mut rebuilt);
                batch::write_header(&mut rebuilt, contents, stamp);
                let (afresh, _) = encode(&records[first..=last], stamp);
                assert!(rebuilt == afresh, "{name}, {first} to {last}");
            }
        }
    }
}

#[test]
fn keys_hash_and_land_where_the_java_client_puts_them() {
    let broker = ModelConfig { default_partitions: 12, ..ModelConfig::default() };
    let mut rig = OneBroker::new(&[], Sink::None, broker);
    rig.ready().unwrap();
    let cases = lines(include_str!("../../golden/murmur2.jsonl"));
    assert_eq!(cases.len(), 67);
    for case in cases {
        let key = bytes(&case["key"]).unwrap();
        assert_eq!(case["murmur2"], murmur2(&key).cast_signed(), "{case}");
        let receipt = rig.append(&Record::tombstone().key(&key)).unwrap();
        rig.flush().unwrap();
        assert_eq!(case["of_12"], receipt.result().unwrap().unwrap().partition(), "{case}");
    }
}

/// A batch from the codec alone, and where each record lies in it.
fn encode(records: &[Content], stamp: BatchSequence) -> (Vec<u8>, Vec<Range<usize>>) {
    let base_timestamp = records[0].timestamp;
    let (mut out, mut spans) = (vec![0; HEADER_LEN], Vec::new());
    for (index, content) in (0..).zip(records) {
        let start = out.len();
        content.lend(|record| {
            let measured = Measured::new(&record, content.timestamp);
            let place = measured.place(index, base_timestamp);
            // Not zeros, since the slab's pages are used again as they were left.
            out.resize(start + place.size(), 0xa5);
            measured.write(place, &mut out[start..]);
        });
        spans.push(start..out.len());
    }
    let max_timestamp = records.iter().map(|record| record.timestamp).max().unwrap();
    let contents = Contents { count: records.len() as u32, base_timestamp, max_timestamp };
    batch::write_header(&mut out, contents, stamp);
    (out, spans)
}

/// The batch that a producer in the golden batch's state sends for its records.
fn send(golden: &Golden, version: KafkaVersion, with_tokens: bool) -> Vec<u8> {
    let stamp = golden.stamp;
    let idempotent = (stamp != BatchSequence::NONE).to_string();
    let settings = [("enable.idempotence", idempotent.as_str()), ("batch.size", "1000000")];
    let broker = ModelConfig { version, ..ModelConfig::default() };
    let mut rig = OneBroker::new(&settings, Sink::listener(|_, _| {}), broker);

    let (keep, batches) = mpsc::channel();
    rig.tap(Box::new(move |request, mut answer| {
        let mut request = &request[4..];
        let header = decode_request_header_from_buffer(&mut request).unwrap();
        let version = header.request_api_version;
        match ApiKey::try_from(header.request_api_key).unwrap() {
            ApiKey::InitProducerId => {
                // The id and the epoch come last, but for an empty list of tags from version 2 on.
                let granted = [&stamp.producer_id.to_be_bytes()[..], &stamp.epoch.to_be_bytes()];
                let end = answer.len() - usize::from(version >= 2);
                answer[end - 10..end].copy_from_slice(&granted.concat());
            }
            ApiKey::Produce => {
                let produce = ProduceRequest::decode(&mut request, version).unwrap();
                let records = produce.topic_data[0].partition_data[0].records.as_ref();
                keep.send(records.unwrap().to_vec()).unwrap();
            }
            _ => {}
        }
        Some(answer)
    }));

    rig.ready().unwrap();
    for _ in 0..stamp.sequence {
        rig.append(&Record::new("uses up a sequence number")).unwrap();
    }
    rig.flush().unwrap();
    for content in &golden.records {
        let append =
            |record: Record<'_>| rig.append(&if with_tokens { record.token(7) } else { record });
        content.lend(append).unwrap();
    }
    rig.flush().unwrap();
    batches.try_iter().last().unwrap()
}

struct Golden {
    name: String,
    stamp: BatchSequence,
    records: Vec<Content>,
    batch: Vec<u8>,
}

fn uncompressed() -> Vec<Golden> {
    let list = |value: &Value| value.as_array().unwrap().clone().into_iter();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let record = |record: Value| Content {
        timestamp: record["timestamp"].as_i64().unwrap(),
        key: bytes(&record["key"]),
        value: bytes(&record["value"]),
        headers: list(&record["headers"]).map(|pair| (text(&pair[0]), bytes(&pair[1]))).collect(),
    };
    let golden = |line: &Value| Golden {
        name: text(&line["name"]),
        stamp: BatchSequence {
            producer_id: line["producer_id"].as_i64().unwrap(),
            epoch: line["epoch"].as_i64().unwrap().try_into().unwrap(),
            sequence: line["sequence"].as_i64().unwrap().try_into().unwrap(),
            transactional: line["transactional"].as_bool().unwrap(),
        },
        records: list(&line["records"]).map(record).collect(),
        batch: bytes(&line["batch"]).unwrap(),
    };
    let all = lines(include_str!("../../golden/batches.jsonl"));
    let batches: Vec<_> = all.iter().filter(|line| line["codec"] == "none").map(golden).collect();
    assert_eq!(batches.len(), 10);
    batches
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn bytes(hex_or_null: &Value) -> Option<Vec<u8>> {
    hex_or_null.as_str().map(|text| hex::decode(text).unwrap())
}
