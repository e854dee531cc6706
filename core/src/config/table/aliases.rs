//! librdkafka's names for settings, each with the meaning that it has there.

use super::compression::{GZIP_DEFAULT, ZSTD_DEFAULT, set_level};
use super::{Alias, Patterns, partitioning};
use crate::config::parse::{INT_MAX, number};
use crate::config::{Compression, Config, LZ4_FAST};

pub(in crate::config) const ALIASES: &[Alias] = &[
    Alias { key: "metadata.broker.list", of: "bootstrap.servers", apply: None, help: "The same." },
    Alias { key: "request.required.acks", of: "acks", apply: None, help: "The same." },
    Alias {
        key: "message.send.max.retries",
        of: "retries",
        apply: None,
        help: "Counted as librdkafka counts: an attempt that finds the leader moved is free, \
               unless the value is 0. `retries` counts in the same way among settings that were \
               written for librdkafka.",
    },
    Alias {
        key: "max.in.flight",
        of: "max.in.flight.requests.per.connection",
        apply: None,
        help: "The same.",
    },
    Alias { key: "message.timeout.ms", of: "delivery.timeout.ms", apply: None, help: "The same." },
    Alias { key: "queue.buffering.max.ms", of: "linger.ms", apply: None, help: "The same." },
    Alias {
        key: "queue.buffering.max.kbytes",
        of: "buffer.memory",
        apply: Some(queue_kibibytes),
        help: "In KiB. Less than 16 is raised to that. librdkafka allocates as it goes and kuring \
               at the start, so more than 256 MiB is cut to that, with a warning. `buffer.memory` is never cut.",
    },
    Alias { key: "message.max.bytes", of: "max.request.size", apply: None, help: "The same." },
    Alias {
        key: "compression.codec",
        of: "compression.type",
        apply: None,
        help: "The same. `inherit` says nothing.",
    },
    Alias {
        key: "compression.level",
        of: "compression.gzip.level",
        apply: Some(gzip_level),
        help: "From 0 to 12, or -1 for 6. Above 9 is 9.",
    },
    Alias {
        key: "compression.level",
        of: "compression.lz4.level",
        apply: Some(lz4_level),
        help: "From -1 to 2 is the fast compressor, and from 3 to 12 the HC one. 9 becomes 10, \
               since Java's 9 is the fast one.",
    },
    Alias {
        key: "compression.level",
        of: "compression.zstd.level",
        apply: Some(zstd_level),
        help: "From 1 to 12, or -1 or 0 for 3.",
    },
    Alias {
        key: "partitioner",
        of: "partitioner.class",
        apply: Some(partitioning::by_name),
        help: "`murmur2_random` (Java's placement), `murmur2`, \
               `consistent_random` (librdkafka's default), `consistent`, `fnv1a_random`, `fnv1a`, \
               `random`, or kuring's `round_robin`.",
    },
    Alias {
        key: "socket.send.buffer.bytes",
        of: "send.buffer.bytes",
        apply: None,
        help: "The same.",
    },
    Alias {
        key: "socket.receive.buffer.bytes",
        of: "receive.buffer.bytes",
        apply: None,
        help: "The same.",
    },
    Alias {
        key: "ssl.certificate.pem",
        of: "ssl.keystore.certificate.chain",
        apply: None,
        help: "The same.",
    },
    Alias { key: "ssl.key.pem", of: "ssl.keystore.key", apply: None, help: "The same." },
    Alias { key: "sasl.mechanisms", of: "sasl.mechanism", apply: None, help: "The same." },
    Alias {
        key: "sasl.oauthbearer.client.id",
        of: "sasl.oauthbearer.client.credentials.client.id",
        apply: None,
        help: "The same.",
    },
    Alias {
        key: "sasl.oauthbearer.client.secret",
        of: "sasl.oauthbearer.client.credentials.client.secret",
        apply: None,
        help: "The same.",
    },
];

/// Settings that librdkafka has only under another name. Java alone can read a file that gives both
/// names, so Java's wins.
pub(in crate::config) const ONLY_IN_JAVA: Patterns = &[
    "buffer.memory",
    "compression.gzip.level",
    "compression.lz4.level",
    "compression.zstd.level",
    "max.request.size",
    "receive.buffer.bytes",
    "send.buffer.bytes",
];

/// Settings that decide neither where nor how safely a record is written, so that two names which
/// disagree need not be refused.
pub(in crate::config) const LATER_NAME_WINS: Patterns =
    &["compression.type", "delivery.timeout.ms", "linger.ms"];

/// The keys that librdkafka also takes with `topic.` in front.
pub(in crate::config) const TOPIC_LEVEL: &[&str] = &[
    "acks",
    "auto.commit.enable",
    "auto.commit.interval.ms",
    "auto.offset.reset",
    "compression.codec",
    "compression.level",
    "compression.type",
    "consume.callback.max.messages",
    "delivery.timeout.ms",
    "enable.auto.commit",
    "message.timeout.ms",
    "offset.store.method",
    "offset.store.path",
    "offset.store.sync.interval.ms",
    "partitioner",
    "produce.offset.report",
    "queuing.strategy",
    "request.required.acks",
    "request.timeout.ms",
];

/// Keys that only librdkafka has, and that other tables list together with Java's.
pub(in crate::config) const OTHERS_OF_LIBRDKAFKA: Patterns = &[
    "auto.commit.enable",
    "consume.callback.max.messages",
    "coordinator.query.interval.ms",
    "enable.auto.offset.store",
    "enable.partition.eof",
    "enable.sasl.oauthbearer.unsecure.jwt",
    "enable.ssl.certificate.verification",
    "fetch.error.backoff.ms",
    "fetch.message.max.bytes",
    "fetch.queue.backoff.ms",
    "fetch.wait.max.ms",
    "group.protocol.type",
    "offset.store.*",
    "plugin.library.paths",
    "queued.max.messages.kbytes",
    "queued.min.messages",
    "queuing.strategy",
    "sasl.oauthbearer.method",
    "socket.timeout.ms",
    "ssl.ca.certificate.stores",
    "ssl.ca.pem",
    "ssl.curves.list",
    "ssl.engine.id",
    "ssl.engine.location",
    "ssl.providers",
    "ssl.sigalgs.list",
    "topic.blacklist",
    "topic.metadata.refresh.interval.ms",
];

fn queue_kibibytes(config: &mut Config, text: &str) -> Result<(), String> {
    let kibibytes = number(text, 1..=INT_MAX)?;
    config.buffer_memory = kibibytes.saturating_mul(1024);
    Ok(())
}

/// `None` is the codec's default.
fn level(text: &str) -> Result<Option<u32>, String> {
    number(text, -1..=12).map(|level: i32| level.try_into().ok())
}

fn gzip_level(config: &mut Config, text: &str) -> Result<(), String> {
    set_level(config, Compression::Gzip(level(text)?.unwrap_or(GZIP_DEFAULT).min(9)));
    Ok(())
}

fn lz4_level(config: &mut Config, text: &str) -> Result<(), String> {
    let level = match level(text)? {
        None | Some(..=2) => LZ4_FAST,
        Some(LZ4_FAST) => LZ4_FAST + 1,
        Some(level) => level,
    };
    set_level(config, Compression::Lz4(level));
    Ok(())
}

fn zstd_level(config: &mut Config, text: &str) -> Result<(), String> {
    let level = level(text)?.filter(|level| *level != 0).map_or(ZSTD_DEFAULT, u32::cast_signed);
    set_level(config, Compression::Zstd(level));
    Ok(())
}
