//! The error that hands a record back.

use std::fmt;

use kuring_core::types::error::{Error, ErrorKind};
use kuring_core::types::record::Record;

/// A record that [`Topic::try_send`](crate::Topic::try_send) did not accept, and why.
///
/// It borrows what the record does, so `?` converts it to an [`Error`] or to a boxed error.
pub struct TrySendError<'a, W = ()> {
    pub(crate) error: Error,
    pub(crate) record: Record<'a, W>,
}

impl<'a, W> TrySendError<'a, W> {
    /// The class of the error. [`Full`](ErrorKind::Full) and [`NotReady`](ErrorKind::NotReady) are
    /// worth another try.
    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }

    /// Why the record was refused.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The record, to be sent again.
    pub fn into_record(self) -> Record<'a, W> {
        self.record
    }
}

impl<W> fmt::Debug for TrySendError<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrySendError")
            .field("error", &self.error)
            .field("record", &self.record)
            .finish()
    }
}

impl<W> fmt::Display for TrySendError<'_, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<W> From<TrySendError<'_, W>> for Error {
    fn from(refused: TrySendError<'_, W>) -> Self {
        refused.error
    }
}

impl<W> From<TrySendError<'_, W>> for Box<dyn std::error::Error> {
    fn from(refused: TrySendError<'_, W>) -> Self {
        Box::new(refused.error)
    }
}

impl<W> From<TrySendError<'_, W>> for Box<dyn std::error::Error + Send + Sync> {
    fn from(refused: TrySendError<'_, W>) -> Self {
        Box::new(refused.error)
    }
}
