//! The compressors, against the testkit's readers and the Java client's frames.

use kuring_core::config::Compression::{self, Gzip, Lz4, Snappy, Zstd};
use kuring_core::protocol::batch::HEADER_LEN;
use kuring_core::protocol::compression::Compressor;
use kuring_testkit::internal::decompress;

const DEFAULTS: [Compression; 4] = [Gzip(6), Snappy, Lz4(9), Zstd(3)];

/// Words from a small vocabulary, in which a longer search finds longer matches.
fn text(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    let words: Vec<_> = (0..40).map(|_| format!("{} ", random.u32(..))).collect();
    std::iter::repeat_with(|| random.choice(&words).unwrap().bytes())
        .flatten()
        .take(length)
        .collect()
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(2).fill(&mut bytes);
    bytes
}

/// Compresses behind bytes that must stay, and has the testkit read the frame back.
#[track_caller]
fn checked(compressor: &mut Compressor, records: &[u8]) -> Option<Vec<u8>> {
    let mut out = b"before".to_vec();
    let shrank = compressor.compress(records, &mut out);
    let frame = out.strip_prefix(b"before").unwrap();
    if shrank {
        assert!(frame.len() < records.len());
        assert!(decompress(compressor.codec_id() as u8, frame).unwrap() == records);
    } else {
        assert!(frame.is_empty());
    }
    shrank.then(|| frame.to_vec())
}

#[track_caller]
fn frame(compression: Compression, records: &[u8]) -> Vec<u8> {
    checked(&mut Compressor::new(compression).unwrap(), records).unwrap()
}

#[test]
fn no_compression_needs_no_compressor() {
    assert!(Compressor::new(Compression::None).is_none());
}

#[test]
fn one_compressor_serves_batch_after_batch() {
    for compression in DEFAULTS.into_iter().chain([Gzip(1), Lz4(1), Lz4(17), Zstd(-5)]) {
        let compressor = &mut Compressor::new(compression).unwrap();
        for length in [300_000, 5000, 32_767, 32_768, 32_769, 65_535, 65_536, 65_537] {
            assert!(checked(compressor, &text(length)).is_some(), "{compression:?} {length}");
            assert!(checked(compressor, &noise(length)).is_none(), "{compression:?} {length}");
        }
    }
}

#[test]
fn tiny_inputs_shrink_or_are_declined() {
    for compression in DEFAULTS {
        let compressor = &mut Compressor::new(compression).unwrap();
        let shrank: Vec<_> = (0..100).map(|n| checked(compressor, &vec![7; n]).is_some()).collect();
        assert!(!shrank[0] && !shrank[1] && shrank[99], "{compression:?}");
    }
}

#[test]
fn frames_begin_and_end_as_javas_do() {
    let golden = concat!(env!("CARGO_MANIFEST_DIR"), "/../golden/batches.jsonl");
    let golden = std::fs::read_to_string(golden).unwrap();
    // The lengths of the header and the trailer, which do not depend on the compressor.
    let framing = [("gzip", 10, 8), ("snappy", 16, 0), ("lz4", 7, 4), ("zstd", 4, 0)];
    for (compression, (name, header, trailer)) in DEFAULTS.into_iter().zip(framing) {
        let mut cases = golden.lines().map(|line| line.parse::<serde_json::Value>().unwrap());
        let case = cases.find(|case| case["codec"] == name).unwrap();
        let batch = hex::decode(case["batch"].as_str().unwrap()).unwrap();
        let (codec, java) = (batch[22], &batch[HEADER_LEN..]);

        assert_eq!(Compressor::new(compression).unwrap().codec_id(), i16::from(codec));
        let ours = frame(compression, &decompress(codec, java).unwrap());
        assert_eq!(ours[..header], java[..header], "{name}");
        assert_eq!(ours[ours.len() - trailer..], java[java.len() - trailer..], "{name}");
    }
}

#[test]
fn snappy_blocks_hold_32_kib() {
    let frame = frame(Snappy, &text(70_000));
    let (mut rest, mut lengths) = (&frame[16..], Vec::new());
    while let Some((prefix, after)) = rest.split_first_chunk() {
        lengths.push(snap::raw::decompress_len(after).unwrap());
        rest = &after[u32::from_be_bytes(*prefix) as usize..];
    }
    assert_eq!(lengths, [32_768, 32_768, 4464]);
}

#[test]
fn lz4_stores_a_block_that_does_not_shrink() {
    let records = [noise(65_536), text(65_536)].concat();
    for level in [9, 3] {
        let frame = frame(Lz4(level), &records);
        assert_eq!(frame[7..11], 0x8001_0000_u32.to_le_bytes());
        assert!(frame[11..].starts_with(&records[..65_536]));
    }
}

#[test]
fn levels_take_effect() {
    let records = text(100_000);
    let ladders: [&[_]; 3] = [
        &[Gzip(1), Gzip(3), Gzip(9)],
        &[Lz4(9), Lz4(1), Lz4(3), Lz4(8), Lz4(17)],
        &[Zstd(-50), Zstd(3), Zstd(19)],
    ];
    for ladder in ladders {
        let sizes: Vec<_> = ladder.iter().map(|&level| frame(level, &records).len()).collect();
        assert!(sizes.is_sorted_by(|a, b| a > b), "{ladder:?} gave {sizes:?}");
    }
    assert!(checked(&mut Compressor::new(Gzip(0)).unwrap(), &records).is_none(), "0 only stores");
}

#[test]
fn a_level_out_of_range_acts_as_the_nearest() {
    let records = text(5000);
    let pairs = [
        (Gzip(u32::MAX), Gzip(9)),
        (Lz4(0), Lz4(1)),
        (Lz4(u32::MAX), Lz4(17)),
        (Zstd(i32::MAX), Zstd(22)),
    ];
    for (wild, nearest) in pairs {
        assert_eq!(frame(wild, &records), frame(nearest, &records), "{wild:?}");
    }
}
