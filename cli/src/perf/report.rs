//! The results of a run, as kafka-producer-perf-test's lines or as JSON.

use std::fmt::Display;

use serde_json::json;

use super::Flags;
use super::latencies::Latencies;
use super::metrics::MetricTable;
use crate::console;

/// A stretch in which no record was written is `None`.
#[derive(Default)]
pub(super) struct Measured {
    pub(super) all: Option<Latencies>,
    pub(super) steady: Option<Latencies>,
    /// The time of the last outcome or commit.
    pub(super) end: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    Lines,
    Json,
}

impl Format {
    pub(super) fn of(flags: &Flags) -> Self {
        if flags.json { Self::Json } else { Self::Lines }
    }

    /// Prints a line that comes before the results.
    pub(super) fn progress(self, line: impl Display) {
        match self {
            Self::Lines => console::print(line),
            Self::Json => console::note(line),
        }
    }

    pub(super) fn results(
        self,
        measured: &Measured,
        metrics: Option<MetricTable>,
        is_complete: bool,
    ) {
        let Measured { all, steady, end } = measured;
        match self {
            Self::Lines => {
                let stretches = [("", all), (" steady state", steady)];
                let stretches =
                    stretches.iter().filter_map(|(label, it)| Some((label, it.as_ref()?)));
                // Apart and first, since scripts take the last line for the summary.
                for (label, latencies) in stretches.clone() {
                    let line = format!("{label} latency: {}", latencies.microseconds_line());
                    console::note(line.trim_start());
                }
                stretches.for_each(|(label, it)| console::print(it.summary_line(label, *end)));
                metrics.into_iter().for_each(console::print);
            }
            Self::Json => console::print(json!({
                "complete": is_complete,
                "total": all.as_ref().map(|all| all.to_json(*end)),
                "steady_state": steady.as_ref().map(|steady| steady.to_json(*end)),
                "metrics": metrics.map(MetricTable::into_json),
            })),
        }
    }
}
