//! The threads, or futures, that send.

use std::task::Poll;

use kuring_core::base::time::Time;
use kuring_core::types::error::ErrorKind;

use super::App;
use crate::simulation::context::{Context, ms};
use crate::simulation::draft::Draft;
use crate::simulation::ledger::Sending;
use crate::simulation::theme::{Sickness, Theme};
use crate::simulation::writer::Writer;

#[derive(Default)]
pub(super) struct Thread<'a> {
    pub(super) blocks: bool,
    /// How many records it has yet to begin sending.
    pub(super) backlog: usize,
    pub(super) writer: Option<Writer<'a>>,
    /// When it runs next, unless it is woken before.
    pub(super) due: Option<Time>,
    /// Its executor has other things to do until then.
    pub(super) busy_until: Time,
    pub(super) send: Sending,
}

impl App<'_> {
    /// Has the first thread, which must be idle, send `draft` and wait if it must.
    pub(crate) fn send(&mut self, draft: Draft, cx: &mut Context) {
        let writer = Writer::new(draft, 0, true, self.woken.waker(0));
        self.sends_begun += 1;
        let send = Sending { number: self.sends_begun, has_waited: false };
        self.threads[0] =
            Thread { writer: Some(writer), due: Some(cx.clock.now), send, ..Thread::default() };
    }

    /// Lets a thread that is about to run do so now, as it can at any point of the sender's loop.
    pub(crate) fn interleave(&mut self, cx: &mut Context) {
        let thread = cx.random.usize(..self.threads.len());
        if self.threads[thread].writer.is_none() && self.threads[thread].backlog > 0 {
            self.run_thread(thread, cx);
            self.notice(cx);
        }
    }

    pub(super) fn run_thread(&mut self, lane: usize, cx: &mut Context) {
        let thread = &mut self.threads[lane];
        let mut writer = thread.writer.take().unwrap_or_else(|| {
            thread.backlog -= 1;
            self.sends_begun += 1;
            thread.send = Sending { number: self.sends_begun, has_waited: false };
            let draft = Draft::draw(self.scenario, cx);
            // So the sick partitions get all that they will take, and hold up no thread.
            if let Theme::Sick(_) = self.scenario.theme {
                thread.blocks = !self.scenario.theme.is_bound_for_sickness(&draft);
            }
            Writer::new(draft, lane, thread.blocks, self.woken.waker(lane))
        });
        let Poll::Ready(result) = writer.resume(&self.handles, &mut self.ledger, cx) else {
            thread.send.has_waited = true;
            (thread.due, thread.writer) = (None, Some(writer));
            return;
        };
        if let Some(entry) = self.ledger.entries.last_mut().filter(|_| result.is_ok()) {
            entry.send = thread.send;
        }
        let pause = cx.pick(&[ms(0), ms(0), ms(1), self.scenario.latency]);
        thread.due = (thread.backlog > 0).then(|| cx.within(pause));
        let is_expected = match result {
            Ok(()) => !self.is_closing,
            Err(ErrorKind::Closed) => self.is_closing,
            Err(ErrorKind::UnknownPartition) => true,
            Err(ErrorKind::NotReady) if self.scenario.holds() => false,
            Err(ErrorKind::Full | ErrorKind::NotReady) if !thread.blocks => true,
            Err(_) => !self.scenario.is_forgiving(),
        };
        assert!(is_expected, "a send returned {result:?}");
        let is_beside_sickness = matches!(self.scenario.theme, Theme::Sick(_)) && thread.blocks;
        cx.cover_if(is_beside_sickness && self.was_refused_room, "send passed a sick neighbour");
        let is_missing = self.scenario.theme == Theme::Sick(Sickness::Missing);
        let has_passed = is_beside_sickness && self.was_refused_room;
        cx.cover_if(has_passed && is_missing, "send passed a missing topic");
        self.was_refused_room |= result == Err(ErrorKind::Full);
    }

    pub(super) fn mistreat(&mut self, cx: &mut Context) {
        let waiting = self.threads.iter_mut().filter(|thread| thread.writer.is_some());
        let Some(thread) = cx.random.choice(waiting.collect::<Vec<_>>()) else { return };
        // An abandoned send holds up those behind it until its deadline, so they may fail.
        let treatment = cx.random.u8(..if self.scenario.is_forgiving() { 2 } else { 3 });
        let goal = ["send polled late", "send cancelled", "send abandoned"][usize::from(treatment)];
        cx.trace(format_args!("{goal}: number {}", thread.send.number));
        cx.cover(goal);
        if treatment == 0 {
            thread.busy_until = cx.within(self.scenario.storm / 2);
            thread.due = thread.due.map(|due| due.max(thread.busy_until));
            return;
        }
        self.abandoned.extend(thread.writer.take().filter(|_| treatment == 2));
        thread.due = (thread.backlog > 0).then_some(cx.clock.now);
    }
}
