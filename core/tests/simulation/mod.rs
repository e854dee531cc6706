//! A seeded simulation of the whole producer core against a model cluster.
//!
//! The real sender, slab and rings run on one thread, with a fake clock and a simulated network.
//! Everything follows from one seed. A run goes through a storm of faults, and then either closes
//! in the middle of it or heals the cluster and demands progress. At the end the outcomes are held
//! against the cluster's logs. A quarter of the runs have a [theme](theme::Theme): one ordinary
//! condition, such as a narrow link, in place of the mix of faults. Other kinds of run have
//! [transactions], or a buffer file and [crashes].
//!
//! | Variable | Meaning |
//! |---|---|
//! | `KURING_SIM_SEED` | The first seed. Given alone, it replays that seed and prints its trace. |
//! | `KURING_SIM_SEEDS` | How many seeds to run. |
//! | `KURING_SIM_FAILURES` | How many seeds may fail before the run stops. |

mod app;
mod audit;
mod chaos;
mod context;
mod crashes;
mod draft;
mod ledger;
mod login;
mod network;
mod recovery;
mod routes;
mod scenario;
mod theme;
mod transactions;
mod world;
mod writer;

use std::panic::catch_unwind;

use context::{Coverage, Report, SHORTFALL, Tracing};

/// A few failures show better than one whether they share a cause.
const FAILURES: u64 = 8;

/// Runs a seed.
type World = fn(u64, Tracing) -> Report;

/// What a test demands of its seeds together.
struct Demands {
    /// Enough to reach every goal many times over.
    seeds: u64,
    goals: &'static [&'static str],
    /// At most one seed in so many may have the [`SHORTFALL`].
    seeds_per_shortfall: u64,
}

/// About one seed in a thousand has the shortfall.
const PLAIN: Demands = Demands { seeds: 5000, goals: context::GOALS, seeds_per_shortfall: 300 };

#[test]
fn the_promises_hold_under_faults() {
    run_seeds(world::run, PLAIN);
}

#[test]
fn rare_seeds_keep_the_promises_too() {
    // A topic's id changes and changes back while a batch is in flight.
    let returning_id = [26_705];
    // A part of a batch, without idempotence, is longer once it is packed.
    let longer_parts = [64_922, 78_117, 128_164];
    // A batch with an old timestamp is acknowledged behind one in doubt, and the broker then restarts.
    let forgotten_behind = [142_117];
    // A spinning sender is stopped while a kept standby fills and other batches follow it.
    let dated_late = [273_996];
    for seed in [&returning_id[..], &longer_parts, &forgotten_behind, &dated_late].concat() {
        run(world::run, seed, Tracing::Off).unwrap();
    }
}

#[test]
fn the_promises_of_transactions_hold_under_faults() {
    run_seeds(transactions::run, Demands { goals: transactions::GOALS, ..PLAIN });
}

/// The shortfall is commoner here, because each crash leaves all that is in flight in doubt.
#[test]
fn the_promises_of_a_buffer_file_hold_through_crashes() {
    run_seeds(
        crashes::run,
        Demands { seeds: 2000, goals: crashes::GOALS, seeds_per_shortfall: 50 },
    );
}

/// Each seed is run once for each of its several hundred steps.
#[test]
fn a_buffer_file_survives_a_crash_at_each_step() {
    let demands = Demands { seeds: 3, goals: &[], seeds_per_shortfall: 1 };
    run_seeds(crashes::run_with_a_crash_at_each_step, demands);
}

fn run_seeds(world: World, Demands { seeds, goals, seeds_per_shortfall }: Demands) {
    let (first, count) = (variable("KURING_SIM_SEED"), variable("KURING_SIM_SEEDS"));
    let is_replay = first.is_some() && count.is_none();
    let (first, count) = (first.unwrap_or(0), count.unwrap_or(if is_replay { 1 } else { seeds }));
    let failures_max = variable("KURING_SIM_FAILURES").unwrap_or(FAILURES).max(1);
    let (mut coverage, mut failures) = (Coverage::default(), Vec::new());
    for seed in (0..count).map(|index| first.wrapping_add(index)) {
        match run(world, seed, if is_replay { Tracing::Printed } else { Tracing::Off }) {
            Ok(report) => coverage.add(&report.coverage),
            Err(failure) => failures.push(failure),
        }
        if failures.len() as u64 >= failures_max {
            break;
        }
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    println!("{count} seeds from {first}:\n{coverage}");
    if count >= seeds {
        assert_eq!(coverage.missed(goals), [""; 0], "the seeds no longer reach these");
        let short = coverage.seeds_with(SHORTFALL);
        assert!(short <= count / seeds_per_shortfall, "in {short} seeds a {SHORTFALL}");
    }
}

#[test]
fn a_seed_gives_the_same_trace_twice() {
    for world in [world::run, transactions::run, crashes::run] {
        let traces = || {
            (0..40).map(|seed| run(world, seed, Tracing::Hashed).unwrap().trace).collect::<Vec<_>>()
        };
        let first = traces();
        assert_eq!(first, traces());
        assert!(first.windows(2).all(|pair| pair[0] != pair[1]), "the trace ignores the seed");
    }
}

/// An error says what went wrong and how to see it again.
fn run(world: World, seed: u64, tracing: Tracing) -> Result<Report, String> {
    catch_unwind(|| world(seed, tracing)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let what = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked");
        format!(
            "seed {seed}: {what}\n    replay: KURING_SIM_SEED={seed} \
             cargo test -p kuring-core --test core_suite {}",
            std::thread::current().name().unwrap_or("simulation::the_promises")
        )
    })
}

fn variable(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}
