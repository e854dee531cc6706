//! Where a record that names no partition goes.

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::{boolean, choice, if_given, millis};
use crate::config::{Config, Partitioning};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "partitioner.ignore.keys",
        default: Value("false"),
        apply: |c, v| boolean(v).map(|v| c.ignore_keys = v),
        help: "Place records that have a key as if they had none.",
    },
    Setting {
        key: "partitioner.adaptive.partitioning.enable",
        default: Value("true"),
        apply: |c, v| boolean(v).map(|v| c.adaptive = v),
        help: "Send more of the keyless records to the partitions whose queues are shorter.",
    },
    Setting {
        key: "partitioner.availability.timeout.ms",
        default: Value("0"),
        apply: |c, v| millis(v, 0).map(|v| c.availability_timeout = (!v.is_zero()).then_some(v)),
        help: "With adaptive partitioning, keyless records avoid a broker that has taken no \
               request for this long. 0 turns that off.",
    },
    Setting {
        key: "partitioner.rack.aware",
        default: Value("false"),
        apply: |c, v| boolean(v).map(|v| c.rack_aware = v),
        help: "Keyless records go only to partitions whose leader is in `client.rack`, as long as \
               one such leader is up and within `partitioner.availability.timeout.ms`.",
    },
    Setting {
        key: "client.rack",
        default: Described("none"),
        apply: |c, v| if_given(v).map(|v| c.rack = v),
        help: "The `broker.rack` of the brokers that are near. Only the setting above uses it.",
    },
    Setting {
        key: "partitioner.class",
        default: Described("none"),
        apply: class,
        help: "One of Kafka's own, by its full name: `RoundRobinPartitioner`, or the removed \
               `DefaultPartitioner` and `UniformStickyPartitioner`. As in Java it overrides the \
               settings above. Any other class is refused, since records would go elsewhere. In Rust, \
               `Builder::partitioner` takes your own rule.",
    },
];

/// The value of `partitioner`.
pub(super) fn by_name(config: &mut Config, text: &str) -> Result<(), String> {
    let names = [
        ("murmur2_random", Partitioning::Java),
        ("murmur2", Partitioning::Murmur2),
        ("consistent_random", Partitioning::ConsistentRandom),
        ("consistent", Partitioning::Consistent),
        ("fnv1a_random", Partitioning::Fnv1aRandom),
        ("fnv1a", Partitioning::Fnv1a),
        ("random", Partitioning::Random),
        ("round_robin", Partitioning::RoundRobin),
    ];
    choice(text, &names).map(|chosen| config.partitioning = chosen)
}

fn class(config: &mut Config, text: &str) -> Result<(), String> {
    match text.strip_prefix("org.apache.kafka.clients.producer.") {
        Some("RoundRobinPartitioner") => config.partitioning = Partitioning::RoundRobin,
        Some("internals.DefaultPartitioner") => {
            (config.ignore_keys, config.adaptive) = (false, false)
        }
        Some("UniformStickyPartitioner") => (config.ignore_keys, config.adaptive) = (true, false),
        _ => {
            return Err("kuring cannot run a Java class, and knows only RoundRobinPartitioner, \
                        UniformStickyPartitioner and internals.DefaultPartitioner, each written \
                        after org.apache.kafka.clients.producer; remove the key for Java's default \
                        placement, name each record's partition, or in Rust give your own rule to \
                        Builder::partitioner"
                .into());
        }
    }
    config.rack_aware = false;
    Ok(())
}
