//! After the storm: heal the cluster, and demand that the producer is as good as new.

use std::collections::BTreeMap;
use std::time::Duration;

use kuring_core::metrics::{Metrics, State};

use crate::simulation::context::ms;
use crate::simulation::draft::{Draft, OVERHEAD_MAX};
use crate::simulation::theme::Theme;
use crate::simulation::world::World;

/// Longer than any backoff and any time limit on a connect.
const CONVALESCENCE: Duration = ms(2100);
/// The producer may need a failure to learn that a leader has moved, and four to give up a connection to
/// the wrong broker. It may have no retries.
const TRIES_MAX: usize = 6;
/// Ample time for a healed cluster to take all that is queued, after every backoff and timeout.
const CATCHING_UP: Duration = ms(20_000);
const PAGE_LEN: usize = 2048;

pub(crate) fn demand_progress(world: &mut World<'_>) {
    world.chaos.heal(&mut world.network, &mut world.cx);
    world.cx.trace(format_args!("the cluster is healed"));
    let healed_at =
        world.cx.clock.now.max(world.chaos.stalled_until).max(world.network.unreachable_until);
    let partitions = world.chaos.partitions(&world.network.model);
    world.app.ledger.healthy = Some((healed_at + CATCHING_UP, partitions));
    settle(world);
    world.run_for(healed_at.since(world.cx.clock.now));
    if !world.app.abandoned.is_empty() {
        // From then on they must hold up nobody.
        world.run_for(world.scenario.config.block_max);
    }
    world.network.reset_hung(&world.cx);
    let accumulator = world.app.handles.accumulator;
    let Metrics { topics, traffic, .. } = accumulator.metrics(world.cx.clock.now);
    let remembered: u64 = topics.iter().map(|topic| topic.traffic.records_written).sum();
    world.cx.cover_if(remembered < traffic.records_written, "topic forgotten");
    let outcomes = traffic.records_written + traffic.records_not_written + traffic.records_unknown;
    assert_eq!(outcomes, world.app.ledger.entries.len() as u64, "the metrics miscount");

    world.app.handles.hold_all();

    let mut led_by = BTreeMap::new();
    for (topic, partition) in world.chaos.partitions(&world.network.model) {
        let name = &world.scenario.topics[topic].name;
        let gets_through = (0..TRIES_MAX).any(|_| try_to_write(topic, partition, world));
        if accumulator.status(world.cx.clock.now).state() == State::Fatal {
            return assert!(world.scenario.config.gapless, "only a gapless producer halts");
        }
        assert!(gets_through, "{name}-{partition} takes no records after the cluster has healed");
        led_by.insert(world.network.model.leader(name, partition).unwrap(), (topic, partition));
    }
    // Only a record as large as the slab can show that all of it is free. Its failure would halt a
    // gapless partition, and a link that keeps being cut would never carry it. With `acks=0`, its
    // refusal would take the records behind it along.
    let is_refused_unheard =
        world.scenario.theme == Theme::SizeLimit && world.scenario.config.acks == 0;
    let is_cut = world.scenario.theme.link().is_some_and(|link| link.is_cut);
    let config = &world.scenario.config;
    if config.request_size_max >= config.buffer_memory
        && !config.gapless
        && !is_cut
        && !is_refused_unheard
    {
        led_by.into_values().for_each(|(topic, partition)| check_slab(topic, partition, world));
        world.cx.cover("slab whole again");
    }
}

/// Runs until every record has its outcome, and nothing holds a page.
fn settle(world: &mut World<'_>) {
    world.run_until(|world| world.app.is_done());
    // The timeout of a record in a kept standby begins only when a stalled sender has seen it.
    let flushes = if world.scenario.config.sender_spins { 2 } else { 1 };
    (0..flushes).any(|_| {
        world.app.flush(world.scenario.config.delivery_timeout, &mut world.cx);
        world.run_until(|world| world.app.is_done() && world.network.is_at_rest());
        world.app.is_settled()
    });
    assert!(world.app.is_settled(), "a flush as long as delivery.timeout.ms timed out");
}

fn try_to_write(topic: usize, partition: i32, world: &mut World<'_>) -> bool {
    let (id, logged) = (world.app.ledger.entries.len(), world.network.model.stats().records());
    world.app.send(Draft::plain(topic, partition, 10), &mut world.cx);
    settle(world);
    let outcome = world.app.ledger.entries.get(id).and_then(|entry| entry.outcome.as_ref());
    // With `acks=0` the outcome proves nothing.
    let is_written =
        outcome.is_some_and(Result::is_ok) && world.network.model.stats().records() > logged;
    if !is_written {
        world.run_for(CONVALESCENCE);
    }
    is_written
}

fn check_slab(topic: usize, partition: i32, world: &mut World<'_>) {
    let pages = world.scenario.config.buffer_memory / PAGE_LEN;
    let accepts = |pages: usize, world: &mut World<'_>| {
        let mut draft = Draft::plain(topic, partition, pages * PAGE_LEN - OVERHEAD_MAX);
        let World { app, cx, .. } = world;
        app.handles.append(&mut draft, (0, None), &mut app.ledger, cx).is_ok()
    };
    // A spinning sender gives up its standbys once a send has been refused.
    let accepts_on_retry = |world: &mut World<'_>| {
        world.run_for(ms(30));
        accepts(pages, world)
    };
    let spins = world.scenario.config.sender_spins;
    assert!(accepts(pages, world) || (spins && accepts_on_retry(world)), "pages have leaked");
    settle(world);
    // A broker that holds just its share, seven eighths of what is outside the lane, may still
    // open a batch. It cannot if its account is charged for anything else.
    let share = (pages - pages / 4) * 7 / 8;
    assert!(accepts(share, world) && accepts(1, world), "a broker's budget has leaked");
    settle(world);
}
