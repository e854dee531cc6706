//! Avro, from any type that serde can serialize.

use std::fmt;
use std::sync::Arc;

use apache_avro::Schema;
use apache_avro::writer::datum::GenericDatumWriter;
use kuring_core::base::text::quoted;
use kuring_core::types::error::{Error, ErrorKind, Failure};
use schema_registry_converter::blocking::schema_registry::{
    SrSettings, get_referenced_schema, get_schema_by_subject,
};
use schema_registry_converter::error::SRCError;
use schema_registry_converter::schema_registry_common::{
    RegisteredReference, SchemaType, SubjectNameStrategy, get_payload,
};
use serde::Serialize;

use super::SchemaRegistry;
use super::subjects::{Subjects, escaped};
use crate::serializer::{BoxError, Output, Serializer};

/// How deep one schema's references to others may nest. It also ends a loop of them.
const REFERENCE_DEPTH_MAX: usize = 32;

/// Writes any type that serde can serialize as Avro, as Confluent's `KafkaAvroSerializer` does.
/// It needs the cargo feature `avro`.
///
/// A value that does not fit the schema fails its send with
/// [`Serialization`](ErrorKind::Serialization), and a failed lookup with
/// [`SchemaRegistry`](ErrorKind::SchemaRegistry). Clones share what has been looked up.
///
/// ```no_run
/// use kuring::serializer::{AvroSerializer, SchemaRegistry, StringSerializer};
/// use kuring::{Producer, TypedRecord, TypedTopic};
///
/// #[derive(serde::Serialize)]
/// struct Order {
///     cents: i64,
/// }
///
/// let schema = r#"{"type": "record", "name": "Order", "fields": [{"name": "cents", "type": "long"}]}"#;
/// let avro = AvroSerializer::new(&SchemaRegistry::new("http://localhost:8081")?, schema)?;
/// let producer = Producer::builder("localhost:9092").build()?;
/// let orders: TypedTopic<str, Order> = producer.topic("orders")?.typed(StringSerializer, avro);
/// orders.send(TypedRecord::new(&Order { cents: 450 }).key("order-7"))?;
/// # Ok::<(), kuring::Error>(())
/// ```
#[derive(Clone)]
pub struct AvroSerializer(Subjects<Encoder>);

struct Encoder {
    /// The magic byte and the schema's id.
    prefix: Vec<u8>,
    writer: Writer,
}

self_cell::self_cell! {
    /// A writer with the schemas that it borrows: those that are referred to, and the value's own.
    struct Writer {
        owner: (Vec<Schema>, Schema),
        #[covariant]
        dependent: GenericDatumWriter,
    }
}

impl AvroSerializer {
    /// Writes with `schema`, which is JSON. It is registered under each subject when that is first
    /// needed, as with Confluent's default of `auto.register.schemas=true`.
    ///
    /// # Errors
    /// [`Config`](ErrorKind::Config) if it is not an Avro schema that stands by itself.
    pub fn new(registry: &SchemaRegistry, schema: impl AsRef<str>) -> Result<Self, Error> {
        let schema = schema.as_ref().trim_start_matches('\u{feff}');
        Writer::parse(schema, &[]).map_err(|error| {
            let what = format!("the Avro schema is invalid: {}", quoted(&error.to_string()));
            Failure::new(ErrorKind::Config, what).with_source(error)
        })?;
        let schema = Some((SchemaType::Avro, schema.to_owned()));
        Ok(Self(Subjects::new(registry, schema, Box::new(fetch))))
    }

    /// Registers nothing, and writes with the version that is the subject's latest when it is first
    /// needed. That is Confluent's `auto.register.schemas=false` with `use.latest.version=true`.
    pub fn latest(registry: &SchemaRegistry) -> Self {
        Self(Subjects::new(registry, None, Box::new(fetch)))
    }

    /// Names subjects by `name`, which gets the topic and whether the key is being written. The
    /// default is `TOPIC-key` and `TOPIC-value`.
    #[must_use]
    pub fn subject(self, name: impl Fn(&str, bool) -> String + Send + Sync + 'static) -> Self {
        Self(self.0.named_by(Arc::new(name)))
    }
}

impl<T: Serialize + ?Sized> Serializer<T> for AvroSerializer {
    fn serialize(&self, data: &T, output: &mut Output<'_>) -> Result<(), BoxError> {
        self.0.write(output, |Encoder { prefix, writer }, bytes| {
            bytes.extend_from_slice(prefix);
            let start = bytes.len();
            writer.borrow_dependent().write_ser(bytes, &data)?;
            // Confluent writes a value whose whole schema is `bytes` without Avro's length before it.
            if matches!(writer.borrow_owner(), (_, Schema::Bytes)) {
                let last = bytes[start..].iter().position(|byte| byte & 0x80 == 0);
                bytes.drain(start..last.map_or(start, |last| start + last + 1));
            }
            Ok(())
        })
    }

    fn prepare(&self, output: &mut Output<'_>) {
        let _ = self.0.write(output, |_, _| Ok(()));
    }
}

impl fmt::Debug for AvroSerializer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AvroSerializer").finish_non_exhaustive()
    }
}

impl Writer {
    fn parse(schema: &str, referred_to: &[String]) -> Result<Self, apache_avro::Error> {
        let (schema, others) = Schema::parse_str_with_list(schema, referred_to)?;
        Self::try_new((others, schema), |(others, schema)| {
            GenericDatumWriter::builder(schema)
                .schemata(others.iter().chain([schema]).collect())?
                .build()
        })
    }
}

fn fetch(client: &SrSettings, subject: &SubjectNameStrategy) -> Result<Encoder, SRCError> {
    let registered = get_schema_by_subject(client, subject)?;
    if registered.schema_type != SchemaType::Avro {
        let what = format!("its schema is {:?}, and not Avro", registered.schema_type);
        return Err(SRCError::non_retryable_without_cause(&what));
    }
    let mut found = Vec::new();
    fetch_references(client, &registered.references, REFERENCE_DEPTH_MAX, &mut found)?;
    let texts: Vec<String> = found.into_iter().map(|(_, text)| text).collect();
    let writer = Writer::parse(&registered.schema, &texts)
        .map_err(|error| SRCError::non_retryable_with_cause(error, "its schema cannot be read"))?;
    Ok(Encoder { prefix: get_payload(registered.id, Vec::new()), writer })
}

/// Adds the name and text of each schema once, after those that it refers to.
fn fetch_references(
    client: &SrSettings,
    references: &[RegisteredReference],
    depth_left: usize,
    found: &mut Vec<(String, String)>,
) -> Result<(), SRCError> {
    for reference in references {
        if found.iter().any(|(name, _)| *name == reference.name) {
            continue;
        }
        let depth_left = depth_left.checked_sub(1).ok_or_else(|| {
            let what = format!("its references nest more than {REFERENCE_DEPTH_MAX} deep");
            SRCError::non_retryable_without_cause(&what)
        })?;
        let mut in_url = reference.clone();
        in_url.subject = escaped(&reference.subject);
        let registered = get_referenced_schema(client, &in_url)?;
        fetch_references(client, &registered.references, depth_left, found)?;
        found.push((reference.name.clone(), registered.schema));
    }
    Ok(())
}
