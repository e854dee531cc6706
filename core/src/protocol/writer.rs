//! Writes one request into a [`Frame`].

use super::Api;
use crate::buffer::complete_batch::CompleteBatch;
use crate::protocol::varint;
use crate::repack::packer::Order;
use crate::sender::Frame;

/// The frame fills in the request's size, once it has all of its batches.
pub(crate) struct Writer<'a> {
    frame: &'a mut Frame,

    flexible: bool,
    pub(crate) version: i16,
}

impl<'a> Writer<'a> {
    /// Writes the request's header.
    pub(crate) fn new(
        frame: &'a mut Frame,
        api: Api,
        version: i16,
        correlation_id: i32,
        client_id: &str,
    ) -> Self {
        frame.begin_request();
        let mut writer = Self { frame, flexible: false, version };
        writer.i16(api.spec().key);
        writer.i16(version);
        writer.i32(correlation_id);
        // The client id keeps its two-byte length even in flexible versions.
        writer.string(client_id);
        writer.flexible = api.is_flexible(version);
        writer.no_tags();
        writer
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
        put_len(&mut self.frame.text, len, self.flexible);
    }

    pub(super) fn no_tags(&mut self) {
        if self.flexible {
            self.raw(&[0]);
        }
    }

    pub(super) fn raw(&mut self, bytes: &[u8]) {
        self.frame.text.extend_from_slice(bytes);
    }

    /// Puts the batch in the request without copying it.
    pub(super) fn gather(&mut self, batch: &CompleteBatch) {
        self.frame.gather(batch.clone());
    }

    /// Leaves a place for a batch, and for its length, which are not known yet.
    pub(super) fn defer(&mut self, order: Order) {
        self.frame.defer(order, self.flexible);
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
