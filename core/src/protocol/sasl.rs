//! SaslHandshake, which names a mechanism, and SaslAuthenticate, which carries its messages.

use std::time::Duration;

use super::reader::Reader;
use super::writer::Writer;
use super::{Api, ErrorCode, Malformed};

/// A broker that offers more has only these named in an error.
const MECHANISMS_KEPT_MAX: usize = 16;

/// A broker's answer to one message.
#[derive(Debug)]
pub struct Reply<'a> {
    pub(crate) error: Option<ErrorCode>,
    pub(crate) explanation: &'a str,
    pub(crate) message: &'a [u8],
    /// How long the connection may be used before it logs in again, if there is a limit.
    pub(crate) lifetime: Option<Duration>,
}

pub(crate) fn write_handshake(mut writer: Writer<'_>, mechanism: &str) {
    writer.string(mechanism);
}

/// Parses the bytes after the correlation id into a refusal, if any, and the mechanisms offered.
pub fn parse_handshake(
    bytes: &[u8],
    version: i16,
) -> Result<(Option<ErrorCode>, Vec<&str>), Malformed> {
    let mut reader = Reader::new(bytes, Api::SaslHandshake, version)?;
    let (error, mut offered) = (reader.error_code()?, Vec::new());
    reader.array(|reader| {
        offered.push(reader.string()?);
        offered.truncate(MECHANISMS_KEPT_MAX);
        Ok(())
    })?;
    Ok((error, offered))
}

pub(crate) fn write_message(mut writer: Writer<'_>, message: &[u8]) {
    writer.len(message.len());
    writer.raw(message);
    writer.no_tags();
}

/// Parses the bytes after the correlation id.
pub fn parse_reply(bytes: &[u8], version: i16) -> Result<Reply<'_>, Malformed> {
    let mut reader = Reader::new(bytes, Api::SaslAuthenticate, version)?;
    let (error, explanation, message) = (reader.error_code()?, reader.string()?, reader.bytes()?);
    let millis = if version >= 1 { reader.i64()? } else { 0 };
    let lifetime = (millis > 0).then(|| Duration::from_millis(millis.unsigned_abs()));
    Ok(Reply { error, explanation, message, lifetime })
}
