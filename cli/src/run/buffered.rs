//! What `buffer.path` changes in a run: an outage fails no record, and earlier runs' records are sent too.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kuring::{BufferReader, Producer};

use super::Totals;
use crate::buffer::Contents;
use crate::console;
use crate::target::{Opened, Settings};

/// How often a wait looks at whether records are still moving.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Buffered {
    path: PathBuf,
    /// How long to wait for a cluster that takes nothing.
    pub(super) patience: Duration,
    /// The records of earlier runs. They are known once this run has closed its producer.
    recovered: Totals,
    lost: u64,
}

impl Buffered {
    /// `None` if the settings name no buffer file.
    pub(super) fn adapt(settings: &mut Settings) -> Result<Option<Self>> {
        if settings.given("buffer.path").is_none() {
            return Ok(None);
        }
        let Opened { config, embedded, .. } = settings.clone().open()?;
        let Some(path) = config.buffer_path.map(PathBuf::from) else { return Ok(None) };
        // Building the producer says what is wrong with a file that cannot be read.
        if let (Some(_), Ok(reader)) = (embedded, BufferReader::open(&path)) {
            ensure!(
                Contents::of(&reader, &path)?.is_empty(),
                "the buffer file {path:?} holds records, which would be lost since --embedded \
                 stores nothing; name another file, or delete this one"
            );
        }
        // A record that times out leaves the file. So the run gives up in its place, and keeps it.
        settings.set("delivery.timeout.ms", "unlimited");
        // Their tokens are places in other inputs, and their failures are no lines of this one.
        settings.set("buffer.report.recovered", "false");
        Ok(Some(Self {
            path,
            patience: config.delivery_timeout,
            recovered: Totals::default(),
            lost: 0,
        }))
    }

    pub(super) fn greet(&self, producer: &Producer) {
        if let Some(records @ 1..) = producer.recovered().map(|found| found.records()) {
            console::remark(format_args!("recovered {records} records from {:?}", self.path));
        }
    }

    /// Given the failures of `all` records and of the run's `own`, returns the totals of its own.
    pub(super) fn divide(&mut self, producer: &Producer, all: Totals, own: Totals) -> Totals {
        let (records, lost) = producer.recovered().map_or((0, 0), |it| (it.records(), it.lost()));
        let mut recovered = Totals {
            written: 0,
            not_written: all.not_written.saturating_sub(own.not_written),
            unknown: all.unknown.saturating_sub(own.unknown),
            kept: all.kept.saturating_sub(own.kept),
        };
        recovered.written = records.saturating_sub(recovered.sum());
        (self.recovered, self.lost) = (recovered, lost);
        let written = producer.metrics().traffic.records_written.saturating_sub(recovered.written);
        Totals { written, ..own }
    }

    /// Says what became of the recovered records, and what the file holds now. Returns whether any
    /// record that was in the file is not in Kafka.
    pub(super) fn report(&self, own_kept: u64) -> bool {
        let Self { path, recovered, lost, .. } = self;
        let (kept, failed) = (own_kept + recovered.kept, recovered.failed());
        if recovered.sum() > 0 {
            let tell = if recovered.kept + failed == 0 { console::remark } else { console::note };
            tell(format!("from earlier runs, {recovered}, {} kept", recovered.kept));
        }
        if failed > 0 {
            console::note(format_args!(
                "{failed} failed records of earlier runs stay in {path:?}, and will not be sent; \
                 kuring buffer --drain --failed-file takes them out"
            ));
        }
        if kept > 0 {
            console::note(format_args!(
                "{kept} records are kept in {path:?}; do not send them again, since the next run \
                 with this buffer.path will, and so will kuring buffer --drain"
            ));
        }
        kept + failed + lost > 0
    }
}

/// Flushes until every record has its outcome, or none has had one for `patience`, and returns
/// whether they all have. It calls `meanwhile` now and then, and at the end.
pub(crate) fn await_outcomes(
    producer: &Producer,
    patience: Duration,
    mut meanwhile: impl FnMut(),
) -> bool {
    // Each clone keeps its own account of failures, so the caller's close still hears of them all.
    let (producer, mut moved) = (producer.clone(), (0, Instant::now()));
    loop {
        let flushed = producer.flush(WATCH_INTERVAL.min(patience));
        let pending = flushed.err().and_then(|it| it.undelivered()).map_or(0, |it| it.pending);
        meanwhile();
        if pending == 0 {
            return true;
        } else if pending != moved.0 {
            moved = (pending, Instant::now());
        } else if moved.1.elapsed() >= patience {
            console::note(format_args!("the cluster has taken no record for {patience:?}"));
            return false;
        }
    }
}

pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}
