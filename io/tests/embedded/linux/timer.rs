//! The thread that keeps async calls' deadlines, and what happens without it.

use std::sync::mpsc;

use kuring::Producer;
use pollster::block_on;

use super::fallback::refuse;
use super::forking::in_child;
use super::{Task, alone};
use crate::staging::*;
use crate::support::*;

/// Keeps the sender in a callback until the result is dropped.
fn hold_up_the_sender(topic: &Topic) -> mpsc::Sender<()> {
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel());
    let stall = Record::new("").on_delivery(move |_| {
        enter.send(()).unwrap();
        let _ = released.recv();
    });
    topic.send(stall).unwrap();
    entered.recv_timeout(PATIENCE).unwrap();
    release
}

fn timer() -> Option<Task> {
    Task::all().find(|task| task.status("Name") == "kuring-timer")
}

#[track_caller]
fn assert_flush_times_out(producer: &Producer) {
    let error = block_on(producer.flush_async(MOMENT)).unwrap_err();
    assert_error(&error, ErrorKind::TimedOut, &["sender thread is not responding"]);
}

#[test]
fn deadlines_hold_while_no_thread_can_be_started_and_the_timer_starts_once_one_can() {
    alone(|| {
        let rig = Rig::on_one_broker(Driver::POLL, 1);
        let (producer, topic) = rig.start(&[]);
        let release = hold_up_the_sender(&topic);
        let without_threads = || {
            refuse(libc::SYS_clone3, libc::EAGAIN);
            refuse(libc::SYS_clone, libc::EAGAIN);
            assert_flush_times_out(&producer);
            assert!(timer().is_none());
        };
        std::thread::scope(|scope| scope.spawn(without_threads).join().unwrap());

        assert_flush_times_out(&producer);
        wait_until("the timer runs", || timer().is_some());
        drop(release);
        block_on(producer.flush_async(PATIENCE)).unwrap();
    });
}

#[test]
fn a_forked_child_has_a_timer_of_its_own() {
    alone(|| {
        let rig = Rig::on_one_broker(Driver::POLL, 1);
        let (producer, topic) = rig.start(&[]);
        let release = hold_up_the_sender(&topic);
        assert_flush_times_out(&producer);

        let waiting = in_child(start_waiting(producer.flush_async(PATIENCE)), |inherited| {
            drop(inherited);
            let (_own_producer, topic) = rig.start(&[SMALL_SLAB, ("max.block.ms", "150")]);
            let _release = hold_up_the_sender(&topic);
            fill(&topic, 0, 0);
            let sent = block_on(topic.send_async(Record::new(&numbered(0, 10 * FILLER_LEN))));
            assert_error(&sent.unwrap_err(), ErrorKind::TimedOut, &["not responding"]);
        });
        drop(release);
        waiting.0.finish(waiting.1).unwrap();
    });
}

#[test]
fn waiting_tasks_wake_neither_the_timer_nor_each_other() {
    alone(|| {
        let rig = Rig::on_one_broker(Driver::POLL, 1);
        let (producer, topic) = rig.start(&[]);
        let _release = hold_up_the_sender(&topic);
        let wait = || start_waiting(producer.flush_async(10 * PATIENCE));
        let first = wait();
        wait_until("the timer sleeps", || timer().is_some_and(|timer| timer.is_asleep()));
        let sleeps = timer().unwrap().sleeps();

        let waiting: Vec<_> = std::iter::repeat_with(wait).take(100_000).chain([first]).collect();
        // An earlier deadline does wake it, and is kept.
        assert_flush_times_out(&producer);
        assert!(timer().unwrap().sleeps() - sleeps < 20);
        assert!(!waiting.iter().any(|(task, _)| task.is_woken()));
    });
}
