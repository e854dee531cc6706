//! `kuring mock`: the embedded cluster, for other programs' tests.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use kuring_testkit::{Cluster, Stats};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::console;

const WATCH_INTERVAL: Duration = Duration::from_millis(50);

const AFTER_HELP: &str = "\
It serves producers only, transactions included, over plain TCP on 127.0.0.1. It serves no
consumers, admin requests, TLS or SASL, and keeps nothing once it stops.

The first line of standard output is the bootstrap address. After Ctrl-C or SIGTERM, the second
has the counts.

Examples:
  kuring mock --port 9092
  kuring mock --brokers 3 --topic orders:12 --topic audit --no-auto-create
  kuring mock --port 9092 --count-only";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Flags {
    /// The port of broker 1, which the other brokers' ports follow; 0 gives each a free one
    #[arg(long, default_value_t = 0)]
    port: u16,

    /// How many brokers to run
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    #[arg(value_parser = value_parser!(i32).range(1..=100))]
    brokers: i32,

    /// A topic to create at the start; may be repeated
    #[arg(long = "topic", value_name = "NAME[:PARTITIONS]", value_parser = name_and_partitions)]
    topics: Vec<(String, Option<i32>)>,

    /// The partitions of a topic that is given no number, or is created on first use
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = partition_count)]
    partitions: i32,

    /// Do not create a topic on its first use
    #[arg(long)]
    no_auto_create: bool,

    /// Check batches' checksums and sequences, but neither read nor keep their records, so that
    /// memory stays level
    #[arg(long)]
    count_only: bool,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    // Before the address is printed, since whoever reads it may stop us at once.
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_stopped.clone()).context("cannot handle signals")?;
    }
    let cluster = start(flags)?;
    console::print(cluster.bootstrap());
    console::note("serving producers only, with no TLS or SASL, until Ctrl-C or SIGTERM");

    let mut told = None;
    loop {
        let (is_last, stats) = (is_stopped.load(Relaxed), cluster.stats());
        if let Some(refusal) = stats.last_refusal().filter(|new| told.as_deref() != Some(*new)) {
            console::note(format_args!("refused: {refusal}"));
            told = Some(refusal.to_owned());
        }
        if is_last {
            console::print(counts(&stats));
            return Ok(ExitCode::SUCCESS);
        }
        thread::sleep(WATCH_INTERVAL);
    }
}

fn start(flags: &Flags) -> Result<Cluster> {
    let cluster = Cluster::builder()
        .port(flags.port)
        .brokers(flags.brokers)
        .default_partitions(flags.partitions)
        .auto_create(!flags.no_auto_create)
        .count_only(flags.count_only)
        .start()?;
    for (name, partitions) in &flags.topics {
        cluster.create_topic(name, partitions.unwrap_or(flags.partitions))?;
    }
    Ok(cluster)
}

fn counts(stats: &Stats) -> String {
    let counts = [
        ("records", stats.records()),
        ("batches", stats.batches()),
        ("bytes", stats.batch_bytes()),
        ("duplicates", stats.duplicates()),
        ("commits", stats.commits()),
        ("aborts", stats.aborts()),
        ("refused_batches", stats.refused_batches()),
        ("refused_requests", stats.bad_requests()),
    ];
    counts.map(|(name, count)| format!("{name}={count}")).join(" ")
}

fn name_and_partitions(argument: &str) -> Result<(String, Option<i32>)> {
    Ok(match argument.split_once(':') {
        Some((name, partitions)) => (name.to_owned(), Some(partition_count(partitions)?)),
        None => (argument.to_owned(), None),
    })
}

/// The limit is the most that the producer reads of one topic.
fn partition_count(argument: &str) -> Result<i32> {
    let count = argument.parse().ok().filter(|count| (1..=100_000).contains(count));
    count.context("expected 1 to 100000 partitions")
}
