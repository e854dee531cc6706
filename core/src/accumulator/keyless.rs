//! Placing a record that may go to any partition, as Java's sticky partitioner does.
//!
//! A thread sends such records to one *sticky partition* for the length of one batch, and then draws
//! another at random. It leaves a partition at once if that is stalled or its broker lags: the batch
//! there cannot be sent, so it would stay open and take nearly every record.
//!
//! With `partitioner.rack.aware`, the draw is among the partitions whose leader is in `client.rack`,
//! unless all of those are down. To lag is not enough, because beside the idle brokers of the other
//! racks any busy one lags.

use std::sync::Arc;

use super::append::{Attempt, Refused};
use super::budget::{Budget, Condition};
use super::topic::STICKY_CHOICES;
use super::{Partition, Topic};
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::buffer::ticket::Claim;
use crate::types::error::Refusal;

/// The adaptive choice takes the shortest queue among this many partitions drawn at random.
const ADAPTIVE_CHOICES: usize = 3;
/// After this many random draws with no healthy partition, the best one nearby is taken.
const DRAWS_MAX: usize = 16;
/// The same within the rack, which only a part of the draws hit.
const RACK_DRAWS_MAX: usize = 64;
/// Partitions that a keyless record tries before it is refused. Leaders alternate along a topic,
/// so this many reach every broker of all but the largest clusters.
const PROBES_MAX: usize = 64;

impl Topic {
    /// The thread's sticky partition, while the batch for which it was drawn is still its newest.
    #[inline(always)]
    pub(super) fn sticky_index(
        &self,
        table: &[Arc<Partition>],
        thread_number: usize,
    ) -> Option<usize> {
        let choice = self.sticky_choices[thread_number % STICKY_CHOICES].load(Relaxed);
        let index = (choice >> 32) as usize;
        (table.get(index)?.ring.head().position() == choice as u32).then_some(index)
    }

    pub(super) fn append_keyless(
        &self,
        table: &[Arc<Partition>],
        attempt: &Attempt<'_>,
    ) -> Result<Claim, Refused> {
        let budget = &attempt.accumulator.budget;
        // If no partition is any better, staying at least keeps the records in one batch.
        let is_worth_staying = |sticky: &&Arc<Partition>| {
            let condition = sticky.condition(budget);
            let mut others = table.iter().take(PROBES_MAX);
            !sticky.first_waiter.is_ahead_of(attempt.turn)
                && (condition == Condition::Healthy
                    || others.all(|other| standing(other, budget) >= standing(sticky, budget)))
        };
        let sticky = self.sticky_index(table, attempt.caller.thread_number());
        let sticky = sticky.map(|index| &table[index]).filter(is_worth_staying);
        let joined =
            sticky.and_then(|sticky| sticky.join(attempt.accumulator, attempt.record).1.ok());
        joined.map_or_else(|| self.append_to_new_choice(table, attempt), Ok)
    }

    /// Draws a new sticky partition. If that one refuses the record, its neighbours are tried.
    fn append_to_new_choice(
        &self,
        table: &[Arc<Partition>],
        attempt: &Attempt<'_>,
    ) -> Result<Claim, Refused> {
        let choice = &self.sticky_choices[attempt.caller.thread_number() % STICKY_CHOICES];
        let (budget, adaptive) = (&attempt.accumulator.budget, attempt.accumulator.adaptive);
        let rank = |index: &usize| rank(&table[*index], budget, adaptive);
        let mut random = fastrand::Rng::with_seed(self.draws.fetch_add(1, Relaxed));
        random = random.fork();
        let mut draws = std::iter::repeat_with(|| random.usize(..table.len()));
        let choices = if adaptive { ADAPTIVE_CHOICES } else { 1 };
        let in_rack = match attempt.accumulator.rack_aware {
            true => draw_in_rack(table, &mut draws, choices, rank),
            false => None,
        };
        let healthy =
            draws.by_ref().take(DRAWS_MAX).filter(|index| rank(index) == Condition::Healthy);
        let shortest = in_rack.or_else(|| shortest_queue(table, healthy.take(choices)));
        let nearby = |first| (first..table.len()).chain(0..first).take(PROBES_MAX);
        let drawn = shortest.or_else(|| nearby(draws.next()?).min_by_key(rank)).unwrap_or(0);
        let best = rank(&drawn);

        // If every partition refuses, the record waits for the one whose account holds the fewest
        // pages. A refusal that waiting cannot cure is the last choice.
        let mut likeliest = ((true, usize::MAX), drawn, Refusal::Behind);
        let is_as_good = |index: &usize| {
            rank(index) <= best && (in_rack.is_none() || table[*index].is_in_rack())
        };
        for index in nearby(drawn).filter(|index| *index == drawn || is_as_good(index)) {
            match table[index].append(attempt) {
                Ok((claim, position)) => {
                    choice.store((index as u64) << 32 | u64::from(position), Relaxed);
                    return Ok(claim);
                }
                Err(refusal) => {
                    let is_final = !matches!(refusal, Refusal::Full(..) | Refusal::Behind);
                    let cost = (is_final, budget.pages_held(table[index].account()));
                    if cost < likeliest.0 {
                        likeliest = (cost, index, refusal);
                    }
                }
            }
        }
        Err(Refused::keyless(likeliest.2, likeliest.1 as i32))
    }
}

/// A partition whose leader is in the rack and is up, if there is one.
#[cold]
fn draw_in_rack(
    table: &[Arc<Partition>],
    draws: &mut impl Iterator<Item = usize>,
    choices: usize,
    rank: impl Fn(&usize) -> Condition,
) -> Option<usize> {
    let is_in_rack = |index: &usize| table[*index].is_in_rack();
    let drawn = draws.by_ref().take(RACK_DRAWS_MAX).filter(is_in_rack);
    let healthy = drawn.filter(|index| rank(index) == Condition::Healthy);
    shortest_queue(table, healthy.take(choices)).or_else(|| {
        let first = draws.next()?;
        let best = (first..table.len()).chain(0..first).filter(is_in_rack).min_by_key(&rank);
        best.filter(|index| rank(index) < Condition::Down)
    })
}

#[inline(always)]
fn shortest_queue(table: &[Arc<Partition>], among: impl Iterator<Item = usize>) -> Option<usize> {
    among.min_by_key(|index| table[*index].queued_batches())
}

/// Lower is better: first the partitions of the rack that are up, and then by condition.
pub(super) fn standing(partition: &Partition, budget: &Budget) -> (bool, Condition) {
    let condition = partition.condition(budget);
    (!partition.is_in_rack() || condition >= Condition::Down, condition)
}

/// A producer that does not adapt draws any partition whose leader is up.
fn rank(partition: &Partition, budget: &Budget, adaptive: bool) -> Condition {
    match partition.condition(budget) {
        Condition::Lagging if !adaptive => Condition::Healthy,
        condition => condition,
    }
}
