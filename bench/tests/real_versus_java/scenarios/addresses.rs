//! An address that a broker advertised leads somewhere else.

use anyhow::Result;
use kuring_testkit::internal::Listener;

use crate::load::Load;
use crate::run::Run;

/// The broker's address passes to another cluster, while the bootstrap address still leads home.
/// The broker advertises the lost address until the producer has tried it, and then a new one.
pub(super) fn other_cluster(run: &mut Run<'_>, listener: Listener) -> Result<()> {
    run.listener = listener;
    let (home, other) = (run.address(run.kafka, 1), run.address(run.clusters.other()?, 1));
    run.create_topic(&[])?;
    run.open(&[])?;
    run.send_first(&Load::lines(1000))?;

    let lost_port = run.proxy.advertised_port(home);
    run.proxy.go_down();
    run.proxy.wait_until_drained()?;
    run.proxy.redirect(lost_port, other);
    run.proxy.advertise(other, lost_port);
    run.proxy.come_up();
    let sending = run.start(&Load::lines(1000))?;
    run.proxy.wait_for_route(lost_port, |to| to.connections >= 3 || to.produce_requests > 0)?;
    run.proxy.advertise(home, run.proxy.listen(home)?);
    run.finish(sending)
}

/// The leader's address leads to another broker of the same cluster for one connection. Metadata
/// never changes, so only giving up that connection helps.
pub(super) fn other_node(run: &mut Run<'_>, settings: &[(&str, &str)]) -> Result<()> {
    let (leader, neighbour) = (run.address(run.kafka, 1), run.address(run.kafka, 2));
    run.create_topic(&[])?;
    run.open(settings)?;
    run.send_first(&Load::lines(1000))?;

    let port = run.proxy.advertised_port(leader);
    run.proxy.redirect(port, neighbour);
    run.proxy.cut();
    let sending = run.start(&Load::lines(1000))?;
    run.proxy.wait_for_route(port, |to| to.connections > 0)?;
    run.proxy.redirect(port, leader);
    run.finish(sending)
}
