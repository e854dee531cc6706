//! Batches that may have been written when their producer died.

use kuring_testkit::internal::with_model;
use kuring_testkit::{Codec, Fault};

use super::*;

const FIVE_BATCHES: [Range<u64>; 5] = [1..4, 4..5, 5..9, 9..11, 11..14];

#[test]
fn they_are_written_once_and_ahead_of_newer_records_whatever_the_settings_are_now() {
    let changes: [&[(&str, &str)]; 5] = [
        &[],
        &[("compression.type", "lz4"), ("compression.threads", "2")],
        &[ONE_RECORD_A_BATCH, ("linger.ms", "0")],
        &[("max.request.size", "300"), ("buffer.memory", "65536")],
        &[NO_WAIT, GAPLESS],
    ];
    for (codec, changed) in ["none", "snappy"].into_iter().cycle().zip(changes) {
        let site = Site::new(1);
        let (producer, topic, _) = site.open(&[LINGER_FOR_EVER, ("compression.type", codec)]);
        assert_eq!(
            (found(&producer), producer.recovered().unwrap().last_token()),
            ((0, 0, 0), None)
        );
        site.leave_in_doubt((&producer, &topic), &FIVE_BATCHES);
        send(&topic, 0, 14..20);
        site.crash(producer);
        site.answer_again();

        let (producer, topic, heard) = site.open(changed);
        assert_eq!(found(&producer), (19, 13, 0));
        assert_eq!(producer.recovered().unwrap().last_token(), Some(19));
        send(&topic, 0, 20..25);
        producer.flush(PATIENCE).unwrap();
        assert_written(&heard, 1..25);
        site.assert_log(0..25);
        assert_eq!(site.cluster.stats().duplicates(), 5);
        let batches = site.cluster.batches(&site.topic, 0).unwrap();
        assert_ne!(batches[5].producer_id(), batches[6].producer_id());
        let metrics = producer.metrics();
        assert_eq!((metrics.traffic.records_written, metrics.traffic.records_pending), (24, 0));

        site.crash(producer);
        let (producer, ..) = site.open(&[]);
        assert_eq!(
            (found(&producer), producer.recovered().unwrap().last_token()),
            ((0, 0, 0), Some(24))
        );
    }
}

#[test]
fn a_crash_during_recovery_is_just_another_crash() {
    let site = Site::new(1);
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
    site.leave_in_doubt((&producer, &topic), &FIVE_BATCHES);
    site.crash(producer);
    site.answer_again();

    site.cluster.stop_broker(1).unwrap();
    let (producer, topic, _) = site.open(&[NO_WAIT]);
    send(&topic, 0, 14..16);
    site.crash(producer);
    site.cluster.start_broker(1).unwrap();

    site.inject(Fault::delay(Duration::ZERO).times(2));
    site.inject(Fault::never_answer());
    let (producer, _, heard) = site.open(&[]);
    assert_eq!(found(&producer), (15, 13, 0));
    assert_written(&heard, 1..5);
    wait_until("the third is lost", || site.cluster.pending_faults() == 0);
    site.crash(producer);

    let (producer, _, heard) = site.open(&[]);
    assert_eq!(found(&producer), (11, 9, 0));
    producer.close(PATIENCE).unwrap();
    assert_written(&heard, 5..16);
    site.assert_log(0..16);
}

#[test]
fn one_that_fitted_its_topic_only_compressed_goes_again_with_its_own_codec() {
    let site = Site::with(TopicConfig::new(1).set("max.message.bytes", 3000));
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER, ("compression.type", "lz4")]);
    site.inject(Fault::never_answer());
    send(&topic, 0, 0..60);
    producer.flush(Duration::ZERO).unwrap_err();
    wait_until("it is lost", || site.cluster.pending_faults() == 0);
    site.crash(producer);

    let (producer, _, heard) = site.open(&[]);
    producer.close(PATIENCE).unwrap();
    assert_written(&heard, 0..60);
    let batches = site.cluster.batches(&site.topic, 0).unwrap();
    assert_eq!((batches.len(), batches[0].codec()), (1, Codec::Lz4));
}

#[test]
fn the_written_parts_of_a_split_batch_are_not_sent_again() {
    for parts_answered in [1, 3, 8] {
        let site = Site::with(TopicConfig::new(1).set("max.message.bytes", 1000));
        let settings = [LINGER_FOR_EVER, ("max.in.flight.requests.per.connection", "1")];
        let (producer, topic, heard) = site.open(&settings);
        send(&topic, 0, 0..100);
        // The first four attempts are too large.
        site.inject(Fault::delay(Duration::ZERO).times(4 + parts_answered));
        site.inject(Fault::write_then_never_answer());
        producer.flush(Duration::ZERO).unwrap_err();
        wait_until("an answer is lost", || site.cluster.pending_faults() == 0);
        assert!(heard.try_recv().is_err());
        site.crash(producer);
        let batches = site.cluster.batches(&site.topic, 0).unwrap();
        let acknowledged = batches.last().unwrap().base_offset() as u64;
        assert_eq!(batches.len(), parts_answered + 1);

        let (producer, _, heard) = site.open(&[]);
        assert_eq!(found(&producer).0, 100 - acknowledged);
        producer.close(PATIENCE).unwrap();
        assert_written(&heard, acknowledged..100);
        site.assert_log(0..100);
    }
}

#[test]
fn a_batch_that_has_lost_a_record_goes_again_without_it() {
    let site = Site::with(strict_topic(1));
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
    for number in 0..5 {
        let value = numbered(number, 100);
        let record = Record::new(&value).token(number);
        topic.send(if number == 2 { record } else { record.key("k") }).unwrap();
    }
    site.inject(Fault::delay(Duration::ZERO));
    site.inject(Fault::write_then_never_answer());
    producer.flush(Duration::ZERO).unwrap_err();
    wait_until("the retry's answer is lost", || site.cluster.pending_faults() == 0);
    site.crash(producer);

    let (producer, _, heard) = site.open(&[]);
    assert_eq!(found(&producer), (5, 4, 1));
    assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (1, 0, 0));
    assert_failed(&heard, 2..3, ErrorKind::Interrupted, Fate::NotWritten);
    let offsets: Vec<_> = heard.iter().map(|(token, it)| (token, it.unwrap().offset())).collect();
    assert_eq!(offsets, [(0, Some(0)), (1, Some(1)), (3, Some(2)), (4, Some(3))]);
    site.assert_log([0, 1, 3, 4]);
}

#[test]
fn one_behind_a_batch_that_was_refused_for_good_is_renumbered() {
    let site = Site::with(strict_topic(1));
    // The listener stalls at the refusal, before the answer to the next batch is read.
    let ((tell, told), (resume, stalled)) = (mpsc::channel(), mpsc::channel::<()>());
    let builder = site.builder(&[LINGER_FOR_EVER]).listener(move |_, outcome| {
        if outcome.result().is_err() {
            let _ = (tell.send(()), stalled.recv());
        }
    });
    let (producer, topic) = site.start_from(builder);
    for number in 0..3 {
        let value = numbered(number, 100);
        let record = Record::new(&value).token(number);
        topic.send(if number == 1 { record } else { record.key("k") }).unwrap();
        if number == 0 {
            producer.flush(PATIENCE).unwrap();
            site.cluster.hold_answers(1).unwrap();
        } else {
            producer.flush(Duration::ZERO).unwrap_err();
            site.wait_for_in_flight(1, number as usize);
        }
    }
    site.answer_again();
    told.recv_timeout(PATIENCE).unwrap();
    site.crash_in_listener(producer, resume);

    let (producer, ..) = site.open(&[]);
    assert_eq!(found(&producer), (2, 1, 1));
    assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (1, 0, 0));
    site.assert_log([0, 2]);
}

#[test]
fn records_that_were_placed_stay_on_their_partitions_under_another_partitioner() {
    let site = Site::new(3);
    site.cluster.stop_broker(1).unwrap();
    let by_number = |shift: u8| {
        move |_: &kuring::TopicView<'_>, key: Option<&[u8]>, _: Option<&[u8]>| {
            Some(i32::from((key?[0] + shift) % 3))
        }
    };
    let producer = site.builder(&[NO_WAIT]).partitioner(by_number(0)).build().unwrap();
    for number in 0..30 {
        let (key, value) = ([number as u8], numbered(number, 100));
        producer.send(&site.topic, Record::new(&value).key(&key)).unwrap();
    }
    site.inject(Fault::write_then_never_answer());
    site.cluster.start_broker(1).unwrap();
    wait_until("the answer is lost", || site.cluster.pending_faults() == 0);
    site.crash(producer);

    let producer = site.builder(&[]).partitioner(by_number(1)).build().unwrap();
    assert!(matches!(found(&producer), (30, 1.., 0)));
    producer.close(PATIENCE).unwrap();
    site.assert_log((0..3).flat_map(|partition| (partition..30).step_by(3)));
}

/// Leaves records 1 to 4 in doubt and 5 unsent, lets `happen` meanwhile, and demands that only those
/// in doubt are given up.
fn assert_given_up_after(phrase: &str, happen: impl FnOnce(&Site), log: &[u64]) {
    let site = Site::new(1);
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
    site.leave_in_doubt((&producer, &topic), &FIVE_BATCHES[..2]);
    send(&topic, 0, 5..6);
    site.crash(producer);
    site.answer_again();
    happen(&site);

    let (producer, _, heard) = site.open(&[]);
    let error = producer.close(PATIENCE).unwrap_err();
    assert_error(&error, ErrorKind::Undelivered, &[phrase]);
    assert_failed(&heard, 1..5, ErrorKind::Broker, Fate::Unknown);
    assert!(heard.recv().unwrap().1.is_ok());
    site.assert_log(log.iter().copied());
    assert_eq!(found(&site.open(&[]).0), (0, 0, 0));
}

fn forget_producers(site: &Site) {
    with_model(&site.cluster, |model, _| model.forget_producers(&site.topic, 0)).unwrap();
}

#[test]
fn they_are_unknown_if_the_broker_has_forgotten_their_producer() {
    assert_given_up_after("forgotten", forget_producers, &[0, 1, 2, 3, 4, 5]);
}

#[test]
fn they_are_unknown_if_their_topic_has_been_created_anew() {
    let create_anew = |site: &Site| {
        site.cluster.delete_topic(&site.topic).unwrap();
        site.cluster.create_topic(&site.topic, 1).unwrap();
    };
    assert_given_up_after("re-created", create_anew, &[5]);
}

/// No acknowledgement shows that the broker ever knew the producer, so the log itself is searched.
#[test]
fn a_first_batch_is_unknown_only_if_it_is_in_the_log_of_a_broker_that_has_forgotten() {
    for (is_written, later) in [(false, 0), (false, 5), (true, 0), (true, 5)] {
        let site = Site::new(1);
        let (_neighbour, shared) = site.rig.start(&[("enable.idempotence", "false")]);
        let write =
            |numbers: Range<u64>| numbers.for_each(|it| _ = outcome(send_to(&shared, 0, it)));
        write(100..105);
        let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
        site.inject(if is_written {
            Fault::write_then_never_answer()
        } else {
            Fault::never_answer()
        });
        send(&topic, 0, 0..2);
        producer.flush(Duration::ZERO).unwrap_err();
        wait_until("it has no answer", || site.cluster.pending_faults() == 0);
        site.crash(producer);
        write(200..200 + later);
        forget_producers(&site);

        let (producer, ..) = site.open(&[]);
        let unknown = producer.close(PATIENCE).err().map_or(0, |error| undelivered(&error).1);
        assert_eq!(unknown, if is_written { 2 } else { 0 });
        assert_eq!(site.read().iter().filter(|record| number_in(record) < 2).count(), 2);
    }
}
