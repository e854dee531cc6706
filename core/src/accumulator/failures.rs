//! The count of failed records, from which `flush` and `close` make their results.

use crate::base::sync::{Mutex, lock};
use crate::types::error::{Cause, Error, ErrorKind, Failure, Fate, Undelivered};

#[derive(Debug, Default)]
pub(crate) struct FailureCounts(Mutex<(Seen, Option<Error>)>);

impl FailureCounts {
    pub(crate) fn add(&self, records: u64, error: &Error) {
        let (total, last) = &mut *lock(&self.0);
        match error.fate() {
            Some(Fate::NotWritten) => total.not_written += records,
            _ => total.unknown += records,
        }
        *last = Some(error.clone());
    }

    pub(crate) fn read(&self, pending: Option<Pending>) -> Flushed {
        let (total, last) = lock(&self.0).clone();
        Flushed { total, last, pending, is_repeated: false }
    }
}

/// The failures up to the moment when a flush or a mark ended.
#[derive(Debug)]
pub struct Flushed {
    total: Seen,
    last: Option<Error>,
    pending: Option<Pending>,
    is_repeated: bool,
}

impl Flushed {
    /// Notes what another caller has been told, so that the error can say why it is repeated.
    pub fn after_reporting(self, to_another: Seen) -> Self {
        Self { is_repeated: self.total.max(to_another) == to_another, ..self }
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
}

impl Seen {
    /// The result of a flush that began when this much had been seen, and what has been seen after
    /// it. A flush that timed out settles nothing, so the next one reports the same failures again.
    pub fn report(self, flushed: Flushed) -> (Result<(), Error>, Self) {
        let Flushed { total, last, pending, is_repeated } = flushed;
        let (not_written, unknown) =
            (total.not_written - self.not_written, total.unknown - self.unknown);
        let counts = Undelivered { not_written, unknown, pending: 0 };
        let failed = || {
            format!(
                "{} failed ({not_written} not written, {unknown} unknown)",
                records(not_written + unknown)
            )
        };
        if let Some(Pending { records: count, cause }) = pending {
            let mut what = match count {
                0 => "the deadline passed".to_owned(),
                _ => format!("{} had no outcome by the deadline", records(count)),
            };
            if total != self {
                what = format!("{}, and {what}", failed());
            }
            let failure = Failure::new(ErrorKind::TimedOut, what).because(cause);
            return (
                Err(failure.undelivered(Undelivered { pending: count, ..counts }).into()),
                self,
            );
        }
        if total == self {
            return (Ok(()), self);
        }
        let repeated = match is_repeated {
            true => ", as another thread or task that shares this producer has been told",
            false => "",
        };
        let what = format!("{}{repeated}; the last failure", failed());
        let failure = Failure::new(ErrorKind::Undelivered, what);
        (Err(failure.because(last.as_ref().map(Cause::of)).undelivered(counts).into()), total)
    }

    /// The later of two counts.
    pub fn max(self, other: Self) -> Self {
        Self {
            not_written: self.not_written.max(other.not_written),
            unknown: self.unknown.max(other.unknown),
        }
    }
}

fn records(count: u64) -> String {
    format!("{count} record{}", if count == 1 { "" } else { "s" })
}
