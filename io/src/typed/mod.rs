//! Topics that take keys and values of the user's types.
//!
//! They run interceptors and serializers, and then send through a [`Topic`], which knows nothing of
//! them.

mod line;
mod pipeline;
mod record;
mod refusal;
mod waiting;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use record::TypedRecord;
pub use refusal::TypedTrySendError;

use self::line::Line;
use self::pipeline::{Hold, Pipeline};
use kuring_core::types::error::Error;
use kuring_core::types::outcome::Outcome;

use crate::delivery::Delivery;
use crate::interceptor::Interceptor;
use crate::serializer::Serializer;
use crate::sys::mutex::lock;
use crate::topic::Topic;

/// A [`Topic`] with keys of type `K` and values of type `V`. Made by [`Topic::typed`].
///
/// A send runs the topic's interceptors, serializes into buffers that its thread reuses, and then
/// does what the same send of a `Topic` does. It returns `Ok(None)` only if an interceptor
/// [discarded](crate::InterceptedRecord::discard) the record.
///
/// With a Schema Registry, the first sends wait for their schema within `max.block.ms`. No later
/// send through this handle or its clones passes them.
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
    line: Arc<Line>,
}

impl Topic {
    /// A handle on this topic that writes keys with `key` and values with `value`.
    pub fn typed<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        key: impl Serializer<K>,
        value: impl Serializer<V>,
    ) -> TypedTopic<K, V> {
        TypedTopic {
            topic: self.clone(),
            pipeline: Pipeline::new(key, value),
            line: Arc::default(),
        }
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

    /// Waits for the schemas that the serializers need from a registry, and then as [`Topic::ready`].
    pub fn ready(&self, timeout: Duration) -> Result<(), Error> {
        self.topic.ready(self.await_lookups(timeout)?)
    }

    /// The async twin of [`ready`](Self::ready).
    pub async fn ready_async(&self, timeout: Duration) -> Result<(), Error> {
        self.topic.ready_async(self.await_lookups_async(timeout).await?).await
    }

    /// Accepts a record, and waits for up to `max.block.ms` if it must.
    ///
    /// # Errors
    /// [`Serialization`](crate::ErrorKind::Serialization),
    /// [`SchemaRegistry`](crate::ErrorKind::SchemaRegistry), and those of [`Topic::send`].
    pub fn send(&self, record: TypedRecord<'_, K, V>) -> Result<Option<Delivery>, Error> {
        let run = (!self.line.is_occupied()).then(|| self.pipeline.run(&self.topic, &record));
        let (bytes, pending) = match run {
            Some(Ok(intercepted)) => intercepted,
            Some(Err(Hold::Ended(result))) => return result,
            Some(Err(Hold::Lookup(lookup))) => return self.block_and_send(record, Some(lookup)),
            None => return self.block_and_send(record, None),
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
        // The wait is boxed so that it does not make the future of every send larger.
        let run = (!self.line.is_occupied()).then(|| self.pipeline.run(&self.topic, &record));
        let (bytes, pending) = match run {
            Some(Ok(intercepted)) => intercepted,
            Some(Err(Hold::Ended(result))) => return result,
            Some(Err(Hold::Lookup(lookup))) => {
                return Box::pin(self.yield_and_send(record, Some(lookup))).await;
            }
            None => return Box::pin(self.yield_and_send(record, None)).await,
        };
        let headers = bytes.headers();
        let record = self.pipeline.interceptors.attach(bytes.record(&headers), record.callback);
        pending.finish_typed(self.topic.send_async(record).await)
    }

    /// Accepts a record or hands it back, at once. Each try is intercepted and serialized anew.
    ///
    /// # Errors
    /// [`Serialization`](crate::ErrorKind::Serialization), and those of [`Topic::try_send`]. While
    /// a schema is looked up, [`NotReady`](crate::ErrorKind::NotReady); and if the last try at that
    /// failed, [`SchemaRegistry`](crate::ErrorKind::SchemaRegistry).
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn try_send<'a>(
        &self,
        mut record: TypedRecord<'a, K, V>,
    ) -> Result<Option<Delivery>, TypedTrySendError<'a, K, V>> {
        self.try_append(&mut record).map_err(|error| TypedTrySendError { error, record })
    }

    fn try_append(&self, record: &mut TypedRecord<'_, K, V>) -> Result<Option<Delivery>, Error> {
        if self.line.is_occupied() {
            let forked = self.topic.accumulator().check_process();
            forked.map_err(|failure| self.topic.unsent(failure))?;
            if self.line.has_waiters() {
                return Err(self.not_ready(None));
            }
        }
        let (bytes, pending) = match self.pipeline.run(&self.topic, record) {
            Ok(intercepted) => intercepted,
            Err(Hold::Ended(result)) => return result,
            Err(Hold::Lookup(lookup)) => return Err(self.not_ready(Some(&lookup))),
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
        Self { topic: self.topic.clone(), pipeline: self.pipeline.clone(), line: self.line.clone() }
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for TypedTopic<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedTopic").field("name", &self.topic.name()).finish_non_exhaustive()
    }
}
