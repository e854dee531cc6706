//! Enough of a runtime for the application's tasks, which are all polled after every step.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use kuring_core::base::time::Time;

use crate::simulation::context::ms;

pub(super) type Task<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

pub(super) struct Clock {
    now: Cell<Time>,
    stalled_until: Cell<Time>,
    alarm: Cell<Time>,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self { now: Time::ZERO.into(), stalled_until: Time::ZERO.into(), alarm: Time::NEVER.into() }
    }

    pub(super) fn now(&self) -> Time {
        self.now.get()
    }

    pub(super) fn set(&self, now: Time, stalled_until: Time) {
        self.now.set(now);
        self.stalled_until.set(self.stalled_until.get().max(stalled_until));
    }

    /// When the first of the tasks that were just polled will wake.
    pub(super) fn take_alarm(&self) -> Time {
        self.alarm.replace(Time::NEVER)
    }

    pub(super) async fn sleep(&self, duration: Duration) {
        let end = self.now() + duration;
        let wait = |_: &mut std::task::Context<'_>| {
            if self.now() >= end {
                return Poll::Ready(());
            }
            self.alarm.set(self.alarm.get().min(end));
            Poll::Pending
        };
        poll_fn(wait).await;
    }

    /// Makes a call, which must return by its deadline unless the sender is off its CPU then.
    pub(super) async fn call<T>(&self, timeout: Duration, call: impl AsyncFnOnce(Time) -> T) -> T {
        let deadline = self.now() + timeout;
        let result = call(deadline).await;
        assert!(
            self.now() <= deadline.max(self.stalled_until.get()) + ms(1),
            "a call returned late"
        );
        result
    }
}

pub(super) async fn join(mut tasks: Vec<Task<'_>>) {
    let run = |context: &mut std::task::Context<'_>| {
        tasks.retain_mut(|task| task.as_mut().poll(context).is_pending());
        if tasks.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    };
    poll_fn(run).await;
}
