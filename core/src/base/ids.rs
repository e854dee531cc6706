//! The numbers that identify brokers, producers, and the entries of the sender's tables.
//!
//! Each has a type of its own, so that one cannot be passed where another is meant.

use std::fmt;
use std::ops::{Index, IndexMut};

use slab::Slab;

/// Defines an index, and lets it select an entry of the table that it belongs to.
macro_rules! table_index {
    ($(#[$doc:meta])* $name:ident into $table:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);

        impl $name {
            pub(crate) fn new(position: usize) -> Self {
                Self(position as u32)
            }

            pub(crate) fn get(self) -> usize {
                self.0 as usize
            }
        }

        impl<T> Index<$name> for $table<T> {
            type Output = T;

            fn index(&self, index: $name) -> &T {
                &self[index.get()]
            }
        }

        impl<T> IndexMut<$name> for $table<T> {
            fn index_mut(&mut self, index: $name) -> &mut T {
                &mut self[index.get()]
            }
        }
    };
}

table_index! {
    /// An entry in the network client's table of nodes: a bootstrap address, or one connection to a broker.
    NodeIndex into Vec
}

impl NodeIndex {
    /// For a broker's first node: all of its nodes, which follow each other in the table.
    pub(crate) fn and_next(self, connections: usize) -> impl Iterator<Item = Self> + Clone {
        (self.get()..self.get() + connections).map(Self::new)
    }
}

table_index! {
    /// An entry in the metadata cache's table of topics. It is reused once its topic is forgotten.
    TopicIndex into Slab
}

table_index! {
    /// An entry in the one table of all topics' partitions. It is not the partition's number within
    /// its topic, which is a plain `i32` as in Kafka's protocol.
    PartitionIndex into Slab
}

/// A broker's `node.id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BrokerId(pub(crate) i32);

impl fmt::Display for BrokerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The identity under which a producer numbers its batches. A higher epoch of the same id makes a
/// broker refuse the lower ones, which is called fencing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProducerIdAndEpoch {
    pub(crate) id: i64,
    pub(crate) epoch: i16,
}

impl ProducerIdAndEpoch {
    /// What the protocol has in place of an identity.
    pub(crate) const NONE: Self = Self { id: -1, epoch: -1 };

    /// `None` if either number is negative.
    pub(crate) fn new(id: i64, epoch: i16) -> Option<Self> {
        (id >= 0 && epoch >= 0).then_some(Self { id, epoch })
    }

    /// `None` when the epochs have run out.
    pub(crate) fn next_epoch(self) -> Option<Self> {
        Some(Self { epoch: self.epoch.checked_add(1)?, ..self })
    }
}

/// The broker that leads a partition, and its first entry in the table of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Leader {
    pub(crate) broker: BrokerId,
    pub(crate) node: NodeIndex,
    /// It is in `client.rack`, and `partitioner.rack.aware` is on.
    pub(crate) is_in_rack: bool,
}

/// A partition has a new leader, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LeaderChange {
    pub(crate) topic: TopicIndex,
    pub(crate) partition: i32,
    pub(crate) leader: Option<Leader>,
}

/// Tells an object from every other that this process has made. An address could be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Unique(u64);

impl Unique {
    pub(crate) fn new() -> Self {
        static MADE: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
        Self(MADE.fetch_add(1, std::sync::atomic::Ordering::Relaxed))
    }
}
