//! Making an error by hand, for the tests of code that handles errors.

use std::sync::Arc;

use super::{Cause, Error, ErrorKind, Failure, Fate, Reason, Recovery, Undelivered};
use crate::protocol::ErrorCode;

impl Error {
    /// An error for a test, or for a fake of your own sink. It has no fate, topic or broker code
    /// until one of the `with_` methods gives it one.
    ///
    /// ```
    /// # use kuring_core::{protocol::broker_code, types::error::{Error, ErrorKind, Fate}};
    /// let error = Error::new(ErrorKind::Broker, "no retries are left")
    ///     .with_broker_code(broker_code::NOT_ENOUGH_REPLICAS)
    ///     .with_fate(Fate::NotWritten)
    ///     .with_topic("orders");
    /// assert!(error.is_retriable());
    /// ```
    pub fn new(kind: ErrorKind, text: impl Into<String>) -> Self {
        Failure::new(kind, text).into()
    }

    /// Sets what [`fate`](Self::fate) gives.
    #[must_use]
    pub fn with_fate(self, fate: Fate) -> Self {
        if self.fate() == Some(fate) { self } else { self.edited(|failure| failure.fate(fate)) }
    }

    /// Sets what [`broker_code`](Self::broker_code) gives.
    #[must_use]
    pub fn with_broker_code(self, code: i16) -> Self {
        let code = ErrorCode(code);
        self.edited(|failure| failure.because(Cause::new(code).with_code(code)))
    }

    /// Sets what [`topic`](Self::topic) gives.
    #[must_use]
    pub fn with_topic(self, topic: &str) -> Self {
        Self { topic: Some(topic.into()), ..self }
    }

    /// Sets what [`partition`](Self::partition) gives.
    #[must_use]
    pub fn with_partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// Sets what [`recovery`](Self::recovery) gives.
    #[must_use]
    pub fn with_recovery(self, recovery: Recovery) -> Self {
        Self { recovery: Some(recovery), ..self }
    }

    /// Sets what [`undelivered`](Self::undelivered) gives. Start from `Undelivered::default()`.
    #[must_use]
    pub fn with_undelivered(self, undelivered: Undelivered) -> Self {
        self.edited(|failure| failure.undelivered(undelivered))
    }

    fn edited(self, edit: impl FnOnce(Failure) -> Failure) -> Self {
        let code = self.broker_code().map(ErrorCode);
        let failure = match self.reason {
            Reason::Failure(failure) => Arc::unwrap_or_clone(failure),
            Reason::Refusal(refusal) => Failure::new(refusal.kind(), refusal.to_string())
                .because(code.map(|code| Cause::new(code).with_code(code)))
                .fate(Fate::NotWritten),
        };
        Self { reason: Reason::Failure(Arc::new(edit(failure))), ..self }
    }
}
