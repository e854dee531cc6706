//! Produce: one batch for each of some partitions, and the broker's response for each.

use std::time::Duration;

use super::metadata::{self, Broker};
use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed, TopicId};
use crate::base::ids::BrokerId;

/// From this version on, a refusal says which records are at fault.
pub(crate) const RECORD_ERRORS_FROM: i16 = 8;
/// From this version on, topics go by id and not by name.
pub(crate) const TOPIC_IDS_FROM: i16 = 13;

/// How a response names a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicRef<'a> {
    /// Up to version 12.
    Name(&'a str),
    /// From version 13.
    Id(TopicId),
}

/// What a response says of one partition's batch.
#[derive(Clone, Copy, Debug)]
pub struct PartitionResponse<'a> {
    pub(crate) topic: TopicRef<'a>,
    pub(crate) partition: i32,
    pub(crate) error: Option<ErrorCode>,
    pub(crate) base_offset: i64,
    pub(crate) log_append_time: i64,
    /// The broker's own explanation of an error, or empty.
    pub(crate) message: &'a str,
    /// The leader that the broker knows of, if the broker is not that leader (KIP-951).
    pub(crate) leader_hint: Option<LeaderHint>,
    /// A reader at the list of single records that were refused.
    record_errors: Option<Reader<'a>>,
}

impl<'a> PartitionResponse<'a> {
    /// Gives the index in the batch, and the broker's explanation, of each record that it refused.
    pub(crate) fn each_record_error(&self, each: impl FnMut(i32, &'a str)) {
        // The list has been read once already, so this cannot fail.
        let _ = self.record_errors.map(|mut reader| record_errors(&mut reader, each));
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LeaderHint {
    pub(crate) broker: BrokerId,
    pub(crate) epoch: i32,
}

/// What a response says apart from its partitions.
#[derive(Debug)]
pub struct Trailer<'a> {
    pub(crate) throttle: Duration,
    /// The brokers that its leader hints name.
    pub(crate) brokers: Vec<Broker<'a>>,
}

/// Begins a request. Each of its `topics` follows, and then [`end_structure`].
pub(crate) fn begin_request(
    mut writer: Writer<'_>,
    transactional_id: Option<&str>,
    acks: i16,
    timeout: Duration,
    topics: usize,
) {
    writer.nullable_string(transactional_id);
    writer.i16(acks);
    writer.i32(i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX));
    writer.len(topics);
}

/// Begins a topic. Each of its `partitions` follows, and then [`end_structure`].
pub(crate) fn begin_topic(mut writer: Writer<'_>, name: &str, id: &TopicId, partitions: usize) {
    if writer.version >= TOPIC_IDS_FROM {
        writer.raw(id)
    } else {
        writer.string(name)
    }
    writer.len(partitions);
}

/// Begins a partition. Its batch follows, and then [`end_structure`].
pub(crate) fn begin_partition(mut writer: Writer<'_>, partition: i32) {
    writer.i32(partition);
}

/// For a batch whose bytes the caller adds without copying them.
pub(crate) fn write_batch_len(mut writer: Writer<'_>, len: usize) {
    writer.len(len);
}

pub(crate) fn write_batch(mut writer: Writer<'_>, batch: &[u8]) {
    writer.len(batch.len());
    writer.raw(batch);
}

/// Ends a partition, a topic or the request.
pub(crate) fn end_structure(mut writer: Writer<'_>) {
    writer.no_tags();
}

/// Parses the bytes after the correlation id, and calls `each` for every partition in them.
pub fn parse<'a>(
    bytes: &'a [u8],
    version: i16,
    mut each: impl FnMut(PartitionResponse<'a>),
) -> Result<Trailer<'a>, Malformed> {
    let mut reader = Reader::new(bytes, Api::Produce, version)?;
    reader.structs(|reader| {
        let topic = match version {
            TOPIC_IDS_FROM.. => TopicRef::Id(reader.topic_id()?),
            _ => TopicRef::Name(reader.string()?),
        };
        reader.array(|reader| partition_response(reader, version, topic).map(&mut each))
    })?;
    let throttle = reader.throttle(version)?;
    let brokers = reader.tags()?.map(|mut field| metadata::brokers(&mut field)).transpose()?;
    Ok(Trailer { throttle, brokers: brokers.unwrap_or_default() })
}

fn partition_response<'a>(
    reader: &mut Reader<'a>,
    version: i16,
    topic: TopicRef<'a>,
) -> Result<PartitionResponse<'a>, Malformed> {
    let (partition, error) = (reader.i32()?, reader.error_code()?);
    let (base_offset, log_append_time) = (reader.i64()?, reader.i64()?);
    if version >= 5 {
        reader.skip(8)?; // log start offset
    }
    let (mut message, list) = ("", (version >= RECORD_ERRORS_FROM).then_some(*reader));
    if list.is_some() {
        // What is said of a single record is more exact than what is said of the batch.
        let mut keep_first = |text| message = if message.is_empty() { text } else { message };
        record_errors(reader, |_, text| keep_first(text))?;
        keep_first(reader.string()?);
    }
    let leader_hint = match reader.tags()? {
        Some(mut field) => Some(LeaderHint { broker: BrokerId(field.i32()?), epoch: field.i32()? }),
        None => None,
    };
    Ok(PartitionResponse {
        topic,
        partition,
        error,
        base_offset,
        log_append_time,
        message,
        leader_hint,
        record_errors: list,
    })
}

fn record_errors<'a>(
    reader: &mut Reader<'a>,
    mut each: impl FnMut(i32, &'a str),
) -> Result<(), Malformed> {
    reader.structs(|reader| {
        each(reader.i32()?, reader.string()?);
        Ok(())
    })
}
