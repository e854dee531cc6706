//! One holder of a ticket that stands for several. The rules cited here are those of the ticket's file.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::task::{Poll, Waker};

use super::receipt::NO_WAKER;
use super::{Claim, Receipt, TicketRef, TicketSlot};
use crate::types::error::Error;
use crate::types::outcome::{RecordInfo, Resolution};
use crate::types::unheard::UnheardBits;

/// The receipts of consecutive records of one batch. A batch has fewer than 2^16 records.
#[derive(Debug)]
pub(crate) struct Span {
    reference: ManuallyDrop<TicketRef>,
    first: u16,
    end: u16,
    /// How many of the ticket's `holders` it is (rule 2). Withdrawn records count too.
    holds: u32,
}

/// Where a wait for some spans has left its waker, so that polling again replaces it.
#[derive(Debug, Default)]
pub(crate) struct Listening {
    ticket_address: usize,
    slot: u32,
}

impl TicketSlot {
    /// # Safety
    /// As for [`claim`](Self::claim), for each of `reserved` records, which is at least one.
    #[inline(always)]
    pub(in crate::buffer) unsafe fn span(&self, kept: Range<u32>, reserved: u32) -> Span {
        // SAFETY: the caller guarantees it.
        let span = Span::from(unsafe { self.claim(kept.start) });
        span.widened(kept.end as u16, reserved)
    }
}

impl From<Claim> for Span {
    #[inline(always)]
    fn from(Claim { reference, index }: Claim) -> Self {
        let (reference, first) = (ManuallyDrop::new(reference), index as u16);
        Self { reference, first, end: first + 1, holds: 1 }
    }
}

impl From<Receipt> for Span {
    #[inline(always)]
    fn from(Receipt { reference, index, .. }: Receipt) -> Self {
        Claim { reference, index }.into()
    }
}

impl Span {
    pub(crate) fn len(&self) -> usize {
        self.indexes().len()
    }

    /// Takes in `next` if its records follow its own in the same batch, and otherwise hands it back.
    #[inline(always)]
    pub(crate) fn extend(&mut self, next: Self) -> Option<Self> {
        if (self.reference.0, self.end) != (next.reference.0, next.first) {
            return Some(next);
        }
        let next = ManuallyDrop::new(next);
        (self.end, self.holds) = (next.end, self.holds + next.holds);
        None
    }

    /// Whether it is quick to see that all of its records are written.
    pub(crate) fn is_written(&self) -> bool {
        let is_whole =
            |it: Option<&Resolution>, _| it.is_some_and(|it| !it.verdicts.has_failures());
        // The parts of a forwarded ticket each have their own verdicts.
        self.len() == 0
            || self.reference.read(self.first.into(), is_whole) == Some(true)
                && self.reference.forwarding().is_none()
    }

    /// Is ready once each of its records has an outcome. Until then `waker` is woken for each batch.
    pub(crate) fn poll(&self, waker: &Waker, listening: &mut Listening) -> Poll<()> {
        while !self.is_written()
            && let Some(ticket) =
                self.indexes().find_map(|index| self.reference.locate(index).err())
            && !ticket.origin.is_a_parent()
        {
            let ticket_address = std::ptr::from_ref(ticket).addr();
            if listening.ticket_address != ticket_address {
                *listening = Listening { ticket_address, slot: NO_WAKER };
            }
            if ticket.listen(waker, &mut listening.slot) {
                return Poll::Pending;
            }
        }
        Poll::Ready(())
    }

    /// The errors of those of its records that have failed so far. Each counts as heard once it is given.
    pub(crate) fn failures(&self) -> impl Iterator<Item = Error> {
        let suspects = if self.is_written() { 0..0 } else { self.indexes() };
        suspects.filter_map(|index| {
            let error = self.reference.result(index, RecordInfo::default())?.err()?;
            self.reference.with_unheard(index, UnheardBits::hear);
            Some(error)
        })
    }

    fn indexes(&self) -> Range<u32> {
        self.first.into()..self.end.into()
    }

    #[inline(always)]
    fn widened(mut self, end: u16, holds: u32) -> Self {
        (self.end, self.holds) = (end, holds);
        self
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it is that many holders, and its reference is neither used again nor dropped.
        unsafe { self.reference.release(self.holds as i32) };
    }
}
