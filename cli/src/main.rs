//! The kuring command: send lines or generated load to Kafka.

#![forbid(unsafe_code)]

mod console;
mod perf;
mod produce;
mod run;
mod target;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Send lines or generated load to Kafka
#[derive(Parser)]
#[command(name = "kuring", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Send each line of standard input, or of files, as a record
    Produce(Box<produce::Flags>),
    /// Send generated records, and print their rate and latency
    Perf(perf::Flags),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    console::show_library_warnings();
    let result = match arguments.command {
        Command::Produce(flags) => produce::run(&flags),
        Command::Perf(flags) => perf::run(&flags),
    };
    result.unwrap_or_else(|error| {
        console::note(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
