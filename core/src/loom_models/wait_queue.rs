//! Sends that wait keep their order and are always woken. The wait queue, the topic and the
//! partition are the real ones. A counter stands for the open batch, and a flag for free memory.

use std::sync::Arc;
use std::task::{Wake, Waker};

use loom::sync::Notify;
use loom::sync::atomic::Ordering::Relaxed;
use loom::sync::atomic::{AtomicBool, AtomicUsize};
use loom::thread::spawn;

use super::{PAGE_LEN, model};
use crate::accumulator::wait_queue::{Awaited, Obstacle, Place, Step, Turn, WaitQueue};
use crate::accumulator::{Partition, Topic};
use crate::base::time::Time;
use crate::buffer::ring::Ring;
use crate::buffer::slab::Slab;
use crate::buffer::ticket::TicketPool;
use crate::types::error::{ErrorKind, Failure, Room};

struct Shared {
    queue: WaitQueue,
    topic: Arc<Topic>,
    partition: Arc<Partition>,
    has_room: AtomicBool,
    records: AtomicUsize,
}

struct Unpark(Notify);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }
}

impl Shared {
    fn new(has_room: bool) -> Arc<Self> {
        let slab = Arc::new(Slab::new(1, PAGE_LEN, &mut TicketPool::new()).unwrap());
        let partition = Arc::new(Partition::new(Ring::new(slab, ("t", 0), 0).0));
        let topic = Arc::new(Topic::new("t", PAGE_LEN).unwrap());
        topic.publish([partition.clone()].into_iter());
        let (has_room, records) = (AtomicBool::new(has_room), AtomicUsize::new(0));
        Arc::new(Self { queue: WaitQueue::new(), topic, partition, has_room, records })
    }

    fn join(&self, partition: Option<i32>) -> Place {
        self.queue.join(&self.topic, partition, Time::ZERO, false).unwrap().0
    }

    /// The checks of `Topic::append`, in its order. It returns the record's place in the batch.
    fn append(&self, turn: Option<&Turn>) -> Result<usize, Awaited> {
        if self.topic.has_waiters()
            && (self.topic.first_waiter.is_ahead_of(turn)
                || self.partition.first_waiter.is_ahead_of(turn))
        {
            return Err(Awaited::Turn);
        }
        // A send that does not wait stands for a small record, which the open batch has room for.
        if turn.is_some() && !self.has_room.load(Relaxed) {
            return Err(Awaited::Room(Room::Pages(0)));
        }
        // Not one atomic step, so that a send which is not ordered after another can miss its record.
        let index = self.records.load(Relaxed);
        self.records.store(index + 1, Relaxed);
        Ok(index)
    }

    /// The loop of `Waiter::poll`. Loom reports a lost wake-up as a deadlock.
    fn wait(&self, place: Place) -> Option<usize> {
        let unpark = Arc::new(Unpark(Notify::new()));
        let (waker, mut obstacle) = (Waker::from(unpark.clone()), None);
        let result = loop {
            match self.queue.step(place, obstacle.take(), true, &waker) {
                Step::Fail(_) => break None,
                Step::Sleep(_) => unpark.0.wait(),
                Step::Try => {
                    match self.append(Some(&Turn { number: place.number, partition: None })) {
                        Ok(index) => break Some(index),
                        Err(awaited) => obstacle = Some(Obstacle { awaited, partition: Some(0) }),
                    }
                }
            }
        };
        self.queue.leave(place);
        result
    }

    fn make_room(&self) {
        self.has_room.store(true, Relaxed);
        if self.queue.is_anyone_waiting() {
            self.queue.offer_room(|_| true);
        }
    }
}

#[test]
fn a_waiter_is_not_passed_while_it_moves_to_its_partition_and_appends() {
    model(|| {
        let shared = Shared::new(false);
        let (place, theirs) = (shared.join(None), shared.clone());
        let waiter = spawn(move || theirs.wait(place));
        assert_eq!(shared.append(None), Err(Awaited::Turn));
        shared.make_room();
        assert_ne!(shared.append(None), Ok(0));
        assert_eq!(waiter.join().unwrap(), Some(0));
    });
}

#[test]
fn a_send_that_finds_the_waiter_gone_finds_its_record() {
    for partition in [None, Some(0)] {
        model(move || {
            let shared = Shared::new(true);
            let (place, theirs) = (shared.join(partition), shared.clone());
            let later = spawn(move || theirs.append(None));
            assert_eq!(shared.wait(place), Some(0));
            assert_ne!(later.join().unwrap(), Ok(0));
        });
    }
}

#[test]
fn room_that_is_made_while_a_send_joins_is_not_missed() {
    model(|| {
        let shared = Shared::new(false);
        let theirs = shared.clone();
        let waiter = spawn(move || theirs.wait(theirs.join(Some(0))));
        shared.make_room();
        assert_eq!(waiter.join().unwrap(), Some(0));
    });
}

#[test]
fn a_waiter_that_expires_in_the_middle_of_its_try_is_first_or_not_accepted() {
    model(|| {
        let shared = Shared::new(true);
        let (place, theirs) = (shared.join(Some(0)), shared.clone());
        let waiter = spawn(move || theirs.wait(place));
        shared.queue.expire(Time::ZERO, |_, _| Failure::new(ErrorKind::Full, "late").into());
        let (later, waiter) = (shared.append(None), waiter.join().unwrap());
        assert!(waiter.is_none() || (waiter == Some(0) && later != Ok(0)));
    });
}

#[test]
fn a_waiter_passes_its_turn_on_to_one_that_is_just_joining() {
    model(|| {
        let shared = Shared::new(true);
        let (place, theirs) = (shared.join(None), shared.clone());
        let second = spawn(move || theirs.wait(theirs.join(Some(0))));
        assert_eq!((shared.wait(place), second.join().unwrap()), (Some(0), Some(1)));
    });
}
