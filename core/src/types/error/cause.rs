//! What lies behind a failure: a broker's answer, a broken connection, or another error.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::{Error, ErrorKind, Failure};
use crate::protocol::ErrorCode;

/// The underlying cause of a failure, such as the last thing that went wrong on the way to a broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub(crate) broker: Option<i32>,
    pub(crate) code: Option<ErrorCode>,
    /// Whether this is a *denial*: TLS or the login was refused, and waiting is not expected to help.
    pub(crate) is_denial: bool,
    text: Arc<str>,
    pub(super) source: Option<Source>,
}

impl Cause {
    /// A cause that involves no one broker.
    pub fn new(text: impl fmt::Display) -> Self {
        Self {
            broker: None,
            code: None,
            is_denial: false,
            text: text.to_string().into(),
            source: None,
        }
    }

    /// Sets the error that `Error::source` gives. It adds nothing to the text.
    pub fn with_source(self, error: impl Into<BoxError>) -> Self {
        Self { source: Some(Source::new(error)), ..self }
    }

    pub(crate) fn with_source_of(self, other: &Self) -> Self {
        Self { source: other.source.clone(), ..self }
    }

    /// A failure of this kind that has this cause's text and source, and says nothing more.
    pub fn into_failure(self, kind: ErrorKind) -> Failure {
        let mut failure = Failure::new(kind, &*self.text);
        failure.source = self.source;
        failure
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The same broker, code and source, with another text.
    pub(crate) fn reworded(&self, text: impl fmt::Display) -> Self {
        Self { text: text.to_string().into(), ..self.clone() }
    }

    /// `what`, followed by `why` if that is known. It keeps the broker, code and source of `why`.
    pub fn explained(what: &str, why: Option<Self>) -> Self {
        why.map_or_else(|| Self::new(what), |why| why.reworded(format_args!("{what}: {why}")))
    }

    /// An earlier error as the cause of a later one.
    pub(crate) fn of(error: &Error) -> Self {
        let code = error.broker_code().map(ErrorCode);
        let source = error.failure().and_then(Failure::source).cloned();
        Self { broker: error.broker(), code, source, ..Self::new(error) }
    }

    pub(crate) fn with_broker(self, broker: Option<i32>) -> Self {
        Self { broker, ..self }
    }

    pub(crate) fn denying(self) -> Self {
        Self { is_denial: true, ..self }
    }

    pub(crate) fn with_code(self, code: ErrorCode) -> Self {
        Self { code: Some(code), ..self }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Cause {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_ref().map(Source::get)
    }
}

impl From<String> for Cause {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

/// How an error begins whose cause is a [denial](Cause::denying).
pub(crate) const DENIED: &str = "no connection to the cluster could be secured";

/// What a driver puts in an `io::Error` when TLS fails. The text follows a broker's name.
#[derive(Debug)]
pub enum TlsFailure {
    /// One side has turned the other down.
    Refused(Cause),
    /// The peer left in the handshake, and gave no reason.
    HungUp(Cause),
    /// Any other error of the TLS library. It is treated like an error of the socket.
    Other(Cause),
}

impl TlsFailure {
    fn cause(&self) -> &Cause {
        let (Self::Refused(cause) | Self::HungUp(cause) | Self::Other(cause)) = self;
        cause
    }
}

impl fmt::Display for TlsFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause().text())
    }
}

impl std::error::Error for TlsFailure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause().source.as_ref().map(Source::get)
    }
}

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The error that another library, or the user's code, returned. Clones share it.
///
/// It is never changed and is only lent by shared reference, so it keeps [`Error`] unwind safe. The
/// box inside the `Arc` makes it one word long.
#[derive(Clone)]
pub(super) struct Source(Arc<AssertUnwindSafe<BoxError>>);

impl Source {
    pub(super) fn new(error: impl Into<BoxError>) -> Self {
        Self(Arc::new(AssertUnwindSafe(error.into())))
    }

    pub(super) fn get(&self) -> &(dyn std::error::Error + 'static) {
        let AssertUnwindSafe(error) = &*self.0;
        error.as_ref()
    }
}

/// Errors cannot be compared. What holds a source also holds its text, and that is compared instead.
impl PartialEq for Source {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Source {}

/// Shows nothing of the error, whose fields may hold a secret that its text leaves out.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").finish_non_exhaustive()
    }
}
