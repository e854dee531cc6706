//! Choosing a partition for a record that names none.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::accumulator::{Budget, Condition, Partition};
use crate::config::{Config, Partitioning};
use crate::protocol::murmur2::murmur2;

/// Your own rule for placing records that name no partition.
///
/// It runs on the sending thread, inside the send. A send that has to wait keeps the partition that
/// it was given, and asks again only if it was given none.
///
/// With `metadata.wait=false`, it runs on the sender thread for the records that were accepted before
/// their topic's partitions were known, under the same rules as a listener. If it panics there, or
/// gives a partition that the topic lacks, that record fails.
///
/// A closure with the same parameters as [`partition`](Self::partition) is one.
pub trait Partitioner: Send + Sync + 'static {
    /// The partition for a record, or `None` to place it like a record with no key.
    ///
    /// `value` is `None` for a tombstone, and for a value that is in pieces or written in place.
    /// A partition that the topic lacks makes the send fail.
    fn partition(
        &self,
        topic: &TopicView<'_>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Option<i32>;
}

impl<F> Partitioner for F
where
    F: Fn(&TopicView<'_>, Option<&[u8]>, Option<&[u8]>) -> Option<i32> + Send + Sync + 'static,
{
    fn partition(
        &self,
        topic: &TopicView<'_>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Option<i32> {
        self(topic, key, value)
    }
}

/// What the producer knows of a topic at this moment. Reading it takes no lock.
#[derive(Clone, Copy)]
pub struct TopicView<'a> {
    pub(crate) name: &'a str,
    pub(crate) table: &'a [Arc<Partition>],
    pub(crate) budget: &'a Budget,
}

// It only reads atomics, so a panic can leave nothing behind it half changed.
impl UnwindSafe for TopicView<'_> {}
impl RefUnwindSafe for TopicView<'_> {}

impl TopicView<'_> {
    /// The topic's name.
    pub fn name(&self) -> &str {
        self.name
    }

    /// How many partitions it has: at least one.
    pub fn partition_count(&self) -> i32 {
        self.table.len() as i32
    }

    /// The id of the broker that leads a partition, if it has a leader.
    pub fn leader(&self, partition: i32) -> Option<i32> {
        self.table.get(partition as usize)?.leader_id()
    }

    /// Whether a partition has a leader that the producer has not found to be down, and has not been
    /// halted by `enable.gapless.guarantee`.
    pub fn is_available(&self, partition: i32) -> bool {
        self.table
            .get(partition as usize)
            .is_some_and(|p| p.condition(self.budget) < Condition::Down)
    }

    /// How many of a partition's full batches await their outcome.
    pub fn queued_batches(&self, partition: i32) -> usize {
        self.table.get(partition as usize).map_or(0, |partition| partition.queued_batches())
    }

    /// The partition that Java's client, and kuring by default, gives this key.
    #[inline(always)]
    pub fn partition_for_key(&self, key: &[u8]) -> i32 {
        ((murmur2(key) & i32::MAX as u32) % self.table.len() as u32) as i32
    }
}

impl fmt::Debug for TopicView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TopicView")
            .field("name", &self.name)
            .field("partitions", &self.table.len())
            .finish()
    }
}

/// The partitioner that a producer was built with: the user's, or one that the settings name.
pub(crate) struct PartitionRule {
    built_in: Partitioning,
    ignore_keys: bool,
    custom: Option<Box<dyn Partitioner>>,
    /// These two say where it does what Java's default does, which a send's fast path has built in.
    pub(crate) hashes_keys_as_java: bool,
    pub(crate) sticks_keyless: bool,
    /// The settings leave open whether keys go where Java or where librdkafka puts them.
    pub(crate) is_ambiguous: bool,
}

impl PartitionRule {
    pub(crate) fn new(config: &Config, custom: Option<Box<dyn Partitioner>>) -> Self {
        let (built_in, ignore_keys) = (config.partitioning, config.ignore_keys);
        let sticks_keyless = built_in == Partitioning::Java && !ignore_keys && custom.is_none();
        let is_ambiguous = config.key_placement_is_ambiguous && custom.is_none();
        let hashes_keys_as_java = sticks_keyless && !is_ambiguous;
        Self { built_in, ignore_keys, custom, hashes_keys_as_java, sticks_keyless, is_ambiguous }
    }

    /// The record's partition, or `None` for its thread's sticky one. `next` counts up.
    pub(crate) fn choose(
        &self,
        topic: &TopicView<'_>,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        next: impl Fn() -> u64,
    ) -> Option<i32> {
        if let Some(custom) = &self.custom {
            return custom.partition(topic, key, value);
        }
        let count = topic.table.len() as u64;
        let of = |number: u64| (number % count) as i32;
        let available = |draw: &dyn Fn() -> i32| {
            // Draws can miss the few that are left, so the search ends with a look at each.
            let candidates = || (0..count).map(|_| draw()).chain(0..count as i32);
            let is_open = |p: &i32| !topic.table[*p as usize].is_halted();
            let best = candidates().find(|p| topic.is_available(*p));
            best.or_else(|| candidates().find(is_open)).unwrap_or_else(draw)
        };
        let crc32 = |key| of(crc_fast::crc32_iso_hdlc(key).into());
        let fnv1a = |key| of(fnv1a(key).cast_signed().unsigned_abs().into());
        let key_or_empty = key.unwrap_or_default();
        match self.built_in {
            Partitioning::Java => {
                key.filter(|_| !self.ignore_keys).map(|key| topic.partition_for_key(key))
            }
            Partitioning::RoundRobin => Some(available(&|| of(next()))),
            Partitioning::Random => {
                key.map(|_| available(&|| of(fastrand::Rng::with_seed(next()).u64(..))))
            }
            Partitioning::Consistent => Some(crc32(key_or_empty)),
            Partitioning::ConsistentRandom => key.filter(|key| !key.is_empty()).map(crc32),
            Partitioning::Murmur2 => Some(topic.partition_for_key(key_or_empty)),
            Partitioning::Fnv1a => Some(fnv1a(key_or_empty)),
            Partitioning::Fnv1aRandom => key.map(fnv1a),
        }
    }
}

fn fnv1a(key: &[u8]) -> u32 {
    key.iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193))
}
