//! The send path: check a record, choose its partition, append.

use std::sync::Arc;

use super::{Intake, Partition, Receipt};
use crate::codec::murmur2;
use crate::codec::record::Measured;
use crate::error::{Error, ErrorKind, Failure, Fate, Refusal, quoted};
use crate::lockfree::published::Published;
use crate::lockfree::signal::Work;
use crate::lockfree::sync::atomic::Ordering::{Relaxed, Release};
use crate::lockfree::sync::atomic::{AtomicBool, AtomicI16, AtomicU64, AtomicUsize};
use crate::lockfree::ticket::Claim;
use crate::record::Record;
use crate::time::Time;
use crate::wire::ErrorCode;

const NAME_LEN_MAX: usize = 249;
/// Threads beyond this many share their sticky partitions.
const LANES: usize = 32;
/// No partition has this number, so a lane that holds it draws one.
const UNDRAWN: u64 = u64::MAX;
/// Random draws for a partition whose leader is up, before taking any.
const DRAWS_MAX: usize = 16;
/// Partitions that a keyless record tries before it is refused. Leaders alternate along a topic,
/// so this many reach every broker of all but the largest clusters.
const PROBES_MAX: usize = 64;

/// What the send path needs from the thread that it runs on.
pub trait Caller {
    /// The wall clock, for a record with no timestamp. Never negative.
    fn unix_millis(&self) -> i64;
    /// The sender's clock. It is read once for each batch.
    fn now(&self) -> Time;
    /// A number that stays the same for a thread, and differs between most threads.
    fn lane(&self) -> usize;
}

/// A topic as application threads see it.
#[derive(Debug)]
pub struct Topic {
    table: Published<Box<[Arc<Partition>]>>,
    name: Arc<str>,
    /// Its place in the sender's table of topics.
    pub(crate) number: usize,
    /// A record named a partition beyond the table. The sender lowers it.
    pub(crate) recount_wanted: AtomicBool,
    /// The error in the last metadata for it, or 0.
    last_answer: AtomicI16,
    batch_len_max: AtomicUsize,
    /// For each lane, the partition that its keyless records stick to, and the position of the
    /// batch that they stick for. These are written once a batch, so they need no padding.
    lanes: [AtomicU64; LANES],
    draws: AtomicU64,
}

/// One try at appending a record.
pub(super) struct Attempt<'a> {
    pub(super) intake: &'a Intake,
    pub(super) topic: &'a Topic,
    pub(super) record: &'a Measured<'a>,
    pub(super) caller: &'a dyn Caller,
    /// The account in whose line the caller is first.
    pub(super) turn: Option<u8>,
}

/// An append that did not take its record.
#[derive(Clone, Copy, Debug)]
pub struct Refused {
    refusal: Refusal,
    partition: Option<i32>,
    account: u8,
}

/// What a refused append could wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The topic's partitions, or this one of them.
    Partitions(Option<i32>),
    /// Room in the slab.
    Room {
        /// The partition that refused.
        partition: i32,
        /// The account in whose line to wait.
        account: u8,
    },
}

impl Topic {
    pub(super) fn new(name: &str, number: usize, batch_len_max: usize) -> Result<Self, Error> {
        check_name(name).map_err(|problem| {
            Failure::new(
                ErrorKind::InvalidTopic,
                format!("the topic name {} {problem}", quoted(name)),
            )
        })?;
        Ok(Self {
            table: Published::new(),
            name: name.into(),
            number,
            recount_wanted: AtomicBool::new(false),
            last_answer: AtomicI16::new(0),
            batch_len_max: AtomicUsize::new(batch_len_max),
            lanes: std::array::from_fn(|_| AtomicU64::new(UNDRAWN)),
            draws: AtomicU64::new(0),
        })
    }

    /// The topic's name.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Copies `record` into a batch. It never locks, allocates, frees or waits, and makes a system
    /// call only to wake a sender that is asleep.
    ///
    /// `turn` is [`Place::turn`](super::Place::turn) for a caller that waits in line.
    #[inline(always)]
    pub fn append(
        &self,
        intake: &Intake,
        record: &Record<'_>,
        caller: &impl Caller,
        turn: Option<u8>,
    ) -> Result<Receipt, Refused> {
        let timestamp = match record.timestamp {
            Some(timestamp) => timestamp,
            None => caller.unix_millis(),
        };
        let claim = match self.join_open_batch(intake, record, timestamp, caller) {
            Some(claim) => claim,
            None => self.open_or_refuse(intake, record, timestamp, caller, turn)?,
        };
        Ok(claim.into_receipt(timestamp))
    }

    /// What nearly every send does. The result fits in two registers, which measurably matters:
    /// a larger one is stored field by field, and the caller stalls when it copies it whole.
    #[inline(never)]
    fn join_open_batch(
        &self,
        intake: &Intake,
        record: &Record<'_>,
        timestamp: i64,
        caller: &impl Caller,
    ) -> Option<Claim> {
        let measured = &Measured::new(record, timestamp);
        let table = self.check(intake, measured).ok()?;
        self.likely_partition(table, record, caller)?.join(intake, measured).1
    }

    /// For a keyless record, only for as long as the batch that its lane sticks to is the newest.
    #[inline(always)]
    fn likely_partition<'a>(
        &self,
        table: &'a [Arc<Partition>],
        record: &Record<'_>,
        caller: &impl Caller,
    ) -> Option<&'a Arc<Partition>> {
        if let Some(index) = fixed_partition(record, table.len()) {
            return table.get(index as usize);
        }
        let stuck = self.lanes[caller.lane() % LANES].load(Relaxed);
        let partition = table.get((stuck >> 32) as usize)?;
        (partition.ring.head().position() == stuck as u32).then_some(partition)
    }

    #[cold]
    fn open_or_refuse(
        &self,
        intake: &Intake,
        record: &Record<'_>,
        timestamp: i64,
        caller: &dyn Caller,
        turn: Option<u8>,
    ) -> Result<Claim, Refused> {
        let record = &Measured::new(record, timestamp);
        let attempt = &Attempt { intake, topic: self, record, caller, turn };
        let refused = |refusal, partition, account| Refused { refusal, partition, account };
        let table =
            self.check(intake, record).map_err(|why| refused(why, record.record.partition, 0))?;
        let Some(index) = fixed_partition(record.record, table.len()) else {
            return self.stick_anew(table, attempt);
        };
        let Some(partition) = table.get(index as usize) else {
            return Err(self.beyond_table(intake, index, table.len()));
        };
        let appended = partition.append(attempt).map(|(claim, _)| claim);
        appended.map_err(|why| refused(why, Some(index), partition.account()))
    }

    #[inline(always)]
    fn check(&self, intake: &Intake, record: &Measured<'_>) -> Result<&[Arc<Partition>], Refusal> {
        if intake.is_closing() {
            return Err(Refusal::Closed);
        }
        if record.timestamp < 0 {
            return Err(Refusal::NegativeTimestamp(record.timestamp));
        }
        if record.record.token.is_some() && !intake.hears_tokens {
            return Err(Refusal::TokenUnheard);
        }
        intake.budget.check_size(record)?;
        match self.table.get() {
            Some(table) => Ok(table),
            None => {
                let code = self.last_answer.load(Relaxed);
                Err(Refusal::NotReady { last_answer: (code != 0).then_some(ErrorCode(code)) })
            }
        }
    }

    /// Draws a partition for a lane whose batch has been sealed. If that one has no room, the
    /// record moves on to the next.
    fn stick_anew(
        &self,
        table: &[Arc<Partition>],
        attempt: &Attempt<'_>,
    ) -> Result<Claim, Refused> {
        let lane = &self.lanes[attempt.caller.lane() % LANES];
        let budget = &attempt.intake.budget;
        let is_up = |index: &usize| !budget.is_down(table[*index].account());
        let mut random = fastrand::Rng::with_seed(self.draws.fetch_add(1, Relaxed));
        random = random.fork();
        let mut draws = std::iter::repeat_with(|| random.usize(..table.len()));
        let drawn =
            draws.by_ref().take(DRAWS_MAX).find(is_up).or_else(|| draws.next()).unwrap_or(0);
        let nearby = (drawn..table.len()).chain(0..drawn).take(PROBES_MAX);
        let any_is_up = nearby.clone().any(|index| is_up(&index));

        let mut likeliest = drawn;
        let mut refusal = Refusal::Full;
        for index in nearby.filter(|index| !any_is_up || is_up(index)) {
            match table[index].append(attempt) {
                Ok((claim, position)) => {
                    lane.store((index as u64) << 32 | u64::from(position), Relaxed);
                    return Ok(claim);
                }
                Err(reason) => refusal = reason,
            }
            let backlog =
                |index: usize| (!is_up(&index), budget.pages_held(table[index].account()));
            likeliest = std::cmp::min_by_key(likeliest, index, |index| backlog(*index));
        }
        Err(Refused {
            refusal,
            partition: Some(likeliest as i32),
            account: table[likeliest].account(),
        })
    }

    fn beyond_table(&self, intake: &Intake, partition: i32, count: usize) -> Refused {
        if partition >= 0 && !self.recount_wanted.load(Relaxed) {
            self.recount_wanted.store(true, Relaxed);
            intake.recount_wanted.store(true, Release);
            intake.raise(Work::Urgent);
        }
        Refused {
            refusal: Refusal::NoSuchPartition { count },
            partition: Some(partition),
            account: 0,
        }
    }

    /// Makes `partitions` the table that records are routed by. A partition keeps its number for
    /// as long as the topic lives, so two tables of one length are the same.
    pub(crate) fn publish(&self, partitions: impl ExactSizeIterator<Item = Arc<Partition>>) {
        let len = partitions.len();
        self.table.publish(|table| table.len() == len, || partitions.collect());
    }

    pub(crate) fn seed_draws(&self, seed: u64) {
        self.draws.store(seed, Relaxed);
    }

    pub(crate) fn set_last_answer(&self, code: Option<ErrorCode>) {
        self.last_answer.store(code.map_or(0, |code| code.0), Relaxed);
    }

    pub(crate) fn batch_len_max(&self) -> usize {
        self.batch_len_max.load(Relaxed)
    }

    /// Remembers that the topic refused a batch of this length.
    pub(crate) fn refused_batch_of(&self, len: usize) {
        self.batch_len_max.fetch_min(len / 2, Relaxed);
    }

    /// The error of a send that failed for a reason of the caller's.
    pub fn unsent(&self, failure: Failure) -> Error {
        failure.fate(Fate::NotWritten).at(&self.name, None)
    }
}

impl Refused {
    /// The error to return, made without allocating.
    pub fn error(&self, topic: &Topic) -> Error {
        Error::refused(self.refusal, &topic.name, self.partition)
    }

    /// What to wait for, if waiting can help.
    pub fn wait(&self) -> Option<Wait> {
        match (self.refusal, self.partition) {
            (Refusal::Full, Some(partition)) => {
                Some(Wait::Room { partition, account: self.account })
            }
            (Refusal::NotReady { .. }, _) => Some(Wait::Partitions(None)),
            (Refusal::NoSuchPartition { .. }, Some(0..)) => Some(Wait::Partitions(self.partition)),
            _ => None,
        }
    }
}

/// The record's partition, unless any will do.
#[inline(always)]
fn fixed_partition(record: &Record<'_>, partitions: usize) -> Option<i32> {
    match (record.partition, record.key) {
        (Some(partition), _) => Some(partition),
        _ if partitions == 1 => Some(0),
        (None, Some(key)) => Some(((murmur2(key) & i32::MAX as u32) % partitions as u32) as i32),
        (None, None) => None,
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_legal = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if matches!(name, "" | "." | "..") {
        Err("is not allowed; give a name of letters, digits, '.', '_' and '-'".into())
    } else if let Some(illegal) = name.chars().take(NAME_LEN_MAX).find(|c| !is_legal(c)) {
        Err(format!("has {illegal:?}; use only ASCII letters, digits, '.', '_' and '-'"))
    } else if name.len() > NAME_LEN_MAX {
        Err(format!("is {} bytes long; the limit is {NAME_LEN_MAX}", name.len()))
    } else {
        Ok(())
    }
}
