//! The full lists of keys in `golden/`: Java's producer's, librdkafka's, and the other tools'.

use kuring_core::config::Config;

use super::{accepted, assert_refused, parse, warnings};

pub(super) const JAVA: &str = include_str!("../../../golden/java-settings.txt");
const LIBRDKAFKA: &str = include_str!("../../../golden/librdkafka-settings.txt");
const OTHERS: &str = include_str!("../../../golden/other-settings.txt");

/// Each key, with its default if it has one.
pub(super) fn listed(list: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    list.lines().map(|line| line.split_once('=').map_or((line, None), |(k, v)| (k, Some(v))))
}

/// Each key with its default, or else empty.
fn defaults(list: &str) -> impl Iterator<Item = (&str, &str)> {
    listed(list).map(|(key, default)| (key, default.unwrap_or("")))
}

#[test]
fn every_key_starts_at_its_default() {
    let refusal = |(key, value)| {
        let others = [("bootstrap.servers", "a:1"), ("metadata.broker.list", "a:1")];
        let error = Config::check(key, value).err();
        error.or(Config::parse_with_warnings(&[&[(key, value)], &others[..]].concat()).err())
    };
    let refused = defaults(JAVA).chain(defaults(LIBRDKAFKA)).filter_map(refusal);
    assert_eq!(refused.map(|error| error.to_string()).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn all_of_a_clients_defaults_start_together_under_each_protocol() {
    let login = [("sasl.username", "a"), ("sasl.password", "b")];
    for (list, mechanism_keys) in
        [(JAVA, &["sasl.mechanism"][..]), (LIBRDKAFKA, &["sasl.mechanism", "sasl.mechanisms"])]
    {
        for (protocol, mechanism) in [
            ("PLAINTEXT", "GSSAPI"),
            ("SSL", "GSSAPI"),
            ("SASL_PLAINTEXT", "PLAIN"),
            ("SASL_SSL", "SCRAM-SHA-512"),
            ("SASL_SSL", "OAUTHBEARER"),
        ] {
            let mut settings: Vec<_> = defaults(list).collect();
            settings.extend([("security.protocol", protocol), ("bootstrap.servers", "a:1")]);
            settings.extend(mechanism_keys.iter().map(|key| (*key, mechanism)).chain(login));
            let result = Config::parse_with_warnings(&settings);
            let (config, _) = result.unwrap_or_else(|error| panic!("{protocol}: {error}"));
            assert_eq!((config.acks, config.idempotent), (-1, list == JAVA));
            assert_eq!(config.security.uses_tls, protocol.ends_with("SSL"));
        }
    }
}

#[test]
fn no_value_of_a_key_that_the_protocol_leaves_unused_stops_a_start() {
    let keys = listed(JAVA).chain(listed(LIBRDKAFKA)).map(|(key, _)| key);
    for key in keys.filter(|key| !key.ends_with("_cb")) {
        let protocols: &[&str] = match key.trim_start_matches("enable.").split('.').next() {
            Some("ssl") => &["", "security.protocol=PLAINTEXT"],
            Some("sasl" | "https") => &["", "security.protocol=SSL"],
            _ => &[],
        };
        for protocol in protocols {
            let (config, said) =
                parse(&format!("partitioner=random;{key}=hunter2;{protocol}")).unwrap();
            assert_eq!(config, accepted(&format!("partitioner=random;{protocol}")), "{key}");
            assert!(matches!(&said[..], [only] if only.contains(key) && !only.contains("hunter2")));
        }
    }
}

#[test]
fn the_other_tools_keys_change_nothing_and_each_is_named_in_a_warning() {
    let unlisted = [
        "schema.registry.url",
        "schema.registry.ssl.truststore.location",
        "basic.auth.credentials.source",
        "basic.auth.user.info",
        "bearer.auth.token",
        "auto.register.schemas",
        "value.subject.name.strategy",
        "value.converter.schemas.enable",
        "producer.acks",
        "producer.override.security.protocol",
        "consumer.sasl.jaas.config",
        "admin.bootstrap.servers",
        "listener.name.internal.ssl.keystore.location",
        "zookeeper.connect",
        "super.users",
        "block.on.buffer.full",
    ];
    // The last is a consumer's, and kuring has adopted it.
    let shared = [
        "message.max.bytes",
        "socket.receive.buffer.bytes",
        "socket.send.buffer.bytes",
        "allow.auto.create.topics",
    ];
    let plain = accepted("");
    for key in OTHERS.lines().filter(|key| !shared.contains(key)).chain(unlisted) {
        let (config, said) = parse(&format!("{key}=hunter2${{env:UNSET}}")).unwrap();
        assert_eq!(config, plain, "{key}");
        let is_named = |said: &str| said.contains(&format!("{key:?} is ignored"));
        assert!(
            matches!(&said[..], [only] if is_named(only) && !only.contains("hunter2")),
            "{said:?}"
        );
    }
    assert!(warnings("producer.acks=0")[0].contains("drop the prefix"));
    assert!(warnings("producer.id.expiration.ms=1")[0].contains("a broker's"));
}

#[test]
fn in_a_brokers_file_the_names_that_librdkafka_shares_are_the_brokers() {
    let shared = "socket.send.buffer.bytes=102400;message.max.bytes=2000";
    assert_eq!(accepted(&format!("node.id=1;{shared}")), accepted(""));
    assert_eq!(warnings(&format!("node.id=1;{shared}")).len(), 3);
    for others in ["", "node.id=1;queue.buffering.max.ms=1"] {
        let config = accepted(&format!("{shared};{others}"));
        assert_eq!((config.request_size_max, config.key_placement_is_ambiguous), (2000, true));
    }
}

#[test]
fn a_misspelt_key_is_an_error_even_under_a_pattern() {
    for (typed, meant) in [
        ("schema.registry.ulr", "schema.registry.url"),
        ("shema.registry.url", "schema.registry.url"),
        ("basic.auth.userinfo", "basic.auth.user.info"),
        ("group.ld", "group.id"),
        ("producer.lingr.ms", "producer.linger.ms"),
        ("ssl.truststore.locaton", "ssl.truststore.location"),
        ("sasl.mechanim", "sasl.mechanism"),
        ("config.provider", "config.providers"),
    ] {
        assert_refused(&format!("{typed}=a"), &[&format!("did you mean {meant}?")]);
    }
}

#[test]
fn no_pattern_hides_a_producers_key_that_has_lost_a_letter() {
    let all: Vec<_> = [JAVA, LIBRDKAFKA, OTHERS].into_iter().flat_map(listed).collect();
    let takes_effect = |key: &&str| kuring_core::config::shown_value(key, "") != "(ignored)";
    for key in listed(JAVA).map(|(key, _)| key).filter(takes_effect) {
        let typed = &key[..key.len() - 1];
        assert!(
            all.iter().any(|(known, _)| *known == typed) || Config::check(typed, "1").is_err(),
            "{typed}"
        );
    }
}
