//! How large batches grow on a slow link.

use kuring_core::types::record::Record;
use kuring_testkit::Fault;

use super::fixture::*;

const NARROW: Option<u32> = Some(28_000);

fn connections_closed(test: &Fixture) -> usize {
    test.times_of(Deed::Close(address(1))).len()
}

fn largest_batch(test: &Fixture) -> usize {
    test.network.model.batches(TOPIC, 0).unwrap().iter().map(|batch| batch.size()).max().unwrap()
}

#[test]
fn two_megabytes_cross_a_narrow_link_with_no_request_timing_out() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    test.network.bandwidth = NARROW;
    let receipts = test.append_lines(&topic, 0..20_000);
    test.all_written(&receipts);
    assert!(test.lines_in(TOPIC).into_iter().eq(0..20_000));
    assert_eq!(connections_closed(&test), 0);
}

#[test]
fn batches_reach_their_full_size_within_a_few_round_trips_of_a_wide_link() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    let (began, receipts) = (test.now(), test.append_lines(&topic, 0..50_000));
    test.all_written(&receipts);
    assert!(largest_batch(&test) > 1_000_000, "{}", largest_batch(&test));
    assert!(test.now().since(began) <= 5 * TRIP, "{:?}", test.now().since(began));
    assert_eq!(test.accumulator().metrics(test.now()).traffic.batch_splits, 0);
}

#[test]
fn a_request_whose_bytes_still_move_has_not_timed_out() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    (test.network.bandwidth, test.network.sees_progress) = (Some(10_000), true);
    let (began, receipt) = (test.now(), test.append(&topic, Record::new(&vec![0; 1_000_000])));
    test.written(&receipt);
    assert!(test.now().since(began) > ms(100_000));
    assert_eq!(connections_closed(&test), 0);
}

#[test]
fn the_bytes_of_later_requests_do_not_excuse_a_broker_that_hangs() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    (test.network.bandwidth, test.network.sees_progress) = (NARROW, true);
    test.write(&topic, 0);
    test.network.model.inject(Fault::never_answer().times(4)).unwrap();
    let began = test.now();
    for number in 0..4 {
        test.append_lines(&topic, number..number + 1);
        test.run_for(ms(8000));
    }
    assert_eq!(test.times_of(Deed::Close(address(1))), [began + ms(30_000)]);
}

#[test]
fn without_idempotence_a_cut_link_doubles_no_more_than_javas_five_batches() {
    let mut test = Fixture::new(&[("acks", "1")]);
    let topic = test.warm_up();
    let receipts = test.append_lines(&topic, 0..50_000);
    test.run_for(20 * TRIP);
    test.network.model.inject(Fault::write_then_disconnect().times(5)).unwrap();
    test.all_written(&receipts);
    let doubled = test.lines_in(TOPIC).len() - 50_000;
    assert!((1..=5 * 16_384 / 100).contains(&doubled), "{doubled}");
}

#[test]
fn a_link_that_is_cut_under_every_large_request_still_carries_everything() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    let mut receipts = test.append_lines(&topic, 0..20_000);
    test.all_written(&receipts);
    test.network.request_len_max = 48 << 10;
    receipts = test.append_lines(&topic, 20_000..40_000);
    test.all_written(&receipts);
    assert!(test.lines_in(TOPIC).into_iter().eq(0..40_000));
    assert!(connections_closed(&test) < 10, "{}", connections_closed(&test));
}

#[test]
fn a_large_batch_whose_answers_keep_being_lost_is_still_recognised() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    test.network.model.inject(Fault::write_then_disconnect().times(7)).unwrap();
    let receipts = test.append_lines(&topic, 0..500);
    assert!(test.fates(&receipts).into_iter().eq((0..500).map(Ok)));
    assert!(test.lines_in(TOPIC).into_iter().eq(0..500));
}

#[test]
fn grown_batches_cross_a_link_that_narrows_behind_a_proxy_with_deep_buffers() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    let mut receipts = test.append_lines(&topic, 0..50_000);
    test.all_written(&receipts);
    test.network.bandwidth = NARROW;
    receipts = test.append_lines(&topic, 50_000..70_000);
    test.all_written(&receipts);
    assert!(test.lines_in(TOPIC).into_iter().eq(0..70_000));
    assert_eq!(connections_closed(&test), 0);
}

#[test]
fn large_batches_that_are_written_and_lost_twice_together_are_all_recognised() {
    let mut test = Fixture::new(&[("linger.ms", "0")]);
    let topic = test.warm_up();
    let first = test.append_lines(&topic, 0..20_000);
    test.all_written(&first);
    let lost = Fault::write_then_never_answer;
    for fault in [lost().times(3), Fault::delay(TRIP), lost().times(2)] {
        test.network.model.inject(fault).unwrap();
    }
    let batches = [20_000, 20_300, 20_600].map(|first| {
        let receipts = test.append_lines(&topic, first..first + 300);
        test.run_for(2 * TRIP);
        receipts
    });
    test.cut(1);
    // The other two are sent again as soon as the first is acknowledged.
    test.all_written(&batches[0]);
    test.run_for(2 * TRIP);
    test.cut(1);
    batches.iter().for_each(|receipts| test.all_written(receipts));
    assert!(test.lines_in(TOPIC).into_iter().eq(0..20_900));
}
