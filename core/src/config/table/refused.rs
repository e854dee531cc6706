//! Keys that are refused, since ignoring them would change what is written or weaken security.
//!
//! Their values may be secrets, and are never shown.

use super::Refused;

pub(in crate::config) const REFUSED: &[Refused] = &[
    Refused {
        keys: &["enable.ssl.certificate.verification"],
        unless: Some("true"),
        why: "certificates are always checked; give the brokers' authority in `ssl.ca.location`, \
              and if their names are wrong, `ssl.endpoint.identification.algorithm=none`",
    },
    Refused {
        keys: &["sasl.kerberos.*"],
        unless: None,
        why: "kuring has no Kerberos (GSSAPI); use another `sasl.mechanism`",
    },
    Refused {
        keys: &["enable.sasl.oauthbearer.unsecure.jwt"],
        unless: Some("false"),
        why: "kuring makes no unsigned tokens; use `Builder::token_provider`",
    },
    Refused {
        keys: &["ssl.*", "sasl.*", "https.*", "ssl_*", "oauthbearer_token_refresh_cb"],
        unless: None,
        why: "of such keys, kuring can honour only those that docs/settings.md lists under TLS and \
              SASL; remove it",
    },
    Refused {
        keys: &["transaction.two.phase.commit.enable"],
        unless: Some("false"),
        why: "kuring takes no part in two-phase commits; remove the key",
    },
    Refused {
        keys: &["interceptor.classes", "plugin.library.paths"],
        unless: Some(""),
        why: "kuring loads no plug-ins; use `Builder::interceptor`",
    },
    Refused {
        keys: &["queuing.strategy"],
        unless: Some("fifo"),
        why: "records are always sent in the order that they were accepted; remove the key",
    },
    Refused {
        keys: &["topic.blacklist"],
        unless: Some(""),
        why: "kuring would write to those topics; filter them in your code or with the broker's \
              ACLs",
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
            "offset_commit_cb",
            "opaque",
            "open_cb",
            "partitioner_cb",
            "rebalance_cb",
            "resolve_cb",
            "socket_cb",
            "stats_cb",
            "throttle_cb",
        ],
        unless: None,
        why: "it stands for a pointer in librdkafka's C interface; use `Builder::listener` for \
              outcomes, `Builder::partitioner` for placement and `tracing` for logs",
    },
];
