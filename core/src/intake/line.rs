//! The line in which sends wait for room, so that they are served in turn.
//!
//! There is one line for each account, so that nobody waits behind a send for a stuck broker.
//! While a line has anyone in it, only its first may open a batch on that account.

use std::collections::VecDeque;
use std::task::Waker;

use super::budget::ACCOUNTS;
use super::{Intake, wake};
use crate::lockfree::signal::Work;
use crate::lockfree::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::lockfree::sync::atomic::{AtomicU32, fence};
use crate::lockfree::sync::{Mutex, lock};

/// Room for the waiters of an ordinary program, so that waiting does not allocate.
const WAITERS_RESERVED: usize = 64;

#[derive(Debug)]
pub(crate) struct Line {
    waiters: Mutex<Waiters>,
    len: AtomicU32,
    len_by_account: Box<[AtomicU32]>,
}

#[derive(Debug)]
struct Waiters {
    /// In order of arrival, which is the order of their numbers.
    queue: VecDeque<Waiter>,
    next_number: u64,
}

#[derive(Debug)]
struct Waiter {
    number: u64,
    account: u8,
    waker: Waker,
}

impl Line {
    pub(super) fn new() -> Self {
        let waiters = Waiters { queue: VecDeque::with_capacity(WAITERS_RESERVED), next_number: 0 };
        let len_by_account = (0..ACCOUNTS).map(|_| AtomicU32::new(0)).collect();
        Self { waiters: Mutex::new(waiters), len: AtomicU32::new(0), len_by_account }
    }

    /// For whoever has just made room. The fence pairs with the one in [`Place::join`]: either the
    /// newcomer sees the room, or this sees the newcomer.
    pub(crate) fn is_anyone_waiting(&self) -> bool {
        fence(SeqCst);
        self.len.load(Relaxed) > 0
    }

    pub(super) fn len(&self) -> u32 {
        self.len.load(Relaxed)
    }

    pub(super) fn is_empty_for(&self, account: u8) -> bool {
        self.len_by_account[usize::from(account)].load(Relaxed) == 0
    }

    /// Wakes the first of each account's line.
    pub(crate) fn wake_firsts(&self) {
        let mut woken = [false; ACCOUNTS];
        self.wake_where(|account| !std::mem::replace(&mut woken[usize::from(account)], true));
    }

    pub(crate) fn wake_all(&self) {
        self.wake_where(|_| true);
    }

    /// A waker may run any code, so each is called with the lock released.
    fn wake_where(&self, mut chosen: impl FnMut(u8) -> bool) {
        let (mut from, end) = (0, lock(&self.waiters).next_number);
        loop {
            let waiters = lock(&self.waiters);
            let mut rest = waiters.queue.range(waiters.position(from)..waiters.position(end));
            let Some(waiter) = rest.find(|waiter| chosen(waiter.account)) else { return };
            from = waiter.number + 1;
            let waker = waiter.waker.clone();
            drop(waiters);
            wake(waker);
        }
    }

    fn wake_first_of(&self, account: u8) {
        let mut found = false;
        if !self.is_empty_for(account) {
            self.wake_where(|theirs| theirs == account && !std::mem::replace(&mut found, true));
        }
    }
}

impl Waiters {
    fn position(&self, number: u64) -> usize {
        self.queue.partition_point(|waiter| waiter.number < number)
    }
}

/// A send's place in line. Dropping it passes the turn on.
#[derive(Debug)]
pub struct Place<'a> {
    line: &'a Line,
    number: u64,
    account: u8,
}

impl<'a> Place<'a> {
    /// Joins the line of `account`. The caller must try its append once more before it sleeps.
    pub fn join(intake: &'a Intake, account: u8, waker: Waker) -> Self {
        let line = &intake.line;
        let mut waiters = lock(&line.waiters);
        let number = waiters.next_number;
        waiters.next_number += 1;
        waiters.queue.push_back(Waiter { number, account, waker });
        line.len_by_account[usize::from(account)].fetch_add(1, Relaxed);
        let is_first = line.len.fetch_add(1, Relaxed) == 0;
        drop(waiters);
        fence(SeqCst);
        // The sender keeps a timer for as long as anyone waits.
        if is_first {
            intake.raise(Work::Urgent);
        }
        Self { line, number, account }
    }

    /// The account in whose line this is first, to be passed to the append.
    pub fn turn(&self) -> Option<u8> {
        let waiters = lock(&self.line.waiters);
        let first = waiters.queue.iter().find(|waiter| waiter.account == self.account)?;
        (first.number == self.number).then_some(self.account)
    }

    /// A future may be polled from another task than the one that joined the line.
    pub fn set_waker(&self, waker: &Waker) {
        let mut waiters = lock(&self.line.waiters);
        let at = waiters.position(self.number);
        waiters.queue[at].waker.clone_from(waker);
    }

    /// Moves to the line of `account`, keeping its time of arrival, and says whether it moved.
    pub fn move_to(&mut self, account: u8) -> bool {
        let left = std::mem::replace(&mut self.account, account);
        if left == account {
            return false;
        }
        let mut waiters = lock(&self.line.waiters);
        let at = waiters.position(self.number);
        waiters.queue[at].account = account;
        self.line.len_by_account[usize::from(account)].fetch_add(1, Relaxed);
        self.line.len_by_account[usize::from(left)].fetch_sub(1, Relaxed);
        drop(waiters);
        self.line.wake_first_of(left);
        true
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut waiters = lock(&self.line.waiters);
        let at = waiters.position(self.number);
        let waiter = waiters.queue.remove(at);
        self.line.len_by_account[usize::from(self.account)].fetch_sub(1, Relaxed);
        self.line.len.fetch_sub(1, Relaxed);
        drop(waiters);
        drop(waiter);
        self.line.wake_first_of(self.account);
    }
}
