//! Remembers which callers have been told of which failed records.
//!
//! `flush`, `mark` and `close` report a failure once to each caller. A send does not record who
//! made it, so any caller may be the one whose record failed, and each of them has to be told. A
//! caller is a thread if it blocks, and a task if it awaits. A task is known by its waker, which
//! stays the same when the task moves between threads.
//!
//! A caller that is not known has been told nothing. So forgetting a caller, or failing to
//! recognise it, can only repeat an error, and never hides one.

use std::cell::Cell;
use std::collections::HashMap;
use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Waker;

use kuring_core::accumulator::{Flushed, Seen};
use kuring_core::types::error::Error;

use crate::sys::mutex::lock;

/// A handle remembers at least this many callers, and at most twice as many. Nothing says when a
/// task has ended, and one that is remembered keeps its memory.
const CALLERS_REMEMBERED: usize = 8192;

/// Identifies a thread. Unlike a `ThreadId`, it can be read while the thread's locals are being
/// destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ThreadNumber(u64);

impl ThreadNumber {
    fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        thread_local!(static NUMBER: Cell<u64> = const { Cell::new(0) });
        if NUMBER.get() == 0 {
            NUMBER.set(NEXT.fetch_add(1, Relaxed));
        }
        Self(NUMBER.get())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Caller {
    Thread(ThreadNumber),
    Task {
        /// The address of its waker's data.
        waker: usize,
        /// The thread that made the mark, if the task first polled it on another. One task may
        /// await the marks of many threads, and each of those has to be told.
        for_thread: Option<ThreadNumber>,
    },
}

/// The last report of failures to one caller.
#[derive(Debug)]
struct Report {
    caller: Caller,
    /// Its place among the handle's reports, from 1.
    number: u64,
    seen: Seen,
    /// Holding the task's waker keeps any later task from getting the same address.
    _waker: Option<Waker>,
}

#[derive(Debug, Default)]
struct Reports {
    /// The reports to callers that have been active since `older` was set aside. When this map is
    /// full it replaces `older`, which forgets the callers that were only there.
    recent: HashMap<Caller, Arc<Report>>,
    older: HashMap<Caller, Arc<Report>>,
    last: Option<Arc<Report>>,
}

impl Reports {
    fn to(&self, caller: Caller) -> Option<Arc<Report>> {
        self.recent.get(&caller).or_else(|| self.older.get(&caller)).cloned()
    }

    /// Returns what it has forgotten. Dropping a waker runs an executor's code, so the caller does
    /// that outside the lock.
    fn remember(&mut self, report: Arc<Report>) -> impl Sized + use<> {
        let replaced = self.recent.insert(report.caller, report);
        let is_full = self.recent.len() >= CALLERS_REMEMBERED;
        (replaced, is_full.then(|| mem::replace(&mut self.older, mem::take(&mut self.recent))))
    }

    fn count(&self) -> u64 {
        self.last.as_ref().map_or(0, |last| last.number)
    }
}

/// What the callers of one `Producer` handle have been told.
#[derive(Clone, Debug, Default)]
pub(super) struct ReportedFailures {
    handle: Arc<Mutex<Reports>>,
    /// What any caller of any handle has been told.
    pub(super) to_anyone: Arc<Mutex<Seen>>,
}

impl ReportedFailures {
    /// The state for a clone of the handle. The original's owner is either this thread or the
    /// caller that was told last, so those two are not told again. Copying every caller would make
    /// cloning expensive.
    pub(super) fn for_clone(&self) -> Self {
        let FlushCall { to_thread, last, .. } = self.begin_call();
        let known = to_thread.iter().chain(&last).map(|report| (report.caller, report.clone()));
        let reports = Reports { recent: known.collect(), older: HashMap::new(), last };
        Self { handle: Arc::new(Mutex::new(reports)), to_anyone: self.to_anyone.clone() }
    }

    /// Call this before the sender is asked, so that a failure is reported by all of a caller's
    /// flushes and marks that overlap in time.
    pub(super) fn begin_call(&self) -> FlushCall {
        let (thread, reports) = (ThreadNumber::current(), lock(&self.handle));
        FlushCall {
            reported: self.clone(),
            thread,
            has_changed_threads: None,
            to_thread: reports.to(Caller::Thread(thread)),
            last: reports.last.clone(),
        }
    }
}

/// One flush, mark or close, and how the reports stood when it began.
#[derive(Debug)]
pub(super) struct FlushCall {
    reported: ReportedFailures,
    /// The thread that began it.
    thread: ThreadNumber,
    /// Whether it was first polled on another thread.
    has_changed_threads: Option<bool>,
    to_thread: Option<Arc<Report>>,
    last: Option<Arc<Report>>,
}

impl FlushCall {
    /// To be called whenever a task polls a mark.
    pub(super) fn record_poll(&mut self) {
        self.has_changed_threads.get_or_insert_with(|| ThreadNumber::current() != self.thread);
    }

    /// The result for the thread that began the call, whichever thread reads it.
    pub(super) fn result_for_thread(&self, flushed: Flushed) -> Result<(), Error> {
        self.answer(Caller::Thread(self.thread), None, flushed)
    }

    /// The result for the task that has this waker.
    pub(super) fn result_for_task(&self, waker: &Waker, flushed: Flushed) -> Result<(), Error> {
        // It is the clone that is held, so only the clone's address is sure to stay unique.
        let waker = waker.clone();
        // Everyone who polls with `Waker::noop` has the same one.
        if waker.data().is_null() {
            return self.result_for_thread(flushed);
        }
        let for_thread = (self.has_changed_threads == Some(true)).then_some(self.thread);
        self.answer(Caller::Task { waker: waker.data().addr(), for_thread }, Some(waker), flushed)
    }

    fn answer(&self, caller: Caller, waker: Option<Waker>, flushed: Flushed) -> Result<(), Error> {
        let mut reports = lock(&self.reported.handle);
        let current = reports.to(caller);
        let flushed = match reports.last.as_ref().filter(|last| last.caller != caller) {
            Some(to_another) => flushed.after_reporting(to_another.seen),
            None => flushed,
        };
        let (result, seen) = self.seen_at_start(caller, current.as_ref()).report(flushed);
        let seen_before = current.as_ref().map_or_else(Seen::default, |report| report.seen);
        let (seen, mut earlier_last) = (seen.max(seen_before), None);
        let report = if seen == seen_before {
            current.clone()
        } else {
            let number = reports.count() + 1;
            let report = Arc::new(Report { caller, number, seen, _waker: waker });
            earlier_last = reports.last.replace(report.clone());
            Some(report)
        };
        let forgotten = report.map(|report| reports.remember(report));
        drop(reports);
        drop((forgotten, earlier_last));

        let mut to_anyone = lock(&self.reported.to_anyone);
        *to_anyone = to_anyone.max(seen);
        result
    }

    /// What `caller` had been told when the call began, or nothing if that is no longer known.
    fn seen_at_start(&self, caller: Caller, current: Option<&Arc<Report>>) -> Seen {
        let count_at_start = self.last.as_ref().map_or(0, |last| last.number);
        let mut reports = self.to_thread.iter().chain(&self.last).chain(current);
        let report = reports.find(|each| each.caller == caller && each.number <= count_at_start);
        report.map_or_else(Seen::default, |report| report.seen)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report_to(number: u64) -> Arc<Report> {
        let caller = Caller::Thread(ThreadNumber(number));
        Arc::new(Report { caller, number, seen: Seen::default(), _waker: None })
    }

    #[test]
    fn callers_that_have_gone_quiet_are_forgotten_and_an_active_one_is_not() {
        let (mut reports, active) = (Reports::default(), report_to(0));
        reports.remember(active.clone());
        for number in 1..10 * CALLERS_REMEMBERED as u64 {
            reports.remember(report_to(number));
            if number % 1000 == 0 {
                reports.remember(reports.to(active.caller).unwrap());
            }
        }
        assert!(reports.recent.len() + reports.older.len() <= 2 * CALLERS_REMEMBERED);
        assert!(reports.to(report_to(1).caller).is_none());
    }
}
