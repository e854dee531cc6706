//! The sends of one typed topic that wait for the Schema Registry, in the order that they began.
//!
//! Only the first in line runs its serializers. While anyone is in line every new send joins it,
//! even one that needs no lookup, so that a tombstone cannot pass the record that it deletes.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use kuring_core::accumulator::Accumulator;
use kuring_core::base::time::Time;
use kuring_core::types::error::{ErrorKind, Failure};

use crate::runtime::{blocking, yielding};
use crate::serializer::lookup::{Lookup, Progress};
use crate::sys::clock;
use crate::sys::mutex::lock;

/// Nothing wakes a waiting send when a retry is due, when the producer is closed, or when a send
/// ahead of it has been set aside for too long. So it looks this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// See [`Line::let_others_through`].
const HANDOVER_WAIT_MAX: Duration = Duration::from_millis(10);
const HANDOVER_PAUSE: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct Line {
    /// It is cleared only after the last waiter's record has its place in the producer, so a send
    /// that finds it clear comes after that record.
    is_occupied: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The deadline and the waker of each send, by its number.
    waiters: BTreeMap<u64, (Time, Option<Waker>)>,
    joined: u64,
    /// The last lookup that anyone waited for, to tell those behind why they have timed out.
    last_lookup: Option<Arc<dyn Lookup>>,
}

/// One send's place in the line. Dropping it passes the turn on.
pub(super) struct Place<'a> {
    line: &'a Line,
    accumulator: &'a Accumulator,
    number: u64,
    pub(super) deadline: Time,
}

impl Line {
    #[inline]
    pub(super) fn is_occupied(&self) -> bool {
        self.is_occupied.load(Acquire)
    }

    /// Whether a send is waiting whose deadline has not passed.
    pub(super) fn has_waiters(&self) -> bool {
        self.is_occupied() && self.update(|_| ()).is_some()
    }

    pub(super) fn join<'a>(
        &'a self,
        accumulator: &'a Accumulator,
        deadline: Time,
    ) -> Result<Place<'a>, Failure> {
        accumulator.check_process()?;
        let mut number = 0;
        self.update(|state| {
            state.joined += 1;
            number = state.joined;
            state.waiters.insert(number, (deadline, None));
        });
        Ok(Place { line: self, accumulator, number, deadline })
    }

    /// For a thread that has had its turn: waits a moment for the line to empty. Otherwise its next
    /// send would join the line, and so would the others', and the line would never end.
    pub(super) fn let_others_through(&self) {
        let until = clock::now() + HANDOVER_WAIT_MAX;
        while self.is_occupied() && clock::now() < until {
            thread::sleep(HANDOVER_PAUSE);
        }
    }

    /// Makes a change, and removes the sends at the front whose deadlines have passed. It returns
    /// the number of the send that is then first, and wakes that send if it was not first before.
    fn update(&self, change: impl FnOnce(&mut State)) -> Option<u64> {
        let (mut state, now) = (lock(&self.state), clock::now());
        let was_first = state.waiters.keys().next().copied();
        change(&mut state);
        while let Some(late) = state.waiters.first_entry().filter(|first| first.get().0 <= now) {
            late.remove();
        }
        self.is_occupied.store(!state.waiters.is_empty(), Release);
        let (&first, (_, waker)) = state.waiters.iter_mut().next()?;
        let waker = waker.take_if(|_| Some(first) != was_first);
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        Some(first)
    }
}

impl Place<'_> {
    /// Blocks until this send is first in line, and `lookup` has succeeded.
    pub(super) fn wait(&self, lookup: Option<Arc<dyn Lookup>>) -> Result<(), Failure> {
        blocking::may_wait()?;
        loop {
            let turn = poll_fn(|context| self.poll(lookup.as_ref(), context.waker()));
            if let Some(result) = blocking::wait(self.next_look(), Duration::ZERO, turn) {
                return result;
            }
        }
    }

    /// The async twin of [`wait`](Self::wait).
    pub(super) async fn wait_async(&self, lookup: Option<Arc<dyn Lookup>>) -> Result<(), Failure> {
        loop {
            let turn = poll_fn(|context| self.poll(lookup.as_ref(), context.waker()));
            if let Some(result) = yielding::wait(self.next_look(), Duration::ZERO, turn).await {
                return result;
            }
        }
    }

    fn next_look(&self) -> Time {
        self.deadline.min(clock::now() + LOOK_INTERVAL)
    }

    fn poll(&self, lookup: Option<&Arc<dyn Lookup>>, waker: &Waker) -> Poll<Result<(), Failure>> {
        if self.accumulator.is_closing() || self.accumulator.check_process().is_err() {
            return Poll::Ready(Err(self.accumulator.why_gone()));
        }
        let first = self.line.update(|state| {
            if let Some((_, stored)) = state.waiters.get_mut(&self.number) {
                *stored = Some(waker.clone());
            }
            state.last_lookup = lookup.cloned().or(state.last_lookup.take());
        });
        if first == Some(self.number) {
            match lookup.map_or(Progress::Done, |lookup| lookup.clone().poll(Some(waker))) {
                Progress::Done => return Poll::Ready(Ok(())),
                refused @ Progress::Refused(_) => return Poll::Ready(Err(failure_of(refused))),
                Progress::Unanswered | Progress::Failing(_) => {}
            }
        }
        if clock::now() < self.deadline {
            Poll::Pending
        } else {
            Poll::Ready(Err(self.timed_out()))
        }
    }

    fn timed_out(&self) -> Failure {
        let lookup = lock(&self.line.state).last_lookup.clone();
        match lookup.map_or(Progress::Done, |lookup| lookup.poll(None)) {
            Progress::Done => Failure::new(
                ErrorKind::TimedOut,
                "the Schema Registry has answered, but the deadline passed before this send had its \
                 turn; keep polling each send_async, or drop it",
            ),
            Progress::Unanswered => {
                let what = "the deadline passed before the Schema Registry answered";
                Failure::new(ErrorKind::SchemaRegistry, what).retriable(true)
            }
            failed => failure_of(failed),
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        // In a forked child the lock may be held by a thread that was left behind.
        if self.accumulator.check_process().is_ok() {
            self.line.update(|state| _ = state.waiters.remove(&self.number));
        }
    }
}

/// Why a send that does not wait for a lookup cannot go on.
pub(super) fn failure_of(progress: Progress) -> Failure {
    let (what, cause, is_retriable) = match progress {
        Progress::Done | Progress::Unanswered => {
            let what =
                "the topic is waiting for the Schema Registry; try again, or call ready() first";
            return Failure::new(ErrorKind::NotReady, what);
        }
        Progress::Failing(cause) => ("the Schema Registry is unavailable", cause, true),
        Progress::Refused(cause) => ("the Schema Registry gave no usable schema", cause, false),
    };
    Failure::new(ErrorKind::SchemaRegistry, what).because(cause).retriable(is_retriable)
}
