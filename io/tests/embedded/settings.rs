//! Settings that `build` refuses, and what it says.

use kuring::{Builder, Producer};

use crate::staging::*;
use crate::support::*;

#[track_caller]
fn assert_refused(settings: &[(&str, &str)], phrases: &[&str]) {
    let port = DeadPort::new();
    let builder = Driver::POLL.builder(&port.address(), settings);
    assert_error(&builder.build().unwrap_err(), ErrorKind::Config, phrases);
}

#[test]
fn an_unknown_key_gets_the_nearest_suggested() {
    for (typed, meant) in [
        ("linger", "linger.ms"),
        ("lingr.ms", "linger.ms"),
        ("batch_size", "batch.size"),
        ("bootstrap.server", "bootstrap.servers"),
        ("ACKS", "acks"),
    ] {
        assert_refused(&[(typed, "1")], &[typed, &format!("did you mean {meant}?")]);
    }
    assert_refused(&[("colour", "red")], &["unknown setting", "colour", "docs/settings.md"]);
}

#[test]
fn a_bad_value_is_shown_with_what_was_expected() {
    for (key, value, expected) in [
        ("acks", "2", "all"),
        ("linger.ms", "-1", "from 0"),
        ("linger.ms", "NaN", "milliseconds"),
        ("linger.ms", "5ms", "such as 5"),
        ("batch.size", "16k", "whole number"),
        ("buffer.memory", "100", "16384"),
        ("retries", "", "whole number"),
        ("max.in.flight.requests.per.connection", "0", "from 1"),
        ("enable.idempotence", "yes", "true or false"),
        ("io.backend", "epoll", "io_uring or poll"),
        ("sender.idle", "sleep", "park or spin"),
        ("sender.cpu", "-1", "from 0"),
        ("threads.cpus", "3-1", "such as 3 or 0-3,8"),
        ("compression.type", "brotli", "none"),
    ] {
        assert_refused(&[(key, value)], &[key, &format!("{value:?}"), expected]);
    }
}

#[test]
fn settings_that_conflict_are_both_named() {
    let idempotent = ("enable.idempotence", "true");
    for settings in [
        [idempotent, ("acks", "1")],
        [idempotent, ("retries", "0")],
        [idempotent, ("max.in.flight.requests.per.connection", "6")],
        [("delivery.timeout.ms", "1000"), ("linger.ms", "2000")],
    ] {
        assert_refused(&settings, &settings.map(|(key, _)| key));
    }
}

#[test]
fn a_bad_bootstrap_entry_is_named() {
    let port = DeadPort::new();
    for entry in ["127.0.0.1:", "127.0.0.1:port", "127.0.0.1:0", "127.0.0.1:65536", "[::1]:"] {
        let list = format!("{},{entry}", port.address());
        assert_refused(&[("bootstrap.servers", &list)], &[&format!("{entry:?} is not host:port")]);
    }
    assert_refused(&[("bootstrap.servers", " , ")], &["bootstrap.servers", "host:port"]);
}

#[test]
fn a_listener_and_a_queue_exclude_each_other() {
    let port = DeadPort::new();
    let error = Producer::builder(port.address()).listener(|_, _| {}).build_polled().unwrap_err();
    assert_error(&error, ErrorKind::Config, &["listener", "queue"]);
}

#[test]
fn memory_that_cannot_be_had_is_an_error() {
    let port = DeadPort::new();
    let error = Producer::builder(port.address()).set("buffer.memory", 1_u64 << 60).build();
    assert_error(&error.unwrap_err(), ErrorKind::System, &["buffer.memory"]);
}

#[test]
fn a_builder_never_shows_values() {
    let builder: Builder = Producer::builder("").set("sasl.password", "hunter2");
    let shown =
        format!("{builder:?} {:?}", Producer::builder("").set("sasl.password", "hunter2").build());
    assert!(shown.contains("sasl.password") && !shown.contains("hunter2"), "{shown}");
}

#[apply(over_both_drivers)]
fn the_extremes_of_the_ranges_work(driver: Driver) {
    let longest = i64::MAX.to_string();
    let timeouts = [
        "max.block.ms",
        "metadata.max.age.ms",
        "metadata.max.idle.ms",
        "connections.max.idle.ms",
        "metadata.recovery.rebootstrap.trigger.ms",
    ];
    let backoffs = ["retry.backoff.max.ms", "socket.connection.setup.timeout.ms"];
    let cases = [
        timeouts.iter().chain(&backoffs).map(|key| (*key, &*longest)).collect(),
        vec![("request.timeout.ms", "2147483647"), ("delivery.timeout.ms", "2147483647")],
        vec![("send.buffer.bytes", "1"), ("receive.buffer.bytes", "2147483647")],
        vec![("connections.max.idle.ms", "1"), ("metadata.recovery.rebootstrap.trigger.ms", "0")],
        vec![("batch.size", "0"), ("buffer.memory", "16384"), ("client.id", "")],
        vec![("batch.size", "2147483647"), ("max.request.size", "2147483647")],
        vec![
            ("metadata.max.age.ms", "0"),
            ("retry.backoff.ms", "0"),
            ("reconnect.backoff.ms", "0"),
        ],
        vec![("acks", "nonsense"), (" acks ", " ALL ")],
    ];
    for settings in cases {
        let rig = Rig::new(driver, 3);
        let (producer, topic) = rig.start(&settings);
        let sent = send_around(&topic, 3, 0..300);
        producer.close(std::time::Duration::MAX).unwrap();
        rig.assert_log_is_as(&all_written(sent));
    }
}

#[test]
fn brokers_see_the_client_id_or_a_number_of_each_producers_own() {
    let seen = |settings: &[(&str, &str)]| {
        let rig = Rig::on_one_broker(Driver::POLL, 1);
        let (producer, _topic) = rig.start(settings);
        let id = rig.cluster.stats().last_client_id().unwrap().to_owned();
        assert_eq!(producer.metrics().client_id, id);
        id
    };
    assert_eq!([seen(&[("client.id", "billing")]), seen(&[("client.id", "")])], ["billing", ""]);
    let [first, second] = [seen(&[]), seen(&[])];
    assert!(first.starts_with("producer-") && second.starts_with("producer-") && first != second);
}

#[test]
fn a_short_message_timeout_fails_a_record_in_that_time() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (_producer, topic) = rig.start(&[("message.timeout.ms", "1500")]);
    rig.cluster.hold_answers(1).unwrap();
    let error = outcome(send_to(&topic, 0, 0)).unwrap_err();
    assert_error(&error, ErrorKind::TimedOut, &["(1.5s)"]);
    wait_until("it was sent", || rig.cluster.stats().last_produce_timeout_ms() == Some(1495));
}

#[test]
fn under_librdkafkas_names_an_answer_may_take_longer_than_request_timeout_ms() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (_producer, topic) = rig.start(&[("topic.request.timeout.ms", "50")]);
    rig.inject(kuring_testkit::Fault::delay(2 * MOMENT).times(usize::MAX));
    outcome(send_to(&topic, 0, 0)).unwrap();
    let stats = rig.cluster.stats();
    assert_eq!((stats.produce_requests(), stats.last_produce_timeout_ms()), (1, Some(50)));
}

/// A program that prints a client's settings gives them all, and those with no default as empty.
#[cfg(all(feature = "tls", feature = "sasl"))]
#[test]
fn every_default_of_java_or_of_librdkafka_at_once_writes_under_each_protocol() {
    use kuring_testkit::{Cluster, SaslConfig, SaslMechanism};

    let java = include_str!("../../../golden/java-settings.txt");
    let librdkafka = include_str!("../../../golden/librdkafka-settings.txt");
    let login = |mechanism| SaslConfig::new(mechanism).user("app", "secret");
    for cluster in [
        Cluster::builder(),
        Cluster::builder().tls(true),
        Cluster::builder().sasl(login(SaslMechanism::Plain)),
        Cluster::builder().tls(true).sasl(login(SaslMechanism::ScramSha256)),
    ] {
        let rig = Rig::on(cluster.start().unwrap(), Driver::POLL, TopicConfig::new(1));
        let write = |(number, list): (u64, &str)| {
            // librdkafka's queue is cut to 256 MiB, which is still slow to touch.
            let lines = list.lines().filter(|line| !line.starts_with("queue.buffering.max.kbytes"));
            let defaults = lines.map(|line| line.split_once('=').unwrap_or((line, "")));
            let builder = rig.builder(&[]).set_all(defaults).set_all(rig.cluster.client_settings());
            let (_producer, topic) =
                rig.start_from(builder.set("bootstrap.servers", rig.cluster.bootstrap()));
            outcome(send_to(&topic, 0, number)).unwrap()
        };
        rig.assert_log_is_as(&[(0, java), (1, librdkafka)].map(write));
    }
}
