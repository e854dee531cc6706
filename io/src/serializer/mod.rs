//! Turning the keys and values of a [`TypedTopic`](crate::TypedTopic) into bytes.
//!
//! The serializers here that have the name of one of Java's write the same bytes as it does.

mod formats;
mod list;
pub(crate) mod lookup;
#[cfg(any(feature = "avro", feature = "protobuf"))]
mod registry;

use std::fmt;
use std::sync::Arc;

#[cfg(feature = "json")]
pub use formats::JsonSerializer;
#[cfg(feature = "uuid")]
pub use formats::UuidSerializer;
pub use formats::{
    BooleanSerializer, BytesSerializer, DoubleSerializer, FloatSerializer, IntegerSerializer,
    LongSerializer, ShortSerializer, StringSerializer, VoidSerializer,
};
pub use list::ListSerializer;
#[cfg(feature = "avro")]
pub use registry::AvroSerializer;
#[cfg(feature = "protobuf")]
pub use registry::ProtobufSerializer;
#[cfg(any(feature = "avro", feature = "protobuf"))]
pub use registry::SchemaRegistry;

use kuring_core::types::record::Header;

use self::lookup::Lookup;
use crate::scratch::HeaderBuffer;

/// Why a serializer failed. `?` converts any error to it, and `into()` any text.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Writes a key or a value of type `T`. A function with the signature of
/// [`serialize`](Self::serialize) is one too.
///
/// It runs on the thread that sends, before the record takes any room, so a slow one holds up no
/// other thread. It may itself send records. It is not called for a null key or value.
///
/// ```
/// use std::net::Ipv4Addr;
///
/// use kuring::serializer::{BoxError, Output, Serializer, StringSerializer};
/// use kuring::{Producer, TypedRecord};
///
/// struct Octets;
///
/// impl Serializer<Ipv4Addr> for Octets {
///     fn serialize(&self, address: &Ipv4Addr, output: &mut Output<'_>) -> Result<(), BoxError> {
///         output.bytes().extend(address.octets());
///         Ok(())
///     }
/// }
///
/// # let cluster = kuring_testkit::Cluster::start(1)?;
/// # let producer = Producer::builder(cluster.bootstrap()).build()?;
/// let visits = producer.topic("visits")?.typed(Octets, StringSerializer);
/// visits.send(TypedRecord::new("/home").key(&Ipv4Addr::LOCALHOST))?;
/// # producer.close(std::time::Duration::from_secs(60))?;
/// # assert_eq!(cluster.records("visits", 0)?[0].key(), Some(&[127, 0, 0, 1][..]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Serializer<T: ?Sized>: Send + Sync + 'static {
    /// Appends the bytes of `data` to [`output.bytes()`](Output::bytes).
    ///
    /// # Errors
    /// An error fails the send with [`Serialization`](crate::ErrorKind::Serialization) and this
    /// error's text, and is the [`source`](std::error::Error::source) of the send's error. A panic
    /// goes on to the caller of the send. Neither leaves anything written.
    fn serialize(&self, data: &T, output: &mut Output<'_>) -> Result<(), BoxError>;

    /// No part of the API. It starts a lookup that `serialize` would need, so that the send can wait
    /// for it before any interceptor has seen the record.
    #[doc(hidden)]
    fn prepare(&self, _output: &mut Output<'_>) {}
}

impl<T: ?Sized, F> Serializer<T> for F
where
    F: Fn(&T, &mut Output<'_>) -> Result<(), BoxError> + Send + Sync + 'static,
{
    fn serialize(&self, data: &T, output: &mut Output<'_>) -> Result<(), BoxError> {
        self(data, output)
    }
}

/// Where a [`Serializer`] writes.
pub struct Output<'a> {
    pub(crate) topic: &'a str,
    pub(crate) is_key: bool,
    pub(crate) bytes: &'a mut Vec<u8>,
    pub(crate) headers: &'a mut HeaderBuffer,
    pub(crate) is_null: bool,
    /// What must end before the serializer can succeed. It is kept here and not in the error, which
    /// a serializer that wraps another may replace.
    pub(crate) awaited: Option<Arc<dyn Lookup>>,
}

impl<'a> Output<'a> {
    pub(crate) fn new(
        topic: &'a str,
        is_key: bool,
        bytes: &'a mut Vec<u8>,
        headers: &'a mut HeaderBuffer,
    ) -> Self {
        Self { topic, is_key, bytes, headers, is_null: false, awaited: None }
    }

    /// The topic that the record is for.
    pub fn topic(&self) -> &'a str {
        self.topic
    }

    /// Whether this is the record's key, and not its value.
    pub fn is_key(&self) -> bool {
        self.is_key
    }

    /// The buffer to append to, which the thread reuses. Leave alone what it already holds: for an
    /// item of a list, that is the list so far.
    #[inline]
    pub fn bytes(&mut self) -> &mut Vec<u8> {
        self.bytes
    }

    /// Adds a copy of `header` to the record, after those that it has.
    pub fn add_header(&mut self, header: Header<'_>) {
        self.headers.push(header);
    }

    /// Makes the result null, whatever is written. Writing nothing makes it empty.
    pub fn set_null(&mut self) {
        self.is_null = true;
    }
}

impl fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output")
            .field("topic", &self.topic)
            .field("is_key", &self.is_key)
            .finish_non_exhaustive()
    }
}
