//! Choosing a cluster, and what the commands do when it or their arguments are wrong.

use std::io::{self, Write};
use std::net::TcpListener;
use std::thread;

use crate::support::{Running, TOPIC, aimed_at, cluster, kuring, run, wait_for};
use kuring_testkit::Fault;

/// Each sends three records when given [`LINES`].
const COMMANDS: [&str; 2] = ["produce", "perf --num-records 3"];
const LINES: &str = "a\nb\nc\n";

#[test]
fn the_embedded_cluster_says_what_it_received() {
    for command in COMMANDS {
        for acks in ["all", "0"] {
            run(
                &mut kuring(&format!("{command} --embedded --command-property acks={acks}")),
                LINES,
            )
            .expect(0, &["kuring: the embedded cluster received 3 records in "]);
        }
    }
}

#[test]
fn the_backend_is_named() {
    run(&mut kuring("produce --embedded --command-property io.backend=poll"), "")
        .expect(0, &["kuring: backend poll\n"]);
    let said = run(&mut kuring("produce --embedded"), "").expect(0, &[]).stderr;
    let forms = ["kuring: backend io_uring\n", "kuring: backend poll (io_uring is refused: "];
    assert!(forms.iter().any(|form| said.starts_with(form)), "{said}");
}

#[test]
fn there_must_be_exactly_one_cluster() {
    let cluster = cluster();
    let property = format!("--command-property bootstrap.servers={}", cluster.bootstrap());
    for command in COMMANDS {
        run(&mut kuring(&format!("{command} --topic {TOPIC}")), LINES)
            .expect(1, &["give --bootstrap-server HOST:PORT, or --embedded"]);
        run(&mut kuring(&format!("{command} --embedded {property}")), LINES)
            .expect(1, &["two clusters"]);
        run(&mut aimed_at(&cluster, &format!("{command} --embedded")), LINES)
            .expect(2, &["cannot be used with"]);
        run(&mut kuring(&format!("{command} --topic {TOPIC} {property}")), LINES).expect(0, &[]);
    }
    assert_eq!(cluster.stats().records(), 6);
}

#[test]
fn the_bootstrap_flag_beats_the_property() {
    let (chosen, other) = (cluster(), cluster());
    let arguments = format!("produce --command-property bootstrap.servers={}", other.bootstrap());
    run(&mut aimed_at(&chosen, &arguments), LINES).expect(0, &[]);
    assert_eq!((chosen.stats().records(), other.stats().connections()), (3, 0));
}

#[test]
fn a_bad_argument_is_named() {
    for (arguments, code, text) in [
        ("produce", 2, "--topic"),
        ("perf --topic a", 2, "--num-records"),
        ("produce --embedded --topic a/b", 1, "has '/'"),
        ("produce --embedded --command-property acks", 1, "acks"),
        ("produce --embedded --command-property linger=5", 1, "did you mean linger.ms?"),
        ("produce --embedded --property key.seperator=:", 1, "did you mean key.separator?"),
        (
            "produce --embedded --property parse.key=true dt=2/missing",
            1,
            "cannot read dt=2/missing",
        ),
        ("produce --embedded true", 1, "cannot read true"),
        ("produce --embedded --line-reader my.Reader", 2, "runs no Java classes"),
        ("produce --embedded --property null.marker=,", 1, "and headers.separator are the same"),
        (
            "produce --embedded --property parse.headers=true --property headers.separator=|",
            1,
            r"give \|",
        ),
        ("produce --embedded --sync --command-property transactional.id=a", 1, "leave one out"),
        ("perf --embedded --throughput 0", 2, "or -1 for no limit"),
        ("perf --embedded --throughput NaN", 2, "or -1 for no limit"),
        ("perf --embedded --num-records 0", 2, "--num-records"),
        ("perf --embedded --record-size 4000000000", 2, "--record-size"),
        ("perf --embedded --num-records 5 --warmup-records 5", 1, "leaves none of the 5 records"),
    ] {
        run(&mut kuring(arguments), LINES).expect(code, &[text]);
    }
}

#[test]
fn a_closed_port_is_named_before_any_line_is_given() {
    let cluster = cluster();
    cluster.stop_broker(1).unwrap();
    let running = Running::start(&mut aimed_at(&cluster, "produce"));
    running.wait_to_hear(&format!("{} cannot be reached", cluster.bootstrap()));
    running.end().expect(0, &["0 records written, 0 not written"]);
}

#[test]
fn a_closed_port_costs_one_wait() {
    let cluster = cluster();
    cluster.stop_broker(1).unwrap();
    for (command, stop) in COMMANDS.iter().zip(["at standard input, line 1,", "at record 1 of 3"]) {
        let arguments = format!("{command} --command-property max.block.ms=2000");
        run(&mut aimed_at(&cluster, &arguments), LINES.repeat(1000))
            .expect(1, &[stop, "Connection refused", "kuring: 0 records written"]);
    }
}

#[test]
fn a_port_that_is_not_kafka_is_named() {
    let web_server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = web_server.local_addr().unwrap().to_string();
    thread::spawn(move || {
        for mut connection in web_server.incoming().flatten() {
            let _ = connection.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
            let _ = io::copy(&mut connection, &mut io::sink());
        }
    });
    let arguments = format!("produce --topic a --max-block-ms 2000 --bootstrap-server {address}");
    run(&mut kuring(&arguments), LINES).expect(1, &[&address, "HTTP", "stopped at"]);
}

#[test]
fn a_cluster_that_dies_costs_one_delivery_timeout() {
    let cluster = cluster();
    let arguments =
        "produce --sync --request-timeout-ms 2900 --command-property delivery.timeout.ms=3000";
    let mut running = Running::start(&mut aimed_at(&cluster, arguments));
    running.write("written\n");
    wait_for("the first line", || cluster.stats().records() == 1);
    cluster.stop_broker(1).unwrap();
    running.write(LINES.repeat(500));
    running.end().expect(1, &["sent nothing further: an earlier record timed out"]);
}

#[test]
fn refused_records_are_counted_and_only_the_first_are_named() {
    const TOPIC_AUTHORIZATION_FAILED: i16 = 29;
    let cluster = cluster();
    cluster.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED).times(usize::MAX)).unwrap();
    let ended = run(&mut aimed_at(&cluster, "produce"), LINES.repeat(100)).expect(
        1,
        &[
            "line 1: ",
            "TOPIC_AUTHORIZATION_FAILED",
            "0 records written, 300 not written, 0 unknown",
        ],
    );
    assert_eq!(ended.stderr.matches("standard input, line ").count(), 10);
}

#[test]
fn a_record_whose_answer_is_lost_is_unknown() {
    let cluster = cluster();
    cluster.inject(Fault::write_then_disconnect()).unwrap();
    run(&mut aimed_at(&cluster, "produce --message-send-max-retries 0"), "a\n")
        .expect(1, &["may or may not be written", "0 records written, 0 not written, 1 unknown"]);
}

#[test]
fn lines_for_a_closed_port_are_counted_as_not_written() {
    let cluster = cluster();
    cluster.stop_broker(1).unwrap();
    for arguments in [
        "produce --max-block-ms 1000",
        "-P -X message.timeout.ms=1000",
        "-P -X delivery.timeout.ms=1000 -E -q",
        "-P -m 1 -X transactional.id=a",
    ] {
        let mut running = Running::start(&mut aimed_at(&cluster, arguments));
        running.write(LINES.repeat(2));
        running.end().expect(1, &["Connection refused", "0 records written, 6 not written"]);
    }
}

#[test]
fn a_timeout_ends_a_run_whose_pipe_is_quiet() {
    let cluster = cluster();
    cluster.inject(Fault::never_answer().times(usize::MAX)).unwrap();
    let mut running =
        Running::start(&mut aimed_at(&cluster, "-P -m 60 -X message.timeout.ms=3000"));
    running.write("a\n");
    running.wait().expect(1, &["an earlier record timed out", "not read to its end", "1 unknown"]);
}
