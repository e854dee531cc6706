//! What a producer found in its buffer file, and those of the failures among it that nobody hears.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use super::Accumulator;
use super::reports::Cursor;
use crate::base::time::Time;
use crate::buffer::complete_batch::CompleteBatch;
use crate::buffer::file::LastTokens;
use crate::buffer::selection::Selection;
use crate::journal::Handover;
use crate::types::error::{Cause, Error, ErrorKind, Failure, Fate};
use crate::types::outcome::{Outcome, RecordInfo, Resolution};

/// Failures that nobody takes may hold one in this many of the slab's pages for ever.
const UNTAKEN_SHARE: usize = 4;
/// The application has this long to take the others, before sends that find no room come first.
const UNTAKEN_PATIENCE: Duration = Duration::from_secs(60);

/// What a producer found in the file at `buffer.path` when it was built.
///
/// The records are sent before anything newer in their partitions, and their `delivery.timeout.ms`
/// starts anew. A flush, a mark, a purge and the close cover them like any others. One that has a
/// token has its outcome at the listener or the polled queue, unless `buffer.report.recovered` is
/// `false`. The listener may hear of it before `build` has returned, so it must not count on
/// anything that is made from the producer.
///
/// A failure is handed over at least once, whatever crashes. A record that was written just before a
/// crash may have that outcome twice, or never.
#[derive(Clone, Copy)]
pub struct Recovered<'a> {
    accumulator: &'a Accumulator,
    findings: &'a Findings,
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) records: u64,
    pub(crate) in_doubt: u64,
    pub(crate) failed: u64,
    pub(crate) lost: u64,
    pub(crate) host_crashed: bool,
    pub(crate) last_tokens: LastTokens,
    pub(crate) untaken: Mutex<VecDeque<Untaken>>,
    /// `untaken` was not empty when the sender last looked. A refused send reads this.
    pub(crate) has_untaken: AtomicBool,
    /// The sender has ended. The lock of `untaken` orders this.
    pub(crate) has_ended: AtomicBool,
    /// Why the producer has closed itself, if its records are for another cluster.
    pub(crate) wrong_cluster: OnceLock<Cause>,
}

/// Recovered records of one batch that have failed, and have no token or nothing that hears tokens.
#[derive(Debug)]
pub(crate) struct Untaken {
    pub(crate) batch: CompleteBatch,
    pub(crate) selection: Option<Arc<Selection>>,
    pub(crate) resolution: Option<Box<Resolution>>,
    /// Each one's index in the selection, and its token.
    pub(crate) records: VecDeque<(u32, Option<u64>)>,
    pub(crate) handover: Handover,
    pub(crate) since: Time,
}

impl Recovered<'_> {
    /// How many records of earlier producers the file held. Each gets an outcome from this one.
    pub fn records(&self) -> u64 {
        self.findings.records
    }

    /// How many of those had been sent and may be in the log already. They go again under their
    /// old sequence numbers, so that the broker writes them once.
    pub fn in_doubt(&self) -> u64 {
        self.findings.in_doubt
    }

    /// How many of those fail at once, and are not sent: see
    /// [`Interrupted`](crate::types::error::ErrorKind::Interrupted).
    pub fn failed(&self) -> u64 {
        self.findings.failed
    }

    /// Whether the host crashed while the last producer had the file open. Then no record in it is
    /// sent, and records may be missing from it.
    pub fn host_crashed(&self) -> bool {
        self.findings.host_crashed
    }

    /// How many records a crash of the host is known to have damaged. They get no outcome.
    pub fn lost(&self) -> u64 {
        self.findings.lost
    }

    /// The token of the last record with a token that any earlier producer on this file accepted,
    /// even if that record has been written since. A source whose tokens are its positions goes on
    /// just after it. It is `None` if there was none, and after a crash of the host.
    ///
    /// It is exact if sends do not overlap. For several writers, see [`last_token_of`](Self::last_token_of).
    pub fn last_token(&self) -> Option<u64> {
        self.findings.last_tokens.last()
    }

    /// The same among the tokens whose top byte is `writer`. Writers that each have a top byte of
    /// their own can all go on exactly.
    pub fn last_token_of(&self, writer: u8) -> Option<u64> {
        self.findings.last_tokens.of_writer(writer)
    }

    /// Visits the recovered records that have failed so far and that no listener or polled queue
    /// hears of, each with its token if it has one, and returns how many they were.
    /// [`Outcome::failed_record`] gives the record.
    ///
    /// Call it after a flush. Such records stay in the file until they are taken, and after the
    /// close it is the next producer that has them. They are dropped only if they fill over a
    /// quarter of `buffer.memory`, have waited for a minute, and sends find no room. That is logged
    /// as an error.
    pub fn take_failures(&self, mut visitor: impl FnMut(Option<u64>, &Outcome<'_>)) -> usize {
        let Ok(visited) = self.try_take_failures(|token, outcome| {
            visitor(token, outcome);
            Ok::<_, Infallible>(())
        });
        visited
    }

    /// The same with a visitor that may fail, as when it writes to a disk that is full.
    ///
    /// # Errors
    /// The visitor's first. That record and the later ones are not taken. After a restart, the
    /// earlier ones of its batch may be offered again too.
    pub fn try_take_failures<E>(
        &self,
        mut visitor: impl FnMut(Option<u64>, &Outcome<'_>) -> Result<(), E>,
    ) -> Result<usize, E> {
        let mut visited = 0;
        let next = || (!self.accumulator.is_inherited()).then(|| self.untaken().pop_front())?;
        while let Some(mut failures) = next() {
            visited += failures.records.len();
            if let Err(error) = failures.visit(&mut visitor) {
                // After the close nobody would let go of them, and they would keep the file locked.
                let mut untaken = self.untaken();
                if !self.findings.has_ended.load(Relaxed) {
                    untaken.push_front(failures);
                }
                return Err(error);
            }
            failures.handover.complete();
            self.accumulator.announce_room();
        }
        Ok(visited)
    }
}

impl Untaken {
    fn visit<E>(
        &mut self,
        visitor: &mut impl FnMut(Option<u64>, &Outcome<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Self { batch, selection, resolution: Some(resolution), records, .. } = self else {
            return Ok(());
        };
        let (mut outcome, mut cursor) = (resolution.blank_outcome(), Cursor::over(selection));
        while let Some(&(index, token)) = records.front() {
            cursor.fill(&mut outcome, batch, resolution, index, RecordInfo::default());
            visitor(token, &outcome)?;
            resolution.verdicts.unheard.hear(index);
            records.pop_front();
        }
        Ok(())
    }
}

impl<'a> Recovered<'a> {
    pub(crate) fn keep(&self, failures: Untaken) {
        let mut untaken = self.untaken();
        untaken.push_back(failures);
        self.findings.has_untaken.store(true, Relaxed);
    }

    /// For when sends have found no room for a while. Says whether it has made some.
    pub(crate) fn make_room(&self, now: Time) -> bool {
        let (mut untaken, mut dropped) = (self.untaken(), 0);
        let pages_of =
            |it: &Untaken| it.selection.as_ref().map_or(it.batch.pages(), |it| it.pages());
        let mut pages: usize = untaken.iter().map(pages_of).sum();
        while pages > self.accumulator.budget.slab.pages.total() / UNTAKEN_SHARE
            && untaken.front().is_some_and(|oldest| oldest.since + UNTAKEN_PATIENCE <= now)
            && let Some(oldest) = untaken.pop_front()
        {
            (pages, dropped) = (pages - pages_of(&oldest), dropped + oldest.records.len());
        }
        self.findings.has_untaken.store(!untaken.is_empty(), Relaxed);
        if dropped > 0 {
            tracing::error!(
                "{dropped} recovered records that had failed are dropped from the buffer file, to \
                 make room for new ones; Recovered::take_failures would have given them"
            );
        }
        dropped > 0
    }

    /// For when the sender ends, and has begun its ledger's close. They stay in the file, and no
    /// longer keep it open.
    pub(crate) fn leave_failures(&self) {
        self.findings.has_ended.store(true, Relaxed);
        self.untaken().clear();
    }

    fn untaken(&self) -> MutexGuard<'a, VecDeque<Untaken>> {
        self.findings.untaken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Accumulator {
    /// What it found in its buffer file, if it has one.
    pub fn recovered(&self) -> Option<Recovered<'_>> {
        Some(Recovered { accumulator: self, findings: self.findings.get()? })
    }

    pub(super) fn has_untaken_failures(&self) -> bool {
        self.findings.get().is_some_and(|findings| findings.has_untaken.load(Relaxed))
    }

    /// The failure of every call, if the producer has closed itself for being on the wrong cluster.
    pub(super) fn wrong_cluster(&self) -> Option<Failure> {
        let cause = self.findings.get()?.wrong_cluster.get()?.clone();
        Some(Failure::new(ErrorKind::Closed, "the producer has closed itself").because(cause))
    }

    /// The error of a send, which is given its cause if the producer has closed itself.
    pub fn explained(&self, error: Error) -> Error {
        let failure = (error.kind() == ErrorKind::Closed).then(|| self.wrong_cluster()).flatten();
        match failure.zip(error.topic()) {
            Some((failure, topic)) => {
                failure.fate(Fate::NotWritten).at(&topic.into(), error.partition())
            }
            None => error,
        }
    }
}

impl fmt::Debug for Recovered<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recovered")
            .field("records", &self.records())
            .field("in_doubt", &self.in_doubt())
            .field("failed", &self.failed())
            .field("host_crashed", &self.host_crashed())
            .field("lost", &self.lost())
            .field("last_token", &self.last_token())
            .finish()
    }
}
