//! The handle that records are sent through.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kuring_core::error::Failure;
use kuring_core::intake::{self, Intake, Place, Receipt, Refused, Reply, Wait};
use kuring_core::time::Time;

use crate::blocking::{self, GRACE};
use crate::clock::{self, ThisThread};
use crate::{Delivery, Error, ErrorKind, Record};

/// One topic of a [`Producer`](crate::Producer). Made by [`Producer::topic`](crate::Producer::topic).
///
/// Any number of threads may send through one handle or through clones of it, and none waits for
/// another while there is room. If one send returns before another starts, the two records keep
/// that order within a partition.
///
/// A handle does not keep its producer open, and dropping it never blocks.
#[derive(Clone)]
pub struct Topic {
    intake: Arc<Intake>,
    shared: Arc<intake::Topic>,
    block_max: Duration,
}

impl Topic {
    pub(crate) fn new(
        intake: Arc<Intake>,
        shared: Arc<intake::Topic>,
        block_max: Duration,
    ) -> Self {
        Self { intake, shared, block_max }
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        self.shared.name()
    }

    /// Waits until a record would go straight out: the partitions are known, the producer has its
    /// id, and each leader that can be reached is connected. At least one must be.
    ///
    /// [`try_send`](Self::try_send) needs this first; [`send`](Self::send) does not.
    ///
    /// # Errors
    /// [`TimedOut`](ErrorKind::TimedOut) after `timeout`, with what was in the way. A topic that
    /// the cluster refuses fails at once.
    pub fn ready(&self, timeout: Duration) -> Result<(), Error> {
        let about_topic = |failure: Failure| failure.at(self.shared.name(), None);
        blocking::may_wait().map_err(about_topic)?;
        let deadline = clock::now() + timeout;
        self.hear(self.intake.await_ready(&self.shared, deadline), deadline).map_err(about_topic)?
    }

    /// Accepts a record. If the topic's partitions are not known yet, or there is no room in
    /// `buffer.memory`, it waits its turn for up to `max.block.ms`.
    ///
    /// Drop the [`Delivery`] to fire and forget: [`flush`](crate::Producer::flush) still reports a
    /// failure.
    ///
    /// # Errors
    /// The record was not accepted, and has no other outcome. It is too large or invalid, names a
    /// partition that the topic lacks, has waited too long, or the producer is closed.
    #[inline]
    pub fn send(&self, record: Record<'_>) -> Result<Delivery, Error> {
        let receipt = match self.append(&record, None) {
            Ok(receipt) => receipt,
            Err(refused) => self.wait_and_append(&record, refused).map_err(|error| *error)?,
        };
        Ok(Delivery::new(receipt))
    }

    /// Accepts a record or hands it back, at once.
    ///
    /// It never takes a lock, allocates or frees. With `sender.idle=spin` it makes no system call
    /// either, whether it accepts or refuses.
    ///
    /// # Errors
    /// [`Full`](ErrorKind::Full) or [`NotReady`](ErrorKind::NotReady) where [`send`](Self::send)
    /// would wait, and otherwise as `send`.
    #[inline]
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn try_send<'a>(&self, record: Record<'a>) -> Result<Delivery, TrySendError<'a>> {
        match self.append(&record, None) {
            Ok(receipt) => Ok(Delivery::new(receipt)),
            Err(refused) => Err(TrySendError { error: refused.error(&self.shared), record }),
        }
    }

    #[inline(always)]
    fn append(&self, record: &Record<'_>, turn: Option<u8>) -> Result<Receipt, Refused> {
        self.shared.append(&self.intake, record, &ThisThread, turn)
    }

    /// The error is boxed so that this result has a layout of its own. Otherwise the compiler
    /// shares it with the fast path, which then cannot keep its result in registers.
    #[cold]
    fn wait_and_append(
        &self,
        record: &Record<'_>,
        mut refused: Refused,
    ) -> Result<Receipt, Box<Error>> {
        let unsent = |failure| self.shared.unsent(failure);
        let deadline = clock::now() + self.block_max;
        let mut place: Option<Place<'_>> = None;
        let mut has_just_moved = false;
        while let Some(wait) = refused.wait().filter(|_| !self.block_max.is_zero()) {
            blocking::may_wait().map_err(unsent)?;
            match (wait, &mut place) {
                (Wait::Partitions(partition), _) => {
                    place = None;
                    let reply = self.intake.await_partitions(&self.shared, partition, deadline);
                    self.hear(reply, deadline).map_err(unsent)??;
                }
                (Wait::Room { partition, .. }, _) if clock::now() >= deadline => {
                    drop(place);
                    let explained =
                        self.hear(self.intake.explain_full(&self.shared, partition), deadline);
                    return Err(explained.unwrap_or_else(unsent).into());
                }
                (Wait::Room { account, .. }, None) => {
                    place = Some(Place::join(&self.intake, account, blocking::waker()));
                }
                (Wait::Room { account, .. }, Some(place)) => {
                    // It may be first in its new line, which is worth one more try before sleeping.
                    has_just_moved = place.move_to(account) && !has_just_moved;
                    if !has_just_moved {
                        blocking::park_until(deadline);
                    }
                }
            }
            match self.append(record, place.as_ref().and_then(Place::turn)) {
                Ok(receipt) => return Ok(receipt),
                Err(again) => refused = again,
            }
        }
        Err(refused.error(&self.shared).into())
    }

    fn hear<T>(&self, reply: Reply<T>, deadline: Time) -> Result<T, Failure> {
        match blocking::wait(deadline.max(clock::now()) + GRACE, |waker| reply.poll(waker)) {
            Some(answer) => answer.ok_or_else(Failure::closed),
            None => Err(Failure::new(ErrorKind::TimedOut, "the deadline passed")
                .because(blocking::sender_is_stuck())),
        }
    }
}

impl fmt::Debug for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topic").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// A record that [`Topic::try_send`] did not accept, and why.
///
/// It borrows what the record does, so `?` converts it to an [`Error`] or to a boxed error.
#[derive(Debug)]
pub struct TrySendError<'a> {
    error: Error,
    record: Record<'a>,
}

impl<'a> TrySendError<'a> {
    /// The class of the error. [`Full`](ErrorKind::Full) and [`NotReady`](ErrorKind::NotReady) are
    /// worth another try.
    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }

    /// Why the record was refused.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The record, to be sent again.
    pub fn into_record(self) -> Record<'a> {
        self.record
    }
}

impl fmt::Display for TrySendError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl From<TrySendError<'_>> for Error {
    fn from(refused: TrySendError<'_>) -> Self {
        refused.error
    }
}

impl From<TrySendError<'_>> for Box<dyn std::error::Error> {
    fn from(refused: TrySendError<'_>) -> Self {
        Box::new(refused.error)
    }
}

impl From<TrySendError<'_>> for Box<dyn std::error::Error + Send + Sync> {
    fn from(refused: TrySendError<'_>) -> Self {
        Box::new(refused.error)
    }
}
