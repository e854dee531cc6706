//! Keys that are refused, since ignoring them would change what is written or weaken security.
//!
//! Their values may be secrets, and are never shown.

use super::{Refused, Tolerated};

pub(in crate::config) const REFUSED: &[Refused] = &[
    Refused {
        keys: &["transaction.two.phase.commit.enable"],
        unless: Some("false"),
        why: "kuring takes no part in two-phase commits; remove the key",
    },
    Refused {
        keys: &["interceptor.classes", "plugin.library.paths"],
        unless: Some(""),
        why: "kuring loads no plug-ins, and these may change records; remove the key if they need not \
              run, or in Rust use `Builder::interceptor`",
    },
    Refused {
        keys: &["queuing.strategy"],
        unless: Some("fifo"),
        why: "records are always sent in the order that they were accepted; remove the key",
    },
    Refused {
        keys: &["topic.blacklist"],
        unless: Some(""),
        why: "kuring would write to those topics; remove the key, and keep records from them yourself \
              or with the broker's ACLs",
    },
    Refused {
        keys: &["test.mock.num.brokers"],
        unless: Some("0"),
        why: "kuring would write to the real cluster; remove the key, and for a mock use the \
              command's `--embedded` or the crate `kuring-testkit`",
    },
    Refused {
        keys: &[
            "background_event_cb",
            "closesocket_cb",
            "connect_cb",
            "consume_cb",
            "default_topic_conf",
            "dr_cb",
            "dr_msg_cb",
            "error_cb",
            "interceptors",
            "log_cb",
            "msg_order_cmp",
            "oauthbearer_token_refresh_cb",
            "offset_commit_cb",
            "opaque",
            "open_cb",
            "partitioner_cb",
            "rebalance_cb",
            "resolve_cb",
            "socket_cb",
            "ssl.certificate.verify_cb",
            "ssl_ca",
            "ssl_certificate",
            "ssl_engine_callback_data",
            "ssl_key",
            "stats_cb",
            "throttle_cb",
        ],
        unless: Some(""),
        why: "it stands for a pointer in librdkafka's C interface, which no text can give; remove the \
              key. In Rust, `Builder::listener` takes outcomes, `Builder::partitioner` places records \
              and `Builder::rewrite_addresses` redirects connections",
    },
    Refused {
        keys: &["ssl.*"],
        unless: None,
        why: "of such keys, kuring can honour only those that docs/settings.md lists under TLS; \
              remove it",
    },
];

const MONITORING: &str = "this monitoring interceptor changes no record, and is not run";

pub(in crate::config) const TOLERATED: &[Tolerated] = &[
    Tolerated {
        key: "interceptor.classes",
        values: &[
            "com.hortonworks.smm.kafka.monitoring.interceptors.MonitoringProducerInterceptor",
            "io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor",
        ],
        why: MONITORING,
    },
    Tolerated {
        key: "plugin.library.paths",
        values: &["monitoring-interceptor", "monitoring-interceptor.so"],
        why: MONITORING,
    },
];
