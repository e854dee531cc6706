//! Codecs and their levels. A level is checked always, and kept only for the chosen codec.

use super::DefaultValue::Value;
use super::Setting;
use crate::config::parse::{choice, number};
use crate::config::{Compression, Config, LZ4_FAST};

pub(super) const GZIP_DEFAULT: u32 = 6;
pub(super) const ZSTD_DEFAULT: i32 = 3;

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "compression.type",
        default: Value("none"),
        apply: |c, v| codec(v).map(|v| c.compression = v),
        help: "`none`, `gzip`, `snappy`, `lz4` or `zstd`. Each codec needs the cargo feature of \
               its name.",
    },
    Setting {
        key: "compression.gzip.level",
        default: Value("-1"),
        apply: |c, v| gzip_level(v).map(|v| set_level(c, Compression::Gzip(v))),
        help: "From 1 to 9, or -1 for 6.",
    },
    Setting {
        key: "compression.lz4.level",
        default: Value("9"),
        apply: |c, v| number(v, 1..=17).map(|v| set_level(c, Compression::Lz4(v))),
        help: "From 1 to 17. As in Java, 9 is the fast compressor and every other level is the \
               slower HC one.",
    },
    Setting {
        key: "compression.zstd.level",
        default: Value("3"),
        apply: |c, v| number(v, -131_072..=22).map(|v| set_level(c, Compression::Zstd(v))),
        help: "From -131072 to 22.",
    },
    Setting {
        key: "compression.threads",
        default: Value("0"),
        apply: |c, v| number(v, 0..=64).map(|v| c.compression_threads = v),
        help: "Not in Java. Threads that compress batches, at most 64. With 0 the sender thread \
               does it.",
    },
];

/// Takes the level of `leveled` if its codec is the chosen one.
pub(super) fn set_level(config: &mut Config, leveled: Compression) {
    if std::mem::discriminant(&config.compression) == std::mem::discriminant(&leveled) {
        config.compression = leveled;
    }
}

fn codec(text: &str) -> Result<Compression, String> {
    let codecs = [
        ("none", Some(Compression::None)),
        ("gzip", cfg!(feature = "gzip").then_some(Compression::Gzip(GZIP_DEFAULT))),
        ("snappy", cfg!(feature = "snappy").then_some(Compression::Snappy)),
        ("lz4", cfg!(feature = "lz4").then_some(Compression::Lz4(LZ4_FAST))),
        ("zstd", cfg!(feature = "zstd").then_some(Compression::Zstd(ZSTD_DEFAULT))),
    ];
    choice(text, &codecs)?.ok_or_else(|| {
        let feature = text.to_ascii_lowercase();
        format!("this build lacks the codec; turn on kuring's cargo feature \"{feature}\"")
    })
}

fn gzip_level(text: &str) -> Result<u32, String> {
    match text {
        "-1" => Ok(GZIP_DEFAULT),
        _ => number(text, 1..=9).map_err(|expected| format!("{expected}, or -1")),
    }
}
