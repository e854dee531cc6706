//! InitProducerId: the identity under which an idempotent producer numbers its batches.

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};

/// Asks for a new id outside any transaction.
pub(crate) fn write_request(mut writer: Writer<'_>) {
    writer.null_string(); // transactional id
    writer.i32(i32::MAX); // transaction timeout
    if writer.version >= 3 {
        writer.i64(-1); // current id
        writer.i16(-1); // current epoch
    }
    writer.no_tags();
}

/// Parses the bytes after the correlation id into a producer id and an epoch, or a refusal.
pub fn parse(bytes: &[u8], version: i16) -> Result<Result<(i64, i16), ErrorCode>, Malformed> {
    let mut reader = Reader::new(bytes, Api::InitProducerId, version)?;
    reader.skip(4)?; // throttle time
    match (reader.error_code()?, reader.i64()?, reader.i16()?) {
        (Some(code), ..) => Ok(Err(code)),
        (None, id @ 0.., epoch @ 0..) => Ok(Ok((id, epoch))),
        _ => Err(Malformed("the producer id or its epoch is negative")),
    }
}
