//! The side-by-side command at a tiny size. Nothing here depends on speed.

use std::process::Command;

/// Whether it succeeded, and what it printed. `output` reads the pipes to their end, and the
/// children share one, so a child that was left running would hang the test.
fn run(arguments: &str) -> (bool, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kuring-bench"));
    let output = command.args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.success(), text(output.stdout), text(output.stderr))
}

fn assert_refused(arguments: &str, reason: &str) {
    let (succeeded, table, errors) = run(arguments);
    assert!(!succeeded && table.is_empty(), "{arguments} gave {table}");
    assert!(errors.contains(reason), "{arguments} said {errors}");
}

#[test]
fn the_default_workloads_run_for_every_round() {
    let (succeeded, table, progress) = run("--client kuring --rounds 2 --records 1003");
    assert!(succeeded, "{progress}");
    assert_eq!(table.matches(" | kuring | ").count(), 3, "{table}");
    assert_eq!(progress.lines().count(), 6, "{progress}");
    assert!(table.contains("2 interleaved runs of 1003 records"), "{table}");
}

#[test]
fn the_other_workloads_run() {
    let others = "wide,large,lz4,zstd,partitions-100,partitions-10000";
    let (succeeded, table, progress) =
        run(&format!("--client kuring --rounds 1 --records 20000 --workload {others}"));
    assert!(succeeded, "{progress}");
    assert_eq!(table.matches(" | kuring | ").count(), 6, "{table}");
}

#[test]
fn a_chosen_workload_runs_with_the_given_settings() {
    let (succeeded, table, progress) =
        run("--client kuring --rounds 1 --records 1 --workload threads --kuring io.backend=poll");
    assert!(succeeded, "{progress}");
    assert_eq!(table.matches(" | kuring | ").count(), 1, "{table}");
    assert!(table.contains("| 4 threads, ") && table.contains(" over poll"), "{table}");
}

#[test]
fn a_run_that_fails_or_is_unfair_prints_no_table() {
    for (arguments, reason) in [
        ("--kuring linger", "expected KEY=VALUE"),
        ("--kuring lingr.ms=1", "did you mean linger.ms?"),
        ("--kuring max.request.size=50", "the client process failed"),
        ("--kuring acks=1 --kuring enable.idempotence=false", "compared at acks=all"),
        ("--workload all", "single, keyed, threads"),
        ("--rounds 0", "--rounds"),
    ] {
        assert_refused(&format!("--client kuring --records 10 {arguments}"), reason);
    }
}

#[cfg(not(feature = "librdkafka"))]
#[test]
fn a_build_without_librdkafka_says_how_to_get_it() {
    assert_refused("--records 10", "--features librdkafka");
}

#[cfg(feature = "librdkafka")]
#[test]
fn the_clients_take_turns_and_are_compared() {
    // The small queue makes librdkafka wait for room.
    let (succeeded, table, progress) =
        run("--rounds 2 --records 1003 --librdkafka queue.buffering.max.messages=100");
    assert!(succeeded, "{progress}");
    let compared = |line: &&str| line.contains(" | librdkafka | ") && line.ends_with("x |");
    assert_eq!(table.lines().filter(compared).count(), 3, "{table}");
    let is_kuring: Vec<_> = progress.lines().take(4).map(|line| line.contains("kuring")).collect();
    assert_eq!(is_kuring, [true, false, false, true], "{progress}");
}
