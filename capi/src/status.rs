//! What a call returns, and the calling thread's last error.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kuring::{Error, ErrorKind, Recovery, Undelivered};

use crate::text::c_string;

/// What a call or a record came to. Later versions may add values, which are all errors.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum kuring_status {
    /// No error.
    KURING_OK = 0,
    /// There is no room in buffer.memory. Poll, and try again.
    KURING_FULL = 1,
    /// The topic's partitions are not known yet.
    KURING_NOT_READY = 2,
    /// A deadline passed.
    KURING_TIMED_OUT = 3,
    /// A setting is unknown, has a bad value or conflicts with another.
    KURING_CONFIG = 4,
    /// An argument is invalid, or the call is out of turn.
    KURING_MISUSE = 5,
    /// The topic is illegal or missing, or lacks the partition.
    KURING_NO_DESTINATION = 6,
    /// The record cannot be sent as it is.
    KURING_INVALID_RECORD = 7,
    /// The record is larger than the producer or the topic allows.
    KURING_TOO_LARGE = 8,
    /// TLS or the SASL login fails.
    KURING_AUTHENTICATION = 9,
    /// A broker refused.
    KURING_BROKER = 10,
    /// A connection failed, and no retry was left.
    KURING_NETWORK = 11,
    /// An earlier record of the partition failed, under enable.gapless.guarantee.
    KURING_HALTED = 12,
    /// A flush or a close found that records had failed.
    KURING_UNDELIVERED = 13,
    /// The transaction has failed or was aborted.
    KURING_ABORTED = 14,
    /// A commit has begun, and whether it succeeds is not known.
    KURING_IN_DOUBT = 15,
    /// A newer producer has the same transactional.id.
    KURING_FENCED = 16,
    /// The producer is closed, or this process is a forked child.
    KURING_CLOSED = 17,
    /// The operating system refused memory, a thread or an I/O facility.
    KURING_SYSTEM = 18,
    /// A bug in kuring.
    KURING_INTERNAL = 19,
    /// The record stays in the file at buffer.path, and the next producer sends it. Do not send it
    /// again. A flush or a close returns this if records are kept and none has failed.
    KURING_KEPT = 20,
    /// A recovered record is not sent, because it had failed already or the host has crashed.
    KURING_INTERRUPTED = 21,
    /// kuring_purge has failed the record.
    KURING_PURGED = 22,
    /// The mark has no answer yet.
    KURING_PENDING = 23,
}

/// What to do about an error of a transaction.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum kuring_recovery {
    /// The error was not a transaction's, or it changed nothing.
    KURING_RECOVERY_NONE = 0,
    /// Make the same call again.
    KURING_RECOVERY_RETRY = 1,
    /// Abort, and do the work again in a new transaction.
    KURING_RECOVERY_ABORT = 2,
    /// Close the producer.
    KURING_RECOVERY_FATAL = 3,
}

pub(crate) enum Problem {
    Kuring(Error),
    Misuse(&'static str),
    Pending,
    Closed,
    Panic,
}

thread_local! {
    /// The text is made only when it is asked for, so that a refused send allocates nothing.
    static LAST: RefCell<Option<(Problem, Option<CString>)>> = const { RefCell::new(None) };
}

/// The cause and the fix of the last error that a call returned on this thread, or "". It is good
/// until the thread's next call to this library.
#[unsafe(no_mangle)]
pub extern "C" fn kuring_last_error() -> *const c_char {
    let text = LAST.try_with(|last| {
        let mut last = last.try_borrow_mut().ok()?;
        let (problem, text) = last.as_mut()?;
        Some(text.get_or_insert_with(|| c_string(problem)).as_ptr())
    });
    text.ok().flatten().unwrap_or(c"".as_ptr())
}

/// What to do about that error.
#[unsafe(no_mangle)]
pub extern "C" fn kuring_last_recovery() -> kuring_recovery {
    let recovery = LAST.try_with(|last| match &*last.try_borrow().ok()? {
        Some((Problem::Kuring(error), _)) => error.recovery(),
        Some((Problem::Panic, _)) => Some(Recovery::Fatal),
        _ => None,
    });
    match recovery.ok().flatten() {
        None => kuring_recovery::KURING_RECOVERY_NONE,
        Some(Recovery::Retry) => kuring_recovery::KURING_RECOVERY_RETRY,
        Some(Recovery::Abort) => kuring_recovery::KURING_RECOVERY_ABORT,
        Some(_) => kuring_recovery::KURING_RECOVERY_FATAL,
    }
}

/// Whether the cause of that error can pass by itself, so that the same call may succeed later.
#[unsafe(no_mangle)]
pub extern "C" fn kuring_last_is_retriable() -> bool {
    let is_retriable = LAST.try_with(|last| match &*last.try_borrow().ok()? {
        Some((Problem::Kuring(error), _)) => Some(error.is_retriable()),
        Some((Problem::Pending, _)) => Some(true),
        _ => None,
    });
    is_retriable.ok().flatten().unwrap_or(false)
}

/// Kafka's error code if that error was a broker's answer, or 0.
#[unsafe(no_mangle)]
pub extern "C" fn kuring_last_broker_code() -> i16 {
    let code = LAST.try_with(|last| match &*last.try_borrow().ok()? {
        Some((Problem::Kuring(error), _)) => error.broker_code(),
        _ => None,
    });
    code.ok().flatten().unwrap_or(0)
}

/// Runs the body of a function that C calls, and lets no panic out.
#[inline]
pub(crate) fn guard(body: impl FnOnce() -> Result<(), Problem>) -> kuring_status {
    let Err(problem) = catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Problem::Panic)) else {
        return kuring_status::KURING_OK;
    };
    let status = match &problem {
        Problem::Kuring(error) => status_of(error),
        Problem::Misuse(_) => kuring_status::KURING_MISUSE,
        Problem::Pending => kuring_status::KURING_PENDING,
        Problem::Closed => kuring_status::KURING_CLOSED,
        Problem::Panic => kuring_status::KURING_INTERNAL,
    };
    // A thread that is exiting may have lost its storage already.
    let _ = LAST.try_with(|last| last.replace(Some((problem, None))));
    status
}

pub(crate) fn status_of(error: &Error) -> kuring_status {
    use kuring_status::*;
    match error.kind() {
        ErrorKind::Full => KURING_FULL,
        ErrorKind::NotReady => KURING_NOT_READY,
        ErrorKind::TimedOut => KURING_TIMED_OUT,
        ErrorKind::Config => KURING_CONFIG,
        ErrorKind::Misuse | ErrorKind::WouldDeadlock => KURING_MISUSE,
        ErrorKind::InvalidTopic | ErrorKind::UnknownTopic | ErrorKind::UnknownPartition => {
            KURING_NO_DESTINATION
        }
        ErrorKind::InvalidRecord
        | ErrorKind::Serialization
        | ErrorKind::Withdrawn
        | ErrorKind::Discarded => KURING_INVALID_RECORD,
        ErrorKind::RecordTooLarge => KURING_TOO_LARGE,
        ErrorKind::Authentication => KURING_AUTHENTICATION,
        ErrorKind::Broker | ErrorKind::SchemaRegistry => KURING_BROKER,
        ErrorKind::Network => KURING_NETWORK,
        ErrorKind::Halted => KURING_HALTED,
        ErrorKind::Undelivered if error.undelivered().is_some_and(are_all_kept) => KURING_KEPT,
        ErrorKind::Undelivered => KURING_UNDELIVERED,
        ErrorKind::Aborted | ErrorKind::Lost => KURING_ABORTED,
        ErrorKind::Purged => KURING_PURGED,
        ErrorKind::InDoubt => KURING_IN_DOUBT,
        ErrorKind::Fenced => KURING_FENCED,
        ErrorKind::Closed => KURING_CLOSED,
        ErrorKind::System => KURING_SYSTEM,
        ErrorKind::Kept => KURING_KEPT,
        ErrorKind::Interrupted => KURING_INTERRUPTED,
        _ => KURING_INTERNAL,
    }
}

fn are_all_kept(Undelivered { not_written, unknown, pending, kept, .. }: Undelivered) -> bool {
    kept > 0 && not_written + unknown + pending == 0
}

impl Problem {
    pub(crate) const NO_VISITOR: Self = Self::Misuse("the visitor is NULL");
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Kuring(error)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kuring(error) => error.fmt(f),
            Self::Misuse(what) => f.write_str(what),
            Self::Pending => f.write_str("some records before the mark have no outcome yet"),
            Self::Closed => f.write_str(
                "the producer has closed; if you did not close it, kuring_producer_health says why",
            ),
            Self::Panic => f.write_str("kuring panicked, which is a bug in it; close the producer"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_of_calls_that_c_lacks_do_not_pass_for_bugs() {
        use kuring_status::*;
        for (kind, status) in [
            (ErrorKind::Serialization, KURING_INVALID_RECORD),
            (ErrorKind::Withdrawn, KURING_INVALID_RECORD),
            (ErrorKind::Discarded, KURING_INVALID_RECORD),
            (ErrorKind::SchemaRegistry, KURING_BROKER),
            (ErrorKind::Lost, KURING_ABORTED),
        ] {
            assert_eq!(status_of(&Error::new(kind, "")), status, "{kind:?}");
        }
    }

    #[test]
    fn a_panic_becomes_a_status() {
        assert_eq!(guard(|| panic!("a bug")), kuring_status::KURING_INTERNAL);
        assert_eq!(kuring_last_recovery(), kuring_recovery::KURING_RECOVERY_FATAL);
    }
}
