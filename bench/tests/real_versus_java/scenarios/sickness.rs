//! One partition or topic takes no records, while its neighbours are healthy.
//!
//! Broker 3 is down. With `min.insync.replicas=2`, a partition that is on it and on one other
//! broker answers NOT_ENOUGH_REPLICAS.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use kuring_testkit::TopicConfig;

use crate::load::{Load, Outcome};
use crate::run::Run;

const MIN_IN_SYNC: &str = "min.insync.replicas";

pub(super) fn refusing_partition(run: &mut Run<'_>) -> Result<()> {
    run.create_topic_on(&[&[1, 3], &[1, 2], &[2, 1]], &[(MIN_IN_SYNC, "2")])?;
    run.open(&[])?;
    stream_until_healed(run, |run| Ok(run.kafka.set_topic_setting(&run.topic, MIN_IN_SYNC, "1")?))
}

pub(super) fn silent_partition(run: &mut Run<'_>) -> Result<()> {
    run.create_topic_on(&[&[2], &[1], &[1]], &[])?;
    run.open(&[])?;
    // These keys reach every partition, so that both clients are connected to both brokers.
    let keyed =
        (0..20).fold(Load::default(), |load, key| load.then(1, 100, Some(&key.to_string())));
    run.send_first(&keyed)?;
    run.proxy.silence(run.address(run.kafka, 2));
    stream_until_healed(run, |run| {
        run.proxy.release();
        Ok(())
    })
}

/// Sends 1,000 keyless records a second, then heals partition 0 and counts those that went to it.
fn stream_until_healed(run: &mut Run<'_>, heal: impl Fn(&Run<'_>) -> Result<()>) -> Result<()> {
    const SECONDS: usize = 20;
    let earlier = run.outcomes.len();
    let sending = run.start(&Load { per_second: 1000, ..Load::lines(1000 * SECONDS) })?;
    thread::sleep(Duration::from_secs(SECONDS as u64));
    heal(run)?;
    run.finish(sending)?;
    let is_in_sick = |outcome: &&Outcome| matches!(outcome, Outcome::Written { partition: 0, .. });
    let count = run.outcomes[earlier..].iter().filter(is_in_sick).count();
    run.notes.cost = Some((count, "sent to that partition"));
    Ok(())
}

/// Only the healthy topic's records are counted.
pub(super) fn refusing_topic(run: &mut Run<'_>) -> Result<()> {
    let sick = format!("{}-sick", run.topic);
    let config = TopicConfig::new(3).set(MIN_IN_SYNC, 2);
    run.kafka.create_topic_on(&sick, &[&[1, 3], &[1, 3], &[1, 3]], &config)?;
    run.create_topic(&[])?;
    run.open(&[])?;
    let _abandoned = run.producer().start(&sick, 0, &Load::default().then(40_000, 1000, None))?;
    run.wait_until_full()?;
    run.send(&Load::lines(20_000))
}
