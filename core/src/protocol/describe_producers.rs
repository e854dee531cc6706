//! DescribeProducers: which producers a broker keeps sequence numbers for. It needs Kafka 2.8, and
//! the right to read the topic.

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};

/// `partitions` has each one's topic and index, sorted by topic.
pub(crate) fn write_request(mut writer: Writer<'_>, partitions: &[(&str, i32)]) {
    let by_topic = partitions.chunk_by(|a, b| a.0 == b.0);
    writer.len(by_topic.clone().count());
    for group in by_topic {
        writer.string(group[0].0);
        writer.len(group.len());
        group.iter().for_each(|(_, index)| writer.i32(*index));
        writer.no_tags();
    }
    writer.no_tags();
}

/// Parses the bytes after the correlation id, and gives `each` every partition's topic and index,
/// and the ids of its producers.
pub fn parse<'a>(
    bytes: &'a [u8],
    version: i16,
    mut each: impl FnMut(&'a str, i32, Result<&[i64], ErrorCode>),
) -> Result<(), Malformed> {
    /// Its epoch, last sequence, last timestamp, coordinator epoch and transaction's first offset.
    const REST_OF_PRODUCER_LEN: usize = 4 + 4 + 8 + 4 + 8;
    let mut reader = Reader::new(bytes, Api::DescribeProducers, version)?;
    reader.skip(4)?; // throttle time
    let mut ids = Vec::new();
    reader.structs(|reader| {
        let topic = reader.string()?;
        reader.structs(|reader| {
            let (index, error, _message) = (reader.i32()?, reader.error_code()?, reader.string()?);
            ids.clear();
            reader.structs(|reader| {
                ids.push(reader.i64()?);
                reader.skip(REST_OF_PRODUCER_LEN)
            })?;
            each(topic, index, error.map_or(Ok(&ids), Err));
            Ok(())
        })
    })
}
