//! Records that stay in the file through an outage, a close or both.

use super::*;

#[test]
fn a_close_in_an_outage_keeps_the_records_and_says_so() {
    let site = Site::new(2);
    let (producer, topic, heard) = site.open(&[LINGER_FOR_EVER]);
    site.leave_in_doubt((&producer, &topic), &[1..3, 3..4]);
    assert_written(&heard, 0..1);
    site.stop_cluster(&producer);
    send(&topic, 0, 4..6);
    let delivery = send_to(&topic, 1, 6);
    let error = producer.close(Duration::ZERO).unwrap_err();
    assert_error(&error, ErrorKind::Undelivered, &["6 records stayed in the buffer file"]);
    assert_eq!((undelivered(&error), error.undelivered().unwrap().kept), ((0, 0, 0), 6));
    assert_failed(&heard, 1..6, ErrorKind::Kept, Fate::Unknown);
    let error = outcome(delivery).unwrap_err();
    assert_error(&error, ErrorKind::Kept, &["kept for the next producer"]);
    assert!(!error.is_retriable());

    // The handles of the first are still alive. A drop keeps the records too.
    let (dropped, _, heard) = site.open(&[("request.timeout.ms", "50")]);
    drop(dropped);
    assert_failed(&heard, 1..6, ErrorKind::Kept, Fate::Unknown);

    site.cluster.start_broker(1).unwrap();
    site.answer_again();
    let (producer, _, heard) = site.open(&[]);
    assert_eq!(found(&producer), (6, 3, 0));
    producer.close(PATIENCE).unwrap();
    assert_written(&heard, 1..6);
    site.assert_log(0..7);
}

#[test]
fn a_spool_fills_over_several_lives_with_no_cluster_and_then_drains_in_order() {
    let site = Site::new(2);
    let (producer, topic, _) = site.open(&[UNLIMITED]);
    topic.ready(PATIENCE).unwrap();
    site.stop_cluster(&producer);
    send_around(&topic, 2, 0..100);
    producer.close(Duration::ZERO).unwrap_err();

    let mut next = 100;
    for life in 0..3 {
        let (producer, topic, _) = site.open(&[UNLIMITED]);
        assert_eq!(found(&producer), (next, 0, 0));
        let accepts = |number: &u64| {
            let value = numbered(*number, 100);
            let send = || topic.try_send(Record::new(&value).partition(*number as i32 % 2)).is_ok();
            // The unused pages of a full batch are free only after a turn of the sender.
            send() || (producer.purge_topic("no-such-topic", PATIENCE).is_ok() && send())
        };
        next +=
            (next..if life < 2 { next + 500 } else { u64::MAX }).take_while(accepts).count() as u64;
        if life == 1 { _ = producer.close(Duration::ZERO) } else { site.crash(producer) }
    }
    assert!(next * 100 > 500_000, "only {next} records fitted");

    let (producer, topic, _) = site.open(&[UNLIMITED, ("metadata.wait", "true")]);
    let mut mark = producer.mark();
    assert_eq!(undelivered(&producer.flush(MOMENT).unwrap_err()), (0, 0, next));
    assert!(mark.wait_timeout(Duration::ZERO).is_none());
    site.cluster.start_broker(1).unwrap();
    send_around(&topic, 2, next..next + 5000);
    mark.wait_timeout(PATIENCE).unwrap().unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_eq!(producer.metrics().buffer_used_bytes, 0);
    site.assert_log((0..2).flat_map(|partition| (partition..next + 5000).step_by(2)));
}

#[test]
fn the_delivery_timeout_starts_anew_and_runs_without_a_cluster() {
    let site = Site::new(1);
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
    site.leave_in_doubt((&producer, &topic), &[1..3, 3..4]);
    send(&topic, 0, 4..6);
    site.crash(producer);
    site.cluster.stop_broker(1).unwrap();
    std::thread::sleep(2 * MOMENT);

    let began = std::time::Instant::now();
    let (producer, _, heard) = site.open(&[("delivery.timeout.ms", "300")]);
    assert_failed(&heard, 1..4, ErrorKind::TimedOut, Fate::Unknown);
    assert!(began.elapsed() >= 2 * MOMENT);
    assert_failed(&heard, 4..6, ErrorKind::TimedOut, Fate::NotWritten);
    let error = producer.flush(PATIENCE).unwrap_err();
    assert_error(&error, ErrorKind::Undelivered, &["partitions are not known"]);
    site.crash(producer);
    assert_eq!(found(&site.open(&[]).0), (0, 0, 0));
}

#[test]
fn a_purge_takes_recovered_records_out_for_good_and_spares_those_in_doubt() {
    let site = Site::new(1);
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
    site.leave_in_doubt((&producer, &topic), &[1..3, 3..4]);
    send(&topic, 0, 4..6);
    site.crash(producer);
    site.cluster.stop_broker(1).unwrap();

    let (producer, _, heard) = site.open(&[]);
    assert_eq!(producer.purge(PATIENCE).unwrap(), 2);
    assert_failed(&heard, 4..6, ErrorKind::Purged, Fate::NotWritten);
    site.crash(producer);
    site.cluster.start_broker(1).unwrap();
    site.answer_again();
    site.open(&[]).0.close(PATIENCE).unwrap();
    site.assert_log(0..4);
}

#[test]
fn records_wait_for_a_topic_and_a_partition_that_come_later() {
    let cluster = Cluster::builder().auto_create(false).start().unwrap();
    let rig = Rig::on(cluster, Driver::io_uring(), TopicConfig::new(3));
    let site = Site { rig, folder: TempDir::new().unwrap() };
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
    send_around(&topic, 3, 0..3);
    site.crash(producer);
    site.cluster.delete_topic(&site.topic).unwrap();

    let producer = site.builder(&[]).build().unwrap();
    producer.flush(MOMENT).unwrap_err();
    site.cluster.create_topic(&site.topic, 1).unwrap();
    wait_until("the first is written", || site.cluster.stats().records() == 1);
    site.cluster.add_partitions(&site.topic, 3).unwrap();
    producer.close(PATIENCE).unwrap();
    site.assert_log(0..3);
}

/// The journal of so small a slab cannot hold a batch of every partition at once.
#[test]
fn a_full_journal_holds_batches_back_and_loses_none() {
    let site = Site::new(1500);
    site.cluster.stop_broker(1).unwrap();
    let (producer, topic, _) = site.open(&[NO_WAIT, SMALL_SLAB]);
    for number in 0..3000 {
        topic.send(Record::new(&numbered(number, 8)).partition(number as i32 / 2)).unwrap();
    }
    site.inject(kuring_testkit::Fault::write_then_never_answer());
    site.cluster.start_broker(1).unwrap();
    wait_until("an answer is lost", || site.cluster.pending_faults() == 0);
    site.crash(producer);

    let (producer, ..) = site.open(&[SMALL_SLAB]);
    let (records, in_doubt, _) = found(&producer);
    assert!(records == 3000 && (1..1000).contains(&in_doubt), "{in_doubt} of {records}");
    producer.close(PATIENCE).unwrap();
    site.assert_log(0..3000);
}
