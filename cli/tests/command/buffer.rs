//! `kuring buffer`.

use std::fs;
use std::process::Command;

use kuring::{Header, Record};
use kuring_testkit::Fault;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::spool::{Spool, states_and_values};
use crate::support::{Running, TOPIC, kuring, run, shown, values, wait_for};

fn two_records() -> Spool {
    Spool::holding([Record::new("a").token(7), Record::new("b")])
}

fn killed_with_a_record_in_flight() -> Spool {
    let spool = Spool::new();
    spool.cluster.inject(Fault::never_answer()).unwrap();
    let mut running = Running::start(&mut spool.sender("produce"));
    running.write("a\n");
    wait_for("the batch", || spool.cluster.pending_faults() == 0);
    drop(running);
    spool
}

#[test]
fn showing_and_printing_give_every_byte_as_text_and_change_nothing() {
    let (steering, headers) = ("\u{1b}[2J\n\u{7f}\u{9b}\u{202e}é\"", [Header::null("\u{7}")]);
    let spool = Spool::holding([
        Record::new(steering).key(b"\xff\0").headers(&headers).timestamp(5).token(u64::MAX),
        Record::tombstone().key("").partition(0).timestamp(6),
    ]);
    let before = fs::read(&spool.path).unwrap();

    let printed = run(&mut spool.command("--print"), "").expect(0, &[]).stdout;
    assert!(printed.chars().all(|c| matches!(c, ' '..='~' | '\n' | 'é')), "{printed:?}");
    let records: Vec<Value> = printed.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let expected = json!([
        { "topic": TOPIC, "partition": null, "state": "unsent", "token": u64::MAX, "timestamp": 5,
          "key": { "base64": "/wA=" }, "value": steering, "headers": [{ "key": "\u{7}", "value": null }] },
        { "topic": TOPIC, "partition": 0, "state": "unsent", "token": null, "timestamp": 6,
          "key": "", "value": null, "headers": [] },
    ]);
    assert_eq!(Value::from(records), expected);

    let summary = spool.summary();
    assert_eq!([&summary["records"], &summary["capacity"]], [2, 1 << 20]);
    assert_eq!([&summary["last_token"], &summary["last_token_of"]["255"]], [u64::MAX; 2]);
    assert_eq!(summary["ending"], "closed");
    let tables = run(&mut spool.command(""), "").expect(0, &[]).stdout;
    let words = tables.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.ends_with("UNKNOWN events - 1 0 0 0 events 0 1 0 0 0"), "{tables}");

    let closed = std::io::pipe().unwrap().1;
    assert!(spool.command("--print").stdout(closed).status().unwrap().success());
    assert!(fs::read(&spool.path).unwrap() == before);
}

#[test]
fn draining_sends_each_record_once_and_keeps_the_size_and_the_last_token() {
    let spool = two_records();
    let len = fs::metadata(&spool.path).unwrap().len();
    let drained = spool.drain("--json --command-property buffer.memory=4194304");
    let drained = drained.expect(0, &["2 records written, 0 not written, 0 unknown, 0 kept"]);
    assert_eq!(serde_json::from_str::<Value>(&drained.stdout).unwrap()["written"], 2);
    spool.drain("").expect(0, &["0 records written"]);

    assert_eq!(values(&spool.cluster), [b"a", b"b"]);
    assert_eq!(fs::metadata(&spool.path).unwrap().len(), len);
    assert_eq!([&spool.summary()["records"], &spool.summary()["last_token"]], [0, 7]);
}

#[test]
fn an_outage_or_a_signal_leaves_the_records_for_the_next_drain() {
    let spool = two_records();
    spool.cluster.stop_broker(1).unwrap();
    spool
        .drain("--timeout-ms 300 --command-property message.timeout.ms=50 --failed-file left")
        .expect(3, &["has taken no record for 300ms", "0 not written, 0 unknown, 2 kept"]);
    assert_eq!(spool.held(), ["unsent a", "unsent b"]);
    assert_eq!(fs::read(spool.folder.path().join("left")).unwrap(), b"");

    spool.cluster.start_broker(1).unwrap();
    spool.cluster.inject(Fault::write_then_never_answer()).unwrap();
    let flags = format!("--drain --bootstrap-server {}", spool.cluster.bootstrap());
    let running = Running::start(&mut spool.command(&flags));
    wait_for("the batch", || spool.cluster.stats().records() == 2);
    running.signal(Signal::INT);
    running.end().expect(130, &["0 records written, 0 not written, 0 unknown, 2 kept"]);
    assert_eq!(spool.held(), ["in_doubt a", "in_doubt b"]);

    spool.drain("").expect(0, &["2 records written"]);
    assert_eq!(values(&spool.cluster), [b"a", b"b"]);
}

#[test]
fn records_that_fail_stay_until_they_are_saved() {
    let spool = two_records();
    spool.refuse_all();
    spool.drain("").expect(1, &["AUTHORIZATION", "2 not written", "2 failed records stay in"]);
    assert_eq!(spool.held(), ["not_written a", "not_written b"]);

    spool.cluster.clear_faults();
    spool.drain("--failed-file left").expect(1, &["2 not written", "2 failed records are saved"]);
    let saved = fs::read_to_string(spool.folder.path().join("left")).unwrap();
    assert_eq!(states_and_values(&saved), ["not_written a", "not_written b"]);
    assert!(saved.contains(r#""token":7"#) && saved.contains(r#""topic":"events""#), "{saved}");
    assert!(spool.held().is_empty() && values(&spool.cluster).is_empty());
    spool.drain("--failed-file left").expect(1, &["it is not empty"]);
}

#[test]
fn a_failed_record_that_cannot_be_saved_stays() {
    // The limit on a file's size allows the buffer's header to be written, and not this record.
    let value = "x".repeat(100_000);
    let spool = Spool::holding([Record::new(&value)]);
    spool.refuse_all();
    let mut limited = Command::new("bash");
    limited
        .args(["-c", r#"trap "" XFSZ; ulimit -f 64; exec "$@""#, "", env!("CARGO_BIN_EXE_kuring")])
        .args(["buffer", "app.buffer", "--drain", "--failed-file", "left", "--bootstrap-server"])
        .arg(spool.cluster.bootstrap())
        .current_dir(&spool.folder);
    run(&mut limited, "").expect(1, &["cannot write to --failed-file", "1 failed records stay"]);
    assert!(spool.held() == [format!("not_written {value}")]);
}

#[test]
fn another_cluster_gets_nothing() {
    let spool = killed_with_a_record_in_flight();
    let (summary, id) = (spool.summary(), spool.cluster.cluster_id());
    assert_eq!([&summary["ending"], &summary["cluster_id"]], ["process_died", &id]);

    spool.cluster.set_cluster_id("another").unwrap();
    spool.drain("").expect(1, &[&id, "1 kept"]);
    run(&mut spool.sender("produce"), "").expect(1, &[&id, "1 records are kept"]);
    assert!(shown(&spool.cluster).is_empty());
    spool.cluster.set_cluster_id(&id).unwrap();
    spool.drain("").expect(0, &["1 records written"]);
}

/// Gives the file's status another boot id, as docs/buffer-format.md lays it out.
fn reboot(spool: &Spool) {
    let mut bytes = fs::read(&spool.path).unwrap();
    let at = if bytes[16].is_multiple_of(2) { 128 } else { 256 };
    bytes[at + 40] ^= 1;
    let crc32c = !bytes[at..at + 124].iter().fold(!0_u32, |crc, byte| {
        (0..8).fold(crc ^ u32::from(*byte), |crc, _| (crc >> 1) ^ ((crc & 1) * 0x82f6_3b78))
    });
    bytes[at + 124..at + 128].copy_from_slice(&crc32c.to_le_bytes());
    fs::write(&spool.path, bytes).unwrap();
}

#[test]
fn after_a_crash_of_the_host_nothing_is_sent_and_no_run_drops_a_record() {
    let spool = killed_with_a_record_in_flight();
    reboot(&spool);

    run(&mut spool.command(""), "").expect(0, &["none of its records will be sent"]);
    assert_eq!(spool.summary()["ending"], "host_crashed");
    run(&mut spool.sender("produce"), "b\n").expect(3, &["1 unknown", "1 failed records"]);
    spool.drain("--failed-file left").expect(1, &["0 records written, 0 not written, 1 unknown"]);
    let saved = fs::read_to_string(spool.folder.path().join("left")).unwrap();
    assert_eq!(states_and_values(&saved), ["unknown a"]);
    assert_eq!(values(&spool.cluster), [b"b"]);
}

#[test]
fn a_file_that_is_missing_foreign_or_in_use_is_named_and_left_alone() {
    let spool = Spool::new();
    let refused = |why: &[&str]| {
        run(&mut spool.command(""), "").expect(1, why);
        run(&mut spool.command("--print"), "").expect(1, why);
        spool.drain("--failed-file left").expect(1, why);
    };
    refused(&["app.buffer", "No such file"]);
    assert_eq!(fs::read_dir(&spool.folder).unwrap().count(), 0);

    fs::write(&spool.path, "some notes").unwrap();
    refused(&["app.buffer", "is not a"]);
    assert_eq!(fs::read(&spool.path).unwrap(), b"some notes");

    fs::write(&spool.path, "").unwrap();
    spool.drain("").expect(0, &["0 records written"]);
    assert_eq!(fs::read(&spool.path).unwrap(), b"");

    let _application = spool.application();
    refused(&["app.buffer", "is in use", "producer"]);
}

#[test]
fn flags_that_would_lose_records_or_do_nothing_are_refused() {
    let mut spool = two_records();
    let before = fs::read(&spool.path).unwrap();
    run(&mut spool.command("--drain --embedded"), "").expect(1, &["would be lost"]);
    run(&mut spool.command("--drain"), "").expect(1, &["--bootstrap-server"]);
    spool.drain("--failed-file app.buffer").expect(1, &["it is the buffer file"]);
    for flags in ["--bootstrap-server localhost:1", "--print --drain", "--print --failed-file a"] {
        run(&mut spool.command(flags), "").expect(2, &[]);
    }
    let with_buffer = format!("--command-property buffer.path={}", spool.path.display());
    run(&mut kuring(&format!("perf --embedded {with_buffer}")), "").expect(1, &["would be lost"]);
    let metadata =
        format!("metadata --bootstrap-server {} {with_buffer}", spool.cluster.bootstrap());
    run(kuring(&metadata).args(["--timeout-ms", "60000"]), "").expect(0, &[]);
    assert!(fs::read(&spool.path).unwrap() == before);

    // As a setting, this name would lose its space and mean another file.
    let spaced = spool.folder.path().join("app.buffer ");
    fs::rename(&spool.path, &spaced).unwrap();
    spool.path = spaced;
    spool.drain("").expect(1, &["rename the file"]);
    assert_eq!(fs::read_dir(&spool.folder).unwrap().count(), 1);
}
