//! What happens to records when the I/O driver fails.

use kuring_core::types::error::Cause;

use super::fixture::*;

#[test]
fn a_close_that_follows_a_breakdown_does_not_hide_its_cause() {
    let mut test = Fixture::new(&[]);
    let topic = test.warm_up();
    let receipt = test.send(&topic, 0).unwrap();
    test.rig.sender.handle_breakdown(Cause::new("the ring is broken"));
    drop(test.accumulator().close(test.now() + ms(1000)));
    test.rig.sender.handle_turn(test.now());

    let error = receipt.result().unwrap().unwrap_err().to_string();
    assert!(
        error.contains("the sender stopped") && error.contains("the ring is broken"),
        "{error}"
    );
}
