//! The kuring command: send lines or load to Kafka, inspect a cluster, or run a mock of one.

#![forbid(unsafe_code)]

mod buffer;
mod completions;
mod console;
mod feed;
mod kcat;
mod metadata;
mod mock;
mod perf;
mod produce;
mod run;
mod separator;
mod table;
mod target;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = "\
Examples:
  kuring produce --bootstrap-server localhost:9092 --topic events app.log
  kuring -P -b localhost:9092 -t events < app.log
  kuring perf --embedded
  kuring metadata --bootstrap-server localhost:9092
  kuring buffer /var/spool/app/kafka.buffer
  kuring mock --port 9092";

/// Send lines or load to Kafka, inspect a cluster, or run a mock of one
#[derive(Parser)]
#[command(name = "kuring", version, after_help = format!("{}\n\n{EXAMPLES}", kcat::POINTER))]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Send each line of standard input, or of files, as a record
    Produce(Box<produce::Flags>),
    /// Send generated records, and print their rate and latency
    Perf(Box<perf::Flags>),
    /// Show a cluster's brokers and topics, or why it cannot be reached
    Metadata(metadata::Flags),
    /// Show, print or send the records that a buffer file holds
    Buffer(buffer::Flags),
    /// Run brokers on loopback, for other programs' tests
    Mock(mock::Flags),
    /// Print a shell's completion script
    Completions(completions::Flags),
}

fn main() -> ExitCode {
    let result = if kcat::is_asked_for(&Arguments::command()) { kcat::run() } else { run() };
    result.unwrap_or_else(|error| {
        console::note_error(&error);
        ExitCode::FAILURE
    })
}

fn run() -> anyhow::Result<ExitCode> {
    #[cfg(feature = "kerberos")]
    target::jvm::adopt_krb5_conf()?;
    let arguments = Arguments::parse_from(words());
    console::show_library_warnings();
    match arguments.command {
        Command::Produce(flags) => produce::run(&flags),
        Command::Perf(flags) => perf::run(&flags),
        Command::Metadata(flags) => metadata::run(&flags),
        Command::Buffer(flags) => buffer::run(&flags),
        Command::Mock(flags) => mock::run(&flags),
        Command::Completions(flags) => Ok(completions::run(&flags, Arguments::command())),
    }
}

fn words() -> Vec<OsString> {
    let mut given = env::args_os();
    let mut words: Vec<_> = given.by_ref().take(2).collect();
    let mut command = Arguments::command();
    command.build();
    match words.get(1).filter(|name| *name == "produce").and_then(|it| command.find_subcommand(it))
    {
        Some(produce) => words.extend(produce::arguments::rewritten(produce, given)),
        None => words.extend(given),
    }
    words
}
