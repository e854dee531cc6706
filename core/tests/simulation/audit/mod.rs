//! After the close: hold what the application was told against the cluster's logs.

mod themes;

use std::collections::BTreeMap;

use kuring_core::accumulator::Seen;
use kuring_core::protocol::murmur2::murmur2;
use kuring_core::types::error::{ErrorKind, Fate};
use kuring_core::types::outcome::Written;
use kuring_testkit::{BatchInfo, Codec, Record as Logged};

use crate::simulation::app::App;
use crate::simulation::context::{Context, SHORTFALL};
use crate::simulation::draft::id_of;
use crate::simulation::ledger::Entry;
use crate::simulation::scenario::{Scenario, Weather};
use crate::simulation::theme::JAVA_BATCH_LEN;
use crate::simulation::world::World;

/// What the logs have of one record.
#[derive(Clone, Copy, Default)]
struct Found {
    partition: Option<i32>,
    /// A copy is where its outcome said.
    as_reported: bool,
}

pub(crate) fn audit(world: &mut World<'_>) {
    let World { scenario, app, network, chaos, cx, .. } = world;
    let (model, entries) = (&network.model, &app.ledger.entries);
    let mut found = vec![Found::default(); entries.len()];
    // A partition keeps to its producer id, unless its topic is re-created or forgotten.
    let may_change_id = chaos.has_recreated || (chaos.has_denied_a_topic && scenario.sends_by_name);
    for (topic, plan) in scenario.topics.iter().enumerate() {
        for partition in 0..chaos.partitions_max {
            // A topic that was deleted has not kept what it acknowledged, so each is judged alone.
            for log in model.records_by_incarnation(&plan.name, partition).unwrap() {
                check_log(&log, topic, entries, (scenario, may_change_id), &mut found);
            }
            let batches = model.batches(&plan.name, partition).unwrap_or_default();
            let wraps = |batch: &BatchInfo| {
                batch.base_sequence().checked_add(batch.record_count() as i32).is_none()
            };
            let has_grown = batches
                .iter()
                .any(|batch| batch.size() > JAVA_BATCH_LEN && batch.record_count() > 1);
            cx.cover_if(has_grown, "batch longer than Java's");
            cx.cover_if(batches.iter().any(wraps), "sequence wrapped");
            cx.cover_if(batches.iter().any(|batch| batch.producer_epoch() > 0), "epoch bumped");
            cx.cover_if(
                batches.iter().any(|batch| batch.codec() != Codec::None),
                "batch compressed",
            );
        }
    }
    cx.cover_if(model.stats().duplicates() > 0, "duplicate recognised");
    for (id, entry) in entries.iter().enumerate() {
        check_outcome(id, entry, found[id], scenario, cx);
    }
    check_order_of_sends(entries, &found, cx);
    check_counts(app, &found, scenario, cx);
    if scenario.config.gapless {
        check_prefixes(entries, &found, (scenario, chaos.has_recreated));
    }
    if !chaos.has_recreated {
        check_keys(entries, &found, scenario, chaos.partitions_max);
    }
    themes::audit(world, &found);
}

/// A send that had to wait is not passed in its partition by one that began later.
fn check_order_of_sends(entries: &[Entry], found: &[Found], cx: &mut Context) {
    let mut latest_by_partition = BTreeMap::new();
    for (id, entry) in entries.iter().enumerate() {
        let Some(partition) = found[id].partition.or(failed_in(entry)) else { continue };
        let latest =
            latest_by_partition.entry((entry.draft.topic, partition)).or_insert(entry.send);
        let is_passed = entry.send.has_waited && entry.send.number < latest.number;
        assert!(!is_passed, "record {id} waited, and a send that began later passed it");
        if latest.number < entry.send.number {
            cx.cover_if(latest.has_waited && entry.send.has_waited, "send waited behind another");
            *latest = entry.send;
        }
    }
}

/// A key is on its partition, for some number of partitions that its topic has had.
fn check_keys(entries: &[Entry], found: &[Found], scenario: &Scenario, partitions_max: i32) {
    // A key may carry its record's id, which changes while the send waits.
    for (id, Entry { draft, .. }) in entries.iter().enumerate().filter(|(_, e)| !e.send.has_waited)
    {
        if let (Some(key), None, Some(at)) = (&draft.key, draft.partition, found[id].partition) {
            let mut counts = scenario.topics[draft.topic].partitions..=partitions_max;
            let hash = murmur2(key).cast_signed() & i32::MAX;
            assert!(counts.any(|count| hash % count == at), "record {id} is not where its key is");
        }
    }
}

/// No record is in a log behind one that was accepted for the same partition and is missing. A held
/// record that failed with no partition counts for all, and one whose partition did not exist for none.
fn check_prefixes(
    entries: &[Entry],
    found: &[Found],
    (scenario, has_recreated): (&Scenario, bool),
) {
    let mut first_missing = BTreeMap::new();
    for (id, entry) in entries.iter().enumerate() {
        let lacked_partition = match &entry.outcome {
            Some(outcome) => {
                outcome.as_ref().is_err_and(|e| e.kind() == ErrorKind::UnknownPartition)
            }
            None => entry.may_lack_partition(scenario) || (scenario.holds() && has_recreated),
        };
        if let Some(partition) = found[id].partition {
            let gap_in = |partition| first_missing.get(&(entry.draft.topic, partition));
            let gap = gap_in(Some(partition)).or(gap_in(None));
            assert!(gap.is_none(), "record {id} is in the log, and record {gap:?} is not");
        } else if let partition = failed_in(entry).or(entry.draft.partition)
            && (partition.is_some() || entry.fate().is_some())
            && !lacked_partition
        {
            first_missing.entry((entry.draft.topic, partition)).or_insert(id);
        }
    }
}

fn check_log(
    log: &[Logged],
    topic: usize,
    entries: &[Entry],
    (scenario, may_change_id): (&Scenario, bool),
    found: &mut [Found],
) {
    let (config, plan) = (&scenario.config, &scenario.topics[topic]);
    let is_exact = config.idempotent || scenario.theme.is_faultless();
    let is_once = is_exact || (scenario.weather == Weather::Calm && config.acks != 0);
    let mut is_here = vec![false; entries.len()];
    let mut last = None;
    for logged in log {
        let id = id_of(logged);
        let place =
            || format!("record {id} at {}-{}@{}", plan.name, logged.partition(), logged.offset());
        let entry = entries.get(id).filter(|entry| entry.draft.has_the_bytes_of(logged));
        let entry = entry.unwrap_or_else(|| panic!("{} has bytes that were not sent", place()));
        let has_own_time = plan.broker_sets_time || logged.timestamp() == entry.timestamp;
        assert!(has_own_time, "{} has another timestamp", place());
        let partition = *found[id].partition.get_or_insert(logged.partition());
        let is_home =
            [Some(partition), entry.draft.partition, written(entry).map(Written::partition)];
        let is_home = is_home.into_iter().flatten().all(|at| at == logged.partition());
        assert!(is_home && entry.draft.topic == topic, "{} has gone astray", place());
        assert!(
            !(std::mem::replace(&mut is_here[id], true) && is_once),
            "{} is a duplicate",
            place()
        );

        let is_as_reported = written(entry).is_some_and(|written| {
            (written.offset(), written.timestamp()) == (Some(logged.offset()), logged.timestamp())
        });
        found[id].as_reported |= is_as_reported;
        // Without idempotence nothing stops an abandoned attempt from arriving late. Nor does a
        // new producer id, where a new epoch would.
        let may_be_late = may_change_id && !is_as_reported;
        if (is_exact && !may_be_late) || (config.in_flight_max == 1 && is_as_reported) {
            assert!(last < Some(id), "{} is behind record {last:?}", place());
            last = Some(id);
        }
    }
}

fn check_outcome(id: usize, entry: &Entry, found: Found, scenario: &Scenario, cx: &mut Context) {
    let (outcome, is_logged) = (&entry.outcome, found.partition.is_some());
    let is_heard = entry.draft.has_token || entry.draft.keeps_receipt || entry.draft.has_callback;
    assert_eq!(outcome.is_some(), is_heard, "record {id} has no outcome");
    match (written(entry), entry.fate()) {
        (Some(written), _) if scenario.config.acks == 0 => {
            assert_eq!(written.offset(), None);
            assert!(
                is_logged || !scenario.theme.is_faultless(),
                "record {id} is lost, with no fault"
            );
        }
        // DUPLICATE_SEQUENCE_NUMBER says that a batch is in the log, and not where.
        (Some(written), _) if written.offset().is_none() && scenario.weather == Weather::Harsh => {
            assert!(is_logged, "record {id} is not in the log in spite of {outcome:?}");
            cx.cover("record written with no offset");
        }
        (Some(_), _) => {
            assert!(found.as_reported, "record {id} is not in the log as {outcome:?}");
            cx.cover("record written");
        }
        (_, Some(Fate::NotWritten)) => {
            assert!(!is_logged, "record {id} is in the log in spite of {outcome:?}");
            cx.cover("record not written");
        }
        (_, Some(Fate::Unknown)) if is_logged => cx.cover("record unknown and present"),
        (_, Some(Fate::Unknown)) => cx.cover("record unknown and absent"),
        (None, None) => {}
    }
}

/// The counts of flushes and of the close, which also speak for the records that nobody hears of.
fn check_counts(app: &App<'_>, found: &[Found], scenario: &Scenario, cx: &mut Context) {
    let entries = &app.ledger.entries;
    let is_lost = |id: usize| found[id].partition.is_none() && scenario.config.acks != 0;
    let failed: Vec<_> =
        (0..entries.len()).filter(|id| entries[*id].fate().is_some() || is_lost(*id)).collect();

    let (mut reported, mut excused_before) = (0, 0);
    for flush in &app.flushes {
        let earlier = &failed[..failed.partition_point(|id| *id < flush.accepted_before)];
        reported += flush.failures;
        assert!(earlier.len() as u64 <= reported, "flushes told of {reported} among {earlier:?}");
        if flush.failures > 0 {
            excused_before = flush.accepted_by_return;
        } else if let Some(id) = earlier.last().filter(|id| **id >= excused_before) {
            panic!("a flush was Ok although record {id} had failed");
        }
    }

    let (result, _) = Seen::default().report(app.handles.accumulator.flushed(None));
    let total = result.err().and_then(|error| error.undelivered()).unwrap_or_default();
    let unheard = entries.iter().filter(|entry| entry.outcome.is_none());
    let may_fail = |entry: &&Entry| !scenario.is_forgiving() || entry.may_be_refused(scenario);
    let may_have_failed = unheard.clone().filter(may_fail).count() as u64;
    let mut beyond_heard = 0;
    for (fate, counted) in [(Fate::NotWritten, total.not_written), (Fate::Unknown, total.unknown)] {
        let heard = entries.iter().filter(|entry| entry.fate() == Some(fate)).count() as u64;
        assert!(heard <= counted, "the close counted {counted} {fate:?}, and {heard} were heard");
        beyond_heard += counted - heard;
    }
    if beyond_heard > may_have_failed {
        let at_risk = unheard.filter(|entry| may_fail(entry) || app.ledger.may_fall_short(entry));
        let is_shortfall = beyond_heard <= at_risk.count() as u64;
        assert!(is_shortfall, "the close counted too many failures: {total:?}");
        cx.cover(SHORTFALL);
    }
    let counted = total.not_written + total.unknown;
    assert!(failed.len() as u64 <= counted, "the close counted {counted} among {failed:?}");
}

fn failed_in(entry: &Entry) -> Option<i32> {
    entry.outcome.as_ref()?.as_ref().err()?.partition()
}

fn written(entry: &Entry) -> Option<&Written> {
    entry.outcome.as_ref()?.as_ref().ok()
}
