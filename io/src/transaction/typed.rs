//! Typed records in a transaction.

use std::fmt;

use kuring_core::types::error::Error;

use super::{Transaction, TransactionalTopic};
use crate::delivery::Delivery;
use crate::interceptor::Interceptor;
use crate::serializer::Serializer;
use crate::typed::{TypedRecord, TypedTopic, TypedTrySendError};

/// A [`TypedTopic`] of a transactional producer. Made by [`TransactionalTopic::typed`], and sent to
/// with [`Transaction::send_typed`].
pub struct TransactionalTypedTopic<K: ?Sized, V: ?Sized> {
    untyped: TransactionalTopic,
    inner: TypedTopic<K, V>,
}

impl TransactionalTopic {
    /// As [`Topic::typed`](crate::Topic::typed).
    pub fn typed<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        key: impl Serializer<K>,
        value: impl Serializer<V>,
    ) -> TransactionalTypedTopic<K, V> {
        TransactionalTypedTopic { untyped: self.clone(), inner: self.inner.typed(key, value) }
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> TransactionalTypedTopic<K, V> {
    /// As [`TypedTopic::interceptor`]. A record that it discards does not fail the transaction.
    #[must_use = "the interceptor is on the handle that this returns"]
    pub fn interceptor(self, interceptor: impl Interceptor<K, V>) -> Self {
        Self { inner: self.inner.interceptor(interceptor), ..self }
    }

    /// The same topic without its types.
    pub fn untyped(&self) -> &TransactionalTopic {
        &self.untyped
    }
}

/// The three sends for typed records. A serializer's error fails the transaction, as any other does.
impl Transaction {
    /// As [`send`](Self::send) and [`TypedTopic::send`].
    pub fn send_typed<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        topic: &TransactionalTypedTopic<K, V>,
        record: TypedRecord<'_, K, V>,
    ) -> Result<Option<Delivery>, Error> {
        let pass = self.enter(&topic.untyped)?;
        topic.inner.send(record).map_err(|error| pass.fail(error))
    }

    /// As [`send_async`](Self::send_async) and [`TypedTopic::send_async`].
    pub async fn send_typed_async<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        topic: &TransactionalTypedTopic<K, V>,
        record: TypedRecord<'_, K, V>,
    ) -> Result<Option<Delivery>, Error> {
        let pass = self.enter(&topic.untyped)?;
        topic.inner.send_async(record).await.map_err(|error| pass.fail(error))
    }

    /// As [`try_send`](Self::try_send) and [`TypedTopic::try_send`].
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn try_send_typed<'a, K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        topic: &TransactionalTypedTopic<K, V>,
        record: TypedRecord<'a, K, V>,
    ) -> Result<Option<Delivery>, TypedTrySendError<'a, K, V>> {
        match self.enter(&topic.untyped) {
            Ok(pass) => topic.inner.try_send(record).map_err(|refused| TypedTrySendError {
                error: pass.refuse(refused.error),
                record: refused.record,
            }),
            Err(error) => Err(TypedTrySendError { error, record }),
        }
    }
}

impl<K: ?Sized, V: ?Sized> Clone for TransactionalTypedTopic<K, V> {
    fn clone(&self) -> Self {
        Self { untyped: self.untyped.clone(), inner: self.inner.clone() }
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for TransactionalTypedTopic<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.untyped.name();
        f.debug_struct("TransactionalTypedTopic").field("name", &name).finish_non_exhaustive()
    }
}
