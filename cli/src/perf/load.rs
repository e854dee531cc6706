//! Sending the records at their pace, and in their transactions. Times are in microseconds.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use kuring::Record;

use super::Flags;
use super::keys::Keys;
use super::meter::{Stamp, Stopwatch};
use super::payloads::Payloads;
use crate::run::Run;

/// How soon a slow run notices Ctrl-C.
const SLEEP_MAX: u64 = 50_000;

pub(super) struct Load {
    records: u64,
    /// The first record after the warm-up, if there is one.
    first_steady: Option<u64>,
    /// Between two records, if there is a limit.
    gap: Option<f64>,
    payloads: Payloads,
    keys: Option<Keys>,
    stopwatch: Stopwatch,
    /// When the first record was sent.
    start: u64,
    transaction_age_max: u64,
    transaction_began_at: Option<u64>,
    pub(super) committed_at: u64,
}

impl Load {
    pub(super) fn new(flags: &Flags, stopwatch: Stopwatch) -> Result<Self> {
        let random = fastrand::Rng::with_seed(flags.random_seed.cast_unsigned());
        let keys = Keys::new(flags, random.clone().fork())?;
        let payloads = Payloads::new(flags, random)?;
        Ok(Self {
            records: flags.records(payloads.usual_len())?,
            first_steady: Some(flags.warmup_records).filter(|warmup| *warmup > 0),
            gap: flags.rate().map(|rate| 1e6 / rate),
            payloads,
            keys,
            stopwatch,
            start: 0,
            transaction_age_max: flags.transaction_micros(),
            transaction_began_at: None,
            committed_at: 0,
        })
    }

    pub(super) fn send_all(&mut self, run: &mut Run) -> Result<()> {
        let (records, is_transactional) = (self.records, run.is_transactional());
        // Fencing earlier producers is no part of the measurement.
        run.begin().inspect_err(|_| run.count_unsent(records))?;
        self.start = self.stopwatch.now();
        for index in 0..records {
            self.wait_for_turn(index, run);
            if run.interrupt().is_raised() {
                bail!("interrupted after {index} of {records} records");
            }
            self.send(index, run)
                .inspect_err(|_| run.count_unsent(records - index))
                .with_context(|| format!("stopped at record {} of {records}", index + 1))?;
            if is_transactional {
                let left = records - index - 1;
                self.commit_if_due(run, left == 0).inspect_err(|_| run.count_unsent(left))?;
            }
        }
        Ok(())
    }

    #[inline]
    fn wait_for_turn(&self, index: u64, run: &Run) {
        let Some(gap) = self.gap else { return };
        let due = self.start.saturating_add((index as f64 * gap) as u64);
        while let left @ 1.. = due.saturating_sub(self.stopwatch.now())
            && !run.interrupt().is_raised()
        {
            thread::sleep(Duration::from_micros(left.min(SLEEP_MAX)));
        }
    }

    #[inline]
    fn send(&mut self, index: u64, run: &mut Run) -> Result<()> {
        run.check_cluster()?;
        let mut record = Record::new(self.payloads.of_record(index));
        if let Some(keys) = &mut self.keys {
            record = record.key(keys.of_record(index));
        }
        let is_steady = self.first_steady.is_some_and(|first| index >= first);
        Ok(run.send(record, Stamp { sent: self.stopwatch.now(), is_steady }.token())?)
    }

    fn commit_if_due(&mut self, run: &mut Run, is_last: bool) -> Result<()> {
        let now = self.stopwatch.now();
        let age = now.saturating_sub(*self.transaction_began_at.get_or_insert(now));
        if (is_last || age >= self.transaction_age_max) && !run.interrupt().is_raised() {
            run.commit()?;
            (self.transaction_began_at, self.committed_at) = (None, self.stopwatch.now());
        }
        Ok(())
    }
}
