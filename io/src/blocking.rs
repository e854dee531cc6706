//! Putting an application thread to sleep until the sender has something for it.

use std::cell::Cell;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use kuring_core::error::{Cause, ErrorKind, Failure};
use kuring_core::time::Time;

use crate::clock;

/// The sender answers a call at its deadline, with what was in the way. The caller waits this much
/// longer for that answer, which runs out only if the sender is stuck in a listener or off its CPU.
pub(crate) const GRACE: Duration = Duration::from_millis(250);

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

pub(crate) fn become_sender() {
    IS_SENDER.set(true);
}

/// Refuses on a sender thread, where a wait would stall every record and may never end.
pub(crate) fn may_wait() -> Result<(), Failure> {
    let what =
        "a listener runs on the sender thread and must not wait; hand the call to another thread";
    if IS_SENDER.get() { Err(Failure::new(ErrorKind::WouldDeadlock, what)) } else { Ok(()) }
}

/// Why a call's [`GRACE`] ran out.
pub(crate) fn sender_is_stuck() -> Cause {
    Cause::new("the sender thread is not responding; a listener may be holding it up")
}

/// A waker that unparks this thread. Only a thread's first call allocates.
pub(crate) fn waker() -> Waker {
    // A producer may be dropped while its thread's locals are being destroyed.
    WAKER.try_with(Waker::clone).unwrap_or_else(|_| new_waker())
}

/// Polls until there is a value, or until `deadline`.
pub(crate) fn wait<T>(deadline: Time, mut poll: impl FnMut(&Waker) -> Poll<T>) -> Option<T> {
    let waker = waker();
    loop {
        match poll(&waker) {
            Poll::Ready(value) => return Some(value),
            Poll::Pending if clock::now() >= deadline => return None,
            Poll::Pending => park_until(deadline),
        }
    }
}

/// May return early.
pub(crate) fn park_until(deadline: Time) {
    thread::park_timeout(deadline.since(clock::now()));
}

fn new_waker() -> Waker {
    Arc::new(Unpark(thread::current())).into()
}
