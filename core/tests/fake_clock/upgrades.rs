//! A cluster whose transaction protocol changes under a running producer.

use kuring_core::base::time::Time;
use kuring_testkit::RequestKind;

use super::fixture::*;

#[test]
fn the_transaction_after_the_one_that_learns_of_an_upgrade_follows_version_2() {
    let mut test = Fixture::new(&[("transactional.id", "upgraded")]);
    test.network.model.set_transaction_version(1).unwrap();
    let (accumulator, topic) = (test.rig.sender.accumulator().clone(), test.warm_up());
    // Only version 1 adds partitions with a request of their own.
    let transact = |test: &mut Fixture| {
        let adds = |test: &Fixture| -> u64 {
            (1..=3)
                .map(|at| test.network.model.stats().requests(at, RequestKind::AddPartitionsToTxn))
                .sum()
        };
        let before = adds(test);
        let transaction = test.block_on(accumulator.begin(Time::NEVER)).unwrap();
        test.append_lines(&topic, 0..1);
        test.block_on(transaction.commit(Time::NEVER)).unwrap();
        test.run_for(ms(1000));
        if adds(test) > before { 1 } else { 2 }
    };
    assert_eq!([(); 2].map(|()| transact(&mut test)), [1, 1]);
    test.network.model.set_transaction_version(2).unwrap();
    assert_eq!([(); 3].map(|()| transact(&mut test)), [1, 2, 2]);
    assert_eq!(test.lines_in(TOPIC).len(), 5);
}
