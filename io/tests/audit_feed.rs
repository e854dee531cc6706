//! The audit-feed example, killed with SIGKILL and started again, against the embedded cluster.
//!
//! Its source is compiled into this program, which starts itself again to run it.

#[path = "../examples/audit_feed.rs"]
#[expect(dead_code, reason = "its main reads the arguments, which here are the test harness's")]
mod audit_feed;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use kuring::Builder;
use kuring_testkit::{Cluster, Fault};

const FOLDER: &str = "KURING_TEST_FEED_FOLDER";
const PATIENCE: Duration = Duration::from_secs(60);
const PARTITIONS: i32 = 3;

/// Dropping it sends SIGKILL.
struct Feed(Child);

impl Feed {
    fn start(cluster: &Cluster, folder: &Path) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command
            .args(["--exact", "--nocapture", thread::current().name().unwrap()])
            .env_clear()
            .env(FOLDER, folder)
            .env("KAFKA_BOOTSTRAP_SERVERS", cluster.bootstrap())
            .env("KAFKA_BUFFER_PATH", folder.join("buffer"))
            .env("KAFKA_BUFFER_MEMORY", "262144")
            .stdout(File::create(folder.join("said")).unwrap());
        Self(command.spawn().unwrap())
    }

    fn succeeds(mut self) {
        wait_for("the feed to end", || self.0.try_wait().unwrap().is_some());
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn every_line_is_written_once_and_in_order_through_kills() {
    if let Some(folder) = env::var_os(FOLDER) {
        let (builder, log) =
            (Builder::new().env("KAFKA_").unwrap(), Path::new(&folder).join("log"));
        return audit_feed::feed(builder, &log, "audit", PATIENCE).unwrap();
    }
    let (cluster, folder) = (Cluster::start(1).unwrap(), tempfile::tempdir().unwrap());
    cluster.create_topic("audit", PARTITIONS).unwrap();
    let start = || Feed::start(&cluster, folder.path());
    let has_said = |text| fs::read_to_string(folder.path().join("said")).unwrap().contains(text);
    let (mut log, mut lines) = (File::create(folder.path().join("log")).unwrap(), 0);
    let mut append = |count: u64| {
        let events = (lines..lines + count).map(|number| format!("user{} {number}\n", number % 7));
        log.write_all(events.collect::<String>().as_bytes()).unwrap();
        lines += count;
        lines
    };

    // It is killed in an outage, with all that it has read still in the file.
    cluster.stop_broker(1).unwrap();
    append(100);
    let feed = start();
    wait_for("the lines to be accepted", || has_said("accepted all"));
    drop(feed);
    cluster.start_broker(1).unwrap();

    // It is killed when a batch is written and not acknowledged.
    cluster.inject(Fault::write_then_never_answer()).unwrap();
    append(100);
    let feed = start();
    wait_for("a batch to be written", || cluster.stats().records() > 0 && has_said("recovered"));
    assert!(has_said("recovered 100 records"));
    drop(feed);

    // It is killed in the middle of the log, which is longer than its buffer.
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        append(8000);
        let (enough, _feed) = (cluster.stats().records() + random.u64(1..8000), start());
        wait_for("more records", || cluster.stats().records() >= enough);
    }

    let all = append(0);
    log.write_all(b"user0 unfinished").unwrap();
    start().succeeds();
    start().succeeds();
    assert!(has_said("recovered 0 records"));

    let mut written = Vec::new();
    for partition in 0..PARTITIONS {
        let numbers = cluster.records("audit", partition).unwrap().into_iter().map(|record| {
            let line = str::from_utf8(record.value().unwrap()).unwrap();
            line.split_once(' ').unwrap().1.parse::<u64>().unwrap()
        });
        let numbers: Vec<_> = numbers.collect();
        assert!(numbers.is_sorted(), "partition {partition} is out of order");
        written.extend(numbers);
    }
    written.sort_unstable();
    assert!(written.iter().copied().eq(0..all), "{} records for {all} lines", written.len());
}
