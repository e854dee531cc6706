//! The count of failed records, from which `flush` and `close` make their results.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::base::sync::{Mutex, lock};
use crate::types::error::{Cause, Error, ErrorKind, Failure, Fate, Undelivered};
use crate::types::unheard::Period;

#[derive(Debug, Default)]
pub(crate) struct FailureCounts(Arc<Mutex<Counts>>);

#[derive(Debug, Default)]
struct Counts {
    tally: Tally,
    /// The periods that have ended and that no flush has reported, oldest first, with their numbers.
    ended: VecDeque<(u64, Arc<Period>)>,
    current: Arc<Period>,
    current_number: u64,
}

/// How many records have failed, and the error of the last.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    total: Seen,
    last: Option<Error>,
}

impl FailureCounts {
    pub(crate) fn add(&self, records: u64, error: &Error) {
        let mut counts = lock(&self.0);
        counts.tally.add(records, error);
        counts.current.add_failures(records);
    }

    pub(super) fn total(&self) -> u64 {
        let Seen { not_written, unknown, kept, .. } = lock(&self.0).tally.total;
        not_written + unknown + kept
    }

    /// The period of the failures that the sender has just added. Only its own answers end a period.
    pub(crate) fn period(&self) -> Arc<Period> {
        lock(&self.0).current.clone()
    }

    pub(crate) fn read(&self, pending: Option<Pending>) -> Flushed {
        let mut counts = lock(&self.0);
        if pending.is_none() && counts.current.unheard() > 0 {
            counts.end_period();
        }
        // A flush that timed out settles nothing, so it needs no period of its own.
        let periods_end = counts.current_number + u64::from(pending.is_some());
        let unheard = Unheard {
            counts: self.0.clone(),
            periods_end,
            _last: counts.ended.back().map(|(_, period)| period.clone()),
        };
        Flushed { tally: counts.tally.clone(), unheard, pending, is_repeated: false }
    }
}

impl Counts {
    /// A period that no record and no answer refers to becomes part of the next one. So marks that are
    /// dropped unread leave nothing behind.
    fn end_period(&mut self) {
        let current = std::mem::take(&mut self.current);
        self.ended.push_back((self.current_number, current.clone()));
        self.current_number += 1;
        let mut carried = 0;
        self.ended.retain(|(_, period)| {
            period.add_failures(std::mem::take(&mut carried));
            let is_needed = Arc::strong_count(period) > 1;
            if !is_needed {
                carried = period.unheard();
            }
            is_needed
        });
    }
}

impl Tally {
    pub(super) fn add(&mut self, records: u64, error: &Error) {
        match error.fate() {
            _ if error.kind() == ErrorKind::Kept => self.total.kept += records,
            Some(Fate::NotWritten) => self.total.not_written += records,
            _ => self.total.unknown += records,
        }
        self.last = Some(error.clone());
    }

    /// The result of a call that reports all of these failures.
    pub(super) fn result(&self, unheard: u64, pending: Option<Pending>) -> Result<(), Error> {
        Seen::default().result(self, unheard, pending, false)
    }
}

/// The periods that one flush or mark covers. They are counted when its answer is read, since the
/// application may hear of a failure until then.
#[derive(Debug)]
struct Unheard {
    counts: Arc<Mutex<Counts>>,
    /// The number of the first period that it does not cover.
    periods_end: u64,
    /// Keeps the last of them from becoming part of a later one.
    _last: Option<Arc<Period>>,
}

impl Unheard {
    /// With `settles`, they count as heard from now on.
    fn count(&self, settles: bool) -> u64 {
        let mut counts = lock(&self.counts);
        let covered = counts.ended.partition_point(|(number, _)| *number < self.periods_end);
        let mut unheard = counts.ended.range(..covered).map(|(_, period)| period.unheard()).sum();
        if counts.current_number < self.periods_end {
            unheard += counts.current.unheard();
        }
        if settles {
            counts.ended.drain(..covered).for_each(|(_, period)| period.set_reported());
        }
        unheard
    }
}

/// The failures up to the moment when a flush or a mark ended.
#[derive(Debug)]
pub struct Flushed {
    tally: Tally,
    unheard: Unheard,
    pending: Option<Pending>,
    is_repeated: bool,
}

impl Flushed {
    /// Notes what another caller has been told, so that the error can say why it is repeated.
    pub fn after_reporting(self, to_another: Seen) -> Self {
        Self { is_repeated: self.tally.total.max(to_another) == to_another, ..self }
    }
}

/// What a flush was still waiting for at its deadline.
#[derive(Debug)]
pub struct Pending {
    pub(crate) records: u64,
    pub(crate) cause: Cause,
}

impl Pending {
    /// For a deadline that the sender itself missed, so that the number is not known.
    pub fn unanswered(cause: Cause) -> Self {
        Self { records: 0, cause }
    }
}

/// How many failures a caller has been told of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    not_written: u64,
    unknown: u64,
    kept: u64,
}

impl Seen {
    /// The result of a flush that began when this much had been seen, and what has been seen after
    /// it. A flush that timed out settles nothing, so the next one reports the same failures again.
    pub fn report(self, flushed: Flushed) -> (Result<(), Error>, Self) {
        let Flushed { tally, unheard, pending, is_repeated } = flushed;
        let seen = if pending.is_none() { tally.total } else { self };
        let unheard = if tally.total == self { 0 } else { unheard.count(pending.is_none()) };
        (self.result(&tally, unheard, pending, is_repeated), seen)
    }

    fn result(
        self,
        Tally { total, last }: &Tally,
        unheard: u64,
        pending: Option<Pending>,
        is_repeated: bool,
    ) -> Result<(), Error> {
        let (not_written, unknown) =
            (total.not_written - self.not_written, total.unknown - self.unknown);
        let kept = total.kept - self.kept;
        let unheard = unheard.min(not_written + unknown + kept);
        let counts = Undelivered { not_written, unknown, kept, pending: 0, unheard };
        let failed = || {
            let failed = format!(
                "{} failed ({not_written} not written, {unknown} unknown)",
                records(not_written + unknown)
            );
            match (not_written + unknown, kept) {
                (_, 0) => failed,
                (0, _) => format!("{} stayed in the buffer file", records(kept)),
                _ => format!("{failed}, and {kept} stayed in the buffer file"),
            }
        };
        if let Some(Pending { records: count, cause }) = pending {
            let mut what = match count {
                0 => "the deadline passed".to_owned(),
                _ => format!("{} had no outcome by the deadline", records(count)),
            };
            if *total != self {
                what = format!("{}, and {what}", failed());
            }
            let failure = Failure::new(ErrorKind::TimedOut, what).because(cause);
            return Err(failure.undelivered(Undelivered { pending: count, ..counts }).into());
        }
        if *total == self {
            return Ok(());
        }
        let repeated = match is_repeated {
            true => ", as another thread or task that shares this producer has been told",
            false => "",
        };
        let last_is = if not_written + unknown == 0 { "the last" } else { "the last failure" };
        let what = format!("{}{repeated}; {last_is}", failed());
        let failure = Failure::new(ErrorKind::Undelivered, what);
        Err(failure.because(last.as_ref().map(Cause::of)).undelivered(counts).into())
    }

    /// The later of two counts.
    pub fn max(self, other: Self) -> Self {
        Self {
            not_written: self.not_written.max(other.not_written),
            unknown: self.unknown.max(other.unknown),
            kept: self.kept.max(other.kept),
        }
    }
}

fn records(count: u64) -> String {
    format!("{count} record{}", if count == 1 { "" } else { "s" })
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn fail(counts: &FailureCounts) {
        counts.add(1, &Failure::new(ErrorKind::Broker, "refused").into());
    }

    fn unheard(flushed: Flushed) -> u64 {
        Seen::default().report(flushed).0.unwrap_err().undelivered().unwrap().unheard
    }

    #[test]
    fn answers_that_are_dropped_unread_leave_their_failures_and_no_memory() {
        let counts = FailureCounts::default();
        fail(&counts);
        let kept = counts.read(None);
        for _ in 0..1000 {
            fail(&counts);
            drop(counts.read(None));
        }
        assert_eq!(lock(&counts.0).ended.len(), 2);
        assert_eq!(unheard(kept), 1);
        assert_eq!(unheard(counts.read(None)), 1000);
        assert_eq!(unheard(counts.read(None)), 0);
    }
}
