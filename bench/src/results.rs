//! The samples, as they are kept in `samples.json`.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::contender::{ClientKind, Contender, Variant};
use crate::workload::{WORKLOADS, Workload};

/// All runs of one workload, which were interleaved.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Row {
    pub(crate) workload: String,
    pub(crate) machine: String,
    pub(crate) build: String,
    pub(crate) series: Vec<Series>,
    /// The peer of each run that failed.
    pub(crate) failures: Vec<Contender>,
}

/// One contender's runs of one workload: at least one.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Series {
    pub(crate) contender: Contender,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) samples: Vec<Sample>,
    /// One more run, in which system calls were counted.
    pub(crate) traced: Option<Sample>,
}

/// The measured pass of one run.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Sample {
    pub(crate) version: String,
    pub(crate) records: u64,
    pub(crate) seconds: f64,
    pub(crate) cpu_ns_a_record: f64,
    pub(crate) main_thread_cpu_ns_a_record: f64,
    pub(crate) system_calls_a_record: Option<f64>,
    pub(crate) context_switches_a_record: Option<f64>,
    /// p50, p99 and p99.9.
    pub(crate) percentiles_ns: Option<[u64; 3]>,
    pub(crate) timer_ns: f64,
    /// Resident before the producer was built: the program, the pool, and any table of latencies.
    pub(crate) harness_mib: f64,
    pub(crate) peak_mib: f64,
    /// Every run has it, but a kept `samples.json` may have rows on real Kafka that do not.
    pub(crate) at_broker: Option<AtBroker>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(crate) struct AtBroker {
    /// Only the counting broker tells these two.
    pub(crate) records_a_batch: Option<f64>,
    pub(crate) bytes_a_record: Option<f64>,
    pub(crate) cpu_ns_a_record: f64,
}

/// A figure of a sample.
pub(crate) trait Measure: Fn(&Sample) -> f64 + Copy {}
impl<F: Fn(&Sample) -> f64 + Copy> Measure for F {}

pub(crate) fn millions_a_second(sample: &Sample) -> f64 {
    sample.records as f64 / sample.seconds / 1e6
}

pub(crate) fn cpu_ns(sample: &Sample) -> f64 {
    sample.cpu_ns_a_record
}

impl Row {
    pub(crate) fn workload(&self) -> &'static Workload {
        Workload::named(&self.workload).expect("`load` refuses other names")
    }

    pub(crate) fn kuring(&self) -> impl Iterator<Item = &Series> {
        self.series.iter().filter(|series| series.contender.client == ClientKind::Kuring)
    }

    /// With no `variant`, this is the floor of a round trip.
    pub(crate) fn floor(&self, variant: Option<Variant>) -> Option<&Series> {
        let is_it = |it: &Contender| it.client == ClientKind::Floor && it.variant == variant;
        self.series.iter().find(|series| is_it(&series.contender))
    }

    pub(crate) fn peer_with_least(&self, measure: impl Measure) -> Option<&Series> {
        let peers = self.series.iter().filter(|series| series.contender.is_peer());
        peers.min_by(|a, b| a.median(measure).total_cmp(&b.median(measure)))
    }

    pub(crate) fn fastest_peer(&self) -> Option<&Series> {
        self.peer_with_least(|sample: &Sample| -millions_a_second(sample))
    }
}

impl Series {
    pub(crate) fn spread(&self, measure: impl Measure) -> Spread {
        let mut values: Vec<f64> = self.samples.iter().map(measure).collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let median = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Spread { lowest: values[0], median, highest: values[last] }
    }

    pub(crate) fn median(&self, measure: impl Measure) -> f64 {
        self.spread(measure).median
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Spread {
    pub(crate) lowest: f64,
    pub(crate) median: f64,
    pub(crate) highest: f64,
}

/// The rows in the file, or none if there is no such file.
pub(crate) fn load(file: &Path) -> Result<Vec<Row>> {
    let read = || {
        let rows: Vec<Row> = match fs::read_to_string(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            text => serde_json::from_str(text?.trim_start_matches('\u{feff}'))?,
        };
        for Row { workload, series, .. } in &rows {
            ensure!(Workload::named(workload).is_some(), "there is no workload {workload:?}");
            let is_whole = !series.is_empty() && series.iter().all(|s| !s.samples.is_empty());
            ensure!(is_whole, "{workload} lacks samples");
        }
        Ok(rows)
    };
    read().with_context(|| {
        format!("cannot read {}; delete it, or give another --out", file.display())
    })
}

/// Puts `row` in the place of any earlier one of its workload. Ratios are never taken across calls.
pub(crate) fn replace(rows: &mut Vec<Row>, row: Row) {
    rows.retain(|kept| kept.workload != row.workload);
    rows.push(row);
    rows.sort_by_key(|row| WORKLOADS.iter().position(|workload| workload.name == row.workload));
}
