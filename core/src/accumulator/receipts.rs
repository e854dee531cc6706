//! The receipts of a burst: one [`Span`] for each stretch of records that it has in a batch.
//!
//! A few spans fit in the value itself. More go into a list that the producer has made in advance, and
//! gets back afterwards, so that a send need not allocate one.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use arrayvec::ArrayVec;
use crossbeam_utils::atomic::AtomicCell;

use super::{Accumulator, Receipt};
use crate::buffer::residency::Footprint;
use crate::buffer::ticket::{Listening, Span};
use crate::types::error::Error;

const INLINE_SPANS: usize = 4;
/// The lists of one producer, and the spans that each has room for at first.
const LISTS: usize = 32;
const LIST_LEN: usize = 256;
/// A list that has grown beyond this gives the memory back when its burst is over.
const LIST_LEN_MAX: usize = 16 * LIST_LEN;

/// What the outcomes of a burst's accepted records are read from.
#[derive(Default)]
pub struct Receipts {
    len: usize,
    inline: ArrayVec<Span, INLINE_SPANS>,
    more: Option<Borrowed>,
    /// How many of the spans are known to have all their outcomes.
    settled: usize,
    listening: Listening,
}

/// Each place has a list, unless that is borrowed.
#[derive(Clone)]
pub(super) struct SpareLists(Arc<[AtomicCell<Option<Box<List>>>; LISTS]>);

const _: () = assert!(AtomicCell::<Option<Box<List>>>::is_lock_free());

struct List(Vec<Span>);

struct Borrowed {
    /// Only its drop takes this.
    list: Option<Box<List>>,
    spares: SpareLists,
    place: usize,
}

impl SpareLists {
    pub(super) fn new() -> Self {
        Self(Arc::new(std::array::from_fn(|_| AtomicCell::new(Some(List::new())))))
    }

    /// A list that is borrowed is left out, because its burst may be writing to it.
    pub(super) fn trace(&self, footprint: &mut Footprint) {
        footprint.add_shared(&self.0);
        for place in self.0.iter() {
            let Some(mut list) = place.take() else { continue };
            footprint.add(&*list);
            footprint.add(list.0.spare_capacity_mut());
            place.store(Some(list));
        }
    }

    #[cold]
    fn borrow(&self) -> Borrowed {
        let found = self.0.iter().enumerate().find_map(|(place, list)| Some((place, list.take()?)));
        let (place, list) = found.unwrap_or_else(|| (LISTS, List::new()));
        Borrowed { list: Some(list), spares: self.clone(), place }
    }
}

impl List {
    fn new() -> Box<Self> {
        Box::new(Self(Vec::with_capacity(LIST_LEN)))
    }

    /// A long burst forgets the records that are written, so its list is bounded by the slab.
    #[cold]
    fn make_room(&mut self) {
        self.0.retain(|span| !span.is_written());
        self.0.reserve(self.0.len());
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        if let (Some(mut list), Some(place)) = (self.list.take(), self.spares.0.get(self.place)) {
            list.0.clear();
            list.0.shrink_to(LIST_LEN_MAX);
            place.store(Some(list));
        }
    }
}

impl Receipts {
    /// How many records have been accepted.
    pub fn count(&self) -> usize {
        self.len
    }

    /// Adds a record that was sent by itself.
    pub fn push(&mut self, accumulator: &Accumulator, receipt: Receipt) {
        self.add(accumulator, receipt.into());
    }

    /// Is ready once every record has its outcome, with the first error if there is one.
    pub fn poll(&mut self, waker: &Waker) -> Poll<Result<(), Error>> {
        let Self { inline, more, settled, listening, .. } = self;
        for span in spans(inline, more).skip(*settled) {
            ready!(span.poll(waker, listening));
            *settled += 1;
        }
        Poll::Ready(self.failures().next().map_or(Ok(()), Err))
    }

    /// The errors of the records that have failed so far. Each counts as heard once it is given.
    pub fn failures(&self) -> impl Iterator<Item = Error> {
        spans(&self.inline, &self.more).flat_map(Span::failures)
    }

    #[inline]
    pub(super) fn add(&mut self, accumulator: &Accumulator, mut span: Span) {
        self.len += span.len();
        if self.more.is_none() {
            let unjoined = join(self.inline.last_mut(), span);
            let Some(Err(full)) = unjoined.map(|span| self.inline.try_push(span)) else { return };
            span = full.element();
        }
        let more = self.more.get_or_insert_with(|| accumulator.spare_lists.borrow());
        if let Some(list) = &mut more.list
            && let Some(span) = join(list.0.last_mut(), span)
        {
            if list.0.len() == list.0.capacity() {
                list.make_room();
            }
            list.0.push(span);
        }
    }
}

/// Hands `span` back unless it has become a part of the `last` one.
#[inline(always)]
fn join(last: Option<&mut Span>, span: Span) -> Option<Span> {
    match last {
        Some(last) => last.extend(span),
        None => Some(span),
    }
}

fn spans<'a>(inline: &'a [Span], more: &'a Option<Borrowed>) -> impl Iterator<Item = &'a Span> {
    let list = more.as_ref().and_then(|more| more.list.as_ref());
    inline.iter().chain(list.map_or(&[][..], |list| &list.0))
}

impl fmt::Debug for Receipts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipts").field("count", &self.len).finish_non_exhaustive()
    }
}
