//! Guessing where a partition's open batch is, so that a send can fetch it early.
//!
//! An append follows a chain: the ring's head, the batch's descriptor, and then its ticket and the end of
//! its records. With hundreds of partitions each link has left the cache, and the misses come one after
//! another. So the page that a partition's batch last started at is kept in one small table, which does
//! stay in the cache, and the rest of the chain is fetched while the head is on its way.
//!
//! A guess is used only to prefetch. So a stale one, or that of another partition, costs only time.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16};

use super::{Partition, Topic};
use crate::buffer::residency::Footprint;
use crate::buffer::slab::Slab;

/// The batches of fewer busy partitions stay in the cache.
const PARTITIONS_MIN: usize = 256;
/// More partitions than this share their guesses.
const SLOTS: usize = if cfg!(loom) { 1 } else { 1 << 14 };

#[derive(Debug)]
pub(crate) struct Guesses {
    are_used: AtomicBool,
    pages: Box<[AtomicU16; SLOTS]>,
}

impl Guesses {
    pub(super) fn new() -> Self {
        let pages = Box::new([const { AtomicU16::new(0) }; SLOTS]);
        Self { are_used: AtomicBool::new(false), pages }
    }

    /// The sender tells it how many partitions have records on their way.
    pub(crate) fn set_busy_partitions(&self, count: usize) {
        let are_useful = count >= PARTITIONS_MIN;
        if self.are_used() != are_useful {
            self.are_used.store(are_useful, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn are_used(&self) -> bool {
        self.are_used.load(Relaxed)
    }

    /// Fetches what an append to the topic's partition `number` is likely to write, and corrects the guess.
    #[inline(never)]
    pub(super) fn prefetch(
        &self,
        slab: &Slab,
        topic: &Topic,
        number: usize,
        partition: &Partition,
    ) {
        let guess = &self.pages[topic.first_guess.load(Relaxed).wrapping_add(number) % SLOTS];
        let (page, newest) = (guess.load(Relaxed), partition.ring.newest_page());
        slab.prefetch_append(page.into());
        if let Some(newest) = newest.filter(|newest| *newest != usize::from(page)) {
            guess.store(newest as u16, Relaxed);
        }
    }

    pub(super) fn trace(&self, footprint: &mut Footprint) {
        footprint.add(&*self.pages);
    }
}
