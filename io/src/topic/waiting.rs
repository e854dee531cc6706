//! What a send does when it cannot append at once: it runs a [`Waiter`] on its thread or its task.

use std::future::poll_fn;
use std::time::Duration;

use kuring_core::accumulator::{Receipt, Refused, Waiter};
use kuring_core::types::error::Error;
use kuring_core::types::in_place::ValueWriter;
use kuring_core::types::record::Record;

use super::Topic;
use crate::runtime::{blocking, yielding};
use crate::sys::clock;

/// A thread whose send had to wait does not return until the threads queued behind it have appended
/// too, or until this time has passed. Otherwise its next send would queue behind them, and theirs
/// behind it, and every record would cost a wake-up from then on. A task cannot do the same, since
/// a `send_async` that is cancelled must have sent nothing.
const HANDOVER_WAIT_MAX: Duration = Duration::from_millis(10);

impl Topic {
    /// The error is boxed so that this result has a layout of its own. Otherwise the compiler
    /// shares it with the fast path, which then cannot keep its result in registers.
    #[cold]
    pub(super) fn block_and_append(
        &self,
        record: &mut Record<'_, impl ValueWriter>,
        refused: Refused,
    ) -> Result<Receipt, Box<Error>> {
        let waiter = Waiter::join_blocking(&self.accumulator, &self.shared, refused, clock::now())?;
        let deadline = waiter.deadline();
        let waited =
            blocking::call(&self.accumulator, deadline, self.append_in_turn(record, waiter));
        let receipt = waited.map_err(|failure| self.shared.unsent(failure))??;
        let others = poll_fn(|context| self.accumulator.poll_threads_served(context.waker()));
        blocking::wait(deadline.min(clock::now() + HANDOVER_WAIT_MAX), Duration::ZERO, others);
        Ok(receipt)
    }

    pub(super) async fn yield_and_append(
        &self,
        record: &mut Record<'_, impl ValueWriter>,
        refused: Refused,
    ) -> Result<Receipt, Error> {
        let waiter = Waiter::join(&self.accumulator, &self.shared, refused, clock::now())?;
        let waited = yielding::call(
            &self.accumulator,
            waiter.deadline(),
            self.append_in_turn(record, waiter),
        );
        waited.await.unwrap_or_else(|failure| Err(self.shared.unsent(failure)))
    }

    /// The record is borrowed mutably because it is `Send` and not `Sync`.
    async fn append_in_turn(
        &self,
        record: &mut Record<'_, impl ValueWriter>,
        mut waiter: Waiter<'_>,
    ) -> Result<Receipt, Error> {
        poll_fn(move |context| waiter.poll(context.waker(), |turn| self.append(record, Some(turn))))
            .await
    }
}
