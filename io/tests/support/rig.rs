//! One test's topic, on whichever cluster the test program has.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver};

use kuring::{Builder, Error, OutcomeQueue, Producer, Topic, Written};
use kuring_testkit::TopicConfig;

use super::{Driver, PATIENCE, Stored, number_in, unix_millis};
use crate::Kafka;

/// A token and its outcome.
pub(crate) type Heard = (u64, Result<Written, Error>);

pub(crate) struct Rig {
    pub(crate) driver: Driver,
    pub(crate) cluster: Kafka,
    pub(crate) topic: String,
}

impl Rig {
    pub(crate) fn new(driver: Driver, partitions: i32) -> Self {
        Self::with_topic(driver, TopicConfig::new(partitions))
    }

    pub(crate) fn with_topic(driver: Driver, config: TopicConfig) -> Self {
        Self::on(crate::cluster(), driver, config)
    }

    pub(crate) fn on(cluster: Kafka, driver: Driver, config: TopicConfig) -> Self {
        let rig = Self::without_topic(cluster, driver);
        rig.cluster.create_topic_with(&rig.topic, &config).unwrap();
        rig
    }

    /// Real Kafka outlives a run, so the topic's name is one that it has never seen.
    pub(crate) fn without_topic(cluster: Kafka, driver: Driver) -> Self {
        static NAMED: AtomicU32 = AtomicU32::new(0);
        let topic = format!("test-{}-{}", unix_millis(), NAMED.fetch_add(1, Ordering::Relaxed));
        Self { driver, cluster, topic }
    }

    pub(crate) fn builder(&self, settings: &[(&str, &str)]) -> Builder {
        self.driver.builder(&self.cluster.bootstrap(), settings)
    }

    /// A producer, and its handle on the topic, which is ready.
    pub(crate) fn start(&self, settings: &[(&str, &str)]) -> (Producer, Topic) {
        self.start_from(self.builder(settings))
    }

    pub(crate) fn start_from(&self, builder: Builder) -> (Producer, Topic) {
        self.open(self.driver.build(builder))
    }

    pub(crate) fn start_listening(
        &self,
        settings: &[(&str, &str)],
    ) -> (Producer, Topic, Receiver<Heard>) {
        let (tell, heard) = mpsc::channel();
        let builder = self.builder(settings).listener(move |token, outcome| {
            tell.send((token, outcome.result().cloned().map_err(Error::clone))).unwrap();
        });
        let (producer, topic) = self.start_from(builder);
        (producer, topic, heard)
    }

    pub(crate) fn start_polled(
        &self,
        settings: &[(&str, &str)],
    ) -> (Producer, Topic, OutcomeQueue) {
        let (producer, outcomes) = self.driver.build_polled(self.builder(settings));
        let (producer, topic) = self.open(producer);
        (producer, topic, outcomes)
    }

    /// The same with no sender thread.
    pub(crate) fn start_driven(
        &self,
        settings: &[(&str, &str)],
    ) -> (Producer, Topic, kuring::Driver) {
        self.start_driven_from(self.builder(settings))
    }

    pub(crate) fn start_driven_from(&self, builder: Builder) -> (Producer, Topic, kuring::Driver) {
        let (producer, turns) = builder.build_driven().unwrap();
        assert_eq!(producer.backend(), self.driver.backend);
        let (producer, topic) = self.open(producer);
        (producer, topic, turns)
    }

    /// The topic's records, by partition and then by offset. On real Kafka this starts a JVM.
    pub(crate) fn read(&self) -> Vec<Stored> {
        let mut records = Vec::new();
        self.cluster.for_each_record(&self.topic, |record| records.push(record)).unwrap();
        records.sort_by_key(Stored::partition);
        records
    }

    /// Asserts that the log has just these numbered records, in the order of [`read`](Self::read).
    #[track_caller]
    pub(crate) fn assert_log(&self, expected: impl IntoIterator<Item = u64>) {
        let found: Vec<u64> = self.read().iter().map(number_in).collect();
        let expected: Vec<u64> = expected.into_iter().collect();
        let agreeing = found.iter().zip(&expected).take_while(|(a, b)| a == b).count();
        assert_eq!(found.get(agreeing), expected.get(agreeing), "at record {agreeing} of the log");
    }

    /// Asserts that the log has just the records numbered as `reported` is indexed, each where and
    /// when it was reported, and in order within each partition.
    #[track_caller]
    pub(crate) fn assert_log_is_as(&self, reported: &[Written]) {
        let log = self.assert_log_holds(reported);
        for partition in log.chunk_by(|a, b| a.partition() == b.partition()) {
            assert!(partition.is_sorted_by_key(number_in), "a partition is out of order");
        }
    }

    /// As [`assert_log_is_as`](Self::assert_log_is_as), in any order. Returns the log.
    #[track_caller]
    pub(crate) fn assert_log_holds(&self, reported: &[Written]) -> Vec<Stored> {
        let log = self.read();
        assert_eq!(log.len(), reported.len(), "records in the log, and reported");
        for stored in &log {
            let written = &reported[number_in(stored) as usize];
            assert_eq!(
                (written.topic(), written.partition(), written.offset(), written.timestamp()),
                (&*self.topic, stored.partition(), Some(stored.offset()), stored.timestamp())
            );
        }
        log
    }

    fn open(&self, producer: Producer) -> (Producer, Topic) {
        let topic = producer.topic(&self.topic).unwrap();
        topic.ready(PATIENCE).unwrap();
        (producer, topic)
    }
}
