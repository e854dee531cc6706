//! Topics that take keys and values of the user's types.
//!
//! They run interceptors and serializers, and then send through a [`Topic`], which knows nothing of
//! them.

mod pipeline;
mod record;
mod refusal;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use record::TypedRecord;
pub use refusal::TypedTrySendError;

use self::pipeline::Pipeline;
use kuring_core::types::error::Error;
use kuring_core::types::outcome::Outcome;

use crate::delivery::Delivery;
use crate::interceptor::{Chain, Interceptor};
use crate::serializer::Serializer;
use crate::sys::mutex::lock;
use crate::topic::Topic;

/// A [`Topic`] with keys of type `K` and values of type `V`. Made by [`Topic::typed`].
///
/// A send runs the topic's interceptors, serializes into buffers that its thread reuses, and then
/// does what the same send of a `Topic` does. It returns `Ok(None)` only if an interceptor
/// [discarded](crate::InterceptedRecord::discard) the record.
///
/// ```
/// use kuring::serializer::{LongSerializer, StringSerializer};
/// use kuring::{Producer, TypedRecord, TypedTopic};
///
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// # let producer = Producer::builder(cluster.bootstrap()).build()?;
/// let visits: TypedTopic<str, i64> =
///     producer.topic("visits")?.typed(StringSerializer, LongSerializer);
/// if let Some(delivery) = visits.send(TypedRecord::new(&42).key("/home"))? {
///     assert_eq!(delivery.wait()?.value_size(), Some(8));
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TypedTopic<K: ?Sized, V: ?Sized> {
    topic: Topic,
    pipeline: Pipeline<K, V>,
}

impl Topic {
    /// A handle on this topic that writes keys with `key` and values with `value`.
    pub fn typed<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        key: impl Serializer<K>,
        value: impl Serializer<V>,
    ) -> TypedTopic<K, V> {
        let pipeline =
            Pipeline { interceptors: Chain::default(), key: Arc::new(key), value: Arc::new(value) };
        TypedTopic { topic: self.clone(), pipeline }
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> TypedTopic<K, V> {
    /// Adds an interceptor after those that the handle has. Later clones share it, and earlier
    /// ones do not have it. Each send of a handle with interceptors allocates, which those of
    /// [the whole producer](crate::Builder::interceptor) do not.
    #[must_use = "the interceptor is on the handle that this returns"]
    pub fn interceptor(mut self, interceptor: impl Interceptor<K, V>) -> Self {
        self.pipeline.interceptors = self.pipeline.interceptors.followed_by(interceptor);
        self
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        self.topic.name()
    }

    /// See [`Topic::ready`].
    pub fn ready(&self, timeout: Duration) -> Result<(), Error> {
        self.topic.ready(timeout)
    }

    /// The async twin of [`ready`](Self::ready).
    pub async fn ready_async(&self, timeout: Duration) -> Result<(), Error> {
        self.topic.ready_async(timeout).await
    }

    /// Accepts a record, and waits for up to `max.block.ms` if it must.
    ///
    /// # Errors
    /// [`Serialization`](crate::ErrorKind::Serialization), and those of [`Topic::send`].
    pub fn send(&self, record: TypedRecord<'_, K, V>) -> Result<Option<Delivery>, Error> {
        let Some((bytes, pending)) = self.pipeline.run(&self.topic, &record)? else {
            return Ok(None);
        };
        let headers = bytes.headers();
        let record = self.pipeline.interceptors.attach(bytes.record(&headers), record.callback);
        pending.finish_typed(self.topic.send(record))
    }

    /// Like [`send`](Self::send), but it yields where `send` would block. If it is cancelled it has
    /// sent nothing. The future is `Send` if `K` and `V` are `Sync`.
    pub async fn send_async(
        &self,
        record: TypedRecord<'_, K, V>,
    ) -> Result<Option<Delivery>, Error> {
        let Some((bytes, pending)) = self.pipeline.run(&self.topic, &record)? else {
            return Ok(None);
        };
        let headers = bytes.headers();
        let record = self.pipeline.interceptors.attach(bytes.record(&headers), record.callback);
        pending.finish_typed(self.topic.send_async(record).await)
    }

    /// Accepts a record or hands it back, at once. Each try is intercepted and serialized anew.
    ///
    /// # Errors
    /// [`Serialization`](crate::ErrorKind::Serialization), and those of [`Topic::try_send`].
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn try_send<'a>(
        &self,
        mut record: TypedRecord<'a, K, V>,
    ) -> Result<Option<Delivery>, TypedTrySendError<'a, K, V>> {
        self.try_append(&mut record).map_err(|error| TypedTrySendError { error, record })
    }

    fn try_append(&self, record: &mut TypedRecord<'_, K, V>) -> Result<Option<Delivery>, Error> {
        let Some((bytes, pending)) = self.pipeline.run(&self.topic, record)? else {
            return Ok(None);
        };
        // The callback is only lent, since a refused record takes it back.
        let lent = record.callback.take().map(|callback| Arc::new(Mutex::new(Some(callback))));
        let callback = lent.clone().map(|lent| {
            move |outcome: &Outcome<'_>| lock(&lent).take().map_or((), |call| call(outcome))
        });
        let headers = bytes.headers();
        let plain = self.pipeline.interceptors.attach(bytes.record(&headers), callback);
        let sent = self.topic.try_send(plain).map_err(Error::from);
        if sent.is_err() {
            record.callback = lent.and_then(|lent| lock(&lent).take());
        }
        pending.finish_typed(sent)
    }
}

impl<K: ?Sized, V: ?Sized> Clone for TypedTopic<K, V> {
    fn clone(&self) -> Self {
        Self { topic: self.topic.clone(), pipeline: self.pipeline.clone() }
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for TypedTopic<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedTopic").field("name", &self.topic.name()).finish_non_exhaustive()
    }
}
