//! Other people's producers write to the embedded cluster. It needs kcat and Kafka's jars.

mod support;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use kuring_testkit::{Cluster, Codec, Fault, KafkaVersion, SaslConfig, SaslMechanism};
use support::SCRIPT;

const LINES: usize = 2000;

/// Pipes numbered `key:value` lines through a producer, against every release, each in another
/// codec and with an answer lost on the way. Checks that each is written once and in order.
fn check(producer: impl Fn(&str, &str) -> Command) {
    let versions = [KafkaVersion::V2_1, KafkaVersion::V2_8, KafkaVersion::V3_9, KafkaVersion::V4];
    for (version, codec) in
        versions.into_iter().zip([Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd])
    {
        let builder = Cluster::builder().brokers(3).default_partitions(6).version(version);
        let cluster = builder.start().unwrap();
        cluster.inject(Fault::write_then_disconnect()).unwrap();

        let mut command = producer(&cluster.bootstrap(), &format!("{codec:?}").to_lowercase());
        let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn())
            .unwrap_or_else(|cause| panic!("cannot run {command:?}; is it installed? {cause}"));
        let lines: String = (0..LINES).map(|line| format!("key-{line}:{line}\n")).collect();
        child.stdin.take().unwrap().write_all(lines.as_bytes()).unwrap();
        assert!(child.wait().unwrap().success(), "{version:?}: {:?}", cluster.stats());

        let (mut all, mut compressed) = (Vec::new(), false);
        for partition in 0..6 {
            let records = cluster.records("lines", partition).unwrap();
            let lines: Vec<usize> =
                support::values(&records).iter().map(|value| value.parse().unwrap()).collect();
            assert!(!lines.is_empty() && lines.is_sorted(), "{version:?}");
            assert_eq!(records[0].key(), Some(format!("key-{}", lines[0]).as_bytes()));
            all.extend(lines);
            compressed |=
                cluster.batches("lines", partition).unwrap().iter().any(|b| b.codec() == codec);
        }
        assert!(compressed, "no batch came as {codec:?}");
        all.sort_unstable();
        assert!(all.into_iter().eq(0..LINES), "{version:?}");
        let stats = cluster.stats();
        assert!(stats.duplicates() > 0 && stats.bad_requests() == 0, "{version:?}: {stats:?}");
    }
}

#[test]
fn kcat_writes_each_line_once() {
    check(|bootstrap, codec| {
        let mut kcat = Command::new("kcat");
        kcat.args(["-P", "-E", "-b", bootstrap, "-t", "lines", "-K", ":", "-z", codec]);
        kcat.args(["-X", "enable.idempotence=true", "-X", "message.timeout.ms=30000"]);
        kcat
    });
}

#[test]
fn the_java_console_producer_writes_each_line_once() {
    check(|bootstrap, codec| {
        let mut java = Command::new(SCRIPT);
        // Before Kafka 4 the tool has another name.
        java.env_remove("KAFKA_VERSION");
        java.args(["tool", "org.apache.kafka.tools.ConsoleProducer", "--topic", "lines"]);
        java.args(["--bootstrap-server", bootstrap, "--request-required-acks", "all"]);
        java.args(["--property", "parse.key=true", "--property", "key.separator=:"]);
        java.args(["--compression-codec", codec]);
        java
    });
}

/// A JWT that expires in 2100. Java reads a token's claims, although the brokers do not.
const TOKEN: &str = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhcHAiLCJleHAiOjQxMDI0NDQ4MDB9.c2ln";

/// Writes one line to a cluster that demands TLS, a client certificate and a login. `producer` is
/// also given a folder for its files.
fn check_login(mechanism: SaslMechanism, producer: impl Fn(&Cluster, &Path) -> Command) {
    let sasl = SaslConfig::new(mechanism).user("app", "se\"cr\\et").token(TOKEN);
    let cluster =
        Cluster::builder().tls(true).client_certificates(true).sasl(sasl).start().unwrap();
    cluster.create_topic("lines", 1).unwrap();
    let port = support::address(&cluster.bootstrap(), 1).port();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("login-{port}"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("input"), "line\n").unwrap();

    let input = fs::File::open(folder.join("input")).unwrap();
    let status = producer(&cluster, &folder).stdin(input).stdout(Stdio::null()).status().unwrap();
    fs::remove_dir_all(folder).unwrap();
    let stats = cluster.stats();
    assert!(status.success() && stats.last_refusal().is_none(), "{mechanism}: {stats:?}");
    assert_eq!(support::values(&cluster.records("lines", 0).unwrap()), ["line"], "{mechanism}");
}

/// Before 2.6.1, librdkafka sends a SCRAM nonce that Kafka 4 refuses, so this tries only PLAIN.
#[test]
fn kcat_logs_in_over_tls() {
    check_login(SaslMechanism::Plain, |cluster, _| {
        let mut kcat = Command::new("kcat");
        kcat.args(["-P", "-b", &cluster.bootstrap(), "-t", "lines"]);
        for (key, value) in [
            ("security.protocol", "SASL_SSL"),
            ("ssl.ca.pem", cluster.ca_certificate().unwrap()),
            ("ssl.certificate.pem", cluster.client_certificate().unwrap()),
            ("ssl.key.pem", cluster.client_key().unwrap()),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.username", "app"),
            ("sasl.password", "se\"cr\\et"),
            ("message.timeout.ms", "30000"),
        ] {
            kcat.args(["-X", &format!("{key}={value}")]);
        }
        kcat
    });
}

#[test]
fn java_logs_in_with_each_mechanism_and_the_clusters_settings() {
    use SaslMechanism::*;
    for mechanism in [Plain, ScramSha256, ScramSha512, OAuthBearer] {
        check_login(mechanism, |cluster, folder| {
            let mut settings = cluster.client_settings();
            let url = format!("file://{}", folder.join("token").display());
            if mechanism == OAuthBearer {
                fs::write(folder.join("token"), TOKEN).unwrap();
                let handler =
                    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler";
                settings.push(("sasl.login.callback.handler.class", handler.to_owned()));
                settings.push(("sasl.oauthbearer.token.endpoint.url", url.clone()));
            }
            let escape = |value: &str| value.replace('\\', "\\\\").replace('\n', "\\n");
            let lines = settings.iter().map(|(key, value)| format!("{key}={}\n", escape(value)));
            fs::write(folder.join("settings"), lines.collect::<String>()).unwrap();

            let mut java = Command::new(SCRIPT);
            let allowed = format!("-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={url}");
            java.env_remove("KAFKA_VERSION").env("JAVA_TOOL_OPTIONS", allowed);
            java.args(["tool", "org.apache.kafka.tools.ConsoleProducer", "--topic", "lines"]);
            java.args(["--bootstrap-server", &cluster.bootstrap()]);
            java.arg("--command-config").arg(folder.join("settings"));
            java
        });
    }
}
