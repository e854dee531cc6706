//! Where a topic's records wait while its partitions are not known, with `metadata.wait=false`.
//!
//! The *holding ring* is a ring like a partition's. When the partitions come, sends switch over to
//! them with no lock, and the sender *places* the held records on their partitions:
//!
//! 1. A send that finds no table appends to the holding ring.
//! 2. The sender publishes the table, and then closes the holding ring. So a send that finds the ring
//!    closed also finds the table, and a steady stream cannot keep the switch from ending.
//! 3. The partitions take nothing from their own rings until the holding ring is closed and empty. So
//!    a held record goes ahead of all that were appended directly, even if its writer stalls.
//!
//! A send that begins after a direct one has returned finds the table too, so rule 3 reorders only
//! sends that overlapped.

use std::sync::Arc;

use super::append::Attempt;
use super::budget::{Budget, HOLDING, Standing};
use super::{Partition, Topic};
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::sync::atomic::{AtomicU8, AtomicUsize};
use crate::base::sync::{Mutex, lock};
use crate::buffer::ring::{Consumer, Ring, Vacancy};
use crate::buffer::ticket::Claim;
use crate::encoding::held::Held;
use crate::types::error::{Refusal, Room};

/// The number of the first batch in a holding ring. Those from a buffer file are numbered below it.
pub(crate) const FIRST_HELD_BATCH: u64 = 1 << 32;
/// A topic is new until it has been refused more often than this, which by default takes 0.7 s.
const MISSES_WHILE_NEW: u8 = 3;

#[derive(Debug)]
pub(crate) struct Holding {
    /// The ring, in a partition that has no number and is in no table.
    pub(super) partition: Arc<Partition>,
    /// An application thread makes the ring, and the sender collects this.
    consumer: Mutex<Option<Consumer>>,
    /// This topic's part of the pages on the [`HOLDING`] account.
    pages: AtomicUsize,
    /// How many answers have come without the topic's partitions.
    misses: AtomicU8,
}

impl Holding {
    pub(super) fn new(budget: &Budget, topic: &str) -> Self {
        let (ring, consumer) = Ring::new(budget.slab.clone(), (topic, -1), FIRST_HELD_BATCH);
        let partition = Arc::new(Partition::new(ring));
        partition.set_account(HOLDING);
        let consumer = Mutex::new(Some(consumer));
        Self { partition, consumer, pages: AtomicUsize::new(0), misses: AtomicU8::new(0) }
    }

    /// Gives the sender its side of the ring, the first time that it asks.
    pub(crate) fn collect(&self) -> Option<(Arc<Partition>, Consumer)> {
        Some((self.partition.clone(), lock(&self.consumer).take()?))
    }

    pub(crate) fn charge(&self, pages: usize) {
        self.pages.fetch_add(pages, Relaxed);
    }

    pub(crate) fn refund(&self, pages: usize) {
        self.pages.fetch_sub(pages, Relaxed);
    }

    pub(super) fn note_miss(&self) {
        self.misses.store(self.misses.load(Relaxed).saturating_add(1), Relaxed);
    }

    /// Rule 2, once the table is published.
    pub(super) fn close(&self) {
        self.partition.ring.close();
    }

    /// Rule 1.
    pub(super) fn append(&self, attempt: &Attempt<'_>) -> Result<Claim, Refusal> {
        if attempt.topic.first_waiter.is_ahead_of(attempt.turn) {
            return Err(Refusal::Behind);
        }
        let record = &Held(attempt.record);
        let try_open = |vacancy| self.try_open(vacancy, record, attempt);
        self.partition.join_or_open(record, attempt, try_open).map(|(claim, _)| claim)
    }

    fn try_open(
        &self,
        vacancy: Vacancy,
        record: &Held<'_>,
        attempt: &Attempt<'_>,
    ) -> Result<Claim, Room> {
        let (partition, accumulator) = (&self.partition, attempt.accumulator);
        let standing = match self.misses.load(Relaxed) {
            0 => Standing::Unanswered,
            1..=MISSES_WHILE_NEW => Standing::New,
            _ => Standing::Missing,
        };
        let (hint, held) = (partition.hint_for(attempt, HOLDING), self.pages.load(Relaxed));
        let draft =
            accumulator.budget.draft_held(record, hint, (standing, held), attempt.caller.now())?;
        let pages = draft.pages();
        self.charge(pages);
        partition.open(vacancy, draft, HOLDING, accumulator).ok_or_else(|| {
            self.refund(pages);
            Room::Pages(HOLDING)
        })
    }
}

impl Topic {
    /// Whether records wait for its partitions.
    pub(crate) fn holds_records(&self) -> bool {
        self.holding.as_ref().is_some_and(|holding| holding.pages.load(Relaxed) > 0)
    }
}
