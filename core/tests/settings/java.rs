//! Every key of the Java producer, outside `ssl.*` and `sasl.*`.

use kuring_core::config::Config;

use super::lists::{JAVA, listed};
use super::{accepted, assert_refused, warnings};

/// Each key outside `ssl.*` and `sasl.*`, with its default if it has one.
fn keys() -> impl Iterator<Item = (&'static str, Option<&'static str>)> {
    listed(JAVA).filter(|(key, _)| !key.starts_with("ssl.") && !key.starts_with("sasl."))
}

#[test]
fn javas_defaults_are_ours_but_for_four() {
    let ours = accepted("");
    let differing: Vec<_> = keys()
        .filter(|(key, default)| {
            // Given alone, this one also sets its maximum, as it does in Java.
            let max =
                if *key == "reconnect.backoff.ms" { "reconnect.backoff.max.ms=1000" } else { "" };
            default.is_some_and(|value| accepted(&format!("{key}={value};{max}")) != ours)
        })
        .map(|(key, _)| key)
        .collect();
    assert_eq!(differing, ["batch.size", "client.id", "receive.buffer.bytes", "send.buffer.bytes"]);
}

#[test]
fn only_these_keys_are_ignored() {
    let ignored: Vec<_> = keys()
        .filter(|(key, default)| {
            let settings = [("bootstrap.servers", "a:1"), (key, default.unwrap_or("a:1"))];
            Config::parse_with_warnings(&settings).is_ok_and(|(_, warnings)| !warnings.is_empty())
        })
        .map(|(key, _)| key)
        .filter(|key| !key.starts_with("metrics."))
        .collect();
    let expected = [
        "buffer.memory.allocation.strategy",
        "enable.metrics.push",
        "key.serializer",
        "metric.reporters",
        "security.providers",
        "value.serializer",
    ];
    assert_eq!(ignored, expected);
    assert!(warnings("metrics.num.samples=3")[0].contains("\"metrics.num.samples\" is ignored"));
}

#[test]
fn keys_from_the_files_of_services_and_frameworks_are_passed_over() {
    for (line, phrase) in [
        ("wrapper.for.nullables=true", "schema registry"),
        ("value.schema.id=1", "schema registry"),
        ("ssl.truststore.credentials=creds", "broker's"),
        ("spring.kafka.properties.security.protocol=SSL", "Kafka's own name"),
        ("oauth.client.id=app", "sasl.jaas.config"),
        (
            "interceptor.classes=com.hortonworks.smm.kafka.monitoring.interceptors.MonitoringProducerInterceptor",
            "changes no record",
        ),
    ] {
        assert!(warnings(line)[0].contains(phrase), "{line}");
    }
}

#[test]
fn what_would_change_the_records_is_refused() {
    assert_refused(
        "interceptor.classes=com.example.Audit",
        &["interceptor.classes", "remove the key", "Builder::interceptor"],
    );
    assert_refused(
        "partitioner.class=com.example.Mine",
        &["remove the key", "Builder::partitioner"],
    );
    let monitor = "io.confluent.monitoring.clients.interceptor.MonitoringProducerInterceptor";
    assert!(warnings(&format!("interceptor.classes={monitor}"))[0].contains("changes no record"));
    assert_refused(&format!("interceptor.classes={monitor},a.Audit"), &["remove the key"]);
}

#[test]
fn placing_by_rack_needs_a_rack_and_gives_way_to_a_partitioner_class() {
    assert_refused("partitioner.rack.aware=true;client.rack=", &["needs client.rack"]);
    let aware = "partitioner.rack.aware=true;client.rack=east";
    assert!(accepted(aware).rack_aware);
    let class = "partitioner.class=org.apache.kafka.clients.producer.UniformStickyPartitioner";
    assert!(!accepted(&format!("{aware};{class}")).rack_aware);
}

#[test]
fn values_that_java_refuses_are_refused() {
    for setting in [
        "client.dns.lookup=default",
        "compression.gzip.level=0",
        "compression.lz4.level=18",
        "compression.zstd.level=23",
        "max.block.ms=-1",
        "max.request.size=-1",
        "metadata.max.age.ms=-1",
        "metadata.max.idle.ms=4999",
        "metadata.recovery.rebootstrap.trigger.ms=-1",
        "metadata.recovery.strategy=retry",
        "partitioner.availability.timeout.ms=-1",
        "receive.buffer.bytes=-2",
        "reconnect.backoff.ms=-1",
        "request.timeout.ms=2147483648",
        "retry.backoff.ms=-1",
        "send.buffer.bytes=-2",
    ] {
        assert_refused(setting, &[setting.split_once('=').unwrap().0, "expected"]);
    }
}

#[test]
fn the_cluster_is_checked_unless_that_is_turned_off() {
    assert!(accepted("").checks_cluster);
    assert!(!accepted("metadata.cluster.check.enable=false").checks_cluster);
}

#[test]
fn no_key_of_javas_makes_settings_count_as_librdkafkas() {
    let producers = keys().filter_map(|(key, default)| Some(format!("{key}={}", default?)));
    let others = [
        "allow.auto.create.topics=true",
        "auto.offset.reset=earliest",
        "fetch.max.wait.ms=1",
        "group.id=a",
        "group.protocol=consumer",
        "session.timeout.ms=45000",
        "security.protocol=SSL;ssl.key.password=a;ssl.cipher.suites=a",
        "security.protocol=SASL_SSL;sasl.mechanism=OAUTHBEARER;sasl.oauthbearer.scope=a",
    ];
    for setting in producers.chain(others.map(String::from)) {
        let config = accepted(&format!("retries=3;{setting}"));
        assert!(!config.key_placement_is_ambiguous, "{setting}");
        assert!(!config.idempotence_is_optional, "{setting}");
        assert!(!config.retries_count_as_librdkafka, "{setting}");
    }
}

#[test]
fn a_tiny_buffer_is_raised_if_java_could_send_with_it() {
    for tiny in ["buffer.memory=1024;batch.size=100", "queue.buffering.max.kbytes=1"] {
        assert_eq!(accepted(tiny).buffer_memory, 16_384);
        assert!(warnings(tiny)[0].contains("raised"));
    }
    assert_refused("buffer.memory=32;batch.size=100", &["no room for a batch"]);
}
