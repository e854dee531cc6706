//! Appending many records at once.
//!
//! A burst is read a *chunk* at a time. The records of a chunk that go to one partition are a *group*,
//! which is reserved and committed as one [`Stretch`](crate::buffer::slab::Stretch). A chunk ends at a
//! record that cannot join an open batch, and the caller sends that one by itself.
//!
//! 1. The application's iterator runs only while nothing is reserved, so it cannot hold a batch up.
//! 2. The accepted records are always the first of the burst. So every group is reserved before any is
//!    written. If a group's batch has been sealed meanwhile, its records are appended one by one. If
//!    one of those is refused, the later records of the other groups are withdrawn.
//! 3. That holds for what a crash leaves in a buffer file too, since a program resumes after the file's
//!    last token. So with a file a chunk has one group, and records are written in the burst's order.

use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use arrayvec::ArrayVec;

use super::append::Attempt;
use super::{Accumulator, Caller, Partition, Receipts, Topic};
use crate::buffer::memory::prefetch_to_read;
use crate::buffer::signal::Work;
use crate::buffer::slab::{Outline, Stretch};
use crate::encoding::record::{Entry, Measured};
use crate::encoding::short::{AnyShort, Fields};
use crate::types::in_place::Fill;
use crate::types::outcome::QueueId;
use crate::types::record::{Record, address, owns_memory};

/// A chunk is on the stack, and must stay in the first-level cache.
const CHUNK_LEN: usize = 64;
/// The table that finds a partition's group is never more than half full.
const SLOTS: usize = 2 * CHUNK_LEN;
/// Groups are written in another order than records come in, which the processor cannot foresee. So
/// this much of each value is fetched as its record is read.
const PREFETCHED_LEN: usize = 128;
const NONE: u8 = u8::MAX;

/// The records of a burst that have not been accepted, in order.
///
/// `T` is the iterator's item. If it were written so, rustc could not tell that a future which holds
/// this is `Send`, for an iterator with a closure.
#[derive(Debug)]
pub struct Unsent<T, I> {
    /// These two have the records that were read from `rest` ahead of time. The second is empty, and
    /// has no memory, unless a chunk was cut short (rule 2).
    next: Option<T>,
    ahead: VecDeque<T>,
    rest: std::iter::Fuse<I>,
}

impl<I: Iterator> Unsent<I::Item, I> {
    /// All of a burst.
    pub fn new(records: I) -> Self {
        Self { next: None, ahead: VecDeque::new(), rest: records.fuse() }
    }

    /// Returns the record that was taken last, which has been refused.
    pub fn put_back(&mut self, record: I::Item) {
        self.next = Some(record);
    }

    fn take_read(&mut self) -> Option<I::Item> {
        self.next.take().or_else(|| self.ahead.pop_front())
    }
}

impl<I: Iterator> Iterator for Unsent<I::Item, I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.take_read().or_else(|| self.rest.next())
    }
}

/// The records of a chunk that have been outlined, and the group that each is in.
struct Chunk<'a, 'r> {
    accumulator: &'a Accumulator,
    topic: &'a Topic,
    /// It is empty if every record has to go by itself.
    table: &'a [Arc<Partition>],
    fields: ArrayVec<Fields<'r>, CHUNK_LEN>,
    /// Some record has allocated for its headers.
    owns_headers: bool,
    groups: ArrayVec<Group<'a>, CHUNK_LEN>,
    /// Finds a group by the number of its partition.
    slots: [u8; SLOTS],
    /// For each record, the next of its group.
    links: [u8; CHUNK_LEN],
}

struct Group<'a> {
    /// The number of its partition.
    index: usize,
    outline: Outline<'a>,
    first: u8,
    last: u8,
}

impl Topic {
    /// Appends records for as long as they can join open batches. It returns the first that cannot,
    /// which the caller must send before it calls this again, or `None` at the end of the burst.
    ///
    /// Like [`append`](Self::append), it never locks or waits.
    #[inline]
    pub fn append_all<'r, W: Fill, I: Iterator<Item = Record<'r, W>>>(
        &self,
        accumulator: &Accumulator,
        (unsent, queue): (&mut Unsent<I::Item, I>, QueueId),
        caller: &impl Caller,
        receipts: &mut Receipts,
    ) -> Option<Record<'r, W>> {
        if let read @ Some(_) = unsent.take_read() {
            return read;
        }
        let mut records = ArrayVec::<_, CHUNK_LEN>::new();
        loop {
            // An interceptor has to see each record before it is measured.
            let table =
                self.open_table(accumulator).filter(|_| accumulator.observer.get().is_none());
            let mut chunk = Chunk {
                accumulator,
                topic: self,
                table: table.unwrap_or_default(),
                fields: ArrayVec::new(),
                owns_headers: false,
                groups: ArrayVec::new(),
                slots: [NONE; _],
                links: [NONE; _],
            };
            chunk.read((&mut unsent.rest, queue), caller, &mut records);
            let accepted = chunk.append(&records, caller, receipts);
            if accepted < CHUNK_LEN {
                unsent.ahead.extend(records.drain(records.len().min(accepted + 1)..));
                let next = (records.len() > accepted).then(|| records.pop()).flatten();
                chunk.clear(&mut records);
                return next;
            }
            chunk.clear(&mut records);
        }
    }
}

impl<'r> Chunk<'_, 'r> {
    /// Moves records from `source` and outlines each, until the chunk is full or one cannot be outlined.
    #[inline(always)]
    fn read<W: Fill>(
        &mut self,
        (source, queue): (&mut impl Iterator<Item = Record<'r, W>>, QueueId),
        caller: &impl Caller,
        records: &mut ArrayVec<Record<'r, W>, CHUNK_LEN>,
    ) {
        let sticky = self.topic.healthy_sticky(self.table, self.accumulator, caller);
        let (defaults, mut last) = ((caller.unix_millis(), sticky), None);
        while !records.is_full()
            && let Some(record) = source.next()
        {
            // While nothing needs its address, the record stays in registers until it is pushed, and all
            // that the iterator leaves out of it costs nothing. A cleanup would, and so would its headers.
            let record = ManuallyDrop::new(record);
            address(&*record, queue);
            let is_outlined = if record.headers.is_empty() {
                let outlined = self.outline::<false>(&record, defaults, &mut last);
                mem::forget(records.try_push(ManuallyDrop::into_inner(record)));
                outlined.is_some()
            } else {
                mem::forget(records.try_push(ManuallyDrop::into_inner(record)));
                records
                    .last()
                    .and_then(|it| self.outline::<true>(it, defaults, &mut last))
                    .is_some()
            };
            if !is_outlined {
                return;
            }
        }
    }

    /// The time and the sticky partition are for a record that has none of its own.
    /// `last` has the partition and the group of the record before, which this one often shares.
    #[inline(always)]
    fn outline<const HEADERS: bool>(
        &mut self,
        record: &Record<'r, impl Fill>,
        (unix_millis, sticky): (i64, Option<usize>),
        last: &mut Option<(usize, usize)>,
    ) -> Option<()> {
        let &mut Self { accumulator, topic, table, .. } = self;
        let timestamp = record.timestamp.unwrap_or(unix_millis);
        let fields = Fields::of::<HEADERS>(record, timestamp).filter(|_| !table.is_empty())?;
        let index = topic.index_for(table, accumulator, (record, timestamp), || sticky)?;
        let at = match *last {
            Some((known, at)) if known == index => at,
            _ => {
                prefetch_to_read(&fields.value()[..fields.value().len().min(PREFETCHED_LEN)]);
                last.insert((index, self.group_of(index)?)).1
            }
        };
        let (group, place) = (&mut self.groups[at], self.fields.len() as u8);
        group.outline.add(&AnyShort::of(record, fields)).then_some(())?;
        *self.links.get_mut(usize::from(group.last)).unwrap_or(&mut group.first) = place;
        group.last = place;
        self.fields.push(fields);
        self.owns_headers |= owns_memory(record);
        Some(())
    }

    /// Drops the accepted records, whose callbacks have been taken.
    #[inline(always)]
    fn clear<W>(&self, records: &mut ArrayVec<Record<'r, W>, CHUNK_LEN>) {
        match self.owns_headers {
            true => records.clear(),
            false => records.drain(..).for_each(mem::forget),
        }
    }

    /// `None` if there is no such partition, it has no batch to join, or rule 3 forbids another group.
    #[inline(always)]
    fn group_of(&mut self, index: usize) -> Option<usize> {
        let mut slot = index % SLOTS;
        while let Some(group) = self.groups.get(usize::from(self.slots[slot])) {
            if group.index == index {
                return Some(self.slots[slot].into());
            }
            slot = (slot + 1) % SLOTS;
        }
        if self.accumulator.budget.slab.is_in_file() && !self.groups.is_empty() {
            return None;
        }
        let (at, outline) = (self.groups.len(), self.table.get(index)?.ring.outline()?);
        self.groups.push(Group { index, outline, first: NONE, last: NONE });
        self.slots[slot] = at as u8;
        Some(at)
    }

    /// Appends the records that were outlined, and returns how many of them are accepted.
    #[inline(never)]
    fn append(
        &mut self,
        records: &[Record<'_, impl Fill>],
        caller: &impl Caller,
        receipts: &mut Receipts,
    ) -> usize {
        let &mut Self { accumulator, topic, table, ref fields, ref links, .. } = self;
        let places = |first: u8| {
            let valid = |place: u8| Some(usize::from(place)).filter(|place| *place < CHUNK_LEN);
            std::iter::successors(valid(first), move |place| valid(links[*place]))
        };
        let mut stretches = ArrayVec::<(&Arc<Partition>, u8, Stretch<'_>), CHUNK_LEN>::new();
        let mut unreserved = None;
        for Group { index, outline, first, .. } in &mut self.groups {
            let partition = &table[*index];
            match outline.reserve() {
                Some(stretch) => stretches.push((partition, *first, stretch)),
                None => places(*first).for_each(|place| {
                    unreserved.get_or_insert([None; CHUNK_LEN])[place] = Some(partition);
                }),
            }
        }

        let mut append_alone = |place: usize, partition: &Arc<Partition>| {
            let timestamp = AnyShort::of(&records[place], fields[place]).timestamp();
            let record = &Measured::new(&records[place], timestamp);
            let appended =
                partition.append(&Attempt { accumulator, topic, record, caller, turn: None });
            appended.map(|(claim, _)| receipts.add(accumulator, claim.into())).is_ok()
        };
        let refused = unreserved.as_ref().and_then(|partitions| {
            (0..CHUNK_LEN)
                .find(|place| partitions[*place].is_some_and(|it| !append_alone(*place, it)))
        });
        let accepted = refused.unwrap_or(fields.len());

        for (partition, first, stretch) in stretches.drain(..) {
            let entry = |place: usize| AnyShort::of(&records[place], fields[place]);
            let (span, completed) = match refused {
                None => stretch.commit(places(first).map(|place| (entry(place), true))),
                Some(_) => {
                    stretch.commit(places(first).map(|place| (entry(place), place < accepted)))
                }
            };
            if completed {
                accumulator.announce(partition, Work::Urgent);
            }
            receipts.add(accumulator, span);
        }
        accepted
    }
}
