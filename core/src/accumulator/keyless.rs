//! Placing a record that may go to any partition, as Java's sticky partitioner does.
//!
//! A thread sends such records to one *sticky partition* for the length of one batch, and then draws
//! another at random. It leaves a partition at once if that is stalled or its broker lags: the batch
//! there cannot be sent, so it would stay open and take nearly every record.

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
/// Partitions that a keyless record tries before it is refused. Leaders alternate along a topic,
/// so this many reach every broker of all but the largest clusters.
const PROBES_MAX: usize = 64;

impl Topic {
    /// The thread's sticky partition, while the batch for which it was drawn is still its newest.
    #[inline(always)]
    pub(super) fn sticky_partition<'a>(
        &self,
        table: &'a [Arc<Partition>],
        thread_number: usize,
    ) -> Option<&'a Arc<Partition>> {
        let choice = self.sticky_choices[thread_number % STICKY_CHOICES].load(Relaxed);
        let partition = table.get((choice >> 32) as usize)?;
        (partition.ring.head().position() == choice as u32).then_some(partition)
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
                    || others.all(|other| other.condition(budget) >= condition))
        };
        let sticky =
            self.sticky_partition(table, attempt.caller.thread_number()).filter(is_worth_staying);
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
        let healthy =
            draws.by_ref().take(DRAWS_MAX).filter(|index| rank(index) == Condition::Healthy);
        let shortest = healthy.take(choices).min_by_key(|index| table[*index].queued_batches());
        let nearby = |first| (first..table.len()).chain(0..first).take(PROBES_MAX);
        let drawn = shortest.or_else(|| nearby(draws.next()?).min_by_key(rank)).unwrap_or(0);
        let best = rank(&drawn);

        // If every partition refuses, the record waits for the one whose account holds the fewest
        // pages. A refusal that waiting cannot cure is the last choice.
        let mut likeliest = ((true, usize::MAX), drawn, Refusal::Behind);
        for index in nearby(drawn).filter(|index| *index == drawn || rank(index) <= best) {
            match table[index].append(attempt) {
                Ok((claim, position)) => {
                    choice.store((index as u64) << 32 | u64::from(position), Relaxed);
                    return Ok(claim);
                }
                Err(refusal) => {
                    let is_final = !matches!(refusal, Refusal::Full(_) | Refusal::Behind);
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

/// A producer that does not adapt draws any partition whose leader is up.
fn rank(partition: &Partition, budget: &Budget, adaptive: bool) -> Condition {
    match partition.condition(budget) {
        Condition::Lagging if !adaptive => Condition::Healthy,
        condition => condition,
    }
}
