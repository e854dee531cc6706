//! `purge`, which takes back what cannot have reached the log.

use std::thread;
use std::time::Duration;

use kuring_testkit::Fault;

use crate::staging::*;
use crate::support::*;

#[track_caller]
fn assert_purged(deliveries: impl IntoIterator<Item = Delivery>) {
    for mut delivery in deliveries {
        let error = delivery.wait_timeout(Duration::ZERO).expect("no outcome yet").unwrap_err();
        assert_eq!((error.kind(), error.fate()), (ErrorKind::Purged, Some(Fate::NotWritten)));
        assert!(error.failed_record().is_some());
    }
}

#[test]
fn it_frees_the_slab_in_an_outage_and_the_next_flush_reports_it() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 2);
    let (producer, topic, heard) = rig.start_listening(&[SMALL_SLAB]);
    all_written(send_around(&topic, 1, 0..3));
    rig.cluster.stop_broker(1).unwrap();
    wait_until("the outage is known", || producer.status().cause().is_some());
    for _ in 0..3 {
        let mut sent = vec![topic.send(Record::new("").partition(1).token(7)).unwrap()];
        sent.extend(fill(&topic, 0, 100));
        let (count, mut mark) = (sent.len() as u64, producer.mark());
        assert!(count > 100);

        assert_eq!(producer.purge(PATIENCE).unwrap(), count);
        assert_eq!(producer.metrics().buffer_used_bytes, 0);
        assert_purged(sent);
        assert_error(&heard.try_recv().unwrap().1.unwrap_err(), ErrorKind::Purged, &["purged"]);
        let flushed = producer.flush(PATIENCE).unwrap_err();
        for error in [flushed, mark.wait_timeout(PATIENCE).unwrap().unwrap_err()] {
            assert_error(&error, ErrorKind::Undelivered, &["purged"]);
            assert_eq!(undelivered(&error), (count, 0, 0));
        }
    }
    send_around(&topic, 1, 3..6);
    rig.cluster.start_broker(1).unwrap();
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..6);
    assert_eq!(producer.purge(PATIENCE).unwrap(), 0);
}

#[test]
fn it_wakes_a_send_that_waits_for_room() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[SMALL_SLAB]);
    rig.cluster.stop_broker(1).unwrap();
    wait_until("the outage is known", || producer.status().cause().is_some());
    fill(&topic, 0, 100);
    let waiting = thread::spawn(move || topic.send(Record::new(&numbered(0, 100_000))));
    wait_until("the send waits", || producer.metrics().waiting_sends == 1);
    producer.purge(PATIENCE).unwrap();
    let accepted = waiting.join().unwrap().unwrap();
    rig.cluster.start_broker(1).unwrap();
    assert_eq!(outcome(accepted).unwrap().offset(), Some(0));
}

#[test]
fn it_spares_what_is_in_flight_or_in_doubt_and_later_records_follow_those() {
    for is_in_doubt in [false, true] {
        let rig = Rig::on_one_broker(Driver::io_uring(), 1);
        let (producer, topic) = rig.start(&[ONE_RECORD_A_BATCH]);
        outcome(send_to(&topic, 0, 0)).unwrap();
        rig.cluster.hold_answers(1).unwrap();
        let spared = send_around(&topic, 1, 1..6);
        rig.wait_for_in_flight(1, 5);
        let unsent = send_around(&topic, 1, 100..110);
        if is_in_doubt {
            rig.cluster.stop_broker(1).unwrap();
            wait_until("the outage is known", || producer.status().cause().is_some());
        }
        assert_eq!(producer.purge(PATIENCE).unwrap(), 10);
        assert_purged(unsent);
        assert_eq!(producer.purge(PATIENCE).unwrap(), 0);
        assert_eq!(undelivered(&producer.flush(MOMENT).unwrap_err()), (10, 0, 5));

        send_around(&topic, 1, 6..20);
        if is_in_doubt { rig.cluster.start_broker(1) } else { rig.cluster.release_answers(1) }
            .unwrap();
        assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (10, 0, 0));
        assert!(all_written(spared).iter().map(Written::offset).eq((1..6).map(Some)));
        rig.assert_log(0..20);
    }
}

/// Returns once the broker has refused the last attempt, and a long pause has begun.
fn wait_for_refusal(producer: &kuring::Producer) {
    wait_until("the refusal is known", || {
        producer.status().cause().is_some_and(|cause| cause.contains("NOT_ENOUGH_REPLICAS"))
    });
}

#[test]
fn it_takes_back_what_a_broker_has_refused_and_says_why_that_was_stuck() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let pause = [("retry.backoff.ms", "2000"), ("retry.backoff.max.ms", "2000")];
    let (producer, topic) = rig.start(&[&[ONE_RECORD_A_BATCH], &pause[..]].concat());
    all_written(send_around(&topic, 1, 0..3));
    rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).times(usize::MAX));
    let mut refused = send_around(&topic, 1, 100..110);
    wait_for_refusal(&producer);
    let mut purged = 0;
    wait_until("all is purged between two attempts", || {
        purged += producer.purge(PATIENCE).unwrap();
        purged == 10
    });
    let error = outcome(refused.remove(0)).unwrap_err();
    assert_eq!((error.kind(), error.broker_code()), (ErrorKind::Purged, Some(NOT_ENOUGH_REPLICAS)));
    assert_purged(refused);

    rig.cluster.clear_faults();
    all_written(send_around(&topic, 1, 3..10));
    rig.assert_log(0..10);
    assert_eq!(rig.cluster.stats().refused_batches(), 0);
}

#[test]
fn it_takes_back_a_batch_that_was_split_and_never_written() {
    let config = TopicConfig::new(1).set("max.message.bytes", 3000);
    let rig = Rig::on(kuring_testkit::Cluster::start(1).unwrap(), Driver::io_uring(), config);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    rig.inject(Fault::error(MESSAGE_TOO_LARGE));
    rig.inject(Fault::error(NOT_ENOUGH_REPLICAS).times(usize::MAX));
    let refused = send_around(&topic, 1, 100..140);
    producer.flush(Duration::ZERO).unwrap_err();
    wait_for_refusal(&producer);
    assert!(producer.metrics().traffic.batch_splits > 0);
    let mut purged = 0;
    wait_until("all is purged between two attempts", || {
        purged += producer.purge(PATIENCE).unwrap();
        purged == 40
    });
    assert_purged(refused);

    rig.cluster.clear_faults();
    send_around(&topic, 1, 0..40);
    assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (40, 0, 0));
    rig.assert_log(0..40);
}

#[apply(over_both_drivers)]
fn purges_in_a_running_stream_take_just_what_they_report(driver: Driver) {
    for (codec, threads) in [("none", "0"), ("lz4", "2")] {
        let rig = Rig::with_topic(driver, strict_topic(3));
        let compression = [("compression.type", codec), ("compression.threads", threads)];
        let (producer, topic) =
            rig.start(&[&[QUICK_RETRIES, SMALL_SLAB], &compression[..]].concat());
        let (mut sent, mut purged) = (Vec::new(), 0);
        for number in 0..6000 {
            let flaw = (number % 97 == 0).then(|| FLAWS[number as usize % 4]);
            let sample = Sample::flawed(number, flaw);
            sent.push((sample.send(&topic, number as i32 % 3).unwrap(), sample));
            match number % 1000 {
                100 => rig.inject(Fault::error(NOT_ENOUGH_REPLICAS)),
                600 => rig.inject(Fault::write_then_disconnect()),
                _ if number % 331 == 0 => purged += producer.purge(PATIENCE).unwrap(),
                _ => {}
            }
        }
        producer.close(PATIENCE).unwrap_err();

        let mut reported = Vec::new();
        for (delivery, sample) in sent {
            match outcome(delivery) {
                Ok(written) => reported.push((written, sample)),
                Err(error) => purged -= u64::from(error.kind() == ErrorKind::Purged),
            }
        }
        assert_eq!(purged, 0, "records that a purge counted and that had another outcome");
        assert_in_order(&reported);
        let unknown = producer.metrics().traffic.records_unknown;
        let log = rig.read();
        assert!((0..=unknown as usize).contains(&(log.len() - reported.len())));
        for (written, sample) in reported {
            let place = (written.partition(), written.offset());
            let at = log.binary_search_by_key(&place, |r| (r.partition(), Some(r.offset())));
            assert_eq!(Sample::from(&log[at.unwrap()]), sample);
        }
    }
}

#[test]
fn it_can_take_one_topic_whether_or_not_its_partitions_are_known() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 2);
    rig.cluster.create_topic("other", 1).unwrap();
    let (producer, topic) = rig.start_holding(&[LINGER_FOR_EVER]);
    let [other, missing] = ["other", "missing"].map(|name| producer.topic(name).unwrap());
    [&topic, &other].iter().for_each(|known| known.ready(PATIENCE).unwrap());
    let kept = send_around(&topic, 2, 0..4);
    let (of_other, of_missing) = (send_around(&other, 1, 0..3), send_around(&missing, 2, 0..5));

    assert_eq!(producer.purge_topic("missing", PATIENCE).unwrap(), 5);
    assert_purged(of_missing);
    assert_eq!(pollster::block_on(producer.purge_topic_async("other", PATIENCE)).unwrap(), 3);
    assert_purged(of_other);
    assert_eq!(producer.purge_topic("unused", PATIENCE).unwrap(), 0);
    assert!(producer.metrics().topics.iter().all(|topic| topic.name != "unused"));
    let error = producer.purge_topic("no spaces", PATIENCE).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidTopic);

    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (8, 0, 0));
    rig.assert_log_is_as(&all_written(kept));
}
