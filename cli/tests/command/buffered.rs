//! The commands that send, with `buffer.path`.

use std::fs;

use kuring::Record;
use kuring_testkit::Fault;
use rustix::process::Signal;

use crate::support::spool::Spool;
use crate::support::{Running, run, values, wait_for};

/// The tokens are no place in any input, and no time.
fn left_by_an_application() -> Spool {
    Spool::holding([Record::new("a").token(u64::MAX), Record::new("b").token(1), Record::new("c")])
}

fn left(spool: &Spool) -> String {
    fs::read_to_string(spool.folder.path().join("left")).unwrap()
}

#[test]
fn an_outage_keeps_the_lines_for_the_next_run_and_saves_none() {
    for (flags, impatient) in [
        ("produce --failed-file left", "--command-property delivery.timeout.ms=300"),
        ("-P --failed-file left", "-X message.timeout.ms=300"),
    ] {
        let spool = Spool::new();
        spool.cluster.stop_broker(1).unwrap();
        let mut first = spool.sender(&format!("{flags} {impatient}"));
        run(&mut first, "a\nb\n").expect(
            3,
            &["0 records written, 0 not written, 0 unknown, 2 kept", "do not send them"],
        );
        run(&mut first, "c\n").expect(
            3,
            &[
                "from earlier runs, 0 records written, 0 not written, 0 unknown, 2 kept",
                "3 records are kept",
            ],
        );
        assert_eq!(left(&spool), "");

        spool.cluster.start_broker(1).unwrap();
        run(&mut spool.sender(flags), "d\n")
            .expect(0, &["from earlier runs, 3 records written", "kuring: 1 records written"]);
        assert_eq!(values(&spool.cluster), [b"a", b"b", b"c", b"d"]);
    }
}

#[test]
fn each_line_is_either_kept_or_saved_when_the_buffer_fills() {
    let spool = Spool::new();
    spool.cluster.stop_broker(1).unwrap();
    let lines: Vec<_> = (0..20_000).map(|number| format!("{number:0100}")).collect();
    let flags =
        "produce --failed-file left --command-property delivery.timeout.ms=100 --max-block-ms 100";
    run(&mut spool.sender(flags), lines.join("\n")).expect(1, &["are kept in", "lines are saved"]);

    spool.cluster.start_broker(1).unwrap();
    run(&mut spool.sender("produce --failed-file left left"), "").expect(0, &[]);
    assert!(values(&spool.cluster).iter().eq(lines.iter().map(String::as_bytes)));
}

#[test]
fn a_signal_or_a_kill_leaves_unanswered_lines_to_be_written_once() {
    for (signal, status) in [(Signal::INT, Some(130)), (Signal::KILL, None)] {
        let spool = Spool::new();
        spool.cluster.inject(Fault::write_then_never_answer()).unwrap();
        let mut running = Running::start(&mut spool.sender("produce --failed-file left"));
        running.write("a\n");
        wait_for("the batch", || spool.cluster.stats().records() == 1);
        running.signal(signal);
        let ended = running.wait();
        assert_eq!(ended.code, status);
        assert_eq!(ended.stderr.contains("0 unknown, 1 kept"), status.is_some(), "{ended:?}");
        assert_eq!((spool.held(), left(&spool)), (vec!["in_doubt a".to_owned()], String::new()));

        run(&mut spool.sender("produce"), "b\n").expect(0, &["recovered 1 records"]);
        assert_eq!(values(&spool.cluster), [b"a", b"b"]);
    }
}

#[test]
fn recovered_records_are_not_taken_for_lines_of_the_input() {
    let spool = left_by_an_application();
    let ended = run(&mut spool.sender("-P -v -v"), "d\n").expect(0, &["line 1: written"]);
    assert_eq!(ended.stderr.matches("written to partition").count(), 1, "{}", ended.stderr);
    assert!(!ended.stderr.contains("panic"), "{}", ended.stderr);
    assert_eq!(values(&spool.cluster), [b"a", b"b", b"c", b"d"]);
}

#[test]
fn recovered_failures_stay_in_the_buffer_and_the_runs_own_are_saved() {
    let spool = left_by_an_application();
    spool.refuse_all();
    run(&mut spool.sender("produce --failed-file left"), "d\n").expect(
        1,
        &[
            "from earlier runs, 0 records written, 3 not written",
            "kuring: 0 records written, 1 not",
        ],
    );
    assert_eq!(left(&spool), "d\n");

    spool.cluster.clear_faults();
    run(&mut spool.sender("produce --failed-file left left"), "")
        .expect(3, &["3 failed records of earlier runs stay", "1 records written, 0 not written"]);
    assert_eq!(spool.held(), ["not_written a", "not_written b", "not_written c"]);
    assert_eq!(values(&spool.cluster), [b"d"]);
}

#[test]
fn perf_measures_only_its_own_records() {
    let spool = left_by_an_application();
    let ended = run(&mut spool.sender("perf --num-records 1000 --record-size 10"), "")
        .expect(0, &["from earlier runs, 3 records written", "kuring: 1000 records written"]);
    assert!(ended.stdout.lines().last().unwrap().starts_with("1000 records sent"), "{ended:?}");
    assert_eq!(values(&spool.cluster).len(), 1003);
}

#[test]
fn the_failed_file_cannot_be_the_buffer() {
    let spool = Spool::new();
    run(&mut spool.sender("produce --failed-file app.buffer"), "a\n").expect(1, &["the same file"]);
    assert_eq!(spool.cluster.stats().connections(), 0);
}
