//! Whatever a broker sends, nothing panics or hangs, and memory is taken only in proportion to the
//! bytes that really arrived.

use std::hint::black_box;

use arbitrary::{Result, Unstructured};
use kuring_core::accumulator::Sink;
use kuring_core::protocol::{
    api_versions, describe_producers, fetch, find_coordinator, init_producer_id, list_offsets,
    metadata, produce, sasl, transaction,
};
use kuring_core::types::offsets::{ConsumerOffset, GroupMetadata};
use kuring_core::types::record::Record;
use kuring_testkit::KafkaVersion;
use kuring_testkit::internal::ModelConfig;

use crate::one_broker::{OneBroker, TOPIC};
use crate::{any_kafka_version, any_one_of};

/// The newest version of any response that kuring reads.
const VERSION_MAX: i16 = 13;
/// A response's size and correlation id.
const PREFIX_LEN: usize = 8;
/// The most answers that a case spoils. The broker is healthy after them.
const ANSWERS_MAX: usize = 64;

/// Runs some work, and returns the most heap bytes that it held at once.
///
/// The caller brings it, because it takes a global allocator that other users of this library do
/// not want.
pub type HeapMeter = fn(&mut dyn FnMut()) -> u64;

/// Gives `bytes` to every parser in every version.
pub fn check_parsers(bytes: &[u8], meter: HeapMeter) {
    let held = meter(&mut || {
        for version in 0..=VERSION_MAX {
            let _ = black_box(api_versions::parse(bytes, version));
            let _ = black_box(init_producer_id::parse(bytes, version));
            let _ = black_box(find_coordinator::parse(bytes, version));
            let _ = black_box(transaction::parse_add_partitions(bytes, version));
            let _ = black_box(transaction::parse_add_offsets(bytes, version));
            let _ = black_box(transaction::parse_offset_commit(bytes, version));
            let _ = black_box(transaction::parse_end(bytes, version));
            let _ = black_box(sasl::parse_handshake(bytes, version));
            let _ = black_box(sasl::parse_reply(bytes, version));
            let _ = black_box(list_offsets::parse(bytes, version, |_, _, end| _ = black_box(end)));
            let _ = black_box(describe_producers::parse(bytes, version, |_, _, ids| {
                _ = black_box(ids)
            }));
            let _ = black_box(fetch::parse(bytes, version, (0, 0), 0));
            let _ = black_box(fetch::parse_authorship(bytes, version));
            let _ = black_box(metadata::parse(bytes, version));
            let _ = black_box(produce::parse(bytes, version, |answer| _ = black_box(answer)));
        }
    });
    // An element of a few bytes becomes a struct of a few dozen, in a vector that doubles.
    assert_held(held, 1024 + 64 * bytes.len());
}

/// Runs a producer whose broker's answers are spoiled as `bytes` say. Every wait must end by its
/// deadline, and every record must get an outcome. Returns how many records failed.
pub fn check_sender(bytes: &[u8], meter: HeapMeter) -> usize {
    let mut failed = 0;
    let held = meter(&mut || failed = run_sender(&mut Unstructured::new(bytes)).unwrap_or(0));
    // Some 20 bytes of metadata name a partition, which gets a ring.
    assert_held(held, (1 << 20) + 512 * bytes.len());
    failed
}

/// The same for a transactional producer. Returns how many of its transactions did not commit.
pub fn check_transactions(bytes: &[u8], meter: HeapMeter) -> usize {
    let mut failed = 0;
    let held = meter(&mut || failed = run_transactions(&mut Unstructured::new(bytes)).unwrap_or(0));
    assert_held(held, (1 << 20) + 512 * bytes.len());
    failed
}

pub(crate) fn assert_held(held: u64, allowed: usize) {
    assert!(held <= allowed as u64, "{held} bytes of heap were held, and {allowed} are allowed");
}

fn spoiled_rig(
    version: KafkaVersion,
    setting: (&str, &str),
    input: &mut Unstructured<'_>,
) -> Result<OneBroker> {
    let settings = [
        setting,
        ("batch.size", "200"),
        ("buffer.memory", "131072"),
        ("request.timeout.ms", "1000"),
        ("delivery.timeout.ms", "5000"),
    ];
    let broker = ModelConfig { version, default_partitions: 2, ..Default::default() };
    let mut rig = OneBroker::new(&settings, Sink::None, broker);

    let mut harms = Vec::new();
    while !input.is_empty() && harms.len() < ANSWERS_MAX {
        harms.push(Harm::arbitrary(input)?);
    }
    let mut harms = harms.into_iter();
    rig.tap(Box::new(move |_, answer| harms.next().unwrap_or(Harm::None).apply(answer)));
    Ok(rig)
}

fn run_sender(input: &mut Unstructured<'_>) -> Result<usize> {
    let (version, acks) =
        (any_kafka_version(input)?, any_one_of(input, &["all", "all", "1", "0"])?);
    let mut rig = spoiled_rig(version, ("acks", acks), input)?;
    // Any of these steps may fail. What counts is that each returns.
    let mut receipts = Vec::new();
    for _ in 0..3 {
        let _ = rig.ready();
        let append = |key| rig.append(&Record::new(&[key; 40]).key(&[key])).ok();
        receipts.extend((0..16_u8).filter_map(append));
        let _ = rig.flush();
    }
    rig.close();
    let outcomes = receipts.iter().map(|receipt| receipt.result().expect("an outcome"));
    Ok(outcomes.filter(|outcome| outcome.is_err()).count())
}

fn run_transactions(input: &mut Unstructured<'_>) -> Result<usize> {
    const COUNT: usize = 3;
    let version = any_one_of(input, &[KafkaVersion::V2_8, KafkaVersion::V3_9, KafkaVersion::V4])?;
    let mut rig = spoiled_rig(version, ("transactional.id", "rig"), input)?;
    let (offsets, group) = ([ConsumerOffset::new(TOPIC, 0, 1)], GroupMetadata::new("rig"));
    let (mut receipts, mut committed) = (Vec::new(), 0);
    for _ in 0..COUNT {
        let _ = rig.ready();
        let Ok(open) = rig.call(async |accumulator, by| accumulator.begin(by).await) else {
            continue;
        };
        if let Ok(_pass) = open.enter() {
            let append = |key| rig.append(&Record::new(&[key; 40]).key(&[key])).ok();
            receipts.extend((0..8_u8).filter_map(append));
        }
        let _ = rig.call(async |_, by| open.send_offsets(&offsets, &group, by).await);
        match rig.call(async |_, by| open.commit(by).await) {
            Ok(()) => committed += 1,
            Err(_) => drop(rig.call(async |_, by| open.abort(by).await)),
        }
    }
    rig.close();
    assert!(receipts.iter().all(|receipt| receipt.result().is_some()), "a record has no outcome");
    Ok(COUNT - committed)
}

/// What happens to one answer. Most leave it framed and partly true, since pure noise would
/// rarely get past the first check.
enum Harm {
    None,
    Disconnect,
    /// These bytes arrive in its place.
    Noise(Vec<u8>),
    /// These bytes take the place of as many in its body.
    Overwrite(usize, Vec<u8>),
    /// Its body ends early, and goes on with these bytes.
    NewEnding(usize, Vec<u8>),
}

impl Harm {
    fn arbitrary(input: &mut Unstructured<'_>) -> Result<Self> {
        let take = |input: &mut Unstructured<'_>, len_max: usize| {
            let len = input.int_in_range(0..=len_max)?.min(input.len());
            input.bytes(len).map(<[u8]>::to_vec)
        };
        Ok(match input.int_in_range(0..=15)? {
            0..=7 => Self::None,
            8 => Self::Disconnect,
            9 => Self::Noise(take(input, 64)?),
            10 => Self::NewEnding(input.arbitrary::<u8>()?.into(), take(input, 255)?),
            11 | 12 => Self::Overwrite(input.arbitrary::<u8>()?.into(), take(input, 8)?),
            // One small byte makes a likely error code, count, epoch or broker.
            _ => {
                Self::Overwrite(input.arbitrary::<u8>()?.into(), vec![input.int_in_range(0..=127)?])
            }
        })
    }

    fn apply(self, mut answer: Vec<u8>) -> Option<Vec<u8>> {
        let body_len = answer.len() - PREFIX_LEN;
        let in_body = |at: usize| PREFIX_LEN + at % body_len;
        match self {
            Self::None => {}
            Self::Disconnect => return None,
            Self::Noise(bytes) => return Some(bytes),
            Self::Overwrite(at, bytes) => {
                answer[in_body(at)..].iter_mut().zip(bytes).for_each(|(old, new)| *old = new);
            }
            Self::NewEnding(at, bytes) => drop(answer.splice(in_body(at).., bytes)),
        }
        let size = (answer.len() - 4) as u32;
        answer[..4].copy_from_slice(&size.to_be_bytes());
        Some(answer)
    }
}
