//! The rig on a [`ScriptedNetwork`], with the steps that the tests share: send, wait and read back.

use std::ops::Range;
use std::task::{Poll, Waker};
use std::time::Duration;

use kuring_core::accumulator::{Accumulator, Caller, Handle, Receipt, Reply, Sink};
use kuring_core::base::time::Time;
use kuring_core::config::Config;
use kuring_core::metrics::State;
use kuring_core::types::error::{Error, Fate};
use kuring_core::types::outcome::Written;
use kuring_core::types::record::Record;
use kuring_fuzz::rig::{Clock, Rig};
use kuring_testkit::TopicConfig;
use kuring_testkit::internal::{Model, ModelConfig};

use super::network::ScriptedNetwork;
pub(crate) use super::network::{Deed, TRIP, address};

/// It has three partitions, and broker 1 leads the first.
pub(crate) const TOPIC: &str = "t";
const WALL_ORIGIN_MS: i64 = 1_800_000_000_000;
/// Longer than any default timeout.
const PATIENCE: Duration = ms(600_000);

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Unless `settings` say otherwise, the producer starts from broker 1 and does not linger.
pub(crate) fn config(settings: &[(&str, &str)]) -> Config {
    let usual = [("bootstrap.servers", "127.0.0.1:1"), ("linger.ms", "0")];
    Config::parse(&[&usual, settings].concat()).unwrap()
}

pub(crate) struct Fixture {
    pub(crate) rig: Rig,
    pub(crate) network: ScriptedNetwork,
}

impl Fixture {
    pub(crate) fn new(settings: &[(&str, &str)]) -> Self {
        Self::with_brokers(ModelConfig::default(), settings)
    }

    pub(crate) fn with_brokers(brokers: ModelConfig, settings: &[(&str, &str)]) -> Self {
        Self::with_config(brokers, config(settings))
    }

    pub(crate) fn with_config(brokers: ModelConfig, config: Config) -> Self {
        let mut model = Model::new(&[1, 2, 3].map(address), brokers).unwrap();
        model.create_topic(TOPIC, 3).unwrap();
        Self {
            rig: Rig::new(config, Sink::None, Clock::starting_at(WALL_ORIGIN_MS), 1),
            network: ScriptedNetwork::new(model),
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.rig.clock.now
    }

    pub(crate) fn unix_millis(&self) -> i64 {
        self.rig.clock.unix_millis()
    }

    pub(crate) fn accumulator(&self) -> &Accumulator {
        self.rig.sender.accumulator()
    }

    pub(crate) fn state(&self) -> State {
        self.accumulator().status(self.now()).state()
    }

    /// A handle on [`TOPIC`], with its leaders connected and the deeds so far forgotten.
    pub(crate) fn warm_up(&mut self) -> Handle {
        let topic = self.accumulator().topic(TOPIC).unwrap();
        self.wait(|accumulator, deadline| accumulator.await_ready(&topic, deadline)).unwrap();
        self.network.deeds.clear();
        topic
    }

    /// Like [`warm_up`](Self::warm_up), for a new topic of one partition with this setting.
    pub(crate) fn warm_up_with(&mut self, key: &str, value: &str) -> Handle {
        self.network.model.delete_topic(TOPIC).unwrap();
        self.network.model.create_topic_with(TOPIC, &TopicConfig::new(1).set(key, value)).unwrap();
        self.warm_up()
    }

    /// As a blocking send does.
    pub(crate) fn send(&mut self, topic: &Handle, partition: i32) -> Result<Receipt, Error> {
        let record = Record::new("value").partition(partition);
        topic.append(self.accumulator(), &record, &self.rig.clock, None).or_else(|_| {
            self.wait(|accumulator, by| accumulator.await_partitions(topic, Some(partition), by))?;
            Ok(topic.append(self.accumulator(), &record, &self.rig.clock, None).unwrap())
        })
    }

    /// Appends a record to the first partition, for which there must be room.
    pub(crate) fn append(&self, topic: &Handle, record: Record<'_>) -> Receipt {
        topic.append(self.accumulator(), &record.partition(0), &self.rig.clock, None).unwrap()
    }

    /// Appends a record of 100 bytes for each number. It has a key, and its value shows the number.
    pub(crate) fn append_lines(&self, topic: &Handle, numbers: Range<u32>) -> Vec<Receipt> {
        let line = |number| format!("{number:0100}");
        numbers.map(|number| self.append(topic, Record::new(&line(number)).key("k"))).collect()
    }

    /// The numbers of those lines in a topic's first partition, in the log's order.
    pub(crate) fn lines_in(&self, topic: &str) -> Vec<u32> {
        let number = |value| str::from_utf8(value).unwrap().parse().unwrap();
        let records = self.network.model.records(topic, 0).unwrap();
        records.iter().map(|record| number(record.value().unwrap())).collect()
    }

    pub(crate) fn outcome(&mut self, receipt: &Receipt) -> Result<Written, Error> {
        self.run_until(self.now() + PATIENCE, || receipt.result()).unwrap()
    }

    /// The offset or the fate of each record.
    pub(crate) fn fates(&mut self, receipts: &[Receipt]) -> Vec<Result<i64, Fate>> {
        let fate = |receipt| match self.outcome(receipt) {
            Ok(written) => Ok(written.offset().unwrap_or(-1)),
            Err(error) => Err(error.fate().unwrap()),
        };
        receipts.iter().map(fate).collect()
    }

    #[track_caller]
    pub(crate) fn written(&mut self, receipt: &Receipt) -> Written {
        self.outcome(receipt).unwrap()
    }

    #[track_caller]
    pub(crate) fn all_written(&mut self, receipts: &[Receipt]) {
        receipts.iter().for_each(|receipt| _ = self.written(receipt));
    }

    /// Writes a record, and says how long that took.
    #[track_caller]
    pub(crate) fn write(&mut self, topic: &Handle, partition: i32) -> Duration {
        let began = self.now();
        let receipt = self.send(topic, partition).unwrap();
        self.written(&receipt);
        self.now().since(began)
    }

    pub(crate) fn wait<T>(&mut self, ask: impl FnOnce(&Accumulator, Time) -> Reply<T>) -> T {
        let reply = ask(self.accumulator(), self.now() + PATIENCE);
        let answer = || match reply.answer(Waker::noop()) {
            Poll::Ready(answer) => answer,
            Poll::Pending => None,
        };
        self.run_until(self.now() + PATIENCE, answer).unwrap()
    }

    pub(crate) fn block_on<T>(&mut self, future: impl Future<Output = T>) -> T {
        let end = self.now() + PATIENCE;
        self.rig.block_on(&mut self.network, end, future).unwrap()
    }

    pub(crate) fn run_for(&mut self, duration: Duration) {
        self.run_until(self.now() + duration, || None::<()>);
    }

    /// Stops a broker as a crash would.
    pub(crate) fn kill(&mut self, broker: i32) {
        self.network.model.stop_broker(broker).unwrap();
        self.cut(broker);
    }

    /// Ends a broker's connections.
    pub(crate) fn cut(&mut self, broker: i32) {
        self.network.cut(self.now(), broker);
    }

    pub(crate) fn times_of(&self, deed: Deed) -> Vec<Time> {
        self.network.deeds.iter().filter(|(_, done)| *done == deed).map(|(time, _)| *time).collect()
    }

    /// The milliseconds from each time of a deed to the next.
    pub(crate) fn gaps_of(&self, deed: Deed) -> Vec<u128> {
        self.times_of(deed).windows(2).map(|pair| pair[1].since(pair[0]).as_millis()).collect()
    }

    fn run_until<T>(&mut self, end: Time, result: impl Fn() -> Option<T>) -> Option<T> {
        self.rig.run_until(&mut self.network, end, |_| result())
    }
}

/// Asserts that `gaps` begin with `expected`, but for jitter and a round trip, and never pass `max`.
#[track_caller]
pub(crate) fn assert_backoff(gaps: &[u128], expected: &[u128], max: u128) {
    assert!(gaps.len() >= expected.len(), "{gaps:?}");
    for (gap, expected) in gaps.iter().zip(expected) {
        assert!((expected * 4 / 5..=(expected * 6 / 5).min(max) + 1).contains(gap), "{gaps:?}");
    }
}
