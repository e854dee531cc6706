//! A cluster whose transaction protocol changes under a running producer.

use kuring_core::base::time::Time;
use kuring_testkit::RequestKind;

use crate::rig::*;

#[test]
fn the_transaction_after_the_one_that_learns_of_an_upgrade_follows_version_2() {
    let mut rig = Rig::new(&[("transactional.id", "upgraded")]);
    rig.model.set_transaction_version(1).unwrap();
    let (accumulator, topic) = (rig.sender.accumulator().clone(), rig.warm_up());
    // Only version 1 adds partitions with a request of their own.
    let transact = |rig: &mut Rig| {
        let adds = |rig: &Rig| -> u64 {
            (1..=3).map(|at| rig.model.stats().requests(at, RequestKind::AddPartitionsToTxn)).sum()
        };
        let before = adds(rig);
        let transaction = rig.block_on(accumulator.begin(Time::NEVER)).unwrap();
        rig.append_lines(&topic, 0..1);
        rig.block_on(transaction.commit(Time::NEVER)).unwrap();
        rig.run_for(ms(1000));
        if adds(rig) > before { 1 } else { 2 }
    };
    assert_eq!([(); 2].map(|()| transact(&mut rig)), [1, 1]);
    rig.model.set_transaction_version(2).unwrap();
    assert_eq!([(); 3].map(|()| transact(&mut rig)), [1, 2, 2]);
    assert_eq!(rig.lines_in(TOPIC).len(), 5);
}
