//! What the interceptors of a whole producer need from the core: to read a record before it is
//! appended, and to hear every outcome.

use std::any::Any;

use super::{Accumulator, Topic};
use crate::buffer::complete_batch::CompleteBatch;
use crate::buffer::selection::Selection;
use crate::encoding::record::Measured;
use crate::protocol::record;
use crate::types::error::{Error, Refusal};
use crate::types::failed_record::FailedRecord;
use crate::types::outcome::{Resolution, Written};
use crate::types::record::{AnyRecord, Headers, Record, Value};

/// Hears the outcome of every accepted record, on the sender thread.
pub trait Observer: Any + Send + Sync {
    /// It must not panic.
    fn hear(&self, result: Result<&Written, &Error>);
}

impl Accumulator {
    /// Gives the producer its one observer. Call it before anything is sent.
    pub fn observe_with(&self, observer: Box<dyn Observer>) {
        self.observer.get_or_init(|| observer);
    }

    /// The observer, if there is one of this type.
    pub fn observer<T: Observer>(&self) -> Option<&T> {
        let observer: &dyn Any = &**self.observer.get()?;
        observer.downcast_ref()
    }
}

/// Tells `observer` of each record in a batch, or in a selection of it. Sizes and timestamps are read
/// back from the records, so they need no delivery tags.
pub(super) fn report(
    observer: &dyn Observer,
    (batch, selection): (&CompleteBatch, Option<&Selection>),
    resolution: &Resolution,
) {
    let (mut outcome, base_timestamp) =
        (resolution.blank_outcome(), batch.contents().base_timestamp);
    let mut all = record::stored(batch.records());
    let records = (0..).map_while(|index| match selection {
        None => Some((index, all.next()?)),
        Some(selection) => Some((index, selection.record(batch, index)?)),
    });
    for (index, stored) in records.filter(|(_, stored)| !stored.withdrawn) {
        let read = FailedRecord::new(&stored, base_timestamp);
        let mut record = read.value().map_or_else(Record::tombstone, Record::new);
        record.key = read.key();
        resolution.fill(&mut outcome, index, record.info(read.timestamp()));
        observer.hear(outcome.result());
    }
}

/// The contents of a record, with its value in one piece.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are those of a record")]
#[expect(missing_debug_implementations, reason = "a key or a value may be private")]
pub struct Contents<'a, K: ?Sized = [u8], V: ?Sized = [u8]> {
    pub key: Option<&'a K>,
    pub value: Option<&'a V>,
    pub headers: &'a Headers<'a>,
    pub timestamp: Option<i64>,
    pub partition: Option<i32>,
}

impl Topic {
    /// Reads a record. A value that is in pieces, or that is to be written in place, is first put
    /// together in the empty vector that `buffer` gives.
    ///
    /// # Errors
    /// Such a value is too large to be sent, or its writer withdrew it.
    pub fn contents<'a>(
        &self,
        accumulator: &Accumulator,
        record: &'a AnyRecord<'_>,
        buffer: impl FnOnce() -> &'a mut Vec<u8>,
    ) -> Result<Contents<'a>, Error> {
        let refused = |refusal| Error::refused(refusal, self.name(), record.partition);
        // The length is the caller's word, so it is checked before any memory is taken for it.
        let check_size =
            || accumulator.budget.check_size(&Measured::new(record, 0)).map_err(refused);
        let value = match record.value {
            Value::Null => None,
            Value::Bytes(bytes) => Some(bytes),
            Value::Pieces(pieces) => {
                check_size()?;
                let buffer = buffer();
                pieces.iter().for_each(|piece| buffer.extend_from_slice(piece));
                Some(&buffer[..])
            }
            Value::InPlace(len) => {
                check_size()?;
                let buffer = buffer();
                buffer.resize(len, 0);
                record.writer.fill(buffer);
                if record.writer.was_withdrawn() {
                    return Err(refused(Refusal::Withdrawn));
                }
                Some(&buffer[..])
            }
        };
        let (key, timestamp, partition) = (record.key, record.timestamp, record.partition);
        Ok(Contents { key, value, headers: &record.headers, timestamp, partition })
    }

    /// The error of a send whose record an interceptor discarded. Making it allocates nothing.
    pub fn discarded(&self) -> Error {
        Error::refused(Refusal::Discarded, self.name(), None)
    }
}

/// A record with the contents of `intercepted`, whose outcome goes where that of `original` would
/// have gone. It takes the original's callback.
pub fn stand_in<'a>(original: &AnyRecord<'_>, intercepted: Record<'a>) -> Record<'a> {
    let Record { key, value, headers, timestamp, partition, .. } = intercepted;
    // Every field is named, so that a new one cannot be forgotten here.
    Record {
        key,
        value,
        headers,
        timestamp,
        partition,
        token: original.token,
        queue: original.queue.clone(),
        callback: original.callback.take().into(),
        has_callback: original.has_callback,
        writer: (),
    }
}

/// Makes `original` fit to be sent again, after its [stand-in](stand_in) was refused. `buffer` is
/// the one that [`Topic::contents`] filled, since a closure cannot write its value twice.
pub fn restore(original: &AnyRecord<'_>, stand_in: &Record<'_>, buffer: Option<&mut Vec<u8>>) {
    original.callback.set(stand_in.callback.take());
    if let Some(buffer) = buffer {
        original.writer.keep(buffer);
    }
}
