//! One run of a command: it starts the producer, accounts for every record, and decides the exit
//! status.

mod client;
mod interrupt;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result, ensure};
use kuring::{Error, ErrorKind, Metrics, Outcome, Record, Recovery, Transaction};
use kuring_testkit::Cluster;

use self::client::Client;
pub(crate) use self::interrupt::Interrupt;
use crate::console;
use crate::target::{Opened, Settings};

/// Waits for outcomes need no deadline of their own, since `delivery.timeout.ms` bounds them.
const NO_DEADLINE: Duration = Duration::MAX;
/// With `acks=0` a record counts as written before the broker has read it.
const ARRIVAL_WAIT_MAX: Duration = Duration::from_secs(5);

/// With a `transactional.id`, a send opens a transaction if none is open, and a record counts as
/// written once it is committed.
pub(crate) struct Run {
    transaction: Option<Transaction>,
    client: Client,
    /// After the producer, so that it is dropped last.
    embedded: Option<Cluster>,
    interrupt: Interrupt,
    has_timed_out: Arc<AtomicBool>,
    has_stopped: bool,
    request_size_max: usize,
    /// Accepted, and not yet in the totals.
    accepted: u64,
    totals: Totals,
}

#[derive(Default)]
struct Totals {
    written: u64,
    not_written: u64,
    unknown: u64,
}

impl Run {
    /// `listener` hears each record's token and outcome, on the sender thread. It has been dropped
    /// when [`finish`](Self::finish) returns. From here on, Ctrl-C only raises the
    /// [`interrupt`](Self::interrupt), which the caller must watch.
    pub(crate) fn with_settings(
        settings: Settings,
        topic: &str,
        mut listener: impl FnMut(u64, &Outcome<'_>) + Send + 'static,
    ) -> Result<Self> {
        let Opened { builder, config, embedded } = settings.open()?;
        let has_timed_out = Arc::new(AtomicBool::new(false));
        let flag = has_timed_out.clone();
        let builder = builder.listener(move |token, outcome| {
            if outcome.result().is_err_and(|error| error.kind() == ErrorKind::TimedOut) {
                flag.store(true, Relaxed);
            }
            listener(token, outcome);
        });
        let client = Client::build(builder, config.transactional_id.is_some(), topic)?;
        let interrupt = Interrupt::watch(client.clone()).context("cannot watch for Ctrl-C")?;
        console::remark(format_args!("backend {}", client.describe_backend()));
        Ok(Self {
            transaction: None,
            client,
            embedded,
            interrupt,
            has_timed_out,
            request_size_max: config.request_size_max,
            has_stopped: false,
            accepted: 0,
            totals: Totals::default(),
        })
    }

    pub(crate) fn request_size_max(&self) -> usize {
        self.request_size_max
    }

    pub(crate) fn is_transactional(&self) -> bool {
        matches!(self.client, Client::Transactional(..))
    }

    /// Ctrl-C or SIGTERM.
    #[inline]
    pub(crate) fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// Gives the producer's metrics whenever it is called, also after [`finish`](Self::finish).
    pub(crate) fn metrics_source(&self) -> impl Fn() -> Metrics + Send + Sync + use<> {
        let client = self.client.clone();
        move || client.metrics()
    }

    /// Fails if no broker answers within `timeout`, or a transactional run is not ready by then. A
    /// cluster that answers, and is only slow to give the topic, a leader or a producer id, has as
    /// long as the records themselves may wait.
    pub(crate) fn await_cluster(&self, timeout: Duration) -> Result<()> {
        let may_go_on = |error: &Error| {
            let has_answered = !self.client.metrics().brokers.is_empty();
            error.kind() == ErrorKind::TimedOut && has_answered && !self.is_transactional()
        };
        match self.client.await_topic(timeout) {
            Err(error) if !may_go_on(&error) => Err(error.into()),
            _ => Ok(()),
        }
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
        let record = record.token(token);
        match (&self.client, &self.transaction) {
            (Client::Plain(_, topic), _) => topic.send(record),
            (Client::Transactional(_, topic), Some(open)) => open.send(topic, record),
            (Client::Transactional(producer, topic), None) => {
                self.transaction.insert(producer.begin()?).send(topic, record)
            }
        }?;
        self.accepted += 1;
        Ok(())
    }

    pub(crate) fn count_unsent(&mut self, records: u64) {
        self.totals.not_written += records;
    }

    /// Waits for the outcome of every record so far, without lingering. Not for transactions.
    pub(crate) fn settle(&self) {
        if let Client::Plain(producer, _) = &self.client {
            // Each clone keeps its own account of failures, so `finish` still hears of them all.
            let _ = producer.clone().flush(NO_DEADLINE);
        }
    }

    /// Opens a transaction, unless one is open or the run has none. The first waits until earlier
    /// producers are fenced.
    pub(crate) fn begin(&mut self) -> Result<()> {
        if let (Client::Transactional(producer, _), None) = (&self.client, &self.transaction) {
            self.transaction = Some(producer.begin().context("cannot begin a transaction")?);
        }
        Ok(())
    }

    /// Commits the open transaction, if there is one. One that cannot be committed is aborted.
    pub(crate) fn commit(&mut self) -> Result<()> {
        let Some(transaction) = &self.transaction else { return Ok(()) };
        let result = transaction.commit();
        let total = match &result {
            Ok(()) => &mut self.totals.written,
            Err(error) if error.kind() == ErrorKind::InDoubt => &mut self.totals.unknown,
            Err(_) => &mut self.totals.not_written,
        };
        *total += mem::take(&mut self.accepted);
        if result.as_ref().is_err_and(|error| error.recovery() == Some(Recovery::Abort)) {
            self.abort();
        }
        self.transaction = None;
        result.context("cannot commit the transaction")
    }

    /// Aborts the open transaction, if there is one, and says so.
    pub(crate) fn abort(&mut self) {
        let Some(transaction) = self.transaction.take() else { return };
        self.totals.not_written += mem::take(&mut self.accepted);
        match transaction.abort() {
            Ok(()) => console::note("the transaction is aborted"),
            Err(error) => console::note(format_args!(
                "the transaction is not committed, and its abort is left to the cluster: {error}"
            )),
        }
    }

    /// Says why sending ends early, and makes the run a failure.
    pub(crate) fn stop(&mut self, why: &anyhow::Error) {
        console::note_error(why);
        self.has_stopped = true;
    }

    /// Commits the open transaction if all has gone well, and otherwise aborts it. Returns whether
    /// one was committed.
    pub(crate) fn conclude_transaction(&mut self) -> bool {
        let is_whole = !self.has_stopped && self.totals.not_written == 0;
        if self.transaction.is_some() && is_whole && !self.interrupt.is_raised() {
            return self.commit().inspect_err(|error| self.stop(error)).is_ok();
        }
        self.abort();
        false
    }

    /// Concludes any transaction, waits for every outcome and reports the totals. `sending` is an
    /// error if it stopped early.
    pub(crate) fn finish(mut self, sending: Result<()>) -> ExitCode {
        if let Err(error) = &sending {
            self.stop(error);
        }
        self.conclude_transaction();
        let is_closed = self.close();
        let Totals { written, not_written, unknown } = self.totals;
        if let Some(cluster) = &self.embedded {
            report_arrivals(cluster, written);
        }
        let is_complete = !self.has_stopped && is_closed && not_written + unknown == 0;
        let tell = if is_complete { console::remark } else { console::note };
        tell(format!("{written} records written, {not_written} not written, {unknown} unknown"));
        ExitCode::from(self.interrupt.exit_status().unwrap_or(u8::from(!is_complete)))
    }

    /// Moves the records that no transaction has accounted for into the totals.
    fn close(&mut self) -> bool {
        let closing = self.client.close(NO_DEADLINE).inspect_err(|error| console::note(error));
        if !self.is_transactional() {
            let traffic = self.client.metrics().traffic;
            self.totals.written += traffic.records_written;
            self.totals.not_written += traffic.records_not_written;
            self.totals.unknown +=
                self.accepted.saturating_sub(traffic.records_written + traffic.records_not_written);
        }
        closing.is_ok()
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
