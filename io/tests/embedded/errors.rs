//! What an error says of another try, and errors and outcomes that a user's test makes.

use std::time::Duration;

use kuring::{Recovery, TimestampType, Undelivered, broker_code};
use kuring_testkit::{Cluster, Fault, RequestKind};

use crate::staging::*;
use crate::support::*;

/// The codes whose exception is a `RetriableException` in Java 4.4.
const RETRIABLE_IN_JAVA: [i16; 32] = [
    2, 3, 5, 6, 7, 9, 13, 14, 15, 16, 19, 20, 41, 51, 56, 70, 71, 72, 74, 75, 78, 80, 83, 84, 88,
    89, 100, 103, 106, 122, 123, 133,
];

/// Java recovers from these too, by a new epoch or a new bootstrap, and so has no class for them.
const RECOVERED_IN_JAVA: [i16; 4] = [
    broker_code::OUT_OF_ORDER_SEQUENCE_NUMBER,
    broker_code::INVALID_PRODUCER_EPOCH,
    broker_code::UNKNOWN_PRODUCER_ID,
    broker_code::REBOOTSTRAP_REQUIRED,
];

fn advice(error: &Error) -> (ErrorKind, bool, Option<Fate>) {
    (error.kind(), error.is_retriable(), error.fate())
}

#[test]
fn a_brokers_code_is_retriable_as_in_java() {
    for code in -1..200 {
        let expected = RETRIABLE_IN_JAVA.contains(&code) || RECOVERED_IN_JAVA.contains(&code);
        let error = Error::new(ErrorKind::Broker, "refused").with_broker_code(code);
        assert_eq!(error.is_retriable(), expected, "{error}");
    }
}

#[test]
fn a_retriable_record_lands_when_sent_again_and_is_doubled_only_after_an_unknown_fate() {
    use {ErrorKind::*, Fate::*};
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (producer, topic) = rig.start(&[("retries", "0")]);
    let cases = [
        (Fault::error(NOT_ENOUGH_REPLICAS), Broker, NotWritten),
        (Fault::write_then_error(REQUEST_TIMED_OUT), Broker, Unknown),
        (Fault::write_then_disconnect(), Network, Unknown),
    ];
    for (number, (fault, kind, fate)) in (0..).zip(cases) {
        rig.inject(fault);
        let error = outcome(send_to(&topic, 0, number)).unwrap_err();
        assert_eq!((advice(&error), error.recovery()), ((kind, true, Some(fate)), None));
        outcome(topic.send(Record::from(error.failed_record().unwrap())).unwrap()).unwrap();
    }
    rig.assert_log([0, 1, 1, 2, 2]);
    assert_eq!(advice(&producer.flush(PATIENCE).unwrap_err()), (Undelivered, false, None));
}

#[test]
fn what_is_wrong_with_the_record_or_the_client_is_not_retriable() {
    let rig = Rig::with_topic(Driver::POLL, TopicConfig::new(1).set("max.message.bytes", 1000));
    let (producer, topic) = rig.start(&[]);
    let refusal = Fault::error(broker_code::TOPIC_AUTHORIZATION_FAILED);
    rig.inject(refusal.clone());
    let denied = outcome(send_to(&topic, 0, 0)).unwrap_err();
    assert!(matches!(denied.broker_code(), Some(broker_code::TOPIC_AUTHORIZATION_FAILED)));
    assert_eq!(denied.broker_code_name(), Some("TOPIC_AUTHORIZATION_FAILED"));

    rig.inject(refusal.on(RequestKind::Metadata).topic("secret").times(usize::MAX));
    let secret = producer.topic("secret").unwrap();
    let mut errors = vec![
        denied,
        secret.send(Record::new("")).unwrap_err(),
        secret.try_send(Record::new("")).unwrap_err().into(),
        outcome(topic.send(Record::new(&[0; 2000])).unwrap()).unwrap_err(),
        topic.send(Record::new("").timestamp(-1)).unwrap_err(),
    ];
    producer.close(PATIENCE).unwrap_err();
    errors.push(topic.send(Record::new("")).unwrap_err());
    assert!(!errors.iter().any(Error::is_retriable), "{errors:#?}");
}

#[test]
fn a_failure_that_halts_its_partition_is_not_retriable() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (_producer, topic) = rig.start(&[GAPLESS, ("retries", "1"), QUICK_RETRIES]);
    rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).times(2));
    let first = outcome(send_to(&topic, 0, 0)).unwrap_err();
    assert_eq!(advice(&first), (ErrorKind::Broker, false, Some(Fate::NotWritten)));
    assert_eq!(topic.send(Record::new("").partition(0)).unwrap_err().kind(), ErrorKind::Halted);
}

#[test]
fn a_full_slab_a_missing_topic_and_a_deadline_are_retriable() {
    let cluster = Cluster::builder().brokers(1).auto_create(false).start().unwrap();
    let rig = Rig::on(cluster, Driver::POLL, TopicConfig::new(1));
    let (producer, topic) = rig.start(&[SMALL_SLAB, ("allow.auto.create.topics", "false")]);
    let missing = producer.topic("missing").unwrap();
    let mut errors = vec![
        missing.send(Record::new("")).unwrap_err(),
        missing.try_send(Record::new("")).unwrap_err().into(),
    ];
    rig.cluster.hold_answers(1).unwrap();
    fill(&topic, 0, 0);
    errors.push(topic.try_send(Record::new(&numbered(0, 100_000))).unwrap_err().into());
    errors.push(producer.flush(Duration::ZERO).unwrap_err());
    rig.cluster.release_answers(1).unwrap();
    let kinds =
        [ErrorKind::UnknownTopic, ErrorKind::NotReady, ErrorKind::Full, ErrorKind::TimedOut];
    assert!(errors.iter().map(Error::kind).eq(kinds), "{errors:#?}");
    assert!(errors.iter().all(Error::is_retriable), "{errors:#?}");
}

#[test]
fn an_error_and_an_outcome_that_a_test_makes_answer_as_real_ones_do() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (_producer, topic) = rig.start(&[("retries", "0")]);
    let real = outcome(topic.send(Record::new("paid").timestamp(7)).unwrap()).unwrap();
    let made = Written::new(&rig.topic, 0, Some(0)).with_sizes(None, Some(4));
    assert_eq!(made.with_timestamp(7, TimestampType::CreateTime), real);

    rig.inject(Fault::error(NOT_ENOUGH_REPLICAS));
    let real = outcome(send_to(&topic, 0, 0)).unwrap_err();
    let made = Error::new(ErrorKind::Broker, "no retries are left")
        .with_fate(Fate::NotWritten)
        .with_broker_code(broker_code::NOT_ENOUGH_REPLICAS)
        .with_topic(&rig.topic)
        .with_partition(0);
    let answers = |it: &Error| {
        (advice(it), it.broker_code_name(), it.topic().map(str::to_owned), it.partition())
    };
    assert_eq!(answers(&made), answers(&real));
    assert!(!made.with_recovery(Recovery::Abort).is_retriable());

    let mut counts = Undelivered::default();
    counts.unknown = 2;
    let flush = Error::new(ErrorKind::Undelivered, "2 records failed").with_undelivered(counts);
    assert_eq!((undelivered(&flush), flush.fate()), ((0, 2, 0), None));
    let refused = topic.send(Record::new("").timestamp(-1)).unwrap_err().with_fate(Fate::Unknown);
    assert_eq!(advice(&refused), (ErrorKind::InvalidRecord, false, Some(Fate::Unknown)));
}
