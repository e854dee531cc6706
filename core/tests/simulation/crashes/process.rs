//! One process: how it starts, how its sender is driven, and how it ends.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use kuring_core::accumulator::{Accumulator, Handle, Poller, Sink};
use kuring_core::base::time::Time;
use kuring_core::buffer_file::{OpenFile, Opening};
use kuring_core::config::{Compression, Config};
use kuring_core::sender::{ConnectionId, Lookup, Progress};
use kuring_fuzz::rig::{self, Clock, Outgoing, PackJob, Rig};

use super::app::Calls;
use super::ledger::{Channel, Ending, Heard, Ledger};
use super::mortality::Vitals;
use super::{FOR_EVER, World};
use crate::simulation::context::{Context, ms};
use crate::simulation::ledger::Mailbox;
use crate::simulation::login::Plain;
use crate::simulation::network::{Network, batches_in};
use crate::simulation::scenario::Scenario;
use crate::simulation::theme::Theme;
use crate::simulation::world::TURNS_AT_ONCE_MAX;

pub(super) struct Process {
    /// `None` once the sender has finished.
    rig: Option<Rig>,
    pub(super) vitals: Vitals,
    pub(super) config: Config,
    pub(super) accumulator: Arc<Accumulator>,
    pub(super) poller: Option<Poller>,
    pub(super) heard: Mailbox<Heard>,
    pub(super) calls: Calls,
    /// They keep topics from being forgotten.
    pub(super) handles: Vec<Option<Handle>>,
    origin: ClockOrigin,
    turn_at: Time,
}

/// Two processes' monotonic clocks have nothing to do with each other.
#[derive(Clone, Copy)]
struct ClockOrigin {
    /// What the run's clock and the process's own showed at its start.
    run_ms: u64,
    own_ms: u64,
}

/// The settings of the next process.
pub(super) fn draw_config(scenario: &Scenario, cx: &mut Context) -> Config {
    use Compression::{Gzip, Lz4, None as Plain, Snappy, Zstd};
    let mut config = scenario.config.clone();
    let change = cx.pick(&[0.0, 0.2, 0.7]);
    if cx.chance(change) || scenario.is_compressible {
        let slow = cx.pick(&[Gzip(1), Lz4(9), Lz4(9), Zstd(1)]);
        config.compression = cx.pick(&[Plain, Plain, Snappy, Snappy, slow]);
        config.compression_threads = cx.pick(&[0, 2]);
    }
    if cx.chance(change) {
        config.linger = ms(cx.pick(&[0, 1, 5, 100]));
        config.delivery_timeout += config.linger;
    }
    if cx.chance(change) {
        config.batch_size = cx.pick(&[None, Some(0), Some(200), Some(2000)]);
        config.request_size_max = cx.pick(&[6000, 1 << 20, 1 << 20]);
    }
    if cx.chance(change) && scenario.theme != Theme::SizeLimit {
        config.buffer_memory = cx.pick(&[16, 32, 64, 128]) << 10;
    }
    config.waits_for_metadata ^= cx.chance(change / 2.0);
    config
}

impl Process {
    /// The time as this process sees it.
    pub(super) fn clock(&self, cx: &Context) -> Clock {
        self.origin.own_clock(cx)
    }

    pub(super) fn has_finished(&self) -> bool {
        self.rig.is_none()
    }

    /// When a driver would next give the sender a turn.
    pub(super) fn next_turn(&mut self, network: &Network<'_>, cx: &mut Context) -> Time {
        if self.rig.as_ref().is_some_and(|rig| network.has_news() || rig.take_wake_ups() > 0) {
            self.turn_at = self.turn_at.min(cx.within(Duration::from_micros(300)));
        }
        self.turn_at
    }
}

impl ClockOrigin {
    fn own_clock(self, cx: &Context) -> Clock {
        let mut clock = cx.clock;
        clock.now = Time::ZERO + ms(self.own_ms) + clock.now.since(Time::ZERO + ms(self.run_ms));
        clock.wall_origin_ms += self.run_ms as i64 - self.own_ms as i64;
        clock
    }

    fn in_run(self, own: Time) -> Time {
        match own {
            Time::NEVER => own,
            _ => Time::ZERO + ms(self.run_ms) + own.since(Time::ZERO + ms(self.own_ms)),
        }
    }
}

impl World<'_> {
    /// The process may be dead already when this returns.
    pub(super) fn start(&mut self, config: Config, steps_to_live: Option<u64>) {
        let Self { scenario, cx, disk, ledger, .. } = self;
        let vitals = Vitals::new(&disk.image, std::mem::take(&mut disk.device), self.steps_lived);
        let fatal_step = self.fatal_step.and_then(|step| step.checked_sub(self.steps_lived));
        steps_to_live.into_iter().chain(fatal_step).for_each(|steps| vitals.die_in(steps));
        ledger.start(&config, cx);

        // The shortest that has room for every failure. It is often compacted, and holds sends up.
        let short = Some((700 + config.buffer_memory / 64).next_multiple_of(64));
        let opening = Opening {
            buffer_memory: config.buffer_memory,
            boot: disk.boot,
            seed: cx.random.u64(..),
            journal_len: cx.pick(&[short, short, Some(16 << 10), None]),
            check_journal: kuring_core::journal::check,
        };
        let file =
            OpenFile::open(vitals.storage(), opening).expect("a crash leaves a file that opens");
        let heard = Mailbox::new();
        let sink = match scenario.polls {
            true => Sink::Queue,
            false => {
                let hear = Heard::hearer(&vitals, &heard);
                Sink::listener(move |token, outcome| hear(Channel::Token(token), outcome))
            }
        };
        let origin = ClockOrigin {
            run_ms: cx.clock.elapsed_ms() as u64,
            own_ms: cx.pick(&[0, 0, 5_000_000]),
        };
        let (clock, seed) = (origin.own_clock(cx), cx.random.u64(..));
        let mut rig = Rig::with_file(config.clone(), Some(file), sink, clock, seed);
        rig.sender.authenticate_with(Box::new(Plain));
        let accumulator = rig.sender.accumulator().clone();
        if vitals.is_dead() {
            cx.cover("crash while opening the file");
        } else {
            ledger.hear_recovery(accumulator.recovered().expect("it has a file"), cx);
        }

        let held = scenario.topics.iter().filter(|_| !scenario.sends_by_name);
        let mut handles = vec![None; scenario.writers];
        handles.extend(held.map(|topic| accumulator.topic(&topic.name).ok()));
        self.process = Some(Process {
            rig: Some(rig),
            vitals,
            config,
            poller: scenario.polls.then(|| Poller::new(accumulator.clone())),
            accumulator,
            heard,
            calls: Calls::default(),
            handles,
            origin,
            // The application may send before the sender thread has started.
            turn_at: cx.within(Duration::from_micros(500)),
        });
        self.app.start(cx);
    }

    pub(super) fn turn(&mut self) {
        let Self { cx, network, ledger, .. } = self;
        let process = self.process.as_mut().expect("only a process has turns");
        let clock = process.clock(cx);
        let rig = process.rig.as_mut().expect("a finished sender sleeps for ever");
        if !process.vitals.step() {
            return;
        }
        let mut network = WhileAlive { network, cx, ledger, vitals: &process.vitals };
        rig.clock = clock;
        rig.take_wake_ups();
        rig.run_turn(&mut network);
        assert!(rig.turns_at_once() <= TURNS_AT_ONCE_MAX, "the sender is in a busy loop");
        if !rig.sender.is_finished() {
            rig.carry_out_actions(&mut network);
            process.turn_at = process.origin.in_run(rig.sleep_until());
        } else if !process.vitals.is_dead() {
            self.cx.trace(format_args!("the sender has finished"));
            process.turn_at = Time::NEVER;
            self.disconnect();
            self.process().rig = None;
        }
        self.cx.cover_if(!self.is_alive(), "crash in the sender");
        self.notice();
    }

    /// Closes the producer, and waits until the kernel has let go of its pages.
    pub(super) fn close(&mut self, timeout: Duration) {
        if !self.is_alive() {
            return;
        }
        self.cx.trace(format_args!("close for {timeout:?}"));
        let process = self.process.as_mut().expect("it is alive");
        process.calls.is_closing = true;
        let reply = process.accumulator.close(process.clock(&self.cx).now + timeout);
        self.run_while_alive(timeout + FOR_EVER, |world| {
            world.process.as_ref().is_some_and(Process::has_finished)
                && !world.network.holds_frames()
        });
        assert!(!self.is_alive() || self.process().has_finished(), "the close does not end");
        drop(reply);
        // Failures that nobody has polled are left for the next process.
        if self.app.is_winding_down() || self.cx.chance(0.7) {
            self.poll(usize::MAX);
        }
        self.process().poller = None;
        self.cx.cover_if(!self.is_alive(), "crash while closing");
    }

    /// Takes the file from a process that has died or closed. Returns whether it has closed.
    pub(super) fn bury(&mut self) -> bool {
        self.notice();
        let process = self.process.take().expect("a process has been started");
        let ending =
            match (process.vitals.is_dead(), process.has_finished() || process.calls.is_closing) {
                (false, _) => Ending::Closed,
                (true, true) => Ending::DiedClosing,
                (true, false) => Ending::Died,
            };
        let is_unlocked = !process.vitals.holds_lock();
        assert!(ending != Ending::Closed || is_unlocked, "a closed producer still has the file");
        self.cx.trace(format_args!("the process is gone: {ending:?}"));
        let (image, device, steps) = process.vitals.leave();
        let is_resized = !self.disk.image.is_empty() && image.len() != self.disk.image.len();
        self.cx.cover_if(is_resized, "file resized");
        (self.disk.image, self.disk.device, self.steps_lived) = (image, device, steps);
        if self.cx.chance(0.3) {
            let longest = self.scenario.latency * self.cx.pick(&[60, 200]);
            self.network.delay_requests(self.cx.up_to(longest));
        }
        self.disconnect();
        self.ledger.end(ending);
        ending == Ending::Closed
    }

    fn disconnect(&mut self) {
        if self.network.holds_frames() || self.network.has_news() {
            self.ledger.note_unseen_requests();
        }
        self.network.close_all(&mut self.cx);
        self.network.forget_sender();
    }
}

/// The network, which nothing reaches after the process's death. It tells the ledger what is sent.
struct WhileAlive<'r, 'a> {
    network: &'r mut Network<'a>,
    cx: &'r mut Context,
    ledger: &'r mut Ledger<'a>,
    vitals: &'r Vitals,
}

impl rig::Network for WhileAlive<'_, '_> {
    fn resolve(&mut self, clock: Clock, id: ConnectionId, lookup: &Lookup) {
        if !self.vitals.is_dead() {
            self.network.in_context(self.cx).resolve(clock, id, lookup);
        }
    }

    fn connect(&mut self, clock: Clock, id: ConnectionId, address: SocketAddr) {
        if !self.vitals.is_dead() {
            self.network.in_context(self.cx).connect(clock, id, address);
        }
    }

    fn send(&mut self, clock: Clock, id: ConnectionId, outgoing: Outgoing) {
        let is_alive = self.vitals.step();
        for batch in batches_in(outgoing.unsent()) {
            self.ledger.note_sent(&batch, is_alive, self.cx);
        }
        if is_alive {
            self.network.in_context(self.cx).send(clock, id, outgoing);
        }
    }

    fn close(&mut self, clock: Clock, id: ConnectionId) {
        self.ledger.note_unseen_requests();
        if !self.vitals.is_dead() {
            self.network.in_context(self.cx).close(clock, id);
        }
    }

    fn pack(&mut self, job: PackJob) {
        self.network.in_context(self.cx).pack(job);
    }

    fn progress(&mut self, _: Clock, id: ConnectionId) -> Option<Progress> {
        let clock = self.cx.clock;
        self.network.in_context(self.cx).progress(clock, id)
    }

    fn poll_event(&mut self, now: Time) -> Option<rig::Event> {
        (!self.vitals.is_dead()).then(|| self.network.in_context(self.cx).poll_event(now))?
    }

    fn next_event_at(&self) -> Time {
        unreachable!("the run keeps the time")
    }
}
