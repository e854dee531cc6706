//! Which waiter is in which line and queue: the state under a [`WaitQueue`](super::WaitQueue)'s lock.
//!
//! The numbered rules are at the head of the parent module.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use slab::Slab;

use super::list::{Links, List, Listed};
use super::{ACCOUNTS, Awaited, Obstacle, Room, Summary, Topic};
use crate::base::sync::atomic::Ordering::{Relaxed, Release};
use crate::base::time::Time;
use crate::types::error::Error;

/// Room for the waiters of an ordinary program, so that waiting does not allocate.
const WAITERS_RESERVED: usize = 64;
/// Memory for more than this many is given back when the last of them has left.
const WAITERS_KEPT: usize = 4096;

// The kinds of list that a waiter can be in.
const BY_DEADLINE: usize = 0;
const LINE: usize = 1;
const QUEUE: usize = 2;
const KEYLESS: usize = 3;

/// A topic's address, and one of its partitions or `None` for the topic's own line.
type LineId = (usize, Option<i32>);

#[derive(Debug)]
pub(super) struct State {
    pub(super) entries: Slab<Entry>,
    /// The waiters that have not failed, earliest deadline first.
    pub(super) by_deadline: List<BY_DEADLINE>,
    /// A line is removed when it becomes empty.
    lines: HashMap<LineId, List<LINE>>,
    account_queues: Box<[List<QUEUE>]>,
    /// The keyless records that are first in their topics' lines, and have been refused.
    pub(super) keyless: List<KEYLESS>,
    pub(super) next_number: u64,
    pub(super) is_closed: bool,
    /// How many blocked threads have been woken or are trying.
    pub(super) threads_awake: usize,
    /// These are woken when `threads_awake` falls to zero.
    pub(super) waiting_for_threads: Vec<Waker>,
    /// These are to be called once the lock is released.
    pub(super) due_wakers: VecDeque<Waker>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) number: u64,
    pub(super) topic: Arc<Topic>,
    pub(super) deadline: Time,
    /// The partition in whose line it is, or `None` for the topic's.
    pub(super) line: Option<i32>,
    queue: Option<Room>,
    is_in_line: bool,
    is_keyless: bool,
    is_blocking: bool,
    pub(super) phase: Phase,
    pub(super) waker: Option<Waker>,
    /// Why it is to wait no longer.
    pub(super) failure: Option<Error>,
    links: [Links; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Asleep,
    Woken,
    Trying,
    /// Room may have been made after its append looked, so it must try again before it sleeps.
    WokenWhileTrying,
}

impl Entry {
    pub(super) fn new(number: u64, topic: Arc<Topic>, deadline: Time, is_blocking: bool) -> Self {
        Self {
            number,
            topic,
            deadline,
            line: None,
            queue: None,
            is_in_line: true,
            is_keyless: false,
            is_blocking,
            phase: Phase::Asleep,
            waker: None,
            failure: None,
            links: Default::default(),
        }
    }

    pub(super) fn line_id(&self) -> LineId {
        (self.topic.address(), self.line)
    }
}

impl Listed for Entry {
    fn links(&mut self, kind: usize) -> &mut Links {
        &mut self.links[kind]
    }
}

impl State {
    pub(super) fn new() -> Self {
        Self {
            entries: Slab::with_capacity(WAITERS_RESERVED),
            by_deadline: List::default(),
            lines: HashMap::with_capacity(2 * WAITERS_RESERVED),
            account_queues: vec![List::default(); ACCOUNTS].into(),
            keyless: List::default(),
            next_number: 0,
            is_closed: false,
            threads_awake: 0,
            waiting_for_threads: Vec::with_capacity(WAITERS_RESERVED),
            due_wakers: VecDeque::with_capacity(2 * WAITERS_RESERVED),
        }
    }

    pub(super) fn take_number(&mut self) -> Option<u64> {
        self.next_number += 1;
        (!self.is_closed).then_some(self.next_number - 1)
    }

    /// Adds a waiter at the end of its line, and returns its key.
    pub(super) fn insert(
        &mut self,
        entry: Entry,
        partition: Option<i32>,
        summary: &Summary,
    ) -> usize {
        let line = partition.filter(|_| entry.topic.first_waiter.get().is_none());
        entry.topic.waiters.fetch_add(1, Relaxed);
        summary.len.fetch_add(1, Relaxed);
        let key = self.entries.insert(Entry { line, ..entry });
        self.by_deadline.push(&mut self.entries, key);
        self.publish_deadline(summary);
        self.enter_line(key);
        key
    }

    /// The caller drops the entry, and with it a waker, once it has released the lock.
    pub(super) fn remove(&mut self, key: usize, summary: &Summary) -> Entry {
        if self.entries[key].failure.is_none() {
            self.by_deadline.remove(&mut self.entries, key);
            self.publish_deadline(summary);
        }
        self.dequeue(key, summary);
        let entry = self.entries.remove(key);
        if self.entries.is_empty() && self.entries.capacity() > WAITERS_KEPT {
            self.entries = Slab::with_capacity(WAITERS_RESERVED);
            self.lines.shrink_to(2 * WAITERS_RESERVED);
            self.due_wakers.shrink_to(2 * WAITERS_RESERVED);
        }
        entry
    }

    /// Ends a wait, and says whether the waiter has left its line. One that is in the middle of a
    /// try stays there until it is done, for its record may yet be accepted.
    pub(super) fn fail(&mut self, key: usize, error: Error, summary: &Summary) -> bool {
        if self.entries[key].failure.replace(error).is_none() {
            self.by_deadline.remove(&mut self.entries, key);
            self.publish_deadline(summary);
        }
        let is_idle = matches!(self.entries[key].phase, Phase::Asleep | Phase::Woken);
        if is_idle {
            self.wake(key);
            self.dequeue(key, summary);
        }
        is_idle
    }

    /// Takes a waiter out of its line and its queue, so that it holds no other back.
    pub(super) fn dequeue(&mut self, key: usize, summary: &Summary) {
        if !std::mem::take(&mut self.entries[key].is_in_line) {
            return;
        }
        self.set_phase(key, Phase::Asleep);
        self.set_queue(key, None, summary);
        self.set_keyless(key, false);
        let (links, line) = (self.entries[key].links[LINE], self.entries[key].line);
        self.leave_line(key, line, links);
        self.entries[key].topic.waiters.fetch_sub(1, Release);
        summary.len.fetch_sub(1, Relaxed);
    }

    /// Lists the first of a line wherever it will hear that `obstacle` is gone, and says whether
    /// that is anywhere new.
    pub(super) fn record_obstacle(
        &mut self,
        key: usize,
        Obstacle { awaited, partition }: Obstacle,
        may_change_queue: bool,
        summary: &Summary,
    ) -> bool {
        let entry = &mut self.entries[key];
        let has_moved = entry.line.is_none() && partition.is_some();
        if has_moved {
            let links = entry.links[LINE];
            entry.line = partition;
            self.enter_line(key);
            self.leave_line(key, None, links);
        }
        let is_keyless = partition.is_none() && awaited != Awaited::Metadata;
        let queue = match (awaited, self.entries[key].queue) {
            _ if has_moved && !self.is_first(key) => None,
            (Awaited::Room(_), Some(queue)) if is_keyless && !may_change_queue => Some(queue),
            (Awaited::Room(room), _) => Some(room),
            (Awaited::Metadata | Awaited::Turn, _) => None,
        };
        let is_queued_anew = self.set_queue(key, queue, summary) && queue.is_some();
        self.set_keyless(key, is_keyless) || is_queued_anew || has_moved
    }

    pub(super) fn first_of(&self, name: LineId) -> Option<usize> {
        self.lines.get(&name)?.first()
    }

    pub(super) fn is_first(&self, key: usize) -> bool {
        self.entries[key].links[LINE].is_first()
    }

    pub(super) fn offer_room(&mut self, has_room: impl Fn(u8) -> bool) {
        for account in 0..ACCOUNTS {
            if let Some(key) = self.account_queues[account].first()
                && has_room(account as u8)
            {
                self.wake(key);
            }
        }
    }

    /// Moves a waiter to `queue`, or out of any, and returns whether that changed anything.
    pub(super) fn set_queue(&mut self, key: usize, queue: Option<Room>, summary: &Summary) -> bool {
        let former = std::mem::replace(&mut self.entries[key].queue, queue);
        if former == queue {
            return false;
        }
        let Self { entries, account_queues, .. } = self;
        let mut next = None;
        match former {
            Some(Room::Pages(account)) => {
                let list = &mut account_queues[usize::from(account)];
                if list.remove(entries, key) {
                    next = list.first();
                    let number = next.map(|next| entries[next].number);
                    summary.first_by_account[usize::from(account)].set(number);
                }
            }
            Some(Room::Holding) | None => {}
        }
        match queue {
            Some(Room::Pages(account)) => {
                let list = &mut account_queues[usize::from(account)];
                list.push(entries, key);
                if list.len() == 1 {
                    summary.first_by_account[usize::from(account)].set(Some(entries[key].number));
                }
            }
            Some(Room::Holding) | None => {}
        }
        next.into_iter().for_each(|next| self.wake(next));
        true
    }

    pub(super) fn wake(&mut self, key: usize) {
        let phase = match self.entries[key].phase {
            Phase::Asleep | Phase::Woken => Phase::Woken,
            Phase::Trying | Phase::WokenWhileTrying => Phase::WokenWhileTrying,
        };
        self.set_phase(key, phase);
        self.due_wakers.extend(self.entries[key].waker.take_if(|_| phase == Phase::Woken));
    }

    pub(super) fn set_phase(&mut self, key: usize, phase: Phase) {
        let entry = &mut self.entries[key];
        let former = std::mem::replace(&mut entry.phase, phase);
        if entry.is_blocking {
            self.threads_awake += usize::from(phase != Phase::Asleep);
            self.threads_awake -= usize::from(former != Phase::Asleep);
        }
    }

    pub(super) fn wake_if_threads_served(&mut self) {
        if self.threads_awake == 0 {
            self.due_wakers.extend(self.waiting_for_threads.drain(..));
        }
    }

    /// Returns whether this added the waiter to the list of keyless records.
    fn set_keyless(&mut self, key: usize, is_keyless: bool) -> bool {
        let was_keyless = std::mem::replace(&mut self.entries[key].is_keyless, is_keyless);
        match (was_keyless, is_keyless) {
            (false, true) => self.keyless.push(&mut self.entries, key),
            (true, false) => _ = self.keyless.remove(&mut self.entries, key),
            _ => {}
        }
        is_keyless && !was_keyless
    }

    fn enter_line(&mut self, key: usize) {
        let list = self.lines.entry(self.entries[key].line_id()).or_default();
        list.push(&mut self.entries, key);
        if list.len() == 1 {
            let entry = &self.entries[key];
            entry.topic.publish_first_waiter(entry.line, Some(entry.number));
        }
    }

    /// `links` are those that the waiter had in `line`. It may be in another line by now (rule 4).
    fn leave_line(&mut self, key: usize, line: Option<i32>, links: Links) {
        let topic = self.entries[key].topic.address();
        let Some(list) = self.lines.get_mut(&(topic, line)) else { return };
        list.unlink(&mut self.entries, links);
        if !links.is_first() {
            return;
        }
        let next = list.first();
        let number = next.map(|next| self.entries[next].number);
        self.entries[key].topic.publish_first_waiter(line, number);
        if next.is_none() {
            self.lines.remove(&(topic, line));
        }
        // A keyless record in the topic's line may have been waiting for this one to empty.
        next.or_else(|| self.first_of((topic, None))).into_iter().for_each(|next| self.wake(next));
    }

    fn publish_deadline(&self, summary: &Summary) {
        let first = self.by_deadline.first().map_or(Time::NEVER, |key| self.entries[key].deadline);
        summary.first_deadline.store(first.nanos(), Relaxed);
    }
}
