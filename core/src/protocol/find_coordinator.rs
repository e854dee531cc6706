//! FindCoordinator: which broker keeps a transactional id's state, or a group's offsets.

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};
use crate::base::address::Address;
use crate::base::ids::BrokerId;

/// Whose coordinator is meant: a consumer group's, or a transactional id's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CoordinatorType {
    Group = 0,
    Transaction = 1,
}

pub(crate) fn write_request(mut writer: Writer<'_>, kind: CoordinatorType, key: &str) {
    writer.string(key);
    writer.raw(&[kind as u8]);
    writer.no_tags();
}

/// Parses the bytes after the correlation id into a broker's id and address, or a refusal.
pub fn parse(
    bytes: &[u8],
    version: i16,
) -> Result<Result<(BrokerId, Address), ErrorCode>, Malformed> {
    let mut reader = Reader::new(bytes, Api::FindCoordinator, version)?;
    reader.skip(4)?; // throttle time
    let (error, _message) = (reader.error_code()?, reader.string()?);
    let (id, host, port) = (reader.i32()?, reader.string()?, reader.i32()?);
    match (error, Address::new(host, port)) {
        (Some(code), _) => Ok(Err(code)),
        (None, Some(address)) if id >= 0 => Ok(Ok((BrokerId(id), address))),
        _ => Err(Malformed("the coordinator has no usable id or address")),
    }
}
