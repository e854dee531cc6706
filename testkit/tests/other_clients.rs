//! Other people's producers write to the embedded cluster. It needs kcat and Kafka's jars.

mod support;

use std::io::Write;
use std::process::{Command, Stdio};

use kuring_testkit::{Cluster, Codec, Fault, KafkaVersion};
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
