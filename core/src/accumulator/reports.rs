//! How outcomes reach the user's code: callbacks, and for tokens a listener or a polled queue.
//!
//! The queue carries whole batches, and reads the tokens from the slab. A batch keeps its pages
//! until it has been polled, so a user who stops polling fills the slab and gets back-pressure,
//! and the sender never waits. Emptied reports go back to the sender, so polling frees no memory.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Accumulator, SlowWork, interception};
use crate::buffer::complete_batch::{Callbacks, CompleteBatch};
use crate::buffer::selection::Selection;
use crate::buffer::stack::{Chain, Link, Stack, impl_linked};
use crate::journal::Handover;
use crate::protocol::record;
use crate::types::failed_record::FailedRecord;
use crate::types::outcome::{Outcome, RecordInfo, Resolution};

/// The user's function, compiled into the loop over a batch's tokens. So the indirect call is made
/// once for each batch. So is the lock, which lets the senders of several producers share it.
#[derive(Clone)]
pub struct Listener(Arc<Mutex<BatchListener>>);

type BatchListener = dyn FnMut(&mut Cursor, &CompleteBatch, &Resolution) + Send;

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").finish_non_exhaustive()
    }
}

/// Where the outcomes of records with tokens go.
#[derive(Clone, Debug, Default)]
pub enum Sink {
    /// Nowhere: a record with a token is refused.
    #[default]
    None,
    /// To a function on the sender thread.
    Listener(Listener),
    /// To a [`Poller`].
    Queue,
}

impl Sink {
    /// To a function that hears the token and the outcome of each record that has a token.
    pub fn listener(mut listener: impl FnMut(u64, &Outcome<'_>) + Send + 'static) -> Self {
        let hear = move |cursor: &mut Cursor, batch: &CompleteBatch, resolution: &Resolution| {
            cursor.visit(batch, resolution, usize::MAX, &mut listener);
        };
        Self::Listener(Listener(Arc::new(Mutex::new(hear))))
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
    batch: Option<CompleteBatch>,
    selection: Option<Arc<Selection>>,
    resolution: Option<Box<Resolution>>,
    /// With a buffer file, the records among them that have failed.
    handover: Option<Box<Handover>>,
}

impl_linked!(Report, link);

/// Runs callbacks and passes tokens to the sink. The sender owns it.
pub(crate) struct Reporter {
    sink: Sink,
    spares: Vec<Arc<Report>>,
    reports_made: usize,
    has_panicked: bool,
}

impl Reporter {
    pub(crate) fn new(sink: Sink) -> Self {
        Self { sink, spares: Vec::new(), reports_made: 0, has_panicked: false }
    }

    pub(crate) fn sink(&self) -> &Sink {
        &self.sink
    }

    /// `handover` is completed when the batch's tokens have been polled.
    pub(crate) fn report(
        &mut self,
        accumulator: &Accumulator,
        (batch, selection): (CompleteBatch, Option<Arc<Selection>>),
        callbacks: Callbacks,
        resolution: &Resolution,
        handover: Option<Box<Handover>>,
    ) {
        self.tell_observer(accumulator, (&batch, selection.as_deref()), resolution);
        if !callbacks.is_empty() {
            let (mut outcome, mut cursor) = (resolution.blank_outcome(), Cursor::over(&selection));
            for (index, info, callback) in callbacks {
                cursor.fill(&mut outcome, &batch, resolution, index, info);
                if callback.is_the_applications && outcome.result().is_err() {
                    resolution.verdicts.unheard.hear(index);
                }
                catch_panic(accumulator, &mut self.has_panicked, || (callback.call)(&outcome));
            }
        }
        // A user who has heard all their tokens has no reason to poll for these pages.
        let mut cursor = Cursor::over(&selection);
        if !cursor.has_tokens_left(&batch) {
            return;
        }
        match &mut self.sink {
            Sink::None => {}
            Sink::Listener(Listener(hear)) => {
                while !catch_panic(accumulator, &mut self.has_panicked, || {
                    let mut hear = hear.lock().unwrap_or_else(PoisonError::into_inner);
                    hear(&mut cursor, &batch, resolution)
                }) {}
            }
            Sink::Queue => {
                let mut report = self.blank_report(accumulator);
                // A report has one owner at a time, so this always succeeds.
                if let Some(report) = Arc::get_mut(&mut report) {
                    (report.batch, report.selection) = (Some(batch), selection);
                    report.handover = handover;
                    resolution.copy_to(&mut report.resolution, None);
                }
                accumulator.reports.full.push(report);
            }
        }
    }

    /// The part of a report that needs no token or callback.
    #[inline]
    pub(crate) fn tell_observer(
        &mut self,
        accumulator: &Accumulator,
        records: (&CompleteBatch, Option<&Selection>),
        resolution: &Resolution,
    ) {
        if let Some(observer) = accumulator.observer.get() {
            let report = || interception::report(&**observer, records, resolution);
            catch_panic(accumulator, &mut self.has_panicked, report);
        }
    }

    fn blank_report(&mut self, accumulator: &Accumulator) -> Arc<Report> {
        // The poller must not free, so a report comes back with all the errors that it carried.
        for mut report in accumulator.reports.emptied.take_all() {
            if let Some(report) = Arc::get_mut(&mut report) {
                report.resolution.iter_mut().for_each(|resolution| resolution.clear());
                report.selection = None;
            }
            self.spares.push(report);
        }
        self.spares.pop().unwrap_or_else(|| {
            self.reports_made += 1;
            self.spares.reserve(self.reports_made);
            Arc::new(Report {
                link: Link::new(),
                batch: None,
                selection: None,
                resolution: None,
                handover: None,
            })
        })
    }
}

/// The user's end of the queue. There must be only one.
pub struct Poller {
    accumulator: Arc<Accumulator>,
    waiting: Chain<Report>,
    current: Option<Arc<Report>>,
    cursor: Cursor,
}

impl Poller {
    /// The poller of a producer whose sink is [`Sink::Queue`].
    pub fn new(accumulator: Arc<Accumulator>) -> Self {
        Self { accumulator, waiting: Chain::default(), current: None, cursor: Cursor::default() }
    }

    /// Visits up to `limit` outcomes, and returns how many it did.
    pub fn poll(&mut self, limit: usize, mut visitor: impl FnMut(u64, &Outcome<'_>)) -> usize {
        if self.current.is_none() {
            self.current = self.waiting.next().or_else(|| {
                self.waiting = self.accumulator.reports.full.take_all();
                self.waiting.next()
            });
        }
        let mut visited = 0;
        let mut has_refilled = false;
        while let Some(report) = &self.current {
            if let (Some(batch), Some(resolution)) = (&report.batch, &report.resolution) {
                self.cursor.selection.clone_from(&report.selection);
                visited += self.cursor.visit(batch, resolution, limit - visited, &mut visitor);
                if self.cursor.has_tokens_left(batch) {
                    break;
                }
            }
            self.retire_current();
            self.current = self.waiting.next();
            // One refill finds all that was queued before this call. With more, it might never return.
            if self.current.is_none() && !std::mem::replace(&mut has_refilled, true) {
                self.waiting = self.accumulator.reports.full.take_all();
                self.current = self.waiting.next();
            }
        }
        visited
    }

    fn retire_current(&mut self) {
        let Some(mut report) = self.current.take() else { return };
        if let Some(report) = Arc::get_mut(&mut report) {
            report.batch = None;
            if let Some(handover) = report.handover.take() {
                handover.complete();
            }
        }
        self.cursor = Cursor::default();
        self.accumulator.reports.emptied.push(report);
        self.accumulator.announce_room();
    }
}

/// With nobody to poll, outcomes are dropped as they come, so that the slab does not fill.
impl Drop for Poller {
    fn drop(&mut self) {
        self.accumulator.reports.full.close();
        (self.current, self.waiting) = (None, Chain::default());
        self.accumulator.announce_room();
    }
}

impl fmt::Debug for Poller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Poller").finish_non_exhaustive()
    }
}

/// Runs the user's code, and says whether it returned. Only the first panic is logged.
fn catch_panic(accumulator: &Accumulator, has_panicked: &mut bool, call: impl FnOnce()) -> bool {
    let call = || catch_unwind(AssertUnwindSafe(call)).is_ok();
    let returned = accumulator.activity().during(SlowWork::Reporting, call);
    if !returned && !std::mem::replace(has_panicked, true) {
        tracing::error!("a listener or callback panicked; later outcomes are still delivered");
    }
    returned
}

/// A place in a batch, which only moves forward.
#[derive(Debug, Default)]
pub(super) struct Cursor {
    /// The first record that has not been visited.
    next: u32,
    /// The records' bytes are walked only as far as a failure needs: to this record, at this offset.
    walked: (u32, usize),
    /// The records that it goes over, unless that is all.
    selection: Option<Arc<Selection>>,
}

impl Cursor {
    pub(super) fn over(selection: &Option<Arc<Selection>>) -> Self {
        Self { selection: selection.clone(), ..Self::default() }
    }

    fn has_tokens_left(&self, batch: &CompleteBatch) -> bool {
        match &self.selection {
            None => batch.tokens(self.next).next().is_some(),
            Some(selection) => selection.next_token(batch, self.next).is_some(),
        }
    }

    /// Visits up to `limit` records with tokens. It moves past a record before the visit, so a
    /// visitor that panics is never told the same outcome twice.
    #[inline]
    fn visit(
        &mut self,
        batch: &CompleteBatch,
        resolution: &Resolution,
        limit: usize,
        mut visitor: impl FnMut(u64, &Outcome<'_>),
    ) -> usize {
        if self.selection.is_some() {
            return self.visit_selected(batch, resolution, limit, &mut visitor);
        }
        let mut outcome = resolution.blank_outcome();
        let mut visited = 0;
        let mut tokens = batch.tokens(self.next);
        while visited < limit
            && let Some((index, token, info)) = tokens.next()
        {
            self.next = index + 1;
            self.fill(&mut outcome, batch, resolution, index, info);
            if outcome.result().is_err() {
                resolution.verdicts.unheard.hear(index);
            }
            visitor(token, &outcome);
            visited += 1;
        }
        visited
    }

    /// The same for a selection. It is apart so that the usual loop has no branch for it.
    #[cold]
    fn visit_selected(
        &mut self,
        batch: &CompleteBatch,
        resolution: &Resolution,
        limit: usize,
        visitor: &mut dyn FnMut(u64, &Outcome<'_>),
    ) -> usize {
        let mut outcome = resolution.blank_outcome();
        let mut visited = 0;
        while visited < limit
            && let Some(selection) = &self.selection
            && let Some((index, token, info)) = selection.next_token(batch, self.next)
        {
            self.next = index + 1;
            self.fill(&mut outcome, batch, resolution, index, info);
            if outcome.result().is_err() {
                resolution.verdicts.unheard.hear(index);
            }
            visitor(token, &outcome);
            visited += 1;
        }
        visited
    }

    #[inline(always)]
    pub(super) fn fill<'a>(
        &mut self,
        outcome: &mut Outcome<'a>,
        batch: &'a CompleteBatch,
        resolution: &'a Resolution,
        index: u32,
        info: RecordInfo,
    ) {
        resolution.fill(outcome, index, info);
        outcome.record = if outcome.result().is_err() { self.walk_to(batch, index) } else { None };
    }

    #[cold]
    fn walk_to<'a>(&mut self, batch: &'a CompleteBatch, index: u32) -> Option<FailedRecord<'a>> {
        let base_timestamp = batch.contents().base_timestamp;
        if let Some(selection) = &self.selection {
            return Some(FailedRecord::new(&selection.record(batch, index)?, base_timestamp));
        }
        let (from, mut offset) = self.walked;
        let mut records = record::stored(&batch.records()[offset..]);
        offset +=
            records.by_ref().take((index - from) as usize).map(|stored| stored.size).sum::<usize>();
        self.walked = (index, offset);
        Some(FailedRecord::new(&records.next()?, base_timestamp))
    }
}
