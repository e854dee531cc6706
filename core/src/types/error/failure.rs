//! Building the error of a call or a record that has failed.

use std::fmt;
use std::sync::Arc;

use super::cause::{BoxError, Source};
use super::{Cause, Error, ErrorKind, Fate, Reason, Recovery, Refusal, Undelivered};

/// An error under construction. Unlike a refusal of a send, it has a text of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub(super) kind: ErrorKind,
    what: String,
    pub(super) fate: Option<Fate>,
    pub(super) cause: Option<Cause>,
    pub(super) undelivered: Option<Box<Undelivered>>,
    pub(super) source: Option<Source>,
    /// Whether another try can help, where the kind and the code do not tell.
    pub(super) is_retriable: Option<bool>,
}

impl Failure {
    /// A failure of this kind, saying `what` went wrong.
    pub fn new(kind: ErrorKind, what: impl Into<String>) -> Self {
        Self {
            kind,
            what: what.into(),
            fate: None,
            cause: None,
            undelivered: None,
            source: None,
            is_retriable: None,
        }
    }

    /// The failure of a call on a producer that is closed.
    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, Refusal::Closed.to_string())
    }

    pub(crate) fn forked() -> Self {
        Self::new(ErrorKind::Closed, Refusal::Forked.to_string())
    }

    /// Adds the last underlying cause.
    pub fn because(self, cause: impl Into<Option<Cause>>) -> Self {
        Self { cause: cause.into(), ..self }
    }

    /// Sets the error that `Error::source` gives. It adds nothing to the text.
    pub fn with_source(self, error: impl Into<BoxError>) -> Self {
        Self { source: Some(Source::new(error)), ..self }
    }

    pub(super) fn source(&self) -> Option<&Source> {
        self.source.as_ref().or_else(|| self.cause.as_ref()?.source.as_ref())
    }

    /// Sets what `Error::is_retriable` says, for a kind whose failures differ in that.
    pub fn retriable(self, is_retriable: bool) -> Self {
        Self { is_retriable: Some(is_retriable), ..self }
    }

    /// Marks it as the failure of a record.
    pub fn fate(self, fate: Fate) -> Self {
        Self { fate: Some(fate), ..self }
    }

    pub(crate) fn undelivered(self, undelivered: Undelivered) -> Self {
        Self { undelivered: Some(Box::new(undelivered)), ..self }
    }

    /// Makes it an error of a transaction.
    pub fn advising(self, recovery: Recovery) -> Error {
        Error { recovery: Some(recovery), ..self.into() }
    }

    /// Makes it an error about a topic, or one of its partitions.
    pub fn at(self, topic: &Arc<str>, partition: Option<i32>) -> Error {
        Error { topic: Some(topic.clone()), partition, ..self.into() }
    }
}

#[doc(hidden)]
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self {
            topic: None,
            partition: None,
            reason: Reason::Failure(Arc::new(failure)),
            record: None,
            recovery: None,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fate {
            Some(_) if self.kind == ErrorKind::Kept => {
                f.write_str("kept for the next producer: ")?
            }
            Some(Fate::NotWritten) => f.write_str("not written: ")?,
            Some(Fate::Unknown) => f.write_str("may or may not be written: ")?,
            None => {}
        }
        f.write_str(&self.what)?;
        self.cause.as_ref().map_or(Ok(()), |cause| write!(f, ": {cause}"))
    }
}
