//! Orders of events that the simulation cannot reach, or reaches too seldom to guard.

use std::net::SocketAddr;

use kuring_testkit::Fault;
use kuring_testkit::internal::{Model, ModelConfig, Reply};

use super::{Action, Sender};

use crate::accumulator::{Caller, Handle, Receipt, Sink};
use crate::base::time::Time;
use crate::config::Config;
use crate::types::error::Fate;
use crate::types::record::Record;

const TOPIC: &str = "t";
/// The first that the model grants.
const PRODUCER_ID: i64 = 1000;
const NOT_ENOUGH_REPLICAS: i16 = 19;
const INVALID_RECORD: i16 = 87;

#[test]
fn a_retry_across_the_sequence_wrap_is_written_once() {
    let mut rig = Rig::starting_at(i32::MAX - 2);
    let mut receipts = rig.batch(0, 1);
    rig.settle();

    // The first of these holds the wrap. It is written, and the second is lost with its answer.
    receipts.extend(rig.batch(0, 4).into_iter().chain(rig.batch(0, 2)));
    rig.model.inject(Fault::write_then_disconnect()).unwrap();
    rig.settle();
    receipts.extend(rig.batch(0, 1));
    rig.settle();

    let expected = [i32::MAX - 2, i32::MAX - 1, 2, 4].map(|sequence| (PRODUCER_ID, 0, sequence));
    assert_eq!(rig.stamps(0), expected);
    assert_eq!((rig.model.stats().duplicates(), rig.model.stats().refused_batches()), (1, 0));
    assert_eq!(outcomes(&receipts), (0..8).map(Ok).collect::<Vec<_>>());
}

#[test]
fn a_new_producer_id_is_fetched_when_the_epochs_run_out() {
    let mut rig = Rig::new();
    let fail_once = |rig: &mut Rig| {
        rig.model.inject(Fault::error(INVALID_RECORD)).unwrap();
        let receipts = rig.batch(0, 1);
        rig.settle();
        assert_eq!(outcomes(&receipts), [Err(Fate::NotWritten)]);
    };
    let write_to_both = |rig: &mut Rig| {
        let receipts = [0, 1].map(|partition| rig.batch(partition, 1).remove(0));
        rig.settle();
        outcomes(&receipts)
    };
    assert_eq!(write_to_both(&mut rig), [Ok(0), Ok(0)]);
    (0..i16::MAX).for_each(|_| fail_once(&mut rig));
    assert_eq!(write_to_both(&mut rig), [Ok(1), Ok(1)]);
    fail_once(&mut rig);
    assert_eq!(write_to_both(&mut rig), [Ok(2), Ok(2)]);

    let expected = [(PRODUCER_ID, 0, 0), (PRODUCER_ID, i16::MAX, 0), (PRODUCER_ID + 1, 0, 0)];
    assert_eq!(rig.stamps(0), expected);
    // A partition with no gap has no reason to change its id or its epoch.
    assert_eq!(rig.stamps(1), [0, 1, 2].map(|sequence| (PRODUCER_ID, 0, sequence)));
}

#[test]
fn a_batch_is_not_written_behind_a_later_one_that_is_in_doubt() {
    let mut rig = Rig::new();
    rig.batch(0, 1);
    rig.settle();

    // Having forgotten us, the broker sees no gap where it refused the first of these.
    rig.model.forget_producers(TOPIC, 0).unwrap();
    let receipts = [(); 2].map(|()| rig.batch(0, 1).remove(0));
    rig.model.inject(Fault::error(NOT_ENOUGH_REPLICAS)).unwrap();
    rig.model.inject(Fault::write_then_disconnect()).unwrap();
    rig.settle();

    assert_eq!(outcomes(&receipts), [Err(Fate::NotWritten), Err(Fate::Unknown)]);
    assert_eq!(rig.stamps(0), [(PRODUCER_ID, 0, 0), (PRODUCER_ID, 0, 2)]);
}

/// A sender and one broker with a topic of two partitions, over a network that takes no time.
struct Rig {
    sender: Sender,
    topic: Handle,
    model: Model,
    now: Time,
}

impl Rig {
    fn new() -> Self {
        Self::starting_at(0)
    }

    fn starting_at(first_sequence: i32) -> Self {
        let address = SocketAddr::from(([127, 0, 0, 1], 9092));
        let mut model = Model::new(&[address], ModelConfig::default()).unwrap();
        model.create_topic(TOPIC, 2).unwrap();
        let settings = [("bootstrap.servers", &*address.to_string()), ("buffer.memory", "65536")];
        let config = Config { first_sequence, ..Config::parse(&settings).unwrap() };
        let sender = Sender::new(config, Sink::None, None, Box::new(|| ()), 1).unwrap();
        let topic = sender.accumulator().topic(TOPIC).unwrap();
        let mut rig = Self { sender, topic, model, now: Time::ZERO };
        rig.settle();
        rig
    }

    /// Appends a batch of this many records, and seals it.
    fn batch(&mut self, partition: usize, records: usize) -> Vec<Receipt> {
        let record = Record::new("value").partition(partition as i32);
        let append = |_| self.topic.append(self.sender.accumulator(), &record, self, None).unwrap();
        let receipts = (0..records).map(append).collect();
        self.sender.partitions[partition].shared.ring.seal();
        receipts
    }

    /// Runs until there is nothing to do and every record has its outcome.
    fn settle(&mut self) {
        for _ in 0..100 {
            self.sender.handle_turn(self.now);
            let actions: Vec<_> = std::iter::from_fn(|| self.sender.poll_action()).collect();
            match (actions.is_empty(), self.sender.busy_partitions) {
                (true, 0) => return,
                (true, _) => self.now = self.sender.poll_timeout().max(self.now),
                (false, _) => actions.into_iter().for_each(|action| self.perform(action)),
            }
        }
        panic!("it does not settle: {:#?}", self.sender);
    }

    fn perform(&mut self, action: Action) {
        let Self { sender, model, now, .. } = self;
        match action {
            Action::Connect(id, _) => sender.handle_connected(*now, id),
            Action::Send(id, frame) => {
                let bytes = frame.unsent().collect::<Vec<_>>().concat();
                sender.handle_sent(*now, id, frame);
                let mut rest = &bytes[..];
                while let Some(size) = rest.first_chunk().map(|size| u32::from_be_bytes(*size)) {
                    match model.handle(1, rest.split_off(..4 + size as usize).unwrap(), 0) {
                        Reply::Answer { frame, .. } => sender.handle_received(*now, id, &frame),
                        _ => return sender.handle_disconnected(*now, id, None),
                    }
                }
            }
            Action::Resolve(..) | Action::Pack(_) | Action::Close(_) => {}
        }
    }

    /// The producer id, epoch and first sequence of each batch in the log.
    fn stamps(&self, partition: i32) -> Vec<(i64, i16, i32)> {
        let batches = self.model.batches(TOPIC, partition).unwrap().into_iter();
        batches.map(|b| (b.producer_id(), b.producer_epoch(), b.base_sequence())).collect()
    }
}

impl Caller for Rig {
    fn unix_millis(&self) -> i64 {
        self.now.since(Time::ZERO).as_millis() as i64
    }

    fn now(&self) -> Time {
        self.now
    }

    fn lane(&self) -> usize {
        0
    }
}

/// The offset or the fate of each.
fn outcomes(receipts: &[Receipt]) -> Vec<Result<i64, Fate>> {
    let results = receipts.iter().map(|receipt| receipt.result().unwrap());
    results.map(|r| r.map(|at| at.offset().unwrap()).map_err(|e| e.fate().unwrap())).collect()
}
