//! A scope: the records of one piece of work, and what became of them.
//!
//! A scope keeps the receipt of each of its records until that has its outcome, and from then on only
//! counts it. The send path and the sender know nothing of scopes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use super::failures::Tally;
use super::{Pending, Receipt};
use crate::base::sync::{Mutex, lock};
use crate::base::waker::wake;
use crate::types::error::{Cause, Error};
use crate::types::unheard::Untold;

/// A scope with fewer receipts than this does not look for those that it can drop.
const SWEEP_MIN: usize = 32;

/// The state that all handles of one scope share.
#[derive(Debug, Default)]
pub struct Scope {
    records: Mutex<Records>,
    waiting: Arc<Waiting>,
}

#[derive(Debug, Default)]
struct Records {
    /// The receipts that have not been read, each with its place among the scope's records.
    unread: VecDeque<(u64, Receipt)>,
    count: u64,
    /// How many receipts the last sweep left.
    after_sweep: usize,
    /// How many waits have begun.
    waits: u64,
    failures: Failures,
}

#[derive(Debug, Default)]
struct Failures {
    tally: Tally,
    first: Option<Error>,
    untold: Untold,
}

/// The waker of each wait, with the wait's number. A receipt wakes only its last poller, so it is
/// polled with this, which wakes them all.
#[derive(Debug, Default)]
struct Waiting(Mutex<Vec<(u64, Waker)>>);

/// A wait for the outcomes of the records that a scope had at one moment.
#[derive(Debug)]
pub struct ScopeWait {
    scope: Arc<Scope>,
    number: u64,
    /// The place of the first record that came later.
    end: u64,
    has_waker: bool,
}

impl Scope {
    /// Adds a record. It sweeps whenever the receipts have doubled, so that takes constant time for
    /// each record, and a record that is stuck keeps no other's receipt.
    pub fn add(&self, receipt: Receipt) {
        let records = &mut *lock(&self.records);
        if records.unread.len() >= SWEEP_MIN.max(2 * records.after_sweep) {
            records.sweep();
        }
        records.unread.push_back((records.count, receipt));
        records.count += 1;
    }

    /// Begins to wait for the records so far.
    pub fn wait(self: &Arc<Self>) -> ScopeWait {
        let mut records = lock(&self.records);
        records.waits += 1;
        let (number, end) = (records.waits, records.count);
        ScopeWait { scope: self.clone(), number, end, has_waker: false }
    }

    /// How many receipts it holds.
    pub fn held(&self) -> usize {
        lock(&self.records).unread.len()
    }

    /// The error of the first record that was found to have failed.
    pub fn first_failure(&self) -> Option<Error> {
        let mut records = lock(&self.records);
        if records.failures.first.is_none() {
            records.sweep();
        }
        records.failures.first.clone()
    }
}

impl Records {
    /// Reads and drops every receipt that has its outcome.
    fn sweep(&mut self) {
        self.unread.retain(|(_, receipt)| !self.failures.read(receipt));
        self.after_sweep = self.unread.len();
        self.unread.shrink_to(SWEEP_MIN.max(2 * self.after_sweep));
    }

    /// The oldest record before `end` that has no outcome.
    fn first_pending(&mut self, end: u64) -> Option<&mut Receipt> {
        loop {
            let (_, receipt) = self.unread.front().filter(|(place, _)| *place < end)?;
            if !self.failures.read(receipt) {
                return self.unread.front_mut().map(|(_, receipt)| receipt);
            }
            self.unread.pop_front();
        }
    }
}

impl Failures {
    /// Counts the record if it has failed, and says whether it has its outcome.
    fn read(&mut self, receipt: &Receipt) -> bool {
        let Some(result) = receipt.result() else { return false };
        if let Err(error) = result {
            self.tally.add(1, &error);
            self.first.get_or_insert(error);
            receipt.with_unheard(|bits, index| self.untold.add(bits, index));
        }
        true
    }
}

impl ScopeWait {
    /// Whether each of its records has its outcome.
    pub fn is_over(&self) -> bool {
        lock(&self.scope.records).first_pending(self.end).is_none()
    }

    /// The result, once each of its records has its outcome. Until then `waker` is woken as they come.
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<(), Error>> {
        if !self.is_over() {
            // This comes first, so that an outcome which follows the poll below finds the waker.
            self.set_waker(Some(waker.clone()));
            let wake_all = Waker::from(self.scope.waiting.clone());
            let mut records = lock(&self.scope.records);
            while let Some(receipt) = records.first_pending(self.end) {
                if receipt.poll(&wake_all).is_pending() {
                    return Poll::Pending;
                }
            }
        }
        let Failures { tally, untold, .. } = &mut lock(&self.scope.records).failures;
        let result = tally.result(untold.unheard(), None);
        untold.hear();
        Poll::Ready(result)
    }

    /// The result of a wait whose deadline has passed.
    pub fn give_up(&mut self) -> Result<(), Error> {
        let mut records = lock(&self.scope.records);
        records.sweep();
        let pending = records.unread.partition_point(|(place, _)| *place < self.end) as u64;
        let Failures { tally, untold, .. } = &mut records.failures;
        let cause =
            Cause::new("sending goes on, and the producer's status says what is in the way");
        let pending = (pending > 0).then_some(Pending { records: pending, cause });
        let is_settled = pending.is_none();
        let result = tally.result(untold.unheard(), pending);
        if is_settled {
            untold.hear();
        }
        result
    }

    fn set_waker(&mut self, waker: Option<Waker>) {
        self.has_waker = waker.is_some();
        let mut wakers = lock(&self.scope.waiting.0);
        let at = wakers.iter().position(|(number, _)| *number == self.number);
        let earlier = at.map(|at| wakers.swap_remove(at));
        wakers.extend(waker.map(|waker| (self.number, waker)));
        // Dropping a waker runs an executor's code, which must happen outside the lock.
        drop(wakers);
        drop(earlier);
    }
}

impl Drop for ScopeWait {
    fn drop(&mut self) {
        if self.has_waker {
            self.set_waker(None);
        }
    }
}

impl Wake for Waiting {
    fn wake(self: Arc<Self>) {
        let wakers = std::mem::take(&mut *lock(&self.0));
        wakers.into_iter().for_each(|(_, waker)| wake(waker));
    }
}
