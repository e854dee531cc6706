//! Links that are slow, narrow, stalled or cut, and a producer that is itself stopped.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::client::Client;
use crate::load::Load;
use crate::proxy::{Fault, Trigger};
use crate::run::Run;

pub(super) fn slow(run: &mut Run<'_>) -> Result<()> {
    run.create_topic(&[])?;
    run.proxy.set_round_trip(Duration::from_millis(300));
    run.open(&[])?;
    run.send(&Load::lines(50_000))
}

/// `earlier` records go before the link narrows, so that a producer has got used to a fast one.
pub(super) fn narrow(run: &mut Run<'_>, acks: &str, earlier: usize) -> Result<()> {
    run.proxy.set_receive_buffer(64 << 10);
    narrow_behind_deep_buffer(run, acks, earlier)
}

/// As behind a sidecar or a tunnel, which takes bytes long before the link has carried them.
pub(super) fn narrow_behind_deep_buffer(
    run: &mut Run<'_>,
    acks: &str,
    earlier: usize,
) -> Result<()> {
    run.create_topic(&[])?;
    run.open(&[("acks", acks)])?;
    run.send_first(&Load::lines(earlier))?;
    run.proxy.set_bandwidth(28_000);
    run.send(&Load::lines(20_000))
}

/// 5 MB of records, for [`inject_cuts`].
pub(super) fn lines_to_cut() -> Load {
    Load::lines(50_000)
}

/// The cuts are further apart than `max.request.size`, so each meets a request of its own.
pub(super) fn inject_cuts(run: &Run<'_>) {
    run.proxy.inject(Trigger::after_bytes(500_000), Fault::LoseAnswer);
    run.proxy.inject(Trigger::after_bytes(2_000_000), Fault::LoseRequest);
    run.proxy.inject(Trigger::after_bytes(3_500_000), Fault::LoseAnswer);
}

pub(super) fn cut(run: &mut Run<'_>, settings: &[(&str, &str)]) -> Result<()> {
    run.create_topic(&[])?;
    inject_cuts(run);
    run.open(settings)?;
    run.send(&lines_to_cut())
}

/// The sends wait for metadata first, and then for room, since 40 MB is more than `buffer.memory`.
pub(super) fn stall_under_waiting_sends(run: &mut Run<'_>) -> Result<()> {
    run.create_topic(&[])?;
    run.proxy.inject(Trigger::NEXT, Fault::HoldRequest);
    run.open(&[])?;
    let load = Load { is_async: true, ..Load::default() }.then(40_000, 1000, Some("row"));
    let sending = run.start(&load)?;
    run.proxy.wait_until_holding()?;
    run.wait_until_full()?;
    run.proxy.release();
    run.finish(sending)
}

pub(super) fn stopped_process(run: &mut Run<'_>) -> Result<()> {
    const DELIVERY_TIMEOUT: Duration = Duration::from_secs(40);
    run.create_topic(&[])?;
    // Stopping the shared process would stop the other scenarios too.
    let process = Client::start(run.client.kind)?;
    let timeout = DELIVERY_TIMEOUT.as_millis().to_string();
    run.producer = Some(run.open_in(&process, &[("delivery.timeout.ms", &timeout)])?);
    run.send_first(&Load::lines(1))?;

    run.proxy.inject(Trigger::NEXT, Fault::HoldAnswer);
    let sending = run.start(&Load::lines(1))?;
    run.proxy.wait_until_holding()?;
    process.stop()?;
    run.proxy.release();
    thread::sleep(DELIVERY_TIMEOUT + Duration::from_secs(1));
    process.resume()?;
    run.finish(sending)?;
    run.send(&Load::lines(1))
}
