//! Settings that were written for librdkafka.

use std::time::Duration;

use super::{accepted, assert_refused, ms, parse, warnings};

#[test]
fn its_spellings_do_what_javas_do() {
    for (its, java) in [
        ("enable.idempotence=0", "enable.idempotence=false"),
        ("enable.idempotence=F", "enable.idempotence=false"),
        ("enable.gapless.guarantee=1", "enable.gapless.guarantee=true"),
        ("enable.gapless.guarantee=t", "enable.gapless.guarantee=true"),
        ("batch.size=0x100", "batch.size=256"),
        ("retry.backoff.ms=250.0", "retry.backoff.ms=250"),
        ("delivery.timeout.ms=0", "delivery.timeout.ms=unlimited"),
        ("compression.codec=inherit", ""),
        ("compression.codec=SNAPPY;topic.compression.codec=Inherit", "compression.type=snappy"),
        ("transactional.id=", ""),
        ("transactional.id=a;enable.gapless.guarantee=true", "transactional.id=a"),
    ] {
        let [by_its, by_java] =
            [its, java].map(|given| accepted(&format!("topic.partitioner=murmur2_random;{given}")));
        assert_eq!(by_its, by_java, "{its}");
    }
    for wrong in [
        "enable.idempotence=2",
        "batch.size=0x",
        "batch.size=1.5",
        "batch.size=0x-1",
        "security.protocol=",
    ] {
        assert_refused(wrong, &["expected"]);
    }
}

#[test]
fn of_its_two_times_for_metadata_the_shorter_holds() {
    for (age, interval, expected) in
        [(60_000, 20_000, 20_000), (900_000, 400_000, 400_000), (5000, 20_000, 5000), (7, -1, 7)]
    {
        let both =
            format!("metadata.max.age.ms={age};topic.metadata.refresh.interval.ms={interval}");
        assert_eq!(accepted(&both).metadata_age_max, ms(expected));
        assert_eq!(warnings(&both), [""; 0]);
    }
    assert_eq!(accepted("topic.metadata.refresh.interval.ms=400000").metadata_age_max, ms(400_000));
}

#[test]
fn each_alias_does_what_javas_key_does() {
    for (alias, java) in [
        ("bootstrap.servers=;metadata.broker.list=b:2", "bootstrap.servers=b:2"),
        ("request.required.acks=1", "acks=1"),
        ("topic.request.required.acks=0", "acks=0"),
        ("message.send.max.retries=3", "retries=3"),
        ("max.in.flight=2", "max.in.flight.requests.per.connection=2"),
        ("message.timeout.ms=300000", "delivery.timeout.ms=300000"),
        ("message.timeout.ms=0", "delivery.timeout.ms=unlimited"),
        ("queue.buffering.max.ms=0.5", "linger.ms=0.5"),
        ("queue.buffering.max.kbytes=100", "buffer.memory=102400"),
        ("message.max.bytes=2000", "max.request.size=2000"),
        ("compression.codec=snappy", "compression.type=snappy"),
        (
            "compression.codec=zstd;compression.level=7",
            "compression.type=zstd;compression.zstd.level=7",
        ),
        (
            "compression.codec=gzip;compression.level=12",
            "compression.type=gzip;compression.gzip.level=9",
        ),
        ("compression.codec=lz4;compression.level=0", "compression.type=lz4"),
        ("socket.send.buffer.bytes=5000", "send.buffer.bytes=5000"),
        ("socket.receive.buffer.bytes=5000", "receive.buffer.bytes=5000"),
        ("topic.metadata.refresh.interval.ms=10", "metadata.max.age.ms=10"),
    ] {
        let [by_alias, by_java] =
            [alias, java].map(|given| accepted(&format!("{given};partitioner=murmur2_random")));
        assert_eq!(by_alias, by_java, "{alias}");
        assert_eq!(warnings(alias), [""; 0]);
    }
}

#[test]
fn two_names_that_disagree_are_refused_only_where_the_clients_would_write_differently() {
    assert_eq!(warnings("acks=all;request.required.acks=-1"), [""; 0]);
    assert_refused(
        "acks=all;request.required.acks=0",
        &["acks", "request.required.acks", "remove"],
    );
    assert_refused("metadata.broker.list=b:2", &["bootstrap.servers", "disagree"]);
    assert_eq!(accepted("request.required.acks=0;acks=all").acks, -1);
    assert_eq!(accepted("linger.ms=1;queue.buffering.max.ms=2").linger, ms(2));
    assert_eq!(accepted("queue.buffering.max.ms=2;linger.ms=1").linger, ms(1));

    let (config, said) = parse("max.request.size=5000;message.max.bytes=9000").unwrap();
    assert_eq!((config.request_size_max, config.key_placement_is_ambiguous), (5000, false));
    assert!(said[0].ends_with("message.max.bytes=\"9000\" is ignored"), "{said:?}");
}

#[test]
fn a_short_message_timeout_lowers_what_is_not_given() {
    let times = |settings| -> [Duration; 3] {
        let config = accepted(settings);
        [config.delivery_timeout, config.request_timeout, config.linger]
    };
    assert_eq!(times("message.timeout.ms=5000"), [5000, 4995, 5].map(ms));
    assert_eq!(times("message.timeout.ms=5000;queue.buffering.max.ms=0"), [5000, 5000, 0].map(ms));
    assert_eq!(times("message.timeout.ms=5000;request.timeout.ms=9000"), [5000, 9000, 5].map(ms));
    assert_eq!(times("message.timeout.ms=4"), [4, 2, 2].map(ms));
    assert_refused("message.timeout.ms=50;linger.ms=50", &["message.timeout.ms", "linger.ms"]);
}

#[test]
fn its_large_limits_start_with_a_warning() {
    assert_eq!(accepted("queue.buffering.max.kbytes=1048576").buffer_memory, 256 << 20);
    for (setting, phrase) in [
        ("queue.buffering.max.kbytes=1048576", "256 MiB"),
        ("max.in.flight=1000000", "5 is used"),
        ("queue.buffering.max.messages=1000000", "buffer.memory"),
    ] {
        let warnings = warnings(setting);
        assert!(matches!(&warnings[..], [only] if only.contains(phrase)), "{warnings:?}");
    }
}

#[test]
fn its_names_leave_the_place_of_a_key_open_until_a_partitioner_is_chosen() {
    for setting in [
        "message.timeout.ms=5000",
        "topic.acks=all",
        "socket.keepalive.enable=true",
        "enable.partition.eof=false",
        "enable.ssl.certificate.verification=true",
    ] {
        let is_ambiguous =
            |choice: &str| accepted(&format!("{setting};{choice}")).key_placement_is_ambiguous;
        assert!(is_ambiguous("") && is_ambiguous("partitioner.class="), "{setting}");
        for choice in [
            "partitioner=consistent_random",
            "topic.partitioner=murmur2_random",
            "partitioner.class=org.apache.kafka.clients.producer.RoundRobinPartitioner",
            "partitioner.ignore.keys=true",
        ] {
            assert!(!is_ambiguous(choice), "{setting} with {choice}");
        }
    }
}

#[test]
fn the_keys_that_kuring_has_adopted_do_not_count_as_its_names() {
    let config = accepted(
        "security.protocol=SASL_SSL;sasl.mechanism=PLAIN;sasl.username=a;sasl.password=b;\
         ssl.ca.location=c;ssl.certificate.location=d;ssl.key.location=e;\
         enable.gapless.guarantee=true",
    );
    assert!(!config.key_placement_is_ambiguous);
}

#[test]
fn idempotence_is_optional_under_its_names_unless_something_asks_for_it() {
    let with = |others: &str| accepted(&format!("message.timeout.ms=5000;{others}"));
    for others in ["", "acks=all", "max.in.flight=1000000"] {
        assert!(with(others).idempotent && with(others).idempotence_is_optional, "{others}");
    }
    for others in [
        "enable.idempotence=true",
        "transactional.id=a",
        "enable.gapless.guarantee=true",
        "enable.idempotence=false",
        "acks=1",
    ] {
        assert!(!with(others).idempotence_is_optional, "{others}");
    }
}

#[test]
fn retries_are_counted_its_way_only_under_its_names() {
    for (settings, expected) in [
        ("message.send.max.retries=2", true),
        ("retries=2;queue.buffering.max.ms=1", true),
        ("retries=2;linger.ms=1", false),
    ] {
        assert_eq!(accepted(settings).retries_count_as_librdkafka, expected, "{settings}");
    }
}

#[test]
fn its_request_timeout_limits_the_broker_and_its_socket_timeout_the_client() {
    for (settings, broker, client) in [
        ("request.timeout.ms=1000", 1000, 1000),
        ("request.timeout.ms=1000;message.timeout.ms=300000", 1000, 60_000),
        ("topic.request.timeout.ms=1000", 1000, 60_000),
        ("request.timeout.ms=1000;message.timeout.ms=8000", 1000, 4000),
        ("request.timeout.ms=1000;socket.timeout.ms=3000", 1000, 3000),
        ("socket.timeout.ms=45000", 30_000, 45_000),
        ("socket.timeout.ms=10", 30_000, 30_000),
        ("message.timeout.ms=300000", 30_000, 30_000),
    ] {
        let config = accepted(settings);
        let waits = (config.broker_timeout, config.request_timeout);
        assert_eq!(waits, (ms(broker), ms(client)), "{settings}");
    }
}
