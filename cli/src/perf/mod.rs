//! `kuring perf`: generated records, with their rate and latency.

mod flags;
mod keys;
mod latencies;
mod load;
mod meter;
mod metrics;
mod payload_file;
mod payloads;
mod report;

use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, Result};

pub(crate) use self::flags::Flags;
use self::load::Load;
use self::meter::{Meter, Stamp, Stopwatch};
use self::metrics::MetricTable;
use self::report::Format;
use crate::run::Run;

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let (settings, format, stopwatch) = (flags.settings()?, Format::of(flags), Stopwatch::start());
    let mut load = Load::new(flags, stopwatch.clone())?;
    let (recipient, measurements) = mpsc::channel();
    let (mut meter, listeners_stopwatch) = (Meter::new(flags, recipient), stopwatch.clone());
    let mut run = Run::with_settings(settings, &flags.topic, move |token, outcome| {
        if let Ok(written) = outcome.result() {
            let bytes = written.value_size().unwrap_or(0) as u64;
            meter.count_written(Stamp::from_token(token), bytes, listeners_stopwatch.now());
        }
    })?;
    if flags.warmup_records > 0 {
        format.progress(format_args!(
            "Warmup first {} records. Steady state results will print after the complete test summary.",
            flags.warmup_records
        ));
    }

    let began = stopwatch.now();
    let sending = load.send_all(&mut run);
    let metrics = run.metrics_source();
    let status = run.finish(sending);

    let mut measured = measurements.try_recv().context("the producer has not stopped")?;
    measured.end = measured.end.max(load.committed_at);
    let seconds = (stopwatch.now() - began) as f64 / 1e6;
    let metrics = flags.print_metrics.then(|| MetricTable::new(&metrics(), seconds));
    format.results(&measured, metrics, status == ExitCode::SUCCESS);
    Ok(status)
}
