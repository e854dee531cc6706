//! `buffer.path`: what the next producer does with the records that the last one left.
//!
//! A crash is a copy of the file, made while its producer is stuck. Real kills, and crashes at every
//! step, are tested elsewhere.

mod claims;
mod doubts;
mod failures;
mod sample;
mod spooling;

use std::fs;
use std::ops::{Deref, Range};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use kuring::{Builder, Producer};
use kuring_testkit::Cluster;
use tempfile::TempDir;

use crate::staging::*;
use crate::support::*;

const NO_WAIT: (&str, &str) = ("metadata.wait", "false");
const UNLIMITED: (&str, &str) = ("delivery.timeout.ms", "unlimited");

/// A topic on one broker, and a buffer file.
struct Site {
    rig: Rig,
    folder: TempDir,
}

impl Deref for Site {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Site {
    fn new(partitions: i32) -> Self {
        Self::with(TopicConfig::new(partitions))
    }

    fn with(config: TopicConfig) -> Self {
        let rig = Rig::on(Cluster::start(1).unwrap(), Driver::io_uring(), config);
        Self { rig, folder: TempDir::new().unwrap() }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("buffer")
    }

    fn builder(&self, settings: &[(&str, &str)]) -> Builder {
        let usual = [("buffer.memory", "1048576"), QUICK_RETRIES, ("reconnect.backoff.ms", "5")];
        let builder = self.rig.builder(&[&usual, settings].concat());
        builder.set("buffer.path", self.path().to_str().unwrap())
    }

    /// A producer with a listener. It does not wait for the cluster.
    fn open(&self, settings: &[(&str, &str)]) -> (Producer, Topic, Receiver<Heard>) {
        let (tell, heard) = mpsc::channel();
        let builder = self.builder(settings).listener(move |token, outcome| {
            let _ = tell.send((token, outcome.result().cloned().map_err(Error::clone)));
        });
        let producer = self.driver.build(builder);
        let topic = producer.topic(&self.topic).unwrap();
        (producer, topic, heard)
    }

    /// Ends a producer that can do nothing now, and leaves its file as the death of its process would.
    fn crash(&self, producer: Producer) {
        // This waits for a turn of the sender.
        let _ = producer.purge_topic("no-such-topic", PATIENCE).unwrap();
        let image = fs::read(self.path()).unwrap();
        let _ = producer.close(Duration::ZERO);
        // A new file, since an unpolled queue may still have the old one locked.
        fs::remove_file(self.path()).unwrap();
        fs::write(self.path(), image).unwrap();
    }

    /// The same for a producer whose listener is stalled until `resume` is dropped.
    fn crash_in_listener(&self, producer: Producer, resume: mpsc::Sender<()>) {
        let image = fs::read(self.path()).unwrap();
        self.cluster.stop_broker(1).unwrap();
        drop(resume);
        producer.close(Duration::ZERO).unwrap_err();
        fs::write(self.path(), image).unwrap();
        self.cluster.start_broker(1).unwrap();
    }

    /// Writes record 0 to partition 0, and leaves each of `batches` written there and unanswered.
    fn leave_in_doubt(&self, (producer, topic): (&Producer, &Topic), batches: &[Range<u64>]) {
        send(topic, 0, 0..1);
        producer.flush(PATIENCE).unwrap();
        self.cluster.hold_answers(1).unwrap();
        for (earlier, numbers) in batches.iter().enumerate() {
            send(topic, 0, numbers.clone());
            producer.flush(Duration::ZERO).unwrap_err();
            self.wait_for_in_flight(1, earlier + 1);
        }
    }

    fn answer_again(&self) {
        self.cluster.release_answers(1).unwrap();
    }

    fn stop_cluster(&self, producer: &Producer) {
        self.cluster.stop_broker(1).unwrap();
        wait_until("the outage is known", || producer.status().cause().is_some());
    }
}

/// Sends records of 100 bytes whose tokens are their numbers.
fn send(topic: &Topic, partition: i32, numbers: Range<u64>) {
    for number in numbers {
        topic.send(Record::new(&numbered(number, 100)).partition(partition).token(number)).unwrap();
    }
}

/// The records that the producer found, and how many of them were in doubt and had failed.
fn found(producer: &Producer) -> (u64, u64, u64) {
    let recovered = producer.recovered().unwrap();
    (recovered.records(), recovered.in_doubt(), recovered.failed())
}

/// Asserts that the next outcomes are of these records, each written at the offset of its number.
#[track_caller]
fn assert_written(heard: &Receiver<Heard>, numbers: Range<u64>) {
    for number in numbers {
        let (token, result) = heard.recv_timeout(PATIENCE).unwrap();
        assert_eq!((token, result.unwrap().offset()), (number, Some(number as i64)));
    }
}

#[track_caller]
fn assert_failed(heard: &Receiver<Heard>, numbers: Range<u64>, kind: ErrorKind, fate: Fate) {
    for number in numbers {
        let (token, result) = heard.recv_timeout(PATIENCE).unwrap();
        let error = result.unwrap_err();
        assert_eq!((token, error.kind(), error.fate()), (number, kind, Some(fate)), "{error}");
    }
}

#[test]
fn what_could_not_keep_the_promise_is_refused_before_a_file_is_made() {
    let site = Site::new(1);
    let error = site.builder(&[("transactional.id", "t")]).build_transactional().unwrap_err();
    assert_error(&error, ErrorKind::Config, &["buffer.path", "transactional.id"]);
    for setting in [("acks", "0"), ("acks", "1"), ("retries", "0"), ("enable.idempotence", "false")]
    {
        let error = site.builder(&[setting]).build().unwrap_err();
        assert_error(&error, ErrorKind::Config, &["buffer.path needs idempotence"]);
    }
    assert!(!site.path().exists());
    assert!(site.rig.start(&[]).0.recovered().is_none());
}

#[test]
fn another_cluster_is_refused_and_the_records_wait_for_their_own() {
    let site = Site::new(1);
    let (producer, topic, _) = site.open(&[]);
    site.leave_in_doubt((&producer, &topic), &[1..3, 3..4]);
    site.crash(producer);
    site.answer_again();

    let other = Cluster::start(1).unwrap();
    other.set_cluster_id("the-other-one").unwrap();
    let (producer, topic, heard) = site.open(&[("bootstrap.servers", &other.bootstrap())]);
    assert_failed(&heard, 1..4, ErrorKind::Kept, Fate::Unknown);
    let (own, status) = (site.cluster.cluster_id(), producer.status());
    assert_eq!(status.state(), kuring::State::Fatal);
    assert!(status.cause().unwrap().contains(&own), "{status:?}");
    assert_error(
        &topic.send(Record::new("new")).unwrap_err(),
        ErrorKind::Closed,
        &["the-other-one"],
    );
    let error = producer.close(PATIENCE).unwrap_err();
    assert_error(&error, ErrorKind::Undelivered, &["3 records stayed", &own, "the-other-one"]);
    assert!(other.records(&site.topic, 0).is_err(), "the topic was created there");
    assert_eq!(other.stats().requests(1, kuring_testkit::RequestKind::InitProducerId), 0);

    let (producer, _, heard) = site.open(&[]);
    producer.close(PATIENCE).unwrap();
    assert_written(&heard, 1..4);
    site.assert_log(0..4);

    // An empty file is tied to no cluster.
    let (producer, topic, _) = site.open(&[("bootstrap.servers", &other.bootstrap())]);
    send(&topic, 0, 4..5);
    producer.close(PATIENCE).unwrap();
}
