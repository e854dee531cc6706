//! One send that waits, as a state machine that any executor or thread can poll.

use std::task::{Poll, Waker};

use super::wait_queue::{Awaited, Obstacle, Place, Step, Turn};
use super::{Accumulator, Handle, Refused, Reply};
use crate::base::time::Time;
use crate::buffer::signal::Work;
use crate::types::error::Error;

/// A send that waits for metadata or for room. No send that begins later passes it in its
/// partition. Dropping it cancels the send, and passes its turn on.
#[derive(Debug)]
pub struct Waiter<'a> {
    accumulator: &'a Accumulator,
    topic: Handle,
    place: Place,
    partition: Option<i32>,
    deadline: Time,
    lookup: Option<MetadataLookup>,
}

/// The first of a line asks the sender for metadata on behalf of all who are in it.
#[derive(Debug)]
struct MetadataLookup {
    reply: Reply<Result<(), Error>>,
    /// Waiters from this number on came later, and are owed a later answer.
    end: u64,
}

impl<'a> Waiter<'a> {
    /// Begins the wait of a send that was `refused`. It must then be polled.
    ///
    /// # Errors
    /// The refusal, if waiting cannot help or `max.block.ms` is 0.
    pub fn join(
        accumulator: &'a Accumulator,
        topic: &Handle,
        refused: Refused,
        now: Time,
    ) -> Result<Self, Error> {
        Self::new(accumulator, topic, refused, now, false)
    }

    /// The same for a thread that blocks, which [`Accumulator::poll_threads_served`] then counts.
    pub fn join_blocking(
        accumulator: &'a Accumulator,
        topic: &Handle,
        refused: Refused,
        now: Time,
    ) -> Result<Self, Error> {
        Self::new(accumulator, topic, refused, now, true)
    }

    /// When the sender will fail it, and wake it.
    pub fn deadline(&self) -> Time {
        self.deadline
    }

    /// Calls `append` as often as it is worth a try, or promises to wake `waker`. Once this is
    /// ready, the waiter must be dropped.
    pub fn poll<T>(
        &mut self,
        waker: &Waker,
        mut append: impl FnMut(&Turn) -> Result<T, Refused>,
    ) -> Poll<Result<T, Error>> {
        if let Err(forked) = self.accumulator.check_process() {
            return Poll::Ready(Err(self.topic.unsent(forked)));
        }
        let (mut obstacle, mut tries): (Option<Obstacle>, u32) = (None, 0);
        loop {
            // A keyless record can name another account at every try, and must still get to sleep.
            match self.accumulator.wait_queue.step(self.place, obstacle, tries <= 1, waker) {
                Step::Fail(error) => return Poll::Ready(Err(error)),
                Step::Sleep(Some(end))
                    if obstacle.is_some_and(|o| o.awaited == Awaited::Metadata) =>
                {
                    std::task::ready!(self.poll_metadata(end, waker))?;
                    obstacle = None;
                }
                Step::Sleep(_) => return Poll::Pending,
                Step::Try => {
                    let turn = Turn { number: self.place.number, partition: self.partition };
                    let refused = match append(&turn) {
                        Ok(accepted) => return Poll::Ready(Ok(accepted)),
                        Err(refused) => refused,
                    };
                    let met = refused.obstacle().ok_or_else(|| refused.error(&self.topic))?;
                    self.partition = self.partition.or(met.partition);
                    (obstacle, tries) = (Some(met), tries + 1);
                }
            }
        }
    }

    fn new(
        accumulator: &'a Accumulator,
        topic: &Handle,
        refused: Refused,
        now: Time,
        is_blocking: bool,
    ) -> Result<Self, Error> {
        let obstacle = refused.obstacle().filter(|_| !accumulator.block_max.is_zero());
        let Obstacle { partition, .. } = obstacle.ok_or_else(|| refused.error(topic))?;
        let deadline = now + accumulator.block_max;
        let joined = accumulator.wait_queue.join(&topic.0, partition, deadline, is_blocking);
        let (place, is_alone) = joined.map_err(|closed| topic.unsent(closed))?;
        if is_alone {
            accumulator.raise(Work::Urgent);
        }
        Ok(Self { accumulator, topic: topic.clone(), place, partition, deadline, lookup: None })
    }

    fn poll_metadata(&mut self, end: u64, waker: &Waker) -> Poll<Result<(), Error>> {
        let Self { accumulator, topic, .. } = self;
        // The line keeps the deadlines, so an error here means that waiting longer cannot help.
        let start = || MetadataLookup {
            reply: accumulator.await_partitions(topic, self.partition, Time::NEVER),
            end,
        };
        let MetadataLookup { reply, end } = self.lookup.get_or_insert_with(start);
        let (answer, end) = (std::task::ready!(reply.answer(waker)), *end);
        self.lookup = None;
        let answer = answer.unwrap_or_else(|| Err(topic.unsent(accumulator.why_gone())));
        Poll::Ready(
            answer.inspect_err(|error| accumulator.wait_queue.fail_line(self.place, end, error)),
        )
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        // In a forked child the lock may be held by a thread that was left behind.
        if !self.accumulator.is_inherited() {
            self.accumulator.wait_queue.leave(self.place);
        }
    }
}

impl Accumulator {
    /// For a thread whose send has waited: is ready when the threads behind it have had their
    /// turns, or have to wait on. If it returned sooner, its next send would find them in line and
    /// join them. So would theirs, and every record from then on would cost a thread's wake-up.
    /// A task cannot do the same, because a `send_async` that is cancelled must have sent nothing.
    pub fn poll_threads_served(&self, waker: &Waker) -> Poll<()> {
        self.wait_queue.poll_threads_served(waker)
    }
}
