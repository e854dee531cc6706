//! Callbacks that misbehave, and callbacks of records that are never accepted or never written.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{self, Receiver, TryRecvError};

use kuring::Outcome;

use crate::staging::*;
use crate::support::*;

/// A callback, and what it was told. The channel is disconnected once the callback is dropped.
fn probe() -> (impl FnOnce(&Outcome<'_>) + Send + 'static, Receiver<Told>) {
    let (tell, told) = mpsc::channel();
    (move |outcome: &Outcome<'_>| tell.send(outcome.into()).unwrap(), told)
}

#[track_caller]
fn assert_dropped(told: &Receiver<Told>) {
    assert_eq!(told.try_recv().unwrap_err(), TryRecvError::Disconnected);
}

#[test]
fn one_that_panics_costs_no_other_outcome_and_is_logged_once() {
    let logs = Logs::capture();
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic, by_token) = rig.start_listening(&[LINGER_FOR_EVER]);
    let (tell, called) = mpsc::channel();
    let send = |number| {
        let tell = tell.clone();
        let callback = move |_: &Outcome<'_>| {
            tell.send(number).unwrap();
            if number % 3 != 1 {
                // This skips the panic hook, which would fill the test's output.
                resume_unwind(Box::new("the callback panics"));
            }
        };
        topic.send(Record::new(&numbered(number, 8)).on_delivery(callback).token(number)).unwrap()
    };
    let sent: Vec<_> = (0..100).map(send).collect();
    producer.flush(PATIENCE).unwrap();
    assert!(called.try_iter().eq(0..100));
    assert!(by_token.try_iter().map(|(token, _)| token).eq(0..100));
    assert_eq!(logs.count(&["callback panicked"]), 1);
    rig.assert_log_is_as(&all_written(sent));
}

#[test]
fn one_is_refused_whatever_would_wait() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[]);
    let (its_producer, its_topic) = (producer.clone(), topic.clone());
    let (tell, told) = mpsc::channel();
    let callback = move |_: &Outcome<'_>| {
        let errors = [
            send_to(&its_topic, 0, 1).wait().unwrap_err(),
            its_producer.mark().wait().unwrap_err(),
            its_producer.flush(PATIENCE).unwrap_err(),
            its_producer.purge(PATIENCE).unwrap_err(),
            its_producer.partitions_for("unknown").unwrap_err(),
            its_producer.cluster().unwrap_err(),
        ];
        tell.send(errors).unwrap();
    };
    topic.send(Record::new(&numbered(0, 8)).on_delivery(callback)).unwrap();
    for error in told.recv_timeout(PATIENCE).unwrap() {
        assert_error(&error, ErrorKind::WouldDeadlock, &["callback", "another thread"]);
    }
    // The purge that was refused did not take place.
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..2);
}

#[apply(over_both_drivers)]
fn one_may_hold_the_last_clone_of_its_producer(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[]);
    let (its_topic, (tell, told)) = (topic.clone(), mpsc::channel());
    let callback = move |_: &Outcome<'_>| {
        let _last_clone = producer;
        tell.send(send_to(&its_topic, 0, 1)).unwrap();
    };
    topic.send(Record::new(&numbered(0, 8)).on_delivery(callback)).unwrap();
    outcome(told.recv_timeout(PATIENCE).unwrap()).unwrap();
    assert_eq!(topic.send(Record::new("")).unwrap_err().kind(), ErrorKind::Closed);
    wait_until("the socket is closed", || rig.cluster.stats().open_connections() == 0);
    rig.assert_log(0..2);
}

#[test]
fn a_send_that_fails_drops_it_uncalled() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[SMALL_SLAB, ("max.block.ms", "50")]);
    let assert_refused = |record: Record<'_>, kind| {
        let (callback, told) = probe();
        assert_eq!(topic.send(record.on_delivery(callback)).unwrap_err().kind(), kind);
        assert_dropped(&told);
    };
    assert_refused(Record::new(&[0; 300_000]), ErrorKind::RecordTooLarge);
    assert_refused(Record::new("").partition(-1), ErrorKind::UnknownPartition);
    assert_refused(Record::new("").token(0), ErrorKind::InvalidRecord);

    for panics in [false, true] {
        let (callback, told) = probe();
        let write = |_: &mut [u8]| panics && resume_unwind(Box::new("the writer panics"));
        let send = || topic.send(Record::in_place(8, write).on_delivery(callback));
        assert!(!catch_unwind(AssertUnwindSafe(send)).is_ok_and(|sent| sent.is_ok()));
        assert_dropped(&told);
    }
    rig.cluster.hold_answers(1).unwrap();
    fill(&topic, 0, 0);
    assert_refused(Record::new(&[0; 100_000]), ErrorKind::Full);
    rig.cluster.release_answers(1).unwrap();
    producer.close(PATIENCE).unwrap();
    assert_refused(Record::new(""), ErrorKind::Closed);
}

#[test]
fn try_send_hands_it_back_with_an_in_place_writer_that_has_not_run() {
    let rig = Rig::on_one_broker(Driver::io_uring(), 1);
    let (producer, topic) = rig.start(&[SMALL_SLAB]);
    rig.cluster.hold_answers(1).unwrap();
    let filled = fill(&topic, 0, 0).len() as u64;
    let ((replaced, never_told), (callback, told)) = (probe(), probe());
    let write = |buffer: &mut [u8]| {
        buffer[..8].copy_from_slice(&filled.to_be_bytes());
        true
    };
    let record = Record::in_place(100_000, write).on_delivery(replaced).on_delivery(callback);
    assert_dropped(&never_told);
    let refused = topic.try_send(record).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Full);

    rig.cluster.release_answers(1).unwrap();
    producer.flush(PATIENCE).unwrap();
    assert_eq!(told.try_recv().unwrap_err(), TryRecvError::Empty);
    let written = topic.send(refused.into_record()).and_then(outcome).unwrap();
    assert_eq!(told.try_recv().unwrap().result.unwrap(), written);
    assert_dropped(&told);
    rig.assert_log(0..=filled);
}

#[test]
fn a_record_that_is_given_up_comes_back_whole_with_its_true_fate() {
    let timeouts = [("request.timeout.ms", "2000"), ("delivery.timeout.ms", "2000")];
    let cases =
        [("none", "0", false), ("gzip", "0", false), ("lz4", "2", false), ("zstd", "2", true)];
    for (codec, threads, times_out) in cases {
        let rig = Rig::on_one_broker(Driver::io_uring(), 1);
        let settings =
            [("linger.ms", "0"), ("compression.type", codec), ("compression.threads", threads)];
        let timeouts = if times_out { &timeouts[..] } else { &[] };
        let (producer, topic) = rig.start(&[&settings, timeouts].concat());
        rig.cluster.hold_answers(1).unwrap();
        let send = |number| {
            let (sample, (callback, told)) = (Sample::new(number), probe());
            (sample.lend(|record| topic.send(record.on_delivery(callback))).unwrap(), told, sample)
        };
        let mut sent = vec![send(5)];
        rig.wait_for_in_flight(1, 1);
        rig.cluster.pause_broker(1).unwrap();
        sent.extend((6..50).map(send));
        producer.close(if times_out { PATIENCE } else { MOMENT }).unwrap_err();

        let kind = if times_out { ErrorKind::TimedOut } else { ErrorKind::Closed };
        for (index, (delivery, told, sample)) in sent.into_iter().enumerate() {
            let (error, heard) = (outcome(delivery).unwrap_err(), told.try_recv().unwrap());
            assert_eq!(error.failed_record().map(Sample::from), heard.record);
            assert_eq!(heard.record, Some(sample));
            for error in [error, heard.result.unwrap_err()] {
                let fate = if index == 0 { Fate::Unknown } else { Fate::NotWritten };
                assert_eq!((error.kind(), error.fate()), (kind, Some(fate)), "{error}");
                assert_eq!(error.broker(), Some(1), "{error}");
            }
            assert_dropped(&told);
        }
    }
}
