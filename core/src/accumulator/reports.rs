//! How outcomes reach the user's code: callbacks, and for tokens a listener or polled queues.
//!
//! A token goes to the [`QueueId`] of the handle that its record was sent through. That is the
//! producer's own [`Sink`], unless the handle was made with a queue of its own.

mod cursor;
mod queue;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

pub(super) use self::cursor::Cursor;
pub use self::queue::Poller;
pub(crate) use self::queue::Reports;
use self::queue::{Queue, Report};
use super::{Accumulator, SlowWork, interception};
use crate::buffer::complete_batch::{Callbacks, CompleteBatch};
use crate::buffer::selection::Selection;
use crate::journal::Handover;
use crate::types::outcome::{Outcome, QueueId, RecordInfo, Resolution};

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

/// Who is told the outcome of a record that has a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    Nobody,
    Listener,
    Queue(QueueId),
}

/// What the report of a batch in a buffer file needs besides.
#[derive(Debug, Default)]
pub(crate) struct InFile {
    /// Its tags name the queues of an earlier producer, so all its tokens go to the sink.
    pub(crate) is_recovered: bool,
    /// Each queue's failed records, which stay in the file until they have been polled.
    pub(crate) handovers: Vec<(QueueId, Handover)>,
}

/// Runs callbacks, and passes tokens to the sink and the queues. The sender owns it.
pub(crate) struct Reporter {
    sink: Sink,
    /// By number, the queues that it has come across.
    queues: Vec<Arc<Queue>>,
    /// The queues that have tokens in the batch at hand, and by number whether each is among them.
    addressed: Vec<QueueId>,
    is_addressed: Vec<bool>,
    spares: Vec<Arc<Report>>,
    has_panicked: bool,
}

impl Reporter {
    pub(crate) fn new(sink: Sink) -> Self {
        Self {
            sink,
            queues: Vec::new(),
            addressed: Vec::new(),
            is_addressed: Vec::new(),
            spares: Vec::new(),
            has_panicked: false,
        }
    }

    /// `info` is from the record's tag.
    pub(crate) fn audience(&self, info: RecordInfo, is_recovered: bool) -> Audience {
        match self.sink {
            _ if info.names_queue() && !is_recovered => Audience::Queue(info.queue()),
            Sink::None => Audience::Nobody,
            Sink::Listener(_) => Audience::Listener,
            Sink::Queue => Audience::Queue(QueueId::OWN),
        }
    }

    pub(crate) fn report(
        &mut self,
        accumulator: &Accumulator,
        (batch, selection): (CompleteBatch, Option<Arc<Selection>>),
        callbacks: Callbacks,
        resolution: &Resolution,
        mut in_file: InFile,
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
        let cursor = Cursor::over(&selection);
        if !cursor.has_tokens_left(&batch) {
            return;
        }
        if in_file.is_recovered || !accumulator.reports.has_several_queues() {
            let tokens = (batch, cursor);
            return self.pass_on(accumulator, QueueId::OWN, tokens, resolution, &mut in_file);
        }
        self.find_addressed(&batch, &cursor);
        let is_shared = self.addressed.len() > 1;
        // The producer's own comes last, so that a slow listener holds up no queue.
        self.addressed.sort_unstable();
        while let Some(id) = self.addressed.pop() {
            self.is_addressed[id.get()] = false;
            let mut cursor = Cursor::over(&selection);
            cursor.only = is_shared.then_some(id);
            if self.addressed.is_empty() {
                // The sender keeps no handle, so the poll of the last outcome frees the pages.
                return self.pass_on(accumulator, id, (batch, cursor), resolution, &mut in_file);
            }
            self.pass_on(accumulator, id, (batch.clone(), cursor), resolution, &mut in_file);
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

    fn find_addressed(&mut self, batch: &CompleteBatch, cursor: &Cursor) {
        cursor.for_each_queue(batch, |id| {
            if self.is_addressed.len() <= id.get() {
                self.is_addressed.resize(id.get() + 1, false);
            }
            if !std::mem::replace(&mut self.is_addressed[id.get()], true) {
                self.addressed.push(id);
            }
        });
    }

    /// Gives the cursor's tokens to one queue, or to the sink.
    fn pass_on(
        &mut self,
        accumulator: &Accumulator,
        id: QueueId,
        (batch, mut cursor): (CompleteBatch, Cursor),
        resolution: &Resolution,
        InFile { handovers, .. }: &mut InFile,
    ) {
        match &self.sink {
            Sink::None if id == QueueId::OWN => {}
            Sink::Listener(Listener(hear)) if id == QueueId::OWN => {
                while !catch_panic(accumulator, &mut self.has_panicked, || {
                    let mut hear = hear.lock().unwrap_or_else(PoisonError::into_inner);
                    hear(&mut cursor, &batch, resolution)
                }) {}
            }
            _ => {
                if self.queues.len() <= id.get() {
                    accumulator.reports.add_new_queues_to(&mut self.queues);
                }
                let Some(queue) = self.queues.get(id.get()).filter(|queue| !queue.is_dropped())
                else {
                    return;
                };
                let place = handovers.iter().position(|(of, _)| *of == id);
                let handover = place.map(|place| Box::new(handovers.swap_remove(place).1));
                let blank = accumulator.reports.blank(&mut self.spares);
                queue.push(Report::filled(blank, (batch, cursor), resolution, handover));
            }
        }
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
