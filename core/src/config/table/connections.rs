//! Finding brokers and staying connected to them.

use std::time::Duration;

use super::DefaultValue::{Described, Value};
use super::Setting;
use crate::config::Address;
use crate::config::parse::{choice, millis, number};

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "bootstrap.servers",
        default: Described("required"),
        apply: |c, v| Address::parse_list(v).map(|v| c.bootstrap = v),
        help: "Brokers to ask first, as `host:port` separated by commas. As in librdkafka, a \
               host with no port has 9092. A prefix such as `SSL://` is passed over, and does not \
               set `security.protocol`.",
    },
    Setting {
        key: "bootstrap.resolve.timeout.ms",
        default: Value("0"),
        apply: |c, v| millis(v, 0).map(|v| c.resolve_timeout = (!v.is_zero()).then_some(v)),
        help: "If no host of `bootstrap.servers` has resolved after this long, calls that wait for \
               the cluster fail at once, until one does. For a transactional producer that \
               failure is fatal. With 0 they wait for their own deadlines, where Java fails in \
               its constructor.",
    },
    Setting {
        key: "client.id",
        default: Described("`producer-N`"),
        apply: |c, v| {
            c.client_id = Some(v.to_owned());
            i16::try_from(v.len()).map(drop).map_err(|_| "expected at most 32767 bytes".into())
        },
        help: "The name that brokers see, in their logs and quotas.",
    },
    Setting {
        key: "client.dns.lookup",
        default: Value("use_all_dns_ips"),
        apply: |c, v| {
            choice(
                v,
                &[("use_all_dns_ips", false), ("resolve_canonical_bootstrap_servers_only", true)],
            )
            .map(|v| c.canonical_bootstrap = v)
        },
        help: "Every address of a host is tried in turn. \
               `resolve_canonical_bootstrap_servers_only` also looks up the name of each address \
               of a bootstrap host. That name is then the one that TLS verifies and that SASL is \
               given, as Kerberos needs behind an alias.",
    },
    Setting {
        key: "connections.per.broker",
        default: Value("1"),
        apply: |c, v| number(v, 1..=16).map(|v| c.connections_per_broker = v),
        help: "A broker serves the requests of one connection one at a time, and with `acks=all` \
               waits for its followers in between. Its partitions are dealt out among this many \
               connections, up to 16, so each keeps its order. A connection is made only if it has \
               a partition, and counts against the broker's `max.connections.per.ip`.",
    },
    Setting {
        key: "reconnect.backoff.ms",
        default: Value("50"),
        apply: |c, v| millis(v, 0).map(|v| c.reconnect_backoff.base = v),
        help: "The first pause before connecting to a broker again. It doubles with each \
               failure, unless it is given without its maximum.",
    },
    Setting {
        key: "reconnect.backoff.max.ms",
        default: Value("1000"),
        apply: |c, v| millis(v, 0).map(|v| c.reconnect_backoff.max = v),
        help: "The longest such pause.",
    },
    Setting {
        key: "socket.connection.setup.timeout.ms",
        default: Value("10000"),
        apply: |c, v| millis(v, 1).map(|v| c.setup_timeout.base = v),
        help: "How long resolving, connecting and agreeing on versions may take. It doubles with \
               each failure.",
    },
    Setting {
        key: "socket.connection.setup.timeout.max.ms",
        default: Value("30000"),
        apply: |c, v| millis(v, 1).map(|v| c.setup_timeout.max = v),
        help: "The longest such limit. Unless it is given, it is no less than the first.",
    },
    Setting {
        key: "connections.max.idle.ms",
        default: Value("540000"),
        apply: |c, v| idle_limit(v).map(|v| c.connection_idle_max = v),
        help: "A connection that is unused for this long, and for at least 100 ms, is closed. A \
               negative value, or 0 as in librdkafka, keeps it open.",
    },
    Setting {
        key: "send.buffer.bytes",
        default: Value("-1"),
        apply: |c, v| socket_buffer(v).map(|v| c.send_buffer = v),
        help: "`SO_SNDBUF`. -1 or 0 leaves it to the kernel, which grows it as needed. Java's \
               default is 131072.",
    },
    Setting {
        key: "receive.buffer.bytes",
        default: Value("-1"),
        apply: |c, v| socket_buffer(v).map(|v| c.receive_buffer = v),
        help: "`SO_RCVBUF`, likewise. Java's default is 32768.",
    },
];

fn idle_limit(text: &str) -> Result<Option<Duration>, String> {
    let millis = number(text, i64::MIN..=i64::MAX)?;
    Ok((millis > 0).then(|| Duration::from_millis(millis.unsigned_abs())))
}

fn socket_buffer(text: &str) -> Result<Option<usize>, String> {
    let bytes = number(text, -1..=i32::MAX)?;
    Ok((bytes > 0).then_some(bytes as usize))
}
