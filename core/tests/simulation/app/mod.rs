//! The application: threads that send in bursts, and one that flushes, polls and closes.

mod threads;

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use kuring_core::accumulator::{self, Accumulator, Poller, Reply, Seen};
use kuring_core::base::time::Time;
use kuring_core::types::error::{Error, ErrorKind};

use self::threads::Thread;
use crate::simulation::context::{Agenda, Context, ms};
use crate::simulation::ledger::{Ledger, Mailbox, Outcome};
use crate::simulation::scenario::Scenario;
use crate::simulation::theme::{Sickness, Theme};
use crate::simulation::writer::{Handles, Writer};

/// How many sends one task has under way at most.
const FUTURES: usize = 24;

pub(crate) struct App<'a> {
    scenario: &'a Scenario,
    pub(crate) handles: Handles<'a>,
    pub(crate) ledger: Ledger<'a>,
    agenda: Agenda<Event>,
    threads: Vec<Thread<'a>>,
    sends_begun: u64,
    /// Futures that are never polled again, and not dropped either.
    pub(crate) abandoned: Vec<Writer<'a>>,
    woken: Mailbox<usize>,
    listened: Mailbox<(u64, Outcome)>,
    poller: Option<Poller>,
    poll_at: Time,
    ready: Option<Call<Result<(), Error>>>,
    flush: Option<(Call<accumulator::Flushed>, usize)>,
    close: Option<Call<()>>,
    is_closing: bool,
    was_refused_room: bool,
    seen: Seen,
    /// The flushes that did not time out.
    pub(crate) flushes: Vec<Flushed>,
}

struct Call<T> {
    reply: Reply<T>,
    deadline: Time,
}

pub(crate) struct Flushed {
    /// How many records had been accepted when it was called, and when it returned.
    pub(crate) accepted_before: usize,
    pub(crate) accepted_by_return: usize,
    /// How many failures it reported.
    pub(crate) failures: u64,
}

enum Event {
    Burst {
        thread: usize,
        records: usize,
    },
    Flush,
    Purge,
    Ready,
    /// A future that waits is dropped, abandoned, or polled late.
    Mistreat,
}

impl<'a> App<'a> {
    pub(crate) fn new(
        scenario: &'a Scenario,
        accumulator: &'a Arc<Accumulator>,
        listened: Mailbox<(u64, Outcome)>,
        cx: &mut Context,
    ) -> Self {
        let mut agenda = Agenda::new();
        let mut sometime = |event, cx: &mut Context| {
            agenda.add(cx.clock.now + scenario.storm.mul_f64(cx.random.f64()), event);
        };
        let (mut left, burst_max) = (scenario.records, cx.pick(&[3, 20, 100]));
        while left > 0 {
            let records = cx.random.usize(1..=burst_max).min(left);
            sometime(Event::Burst { thread: cx.random.usize(..scenario.writers), records }, cx);
            left -= records;
        }
        (0..cx.pick(&[0, 3, 20])).for_each(|_| sometime(Event::Flush, cx));
        (0..cx.pick(&[0, 3])).for_each(|_| sometime(Event::Ready, cx));

        if !scenario.is_forgiving() && !scenario.theme.is_faultless() {
            (0..cx.pick(&[0, 0, 1, 8])).for_each(|_| sometime(Event::Purge, cx));
        }

        if scenario.is_async && !matches!(scenario.theme, Theme::Sick(_)) {
            (0..cx.pick(&[0, 5, 40])).for_each(|_| sometime(Event::Mistreat, cx));
        }

        let threads = if scenario.is_async { FUTURES } else { scenario.writers };
        let mut handles = Handles { accumulator, scenario, held: Vec::new() };
        if !scenario.sends_by_name {
            handles.hold_all();
        }
        let thread = |_| Thread { blocks: cx.chance(0.7), ..Thread::default() };
        Self {
            scenario,
            handles,
            ledger: Ledger::new(scenario),
            agenda,
            threads: (0..threads).map(thread).collect(),
            sends_begun: 0,
            abandoned: Vec::new(),
            woken: Mailbox::new(),
            listened,
            poller: scenario.polls.then(|| Poller::new(accumulator.clone())),
            poll_at: Time::NEVER,
            ready: None,
            flush: None,
            close: None,
            is_closing: false,
            was_refused_room: false,
            seen: Seen::default(),
            flushes: Vec::new(),
        }
    }

    pub(crate) fn next_due(&self) -> Time {
        let threads = self.threads.iter().filter_map(|thread| thread.due);
        threads.fold(self.agenda.next_due().min(self.poll_at), Time::min)
    }

    pub(crate) fn step(&mut self, cx: &mut Context) {
        let is_due = |thread: &Thread<'_>| thread.due.is_some_and(|due| due <= cx.clock.now);
        if let Some(thread) = self.threads.iter().position(is_due) {
            self.run_thread(thread, cx);
        } else if self.poll_at <= cx.clock.now {
            self.poll(cx);
        } else if let Some(event) = self.agenda.pop() {
            self.begin(event, cx);
        }
        self.notice(cx);
    }

    /// Takes in all that the sender has delivered, answered or woken.
    pub(crate) fn notice(&mut self, cx: &mut Context) {
        self.ledger.hear_receipts(cx);
        for (token, outcome) in self.listened.take() {
            self.ledger.hear_token(token, outcome, cx);
        }
        for thread in self.woken.take() {
            let thread = &mut self.threads[thread];
            let due = cx.within(Duration::from_micros(50)).max(thread.busy_until);
            if thread.writer.is_some() {
                thread.due = Some(thread.due.map_or(due, |earlier| earlier.min(due)));
            }
        }
        if self.poller.is_some() && self.poll_at == Time::NEVER && self.ledger.tokens_unheard > 0 {
            self.poll_at = cx.within(ms(200));
        }
        if let Some(answer) = self.ready.as_ref().and_then(Call::answer) {
            cx.trace(format_args!("ready: {answer:?}"));
            let is_missing = self.scenario.theme == Theme::Sick(Sickness::Missing);
            let may_fail = self.is_closing || !self.scenario.is_forgiving() || is_missing;
            assert!(may_fail || matches!(answer, Some(Ok(()))), "ready failed: {answer:?}");
            self.ready = None;
        }
        if let Some((call, accepted_before)) = &self.flush
            && let Some(answer) = call.answer()
        {
            self.end_flush(
                answer.unwrap_or_else(|| self.handles.accumulator.flushed(None)),
                *accepted_before,
                cx,
            );
        }
        self.close.take_if(|call| call.answer().is_some());
    }

    /// The first thing that the sender owes an answer to, and by when.
    pub(crate) fn first_debt(&mut self) -> Option<(Time, &'static str)> {
        let asleep = self.threads.iter().filter(|thread| thread.due.is_none());
        let send = asleep.filter_map(|thread| thread.writer.as_ref()?.answer_due()).min();
        let debts = [
            (self.ledger.oldest_awaited().map(|(_, deadline)| deadline), "a record"),
            (send, "a send"),
            (self.ready.as_ref().map(|call| call.deadline), "a ready"),
            (self.flush.as_ref().map(|(call, _)| call.deadline), "a flush"),
            (self.close.as_ref().map(|call| call.deadline), "the close"),
        ];
        debts.into_iter().filter_map(|(deadline, what)| Some((deadline?, what))).min()
    }

    /// Whether no call is under way or still to be made, and every token has been heard.
    pub(crate) fn is_done(&self) -> bool {
        self.next_due() == Time::NEVER
            && self.threads.iter().all(|thread| thread.writer.is_none())
            && (self.ready.is_none() && self.flush.is_none() && self.close.is_none())
    }

    /// Whether a flush has shown that every record has its outcome.
    pub(crate) fn is_settled(&self) -> bool {
        self.flushes.last().is_some_and(|last| last.accepted_before == self.ledger.entries.len())
    }

    pub(crate) fn flush(&mut self, timeout: Duration, cx: &mut Context) {
        cx.trace(format_args!("flush for {timeout:?}"));
        let deadline = cx.clock.now + timeout;
        let call = Call { reply: self.handles.accumulator.flush(deadline), deadline };
        self.flush = Some((call, self.ledger.entries.len()));
    }

    pub(crate) fn close(&mut self, timeout: Duration, cx: &mut Context) {
        cx.trace(format_args!("close for {timeout:?}"));
        let deadline = cx.clock.now + timeout;
        self.close = Some(Call { reply: self.handles.accumulator.close(deadline), deadline });
        self.is_closing = true;
    }

    fn begin(&mut self, event: Event, cx: &mut Context) {
        let config = &self.scenario.config;
        match event {
            Event::Burst { thread, records } => {
                for record in 0..records {
                    let index = if self.scenario.is_async { record % FUTURES } else { thread };
                    let thread = &mut self.threads[index];
                    thread.backlog += 1;
                    if thread.writer.is_none() {
                        thread.due = Some(cx.clock.now);
                    }
                }
            }
            Event::Mistreat => self.mistreat(cx),
            Event::Purge => {
                cx.trace(format_args!("purge"));
                self.ledger.has_purged = true;
                let (accumulator, topics) = (self.handles.accumulator, &self.scenario.topics);
                drop(match topics.get(cx.random.usize(..2 * topics.len())) {
                    Some(only) => accumulator.purge_topic(&only.name).unwrap(),
                    None => accumulator.purge(),
                });
            }
            Event::Flush if self.flush.is_none() && cx.chance(0.3) => {
                let call = Call { reply: self.handles.accumulator.mark(), deadline: Time::NEVER };
                self.flush = Some((call, self.ledger.entries.len()));
            }
            Event::Flush if self.flush.is_none() => {
                self.flush(cx.pick(&[ms(0), ms(30), ms(500), config.delivery_timeout]), cx);
            }
            Event::Ready if self.ready.is_none() => {
                let topic = &self.handles.topic(cx.random.usize(..self.scenario.topics.len()));
                let deadline = cx.clock.now + config.block_max;
                let reply = self.handles.accumulator.await_ready(topic, deadline);
                self.ready = Some(Call { reply, deadline });
            }
            Event::Flush | Event::Ready => {}
        }
    }

    fn poll(&mut self, cx: &mut Context) {
        let (limit, ledger) = (cx.pick(&[1, 10, usize::MAX, usize::MAX]), &mut self.ledger);
        let poller = self.poller.as_mut().expect("only a poller polls");
        let visited = poller.poll(limit, |token, outcome| {
            ledger.hear_token(token, outcome.result().cloned().map_err(Error::clone), cx);
        });
        assert!(visited <= limit);
        let must_be_there = self.is_settled() || (self.is_closing && self.close.is_none());
        let is_missing = must_be_there && visited < limit && self.ledger.tokens_unheard > 0;
        assert!(!is_missing, "tokens are missing from the queue after a flush or a close");
        self.poll_at = Time::NEVER;
    }

    fn end_flush(
        &mut self,
        flushed: accumulator::Flushed,
        accepted_before: usize,
        cx: &mut Context,
    ) {
        let deadline = self.flush.take().map(|(call, _)| call.deadline);
        let (result, seen) = self.seen.report(flushed);
        self.seen = seen;
        cx.trace(format_args!("flush: {result:?}"));
        let undelivered = result.as_ref().err().and_then(Error::undelivered).unwrap_or_default();
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
            assert!(deadline <= Some(cx.clock.now), "a flush timed out early");
            assert!(undelivered.pending > 0, "a flush timed out with nothing pending");
            return cx.cover("flush timed out");
        }
        let awaited = self.ledger.oldest_awaited().filter(|(id, _)| *id < accepted_before);
        assert_eq!(awaited, None, "a flush returned before this record's outcome");
        cx.cover(if result.is_ok() { "flush ok" } else { "flush failed" });
        self.flushes.push(Flushed {
            accepted_before,
            accepted_by_return: self.ledger.entries.len(),
            failures: undelivered.not_written + undelivered.unknown,
        });
    }
}

impl<T> Call<T> {
    fn answer(&self) -> Option<Option<T>> {
        match self.reply.answer(Waker::noop()) {
            Poll::Ready(answer) => Some(answer),
            Poll::Pending => None,
        }
    }
}
