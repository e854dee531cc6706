//! What an interceptor is, and what it may do to a record.
//!
//! A typed topic has a chain of interceptors for its own types, and a producer has one for bytes.

mod chain;
mod raw;

use std::borrow::Borrow;
use std::fmt;

use kuring_core::accumulator::interception::Contents;
use kuring_core::types::error::Error;
use kuring_core::types::outcome::Written;
use kuring_core::types::record::Header;

pub(crate) use chain::Chain;
pub(crate) use raw::{Intercepted, RawChain};

use crate::scratch::{HeaderBuffer, Spare};

/// Sees each record before it is accepted, and then its outcome.
///
/// [`Builder::interceptor`](crate::Builder::interceptor) adds one for the bytes of every record of
/// a producer. [`TypedTopic::interceptor`](crate::TypedTopic::interceptor) adds one that sees a
/// topic's records before they are serialized.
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
    pub(crate) fields: Fields<'a, K, V>,
    pub(crate) headers: &'a mut HeaderBuffer,
}

pub(crate) struct Fields<'a, K: ?Sized, V: ?Sized> {
    pub(crate) key: Field<'a, K>,
    pub(crate) value: Field<'a, V>,
    pub(crate) timestamp: Option<i64>,
    pub(crate) partition: Option<i32>,
    pub(crate) is_discarded: bool,
}

pub(crate) enum Field<'a, T: ?Sized> {
    Given(Option<&'a T>),
    Replaced(Box<dyn Borrow<T>>),
    /// A copy of bytes that is changed in place. The function shows that `T` is `[u8]`.
    Edited(Spare, fn(&[u8]) -> &T),
}

impl<'a, K: ?Sized, V: ?Sized> InterceptedRecord<'a, K, V> {
    pub(crate) fn new(
        topic: &'a str,
        record: Contents<'a, K, V>,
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

    /// Filters the record out. Later interceptors do not see it, and it has no outcome for any
    /// interceptor, callback or token.
    ///
    /// A typed send returns `Ok(None)`. Any other has no [`Delivery`](crate::Delivery) to give, and
    /// returns [`Discarded`](crate::ErrorKind::Discarded). Neither fails a transaction.
    pub fn discard(&mut self) {
        self.fields.is_discarded = true;
    }
}

impl<V: ?Sized> InterceptedRecord<'_, [u8], V> {
    /// The key to change in place, unless it is null. See [`value_mut`](Self::value_mut).
    pub fn key_mut(&mut self) -> Option<&mut Vec<u8>> {
        self.fields.key.edit()
    }
}

impl<K: ?Sized> InterceptedRecord<'_, K, [u8]> {
    /// The value to change in place, unless it is null. It is a copy in a buffer that the thread
    /// reuses, so unlike [`set_value`](Self::set_value) this does not allocate.
    pub fn value_mut(&mut self) -> Option<&mut Vec<u8>> {
        self.fields.value.edit()
    }
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for InterceptedRecord<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InterceptedRecord").field("topic", &self.topic).finish_non_exhaustive()
    }
}

impl<T: ?Sized> Field<'_, T> {
    pub(crate) fn get(&self) -> Option<&T> {
        match self {
            Self::Given(given) => *given,
            Self::Replaced(owner) => Some((**owner).borrow()),
            Self::Edited(copy, view) => Some(view(&copy.0)),
        }
    }
}

impl Field<'_, [u8]> {
    fn edit(&mut self) -> Option<&mut Vec<u8>> {
        if !matches!(self, Self::Edited(..)) {
            let mut copy = Spare::take();
            copy.0.extend_from_slice(self.get()?);
            *self = Self::Edited(copy, |bytes| bytes);
        }
        if let Self::Edited(copy, _) = self { Some(&mut copy.0) } else { None }
    }
}
