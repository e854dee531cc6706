//! `kuring perf`: generated records, with their rate and latency.

mod flags;
mod latencies;
mod meter;
mod payloads;

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use kuring::Record;

pub(crate) use self::flags::Flags;
use self::meter::{Meter, Stamp, Stopwatch};
use self::payloads::Payloads;
use crate::console;
use crate::run::Run;

pub(crate) fn run(flags: &Flags) -> Result<ExitCode> {
    let (records, warmup) = (flags.records()?, flags.warmup_records);
    let mut payloads = Payloads::new(flags.record_size as usize);
    let stopwatch = Stopwatch::start();
    let (mut meter, listeners_stopwatch) = (Meter::new(flags), stopwatch.clone());
    let mut run = Run::start(&flags.target, &flags.topic, move |token, outcome| {
        if outcome.result().is_ok() {
            meter.count_written(Stamp::from_token(token), listeners_stopwatch.now());
        }
    })?;
    if warmup > 0 {
        console::print(format_args!(
            "Warmup first {warmup} records. Steady state results will print after the complete \
             test summary."
        ));
    }

    let gap = flags.rate().map(|rate| 1e6 / rate);
    let start = stopwatch.now();
    let sending = (0..records).try_for_each(|index| {
        let mut sent = stopwatch.now();
        if let Some(due) = gap.map(|gap| start.saturating_add((index as f64 * gap) as u64))
            && due > sent
        {
            thread::sleep(Duration::from_micros(due - sent));
            sent = stopwatch.now();
        }
        let stamp = Stamp { sent, is_steady: warmup > 0 && index >= warmup };
        run.check_cluster()
            .and_then(|()| Ok(run.send(Record::new(payloads.next()), stamp.token())?))
            .inspect_err(|_| run.count_unsent(records - index))
            .with_context(|| format!("stopped at record {} of {records}", index + 1))
    });
    Ok(run.finish(sending))
}
