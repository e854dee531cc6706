//! The standby batch: an empty batch that the sender opens in advance for a busy partition, so that
//! no send has to open one.

use kuring_core::accumulator::Handle;
use kuring_core::base::time::Time;

use super::fixture::*;

fn used_bytes(test: &Fixture) -> u64 {
    test.accumulator().metrics(test.now()).buffer_used_bytes
}

/// Writes one batch to partition 0, and returns when its answer has come: a [`TRIP`] after it left.
fn write_batch(test: &mut Fixture, topic: &Handle, records: usize) {
    let receipts: Vec<_> = (0..records).map(|_| test.send(topic, 0).unwrap()).collect();
    test.written(&receipts[0]);
}

/// A test whose partition 0 has had a standby for one [`TRIP`], if the settings allow one.
fn after_a_stream(settings: &[(&str, &str)]) -> (Fixture, Handle) {
    let mut test = Fixture::new(&[&[("linger.ms", "5")], settings].concat());
    let topic = test.warm_up();
    write_batch(&mut test, &topic, 1);
    assert_eq!(used_bytes(&test), 0, "one record is no stream");
    write_batch(&mut test, &topic, 10);
    test.network.deeds.clear();
    (test, topic)
}

#[test]
fn a_first_record_takes_no_pages_tells_nobody_and_lingers_for_its_own_time() {
    let (mut test, topic) = after_a_stream(&[]);
    test.run_for(ms(2));
    let before = used_bytes(&test);
    assert_eq!(test.accumulator().status(test.now()).oldest_record_age(), None);
    let (sent_at, receipt) = (test.now(), test.send(&topic, 0).unwrap());
    assert!(before > 0 && used_bytes(&test) == before && !test.rig.sender.has_news());
    assert_eq!(test.written(&receipt).offset(), Some(11));
    assert_eq!(test.times_of(Deed::Produce(1)), [sent_at + ms(5)]);
}

#[test]
fn an_unused_one_sends_nothing_and_gives_its_pages_back() {
    let (mut test, topic) = after_a_stream(&[]);
    assert!(used_bytes(&test) > 0);
    test.run_for(ms(4));
    assert_eq!((used_bytes(&test), &test.network.deeds[..]), (0, &[][..]));
    assert_eq!(test.write(&topic, 0), ms(5) + TRIP);
}

#[test]
fn an_unused_one_does_not_end_the_linger_of_its_brokers_other_batches() {
    let (mut test, _topic) = after_a_stream(&[]);
    test.network.model.create_topic("other", 1).unwrap();
    let other = test.accumulator().topic("other").unwrap();
    test.wait(|accumulator, deadline| accumulator.await_ready(&other, deadline)).unwrap();
    assert!(used_bytes(&test) > 0);
    assert_eq!(test.write(&other, 0), ms(5) + TRIP);
    assert_eq!(test.times_of(Deed::Produce(1)).len(), 1);
}

#[test]
fn a_mark_does_not_wait_for_one_and_a_flush_leaves_none() {
    let (mut test, topic) = after_a_stream(&[]);
    let began = test.now();
    test.wait(|accumulator, _| accumulator.mark());
    test.wait(|accumulator, deadline| accumulator.flush(deadline));
    assert_eq!((test.now(), used_bytes(&test)), (began, 0));

    write_batch(&mut test, &topic, 10);
    let began = test.now();
    let receipts: Vec<_> = (0..10).map(|_| test.send(&topic, 0).unwrap()).collect();
    test.wait(|accumulator, _| accumulator.flush(Time::NEVER));
    assert!(receipts.iter().all(|receipt| matches!(receipt.result(), Some(Ok(_)))));
    assert_eq!((test.now().since(began), used_bytes(&test)), (TRIP, 0));
}

#[test]
fn in_an_outage_an_unused_one_goes_and_a_used_one_has_its_whole_timeout() {
    let settings = [("request.timeout.ms", "100"), ("delivery.timeout.ms", "1000")];
    let (mut test, _topic) = after_a_stream(&settings);
    test.kill(1);
    test.run_for(ms(4));
    assert_eq!(used_bytes(&test), 0);

    let (mut test, topic) = after_a_stream(&settings);
    test.run_for(ms(2));
    let receipt = test.send(&topic, 0).unwrap();
    (1..=3).for_each(|broker| test.kill(broker));
    test.run_for(ms(999));
    assert!(receipt.result().is_none());
    test.run_for(ms(1));
    assert!(matches!(receipt.result(), Some(Err(_))));
    assert_eq!(used_bytes(&test), 0);
}

#[test]
fn there_is_none_where_the_sender_would_not_look_soon() {
    for linger in ["0", "251"] {
        assert_eq!(used_bytes(&after_a_stream(&[("linger.ms", linger)]).0), 0);
    }
}
