//! A send is refused as full only when memory is, even if the sender takes no turn meanwhile.

use kuring_core::accumulator::{Handle, Receipt};
use kuring_core::types::error::{Error, ErrorKind};
use kuring_core::types::record::Record;

use super::fixture::*;

const MEMORY: u64 = 4 << 20;
const WIDE: &str = "wide";
const VALUE_LEN: usize = 1000;

fn with_partitions(partitions: i32, settings: &[(&str, &str)]) -> (Fixture, Handle) {
    let memory = MEMORY.to_string();
    let mut test = Fixture::new(&[&[("buffer.memory", &*memory)], settings].concat());
    test.network.model.create_topic(WIDE, partitions).unwrap();
    let topic = test.accumulator().topic(WIDE).unwrap();
    (test, topic)
}

fn await_ready(test: &mut Fixture, topic: &Handle) {
    test.wait(|accumulator, deadline| accumulator.await_ready(topic, deadline)).unwrap();
}

fn try_append(test: &Fixture, topic: &Handle, record: Record<'_>) -> Result<Receipt, Error> {
    let appended = topic.append(test.accumulator(), &record, &test.rig.clock, None);
    appended.map_err(|refused| refused.error(topic))
}

/// Appends numbered lines to the partitions that `partition_of` names, until one is refused.
fn fill(test: &Fixture, topic: &Handle, partition_of: fn(i32) -> i32) -> (Vec<Receipt>, Error) {
    let mut receipts = Vec::new();
    loop {
        let line = format!("{:0VALUE_LEN$}", receipts.len());
        let partition = partition_of(receipts.len() as i32);
        match try_append(test, topic, Record::new(&line).partition(partition)) {
            Ok(receipt) => receipts.push(receipt),
            Err(error) if error.kind() == ErrorKind::Full => return (receipts, error),
            Err(error) => panic!("{error}"),
        }
    }
}

#[track_caller]
fn assert_fill_at_least(percent: u64, receipts: &[Receipt]) {
    let len = (receipts.len() * VALUE_LEN) as u64;
    assert!(100 * len >= percent * MEMORY, "full with {len} of {MEMORY} bytes in records");
}

#[track_caller]
fn assert_written_in_order(test: &mut Fixture, receipts: &[Receipt]) {
    test.all_written(receipts);
    assert!(test.lines_in(WIDE).into_iter().eq(0..receipts.len() as u32));
}

#[test]
fn one_hot_partition_can_fill_the_slab() {
    for (batch_size, partitions) in [("16384", 128), ("4096", 1), ("4096", 1000)] {
        let settings = [("batch.size", batch_size), ("max.request.size", "65536")];
        let (mut test, topic) = with_partitions(partitions, &settings);
        await_ready(&mut test, &topic);
        let (receipts, error) = fill(&test, &topic, |_| 0);
        assert_fill_at_least(if partitions < 1000 { 60 } else { 40 }, &receipts);
        assert!(error.to_string().contains("raise buffer.memory"), "{error}");
        let metrics = test.accumulator().metrics(test.now());
        assert!(metrics.buffer_used_bytes >= MEMORY * 5 / 6);
        assert_eq!(metrics.traffic.records_pending, receipts.len() as u64);
        assert_written_in_order(&mut test, &receipts);
    }
}

#[test]
fn a_stalled_writer_does_not_keep_others_from_filling_the_slab() {
    let settings = [("batch.size", "16384"), ("max.request.size", "65536")];
    let (mut test, topic) = with_partitions(128, &settings);
    await_ready(&mut test, &topic);
    let (accumulator, clock) = (test.rig.sender.accumulator().clone(), test.rig.clock);
    let mut receipts = Vec::new();
    let stall = |_: &mut [u8]| {
        while let (more, _) = fill(&test, &topic, |_| 0)
            && !more.is_empty()
        {
            receipts.extend(more);
            test.run_for(ms(100));
        }
        false
    };
    let stalled = Record::in_place(8, stall).partition(0);
    topic.append(&accumulator, &stalled, &clock, None).unwrap_err();
    assert_fill_at_least(60, &receipts);
    assert_written_in_order(&mut test, &receipts);
}

#[test]
fn held_records_can_fill_their_share_with_any_number_of_batches() {
    let settings = [("metadata.wait", "false"), ("buffer.memory", "268435456")];
    let (test, topic) = with_partitions(1, &settings);
    // Each of these needs a batch of its own.
    let large = || Record::in_place(600_000, |_| true);
    let append = || topic.append(test.accumulator(), &large(), &test.rig.clock, None);
    let error = std::iter::repeat_with(append).find_map(Result::err).unwrap().error(&topic);
    assert!(error.to_string().contains("have filled their share"), "{error}");
}

#[test]
fn partitions_that_were_busy_in_turn_leave_room_for_each_other() {
    const PARTITIONS: i32 = 64;
    let (mut test, topic) = with_partitions(PARTITIONS, &[("max.request.size", "262144")]);
    await_ready(&mut test, &topic);
    // Each partition learns to ask for a long run.
    let value = [0; 20_000];
    for partition in 0..PARTITIONS {
        let append = |_| try_append(&test, &topic, Record::new(&value).partition(partition));
        let receipts: Result<Vec<_>, _> = (0..14).map(append).collect();
        test.all_written(&receipts.unwrap());
    }
    let (receipts, _) = fill(&test, &topic, |number| number % PARTITIONS);
    assert_fill_at_least(33, &receipts);
}

#[test]
fn the_error_says_what_would_make_room() {
    let (mut test, topic) = with_partitions(1, &[("batch.size", "100")]);
    await_ready(&mut test, &topic);
    let (_, error) = fill(&test, &topic, |_| 0);
    assert!(error.to_string().contains("page of 2048 bytes"), "{error}");
    assert!(error.to_string().contains("raise batch.size"), "{error}");

    // The record is longer than what is left.
    let (mut test, topic) = with_partitions(1, &[("max.request.size", "3000000")]);
    await_ready(&mut test, &topic);
    let value = vec![0; 2_200_000];
    let _first = try_append(&test, &topic, Record::new(&value)).unwrap();
    let error = try_append(&test, &topic, Record::new(&value)).unwrap_err();
    assert!(error.to_string().contains("for a record this large"), "{error}");
    assert!(try_append(&test, &topic, Record::new("small")).is_ok());
}
