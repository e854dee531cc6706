//! Pages that the kernel still reads after a send without a copy has completed.

use kuring::{ErrorKind, Producer};

use crate::support::*;

/// More than a broker that does not read takes in, and less than the two sockets hold together.
const RECORD_LEN: usize = 300_000;

/// Once a record has timed out, only the kernel's loan keeps its pages.
fn with_pages_on_loan(driver: Driver, then: impl FnOnce(&Rig, &Producer)) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[
        ("io.zero.copy.bytes", "0"),
        ("message.timeout.ms", "2000"),
        ("request.timeout.ms", "600000"),
        ("send.buffer.bytes", "200000"),
    ]);
    topic.ready(PATIENCE).unwrap();
    rig.cluster.pause_broker(1).unwrap();
    let error = topic.send(Record::new(&numbered(0, RECORD_LEN))).unwrap().wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    then(&rig, &producer);
}

#[apply(over_both_drivers)]
fn they_are_not_reused_until_the_broker_has_them(driver: Driver) {
    with_pages_on_loan(driver, |rig, producer| {
        rig.cluster.resume_broker(1).unwrap();
        wait_until("the record has arrived", || rig.cluster.stats().records() == 1);
        wait_until("every page is free", || producer.metrics().buffer_used_bytes == 0);
        rig.assert_log(0..1);
    });
}

#[apply(over_both_drivers)]
fn they_come_back_when_the_producer_gives_up_on_the_broker(driver: Driver) {
    with_pages_on_loan(driver, |_, producer| {
        let error = producer.close(MOMENT).unwrap_err();
        assert_eq!(undelivered(&error), (0, 1, 0));
        assert_eq!(producer.metrics().buffer_used_bytes, 0);
    });
}
