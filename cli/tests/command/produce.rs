//! What `kuring produce` makes of its input.

use crate::support::{
    Running, TOPIC, aimed_at, cluster, file, kuring, run, shown, values, wait_for,
};
use kuring_testkit::{Cluster, Codec, TopicConfig};

#[test]
fn lines_arrive_as_the_bytes_that_they_are() {
    let cases: [(&[u8], &[&[u8]]); 8] = [
        (b"", &[]),
        (b"a\nb\n", &[b"a", b"b"]),
        (b"a\nno final newline", &[b"a", b"no final newline"]),
        (b"a\r\nb\r\n", &[b"a", b"b"]),
        (b"a\rb\r", &[b"a", b"b"]),
        (b"\n\r\na\n\n", &[b"", b"", b"a", b""]),
        (b"  a\tb \n", &[b"  a\tb "]),
        (b"\x00\xff\xc3\n\x80\x1a\n", &[b"\x00\xff\xc3", b"\x80\x1a"]),
    ];
    for (input, expected) in cases {
        let cluster = cluster();
        let totals =
            format!("kuring: {} records written, 0 not written, 0 unknown", expected.len());
        let ended = run(&mut aimed_at(&cluster, "produce"), input).expect(0, &[&totals]);
        assert_eq!(values(&cluster), expected);
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn a_byte_order_mark_is_sent_and_pointed_out() {
    let cluster = cluster();
    run(&mut aimed_at(&cluster, "produce"), "\u{feff}a\r\nb\r\n")
        .expect(0, &["standard input starts with a byte-order mark"]);
    assert_eq!(values(&cluster), ["\u{feff}a".as_bytes(), b"b"]);
}

#[test]
fn many_lines_keep_their_order_on_each_backend() {
    let lines: Vec<_> = (0..200_000).map(|number| format!("line {number}").into_bytes()).collect();
    for backend in ["auto", "poll"] {
        let cluster = cluster();
        let arguments = format!("produce --command-property io.backend={backend}");
        run(&mut aimed_at(&cluster, &arguments), lines.join(&b"\r\n"[..])).expect(0, &[]);
        assert!(values(&cluster) == lines);
    }
}

#[test]
fn files_go_in_order_and_their_last_lines_do_not_run_on() {
    let (cluster, first, last) = (cluster(), file("a\nb"), file("d\n"));
    let mut command = aimed_at(&cluster, "produce");
    run(command.arg(first.path()).arg("-").arg(last.path()), "c").expect(0, &[]);
    assert_eq!(values(&cluster), [b"a", b"b", b"c", b"d"]);
}

#[test]
fn a_file_that_cannot_be_read_is_named_before_anything_is_sent() {
    let (cluster, good, directory) = (cluster(), file("a\n"), tempfile::tempdir().unwrap());
    let missing = directory.path().join("missing.txt");
    for (bad, why) in [(missing.as_path(), "No such file"), (directory.path(), "is a directory")] {
        run(aimed_at(&cluster, "produce").args([good.path(), bad]), "")
            .expect(1, &[bad.to_str().unwrap(), why]);
    }
    assert_eq!(cluster.stats().connections(), 0);
}

#[test]
fn a_slow_pipes_lines_go_out_as_they_come() {
    let cluster = cluster();
    let mut running = Running::start(&mut aimed_at(&cluster, "produce"));
    for (count, piece) in (1..).zip(["a\nb", "c\r", "\nd\n"]) {
        running.write(piece);
        wait_for("the line to arrive", || cluster.stats().records() == count);
    }
    running.end().expect(0, &[]);
    assert_eq!(values(&cluster), [&b"a"[..], b"bc", b"d"]);
}

#[test]
fn a_line_that_is_too_long_is_named_and_the_rest_carry_on() {
    let cluster = cluster();
    // The third is within the limit until it has a batch around it.
    let lines = [1, 3_000_000, 1 << 20, (1 << 20) - 100, 2].map(|len| vec![b'x'; len]);
    let input = file(lines.join(&b'\n'));
    let path = input.path().display();
    run(aimed_at(&cluster, "produce").arg(input.path()), "").expect(
        1,
        &[
            &format!(
                "{path}, line 2: the line has 3000000 bytes, and max.request.size allows 1048576"
            ),
            &format!("{path}, line 3: topic events: the record takes"),
            "3 records written, 2 not written, 0 unknown",
        ],
    );
    assert_eq!(values(&cluster).iter().map(Vec::len).collect::<Vec<_>>(), [1, (1 << 20) - 100, 2]);
}

#[test]
fn the_limit_on_a_line_follows_max_request_size() {
    let cluster = Cluster::start(1).unwrap();
    let roomy = TopicConfig::new(1).set("max.message.bytes", 4_000_000);
    cluster.create_topic_with(TOPIC, &roomy).unwrap();
    let line = vec![b'x'; 3_000_000];
    run(&mut aimed_at(&cluster, "produce --command-property max.request.size=4000000"), &line)
        .expect(0, &[]);
    assert!(values(&cluster) == [line]);
}

#[test]
fn a_line_that_the_broker_refuses_is_named_and_the_rest_carry_on() {
    let cluster = Cluster::start(1).unwrap();
    cluster.create_topic_with(TOPIC, &TopicConfig::new(1).set("max.message.bytes", 500)).unwrap();
    let (first, second) = (file("a\n"), file(format!("b\n{}\nc\n", "x".repeat(1000))));
    let place = format!("{}, line 2: ", second.path().display());
    run(aimed_at(&cluster, "produce").args([first.path(), second.path()]), "")
        .expect(1, &[&place, "MESSAGE_TOO_LARGE", "3 records written, 1 not written"]);
    assert_eq!(values(&cluster), [b"a", b"b", b"c"]);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_input_or_with_a_line() {
    const MEBIBYTES: usize = 200;
    let mut running = Running::start(&mut kuring("produce --embedded --max-memory-bytes 4000000"));
    let lines = format!("{}\n", "x".repeat(1023)).repeat(1024);
    let part_of_a_line = "x".repeat(1 << 20);
    for piece in [&lines, &part_of_a_line] {
        (0..MEBIBYTES).for_each(|_| running.write(piece));
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.child.id())).unwrap();
    let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap();
    assert!(peak.parse::<usize>().unwrap() < MEBIBYTES * 1024 / 2, "the peak was {peak} KiB");
    running
        .end()
        .expect(1, &["line 204801: the line has 209715200 bytes", "received 204800 records"]);
}

#[test]
fn keys_end_at_the_first_separator() {
    for (property, separator) in [("parse.key=TRUE", "\t"), ("key.separator= => ", " => ")] {
        let cluster = cluster();
        let mut command = aimed_at(&cluster, "produce --reader-property parse.key=true");
        command.args(["--reader-property", property]);
        run(&mut command, "k|v|w\r\n|v\r\nk|\r\n".replace('|', separator)).expect(0, &[]);

        let records = cluster.records(TOPIC, 0).unwrap();
        let keys: Vec<_> = records.iter().map(|record| record.key().unwrap()).collect();
        assert_eq!(keys, [&b"k"[..], b"", b"k"]);
        assert_eq!(values(&cluster), [format!("v{separator}w").as_bytes(), b"v", b""]);
    }
}

#[test]
fn a_line_without_its_key_separator_stops_the_run() {
    let cluster = cluster();
    run(&mut aimed_at(&cluster, "produce --reader-property parse.key=true"), "k\ta\nb\nk\tc\n")
        .expect(1, &["stopped at standard input, line 2", r#"no key separator "\t""#]);
    assert_eq!(values(&cluster), [b"a"]);
}

#[test]
fn sync_sends_one_record_at_a_time_without_lingering() {
    let cluster = cluster();
    run(&mut aimed_at(&cluster, "produce --sync --timeout 1000000"), "a\nb\nc\n").expect(0, &[]);
    assert_eq!((cluster.stats().produce_requests(), cluster.stats().records()), (3, 3));
}

#[test]
fn a_flag_beats_its_property_and_neither_leaves_the_default() {
    for (flags, acks) in [
        ("", -1),
        ("--command-property acks=1", 1),
        ("--request-required-acks -1 --command-property acks=1", -1),
    ] {
        let cluster = cluster();
        run(&mut aimed_at(&cluster, &format!("produce {flags}")), "a\n").expect(0, &[]);
        assert_eq!(cluster.stats().last_acks(), Some(acks), "{flags}");
    }
}

#[test]
fn each_single_setting_flag_reaches_its_setting() {
    for (flag, key) in [
        ("batch-size", "batch.size"),
        ("max-block-ms", "max.block.ms"),
        ("max-memory-bytes", "buffer.memory"),
        ("max-partition-memory-bytes", "batch.size"),
        ("socket-buffer-size", "send.buffer.bytes"),
        ("compression-codec", "compression.type"),
        ("message-send-max-retries", "retries"),
        ("metadata-expiry-ms", "metadata.max.age.ms"),
        ("request-required-acks", "acks"),
        ("request-timeout-ms", "request.timeout.ms"),
        ("retry-backoff-ms", "retry.backoff.ms"),
        ("timeout", "linger.ms"),
    ] {
        run(&mut kuring(&format!("produce --embedded --{flag} lots")), "")
            .expect(1, &[&format!("kuring: {key}=\"lots\": expected")]);
    }
}

#[test]
fn headers_and_nulls_are_read_as_the_properties_say() {
    let cases: [(&str, &str, &[&str]); 4] = [
        ("parse.headers=true", "a:1,b:,a:2:3,\tv\tw\n", &["[a=1][b=][a=2:3] ~ v\\tw"]),
        (
            "parse.headers=true parse.key=true null.marker=nil",
            "a:nil\tnil\tnil\nnil\tk\tnil!\n",
            &["[a=~] ~ ~", " k nil!"],
        ),
        (
            "parse.headers=true parse.key=true ignore.error=true",
            "v\na,b:1\tv\n\tk\tv\n",
            &[" ~ v", "[a=~][b=1] ~ v", "[=~] k v"],
        ),
        (
            r"parse.headers=true headers.separator=\|+ headers.delimiter=## headers.key.separator==",
            "a=1||b=2##v\n",
            &["[a=1][b=2] ~ v"],
        ),
    ];
    for (properties, input, expected) in cases {
        let cluster = cluster();
        let mut command = aimed_at(&cluster, "produce");
        command.args(properties.split(' ').flat_map(|property| ["--reader-property", property]));
        run(&mut command, input).expect(0, &[]);
        assert_eq!(shown(&cluster), expected);
    }
}

#[test]
fn headers_that_cannot_be_read_stop_the_run() {
    let cases: [(&[u8], &str); 4] = [
        (b"v", r#"no headers delimiter "\t""#),
        (b"a:1,b\tv", r#"no headers key separator ":""#),
        (b"nil:1\tv", "a key cannot be null"),
        (b"\xff:1\tv", "not UTF-8"),
    ];
    for (line, why) in cases {
        let flags = "produce --embedded --property parse.headers=true --property null.marker=nil";
        run(&mut kuring(flags), [b"a:1\tv\n", line, b"\na:1\tv\n"].concat())
            .expect(1, &["line 2", why, "1 records written, 2 not written"]);
    }
}

#[test]
fn the_old_spellings_mean_what_the_new_ones_do() {
    let (cluster, config) = (cluster(), file("client.id=old\nacks=0\n"));
    let mut command = kuring(&format!(
        "produce --broker-list {} --topic {TOPIC} --producer-property acks=1 --property \
         parse.key=true --line-reader kafka.tools.ConsoleProducer$LineMessageReader",
        cluster.bootstrap()
    ));
    run(command.arg("--producer.config").arg(config.path()), "k\tv\n").expect(0, &[]);
    assert_eq!(shown(&cluster), [" k v"]);
    let stats = cluster.stats();
    assert_eq!((stats.last_client_id(), stats.last_acks()), (Some("old"), Some(1)));
}

#[test]
fn the_codec_is_gzip_unless_it_is_named() {
    for (flags, codec) in [
        ("--compression-codec", Codec::Gzip),
        ("--compression-codec zstd --command-property compression.codec=lz4", Codec::Zstd),
        ("--command-property compression.type=lz4", Codec::Lz4),
    ] {
        let cluster = cluster();
        run(&mut aimed_at(&cluster, &format!("produce {flags}")), "a".repeat(999)).expect(0, &[]);
        assert_eq!(cluster.batches(TOPIC, 0).unwrap()[0].codec(), codec);
    }
}

#[test]
fn help_has_examples_and_there_is_a_version() {
    for (command, example) in [("produce", "| kuring produce"), ("-P", "| kuring -P")] {
        let output =
            |flag| run(&mut kuring(&format!("{command} {flag}")), "").expect(0, &[]).stdout;
        assert!(output("--help").contains(example));
        assert_eq!(output("--version"), format!("kuring {}\n", env!("CARGO_PKG_VERSION")));
    }
}
