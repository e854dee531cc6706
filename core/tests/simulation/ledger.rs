//! What the application knows: the records that were accepted, and what it has heard of each.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use kuring_core::accumulator::Receipt;
use kuring_core::base::time::Time;
use kuring_core::types::error::{Error, ErrorKind, Fate};
use kuring_core::types::outcome::Written;
use kuring_testkit::KafkaVersion;

use crate::simulation::context::{Context, SHORTFALL};
use crate::simulation::draft::Draft;
use crate::simulation::scenario::{Scenario, Weather};

pub(crate) type Outcome = Result<Written, Error>;

/// A list that the sender's side adds to and the application's side empties.
pub(crate) struct Mailbox<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Mailbox<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Mailbox<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn poster(&self) -> impl Fn(T) + Send + Sync + use<T> {
        let letters = self.0.clone();
        move |letter| letters.lock().unwrap().push(letter)
    }

    /// A waker that posts `letter`.
    pub(crate) fn waker(&self, letter: T) -> Waker
    where
        T: Copy + Sync,
    {
        struct Call<F>(F);
        impl<F: Fn()> Wake for Call<F> {
            fn wake(self: Arc<Self>) {
                (self.0)();
            }
        }
        let post = self.poster();
        Arc::new(Call(move || post(letter))).into()
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

pub(crate) struct Ledger<'a> {
    scenario: &'a Scenario,
    /// In the order of acceptance. A record's index is its id and its token.
    pub(crate) entries: Vec<Entry>,
    /// The receipts that have woken their wakers. No other is looked at, so a lost wake-up shows.
    woken: Mailbox<usize>,
    pub(crate) called_back: Mailbox<(usize, Outcome)>,
    /// Purged records are heard of ahead of older ones.
    pub(crate) has_purged: bool,
    /// From when the healed cluster has long been taking records, and for which partitions.
    pub(crate) healthy: Option<(Time, Vec<(usize, i32)>)>,
    /// No earlier entry is still waited for.
    first_awaited: usize,
    pub(crate) tokens_unheard: usize,
    /// The last id heard for each channel, topic and partition.
    last_heard: BTreeMap<(Channel, usize, i32), usize>,
}

pub(crate) struct Entry {
    pub(crate) draft: Draft,
    pub(crate) timestamp: i64,
    pub(crate) deadline: Time,
    /// The same, unless its timeout may start only when the sender sees it.
    due: Time,
    pub(crate) send: Sending,
    receipt: Option<Receipt>,
    was_placed: bool,
    token_is_unheard: bool,
    callback_is_unheard: bool,
    /// It stays `None` for a record with no token, receipt or callback.
    pub(crate) outcome: Option<Outcome>,
}

/// The call that sent a record.
#[derive(Clone, Copy, Default)]
pub(crate) struct Sending {
    /// Calls are numbered as they begin.
    pub(crate) number: u64,
    pub(crate) has_waited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Channel {
    Receipt,
    Token,
    Callback,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            entries: Vec::new(),
            woken: Mailbox::new(),
            called_back: Mailbox::new(),
            has_purged: false,
            healthy: None,
            first_awaited: 0,
            tokens_unheard: 0,
            last_heard: BTreeMap::new(),
        }
    }

    pub(crate) fn accept(
        &mut self,
        draft: Draft,
        timestamp: i64,
        receipt: Option<Receipt>,
        cx: &mut Context,
    ) {
        let id = self.entries.len();
        cx.trace(format_args!("record {id} is accepted"));
        let mut receipt = receipt.filter(|_| draft.keeps_receipt);
        if let Some(receipt) = &mut receipt {
            let early = receipt.poll(&self.woken.waker(id));
            assert!(early.is_pending(), "record {id} had an outcome at once: {early:?}");
        }
        self.tokens_unheard += usize::from(draft.has_token);
        let config = &self.scenario.config;
        let deadline = cx.clock.now + config.delivery_timeout;
        let may_join_kept_standby = config.sender_spins && config.linger.is_zero();
        self.entries.push(Entry {
            timestamp,
            deadline,
            due: if may_join_kept_standby { Time::NEVER } else { deadline },
            send: Sending::default(),
            receipt,
            was_placed: false,
            token_is_unheard: draft.has_token,
            callback_is_unheard: draft.has_callback,
            outcome: None,
            draft,
        });
    }

    pub(crate) fn hear_receipts(&mut self, cx: &mut Context) {
        for id in self.woken.take() {
            let receipt = self.entries[id].receipt.take();
            let mut receipt = receipt.expect("a receipt is woken once for each poll");
            let Poll::Ready(outcome) = receipt.poll(&self.woken.waker(id)) else {
                // A held record is also woken when it is placed.
                let entry = &mut self.entries[id];
                let may_be_placed = !std::mem::replace(&mut entry.was_placed, true);
                assert!(
                    may_be_placed && self.scenario.holds(),
                    "record {id} was woken for nothing"
                );
                entry.receipt = Some(receipt);
                cx.cover("held record placed");
                continue;
            };
            let is_whole = |error: &Error| {
                error.failed_record().is_some_and(|record| self.entries[id].draft.is(record))
            };
            assert!(
                outcome.as_ref().err().is_none_or(is_whole),
                "record {id} failed with another's bytes"
            );
            self.hear(Channel::Receipt, id, outcome, cx);
        }
        for (id, outcome) in self.called_back.take() {
            self.entries[id].callback_is_unheard = false;
            self.hear(Channel::Callback, id, outcome, cx);
        }
    }

    pub(crate) fn hear_token(&mut self, token: u64, outcome: Outcome, cx: &mut Context) {
        let was_unheard = std::mem::take(&mut self.entries[token as usize].token_is_unheard);
        assert!(was_unheard, "token {token} was heard twice, or never given");
        self.tokens_unheard -= 1;
        self.hear(Channel::Token, token as usize, outcome, cx);
    }

    /// A spinning sender with no linger starts a record's timeout in its next turn, which is now.
    pub(crate) fn start_timeouts(&mut self, now: Time) {
        let due = now + self.scenario.config.delivery_timeout;
        let unseen = self.entries.iter_mut().rev().take_while(|entry| entry.due == Time::NEVER);
        unseen.for_each(|entry| entry.due = due);
    }

    /// The oldest record whose outcome would show at once and has not, and when it is due. A
    /// polled token does not count, because it waits for the application.
    pub(crate) fn oldest_awaited(&mut self) -> Option<(usize, Time)> {
        loop {
            let entry = self.entries.get(self.first_awaited)?;
            if entry.receipt.is_some()
                || entry.callback_is_unheard
                || (entry.token_is_unheard && !self.scenario.polls)
            {
                return Some((self.first_awaited, entry.due));
            }
            self.first_awaited += 1;
        }
    }

    /// Whether the record's topic has what the [`SHORTFALL`] needs.
    pub(crate) fn may_fall_short(&self, entry: &Entry) -> bool {
        let Scenario { weather, config, .. } = self.scenario;
        let mut neighbours = self.entries.iter().filter(|e| e.draft.topic == entry.draft.topic);
        *weather == Weather::Mild
            && config.idempotent
            && neighbours.any(|other| other.may_be_refused_by_broker(self.scenario))
    }

    /// Whether round trips alone can outlast the record's timeout. A refused record takes two, or about
    /// three where the broker does not name it. With one request in flight, each batch takes one.
    fn may_lack_time(&self, entry: &Entry) -> bool {
        let Scenario { config, names_no_records, version, topics, latency, .. } = self.scenario;
        let refuses = topics[entry.draft.topic].compacted;
        let must_search = refuses && (*names_no_records || *version == KafkaVersion::V2_1);
        let has_few_trips = config.delivery_timeout <= config.linger + *latency * 10;
        (has_few_trips && (refuses || config.in_flight_max == 1))
            || (must_search && config.delivery_timeout < Duration::from_millis(200))
    }

    fn hear(&mut self, channel: Channel, id: usize, outcome: Outcome, cx: &mut Context) {
        let entry = &self.entries[id];
        let (topic, partition) = match &outcome {
            Ok(written) => (Some(written.topic()), Some(written.partition())),
            Err(error) => (error.topic(), error.partition()),
        };
        let plan = &self.scenario.topics[entry.draft.topic];
        let is_unplaced = partition.is_none() && self.scenario.holds();
        let partition = partition.or(is_unplaced.then_some(-1));
        let partition = partition.filter(|at| entry.draft.partition.is_none_or(|own| own == *at));
        let (Some(partition), true) = (partition, topic == Some(&plan.name)) else {
            panic!("record {id} has another's outcome: {outcome:?}");
        };
        if outcome.is_ok() || !self.has_purged {
            let last = self.last_heard.insert((channel, entry.draft.topic, partition), id);
            assert!(last < Some(id), "by {channel:?}, record {id} was heard of after {last:?}");
        }

        if let Some(earlier) = &entry.outcome {
            let same = earlier.as_ref().map_err(gist) == outcome.as_ref().map_err(gist);
            return assert!(same, "record {id} has two outcomes: {earlier:?} and {outcome:?}");
        }
        cx.trace(format_args!("record {id}: {outcome:?}"));
        let healthy =
            self.healthy.as_ref().filter(|(_, all)| all.contains(&(entry.draft.topic, partition)));
        let had_time = healthy.is_some_and(|(since, _)| *since < entry.deadline);
        let is_from_storm = entry.deadline
            < Time::ZERO + self.scenario.storm + self.scenario.config.delivery_timeout;
        let is_in_time = had_time && is_from_storm && outcome.is_ok();
        cx.cover_if(is_in_time && !self.scenario.is_forgiving(), "record in time after the storm");
        if let Err(error) = &outcome {
            let has_timed_out = error.kind() == ErrorKind::TimedOut && !self.may_lack_time(entry);
            assert!(!(had_time && has_timed_out), "record {id} would have been taken: {error}");
            assert!(error.fate().is_some(), "record {id} has no fate: {error}");
            let is_excused = !self.scenario.is_forgiving() || entry.may_be_refused(self.scenario);
            let is_shortfall =
                !is_excused && error.kind() == ErrorKind::Broker && self.may_fall_short(entry);
            cx.cover_if(is_shortfall, SHORTFALL);
            assert!(
                is_excused || is_shortfall,
                "record {id} failed in {:?} weather: {error}",
                self.scenario.weather
            );
            cx.cover_if(error.kind() == ErrorKind::Closed, "close with records pending");
            cx.cover_if(error.kind() == ErrorKind::Purged, "record purged");
            cx.cover_if(is_unplaced && error.kind() == ErrorKind::Purged, "held record purged");
            if is_unplaced && error.kind() == ErrorKind::TimedOut {
                assert!(error.to_string().contains("partitions are not known: "), "{error}");
                cx.cover("held record timed out");
            }
            let is_misdirected = error.kind() == ErrorKind::UnknownPartition;
            assert!(!is_misdirected || entry.draft.partition.is_some(), "record {id}: {error}");
            cx.cover_if(is_misdirected, "held record failed for its partition");
            cx.cover_if(error.kind() == ErrorKind::Halted, "partition halted");
            let is_blamed = error.kind() == ErrorKind::InvalidRecord;
            let may_be_blamed =
                self.scenario.blames_at_random || (plan.compacted && entry.draft.key.is_none());
            assert!(!is_blamed || may_be_blamed, "record {id} is blamed for another");
            cx.cover_if(is_blamed && self.scenario.names_no_records, "record refused unnamed");
            cx.cover_if(is_blamed, "record refused alone");
        }
        self.entries[id].outcome = Some(outcome);
    }
}

impl Entry {
    pub(crate) fn may_be_refused(&self, scenario: &Scenario) -> bool {
        self.may_be_refused_by_broker(scenario) || self.may_lack_partition(scenario)
    }

    fn may_be_refused_by_broker(&self, scenario: &Scenario) -> bool {
        scenario.topics[self.draft.topic].may_refuse(&self.draft)
    }

    /// Whether it may have been held for a partition that its topic turned out not to have.
    pub(crate) fn may_lack_partition(&self, scenario: &Scenario) -> bool {
        let count = scenario.topics[self.draft.topic].partitions;
        scenario.holds() && self.draft.partition >= Some(count)
    }

    pub(crate) fn fate(&self) -> Option<Fate> {
        self.outcome.as_ref()?.as_ref().err()?.fate()
    }
}

fn gist(error: &Error) -> (ErrorKind, String) {
    (error.kind(), error.to_string())
}
