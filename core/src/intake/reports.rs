//! How the outcomes of records with tokens reach the user: a listener, or a queue that is polled.
//!
//! The queue carries whole batches, and reads the tokens from the slab. A batch keeps its pages
//! until it has been polled, so a user who stops polling fills the slab and gets back-pressure,
//! and the sender never waits. Emptied reports go back to the sender, so polling frees no memory.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Intake;
use crate::lockfree::sealed::Sealed;
use crate::lockfree::signal::Work;
use crate::lockfree::stack::{Chain, Link, Linked, Stack};
use crate::outcome::{Outcome, Resolution};

/// Hears the token and the outcome of each record that has a token.
pub type Listener = Box<dyn FnMut(u64, &Outcome<'_>) + Send>;

/// Where the outcomes of records with tokens go.
#[derive(Default)]
pub enum Sink {
    /// Nowhere: a record with a token is refused.
    #[default]
    None,
    /// To a function on the sender thread.
    Listener(Listener),
    /// To a [`Poller`].
    Queue,
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "None",
            Self::Listener(_) => "Listener",
            Self::Queue => "Queue",
        })
    }
}

#[derive(Debug)]
pub(crate) struct Reports {
    full: Stack<Report>,
    emptied: Stack<Report>,
}

impl Reports {
    pub(super) fn new() -> Self {
        Self { full: Stack::new(), emptied: Stack::new() }
    }
}

#[derive(Debug)]
struct Report {
    link: Link<Self>,
    batch: Option<Sealed>,
    resolution: Option<Box<Resolution>>,
}

impl Linked for Report {
    fn link(&self) -> &Link<Self> {
        &self.link
    }
}

/// The sender's end.
pub(crate) struct Reporter {
    sink: Sink,
    emptied: Chain<Report>,
    has_panicked: bool,
}

impl Reporter {
    pub(crate) fn new(sink: Sink) -> Self {
        Self { sink, emptied: Chain::default(), has_panicked: false }
    }

    pub(crate) fn report(&mut self, intake: &Intake, batch: Sealed, resolution: &Resolution) {
        if !batch.is_noted() {
            return;
        }
        match &mut self.sink {
            Sink::None => {}
            Sink::Listener(listener) => {
                let mut next = 0;
                let mut tell_the_rest =
                    || visit(&batch, resolution, &mut next, usize::MAX, &mut *listener);
                while catch_unwind(AssertUnwindSafe(&mut tell_the_rest)).is_err() {
                    if !std::mem::replace(&mut self.has_panicked, true) {
                        tracing::error!("the listener panicked; it is still told every outcome");
                    }
                }
            }
            Sink::Queue => {
                let mut report = self.blank_report(intake);
                // A report has one owner at a time, so this always succeeds.
                if let Some(report) = Arc::get_mut(&mut report) {
                    report.batch = Some(batch);
                    resolution.copy_to(&mut report.resolution);
                }
                intake.reports.full.push(report);
            }
        }
    }

    fn blank_report(&mut self, intake: &Intake) -> Arc<Report> {
        let reused = self.emptied.next().or_else(|| {
            self.emptied = intake.reports.emptied.take_all();
            self.emptied.next()
        });
        reused.unwrap_or_else(|| {
            Arc::new(Report { link: Link::new(), batch: None, resolution: None })
        })
    }
}

/// The user's end of the queue. There must be only one.
pub struct Poller {
    intake: Arc<Intake>,
    waiting: Chain<Report>,
    current: Option<Arc<Report>>,
    /// The first record of `current` that has not been visited.
    next: u32,
}

impl Poller {
    /// The poller of a producer whose sink is [`Sink::Queue`].
    pub fn new(intake: Arc<Intake>) -> Self {
        Self { intake, waiting: Chain::default(), current: None, next: 0 }
    }

    /// Visits up to `limit` outcomes, and returns how many it did.
    pub fn poll(&mut self, limit: usize, mut visitor: impl FnMut(u64, &Outcome<'_>)) -> usize {
        if self.current.is_none() {
            self.current = self.waiting.next().or_else(|| {
                self.waiting = self.intake.reports.full.take_all();
                self.waiting.next()
            });
        }
        let mut visited = 0;
        let mut has_refilled = false;
        while let Some(report) = &self.current {
            if let (Some(batch), Some(resolution)) = (&report.batch, &report.resolution) {
                visited += visit(batch, resolution, &mut self.next, limit - visited, &mut visitor);
                if batch.tokens(self.next).next().is_some() {
                    break;
                }
            }
            self.retire_current();
            self.current = self.waiting.next();
            // One more look finds all that was queued before this call, and no more can keep it here.
            if self.current.is_none() && !std::mem::replace(&mut has_refilled, true) {
                self.waiting = self.intake.reports.full.take_all();
                self.current = self.waiting.next();
            }
        }
        visited
    }

    fn retire_current(&mut self) {
        let Some(mut report) = self.current.take() else { return };
        if let Some(report) = Arc::get_mut(&mut report) {
            report.batch = None;
        }
        self.next = 0;
        self.intake.reports.emptied.push(report);
        if self.intake.line.is_anyone_waiting() {
            self.intake.raise(Work::Urgent);
        }
    }
}

/// With nobody to poll, outcomes are dropped as they come, so that the slab does not fill.
impl Drop for Poller {
    fn drop(&mut self) {
        self.intake.reports.full.close();
    }
}

impl fmt::Debug for Poller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poller").finish_non_exhaustive()
    }
}

/// Visits up to `limit` records with tokens, from record `next` on. `next` moves past a record
/// before its visit, so a visitor that panics is never told the same outcome twice.
#[inline]
fn visit(
    batch: &Sealed,
    resolution: &Resolution,
    next: &mut u32,
    limit: usize,
    mut visitor: impl FnMut(u64, &Outcome<'_>),
) -> usize {
    let mut outcome = resolution.blank_outcome();
    let mut visited = 0;
    for (index, token, timestamp) in batch.tokens(*next).take(limit) {
        *next = index + 1;
        resolution.fill(&mut outcome, index, timestamp);
        visitor(token, &outcome);
        visited += 1;
    }
    visited
}
