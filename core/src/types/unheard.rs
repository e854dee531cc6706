//! Which failed records the application has heard of.
//!
//! One failure can be heard in several ways, and must be counted once. So each failed record has a
//! bit, and whoever sets it adds one to a count of failures heard. Polling a token does that, so it
//! takes no lock. A flush reports all failures up to some moment without naming them, so there is a
//! count for each [`Period`] between two such moments. The counts hand over no other data, and are
//! relaxed.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// The failures between the answers to two flushes or marks.
#[derive(Debug, Default)]
pub(crate) struct Period {
    failed: AtomicU64,
    heard: AtomicU64,
    /// A flush has reported all of them.
    is_reported: AtomicBool,
}

impl Period {
    pub(crate) fn add_failures(&self, records: u64) {
        self.failed.fetch_add(records, Relaxed);
    }

    pub(crate) fn unheard(&self) -> u64 {
        match self.is_reported.load(Relaxed) {
            true => 0,
            false => self.failed.load(Relaxed).saturating_sub(self.heard.load(Relaxed)),
        }
    }

    pub(crate) fn set_reported(&self) {
        self.is_reported.store(true, Relaxed);
    }
}

/// The bits of some consecutive records of a batch, of which at least one has failed.
#[derive(Debug)]
struct Part {
    records: Range<u32>,
    is_taken: Box<[AtomicU64]>,
    period: Arc<Period>,
}

/// The bits of one batch. Clones share them. The parts of a split batch may fail in different periods.
#[derive(Clone, Debug, Default)]
pub(crate) struct UnheardBits(Vec<Arc<Part>>);

impl UnheardBits {
    /// Adds the batch's next `records`, whose failures were counted in `period`.
    pub(crate) fn add(&mut self, records: Range<u32>, period: Arc<Period>) {
        let is_taken = (0..records.len().div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        self.0.push(Arc::new(Part { records, is_taken, period }));
    }

    /// The application has been given the error of the record at `index`.
    #[cold]
    pub(crate) fn hear(&self, index: u32) {
        if let Some(period) = self.take(index) {
            period.heard.fetch_add(1, Relaxed);
        }
    }

    /// Sets the bit of the failed record at `index`. If it was clear, this gives the record's period.
    fn take(&self, index: u32) -> Option<&Arc<Period>> {
        let part = self.0.get(self.0.partition_point(|part| part.records.end <= index))?;
        let place = index.checked_sub(part.records.start)?;
        let (word, bit) = (&part.is_taken[place as usize / 64], 1 << (place % 64));
        (word.fetch_or(bit, Relaxed) & bit == 0).then_some(&part.period)
    }
}

/// Failures that a scope has read, and has yet to tell the application of.
#[derive(Debug, Default)]
pub(crate) struct Untold(Vec<(Arc<Period>, u64)>);

impl Untold {
    /// Adds the failed record at `index`, unless it has been heard.
    pub(crate) fn add(&mut self, bits: &UnheardBits, index: u32) {
        let Some(period) = bits.take(index) else { return };
        match self.0.iter_mut().rev().find(|(known, _)| Arc::ptr_eq(known, period)) {
            Some((_, records)) => *records += 1,
            None => {
                self.0.retain(|(known, _)| known.unheard() > 0);
                self.0.push((period.clone(), 1));
            }
        }
    }

    /// How many of them no flush has reported meanwhile.
    pub(crate) fn unheard(&self) -> u64 {
        self.0.iter().map(|(period, records)| period.unheard().min(*records)).sum()
    }

    /// The application has been told.
    pub(crate) fn hear(&mut self) {
        for (period, records) in self.0.drain(..) {
            period.heard.fetch_add(records, Relaxed);
        }
    }
}
