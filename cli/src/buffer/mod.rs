//! `kuring buffer`: the file of `buffer.path`, without its application.

mod contents;
mod drain;
mod json;
mod summary;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::value_parser;
use kuring::BufferReader;

pub(crate) use self::contents::Contents;
use self::summary::Summary;
use crate::console;
use crate::target::Target;

const AFTER_HELP: &str = "\
FILE is what a producer had as buffer.path, and no producer may have it open. Only --drain changes it.

Examples:
  kuring buffer app.buffer
  kuring buffer app.buffer --print | jq -r .value
  kuring buffer app.buffer --drain --command-config client.properties --failed-file failed.jsonl";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[command(mut_arg("bootstrap_server", |flag| flag.requires("drain")))]
#[command(mut_arg("config_file", |flag| flag.requires("drain")))]
#[command(mut_arg("properties", |flag| flag.requires("drain")))]
#[command(mut_arg("embedded", |flag| flag.requires("drain").hide(true)))]
pub(crate) struct Flags {
    /// The buffer file
    file: PathBuf,

    /// Print one JSON object instead of tables, or with the totals of --drain
    #[arg(long)]
    json: bool,

    /// Print each record as a line of JSON
    #[arg(long, conflicts_with_all = ["drain", "Target", "failed_file", "timeout_ms"])]
    print: bool,

    /// Send the records to Kafka, once each, as the application's next start would
    #[arg(long)]
    drain: bool,

    #[command(flatten)]
    target: Target,

    /// Move the records that fail to this file, as lines of JSON; otherwise they stay in the buffer
    #[arg(long, value_name = "FILE", requires = "drain")]
    failed_file: Option<PathBuf>,

    /// Stop draining once no record has had an outcome for this long; the rest stay in the buffer
    #[arg(long, value_name = "MS", default_value_t = 30_000, requires = "drain")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    timeout_ms: u64,
}

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    if flags.drain {
        return drain::run(flags);
    }
    let reader = BufferReader::open(&flags.file)?;
    let contents = Contents::of(&reader, &flags.file)?;
    if flags.print {
        match print_records(&contents) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            printed => printed.context("cannot write to standard output")?,
        }
    } else {
        let summary = Summary::of(&contents);
        console::print(if flags.json {
            json::text(&summary.to_json())
        } else {
            summary.to_tables()
        });
    }
    contents.warn_of_host_crash();
    Ok(ExitCode::SUCCESS)
}

fn print_records(contents: &Contents<'_>) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    for entry in contents.entries() {
        writeln!(output, "{}", json::text(&json::of_entry(&entry)))?;
    }
    output.flush()
}
