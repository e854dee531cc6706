//! ListOffsets: where the logs of some partitions end.

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};

/// A consumer is told the high watermark, which may lie before a batch that has been appended.
/// This replica id is told the true end of the log.
const DEBUGGING_REPLICA: i32 = -2;
const LATEST: i64 = -1;

/// `partitions` has each one's topic, index and leader epoch, sorted by topic.
pub(crate) fn write_request(mut writer: Writer<'_>, partitions: &[(&str, i32, Option<i32>)]) {
    writer.i32(DEBUGGING_REPLICA);
    writer.bool(false); // read_uncommitted
    let by_topic = partitions.chunk_by(|a, b| a.0 == b.0);
    writer.len(by_topic.clone().count());
    for group in by_topic {
        writer.string(group[0].0);
        writer.len(group.len());
        for (_, index, leader_epoch) in group {
            writer.i32(*index);
            writer.i32(leader_epoch.unwrap_or(-1));
            writer.i64(LATEST);
            writer.no_tags();
        }
        writer.no_tags();
    }
    writer.no_tags();
}

/// Parses the bytes after the correlation id, and gives `each` every partition's topic, index and
/// end offset.
pub fn parse<'a>(
    bytes: &'a [u8],
    version: i16,
    mut each: impl FnMut(&'a str, i32, Result<i64, ErrorCode>),
) -> Result<(), Malformed> {
    let mut reader = Reader::new(bytes, Api::ListOffsets, version)?;
    reader.skip(4)?; // throttle time
    reader.structs(|reader| {
        let topic = reader.string()?;
        reader.structs(|reader| {
            let (index, error) = (reader.i32()?, reader.error_code()?);
            let (_timestamp, offset, _leader_epoch) = (reader.i64()?, reader.i64()?, reader.i32()?);
            each(topic, index, error.map_or(Ok(offset), Err));
            Ok(())
        })
    })
}
