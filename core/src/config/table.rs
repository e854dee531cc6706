//! Every setting, defined once: its key, default, parser and entry on the reference page.

use std::fmt::Write;

use super::parse::{boolean, choice, fractional_millis, millis, number, only};
use super::{Address, BackendChoice, Config, invalid};
use crate::error::{Error, quoted};
use Preset::{Described, Value};

const INT_MAX: usize = i32::MAX as usize;

pub(super) struct Setting {
    pub(super) key: &'static str,
    pub(super) default: Preset,
    pub(super) apply: fn(&mut Config, &str) -> Result<(), String>,
    help: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum Preset {
    /// Applied as if the user had given it.
    Value(&'static str),
    /// No value is applied; this is what the reference page says instead.
    Described(&'static str),
}

impl Preset {
    pub(super) fn value(self) -> Option<&'static str> {
        match self {
            Value(value) => Some(value),
            Described(_) => None,
        }
    }
}

pub(super) const SETTINGS: &[Setting] = &[
    Setting {
        key: "bootstrap.servers",
        default: Described("required"),
        apply: |c, v| Address::parse_list(v).map(|v| c.bootstrap = v),
        help: "Brokers to ask first, as `host:port` separated by commas. They are asked again \
               whenever no known broker can be reached.",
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
               `acks=all` and `retries` above 0; if it is not given, those turn it off.",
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
        help: "Requests that may await an answer on one connection: at most 5 with idempotence. \
               Without idempotence, only 1 keeps order through retries.",
    },
    Setting {
        key: "linger.ms",
        default: Value("5"),
        apply: |c, v| fractional_millis(v).map(|v| c.linger = v),
        help: "How long a batch that is not full waits for more records. Fractions are allowed. \
               When one batch's time is up, the others for the same broker go with it.",
    },
    Setting {
        key: "batch.size",
        default: Described("grows with the load"),
        apply: |c, v| number(v, 0..=INT_MAX).map(|v| c.batch_size = Some(v)),
        help: "The most bytes in a batch, up to 8 MiB; a larger record gets a batch of its own. \
               If it is not given, a partition's batches grow from 16 KiB to 1 MiB while they \
               fill. A batch that a topic finds too large is split, and later ones stay smaller.",
    },
    Setting {
        key: "buffer.memory",
        default: Value("33554432"),
        apply: |c, v| number(v, 16 << 10..=isize::MAX as usize / 2).map(|v| c.buffer_memory = v),
        help: "Bytes in the slab that holds every record until its outcome, at least 16384. It \
               is mapped and touched when the producer is built.",
    },
    Setting {
        key: "max.block.ms",
        default: Value("60000"),
        apply: |c, v| millis(v, 0).map(|v| c.block_max = v),
        help: "How long `send` waits for a topic's partitions or for room in the slab.",
    },
    Setting {
        key: "max.request.size",
        default: Value("1048576"),
        apply: |c, v| number(v, 0..=INT_MAX).map(|v| c.request_size_max = v),
        help: "The most batch bytes in one request, and so the largest record. Values above \
               1 GiB act as 1 GiB.",
    },
    Setting {
        key: "request.timeout.ms",
        default: Value("30000"),
        apply: |c, v| millis(v, 1).map(|v| c.request_timeout = v),
        help: "How long a broker has to answer before its connection is dropped and the batches \
               are retried. Also how long dropping a producer flushes.",
    },
    Setting {
        key: "delivery.timeout.ms",
        default: Value("120000"),
        apply: |c, v| millis(v, 0).map(|v| c.delivery_timeout = v),
        help: "The time from a batch's first record to the outcome of all its records, retries \
               included. At least `linger.ms` + `request.timeout.ms`.",
    },
    Setting {
        key: "retry.backoff.ms",
        default: Value("100"),
        apply: |c, v| millis(v, 0).map(|v| c.retry_backoff.base = v),
        help: "The first pause before a batch or a metadata request is retried. It doubles with \
               each failure, with 20% jitter.",
    },
    Setting {
        key: "retry.backoff.max.ms",
        default: Value("1000"),
        apply: |c, v| millis(v, 0).map(|v| c.retry_backoff.max = v),
        help: "The longest such pause.",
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
        help: "The longest such limit.",
    },
    Setting {
        key: "metadata.max.age.ms",
        default: Value("300000"),
        apply: |c, v| millis(v, 0).map(|v| c.metadata_age_max = v),
        help: "How often brokers, leaders and partition counts are refreshed when nothing fails.",
    },
    Setting {
        key: "compression.type",
        default: Value("none"),
        apply: |_, v| only(v, "none"),
        help: "Only `none`. Any other value is refused.",
    },
    Setting {
        key: "security.protocol",
        default: Value("PLAINTEXT"),
        apply: |_, v| only(v, "PLAINTEXT"),
        help: "Only `PLAINTEXT`. Any other value is refused.",
    },
    Setting {
        key: "io.backend",
        default: Value("auto"),
        apply: |c, v| {
            use BackendChoice::{Auto, IoUring, Poll};
            choice(v, &[("auto", Auto), ("io_uring", IoUring), ("poll", Poll)])
                .map(|v| c.backend = v)
        },
        help: "`io_uring`, `poll`, or `auto` for io_uring where the kernel allows it and poll \
               where it does not.",
    },
    Setting {
        key: "sender.cpu",
        default: Described("not pinned"),
        apply: |c, v| number(v, 0..=INT_MAX).map(|v| c.sender_cpu = Some(v)),
        help: "The CPU to pin the sender thread to. It must be in the process's affinity set.",
    },
    Setting {
        key: "sender.idle",
        default: Value("park"),
        apply: |c, v| choice(v, &[("park", false), ("spin", true)]).map(|v| c.sender_spins = v),
        help: "`park` sleeps when there is no work, and a send may have to wake it with a system \
               call. `spin` keeps one core busy so that no send ever does.",
    },
];

/// Where `key` is in the table, or an error that suggests the nearest key.
pub(super) fn position(key: &str) -> Result<usize, Error> {
    const SIMILAR_ENOUGH: f64 = 0.6;
    const COMPARED_CHARACTERS: usize = 64;
    SETTINGS.iter().position(|setting| setting.key == key).ok_or_else(|| {
        let typed = key.chars().take(COMPARED_CHARACTERS).collect::<String>().to_lowercase();
        let scored = SETTINGS.iter().map(|setting| {
            let begins_it = typed.len() > 2 && setting.key.starts_with(&typed);
            let score = strsim::normalized_damerau_levenshtein(&typed, setting.key);
            (if begins_it { score.max(SIMILAR_ENOUGH) } else { score }, setting.key)
        });
        invalid(match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((score, nearest)) if score >= SIMILAR_ENOUGH => {
                format!("unknown setting {}; did you mean {nearest}?", quoted(key))
            }
            _ => format!(
                "unknown setting {}; docs/settings.md lists those of this version",
                quoted(key)
            ),
        })
    })
}

/// The text of `docs/settings.md`.
pub fn reference_page() -> String {
    let mut page = String::from(
        "# Settings\n\n\
         <!-- Generated from core/src/config/table.rs; see CONTRIBUTING.md. -->\n\n\
         Give these to `Builder::set`, or to the command as `--command-property KEY=VALUE`. Names \
         and defaults are the\nJava client's, but for the last three, which are kuring's own. An \
         unknown key is an error.\n\n\
         | Key | Default | Meaning |\n|---|---|---|\n",
    );
    for Setting { key, default, help, .. } in SETTINGS {
        let default = match default {
            Value(value) => format!("`{value}`"),
            Described(text) => (*text).to_owned(),
        };
        let _ = writeln!(page, "| `{key}` | {default} | {help} |");
    }
    page
}
