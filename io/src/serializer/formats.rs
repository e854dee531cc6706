//! The serializers of single values.

use super::{BoxError, Output, Serializer};

macro_rules! serializers {
    ($($(#[$doc:meta])* $name:ident: |$data:ident: &$type:ty| $bytes:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $name;

        impl Serializer<$type> for $name {
            fn serialize(&self, $data: &$type, output: &mut Output<'_>) -> Result<(), BoxError> {
                output.bytes().extend_from_slice($bytes);
                Ok(())
            }
        }
    )*};
}

serializers! {
    /// A `str` as UTF-8.
    StringSerializer: |text: &str| text.as_bytes();
    /// A `[u8]` as it is, like Java's serializers of `byte[]`, `Bytes` and `ByteBuffer`.
    BytesSerializer: |bytes: &[u8]| bytes;
    /// A `bool` as one byte, 1 or 0.
    BooleanSerializer: |flag: &bool| &[u8::from(*flag)];
    /// An `i16` as 2 bytes, big-endian.
    ShortSerializer: |number: &i16| &number.to_be_bytes();
    /// An `i32` as 4 bytes, big-endian.
    IntegerSerializer: |number: &i32| &number.to_be_bytes();
    /// An `i64` as 8 bytes, big-endian.
    LongSerializer: |number: &i64| &number.to_be_bytes();
    /// An `f32` as 4 bytes, big-endian. A NaN keeps its bits.
    FloatSerializer: |number: &f32| &number.to_be_bytes();
    /// An `f64` as 8 bytes, big-endian. Every NaN is written as the same one.
    DoubleSerializer: |number: &f64| &if number.is_nan() { JAVA_NAN } else { number.to_be_bytes() };
}

#[cfg(feature = "uuid")]
serializers! {
    /// A [`Uuid`](uuid::Uuid) as its 36 characters of text. Needs the cargo feature `uuid`.
    UuidSerializer: |id: &uuid::Uuid| id.hyphenated().encode_lower(&mut [0; 36]).as_bytes();
}

/// Rust does not promise the bits of `f64::NAN`.
const JAVA_NAN: [u8; 8] = 0x7ff8_0000_0000_0000_u64.to_be_bytes();

/// `()` as null, for a topic that has no keys or no values.
#[derive(Clone, Copy, Debug, Default)]
pub struct VoidSerializer;

impl Serializer<()> for VoidSerializer {
    fn serialize(&self, (): &(), output: &mut Output<'_>) -> Result<(), BoxError> {
        output.set_null();
        Ok(())
    }
}

/// Any type that serde can serialize, as compact JSON. Needs the cargo feature `json`.
///
/// `None` is the text `null`; a null value is a [tombstone](crate::TypedRecord::tombstone).
#[cfg(feature = "json")]
#[derive(Clone, Copy, Debug, Default)]
pub struct JsonSerializer;

#[cfg(feature = "json")]
impl<T: serde::Serialize + ?Sized> Serializer<T> for JsonSerializer {
    fn serialize(&self, data: &T, output: &mut Output<'_>) -> Result<(), BoxError> {
        Ok(serde_json::to_writer(output.bytes(), data)?)
    }
}
