//! Links that are narrow, and how far batches grow on them.

use kuring_core::types::record::Record;
use kuring_testkit::Fault;

use crate::rig::*;

const NARROW: Option<u32> = Some(28_000);

fn connections_closed(rig: &Rig) -> usize {
    rig.times_of(Deed::Close(address(1))).len()
}

fn largest_batch(rig: &Rig) -> usize {
    rig.model.batches(TOPIC, 0).unwrap().iter().map(|batch| batch.size()).max().unwrap()
}

#[test]
fn two_megabytes_cross_a_narrow_link_with_no_request_timing_out() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    rig.bandwidth = NARROW;
    let receipts = rig.append_lines(&topic, 0..20_000);
    rig.all_written(&receipts);
    assert!(rig.lines_in(TOPIC).into_iter().eq(0..20_000));
    assert_eq!(connections_closed(&rig), 0);
}

#[test]
fn batches_reach_their_full_size_within_a_few_round_trips_of_a_wide_link() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    let (began, receipts) = (rig.now, rig.append_lines(&topic, 0..50_000));
    rig.all_written(&receipts);
    assert!(largest_batch(&rig) > 1_000_000, "{}", largest_batch(&rig));
    assert!(rig.now.since(began) <= 5 * TRIP, "{:?}", rig.now.since(began));
    assert_eq!(rig.accumulator().metrics(rig.now).traffic.batch_splits, 0);
}

#[test]
fn a_request_whose_bytes_still_move_has_not_timed_out() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    (rig.bandwidth, rig.sees_progress) = (Some(10_000), true);
    let (began, receipt) = (rig.now, rig.append(&topic, Record::new(&vec![0; 1_000_000])));
    rig.written(&receipt);
    assert!(rig.now.since(began) > ms(100_000));
    assert_eq!(connections_closed(&rig), 0);
}

#[test]
fn the_bytes_of_later_requests_do_not_excuse_a_broker_that_hangs() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    (rig.bandwidth, rig.sees_progress) = (NARROW, true);
    rig.write(&topic, 0);
    rig.model.inject(Fault::never_answer().times(4)).unwrap();
    let began = rig.now;
    for number in 0..4 {
        rig.append_lines(&topic, number..number + 1);
        rig.run_for(ms(8000));
    }
    assert_eq!(rig.times_of(Deed::Close(address(1))), [began + ms(30_000)]);
}

#[test]
fn without_idempotence_a_cut_link_doubles_no_more_than_javas_five_batches() {
    let mut rig = Rig::new(&[("acks", "1")]);
    let topic = rig.warm_up();
    let receipts = rig.append_lines(&topic, 0..50_000);
    rig.run_for(20 * TRIP);
    rig.model.inject(Fault::write_then_disconnect().times(5)).unwrap();
    rig.all_written(&receipts);
    let doubled = rig.lines_in(TOPIC).len() - 50_000;
    assert!((1..=5 * 16_384 / 100).contains(&doubled), "{doubled}");
}

#[test]
fn a_link_that_is_cut_under_every_large_request_still_carries_everything() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    let mut receipts = rig.append_lines(&topic, 0..20_000);
    rig.all_written(&receipts);
    rig.request_len_max = 48 << 10;
    receipts = rig.append_lines(&topic, 20_000..40_000);
    rig.all_written(&receipts);
    assert!(rig.lines_in(TOPIC).into_iter().eq(0..40_000));
    assert!(connections_closed(&rig) < 10, "{}", connections_closed(&rig));
}

#[test]
fn a_large_batch_whose_answers_keep_being_lost_is_still_recognised() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    rig.model.inject(Fault::write_then_disconnect().times(7)).unwrap();
    let receipts = rig.append_lines(&topic, 0..500);
    assert!(rig.fates(&receipts).into_iter().eq((0..500).map(Ok)));
    assert!(rig.lines_in(TOPIC).into_iter().eq(0..500));
}

#[test]
fn grown_batches_cross_a_link_that_narrows_behind_a_proxy_with_deep_buffers() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    let mut receipts = rig.append_lines(&topic, 0..50_000);
    rig.all_written(&receipts);
    rig.bandwidth = NARROW;
    receipts = rig.append_lines(&topic, 50_000..70_000);
    rig.all_written(&receipts);
    assert!(rig.lines_in(TOPIC).into_iter().eq(0..70_000));
    assert_eq!(connections_closed(&rig), 0);
}
