//! Ctrl-C and SIGTERM, wherever a run is waiting.

use std::fs;
use std::process::Command;

use crate::support::{Running, TOPIC, aimed_at, cluster, file, values, wait_for};
use kuring_testkit::Fault;
use rustix::process::Signal;

const STARTED: &str = "kuring: backend";

#[test]
fn a_signal_flushes_the_whole_lines_of_an_open_pipe() {
    for (flags, signal, status) in [
        ("produce --timeout 1000000", Signal::INT, 130),
        ("-P -m 60 -X linger.ms=200000", Signal::TERM, 143),
    ] {
        let cluster = cluster();
        let mut running = Running::start(&mut aimed_at(&cluster, flags));
        running.wait_to_hear(STARTED);
        running.write("a\nb\nunfinished");
        running.signal(signal);
        running.wait().expect(
            status,
            &[
                "stopped at standard input, line 3",
                "its 10 bytes are left out",
                "2 records written, 0 not written, 0 unknown",
            ],
        );
        assert_eq!(values(&cluster), [b"a", b"b"]);
    }
}

#[test]
fn a_signal_aborts_the_transaction_even_if_the_pipe_then_ends() {
    let (cluster, left) = (cluster(), file(""));
    let mut command = aimed_at(&cluster, "-P -m 60 -X transactional.id=import");
    let mut running = Running::start(command.arg("--failed-file").arg(left.path()));
    running.write("a\nb\n");
    wait_for("the lines", || cluster.uncommitted_records(TOPIC, 0).unwrap().len() == 2);
    running.signal(Signal::INT);
    running.end().expect(130, &["the transaction is aborted", "0 records written, 2 not written"]);
    assert_eq!((cluster.stats().commits(), cluster.stats().aborts()), (0, 1));
    assert_eq!(fs::read(left.path()).unwrap(), b"a\nb\n");
}

#[test]
fn a_signal_ends_the_wait_for_a_cluster_that_never_answered() {
    let cluster = cluster();
    cluster.stop_broker(1).unwrap();
    let runs = ["produce --max-block-ms 1000000", "-P -m 1000", "-P -E -X transactional.id=a"].map(
        |flags| {
            let mut running = Running::start(&mut aimed_at(&cluster, flags));
            running.write("a\nb\n");
            running.wait_to_hear(STARTED);
            running.signal(Signal::INT);
            running
        },
    );
    for running in runs {
        running.wait().expect(130, &["interrupted", "0 records written, 2 not written, 0 unknown"]);
    }
}

#[test]
fn a_signal_ends_the_wait_for_room_and_every_line_is_saved() {
    let lines: Vec<_> = (0..100_000).map(|number| format!("{number:06}")).collect();
    let (cluster, input, left) = (cluster(), file(lines.join("\n")), file(""));
    cluster.inject(Fault::never_answer().times(usize::MAX)).unwrap();
    let mut command =
        aimed_at(&cluster, "produce --max-memory-bytes 100000 --max-block-ms 1000000");
    let running = Running::start(command.arg(input.path()).arg("--failed-file").arg(left.path()));
    wait_for("a request", || cluster.stats().produce_requests() > 0);
    running.signal(Signal::TERM);
    running.wait().expect(143, &["0 records written", "100000 lines are saved"]);
    assert!(fs::read_to_string(left.path()).unwrap().lines().eq(&lines));
}

#[test]
fn a_signal_ends_the_wait_for_a_named_pipes_writer() {
    let (cluster, folder) = (cluster(), tempfile::tempdir().unwrap());
    let pipe = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let running = Running::start(aimed_at(&cluster, "produce").args([&pipe, &pipe]));
    fs::write(&pipe, "a\n").unwrap();
    wait_for("the line", || cluster.stats().records() == 1);
    running.signal(Signal::INT);
    running.wait().expect(130, &["1 records written"]);
}

#[test]
fn a_second_signal_ends_the_process_at_once() {
    let cluster = cluster();
    cluster.stop_broker(1).unwrap();
    let running = Running::start(&mut aimed_at(&cluster, "-P -m 1000"));
    running.wait_to_hear(STARTED);
    running.signal(Signal::INT);
    running.wait_to_hear("a second Ctrl-C ends at once");
    running.signal(Signal::INT);
    assert_eq!(running.wait().code, None);
}
