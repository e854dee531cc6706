//! Waking a task of the user's executor.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;

/// A waker runs the code of the user's executor, so a panic in it must not stop the sender.
pub(crate) fn wake(waker: Waker) {
    if catch_unwind(AssertUnwindSafe(|| waker.wake())).is_err() {
        tracing::error!("a waker panicked");
    }
}
