//! Keeps the sends that wait for metadata or for room, and serves them in order.
//!
//! A *line* holds the waiters of one partition or one topic, oldest first. A *queue* holds the first
//! waiters of several lines that need the same kind of room.
//!
//! 1. A send that has to wait takes the next number. It joins its partition's line, or its topic's
//!    line if it has no partition yet: the metadata has not come, or the record is keyless and may
//!    go to any. While a topic's line has anyone in it, every new send to the topic joins that one.
//! 2. Only the first of a line tries to append. Guarding just the opening of a batch would let a later
//!    send join that batch ahead of an earlier one. The first of a topic's line moves to a
//!    partition's line when that partition refuses it, so a stuck partition holds up no other.
//! 3. The topic and each partition publish the number of their first waiter, and refuse a send with a
//!    higher number or with none. So the send path takes no lock, and while nobody waits it reads
//!    only the topic's count of waiters.
//! 4. A waiter appends before it leaves, and one that moves is published by its partition before its
//!    topic drops it. These stores release and a send acquires, so a send that finds a waiter gone
//!    also finds its record in the batch.
//! 5. The first of a line that was refused room also joins the queue of the [account](super::budget)
//!    that refused. Only the first of that queue may open a batch on the account, so partitions take
//!    turns, and small records cannot starve a large one. A topic whose holding ring has used up its
//!    own allowance is in no queue, and hears of room as keyless records do.
//! 6. A waiter is woken when it becomes first, or when it is first and room has been made. The
//!    sender fails it at its deadline, because a future that is no longer polled cannot leave.
//!
//! No step takes longer with more waiters.

mod list;
mod state;

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Poll, Waker};

use self::state::{Entry, Phase, State};
use super::Topic;
use super::budget::ACCOUNTS;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::base::sync::atomic::{AtomicU32, AtomicU64, fence};
use crate::base::sync::{Mutex, lock};
use crate::base::time::Time;
use crate::base::waker::wake;
use crate::types::error::{Error, Failure, Room};

/// Higher than any waiter's number.
const NOBODY: u64 = u64::MAX;

/// The right of the first in a line to try its append.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub(crate) number: u64,
    /// Once a waiter has a partition it keeps it, because later sends may be in any other.
    pub(crate) partition: Option<i32>,
}

/// The number of the first waiter in a line or a queue, for sends to read without the lock.
#[derive(Debug)]
pub(crate) struct FirstWaiter(AtomicU64);

impl FirstWaiter {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(NOBODY))
    }

    /// Whether a waiter here began before the send that has `turn` (rule 3).
    #[inline]
    pub(crate) fn is_ahead_of(&self, turn: Option<&Turn>) -> bool {
        self.0.load(Acquire) < turn.map_or(NOBODY, |turn| turn.number)
    }

    pub(super) fn get(&self) -> Option<u64> {
        Some(self.0.load(Relaxed)).filter(|number| *number != NOBODY)
    }

    pub(super) fn set(&self, number: Option<u64>) {
        self.0.store(number.unwrap_or(NOBODY), Release);
    }
}

/// Why an append was refused, if waiting can help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Obstacle {
    pub(crate) awaited: Awaited,
    /// The record's partition, if that is settled.
    pub(crate) partition: Option<i32>,
}

/// What a refused send has to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    Metadata,
    /// An earlier send is still waiting.
    Turn,
    Room(Room),
}

/// A waiter's place. It is valid until it is given to [`WaitQueue::leave`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    key: usize,
    pub(crate) number: u64,
}

/// What a waiter is to do next.
#[derive(Debug)]
pub(crate) enum Step {
    Try,
    /// Its waker will be called. If it is first, this has the number of the next send to join.
    Sleep(Option<u64>),
    Fail(Error),
}

#[derive(Debug)]
pub(crate) struct WaitQueue {
    state: Mutex<State>,
    summary: Summary,
}

/// What is read without the lock, and written under it.
#[derive(Debug)]
struct Summary {
    len: AtomicU32,
    first_deadline: AtomicU64,
    first_by_account: Box<[FirstWaiter]>,
}

impl WaitQueue {
    pub(crate) fn new() -> Self {
        let summary = Summary {
            len: AtomicU32::new(0),
            first_deadline: AtomicU64::new(Time::NEVER.nanos()),
            first_by_account: (0..ACCOUNTS).map(|_| FirstWaiter::new()).collect(),
        };
        Self { state: Mutex::new(State::new()), summary }
    }

    /// For whoever has just made room. The fence pairs with the one in [`join`](Self::join): either
    /// the newcomer sees the room, or this sees the newcomer.
    pub(crate) fn is_anyone_waiting(&self) -> bool {
        fence(SeqCst);
        self.len() > 0
    }

    /// How many sends wait.
    pub(crate) fn len(&self) -> u32 {
        self.summary.len.load(Relaxed)
    }

    pub(crate) fn first_deadline(&self) -> Time {
        Time::from_nanos(self.summary.first_deadline.load(Relaxed))
    }

    /// Whether the send that has `turn` may open a batch on `account` (rule 5).
    pub(super) fn may_open(&self, account: u8, turn: Option<&Turn>) -> bool {
        let first = self.summary.first_by_account[usize::from(account)].get();
        first.is_none_or(|first| turn.is_some_and(|turn| turn.number == first))
    }

    /// Applies rule 1. It also says whether nobody else waits, in which case the sender has yet to
    /// hear of the deadline. Deadlines must come in order, give or take a race between threads.
    pub(crate) fn join(
        &self,
        topic: &Arc<Topic>,
        partition: Option<i32>,
        deadline: Time,
        is_blocking: bool,
    ) -> Result<(Place, bool), Failure> {
        let joined = self.update(|state, summary| {
            let is_alone = state.by_deadline.len() == 0;
            let number = state.take_number().ok_or_else(Failure::closed)?;
            let entry = Entry::new(number, topic.clone(), deadline, is_blocking);
            Ok((Place { key: state.insert(entry, partition, summary), number }, is_alone))
        });
        fence(SeqCst);
        joined
    }

    /// Takes a waiter that has been polled, or whose try has just met `obstacle`, to its next step.
    /// Unless it `may_change_queue`, a keyless record stays in the queue that it is in.
    pub(crate) fn step(
        &self,
        Place { key, .. }: Place,
        obstacle: Option<Obstacle>,
        may_change_queue: bool,
        waker: &Waker,
    ) -> Step {
        // Cloning or dropping a waker may run any code, so neither is done under the lock.
        let mut waker = Some(waker.clone());
        self.update(|state, summary| {
            if let Some(error) = state.entries[key].failure.clone() {
                state.dequeue(key, summary);
                return Step::Fail(error);
            }
            // Whatever happened before it was listed for its obstacle has not woken it.
            let is_worth_a_try = obstacle.is_none_or(|obstacle| {
                state.record_obstacle(key, obstacle, may_change_queue, summary)
                    || state.entries[key].phase == Phase::WokenWhileTrying
            });
            let is_first = state.is_first(key);
            if is_first && is_worth_a_try {
                state.set_phase(key, Phase::Trying);
                return Step::Try;
            }
            state.set_phase(key, Phase::Asleep);
            std::mem::swap(&mut state.entries[key].waker, &mut waker);
            Step::Sleep(is_first.then_some(state.next_number))
        })
    }

    /// Gives up the place, and passes its turn on.
    pub(crate) fn leave(&self, place: Place) {
        drop(self.update(|state, summary| state.remove(place.key, summary)));
    }

    /// Fails the waiters in this one's line whose numbers are below `end`, itself included.
    pub(super) fn fail_line(&self, place: Place, end: u64, error: &Error) {
        self.update(|state, summary| {
            let name = state.entries[place.key].line_id();
            while let Some(key) = state.first_of(name)
                && state.entries[key].number < end
                && state.fail(key, error.clone(), summary)
            {}
        });
    }

    /// Fails the waiters whose deadline has come. `explain` is asked once for each line.
    pub(crate) fn expire(&self, now: Time, mut explain: impl FnMut(&Topic, Option<i32>) -> Error) {
        let mut errors = HashMap::new();
        self.update(|state, summary| {
            while let Some(key) = state.by_deadline.first()
                && let entry = &state.entries[key]
                && entry.deadline <= now
            {
                let error = errors.entry(entry.line_id());
                let error = error.or_insert_with(|| explain(&entry.topic, entry.line)).clone();
                state.fail(key, error, summary);
            }
        });
    }

    /// Fails every waiter, and every send that would join from now on.
    pub(crate) fn close(&self) {
        self.update(|state, _| state.is_closed = true);
        self.expire(Time::NEVER, |topic, _| topic.unsent(Failure::closed()));
    }

    /// Wakes the first in the queue of each account that `has_room`.
    /// Returns how many keyless records wait at the head of their topics' lines.
    pub(crate) fn offer_room(&self, has_room: impl Fn(u8) -> bool) -> usize {
        self.update(|state, _| {
            state.offer_room(has_room);
            state.keyless.len()
        })
    }

    /// Wakes the next `count` of those keyless records, for which another account may have room.
    pub(crate) fn wake_keyless(&self, count: usize) {
        self.update(|state, _| {
            for _ in 0..count.min(state.keyless.len()) {
                let key = state.keyless.rotate(&mut state.entries);
                key.into_iter().for_each(|key| state.wake(key));
            }
        });
    }

    /// For a partition that has moved to another account, or has halted: its first waiter leaves
    /// its queue, and tries again. With no partition, it is the first of the topic's own line.
    pub(crate) fn reconsider(&self, topic: &Topic, partition: Option<i32>) {
        if self.is_anyone_waiting() {
            self.update(|state, summary| {
                if let Some(key) = state.first_of((topic.address(), partition)) {
                    state.set_queue(key, None, summary);
                    state.wake(key);
                }
            });
        }
    }

    /// Is ready once every blocked thread that has been woken has tried its append.
    pub(super) fn poll_threads_served(&self, waker: &Waker) -> Poll<()> {
        let mut waker = Some(waker.clone());
        self.update(|state, _| {
            if state.threads_awake == 0 {
                return Poll::Ready(());
            }
            let is_new =
                |waker: &mut Waker| !state.waiting_for_threads.iter().any(|w| w.will_wake(waker));
            let new = waker.take_if(is_new);
            state.waiting_for_threads.extend(new);
            Poll::Pending
        })
    }

    /// Makes a change under the lock, and then calls the wakers that it made due. A waker may run
    /// any code, so each is called with the lock released.
    fn update<R>(&self, change: impl FnOnce(&mut State, &Summary) -> R) -> R {
        let mut state = lock(&self.state);
        let result = change(&mut state, &self.summary);
        state.wake_if_threads_served();
        while let Some(waker) = state.due_wakers.pop_front() {
            let is_last = state.due_wakers.is_empty();
            drop(state);
            wake(waker);
            if is_last {
                break;
            }
            state = lock(&self.state);
        }
        result
    }
}
