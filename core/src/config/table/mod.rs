//! Every key, defined once: its default, its parser and its entry on the reference page.

mod aliases;
mod batching;
mod compression;
mod connections;
mod delivery;
mod ecosystem;
mod ignored;
mod kerberos;
mod metadata;
mod oauth;
mod partitioning;
mod providers;
mod refused;
mod sasl;
mod sender;
mod tls;
mod transactions;

pub(super) use aliases::{
    ALIASES, LATER_NAME_WINS, ONLY_IN_JAVA, OTHERS_OF_LIBRDKAFKA, TOPIC_LEVEL,
};
pub(super) use ecosystem::{ALSO_OF_BROKER, PRODUCER_PREFIXES, SIGNS_OF_BROKER};
pub(super) use ignored::{IGNORED, IGNORED_OF_LIBRDKAFKA};
pub(super) use refused::{REFUSED, TOLERATED};

use super::Config;

/// The settings under their headings. They are applied in this order, so one may refine what an
/// earlier one set.
pub(super) const SUBJECTS: &[(&str, &[Setting])] = &[
    ("Connections", connections::SETTINGS),
    ("TLS", tls::SETTINGS),
    ("SASL", sasl::SETTINGS),
    ("OAuth", oauth::SETTINGS),
    ("Kerberos", kerberos::SETTINGS),
    ("Delivery", delivery::SETTINGS),
    ("Transactions", transactions::SETTINGS),
    ("Batches and memory", batching::SETTINGS),
    ("Compression", compression::SETTINGS),
    ("Partitioning", partitioning::SETTINGS),
    ("Metadata", metadata::SETTINGS),
    ("Config providers", providers::SETTINGS),
    ("Threads and I/O (not in Java)", sender::SETTINGS),
];

/// The settings whose values no message may show, under any of their names.
pub(super) const SECRETS: Patterns = &[
    "ssl.truststore.password",
    "ssl.truststore.certificates",
    "ssl.ca.pem",
    "ssl.keystore.password",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.key.password",
    "sasl.jaas.config",
    "sasl.username",
    "sasl.password",
    "sasl.kerberos.kinit.cmd",
    "sasl.oauthbearer.assertion.private.key.passphrase",
    "sasl.oauthbearer.assertion.private.key.pem",
    "sasl.oauthbearer.client.credentials.*",
    "sasl.oauthbearer.config",
    "sasl.oauthbearer.extensions",
    "sasl.oauthbearer.token.endpoint.url",
];

/// Parses a value into its field, or says what was expected.
pub(super) type Apply = fn(&mut Config, &str) -> Result<(), String>;

pub(super) struct Setting {
    pub(super) key: &'static str,
    pub(super) default: DefaultValue,
    pub(super) apply: Apply,
    pub(super) help: &'static str,
}

#[derive(Clone, Copy)]
pub(super) enum DefaultValue {
    /// Applied as if the user had given it.
    Value(&'static str),
    /// No value is applied; this is what the reference page says instead.
    Described(&'static str),
}

pub(super) struct Alias {
    pub(super) key: &'static str,
    /// The key of the setting that it stands for.
    pub(super) of: &'static str,
    /// `None` if values mean what they mean to that setting.
    pub(super) apply: Option<Apply>,
    pub(super) help: &'static str,
}

pub(super) struct Ignored {
    pub(super) keys: Patterns,
    pub(super) why: &'static str,
}

pub(super) struct Refused {
    pub(super) keys: Patterns,
    /// The one value that asks for nothing, and so is accepted.
    pub(super) unless: Option<&'static str>,
    pub(super) why: &'static str,
}

/// Values of a refused key with which it is only ignored.
pub(super) struct Tolerated {
    pub(super) key: &'static str,
    pub(super) values: Patterns,
    pub(super) why: &'static str,
}

/// Keys, of which one that ends in `*` stands for all that begin like it.
pub(super) type Patterns = &'static [&'static str];

pub(super) fn covers(patterns: Patterns, key: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => key.starts_with(prefix),
        None => *pattern == key,
    })
}

pub(super) fn settings() -> impl Iterator<Item = &'static Setting> {
    SUBJECTS.iter().flat_map(|(_, settings)| *settings)
}

pub(super) fn ignored() -> impl Iterator<Item = &'static Ignored> {
    IGNORED.iter().chain(IGNORED_OF_LIBRDKAFKA).chain(ecosystem::IGNORED)
}

/// The keys that take effect.
pub(super) fn effective_keys() -> impl Iterator<Item = &'static str> {
    settings().map(|setting| setting.key).chain(ALIASES.iter().map(|alias| alias.key))
}
