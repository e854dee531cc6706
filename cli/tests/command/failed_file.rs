//! `--failed-file`, and the second run that takes it.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Running, aimed_at, cluster, file, run, shown, values, wait_for};
use kuring_testkit::{Cluster, Fault};

const TOPIC_AUTHORIZATION_FAILED: i16 = 29;

fn saving(cluster: &Cluster, flags: &str, left: &Path) -> Command {
    aimed_at(cluster, &format!("{flags} --failed-file {}", left.display()))
}

fn refuse_all(cluster: &Cluster) {
    cluster.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED).times(usize::MAX)).unwrap();
}

#[test]
fn a_second_run_writes_what_the_first_would_have() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = ["a", "\u{ff}", "nil", ",", ":", "\t", "\t", ";", "\n", "\n"];
    let input: String = (0..20_000).filter_map(|_| random.choice(pieces)).collect();
    // A header's key must not be the marker.
    let input = input.replace("nil:", "nil;:");
    let lenient = "produce --property ignore.error=true --property parse.key=true";
    for flags in [
        "produce",
        "produce --property null.marker=nil",
        lenient,
        &format!("{lenient} --property null.marker=nil"),
        &format!("{lenient} --property parse.headers=true --property headers.separator=,+"),
        &format!("{lenient} --property parse.headers=true --property null.marker=nil"),
        "-P -l",
        "-P -l -K: -D;",
        "-P -l -K: -Z -H a=1",
        "-P -l -K: -Z -k a:a",
        "-P -l -K: -k a",
        "-P -l -K: -m 60 -X transactional.id=a",
    ] {
        let (direct, cluster, left) = (cluster(), cluster(), file(""));
        run(&mut aimed_at(&direct, flags), &input).expect(0, &[]);
        refuse_all(&cluster);
        run(&mut saving(&cluster, flags, left.path()), &input).expect(1, &["lines are saved in"]);
        cluster.clear_faults();
        run(saving(&cluster, flags, left.path()).arg(left.path()), "").expect(0, &[]);

        let (ours, expected) = (shown(&cluster), shown(&direct));
        assert_eq!(ours.iter().zip(&expected).find(|(a, b)| a != b), None, "{flags}");
        assert_eq!(ours.len(), expected.len(), "{flags}");
        assert_eq!(fs::read(left.path()).unwrap(), b"", "{flags}");
    }
}

#[test]
fn only_the_lines_that_failed_are_saved_however_long_they_are() {
    let (cluster, left) = (cluster(), file(""));
    let (long, barely) = ("x".repeat(3_000_000), "y".repeat(1 << 20));
    run(&mut saving(&cluster, "produce", left.path()), format!("a\r\n{long}\r\nb\n{barely}"))
        .expect(1, &["2 records written, 2 not written", "2 lines are saved"]);
    assert!(fs::read_to_string(left.path()).unwrap() == format!("{long}\n{barely}\n"));
}

#[test]
fn after_a_stop_the_rest_of_the_input_is_saved_in_order() {
    let (cluster, left, later) = (cluster(), file(""), file("k\tlater"));
    refuse_all(&cluster);
    let piped = format!("k\tsent\nno separator\n{}", "k\tunsent\n".repeat(200_000));
    let mut command = saving(&cluster, "produce --property parse.key=true", left.path());
    let mut running = Running::start(command.arg("-").arg(later.path()));
    running.write(&piped);
    running.end().expect(1, &["0 records written, 200003 not written", "200003 lines are saved"]);
    assert!(fs::read_to_string(left.path()).unwrap() == piped + "k\tlater\n");
}

#[test]
fn failures_reach_the_file_while_the_pipe_is_open() {
    let (cluster, left) = (cluster(), file(""));
    refuse_all(&cluster);
    let mut running = Running::start(&mut saving(&cluster, "produce", left.path()));
    running.write("a\n");
    wait_for("the line to be saved", || fs::read(left.path()).unwrap() == b"a\n");
}

#[test]
fn the_lines_of_an_earlier_run_are_never_lost() {
    let (cluster, folder) = (cluster(), tempfile::tempdir().unwrap());
    let left = folder.path().join("left");
    fs::write(&left, "a\nb\n").unwrap();
    let again = |flags| run(saving(&cluster, flags, &left).arg(&left), "");

    run(&mut saving(&cluster, "produce", &left), "c\n").expect(1, &["its lines would be lost"]);
    again("produce --command-property linger=5").expect(1, &["unknown setting"]);
    again("-P -l -c 1").expect(0, &["is unchanged"]);
    assert_eq!(values(&cluster), [b"a"]);
    cluster.stop_broker(1).unwrap();
    again("produce --max-block-ms 100").expect(1, &["2 lines are saved"]);

    assert_eq!(fs::read(&left).unwrap(), b"a\nb\n");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_file_that_cannot_be_made_is_named_before_anything_is_sent() {
    let (cluster, folder) = (cluster(), tempfile::tempdir().unwrap());
    for left in [&folder.path().join("missing/left"), folder.path()] {
        run(&mut saving(&cluster, "produce", left), "a\n").expect(1, &["cannot use --failed-file"]);
    }
    assert_eq!(cluster.stats().connections(), 0);
}
