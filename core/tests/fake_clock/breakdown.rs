//! A driver that cannot go on.

use kuring_core::types::error::Cause;

use crate::rig::*;

#[test]
fn a_close_that_follows_a_breakdown_does_not_hide_its_cause() {
    let mut rig = Rig::new(&[]);
    let topic = rig.warm_up();
    let receipt = rig.send(&topic, 0).unwrap();
    rig.sender.handle_breakdown(Cause::new("the ring is broken"));
    drop(rig.accumulator().close(rig.now + ms(1000)));
    rig.sender.handle_turn(rig.now);

    let error = receipt.result().unwrap().unwrap_err().to_string();
    assert!(
        error.contains("the sender stopped") && error.contains("the ring is broken"),
        "{error}"
    );
}
