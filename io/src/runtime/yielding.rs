//! Makes a task wait for the sender's answer, with the same deadlines as `blocking`.
//!
//! The sender answers every call by its deadline, unless something holds it up. That case is left
//! to the [timer](super::timer).

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use kuring_core::accumulator::Accumulator;
use kuring_core::base::time::Time;
use kuring_core::types::error::Failure;

use super::blocking::{GRACE, unanswered};
use super::timer::Wakeup;
use crate::sys::clock;

/// The async form of [`blocking::call`](super::blocking::call).
pub(crate) async fn call<F: Future>(
    accumulator: &Accumulator,
    deadline: Time,
    future: F,
) -> Result<F::Output, Failure> {
    wait(deadline, GRACE, future).await.ok_or_else(|| unanswered(accumulator))
}

/// The async form of [`blocking::wait`](super::blocking::wait).
pub(crate) async fn wait<F: Future>(
    deadline: Time,
    grace: Duration,
    future: F,
) -> Option<F::Output> {
    let (mut future, mut wakeup) = (pin!(future), Wakeup::default());
    // The grace runs from when the task sees that the deadline has passed, which may be late.
    let mut give_up_at = None;
    let race = poll_fn(|context| {
        let now = clock::now();
        if let Poll::Ready(answer) = future.as_mut().poll(context) {
            return Poll::Ready(Some(answer));
        }
        let until = if now < deadline { deadline } else { *give_up_at.get_or_insert(now + grace) };
        if now >= until {
            return Poll::Ready(None);
        }
        wakeup.set(until, context.waker());
        Poll::Pending
    });
    race.await
}
