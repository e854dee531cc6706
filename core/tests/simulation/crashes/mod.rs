//! One run with a buffer file, which one process after another uses until it crashes or closes.
//!
//! A process dies at a [step](mortality), in a send, in the sender or while it opens the file. The next
//! has other settings, and a clock of its own. The cluster has the faults of the other runs,
//! and more can happen [while no process runs](downtime). In the end the cluster is healed, a last
//! process drains the file, and all that the application was told is held against the logs.

mod app;
mod audit;
mod disk;
mod downtime;
mod ledger;
mod mortality;
mod process;
mod sending;

use std::panic::{catch_unwind, resume_unwind};
use std::time::Duration;

use kuring_core::base::time::Time;
use kuring_core::config::Config;

use self::app::App;
use self::disk::Disk;
use self::downtime::Downtime;
use self::ledger::Ledger;
use self::process::Process;
use crate::simulation::chaos::Chaos;
use crate::simulation::context::{Context, Report, Tracing, ms};
use crate::simulation::network::Network;
use crate::simulation::scenario::{Scenario, Weather};
use crate::simulation::theme::Theme;

/// What a full set of seeds must have made happen.
pub(crate) const GOALS: &[&str] = &[
    "another cluster refused",
    "batch compressed",
    "batch packed on another thread",
    "batch too large after a crash",
    "cluster rebuilt",
    "crash in a send",
    "crash in the sender",
    "crash while closing",
    "crash while opening the file",
    "crash while outcomes are handed over",
    "duplicate recognised after a crash",
    "failure handed over again",
    "failure without a token handed over",
    "file resized",
    "held record recovered",
    "host crashed with the file intact",
    "host crashed with the file torn",
    "kept record survived a reboot",
    "kept record written",
    "late request of a dead process written",
    "partition halted",
    "producer forgotten",
    "record behind an unfinished one written",
    "record resent with another codec",
    "record resent by three processes",
    "record withdrawn",
    "send under way survived",
    "send under way vanished",
    "slab whole again",
    "topic re-created",
    "unknown after a host crash",
    "unknown after a search that settled nothing",
    "unknown after the brokers forgot",
    "unknown after the topic was re-created",
];

const PROCESSES_MAX: u32 = 12;
const STEPS_MAX: u32 = 1_000_000;
/// Longer than any timeout of a run.
const FOR_EVER: Duration = ms(3_600_000);

struct World<'a> {
    scenario: &'a Scenario,
    cx: Context,
    network: Network<'a>,
    chaos: Chaos<'a>,
    disk: Disk,
    app: App,
    ledger: Ledger<'a>,
    process: Option<Process>,
    /// The kinds that this run has.
    downtimes: Vec<Downtime>,
    /// The steps of all processes that have ended.
    steps_lived: u64,
    /// Whichever process comes to this step dies there.
    fatal_step: Option<u64>,
    events: u32,
}

pub(crate) fn run(seed: u64, tracing: Tracing) -> Report {
    run_once(seed, false, None, tracing).0
}

/// Repeats a short run once for each step of its processes, with one more crash at that step.
pub(crate) fn run_with_a_crash_at_each_step(seed: u64, tracing: Tracing) -> Report {
    let (report, steps) = run_once(seed, true, None, Tracing::Off);
    for step in 0..steps {
        if let Err(panic) = catch_unwind(|| run_once(seed, true, Some(step), Tracing::Off)) {
            println!("seed {seed} fails with a crash at step {step} of {steps}");
            run_once(seed, true, Some(step), tracing);
            resume_unwind(panic);
        }
    }
    println!("seed {seed} has {steps} steps");
    report
}

fn run_once(seed: u64, is_short: bool, fatal_step: Option<u64>, tracing: Tracing) -> (Report, u64) {
    let mut cx = Context::new(seed, tracing);
    let scenario = &draw_scenario(is_short, &mut cx);
    cx.trace(format_args!("{scenario:?}"));
    let mut network = Network::new(scenario, &mut cx);
    let downtimes = Downtime::draw_kinds(scenario, &mut cx);
    let mut world = World {
        scenario,
        chaos: Chaos::new(scenario, &mut network.model, &mut cx),
        network,
        disk: Disk::new(downtimes.contains(&Downtime::Reboot), &mut cx),
        app: App::new(scenario, &mut cx),
        ledger: Ledger::new(scenario),
        process: None,
        downtimes,
        steps_lived: 0,
        fatal_step,
        events: 0,
        cx,
    };
    world.play(if is_short { 3 } else { PROCESSES_MAX });
    audit::audit(&mut world);
    (world.cx.into_report(), world.steps_lived)
}

fn draw_scenario(is_short: bool, cx: &mut Context) -> Scenario {
    let theme = match cx.random.u8(..100) {
        0..10 => Theme::Backfill { forgets: cx.chance(0.7), denies_reads: cx.chance(0.3) },
        10..15 => Theme::SwappedAddresses,
        15..17 if !is_short => Theme::SizeLimit,
        _ => Theme::Mixed,
    };
    let mut scenario = Scenario::draw(theme, cx);
    let config = &mut scenario.config;
    (config.idempotent, config.acks) = (true, -1);
    (config.retries, config.in_flight_max) = (config.retries.max(1), config.in_flight_max.min(5));
    scenario.storm = scenario.storm.max(ms(400));
    scenario.records = scenario.records.min(300);
    config.gapless |= scenario.weather == Weather::Harsh && cx.chance(0.2);
    if theme == Theme::Mixed && scenario.weather != Weather::Harsh && cx.chance(0.2) {
        // Each record fits its topic, and many a batch does only if it is compressed.
        (scenario.is_compressible, scenario.value_len_max, scenario.records) = (true, 400, 300);
        (config.batch_size, config.linger) = (None, ms(5));
        for topic in &mut scenario.topics {
            (topic.batch_len_max, topic.compacted, topic.partitions) = (Some(700), false, 1);
        }
    } else if theme == Theme::Mixed && scenario.weather != Weather::Harsh && cx.chance(0.1) {
        // Several partitions halve their batches at once, which takes the most room in the journal.
        (scenario.names_no_records, scenario.value_len_max, scenario.records) = (true, 20, 300);
        (config.batch_size, config.linger) = (None, ms(100));
        config.delivery_timeout += config.linger;
        for topic in &mut scenario.topics {
            (topic.compacted, topic.partitions) = (true, 3);
        }
    }
    if is_short {
        (scenario.records, scenario.storm, scenario.latency) = (16, ms(200), ms(2));
        (config.metadata_age_max, config.connection_idle_max) = (FOR_EVER, None);
    }
    scenario
}

impl World<'_> {
    fn play(&mut self, processes_max: u32) {
        let storm_end = Time::ZERO + self.scenario.storm;
        let lifetime_max = self.scenario.storm.mul_f64(self.cx.pick(&[0.3, 0.6, 1.5]));
        while self.cx.clock.now < storm_end && self.ledger.process() < processes_max {
            let config = process::draw_config(self.scenario, &mut self.cx);
            let lifetime = self.cx.up_to(lifetime_max);
            self.live(config, lifetime);
            self.stay_down();
        }
        self.cx.trace(format_args!("the cluster is healed"));
        self.chaos.heal(&mut self.network, &mut self.cx);
        self.app.wind_down();
        while !self.drain() {}
        // Requests that outlive the last process can still break its promises.
        self.run_until(Time::NEVER, |world| !world.network.carries_requests());
        self.fatal_step = None;
        self.start(self.scenario.config.clone(), None);
        assert_eq!(self.ledger.recovered(), 0, "records are left in a drained file");
    }

    /// Runs a process from its start to its end.
    fn live(&mut self, config: Config, lifetime: Duration) {
        let most_steps = self.cx.pick(&[1, 12, 12, 60]);
        let steps = self.cx.random.u64(..most_steps);
        let dies_young = self.cx.chance(0.2);
        self.start(config, dies_young.then_some(steps));
        if self.cx.chance(0.2) {
            self.process().vitals.die_after_a_failure(steps % 6);
        }
        self.run_while_alive(lifetime, |_| false);
        // Most moments are idle ones, so the end often waits for batches to be in flight.
        if self.cx.chance(0.6) {
            let enough = self.ledger.batches_sent + self.cx.pick(&[1, 1, 3, 8]);
            self.run_while_alive(self.scenario.storm / 4, |world| {
                world.ledger.batches_sent >= enough
            });
            let flight = self.cx.up_to(self.scenario.latency * 3);
            self.run_while_alive(flight, |_| false);
        }
        let closes = self.cx.chance(0.25);
        if !closes || self.cx.chance(0.3) {
            self.process().vitals.die_in(steps);
        }
        if closes {
            let timeout = self.cx.pick(&[ms(0), ms(0), self.scenario.latency * 3, ms(300)]);
            self.close(timeout);
        } else {
            self.run_while_alive(self.scenario.latency * 5, |_| false);
            self.process().vitals.kill();
        }
        self.bury();
    }

    /// Runs a process that sends a little, and delivers everything. Returns false if it dies first.
    fn drain(&mut self) -> bool {
        let mut config = process::draw_config(self.scenario, &mut self.cx);
        config.buffer_memory = self.disk.buffer_memory().unwrap_or(config.buffer_memory);
        let checks_slab = self.scenario.is_forgiving()
            && config.request_size_max >= config.buffer_memory
            && self.cx.chance(0.3);
        self.start(config, None);
        self.run_while_alive(FOR_EVER, |world| world.app.is_idle());
        self.settle();
        if checks_slab {
            self.check_slab();
        }
        self.close(FOR_EVER);
        self.bury()
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("a process has been started")
    }

    fn is_alive(&self) -> bool {
        self.process.as_ref().is_some_and(|process| !process.vitals.is_dead())
    }

    fn run_while_alive(&mut self, longest: Duration, is_over: impl Fn(&Self) -> bool) {
        self.run_until(self.cx.clock.now + longest, |world| !world.is_alive() || is_over(world));
    }

    fn run_until(&mut self, end: Time, is_over: impl Fn(&Self) -> bool) {
        while self.cx.clock.now < end && !is_over(self) {
            self.advance(end);
        }
    }

    /// Does the next thing that is due, or lets time pass until `end`.
    fn advance(&mut self, end: Time) {
        self.events += 1;
        assert!(self.events < STEPS_MAX, "the run does not end");
        let Self { cx, network, chaos, app, .. } = self;
        let (sender, app) = match &mut self.process {
            Some(process) => {
                (process.next_turn(network, cx).max(chaos.stalled_until), app.next_due())
            }
            None => (Time::NEVER, Time::NEVER),
        };
        let next =
            [sender, app, network.next_due(), chaos.next_due()].into_iter().fold(end, Time::min);
        assert!(next != Time::NEVER, "everybody is waiting for somebody else");
        cx.clock.now = cx.clock.now.max(next);

        if sender <= cx.clock.now {
            self.turn();
        } else if network.next_due() <= cx.clock.now {
            network.step(cx);
        } else if app <= cx.clock.now {
            self.run_app();
        } else if chaos.next_due() <= cx.clock.now {
            let wall_origin_ms = cx.clock.wall_origin_ms;
            chaos.step(network, cx);
            self.ledger.clock_gained_ms += (cx.clock.wall_origin_ms - wall_origin_ms).max(0);
        }
        if self.chaos.wants_to_forget(&self.network.model)
            && self.is_alive()
            && self.ledger.is_settled()
            && self.network.is_at_rest()
        {
            self.chaos.forget(&mut self.network.model, &mut self.cx);
        }
    }
}
