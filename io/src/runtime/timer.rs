//! Wakes async tasks at their deadlines, from one thread for the whole process.
//!
//! No executor's timer can be assumed, and a sender that is held up wakes nobody. The thread starts
//! when a task first has to wait, so a program with no async call never has it. It sleeps until the
//! earliest deadline.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Condvar, Mutex, PoisonError};
use std::task::Waker;
use std::time::Duration;
use std::{mem, ptr, thread};

use kuring_core::base::time::Time;

use crate::sys::fork::PerProcess;
use crate::sys::mutex::lock;
use crate::sys::{clock, threads};

/// The pause between attempts to start the thread.
const START_BACKOFF: Duration = Duration::from_millis(20);

/// A forked child has none of its parent's threads, so it gets a timer of its own.
static TIMER: PerProcess<Timer> = PerProcess::new();

/// A deadline, and a number that tells equal ones apart.
type Key = (Time, u64);

#[derive(Default)]
struct Timer {
    state: Mutex<State>,
    has_earlier_deadline: Condvar,
}

#[derive(Default)]
struct State {
    wakers: BTreeMap<Key, Waker>,
    keys_made: u64,
    is_running: bool,
    /// When the thread will next look at `wakers`, if it is not notified.
    wakes_at: Time,
    /// When to try again to start the thread, after an attempt that failed.
    start_again_at: Option<Time>,
}

impl Timer {
    /// Returns `None` if the thread cannot be started.
    fn add(&'static self, time: Time, waker: Waker) -> Option<Key> {
        let mut state = lock(&self.state);
        if !state.is_running {
            if state.start_again_at.is_some_and(|again| clock::now() < again) {
                return None;
            }
            if let Err(error) = threads::spawn_shared("kuring-timer", || self.run()) {
                let is_first = state.start_again_at.replace(clock::now() + START_BACKOFF).is_none();
                drop(state);
                if is_first {
                    tracing::warn!(
                        "cannot start the timer thread ({error}), so async calls poll while they \
                         wait; raise the limit on this process's threads"
                    );
                }
                return None;
            }
            state.is_running = true;
        }
        state.keys_made += 1;
        let key = (time, state.keys_made);
        state.wakers.insert(key, waker);
        if time < state.wakes_at {
            state.wakes_at = time;
            self.has_earlier_deadline.notify_one();
        }
        Some(key)
    }

    fn run(&self) {
        loop {
            for waker in self.wait_for_due().into_values() {
                // One executor's panic must not cost every other task its deadline.
                let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
            }
        }
    }

    fn wait_for_due(&self) -> BTreeMap<Key, Waker> {
        let mut state = lock(&self.state);
        loop {
            let now = clock::now();
            let next = state.wakers.first_key_value().map_or(Time::NEVER, |((time, _), _)| *time);
            state.wakes_at = next;
            if next <= now {
                let later = state.wakers.split_off(&(now, u64::MAX));
                return mem::replace(&mut state.wakers, later);
            }
            let woken = self.has_earlier_deadline.wait_timeout(state, next.since(now));
            (state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// One task's request to be woken. Dropping it withdraws the request.
#[derive(Default)]
pub(crate) struct Wakeup(Option<Request>);

impl Wakeup {
    /// Has `waker` woken at `time` or sooner, in place of what was asked before.
    pub(crate) fn set(&mut self, time: Time, waker: &Waker) {
        let timer = TIMER.get();
        let is_same = |request: &Request| {
            ptr::eq(request.timer, timer) && request.key.0 == time && request.waker.will_wake(waker)
        };
        if time == Time::NEVER || self.0.as_ref().is_some_and(is_same) {
            return;
        }
        let key = timer.add(time, waker.clone());
        self.0 = key.map(|key| Request { timer, key, waker: waker.clone() });
        if key.is_none() {
            // The timer thread cannot be started, so the task must poll until its deadline.
            thread::yield_now();
            waker.wake_by_ref();
        }
    }
}

struct Request {
    timer: &'static Timer,
    key: Key,
    /// A copy of the registered waker, so that a task that is polled again need not take the lock.
    waker: Waker,
}

impl Drop for Request {
    fn drop(&mut self) {
        // A fork may have copied the parent's timer while it was locked.
        if ptr::eq(self.timer, TIMER.get()) {
            let waker = lock(&self.timer.state).wakers.remove(&self.key);
            // Dropping a waker runs an executor's code, which must happen outside the lock.
            drop(waker);
        }
    }
}
