//! The checks behind the fuzz targets. Each takes any bytes, and panics if kuring is wrong.
//!
//! `cargo test` runs them on seeded random bytes, and cargo-fuzz on bytes of its own choosing.
//!
//! The crate also holds the [`rig`], which drives the sender in every test that has no sockets.

#![forbid(unsafe_code)]

pub mod buffer_files;
pub mod content;
pub mod one_broker;
pub mod rebuilding;
pub mod record_encoding;
pub mod responses;
pub mod rig;

use arbitrary::{Result, Unstructured};
use kuring_testkit::KafkaVersion;

fn any_one_of<T: Copy>(input: &mut Unstructured<'_>, choices: &[T]) -> Result<T> {
    input.choose(choices).copied()
}

fn any_kafka_version(input: &mut Unstructured<'_>) -> Result<KafkaVersion> {
    use KafkaVersion::{V2_1, V2_8, V3_9, V4};
    any_one_of(input, &[V4, V3_9, V2_8, V2_1])
}

/// A codec and a level, which is sometimes another codec's.
fn any_compression(input: &mut Unstructured<'_>) -> Result<[(&'static str, &'static str); 2]> {
    let codec = any_one_of(input, &["none", "gzip", "snappy", "lz4", "zstd"])?;
    let levels = [
        ("compression.gzip.level", "1"),
        ("compression.gzip.level", "9"),
        ("compression.lz4.level", "1"),
        ("compression.lz4.level", "12"),
        ("compression.zstd.level", "-5"),
        ("compression.zstd.level", "9"),
    ];
    Ok([("compression.type", codec), any_one_of(input, &levels)?])
}
