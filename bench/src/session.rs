//! One call of the command: builds the clients, runs the rows, and writes what it found.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use kuring_bench_job::Mode;

use crate::contender::{ClientKind, Contender};
use crate::kafka::Kafka;
use crate::probe::{self, SystemCalls};
use crate::report::figure;
use crate::results::{self, Row, Sample, Series, millions_a_second};
use crate::run::Run;
use crate::workload::{KAFKA_ROUND_TRIP, Question, WORKLOADS, Workload};
use crate::{BENCH_FOLDER, Options, chart, report};

const SAMPLES_FILE: &str = "samples.json";
/// A timed run keeps every latency in memory, and a paced one takes 10 µs a record.
const TIMED_RECORDS_MAX: u64 = 100_000_000;
const KAFKA_WARM_UP_SECONDS: f64 = 20.0;

pub(crate) fn run(options: &Options) -> Result<()> {
    let default_out = || Path::new(BENCH_FOLDER).with_file_name("target/side-by-side");
    let out = options.out.clone().unwrap_or_else(default_out);
    let mut kept = results::load(&out.join(SAMPLES_FILE))?;
    if options.redraw {
        ensure!(!kept.is_empty(), "{} has no samples; run without --redraw", out.display());
        print!("{}", report::markdown(&kept));
        return draw(&out, &kept);
    }

    let plan = plan(options)?;
    let mut session = Session { options, programs: BTreeMap::new(), kafka: None, build: build() };
    for &Contender { client, .. } in plan.iter().flat_map(|(_, contenders)| contenders) {
        if let Entry::Vacant(program) = session.programs.entry(client) {
            program.insert(client.build()?);
        }
    }
    if options.build_only {
        return Ok(());
    }

    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    let mut rows = Vec::new();
    for (workload, contenders) in plan {
        let row = session.measure(workload, &contenders)?;
        results::replace(&mut kept, row.clone());
        write(&out.join(SAMPLES_FILE), serde_json::to_string_pretty(&kept)? + "\n")?;
        draw(&out, &kept)?;
        rows.push(row);
    }
    print!("{}", report::markdown(&rows));
    Ok(())
}

/// The rows to run, and who runs each.
fn plan(options: &Options) -> Result<Vec<(&'static Workload, Vec<Contender>)>> {
    let are_named = !options.client.is_empty();
    let all = || ClientKind::value_variants().iter().copied().map(Contender::plain).collect();
    let clients: Vec<_> = if are_named { options.client.clone() } else { all() };
    let is_all = options.workload.is_empty();
    let workloads = if is_all { WORKLOADS.iter().collect() } else { options.workload.clone() };

    let mut plan = Vec::new();
    for workload in workloads {
        let entries = clients.iter().flat_map(|client| client.entries(workload, are_named));
        let (entries, name) = (entries.collect::<Vec<_>>(), workload.name);
        ensure!(is_all || !entries.is_empty(), "only kuring runs {name}; add it to --client");
        ensure!(
            !workload.mode.is_timed() || options.records <= Some(TIMED_RECORDS_MAX),
            "{name} times each record, so --records may be at most {TIMED_RECORDS_MAX}"
        );
        if !entries.is_empty() {
            plan.push((workload, entries));
        }
    }
    Ok(plan)
}

struct Session<'a> {
    options: &'a Options,
    programs: BTreeMap<ClientKind, Vec<String>>,
    kafka: Option<Kafka>,
    build: String,
}

impl Session<'_> {
    /// The contenders take turns, and take turns to go first, so that a drift in the machine's
    /// speed falls on all of them.
    fn measure(&mut self, workload: &'static Workload, contenders: &[Contender]) -> Result<Row> {
        if workload.is_on_kafka() {
            drop(self.kafka.take_if(|kafka| kafka.broker_count() != workload.broker_count()));
        }
        if workload.is_on_kafka() && self.kafka.is_none() {
            self.kafka = Some(Kafka::attach_or_start(workload.broker_count())?);
            self.warm_kafka_for_requests()?;
        }
        let runs: Vec<_> = contenders.iter().map(|entry| self.prepare(workload, entry)).collect();
        if workload.is_on_kafka() {
            // Or whoever goes first would pay for compiling what this row needs of the broker.
            sample(Run { seconds: runs[0].seconds * 3.0, ..runs[0] }, "warming Kafka")?;
        }

        let (mut series, mut failures) = (Vec::new(), Vec::new());
        for run in &runs {
            let (contender, settings) = (run.contender.clone(), run.settings()?);
            series.push(Series { contender, settings, samples: Vec::new(), traced: None });
        }
        for round in 0..self.options.rounds as usize {
            for index in (0..runs.len()).map(|turn| (round + turn) % runs.len()) {
                match sample(runs[index], &format!("round {}", round + 1)) {
                    Ok(sample) => series[index].samples.push(sample),
                    // A peer's fault must not cost the whole table.
                    Err(error) if runs[index].contender.is_peer() => {
                        eprintln!("warning: {error:#}");
                        failures.push(runs[index].contender.clone());
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        if workload.question == Question::Drivers || workload.mode == Mode::RoundTrip {
            count_system_calls(&runs, &mut series)?;
        }
        series.retain(|series| !series.samples.is_empty());
        ensure!(!series.is_empty(), "every run of {} failed", workload.name);
        let (machine, build) = (probe::machine(), self.build.clone());
        Ok(Row { workload: workload.name.to_owned(), machine, build, series, failures })
    }

    /// Java compiles a broker's code for a request only after some ten thousand of them, and a run
    /// of large batches makes a few hundred.
    fn warm_kafka_for_requests(&mut self) -> Result<()> {
        let contender = Contender::plain(ClientKind::Kuring);
        self.programs.insert(contender.client, contender.client.build()?);
        let run = self.prepare(&KAFKA_ROUND_TRIP, &contender);
        sample(
            Run { seconds: KAFKA_WARM_UP_SECONDS.min(run.seconds * 30.0), given: &[], ..run },
            "warming Kafka",
        )
        .map(drop)
    }

    fn prepare<'a>(&'a self, workload: &'static Workload, contender: &'a Contender) -> Run<'a> {
        Run {
            workload,
            contender,
            program: &self.programs[&contender.client],
            given: match contender.client {
                ClientKind::Kuring => &self.options.kuring,
                ClientKind::Librdkafka => &self.options.librdkafka,
                _ => &[],
            },
            seconds: self.options.seconds,
            records: self.options.records,
            kafka: self.kafka.as_ref(),
            counts_system_calls: false,
        }
    }
}

fn count_system_calls(runs: &[Run<'_>], series: &mut [Series]) -> Result<()> {
    if !SystemCalls::can_be_counted() {
        eprintln!(
            "warning: system calls are not counted; that needs perf, and root for tracepoints"
        );
        return Ok(());
    }
    for (&run, series) in runs.iter().zip(series).filter(|(run, _)| !run.contender.is_peer()) {
        series.traced = Some(sample(Run { counts_system_calls: true, ..run }, "system calls")?);
    }
    Ok(())
}

/// Does a run, and tells of it.
fn sample(run: Run<'_>, occasion: &str) -> Result<Sample> {
    let label = format!("{}, {occasion}, {}", run.workload.name, run.contender);
    let sample = run.sample().context(label.clone())?;
    let (rate, cpu) = (figure(millions_a_second(&sample)), sample.cpu_ns_a_record);
    let latencies = sample.percentiles_ns.map(|percentiles| {
        let [p50, p99, p999] = percentiles.map(|ns| figure(ns as f64 / 1e3));
        format!(", p50 {p50}, p99 {p99}, p99.9 {p999} µs")
    });
    let latencies = latencies.unwrap_or_default();
    eprintln!("{label}: {rate} M records/s, {cpu:.0} ns of CPU a record{latencies}");
    Ok(sample)
}

fn draw(out: &Path, rows: &[Row]) -> Result<()> {
    write(&out.join("table.md"), report::markdown(rows))?;
    let file = out.join("chart.svg");
    match chart::svg(rows) {
        Some(chart) => write(&file, chart),
        None if file.exists() => Ok(fs::remove_file(file)?),
        None => Ok(()),
    }
}

/// An interrupted call leaves the earlier file whole.
fn write(file: &Path, text: String) -> Result<()> {
    let draft = file.with_extension("new");
    let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, file));
    written.with_context(|| format!("cannot write {}", file.display()))
}

fn build() -> String {
    let git =
        Command::new("git").args(["-C", BENCH_FOLDER, "describe", "--always", "--dirty"]).output();
    let commit = git.map(|git| String::from_utf8_lossy(&git.stdout).trim().to_owned());
    let commit = commit.ok().filter(|commit| !commit.is_empty());
    let commit = commit.map(|commit| format!(", at commit {commit}")).unwrap_or_default();
    format!("{}{commit}", env!("KURING_BENCH_BUILD"))
}
