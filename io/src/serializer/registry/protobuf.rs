//! Protobuf, from prost's messages.

use std::fmt;
use std::sync::Arc;

use schema_registry_converter::blocking::proto_raw::ProtoRawEncoder;
use schema_registry_converter::blocking::schema_registry::SrSettings;
use schema_registry_converter::schema_registry_common::{SchemaType, SubjectNameStrategy};

use super::SchemaRegistry;
use super::subjects::Subjects;
use crate::serializer::{BoxError, Output, Serializer};

/// Writes a message of prost 0.14 as Confluent's `KafkaProtobufSerializer` does. It needs the cargo
/// feature `protobuf`.
///
/// Nothing checks that the Rust type is the message that you name, so generate it from the same
/// `.proto` file. A failed lookup fails the send with
/// [`SchemaRegistry`](crate::ErrorKind::SchemaRegistry), and so does a schema that has no such
/// message. Clones share what has been looked up.
///
/// ```no_run
/// use kuring::serializer::{ProtobufSerializer, SchemaRegistry, StringSerializer};
/// use kuring::{Producer, TypedRecord, TypedTopic};
///
/// #[derive(prost::Message)]
/// struct Click {
///     #[prost(string, tag = "1")]
///     page: String,
/// }
///
/// let schema = r#"syntax = "proto3"; package shop; message Click { string page = 1; }"#;
/// let registry = SchemaRegistry::new("http://localhost:8081")?;
/// let protobuf = ProtobufSerializer::new(&registry, schema, "shop.Click");
/// let producer = Producer::builder("localhost:9092").build()?;
/// let clicks: TypedTopic<str, Click> = producer.topic("clicks")?.typed(StringSerializer, protobuf);
/// clicks.send(TypedRecord::new(&Click { page: "/tea".into() }))?;
/// # Ok::<(), kuring::Error>(())
/// ```
#[derive(Clone)]
pub struct ProtobufSerializer {
    /// For each subject, all that comes before the encoded message.
    prefixes: Subjects<Vec<u8>>,
}

impl ProtobufSerializer {
    /// Writes the message whose full name is `message`, such as `shop.Click`. `schema` is the text of
    /// its `.proto` file, and is registered under each subject when that is first needed.
    ///
    /// It is registered with no references, so it may import only the files that the registry has
    /// built in, such as `google/protobuf/timestamp.proto`. For others use [`latest`](Self::latest).
    pub fn new(registry: &SchemaRegistry, schema: impl AsRef<str>, message: &str) -> Self {
        let schema = schema.as_ref().trim_start_matches('\u{feff}').to_owned();
        Self::with(registry, Some((SchemaType::Protobuf, schema)), message)
    }

    /// Registers nothing, and finds `message` in the version that is the subject's latest when it is
    /// first needed. That is Confluent's `auto.register.schemas=false` with `use.latest.version=true`.
    pub fn latest(registry: &SchemaRegistry, message: &str) -> Self {
        Self::with(registry, None, message)
    }

    /// Names subjects by `name`, which gets the topic and whether the key is being written. The
    /// default is `TOPIC-key` and `TOPIC-value`.
    #[must_use]
    pub fn subject(self, name: impl Fn(&str, bool) -> String + Send + Sync + 'static) -> Self {
        Self { prefixes: self.prefixes.named_by(Arc::new(name)) }
    }

    fn with(
        registry: &SchemaRegistry,
        schema: Option<(SchemaType, String)>,
        message: &str,
    ) -> Self {
        let message = message.trim_start_matches('.').to_owned();
        // The encoding of an empty message is the prefix alone.
        let fetch = move |client: &SrSettings, subject: &SubjectNameStrategy| {
            ProtoRawEncoder::new(client.clone()).encode(&[], &message, subject)
        };
        Self { prefixes: Subjects::new(registry, schema, Box::new(fetch)) }
    }
}

impl<T: prost::Message> Serializer<T> for ProtobufSerializer {
    fn serialize(&self, data: &T, output: &mut Output<'_>) -> Result<(), BoxError> {
        self.prefixes.write(output, |prefix, bytes| {
            bytes.extend_from_slice(prefix);
            Ok(data.encode(bytes)?)
        })
    }

    fn prepare(&self, output: &mut Output<'_>) {
        let _ = self.prefixes.write(output, |_, _| Ok(()));
    }
}

impl fmt::Debug for ProtobufSerializer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProtobufSerializer").finish_non_exhaustive()
    }
}
