//! `kuring -P`: kcat's way of turning input into records.

mod arguments;
mod delimiter;
mod flags;
mod format;
mod settings;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Arg, CommandFactory, FromArgMatches, ValueHint};
use memchr::memmem::Finder;
use tracing::Level;

use self::arguments::Arguments;
use self::flags::Flags;
use self::format::KcatFormat;
use crate::console;
use crate::feed::{self, Ending, Plan};
use crate::target::Settings;

/// For the end of `kuring --help`.
pub(crate) const POINTER: &str = "kuring -P takes kcat's producer flags; see kuring -P --help.";

/// Whether the command line is kcat's, and not one of the subcommands of `kuring`.
pub(crate) fn is_asked_for(kuring: &clap::Command) -> bool {
    std::env::args_os().nth(1).is_some_and(|first| kuring.find_subcommand(first).is_none())
        && Arguments::of_process().has_any_of("PbtFX")
}

/// `-P` has a parser of its own, which the script for a shell would not know.
pub(crate) fn flags_to_complete() -> Vec<Arg> {
    let with_hint = |flag: Arg| match flag.get_short() {
        Some('z') => flag.value_parser(["none", "gzip", "snappy", "lz4", "zstd"]),
        // Anything else would be completed as a file's name.
        _ if flag.get_action().takes_values() && flag.get_value_hint() == ValueHint::Unknown => {
            flag.value_hint(ValueHint::Other)
        }
        _ => flag,
    };
    let command = Flags::command();
    let flags = command.get_arguments().filter(|flag| !flag.is_positional() && !flag.is_hide_set());
    flags.cloned().map(with_hint).collect()
}

pub(crate) fn run() -> Result<ExitCode> {
    let arguments = Arguments::of_process();
    let consumes = !arguments.has_any_of("P") && io::stdin().is_terminal();
    let matches = Flags::command().get_matches_from(arguments.words);
    // The sender thread borrows the headers from it.
    let flags: &Flags = Box::leak(Box::new(Flags::from_arg_matches(&matches)?));
    set_verbosity(flags);
    if flags.is_asked("list") || flags.is_asked("help") {
        console::print(kuring_core::config::reference_page().trim_end());
        return Ok(ExitCode::SUCCESS);
    }
    let settings = settings::gather(flags, &matches)?;
    if flags.is_asked("dump") {
        settings::dump(&settings);
        return Ok(ExitCode::SUCCESS);
    }
    ensure!(
        !consumes,
        "with no mode, and a terminal as its input, kcat would consume; kuring only produces, so \
         add -P to send what you type"
    );
    ensure!(
        settings.given("bootstrap.servers").is_some(),
        "no cluster to write to; give -b HOST:PORT, or bootstrap.servers in a file for -F"
    );
    feed::run(&plan(flags, &settings)?, settings, KcatFormat::new(flags))
}

fn set_verbosity(flags: &Flags) {
    if flags.quiet {
        console::be_quiet();
    }
    console::show_library_log(match (&flags.debug, flags.quiet, flags.verbosity) {
        (Some(_), ..) => Level::DEBUG,
        (None, true, _) => Level::ERROR,
        (None, false, 0) => Level::WARN,
        (None, false, _) => Level::INFO,
    });
}

fn plan(flags: &Flags, settings: &Settings) -> Result<Plan> {
    let topic = flags.topic.clone().context("no topic to write to; give -t TOPIC")?;
    let is_split = flags.is_split();
    ensure!(
        is_split || flags.saving.failed_file.is_none(),
        "--failed-file holds lines, and without -l each file is one record; add -l, or leave it \
         out, since every file that fails is named"
    );
    ensure!(!flags.delimiter.0.is_empty(), "-D is empty; give the bytes that end a record");
    let ending = match is_split {
        true => Ending::Delimiter(Finder::new(&flags.delimiter.0).into_owned().into()),
        false => Ending::Never,
    };
    let ready_timeout = flags.metadata_timeout.min(settings::message_timeout(settings));
    Ok(Plan {
        topic,
        files: flags.files.clone(),
        ending,
        failed_file: flags.saving.failed_file.clone(),
        // As in kcat, -c and -T do nothing for files that are sent whole.
        records_max: u64::try_from(flags.count).ok().filter(|count| *count > 0 && is_split),
        echoes: flags.tees && is_split,
        ready_timeout: Some(ready_timeout).filter(|_| !flags.carries_on),
        is_sync: false,
        names_written: flags.verbosity >= 2,
        outlasts_timeouts: flags.carries_on,
    })
}
