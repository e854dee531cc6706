//! `kuring perf`, `metadata` and `mock` beside Kafka's own tools and kcat, on the cluster that
//! `scripts/kafka.sh up N` started.

mod serving;
mod support;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::SystemTime;

use kuring_testkit::internal::RealKafka;
use regex_lite::Regex;
use serde_json::{Value, json};
use serving::Mock;
use support::{file, kuring, run};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/kafka.sh");

/// The command follows the tool of the script's default release, whichever one the brokers run.
fn java_perf() -> Command {
    let mut command = Command::new(SCRIPT);
    command
        .env_remove("KAFKA_VERSION")
        .args(["tool", "org.apache.kafka.tools.ProducerPerformance"]);
    command
}

fn new_topic(kafka: &RealKafka, partitions: i32) -> String {
    let name = format!("cli-tools-{}", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos());
    kafka.create_topic(&name, partitions).unwrap();
    name
}

struct Trial {
    /// With `TOPIC` for the topic's name.
    stdout: String,
    /// The partition, key and value of each committed record, in the log's order.
    records: Vec<(i32, Option<String>, String)>,
}

/// Runs `kuring perf`, and then the Java tool, with the same flags.
fn trials(flags: &str) -> [Trial; 2] {
    let kafka = RealKafka::attach(SCRIPT).unwrap();
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    [kuring("perf"), java_perf()].map(|mut tool| {
        let topic = new_topic(&kafka, 3);
        let flags = flags.replace("BROKERS", &kafka.bootstrap()).replace("TOPIC", &topic);
        tool.args(["--topic", &topic]).args(flags.split_whitespace());
        let stdout = run(&mut tool, "").expect(0, &[]).stdout.replace(&topic, "TOPIC");
        let mut records = Vec::new();
        // The marker of the last commit may still be on its way.
        support::wait_for("every record", || {
            records = kafka.records_by_kcat(&topic).unwrap();
            stdout.lines().any(|line| {
                line.starts_with(&format!("{} records sent", records.len()))
                    && line.ends_with("99.9th.")
            })
        });
        let records = records
            .iter()
            .map(|it| (it.partition(), it.key().map(text), text(it.value().unwrap())));
        Trial { stdout, records: records.collect() }
    })
}

#[test]
fn perf_commits_the_java_tools_records_from_the_old_spellings() {
    let config = file("acks=all\nlinger.ms=1\n");
    let [ours, theirs] = trials(&format!(
        "--producer.config {} --producer-props bootstrap.servers=BROKERS compression.type=lz4 \
         --num-records 500 --throughput 1000 --payload-monotonic --key-distribution range \
         --record-key-range 17 --transactional-id TOPIC --transaction-duration-ms 100",
        config.path().display()
    ));
    assert_eq!(ours.records.len(), 500);
    assert_eq!(ours.records, theirs.records);
}

#[test]
fn perf_splits_a_payload_file_as_the_java_tool_does() {
    for (content, delimiter) in [
        ("\n\na b\n\nżółć\n\n", ""),
        (";a\n1;;b\t2|", r"--payload-delimiter ;|\t|\|"),
        ("{a}\n{b\nc}\n{d}", r"--payload-delimiter (?<=\})\n"),
    ] {
        let payloads = file(content);
        let [ours, theirs] = trials(&format!(
            "--bootstrap-server BROKERS --num-records 500 --throughput -1 --key-distribution random \
             --record-key-range 5 --random-seed 3 --payload-file {} {delimiter}",
            payloads.path().display()
        ))
        .map(|Trial { stdout, records }| {
            (stdout.lines().take(2).collect::<Vec<_>>().join("\n"), BTreeSet::from_iter(records))
        });
        assert!(ours.1.len() >= 15, "{ours:?}");
        assert_eq!(ours, theirs);
    }
}

#[test]
fn perf_prints_metrics_under_the_java_tools_names() {
    let flags = "--bootstrap-server BROKERS --num-records 300 --throughput -1 --record-size 10 \
                 --key-distribution range --record-key-range 30 --print-metrics";
    let (head, row) = (
        Regex::new(r"99\.9th\.\n\nMetric Name +Value\n").unwrap(),
        Regex::new(r"(?m)^(\S+:\{.*\}) +: (\d+\.\d{3}|NaN)$").unwrap(),
    );
    let [ours, theirs] = trials(flags).map(|trial| {
        let table = &trial.stdout[head.find(&trial.stdout).unwrap().end()..];
        let rows = row.captures_iter(table).map(|row| (row[1].to_owned(), row[2].to_owned()));
        (table.lines().count(), rows.collect::<std::collections::BTreeMap<_, _>>())
    });
    assert!(ours.0 == ours.1.len() && ours.0 > 40, "{ours:#?}");
    for (name, value) in &ours.1 {
        let in_java = theirs.1.get(name).unwrap_or_else(|| panic!("Java has no {name}"));
        if ["record-error-total", "buffer-total", "compression"].iter().any(|it| name.contains(it))
        {
            assert_eq!(value, in_java, "{name}");
        }
    }
}

#[test]
fn metadata_shows_what_kcat_does() {
    let kafka = RealKafka::attach(SCRIPT).unwrap();
    let (topic, bootstrap) = (new_topic(&kafka, 5), kafka.bootstrap());
    let ask =
        |command: &mut Command| run(command, "").expect(0, &[]).stdout.parse::<Value>().unwrap();
    let kcat =
        ask(Command::new("kcat").args(["-L", "-J", "-m", "60", "-b", &bootstrap, "-t", &topic]));
    let list = |value: &Value| value.as_array().unwrap().clone();
    let ids = |brokers: &Value| Value::from_iter(list(brokers).iter().map(|it| it["id"].clone()));
    let partitions = Value::from_iter(list(&kcat["topics"][0]["partitions"]).iter().map(|it| {
        json!({
            "partition": it["partition"], "leader": it["leader"], "replicas": ids(&it["replicas"]),
            "in_sync_replicas": ids(&it["isrs"]), "offline_replicas": [],
        })
    }));

    let arguments = format!("metadata --json --timeout-ms 60000 --bootstrap-server {bootstrap}");
    for flags in [&[][..], &["--topic", &topic]] {
        let ours = ask(kuring(&arguments).args(flags));
        let found = list(&ours["topics"]).into_iter().find(|it| it["name"] == *topic).unwrap();
        assert_eq!(found["partitions"], partitions);
        assert_eq!(ours["cluster_id"], kafka.cluster_id().unwrap());
        let brokers = list(&ours["brokers"]);
        let address = |it: &Value| format!("{}:{}", it["host"].as_str().unwrap(), it["port"]);
        assert_eq!(brokers.iter().map(address).collect::<Vec<_>>().join(","), bootstrap);
        assert!(brokers.iter().any(|it| it["id"] == ours["controller"]), "{ours}");
    }

    let absent = format!("{topic}-absent");
    run(kuring(&arguments).args(["--topic", &absent]), "").expect(1, &["does not exist"]);
    // This would fail if asking had created it.
    kafka.create_topic(&absent, 1).unwrap();
}

#[test]
fn kcat_and_the_java_client_produce_to_the_mock() {
    for flags in ["--brokers 3 --topic events:6", "--count-only"] {
        let mock = Mock::start(flags);
        let mut kcat = Command::new("kcat");
        kcat.args(["-P", "-m", "60", "-z", "lz4", "-t", "events", "-b", &mock.bootstrap]);
        run(&mut kcat, "line\n".repeat(1000)).expect(0, &[]);
        let load = "--topic events --num-records 500 --throughput -1 --record-size 10 \
                    --transaction-duration-ms 50000 --bootstrap-server";
        run(java_perf().args(load.split_whitespace()).arg(&mock.bootstrap), "").expect(0, &[]);
        let counts = mock.stop("TERM").0;
        assert!(counts.starts_with("records=1500 "), "{counts}");
        assert!(
            counts.ends_with(" commits=1 aborts=0 refused_batches=0 refused_requests=0\n"),
            "{counts}"
        );
    }
}
