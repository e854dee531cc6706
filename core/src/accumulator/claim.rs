//! Claims: records whose values the application writes between two calls.
//!
//! A claim is appended as any record is, with room for its longest value, but is not committed. A small
//! one that finds an open batch has a path of its own. Any other takes the path of a send, with a
//! [`Claimant`] for its writer.

use std::any::Any;
use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use super::{Accumulator, Caller, Partition, Receipt, Topic};
use crate::buffer::signal::Work;
use crate::buffer::slab::Reserved;
use crate::encoding::claimed::ValueRoom;
use crate::encoding::record::Entry;
use crate::encoding::short::Short;
use crate::types::error::{Error, Refusal};
use crate::types::in_place::{Fill, Hearers};
use crate::types::record::{Record, Value};

/// The writer of a claim's record. It writes nothing, and is told where the record went.
#[derive(Default)]
pub struct Claimant(Cell<Option<(Arc<Partition>, Reserved)>>);

/// A record that has its place in a batch, and no value yet. Dropping it withdraws the record.
#[derive(Debug)]
pub struct Claimed<'a> {
    accumulator: &'a Accumulator,
    topic: &'a Topic,
    room: ValueRoom,
    /// The commit takes this, so that the drop has nothing to withdraw.
    open: Option<Open<'a>>,
}

/// All that a claim owns.
#[derive(Debug)]
struct Open<'a> {
    partition: Cow<'a, Arc<Partition>>,
    reserved: Reserved,
    receipt: Receipt,
    hearers: Hearers,
}

impl Topic {
    /// Claims `max` bytes for the value of a small record, if an open batch has room for them.
    #[inline(always)]
    pub fn claim_short<'a>(
        &'a self,
        accumulator: &'a Accumulator,
        record: &Record<'_>,
        max: usize,
        caller: &impl Caller,
    ) -> Option<Claimed<'a>> {
        if has_value(record) {
            return None;
        }
        let timestamp = record.timestamp.unwrap_or_else(|| caller.unix_millis());
        let short = Short::claimed(record, max, timestamp)?;
        let (partition, claim, reserved) = self.join_inlined(accumulator, &short, caller)?;
        let (reserved, receipt) = (reserved?, claim.into_receipt(record.info(timestamp)));
        let room = ValueRoom::new(reserved.size(), max, &record.headers);
        let (partition, hearers) = (Cow::Borrowed(partition), Hearers::of(record));
        let open = Some(Open { partition, reserved, receipt, hearers });
        Some(Claimed { accumulator, topic: self, room, open })
    }

    /// Claims `max` bytes for the value of any record. `send` must [append](Self::append) the record
    /// that it is given to this topic, and may wait to do so.
    ///
    /// # Errors
    /// Why there is no claim, and the record as it was.
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn claim_by<'a, 'r>(
        &'a self,
        accumulator: &'a Accumulator,
        record: Record<'r>,
        max: usize,
        send: impl FnOnce(&mut Record<'r, Claimant>) -> Result<Receipt, Error>,
    ) -> Result<Claimed<'a>, (Error, Record<'r>)> {
        let refused = |refusal| Error::refused(refusal, self.name(), record.partition);
        if has_value(&record) {
            return Err((refused(Refusal::ClaimWithValue), record));
        }
        if accumulator.observer.get().is_some() {
            return Err((refused(Refusal::ClaimIntercepted), record));
        }
        let empty = record.value;
        let mut record = record.with_value(Value::InPlace(max), Claimant::default());
        let receipt = match send(&mut record) {
            Ok(receipt) => receipt,
            Err(error) => return Err((error, record.with_value(empty, ()))),
        };
        let (partition, reserved) = record.writer.0.take().expect("the record was appended");
        let room = ValueRoom::new(reserved.size(), max, &record.headers);
        let (partition, hearers) = (Cow::Owned(partition), Hearers::of(&record));
        let open = Some(Open { partition, reserved, receipt, hearers });
        Ok(Claimed { accumulator, topic: self, room, open })
    }
}

#[inline(always)]
fn has_value(record: &Record<'_>) -> bool {
    record.value_len().is_some_and(|len| len > 0)
}

impl Claimed<'_> {
    /// The room for the value. It holds whatever was in the slab.
    #[inline(always)]
    pub fn value(&self) -> &[u8] {
        let Some(Open { reserved, .. }) = &self.open else { return &[] };
        &reserved.bytes(&self.accumulator.budget.slab)[self.room.range()]
    }

    /// The same, to write to.
    #[inline(always)]
    pub fn value_mut(&mut self) -> &mut [u8] {
        let Some(Open { reserved, .. }) = &mut self.open else { return &mut [] };
        &mut reserved.bytes_mut(&self.accumulator.budget.slab)[self.room.range()]
    }

    /// Accepts the record, with the first `len` bytes as its value.
    ///
    /// # Errors
    /// There are not that many, or this is a forked child.
    #[inline(always)]
    pub fn commit(mut self, len: usize) -> Result<Receipt, Error> {
        let (accumulator, room) = (self.accumulator, self.room);
        let may_commit = len <= room.max() as usize && !accumulator.is_inherited();
        let Some(open) = self.open.take_if(|_| may_commit) else {
            return Err(refused_commit(accumulator, self.topic, len, room.max()));
        };
        // It owns nothing now, and its drop would be a call that the compiler does not inline.
        std::mem::forget(self);
        let Open { partition, reserved, mut receipt, hearers } = open;
        let info = receipt.info_mut();
        info.value_len = len as i32;
        if reserved.commit(&accumulator.budget.slab, room, *info, hearers) {
            accumulator.announce(&partition, Work::Urgent);
        }
        Ok(receipt)
    }
}

#[cold]
fn refused_commit(accumulator: &Accumulator, topic: &Topic, len: usize, max: u32) -> Error {
    let refusal = match accumulator.is_inherited() {
        true => Refusal::Forked,
        false => Refusal::BeyondClaim { len, max },
    };
    let error = Error::refused(refusal, topic.name(), None);
    accumulator.count_refusal(&error);
    error
}

impl Drop for Claimed<'_> {
    fn drop(&mut self) {
        let Some(Open { partition, reserved, mut receipt, hearers: _hearers }) = self.open.take()
        else {
            return;
        };
        let (accumulator, timestamp) = (self.accumulator, receipt.info_mut().timestamp);
        // In a forked child the record is still the parent's, and a buffer file is shared with it.
        if !accumulator.is_inherited()
            && reserved.withdraw(&accumulator.budget.slab, self.room, timestamp)
        {
            accumulator.announce(&partition, Work::Urgent);
        }
    }
}

impl Claimant {
    /// If `entry` is a claim's, tells its writer what it has reserved in `partition`.
    #[inline(always)]
    pub(super) fn give(entry: &impl Entry, partition: &Arc<Partition>, reserved: Option<Reserved>) {
        if let Some(reserved) = reserved
            && let Some(claimant) = entry.record().writer.claimant()
            && let Some(Self(place)) = claimant.downcast_ref::<Self>()
        {
            place.set(Some((partition.clone(), reserved)));
        }
    }
}

impl Fill for Claimant {
    fn fill(&self, _: &mut [u8]) -> bool {
        true
    }

    fn was_withdrawn(&self) -> bool {
        false
    }

    fn claimant(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl fmt::Debug for Claimant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claimant").finish_non_exhaustive()
    }
}
