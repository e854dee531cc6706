//! Producer ids, epochs and sequence numbers, in cases that the simulation seldom or never reaches.

use std::time::Duration;

use kuring_core::accumulator::{Handle, Receipt};
use kuring_core::types::error::Fate;
use kuring_testkit::Fault;
use kuring_testkit::internal::ModelConfig;

use super::fixture::*;

/// The first producer id that the model grants.
const PRODUCER_ID: i64 = 1000;
const NOT_ENOUGH_REPLICAS: i16 = 19;
const INVALID_RECORD: i16 = 87;

/// Sends a batch of `count` records in a request of its own. No time passes, so no answer arrives.
#[track_caller]
fn send_batch(test: &mut Fixture, topic: &Handle, partition: i32, count: usize) -> Vec<Receipt> {
    test.network.deeds.clear();
    let receipts = (0..count).map(|_| test.send(topic, partition).unwrap()).collect();
    test.run_for(Duration::ZERO);
    assert_eq!(test.times_of(Deed::Produce(partition + 1)).len(), 1, "the batch is not in flight");
    receipts
}

/// The producer id, epoch and base sequence of each batch in a partition's log.
fn sequences(test: &Fixture, partition: i32) -> Vec<(i64, i16, i32)> {
    let batches = test.network.model.batches(TOPIC, partition).unwrap().into_iter();
    batches.map(|b| (b.producer_id(), b.producer_epoch(), b.base_sequence())).collect()
}

#[test]
fn a_retry_across_the_sequence_wrap_is_written_once() {
    let mut config = config(&[]);
    config.first_sequence = i32::MAX - 2;
    let mut test = Fixture::with_config(ModelConfig::default(), config);
    let topic = test.warm_up();
    let mut receipts = send_batch(&mut test, &topic, 0, 1);
    test.all_written(&receipts);

    // The sequence wraps within the first batch. It is written, but its answer is lost with the
    // connection, and so is the second batch.
    test.network.model.inject(Fault::write_then_disconnect()).unwrap();
    test.network.model.inject(Fault::never_answer()).unwrap();
    receipts.extend(send_batch(&mut test, &topic, 0, 4));
    receipts.extend(send_batch(&mut test, &topic, 0, 2));
    test.all_written(&receipts);
    receipts.extend(send_batch(&mut test, &topic, 0, 1));

    assert_eq!(test.fates(&receipts), (0..8).map(Ok).collect::<Vec<_>>());
    let expected = [i32::MAX - 2, i32::MAX - 1, 2, 4].map(|sequence| (PRODUCER_ID, 0, sequence));
    assert_eq!(sequences(&test, 0), expected);
    let stats = test.network.model.stats();
    assert_eq!((stats.duplicates(), stats.refused_batches()), (1, 0));
}

#[test]
fn a_new_producer_id_is_fetched_when_the_epochs_run_out() {
    let mut test = Fixture::new(&[("buffer.memory", "65536")]);
    let topic = test.warm_up();
    let fail_once = |test: &mut Fixture| {
        test.network.model.inject(Fault::error(INVALID_RECORD)).unwrap();
        let receipt = test.send(&topic, 0).unwrap();
        assert_eq!(test.fates(&[receipt]), [Err(Fate::NotWritten)]);
    };
    let write_to_both = |test: &mut Fixture| {
        let receipts = [0, 1].map(|partition| test.send(&topic, partition).unwrap());
        test.fates(&receipts)
    };
    assert_eq!(write_to_both(&mut test), [Ok(0), Ok(0)]);
    (0..i16::MAX).for_each(|_| fail_once(&mut test));
    assert_eq!(write_to_both(&mut test), [Ok(1), Ok(1)]);
    fail_once(&mut test);
    assert_eq!(write_to_both(&mut test), [Ok(2), Ok(2)]);

    let expected = [(PRODUCER_ID, 0, 0), (PRODUCER_ID, i16::MAX, 0), (PRODUCER_ID + 1, 0, 0)];
    assert_eq!(sequences(&test, 0), expected);
    // A partition with no gap in its sequence has no reason to change its id or its epoch.
    assert_eq!(sequences(&test, 1), [0, 1, 2].map(|sequence| (PRODUCER_ID, 0, sequence)));
}

#[test]
fn a_batch_is_not_written_behind_a_later_one_that_is_in_doubt() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    test.write(&topic, 0);

    // The broker has forgotten the producer, so it sees no gap where it refused the first batch.
    test.network.model.forget_producers(TOPIC, 0).unwrap();
    test.network.model.inject(Fault::error(NOT_ENOUGH_REPLICAS)).unwrap();
    test.network.model.inject(Fault::write_then_disconnect()).unwrap();
    let receipts = [(); 2].map(|()| send_batch(&mut test, &topic, 0, 1).remove(0));

    assert_eq!(test.fates(&receipts), [Err(Fate::NotWritten), Err(Fate::Unknown)]);
    assert_eq!(sequences(&test, 0), [(PRODUCER_ID, 0, 0), (PRODUCER_ID, 0, 2)]);
}
