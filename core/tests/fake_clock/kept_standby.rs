//! The standby that a spinning sender with no linger keeps, so that a lone send opens no batch.

use kuring_core::accumulator::Handle;
use kuring_core::base::time::Time;
use kuring_core::types::record::Record;

use super::fixture::*;

fn used_bytes(test: &Fixture) -> u64 {
    test.accumulator().metrics(test.now()).buffer_used_bytes
}

fn after_one_record(settings: &[(&str, &str)]) -> (Fixture, Handle) {
    let mut test = Fixture::new(&[&[("sender.idle", "spin")], settings].concat());
    let topic = test.warm_up();
    test.write(&topic, 0);
    (test, topic)
}

#[test]
fn a_lone_send_takes_no_pages_and_leaves_at_once_after_any_pause() {
    let (mut test, topic) = after_one_record(&[("delivery.timeout.ms", "30000")]);
    for pause in [0, 1, 1000, 59_000] {
        test.run_for(ms(pause));
        assert_eq!(test.accumulator().status(test.now()).oldest_record_age(), None);
        let (before, sent_at) = (used_bytes(&test), test.now());
        let receipt = test.send(&topic, 0).unwrap();
        assert!(before > 0 && used_bytes(&test) == before && test.rig.sender.has_news());
        test.written(&receipt);
        assert_eq!(test.now(), sent_at + TRIP);
    }
    test.run_for(ms(60_000));
    assert_eq!(used_bytes(&test), 0);
    assert_eq!(test.write(&topic, 0), TRIP);
}

#[test]
fn each_of_many_partitions_is_found_and_they_take_an_eighth_of_the_slab() {
    const SLAB: u64 = 4 << 20;
    let (mut test, _topic) = after_one_record(&[("buffer.memory", &SLAB.to_string())]);
    test.network.model.create_topic("wide", 200).unwrap();
    let wide = test.accumulator().topic("wide").unwrap();
    test.wait(|accumulator, deadline| accumulator.await_ready(&wide, deadline)).unwrap();
    for partition in (0..200).chain(0..200) {
        assert_eq!(test.write(&wide, partition), TRIP);
    }
    assert!((SLAB / 10..=SLAB / 8).contains(&used_bytes(&test)), "{}", used_bytes(&test));
}

#[test]
fn a_send_that_finds_no_room_ends_them_at_once() {
    let (mut test, topic) = after_one_record(&[("buffer.memory", "1048576")]);
    let value = vec![0; (1 << 20) - 1000];
    let record = || Record::new(&value).partition(1);
    topic.append(test.accumulator(), &record(), &test.rig.clock, None).unwrap_err();
    test.run_for(ms(0));
    topic.append(test.accumulator(), &record(), &test.rig.clock, None).unwrap();
}

#[test]
fn a_record_that_it_cannot_take_leaves_at_once_too() {
    let (mut test, topic) = after_one_record(&[]);
    let began = test.now();
    let receipt = test.append(&topic, Record::new(&[0; 100_000]));
    test.written(&receipt);
    assert_eq!(test.now(), began + TRIP);
}

#[test]
fn no_flush_mark_or_close_waits_for_one() {
    let (mut test, topic) = after_one_record(&[]);
    let began = test.now();
    test.send(&topic, 0).unwrap();
    test.wait(|accumulator, _| accumulator.flush(Time::NEVER));
    test.wait(|accumulator, _| accumulator.mark());
    assert!(used_bytes(&test) > 0);
    let _reply = test.accumulator().close(Time::NEVER);
    test.run_for(ms(0));
    assert!(test.rig.sender.is_finished());
    assert_eq!(test.now(), began + TRIP);
}

#[test]
fn in_an_outage_its_record_has_the_whole_timeout() {
    let settings = [("request.timeout.ms", "100"), ("delivery.timeout.ms", "1000")];
    let (mut test, topic) = after_one_record(&settings);
    (1..=3).for_each(|broker| test.kill(broker));
    test.run_for(ms(5000));
    let receipt = test.send(&topic, 0).unwrap();
    test.run_for(ms(999));
    assert!(receipt.result().is_none());
    assert_eq!(test.accumulator().status(test.now()).oldest_record_age(), Some(ms(999)));
    test.run_for(ms(1));
    assert!(matches!(receipt.result(), Some(Err(_))));
    assert_eq!(used_bytes(&test), 0);
}
