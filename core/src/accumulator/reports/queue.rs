//! The queues of outcomes that the user's own threads poll.
//!
//! A queue carries a *report* for each batch that has tokens for it, and reads the tokens from the
//! slab. Queues that share a batch each get their own report, so none waits for another. A batch
//! keeps its pages until all its reports have been polled. So a user who stops polling fills the slab
//! and gets back-pressure, and the sender never waits. Emptied reports go back to the sender, so
//! polling frees no memory.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::Cursor;
use crate::accumulator::Accumulator;
use crate::base::sync::atomic::AtomicBool;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::sync::{Mutex, lock};
use crate::buffer::alarm::{Alarm, Sleeper};
use crate::buffer::complete_batch::CompleteBatch;
use crate::buffer::selection::Selection;
use crate::buffer::signal::Work;
use crate::buffer::stack::{Chain, Link, Stack, impl_linked};
use crate::journal::Handover;
use crate::types::error::{Error, ErrorKind, Failure};
use crate::types::outcome::{Outcome, QueueId, Resolution};

/// All of one producer's queues.
#[derive(Debug)]
pub(crate) struct Reports {
    /// By number. The first is used only with [`Sink::Queue`](super::Sink::Queue).
    queues: Mutex<Vec<Arc<Queue>>>,
    /// It is set before any record can name a queue, and that record's commit hands it over.
    has_several_queues: AtomicBool,
    emptied: Stack<Report>,
    /// Emptied reports that still have their handover. Completing one takes the journal's lock.
    polled_failures: Stack<Report>,
}

impl Reports {
    pub(in crate::accumulator) fn new() -> Self {
        Self {
            queues: Mutex::new(vec![Queue::new()]),
            has_several_queues: AtomicBool::new(false),
            emptied: Stack::new(),
            polled_failures: Stack::new(),
        }
    }

    /// Lets the buffer file forget the failures that have been polled.
    pub(crate) fn settle_polled_failures(&self) {
        self.polled_failures.take_all().for_each(drop);
    }

    /// For when the sender is gone. From now on a poller settles its failures itself.
    pub(in crate::accumulator) fn close(&self) {
        self.polled_failures.close();
    }

    pub(super) fn has_several_queues(&self) -> bool {
        self.has_several_queues.load(Relaxed)
    }

    pub(super) fn add_new_queues_to(&self, known: &mut Vec<Arc<Queue>>) {
        known.extend_from_slice(&lock(&self.queues)[known.len()..]);
    }

    /// An empty report. `spares` keeps the others that have come back.
    pub(super) fn blank(&self, spares: &mut Vec<Arc<Report>>) -> Arc<Report> {
        // The poller must not free, so a report comes back with all the errors that it carried.
        for mut report in self.emptied.take_all() {
            if let Some(report) = Arc::get_mut(&mut report) {
                report.resolution.iter_mut().for_each(|resolution| resolution.clear());
                report.selection = None;
            }
            spares.push(report);
        }
        spares.pop().unwrap_or_else(|| {
            Arc::new(Report {
                link: Link::new(),
                batch: None,
                selection: None,
                only: None,
                resolution: None,
                handover: None,
            })
        })
    }
}

/// The sender's end of one queue.
pub(super) struct Queue {
    full: Stack<Report>,
    alarm: Alarm,
    /// Makes the poller's descriptor readable.
    wake: OnceLock<Box<dyn Fn() + Send + Sync>>,
    is_dropped: AtomicBool,
}

impl Queue {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            full: Stack::new(),
            alarm: Alarm::default(),
            wake: OnceLock::new(),
            is_dropped: AtomicBool::new(false),
        })
    }

    /// This only saves the making of a report. One that is pushed all the same is dropped.
    pub(super) fn is_dropped(&self) -> bool {
        self.is_dropped.load(Relaxed)
    }

    pub(super) fn push(&self, report: Arc<Report>) {
        self.full.push(report);
        if self.alarm.trigger() {
            self.wake.get().into_iter().for_each(|wake| wake());
        }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("alarm", &self.alarm).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(super) struct Report {
    link: Link<Self>,
    /// It is `None` once all its tokens have been polled.
    batch: Option<CompleteBatch>,
    selection: Option<Arc<Selection>>,
    /// Its queue, if the batch has tokens for others too.
    only: Option<QueueId>,
    resolution: Option<Box<Resolution>>,
    /// With a buffer file, the records among them that have failed.
    handover: Option<Box<Handover>>,
}

impl_linked!(Report, link);

impl Report {
    pub(super) fn filled(
        mut blank: Arc<Self>,
        (batch, cursor): (CompleteBatch, Cursor),
        resolution: &Resolution,
        handover: Option<Box<Handover>>,
    ) -> Arc<Self> {
        // A report has one owner at a time, so this always succeeds.
        if let Some(report) = Arc::get_mut(&mut blank) {
            (report.batch, report.handover) = (Some(batch), handover);
            (report.selection, report.only) = (cursor.selection, cursor.only);
            resolution.copy_to(&mut report.resolution, None);
        }
        blank
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        if let Some(handover) = self.handover.take_if(|_| self.batch.is_none()) {
            handover.complete();
        }
    }
}

/// The user's end of a queue. Each queue must have only one.
pub struct Poller {
    accumulator: Arc<Accumulator>,
    queue: Arc<Queue>,
    sleeper: Sleeper,
    waiting: Chain<Report>,
    current: Option<Arc<Report>>,
    cursor: Cursor,
}

impl Poller {
    /// The poller of a producer whose sink is [`Sink::Queue`](super::Sink::Queue).
    pub fn new(accumulator: Arc<Accumulator>) -> Self {
        let queue = lock(&accumulator.reports.queues)[0].clone();
        Self::of(accumulator, queue)
    }

    /// Gives the producer one more queue, whatever its sink.
    pub fn of_new_queue(accumulator: Arc<Accumulator>) -> Result<(QueueId, Self), Error> {
        // In a forked child, the lock may be held by a thread that is not there.
        accumulator.check_process()?;
        let (queue, mut queues) = (Queue::new(), lock(&accumulator.reports.queues));
        let id = QueueId::new(queues.len()).ok_or_else(|| {
            let what = format!(
                "the producer has made {} outcome queues, which is its limit; make one for each \
                 shard and keep it",
                QueueId::MAX
            );
            Failure::new(ErrorKind::Config, what)
        })?;
        queues.push(queue.clone());
        drop(queues);
        accumulator.reports.has_several_queues.store(true, Relaxed);
        Ok((id, Self::of(accumulator, queue)))
    }

    /// Gives what the sender calls, once, when an outcome comes after [`arm`](Self::arm).
    pub fn wake_with(&self, wake: Box<dyn Fn() + Send + Sync>) {
        self.queue.wake.get_or_init(|| wake);
    }

    /// Asks to be woken for the next outcome, and returns `false` if there is one already.
    ///
    /// `clear` undoes the earlier wake-ups, and says how many it found. It is called only if one is due.
    pub fn arm(&mut self, clear: impl FnOnce() -> u64) -> bool {
        let Self { accumulator, queue, sleeper, waiting, current, .. } = self;
        // A forked child shares the descriptor, and must leave its parent's wake-ups there.
        if accumulator.is_inherited() {
            return true;
        }
        sleeper.arm(&queue.alarm, clear, || {
            if current.is_none() {
                *current = next_report(waiting, queue);
            }
            current.is_none()
        })
    }

    /// Visits up to `limit` outcomes, and returns how many it did.
    pub fn poll(&mut self, limit: usize, mut visitor: impl FnMut(u64, &Outcome<'_>)) -> usize {
        // The outcomes are the parent's to hear, and a forked child has no batches to read.
        if self.accumulator.is_inherited() {
            return 0;
        }
        if self.current.is_none() {
            self.current = next_report(&mut self.waiting, &self.queue);
        }
        let mut visited = 0;
        let mut has_refilled = false;
        while let Some(report) = &self.current {
            if let (Some(batch), Some(resolution)) = (&report.batch, &report.resolution) {
                self.cursor.selection.clone_from(&report.selection);
                self.cursor.only = report.only;
                visited += self.cursor.visit(batch, resolution, limit - visited, &mut visitor);
                // With visits to spare, it has come to the end already.
                if visited == limit && self.cursor.has_tokens_left(batch) {
                    break;
                }
            }
            self.retire_current();
            self.current = self.waiting.next();
            // One refill finds all that was queued before this call. With more, it might never return.
            if self.current.is_none() && !std::mem::replace(&mut has_refilled, true) {
                self.current = next_report(&mut self.waiting, &self.queue);
            }
        }
        visited
    }

    fn of(accumulator: Arc<Accumulator>, queue: Arc<Queue>) -> Self {
        Self {
            accumulator,
            queue,
            sleeper: Sleeper::default(),
            waiting: Chain::default(),
            current: None,
            cursor: Cursor::default(),
        }
    }

    fn retire_current(&mut self) {
        let Some(mut report) = self.current.take() else { return };
        if let Some(report) = Arc::get_mut(&mut report) {
            report.batch = None;
        }
        self.cursor = Cursor::default();
        if report.handover.is_some() {
            self.accumulator.reports.polled_failures.push(report);
            self.accumulator.raise(Work::Urgent);
        } else {
            self.accumulator.reports.emptied.push(report);
            self.accumulator.announce_room();
        }
    }
}

#[inline]
fn next_report(waiting: &mut Chain<Report>, queue: &Queue) -> Option<Arc<Report>> {
    waiting.next().or_else(|| {
        *waiting = queue.full.take_all();
        waiting.next()
    })
}

/// With nobody to poll, outcomes are dropped as they come, so that the slab does not fill.
impl Drop for Poller {
    fn drop(&mut self) {
        self.queue.is_dropped.store(true, Relaxed);
        self.queue.full.close();
        (self.current, self.waiting) = (None, Chain::default());
        self.accumulator.announce_room();
    }
}

impl fmt::Debug for Poller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poller").finish_non_exhaustive()
    }
}
