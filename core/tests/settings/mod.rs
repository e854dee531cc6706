//! Settings as a user gives them: defaults, conflicts, spellings and mistakes.

mod java;
mod librdkafka;
mod lists;
mod references;
mod security;
mod tls;

use std::time::Duration;

use kuring_core::base::time::Backoff;
use kuring_core::config::{BackendChoice, Config, reference_page};
use kuring_core::types::error::{Error, ErrorKind};

/// `settings` is `key=value` pairs with `;` between, given after a good `bootstrap.servers`.
fn parse(settings: &str) -> Result<(Config, Vec<String>), Error> {
    let given = settings.split_terminator(';').map(|pair| pair.split_once('=').unwrap());
    Config::parse_with_warnings(
        &[vec![("bootstrap.servers", "localhost:9092")], given.collect()].concat(),
    )
}

#[track_caller]
fn accepted(settings: &str) -> Config {
    parse(settings).unwrap().0
}

#[track_caller]
fn warnings(settings: &str) -> Vec<String> {
    parse(settings).unwrap().1
}

#[track_caller]
fn assert_refused(settings: &str, mentions: &[&str]) {
    let error = parse(settings).expect_err(settings);
    assert_eq!(error.kind(), ErrorKind::Config);
    for mention in mentions {
        assert!(error.to_string().contains(mention), "{settings}: no {mention:?} in: {error}");
    }
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn backoff(base_ms: u64, max_ms: u64) -> Backoff {
    Backoff { base: ms(base_ms), max: ms(max_ms) }
}

#[test]
fn by_default_batches_grow_and_the_sender_is_neither_pinned_nor_spinning() {
    let config = accepted("");
    assert_eq!((config.batch_size, config.backend), (None, BackendChoice::Auto));
    assert_eq!((config.sender_cpus, config.sender_spins), (None, false));
}

#[test]
fn a_long_setup_timeout_is_cut_only_by_a_maximum_that_is_given() {
    let long = "socket.connection.setup.timeout.ms=60000";
    assert_eq!(accepted(long).setup_timeout, backoff(60_000, 60_000));
    let both = format!("{long};socket.connection.setup.timeout.max.ms=5");
    assert_eq!(accepted(&both).setup_timeout, backoff(60_000, 5));
}

#[test]
fn a_send_without_a_copy_needs_an_answer() {
    assert_eq!(accepted("io.zero.copy.bytes=7;acks=1").zero_copy_from, Some(7));
    assert_eq!(accepted("io.zero.copy.bytes=7;acks=0").zero_copy_from, None);
    assert!(warnings("io.zero.copy.bytes=7;acks=0")[0].contains("ignored with acks=0"));
}

#[test]
fn each_key_sets_its_own_field() {
    let config = accepted(
        "client.id=me;acks=1;retries=2;max.in.flight.requests.per.connection=3;linger.ms=4.25;\
         batch.size=5;buffer.memory=60000;max.block.ms=7;max.request.size=8;request.timeout.ms=9;\
         delivery.timeout.ms=100;retry.backoff.ms=11;retry.backoff.max.ms=12;\
         reconnect.backoff.ms=13;reconnect.backoff.max.ms=14;socket.connection.setup.timeout.ms=15;\
         socket.connection.setup.timeout.max.ms=16;metadata.max.age.ms=17;io.backend=poll;\
         sender.cpu=18;sender.idle=spin;threads.cpus=0-3, 8;buffer.lock=true",
    );
    assert_eq!(config.client_id.as_deref(), Some("me"));
    assert_eq!((config.acks, config.retries, config.in_flight_max), (1, 2, 3));
    assert_eq!((config.linger, config.batch_size), (Duration::from_micros(4250), Some(5)));
    assert_eq!((config.buffer_memory, config.block_max), (60_000, ms(7)));
    assert_eq!((config.request_size_max, config.request_timeout), (8, ms(9)));
    assert_eq!((config.delivery_timeout, config.retry_backoff), (ms(100), backoff(11, 12)));
    assert_eq!(config.reconnect_backoff, backoff(13, 14));
    assert_eq!((config.setup_timeout, config.metadata_age_max), (backoff(15, 16), ms(17)));
    assert_eq!(config.backend, BackendChoice::Poll);
    assert_eq!(config.sender_cpus.unwrap().to_string(), "18");
    assert_eq!(config.thread_cpus.unwrap().to_string(), "0-3,8");
    assert!(config.sender_spins && config.locks_buffer);
}

#[test]
fn the_later_of_two_values_wins() {
    assert_eq!(accepted("linger.ms=1;linger.ms=2").linger, ms(2));
    assert_eq!(accepted("linger.ms=soon;linger.ms=2").linger, ms(2));
}

#[test]
fn weaker_acks_or_no_retries_turn_idempotence_off_unless_it_was_asked_for() {
    for weaker in ["acks=0", "acks=1", "retries=0"] {
        assert!(!accepted(weaker).idempotent, "{weaker}");
        assert_refused(
            &format!("{weaker};enable.idempotence=true"),
            &["acks=all", "retries", "enable.idempotence=false"],
        );
    }
    assert!(accepted("acks=-1;retries=1;enable.idempotence=true").idempotent);
}

#[test]
fn idempotence_allows_at_most_five_requests_in_flight() {
    for key in ["max.in.flight.requests.per.connection", "max.in.flight"] {
        let with = |others: &str| {
            let config = accepted(&format!("{key}=6;{others}"));
            (config.idempotent, config.in_flight_max)
        };
        for others in ["", "transactional.id=a", "enable.gapless.guarantee=true"] {
            assert_eq!(with(others), (true, 5), "{key} with {others}");
        }
        for others in ["enable.idempotence=false", "acks=1", "retries=0"] {
            assert_eq!(with(others), (false, 6), "{key} with {others}");
        }
        assert_eq!(warnings(&format!("{key}=5")), [""; 0]);
        assert!(warnings(&format!("{key}=6"))[0].contains("so 5 is used"));
        let both = format!("{key}=6;enable.idempotence=true");
        assert_refused(&both, &[&format!("{key}=6"), "enable.idempotence=false"]);
    }
}

#[test]
fn the_delivery_timeout_covers_one_attempt() {
    assert_eq!(accepted("delivery.timeout.ms=30005").delivery_timeout, ms(30_005));
    let shorter = accepted("delivery.timeout.ms=30004");
    assert_eq!((shorter.delivery_timeout, shorter.request_timeout), (ms(30_004), ms(29_999)));
    assert_refused("delivery.timeout.ms=50;linger.ms=50", &["delivery.timeout.ms", "linger.ms"]);
    assert_eq!(accepted("request.timeout.ms=200000").delivery_timeout, ms(200_005));
}

#[test]
fn a_reconnect_backoff_given_without_its_maximum_does_not_grow() {
    assert_eq!(accepted("reconnect.backoff.ms=70").reconnect_backoff, backoff(70, 70));
    assert_eq!(accepted("reconnect.backoff.max.ms=70").reconnect_backoff, backoff(50, 70));
    assert_eq!(accepted("retry.backoff.ms=70").retry_backoff, backoff(70, 1000));
}

#[test]
fn bootstrap_lists_take_the_forms_of_java_and_of_librdkafka() {
    for (list, expected) in [
        ("kafka-1.example_net:9092", &[("kafka-1.example_net", 9092)][..]),
        ("PLAINTEXT://a:1,MY_LISTENER://b:65535", &[("a", 1), ("b", 65535)]),
        (" a:1 ,\tb:2 ", &[("a", 1), ("b", 2)]),
        ("a:1,,b:2,", &[("a", 1), ("b", 2)]),
        ("127.0.0.1:1,[::1]:2", &[("127.0.0.1", 1), ("::1", 2)]),
        ("PLAINTEXT://[2001:db8::7]:9092", &[("2001:db8::7", 9092)]),
        ("a,SSL://b,10.0.0.1", &[("a", 9092), ("b", 9092), ("10.0.0.1", 9092)]),
        ("[::1],::1,::1:2", &[("::1", 9092), ("::1", 9092), ("::1", 2)]),
        (":1,sasl_ssl://a:2/path,b:3/", &[("localhost", 1), ("a", 2), ("b", 3)]),
        ("A.b.:1,[fe80::1%eth0]:2", &[("A.b.", 1), ("fe80::1%eth0", 2)]),
    ] {
        let config = accepted(&format!("bootstrap.servers={list}"));
        let parsed: Vec<_> = config.bootstrap.iter().map(|at| (at.host(), at.port())).collect();
        assert_eq!(parsed, expected, "{list}");
    }
    for entry in ["[::1]:2", "[fe80::1%eth0]:2"] {
        assert_eq!(accepted(&format!("bootstrap.servers={entry}")).bootstrap[0].to_string(), entry);
    }
}

#[test]
fn a_bad_bootstrap_entry_is_named() {
    for entry in
        ["9092", "a:", "SSL://", "a:0", "a:65536", "a:-1", "a:port", "a:1 b:2", "a%b", "a/b:1"]
    {
        let list = format!("bootstrap.servers=good:1,{entry},good:2");
        assert_refused(&list, &["bootstrap.servers", &format!("{entry:?} is not host:port")]);
    }
}

#[test]
fn a_bootstrap_address_is_required() {
    assert_refused("bootstrap.servers=", &["bootstrap.servers is required"]);
    assert_refused("bootstrap.servers= , ", &["bootstrap.servers is required"]);
    let error = Config::parse(&[("acks", "1")]).unwrap_err();
    assert!(error.to_string().contains("bootstrap.servers is required"), "{error}");
}

#[test]
fn values_may_have_any_letter_case_and_spaces_around() {
    let config = accepted(
        "acks= ALL ;enable.idempotence=False;io.backend=IO_URING;sender.idle=\tSpin; retries = 3 ;\
         compression.type=NONE;security.protocol=plaintext;client.id= Mixed Case ",
    );
    assert_eq!((config.acks, config.idempotent, config.retries), (-1, false, 3));
    assert_eq!((config.backend, config.sender_spins), (BackendChoice::IoUring, true));
    assert_eq!(config.client_id.as_deref(), Some("Mixed Case"));
}

#[test]
fn a_bad_value_is_shown_with_its_key_and_what_was_expected() {
    for (key, value, expected) in [
        ("acks", "2", "all or -1 or 1 or 0"),
        ("enable.idempotence", "yes", "true or false"),
        ("retries", "-1", "0 to 2147483647"),
        ("retries", "2147483648", "0 to 2147483647"),
        ("max.in.flight.requests.per.connection", "0", "from 1 to"),
        ("batch.size", "16k", "whole number"),
        ("batch.size", "", "whole number"),
        ("buffer.memory", "16383", "16384 bytes or more"),
        ("request.timeout.ms", "1.5", "whole number"),
        ("linger.ms", "-1", "milliseconds"),
        ("linger.ms", "NaN", "milliseconds"),
        ("linger.ms", "inf", "milliseconds"),
        ("io.backend", "epoll", "auto or io_uring or poll"),
        ("compression.type", "brotli", "none"),
    ] {
        assert_refused(&format!("{key}={value}"), &[&format!("{key}={value:?}"), expected]);
    }
    assert_refused(&format!("client.id={}", "x".repeat(32_768)), &["client.id", "32767"]);
}

#[test]
fn an_unknown_key_gets_the_nearest_one_or_the_reference_page() {
    for (typed, meant) in [
        ("lingr.ms", "linger.ms"),
        ("linger", "linger.ms"),
        ("ack", "acks"),
        ("ACKS", "acks"),
        ("batch_size", "batch.size"),
        ("bootstrap.server", "bootstrap.servers"),
        ("enable.idempotency", "enable.idempotence"),
        ("max.in.flight.request", "max.in.flight.requests.per.connection"),
    ] {
        let suggestion = format!("did you mean {meant}?");
        assert_refused(&format!("{typed}=1"), &[&format!("{typed:?}"), &suggestion]);
    }
    assert_refused("colour=1", &["\"colour\"", "docs/settings.md"]);
    assert_refused("=1", &["unknown setting", "docs/settings.md"]);
}

#[test]
fn the_reference_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
    if std::env::var_os("KURING_UPDATE_DOCS").is_some() {
        std::fs::write(path, reference_page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|page| page == reference_page()),
        "docs/settings.md is out of date; rewrite it with \
         `KURING_UPDATE_DOCS=1 cargo test -p kuring-core --test core_suite settings::`"
    );
}
