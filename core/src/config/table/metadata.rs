//! Learning of brokers, topics and leaders.

use std::time::Duration;

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::{boolean, choice, millis, number};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "metadata.wait",
        default: Value("true"),
        apply: |c, v| boolean(v).map(|v| c.waits_for_metadata = v),
        help: "Not in Java's producer. `true` makes a send wait for its topic's partitions, as in \
               Java. With `false` it accepts the record at once, as in librdkafka, and the record \
               waits in `buffer.memory` for up to `delivery.timeout.ms`, whatever \
               `allow.auto.create.topics` says.",
    },
    Setting {
        key: "metadata.max.age.ms",
        default: Value("300000"),
        apply: |c, v| millis(v, 0).map(|v| c.metadata_age_max = v),
        help: "How often brokers, leaders and partition counts are refreshed when nothing fails, \
               but no more often than `retry.backoff.ms`.",
    },
    Setting {
        key: "topic.metadata.refresh.interval.ms",
        default: Described("none"),
        apply: |c, v| refresh_interval(v).map(|v| c.refresh_interval = Some(v)),
        help: "librdkafka's, for the same thing. -1 or 0 refreshes only when something fails. If both \
               are given, the shorter time holds.",
    },
    Setting {
        key: "metadata.max.idle.ms",
        default: Value("300000"),
        apply: |c, v| millis(v, 5000).map(|v| c.topic_idle_max = v),
        help: "A topic that has no live handle and no send for this long is forgotten, or sooner \
               if over 2,000 are idle. At least 5000.",
    },
    Setting {
        key: "metadata.recovery.rebootstrap.trigger.ms",
        default: Value("300000"),
        apply: |c, v| millis(v, 0).map(|v| c.rebootstrap_after = Some(v)),
        help: "How long metadata may be sought in vain before every connection is closed and \
               `bootstrap.servers` is asked again. Values below 500 act as 500.",
    },
    Setting {
        key: "metadata.recovery.strategy",
        default: Value("rebootstrap"),
        apply: |c, v| {
            choice(v, &[("rebootstrap", c.rebootstrap_after), ("none", None)])
                .map(|v| c.rebootstrap_after = v)
        },
        help: "`rebootstrap` goes back to `bootstrap.servers` after that time, when no known \
               broker can be reached, or when a broker asks for it. `none` keeps to the known brokers.",
    },
    Setting {
        key: "metadata.cluster.check.enable",
        default: Value("true"),
        apply: |c, v| boolean(v).map(|v| c.checks_cluster = v),
        help: "Check that a broker's advertised address still leads to that broker, in the cluster \
               that `bootstrap.servers` leads to, before anything is written there. A broker of \
               4.4 or later makes the check itself (KIP-1242), and an older one is asked for its \
               cluster id. As in Java, `metadata.recovery.strategy=none` turns it off.",
    },
    Setting {
        key: "allow.auto.create.topics",
        default: Value("true"),
        apply: |c, v| boolean(v).map(|v| c.auto_create_topics = v),
        help: "Not in Java's producer. Let a broker create a missing topic, if its own settings \
               allow it. With `false`, sending to a missing topic fails without waiting for it. \
               Records for a topic that is deleted while in use wait for it to come back.",
    },
];

fn refresh_interval(text: &str) -> Result<Duration, String> {
    let millis = match number(text, -1..=i64::MAX)? {
        ..=0 => i64::MAX,
        millis => millis,
    };
    Ok(Duration::from_millis(millis.unsigned_abs()))
}
