//! Batches to send: the Java client's own, and ones with any field set to anything.

use std::io::Write;

use lz4_flex::frame::{FrameEncoder, FrameInfo};
use serde_json::Value;

pub const TIMESTAMP: i64 = 1_700_000_000_000;

/// Where the header's fields start.
pub mod at {
    pub const BASE_OFFSET: usize = 0;
    pub const LENGTH: usize = 8;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const RECORD_COUNT: usize = 57;
    pub const RECORDS: usize = 61;
}

/// A batch of these values without idempotence.
pub fn plain(values: &[&str]) -> Vec<u8> {
    stamped(-1, -1, -1, values)
}

pub fn stamped(producer_id: i64, epoch: i16, sequence: i32, values: &[&str]) -> Vec<u8> {
    let records: Vec<_> = values.iter().map(|&value| (TIMESTAMP, None, value)).collect();
    encode(producer_id, epoch, sequence, &records)
}

/// An idempotent batch of one record with this timestamp.
pub fn dated(producer_id: i64, sequence: i32, timestamp: i64) -> Vec<u8> {
    encode(producer_id, 0, sequence, &[(timestamp, None, "v")])
}

/// A batch of records with these timestamps and keys.
pub fn keyed(records: &[(i64, Option<&str>)]) -> Vec<u8> {
    let records: Vec<_> = records.iter().map(|&(timestamp, key)| (timestamp, key, "v")).collect();
    encode(-1, -1, -1, &records)
}

fn encode(
    producer_id: i64,
    epoch: i16,
    sequence: i32,
    records: &[(i64, Option<&str>, &str)],
) -> Vec<u8> {
    let count = records.len() as i32;
    let mut timestamps = records.iter().map(|&(timestamp, ..)| timestamp);
    let max_timestamp = timestamps.clone().max().unwrap_or(TIMESTAMP);
    let base_timestamp = timestamps.next().unwrap_or(TIMESTAMP);
    let header: [&[u8]; 11] = [
        &[0; 12],
        &(-1i32).to_be_bytes(),
        &[2],
        &[0; 6],
        &(count - 1).to_be_bytes(),
        &base_timestamp.to_be_bytes(),
        &max_timestamp.to_be_bytes(),
        &producer_id.to_be_bytes(),
        &epoch.to_be_bytes(),
        &sequence.to_be_bytes(),
        &count.to_be_bytes(),
    ];
    let mut batch = header.concat();
    for (index, &(timestamp, key, value)) in (0..).zip(records) {
        let place = [vec![0], varint(timestamp - base_timestamp), varint(index)].concat();
        let record = [place, text(key), text(Some(value)), vec![0]].concat();
        batch.extend(varint(record.len() as i64));
        batch.extend(record);
    }
    sealed(batch)
}

/// The batch with its records replaced by what `compress` makes of them.
pub fn compressed(batch: &[u8], codec: u8, compress: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let (header, records) = batch.split_at(at::RECORDS);
    edited(&[header, &compress(records)].concat(), at::ATTRIBUTES, &[0, codec])
}

pub fn bare_snappy(records: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(records).unwrap()
}

pub fn lz4(frame: FrameInfo, records: &[u8]) -> Vec<u8> {
    let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
    encoder.write_all(records).unwrap();
    encoder.finish().unwrap()
}

/// Overwrites bytes and leaves the checksum as it was.
pub fn damaged(batch: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    let mut batch = batch.to_vec();
    batch[at..at + bytes.len()].copy_from_slice(bytes);
    batch
}

/// Overwrites bytes and makes the checksum fit.
pub fn edited(batch: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    sealed(damaged(batch, at, bytes))
}

/// Makes the length and the checksum fit.
pub fn sealed(batch: Vec<u8>) -> Vec<u8> {
    let batch = damaged(&batch, at::LENGTH, &(batch.len() as i32 - 12).to_be_bytes());
    damaged(&batch, at::CRC, &crc_fast::crc32_iscsi(&batch[at::ATTRIBUTES..]).to_be_bytes())
}

fn text(text: Option<&str>) -> Vec<u8> {
    text.map_or(varint(-1), |text| [&varint(text.len() as i64), text.as_bytes()].concat())
}

fn varint(value: i64) -> Vec<u8> {
    let mut rest = ((value << 1) ^ (value >> 63)) as u64;
    let mut bytes = Vec::new();
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

/// The Java client's batches, each with its description.
pub fn golden() -> Vec<(Vec<u8>, Value)> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../golden/batches.jsonl");
    let lines = std::fs::read_to_string(path).unwrap();
    let cases = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    cases.map(|case| (hex::decode(case["batch"].as_str().unwrap()).unwrap(), case)).collect()
}

/// The Java client's batch in a codec, without its producer id so that it can be sent again.
pub fn golden_in(codec: &str) -> Vec<u8> {
    let (batch, _) = golden().into_iter().find(|(_, case)| case["codec"] == codec).unwrap();
    edited(&batch, at::PRODUCER_ID, &[0xff; 14])
}

/// Records in the form that the golden file describes them in.
pub fn as_json(records: &[kuring_testkit::Record]) -> Value {
    let hex = |bytes: Option<&[u8]>| bytes.map(hex::encode);
    let records = records.iter().map(|record| {
        serde_json::json!({
            "timestamp": record.timestamp(),
            "key": hex(record.key()),
            "value": hex(record.value()),
            "headers": record.headers().map(|(key, value)| (key, hex(value))).collect::<Vec<_>>(),
        })
    });
    records.collect()
}
