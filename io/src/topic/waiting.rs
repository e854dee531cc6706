//! What a send does when it cannot append at once.

use std::future::poll_fn;
use std::task::Poll;

use kuring_core::intake::{Place, Receipt, Refused, Wait};
use kuring_core::time::Time;

use super::Topic;
use crate::{Error, Record, ValueWriter, blocking, clock, yielding};

impl Topic {
    /// The error is boxed so that this result has a layout of its own. Otherwise the compiler
    /// shares it with the fast path, which then cannot keep its result in registers.
    #[cold]
    pub(super) fn block_and_append(
        &self,
        record: &mut Record<'_, impl ValueWriter>,
        refused: Refused,
    ) -> Result<Receipt, Box<Error>> {
        if self.reason_to_wait(refused).is_none() {
            return Err(refused.error(&self.shared).into());
        }
        let deadline = clock::now() + self.block_max;
        let waited = blocking::call(deadline, self.wait_and_append(record, refused, deadline));
        waited.unwrap_or_else(|failure| Err(self.shared.unsent(failure))).map_err(Box::new)
    }

    pub(super) async fn yield_and_append(
        &self,
        record: &mut Record<'_, impl ValueWriter>,
        refused: Refused,
    ) -> Result<Receipt, Error> {
        let deadline = clock::now() + self.block_max;
        let waited = yielding::call(deadline, self.wait_and_append(record, refused, deadline));
        waited.await.unwrap_or_else(|failure| Err(self.shared.unsent(failure)))
    }

    /// The record is borrowed mutably because it is `Send` and not `Sync`.
    async fn wait_and_append(
        &self,
        record: &mut Record<'_, impl ValueWriter>,
        mut refused: Refused,
        deadline: Time,
    ) -> Result<Receipt, Error> {
        let closed = || self.shared.unsent(self.intake.why_gone());
        let mut place: Option<Place<'_>> = None;
        let mut has_just_moved = false;
        while let Some(wait) = self.reason_to_wait(refused) {
            match (wait, &mut place) {
                (Wait::Partitions(partition), _) => {
                    place = None;
                    self.intake
                        .await_partitions(&self.shared, partition, deadline)
                        .await
                        .ok_or_else(closed)??;
                }
                (Wait::Room { partition, .. }, _) if clock::now() >= deadline => {
                    drop(place);
                    return Err(self
                        .intake
                        .explain_full(&self.shared, partition)
                        .await
                        .unwrap_or_else(closed));
                }
                (Wait::Room { account, .. }, None) => {
                    let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
                    place = Some(Place::join(&self.intake, account, waker));
                }
                (Wait::Room { account, .. }, Some(place)) => {
                    // It may be first in its new line, which is worth one more try before sleeping.
                    has_just_moved = place.move_to(account) && !has_just_moved;
                    if !has_just_moved {
                        sleep_in(place).await;
                    }
                }
            }
            match self.append(record, place.as_ref().and_then(Place::turn)) {
                Ok(receipt) => return Ok(receipt),
                Err(again) => refused = again,
            }
        }
        Err(refused.error(&self.shared))
    }

    fn reason_to_wait(&self, refused: Refused) -> Option<Wait> {
        refused.wait().filter(|_| !self.block_max.is_zero())
    }
}

/// Yields once. The line has the waker, and gets the new one before the next try at appending.
async fn sleep_in(place: &Place<'_>) {
    let mut has_slept = false;
    let sleep = poll_fn(|context| {
        if !std::mem::replace(&mut has_slept, true) {
            return Poll::Pending;
        }
        place.set_waker(context.waker());
        Poll::Ready(())
    });
    sleep.await;
}
