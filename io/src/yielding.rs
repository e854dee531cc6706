//! The async twins' deadlines, for when the sender thread cannot keep them.
//!
//! The sender answers every call by its deadline, unless a callback or a stalled writer holds it up.
//! No executor's timer can be assumed, so that case is left to futures-timer's one thread, which
//! starts when a twin first has to wait.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Once;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use futures_timer::Delay;
use kuring_core::error::Failure;
use kuring_core::time::Time;

use crate::blocking::{GRACE, unanswered};
use crate::{affinity, clock, threads};

/// The twin of [`blocking::call`](crate::blocking::call).
pub(crate) async fn call<F: Future>(deadline: Time, future: F) -> Result<F::Output, Failure> {
    wait(deadline, GRACE, future).await.ok_or_else(unanswered)
}

/// The twin of [`blocking::wait`](crate::blocking::wait).
pub(crate) async fn wait<F: Future>(
    deadline: Time,
    grace: Duration,
    future: F,
) -> Option<F::Output> {
    let mut future = pin!(future);
    // The grace runs from when the task sees that the deadline has passed, which may be late.
    match within(deadline.since(clock::now()), future.as_mut()).await {
        None => within(grace, future).await,
        answer => answer,
    }
}

async fn within<F: Future>(span: Duration, mut future: Pin<&mut F>) -> Option<F::Output> {
    let mut timer = None;
    let race = poll_fn(|context| {
        if let Poll::Ready(answer) = future.as_mut().poll(context) {
            return Poll::Ready(Some(answer));
        }
        Pin::new(timer.get_or_insert_with(|| start_timer(span))).poll(context).map(|()| None)
    });
    race.await
}

/// The first timer starts the thread, which would inherit its caller's pin. So the first is made on
/// a thread of ours that has shed it.
fn start_timer(span: Duration) -> Delay {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let start = || {
            affinity::unpin();
            drop(Delay::new(Duration::ZERO));
        };
        let _ = threads::spawn("kuring-timer", start).map(thread::JoinHandle::join);
    });
    Delay::new(span)
}
