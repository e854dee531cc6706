//! The progress bar, which is drawn only if standard error is a terminal.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use kuring::Metrics;

use super::input::Input;
use crate::console;

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

/// The caller advances the bar by the bytes that it reads, and finishes it.
pub(super) fn show(
    inputs: &[Input],
    metrics: impl Fn() -> Metrics + Send + 'static,
) -> Result<ProgressBar> {
    let (bar, template) = match inputs.iter().map(Input::len).sum() {
        Some(len) => (
            ProgressBar::new(len),
            "{wide_bar} {percent}% of {total_bytes}, {bytes_per_sec}, {eta} left, {msg}",
        ),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read, {bytes_per_sec}, {msg}"),
    };
    bar.set_style(ProgressStyle::with_template(template)?);
    if !bar.is_hidden() {
        console::write_above(bar.clone());
        let bar = bar.clone();
        thread::Builder::new().name("progress".to_owned()).spawn(move || {
            while !bar.is_finished() {
                bar.set_message(describe(&metrics()));
                bar.tick();
                thread::sleep(REDRAW_INTERVAL);
            }
        })?;
    }
    Ok(bar)
}

fn describe(Metrics { traffic, .. }: &Metrics) -> String {
    let written = HumanCount(traffic.records_written);
    match traffic.records_not_written + traffic.records_unknown {
        0 => format!("{written} written"),
        failed => format!("{written} written, {} failed", HumanCount(failed)),
    }
}
