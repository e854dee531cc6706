//! The send path: check a record, choose its partition, and append it to a batch.
//!
//! A send tries three paths in order. Each does more than the one before, and is taken less often:
//!
//! 1. `join_short` adds a small record to an open batch. `join_inlined` does the same for one whose
//!    value is written in place.
//! 2. `append_any` takes a record of any kind, and may open a batch.
//! 3. `open_or_refuse` also calls the partitioner, draws a sticky partition and respects the sends
//!    that wait. It holds a record whose topic has no table, and only it says why one is refused.

use std::sync::Arc;

use super::partition::Miss;
use super::wait_queue::{Awaited, Obstacle, Turn};
use super::{Accumulator, Partition, Receipt, Topic};
use crate::accumulator::partitioner::TopicView;
use crate::base::sync::atomic::Ordering::{Relaxed, Release};
use crate::base::time::Time;
use crate::buffer::ring::Head;
use crate::buffer::signal::Work;
use crate::buffer::slab::Reserved;
use crate::buffer::ticket::Claim;
use crate::encoding::record::{Entry, Measured};
use crate::encoding::short::{Short, ShortValue};
use crate::protocol::ErrorCode;
use crate::types::error::{Error, Refusal};
use crate::types::in_place::Fill;
use crate::types::outcome::RecordInfo;
use crate::types::record::{AnyRecord, Record, Value};

/// What the send path needs from the thread that it runs on.
pub trait Caller {
    /// The wall clock, for a record with no timestamp. Never negative.
    fn unix_millis(&self) -> i64;
    /// The sender's clock. It is read once for each batch.
    fn now(&self) -> Time;
    /// A number that stays the same for a thread, and differs between most threads.
    fn thread_number(&self) -> usize;
}

/// One try at appending a record.
pub(super) struct Attempt<'a> {
    pub(super) accumulator: &'a Accumulator,
    pub(super) topic: &'a Topic,
    pub(super) record: &'a Measured<'a>,
    pub(super) caller: &'a dyn Caller,
    /// `None` for a send that has not waited.
    pub(super) turn: Option<&'a Turn>,
}

/// An append that did not take its record.
#[derive(Clone, Copy, Debug)]
pub struct Refused {
    refusal: Refusal,
    partition: Option<i32>,
    /// It may yet go to any partition, so it waits in its topic's line.
    is_unplaced: bool,
    /// Sends do not wait for the metadata that could change this.
    is_final: bool,
}

impl Topic {
    /// Copies `record` into a batch. It never locks, allocates, frees or waits, and makes a system
    /// call only to wake a sender that is asleep.
    ///
    /// `turn` comes from the [`Waiter`](super::Waiter) of a send that has waited.
    #[inline(always)]
    pub fn append<W: Fill>(
        &self,
        accumulator: &Accumulator,
        record: &Record<'_, W>,
        caller: &impl Caller,
        turn: Option<&Turn>,
    ) -> Result<Receipt, Refused> {
        if W::has_closure()
            && let Some(short) = Short::in_place(record, || caller.unix_millis())
            && let info = record.info(short.timestamp())
            && let Some((_, claim, _)) = self.join_inlined(accumulator, &short, caller)
        {
            return receipt(record, claim, info);
        }
        let timestamp = record.timestamp.unwrap_or_else(|| caller.unix_millis());
        let joined = match record.headers.is_empty() {
            _ if W::has_closure() => None,
            true => self.join_short::<false>(accumulator, record, timestamp, caller),
            false => self.join_short::<true>(accumulator, record, timestamp, caller),
        };
        let joined = match joined {
            None => self.append_any(accumulator, record, timestamp, caller),
            claim => claim,
        };
        let claim = match joined {
            Some(claim) => claim,
            None => self.open_or_refuse(accumulator, record, timestamp, caller, turn)?,
        };
        receipt(record, claim, record.info(timestamp))
    }

    /// Nearly every send ends here. The result fits in two registers, which measurably matters:
    /// a larger one is stored field by field, and the caller stalls when it copies it whole.
    #[inline(never)]
    fn join_short<const HEADERS: bool>(
        &self,
        accumulator: &Accumulator,
        record: &AnyRecord<'_>,
        timestamp: i64,
        caller: &impl Caller,
    ) -> Option<Claim> {
        // The size needs no check: a record that is too large for a request fits in no open batch.
        let short = Short::<_, HEADERS>::new(record, timestamp)?;
        let partition = self.route(accumulator, record, timestamp, caller)?;
        match partition.join(accumulator, &short) {
            (head, Err(Miss::Standby)) => self.begin_short::<HEADERS>(
                accumulator,
                record,
                timestamp,
                caller,
                (partition, head),
            ),
            (_, joined) => joined.ok(),
        }
    }

    /// Gives a standby the timestamp of its first record, and tries again. The record then runs the
    /// same code as any other, which is likely to be in the CPU's cache.
    #[cold]
    #[inline(never)]
    fn begin_short<const HEADERS: bool>(
        &self,
        accumulator: &Accumulator,
        record: &AnyRecord<'_>,
        timestamp: i64,
        caller: &impl Caller,
        (partition, head): (&Arc<Partition>, Head),
    ) -> Option<Claim> {
        partition.begin(accumulator, head, timestamp, caller);
        self.join_short::<HEADERS>(accumulator, record, timestamp, caller)
    }

    /// Like `join_short`, but compiled into each caller, beside the code that writes the value. All that
    /// the caller's record leaves out then costs nothing, and nor does zeroing what is overwritten.
    #[inline(always)]
    pub(super) fn join_inlined<'a>(
        &'a self,
        accumulator: &'a Accumulator,
        short: &Short<'_, impl ShortValue>,
        caller: &impl Caller,
    ) -> Option<(&'a Arc<Partition>, Claim, Option<Reserved>)> {
        let partition = self.route(accumulator, short.record(), short.timestamp(), caller)?;
        loop {
            match partition.join_or_reserve(accumulator, short) {
                (_, Ok(claim), reserved) => return Some((partition, claim, reserved)),
                (head, Err(Miss::Standby), _) => {
                    begin_standby(accumulator, (partition, head), short.timestamp(), caller)
                }
                (_, Err(Miss::NoBatch(())), _) => return None,
            }
        }
    }

    /// Takes a record of any kind, and opens a batch unless a sticky partition must be drawn first.
    /// Opening here skips `open_or_refuse`, whose code has left the CPU's cache when sends are rare.
    #[inline(never)]
    fn append_any(
        &self,
        accumulator: &Accumulator,
        record: &AnyRecord<'_>,
        timestamp: i64,
        caller: &impl Caller,
    ) -> Option<Claim> {
        let measured = &Measured::new(record, timestamp);
        accumulator.budget.check_size(measured).ok()?;
        let partition = self.route(accumulator, record, timestamp, caller)?;
        if let (_, Ok(claim)) = partition.join(accumulator, measured) {
            return Some(claim);
        }
        // A keyless record draws another partition for each new batch.
        if record.partition.is_none() && record.key.is_none() && self.table.get()?.len() > 1 {
            return None;
        }
        let attempt = &Attempt { accumulator, topic: self, record: measured, caller, turn: None };
        partition.append(attempt).ok().map(|(claim, _)| claim)
    }

    /// The checks and the routing of both fast paths. It gives the record's partition if the record
    /// is valid, no send waits for the topic, and neither a partitioner nor a random draw is needed.
    #[inline(always)]
    fn route<'a>(
        &'a self,
        accumulator: &'a Accumulator,
        record: &AnyRecord<'_>,
        timestamp: i64,
        caller: &impl Caller,
    ) -> Option<&'a Arc<Partition>> {
        let table = self.open_table(accumulator)?;
        let sticky = || self.healthy_sticky(table, accumulator, caller);
        let index = self.index_for(table, accumulator, (record, timestamp), sticky)?;
        let partition = table.get(index)?;
        if accumulator.guesses.are_used() {
            accumulator.guesses.prefetch(&accumulator.budget.slab, self, index, partition);
        }
        Some(partition)
    }

    /// The topic's partitions, if it takes records and no send waits for it.
    #[inline(always)]
    pub(super) fn open_table(&self, accumulator: &Accumulator) -> Option<&[Arc<Partition>]> {
        if self.has_waiters() {
            return None;
        }
        check_producer(accumulator).ok()?;
        Some(self.table.get()?)
    }

    /// The number of a valid record's partition, which may be beyond the table.
    #[inline(always)]
    pub(super) fn index_for(
        &self,
        table: &[Arc<Partition>],
        accumulator: &Accumulator,
        (record, timestamp): (&AnyRecord<'_>, i64),
        sticky: impl FnOnce() -> Option<usize>,
    ) -> Option<usize> {
        check_record(accumulator, record, timestamp).ok()?;
        match (record.partition, record.key) {
            (Some(partition), _) => Some(partition as usize),
            (None, Some(_)) if !accumulator.rule.hashes_keys_as_java => None,
            (None, None) if !accumulator.rule.sticks_keyless => None,
            _ if table.len() == 1 => Some(0),
            (None, Some(key)) => {
                Some(self.view(table, accumulator).partition_for_key(key) as usize)
            }
            (None, None) => sticky(),
        }
    }

    #[inline(always)]
    pub(super) fn healthy_sticky(
        &self,
        table: &[Arc<Partition>],
        accumulator: &Accumulator,
        caller: &impl Caller,
    ) -> Option<usize> {
        let index = self.sticky_index(table, caller.thread_number())?;
        accumulator.budget.is_healthy(table[index].account()).then_some(index)
    }

    #[inline(always)]
    fn view<'a>(
        &'a self,
        table: &'a [Arc<Partition>],
        accumulator: &'a Accumulator,
    ) -> TopicView<'a> {
        TopicView { name: self.name(), table, budget: &accumulator.budget }
    }

    #[cold]
    fn open_or_refuse(
        &self,
        accumulator: &Accumulator,
        record: &AnyRecord<'_>,
        timestamp: i64,
        caller: &dyn Caller,
        turn: Option<&Turn>,
    ) -> Result<Claim, Refused> {
        let record = &Measured::new(record, timestamp);
        let attempt = &Attempt { accumulator, topic: self, record, caller, turn };
        let given = record.record.partition.or(turn.and_then(|turn| turn.partition));
        let refused = |refusal| Refused::new(refusal, given);
        check_producer(accumulator).map_err(refused)?;
        check_record(accumulator, record.record, timestamp).map_err(refused)?;
        accumulator.budget.check_size(record).map_err(refused)?;
        let table = match (self.table.get(), &self.holding) {
            (Some(table), _) => table,
            (None, None) => return Err(refused(self.not_ready())),
            (None, Some(holding)) => match holding.append(attempt) {
                Ok(claim) => return Ok(claim),
                // The table may have come since, and closed the holding ring.
                Err(refusal) => {
                    self.table.get().ok_or(Refused { is_unplaced: true, ..refused(refusal) })?
                }
            },
        };
        if self.first_waiter.is_ahead_of(turn) {
            return Err(refused(Refusal::Behind));
        }
        let value = if let Value::Bytes(bytes) = record.record.value { Some(bytes) } else { None };
        let choose = || self.choose_partition(table, accumulator, record.record.key, value);
        let chosen = given.map_or_else(choose, |given| Ok(Some(given)));
        let Some(index) = chosen.map_err(refused)? else {
            return self.append_keyless(table, attempt);
        };
        let Some(partition) = table.get(index as usize) else {
            return Err(self.beyond_table(accumulator, index, table.len()));
        };
        let appended = partition.append(attempt).map(|(claim, _)| claim);
        appended.map_err(|refusal| Refused::new(refusal, Some(index)))
    }

    /// The record's partition, or `None` if it may go to any of several.
    #[inline]
    pub(super) fn choose_partition(
        &self,
        table: &[Arc<Partition>],
        accumulator: &Accumulator,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
    ) -> Result<Option<i32>, Refusal> {
        // Settings that leave the placement of keys open refuse the send and not the build, since a
        // program without keys needs no choice. With one partition, all partitioners agree.
        if key.is_some() && accumulator.rule.is_ambiguous && table.len() > 1 {
            return Err(Refusal::NoPartitioner);
        }
        let next = || self.draws.fetch_add(1, Relaxed);
        let chosen = accumulator.rule.choose(&self.view(table, accumulator), key, value, next);
        Ok(chosen.or((table.len() == 1).then_some(0)))
    }

    fn not_ready(&self) -> Refusal {
        let code = self.last_answer.load(Relaxed);
        Refusal::NotReady { last_answer: (code != 0).then_some(ErrorCode(code)) }
    }

    /// Refuses a partition that the table lacks, and has the sender ask whether the topic has grown.
    fn beyond_table(&self, accumulator: &Accumulator, partition: i32, count: usize) -> Refused {
        if partition >= 0 && !self.recount_wanted.load(Relaxed) {
            self.recount_wanted.store(true, Relaxed);
            accumulator.recount_wanted.store(true, Release);
            accumulator.raise(Work::Urgent);
        }
        let refused = Refused::new(Refusal::NoSuchPartition { count }, Some(partition));
        Refused { is_final: partition < 0 || !accumulator.waits_for_metadata, ..refused }
    }
}

#[inline(always)]
fn receipt(
    record: &Record<'_, impl Fill>,
    claim: Claim,
    info: RecordInfo,
) -> Result<Receipt, Refused> {
    if record.writer.was_withdrawn() {
        return Err(Refused::new(Refusal::Withdrawn, record.partition));
    }
    Ok(claim.into_receipt(info))
}

#[cold]
#[inline(never)]
fn begin_standby(
    accumulator: &Accumulator,
    (partition, head): (&Arc<Partition>, Head),
    timestamp: i64,
    caller: &impl Caller,
) {
    partition.begin(accumulator, head, timestamp, caller);
}

#[inline(always)]
fn check_producer(accumulator: &Accumulator) -> Result<(), Refusal> {
    if accumulator.is_inherited() {
        return Err(Refusal::Forked);
    }
    if accumulator.is_closing() {
        return Err(Refusal::Closed);
    }
    Ok(())
}

/// The checks that depend on neither the record's size nor its topic.
#[inline(always)]
fn check_record(
    accumulator: &Accumulator,
    record: &AnyRecord<'_>,
    timestamp: i64,
) -> Result<(), Refusal> {
    if timestamp < 0 {
        return Err(Refusal::NegativeTimestamp(timestamp));
    }
    if record.token.is_some() && !accumulator.accepts_tokens && record.queue.get().is_own() {
        return Err(Refusal::TokenUnheard);
    }
    Ok(())
}

impl Refused {
    /// The error to return, made without allocating.
    pub fn error(&self, topic: &Topic) -> Error {
        Error::refused(self.refusal, topic.name(), self.partition)
    }

    /// Whether a `send` would wait, where a `try_send` gives up.
    pub fn is_worth_waiting(&self) -> bool {
        self.obstacle().is_some()
    }

    /// Whether the slab, or the partition's share of it, was full.
    pub fn is_for_want_of_room(&self) -> bool {
        matches!(self.refusal, Refusal::Full(..))
    }

    /// What to wait for, if waiting can help.
    pub(super) fn obstacle(&self) -> Option<Obstacle> {
        let awaited = match self.refusal {
            Refusal::Full(room, _) => Awaited::Room(room),
            Refusal::Behind => Awaited::Turn,
            Refusal::NotReady { .. } => Awaited::Metadata,
            Refusal::NoSuchPartition { .. } if !self.is_final => Awaited::Metadata,
            _ => return None,
        };
        Some(Obstacle { awaited, partition: self.partition.filter(|_| !self.is_unplaced) })
    }

    pub(super) fn keyless(refusal: Refusal, partition: i32) -> Self {
        Self { is_unplaced: true, ..Self::new(refusal, Some(partition)) }
    }

    #[inline(always)]
    fn new(refusal: Refusal, partition: Option<i32>) -> Self {
        Self { refusal, partition, is_unplaced: false, is_final: false }
    }
}
