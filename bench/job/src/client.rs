//! What a producer must do to be measured, and where it tells of outcomes.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::Job;

/// How long a client may wait for the broker before the run fails.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The name of the header that has a record's [`trace`](Outgoing::trace).
pub const TRACEPARENT: &str = "traceparent";
/// The other header, which is the same in each record.
pub const CONTENT_TYPE: (&str, &[u8]) = ("content-type", b"application/json");

/// A producer under test.
pub trait Client: Sized + Sync + 'static {
    /// Builds it from the job's address, topics and settings.
    fn connect(job: &Job) -> Result<Self>;

    /// Its version, and the interface that is used.
    fn version(&self) -> String;

    /// Sends and asks for no outcome, waiting for room if need be.
    ///
    /// Inline it, as a program's own send would be. A call passes the record through memory, and
    /// reading it back stalls the processor for some nanoseconds.
    fn send(&self, record: Outgoing) -> Result<()>;

    /// The same for a few hundred records, in a job that [is in bursts](Job::is_in_bursts).
    fn send_burst(&self, mut records: impl ExactSizeIterator<Item = Outgoing>) -> Result<()> {
        records.try_for_each(|record| self.send(record))
    }

    /// Sends, and calls [`heard`] once the record is written.
    fn send_heard(&self, _record: Outgoing) -> Result<()> {
        bail!("this client hears no outcomes")
    }

    /// Sends, and returns once the record is written.
    fn send_and_wait(&self, record: Outgoing) -> Result<()> {
        self.send(record)?;
        self.flush()
    }

    /// Sends from a task, and is ready once the record is written.
    fn send_awaited(&self, _record: Outgoing) -> impl Future<Output = Result<()>> + Send {
        async { bail!("this client is not set up for tasks") }
    }

    /// Where those tasks run, if the client has a runtime for its own.
    fn runtime(&self) -> Option<&tokio::runtime::Runtime> {
        None
    }

    /// Does the client's chores. It is called every few hundred sends, outside their timing.
    fn tend(&self) -> Result<()> {
        Ok(())
    }

    /// Waits for the outcome of every record.
    fn flush(&self) -> Result<()>;

    /// Calls `sends` within a transaction, and commits it.
    fn transact(&self, _sends: impl FnOnce() -> Result<()>) -> Result<()> {
        bail!("this client is not set up for transactions")
    }
}

/// A record to send.
#[derive(Clone, Copy, Debug)]
pub struct Outgoing {
    /// Counts from 0 in each pass, if one thread sends.
    pub number: u64,
    /// An index into the job's topics.
    pub topic: usize,
    /// `None` leaves it to the client.
    pub partition: Option<i32>,
    /// The key, if the job has keys.
    pub key: Option<&'static [u8]>,
    /// The value.
    pub value: &'static [u8],
    /// If the job has headers, the value of [`TRACEPARENT`], which [`CONTENT_TYPE`] follows.
    pub trace: Option<&'static [u8]>,
}

/// Notes that the record with this number is written. Only one thread at a time may call it,
/// unless the job is paced.
#[inline]
pub fn heard(number: u64) {
    match OUTCOMES.times.get() {
        Some(times) => times.ns[number as usize].store(times.now_ns(), Relaxed),
        None => OUTCOMES.count.store(OUTCOMES.count.load(Relaxed) + 1, Relaxed),
    }
}

/// Aligned, so that no sending thread reads the cache line that `heard` writes.
#[repr(align(128))]
pub(crate) struct Outcomes {
    pub(crate) count: AtomicU64,
    /// A paced job has these in place of the count.
    pub(crate) times: OnceLock<Times>,
}

pub(crate) static OUTCOMES: Outcomes =
    Outcomes { count: AtomicU64::new(0), times: OnceLock::new() };

pub(crate) struct Times {
    pub(crate) origin: Instant,
    /// When each record was heard of, or [`UNHEARD`].
    pub(crate) ns: Vec<AtomicU64>,
}

pub(crate) const UNHEARD: u64 = u64::MAX;

impl Times {
    pub(crate) fn now_ns(&self) -> u64 {
        self.origin.elapsed().as_nanos() as u64
    }
}
