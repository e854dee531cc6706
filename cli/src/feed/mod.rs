//! Turning input into records, for `kuring produce` and `kuring -P`.

mod failed;
mod input;
mod lines;
mod outcomes;
mod progress;
mod reader;
mod sink;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use kuring::{FailedRecord, Record};

use self::failed::FailedFile;
use self::input::{Input, Place};
pub(crate) use self::lines::Ending;
use self::outcomes::Listener;
use self::reader::Reader;
use self::sink::Sink;
use crate::console;
use crate::run::{Run, is_same_file};
use crate::target::Settings;

/// How a line becomes a record, and back.
pub(crate) trait Format: Send + Sync + 'static {
    const SKIPS_EMPTY_LINES: bool;

    /// An error stops the run.
    fn record<'a>(&'a self, line: &'a [u8]) -> Result<Record<'a>>;

    /// A line, without its ending, that gives this record again.
    fn line_of(&self, record: &FailedRecord<'_>) -> Vec<u8>;
}

#[derive(clap::Args)]
pub(crate) struct Saving {
    /// Save the lines that are not written, for a second run with the same flags
    #[arg(long, value_name = "FILE")]
    pub(crate) failed_file: Option<PathBuf>,
}

pub(crate) struct Plan {
    pub(crate) topic: String,
    /// `-` is standard input, and so is an empty list.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) ending: Ending,
    pub(crate) failed_file: Option<PathBuf>,
    pub(crate) records_max: Option<u64>,
    /// How long the cluster has to answer before any input is read, if that is waited for.
    pub(crate) ready_timeout: Option<Duration>,
    pub(crate) is_sync: bool,
    /// Lines that are sent also go to standard output.
    pub(crate) echoes: bool,
    pub(crate) names_written: bool,
    /// Sending goes on after a record has timed out.
    pub(crate) outlasts_timeouts: bool,
}

pub(crate) fn run<F: Format>(plan: &Plan, settings: Settings, format: F) -> Result<ExitCode> {
    let is_transactional = settings.is_transactional();
    ensure!(
        !(plan.is_sync && is_transactional),
        "--sync waits for each record, but with transactional.id none counts before the input \
         ends; leave one out"
    );
    let files = if plan.files.is_empty() { &["-".into()] } else { &plan.files[..] };
    let inputs: Arc<[_]> = files.iter().map(|path| Input::checked(path)).collect::<Result<_>>()?;
    let create = |path| FailedFile::create(path, &inputs, plan.ending.bytes()).map(Arc::new);
    let failed_file = plan.failed_file.as_deref().map(create).transpose()?;
    if let Some((failed, buffer)) = plan.failed_file.as_ref().zip(settings.given("buffer.path")) {
        let is_same = is_same_file(failed, buffer.as_ref());
        ensure!(!is_same, "--failed-file and buffer.path name the same file; give each its own");
    }
    let format = Arc::new(format);

    let mut listener = Listener {
        inputs: inputs.clone(),
        format: format.clone(),
        // A transaction's lines are saved as they are sent.
        failed_file: failed_file.clone().filter(|_| !is_transactional),
        names_written: plan.names_written,
        failures: 0,
    };
    let mut run = Run::with_settings(settings, &plan.topic, move |token, outcome| {
        listener.hear(Place::from_token(token), outcome);
    })?;
    let bar = greet(plan, &inputs, &run)?;

    let opening = plan.ready_timeout.map_or(Ok(()), |timeout| run.await_cluster(timeout));
    let opening = opening.and_then(|()| run.begin());
    let mut sink = Sink {
        run: &mut run,
        plan,
        inputs: &inputs,
        format: &*format,
        failed_file: failed_file.clone(),
        echo: plan.echoes.then(Vec::new),
        place: Place { input: 0, line: 0 },
        records_left: plan.records_max.unwrap_or(u64::MAX),
        stopped_at: None,
    };
    if let Err(error) = opening {
        sink.stop(error);
    }
    let is_all_read = Reader::new(sink, &bar).read_all();

    let is_committed = run.conclude_transaction();
    run.settle();
    bar.finish_and_clear();
    let status = run.finish(Ok(()));
    if let Some(file) = failed_file {
        if is_committed {
            file.clear();
        }
        file.finish(is_all_read)?;
    }
    Ok(status)
}

/// Starts the progress bar, unless it would be drawn across other text.
fn greet(plan: &Plan, inputs: &[Input], run: &Run) -> Result<ProgressBar> {
    let is_typed = inputs.iter().any(Input::is_typed);
    if is_typed {
        console::remark("reading what you type; Ctrl-D ends it");
    }
    if is_typed || console::is_quiet() || plan.echoes && io::stdout().is_terminal() {
        return Ok(ProgressBar::hidden());
    }
    progress::show(inputs, run.metrics_source())
}
