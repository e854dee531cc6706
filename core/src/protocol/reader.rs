//! The one reader of bytes from a broker.

use std::fmt;
use std::time::Duration;

use super::{Api, ErrorCode, TopicId};
use crate::protocol::varint;

/// A response could not be parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub(crate) &'static str);

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

const CUT_SHORT: Malformed = Malformed("it ends in the middle of a field");

#[derive(Clone, Copy, Debug)]
pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    flexible: bool,
}

impl<'a> Reader<'a> {
    /// Starts on `bytes`, which follow a response's correlation id.
    pub(super) fn new(bytes: &'a [u8], api: Api, version: i16) -> Result<Self, Malformed> {
        let mut reader = Self { bytes, flexible: api.is_flexible(version) };
        // This one header has no tags, so that it can be read before versions are agreed.
        if api != Api::ApiVersions {
            reader.tags()?;
        }
        Ok(reader)
    }

    pub(super) fn i16(&mut self) -> Result<i16, Malformed> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub(super) fn i32(&mut self) -> Result<i32, Malformed> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub(super) fn i64(&mut self) -> Result<i64, Malformed> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub(super) fn topic_id(&mut self) -> Result<TopicId, Malformed> {
        self.fixed()
    }

    pub(super) fn error_code(&mut self) -> Result<Option<ErrorCode>, Malformed> {
        self.i16().map(|code| (code != 0).then_some(ErrorCode(code)))
    }

    /// Before version 6 of Produce and of Metadata, a broker has already waited this out.
    pub(super) fn throttle(&mut self, version: i16) -> Result<Duration, Malformed> {
        let millis = self.i32()?.max(0);
        Ok(Duration::from_millis(if version >= 6 { millis as u64 } else { 0 }))
    }

    /// A null string reads as an empty one.
    pub(super) fn string(&mut self) -> Result<&'a str, Malformed> {
        let len = if self.flexible {
            self.varint()?.saturating_sub(1)
        } else {
            self.i16()?.max(0) as usize
        };
        if len == 0 {
            return Ok("");
        }
        str::from_utf8(self.take(len)?).map_err(|_| Malformed("a string is not UTF-8"))
    }

    /// Null reads as empty.
    pub(super) fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.len()?;
        self.take(len)
    }

    /// Calls `element` for each element. A null array reads as an empty one.
    pub(super) fn array(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        let len = self.len()?;
        if len > self.bytes.len() {
            return Err(Malformed("an array is longer than the response"));
        }
        (0..len).try_for_each(|_| element(self))
    }

    /// An array of structures, each of which ends in tags.
    pub(super) fn structs(
        &mut self,
        mut fields: impl FnMut(&mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        self.array(|reader| fields(reader).and_then(|()| reader.tags().map(drop)))
    }

    pub(super) fn skip(&mut self, len: usize) -> Result<(), Malformed> {
        self.take(len).map(drop)
    }

    /// Reads the tags that end a structure, and returns the one numbered 0 if it is there.
    #[inline]
    pub(super) fn tags(&mut self) -> Result<Option<Self>, Malformed> {
        // Nearly every structure has none.
        if let (true, [0, rest @ ..]) = (self.flexible, self.bytes) {
            self.bytes = rest;
            return Ok(None);
        }
        self.tag(0)
    }

    /// Like [`tags`](Self::tags), for the one numbered `wanted`.
    pub(super) fn tag(&mut self, wanted: usize) -> Result<Option<Self>, Malformed> {
        let mut found = None;
        if self.flexible {
            for _ in 0..self.varint()? {
                let (tag, len) = (self.varint()?, self.varint()?);
                let field = Self { bytes: self.take(len)?, flexible: true };
                found = if tag == wanted { Some(field) } else { found };
            }
        }
        Ok(found)
    }

    /// The length of an array or of a field of bytes.
    fn len(&mut self) -> Result<usize, Malformed> {
        Ok(if self.flexible {
            self.varint()?.saturating_sub(1)
        } else {
            self.i32()?.max(0) as usize
        })
    }

    #[inline]
    fn varint(&mut self) -> Result<usize, Malformed> {
        if let [short @ ..0x80, rest @ ..] = self.bytes {
            self.bytes = rest;
            return Ok((*short).into());
        }
        let value = varint::take_unsigned(&mut self.bytes).ok_or(CUT_SHORT)?;
        usize::try_from(value).map_err(|_| CUT_SHORT)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (field, rest) = self.bytes.split_first_chunk().ok_or(CUT_SHORT)?;
        self.bytes = rest;
        Ok(*field)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        self.bytes.split_off(..len).ok_or(CUT_SHORT)
    }
}
