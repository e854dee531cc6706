//! Each twin returns by its deadline, with no help from its executor's timer.

use std::sync::mpsc;
use std::time::Instant;

use super::{jammed, send_large};
use crate::staging::*;
use crate::support::*;

/// The same as [`MOMENT`].
const BLOCK_A_MOMENT: (&str, &str) = ("max.block.ms", "150");

async fn fails_in_time<T>(call: impl Future<Output = Result<T, Error>>) -> Error {
    let began = Instant::now();
    let error = call.await.err().expect("the call succeeded");
    assert!((MOMENT..PATIENCE / 3).contains(&began.elapsed()), "{:?}: {error}", began.elapsed());
    error
}

#[apply(on_each_executor)]
async fn when_no_broker_can_be_reached(driver: Driver) {
    let port = DeadPort::new();
    let producer = driver.producer(&port.address(), &[BLOCK_A_MOMENT]);
    let topic = producer.topic("orders").unwrap();
    for error in [
        fails_in_time(topic.ready_async(MOMENT)).await,
        fails_in_time(producer.cluster_async()).await,
        fails_in_time(producer.partitions_for_async("orders")).await,
        fails_in_time(producer.send_async("orders", Record::new(""))).await,
    ] {
        assert_error(&error, ErrorKind::TimedOut, &[&port.address()]);
    }
}

#[apply(on_each_executor)]
async fn when_a_broker_does_not_answer(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, filled) = jammed(&rig, &[BLOCK_A_MOMENT]);

    let full = fails_in_time(send_large(&topic, filled)).await;
    assert_error(&full, ErrorKind::Full, &["max.block.ms", "broker 1"]);
    assert_eq!(full.fate(), Some(Fate::NotWritten));
    assert_eq!(undelivered(&fails_in_time(producer.flush_async(MOMENT)).await), (0, 0, filled));
    let (not_written, unknown, pending) =
        undelivered(&fails_in_time(producer.close_async(MOMENT)).await);
    assert_eq!((not_written + unknown, pending), (filled, 0));
}

#[apply(on_each_executor)]
async fn when_a_callback_holds_up_the_sender(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[SMALL_SLAB, BLOCK_A_MOMENT]);
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let stall = Record::new("").on_delivery(move |_| {
        enter.send(()).unwrap();
        let _ = released.recv_timeout(PATIENCE);
    });
    topic.send(stall).unwrap();
    entered.recv_timeout(PATIENCE).unwrap();
    fill(&topic, 0, 0);

    for error in [
        fails_in_time(topic.ready_async(MOMENT)).await,
        fails_in_time(producer.cluster_async()).await,
        fails_in_time(producer.partitions_for_async(&rig.topic)).await,
        fails_in_time(send_large(&topic, 0)).await,
        fails_in_time(producer.flush_async(MOMENT)).await,
        fails_in_time(producer.purge_async(MOMENT)).await,
        fails_in_time(producer.close_async(MOMENT)).await,
    ] {
        assert_error(&error, ErrorKind::TimedOut, &["sender thread is not responding"]);
    }
    drop(release);
}
