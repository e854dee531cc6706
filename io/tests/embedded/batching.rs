//! What goes on the wire, and when: versions, requests, batches.

use std::thread;
use std::time::{Duration, Instant};

use kuring_testkit::{BatchInfo, Cluster, KafkaVersion};

use crate::staging::*;
use crate::support::*;

#[apply(over_both_drivers)]
fn each_kafka_release_gets_its_newest_produce_version(driver: Driver) {
    use KafkaVersion::{V2_1, V2_8, V3_9, V4};
    for (version, produce) in [(V2_1, 7), (V2_8, 9), (V3_9, 11), (V4, 13)] {
        let cluster = Cluster::builder().brokers(3).version(version).start().unwrap();
        let rig = Rig::on(cluster, driver, TopicConfig::new(3));
        let (_producer, topic) = rig.start(&[]);
        let mut reported = all_written(send_around(&topic, 3, 0..1000));
        rig.cluster.move_leader(&rig.topic, 0, 2).unwrap();
        reported.extend(all_written(send_around(&topic, 3, 1000..2000)));

        rig.assert_log_is_as(&reported);
        let stats = rig.cluster.stats();
        assert_eq!((stats.last_produce_version(), stats.bad_requests()), (Some(produce), 0));
    }
}

#[apply(over_both_drivers)]
fn acks_reach_the_broker_and_only_all_is_idempotent(driver: Driver) {
    for (settings, acks) in [(&[][..], -1), (&[("acks", "1")], 1), (&[("acks", "0")], 0)] {
        let rig = Rig::on_one_broker(driver, 1);
        let (_producer, topic) = rig.start(settings);
        outcome(send_to(&topic, 0, 0)).unwrap();
        wait_until("the record is in the log", || rig.cluster.stats().records() == 1);

        assert_eq!(rig.cluster.stats().last_acks(), Some(acks));
        assert_eq!(batches(&rig)[0].producer_id() >= 0, acks == -1);
    }
}

#[apply(over_both_drivers)]
fn a_brokers_ready_partitions_of_all_topics_share_one_request(driver: Driver) {
    let rig = Rig::new(driver, 12);
    rig.cluster.create_topic("other", 6).unwrap();
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let other = producer.topic("other").unwrap();
    send_around(&topic, 12, 0..120);
    send_around(&other, 6, 0..60);
    producer.flush(PATIENCE).unwrap();

    let stats = rig.cluster.stats();
    assert_eq!((stats.produce_requests(), stats.max_partitions_per_request()), (3, 6));
    assert_eq!((stats.batches(), stats.records()), (18, 180));
}

#[apply(over_both_drivers)]
fn a_request_stays_within_max_request_size(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 12);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER, ("max.request.size", "5000")]);
    let sent = send_around(&topic, 12, 0..120);
    producer.flush(PATIENCE).unwrap();

    rig.assert_log_is_as(&all_written(sent));
    let fitting = 5000 / batches(&rig)[0].size();
    assert_eq!(rig.cluster.stats().max_partitions_per_request(), fitting);
}

#[apply(over_both_drivers)]
fn one_batch_is_in_flight_until_the_first_acknowledgement_and_then_the_most_allowed(
    driver: Driver,
) {
    const KEY: &str = "max.in.flight.requests.per.connection";
    let cases: [(&[_], _); 4] = [
        (&[], 5),
        (&[(KEY, "1")], 1),
        (&[(KEY, "3")], 3),
        (&[(KEY, "8"), ("enable.idempotence", "false")], 8),
    ];
    for (settings, allowed) in cases {
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, topic) = rig.start(&[settings, &[ONE_RECORD_A_BATCH]].concat());
        for (numbers, expected) in [(0..20, 1), (20..40, allowed)] {
            rig.cluster.hold_answers(1).unwrap();
            send_around(&topic, 1, numbers);
            rig.wait_for_in_flight(1, expected);
            thread::sleep(MOMENT);
            assert_eq!(rig.cluster.in_flight(1).unwrap(), expected, "with {settings:?}");
            rig.cluster.release_answers(1).unwrap();
            producer.flush(PATIENCE).unwrap();
        }
        rig.assert_log(0..40);
    }
}

#[apply(over_both_drivers)]
fn a_batch_leaves_by_itself_after_linger_ms(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    for (linger, micros) in [("200", 200_000), ("0.25", 250), ("0", 0)] {
        let (_producer, topic) = rig.start(&[("linger.ms", linger)]);
        let began = Instant::now();
        outcome(send_to(&topic, 0, 0)).unwrap();
        assert!(began.elapsed() >= Duration::from_micros(micros));
    }
}

#[apply(over_both_drivers)]
fn without_lingering_records_still_share_a_batch_while_the_broker_is_busy(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[("linger.ms", "0")]);
    rig.cluster.hold_answers(1).unwrap();
    send_to(&topic, 0, 0);
    rig.wait_for_in_flight(1, 1);
    for number in 1..=20 {
        send_to(&topic, 0, number);
        thread::sleep(Duration::from_millis(1));
    }
    rig.cluster.release_answers(1).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert!(batches(&rig).iter().map(BatchInfo::record_count).eq([1, 20]));
}

#[apply(over_both_drivers)]
fn a_batch_that_reaches_batch_size_does_not_linger(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER, ("batch.size", "5000")]);
    let mut sent = send_around(&topic, 1, 0..1000);
    let mut last = sent.pop().unwrap();
    all_written(sent.drain(..950));
    assert!(last.wait_timeout(MOMENT).is_none(), "the last batch is not full");
    producer.flush(PATIENCE).unwrap();

    let sizes: Vec<_> = batches(&rig).iter().map(BatchInfo::size).collect();
    let (last, full) = sizes.split_last().unwrap();
    assert!(*last <= 5000 && full.iter().all(|size| (4880..=5000).contains(size)), "{sizes:?}");
}

#[apply(over_both_drivers)]
fn a_record_above_batch_size_gets_a_batch_of_its_own(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER, ("batch.size", "5000")]);
    for (number, len) in (0..).zip([10, 10, 9000, 10, 10]) {
        topic.send(Record::new(&numbered(number, len))).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
    assert!(batches(&rig).iter().map(BatchInfo::record_count).eq([2, 1, 2]));
    rig.assert_log(0..5);
}

#[apply(over_both_drivers)]
fn batches_grow_from_16_kib_to_what_a_broker_takes_by_default(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    send_around(&topic, 1, 0..50_000);
    producer.flush(PATIENCE).unwrap();

    let sizes: Vec<_> = batches(&rig).iter().map(BatchInfo::size).collect();
    assert!(sizes[0] <= 16 << 10, "{sizes:?}");
    assert!((900_000..=1 << 20).contains(sizes.iter().max().unwrap()), "{sizes:?}");
    assert_eq!(rig.cluster.stats().refused_batches(), 0);
}

#[apply(over_both_drivers)]
fn a_topics_refusal_of_a_large_batch_is_remembered(driver: Driver) {
    let rig = Rig::with_topic(driver, TopicConfig::new(1).set("max.message.bytes", 40_000));
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let refusals = [0..20_000, 20_000..40_000].map(|numbers| {
        send_around(&topic, 1, numbers);
        producer.flush(PATIENCE).unwrap();
        rig.cluster.stats().refused_batches()
    });
    assert!(refusals[0] > 0 && refusals[1] == refusals[0], "{refusals:?}");
    rig.assert_log(0..40_000);
}

#[apply(over_both_drivers)]
fn a_request_larger_than_the_socket_buffers_arrives_whole(driver: Driver) {
    const LEN: usize = 20 << 20;
    let rig = Rig::with_topic(driver, TopicConfig::new(1).set("max.message.bytes", 2 * LEN));
    let (_producer, topic) = rig.start(&[("max.request.size", "25000000")]);
    let mut value = vec![0; LEN];
    fastrand::Rng::with_seed(1).fill(&mut value);
    outcome(topic.send(Record::new(&value)).unwrap()).unwrap();
    assert!(rig.read().iter().map(Stored::value).eq([Some(&value[..])]));
}

fn batches(rig: &Rig) -> Vec<BatchInfo> {
    rig.cluster.batches(&rig.topic, 0).unwrap()
}
