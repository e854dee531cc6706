//! The one error type, and the parts it is made from.
//!
//! `kuring` re-exports [`Error`], so its constructors are conversions from types that it does not
//! re-export.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use crate::protocol::ErrorCode;
use crate::types::failed_record::FailedRecord;

/// Why a call or a record failed.
///
/// The text names the cause and, where there is one, the fix. It is for people and may be
/// reworded; programs should look at [`kind`](Self::kind) and [`fate`](Self::fate).
///
/// If an I/O error, a TLS error, or the error of a serializer or a token provider lies behind it,
/// [`source`](std::error::Error::source) gives that error. The text already includes it. For a
/// connection the source is a [`std::io::Error`], whose own source is rustls's error if TLS failed.
///
/// ```
/// # use kuring_core::types::error::{Error, ErrorKind, Fate};
/// fn is_worth_sending_again(error: &Error) -> bool {
///     // After `Fate::Unknown` a second send could put the record in the log twice.
///     error.fate() == Some(Fate::NotWritten) && error.kind() == ErrorKind::TimedOut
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

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is unknown, has a bad value or conflicts with another, or a record with a key
    /// needs a `partitioner` that the settings do not choose.
    Config,
    /// The name is not a legal topic name.
    InvalidTopic,
    /// The record cannot be sent as it is.
    InvalidRecord,
    /// The record is larger than the producer or the topic allows.
    RecordTooLarge,
    /// The record's own writer withdrew it. Interceptors also get this for a cancelled send.
    Withdrawn,
    /// A serializer failed.
    Serialization,
    /// The topic does not exist, and `allow.auto.create.topics` is off.
    UnknownTopic,
    /// The topic has no such partition.
    UnknownPartition,
    /// The topic's partitions are not known yet. A later try may succeed.
    NotReady,
    /// There is no room in `buffer.memory`, or earlier sends are still waiting their turn. A later
    /// try may succeed.
    Full,
    /// A deadline passed. The text says what was in the way.
    TimedOut,
    /// A broker refused; see [`Error::broker_code`].
    Broker,
    /// TLS or the SASL login fails with every broker that the call needs. The producer keeps trying.
    Authentication,
    /// A connection failed and no retry was left.
    Network,
    /// The record was purged before it was sent.
    Purged,
    /// An earlier record of the partition failed, under `enable.gapless.guarantee`.
    Halted,
    /// A flush or close found that records had failed; see [`Error::undelivered`].
    Undelivered,
    /// The transaction has failed or was aborted, and nothing in it will be committed.
    Aborted,
    /// A commit has begun, and whether it succeeds is not known.
    InDoubt,
    /// A newer producer has the same `transactional.id`, or the coordinator has timed this one out.
    Fenced,
    /// A transaction's call is out of turn, or its arguments are invalid.
    Misuse,
    /// The producer is closed, or this process is a forked child of the one that built it.
    Closed,
    /// A call that would have to wait was made from a listener or a callback.
    WouldDeadlock,
    /// The operating system refused memory, a thread or an I/O facility.
    System,
}

/// What became of a record that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fate {
    /// It is not in the log and never will be. Sending it again cannot duplicate it.
    NotWritten,
    /// It reached the network and no answer settled it. It may be in the log.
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
    /// Records that failed with [`Fate::Unknown`].
    pub unknown: u64,
    /// Records that had no outcome yet when the call's deadline passed.
    pub pending: u64,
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

    pub(crate) fn with_fate(mut self, fate: Fate) -> Self {
        if let Reason::Failure(failure) = &mut self.reason {
            Arc::make_mut(failure).fate = Some(fate);
        }
        self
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

    /// Kafka's error code, if the last underlying cause was a broker's answer.
    pub fn broker_code(&self) -> Option<i16> {
        match &self.reason {
            Reason::Refusal(Refusal::NotReady { last_answer }) => last_answer.map(|code| code.0),
            Reason::Refusal(_) => None,
            Reason::Failure(failure) => failure.cause.as_ref()?.code.map(|code| code.0),
        }
    }

    /// For the error of a flush or close, how many records were not delivered.
    pub fn undelivered(&self) -> Option<Undelivered> {
        self.failure()?.undelivered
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

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The error that another library, or the user's code, returned. Clones share it.
///
/// It is never changed and is only lent by shared reference, so it keeps [`Error`] unwind safe. The
/// box inside the `Arc` makes it one word long.
#[derive(Clone)]
struct Source(Arc<AssertUnwindSafe<BoxError>>);

impl Source {
    fn new(error: impl Into<BoxError>) -> Self {
        Self(Arc::new(AssertUnwindSafe(error.into())))
    }

    fn get(&self) -> &(dyn std::error::Error + 'static) {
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

/// Why an append did not take a record. It owns no memory, so refusing allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Full(Room),
    /// Earlier sends are waiting, and this one may not pass them.
    Behind,
    NoPartitioner,
    NotReady {
        last_answer: Option<ErrorCode>,
    },
    Closed,
    Forked,
    TooLarge {
        size: usize,
        limit: u32,
        by_memory: bool,
    },
    NoSuchPartition {
        count: usize,
    },
    NegativeTimestamp(i64),
    /// The record has a token, and the producer has no listener or outcome queue.
    TokenUnheard,
    Withdrawn,
    Halted,
}

/// The kind of room that a new batch did not get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    /// Pages of the slab, on this account of the budget.
    Pages(u8),
    /// A slot in its partition's ring, which says nothing of other partitions.
    RingSlot,
}

impl Refusal {
    fn kind(self) -> ErrorKind {
        match self {
            Self::Full(_) | Self::Behind => ErrorKind::Full,
            Self::NoPartitioner => ErrorKind::Config,
            Self::NotReady { .. } => ErrorKind::NotReady,
            Self::Closed | Self::Forked => ErrorKind::Closed,
            Self::Withdrawn => ErrorKind::Withdrawn,
            Self::Halted => ErrorKind::Halted,
            Self::TooLarge { .. } => ErrorKind::RecordTooLarge,
            Self::NoSuchPartition { .. } => ErrorKind::UnknownPartition,
            Self::NegativeTimestamp(_) | Self::TokenUnheard => ErrorKind::InvalidRecord,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Behind => f.write_str(
                "earlier sends are waiting for metadata or for room in buffer.memory, and this one \
                 may not pass them; try again",
            ),
            Self::NoPartitioner => f.write_str(
                "the record has a key, and the settings use librdkafka's names but choose no \
                 partitioner; set partitioner=consistent_random to place keys as librdkafka does, or \
                 partitioner=murmur2_random to place them as the Java client does",
            ),
            Self::Full(_) => f.write_str(
                "no room in buffer.memory; try again, poll outcomes if you use the queue, or \
                 raise buffer.memory",
            ),
            Self::NotReady { last_answer: None } => {
                f.write_str("its partitions are not known yet; ready() waits for them, and status() says what is in the way")
            }
            Self::NotReady { last_answer: Some(code) } => {
                write!(f, "its partitions are not known: the cluster answered {code}")
            }
            Self::Closed => {
                f.write_str("the producer is closed, by close() or by dropping its last clone")
            }
            Self::Forked => f.write_str(
                "this process was forked from the one that built the producer, whose sender thread \
                 it does not have; build a new producer after the fork",
            ),
            Self::TooLarge { size, limit, by_memory } => write!(
                f,
                "the record takes {size} bytes with its batch header, and {} allows {limit}; \
                 raise it or send less",
                if by_memory { "buffer.memory" } else { "max.request.size" }
            ),
            Self::NoSuchPartition { count } => {
                write!(f, "no such partition; the topic has {count}, numbered from 0")
            }
            Self::NegativeTimestamp(timestamp) => write!(
                f,
                "the timestamp {timestamp} is negative; give milliseconds since the Unix epoch"
            ),
            Self::Withdrawn => f.write_str("the record's in_place closure withdrew it"),
            Self::Halted => f.write_str(
                "an earlier record failed, and enable.gapless.guarantee lets none follow it; status() \
                 has the cause, and a new producer can resume from the last record written",
            ),
            Self::TokenUnheard => f.write_str(
                "the record has a token but nothing would hear it; build the producer with \
                 listener() or build_polled()",
            ),
        }
    }
}

/// An error under construction. Unlike a refusal of a send, it has a text of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    kind: ErrorKind,
    what: String,
    fate: Option<Fate>,
    cause: Option<Cause>,
    undelivered: Option<Undelivered>,
    source: Option<Source>,
}

impl Failure {
    /// A failure of this kind, saying `what` went wrong.
    pub fn new(kind: ErrorKind, what: impl Into<String>) -> Self {
        Self { kind, what: what.into(), fate: None, cause: None, undelivered: None, source: None }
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

    fn source(&self) -> Option<&Source> {
        self.source.as_ref().or_else(|| self.cause.as_ref()?.source.as_ref())
    }

    /// Marks it as the failure of a record.
    pub fn fate(self, fate: Fate) -> Self {
        Self { fate: Some(fate), ..self }
    }

    pub(crate) fn undelivered(self, undelivered: Undelivered) -> Self {
        Self { undelivered: Some(undelivered), ..self }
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
            Some(Fate::NotWritten) => f.write_str("not written: ")?,
            Some(Fate::Unknown) => f.write_str("may or may not be written: ")?,
            None => {}
        }
        f.write_str(&self.what)?;
        self.cause.as_ref().map_or(Ok(()), |cause| write!(f, ": {cause}"))
    }
}

/// The underlying cause of a failure, such as the last thing that went wrong on the way to a broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub(crate) broker: Option<i32>,
    pub(crate) code: Option<ErrorCode>,
    /// Whether this is a *denial*: TLS or the login was refused, and waiting is not expected to help.
    pub(crate) is_denial: bool,
    text: Arc<str>,
    source: Option<Source>,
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
        Failure { source: self.source, ..Failure::new(kind, &*self.text) }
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
