//! The system calls of a producer whose host runs its turns.

use std::ffi::c_long;
use std::time::Duration;

use kuring::{Backend, Driver, Record, Topic};

use crate::rig::{Rig, on_each_backend};
use crate::tracer::{calls_of, mark};

const ROUNDS: usize = 200;

/// The backend, and the calls between the marks of each `round`.
fn trace(rig: &Rig, round: fn(&Topic, &mut Driver)) -> (Backend, Vec<Vec<c_long>>) {
    let mut backend = Backend::Poll;
    let lists = calls_of(|| {
        let (producer, mut driver) =
            rig.builder().set("sender.idle", "park").build_driven().unwrap();
        let topic = rig.ready_topic(&producer);
        backend = producer.backend();
        move || {
            (0..ROUNDS).for_each(|_| round(&topic, &mut driver));
            drop(producer);
        }
    });
    (backend, lists.into_iter().step_by(2).collect())
}

fn tick() -> Record<'static> {
    Record::new("101.5").partition(0)
}

#[test]
fn a_round_trip_is_one_call_with_io_uring_and_three_with_poll() {
    on_each_backend(|rig| {
        let (backend, lists) = trace(rig, |topic, _| {
            mark();
            topic.send(tick()).unwrap().wait().unwrap();
            mark();
        });
        let is_from_6_1 = || {
            io_uring::IoUring::<io_uring::squeue::Entry>::builder()
                .setup_single_issuer()
                .setup_defer_taskrun()
                .build(2)
                .is_ok()
        };
        let most = match backend {
            Backend::IoUring if is_from_6_1() => 1,
            Backend::IoUring => 2,
            _ => 3,
        };
        // Four times a second the sender updates its status, which takes a turn of its own.
        let short = lists.iter().filter(|calls| (1..=most).contains(&calls.len())).count();
        assert!(lists.len() == ROUNDS && short > ROUNDS / 2, "{backend}: {lists:?}");
    });
}

#[test]
fn a_send_between_turns_makes_no_call_even_after_the_host_has_slept() {
    on_each_backend(|rig| {
        let (_, lists) = trace(rig, |topic, driver| {
            while driver.before_sleep().is_zero() {
                driver.turn(Duration::ZERO);
            }
            mark();
            let delivery = topic.try_send(tick());
            mark();
            delivery.unwrap().wait().unwrap();
        });
        assert_eq!(lists, vec![Vec::<c_long>::new(); ROUNDS]);
    });
}
