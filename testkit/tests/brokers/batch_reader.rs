//! The batch reader against the Java client's batches, and against damaged ones.

use crate::support::batch::{TIMESTAMP, as_json, at, damaged, edited, golden, plain, sealed};
use kuring_testkit::Record;
use kuring_testkit::internal::{Batch, BatchError, decompress};

fn read(bytes: &[u8]) -> Result<Vec<Record>, BatchError> {
    Batch::parse(bytes)?.records()
}

#[test]
fn reads_what_java_wrote() {
    let mut codecs = Vec::new();
    for (bytes, case) in golden() {
        let batch = Batch::parse(&bytes).unwrap();
        assert_eq!(case["producer_id"], batch.producer_id);
        assert_eq!(case["epoch"], batch.producer_epoch);
        assert_eq!(case["sequence"], batch.base_sequence);
        assert_eq!(case["transactional"], batch.is_transactional());
        let records = batch.records().unwrap();
        assert_eq!(as_json(&records), case["records"], "{}", case["name"]);
        assert!(records.iter().map(Record::offset).eq(0..batch.record_count.into()));
        codecs.push(batch.codec());
    }
    assert_eq!(codecs, [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4]);
}

#[test]
fn names_the_broken_rule() {
    let good = plain(&["a", "b"]);
    let (headers, _) = golden().into_iter().find(|(_, case)| case["name"] == "headers").unwrap();
    let huge = damaged(&good, at::LAST_OFFSET_DELTA, &(i32::MAX - 1).to_be_bytes());
    let cases = [
        (good[..70].to_vec(), BatchError::Truncated),
        (damaged(&good, at::LENGTH, &48i32.to_be_bytes()), BatchError::Length),
        (damaged(&good, at::MAGIC, &[1]), BatchError::Magic(1)),
        ([&good[..], &[0]].concat(), BatchError::TrailingBytes),
        (sealed([&good[..], &[0]].concat()), BatchError::TrailingBytes),
        (damaged(&good, at::BASE_OFFSET, &[1]), BatchError::BaseOffset),
        (edited(&good, at::LAST_OFFSET_DELTA, &[1]), BatchError::RecordCount),
        (edited(&good, at::ATTRIBUTES, &[0, 0x08]), BatchError::Attributes),
        (edited(&good, at::RECORDS + 11, &[4]), BatchError::OffsetDelta { index: 1, found: 2 }),
        (edited(&good, at::RECORDS + 4, &[3]), BatchError::MalformedRecord { index: 0 }),
        (edited(&headers, at::RECORDS + 9, &[0xff]), BatchError::MalformedRecord { index: 0 }),
        (
            edited(&huge, at::RECORD_COUNT, &i32::MAX.to_be_bytes()),
            BatchError::MalformedRecord { index: 2 },
        ),
        (
            edited(&good, at::RECORDS + 2, &[10]),
            BatchError::MaxTimestamp { stated: TIMESTAMP, actual: TIMESTAMP + 5 },
        ),
    ];
    for (bytes, error) in cases {
        assert_eq!(read(&bytes), Err(error));
    }
}

#[test]
fn decompresses_only_so_much() {
    // A zstd frame of blocks that each stand for 128 KiB of one byte.
    let frame = |blocks| {
        let (header, block, last) = ([0x28, 0xb5, 0x2f, 0xfd, 0, 0x58], [2, 0, 0x10, 7], [1, 0, 0]);
        [&header[..], &block.repeat(blocks), &last].concat()
    };
    assert_eq!(decompress(4, &frame(2)).unwrap().len(), 256 * 1024);
    assert_eq!(decompress(4, &frame(100_000)).err(), Some(BatchError::DecompressedSize));
    let claims_4_gib = [0xff, 0xff, 0xff, 0xff, 0x0f, 0];
    assert_eq!(decompress(2, &claims_4_gib).err(), Some(BatchError::Compression(2)));
}

#[test]
fn notices_every_flipped_bit_and_every_cut() {
    let good = plain(&["first", "second"]);
    let leader_epoch = 12..at::MAGIC;
    for at in 0..good.len() {
        assert!(read(&good[..at]).is_err(), "cut at {at}");
        for bit in 0..8 {
            let flipped = damaged(&good, at, &[good[at] ^ (1 << bit)]);
            assert_eq!(read(&flipped).is_ok(), leader_epoch.contains(&at), "byte {at}, bit {bit}");
        }
    }
}

#[test]
fn survives_random_damage_behind_a_valid_checksum() {
    let mut random = fastrand::Rng::with_seed(1);
    let seeds: Vec<_> = golden().into_iter().filter(|(bytes, _)| bytes.len() < 1000).collect();
    let (mut accepted, mut refused) = (0, 0);
    for _ in 0..100_000 {
        let mut bytes = random.choice(&seeds).unwrap().0.clone();
        let start = random.usize(at::ATTRIBUTES..bytes.len());
        let fill = [0, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..5)];
        bytes[start..].iter_mut().take(random.usize(1..12)).for_each(|byte| *byte = fill);
        let bytes = sealed(bytes);
        match read(&bytes) {
            Ok(records) => {
                assert_eq!(records.len() as i32, Batch::parse(&bytes).unwrap().record_count);
                accepted += 1;
            }
            Err(_) => refused += 1,
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} accepted, {refused} refused");
}
