//! Produce: one batch for each of some partitions, and the broker's word on each.

use std::time::Duration;

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed, TopicId};
use crate::lockfree::sealed::Sealed;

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

/// The broker's word on one partition's batch.
#[derive(Clone, Copy, Debug)]
pub struct Answer<'a> {
    pub(crate) topic: TopicRef<'a>,
    pub(crate) partition: i32,
    pub(crate) error: Option<ErrorCode>,
    pub(crate) base_offset: i64,
    pub(crate) log_append_time: i64,
    /// The broker's own explanation of an error, or empty.
    pub(crate) message: &'a str,
}

/// A batch's bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Payload<'a> {
    InSlab(&'a Sealed),
    Rebuilt(&'a [u8]),
}

/// Writes a request: [`topic`](Self::topic) for each topic, each followed by its batches.
pub(crate) struct Request<'a> {
    writer: Writer<'a>,
    batches_left: usize,
}

impl<'a> Request<'a> {
    pub(crate) fn new(mut writer: Writer<'a>, acks: i16, timeout: Duration, topics: usize) -> Self {
        writer.null_string(); // transactional id
        writer.i16(acks);
        writer.i32(i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX));
        writer.len(topics);
        Self { writer, batches_left: 0 }
    }

    pub(crate) fn topic(&mut self, name: &str, id: &TopicId, batches: usize) {
        if self.writer.version >= TOPIC_IDS_FROM {
            self.writer.raw(id)
        } else {
            self.writer.string(name)
        }
        self.writer.len(batches);
        self.batches_left = batches;
    }

    pub(crate) fn batch(&mut self, partition: i32, payload: Payload<'_>) {
        self.writer.i32(partition);
        match payload {
            Payload::InSlab(batch) => {
                self.writer.len(batch.len());
                self.writer.gather(batch);
            }
            Payload::Rebuilt(bytes) => {
                self.writer.len(bytes.len());
                self.writer.raw(bytes);
            }
        }
        self.writer.no_tags();
        self.batches_left -= 1;
        if self.batches_left == 0 {
            self.writer.no_tags();
        }
    }

    pub(crate) fn finish(mut self) {
        self.writer.no_tags();
    }
}

/// Parses the bytes after the correlation id, and calls `each` for every partition in them.
pub fn parse<'a>(
    bytes: &'a [u8],
    version: i16,
    mut each: impl FnMut(Answer<'a>),
) -> Result<(), Malformed> {
    let mut reader = Reader::new(bytes, Api::Produce, version)?;
    reader.structs(|reader| {
        let topic = match version {
            TOPIC_IDS_FROM.. => TopicRef::Id(reader.topic_id()?),
            _ => TopicRef::Name(reader.string()?),
        };
        reader.structs(|reader| answer(reader, version, topic).map(&mut each))
    })?;
    reader.skip(4) // throttle time
}

fn answer<'a>(
    reader: &mut Reader<'a>,
    version: i16,
    topic: TopicRef<'a>,
) -> Result<Answer<'a>, Malformed> {
    let (partition, error) = (reader.i32()?, reader.error_code()?);
    let (base_offset, log_append_time) = (reader.i64()?, reader.i64()?);
    if version >= 5 {
        reader.skip(8)?; // log start offset
    }
    let mut message = "";
    if version >= 8 {
        // What is said of a single record is more exact than what is said of the batch.
        let mut keep_first = |text| message = if message.is_empty() { text } else { message };
        reader
            .structs(|reader| reader.skip(4).and_then(|()| reader.string()).map(&mut keep_first))?;
        keep_first(reader.string()?);
    }
    Ok(Answer { topic, partition, error, base_offset, log_append_time, message })
}
