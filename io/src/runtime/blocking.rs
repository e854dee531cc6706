//! Blocks an application thread until the sender has an answer for it.
//!
//! Each call that waits is written once, as a future that the sender wakes, so it needs no async
//! runtime. The blocking form of the call parks its thread on that future here. The async form,
//! which the public docs call its twin, is in `yielding`. A thread that drives a sender itself runs
//! its turns in place of parking.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use kuring_core::accumulator::Accumulator;
use kuring_core::base::time::Time;
use kuring_core::types::error::{ErrorKind, Failure};

use super::driven::Drivers;
use crate::sys::clock;

/// How much longer than its deadline a caller waits. The sender answers a call at the deadline,
/// because only it knows what was in the way. So the grace runs out only if the sender is held up,
/// for instance by a slow listener.
pub(crate) const GRACE: Duration = Duration::from_millis(250);
/// How much longer than its deadline a close waits. The sender must still give the listener the
/// outcome of every record that it fails then.
pub(crate) const CLOSE_GRACE: Duration = Duration::from_secs(1);

thread_local! {
    static IS_SENDER: Cell<bool> = const { Cell::new(false) };
    static WAKER: Waker = new_waker();
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Marks the calling thread as a sender thread for the rest of its life.
pub(crate) fn become_sender() {
    IS_SENDER.set(true);
}

/// Marks the calling thread as a sender thread until the guard is dropped.
pub(super) fn act_as_sender() -> impl Drop {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_SENDER.set(self.0);
        }
    }
    Restore(IS_SENDER.replace(true))
}

pub(super) fn is_sender() -> bool {
    IS_SENDER.get()
}

/// Whether a wait on this thread runs a sender's turns, so that spinning before it cannot pay.
pub(crate) fn runs_turns() -> bool {
    Drivers::of_this_thread().is_some()
}

/// Fails on a sender thread or in a turn, where a wait would stall every record and might never end.
pub(crate) fn may_wait() -> Result<(), Failure> {
    let what = "a listener or callback runs on the sender thread, or in a turn of its driver, and \
                must not wait; hand the call to another thread, or make it after the turn";
    if IS_SENDER.get() { Err(Failure::new(ErrorKind::WouldDeadlock, what)) } else { Ok(()) }
}

/// Runs a call that the sender is to answer by `deadline`.
pub(crate) fn call<F: Future>(
    accumulator: &Accumulator,
    deadline: Time,
    future: F,
) -> Result<F::Output, Failure> {
    may_wait()?;
    wait(deadline, GRACE, future).ok_or_else(|| unanswered(accumulator))
}

/// The failure of a call whose [`GRACE`] ran out.
pub(crate) fn unanswered(accumulator: &Accumulator) -> Failure {
    Failure::new(ErrorKind::TimedOut, "the deadline passed")
        .because(accumulator.activity().holdup())
}

/// Polls `future` whenever it is woken, at `deadline`, and for the last time `grace` after that.
/// Returns `None` if it is still not ready.
pub(crate) fn wait<F: Future>(deadline: Time, grace: Duration, future: F) -> Option<F::Output> {
    let (mut future, mut unpark) = (pin!(future), None);
    // A deadline of zero asks only for a look.
    let drivers = Drivers::of_this_thread().filter(|_| deadline != Time::ZERO);
    // The grace runs from when this thread sees that the deadline has passed, which may be late.
    let mut give_up_at = None;
    loop {
        let now = clock::now();
        let driving = drivers.as_ref().and_then(|drivers| Some((drivers, drivers.waker()?)));
        let waker =
            driving.map_or_else(|| &*unpark.get_or_insert_with(unparker), |(_, waker)| waker);
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(waker)) {
            return Some(value);
        }
        let until = if now < deadline { deadline } else { *give_up_at.get_or_insert(now + grace) };
        match driving {
            // However short the timeout is, a caller that repeats it must get somewhere.
            Some((drivers, _)) if now < until || !drivers.has_turned() => {
                drivers.turn(until.since(now));
            }
            _ if now >= until => return None,
            _ => thread::park_timeout(until.since(clock::now())),
        }
    }
}

fn unparker() -> Waker {
    // A producer may be dropped while its thread's locals are being destroyed.
    WAKER.try_with(Waker::clone).unwrap_or_else(|_| new_waker())
}

fn new_waker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}
