//! InitProducerId: the identity under which an idempotent producer numbers its batches.

use std::time::Duration;

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};
use crate::base::ids::ProducerIdAndEpoch;

/// From this version on, a producer can ask for its next epoch without fencing a successor.
pub(crate) const NEXT_EPOCH_FROM: i16 = 3;

/// Asks for a new id outside any transaction.
pub(crate) fn write_request(writer: Writer<'_>) {
    write(writer, None, Duration::MAX, None);
}

/// Asks for the epoch after `current`, or without that for one which fences every other producer.
pub(crate) fn write(
    mut writer: Writer<'_>,
    transactional_id: Option<&str>,
    timeout: Duration,
    current: Option<ProducerIdAndEpoch>,
) {
    writer.nullable_string(transactional_id);
    writer.i32(i32::try_from(timeout.as_millis()).unwrap_or(i32::MAX));
    if writer.version >= NEXT_EPOCH_FROM {
        let ProducerIdAndEpoch { id, epoch } = current.unwrap_or(ProducerIdAndEpoch::NONE);
        writer.i64(id);
        writer.i16(epoch);
    }
    writer.no_tags();
}

/// Parses the bytes after the correlation id into a producer id and an epoch, or a refusal.
pub fn parse(
    bytes: &[u8],
    version: i16,
) -> Result<Result<ProducerIdAndEpoch, ErrorCode>, Malformed> {
    let mut reader = Reader::new(bytes, Api::InitProducerId, version)?;
    reader.skip(4)?; // throttle time
    match (reader.error_code()?, reader.i64()?, reader.i16()?) {
        (Some(code), ..) => Ok(Err(code)),
        (None, id @ 0.., epoch @ 0..) => Ok(Ok(ProducerIdAndEpoch { id, epoch })),
        _ => Err(Malformed("the producer id or its epoch is negative")),
    }
}
