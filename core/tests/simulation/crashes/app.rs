//! The application: its load, which goes on from one process to the next, and its other calls.

use std::task::{Poll, Waker};
use std::time::Duration;

use kuring_core::accumulator::{Flushed, Reply, Seen};
use kuring_core::base::time::Time;
use kuring_core::types::error::{Error, ErrorKind};

use super::ledger::{Channel, Heard};
use super::sending::Writer;
use super::{FOR_EVER, World};
use crate::simulation::context::{Agenda, Context, ms};
use crate::simulation::scenario::Scenario;

pub(super) struct App {
    agenda: Agenda<Event>,
    pub(super) writers: Vec<Writer>,
    /// The chance that a writer stops in the middle of a record.
    pub(super) stalling: f64,
    poll_at: Time,
    is_winding_down: bool,
    /// It sends nothing through this process.
    pub(super) is_silent: bool,
}

enum Event {
    Burst { writer: usize, records: usize },
    Flush,
    SendNow,
    Purge,
}

/// The calls of one process.
#[derive(Default)]
pub(super) struct Calls {
    /// With the ledger's time when it was called.
    flush: Option<(Reply<Flushed>, u64)>,
    seen: Seen,
    pub(super) is_closing: bool,
}

impl App {
    pub(super) fn new(scenario: &Scenario, cx: &mut Context) -> Self {
        let mut agenda = Agenda::new();
        let mut sometime = |event, cx: &mut Context| {
            agenda.add(Time::ZERO + scenario.storm.mul_f64(cx.random.f64()), event);
        };
        let (mut left, burst_max) = (scenario.records, cx.pick(&[3, 10, 40]));
        while left > 0 {
            let records = cx.random.usize(1..=burst_max).min(left);
            sometime(Event::Burst { writer: cx.random.usize(..scenario.writers), records }, cx);
            left -= records;
        }
        (0..cx.pick(&[0, 3, 20])).for_each(|_| sometime(Event::Flush, cx));
        (0..cx.pick(&[0, 0, 5, 50])).for_each(|_| sometime(Event::SendNow, cx));
        if !scenario.is_forgiving() {
            (0..cx.pick(&[0, 0, 1, 8])).for_each(|_| sometime(Event::Purge, cx));
        }
        Self {
            agenda,
            writers: (0..scenario.writers).map(|_| Writer::default()).collect(),
            stalling: cx.pick(&[0.0, 0.02, 0.2]),
            poll_at: Time::NEVER,
            is_winding_down: false,
            is_silent: false,
        }
    }

    pub(super) fn start(&mut self, cx: &mut Context) {
        self.poll_at = cx.within(ms(100));
        self.writers.iter_mut().for_each(|writer| writer.wake(cx));
    }

    /// From now on, each writer sends only a few more records.
    pub(super) fn wind_down(&mut self) {
        (self.agenda, self.is_winding_down) = (Agenda::new(), true);
        self.writers.iter_mut().for_each(|writer| writer.backlog = 3);
    }

    pub(super) fn is_winding_down(&self) -> bool {
        self.is_winding_down
    }

    pub(super) fn is_idle(&self) -> bool {
        self.writers.iter().all(Writer::is_idle)
    }

    pub(super) fn next_due(&self) -> Time {
        if self.is_silent {
            return self.poll_at;
        }
        let writers = self.writers.iter().map(Writer::next_due);
        writers.fold(self.agenda.next_due().min(self.poll_at), Time::min)
    }
}

impl World<'_> {
    pub(super) fn run_app(&mut self) {
        let now = self.cx.clock.now;
        if self.app.poll_at <= now {
            self.app.poll_at = self.cx.within(ms(200));
            let limit = self.cx.pick(&[1, 10, usize::MAX, usize::MAX]);
            self.poll(limit);
        } else if let Some(writer) = self.app.writers.iter().position(|it| it.next_due() <= now) {
            self.run_writer(writer);
        } else {
            match self.app.agenda.pop().expect("something is due") {
                Event::Burst { writer, records } => {
                    self.app.writers[writer].backlog += records;
                    self.app.writers[writer].wake(&mut self.cx);
                }
                Event::Flush => {
                    let timeout = self.cx.pick(&[ms(30), ms(500), FOR_EVER]);
                    self.flush(timeout);
                }
                Event::SendNow => {
                    self.cx.trace(format_args!("send now"));
                    let process = self.process.as_ref().expect("a process has been started");
                    process.accumulator.send_now(process.clock(&self.cx).now);
                }
                Event::Purge => {
                    self.cx.trace(format_args!("purge"));
                    drop(self.process().accumulator.purge());
                }
            }
        }
        self.notice();
    }

    /// Polls the queue if there is one, and takes the failures that no token stands for.
    pub(super) fn poll(&mut self, limit: usize) {
        if !self.is_alive() {
            return;
        }
        let process = self.process();
        let hear = Heard::hearer(&process.vitals, &process.heard);
        if let Some(poller) = &mut process.poller {
            poller.poll(limit, |token, outcome| hear(Channel::Token(token), outcome));
        }
        if limit == usize::MAX {
            let recovered = process.accumulator.recovered().expect("it has a file");
            recovered.take_failures(|token, outcome| hear(Channel::Taken(token), outcome));
        }
        self.cx.cover_if(!self.is_alive(), "crash while outcomes are handed over");
        self.hear();
    }

    /// Runs until every record has its outcome, and nothing holds a page.
    pub(super) fn settle(&mut self) {
        self.flush(FOR_EVER);
        self.run_while_alive(FOR_EVER, |world| {
            world.ledger.is_settled() && world.network.is_at_rest()
        });
        assert!(!self.is_alive() || self.ledger.is_settled(), "a flush does not end");
    }

    /// Takes in all that the sender has delivered or answered.
    pub(super) fn notice(&mut self) {
        self.hear();
        let (is_alive, process) = (self.is_alive(), self.process());
        let Some((reply, called_at)) = &process.calls.flush else { return };
        let (Poll::Ready(answer), called_at) = (reply.answer(Waker::noop()), *called_at) else {
            return;
        };
        process.calls.flush = None;
        // After a close, records may be kept, or still being written.
        let Some(flushed) = answer.filter(|_| is_alive && !process.calls.is_closing) else {
            return;
        };
        let result;
        (result, process.calls.seen) = process.calls.seen.report(flushed);
        self.cx.trace(format_args!("flush: {result:?}"));
        if !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            self.poll(usize::MAX);
            let counts = result.as_ref().err().and_then(Error::undelivered).unwrap_or_default();
            if self.is_alive() {
                self.ledger.hear_flush(called_at, counts.not_written + counts.unknown);
            }
        }
    }

    fn hear(&mut self) {
        let process = self.process.as_ref().expect("a process has been started");
        process.heard.take().into_iter().for_each(|heard| self.ledger.hear(heard, &mut self.cx));
        self.ledger.hear_receipts(!process.vitals.is_dead(), &mut self.cx);
    }

    fn flush(&mut self, timeout: Duration) {
        self.cx.trace(format_args!("flush for {timeout:?}"));
        let process = self.process.as_mut().expect("a process has been started");
        let reply = process.accumulator.flush(process.clock(&self.cx).now + timeout);
        // The report of one that is dropped goes to the next.
        process.calls.flush = Some((reply, self.ledger.tick()));
    }
}
