//! Hearing an outcome through a `Delivery`.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use crate::support::*;

#[apply(over_both_drivers)]
fn it_can_be_looked_at_and_waited_for(driver: Driver) {
    let rig = Rig::new(driver, 1);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let (mut first, second) = (send_to(&topic, 0, 0), send_to(&topic, 0, 1));
    assert!(first.wait_timeout(Duration::ZERO).is_none());
    assert!(first.wait_timeout(MOMENT).is_none());

    let waiter = thread::spawn(|| second.wait());
    producer.flush(Duration::MAX).unwrap();
    for timeout in [Duration::ZERO, Duration::MAX] {
        assert_eq!(first.wait_timeout(timeout).unwrap().unwrap().offset(), Some(0));
    }
    assert_eq!(waiter.join().unwrap().unwrap().offset(), Some(1));
}

/// An executor's run queue: waking a task puts its number there.
struct Task(usize, mpsc::Sender<usize>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.1.send(self.0).unwrap();
    }
}

#[apply(over_both_drivers)]
fn it_wakes_the_task_that_polled_it_last(driver: Driver) {
    let rig = Rig::new(driver, 2);
    let (producer, topic) = rig.start(&[LINGER_FOR_EVER]);
    let (schedule, scheduled) = mpsc::channel();
    let spawn = |delivery: Delivery| -> Pin<Box<dyn Future<Output = _> + Send>> {
        Box::pin(async { delivery.await.unwrap().offset() })
    };
    let mut tasks: Vec<_> = send_around(&topic, 2, 0..50).into_iter().map(spawn).collect();
    for (number, task) in tasks.iter_mut().enumerate() {
        let waker = Waker::from(Arc::new(Task(number, schedule.clone())));
        for waker in [Waker::noop(), &waker] {
            assert!(task.as_mut().poll(&mut Context::from_waker(waker)).is_pending());
        }
    }
    producer.flush(PATIENCE).unwrap();

    for _ in 0..tasks.len() {
        let number = scheduled.recv_timeout(PATIENCE).expect("a task was never woken");
        let polled = tasks[number].as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert_eq!(polled, Poll::Ready(Some(number as i64 / 2)));
    }
}

#[apply(over_both_drivers)]
fn hundreds_of_thousands_hold_no_memory_and_outlive_their_producer(driver: Driver) {
    let rig = Rig::new(driver, 3);
    let (producer, topic) = rig.start(&[("buffer.memory", "1048576")]);
    let sent = send_around(&topic, 3, 0..200_000);
    drop((producer, topic));

    let decided = |mut delivery: Delivery| delivery.wait_timeout(Duration::ZERO).unwrap().unwrap();
    rig.assert_log_is_as(&sent.into_iter().map(decided).collect::<Vec<_>>());
}
