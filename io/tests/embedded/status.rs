//! `status()`, as a readiness probe sees it.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use kuring::{Producer, State, Status, broker_code};
use kuring_testkit::{Cluster, Fault, RequestKind};

use crate::staging::*;
use crate::support::*;

#[track_caller]
fn wait_for(producer: &Producer, state: State, phrases: &[&str]) {
    let mut last = String::new();
    wait_until(&format!("it is {state:?} with {phrases:?}"), || {
        let status = producer.status();
        let cause = status.cause().unwrap_or_default();
        if last != cause {
            println!("{status:?}");
            cause.clone_into(&mut last);
        }
        status.state() == state
            && phrases.is_empty() == cause.is_empty()
            && phrases.iter().all(|phrase| cause.contains(phrase))
    });
}

/// The probe of the manual, with a shorter limit.
fn passes_probe(status: &Status) -> bool {
    status.state() == State::Ready && status.oldest_record_age() < Some(4 * MOMENT)
}

/// Each problem's place, as "cluster", "broker 1" or "orders [0, 2]".
#[track_caller]
fn wait_for_problems(producer: &Producer, expected: &[&str]) -> Status {
    let mut status = producer.status();
    wait_until(&format!("the problems are {expected:?}"), || {
        status = producer.status();
        let places = status.problems().iter().map(|it| match (it.broker(), it.topic()) {
            (Some(id), None) => format!("broker {id}"),
            (None, Some(topic)) => format!("{topic} {:?}", it.partitions()),
            _ => if it.is_cluster_wide() { "cluster" } else { "?" }.to_owned(),
        });
        places.eq(expected.iter().copied())
    });
    status
}

#[test]
fn it_goes_from_connecting_to_ready_through_an_outage_to_closed() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let address = rig.cluster.bootstrap();
    rig.cluster.stop_broker(1).unwrap();
    let producer = rig.driver.build(rig.builder(&[]));
    assert_eq!(producer.status().state(), State::Connecting);
    assert!(producer.status().problems()[0].is_cluster_wide());
    wait_for(&producer, State::Connecting, &[&address, "refused"]);

    let loading = Fault::error(COORDINATOR_LOAD_IN_PROGRESS).on(RequestKind::InitProducerId);
    rig.inject(loading.times(usize::MAX));
    rig.cluster.start_broker(1).unwrap();
    wait_for(&producer, State::Connecting, &["producer id", "COORDINATOR_LOAD_IN_PROGRESS"]);
    rig.cluster.clear_faults();
    wait_for(&producer, State::Ready, &[]);

    // It notices with no topic and no record, and again with both.
    for has_topic in [false, true] {
        let topic = has_topic.then(|| producer.topic(&rig.topic).unwrap());
        topic.iter().for_each(|topic| topic.ready(PATIENCE).unwrap());
        rig.cluster.drop_connections();
        rig.cluster.stop_broker(1).unwrap();
        topic.iter().for_each(|topic| drop(send_to(topic, 0, 0)));
        wait_for(&producer, State::Degraded, &["broker 1", &address, "refused"]);
        rig.cluster.start_broker(1).unwrap();
        wait_for(&producer, State::Ready, &[]);
        assert_eq!(producer.status().problems(), []);
    }
    producer.close(PATIENCE).unwrap();
    assert_eq!((producer.status().state(), producer.status().cause()), (State::Closed, None));
}

#[test]
fn a_dead_broker_matters_only_while_it_leaves_a_partition_without_a_leader() {
    let rig = Rig::new(Driver::POLL, 2);
    let (producer, topic) = rig.start(&[]);
    rig.cluster.stop_broker_leaderless(2).unwrap();
    wait_for(&producer, State::Degraded, &[&rig.topic, "partition 1", "no leader"]);

    let began = Instant::now();
    let waiting = send_to(&topic, 1, 0);
    wait_until("it has an age", || producer.status().oldest_record_age() > Some(2 * MOMENT));
    outcome(send_to(&topic, 0, 1)).unwrap();
    let age = producer.status().oldest_record_age().unwrap();
    assert!(2 * MOMENT < age && age <= began.elapsed(), "{age:?}");

    rig.cluster.move_leader(&rig.topic, 1, 3).unwrap();
    outcome(waiting).unwrap();
    wait_for(&producer, State::Ready, &[]);
    assert_eq!(producer.status().oldest_record_age(), None);
}

#[test]
fn a_missing_topic_is_a_problem_while_it_is_held_and_leaves_the_producer_ready() {
    let cluster = Cluster::builder().auto_create(false).start().unwrap();
    let producer = Driver::POLL.producer(&cluster.bootstrap(), &[]);
    let phrases = ["topic missing", "UNKNOWN_TOPIC_OR_PARTITION"];
    let missing = producer.topic("missing").unwrap();
    wait_for(&producer, State::Ready, &phrases);
    let status = wait_for_problems(&producer, &["missing []"]);
    assert!(passes_probe(&status), "{status:?}");
    assert_eq!(status.problems()[0].broker_code(), Some(broker_code::UNKNOWN_TOPIC_OR_PARTITION));
    drop(missing);
    wait_for(&producer, State::Ready, &[]);

    let _missing = producer.topic("missing").unwrap();
    wait_for(&producer, State::Ready, &phrases);
    cluster.create_topic("missing", 1).unwrap();
    wait_for_problems(&producer, &[]);
}

#[test]
fn records_for_a_deleted_topic_do_not_fail_the_probe_but_a_hung_broker_still_does() {
    let cluster = Cluster::builder().brokers(1).auto_create(false).start().unwrap();
    let rig = Rig::on(cluster, Driver::POLL, TopicConfig::new(1));
    rig.cluster.create_topic("gone", 2).unwrap();
    let (producer, topic) = rig.start(&[QUICK_RETRIES]);
    let gone = producer.topic("gone").unwrap();
    gone.ready(PATIENCE).unwrap();
    rig.cluster.delete_topic("gone").unwrap();
    send_to(&gone, 0, 0);
    drop(gone);
    wait_for_problems(&producer, &["gone []"]);
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(1) {
        let status = producer.status();
        assert_eq!((status.state(), status.oldest_record_age()), (State::Ready, None));
        std::thread::sleep(Duration::from_millis(2));
    }
    assert_eq!(producer.metrics().traffic.records_pending, 1);

    rig.cluster.hold_answers(1).unwrap();
    let held = send_to(&topic, 0, 0);
    wait_until("the probe fails", || !passes_probe(&producer.status()));
    rig.cluster.release_answers(1).unwrap();
    outcome(held).unwrap();
    wait_until("the probe passes", || passes_probe(&producer.status()));
    producer.close(Duration::ZERO).unwrap_err();
}

#[test]
fn records_that_wait_for_a_missing_topic_are_pending_and_do_not_fail_the_probe() {
    let cluster = Cluster::builder().brokers(1).auto_create(false).start().unwrap();
    let producer = Driver::POLL.producer(&cluster.bootstrap(), &[("metadata.wait", "false")]);
    let sent = ["a", "b", "c"].map(|key| producer.send("late", Record::new("").key(key)).unwrap());
    assert_eq!(producer.metrics().traffic.records_pending, 3);
    wait_for_problems(&producer, &["late []"]);
    std::thread::sleep(5 * MOMENT);
    assert!(passes_probe(&producer.status()), "{:?}", producer.status());
    assert_eq!(producer.metrics().topics[0].traffic.records_pending, 3);

    cluster.create_topic("late", 2).unwrap();
    all_written(sent);
    wait_for_problems(&producer, &[]);
    producer.send("late", Record::new("")).unwrap().wait().unwrap();
    let traffic = producer.metrics().traffic;
    assert_eq!((traffic.records_pending, traffic.records_written), (0, 4));
}

#[test]
fn a_topic_that_is_closed_to_this_client_leaves_the_producer_ready() {
    let rig = Rig::new(Driver::POLL, 1);
    let (producer, topic) = rig.start(&[]);
    rig.fail_records(&topic, 0..1);
    let refusal = Fault::error(TOPIC_AUTHORIZATION_FAILED).on(RequestKind::Metadata);
    rig.inject(refusal.topic("secret").times(usize::MAX));
    let _secret = producer.topic("secret").unwrap();
    wait_until("both are listed", || {
        rig.fail_records(&topic, 0..1);
        producer.status().problems().len() == 2
    });
    let status = wait_for_problems(&producer, &["secret []", &format!("{} [0]", rig.topic)]);
    assert_eq!(status.state(), State::Ready);
    for problem in status.problems() {
        assert!(problem.to_string().contains("grant this client Write"), "{problem}");
    }
}

#[test]
fn problems_are_listed_by_cluster_broker_and_topic() {
    let cluster = Cluster::builder().brokers(3).auto_create(false).start().unwrap();
    let rig = Rig::on(cluster, Driver::POLL, TopicConfig::new(6));
    let (producer, _topic) = rig.start(&[]);
    let _missing = ["zebra", "ant"].map(|name| producer.topic(name).unwrap());
    rig.cluster.stop_broker_leaderless(2).unwrap();
    let leaderless = format!("{} [1, 4]", rig.topic);
    let status = wait_for_problems(&producer, &["ant []", &leaderless, "zebra []"]);
    assert_eq!(status.state(), State::Degraded);
    assert!(status.cause().unwrap().contains("no leader"), "{status:?}");

    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (producer, _topic) = rig.start(&[]);
    rig.cluster.stop_broker(1).unwrap();
    let status = wait_for_problems(&producer, &["cluster", "broker 1"]);
    assert!(status.problems()[0].to_string().starts_with("no broker can be reached"));
}

#[test]
fn too_few_replicas_are_named_and_records_wait_for_more() {
    let rig = Rig::with_topic(Driver::POLL, TopicConfig::new(1).set("min.insync.replicas", 3));
    rig.cluster.stop_broker(3).unwrap();
    let (producer, topic) = rig.start(&[]);
    let sent = send_around(&topic, 1, 0..100);
    let phrases = [&rig.topic, "partition 0", "NOT_ENOUGH_REPLICAS", "min.insync.replicas"];
    wait_for(&producer, State::Degraded, &phrases);
    rig.cluster.start_broker(3).unwrap();
    rig.assert_log_is_as(&all_written(sent));
    wait_for(&producer, State::Ready, &[]);
}

/// Or else a probe would see "ready" between one failing record and the next.
#[test]
fn a_topic_whose_records_keep_failing_at_once_is_in_trouble() {
    let rig = Rig::new(Driver::POLL, 1);
    let (producer, topic) = rig.start(&[]);
    rig.inject(Fault::error(broker_code::UNKNOWN_SERVER_ERROR));
    outcome(send_to(&topic, 0, 0)).unwrap_err();
    wait_for(&producer, State::Degraded, &[&rig.topic, "UNKNOWN_SERVER_ERROR"]);
    outcome(send_to(&topic, 0, 1)).unwrap();
    wait_for(&producer, State::Ready, &[]);
}

#[test]
fn a_refused_producer_id_is_named() {
    let rig = Rig::new(Driver::POLL, 1);
    let refusal = Fault::error(CLUSTER_AUTHORIZATION_FAILED).on(RequestKind::InitProducerId);
    rig.inject(refusal.times(usize::MAX));
    let producer = rig.driver.build(rig.builder(&[]));
    wait_for(&producer, State::Degraded, &["producer id", "CLUSTER_AUTHORIZATION_FAILED"]);
    wait_for_problems(&producer, &["cluster"]);
    rig.cluster.clear_faults();
    wait_for(&producer, State::Ready, &[]);
}

#[test]
fn status_and_metrics_answer_while_a_listener_holds_the_sender() {
    let rig = Rig::new(Driver::POLL, 1);
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let (producer, topic) = rig.start_from(rig.builder(&[]).listener(move |_, _| {
        enter.send(()).unwrap();
        let _ = released.recv_timeout(2 * PATIENCE);
    }));
    topic.send(Record::new("").token(0)).unwrap();
    entered.recv_timeout(PATIENCE).unwrap();

    wait_until("the age has grown", || producer.status().oldest_record_age() > Some(2 * MOMENT));
    assert_eq!(producer.metrics().traffic.batches_sent, 1);
    release.send(()).unwrap();
    wait_until("nothing waits", || producer.status().oldest_record_age().is_none());
}
