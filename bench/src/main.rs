//! kuring beside other Kafka clients.
//!
//! Each run starts this program twice more: once as a broker that only checks and counts, and once
//! as one client. So a client's process holds nothing else, and all of its CPU time is its own.

mod broker;
mod child;
mod client;
mod report;
mod workload;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand, value_parser};

use broker::Broker;
use client::{ClientKind, Job, Sample, Setting};
use report::{Row, Series};
use workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs kuring beside librdkafka, and prints a Markdown table. Progress goes to standard error.
#[derive(Debug, Parser)]
#[command(disable_help_subcommand = true)]
struct Options {
    /// The workloads to run, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "single,keyed,threads")]
    workload: Vec<&'static Workload>,

    /// The clients to run, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "kuring,librdkafka")]
    client: Vec<ClientKind>,

    /// How often each client runs each workload
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,

    /// The records measured in a run. A fifth as many go first, to warm up
    #[arg(long, default_value_t = 10_000_000, value_parser = value_parser!(u64).range(1..=1 << 40))]
    records: u64,

    /// A setting for kuring, such as io.backend=poll. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    kuring: Vec<Setting>,

    /// A setting for librdkafka. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    librdkafka: Vec<Setting>,

    #[command(subcommand)]
    role: Option<Role>,
}

/// What a child process is started to be.
#[derive(Debug, Subcommand)]
enum Role {
    #[command(hide = true)]
    Broker { workload: &'static Workload },
    #[command(hide = true)]
    Client(Job),
}

fn main() -> ExitCode {
    let options = Options::parse();
    let result = match &options.role {
        None => options.compare(),
        Some(Role::Broker { workload }) => broker::serve(workload),
        Some(Role::Client(job)) => job.serve(),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

impl Options {
    fn compare(&self) -> Result<()> {
        self.client.iter().try_for_each(|client| client.runner().map(drop))?;
        let rows = self.workload.iter().map(|workload| self.measure(workload));
        print!("{}", report::markdown(&rows.collect::<Result<Vec<_>>>()?, self.records));
        Ok(())
    }

    /// The clients take turns, and take turns to go first, so that a drift in the machine's speed
    /// falls on all of them.
    fn measure(&self, workload: &'static Workload) -> Result<Row> {
        let mut series: Vec<_> =
            self.client.iter().map(|&client| Series { client, samples: Vec::new() }).collect();
        for round in 0..self.rounds as usize {
            for turn in 0..series.len() {
                let Series { client, samples } = &mut series[(round + turn) % self.client.len()];
                let label = format!("{}, round {}, {client}", workload.name, round + 1);
                let sample = self.run(workload, *client).context(label.clone())?;
                let (rate, cpu) = (sample.records_per_second / 1e6, sample.cpu_ns_per_record);
                eprintln!("{label}: {rate:.2} M records/s, {cpu:.0} ns of CPU a record");
                samples.push(sample);
            }
        }
        Ok(Row { workload, series })
    }

    fn run(&self, workload: &'static Workload, client: ClientKind) -> Result<Sample> {
        let settings = match client {
            ClientKind::Kuring => self.kuring.clone(),
            ClientKind::Librdkafka => self.librdkafka.clone(),
        };
        let broker = Broker::start(workload)?;
        let bootstrap = broker.bootstrap().to_owned();
        let job = Job { client, workload, bootstrap, records: self.records, settings };
        let sample = job.run_in_child()?;
        let records_a_batch = broker.stop_and_confirm(job.warm_up_records() + job.records)?;
        Ok(Sample { records_a_batch, ..sample })
    }
}
