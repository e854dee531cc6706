//! The reasons for which a send refuses a record at once. Making one allocates nothing.

use std::fmt;

use super::ErrorKind;
use crate::protocol::ErrorCode;

/// Why an append did not take a record. It owns no memory, so refusing allocates nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Full(Room, Shortage),
    /// Earlier sends are waiting, and this one may not pass them.
    Behind,
    NoPartitioner,
    NotReady {
        last_answer: Option<ErrorCode>,
    },
    Closed,
    Forked,
    TooLarge {
        size: usize,
        limit: u32,
        by_memory: bool,
    },
    NoSuchPartition {
        count: usize,
    },
    NegativeTimestamp(i64),
    /// The record has a token, and the producer has no listener or outcome queue.
    TokenUnheard,
    Withdrawn,
    /// The record that was given to a claim has a value.
    ClaimWithValue,
    ClaimIntercepted,
    BeyondClaim {
        len: usize,
        max: u32,
    },
    Discarded,
    Halted,
}

/// The kind of room that a new batch did not get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    /// Pages of the slab, on this account of the budget.
    Pages(u8),
    /// Pages within the allowance of a topic whose partitions are not known.
    Holding,
}

/// Why there was no room, which decides what the error advises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shortage {
    Memory,
    /// Each batch takes a page, and `batch.size` is under half of one.
    SmallBatches {
        page_len: u32,
    },
    /// Pages are free, but not enough of them in a row.
    LargeRecord,
    /// What is free goes to the sends that wait for it.
    Waiters,
}

impl Refusal {
    pub(super) fn kind(self) -> ErrorKind {
        match self {
            Self::Full(..) | Self::Behind => ErrorKind::Full,
            Self::NoPartitioner | Self::ClaimIntercepted => ErrorKind::Config,
            Self::NotReady { .. } => ErrorKind::NotReady,
            Self::Closed | Self::Forked => ErrorKind::Closed,
            Self::Withdrawn => ErrorKind::Withdrawn,
            Self::Discarded => ErrorKind::Discarded,
            Self::Halted => ErrorKind::Halted,
            Self::TooLarge { .. } => ErrorKind::RecordTooLarge,
            Self::NoSuchPartition { .. } => ErrorKind::UnknownPartition,
            Self::NegativeTimestamp(_)
            | Self::TokenUnheard
            | Self::ClaimWithValue
            | Self::BeyondClaim { .. } => ErrorKind::InvalidRecord,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Behind | Self::Full(_, Shortage::Waiters) => f.write_str(
                "earlier sends are waiting for metadata or for room in buffer.memory, and this one \
                 may not pass them; try again",
            ),
            Self::NoPartitioner => f.write_str(
                "the record has a key, and the settings use librdkafka's names but choose no \
                 partitioner; set partitioner=consistent_random to place keys as librdkafka does, or \
                 partitioner=murmur2_random to place them as the Java client does",
            ),
            Self::Full(Room::Holding, _) => f.write_str(
                "its partitions are not known, and the records that wait for them have filled their \
                 share of buffer.memory; check the topic's name and the logged warnings",
            ),
            Self::Full(_, Shortage::SmallBatches { page_len }) => write!(
                f,
                "no room in buffer.memory, where each batch takes a page of {page_len} bytes and \
                 batch.size is under half of that; try again, or raise batch.size"
            ),
            Self::Full(_, Shortage::LargeRecord) => f.write_str(
                "no room in buffer.memory for a record this large, which must lie in one piece; try \
                 again, poll outcomes if you use the queue, or raise buffer.memory",
            ),
            Self::Full(_, Shortage::Memory) => f.write_str(
                "no room in buffer.memory; try again, poll outcomes if you use the queue, or \
                 raise buffer.memory",
            ),
            Self::NotReady { last_answer: None } => {
                f.write_str("its partitions are not known yet; try again, or first wait until the topic is ready")
            }
            Self::NotReady { last_answer: Some(code) } => {
                write!(f, "its partitions are not known: the cluster answered {code}")
            }
            Self::Closed => {
                f.write_str("the producer is closed, by close() or by dropping its last clone")
            }
            Self::Forked => f.write_str(
                "this process was forked from the one that built the producer, whose sender thread \
                 it does not have; build a new producer after the fork",
            ),
            Self::TooLarge { size, limit, by_memory } => write!(
                f,
                "the record takes {size} bytes with its batch header, and {} allows {limit}; \
                 raise it or send less",
                if by_memory { "buffer.memory" } else { "max.request.size" }
            ),
            Self::NoSuchPartition { count } => {
                write!(f, "no such partition; the topic has {count}, numbered from 0")
            }
            Self::NegativeTimestamp(timestamp) => write!(
                f,
                "the timestamp {timestamp} is negative; give milliseconds since the Unix epoch"
            ),
            Self::Withdrawn => f.write_str("the record's in_place closure withdrew it"),
            Self::ClaimWithValue => f.write_str(
                "the record of a claim has a value of its own; give it an empty one, and write the \
                 value into the claim",
            ),
            Self::ClaimIntercepted => f.write_str(
                "the producer's interceptors must see a whole record before it has its place, so it \
                 takes no claim; send the record, or use Record::in_place",
            ),
            Self::BeyondClaim { len, max } => write!(
                f,
                "{len} bytes were committed of a claim of {max}, so the record is withdrawn; claim more"
            ),
            Self::Discarded => f.write_str("an interceptor discarded the record"),
            Self::Halted => f.write_str(
                "an earlier record failed, and enable.gapless.guarantee lets none follow it; that \
                 record's error has the cause, and a new producer can resume from the last record written",
            ),
            Self::TokenUnheard => f.write_str(
                "the record has a token but nothing would hear it; build the producer with \
                 listener() or build_polled(), or send through with_outcome_queue()",
            ),
        }
    }
}
