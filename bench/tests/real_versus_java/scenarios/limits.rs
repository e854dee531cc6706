//! Topics and quotas that refuse some of what a producer would like to send.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::load::Load;
use crate::proxy::{Fault, Trigger};
use crate::run::Run;

/// A `max.message.bytes` above the default `batch.size`, and below `max.request.size`.
pub(super) const SMALL_LIMIT: usize = 100_000;
/// A `max.message.bytes` below the default `batch.size`.
pub(super) const TINY_LIMIT: usize = 10_000;

pub(super) fn size_limit(run: &mut Run<'_>, limit: usize, acks: &str, count: usize) -> Result<()> {
    run.create_topic(&[("max.message.bytes", &limit.to_string())])?;
    run.open(&[("acks", acks)])?;
    run.send(&Load::lines(count))
}

/// The whole burst is in flight before any answer. If its batches double from 16 KiB, the fourth is
/// over the limit, and the fifth is a small one that could pass it.
pub(super) fn size_limit_far_away(run: &mut Run<'_>) -> Result<()> {
    run.create_topic(&[("max.message.bytes", &SMALL_LIMIT.to_string())])?;
    run.proxy.set_round_trip(Duration::from_millis(300));
    run.open(&[("acks", "1")])?;
    run.send_first(&Load::lines(1))?;
    run.send(&Load::lines(2499))
}

/// The first request that is over the limit. A producer that sends none meets the fault later.
fn oversized(limit: usize) -> Trigger {
    /// More than a request adds to the size of its one batch.
    const REQUEST_HEADERS: usize = 200;
    Trigger::after_bytes(1_500_000).or_request_of(limit + REQUEST_HEADERS)
}

pub(super) fn cut_under_oversized_batch(run: &mut Run<'_>, limit: usize) -> Result<()> {
    run.create_topic(&[("max.message.bytes", &limit.to_string())])?;
    run.proxy.inject(oversized(limit), Fault::LoseAnswer);
    run.open(&[])?;
    run.send(&Load::lines(20_000))
}

pub(super) fn leader_move_under_oversized_batch(run: &mut Run<'_>, limit: usize) -> Result<()> {
    run.create_topic_on(&[&[1, 2]], &[("max.message.bytes", &limit.to_string())])?;
    run.proxy.inject(oversized(limit), Fault::HoldRequest);
    run.open(&[])?;
    let sending = run.start(&Load::lines(20_000))?;
    run.proxy.wait_until_holding()?;
    run.kafka.move_leader(&run.topic, 0, 2)?;
    run.proxy.release();
    run.finish(sending)
}

pub(super) fn keyless_record_in_compacted_topic(run: &mut Run<'_>) -> Result<()> {
    // No segment fills in the test, so the cleaner removes nothing.
    run.create_topic(&[("cleanup.policy", "compact")])?;
    run.open(&[])?;
    let key = Some("key");
    run.send(&Load::default().then(1000, 100, key).then(1, 100, None).then(999, 100, key))
}

/// The broker's refusal does not name the record.
pub(super) fn record_over_the_limit(run: &mut Run<'_>) -> Result<()> {
    run.create_topic(&[("max.message.bytes", &SMALL_LIMIT.to_string())])?;
    run.open(&[])?;
    run.send(&Load::lines(1000).then(1, 2 * SMALL_LIMIT, None).then(999, 100, None))
}

/// `earlier` records go before the quota is set, so that a producer has got used to a fast broker.
pub(super) fn quota(run: &mut Run<'_>, acks: &str, earlier: usize) -> Result<()> {
    run.create_topic(&[])?;
    run.open(&[("acks", acks)])?;
    run.send_first(&Load::lines(earlier))?;
    if earlier > 0 {
        // A broker counts the last 11 s against a quota, even if they came before it.
        thread::sleep(Duration::from_secs(12));
    }
    run.kafka.set_producer_quota(&run.topic, Some(30_000))?;
    run.send(&Load::lines(20_000))
}
