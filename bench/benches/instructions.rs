//! Counts the instructions of the hot paths with valgrind, and fails if one is over its budget.
//!
//! Unlike a time, a count is the same on a loaded machine. The budgets are for x86-64, and leave
//! about a tenth for other compilers. When a count falls, lower its budget.

mod turns;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use kuring::{Producer, Record, Topic, ValueWriter};
use kuring_bench::Pool;
use kuring_core::accumulator::Sink;
use kuring_core::buffer_file::{BootId, MemoryFile, OpenFile, Opening};
use kuring_fuzz::one_broker::{OneBroker, UNIX_MILLIS};
use kuring_testkit::Cluster;
use kuring_testkit::internal::ModelConfig;

/// They fit in the slab, so no send waits.
const RECORDS: u64 = 20_000;
const BURST_LEN: u64 = 250;
const VALUE_LEN: usize = 100;
const PARTITIONS: i32 = 16;
const PATIENCE: Duration = Duration::from_secs(60);
const LARGE_BATCHES: &str = "1048576";
const BATCHES_OF_16: &str = "1850";

/// valgrind counts while a thread is in a function that matches.
const SENDS: &[&str] = &["instructions::counted", "instructions::counted_*"];
const SENDER: &[&str] = &["*::handle_turn", "*::handle_received"];

struct Case {
    name: &'static str,
    within: &'static [&'static str],
    /// For each record, or each turn.
    budget: u64,
    run: fn(&Pool) -> Result<()>,
}

const CASES: &[Case] = &[
    Case {
        name: "send",
        within: SENDS,
        budget: 455,
        run: |pool| send(LARGE_BATCHES, |n| Record::new(pool.value(n))),
    },
    Case {
        name: "send with a key",
        within: SENDS,
        budget: 540,
        run: |pool| send(LARGE_BATCHES, |n| Record::new(pool.value(n)).key(pool.key(n))),
    },
    Case {
        name: "send with a token",
        within: SENDS,
        budget: 530,
        run: |pool| send(LARGE_BATCHES, |n| Record::new(pool.value(n)).token(n)),
    },
    Case {
        name: "send with a header",
        within: SENDS,
        budget: 670,
        run: |pool| send(LARGE_BATCHES, |n| Record::new(pool.value(n)).header("id", pool.key(n))),
    },
    Case {
        name: "send, in batches of 16",
        within: SENDS,
        budget: 600,
        run: |pool| send(BATCHES_OF_16, |n| Record::new(pool.value(n))),
    },
    Case {
        name: "send_all",
        within: SENDS,
        budget: 350,
        run: |pool| send_in_bursts(|n| Record::new(pool.value(n))),
    },
    Case {
        name: "send_all with keys",
        within: SENDS,
        budget: 550,
        run: |pool| send_in_bursts(|n| Record::new(pool.value(n)).key(pool.key(n))),
    },
    Case {
        name: "send in place",
        within: SENDS,
        budget: 330,
        run: |pool| {
            send(LARGE_BATCHES, |n| {
                Record::in_place(VALUE_LEN, move |out| {
                    out.copy_from_slice(pool.value(n));
                    true
                })
            })
        },
    },
    Case {
        name: "send in place, of any length",
        within: SENDS,
        budget: 390,
        run: |pool| {
            send(LARGE_BATCHES, |n| {
                let value = pool.value(n);
                Record::in_place(value.len(), move |out| {
                    out.copy_from_slice(value);
                    true
                })
            })
        },
    },
    Case {
        name: "claim, and commit less",
        within: SENDS,
        budget: 660,
        run: |pool| with_topic(LARGE_BATCHES, Path::new(""), |topic| counted_claims(topic, pool)),
    },
    Case {
        name: "send to a file",
        within: SENDS,
        budget: 575,
        run: |pool| send_to_file(LARGE_BATCHES, |n| Record::new(pool.value(n))),
    },
    Case {
        name: "send to a file, with a token",
        within: SENDS,
        budget: 640,
        run: |pool| send_to_file(LARGE_BATCHES, |n| Record::new(pool.value(n)).token(n)),
    },
    Case {
        name: "send to a file, in batches of 16",
        within: SENDS,
        budget: 750,
        run: |pool| send_to_file(BATCHES_OF_16, |n| Record::new(pool.value(n))),
    },
    Case {
        name: "the sender, in batches of 16",
        within: SENDER,
        budget: 425,
        run: |pool| ship(BATCHES_OF_16, |n| Record::new(pool.value(n))),
    },
    Case {
        name: "the sender, with a token",
        within: SENDER,
        budget: 105,
        run: |pool| ship(LARGE_BATCHES, |n| Record::new(pool.value(n)).token(n)),
    },
    Case {
        name: "the sender with a file, in batches of 16",
        within: SENDER,
        budget: 720,
        run: |pool| ship_from_file(BATCHES_OF_16, |n| Record::new(pool.value(n))),
    },
    Case {
        name: "the sender with a file, with a token",
        within: SENDER,
        budget: 160,
        run: |pool| ship_from_file(LARGE_BATCHES, |n| Record::new(pool.value(n)).token(n)),
    },
];

fn main() -> Result<ExitCode> {
    let lone = turns::CASES.iter().map(|case| (case, turns::REPEATS));
    let cases = CASES.iter().map(|case| (case, RECORDS)).chain(lone);
    if let Some((case, _)) =
        cases.clone().find(|(case, _)| env::args().nth(1).as_deref() == Some(case.name))
    {
        return (case.run)(&Pool::new(VALUE_LEN)).map(|()| ExitCode::SUCCESS);
    }
    let mut status = ExitCode::SUCCESS;
    for (case, repeats) in cases {
        let count = count(case)? / repeats;
        println!("{}: {count} instructions, of a budget of {}", case.name, case.budget);
        // A count far below means that valgrind no longer finds the functions.
        if !(case.budget / 2..=case.budget).contains(&count) {
            println!("    This is not between half of the budget and all of it.");
            status = ExitCode::FAILURE;
        }
    }
    Ok(status)
}

fn count(case: &Case) -> Result<u64> {
    let profile = concat!(env!("CARGO_TARGET_TMPDIR"), "/callgrind.out");
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind", &format!("--callgrind-out-file={profile}")])
        .args(case.within.iter().map(|function| format!("--toggle-collect={function}")))
        .arg(env::current_exe()?)
        .arg(case.name)
        .status()
        .context("cannot run valgrind; install it")?;
    ensure!(status.success(), "{} failed: {status}", case.name);
    let profile = fs::read_to_string(profile)?;
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: "));
    Ok(total.context("the profile has no total")?.parse()?)
}

fn send<'a, W: ValueWriter>(batch_size: &str, record: impl Fn(u64) -> Record<'a, W>) -> Result<()> {
    with_topic(batch_size, Path::new(""), |topic| counted(topic, record))
}

fn send_in_bursts<'a>(record: impl Fn(u64) -> Record<'a>) -> Result<()> {
    with_topic(LARGE_BATCHES, Path::new(""), |topic| counted_bursts(topic, record))
}

fn send_to_file<'a>(batch_size: &str, record: impl Fn(u64) -> Record<'a>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    with_topic(batch_size, &folder.path().join("buffer"), |topic| counted(topic, record))
}

fn with_topic(batch_size: &str, file: &Path, send: impl FnOnce(&Topic)) -> Result<()> {
    let cluster = Cluster::builder().count_only(true).start()?;
    cluster.create_topic("counted", PARTITIONS)?;
    let producer = Producer::builder(cluster.bootstrap())
        // valgrind does not understand io_uring.
        .set("io.backend", "poll")
        .set("batch.size", batch_size)
        .set("buffer.path", file.display())
        .linger(PATIENCE)
        .listener(|_, _| ())
        .build()?;
    let topic = producer.topic("counted")?;
    topic.ready(PATIENCE)?;
    send(&topic);
    Ok(producer.close(PATIENCE)?)
}

#[inline(never)]
fn counted<'a, W: ValueWriter>(topic: &Topic, record: impl Fn(u64) -> Record<'a, W>) {
    for number in 0..RECORDS {
        // Under valgrind the clock would be read for a different share of the records in each run.
        topic.send(record(number).timestamp(UNIX_MILLIS)).expect("there is room");
    }
}

#[inline(never)]
fn counted_bursts<'a>(topic: &Topic, record: impl Fn(u64) -> Record<'a>) {
    for first in (0..RECORDS).step_by(BURST_LEN as usize) {
        let records = (first..first + BURST_LEN).map(|n| record(n).timestamp(UNIX_MILLIS));
        topic.send_all(records).expect("there is room");
    }
}

#[inline(never)]
fn counted_claims(topic: &Topic, pool: &Pool) {
    for number in 0..RECORDS {
        let value = pool.value(number);
        let mut claim =
            topic.claim(Record::new("").timestamp(UNIX_MILLIS), 1024).expect("there is room");
        claim[..value.len()].copy_from_slice(value);
        claim.commit(value.len()).expect("it is within the claim");
    }
}

fn ship<'a>(batch_size: &str, record: impl Fn(u64) -> Record<'a>) -> Result<()> {
    ship_with(batch_size, None, record)
}

fn ship_from_file<'a>(batch_size: &str, record: impl Fn(u64) -> Record<'a>) -> Result<()> {
    let (boot, check_journal) = (BootId::default(), kuring_core::journal::check);
    let opening =
        Opening { buffer_memory: 32 << 20, boot, seed: 1, journal_len: None, check_journal };
    ship_with(batch_size, Some(OpenFile::open(MemoryFile::new().storage(), opening)?), record)
}

/// With no thread or clock, the sender takes the same turns in every run.
fn ship_with<'a>(
    batch_size: &str,
    file: Option<OpenFile>,
    record: impl Fn(u64) -> Record<'a>,
) -> Result<()> {
    let sink = Sink::listener(|_, outcome| assert!(outcome.result().is_ok()));
    let broker =
        ModelConfig { default_partitions: PARTITIONS, count_only: true, ..Default::default() };
    let mut rig = OneBroker::with_file(&[("batch.size", batch_size)], sink, broker, file);
    rig.ready()?;
    (0..RECORDS).for_each(|number| _ = rig.append(&record(number)).expect("there is room"));
    Ok(rig.flush()?)
}
