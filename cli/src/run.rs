//! One run of a command: it starts the producer, accounts for every record, and decides the exit
//! status.

mod buffered;
mod client;
mod interrupt;
mod totals;

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use anyhow::{Context, Result, ensure};
use kuring::{Error, ErrorKind, Metrics, Outcome, Record, Recovery, State, Transaction};
use kuring_testkit::Cluster;

use self::buffered::Buffered;
pub(crate) use self::buffered::{await_outcomes, is_same_file};
use self::client::Client;
pub(crate) use self::interrupt::Interrupt;
pub(crate) use self::totals::Totals;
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
    buffered: Option<Buffered>,
    failures: Arc<Failures>,
    has_stopped: bool,
    request_size_max: usize,
    /// Accepted, and not yet in the totals.
    accepted: u64,
    totals: Totals,
}

/// What the listener has heard of the run's records that were not written.
#[derive(Default)]
struct Failures {
    has_timed_out: AtomicBool,
    totals: Mutex<Totals>,
}

impl Run {
    /// `listener` hears the token and outcome of each of this run's records, on the sender thread,
    /// unless the record is kept in a buffer file. It has been dropped when [`finish`](Self::finish)
    /// returns. From here on, Ctrl-C only raises the [`interrupt`](Self::interrupt), which the caller
    /// must watch.
    pub(crate) fn with_settings(
        mut settings: Settings,
        topic: &str,
        mut listener: impl FnMut(u64, &Outcome<'_>) + Send + 'static,
    ) -> Result<Self> {
        let buffered = Buffered::adapt(&mut settings)?;
        let Opened { builder, config, embedded } = settings.open()?;
        let failures = Arc::new(Failures::default());
        let heard = failures.clone();
        let builder = builder.listener(move |token, outcome| {
            if let Err(error) = outcome.result() {
                heard.add(error);
                if error.kind() == ErrorKind::Kept {
                    return;
                }
            }
            listener(token, outcome);
        });
        let client = Client::build(builder, config.transactional_id.is_some(), topic)?;
        let watched = client.clone();
        let interrupt = Interrupt::watch(move || interrupt::close_when_stalled(&watched))
            .context("cannot watch for Ctrl-C")?;
        console::remark(format_args!("backend {}", client.describe_backend()));
        if let (Some(buffered), Client::Plain(producer, _)) = (&buffered, &client) {
            buffered.greet(producer);
        }
        Ok(Self {
            transaction: None,
            client,
            embedded,
            interrupt,
            buffered,
            failures,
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
    /// long as the records themselves may wait. A run with a buffer file needs no cluster to start.
    pub(crate) fn await_cluster(&self, timeout: Duration) -> Result<()> {
        if self.buffered.is_some() {
            return Ok(());
        }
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
        ensure!(!self.failures.has_timed_out.load(Relaxed), "an earlier record timed out");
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

    /// Sends records that have their tokens. Returns how many were accepted, and why the next was
    /// refused if it was. It also stops, with no error, where it `minds_timeouts` and
    /// [`check_cluster`](Self::check_cluster) would fail, or if it would have to begin a transaction.
    pub(crate) fn send_all<'a>(
        &mut self,
        records: impl Iterator<Item = Record<'a>>,
        minds_timeouts: bool,
    ) -> (usize, Option<Error>) {
        let has_timed_out = &self.failures.has_timed_out;
        let records = records.take_while(|_| !(minds_timeouts && has_timed_out.load(Relaxed)));
        let sent = match (&self.client, &self.transaction) {
            (Client::Plain(_, topic), _) => topic.send_all(records),
            (Client::Transactional(_, topic), Some(open)) => open.send_all(topic, records),
            (Client::Transactional(..), None) => return (0, None),
        };
        let (accepted, refusal) = match sent {
            Ok(deliveries) => (deliveries.count(), None),
            Err(stopped) => (stopped.accepted(), Some(stopped.into())),
        };
        self.accepted += accepted as u64;
        (accepted, refusal)
    }

    pub(crate) fn count_unsent(&mut self, records: u64) {
        self.totals.not_written += records;
    }

    /// Waits for the outcome of every record so far, without lingering. Not for transactions.
    pub(crate) fn settle(&self) {
        let Client::Plain(producer, _) = &self.client else { return };
        // Each clone keeps its own account of failures, so `finish` still hears of them all.
        let _ = match &self.buffered {
            None => producer.clone().flush(NO_DEADLINE),
            Some(buffered) if await_outcomes(producer, buffered.patience, || ()) => Ok(()),
            // The records never time out, so only a close gives them an outcome.
            Some(_) => producer.clone().close(Duration::ZERO),
        };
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
        let totals = self.totals;
        if let Some(cluster) = &self.embedded {
            report_arrivals(cluster, totals.written);
        }
        let has_failed = self.has_stopped || !is_closed || totals.failed() > 0;
        let has_left_records = self.buffered.as_ref().is_some_and(|it| it.report(totals.kept));
        let tell = if has_failed || has_left_records { console::note } else { console::remark };
        tell(match self.buffered {
            Some(_) => format!("{totals}, {} kept", totals.kept),
            None => totals.to_string(),
        });
        self.interrupt.exit_code(has_failed, has_left_records)
    }

    /// Moves the records that no transaction has accounted for into the totals. Returns false if the
    /// close has failed in a way that the totals may not show.
    fn close(&mut self) -> bool {
        if self.buffered.is_some() {
            self.settle();
            // On another cluster than the file's, every record is kept, and yet it is no outage.
            self.has_stopped |= self.client.state() == State::Fatal;
        }
        let closing = self.client.close(NO_DEADLINE).inspect_err(|error| console::note(error));
        let Client::Plain(producer, _) = &self.client else { return closing.is_ok() };
        let heard = *self.failures.totals();
        let own = match &mut self.buffered {
            Some(buffered) => buffered.divide(producer, Totals::of_failures(&closing), heard),
            None => Totals { written: producer.metrics().traffic.records_written, ..heard },
        };
        self.totals.written += own.written;
        self.totals.not_written += own.not_written;
        self.totals.unknown += own.unknown + self.accepted.saturating_sub(own.sum());
        self.totals.kept += own.kept;
        closing.err().is_none_or(|error| error.kind() == ErrorKind::Undelivered)
    }
}

impl Failures {
    #[cold]
    fn add(&self, error: &Error) {
        self.totals().count_failure(error);
        if error.kind() == ErrorKind::TimedOut {
            self.has_timed_out.store(true, Relaxed);
        }
    }

    fn totals(&self) -> MutexGuard<'_, Totals> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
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
