//! One run: the sender's loop, as a driver runs it, among the other actors.
//!
//! The sender gets a turn only when a driver would give it one: on I/O, on its alarm, at its own
//! timeout, or when it declines to sleep. So a timer that it forgets is a deadline that it misses.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kuring_core::accumulator::Sink;
use kuring_core::base::time::Time;
use kuring_core::sender::Sender;
use kuring_core::types::error::Error;

use crate::app::App;
use crate::chaos::Chaos;
use crate::context::{Context, Report, Tracing, ms};
use crate::ledger::Mailbox;
use crate::login::Plain;
use crate::network::Network;
use crate::scenario::Scenario;
use crate::theme::Theme;
use crate::{audit, recovery};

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
    /// `None` once it has finished.
    sender: Option<Sender>,
    alarm: Arc<AtomicBool>,
    asleep_until: Time,
    /// When the sender will be on its CPU, if something has woken it.
    turn_at: Option<Time>,
    turns_at_once: u32,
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
    let alarm = Arc::new(AtomicBool::new(false));
    let bell = alarm.clone();
    let ring = Box::new(move || bell.store(true, Relaxed));
    let mut sender =
        Sender::new(scenario.config.clone(), sink, None, ring, cx.random.u64(..)).unwrap();
    sender.authenticate_with(Box::new(Plain));
    let accumulator = sender.accumulator().clone();
    let mut network = Network::new(scenario, &mut cx);
    let mut world = World {
        scenario,
        app: App::new(scenario, &accumulator, listened, &mut cx),
        chaos: Chaos::new(scenario, &mut network.model, &mut cx),
        network,
        cx,
        sender: Some(sender),
        alarm,
        asleep_until: Time::ZERO,
        turn_at: None,
        turns_at_once: 0,
        steps: 0,
    };
    world.play();
    audit::audit(&mut world);
    world.cx.into_report()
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
        let end = self.cx.now + duration;
        while self.cx.now < end {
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
        let is_woken = self.network.has_news() || self.alarm.load(Relaxed);
        if is_woken && self.sender.is_some() && self.turn_at.is_none() {
            self.turn_at = Some(self.cx.within(Duration::from_micros(300)));
        }
        let sender = self.turn_at.unwrap_or(Time::NEVER).min(self.asleep_until);
        if let (None, Some((deadline, what))) = (self.turn_at, self.app.first_debt()) {
            // Other actors may yet wake it in time.
            let is_in_time = sender.min(self.others_due()).min(end) <= deadline.max(self.cx.now);
            assert!(is_in_time, "the sender sleeps through the deadline of {what}");
        }
        let sender = sender.max(self.chaos.stalled_until);
        let next = sender.min(self.others_due()).min(end);
        assert!(next != Time::NEVER, "everybody is waiting for somebody else");
        if next > self.cx.now {
            (self.cx.now, self.turns_at_once) = (next, 0);
        }

        let Self { cx, app, network, chaos, .. } = self;
        if sender <= cx.now {
            self.turn();
        } else if network.next_due() <= cx.now {
            network.step(cx);
        } else if app.next_due() <= cx.now {
            app.step(cx);
        } else if chaos.next_due() <= cx.now {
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
        let sender = self.sender.as_mut().expect("a finished sender sleeps for ever");
        self.turns_at_once += 1;
        assert!(self.turns_at_once <= TURNS_AT_ONCE_MAX, "the sender is in a busy loop");
        self.turn_at = None;
        self.alarm.store(false, Relaxed);
        let was_paused = self.scenario.theme == Theme::Pause && cx.now == self.chaos.stalled_until;
        cx.cover_if(was_paused && network.holds_answer(), "answer waited through a pause");
        sender.handle_wall_clock(cx.now, cx.wall_ms());
        network.report(sender, cx.now);
        sender.handle_turn(cx.now);
        if sender.is_finished() {
            cx.trace(format_args!("the sender has finished"));
            network.close_all(cx);
            (self.sender, self.asleep_until) = (None, Time::NEVER);
        }
        app.notice(cx);
        if let Some((deadline, what)) = app.first_debt() {
            assert!(deadline > cx.now, "a turn left {what} unanswered past its deadline");
        }
        let Some(sender) = &mut self.sender else { return };
        network.serve_sender(sender, cx);
        if self.turns_at_once == 1 && cx.chance(0.1) {
            app.interleave(cx);
        }
        self.asleep_until = if sender.try_sleep() { sender.poll_timeout() } else { cx.now };
    }
}
