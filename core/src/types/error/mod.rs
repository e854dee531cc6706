//! The one error type, and the parts it is made from.
//!
//! `kuring` re-exports [`Error`], so the producer makes its errors by conversion from types that it
//! does not re-export. The constructor in `imitation` is for users' tests.

mod cause;
mod failure;
mod imitation;
mod kind;
mod refusal;
mod retry;

use std::fmt;
use std::sync::Arc;

pub(crate) use cause::DENIED;
pub use cause::{Cause, TlsFailure};
pub use failure::Failure;
pub use kind::ErrorKind;
pub(crate) use refusal::{Refusal, Room, Shortage};

use crate::protocol::ErrorCode;
use crate::types::failed_record::FailedRecord;

/// Why a call or a record failed.
///
/// The text names the cause and, where there is one, the fix. It is for people and may be
/// reworded; programs should look at [`kind`](Self::kind), [`is_retriable`](Self::is_retriable) and
/// [`fate`](Self::fate).
///
/// If an I/O error, a TLS error, or the error of a serializer or a token provider lies behind it,
/// [`source`](std::error::Error::source) gives that error. The text already includes it. For a
/// connection the source is a [`std::io::Error`], whose own source is rustls's error if TLS failed.
///
/// ```
/// # use kuring_core::types::error::{Error, Fate};
/// fn is_worth_sending_again(error: &Error) -> bool {
///     // After `Fate::Unknown` a second send could put the record in the log twice.
///     error.is_retriable() && error.fate() == Some(Fate::NotWritten)
/// }
/// ```
#[derive(Clone)]
pub struct Error {
    topic: Option<Arc<str>>,
    partition: Option<i32>,
    reason: Reason,
    /// The failed record's timestamp and body.
    record: Option<Arc<(i64, Box<[u8]>)>>,
    recovery: Option<Recovery>,
}

#[derive(Clone, PartialEq, Eq)]
enum Reason {
    Refusal(Refusal),
    Failure(Arc<Failure>),
}

/// What became of a record that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    /// It is not in the log and never will be. Sending it again cannot duplicate it.
    NotWritten,
    /// It reached the network and no answer settled it. It may be in the log. A record that is
    /// [`Kept`](ErrorKind::Kept) has this fate too.
    Unknown,
}

/// What to do about an error of a transactional producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Recovery {
    /// Make the same call again.
    Retry,
    /// Abort the transaction, and do its work again in a new one.
    Abort,
    /// Close the producer. A new one with the same `transactional.id` settles what it left open.
    Fatal,
}

/// How many records a flush or close could not vouch for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Undelivered {
    /// Records that failed with [`Fate::NotWritten`].
    pub not_written: u64,
    /// Records that failed with [`Fate::Unknown`], and were not kept.
    pub unknown: u64,
    /// Records that the close has left in the file at `buffer.path`; see [`ErrorKind::Kept`].
    pub kept: u64,
    /// Records that had no outcome yet when the call's deadline passed.
    pub pending: u64,
    /// Of the records that failed, those whose failure the application had not been given before:
    /// by a `Delivery`, a callback, a token, a scope, or any caller's earlier flush or mark.
    pub unheard: u64,
}

impl Error {
    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        match &self.reason {
            Reason::Refusal(refusal) => refusal.kind(),
            Reason::Failure(failure) => failure.kind,
        }
    }

    /// For the error of one record, whether it may be in the log. A send that returns an error
    /// has always left the record [`Fate::NotWritten`].
    pub fn fate(&self) -> Option<Fate> {
        self.failure().map_or(Some(Fate::NotWritten), |failure| failure.fate)
    }

    /// For the error of a transaction's call or of one of its records, what to do next. It is
    /// `None` for all other errors, and for a call that is out of turn.
    pub fn recovery(&self) -> Option<Recovery> {
        self.recovery
    }

    pub(crate) fn advise(&mut self, recovery: Recovery) {
        self.recovery = Some(recovery);
    }

    /// The topic concerned.
    pub fn topic(&self) -> Option<&str> {
        self.topic.as_deref()
    }

    /// The partition concerned.
    pub fn partition(&self) -> Option<i32> {
        self.partition
    }

    /// The id of the broker involved in the last underlying cause.
    pub fn broker(&self) -> Option<i32> {
        self.failure()?.cause.as_ref()?.broker
    }

    /// Kafka's error code, if the last underlying cause was a broker's answer. The module
    /// [`broker_code`](crate::protocol::broker_code) has a constant for each.
    pub fn broker_code(&self) -> Option<i16> {
        match &self.reason {
            Reason::Refusal(Refusal::NotReady { last_answer }) => last_answer.map(|code| code.0),
            Reason::Refusal(_) => None,
            Reason::Failure(failure) => failure.cause.as_ref()?.code.map(|code| code.0),
        }
    }

    /// The name of the [`broker_code`](Self::broker_code), such as `NOT_ENOUGH_REPLICAS`. It is
    /// `None` for a code that this version does not know.
    pub fn broker_code_name(&self) -> Option<&'static str> {
        ErrorCode(self.broker_code()?).name()
    }

    /// For the error of a flush or close, how many records were not delivered.
    pub fn undelivered(&self) -> Option<Undelivered> {
        self.failure()?.undelivered.as_deref().copied()
    }

    /// For the error of a `Delivery`, a copy of the record that failed. A callback or a listener
    /// borrows it from its [`Outcome`](crate::types::outcome::Outcome::failed_record) instead.
    pub fn failed_record(&self) -> Option<FailedRecord<'_>> {
        self.record.as_deref().map(|(timestamp, body)| FailedRecord { timestamp: *timestamp, body })
    }

    pub(crate) fn with_record(&self, record: Option<FailedRecord<'_>>) -> Self {
        Self {
            record: record.map(|record| Arc::new((record.timestamp, record.body.into()))),
            ..self.clone()
        }
    }

    pub(crate) fn in_partition(&self, partition: Option<i32>) -> Self {
        Self { partition, ..self.clone() }
    }

    /// Whether two errors of one partition can stand for each other.
    pub(crate) fn has_same_reason(&self, other: &Self) -> bool {
        self.reason == other.reason
    }

    pub(crate) fn refused(refusal: Refusal, topic: &Arc<str>, partition: Option<i32>) -> Self {
        Self {
            topic: Some(topic.clone()),
            partition,
            reason: Reason::Refusal(refusal),
            record: None,
            recovery: None,
        }
    }

    fn failure(&self) -> Option<&Failure> {
        match &self.reason {
            Reason::Refusal(_) => None,
            Reason::Failure(failure) => Some(failure),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.topic, self.partition) {
            (Some(topic), Some(partition)) => write!(f, "topic {topic}, partition {partition}: ")?,
            (Some(topic), None) => write!(f, "topic {topic}: ")?,
            (None, _) => {}
        }
        match &self.reason {
            Reason::Refusal(refusal) => refusal.fmt(f),
            Reason::Failure(failure) => failure.fmt(f),
        }
    }
}

/// Shows the text, because this is what `unwrap` and a `main` that returns an error print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.failure()?.source()?.get())
    }
}
