//! What happened to each record as seen from outside the producer, over all the processes of a run.

mod hearing;
mod recovery;

use kuring_core::accumulator::{Caller, Receipt};
use kuring_core::base::time::Time;
use kuring_core::config::Config;
use kuring_core::types::error::{Error, ErrorKind, Fate};

pub(super) use self::hearing::{Channel, Heard};
pub(super) use self::recovery::Ending;
use self::recovery::Expected;
use crate::simulation::context::Context;
use crate::simulation::draft::Draft;
use crate::simulation::ledger::{Mailbox, Outcome};
use crate::simulation::network::SentBatch;
use crate::simulation::scenario::Scenario;

/// Its top byte is no writer's.
pub(super) const WITHDRAWN_TOKEN: u64 = u64::MAX;
/// A token has its record's id in these bits, inverted, so that tokens do not rise.
const ID_BITS: u64 = 0xffff_ffff;

pub(super) struct Ledger<'a> {
    scenario: &'a Scenario,
    /// A record's index is its id.
    pub(super) entries: Vec<Entry>,
    pub(super) batches_sent: u64,
    /// Counts events, to say which of two came first.
    time: u64,
    process: Running,
    expected: Expected,
    /// The receipts that have woken their wakers.
    woken: Mailbox<usize>,
    /// A record whose send began before then may have been put in a request that the network never
    /// saw, because it waited behind another or for its compression.
    unseen_requests_at: u64,
    /// When the last send ended, or never while one is under way.
    last_send_at: u64,
    /// For each topic, what excuses the records that it gets before the next flush.
    excuses: Vec<Option<Excuse>>,
    /// How many records crashes of the host have damaged, unless nobody can know.
    pub(super) lost: Option<u64>,
    /// The sum of the wall clock's jumps forward, which a process cannot tell from a long stop.
    pub(super) clock_gained_ms: i64,
}

/// The process that runs, or ran last.
#[derive(Default)]
struct Running {
    /// From 1.
    number: u32,
    waits_for_metadata: bool,
    /// No record that it has recovered may time out before then.
    first_deadline: Option<Time>,
    /// What it said that it had found, unless it died first.
    recovered: Option<u64>,
    /// How many failures its flushes have reported.
    failures_reported: u64,
    /// A flush that it called then has returned.
    flushed_at: u64,
}

pub(super) struct Entry {
    pub(super) draft: Draft,
    pub(super) token: Option<u64>,
    writer: usize,
    pub(super) state: State,
    /// The rest is of its last send.
    pub(super) process: u32,
    pub(super) timestamp: i64,
    pub(super) began_at: u64,
    /// When the send returned, or its process ended.
    pub(super) ended_at: u64,
    /// The send would have waited for its topic's partitions, so the cluster was known.
    pub(super) knew_partitions: bool,
    /// The process died while it was half written.
    pub(super) is_unfinished: bool,
    receipt: Option<Receipt>,
    /// Each process that put it in a request, with the codec.
    pub(super) sent_by: Vec<(u32, u8)>,
    pub(super) outcomes: Vec<(u32, Channel, Outcome)>,
    /// Nothing but its receipt hears of it, and that got a failure as the process died.
    pub(super) failed_at_death: bool,
    /// The host may have crashed while the file held it.
    pub(super) is_suspect: bool,
    /// The host has surely crashed since its send.
    must_stay_unsent: bool,
    /// The host has started again since its send, with the file closed.
    pub(super) has_seen_reboot: bool,
    excuse: Option<Excuse>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    /// Not sent yet, or refused.
    Unaccepted,
    /// Its send has not returned, or never did and nothing has said whether it survived.
    UnderWay,
    /// Its send returned `Ok`, or was under way and the last token says that it survived.
    Accepted,
}

/// Why it may be impossible to prove whether a record that was sent is in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Excuse {
    Forgotten,
    Recreated,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            entries: Vec::new(),
            batches_sent: 0,
            time: 0,
            process: Running::default(),
            expected: Expected::new(scenario.writers),
            woken: Mailbox::new(),
            unseen_requests_at: 0,
            last_send_at: 0,
            excuses: vec![None; scenario.topics.len()],
            lost: Some(0),
            clock_gained_ms: 0,
        }
    }

    pub(super) fn tick(&mut self) -> u64 {
        self.time += 1;
        self.time
    }

    /// The number of the latest process.
    pub(super) fn process(&self) -> u32 {
        self.process.number
    }

    pub(super) fn start(&mut self, config: &Config, cx: &mut Context) {
        let number = self.process.number + 1;
        let Config { compression, linger, batch_size, buffer_memory, request_size_max, .. } =
            config;
        cx.trace(format_args!(
            "process {number} starts: {compression:?}, linger {linger:?}, batch {batch_size:?}, \
             slab {buffer_memory}, request {request_size_max}, waits {}",
            config.waits_for_metadata
        ));
        self.process = Running {
            number,
            waits_for_metadata: config.waits_for_metadata,
            first_deadline: Some(cx.clock.now + config.delivery_timeout),
            ..Running::default()
        };
    }

    /// Enters a record that is about to be sent, and returns its id.
    pub(super) fn add(&mut self, mut draft: Draft, writer: usize) -> usize {
        let id = self.entries.len();
        draft.number(id);
        self.entries.push(Entry {
            token: draft.has_token.then_some((writer as u64) << 56 | (id as u64 ^ ID_BITS)),
            draft,
            writer,
            state: State::Unaccepted,
            process: 0,
            timestamp: 0,
            began_at: 0,
            ended_at: 0,
            knew_partitions: false,
            is_unfinished: false,
            receipt: None,
            sent_by: Vec::new(),
            outcomes: Vec::new(),
            failed_at_death: false,
            is_suspect: false,
            must_stay_unsent: false,
            has_seen_reboot: false,
            excuse: None,
        });
        id
    }

    pub(super) fn begin_send(&mut self, id: usize, cx: &Context) {
        let (now, entry) = (self.tick(), &mut self.entries[id]);
        (entry.state, entry.process) = (State::UnderWay, self.process.number);
        (entry.began_at, entry.ended_at) = (now, u64::MAX);
        entry.timestamp = entry.draft.timestamp.unwrap_or(cx.clock.unix_millis());
        entry.knew_partitions = self.process.waits_for_metadata;
        entry.excuse = self.excuses[entry.draft.topic];
        self.last_send_at = u64::MAX;
    }

    pub(super) fn end_send(
        &mut self,
        id: usize,
        result: Result<Option<Receipt>, ErrorKind>,
        cx: &mut Context,
    ) {
        let now = self.tick();
        self.entries[id].ended_at = now;
        if self.entries.iter().rev().all(|entry| entry.ended_at != u64::MAX) {
            self.last_send_at = now;
        }
        let entry = &mut self.entries[id];
        let Ok(receipt) = result else { return entry.state = State::Unaccepted };
        cx.trace(format_args!("record {id} is accepted for t{}", entry.draft.topic));
        entry.state = State::Accepted;
        self.expected.accept(entry);
        if let Some(mut receipt) =
            receipt.filter(|_| entry.draft.keeps_receipt || entry.is_unheard())
        {
            // A stalled writer's record may have its outcome already.
            if receipt.poll(&self.woken.waker(id)).is_ready() {
                self.woken.poster()(id);
            }
            entry.receipt = Some(receipt);
        }
    }

    /// `has_left` is false if the process died just before.
    pub(super) fn note_sent(&mut self, batch: &SentBatch, has_left: bool, cx: &mut Context) {
        let process = self.process.number;
        self.batches_sent += 1;
        for &id in &batch.ids {
            let entry = &mut self.entries[id];
            assert!(entry.state != State::Unaccepted, "record {id} is sent, and was not accepted");
            assert!(!entry.must_stay_unsent, "record {id} is sent after a crash of the host");
            let has_failed = entry.failures().any(|(told, _)| told < process);
            assert!(!has_failed || entry.is_suspect, "record {id} is sent after it has failed");
            let earlier = entry.sent_by.last().filter(|(sender, _)| *sender < process);
            let is_recoded = earlier.is_some_and(|(_, codec)| *codec != batch.codec);
            cx.cover_if(has_left && is_recoded, "record resent with another codec");
            if entry.sent_by.last().is_none_or(|(sender, _)| *sender < process) {
                entry.sent_by.push((process, batch.codec));
            }
            cx.cover_if(entry.sent_by.len() == 3, "record resent by three processes");
        }
    }

    pub(super) fn note_unseen_requests(&mut self) {
        self.unseen_requests_at = self.tick();
    }

    /// Whether the process has flushed, and sent nothing since.
    pub(super) fn is_settled(&self) -> bool {
        self.process.flushed_at > self.last_send_at
    }

    /// Whether the file holds a record that is bound for this cluster and has yet to be sent.
    pub(super) fn surely_has_unsent_records(&self) -> bool {
        let is_unsent = |entry: &Entry| {
            entry.state == State::Accepted
                && entry.knew_partitions
                && entry.sent_by.is_empty()
                && !(entry.is_suspect
                    || entry.excuse.is_some()
                    || entry.may_be_refused(self.scenario))
        };
        self.scenario.is_forgiving()
            && !self.scenario.is_backfill()
            && self.entries.iter().any(is_unsent)
    }

    pub(super) fn excuse(&mut self, topic: usize, excuse: Excuse) {
        self.excuses[topic] = Some(excuse);
        let entries = self.entries.iter_mut().filter(|entry| entry.draft.topic == topic);
        entries.for_each(|entry| entry.excuse = Some(excuse));
    }

    fn may_have_left(&self, entry: &Entry) -> bool {
        !entry.sent_by.is_empty() || entry.began_at < self.unseen_requests_at
    }
}

impl Entry {
    /// The failures that were handed over, each with its process. To be kept is not to fail.
    pub(super) fn failures(&self) -> impl Iterator<Item = (u32, &Error)> {
        let errors = self.outcomes.iter().filter_map(|(by, _, it)| Some((*by, it.as_ref().err()?)));
        errors.filter(|(_, error)| error.kind() != ErrorKind::Kept)
    }

    pub(super) fn was_told(&self, fate: Fate) -> bool {
        self.failures().any(|(_, error)| error.fate() == Some(fate))
    }

    /// Whether its topic may refuse it, or may lack its partition.
    pub(super) fn may_be_refused(&self, scenario: &Scenario) -> bool {
        let plan = &scenario.topics[self.draft.topic];
        plan.may_refuse(&self.draft) || self.draft.partition >= Some(plan.partitions)
    }

    /// Whether it has neither a token nor a callback.
    fn is_unheard(&self) -> bool {
        self.token.is_none() && !self.draft.has_callback
    }
}

fn id_of_token(token: u64) -> usize {
    (!token & ID_BITS) as usize
}
