//! kuring beside other Kafka clients. `bench/README.md` says how each row is measured.
//!
//! A run has a broker and one client, each in a process of its own. So a client's process holds
//! nothing else, and all of its CPU time is its own.
//!
//! kuring runs here on the system's allocator. mimalloc, which the peers have, takes memory in huge
//! pages, and those would hide how much is kuring's.

mod broker;
mod chart;
mod child;
mod contender;
mod floor;
mod kafka;
mod kuring;
mod probe;
mod report;
mod results;
mod run;
mod session;
mod tuning;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand, value_parser};

use contender::{Contender, Setting};
use workload::Workload;

/// Where the scripts and the peers' sources are.
const BENCH_FOLDER: &str = env!("CARGO_MANIFEST_DIR");

/// Runs kuring beside other clients, and prints Markdown tables. Progress goes to standard error.
#[derive(Debug, Parser)]
#[command(disable_help_subcommand = true)]
struct Options {
    /// The workloads to run, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    workload: Vec<&'static Workload>,

    /// The clients to run, separated by commas [default: all]
    ///
    /// They are kuring, librdkafka, java, franz-go, kacrab, confluent-kafka, partitionline, and floor,
    /// which is the least that a bare socket needs for the work. A name may come twice, and
    /// settings may follow it, as in kuring,kuring+linger.ms=1+io.backend=poll
    #[arg(long, value_delimiter = ',')]
    client: Vec<Contender>,

    /// How often each client runs each workload
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,

    /// How long each run sends for, after its warm-up
    #[arg(long, default_value_t = 0.7, value_parser = seconds)]
    seconds: f64,

    /// The records measured in a run, in place of a time. The warm-up is the same share of them
    #[arg(long, conflicts_with = "seconds", value_parser = value_parser!(u64).range(1..=1 << 40))]
    records: Option<u64>,

    /// A setting for kuring, such as io.backend=poll. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    kuring: Vec<Setting>,

    /// A setting for librdkafka. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    librdkafka: Vec<Setting>,

    /// The folder for samples.json, table.md and chart.svg [default: target/side-by-side]
    ///
    /// They keep the rows of earlier calls. A row that is run again is replaced whole.
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,

    /// Run nothing, and write the table and the chart again from samples.json
    #[arg(long)]
    redraw: bool,

    /// Build the clients, and run nothing
    #[arg(long, conflicts_with = "redraw")]
    build_only: bool,

    #[command(subcommand)]
    role: Option<Role>,
}

/// What a child process is started to be.
#[derive(Debug, Subcommand)]
enum Role {
    #[command(hide = true)]
    Broker { workload: &'static Workload },
    #[command(hide = true)]
    Client { job: String },
    #[command(hide = true)]
    Floor { job: String },
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=600.0).contains(seconds));
    seconds.ok_or("expected a number from 0.001 to 600")
}

fn main() -> ExitCode {
    let options = Options::parse();
    let result = match &options.role {
        None => session::run(&options),
        Some(Role::Broker { workload }) => broker::serve(workload),
        Some(Role::Client { job }) => kuring::serve(job),
        Some(Role::Floor { job }) => floor::serve(job),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
