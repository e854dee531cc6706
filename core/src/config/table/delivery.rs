//! What is promised of a record, and how long it may take.

use std::time::Duration;

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::parse::{INT_MAX, boolean, choice, int_millis, millis, number};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "acks",
        default: Value("all"),
        apply: |c, v| choice(v, &[("all", -1), ("-1", -1), ("1", 1), ("0", 0)]).map(|v| c.acks = v),
        help: "Who must have a record before it counts as written: every in-sync replica (`all` \
               or `-1`), the leader (`1`), or only the socket (`0`).",
    },
    Setting {
        key: "enable.idempotence",
        default: Value("true"),
        apply: |c, v| boolean(v).map(|v| c.idempotent = v),
        help: "Number batches so that a retry neither duplicates nor reorders. It needs \
               `acks=all` and `retries` above 0; if it is not given, those turn it off. So does a \
               cluster that cannot give a producer id, or a topic whose format is too old for one, \
               with a warning, but only if the settings \
               were written for librdkafka and need no idempotence.",
    },
    Setting {
        key: "enable.gapless.guarantee",
        default: Value("false"),
        apply: |c, v| boolean(v).map(|v| c.gapless = v),
        help: "Not in Java. A partition's first failure fails every record behind it, so the log \
               holds a prefix of what was accepted. It needs idempotence, and keeps one batch in \
               flight for each partition. A transaction has no gaps, and so no use for it.",
    },
    Setting {
        key: "retries",
        default: Value("2147483647"),
        apply: |c, v| number(v, 0..=INT_MAX as u32).map(|v| c.retries = v),
        help: "How often a batch may be sent again. `delivery.timeout.ms` is the better limit.",
    },
    Setting {
        key: "max.in.flight.requests.per.connection",
        default: Value("5"),
        apply: |c, v| number(v, 1..=INT_MAX).map(|v| c.in_flight_max = v),
        help: "Requests that may await an answer on one connection. With idempotence a value above \
               5 acts as 5, or is an error if `enable.idempotence=true` is given. \
               Without idempotence, only 1 keeps order through retries.",
    },
    Setting {
        key: "request.timeout.ms",
        default: Value("30000"),
        apply: |c, v| int_millis(v, 1).map(|v| c.request_timeout = v),
        help: "How long a broker has to answer before its connection is dropped and the batches \
               are retried. A request whose bytes are still moving does not time out. Also how \
               long a broker may wait for its replicas, and how long dropping a producer flushes.",
    },
    Setting {
        key: "socket.timeout.ms",
        default: Described("none"),
        apply: |c, v| int_millis(v, 1).map(|v| c.socket_timeout = Some(v)),
        help: "librdkafka's: a longer wait for an answer than `request.timeout.ms`, of up to half \
               of `delivery.timeout.ms`. It is 60000 if settings that were written for librdkafka \
               give `request.timeout.ms`, which there limits only the broker.",
    },
    Setting {
        key: "delivery.timeout.ms",
        default: Value("120000"),
        apply: |c, v| delivery_timeout(v).map(|v| c.delivery_timeout = v),
        help: "The time from a batch's first record to the outcome of all its records, retries \
               included. If it is not given, it is at least `linger.ms` + `request.timeout.ms`. As in \
               librdkafka, a shorter one lowers those two where they are not given, and must be \
               above a given `linger.ms`. `unlimited`, or 0 as in librdkafka, never gives up.",
    },
    Setting {
        key: "retry.backoff.ms",
        default: Value("100"),
        apply: |c, v| millis(v, 0).map(|v| c.retry_backoff.base = v),
        help: "The first pause before a batch or a metadata request is retried. It doubles with \
               each failure, with 20% jitter. A batch whose partition has a new leader does not pause.",
    },
    Setting {
        key: "retry.backoff.max.ms",
        default: Value("1000"),
        apply: |c, v| millis(v, 0).map(|v| c.retry_backoff.max = v),
        help: "The longest such pause.",
    },
];

fn delivery_timeout(text: &str) -> Result<Duration, String> {
    if text.eq_ignore_ascii_case("unlimited") {
        return Ok(Duration::MAX);
    }
    // Java refuses 0 as too short, so it can only be librdkafka's.
    let timeout = int_millis(text, 0).map_err(|expected| format!("{expected}, or unlimited"))?;
    Ok(if timeout.is_zero() { Duration::MAX } else { timeout })
}
