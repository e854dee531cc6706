//! Records that fail stay in the file until the application has them, and are never sent afterwards.

use kuring_core::accumulator::{Caller, Sink};
use kuring_core::base::time::Time;
use kuring_core::buffer_file::{BootId, MemoryFile, OpenFile, Opening};
use kuring_core::config::Config;
use kuring_core::sender::Sender;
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

fn opening(boot: u8) -> Opening {
    let (boot, check_journal) = (BootId([boot; 16]), kuring_core::journal::check);
    Opening { buffer_memory: 1 << 20, boot, seed: 1, journal_len: None, check_journal }
}

/// Makes the file one that was open when its host last ran.
#[allow(unsafe_code)]
fn crash_host(site: &Site) {
    let memory = MemoryFile::from_image(&fs::read(site.path()).unwrap());
    let _open = OpenFile::open(memory.storage(), opening(7)).unwrap();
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
fn a_failure_that_is_handed_over_again_has_the_partition_on_which_it_was_placed() {
    let site = Site::new(1);
    site.cluster.stop_broker(1).unwrap();
    let (producer, _unpolled) = site.driver.build_polled(site.builder(&[NO_WAIT]));
    producer.send(&site.topic, Record::new("keyless").token(0)).unwrap();
    site.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED));
    site.cluster.start_broker(1).unwrap();
    producer.flush(PATIENCE).unwrap_err();
    site.crash(producer);
    // This one compacts the journal, and has no listener to hand the failure to.
    site.crash(site.builder(&[]).build().unwrap());
    let (_producer, _, heard) = site.open(&[]);
    assert_eq!(heard.recv_timeout(PATIENCE).unwrap().1.unwrap_err().partition(), Some(0));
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
fn recovered_outcomes_can_be_kept_from_the_listener_and_a_taker_may_decline() {
    let site = Site::new(2);
    let (producer, topic, _) = site.open(&[LINGER_FOR_EVER]);
    send(&topic, 0, 0..3);
    send(&topic, 1, 3..4);
    site.crash(producer);

    site.inject(Fault::error(TOPIC_AUTHORIZATION_FAILED).partition(0));
    let (producer, topic, heard) = site.open(&[("buffer.report.recovered", "false")]);
    send(&topic, 1, 4..5);
    producer.flush(PATIENCE).unwrap_err();
    assert_eq!(heard.try_iter().map(|(token, _)| token).collect::<Vec<_>>(), [4]);
    let all_but_1 =
        |token, _: &kuring::Outcome<'_>| if token == Some(1) { Err("full") } else { Ok(()) };
    assert_eq!(producer.recovered().unwrap().try_take_failures(all_but_1), Err("full"));
    let taken = take_failures(&producer, ErrorKind::Broker);
    assert_eq!(taken, [1, 2].map(|number| (Some(number), number, Fate::NotWritten)));
    producer.close(PATIENCE).unwrap();
    assert_eq!(found(&site.open(&[]).0), (0, 0, 0));
}

/// This takes minutes, so it drives the core's sender with a clock of its own.
#[test]
fn failures_that_nobody_takes_make_way_for_new_records_after_a_minute() {
    struct Stopped;
    impl Caller for Stopped {
        fn unix_millis(&self) -> i64 {
            0
        }
        fn now(&self) -> Time {
            Time::NEVER
        }
        fn thread_number(&self) -> usize {
            0
        }
    }
    let (logs, memory) = (Logs::capture(), MemoryFile::new());
    let open = || {
        let settings = [("bootstrap.servers", "127.0.0.1:1"), NO_WAIT];
        let file = OpenFile::open(memory.storage(), opening(1)).unwrap();
        let config = Config::parse(&settings).unwrap();
        Sender::with_file(config, Some(file), Sink::None, None, Box::new(|| ()), 1).unwrap()
    };
    // It returns how many records fitted.
    let fill_at = |sender: &mut Sender, seconds: u64| {
        let accumulator = sender.accumulator().clone();
        let (topic, value) = (accumulator.topic("t").unwrap(), [0; 1000]);
        let mut accepted = 0;
        for millis in [0, 50, 100] {
            sender.handle_turn(Time::ZERO + Duration::from_millis(1000 * seconds + millis));
            while topic.append(&accumulator, &Record::new(&value), &Stopped, None).is_ok() {
                accepted += 1;
            }
        }
        accepted
    };
    let found = fill_at(&mut open(), 0);

    let mut sender = open();
    fill_at(&mut sender, 0);
    // They time out here.
    fill_at(&mut sender, 121);
    assert_eq!((fill_at(&mut sender, 180), logs.count(&["are dropped"])), (0, 0));
    assert!(fill_at(&mut sender, 182) > 0);
    assert_eq!(logs.count(&["are dropped from the buffer file", "take_failures"]), 1);
    let left = sender.accumulator().recovered().unwrap().take_failures(|_, _| ());
    assert!((1..found / 2).contains(&left), "{left} of {found}");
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
    site.crash_in_listener(producer, resume);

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
