//! The error that hands a typed record back.

use std::fmt;

use kuring_core::types::error::{Error, ErrorKind};

use super::TypedRecord;

/// A record that [`TypedTopic::try_send`](crate::TypedTopic::try_send) did not accept, and why.
///
/// It borrows what the record does, so `?` converts it to an [`Error`] or to a boxed error.
pub struct TypedTrySendError<'a, K: ?Sized, V: ?Sized> {
    pub(crate) error: Error,
    pub(crate) record: TypedRecord<'a, K, V>,
}

impl<'a, K: ?Sized, V: ?Sized> TypedTrySendError<'a, K, V> {
    /// The class of the error. [`Full`](ErrorKind::Full) and [`NotReady`](ErrorKind::NotReady) are
    /// worth another try.
    pub fn kind(&self) -> ErrorKind {
        self.error.kind()
    }

    /// Why the record was refused.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The record as it was given, without what interceptors and serializers did to it.
    pub fn into_record(self) -> TypedRecord<'a, K, V> {
        self.record
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for TypedTrySendError<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedTrySendError")
            .field("error", &self.error)
            .field("record", &self.record)
            .finish()
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Display for TypedTrySendError<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<K: ?Sized, V: ?Sized> From<TypedTrySendError<'_, K, V>> for Error {
    fn from(refused: TypedTrySendError<'_, K, V>) -> Self {
        refused.error
    }
}

impl<K: ?Sized, V: ?Sized> From<TypedTrySendError<'_, K, V>> for Box<dyn std::error::Error> {
    fn from(refused: TypedTrySendError<'_, K, V>) -> Self {
        Box::new(refused.error)
    }
}

impl<K: ?Sized, V: ?Sized> From<TypedTrySendError<'_, K, V>>
    for Box<dyn std::error::Error + Send + Sync>
{
    fn from(refused: TypedTrySendError<'_, K, V>) -> Self {
        Box::new(refused.error)
    }
}
