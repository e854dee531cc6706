//! The side-by-side command at a tiny size. Nothing here depends on speed.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The command, with a folder of its own for what it writes.
struct Bench(PathBuf);

impl Bench {
    fn new(name: &str) -> Self {
        let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join("harness").join(name);
        let _ = fs::remove_dir_all(&out);
        Self(out)
    }

    /// Whether it succeeded, and what it printed. `output` reads the pipes to their end, and the
    /// children share one, so a child that was left running would hang the test.
    fn attempt(&self, arguments: &str) -> (bool, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kuring-bench"));
        let output = command.arg("--out").arg(&self.0).args(arguments.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.success(), text(output.stdout), text(output.stderr))
    }

    /// The tables, and the progress.
    fn run(&self, arguments: &str) -> (String, String) {
        let (succeeded, table, progress) = self.attempt(arguments);
        assert!(succeeded, "{progress}");
        (table, progress)
    }

    fn assert_refused(&self, arguments: &str, reason: &str) {
        let (succeeded, table, errors) = self.attempt(arguments);
        assert!(!succeeded && table.is_empty(), "{arguments} gave {table}");
        assert!(errors.contains(reason), "{arguments} said {errors}");
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap()
    }

    /// The records of each sample of the first row, by contender.
    fn records(&self) -> Vec<u64> {
        let rows: serde_json::Value = serde_json::from_str(&self.read("samples.json")).unwrap();
        let series = rows[0]["series"].as_array().unwrap().iter();
        let samples = series.flat_map(|series| series["samples"].as_array().unwrap());
        samples.map(|sample| sample["records"].as_u64().unwrap()).collect()
    }
}

#[test]
fn contenders_take_turns_and_send_the_records_asked_for() {
    let bench = Bench::new("turns");
    let clients = "--client kuring,kuring+io.backend=poll";
    let (table, progress) =
        bench.run(&format!("{clients} --workload threads --rounds 2 --records 1003"));
    let is_poll: Vec<_> = progress.lines().map(|line| line.contains("poll")).collect();
    assert_eq!(is_poll, [false, true, true, false], "{progress}");
    assert_eq!(bench.records(), [1003; 4]);
    assert!(table.contains("| 4 threads, ") && table.contains(" over poll"), "{table}");
}

#[test]
fn the_throughput_workloads_run() {
    let rows = "burst,single,keyed,burst-keyed,headers,awaited,wide,wider,large,lz4,zstd,contended,\
                partitions-100,partitions-10000,connections";
    let (table, _) = Bench::new("throughput")
        .run(&format!("--client kuring --rounds 1 --records 20000 --workload {rows}"));
    assert_eq!(table.matches(" | kuring | ").count(), 15, "{table}");
}

#[test]
fn the_rows_with_variants_run_for_a_time() {
    let rows = "call,ack,paced,tokens,file-tokens,drivers-30-paced";
    let (table, _) = Bench::new("variants")
        .run(&format!("--client kuring --rounds 1 --seconds 0.01 --workload {rows}"));
    for (variant, count) in
        [("low_latency", 3), ("driven", 1), ("by token", 1), ("on tmpfs", 1), ("poll", 1)]
    {
        assert_eq!(table.matches(&format!(" | kuring, {variant} | ")).count(), count, "{table}");
    }
    assert!(!table.contains("NaN"), "{table}");
}

#[test]
fn round_trips_are_held_against_a_bare_socket() {
    let (table, _) =
        Bench::new("floor").run("--client kuring,floor --rounds 1 --records 50 --workload ack");
    let beside_floor = table.split("## ").find(|part| part.contains("a bare socket")).unwrap();
    for client in ["kuring", "kuring, driven", "kuring, driven, poll", "floor"] {
        assert!(beside_floor.contains(&format!(" | {client} | ")), "{table}");
    }
    assert!(beside_floor.matches("≤ 1.15").count() == 2 && !table.contains("NaN"), "{table}");
}

#[test]
fn the_floors_of_a_stream_send_records_of_the_same_size_as_kuring_does() {
    let bench = Bench::new("streams");
    let (table, _) = bench.run("--client kuring,floor --rounds 1 --records 20000 --workload large");
    assert!(table.contains("≥ 0.9: ") && !table.contains("NaN"), "{table}");
    bench.run("--client kuring,floor --rounds 1 --records 20000 --workload headers");
    let rows: serde_json::Value = serde_json::from_str(&bench.read("samples.json")).unwrap();
    for row in rows.as_array().unwrap() {
        let size =
            |at: usize| row["series"][at]["samples"][0]["at_broker"]["bytes_a_record"].as_f64();
        let [kuring, replay, one_writer] = [0, 1, 2].map(|at| size(at).unwrap());
        assert!((kuring - replay).abs() < 4.0 && (kuring - one_writer).abs() < 4.0, "{row}");
    }
}

#[test]
fn the_longer_run_has_ten_times_the_records() {
    let bench = Bench::new("scale");
    bench.run("--client kuring --rounds 1 --records 101 --workload scale");
    assert_eq!(bench.records(), [101, 1010]);
}

#[test]
fn rows_are_kept_from_call_to_call_and_can_be_redrawn() {
    let bench = Bench::new("kept");
    bench.assert_refused("--redraw", "has no samples");
    for rows in ["keyed,single --records 5", "single --records 1 --kuring linger.ms=7"] {
        bench.run(&format!("--client kuring --rounds 1 --workload {rows}"));
    }
    assert_eq!(bench.records(), [1]);
    let table = bench.read("table.md");
    assert!(table.contains("| keyed, ") && table.contains("linger.ms=7"), "{table}");
    assert!(!bench.0.join("chart.svg").exists());

    // As if a peer had run too, and an editor had saved the file.
    let mut rows: serde_json::Value = serde_json::from_str(&bench.read("samples.json")).unwrap();
    let mut peer = rows[0]["series"][0].clone();
    peer["contender"]["client"] = "franz-go".into();
    rows[0]["series"].as_array_mut().unwrap().push(peer);
    fs::write(bench.0.join("samples.json"), format!("\u{feff}{rows}\r\n")).unwrap();
    let (table, _) = bench.run("--redraw");
    assert!(table.contains(", franz-go | 1.00 | ≥ 5.5: **missed** |"), "{table}");
    assert_eq!(table, bench.read("table.md"));
    assert_eq!(bench.read("chart.svg").matches("<rect").count(), 4);

    fs::write(bench.0.join("samples.json"), "[{").unwrap();
    bench.assert_refused("--client kuring --workload single", "delete it, or give another --out");
}

#[test]
fn a_run_that_fails_or_is_unfair_prints_no_table() {
    let bench = Bench::new("refused");
    for (arguments, reason) in [
        ("--kuring linger", "expected KEY=VALUE"),
        ("--kuring lingr.ms=1", "did you mean linger.ms?"),
        ("--kuring max.request.size=50", "the client process failed"),
        ("--kuring acks=1 --kuring enable.idempotence=false", "compared at acks=all"),
        ("--kuring enable.idempotence=false", "compared with idempotence"),
        ("--workload all", "single, keyed, burst-keyed"),
        ("--client sarama", "the clients are kuring, librdkafka"),
        ("--rounds 0", "--rounds"),
    ] {
        bench.assert_refused(
            &format!("--client kuring --workload single --records 10 {arguments}"),
            reason,
        );
    }
    bench.assert_refused("--seconds NaN", "from 0.001 to 600");
    bench.assert_refused("--client java --workload tokens", "only kuring runs tokens");
    bench.assert_refused("--workload call --records 100000001", "at most 100000000");
}

#[cfg(feature = "librdkafka")]
#[test]
fn librdkafka_waits_for_room_and_is_compared() {
    let (table, _) = Bench::new("librdkafka").run(
        "--client kuring,librdkafka --workload single,zstd --rounds 1 --records 1003 \
         --librdkafka queue.buffering.max.messages=100",
    );
    assert_eq!(table.matches("), librdkafka | ").count(), 4, "{table}");
}
