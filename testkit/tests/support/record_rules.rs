//! The rules for compressed batches and for single records. `rules::ALL` lists them.

use kuring_testkit::internal::Client;
use lz4_flex::frame::{BlockMode, FrameInfo};

use super::batch::{at, bare_snappy, compressed, golden_in, keyed, lz4, plain, sealed};
use super::rules::{Settings, assert_codes};
use super::*;

pub const COMPACTED: Settings = &[("cleanup.policy", "compact,delete")];
pub const WITHIN_A_DAY: Settings = &[
    ("cleanup.policy", "compact"),
    ("message.timestamp.before.max.ms", "86400000"),
    ("message.timestamp.after.max.ms", "86400000"),
];
pub const APPEND_TIME: Settings =
    &[("message.timestamp.type", "LogAppendTime"), ("message.timestamp.after.max.ms", "0")];

const DAY: i64 = 86_400_000;
const KEY: Option<&str> = Some("k");

pub fn codecs(client: &mut Client, topic: &str) {
    for (codec, below_version_7) in [("gzip", 0), ("snappy", 0), ("lz4", 0), ("zstd", 76)] {
        let request = produce_request(topic, &[(0, &golden_in(codec))]);
        let codes = [6, 7].map(|version| outcomes(&client.call(&request, version).unwrap())[0].0);
        assert_eq!(codes, [below_version_7, 0], "{codec}");
    }
    let good = plain(&["a", "b"]);
    let checksummed = FrameInfo::new().block_checksums(true).content_checksum(true);
    let cases = [
        ("bare snappy", compressed(&good, 2, bare_snappy), 0),
        ("lz4 with checksums", compressed(&good, 3, |raw| lz4(checksummed.clone(), raw)), 0),
    ];
    assert_codes(client, topic, &cases);
}

pub fn bad_frames(client: &mut Client, topic: &str) {
    let good = plain(&["a", "b"]);
    let mislabelled = |codec| compressed(&good, codec, <[u8]>::to_vec);
    let cut = |codec, by| {
        let batch = golden_in(codec);
        sealed(batch[..batch.len() - by].to_vec())
    };
    let linked = FrameInfo::new().block_mode(BlockMode::Linked);
    let one = plain(&["a"]);
    let cases = [
        ("codec 5", mislabelled(5), -1),
        ("not gzip", mislabelled(1), -1),
        ("not snappy", mislabelled(2), -1),
        ("not lz4", mislabelled(3), -1),
        ("not zstd", mislabelled(4), -1),
        ("gzip cut short", cut("gzip", 20), -1),
        ("gzip without its trailer", cut("gzip", 8), -1),
        ("snappy cut short", cut("snappy", 20), -1),
        ("lz4 cut short", cut("lz4", 20), -1),
        ("lz4 without its end mark", cut("lz4", 4), -1),
        ("zstd cut short", cut("zstd", 20), -1),
        ("linked lz4 blocks", compressed(&good, 3, |raw| lz4(linked.clone(), raw)), -1),
        ("a record missing", compressed(&good, 2, |_| bare_snappy(&one[at::RECORDS..])), 87),
    ];
    assert_codes(client, topic, &cases);
    assert_eq!(produce(client, topic, 0, &good), (0, 0), "none of them was written");
}

pub fn null_keys(client: &mut Client, topic: &str) {
    let now = now_ms();
    let batch = keyed(&[(now, KEY), (now, None), (now, Some("")), (now, None)]);
    for batch in [&batch, &compressed(&batch, 2, bare_snappy)] {
        assert_eq!(blame(client, topic, batch, "without key"), (87, vec![1, 3]));
    }
    let old = client.call(&produce_request(topic, &[(0, &batch)]), 7).unwrap();
    assert_eq!(outcomes(&old), [(87, -1)], "version 7 has the code, but no list");
    assert_eq!(produce(client, topic, 0, &keyed(&[(now, KEY)])), (0, 0));
}

pub fn timestamps(client: &mut Client, topic: &str) {
    let now = now_ms();
    let (early, late) = (now - 2 * DAY, now + 2 * DAY);
    let batch = keyed(&[(now, KEY), (late, KEY), (now + DAY / 2, KEY), (early, KEY)]);
    for batch in [&batch, &compressed(&batch, 2, bare_snappy)] {
        assert_eq!(blame(client, topic, batch, "is out of range"), (32, vec![1, 3]));
    }
    let both_kinds = keyed(&[(now, None), (now, KEY), (early, KEY)]);
    assert_eq!(blame(client, topic, &both_kinds, ""), (32, vec![0, 2]));
    assert_eq!(blame(client, topic, &keyed(&[(late, None)]), "without key"), (87, vec![0]));
    let no_timestamp = keyed(&[(now - DAY / 2, KEY), (-1, KEY)]);
    assert_eq!(produce(client, topic, 0, &no_timestamp), (0, 0));
}

pub fn ignored_timestamps(client: &mut Client, topic: &str) {
    assert_eq!(produce(client, topic, 0, &keyed(&[(now_ms() + DAY, KEY)])), (0, 0));
}

/// The error code, and the records that the answer blames. Each one's message must hold `text`.
#[track_caller]
fn blame(client: &mut Client, topic: &str, batch: &[u8], text: &str) -> (i16, Vec<i32>) {
    let response = client.call(&produce_request(topic, &[(0, batch)]), PRODUCE).unwrap();
    let answer = first_answer(&response);
    let message = answer.error_message.as_deref().unwrap_or_default();
    assert!(message.starts_with("One or more records have been rejected"), "{answer:?}");
    for error in &answer.record_errors {
        assert!(error.batch_index_error_message.as_ref().unwrap().contains(text), "{error:?}");
    }
    (answer.error_code, answer.record_errors.iter().map(|error| error.batch_index).collect())
}
