//! Topics that cannot be used.

use kuring_testkit::{Cluster, Fault, RequestKind};

use crate::staging::*;
use crate::support::*;

#[apply(over_both_drivers)]
fn a_bad_name_is_refused_with_what_is_wrong(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let producer = driver.build(rig.builder(&[]));
    let cases = [
        ("", "is empty"),
        (".", "is reserved"),
        ("..", "is reserved"),
        ("two words", "' '"),
        ("a/b", "'/'"),
        ("line\n", r"'\n'"),
        ("zażółć", "'ż'"),
        (&"x".repeat(250), "the limit is 249"),
    ];
    for (name, problem) in cases {
        assert_error(&producer.topic(name).unwrap_err(), ErrorKind::InvalidTopic, &[problem]);
    }
    for name in ["...", "A-z_0.9", &"x".repeat(249)] {
        assert_eq!(outcome(send_to(&producer.topic(name).unwrap(), 0, 0)).unwrap().topic(), name);
    }
}

#[apply(over_both_drivers)]
fn a_missing_topic_holds_up_no_other_and_works_once_it_is_created(driver: Driver) {
    let cluster = Cluster::builder().auto_create(false).start().unwrap();
    let rig = Rig::on(cluster, driver, TopicConfig::new(1));
    let (producer, present) = rig.start(&[("max.block.ms", "150"), QUICK_RETRIES]);
    let missing = producer.topic("missing").unwrap();
    let refusal = || missing.try_send(Record::new("")).map(drop).map_err(Error::from).unwrap_err();
    wait_until("the cluster has answered", || refusal().broker_code().is_some());

    let phrases = ["missing", "UNKNOWN_TOPIC_OR_PARTITION", "create the topic"];
    assert_error(&refusal(), ErrorKind::NotReady, &phrases);
    assert_error(&missing.send(Record::new("")).unwrap_err(), ErrorKind::TimedOut, &phrases);
    outcome(send_to(&present, 0, 0)).unwrap();

    rig.cluster.create_topic("missing", 2).unwrap();
    missing.ready(PATIENCE).unwrap();
    assert_eq!(outcome(send_to(&missing, 1, 0)).unwrap().offset(), Some(0));
}

#[apply(over_both_drivers)]
fn a_forbidden_topic_fails_without_waiting_and_works_once_it_is_allowed(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let forbid = Fault::error(TOPIC_AUTHORIZATION_FAILED).on(RequestKind::Metadata);
    rig.inject(forbid.topic("secret").times(usize::MAX));
    let (producer, allowed) = rig.start(&[QUICK_RETRIES]);
    let secret = producer.topic("secret").unwrap();

    for error in [secret.send(Record::new("")).unwrap_err(), secret.ready(PATIENCE).unwrap_err()] {
        assert_error(&error, ErrorKind::Broker, &["secret", "TOPIC_AUTHORIZATION_FAILED", "grant"]);
    }
    outcome(send_to(&allowed, 0, 0)).unwrap();
    rig.cluster.clear_faults();
    wait_until("the topic is allowed", || secret.send(Record::new("")).is_ok());
    producer.close(PATIENCE).unwrap();
}
