//! The test rig: a real [`Sender`], driven with no socket, thread or real clock.
//!
//! The rig does what an I/O driver does. It runs the sender's turns, carries out its actions, turns
//! its frames into bytes and reports what has happened. Each user supplies only a [`Network`], which
//! decides what becomes of those bytes, and when.
//!
//! | User | Its network |
//! |---|---|
//! | The fuzz targets, golden tests and benchmarks | [One broker](crate::one_broker) that answers at once |
//! | `core/tests/fake_clock` | Three brokers with a fixed round trip, scripted by each test |
//! | `core/tests/simulation` | Delays and faults that are drawn from a seed |
//!
//! [`Rig::run_until`] is the whole loop. The simulation runs other actors between the steps of that
//! loop, so it calls [`Rig::run_turn`], [`Rig::carry_out_actions`] and [`Rig::sleep_until`] itself.

mod clock;
mod network;

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use kuring_core::accumulator::{Caller, Sink};
use kuring_core::base::time::Time;
use kuring_core::buffer_file::OpenFile;
use kuring_core::config::{Compression, Config};
use kuring_core::repack::packer::Packer;
use kuring_core::sender::{Action, Sender};

pub use self::clock::Clock;
pub use self::network::{Event, Network, Outgoing, PackJob, take_request};

/// A sender that needs more turns than this in one [`Rig::run_until`] is in a busy loop.
const TURNS_MAX: u32 = 1_000_000;

/// A sender and its driver. See the [module](self).
pub struct Rig {
    /// The sender under test.
    pub sender: Sender,
    /// The time that the sender is told. It is also the [`Caller`] for appends.
    pub clock: Clock,
    /// How far [`run_until`](Self::run_until) moves the clock for each turn. It starts at zero.
    pub turn_duration: Duration,
    wake_ups: Arc<AtomicU32>,
    last_turn_at: Time,
    turns_at_once: u32,
    compression: Compression,
    /// The compression threads' codec, which is made for the first job.
    packer: Option<Rc<RefCell<Packer>>>,
}

impl Rig {
    /// Builds a sender, whose random choices all follow from `seed`.
    pub fn new(config: Config, sink: Sink, clock: Clock, seed: u64) -> Self {
        Self::with_file(config, None, sink, clock, seed)
    }

    /// The same with its slab in `file`, whose records it recovers.
    pub fn with_file(
        config: Config,
        file: Option<OpenFile>,
        sink: Sink,
        clock: Clock,
        seed: u64,
    ) -> Self {
        let wake_ups = Arc::new(AtomicU32::new(0));
        let (count, compression) = (wake_ups.clone(), config.compression);
        let wake = Box::new(move || _ = count.fetch_add(1, Relaxed));
        Self {
            sender: Sender::with_file(config, file, sink, None, wake, seed).expect("a sender"),
            clock,
            turn_duration: Duration::ZERO,
            wake_ups,
            last_turn_at: Time::NEVER,
            turns_at_once: 0,
            compression,
            packer: None,
        }
    }

    /// How often an application thread has woken the sender since the last call.
    pub fn take_wake_ups(&self) -> u32 {
        self.wake_ups.swap(0, Relaxed)
    }

    /// How many turns the sender has had since the clock last moved.
    pub fn turns_at_once(&self) -> u32 {
        self.turns_at_once
    }

    /// Reports all that has happened on the network, and then gives the sender one turn.
    pub fn run_turn(&mut self, network: &mut impl Network) {
        let now = self.clock.now;
        self.turns_at_once = if now == self.last_turn_at { self.turns_at_once + 1 } else { 1 };
        self.last_turn_at = now;
        self.sender.handle_wall_clock(now, self.clock.unix_millis());
        self.report_events(network);
        self.sender.handle_turn(now);
    }

    /// Passes the sender's actions to the network, and measures the connections that have stalled.
    /// Returns whether the network has reported something at once, so that another turn is due.
    pub fn carry_out_actions(&mut self, network: &mut impl Network) -> bool {
        let (clock, mut has_reported) = (self.clock, false);
        while let Some(action) = self.sender.poll_action() {
            match action {
                Action::Resolve(id, lookup) => network.resolve(clock, id, &lookup),
                Action::Connect(id, address) => network.connect(clock, id, address),
                Action::Send(id, frame) => network.send(clock, id, Outgoing::new(frame)),
                Action::Close(id) => network.close(clock, id),
                Action::Pack(job) => {
                    let new_packer = || Rc::new(RefCell::new(Packer::new(self.compression)));
                    let packer = self.packer.get_or_insert_with(new_packer).clone();
                    network.pack(PackJob { job, packer });
                }
            }
            has_reported |= self.report_events(network);
        }
        while let Some(id) = self.sender.poll_stalled() {
            if let Some(progress) = network.progress(clock, id) {
                self.sender.handle_progress(clock.now, id, progress);
            }
        }
        has_reported
    }

    /// Lets the sender fall asleep if it agrees to. Returns when its next turn is due, unless the
    /// network or an application thread wakes it before.
    pub fn sleep_until(&self) -> Time {
        if self.sender.try_sleep() { self.sender.poll_timeout() } else { self.clock.now }
    }

    /// Runs the sender until `result` returns something, or until the clock reaches `end`.
    ///
    /// The sender gets a turn only when a real driver would give it one, so a forgotten timer shows.
    pub fn run_until<T>(
        &mut self,
        network: &mut impl Network,
        end: Time,
        mut result: impl FnMut(&Sender) -> Option<T>,
    ) -> Option<T> {
        for _ in 0..TURNS_MAX {
            self.run_turn(network);
            let has_reported = self.carry_out_actions(network);
            let result = result(&self.sender);
            if result.is_some() || self.clock.now >= end {
                return result;
            }
            let due = if has_reported { self.clock.now } else { self.sleep_until() };
            let wake_at = due.min(network.next_event_at()).min(end);
            self.clock.now = wake_at.max(self.clock.now + self.turn_duration);
        }
        panic!("the sender never rests: {:#?}", self.sender);
    }

    /// Runs the sender until `future` is ready, or until the clock reaches `end`.
    pub fn block_on<T>(
        &mut self,
        network: &mut impl Network,
        end: Time,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        let mut future = std::pin::pin!(future);
        let mut poll = || match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => Some(output),
            Poll::Pending => None,
        };
        // A future hands its command to the sender only when it is first polled.
        poll().or_else(|| self.run_until(network, end, |_| poll()))
    }

    fn report_events(&mut self, network: &mut impl Network) -> bool {
        let (sender, now, mut has_reported) = (&mut self.sender, self.clock.now, false);
        while let Some(event) = network.poll_event(now) {
            has_reported = true;
            match event {
                Event::Resolved(id, found) => {
                    let found = found.map(|sockets| sockets.into_iter().map(Into::into).collect());
                    sender.handle_resolved(now, id, found)
                }
                Event::Connected(id) => sender.handle_connected(now, id),
                Event::Sent(id, frame) => sender.handle_sent(now, id, frame),
                Event::Received(id, bytes) => sender.handle_received(now, id, &bytes),
                Event::Disconnected(id, error) => {
                    sender.handle_disconnected(now, id, error.map(Into::into));
                }
                Event::Packed(job) => sender.handle_packed(now, job),
            }
        }
        has_reported
    }
}

impl fmt::Debug for Rig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rig")
            .field("sender", &self.sender)
            .field("clock", &self.clock)
            .finish_non_exhaustive()
    }
}
