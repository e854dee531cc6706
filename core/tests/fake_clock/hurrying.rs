//! `send_now`, which ends the linger of what has been sent so far.

use super::fixture::*;

#[test]
fn every_broker_gets_its_batch_at_once_and_later_records_linger() {
    let mut test = Fixture::new(&[("linger.ms", "5")]);
    let topic = test.warm_up();
    // The second burst goes into standbys, which no send announces.
    for _ in 0..2 {
        test.network.deeds.clear();
        let receipts: Vec<_> = (0..30).map(|n| test.send(&topic, n % 3).unwrap()).collect();
        test.run_for(ms(1));
        let called_at = test.now();
        test.rig.take_wake_ups();
        assert!(test.rig.sender.try_sleep());
        (0..2).for_each(|_| test.accumulator().send_now(called_at));
        assert_eq!(test.rig.take_wake_ups(), 1);
        test.all_written(&receipts);
        (1..=3).for_each(|broker| assert_eq!(test.times_of(Deed::Produce(broker)), [called_at]));
    }
    assert_eq!(test.write(&topic, 0), ms(5) + TRIP);
}

#[test]
fn with_nothing_to_send_it_hurries_no_later_record() {
    let mut test = Fixture::new(&[("linger.ms", "5")]);
    let topic = test.warm_up();
    test.accumulator().send_now(test.now());
    test.run_for(ms(1));
    assert_eq!(test.write(&topic, 0), ms(5) + TRIP);
}

#[test]
fn a_batch_that_cannot_go_yet_does_not_linger_once_it_can() {
    let mut test = Fixture::new(&[("linger.ms", "60000")]);
    let topic = test.warm_up();
    (1..=3).for_each(|broker| test.kill(broker));
    test.run_for(ms(500));
    let (began, receipt) = (test.now(), test.send(&topic, 0).unwrap());
    test.accumulator().send_now(began);
    test.run_for(ms(500));
    (1..=3).for_each(|broker| test.network.model.start_broker(broker).unwrap());
    test.written(&receipt);
    assert!(test.now().since(began) < ms(5000));
}
