//! How a serializer says that it cannot write a record until a lookup has ended.
//!
//! A serializer never waits, since it may be running on an executor. It leaves the lookup in its
//! `Output` and returns, and the send does the waiting.

use std::panic::RefUnwindSafe;
use std::sync::Arc;
use std::task::Waker;

use kuring_core::types::error::Cause;

/// A request to the Schema Registry, which runs on another thread.
pub(crate) trait Lookup: Send + Sync + RefUnwindSafe {
    /// Starts a try if one is due. Unless this is the end of the wait, `waker` is woken when the next
    /// try ends.
    fn poll(self: Arc<Self>, waker: Option<&Waker>) -> Progress;
}

#[cfg_attr(not(any(feature = "avro", feature = "protobuf")), expect(dead_code))]
pub(crate) enum Progress {
    Done,
    /// No try has ended yet.
    Unanswered,
    /// The last try failed in a way that may pass by itself.
    Failing(Cause),
    /// The last try failed in a way that someone must mend.
    Refused(Cause),
}
