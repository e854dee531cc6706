//! One run of a command: it starts the producer, accounts for every record, and decides the exit
//! status.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kuring::{Error, ErrorKind, Outcome, Producer, Record, Topic, Undelivered};
use kuring_testkit::Cluster;

use crate::console;
use crate::target::Target;

/// Waits for outcomes need no deadline of their own, since `delivery.timeout.ms` bounds them.
const NO_DEADLINE: Duration = Duration::MAX;
/// With `acks=0` a record counts as written before the broker has read it.
const ARRIVAL_WAIT_MAX: Duration = Duration::from_secs(5);

pub(crate) struct Run {
    producer: Producer,
    topic: Topic,
    /// After the producer, so that it is dropped last.
    embedded: Option<Cluster>,
    has_timed_out: Arc<AtomicBool>,
    accepted: u64,
    unsent: u64,
}

impl Run {
    /// `listener` hears each record's token and outcome, on the sender thread. It has been dropped
    /// when [`finish`](Self::finish) returns.
    pub(crate) fn start(
        target: &Target,
        topic: &str,
        mut listener: impl FnMut(u64, &Outcome<'_>) + Send + 'static,
    ) -> Result<Self> {
        let (builder, embedded) = target.open()?;
        let has_timed_out = Arc::new(AtomicBool::new(false));
        let flag = has_timed_out.clone();
        let builder = builder.listener(move |token, outcome| {
            if outcome.result().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
                flag.store(true, Relaxed);
            }
            listener(token, outcome);
        });
        let producer = builder.build()?;
        let topic = producer.topic(topic)?;
        let why = producer.io_uring_refusal().map(|why| format!(" (io_uring is refused: {why})"));
        console::note(format_args!("backend {}{}", producer.backend(), why.unwrap_or_default()));
        Ok(Self { producer, topic, embedded, has_timed_out, accepted: 0, unsent: 0 })
    }

    /// Fails once a record has timed out. To go on would cost that timeout again for every slabful
    /// of input, or with `--sync` for every line.
    #[inline]
    pub(crate) fn check_cluster(&self) -> Result<()> {
        ensure!(!self.has_timed_out.load(Relaxed), "an earlier record timed out");
        Ok(())
    }

    /// The caller counts a refused record with [`count_unsent`](Self::count_unsent).
    #[inline]
    pub(crate) fn send(&mut self, record: Record<'_>, token: u64) -> Result<(), Error> {
        self.topic.send(record.token(token))?;
        self.accepted += 1;
        Ok(())
    }

    pub(crate) fn count_unsent(&mut self, records: u64) {
        self.unsent += records;
    }

    /// Waits for the outcome of every record so far, without lingering.
    pub(crate) fn settle(&self) {
        // Each clone keeps its own account of failures, so `finish` still hears of them all.
        let _ = self.producer.clone().flush(NO_DEADLINE);
    }

    /// Waits for every outcome and reports the totals. `sending` is an error if it stopped early.
    pub(crate) fn finish(self, sending: Result<()>) -> ExitCode {
        if let Err(error) = &sending {
            console::note(format_args!("{error:#}"));
        }
        let closing = self.producer.close(NO_DEADLINE);
        if let Err(error) = &closing {
            console::note(error);
        }
        let Undelivered { not_written, unknown, pending, .. } = match &closing {
            Ok(()) => Undelivered::default(),
            Err(error) => match error.undelivered() {
                Some(undelivered) => undelivered,
                None => return ExitCode::FAILURE,
            },
        };
        let written = self.accepted - not_written - unknown - pending;
        if let Some(cluster) = &self.embedded {
            report_arrivals(cluster, written);
        }
        console::note(format_args!(
            "{written} records written, {} not written, {} unknown",
            not_written + self.unsent,
            unknown + pending
        ));
        let is_complete = sending.is_ok() && closing.is_ok() && self.unsent == 0;
        if is_complete { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

fn report_arrivals(cluster: &Cluster, expected: u64) {
    let start = Instant::now();
    while cluster.stats().records() < expected && start.elapsed() < ARRIVAL_WAIT_MAX {
        thread::sleep(Duration::from_millis(1));
    }
    let stats = cluster.stats();
    console::note(format_args!(
        "the embedded cluster received {} records in {} batches, {} bytes",
        stats.records(),
        stats.batches(),
        stats.batch_bytes()
    ));
}
