//! What `kuring perf` sends and prints.

mod support;

use std::collections::HashSet;
use std::time::Duration;

use kuring_testkit::Fault;
use regex_lite::Regex;
use support::{aimed_at, cluster, kuring, run, values};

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
