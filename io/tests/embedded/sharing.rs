//! Flushes and marks on a producer that threads or tasks share.
//!
//! In each case a record has failed, and B asks before A does. Either of them may have sent it.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::thread;

use kuring::Producer;

use crate::support::*;

/// A producer with one failed record.
fn after_a_failure() -> (Rig, Producer, Topic) {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (producer, topic) = rig.start(&[]);
    rig.fail_records(&topic, 0..1);
    (rig, producer, topic)
}

#[track_caller]
fn assert_told(result: Result<(), Error>) {
    assert_eq!(undelivered(&result.unwrap_err()), (1, 0, 0));
}

fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn run<F: Future>(task: &ManualTask, future: F) -> F::Output {
    let mut future = pin!(future);
    match task.poll(&mut future) {
        Poll::Ready(output) => output,
        Poll::Pending => task.finish(future),
    }
}

#[test]
fn every_thread_is_told_once_by_each_blocking_call() {
    type Call = fn(&Producer) -> Result<(), Error>;
    let calls: [Call; 4] = [
        |producer| producer.flush(PATIENCE),
        |producer| producer.mark().wait(),
        |producer| producer.mark().wait_timeout(PATIENCE).unwrap(),
        |producer| producer.close(PATIENCE),
    ];
    let (_rig, producer, _topic) = after_a_failure();
    assert_told(producer.flush(PATIENCE));
    for call in calls {
        on_another_thread(|| {
            assert_told(call(&producer));
            call(&producer).unwrap();
        });
    }
    producer.close(PATIENCE).unwrap();
}

#[test]
fn an_error_that_is_repeated_says_why() {
    let (_rig, producer, _topic) = after_a_failure();
    let is_repeat = || producer.flush(PATIENCE).unwrap_err().to_string().contains("another thread");
    assert!(!is_repeat());
    assert!(on_another_thread(is_repeat));
}

#[test]
fn a_clone_that_is_made_after_the_report_hides_nothing() {
    let (_rig, producer, _topic) = after_a_failure();
    let (b, a) = (ManualTask::default(), ManualTask::default());
    assert_told(producer.flush(PATIENCE));
    assert_told(run(&b, producer.flush_async(PATIENCE)));

    let made_by_b = producer.clone();
    on_another_thread(|| {
        assert_told(producer.clone().flush(PATIENCE));
        assert_told(made_by_b.flush(PATIENCE));
    });
    assert_told(run(&a, producer.clone().flush_async(PATIENCE)));

    producer.clone().flush(PATIENCE).unwrap();
    run(&b, producer.clone().flush_async(PATIENCE)).unwrap();
}

/// Each task ends before the next starts, so the allocator offers them all the same address.
async fn tell_task_after_task() {
    let (_rig, producer, _topic) = after_a_failure();
    let producer = Arc::new(producer);
    for round in 0..100 {
        let producer = producer.clone();
        let task = tokio::spawn(async move {
            match round % 2 {
                0 => assert_told(producer.flush_async(PATIENCE).await),
                _ => assert_told(producer.mark().await),
            }
            producer.flush_async(PATIENCE).await.unwrap();
            producer.mark().await.unwrap();
        });
        task.await.unwrap();
    }
    assert_told(producer.close_async(PATIENCE).await);
}

#[test]
fn every_task_is_told_once_on_one_thread_or_several() {
    on_one_thread(tell_task_after_task());
    on_two_threads(tell_task_after_task());
}

#[test]
fn what_a_task_was_told_moves_with_it_and_does_not_stay_with_its_thread() {
    let (_rig, producer, _topic) = after_a_failure();
    let (b, a) = (ManualTask::default(), ManualTask::default());
    assert_told(run(&b, producer.flush_async(PATIENCE)));
    on_another_thread(|| {
        run(&b, producer.flush_async(PATIENCE)).unwrap();
        run(&b, producer.mark()).unwrap();
    });
    assert_told(run(&a, producer.mark()));
    assert_told(producer.flush(PATIENCE));
}

#[test]
fn marks_that_one_reader_collects_from_several_threads_each_report() {
    let (_rig, producer, _topic) = after_a_failure();
    let reader = ManualTask::default();
    for _ in 0..2 {
        assert_told(on_another_thread(|| producer.mark()).wait());
        assert_told(run(&reader, on_another_thread(|| producer.mark())));
    }
}

#[test]
fn threads_that_poll_with_the_noop_waker_are_told_apart() {
    let (_rig, producer, _topic) = after_a_failure();
    let look_until_answered = || {
        let (mut mark, (tell, answer)) = (pin!(producer.mark()), mpsc::channel());
        wait_until("the mark is answered", || {
            let polled = mark.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            polled.map(|result| tell.send(result).unwrap()).is_ready()
        });
        answer.recv().unwrap()
    };
    assert_told(look_until_answered());
    look_until_answered().unwrap();
    assert_told(on_another_thread(look_until_answered));
}

#[test]
fn a_tasks_marks_report_what_it_had_not_been_told_when_each_was_made() {
    let (rig, producer, topic) = after_a_failure();
    let (owner, other) = (ManualTask::default(), ManualTask::default());
    assert_told(run(&owner, producer.flush_async(PATIENCE)));
    rig.fail_records(&topic, 1..2);
    for mark in [producer.mark(), producer.mark()] {
        assert_told(run(&owner, mark));
    }
    for mark in [producer.mark(), producer.mark()] {
        assert_eq!(undelivered(&run(&other, mark).unwrap_err()), (2, 0, 0));
    }
    run(&owner, producer.mark()).unwrap();
}

#[test]
fn clones_tell_apart_the_jobs_of_one_thread() {
    let rig = Rig::on_one_broker(Driver::POLL, 1);
    let (producer, topic) = rig.start(&[]);
    let jobs = [producer.clone(), producer.clone()];
    rig.fail_records(&topic, 0..1);
    jobs.iter().for_each(|job| assert_told(job.flush(PATIENCE)));
}
