//! What every part of a run shares: the clock, the random numbers, the trace and the coverage.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use kuring_core::accumulator::Caller;
use kuring_core::base::time::Time;
use kuring_fuzz::rig::Clock;

/// What a full set of seeds must have made happen, or the checks would pass for want of trying.
pub(crate) const GOALS: &[&str] = &[
    "address led to another cluster",
    "address led to another older cluster",
    "address led to the wrong node",
    "address led to the wrong older node",
    "answer before its send's completion",
    "answer waited through a pause",
    "backfill rode out a lost answer",
    "batch compressed",
    "batch longer than Java's",
    "batch packed on another thread",
    "batch split",
    "burst joined a batch",
    "close with records pending",
    "cluster rebuilt",
    "connection cut on a narrow link",
    "duplicate recognised",
    "epoch bumped",
    "flush failed",
    "flush ok",
    "flush timed out",
    "frame held after a close",
    "grown batch refused",
    "held record failed for its partition",
    "held record placed",
    "held record purged",
    "held record timed out",
    "in-flight limit of 5 reached",
    "keyless records beside a sick partition",
    "logged in",
    "login refused",
    "partition halted",
    "producer expired at a restart",
    "producer expired in a sweep",
    "producer forgotten",
    "record in time after the storm",
    "record not written",
    "record purged",
    "record refused alone",
    "record refused unnamed",
    "record unknown and absent",
    "record unknown and present",
    "record withdrawn",
    "record written with no offset",
    "record written",
    "request from a dead connection",
    "request outlasted its timeout on a narrow link",
    "reset in mid-frame",
    "send abandoned",
    "send cancelled",
    "send passed a sick neighbour",
    "send passed a missing topic",
    "send polled late",
    "send waited behind another",
    "send waited for room",
    "sequence wrapped",
    "session renewed",
    "size limit beside lost answers",
    "size limit with acks=0",
    "size limit with acks=1",
    "slab full",
    "slab whole again",
    "topic forgotten",
    "topic re-created",
];

/// A good record has failed in mild weather. Its batch was in doubt, had been cut for a neighbour
/// that the topic refuses, and then met a gap in the sequence, after which no broker can say whether
/// it was written. This is allowed only for as long as it stays rare.
pub(crate) const SHORTFALL: &str = "good record failed beside a refused one";

/// What is done with a run's events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tracing {
    Off,
    Hashed,
    Printed,
}

pub(crate) struct Context {
    /// It outlives each producer's rig. Its wall clock is the application's, and jumps both ways.
    pub(crate) clock: Clock,
    pub(crate) random: fastrand::Rng,
    trace: DefaultHasher,
    tracing: Tracing,
    coverage: Coverage,
}

/// What is left of a run that passed.
pub(crate) struct Report {
    /// A hash of all that happened.
    pub(crate) trace: u64,
    pub(crate) coverage: Coverage,
}

impl Context {
    pub(crate) fn new(seed: u64, tracing: Tracing) -> Self {
        Self {
            clock: Clock::starting_at(1_700_000_000_000),
            random: fastrand::Rng::with_seed(seed).fork(),
            trace: DefaultHasher::new(),
            tracing,
            coverage: Coverage::default(),
        }
    }

    /// The application's wall clock.
    pub(crate) fn wall_ms(&self) -> i64 {
        self.clock.unix_millis()
    }

    pub(crate) fn chance(&mut self, probability: f64) -> bool {
        self.random.f64() < probability
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// Up to `max`, with short times likelier than long ones, and never zero.
    pub(crate) fn up_to(&mut self, max: Duration) -> Duration {
        max.mul_f64(self.random.f64().powi(2)) + Duration::from_micros(1)
    }

    /// A time that is [`up_to`](Self::up_to) `max` from now.
    pub(crate) fn within(&mut self, max: Duration) -> Time {
        self.clock.now + self.up_to(max)
    }

    pub(crate) fn trace(&mut self, event: fmt::Arguments<'_>) {
        if self.tracing == Tracing::Off {
            return;
        }
        let line = event.to_string();
        (self.clock.now.since(Time::ZERO), &line).hash(&mut self.trace);
        if self.tracing == Tracing::Printed {
            println!("{:12.6} {line}", self.clock.now.since(Time::ZERO).as_secs_f64());
        }
    }

    /// Makes bytes count towards the trace without showing them.
    pub(crate) fn trace_bytes(&mut self, bytes: &[u8]) {
        if self.tracing != Tracing::Off {
            self.trace.write(bytes);
        }
    }

    pub(crate) fn cover_if(&mut self, happened: bool, goal: &'static str) {
        if happened {
            let is_known = goal == SHORTFALL
                || GOALS.contains(&goal)
                || crate::simulation::crashes::GOALS.contains(&goal)
                || crate::simulation::transactions::GOALS.contains(&goal);
            assert!(is_known, "{goal:?} is not among the goals");
            self.coverage.0.insert(goal, 1);
        }
    }

    pub(crate) fn cover(&mut self, goal: &'static str) {
        self.cover_if(true, goal);
    }

    pub(crate) fn into_report(self) -> Report {
        Report { trace: self.trace.finish(), coverage: self.coverage }
    }
}

/// How many seeds reached each goal.
#[derive(Default)]
pub(crate) struct Coverage(BTreeMap<&'static str, u64>);

impl Coverage {
    pub(crate) fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(goal, seeds)| *self.0.entry(goal).or_default() += seeds);
    }

    pub(crate) fn seeds_with(&self, goal: &str) -> u64 {
        self.0.get(goal).copied().unwrap_or(0)
    }

    pub(crate) fn missed(&self, goals: &[&'static str]) -> Vec<&'static str> {
        goals.iter().copied().filter(|goal| !self.0.contains_key(goal)).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(goal, seeds)| writeln!(f, "{seeds:8} {goal}"))
    }
}

/// Events by their times. Those of one time keep the order in which they were added.
pub(crate) struct Agenda<E> {
    events: BTreeMap<(Time, u64), E>,
    added: u64,
}

impl<E> Agenda<E> {
    pub(crate) fn new() -> Self {
        Self { events: BTreeMap::new(), added: 0 }
    }

    pub(crate) fn add(&mut self, due: Time, event: E) {
        self.added += 1;
        self.events.insert((due, self.added), event);
    }

    pub(crate) fn next_due(&self) -> Time {
        self.events.first_key_value().map_or(Time::NEVER, |((due, _), _)| *due)
    }

    pub(crate) fn pop(&mut self) -> Option<E> {
        self.events.pop_first().map(|(_, event)| event)
    }

    /// Gives each event a new time. Those that get the same one are in the order in which they were added.
    pub(crate) fn reschedule(&mut self, new_time: impl Fn(Time, &E) -> Time) {
        let events = std::mem::take(&mut self.events).into_iter();
        self.events = events.map(|((due, added), it)| ((new_time(due, &it), added), it)).collect();
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &E> {
        self.events.values()
    }
}

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}
