//! Listeners and wakers that misbehave on the sender thread.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};

use kuring::Producer;

use crate::staging::*;
use crate::support::*;

type Job = Box<dyn FnOnce() + Send>;

/// A producer whose listener runs, for each outcome, the next job that the test hands it.
fn start_with_jobs(rig: &Rig, settings: &[(&str, &str)]) -> (Producer, Topic, mpsc::Sender<Job>) {
    let (jobs, next) = mpsc::channel::<Job>();
    let builder = rig.builder(settings).listener(move |_, _| next.recv().unwrap()());
    let (producer, topic) = rig.start_from(builder);
    (producer, topic, jobs)
}

/// Sends record 0, and runs `job` in the listener that hears of it.
fn in_listener<T: Send + 'static>(
    topic: &Topic,
    jobs: &mpsc::Sender<Job>,
    job: impl FnOnce() -> T + Send + 'static,
) -> T {
    let (tell, told) = mpsc::channel();
    jobs.send(Box::new(move || tell.send(job()).unwrap())).unwrap();
    topic.send(Record::new(&numbered(0, 8)).token(0)).unwrap();
    told.recv_timeout(PATIENCE).expect("the job hung or panicked")
}

#[apply(over_both_drivers)]
fn a_listener_that_panics_still_hears_every_outcome_once(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (tell, heard) = mpsc::channel();
    let (producer, topic) = rig.start_from(rig.builder(&[]).listener(move |token, _| {
        tell.send(token).unwrap();
        if token % 3 != 1 {
            // This skips the panic hook, which would fill the test's output.
            std::panic::resume_unwind(Box::new("the listener panics"));
        }
    }));
    for number in 0..100 {
        topic.send(Record::new(&numbered(number, 8)).token(number)).unwrap();
    }
    producer.close(PATIENCE).unwrap();
    assert!(heard.try_iter().eq(0..100));
    rig.assert_log(0..100);
}

#[apply(over_both_drivers)]
fn a_waker_that_panics_does_not_stop_the_sender(driver: Driver) {
    struct Panicking;
    impl Wake for Panicking {
        fn wake(self: Arc<Self>) {
            std::panic::resume_unwind(Box::new("the waker panics"));
        }
    }
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let waker = Waker::from(Arc::new(Panicking));
    let mut awaited = pin!(send_to(&topic, 0, 0));
    assert!(awaited.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    producer.flush(PATIENCE).unwrap();
    send_to(&topic, 0, 1);
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..2);
}

#[apply(over_both_drivers)]
fn a_listener_may_send_and_is_refused_whatever_would_wait(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, jobs) = start_with_jobs(&rig, &[SMALL_SLAB]);
    let (its_producer, its_topic) = (producer.clone(), topic.clone());
    let (errors, filled) = in_listener(&topic, &jobs, move || {
        let waited = send_to(&its_topic, 0, 1).wait();
        let filled = fill(&its_topic, 0, 2).len() as u64;
        let errors = [
            waited.unwrap_err(),
            its_topic.send(Record::new(&[0; 100_000])).unwrap_err(),
            its_topic.ready(PATIENCE).unwrap_err(),
            its_producer.topic("unknown").unwrap().send(Record::new("")).unwrap_err(),
            its_producer.flush(PATIENCE).unwrap_err(),
            its_producer.close(PATIENCE).unwrap_err(),
        ];
        (errors, filled)
    });
    for error in errors {
        assert_error(&error, ErrorKind::WouldDeadlock, &["listener", "another thread"]);
    }
    assert_eq!(topic.send(Record::new("")).unwrap_err().kind(), ErrorKind::Closed);
    producer.close(PATIENCE).unwrap();
    rig.assert_log(0..2 + filled);
}

#[apply(over_both_drivers)]
fn a_listener_may_drop_the_last_clone_and_what_lingers_is_still_sent(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, jobs) = start_with_jobs(&rig, &[]);
    let its_topic = topic.clone();
    let lingering = in_listener(&topic, &jobs, move || {
        let lingering = send_to(&its_topic, 0, 1);
        drop(producer);
        lingering
    });
    outcome(lingering).unwrap();
    wait_until("the listener is dropped", || jobs.send(Box::new(|| {})).is_err());
    rig.assert_log(0..2);
}

#[apply(over_both_drivers)]
fn calls_keep_their_deadlines_while_a_listener_holds_the_sender(driver: Driver) {
    let rig = Rig::on_one_broker(driver, 1);
    let (producer, topic, jobs) = start_with_jobs(&rig, &[("max.block.ms", "0")]);
    let ((tell, is_held), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    jobs.send(Box::new(move || _ = (tell.send(()), released.recv()))).unwrap();
    let held = topic.send(Record::new("").token(0)).unwrap();
    is_held.recv_timeout(PATIENCE).unwrap();

    for result in [topic.ready(MOMENT), producer.flush(MOMENT), producer.close(MOMENT)] {
        assert_error(&result.unwrap_err(), ErrorKind::TimedOut, &["listener"]);
    }
    drop(release);
    outcome(held).unwrap();
    producer.close(PATIENCE).unwrap();
}
