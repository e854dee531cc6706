//! How many records came to each end.

use std::fmt;

use kuring::{Error, ErrorKind, Fate};

#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub(crate) written: u64,
    pub(crate) not_written: u64,
    pub(crate) unknown: u64,
    /// Left in the buffer file, for the next producer to send.
    pub(crate) kept: u64,
}

impl Totals {
    /// The records that a close has reported.
    pub(crate) fn of_failures(closing: &Result<(), Error>) -> Self {
        let all = closing.as_ref().err().and_then(Error::undelivered).unwrap_or_default();
        Self { written: 0, not_written: all.not_written, unknown: all.unknown, kept: all.kept }
    }

    pub(super) fn count_failure(&mut self, error: &Error) {
        *match (error.kind(), error.fate()) {
            (ErrorKind::Kept, _) => &mut self.kept,
            (_, Some(Fate::NotWritten)) => &mut self.not_written,
            _ => &mut self.unknown,
        } += 1;
    }

    pub(crate) fn failed(&self) -> u64 {
        self.not_written + self.unknown
    }

    pub(crate) fn sum(&self) -> u64 {
        self.written + self.failed() + self.kept
    }
}

/// Leaves out the records that are kept, which most runs cannot have.
impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { written, not_written, unknown, .. } = self;
        write!(f, "{written} records written, {not_written} not written, {unknown} unknown")
    }
}
