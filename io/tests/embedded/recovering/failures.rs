//! Records that fail stay in the file until the application has them, and are never sent afterwards.

use kuring_core::buffer_file::{BootId, MemoryFile, OpenFile, Opening};
use kuring_testkit::Fault;

use super::*;

/// The token, number and fate of each failure that nothing else has heard.
fn take_failures(producer: &Producer, kind: ErrorKind) -> Vec<(Option<u64>, u64, Fate)> {
    let mut taken = Vec::new();
    let count = producer.recovered().unwrap().take_failures(|token, outcome| {
        let (error, record) = (outcome.result().unwrap_err(), outcome.failed_record().unwrap());
        assert_eq!(error.kind(), kind, "{error}");
        let number = u64::from_be_bytes(*record.value().unwrap().first_chunk().unwrap());
        taken.push((token, number, error.fate().unwrap()));
    });
    assert_eq!(count, taken.len());
    taken
}

/// Makes the file one that was open when its host last ran.
#[allow(unsafe_code)]
fn crash_host(site: &Site) {
    let memory = MemoryFile::from_image(&fs::read(site.path()).unwrap());
    let (boot, check_journal) = (BootId([7; 16]), kuring_core::journal::check);
    let opening =
        Opening { buffer_memory: 1 << 20, boot, seed: 1, journal_len: None, check_journal };
    let _open = OpenFile::open(memory.storage(), opening).unwrap();
    // SAFETY: no other thread has this memory.
    fs::write(site.path(), unsafe { memory.image() }).unwrap();
}

#[test]
fn a_failure_that_was_not_polled_is_handed_over_by_the_next_producer() {
    for is_crash in [true, false] {
        let site = Site::new(1);
        let (producer, mut queue) = site.driver.build_polled(site.builder(&[LINGER_FOR_EVER]));
        let topic = producer.topic(&site.topic).unwrap();
        for numbers in [0..2, 2..4] {
            site.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
            send(&topic, 0, numbers);
            producer.flush(PATIENCE).unwrap_err();
        }
        send(&topic, 0, 4..5);
        producer.flush(PATIENCE).unwrap();
        assert_eq!(queue.poll(2, |_, _| ()), 2);
        if is_crash {
            site.crash(producer)
        } else {
            producer.close(PATIENCE).unwrap()
        }
        drop(queue);

        let (producer, _, heard) = site.open(&[]);
        assert_eq!(found(&producer), (2, 0, 2));
        assert_failed(&heard, 2..4, ErrorKind::Interrupted, Fate::NotWritten);
        assert_eq!(undelivered(&producer.close(PATIENCE).unwrap_err()), (2, 0, 0));
        assert_eq!(found(&site.open(&[]).0), (0, 0, 0));
        site.assert_log(4..5);
    }
}

#[test]
fn the_failures_of_a_producer_whose_queue_was_dropped_do_not_fill_the_file() {
    let site = Site::new(1);
    let (producer, queue) = site.driver.build_polled(site.builder(&[]));
    let topic = producer.topic(&site.topic).unwrap();
    let mut queue = Some(queue);
    for number in 0..2 {
        site.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
        send(&topic, 0, number..number + 1);
        producer.flush(PATIENCE).unwrap_err();
        queue.take();
        wait_until("its page is free", || producer.metrics().buffer_used_bytes == 0);
    }
}

#[test]
fn after_a_crash_of_the_host_nothing_is_sent_and_every_record_is_handed_over() {
    let site = Site::new(1);
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
    site.leave_in_doubt((&producer, &topic), &[1..2, 2..3]);
    send(&topic, 0, 3..4);
    send_to(&topic, 0, 4);
    // Only a batch that the sender has taken has a checksum, and so is believed.
    producer.flush(Duration::ZERO).unwrap_err();
    site.wait_for_in_flight(1, 3);
    site.crash(producer);
    site.answer_again();
    crash_host(&site);

    // With no listener, and until they are taken, they stay.
    let producer = site.builder(&[]).build().unwrap();
    let recovered = producer.recovered().unwrap();
    assert_eq!((recovered.host_crashed(), recovered.last_token()), (true, None));
    assert_eq!(found(&producer), (4, 0, 4));
    let error = producer.close(PATIENCE).unwrap_err();
    assert_error(&error, ErrorKind::Undelivered, &["4 unknown", "the host has crashed"]);

    let (producer, topic, heard) = site.open(&[]);
    assert_failed(&heard, 1..4, ErrorKind::Interrupted, Fate::Unknown);
    send(&topic, 0, 5..6);
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (0, 4, 0));
    site.crash(producer);

    let producer = site.builder(&[]).build().unwrap();
    assert_eq!(undelivered(&producer.flush(PATIENCE).unwrap_err()), (0, 1, 0));
    assert_eq!(take_failures(&producer, ErrorKind::Interrupted), [(None, 4, Fate::Unknown)]);
    assert_eq!(take_failures(&producer, ErrorKind::Interrupted), []);
    site.crash(producer);
    assert_eq!(found(&site.open(&[]).0), (0, 0, 0));
    site.assert_log(0..6);
    assert_eq!(site.cluster.stats().duplicates(), 0);
}

#[test]
fn a_recovered_record_that_fails_with_no_listener_can_be_taken_with_its_token() {
    let site = Site::new(1);
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
    send(&topic, 0, 7..8);
    send_to(&topic, 0, 8);
    site.crash(producer);

    site.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    let producer = site.builder(&[]).build().unwrap();
    producer.flush(PATIENCE).unwrap_err();
    assert!(producer.metrics().buffer_used_bytes > 0);
    let taken = take_failures(&producer, ErrorKind::Broker);
    assert_eq!(taken, [(Some(7), 7, Fate::NotWritten), (None, 8, Fate::NotWritten)]);
    wait_until("their page is free", || producer.metrics().buffer_used_bytes == 0);
}

#[test]
fn under_the_gapless_guarantee_nothing_behind_a_failure_is_sent_after_a_crash() {
    let site = Site::new(2);
    // The listener stalls at the failure, so the records behind it have none of their own yet.
    let ((tell, told), (resume, stalled)) = (mpsc::channel(), mpsc::channel::<()>());
    let builder = site.builder(&[GAPLESS, ONE_RECORD_A_BATCH]).listener(move |_, outcome| {
        if outcome.result().is_err() {
            let _ = (tell.send(()), stalled.recv());
        }
    });
    let (producer, topic) = site.start_from(builder);
    site.cluster.hold_answers(1).unwrap();
    site.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    send(&topic, 0, 0..3);
    site.wait_for_in_flight(1, 1);
    site.answer_again();
    told.recv_timeout(PATIENCE).unwrap();
    send(&topic, 1, 3..4);
    let image = fs::read(site.path()).unwrap();
    site.cluster.stop_broker(1).unwrap();
    drop(resume);
    producer.close(Duration::ZERO).unwrap_err();
    fs::write(site.path(), image).unwrap();
    site.cluster.start_broker(1).unwrap();

    let (producer, topic, heard) = site.open(&[GAPLESS]);
    assert_eq!(found(&producer), (4, 0, 3));
    assert_failed(&heard, 0..1, ErrorKind::Interrupted, Fate::NotWritten);
    assert_failed(&heard, 1..3, ErrorKind::Halted, Fate::NotWritten);
    topic.ready(PATIENCE).unwrap();
    assert_halted(&producer, &topic, 0, "had failed in an earlier producer");
    producer.close(PATIENCE).unwrap_err();
    site.assert_log(3..4);

    // The application has been told of everything, and may go on.
    let (producer, topic, _) = site.open(&[GAPLESS]);
    send(&topic, 0, 0..3);
    producer.close(PATIENCE).unwrap();
    site.assert_log(0..4);
}

#[test]
fn records_that_are_kept_halt_nothing() {
    let site = Site::new(1);
    let (producer, topic, _) = site.open(&[GAPLESS, ONE_RECORD_A_BATCH]);
    topic.ready(PATIENCE).unwrap();
    site.stop_cluster(&producer);
    send(&topic, 0, 0..3);
    assert_eq!(producer.close(Duration::ZERO).unwrap_err().undelivered().unwrap().kept, 3);
    assert_eq!(producer.status().state(), kuring::State::Closed);
    site.cluster.start_broker(1).unwrap();
    site.open(&[GAPLESS]).0.close(PATIENCE).unwrap();
    site.assert_log(0..3);
}
