//! Dropping the driver, and a turn that breaks down.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use kuring::State;
use tracing::span::{Attributes, Id, Record as Values};
use tracing::{Event, Metadata, Subscriber};

use crate::support::*;

#[apply(over_both_drivers)]
fn dropping_the_driver_flushes_and_closes(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, turns) = rig.start_driven(&[LINGER_FOR_EVER]);
    let mut delivery = send_to(&topic, 0, 0);
    drop(turns);
    delivery.wait_timeout(Duration::ZERO).unwrap().unwrap();
    assert_eq!(topic.send(Record::new("")).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(producer.cluster().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(producer.status().state(), State::Closed);
    producer.close(PATIENCE).unwrap();
}

#[apply(over_both_drivers)]
fn dropping_the_driver_answers_all_that_waits_for_a_frozen_broker(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, turns) = rig.start_driven(&[("request.timeout.ms", "300")]);
    rig.cluster.pause_broker(1).unwrap();
    let (delivery, mark) = (send_to(&topic, 0, 0), producer.mark());
    thread::scope(|scope| {
        let waits = scope.spawn(|| (delivery.wait(), mark.wait()));
        let lookup = scope.spawn(|| producer.partitions_for("another"));
        drop(turns);
        let (delivered, marked) = waits.join().unwrap();
        assert_eq!(delivered.unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(marked.unwrap_err().kind(), ErrorKind::Undelivered);
        assert_eq!(lookup.join().unwrap().unwrap_err().kind(), ErrorKind::Closed);
    });
}

#[apply(over_both_drivers)]
fn the_host_learns_that_another_thread_has_dropped_the_producer(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, mut turns) = rig.start_driven(&[LINGER_FOR_EVER]);
    send_to(&topic, 0, 0);
    let dropping = thread::spawn(|| drop(producer));
    wait_until("the producer has closed", || !turns.turn(PATIENCE));
    dropping.join().unwrap();
    rig.assert_log([0]);
}

static PANICS_AT_NEXT_EVENT: AtomicBool = AtomicBool::new(false);

/// The sender guards against a listener's panic, but not against a log subscriber's.
struct Panicking;

impl Subscriber for Panicking {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("kuring_core")
    }

    fn event(&self, _: &Event<'_>) {
        assert!(!PANICS_AT_NEXT_EVENT.swap(false, Relaxed), "the subscriber panics");
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
    fn record(&self, _: &Id, _: &Values<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
}

#[apply(over_both_drivers)]
fn a_panic_in_a_turn_fails_the_records_and_spares_the_host(driver: Driver) {
    alone(|| {
        tracing::subscriber::set_global_default(Panicking).unwrap();
        let rig = Rig::on_one_broker(driver, 1);
        let (producer, topic, mut turns) = rig.start_driven(&[LINGER_FOR_EVER]);
        let mut delivery = send_to(&topic, 0, 0);
        PANICS_AT_NEXT_EVENT.store(true, Relaxed);
        rig.cluster.stop_broker(1).unwrap();
        wait_until("the driver has stopped", || !turns.turn(MOMENT));
        let error = delivery.wait_timeout(Duration::ZERO).unwrap().unwrap_err();
        assert_error(&error, ErrorKind::Closed, &["panicked"]);
        assert_eq!(producer.status().state(), State::Fatal);
        // The thread no longer counts as being inside a turn.
        assert_eq!(producer.cluster().unwrap_err().kind(), ErrorKind::Closed);
    });
}
