//! The empty batch that the sender leaves behind a stream's, so that no send has to open one.

use kuring_core::accumulator::Handle;
use kuring_core::base::time::Time;

use crate::rig::*;

fn used_bytes(rig: &Rig) -> u64 {
    rig.accumulator().metrics(rig.now).buffer_used_bytes
}

/// Writes one batch to partition 0, and returns when its answer has come: a [`TRIP`] after it left.
fn write_batch(rig: &mut Rig, topic: &Handle, records: usize) {
    let receipts: Vec<_> = (0..records).map(|_| rig.send(topic, 0).unwrap()).collect();
    rig.written(&receipts[0]);
}

/// A rig whose partition 0 has had a standby for one [`TRIP`], if the settings allow one.
fn after_a_stream(settings: &[(&str, &str)]) -> (Rig, Handle) {
    let mut rig = Rig::new(&[&[("linger.ms", "5")], settings].concat());
    let topic = rig.warm_up();
    write_batch(&mut rig, &topic, 1);
    assert_eq!(used_bytes(&rig), 0, "one record is no stream");
    write_batch(&mut rig, &topic, 10);
    rig.deeds.clear();
    (rig, topic)
}

#[test]
fn a_first_record_takes_no_pages_tells_nobody_and_lingers_for_its_own_time() {
    let (mut rig, topic) = after_a_stream(&[]);
    rig.run_for(ms(2));
    let before = used_bytes(&rig);
    assert_eq!(rig.accumulator().status(rig.now).oldest_record_age(), None);
    let (sent_at, receipt) = (rig.now, rig.send(&topic, 0).unwrap());
    assert!(before > 0 && used_bytes(&rig) == before && !rig.sender.has_news());
    assert_eq!(rig.written(&receipt).offset(), Some(11));
    assert_eq!(rig.times_of(Deed::Produce(1)), [sent_at + ms(5)]);
}

#[test]
fn an_unused_one_sends_nothing_and_gives_its_pages_back() {
    let (mut rig, topic) = after_a_stream(&[]);
    assert!(used_bytes(&rig) > 0);
    rig.run_for(ms(4));
    assert_eq!((used_bytes(&rig), &rig.deeds[..]), (0, &[][..]));
    assert_eq!(rig.write(&topic, 0), ms(5) + TRIP);
}

#[test]
fn an_unused_one_does_not_end_the_linger_of_its_brokers_other_batches() {
    let (mut rig, _topic) = after_a_stream(&[]);
    rig.model.create_topic("other", 1).unwrap();
    let other = rig.accumulator().topic("other").unwrap();
    rig.wait(|accumulator, deadline| accumulator.await_ready(&other, deadline)).unwrap();
    assert!(used_bytes(&rig) > 0);
    assert_eq!(rig.write(&other, 0), ms(5) + TRIP);
    assert_eq!(rig.times_of(Deed::Produce(1)).len(), 1);
}

#[test]
fn a_mark_does_not_wait_for_one_and_a_flush_leaves_none() {
    let (mut rig, topic) = after_a_stream(&[]);
    let began = rig.now;
    rig.wait(|accumulator, _| accumulator.mark());
    rig.wait(|accumulator, deadline| accumulator.flush(deadline));
    assert_eq!((rig.now, used_bytes(&rig)), (began, 0));

    write_batch(&mut rig, &topic, 10);
    let began = rig.now;
    let receipts: Vec<_> = (0..10).map(|_| rig.send(&topic, 0).unwrap()).collect();
    rig.wait(|accumulator, _| accumulator.flush(Time::NEVER));
    assert!(receipts.iter().all(|receipt| matches!(receipt.result(), Some(Ok(_)))));
    assert_eq!((rig.now.since(began), used_bytes(&rig)), (TRIP, 0));
}

#[test]
fn in_an_outage_an_unused_one_goes_and_a_used_one_has_its_whole_timeout() {
    let settings = [("request.timeout.ms", "100"), ("delivery.timeout.ms", "1000")];
    let (mut rig, _topic) = after_a_stream(&settings);
    rig.kill(1);
    rig.run_for(ms(4));
    assert_eq!(used_bytes(&rig), 0);

    let (mut rig, topic) = after_a_stream(&settings);
    rig.run_for(ms(2));
    let receipt = rig.send(&topic, 0).unwrap();
    (1..=3).for_each(|broker| rig.kill(broker));
    rig.run_for(ms(999));
    assert!(receipt.result().is_none());
    rig.run_for(ms(1));
    assert!(matches!(receipt.result(), Some(Err(_))));
    assert_eq!(used_bytes(&rig), 0);
}

#[test]
fn there_is_none_where_the_sender_would_not_look_soon() {
    for linger in ["0", "251"] {
        assert_eq!(used_bytes(&after_a_stream(&[("linger.ms", linger)]).0), 0);
    }
}
