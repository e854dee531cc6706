//! What an interceptor is, and what it may do to a record.

use std::borrow::Borrow;
use std::fmt;

use kuring_core::types::error::Error;
use kuring_core::types::outcome::Written;
use kuring_core::types::record::Header;

use super::TypedRecord;
use crate::serializer::scratch::HeaderBuffer;

/// Sees each record of a [`TypedTopic`](crate::TypedTopic) before it is serialized, and then its
/// outcome. Added by [`TypedTopic::interceptor`](crate::TypedTopic::interceptor).
///
/// A panic in `on_send` fails that send as `Withdrawn`, and one in `on_acknowledgement` is skipped.
/// An interceptor's first panic is logged.
///
/// ```
/// use kuring::serializer::StringSerializer;
/// use kuring::{InterceptedRecord, Interceptor, Producer, TypedRecord};
///
/// struct NoDebugLines;
///
/// impl Interceptor<str, str> for NoDebugLines {
///     fn on_send(&self, record: &mut InterceptedRecord<'_, str, str>) {
///         if record.value().is_some_and(|line| line.starts_with("DEBUG")) {
///             record.discard();
///         }
///     }
/// }
///
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// # let producer = Producer::builder(cluster.bootstrap()).build()?;
/// let logs = producer.topic("logs")?.typed(StringSerializer, StringSerializer);
/// let logs = logs.interceptor(NoDebugLines);
/// assert!(logs.send(TypedRecord::new("DEBUG starting"))?.is_none());
/// assert!(logs.send(TypedRecord::new("INFO started"))?.is_some());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Interceptor<K: ?Sized, V: ?Sized>: Send + Sync + 'static {
    /// May change or discard the record. It runs on the thread that sends.
    fn on_send(&self, record: &mut InterceptedRecord<'_, K, V>) {
        let _ = record;
    }

    /// Hears, once, what became of each record that no interceptor discarded.
    ///
    /// For a record that was accepted, it runs on the sender thread before the record's own
    /// callback, and under the same rules. For a send that fails or is cancelled, it runs at once
    /// on the caller's thread.
    fn on_acknowledgement(&self, result: Result<&Written, &Error>) {
        let _ = result;
    }
}

/// A record as earlier interceptors left it. Changes do not touch what the caller owns.
pub struct InterceptedRecord<'a, K: ?Sized, V: ?Sized> {
    topic: &'a str,
    pub(super) fields: Fields<'a, K, V>,
    pub(super) headers: &'a mut HeaderBuffer,
}

pub(super) struct Fields<'a, K: ?Sized, V: ?Sized> {
    pub(super) key: Field<'a, K>,
    pub(super) value: Field<'a, V>,
    pub(super) timestamp: Option<i64>,
    pub(super) partition: Option<i32>,
    pub(super) is_discarded: bool,
}

pub(super) enum Field<'a, T: ?Sized> {
    Given(Option<&'a T>),
    Replaced(Box<dyn Borrow<T>>),
}

impl<'a, K: ?Sized, V: ?Sized> InterceptedRecord<'a, K, V> {
    pub(super) fn new(
        topic: &'a str,
        record: &TypedRecord<'a, K, V>,
        headers: &'a mut HeaderBuffer,
    ) -> Self {
        record.headers.iter().for_each(|header| headers.push(*header));
        let fields = Fields {
            key: Field::Given(record.key),
            value: Field::Given(record.value),
            timestamp: record.timestamp,
            partition: record.partition,
            is_discarded: false,
        };
        Self { topic, fields, headers }
    }

    /// The topic that the record is for.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// The key, unless it is null.
    pub fn key(&self) -> Option<&K> {
        self.fields.key.get()
    }

    /// The value, unless it is null.
    pub fn value(&self) -> Option<&V> {
        self.fields.value.get()
    }

    /// The headers, in order.
    pub fn headers(&self) -> impl Iterator<Item = Header<'_>> {
        self.headers.iter()
    }

    /// The timestamp in milliseconds since the Unix epoch, or `None` for the time of the send.
    pub fn timestamp(&self) -> Option<i64> {
        self.fields.timestamp
    }

    /// The partition, or `None` if the partitioner is to choose.
    pub fn partition(&self) -> Option<i32> {
        self.fields.partition
    }

    /// Replaces the key, as with a `String` where `K` is `str`.
    pub fn set_key(&mut self, key: impl Borrow<K> + 'static) {
        self.fields.key = Field::Replaced(Box::new(key));
    }

    /// Makes the key null.
    pub fn clear_key(&mut self) {
        self.fields.key = Field::Given(None);
    }

    /// Replaces the value.
    pub fn set_value(&mut self, value: impl Borrow<V> + 'static) {
        self.fields.value = Field::Replaced(Box::new(value));
    }

    /// Makes the value null.
    pub fn clear_value(&mut self) {
        self.fields.value = Field::Given(None);
    }

    /// Adds a copy of `header` after the others.
    pub fn add_header(&mut self, header: Header<'_>) {
        self.headers.push(header);
    }

    /// Removes every header with this key.
    pub fn remove_headers(&mut self, key: &str) {
        self.headers.remove(key);
    }

    /// Replaces the [`timestamp`](Self::timestamp).
    pub fn set_timestamp(&mut self, unix_millis: Option<i64>) {
        self.fields.timestamp = unix_millis;
    }

    /// Replaces the [`partition`](Self::partition).
    pub fn set_partition(&mut self, partition: Option<i32>) {
        self.fields.partition = partition;
    }

    /// Filters the record out. The send returns `Ok(None)`, later interceptors do not see the
    /// record, and it has no outcome for any interceptor, callback or token.
    pub fn discard(&mut self) {
        self.fields.is_discarded = true;
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for InterceptedRecord<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InterceptedRecord").field("topic", &self.topic).finish_non_exhaustive()
    }
}

impl<T: ?Sized> Field<'_, T> {
    pub(super) fn get(&self) -> Option<&T> {
        match self {
            Self::Given(given) => *given,
            Self::Replaced(owner) => Some((**owner).borrow()),
        }
    }
}
