//! After the file has been drained: hold all that the application was told against the logs.

use std::collections::BTreeMap;

use kuring_core::protocol::murmur2::murmur2;
use kuring_core::types::error::{Error, ErrorKind, Fate};
use kuring_testkit::{Codec, Record as Logged};

use super::World;
use super::ledger::{Entry, State};
use crate::simulation::context::Context;
use crate::simulation::draft::id_of;
use crate::simulation::scenario::{Scenario, Weather};

/// Where a record is in a log, and its timestamp there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Place {
    partition: i32,
    offset: i64,
    timestamp: i64,
}

struct Audit<'a> {
    scenario: &'a Scenario,
    entries: &'a [Entry],
    /// A topic was re-created under a running producer, so each of its logs is judged alone.
    has_recreated: bool,
    places: Vec<Vec<Place>>,
}

pub(super) fn audit(world: &mut World<'_>) {
    let World { scenario, ledger, network, chaos, cx, .. } = world;
    let (model, entries) = (&network.model, &ledger.entries[..]);
    let places = vec![Vec::new(); entries.len()];
    let mut audit = Audit { scenario, entries, has_recreated: chaos.has_recreated, places };
    for (topic, plan) in scenario.topics.iter().enumerate() {
        for partition in 0..chaos.partitions_max {
            for log in model.records_by_incarnation(&plan.name, partition).unwrap() {
                audit.check_log(&log, topic);
            }
            let batches = model.batches(&plan.name, partition).unwrap_or_default();
            cx.cover_if(
                batches.iter().any(|batch| batch.codec() != Codec::None),
                "batch compressed",
            );
        }
    }
    let damaged = (0..entries.len()).filter(|id| !audit.check_record(*id, cx)).count() as u64;
    assert!(ledger.lost.is_none_or(|lost| damaged <= lost), "{damaged} records are lost uncounted");
    if scenario.config.gapless && !audit.has_recreated {
        audit.check_prefixes();
    }
    if !audit.has_recreated {
        audit.check_keys(chaos.partitions_max);
    }

    let is_resent = |id: usize| entries[id].sent_by.len() > 1 && !audit.places[id].is_empty();
    let has_resent = (0..entries.len()).any(is_resent);
    let is_calm = scenario.weather == Weather::Calm;
    cx.cover_if(is_calm && model.stats().duplicates() > 0, "duplicate recognised after a crash");
    cx.cover_if(has_resent && network.refused_size, "batch too large after a crash");
    cx.cover_if(network.wrote_for_the_dead, "late request of a dead process written");
}

impl Audit<'_> {
    fn check_log(&mut self, log: &[Logged], topic: usize) {
        let plan = &self.scenario.topics[topic];
        let mut is_here = vec![false; self.entries.len()];
        // Of the records so far, the one whose send began last.
        let mut latest: Option<(usize, &Entry)> = None;
        for logged in log {
            let (id, partition, offset) = (id_of(logged), logged.partition(), logged.offset());
            let place = || format!("record {id} at {}-{partition}@{offset}", plan.name);
            let entry = self.entries.get(id).filter(|entry| entry.draft.has_the_bytes_of(logged));
            let entry = entry.unwrap_or_else(|| panic!("{} is torn", place()));
            assert!(entry.state != State::Unaccepted, "{} was not accepted", place());
            let has_own_time = plan.broker_sets_time || logged.timestamp() == entry.timestamp;
            assert!(has_own_time, "{} has another timestamp", place());
            let is_home = entry.draft.topic == topic
                && entry.draft.partition.is_none_or(|own| own == partition);
            assert!(is_home, "{} has gone astray", place());
            let is_again = std::mem::replace(&mut is_here[id], true);
            let is_first = self.places[id].is_empty() || self.has_recreated;
            assert!(is_first && !is_again, "{} is a duplicate", place());
            self.places[id].push(Place { partition, offset, timestamp: logged.timestamp() });

            match latest {
                Some((newer_id, newer)) if entry.ended_at < newer.began_at => {
                    assert!(
                        self.may_be_late(entry, newer),
                        "{} is behind record {newer_id}",
                        place()
                    );
                }
                Some((_, other)) if entry.began_at < other.began_at => {}
                _ => latest = Some((id, entry)),
            }
        }
    }

    /// A new producer id does not fence the old one. So the request of a record that was given up as
    /// unknown may still arrive, behind what a later process sends or what a re-created topic gets.
    fn may_be_late(&self, entry: &Entry, newer: &Entry) -> bool {
        let is_of_earlier_process =
            entry.sent_by.first().map(|it| it.0) < newer.sent_by.last().map(|it| it.0);
        let is_given_up = entry.was_told(Fate::Unknown) || entry.failed_at_death;
        (is_of_earlier_process && is_given_up) || self.has_recreated
    }

    /// Returns false if only a crash of the host explains what became of the record.
    fn check_record(&self, id: usize, cx: &mut Context) -> bool {
        let (entry, places) = (&self.entries[id], &self.places[id]);
        for written in entry.outcomes.iter().filter_map(|(.., outcome)| outcome.as_ref().ok()) {
            // DUPLICATE_SEQUENCE_NUMBER says that a batch is in the log, and not where.
            let is_as_reported = |place: &Place| match written.offset() {
                None => {
                    self.scenario.weather == Weather::Harsh
                        && place.partition == written.partition()
                }
                Some(offset) => {
                    *place
                        == Place {
                            partition: written.partition(),
                            offset,
                            timestamp: written.timestamp(),
                        }
                }
            };
            assert!(
                places.iter().any(is_as_reported),
                "record {id} is at {places:?}, not as {written:?}"
            );
        }
        if places.is_empty() {
            let is_handed_over = entry.failures().next().is_some() || entry.failed_at_death;
            let is_explained = entry.state != State::Accepted || is_handed_over;
            assert!(is_explained || entry.is_suspect, "record {id} was accepted, and is lost");
            return is_explained;
        }
        assert!(
            !entry.was_told(Fate::NotWritten),
            "record {id} is in the log, and was not written"
        );
        assert!(!entry.is_unfinished, "record {id} is in the log, and was never finished");

        let was_recovered =
            entry.sent_by.first().is_some_and(|(sender, _)| *sender > entry.process);
        let was_kept = entry
            .outcomes
            .iter()
            .any(|(.., it)| it.as_ref().is_err_and(|e| e.kind() == ErrorKind::Kept));
        let is_ahead = |other: &Entry| {
            other.is_unfinished
                && (other.process, other.draft.topic) == (entry.process, entry.draft.topic)
                && other.began_at < entry.began_at
                && self.scenario.topics[entry.draft.topic].partitions == 1
        };
        cx.cover_if(was_kept, "kept record written");
        cx.cover_if(
            was_kept && was_recovered && entry.has_seen_reboot,
            "kept record survived a reboot",
        );
        let was_held =
            !entry.knew_partitions && self.scenario.topics[entry.draft.topic].comes_after.is_some();
        cx.cover_if(was_recovered && was_held, "held record recovered");
        let has_passed = was_recovered && self.entries[..id].iter().rev().take(20).any(is_ahead);
        cx.cover_if(has_passed, "record behind an unfinished one written");
        true
    }

    /// No record is in a log behind one that the same process accepted for that partition, and that
    /// has failed and is missing. A held record that failed with no partition counts for all.
    fn check_prefixes(&self) {
        let mut first_gaps = BTreeMap::new();
        for (id, entry) in self.entries.iter().enumerate() {
            let count = self.scenario.topics[entry.draft.topic].partitions;
            let counts = self.places[id].is_empty()
                && !entry.is_suspect
                && entry.draft.partition < Some(count);
            // A failure that is handed over after a crash may no longer say where it was placed.
            let has_place = |error: &Error| {
                error.partition().is_some() || error.kind() != ErrorKind::Interrupted
            };
            if let Some((_, error)) =
                entry.failures().next().filter(|(_, it)| counts && has_place(it))
            {
                let gap = (entry.ended_at, id);
                let first = first_gaps
                    .entry((entry.process, entry.draft.topic, error.partition()))
                    .or_insert(gap);
                *first = gap.min(*first);
            }
        }
        for (id, (entry, places)) in self.entries.iter().zip(&self.places).enumerate() {
            for partition in places.iter().flat_map(|place| [Some(place.partition), None]) {
                let gap = first_gaps.get(&(entry.process, entry.draft.topic, partition));
                let gap = gap.filter(|(ended_at, _)| *ended_at < entry.began_at).map(|(_, id)| id);
                assert!(gap.is_none(), "record {id} is in the log, and record {gap:?} is not");
            }
        }
    }

    /// A key is on its partition, for some number of partitions that its topic has had.
    fn check_keys(&self, partitions_max: i32) {
        for (id, (Entry { draft, .. }, places)) in self.entries.iter().zip(&self.places).enumerate()
        {
            if let (Some(key), None, Some(place)) = (&draft.key, draft.partition, places.first()) {
                let mut counts = self.scenario.topics[draft.topic].partitions..=partitions_max;
                let hash = murmur2(key).cast_signed() & i32::MAX;
                assert!(
                    counts.any(|count| hash % count == place.partition),
                    "record {id} is not where its key is"
                );
            }
        }
    }
}
