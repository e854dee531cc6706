//! `kuring -P`. The tests in `../real_kafka.rs` compare it with kcat itself.

use std::process::Command;

use crate::support::{
    Running, TOPIC, aimed_at, cluster, file, kuring, run, shown, values, wait_for,
};
use kuring_testkit::{Cluster, Codec, Fault};

#[test]
fn input_is_split_as_the_flags_say() {
    let cases: [(&str, &str, &[&str]); 10] = [
        ("-P", "a\r\n\nb", &[" ~ a\\r", " ~ b"]),
        ("-PK:", "k:v:w\n:\nv\n", &[" k v:w", "  ", " ~ v"]),
        ("-ZPK :", ":v\nk:\nv\n", &[" ~ v", " k ~", " ~ v"]),
        ("-Z -K: -k fixed -P", ":v\nk:v\nv\n", &[" fixed v", " k v", " fixed v"]),
        ("-P -K=", "k=v\n", &[" k v"]),
        ("-K -P -P", "k-Pv\n", &[" k v"]),
        (r"-P -D\r\n -K\t", "k\ta\nb\r\nc", &[" k a\\nb", " ~ c"]),
        (r"-P -D \x00", "a\nb\0c\0", &[" ~ a\\nb", " ~ c"]),
        ("-P -c 2", "a\n\nb\nc\n", &[" ~ a", " ~ b"]),
        ("-P -H a=1=2 -H b -H a=", "v\n", &["[a=1=2][b=~][a=] ~ v"]),
    ];
    for (flags, input, expected) in cases {
        let cluster = cluster();
        run(&mut aimed_at(&cluster, flags), input).expect(0, &[]);
        assert_eq!(shown(&cluster), expected, "{flags}");
    }
}

#[test]
fn a_value_or_a_subcommands_argument_does_not_ask_for_kcat() {
    for arguments in ["-K -P", "-kP", "produce --embedded -P", "-- -P"] {
        let ended = run(&mut kuring(arguments), "").expect(2, &[]);
        assert!(!ended.stderr.contains("-b BROKERS"), "{}", ended.stderr);
    }
}

#[test]
fn a_file_is_one_record_unless_it_is_to_be_split() {
    let (lines, empty, large) = (file("a:1\nb:2\n"), file(""), file("x".repeat(2_000_000)));
    let cluster = cluster();
    let mut command = aimed_at(&cluster, "-P -K: -k key");
    let too_large = format!("{}: the file has 2000000 bytes", large.path().display());
    run(command.args([empty.path(), large.path(), lines.path()]), "").expect(1, &[&too_large]);
    run(aimed_at(&cluster, "-P -K: -l").arg(lines.path()), "").expect(0, &[]);
    assert_eq!(shown(&cluster), [" key a:1\\nb:2\\n", " a 1", " b 2"]);
}

#[test]
fn keys_are_hashed_as_librdkafka_hashes_them() {
    for (flags, partition) in [("", 9), ("-X partitioner=murmur2_random", 10), ("-p 3", 3)] {
        let cluster = Cluster::start(1).unwrap();
        cluster.create_topic(TOPIC, 15).unwrap();
        run(&mut aimed_at(&cluster, &format!("-P -k TT0124 {flags}")), "v").expect(0, &[]);
        assert_eq!(cluster.records(TOPIC, partition).unwrap().len(), 1, "{flags}");
    }
}

#[test]
fn the_defaults_are_librdkafkas_but_for_idempotence() {
    let cluster = cluster();
    run(&mut aimed_at(&cluster, "-P"), format!("a\n{}", "x".repeat(1_000_001)))
        .expect(1, &["line 2: the line has 1000001 bytes, and max.request.size allows 1000000"]);
    let (stats, batch) = (cluster.stats(), cluster.batches(TOPIC, 0).unwrap().remove(0));
    assert_eq!((stats.last_client_id(), stats.last_acks()), (Some("rdkafka"), Some(-1)));
    assert_eq!((batch.producer_id() >= 0, batch.codec()), (true, Codec::None));
}

#[test]
fn idempotence_is_off_only_when_the_flags_exclude_it() {
    for (setting, is_idempotent) in [
        ("max.in.flight=1000000", true),
        ("max.in.flight.requests.per.connection=6", true),
        ("enable.idempotence=false", false),
        ("acks=1", false),
        ("retries=0", false),
    ] {
        let cluster = cluster();
        run(&mut aimed_at(&cluster, &format!("-P -X {setting}")), "a").expect(0, &[]);
        let batch = cluster.batches(TOPIC, 0).unwrap().remove(0);
        assert_eq!(batch.producer_id() >= 0, is_idempotent, "{setting}");
    }
}

#[test]
fn an_empty_partitioner_class_leaves_kcats_partitioner() {
    assert!(dump(&mut kuring("-P -X partitioner.class=")).contains("= consistent_random\n"));
}

#[test]
fn of_two_values_for_a_setting_the_later_wins() {
    let config = file("compression.type=lz4\n");
    for (flags, codec) in [
        ("-z gzip -F FILE", Codec::Lz4),
        ("-F FILE -z gzip", Codec::Gzip),
        ("-z gzip -X topic.compression.codec=zstd", Codec::Zstd),
    ] {
        let (cluster, flags) = (cluster(), flags.replace("FILE", config.path().to_str().unwrap()));
        run(&mut aimed_at(&cluster, &format!("-P {flags}")), "a".repeat(999)).expect(0, &[]);
        assert_eq!(cluster.batches(TOPIC, 0).unwrap()[0].codec(), codec, "{flags}");
    }
}

#[test]
fn the_file_of_settings_is_found_where_kcat_finds_it() {
    let (home, named, given) =
        (tempfile::tempdir().unwrap(), file("client.id=named"), file("client.id=given"));
    std::fs::create_dir(home.path().join(".config")).unwrap();
    std::fs::write(home.path().join(".config/kcat.conf"), "client.id=home").unwrap();
    let given = format!("-F {}", given.path().display());
    for (flags, has_variable, id) in [
        ("", false, "home"),
        ("", true, "named"),
        (&given, true, "given"),
        ("-F none", false, "rdkafka"),
        ("-X client.id=flag", true, "flag"),
    ] {
        let mut command = kuring(&format!("-P {flags}"));
        command.env("HOME", home.path());
        command.envs(has_variable.then_some(("KCAT_CONFIG", named.path())));
        assert!(dump(&mut command).contains(&format!("client.id = {id}\n")), "{flags}");
    }
}

#[test]
fn a_dump_shows_the_default_port_and_no_secret() {
    let secrets = "-X sasl.password=hunter2 -X sasl.oauthbearer.client.secret=hunter2";
    let dump = dump(&mut kuring(&format!("-P -b a,b:1,[::1],SSL://c {secrets}")));
    assert!(!dump.contains("hunter2"), "{dump}");
    assert!(dump.contains("bootstrap.servers = a:9092,b:1,[::1]:9092,SSL://c:9092\n"), "{dump}");
    assert!(dump.contains("sasl.password = (hidden)\n"), "{dump}");
    assert!(run(&mut kuring("-P -X list"), "").expect(0, &[]).stdout.contains("linger.ms"));
}

#[test]
fn a_transaction_holds_all_of_the_input_or_none() {
    let cluster = cluster();
    let arguments = "-P -m 60 -X transactional.id=import";
    run(&mut aimed_at(&cluster, arguments), format!("a\n{}\nc\n", "x".repeat(1_000_001)))
        .expect(1, &["line 2", "the transaction is aborted", "0 records written, 3 not written"]);
    run(&mut aimed_at(&cluster, arguments), "d\ne\n").expect(0, &["2 records written"]);
    assert_eq!(values(&cluster), [b"d", b"e"]);
}

#[test]
fn with_e_a_timeout_does_not_stop_the_run() {
    let cluster = cluster();
    cluster.inject(Fault::never_answer().times(usize::MAX)).unwrap();
    let arguments = "-P -E -X message.timeout.ms=3000 -X max.block.ms=60000";
    let mut running = Running::start(&mut aimed_at(&cluster, arguments));
    running.write("lost\n");
    running.wait_to_hear("line 1: ");
    cluster.clear_faults();
    cluster.drop_connections();
    running.write("b\n");
    wait_for("the second line", || cluster.stats().records() == 1);
    running.end().expect(1, &["1 records written"]);
}

#[test]
fn a_cluster_that_answers_may_take_longer_than_m_to_get_ready() {
    let cluster = Cluster::builder().auto_create(false).start().unwrap();
    let mut running = Running::start(&mut aimed_at(&cluster, "-P -m 2"));
    running.write("a\n");
    wait_for("the cluster is asked", || cluster.stats().metadata_requests() > 0);
    // Nothing outside shows that -m has passed.
    std::thread::sleep(std::time::Duration::from_secs(3));
    cluster.create_topic(TOPIC, 1).unwrap();
    running.end().expect(0, &["1 records written"]);
}

#[test]
fn output_is_as_much_as_is_asked_for() {
    let cluster = cluster();
    let quiet = run(&mut aimed_at(&cluster, "-PqT -K:"), "k:a\n\nb").expect(0, &[]);
    assert_eq!((&*quiet.stdout, &*quiet.stderr), ("k:a\nb\n", ""));
    run(&mut aimed_at(&cluster, "-Pvv"), "c\n")
        .expect(0, &["line 1: written to partition 0 at offset 2"]);
}

#[test]
fn a_bad_argument_is_named() {
    let cluster = cluster();
    for (flags, code, text) in [
        ("-p 1", 1, "no such partition"),
        ("-p -2", 2, "-p"),
        ("-z brotli", 1, "brotli"),
        ("-X acks", 1, "expected KEY=VALUE"),
        ("-X linger=5", 1, "did you mean linger.ms?"),
        ("-H =v", 2, "expected NAME=VALUE"),
        (r"-D \xg", 2, "hex digits"),
        ("-C", 2, "-C"),
        ("--failed-file left Cargo.toml", 1, "add -l"),
    ] {
        run(&mut aimed_at(&cluster, &format!("-P {flags}")), "a\n").expect(code, &[text]);
    }
    run(aimed_at(&cluster, "-P").args(["-D", ""]), "a\n").expect(1, &["-D is empty"]);
    run(&mut kuring("-P -t a"), "a\n").expect(1, &["give -b HOST:PORT"]);
    run(kuring("-P -b").arg(cluster.bootstrap()), "a\n").expect(1, &["give -t TOPIC"]);
    assert_eq!(cluster.stats().records(), 0);
}

fn dump(command: &mut Command) -> String {
    run(command.args(["-X", "dump"]), "").expect(0, &[]).stdout
}
