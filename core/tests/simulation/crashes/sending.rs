//! The threads that send. One that stalls in the middle of a record lets the rest of the run go on
//! inside its `in_place` closure, or while it holds its claim.

use std::sync::Arc;

use kuring_core::accumulator::{Accumulator, Claimed, Handle, Receipt};
use kuring_core::base::time::Time;
use kuring_core::types::error::{Error, ErrorKind};
use kuring_core::types::in_place::Fill;
use kuring_core::types::record::Record;
use kuring_fuzz::rig::Clock;

use super::World;
use super::ledger::{Channel, Heard, WITHDRAWN_TOKEN};
use super::mortality::Vitals;
use crate::simulation::context::{Context, ms};
use crate::simulation::draft::Draft;
use crate::simulation::ledger::Mailbox;
use crate::simulation::writer::append_burst;

/// A writer gives a record up after this many refusals.
const TRIES_MAX: u32 = 30;
const PAGE_LEN: usize = 2048;
/// More than a batch header, a record's own framing and its tag take.
const OVERHEAD_MAX: usize = 150;

#[derive(Default)]
pub(super) struct Writer {
    /// How many records it has yet to begin.
    pub(super) backlog: usize,
    /// The record that it is trying to send, and how often that has been refused.
    record: Option<(usize, u32)>,
    due: Option<Time>,
    is_in_send: bool,
}

impl Writer {
    pub(super) fn wake(&mut self, cx: &mut Context) {
        self.due = (!self.is_idle()).then(|| cx.within(ms(1)));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.backlog == 0 && self.record.is_none()
    }

    pub(super) fn next_due(&self) -> Time {
        self.due.filter(|_| !self.is_in_send).unwrap_or(Time::NEVER)
    }
}

/// What one try at a send needs of its process.
struct Attempt {
    accumulator: Arc<Accumulator>,
    topic: Handle,
    caller: Clock,
    vitals: Vitals,
    heard: Mailbox<Heard>,
}

impl Attempt {
    fn append<W: Fill>(
        &self,
        record: Record<'_, W>,
        names: (usize, Option<u64>),
        draft: &Draft,
    ) -> Result<Option<Receipt>, Error> {
        draft
            .lend_with_value(record, |record| self.send(&self.with_hearers(record, names, draft)))
            .map(Some)
    }

    fn append_burst(
        &self,
        value: &[u8],
        names: (usize, Option<u64>),
        draft: &Draft,
    ) -> Result<Option<Receipt>, Error> {
        let Self { accumulator, topic, caller, .. } = self;
        draft.lend_with_value(Record::new(value), |record| {
            append_burst(topic, accumulator, self.with_hearers(record, names, draft), caller)
                .map_err(|refused| refused.error(topic))
        })
    }

    fn claim(
        &self,
        max: usize,
        names: (usize, Option<u64>),
        draft: &Draft,
    ) -> Result<Claimed<'_>, Error> {
        let Self { accumulator, topic, caller, .. } = self;
        draft.lend_with_value(Record::new(""), |record| {
            let record = self.with_hearers(record, names, draft);
            match topic.claim_short(accumulator, &record, max, caller) {
                Some(claim) => Ok(claim),
                None => topic
                    .claim_by(accumulator, record, max, |record| self.send(&*record))
                    .map_err(|(error, _)| error),
            }
        })
    }

    fn send<W: Fill>(&self, record: &Record<'_, W>) -> Result<Receipt, Error> {
        let appended = self.topic.append(&self.accumulator, record, &self.caller, None);
        appended.map_err(|refused| refused.error(&self.topic))
    }

    fn with_hearers<'a, W>(
        &self,
        record: Record<'a, W>,
        (id, token): (usize, Option<u64>),
        draft: &Draft,
    ) -> Record<'a, W> {
        let record = token.into_iter().fold(record, Record::token);
        if !draft.has_callback {
            return record;
        }
        let hear = Heard::hearer(&self.vitals, &self.heard);
        record.on_delivery(move |outcome| hear(Channel::Callback(id), outcome))
    }
}

impl World<'_> {
    pub(super) fn run_writer(&mut self, number: usize) {
        let writer = &mut self.app.writers[number];
        let (id, refusals) = writer.record.take().unwrap_or_else(|| {
            writer.backlog -= 1;
            (self.ledger.add(Draft::draw(self.scenario, &mut self.cx), number), 0)
        });
        writer.is_in_send = true;
        let refusal = self.try_send(id, number).err().filter(|_| self.is_alive());
        let (writer, cx) = (&mut self.app.writers[number], &mut self.cx);
        let may_pass =
            matches!(refusal, Some(ErrorKind::Full | ErrorKind::NotReady | ErrorKind::Closed));
        writer.record = (may_pass && refusals < TRIES_MAX).then_some((id, refusals + 1));
        let rest = cx.pick(&[ms(0), ms(0), ms(1), self.scenario.latency]);
        let rest = if may_pass { self.scenario.latency * (2 + refusals) } else { rest };
        let goes_on = !writer.is_idle() && refusal != Some(ErrorKind::Closed);
        (writer.due, writer.is_in_send) = (goes_on.then(|| cx.within(rest)), false);
    }

    /// Only a record as large as the slab can show that recovery has given all its pages back.
    pub(super) fn check_slab(&mut self) {
        let pages = self.process().config.buffer_memory / PAGE_LEN;
        let accepts = |world: &mut Self, pages: usize, tries: u32| {
            let id = world.ledger.add(Draft::plain(0, 0, pages * PAGE_LEN - OVERHEAD_MAX), 0);
            (0..tries).any(|earlier| {
                world.run_while_alive(ms(earlier.min(1).into()) * 100, |_| false);
                !world.is_alive() || world.try_send(id, 0).is_ok() || !world.is_alive()
            })
        };
        self.app.stalling = 0.0;
        let handle = self.process().accumulator.topic("t0").ok();
        self.process().handles.push(handle);
        assert!(accepts(self, 1, 1000), "the healed cluster takes no records");
        self.settle();
        // A spinning sender gives up its standbys once a send has been refused.
        let tries = if self.scenario.config.sender_spins { 2 } else { 1 };
        assert!(accepts(self, pages, tries), "pages have leaked");
        self.settle();
        // A broker that holds just its share may still open a batch, unless it is charged for more.
        let share = (pages - pages / 4) * 7 / 8;
        assert!(accepts(self, share, 1) && accepts(self, 1, 1), "a broker's budget has leaked");
        self.settle();
        self.cx.cover("slab whole again");
    }

    fn try_send(&mut self, id: usize, writer: usize) -> Result<(), ErrorKind> {
        let process = self.process.as_mut().expect("only a process sends");
        let entry = &mut self.ledger.entries[id];
        let name = &self.scenario.topics[entry.draft.topic].name;
        let attempt = Attempt {
            accumulator: process.accumulator.clone(),
            topic: process.accumulator.topic(name).map_err(|error| error.kind())?,
            caller: process.clock(&self.cx).on_thread(writer),
            vitals: process.vitals.clone(),
            heard: process.heard.clone(),
        };
        process.handles[writer] = Some(attempt.topic.clone());
        if std::mem::take(&mut entry.draft.follows_withdrawal) {
            let record = Record::in_place(self.cx.random.usize(..50), |_| false);
            let Attempt { accumulator, topic, caller, .. } = &attempt;
            let refused = topic.append(accumulator, &record.token(WITHDRAWN_TOKEN), caller, None);
            let kind = refused.unwrap_err().error(topic).kind();
            self.cx.cover_if(kind == ErrorKind::Withdrawn, "record withdrawn");
        }

        let (draft, names) = (entry.draft.clone(), (id, entry.token));
        let needs_receipt = draft.keeps_receipt || (entry.token.is_none() && !draft.has_callback);
        self.ledger.begin_send(id, &self.cx);
        let result = match draft.value() {
            None => attempt.append(Record::tombstone(), names, &draft),
            Some(value) if !self.cx.chance(self.app.stalling) => match needs_receipt {
                true => attempt.append(Record::new(value), names, &draft),
                false => attempt.append_burst(value, names, &draft),
            },
            Some(value) if self.cx.chance(0.5) => {
                let max = value.len() + self.cx.random.usize(..200);
                attempt.claim(max, names, &draft).and_then(|mut claim| {
                    claim.value_mut().fill(0xff);
                    self.stall(id);
                    claim.value_mut()[..value.len()].copy_from_slice(value);
                    claim.commit(value.len()).map(Some)
                })
            }
            Some(value) => {
                let write = |place: &mut [u8]| {
                    let written = self.cx.random.usize(..=value.len());
                    place[..written].copy_from_slice(&value[..written]);
                    self.stall(id);
                    place.copy_from_slice(value);
                    true
                };
                attempt.append(Record::in_place(value.len(), write), names, &draft)
            }
        };
        let result = result.map_err(|error| error.kind());
        let returned = result.as_ref().map(drop).map_err(|kind| *kind);
        self.cx.cover_if(!self.is_alive(), "crash in a send");
        if self.is_alive() {
            self.ledger.end_send(id, result, &mut self.cx);
        }
        if returned.is_ok() {
            self.process().handles[writer] = None;
        }
        returned
    }

    fn stall(&mut self, id: usize) {
        self.cx.trace(format_args!("the writer of record {id} stalls"));
        if !self.app.is_winding_down() && self.cx.chance(0.03) {
            let steps = self.cx.random.u64(..100);
            self.process().vitals.die_in(steps);
        }
        let stall = self.cx.up_to(self.scenario.latency * 6);
        self.run_while_alive(stall, |_| false);
        self.ledger.entries[id].is_unfinished = !self.is_alive();
    }
}
