//! Reading one record's outcome from its ticket. The rules cited here are those of the ticket's file.

use std::task::{Poll, Waker};

use super::{Forwarding, Ticket, TicketRef};
use crate::base::sync::atomic::Ordering::Acquire;
use crate::base::sync::lock;
use crate::types::error::{Error, ErrorKind, Failure, Fate};
use crate::types::outcome::{RecordInfo, Resolution, Written};
use crate::types::unheard::UnheardBits;

pub(super) const NO_WAKER: u32 = u32::MAX;

/// A [`Receipt`] without the parts that the sending thread already has. It fits in two registers.
#[derive(Debug)]
pub(crate) struct Claim {
    pub(super) reference: TicketRef,
    pub(super) index: u32,
}

impl Claim {
    /// Whether its record is the first of its batch.
    #[inline(always)]
    pub(crate) fn is_first(&self) -> bool {
        self.index == 0
    }

    #[inline(always)]
    pub(crate) fn into_receipt(self, info: RecordInfo) -> Receipt {
        Receipt { reference: self.reference, info, index: self.index, waker_slot: NO_WAKER }
    }
}

/// What an accepted record's outcome is read from.
#[derive(Debug)]
pub struct Receipt {
    pub(super) reference: TicketRef,
    info: RecordInfo,
    pub(super) index: u32,
    /// Where in the ticket's list our waker is, so that polling again replaces it.
    waker_slot: u32,
}

impl Receipt {
    /// What its outcome will say of the record itself.
    #[inline(always)]
    pub(crate) fn info_mut(&mut self) -> &mut RecordInfo {
        &mut self.info
    }

    /// The outcome, if there is one yet.
    pub fn result(&self) -> Option<Result<Written, Error>> {
        self.reference.result(self.index, self.info)
    }

    /// Notes that the application has been given this record's error.
    pub fn hear(&self) {
        self.with_unheard(UnheardBits::hear);
    }

    /// Lends the bits that say which failures of its batch were heard, with the record's index.
    pub(crate) fn with_unheard(&self, visit: impl FnOnce(&UnheardBits, u32)) {
        self.reference.with_unheard(self.index, visit);
    }

    /// The outcome, if there is one yet. If not, `waker` is woken when there is.
    ///
    /// It is inlined because an outcome is stored field by field, and each copy of it then stalls.
    #[inline(always)]
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<Written, Error>> {
        if self.listen(waker) {
            return Poll::Pending;
        }
        self.reference.result(self.index, self.info).map_or(Poll::Pending, Poll::Ready)
    }

    /// Has `waker` woken when there is an outcome. Returns false if there is one already.
    fn listen(&mut self, waker: &Waker) -> bool {
        while self.reference.locate(self.index).is_err() && !self.reference.is_inherited() {
            if let Some((part, index)) = self.reference.part(self.index) {
                (self.reference, self.index, self.waker_slot) = (part.share(), index, NO_WAKER);
            }
            if self.reference.ticket().listen(waker, &mut self.waker_slot) {
                return true;
            }
        }
        false
    }
}

impl Ticket {
    /// Has `waker` woken when it is resolved, unless it is already. `slot` is where an earlier call
    /// put the waker that this one replaces.
    pub(super) fn listen(&self, waker: &Waker, slot: &mut u32) -> bool {
        let mut wakers = lock(&self.wakers);
        // The promise sets the flag before it takes this lock, so one of us sees the other.
        if self.resolved.load(Acquire) {
            return false;
        }
        match wakers.get_mut(*slot as usize) {
            Some(earlier) => earlier.clone_from(waker),
            None => {
                *slot = wakers.len() as u32;
                wakers.push(waker.clone());
            }
        }
        true
    }
}

impl TicketRef {
    /// The outcome of the record at `index`, if there is one yet.
    #[inline(always)]
    pub(super) fn result(&self, index: u32, info: RecordInfo) -> Option<Result<Written, Error>> {
        let result = self.read(index, |resolution, index| match resolution {
            Some(resolution) => resolution.result(index, info),
            None => Err(unknown(|| Failure::new(ErrorKind::Closed, "the sender thread stopped"))),
        });
        result.or_else(|| self.is_inherited().then(|| Err(unknown(Failure::forked))))
    }

    /// In a forked child no outcome will come, though the parent goes on sending the record.
    fn is_inherited(&self) -> bool {
        self.ticket().origin.is_a_parent()
    }

    pub(super) fn with_unheard(&self, index: u32, visit: impl FnOnce(&UnheardBits, u32)) {
        self.read(index, |resolution, index| {
            resolution.map(|it| visit(&it.verdicts.unheard, index))
        });
    }

    /// Once the record at `index` has an outcome, lends what its ticket says, with its index there.
    #[inline(always)]
    pub(super) fn read<T>(
        &self,
        index: u32,
        visit: impl FnOnce(Option<&Resolution>, u32) -> T,
    ) -> Option<T> {
        let (ticket, index) = self.locate(index).ok()?;
        // SAFETY: `resolved` is set, so the promise has finished writing (rule 4). Nothing writes
        // again until the last holder is gone, and `ticket` is borrowed from a holder.
        Some(ticket.resolution.with(|cell| visit(unsafe { &*cell }.as_deref(), index)))
    }

    /// The resolved ticket that has the outcome of the record at `index`, and its index there. Or else
    /// the ticket that it waits for.
    #[inline]
    pub(super) fn locate(&self, index: u32) -> Result<(&Ticket, u32), &Ticket> {
        let own = self.ticket();
        if !own.resolved.load(Acquire) {
            return Err(own);
        }
        let Some((part, index)) = self.part(index) else { return Ok((own, index)) };
        let part = part.ticket();
        if part.resolved.load(Acquire) { Ok((part, index)) } else { Err(part) }
    }

    /// If the ticket has been forwarded, that of the record's part and its index there (rule 6).
    fn part(&self, index: u32) -> Option<(&Self, u32)> {
        let Forwarding { parts, places } = self.forwarding()?;
        let place = places[index as usize];
        Some((&parts[usize::from(place.part)], place.index.into()))
    }
}

#[cold]
fn unknown(failure: fn() -> Failure) -> Error {
    failure().fate(Fate::Unknown).into()
}
