//! What brokers know of a producer is lost, may be lost, or changes under it.

use std::time::Duration;

use anyhow::{Result, ensure};
use kuring_testkit::internal::Listener;

use super::links;
use crate::client::Session;
use crate::load::{FIRST_UNCOUNTED, Load, Outcome};
use crate::proxy::{Fault, Trigger};
use crate::run::{Run, each};

/// What the producer's user may do with the topic. DescribeProducers needs Read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Full,
    WriteOnly,
}

/// A broker expires a producer a day after the timestamp of its last record.
fn two_days_old(load: Load) -> Load {
    Load { age: Duration::from_secs(2 * 24 * 60 * 60), ..load }
}

pub(super) fn backfill(run: &mut Run<'_>, access: Access) -> Result<()> {
    create_topic_with_access(run, access)?;
    links::inject_cuts(run);
    run.open(&[])?;
    run.send(&two_days_old(links::lines_to_cut()))
}

/// Another producer writes during each cut, so the end offset does not tell what the broker took.
/// The first cut comes before the broker has heard of the producer.
pub(super) fn backfill_beside_neighbour(run: &mut Run<'_>, access: Access) -> Result<()> {
    const CUTS: [(usize, Fault); 3] =
        [(0, Fault::HoldRequest), (2_000_000, Fault::HoldAnswer), (4_500_000, Fault::HoldRequest)];
    create_topic_with_access(run, access)?;
    let mut neighbour = run.client.open(&[("bootstrap.servers", &run.kafka.bootstrap())])?;
    run.open(&[])?;
    let inject =
        |run: &Run<'_>, (bytes, fault)| run.proxy.inject(Trigger::after_bytes(bytes), fault);
    inject(run, CUTS[0]);
    let sending = run.start(&two_days_old(links::lines_to_cut()))?;
    for next in 1..=CUTS.len() {
        run.proxy.wait_until_holding()?;
        let uncounted = neighbour.start(&run.topic, FIRST_UNCOUNTED, &Load::lines(20_000))?;
        ensure!(
            neighbour.outcomes(uncounted)?.iter().all(Outcome::is_written),
            "the neighbour failed"
        );
        run.proxy.go_down();
        run.proxy.wait_until_drained()?;
        if let Some(&cut) = CUTS.get(next) {
            inject(run, cut);
        }
        run.proxy.come_up();
    }
    run.finish(sending)
}

fn create_topic_with_access(run: &mut Run<'_>, access: Access) -> Result<()> {
    run.create_topic(&[])?;
    if access == Access::WriteOnly {
        run.listener = Listener::Sasl;
        run.kafka.allow_only("User:app", &run.topic)?;
    }
    Ok(())
}

/// The restart makes the broker forget the producer, so it would not recognise a retry.
pub(super) fn restart_under_one_record(runs: &mut [Run<'_>; 2]) -> Result<()> {
    restart_under(runs, Load::lines(1), &[(Trigger::NEXT, Fault::HoldAnswer)])
}

/// Of the requests in flight at the restart, the broker has written the first and not the others.
pub(super) fn restart_under_backfill(runs: &mut [Run<'_>; 2]) -> Result<()> {
    let faults =
        [(Trigger::after_bytes(2_000_000), Fault::HoldAnswer), (Trigger::NEXT, Fault::LoseRequest)];
    restart_under(runs, links::lines_to_cut(), &faults)
}

/// One record goes before `load`, and one after it.
fn restart_under(runs: &mut [Run<'_>; 2], load: Load, faults: &[(Trigger, Fault)]) -> Result<()> {
    let (record, load) = (two_days_old(Load::lines(1)), two_days_old(load));
    each(runs, |run| {
        run.create_topic(&[])?;
        run.open(&[])?;
        run.send_first(&record)
    })?;
    let mut sendings = Vec::new();
    for run in runs.iter_mut() {
        faults.iter().for_each(|&(trigger, fault)| run.proxy.inject(trigger, fault));
        sendings.push(run.start(&load)?);
        run.proxy.wait_until_holding()?;
        run.proxy.go_down();
    }
    runs[0].kafka.shut_down_broker(1)?;
    runs[0].kafka.start_broker(1)?;
    runs.iter().for_each(|run| run.proxy.come_up());
    runs.iter_mut().zip(sendings).try_for_each(|(run, sending)| run.finish(sending))?;
    each(runs, |run| run.send(&record))
}

/// A new cluster counts producer ids from 0 again. So if producers start in the same order as
/// before, each newcomer gets the id of a producer that has outlived the old cluster.
pub(super) fn rebuilt_cluster(runs: &mut [Run<'_>; 2]) -> Result<()> {
    let mut old_ids = Vec::new();
    for run in runs.iter_mut() {
        run.create_topic(&[])?;
        run.open(&[])?;
        run.send_first(&Load::lines(1))?;
        old_ids.push(run.kafka.producer_ids(&run.topic, 0)?);
        // That record goes with the old cluster.
        run.outcomes.clear();
        run.proxy.go_down();
    }
    runs[0].kafka.rebuild()?;

    let mut newcomers = Vec::new();
    for (run, old_ids) in runs.iter_mut().zip(old_ids) {
        run.create_topic(&[])?;
        let mut newcomer = run.client.open(&[("bootstrap.servers", &run.kafka.bootstrap())])?;
        send_one_through(&mut newcomer, run)?;
        let ids = run.kafka.producer_ids(&run.topic, 0)?;
        ensure!(ids == old_ids, "the newcomer has the producer id {ids:?}, and not {old_ids:?}");
        newcomers.push(newcomer);
    }
    for (run, mut newcomer) in runs.iter_mut().zip(newcomers) {
        run.proxy.come_up();
        run.send(&Load::lines(1))?;
        while run.outcomes.len() < 20 {
            send_one_through(&mut newcomer, run)?;
            run.send(&Load::lines(1))?;
        }
    }
    Ok(())
}

fn send_one_through(producer: &mut Session, run: &mut Run<'_>) -> Result<()> {
    let sending = producer.start(&run.topic, run.outcomes.len(), &Load::lines(1))?;
    run.outcomes.extend(producer.outcomes(sending)?);
    Ok(())
}

/// A client hears of the upgrade in ApiVersions, so the connections are cut after it.
pub(super) fn upgrade_to_transactions_v2(runs: &mut [Run<'_>; 2]) -> Result<()> {
    each(runs, |run| {
        run.create_topic(&[])?;
        let id = run.topic.clone();
        run.open(&[("transactional.id", &id)])?;
        ensure!(!commit_under_v2(run)?, "it used transactions V2 before the upgrade");
        Ok(())
    })?;
    runs[0].kafka.upgrade_feature("transaction.version", 2)?;
    each(runs, |run| {
        run.proxy.cut();
        let mut under_v1 = 0;
        for _ in 0..4 {
            under_v1 += usize::from(!commit_under_v2(run)?);
        }
        run.notes.cost = Some((under_v1, "of the next 4 transactions under V1"));
        Ok(())
    })
}

/// Commits a transaction. Under V2 it needs no AddPartitionsToTxn, and its commit raises the epoch.
fn commit_under_v2(run: &mut Run<'_>) -> Result<bool> {
    const ADD_PARTITIONS_TO_TXN: i16 = 24;
    let observe = |run: &Run<'_>| -> Result<_> {
        Ok((run.proxy.requests(ADD_PARTITIONS_TO_TXN), run.kafka.producer_epoch(&run.topic)?))
    };
    let (requests_before, epoch_before) = observe(run)?;
    run.send(&Load::lines(100))?;
    let (requests, epoch) = observe(run)?;
    Ok(requests == requests_before && epoch > epoch_before)
}
