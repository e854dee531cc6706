//! A topic as application threads see it: its name, and the table that records are routed by.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::holding::Holding;
use super::wait_queue::FirstWaiter;
use super::{Accumulator, Partition};
use crate::base::ids::TopicIndex;
use crate::base::sync::atomic::Ordering::{Acquire, Relaxed};
use crate::base::sync::atomic::{AtomicBool, AtomicI16, AtomicU32, AtomicU64, AtomicUsize};
use crate::base::sync::{Mutex, lock};
use crate::base::text::quoted;
use crate::buffer::published::Published;
use crate::metrics::counters::TrafficCounters;
use crate::protocol::ErrorCode;
use crate::types::error::{Error, ErrorKind, Failure, Fate};

const NAME_LEN_MAX: usize = 249;
/// Threads beyond this many share their sticky partitions.
pub(super) const STICKY_CHOICES: usize = 32;
/// No partition has this number, so a thread that finds it draws one.
const UNDRAWN: u64 = u64::MAX;

/// A topic as application threads see it.
#[derive(Debug)]
pub struct Topic {
    pub(super) table: Published<Box<[Arc<Partition>]>>,
    /// Where its partitions' [guesses](super::guesses) begin.
    pub(super) first_guess: AtomicUsize,
    /// How many sends wait in the topic's line and in its partitions' lines.
    pub(super) waiters: AtomicU32,
    /// The first waiter in the topic's own line.
    pub(crate) first_waiter: FirstWaiter,
    /// The first waiter of each partition that is not in the table. The table changes under this
    /// lock, so that a partition enters it with its first waiter already set.
    first_waiters_beyond: Mutex<BTreeMap<i32, u64>>,
    name: Arc<str>,
    pub(super) handles: AtomicUsize,
    /// Its [`TopicIndex`], which only the sender uses.
    index: AtomicUsize,
    /// A record named a partition beyond the table. The sender clears it.
    pub(crate) recount_wanted: AtomicBool,
    /// The error in the last metadata for it, or 0.
    pub(super) last_answer: AtomicI16,
    batch_len_max: AtomicUsize,
    /// For each thread, its sticky partition in the high half, and in the low half the ring position
    /// of the batch that it is for. These are written once a batch, so they need no padding.
    pub(super) sticky_choices: [AtomicU64; STICKY_CHOICES],
    /// Counts up from a random start. It seeds each draw of a partition, and drives round robin.
    pub(super) draws: AtomicU64,
    /// Boxed, to keep what the sender writes off the cache lines that sends read.
    pub(crate) counters: Box<TrafficCounters>,
    /// `None` if sends wait for the table.
    pub(crate) holding: Option<Box<Holding>>,
}

impl Topic {
    pub(crate) fn new(name: &str, batch_len_max: usize) -> Result<Self, Error> {
        Self::check_name(name)?;
        Ok(Self {
            table: Published::new(),
            first_guess: AtomicUsize::new(0),
            waiters: AtomicU32::new(0),
            first_waiter: FirstWaiter::new(),
            first_waiters_beyond: Mutex::default(),
            name: name.into(),
            handles: AtomicUsize::new(0),
            index: AtomicUsize::new(0),
            counters: Box::default(),
            recount_wanted: AtomicBool::new(false),
            last_answer: AtomicI16::new(0),
            batch_len_max: AtomicUsize::new(batch_len_max),
            sticky_choices: std::array::from_fn(|_| AtomicU64::new(UNDRAWN)),
            draws: AtomicU64::new(0),
            holding: None,
        })
    }

    /// A topic of this producer, with a holding ring if sends do not wait for metadata.
    pub(super) fn of(accumulator: &Accumulator, name: &str) -> Result<Self, Error> {
        let topic = Self::new(name, accumulator.budget.batch_len_max)?;
        let holding = || Box::new(Holding::new(&accumulator.budget, name));
        Ok(Self { holding: (!accumulator.waits_for_metadata).then(holding), ..topic })
    }

    pub(crate) fn check_name(name: &str) -> Result<(), Error> {
        check_name(name).map_err(|problem| {
            let what = format!("the topic name {} {problem}", quoted(name));
            Failure::new(ErrorKind::InvalidTopic, what).into()
        })
    }

    /// The topic's name.
    #[inline]
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Makes `partitions` the table that records are routed by. A partition keeps its number for
    /// as long as the topic lives, so two tables of one length are the same.
    pub(crate) fn publish(&self, partitions: impl ExactSizeIterator<Item = Arc<Partition>>) {
        let partitions: Box<[_]> = partitions.collect();
        let (former, len) = (self.table.get().map_or(&[][..], |table| table), partitions.len());
        let mut beyond = lock(&self.first_waiters_beyond);
        for (index, leaving) in (0..).zip(former).skip(len) {
            beyond.extend(leaving.first_waiter.get().map(|number| (index, number)));
        }
        for (index, entering) in (0..).zip(&partitions).skip(former.len()) {
            entering.first_waiter.set(beyond.remove(&index));
        }
        // A topic's partitions mostly have consecutive indexes, so no two topics share guesses.
        self.first_guess.store(partitions.first().map_or(0, |it| it.index().get()), Relaxed);
        self.table.publish(|table| table.len() == len, || partitions);
        self.holding.iter().for_each(|holding| holding.close());
    }

    /// If this is false, every send that has waited for this topic has appended its record or given up.
    #[inline(always)]
    pub(crate) fn has_waiters(&self) -> bool {
        self.waiters.load(Acquire) != 0
    }

    /// Lets sends see the first waiter of a partition's line, or of the topic's own.
    pub(super) fn publish_first_waiter(&self, partition: Option<i32>, number: Option<u64>) {
        let Some(index) = partition else { return self.first_waiter.set(number) };
        let mut beyond = lock(&self.first_waiters_beyond);
        match (self.table.get().and_then(|table| table.get(index as usize)), number) {
            (Some(partition), _) => partition.first_waiter.set(number),
            (None, Some(number)) => _ = beyond.insert(index, number),
            (None, None) => _ = beyond.remove(&index),
        }
    }

    /// What tells it from every other topic, before the sender has given it an index.
    pub(super) fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(crate) fn index(&self) -> TopicIndex {
        TopicIndex::new(self.index.load(Relaxed))
    }

    /// The sender calls this when it first hears of the topic.
    pub(crate) fn adopt(&self, index: TopicIndex, seed: u32) {
        self.index.store(index.get(), Relaxed);
        self.draws.store(seed.into(), Relaxed);
    }

    pub(crate) fn last_answer(&self) -> Option<ErrorCode> {
        Some(ErrorCode(self.last_answer.load(Relaxed))).filter(|code| code.0 != 0)
    }

    pub(crate) fn set_last_answer(&self, code: Option<ErrorCode>) {
        self.last_answer.store(code.map_or(0, |code| code.0), Relaxed);
        self.holding.iter().filter(|_| code.is_some()).for_each(|holding| holding.note_miss());
    }

    pub(crate) fn batch_len_max(&self) -> usize {
        self.batch_len_max.load(Relaxed)
    }

    /// Remembers that the topic refused a batch of this length.
    pub(crate) fn refused_batch_of(&self, len: usize) {
        self.batch_len_max.fetch_min(len / 2, Relaxed);
    }

    /// Makes `failure` the error of a send to this topic whose record was never accepted.
    pub fn unsent(&self, failure: Failure) -> Error {
        failure.fate(Fate::NotWritten).at(&self.name, None)
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_legal = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if name.is_empty() {
        Err("is empty; give a name of ASCII letters, digits, '.', '_' and '-'".into())
    } else if matches!(name, "." | "..") {
        Err("is reserved; choose another".into())
    } else if let Some(illegal) = name.chars().take(NAME_LEN_MAX).find(|c| !is_legal(c)) {
        Err(format!("has {illegal:?}; use only ASCII letters, digits, '.', '_' and '-'"))
    } else if name.len() > NAME_LEN_MAX {
        Err(format!("is {} bytes long; the limit is {NAME_LEN_MAX}", name.len()))
    } else {
        Ok(())
    }
}
