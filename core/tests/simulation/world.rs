//! One run without transactions: the rig, the application, the network and the faults take turns.
//!
//! The sender gets a turn only when a driver would give it one: on I/O, when woken, at its own
//! timeout, or when it declines to sleep. So a timer that it forgets is a deadline that it misses.

use std::time::Duration;

use kuring_core::accumulator::Sink;
use kuring_core::base::time::Time;
use kuring_core::types::error::Error;
use kuring_fuzz::rig::Rig;

use crate::simulation::app::App;
use crate::simulation::chaos::Chaos;
use crate::simulation::context::{Context, Report, Tracing, ms};
use crate::simulation::ledger::Mailbox;
use crate::simulation::login::Plain;
use crate::simulation::network::Network;
use crate::simulation::scenario::Scenario;
use crate::simulation::theme::Theme;
use crate::simulation::{audit, recovery};

/// More turns than this with no time passing are a busy loop.
pub(crate) const TURNS_AT_ONCE_MAX: u32 = 20;
/// More steps than this in a run are a loop that lets a little time pass.
pub(crate) const STEPS_MAX: u32 = 3_000_000;

pub(crate) struct World<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) cx: Context,
    pub(crate) app: App<'a>,
    pub(crate) network: Network<'a>,
    pub(crate) chaos: Chaos<'a>,
    /// `None` once the sender has finished.
    rig: Option<Rig>,
    asleep_until: Time,
    /// When the sender will be on its CPU, if something has woken it.
    turn_at: Option<Time>,
    steps: u32,
}

pub(crate) fn run(seed: u64, tracing: Tracing) -> Report {
    let mut cx = Context::new(seed, tracing);
    let scenario = &Scenario::draw(Theme::draw(&mut cx), &mut cx);
    cx.trace(format_args!("{scenario:?}"));

    let listened = Mailbox::new();
    let post = listened.poster();
    let sink = match scenario.polls {
        true => Sink::Queue,
        false => Sink::listener(move |token, outcome| {
            post((token, outcome.result().cloned().map_err(Error::clone)));
        }),
    };
    let rig = new_rig(scenario, sink, &mut cx);
    let accumulator = rig.sender.accumulator().clone();
    let mut network = Network::new(scenario, &mut cx);
    let mut world = World {
        scenario,
        app: App::new(scenario, &accumulator, listened, &mut cx),
        chaos: Chaos::new(scenario, &mut network.model, &mut cx),
        network,
        cx,
        rig: Some(rig),
        asleep_until: Time::ZERO,
        turn_at: None,
        steps: 0,
    };
    world.play();
    audit::audit(&mut world);
    world.cx.into_report()
}

pub(crate) fn new_rig(scenario: &Scenario, sink: Sink, cx: &mut Context) -> Rig {
    let mut rig = Rig::new(scenario.config.clone(), sink, cx.clock, cx.random.u64(..));
    rig.sender.authenticate_with(Box::new(Plain));
    rig
}

/// Gives the sender a turn at the run's present time.
pub(crate) fn run_turn(rig: &mut Rig, network: &mut Network<'_>, cx: &mut Context) {
    rig.clock = cx.clock;
    // This turn serves every wake-up so far.
    rig.take_wake_ups();
    rig.run_turn(&mut network.in_context(cx));
    assert!(rig.turns_at_once() <= TURNS_AT_ONCE_MAX, "the sender is in a busy loop");
}

impl World<'_> {
    fn play(&mut self) {
        let Scenario { storm, closes_in_storm, config, .. } = self.scenario;
        let mut close_timeout = config.delivery_timeout;
        if *closes_in_storm {
            let moment = storm.mul_f64(self.cx.random.f64());
            self.run_for(moment);
            if !self.scenario.is_forgiving() {
                close_timeout = self.cx.pick(&[ms(0), ms(10), ms(300), close_timeout]);
            }
        } else {
            self.run_for(*storm);
            // Every record fits, so the batch that did not had several, and none of them may fail.
            let all_fit = !self.app.ledger.entries.iter().any(|e| e.may_be_refused(self.scenario));
            let must_split = self.network.refused_size && all_fit && config.acks != 0;
            self.cx.cover_if(must_split && self.scenario.is_forgiving(), "batch split");
            recovery::demand_progress(self);
        }
        self.app.close(close_timeout, &mut self.cx);
        // Requests that outlive the producer can still break its promises.
        self.run_until(|world| world.app.is_done() && !world.network.carries_requests());
    }

    pub(crate) fn run_for(&mut self, duration: Duration) {
        let end = self.cx.clock.now + duration;
        while self.cx.clock.now < end {
            self.step(end);
        }
    }

    pub(crate) fn run_until(&mut self, is_over: impl Fn(&Self) -> bool) {
        while !is_over(self) {
            self.step(Time::NEVER);
        }
    }

    /// Does the next thing that is due, or lets time pass until `end`.
    fn step(&mut self, end: Time) {
        self.steps += 1;
        assert!(self.steps < STEPS_MAX, "the run does not end");
        let is_woken = |rig: &Rig| self.network.has_news() || rig.take_wake_ups() > 0;
        if self.rig.as_ref().is_some_and(is_woken) && self.turn_at.is_none() {
            self.turn_at = Some(self.cx.within(Duration::from_micros(300)));
        }
        let sender = self.turn_at.unwrap_or(Time::NEVER).min(self.asleep_until);
        if let (None, Some((deadline, what))) = (self.turn_at, self.app.first_debt()) {
            // Other actors may yet wake it in time.
            let is_in_time =
                sender.min(self.others_due()).min(end) <= deadline.max(self.cx.clock.now);
            assert!(is_in_time, "the sender sleeps through the deadline of {what}");
        }
        let sender = sender.max(self.chaos.stalled_until);
        let next = sender.min(self.others_due()).min(end);
        assert!(next != Time::NEVER, "everybody is waiting for somebody else");
        self.cx.clock.now = self.cx.clock.now.max(next);

        let Self { cx, app, network, chaos, .. } = self;
        if sender <= cx.clock.now {
            self.turn();
        } else if network.next_due() <= cx.clock.now {
            network.step(cx);
        } else if app.next_due() <= cx.clock.now {
            app.step(cx);
        } else if chaos.next_due() <= cx.clock.now {
            chaos.step(network, cx);
        }
        if self.chaos.wants_to_forget(&self.network.model)
            && self.app.is_settled()
            && self.network.is_at_rest()
        {
            self.chaos.forget(&mut self.network.model, &mut self.cx);
        }
    }

    fn others_due(&self) -> Time {
        self.network.next_due().min(self.app.next_due()).min(self.chaos.next_due())
    }

    fn turn(&mut self) {
        let Self { cx, app, network, .. } = self;
        let rig = self.rig.as_mut().expect("a finished sender sleeps for ever");
        self.turn_at = None;
        let was_paused =
            self.scenario.theme == Theme::Pause && cx.clock.now == self.chaos.stalled_until;
        cx.cover_if(was_paused && network.holds_answer(), "answer waited through a pause");
        run_turn(rig, network, cx);
        app.ledger.start_timeouts(cx.clock.now);
        if rig.sender.is_finished() {
            cx.trace(format_args!("the sender has finished"));
            network.close_all(cx);
            (self.rig, self.asleep_until) = (None, Time::NEVER);
        }
        app.notice(cx);
        if let Some((deadline, what)) = app.first_debt() {
            assert!(deadline > cx.clock.now, "a turn left {what} unanswered past its deadline");
        }
        let Some(rig) = &mut self.rig else { return };
        rig.carry_out_actions(&mut network.in_context(cx));
        if rig.turns_at_once() == 1 && cx.chance(0.1) {
            app.interleave(cx);
        }
        self.asleep_until = rig.sleep_until();
    }
}
