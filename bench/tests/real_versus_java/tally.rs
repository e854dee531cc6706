//! Counts what became of a run's records, and judges kuring's counts against Java's.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result};

use crate::load::{LogEntry, Outcome};

/// What kuring must achieve in a scenario, however Java does.
#[derive(Clone, Copy)]
pub(crate) enum Goal {
    /// Every record is in the log once and in order, and is reported as written.
    All,
    /// The same, but for this many records, which fail.
    AllBut(usize),
    /// Every record is in the log once and in order. Some may be reported as unknown.
    AllInLog,
    /// Every record is in the log and is reported as written. Without idempotence, a lost answer
    /// doubles its batch. How full that batch was is chance, so kuring may double this many records
    /// even if Java doubles fewer.
    AtLeastOnce(usize),
    /// No record is in the log.
    Nothing,
}

/// What a scenario found beside the outcomes and the log.
#[derive(Default)]
pub(crate) struct Notes {
    /// With `acks=0`, "written" means only that a socket took the record.
    pub(crate) is_unacknowledged: bool,
    /// How many records the other cluster has, if the topic was created there.
    pub(crate) in_wrong_cluster: Option<usize>,
    /// Injected faults that no request triggered. With any, the scenario proves nothing.
    pub(crate) faults_not_met: usize,
    /// A count of the scenario's own, and what it counts. kuring's may not be above Java's.
    pub(crate) cost: Option<(usize, &'static str)>,
}

pub(crate) struct Tally {
    pub(crate) sent: usize,
    /// Records that are in the log, once or more.
    delivered: usize,
    /// Copies beyond a record's first.
    doubled: usize,
    /// Records whose first copy is behind a record that was sent later to the same partition.
    reordered: usize,
    /// Records that were reported as not written or unknown.
    failed: usize,
    /// Records that were reported as written, and are not in the log at the reported place.
    falsely_written: usize,
    /// Records that were reported as not written, and are in the log.
    falsely_not_written: usize,
    notes: Notes,
    /// The first few different failures.
    pub(crate) errors: Vec<String>,
}

impl Tally {
    pub(crate) fn new(outcomes: &[Outcome], log: &[LogEntry], notes: Notes) -> Result<Self> {
        let mut copies = vec![Vec::new(); outcomes.len()];
        let (mut highest_by_partition, mut reordered) = (HashMap::new(), 0);
        for entry in log {
            let places = copies.get_mut(entry.number);
            let places =
                places.with_context(|| format!("record {} was never sent", entry.number))?;
            let highest = highest_by_partition.entry(entry.partition).or_insert(entry.number);
            reordered += usize::from(places.is_empty() && entry.number < *highest);
            *highest = entry.number.max(*highest);
            places.push((entry.partition, entry.offset));
        }

        let delivered = copies.iter().filter(|places| !places.is_empty()).count();
        let (mut falsely_written, mut falsely_not_written, mut errors) = (0, 0, Vec::new());
        for (outcome, places) in outcomes.iter().zip(&copies) {
            match *outcome {
                Outcome::Written { partition, offset } => {
                    let is_there = |place: &(i32, i64)| {
                        place.0 == partition && (place.1 == offset || offset == -1)
                    };
                    let is_false = !notes.is_unacknowledged && !places.iter().any(is_there);
                    falsely_written += usize::from(is_false);
                    continue;
                }
                Outcome::NotWritten(_) => falsely_not_written += usize::from(!places.is_empty()),
                Outcome::Unknown(_) => {}
            }
            if errors.len() < 3 && !errors.contains(&outcome.to_string()) {
                errors.push(outcome.to_string());
            }
        }
        Ok(Self {
            sent: outcomes.len(),
            delivered,
            doubled: log.len() - delivered,
            reordered,
            failed: outcomes.iter().filter(|outcome| !outcome.is_written()).count(),
            falsely_written,
            falsely_not_written,
            notes,
            errors,
        })
    }

    /// Each way in which kuring, whose tally this is, is worse than Java or misses the goal.
    pub(crate) fn shortfalls(&self, java: &Self, goal: Goal) -> Vec<&'static str> {
        let cost = |tally: &Self| tally.notes.cost.map(|(count, _)| count);
        let may_double = if let Goal::AtLeastOnce(count) = goal { count } else { 0 };
        let checks = [
            (self.delivered < java.delivered, "kuring delivers fewer records than Java"),
            (self.doubled > java.doubled.max(may_double), "kuring doubles more records than Java"),
            (self.reordered > java.reordered, "kuring reorders more records than Java"),
            (cost(self) > cost(java), "kuring's count for this scenario is above Java's"),
            (self.falsely_written > 0, "kuring says \"written\" of a record that is not there"),
            (self.falsely_not_written > 0, "kuring says \"not written\" of a record in the log"),
            (self.notes.in_wrong_cluster.is_some(), "kuring created the topic in another cluster"),
            (!self.meets(goal), "kuring misses the scenario's goal"),
            (self.notes.faults_not_met > 0, "kuring did not meet all of the scenario's faults"),
            (java.notes.faults_not_met > 0, "Java did not meet all of the scenario's faults"),
        ];
        checks.into_iter().filter(|(is_short, _)| *is_short).map(|(_, what)| what).collect()
    }

    fn meets(&self, goal: Goal) -> bool {
        let (missing, is_clean) = (self.sent - self.delivered, self.doubled + self.reordered == 0);
        match goal {
            Goal::All => self.meets(Goal::AllBut(0)),
            Goal::AllBut(count) => is_clean && missing == count && self.failed == count,
            Goal::AllInLog => is_clean && missing == 0,
            Goal::AtLeastOnce(_) => missing == 0 && self.failed == 0,
            Goal::Nothing => self.delivered == 0,
        }
    }
}

/// A cell of the table. It leaves out the counts that are zero.
impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.delivered {
            0 => write!(f, "None")?,
            delivered if delivered == self.sent => write!(f, "All")?,
            delivered => write!(f, "{}", with_commas(delivered))?,
        }
        let counts = [
            (self.doubled, "doubled"),
            (self.reordered, "reordered"),
            (self.failed, "reported as failed"),
            (self.falsely_written, "wrongly reported as written"),
            (self.falsely_not_written, "wrongly reported as not written"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let misplaced = self.notes.in_wrong_cluster.map(|count| (count, "in the wrong cluster"));
        (counts.chain(misplaced).chain(self.notes.cost))
            .try_for_each(|(count, what)| write!(f, "; {} {what}", with_commas(count)))
    }
}

pub(crate) fn with_commas(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
}
