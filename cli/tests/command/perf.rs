//! What `kuring perf` sends and prints.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use crate::serving::send_signal;
use crate::support::{
    Ended, Running, TOPIC, aimed_at, cluster, file, kuring, run, values, wait_for,
};
use kuring_testkit::{Cluster, Fault};
use regex_lite::Regex;
use serde_json::Value;

const PROGRESS: &str = r"(?m)^(\d+) records sent, \d+\.\d records/sec \(\d+\.\d\d MB/sec\), \d+\.\d ms avg latency, \d+\.\d ms max latency\.$";
const SUMMARY: &str = r"(?m)^(\d+)(?: steady state)? records sent, (\d+\.\d{6}) records/sec \(\d+\.\d\d MB/sec\), \d+\.\d\d ms avg latency, \d+\.\d\d ms max latency, (\d+) ms 50th, \d+ ms 95th, \d+ ms 99th, \d+ ms 99\.9th\.$";
const COUNT: usize = 1;
const RATE: usize = 2;
const MEDIAN: usize = 3;

/// One figure from each line of the given form.
fn figures(stdout: &str, form: &str, figure: usize) -> Vec<f64> {
    let form = Regex::new(form).unwrap();
    form.captures_iter(stdout).map(|line| line[figure].parse().unwrap()).collect()
}

/// Runs `perf` on a cluster of its own.
fn perf(flags: &str) -> (Cluster, Ended) {
    let cluster = cluster();
    let ended = run(&mut aimed_at(&cluster, &format!("perf {flags}")), "");
    (cluster, ended)
}

fn texts(cluster: &Cluster) -> Vec<String> {
    values(cluster).into_iter().map(|value| String::from_utf8(value).unwrap()).collect()
}

fn keys(flags: &str) -> Vec<u64> {
    let records = perf(flags).0.records(TOPIC, 0).unwrap();
    records.iter().map(|it| str::from_utf8(it.key().unwrap()).unwrap().parse().unwrap()).collect()
}

#[test]
fn values_are_capital_letters_and_differ() {
    let cluster = cluster();
    let arguments = "perf --num-records 5000 --record-size 64 --throughput -1 \
                     --command-property acks=1 linger.ms=1";
    let ended = run(&mut aimed_at(&cluster, arguments), "").expect(0, &[]);
    assert_eq!(figures(&ended.stdout, SUMMARY, COUNT), [5000.0]);
    assert_eq!(cluster.stats().last_acks(), Some(1));

    let values: HashSet<_> = values(&cluster).into_iter().collect();
    assert_eq!(values.len(), 5000);
    assert!(
        values.iter().all(|value| value.len() == 64 && value.iter().all(u8::is_ascii_uppercase))
    );
}

#[test]
fn throughput_is_a_limit_and_progress_is_printed_on_the_way() {
    let arguments = "perf --embedded --num-records 101 --throughput 200.5 --reporting-interval 100";
    let stdout = run(&mut kuring(arguments), "").expect(0, &[]).stdout;
    assert!(figures(&stdout, SUMMARY, RATE)[0] < 210.0, "{stdout}");
    let windows = figures(&stdout, PROGRESS, COUNT);
    assert!((1.0..=101.0).contains(&windows.iter().sum()), "{stdout}");
    assert_eq!(stdout.lines().count(), windows.len() + 1, "{stdout}");
}

#[test]
fn latency_lasts_until_the_answer() {
    let cluster = cluster();
    cluster.inject(Fault::delay(Duration::from_millis(300)).times(usize::MAX)).unwrap();
    let stdout = run(&mut aimed_at(&cluster, "perf --num-records 10"), "").expect(0, &[]).stdout;
    assert!(figures(&stdout, SUMMARY, MEDIAN)[0] >= 295.0, "{stdout}");
}

#[test]
fn a_warm_up_adds_a_second_summary() {
    let arguments = "perf --embedded --num-records 1000 --warmup-records 300 --record-size 0";
    let stdout = run(&mut kuring(arguments), "").expect(0, &[]).stdout;
    assert_eq!(figures(&stdout, SUMMARY, COUNT), [1000.0, 700.0]);
    assert!(stdout.starts_with("Warmup first 300 records. "), "{stdout}");
    assert!(
        stdout.contains("\nIn steady state.\n") && stdout.contains("\n700 steady state records")
    );
}

#[test]
fn failed_records_are_not_counted() {
    const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
    let cluster = cluster();
    cluster.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED)).unwrap();
    let arguments = "perf --num-records 10 --command-property batch.size=0";
    let ended = run(&mut aimed_at(&cluster, arguments), "")
        .expect(1, &["TOPIC_AUTHORIZATION_FAILED", "9 records written, 1 not written, 0 unknown"]);
    assert_eq!(figures(&ended.stdout, SUMMARY, COUNT), [9.0]);
    assert_eq!(cluster.stats().records(), 9);
}

#[test]
fn a_size_that_cannot_be_sent_stops_the_run() {
    let ended = run(&mut kuring("perf --embedded --num-records 50 --record-size 2000000"), "")
        .expect(1, &["stopped at record 1 of 50", "max.request.size", "50 not written"]);
    assert_eq!(ended.stdout, "");
}

#[test]
fn the_embedded_run_is_as_long_as_its_throughput_allows() {
    run(&mut kuring("perf --embedded --throughput 0.2"), "").expect(0, &["received 1 records"]);
}

#[test]
fn closed_outputs_do_not_end_the_run() {
    let cluster = cluster();
    let closed = || std::io::pipe().unwrap().1;
    let mut command = aimed_at(&cluster, "perf --num-records 1000 --reporting-interval 1");
    assert!(command.stdout(closed()).stderr(closed()).status().unwrap().success());
    assert_eq!(cluster.stats().records(), 1000);
}

#[test]
fn old_spellings_work_and_a_property_beats_the_file() {
    for (file_flag, property_flag) in
        [("--producer.config", "--producer-props"), ("--command-config", "--command-property")]
    {
        let cluster = cluster();
        let config =
            file(format!("bootstrap.servers={}\nacks=0\nclient.id=filed", cluster.bootstrap()));
        let arguments =
            format!("perf {property_flag} acks=1 linger.ms=0 --topic {TOPIC} {file_flag}");
        run(kuring(&arguments).arg(config.path()).args(["--num-records", "3"]), "").expect(0, &[]);
        let stats = cluster.stats();
        assert_eq!((stats.records(), stats.last_acks()), (3, Some(1)));
        assert_eq!(stats.last_client_id(), Some("filed"));
    }
}

#[test]
fn a_flag_may_be_shortened_or_given_again() {
    let flags = "--num-record 9 --num-records 2 --throughput -5 --producer-props acks=1 \
                 --producer-props linger.ms=1";
    let stats = perf(flags).0.stats();
    assert_eq!((stats.records(), stats.last_acks()), (2, Some(1)));
    assert_eq!(stats.last_client_id(), Some("perf-producer-client"));
}

#[test]
fn monotonic_values_count_from_zero() {
    let (cluster, _) = perf("--num-records 12 --payload-monotonic");
    assert_eq!(texts(&cluster).join(" "), "0 1 2 3 4 5 6 7 8 9 10 11");
}

#[test]
fn a_payload_file_gives_its_entries_however_it_was_saved() {
    for (content, delimiter, entries, note) in [
        ("a\nbb\nżż\n", r"\n", &["a", "bb", "żż"][..], ""),
        ("\u{feff}a\r\nbb\r\nżż", r"\n", &["a", "bb", "żż"], ""),
        ("\u{feff}\r\na\r\n\r\nbb\r\n", r"\n", &["", "a", "bb"], "1 entries of"),
        ("a\n1\tb\n2\t", r"\t", &["a\n1", "b\n2"], ""),
        ("a|b;;c", r"\||;+", &["a", "b", "c"], ""),
    ] {
        let payloads = file(content);
        let path = payloads.path().display();
        let (cluster, ended) = perf(&format!(
            "--num-records 200 --payload-file {path} --payload-delimiter {delimiter}"
        ));
        let head =
            format!("Reading payloads from: {path}\nNumber of records read: {}\n", entries.len());
        assert!(ended.expect(0, &[note]).stdout.starts_with(&head), "{content:?}");
        assert_eq!(BTreeSet::from_iter(texts(&cluster)).iter().collect::<Vec<_>>(), entries);
    }
}

#[test]
fn keys_go_round_their_range_or_follow_the_seed() {
    assert_eq!(
        keys("--num-records 7 --key-distribution range --record-key-range 3"),
        [0, 1, 2, 0, 1, 2, 0]
    );
    let random = |seed| {
        keys(&format!(
            "--num-records 300 --key-distribution RANDOM --record-key-range 12 --random-seed {seed}"
        ))
    };
    let first = random(-7);
    assert!(BTreeSet::from_iter(first.clone()).into_iter().eq(0..12));
    assert_eq!(first, random(-7));
    assert_ne!(first, random(8));

    let letters = |seed| texts(&perf(&format!("--num-records 1 --random-seed {seed}")).0);
    assert_eq!(letters(1), letters(1));
    assert_ne!(letters(1), letters(2));
}

#[test]
fn flags_that_cannot_work_send_nothing() {
    let files = [file(""), file(b"\xff\xfea\0"), file("a|b"), file("")];
    files[3].as_file().set_len((1 << 30) + 1).unwrap();
    let [empty, utf16, good, huge] =
        files.each_ref().map(|it| format!("--payload-file {}", it.path().display()));
    for (flags, code, text) in [
        (&*empty, 1, "has no entries"),
        (&utf16, 1, "UTF-8"),
        (&huge, 1, "over 1 GiB"),
        (&format!("{good}.missing"), 1, ".missing\": No such file"),
        (&format!("{good} --payload-delimiter |"), 1, r"for that very text, give \|"),
        (&format!("{good} --payload-delimiter ("), 1, "must be a regular expression"),
        (&format!("{good} --record-size 5"), 2, "cannot be used with"),
        ("--payload-monotonic --record-size 5", 2, "cannot be used with"),
        ("--key-distribution range", 1, "needs --record-key-range"),
        ("--record-key-range 5", 1, "needs --key-distribution"),
        ("--transaction-duration-ms 0", 2, "--transaction-duration-ms"),
    ] {
        let (cluster, ended) = perf(&format!("--num-records 1 {flags}"));
        ended.expect(code, &[text]);
        assert_eq!(cluster.stats().connections(), 0);
    }
}

#[test]
fn transactions_are_committed_at_their_age_and_at_the_end() {
    for id in ["--transactional-id load", "--command-property transactional.id=load"] {
        let (cluster, ended) =
            perf(&format!("--num-records 50 --transaction-duration-ms 600000 {id}"));
        ended.expect(0, &["50 records written"]);
        assert_eq!((values(&cluster).len(), cluster.stats().commits()), (50, 1));
    }
    assert!(perf("--num-records 1 --transactional-id load").0.stats().commits() == 1);

    // No machine sends these within a millisecond.
    let (cluster, ended) = perf("--num-records 200000 --record-size 1 --transaction-duration-ms 1");
    assert_eq!(figures(&ended.expect(0, &[]).stdout, SUMMARY, COUNT), [200_000.0]);
    assert!(cluster.stats().commits() > 1 && values(&cluster).len() == 200_000);
}

#[test]
fn ctrl_c_flushes_or_aborts_and_still_reports() {
    // The second record is not due for hours.
    for (flags, totals, committed, aborts) in [
        ("", "1 records written, 0 not written", 1, 0),
        ("--transaction-duration-ms 600000", "0 records written, 1 not written", 0, 1),
    ] {
        let cluster = cluster();
        let arguments = format!("perf --num-records 9 --throughput 0.0001 {flags}");
        let running = Running::start(&mut aimed_at(&cluster, &arguments));
        wait_for("a record", || cluster.stats().records() == 1);
        send_signal(&running.child, "INT");
        let ended = running.end().expect(130, &["interrupted after 1 of 9 records", totals]);
        assert_eq!((values(&cluster).len(), cluster.stats().aborts()), (committed, aborts));
        assert!(figures(&ended.stdout, SUMMARY, COUNT) == [1.0] || committed == 0, "{ended:?}");
    }
}

#[test]
fn ctrl_c_at_full_speed_accounts_for_every_record() {
    let cluster = Cluster::builder().count_only(true).start().unwrap();
    let arguments = "perf --num-records 1000000000 --record-size 1 --json";
    let running = Running::start(&mut aimed_at(&cluster, arguments));
    wait_for("a record", || cluster.stats().records() > 0);
    send_signal(&running.child, "TERM");
    let (ended, count) = (running.end(), cluster.stats().records());
    let notes = [format!("after {count} of"), format!(" {count} records written, 0 not written")];
    let report: Value = ended.expect(143, &[&notes[0], &notes[1]]).stdout.parse().unwrap();
    assert_eq!((&report["complete"], &report["total"]["records"]), (&false.into(), &count.into()));
}

#[test]
fn json_is_all_of_standard_output() {
    let flags = "--num-records 110 --warmup-records 100 --payload-monotonic --print-metrics --json";
    let report: Value = perf(flags).1.expect(0, &["Warmup first 100"]).stdout.parse().unwrap();
    assert_eq!(report["complete"], true);
    for (stretch, records, bytes) in [("total", 110, 220), ("steady_state", 10, 30)] {
        let stretch = &report[stretch];
        assert_eq!([&stretch["records"], &stretch["value_bytes"]], [records, bytes]);
        let micros = ["p50", "p95", "p99", "p99_9", "p99_99", "max"];
        let micros = micros.map(|key| stretch["latency_us"][key].as_u64().unwrap());
        assert!(micros[0] > 0 && micros.is_sorted(), "{stretch}");
    }
    let sent = "producer-metrics:record-send-total:{client-id=perf-producer-client}";
    assert_eq!(report["metrics"][sent], 110.0);

    let stdout = perf("--num-records 1 --record-size 2000000 --json").1.expect(1, &[]).stdout;
    assert_eq!(
        stdout,
        "{\"complete\":false,\"metrics\":null,\"steady_state\":null,\"total\":null}\n"
    );
}

#[test]
fn metrics_follow_the_summary_and_microseconds_stand_apart() {
    let (cluster, ended) = perf("--num-records 40 --print-metrics --command-property client.id=c");
    let stdout = ended.expect(0, &["kuring: latency: ", " us 99.99th"]).stdout;
    let (summary, table) = stdout.split_once("\n\nMetric Name ").unwrap();
    assert_eq!(figures(summary.lines().last().unwrap(), SUMMARY, COUNT), [40.0]);
    let metric =
        |name: &str| figures(table, &format!(r"(?m)^{} +: (\S+)$", regex_lite::escape(name)), 1);
    let bytes = cluster.stats().batch_bytes() as f64;
    assert_eq!(metric("producer-topic-metrics:byte-total:{client-id=c, topic=events}"), [bytes]);
    assert_eq!(metric("producer-metrics:record-send-total:{client-id=c}"), [40.0]);
    assert_eq!(metric("producer-metrics:compression-rate-avg:{client-id=c}"), [1.0]);
    assert!(
        metric("producer-node-metrics:outgoing-byte-total:{client-id=c, node-id=node-1}")[0]
            > bytes
    );
}
