//! The send path: check a record, choose its partition, append.

use std::sync::Arc;

use super::partition::Miss;
use super::topic::LANES;
use super::{Intake, Partition, Receipt, Topic};
use crate::codec::record::Measured;
use crate::codec::short::Short;
use crate::error::{Error, Refusal};
use crate::in_place::Fill;
use crate::lockfree::ring::Head;
use crate::lockfree::signal::Work;
use crate::lockfree::sync::atomic::Ordering::{Relaxed, Release};
use crate::lockfree::ticket::Claim;
use crate::partitioner::TopicView;
use crate::record::{AnyRecord, Record, Value};
use crate::time::Time;
use crate::wire::ErrorCode;

/// The adaptive choice takes the shortest queue among this many partitions drawn at random.
const ADAPTIVE_CHOICES: usize = 3;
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
    /// Copies `record` into a batch. It never locks, allocates, frees or waits, and makes a system
    /// call only to wake a sender that is asleep.
    ///
    /// `turn` is [`Place::turn`](super::Place::turn) for a caller that waits in line.
    #[inline(always)]
    pub fn append<W: Fill>(
        &self,
        intake: &Intake,
        record: &Record<'_, W>,
        caller: &impl Caller,
        turn: Option<u8>,
    ) -> Result<Receipt, Refused> {
        let timestamp = match record.timestamp {
            Some(timestamp) => timestamp,
            None => caller.unix_millis(),
        };
        let joined = match self.join_short(intake, record, timestamp, caller) {
            None => self.append_any(intake, record, timestamp, caller, turn),
            claim => claim,
        };
        let claim = match joined {
            Some(claim) => claim,
            None => self.open_or_refuse(intake, record, timestamp, caller, turn)?,
        };
        if record.writer.was_withdrawn() {
            return Err(Refused {
                refusal: Refusal::Withdrawn,
                partition: record.partition,
                account: 0,
            });
        }
        Ok(claim.into_receipt(record.facts(timestamp)))
    }

    /// What nearly every send does. The result fits in two registers, which measurably matters:
    /// a larger one is stored field by field, and the caller stalls when it copies it whole.
    #[inline(never)]
    fn join_short(
        &self,
        intake: &Intake,
        record: &AnyRecord<'_>,
        timestamp: i64,
        caller: &impl Caller,
    ) -> Option<Claim> {
        // One that is too large for a request fits in no open batch.
        let short = Short::new(record, timestamp)?;
        check(intake, record, timestamp).ok()?;
        let view = self.view(self.table.get()?, intake);
        let partition = self.likely_partition(view, record, intake, caller)?;
        match partition.join(intake, &short) {
            (head, Err(Miss::Standby)) => {
                self.begin_short(intake, record, timestamp, caller, (partition, head))
            }
            (_, joined) => joined.ok(),
        }
    }

    /// All that a standby's first record adds, so that the rest is code which is in the cache.
    #[cold]
    #[inline(never)]
    fn begin_short(
        &self,
        intake: &Intake,
        record: &AnyRecord<'_>,
        timestamp: i64,
        caller: &impl Caller,
        (partition, head): (&Arc<Partition>, Head),
    ) -> Option<Claim> {
        partition.begin(intake, head, timestamp, caller);
        self.join_short(intake, record, timestamp, caller)
    }

    /// Takes a record of any kind, and opens a batch where the partition leaves no choice. At a low
    /// rate the code that opens has left the cache, so each step that it skips shows in the tail.
    #[inline(never)]
    fn append_any(
        &self,
        intake: &Intake,
        record: &AnyRecord<'_>,
        timestamp: i64,
        caller: &impl Caller,
        turn: Option<u8>,
    ) -> Option<Claim> {
        let measured = &Measured::new(record, timestamp);
        let table = self.check(intake, measured).ok()?;
        let partition = self.likely_partition(self.view(table, intake), record, intake, caller)?;
        if let (_, Ok(claim)) = partition.join(intake, measured) {
            return Some(claim);
        }
        let is_sticky = record.partition.is_none() && record.key.is_none() && table.len() > 1;
        if is_sticky || intake.warns_of_key_placement {
            return None;
        }
        let attempt = &Attempt { intake, topic: self, record: measured, caller, turn };
        partition.append(attempt).ok().map(|(claim, _)| claim)
    }

    /// The partition, if it can be known without asking a partitioner or making a draw.
    #[inline(always)]
    fn likely_partition<'a>(
        &self,
        view: TopicView<'a>,
        record: &AnyRecord<'_>,
        intake: &Intake,
        caller: &impl Caller,
    ) -> Option<&'a Arc<Partition>> {
        let index = match (record.partition, record.key) {
            (Some(partition), _) => partition,
            _ if !intake.rule.is_default => return None,
            _ if view.table.len() == 1 => 0,
            (None, Some(key)) => view.partition_for_key(key),
            (None, None) => {
                let stuck = self.sticky_partition(view.table, caller.lane());
                return stuck.filter(|partition| !intake.budget.is_down(partition.account()));
            }
        };
        view.table.get(index as usize)
    }

    /// A lane sticks to its partition for as long as the batch that it began with is the newest.
    #[inline(always)]
    fn sticky_partition<'a>(
        &self,
        table: &'a [Arc<Partition>],
        lane: usize,
    ) -> Option<&'a Arc<Partition>> {
        let stuck = self.lanes[lane % LANES].load(Relaxed);
        let partition = table.get((stuck >> 32) as usize)?;
        (partition.ring.head().position() == stuck as u32).then_some(partition)
    }

    #[inline(always)]
    fn view<'a>(&'a self, table: &'a [Arc<Partition>], intake: &'a Intake) -> TopicView<'a> {
        TopicView { name: self.name(), table, budget: &intake.budget }
    }

    #[cold]
    fn open_or_refuse(
        &self,
        intake: &Intake,
        record: &AnyRecord<'_>,
        timestamp: i64,
        caller: &dyn Caller,
        turn: Option<u8>,
    ) -> Result<Claim, Refused> {
        let record = &Measured::new(record, timestamp);
        let attempt = &Attempt { intake, topic: self, record, caller, turn };
        let refused = |refusal, partition, account| Refused { refusal, partition, account };
        let table =
            self.check(intake, record).map_err(|why| refused(why, record.record.partition, 0))?;
        let Some(index) = record.record.partition.or_else(|| self.ask_rule(table, attempt)) else {
            // The batch of a broker that is down stays open, so the lane has to leave it unsealed.
            let is_down = |partition: &Arc<Partition>| intake.budget.is_down(partition.account());
            let stuck = self
                .sticky_partition(table, caller.lane())
                .filter(|stuck| !is_down(stuck) || table.iter().take(PROBES_MAX).all(is_down));
            let joined = stuck.and_then(|partition| partition.join(intake, record).1.ok());
            return joined.map_or_else(|| self.stick_anew(table, attempt), Ok);
        };
        let Some(partition) = table.get(index as usize) else {
            return Err(self.beyond_table(intake, index, table.len()));
        };
        let appended = partition.append(attempt).map(|(claim, _)| claim);
        appended.map_err(|why| refused(why, Some(index), partition.account()))
    }

    fn ask_rule(&self, table: &[Arc<Partition>], attempt: &Attempt<'_>) -> Option<i32> {
        let (intake, record) = (attempt.intake, attempt.record.record);
        if record.key.is_some() && intake.warns_of_key_placement {
            intake.flag(&intake.has_placed_key);
        }
        let value = if let Value::Bytes(bytes) = record.value { Some(bytes) } else { None };
        intake.rule.choose(&self.view(table, intake), record.key, value, || {
            self.draws.fetch_add(1, Relaxed)
        })
    }

    #[inline(always)]
    fn check(&self, intake: &Intake, record: &Measured<'_>) -> Result<&[Arc<Partition>], Refusal> {
        check(intake, record.record, record.timestamp)?;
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
        let choices = if attempt.intake.adaptive { ADAPTIVE_CHOICES } else { 1 };
        let candidates = draws.by_ref().take(DRAWS_MAX).filter(is_up).take(choices);
        let shortest = candidates.min_by_key(|index| table[*index].queued_batches());
        let drawn = shortest.or_else(|| draws.next()).unwrap_or(0);
        let nearby = (drawn..table.len()).chain(0..drawn).take(PROBES_MAX);
        let any_is_up = nearby.clone().any(|index| is_up(&index));

        let mut likeliest = drawn;
        let mut refusal = None;
        for index in nearby.filter(|index| !any_is_up || is_up(index)) {
            match table[index].append(attempt) {
                Ok((claim, position)) => {
                    lane.store((index as u64) << 32 | u64::from(position), Relaxed);
                    return Ok(claim);
                }
                // Waiting can help if any of them was only full.
                Err(_) if refusal == Some(Refusal::Full) => {}
                Err(reason) => refusal = Some(reason),
            }
            let backlog =
                |index: usize| (!is_up(&index), budget.pages_held(table[index].account()));
            likeliest = std::cmp::min_by_key(likeliest, index, |index| backlog(*index));
        }
        Err(Refused {
            refusal: refusal.unwrap_or(Refusal::Full),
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
}

#[inline(always)]
fn check(intake: &Intake, record: &AnyRecord<'_>, timestamp: i64) -> Result<(), Refusal> {
    if intake.is_inherited() {
        return Err(Refusal::Forked);
    }
    if intake.is_closing() {
        return Err(Refusal::Closed);
    }
    if timestamp < 0 {
        return Err(Refusal::NegativeTimestamp(timestamp));
    }
    if record.token.is_some() && !intake.hears_tokens {
        return Err(Refusal::TokenUnheard);
    }
    Ok(())
}

impl Refused {
    /// The error to return, made without allocating.
    pub fn error(&self, topic: &Topic) -> Error {
        Error::refused(self.refusal, topic.name(), self.partition)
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
