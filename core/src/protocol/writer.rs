//! Writing the fields of a request.

use super::{Api, varint};

/// Appends fields to a buffer, in the form that the request's version has. A *flexible* version has
/// varint lengths and tagged fields (KIP-482). The size before the request is the caller's to write.
pub(crate) struct Writer<'a> {
    bytes: &'a mut Vec<u8>,
    api: Api,
    flexible: bool,
    pub(crate) version: i16,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(bytes: &'a mut Vec<u8>, api: Api, version: i16) -> Self {
        Self { bytes, api, flexible: api.is_flexible(version), version }
    }

    pub(crate) fn header(mut self, correlation_id: i32, client_id: &str) {
        self.i16(self.api.spec().key);
        self.i16(self.version);
        self.i32(correlation_id);
        // The client id keeps its two-byte length even in flexible versions.
        self.i16(client_id.len() as i16);
        self.raw(client_id.as_bytes());
        self.no_tags();
    }

    pub(super) fn bool(&mut self, value: bool) {
        self.raw(&[value.into()]);
    }

    pub(super) fn i16(&mut self, value: i16) {
        self.raw(&value.to_be_bytes());
    }

    pub(super) fn i32(&mut self, value: i32) {
        self.raw(&value.to_be_bytes());
    }

    pub(super) fn i64(&mut self, value: i64) {
        self.raw(&value.to_be_bytes());
    }

    pub(super) fn string(&mut self, value: &str) {
        if self.flexible {
            self.len(value.len())
        } else {
            self.i16(value.len() as i16)
        }
        self.raw(value.as_bytes());
    }

    pub(super) fn null_string(&mut self) {
        if self.flexible { self.raw(&[0]) } else { self.i16(-1) }
    }

    pub(super) fn nullable_string(&mut self, value: Option<&str>) {
        match value {
            Some(value) => self.string(value),
            None => self.null_string(),
        }
    }

    /// The length of an array or of a field of bytes.
    pub(super) fn len(&mut self, len: usize) {
        put_len(self.bytes, len, self.flexible);
    }

    pub(super) fn no_tags(&mut self) {
        if self.flexible {
            self.raw(&[0]);
        }
    }

    pub(super) fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }
}

pub(crate) fn put_len(out: &mut Vec<u8>, len: usize, flexible: bool) {
    if flexible {
        let mut bytes = [0; 10];
        let end = bytes.len() - varint::put(&mut bytes, len as u64 + 1).len();
        out.extend_from_slice(&bytes[..end]);
    } else {
        out.extend_from_slice(&(len as i32).to_be_bytes());
    }
}
