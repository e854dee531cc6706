//! `--drain`: a producer that only sends what it recovers.
//!
//! It has no listener, so a record that fails stays in the file unless it is taken out.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kuring::{BufferReader, Builder, Fate, Outcome, Producer};
use serde_json::json;

use super::contents::{Contents, Entry, State};
use super::{Flags, json};
use crate::console;
use crate::run::{self, Interrupt, Totals};
use crate::target::Opened;

/// How long a close waits for answers. What is still unanswered then stays in the file, in doubt.
const CLOSE_WAIT: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Drained {
    totals: Totals,
    /// How many of the failed records went to `--failed-file`.
    saved: u64,
    /// Something went wrong besides the records.
    has_stopped: bool,
    interrupt: Interrupt,
}

pub(super) fn run(flags: &Flags) -> Result<ExitCode> {
    // Reading comes first, since a producer would create a file that is not there.
    let reader = BufferReader::open(&flags.file)?;
    let contents = Contents::of(&reader, &flags.file)?;
    let (is_empty, lost) = (contents.is_empty(), contents.inventory.lost_records());
    let builder = builder(flags, contents.inventory.buffer_memory())?;
    let failed_file = flags.failed_file.as_deref().map(|path| {
        create(path, &flags.file).with_context(|| format!("cannot use --failed-file {path:?}"))
    });
    let failed_file = failed_file.transpose()?;
    if is_empty {
        contents.warn_of_host_crash();
        return Ok(Drained::default().report(flags, lost));
    }
    drop(reader);
    Ok(drain(&builder.build()?, failed_file, flags)?.report(flags, lost))
}

fn builder(flags: &Flags, buffer_memory: usize) -> Result<Builder> {
    let mut settings = flags.target.settings()?;
    let path = flags.file.to_string_lossy();
    settings.set("buffer.path", &path);
    if buffer_memory > 0 {
        settings.set("buffer.memory", &buffer_memory.to_string());
    }
    // A record that has timed out would never be sent again.
    settings.set("delivery.timeout.ms", "unlimited");
    let Opened { builder, config, embedded } = settings.open()?;
    ensure!(
        embedded.is_none(),
        "--embedded stores nothing, so the records would be lost; give --bootstrap-server"
    );
    ensure!(
        config.buffer_path.is_some_and(|taken| Path::new(&taken) == flags.file),
        "buffer.path cannot name {:?}, since a setting is UTF-8, has no spaces at its ends and may \
         refer to a config provider; rename the file",
        flags.file
    );
    Ok(builder)
}

fn drain(producer: &Producer, failed_file: Option<File>, flags: &Flags) -> Result<Drained> {
    let closer = producer.clone();
    let interrupt = Interrupt::watch(move || _ = closer.close(CLOSE_WAIT));
    let interrupt = interrupt.context("cannot watch for Ctrl-C")?;
    let recovered = producer.recovered().context("the producer has no buffer file")?;

    let (mut saved, mut saving) = (0, Ok(()));
    let save_failures = || {
        if let (Some(file), Ok(())) = (&failed_file, &saving) {
            let taken = recovered.try_take_failures(|token, outcome| {
                save(file, token, outcome).map(|()| saved += 1)
            });
            // Before the close makes it last that they have left the buffer.
            saving = taken.and_then(|count| if count > 0 { file.sync_all() } else { Ok(()) });
        }
    };
    run::await_outcomes(producer, Duration::from_millis(flags.timeout_ms), save_failures);
    // As when this is not the file's cluster. Then it is no use to try again.
    let is_fatal = producer.status().state() == kuring::State::Fatal;
    let closing = producer.close(CLOSE_WAIT).inspect_err(|error| console::note(error));
    if let Err(error) = &saving {
        console::note(format_args!("cannot write to --failed-file: {error}"));
    }

    let mut totals = Totals::of_failures(&closing);
    totals.written = producer.metrics().traffic.records_written;
    // Those that a close which timed out has not accounted for have not left the file.
    totals.kept += recovered.records().saturating_sub(totals.sum());
    Ok(Drained { totals, saved, has_stopped: is_fatal || saving.is_err(), interrupt })
}

impl Drained {
    fn report(self, flags: &Flags, lost: u64) -> ExitCode {
        let Self { totals, saved, has_stopped, interrupt } = self;
        let Totals { written, not_written, unknown, kept } = totals;
        console::note(format_args!("{totals}, {kept} kept"));
        let left = totals.failed().saturating_sub(saved);
        if let Some(path) = flags.failed_file.as_ref().filter(|_| saved > 0) {
            console::note(format_args!("{saved} failed records are saved in {path:?}"));
        }
        if left > 0 {
            console::note(format_args!(
                "{left} failed records stay in {:?}, and will not be sent; --print shows them, and \
                 --failed-file takes them out",
                flags.file
            ));
        }
        if flags.json {
            console::print(json!({
                "written": written,
                "not_written": not_written,
                "unknown": unknown,
                "kept": kept,
                "saved": saved,
                "lost_records": lost,
            }));
        }
        interrupt.exit_code(has_stopped || totals.failed() + lost > 0, kept > 0)
    }
}

fn create(path: &Path, buffer: &Path) -> Result<File> {
    if let Ok(existing) = fs::metadata(path) {
        ensure!(!run::is_same_file(path, buffer), "it is the buffer file; name another");
        ensure!(existing.is_file(), "it is not a regular file");
        ensure!(existing.len() == 0, "it is not empty; name another file");
    }
    // It is as private as the buffer that its records come from.
    Ok(File::options().append(true).create(true).mode(0o600).open(path)?)
}

/// The record leaves the buffer when this returns, so its line must not wait in memory.
fn save(mut file: &File, token: Option<u64>, outcome: &Outcome<'_>) -> io::Result<()> {
    let failure = outcome.result().err().zip(outcome.failed_record());
    let (error, record) = failure.ok_or_else(|| io::Error::other("a failure has no record"))?;
    let mut line = json::of_entry(&Entry {
        topic: outcome.topic(),
        partition: error.partition(),
        state: State::failed(error.fate() != Some(Fate::NotWritten)),
        token,
        record,
    });
    line["error"] = error.to_string().into();
    file.write_all((json::text(&line) + "\n").as_bytes())
}
