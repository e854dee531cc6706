//! Calls that wait on the sender, kept so that a turn costs the same however many there are.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::time::Time;

/// Abandoned calls are not looked for among fewer than this many.
const PRUNE_FROM: usize = 64;

/// Calls, grouped by their *subject*: the thing that they wait for. Those of one subject are in the
/// order in which they came. Only the first needs looking at, since no later one can be answered sooner.
#[derive(Debug)]
pub(super) struct Waitlist<S, C> {
    calls: BTreeMap<(S, u64), (Time, C)>,
    by_deadline: BTreeSet<(Time, S, u64)>,
    next_number: u64,
    prune_at: usize,
}

impl<S, C> Default for Waitlist<S, C> {
    fn default() -> Self {
        Self { calls: BTreeMap::new(), by_deadline: BTreeSet::new(), next_number: 0, prune_at: 0 }
    }
}

impl<S: Copy + Ord, C> Waitlist<S, C> {
    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub(super) fn has(&self, subject: S) -> bool {
        self.calls.range((subject, 0)..(subject, u64::MAX)).next().is_some()
    }

    /// Each time that the list has doubled, this also drops the calls that are abandoned.
    pub(super) fn push(
        &mut self,
        subject: S,
        deadline: Time,
        call: C,
        is_abandoned: fn(&C) -> bool,
    ) {
        if self.calls.len() >= self.prune_at.max(PRUNE_FROM) {
            self.calls.retain(|&(subject, number), (deadline, call)| {
                !(is_abandoned(call) && self.by_deadline.remove(&(*deadline, subject, number)))
            });
            self.prune_at = 2 * self.calls.len();
        }
        self.calls.insert((subject, self.next_number), (deadline, call));
        self.by_deadline.insert((deadline, subject, self.next_number));
        self.next_number += 1;
    }

    /// The lowest subject, or the lowest above `after`.
    pub(super) fn next_subject(&self, after: Option<S>) -> Option<S> {
        let first = match after {
            Some(after) => self.calls.range((after, u64::MAX)..).next(),
            None => self.calls.first_key_value(),
        };
        first.map(|((subject, _), _)| *subject)
    }

    pub(super) fn calls_of(&mut self, subject: S) -> impl Iterator<Item = &mut C> {
        self.calls.range_mut((subject, 0)..(subject, u64::MAX)).map(|(_, (_, call))| call)
    }

    /// Removes the subject's calls from the first on, for as long as `settle` says they are over.
    pub(super) fn settle_while(&mut self, subject: S, mut settle: impl FnMut(&mut C) -> bool) {
        while let Some((&(_, number), (deadline, call))) =
            self.calls.range_mut((subject, 0)..(subject, u64::MAX)).next()
            && settle(call)
        {
            self.by_deadline.remove(&(*deadline, subject, number));
            self.calls.remove(&(subject, number));
        }
    }

    pub(super) fn first_deadline(&self) -> Time {
        self.by_deadline.first().map_or(Time::NEVER, |(deadline, ..)| *deadline)
    }

    /// Removes the call whose deadline is first, if that has passed.
    pub(super) fn pop_overdue(&mut self, now: Time) -> Option<C> {
        self.by_deadline.first().filter(|(deadline, ..)| *deadline <= now)?;
        let (_, subject, number) = self.by_deadline.pop_first()?;
        self.calls.remove(&(subject, number)).map(|(_, call)| call)
    }
}
