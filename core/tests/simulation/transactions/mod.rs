//! A run of transactions, by one producer after another with the same transactional id.
//!
//! It has the network and the faults of the other runs, and faults of its own. At the end every
//! transaction must be in the logs whole or not at all, as its application was told.

mod audit;
mod tasks;
mod troubles;
mod worker;

use std::pin::pin;
use std::task::{self, Waker};
use std::time::Duration;

use kuring_core::accumulator::Sink;
use kuring_core::base::time::Time;
use kuring_fuzz::rig::Rig;
use kuring_testkit::KafkaVersion;

use self::troubles::Troubles;
use self::worker::Worker;
use crate::simulation::chaos::Chaos;
use crate::simulation::context::{Context, Report, Tracing, ms};
use crate::simulation::network::Network;
use crate::simulation::scenario::{Scenario, Weather};
use crate::simulation::theme::Theme;
use crate::simulation::world::{STEPS_MAX, new_rig, run_turn};

const ID: &str = "simulated";
/// The version of EndTxn that belongs to version 2 of the transaction protocol.
const END_TXN_V2: u8 = 5;

/// What a full set of seeds must have made happen.
pub(crate) const GOALS: &[&str] = &[
    "changed to version 2 while running",
    "commit failed",
    "commit in doubt and absent",
    "commit in doubt and present",
    "commit repeated after a timeout",
    "committed under version 1",
    "committed under version 2",
    "epochs ran out",
    "offsets committed",
    "predecessor's records aborted",
    "producer fenced",
    "recovered from a transaction's timeout",
    "send shut out by a commit",
];

struct World<'a> {
    scenario: &'a Scenario,
    cx: Context,
    worker: &'a Worker<'a>,
    network: Network<'a>,
    chaos: Chaos<'a>,
    troubles: Troubles<'a>,
    /// `None` between one producer and the next.
    rig: Option<Rig>,
    /// When the sender has its next turn.
    turn_at: Time,
    is_healed: bool,
}

pub(crate) fn run(seed: u64, tracing: Tracing) -> Report {
    let mut cx = Context::new(seed, tracing);
    let scenario = &draw_scenario(&mut cx);
    cx.trace(format_args!("{scenario:?}"));
    let mut network = Network::new(scenario, &mut cx);
    let is_v2 = scenario.version == KafkaVersion::V4
        && (cx.chance(0.7) || network.model.set_transaction_version(1).is_err());
    // The producer learns of an upgrade on a new connection, and calm weather breaks none.
    let may_upgrade =
        scenario.version == KafkaVersion::V4 && !is_v2 && scenario.weather != Weather::Calm;
    let upgrades = may_upgrade && cx.chance(0.7);
    if cx.chance(0.2) {
        network.model.use_up_epochs(ID, cx.random.u8(..4)).unwrap();
    }
    let plans = worker::draw_plans(scenario, &mut cx);
    let worker = &Worker::new(scenario, cx.random.fork());
    let mut world = World {
        scenario,
        worker,
        chaos: Chaos::new(scenario, &mut network.model, &mut cx),
        network,
        troubles: Troubles::new(scenario, upgrades, &mut cx),
        cx,
        rig: None,
        turn_at: Time::NEVER,
        is_healed: false,
    };

    // The first transaction after an upgrade may have begun before the producer heard of it.
    let mut work = pin!(worker.work(plans, if upgrades { 2 } else { 1 }));
    let mut steps = 0..STEPS_MAX;
    while work.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_pending() {
        assert!(steps.next().is_some(), "the run does not end");
        world.step();
    }
    // Requests that outlive the last producer can still break its promises.
    while world.network.carries_requests() {
        world.step();
    }
    if upgrades {
        let versions = &world.network.end_txn_versions;
        assert_eq!(versions.last(), Some(&END_TXN_V2), "the producer stays on version 1");
        world.cx.cover_if(versions[0] < END_TXN_V2, "changed to version 2 while running");
    }
    audit::audit(worker, &world.network.model, is_v2, &mut world.cx);
    world.cx.into_report()
}

fn draw_scenario(cx: &mut Context) -> Scenario {
    let theme = if cx.chance(0.08) { Theme::SwappedAddresses } else { Theme::Mixed };
    let mut scenario = Scenario::draw(theme, cx);
    scenario.version =
        cx.pick(&[KafkaVersion::V2_8, KafkaVersion::V3_9, KafkaVersion::V4, KafkaVersion::V4]);
    let is_hasty = scenario.weather == Weather::Harsh && cx.chance(0.3);
    let config = &mut scenario.config;
    (config.idempotent, config.acks, config.gapless) = (true, -1, false);
    (config.retries, config.in_flight_max) = (config.retries.max(1), config.in_flight_max.min(5));
    // Version 2 demands that a producer start at 0.
    config.first_sequence = 0;
    config.transactional_id = Some(ID.to_owned());
    config.transaction_timeout = ms(if is_hasty { 1000 } else { 900_000 });
    // Under version 1 a record may wait out several round trips to the coordinators.
    scenario.latency = scenario.latency.min(config.delivery_timeout / 40);
    scenario
}

impl World<'_> {
    /// Does the next thing that is due, after which the application runs until it waits.
    fn step(&mut self) {
        let Self { cx, worker, network, chaos, troubles, .. } = self;
        worker.notes.take().into_iter().for_each(|note| cx.trace(format_args!("{note}")));
        if !self.is_healed && cx.clock.now >= Time::ZERO + self.scenario.storm {
            cx.trace(format_args!("the cluster is healed"));
            troubles.heal(&mut network.model);
            chaos.heal(network, cx);
            network.reset_hung(cx);
            self.is_healed = true;
        }
        if worker.wants_producer.take() {
            return self.start_producer();
        }
        if self.rig.as_ref().is_some_and(|rig| network.has_news() || rig.take_wake_ups() > 0) {
            self.turn_at = self.turn_at.min(cx.within(Duration::from_micros(300)));
        }
        let turn_at = self.turn_at.max(chaos.stalled_until);
        let others =
            [network.next_due(), chaos.next_due(), troubles.next_due(), worker.clock.take_alarm()];
        let next = others.into_iter().fold(turn_at, Time::min);
        assert!(next != Time::NEVER, "everybody is waiting for somebody else");
        cx.clock.now = cx.clock.now.max(next);
        worker.clock.set(cx.clock.now, chaos.stalled_until);

        if turn_at <= cx.clock.now {
            self.turn();
        } else if network.next_due() <= cx.clock.now {
            network.step(cx);
        } else if chaos.next_due() <= cx.clock.now {
            chaos.step(network, cx);
        } else if troubles.next_due() <= cx.clock.now && troubles.step(network, cx).is_break() {
            self.end_producer();
        }
    }

    fn start_producer(&mut self) {
        self.network.end_txn_versions.clear();
        let rig = new_rig(self.scenario, Sink::listener(|_, _| {}), &mut self.cx);
        self.worker.producer.set(Some(rig.sender.accumulator().clone()));
        self.rig = Some(rig);
        self.turn_at = self.cx.clock.now;
    }

    fn end_producer(&mut self) {
        self.cx.trace(format_args!("the producer is gone"));
        self.network.close_all(&mut self.cx);
        self.network.forget_sender();
        (self.rig, self.turn_at) = (None, Time::NEVER);
    }

    fn turn(&mut self) {
        let Self { cx, network, .. } = self;
        let rig = self.rig.as_mut().expect("only a sender has turns");
        run_turn(rig, network, cx);
        if rig.sender.is_finished() {
            return self.end_producer();
        }
        rig.carry_out_actions(&mut network.in_context(cx));
        self.turn_at = rig.sleep_until();
    }
}
