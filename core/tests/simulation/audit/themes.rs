//! What only a run with a certain [`Theme`] is held to, or shows.

use kuring_core::base::time::Time;
use kuring_core::types::error::Fate;

use super::Found;
use crate::simulation::draft::OVERHEAD_MAX;
use crate::simulation::ledger::Entry;
use crate::simulation::scenario::{Scenario, Weather};
use crate::simulation::theme::{JAVA_BATCH_LEN, Sickness, Theme};
use crate::simulation::world::World;

pub(super) fn audit(world: &mut World<'_>, found: &[Found]) {
    let World { scenario, app, network, chaos, cx, .. } = world;
    let (model, entries) = (&network.model, &app.ledger.entries);
    let (config, has_duplicates) = (&scenario.config, model.stats().duplicates() > 0);
    match scenario.theme {
        Theme::Mixed => {
            let is_mild = scenario.weather == Weather::Mild && config.idempotent;
            cx.cover_if(
                is_mild && network.refused_size && has_duplicates,
                "size limit beside lost answers",
            );
        }
        Theme::SizeLimit => {
            cx.cover_if(config.acks == 0, "size limit with acks=0");
            cx.cover_if(config.acks == 1, "size limit with acks=1");
            cx.cover_if(network.refused_size, "grown batch refused");
        }
        Theme::Sick(Sickness::Keyless { .. }) => {
            check_keyless_share(entries, found, scenario);
            cx.cover("keyless records beside a sick partition");
        }
        Theme::Pause => check_pause(entries, chaos.stalled_until),
        Theme::Backfill { forgets: false, .. } => {
            cx.cover_if(has_duplicates, "backfill rode out a lost answer");
        }
        _ => {}
    }
}

/// Java gives a partition one batch at a time, and a sick one no more than its even share.
fn check_keyless_share(entries: &[Entry], found: &[Found], scenario: &Scenario) {
    let recovered = Time::ZERO + scenario.storm + scenario.config.delivery_timeout;
    let (mut all, mut sick) = (0, 0);
    for (entry, found) in entries.iter().zip(found).filter(|(e, _)| e.deadline < recovered) {
        let len = entry.draft.batch_len_bound() - OVERHEAD_MAX;
        all += len;
        sick += if found.partition == Some(0) { len } else { 0 };
    }
    let share = all / scenario.topics[0].partitions as usize + JAVA_BATCH_LEN;
    assert!(sick <= share, "the sick partition got {sick} of {all} keyless bytes");
}

/// Whatever was sent before the pause was answered during it, so no record is in doubt after it.
fn check_pause(entries: &[Entry], resumed_at: Time) {
    for (id, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.deadline < resumed_at) {
        let is_unknown = entry.fate() == Some(Fate::Unknown);
        assert!(!is_unknown, "record {id} is unknown, though its answer was waiting");
    }
}
