//! What is sent to a typed topic.

use std::borrow::Borrow;
use std::fmt;

use kuring_core::types::outcome::Outcome;
use kuring_core::types::record::{Header, Headers};

pub(super) type Callback = Box<dyn FnOnce(&Outcome<'_>) + Send>;

/// A [`Record`](crate::Record) for a [`TypedTopic`](crate::TypedTopic), which borrows a key of type
/// `K` and a value of type `V`.
#[must_use = "a record does nothing until it is sent"]
pub struct TypedRecord<'a, K: ?Sized, V: ?Sized> {
    pub(super) key: Option<&'a K>,
    pub(super) value: Option<&'a V>,
    pub(super) headers: Headers<'a>,
    pub(super) timestamp: Option<i64>,
    pub(super) partition: Option<i32>,
    pub(super) token: Option<u64>,
    pub(super) callback: Option<Callback>,
}

impl<'a, K: ?Sized, V: ?Sized> TypedRecord<'a, K, V> {
    /// A record with this value, a null key and no headers.
    pub fn new(value: &'a (impl Borrow<V> + ?Sized)) -> Self {
        Self { value: Some(value.borrow()), ..Self::tombstone() }
    }

    /// A record with a null value, which on a compacted topic deletes its key.
    pub fn tombstone() -> Self {
        Self {
            key: None,
            value: None,
            headers: Headers::default(),
            timestamp: None,
            partition: None,
            token: None,
            callback: None,
        }
    }

    /// Sets the key. Its serialized bytes choose the partition.
    pub fn key(mut self, key: &'a (impl Borrow<K> + ?Sized)) -> Self {
        self.key = Some(key.borrow());
        self
    }

    /// Adds a header, as [`Record::header`](crate::Record::header) does.
    pub fn header(mut self, key: &'a str, value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        self.headers.push(Header::new(key, value));
        self
    }

    /// Adds any number of headers, as [`Record::headers`](crate::Record::headers) does.
    pub fn headers(mut self, headers: &'a [Header<'a>]) -> Self {
        self.headers.extend(headers);
        self
    }

    /// Sets the timestamp, as [`Record::timestamp`](crate::Record::timestamp) does.
    pub fn timestamp(mut self, unix_millis: i64) -> Self {
        self.timestamp = Some(unix_millis);
        self
    }

    /// Chooses the partition, whatever the key.
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    /// Asks for the outcome to be reported with `token`, as
    /// [`Record::token`](crate::Record::token) does.
    pub fn token(mut self, token: u64) -> Self {
        self.token = Some(token);
        self
    }

    /// Calls `callback` as [`Record::on_delivery`](crate::Record::on_delivery) does, once the
    /// topic's interceptors have heard the outcome.
    pub fn on_delivery(mut self, callback: impl FnOnce(&Outcome<'_>) + Send + 'static) -> Self {
        self.callback = Some(Box::new(callback));
        self
    }
}

/// Shows neither key nor value, which may be private and may be large.
impl<K: ?Sized, V: ?Sized> fmt::Debug for TypedRecord<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypedRecord")
            .field("timestamp", &self.timestamp)
            .field("partition", &self.partition)
            .field("token", &self.token)
            .finish_non_exhaustive()
    }
}
