//! Choosing the partitions of held records, by the rules that a send follows.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::keyless::standing;
use super::{Accumulator, Condition, Partition, Topic};
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::encoding::held::Routing;
use crate::protocol::record::Stored;
use crate::types::error::{Error, ErrorKind, Failure, Refusal};
use crate::types::failed_record::FailedRecord;

/// Keyless records stick to a partition for this many bytes, as for one of Java's batches.
const STICKY_LEN: usize = 16 << 10;

/// Why a held record has no partition to go to. Its send would have failed, had the table been known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unplaceable {
    NoSuchPartition(i32),
    NoPartitioner,
    PartitionerPanicked,
}

/// Places the records of one topic, in their order. It runs on the sender thread.
#[derive(Debug)]
pub(crate) struct Placer<'a> {
    accumulator: &'a Accumulator,
    topic: &'a Topic,
    table: &'a [Arc<Partition>],
    /// The partition of keyless records, and how many more bytes it gets.
    sticky: (usize, usize),
}

impl<'a> Placer<'a> {
    /// `None` until the topic's partitions are known.
    pub(crate) fn new(topic: &'a Topic, accumulator: &'a Accumulator) -> Option<Self> {
        let table = topic.table.get()?;
        let first = fastrand::Rng::with_seed(topic.draws.load(Relaxed)).usize(..table.len());
        Some(Self { accumulator, topic, table, sticky: (first, 0) })
    }

    /// The partition of a record from the holding ring.
    pub(crate) fn place(&mut self, stored: &Stored<'_>) -> Result<i32, Unplaceable> {
        let Routing { partition, shows_value } = Routing::of(stored);
        let chosen = match partition {
            Some(_) => partition,
            None => {
                let record = FailedRecord::new(stored, 0);
                let (key, value) = (record.key(), record.value().filter(|_| shows_value));
                let choose =
                    || self.topic.choose_partition(self.table, self.accumulator, key, value);
                catch_unwind(AssertUnwindSafe(choose))
                    .map_err(|_| Unplaceable::PartitionerPanicked)?
                    .map_err(|_| Unplaceable::NoPartitioner)?
            }
        };
        match chosen {
            Some(number) if (number as usize) < self.table.len() => Ok(number),
            Some(number) => Err(Unplaceable::NoSuchPartition(number)),
            None => Ok(self.place_keyless(stored.size)),
        }
    }

    pub(crate) fn error(&self, why: Unplaceable) -> Error {
        let (name, count) = (self.topic.name(), self.table.len());
        match why {
            Unplaceable::NoSuchPartition(number) => {
                Error::refused(Refusal::NoSuchPartition { count }, name, Some(number))
            }
            Unplaceable::NoPartitioner => Error::refused(Refusal::NoPartitioner, name, None),
            Unplaceable::PartitionerPanicked => self.topic.unsent(Failure::new(
                ErrorKind::InvalidRecord,
                "the partitioner panicked when it was given the record",
            )),
        }
    }

    /// The partitions that a send would prefer take turns.
    fn place_keyless(&mut self, len: usize) -> i32 {
        let (current, left) = &mut self.sticky;
        if *left == 0 {
            let others = (*current + 1..self.table.len()).chain(0..=*current);
            let of = |index: &usize| standing(&self.table[*index], &self.accumulator.budget);
            let best_possible = (!self.accumulator.rack_aware, Condition::Healthy);
            let good = others.clone().find(|index| of(index) == best_possible);
            *current = good.or_else(|| others.min_by_key(of)).unwrap_or(0);
            *left = STICKY_LEN.min(self.topic.batch_len_max());
        }
        *left = left.saturating_sub(len);
        *current as i32
    }
}
