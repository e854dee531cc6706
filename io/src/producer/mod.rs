//! `Producer`, the handle that owns the sender thread, with its flush, mark and close.
//!
//! Like every public handle, it reaches the sender only through the core's `Accumulator`, and waits
//! through `runtime`.

mod driver;
mod mark;
mod reported;
mod scope;

use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread::JoinHandle;
use std::time::Duration;

use kuring_core::accumulator::{Accumulator, Flushed, Pending, Recovered, Seen};
use kuring_core::base::time::Time;
use kuring_core::metrics::{Metrics, Status};
use kuring_core::types::cluster::{ClusterInfo, PartitionInfo, TopicList};
use kuring_core::types::error::Error;
use kuring_core::types::in_place::ValueWriter;
use kuring_core::types::outcome::QueueId;
use kuring_core::types::record::Record;

pub use driver::Driver;
pub use mark::Mark;
pub use scope::Scope;

use self::reported::ReportedFailures;
use crate::delivery::Delivery;
use crate::net::Backend;
use crate::outcome_queue::OutcomeQueue;
use crate::runtime::blocking::{self, CLOSE_GRACE, GRACE};
use crate::runtime::driven::Driven;
use crate::runtime::event_loop::Plan;
use crate::runtime::sender_thread::{self, Started};
use crate::runtime::yielding;
use crate::sys::clock;
use crate::sys::mutex::lock;
use crate::topic::{Topic, TrySendError};

/// How much longer a close waits for a buffer file to reach its disk. The file is locked until then.
const SYNC_GRACE: Duration = Duration::from_secs(60);

/// A connection to one Kafka cluster, with its slab and its sender thread.
///
/// Make one for a process and share it: it is cheap to clone, and any thread may use it. Dropping
/// the last clone is a [`close`](Self::close) that may take up to `request.timeout.ms`, and that
/// logs what it could not deliver. In async code, call [`close_async`](Self::close_async) first.
///
/// Every call that waits has an async twin, which runs on any executor and keeps the same deadline
/// without that executor's timer.
///
/// A forked child does not have the sender thread. There every call on an inherited producer fails
/// at once as [`Closed`](crate::ErrorKind::Closed), and the child may build a producer of its own.
pub struct Producer {
    shared: Arc<Shared>,
    reported: ReportedFailures,
    /// Where the tokens of its topics go.
    queue: QueueId,
}

/// What all clones of a producer share.
struct Shared {
    started: Started,
    thread: Mutex<Option<JoinHandle<()>>>,
    block_max: Duration,
    /// How long dropping the last clone may flush: `request.timeout.ms`. That is time for one
    /// attempt, and a dead cluster does not hold up an exit for `delivery.timeout.ms`.
    drop_timeout: Duration,
    /// The failures that have been reported to any handle.
    seen: Arc<Mutex<Seen>>,
}

impl Producer {
    /// A handle for sending to a topic. It returns at once, and the search for the topic's
    /// partitions goes on in the background. Keep the handle: this call takes a lock, and sending
    /// through the handle does not.
    ///
    /// # Errors
    /// [`InvalidTopic`](crate::ErrorKind::InvalidTopic) unless the name is 1 to 249 ASCII letters,
    /// digits, `.`, `_` and `-`, and is not `.` or `..`.
    pub fn topic(&self, name: &str) -> Result<Topic, Error> {
        Ok(Topic::new(
            self.accumulator().clone(),
            self.accumulator().topic(name)?,
            self.shared.block_max,
            self.queue,
        ))
    }

    /// A clone of this handle with an [`OutcomeQueue`] of its own, as for one shard of a server.
    ///
    /// The tokens of the records that are sent through the new handle, its clones and their topics
    /// go to that queue alone. Other handles' tokens go where they did, and all handles still share
    /// their batches, their connections and `buffer.memory`.
    ///
    /// A queue lasts only as long as its process. The tokens of records that are
    /// [recovered](Self::recovered) from `buffer.path` go to the listener, or to the queue of
    /// [`build_polled`](crate::Builder::build_polled), whichever handle sent them.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use kuring::{Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// let producer = Producer::builder(cluster.bootstrap()).build()?;
    /// let (first, mut first_outcomes) = producer.with_outcome_queue()?;
    /// let (second, mut second_outcomes) = producer.with_outcome_queue()?;
    /// first.send("ticks", Record::new("101.5").token(1))?;
    /// second.send("ticks", Record::new("101.6").token(2))?;
    /// producer.flush(Duration::from_secs(10))?;
    ///
    /// assert_eq!(first_outcomes.poll(64, |token, _| assert_eq!(token, 1)), 1);
    /// assert_eq!(second_outcomes.poll(64, |token, _| assert_eq!(token, 2)), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`System`](crate::ErrorKind::System) if the process can open no more descriptors, and
    /// [`Config`](crate::ErrorKind::Config) if the producer has made 32,766 queues, dropped or not.
    pub fn with_outcome_queue(&self) -> Result<(Self, OutcomeQueue), Error> {
        let (queue, outcomes) = OutcomeQueue::add_to(self.accumulator().clone())?;
        Ok((Self { queue, ..self.clone() }, outcomes))
    }

    /// Short for `topic(name)?.send(record)`. It takes a lock to find the topic.
    ///
    /// A topic with no handle is forgotten after `metadata.max.idle.ms`, or sooner if over 2,000
    /// are idle. Its next record then waits for its partitions again. One that was forgotten early
    /// and comes back is then kept for the whole of `metadata.max.idle.ms`.
    pub fn send<W: ValueWriter>(
        &self,
        topic: &str,
        record: Record<'_, W>,
    ) -> Result<Delivery, Error> {
        self.topic_for_send(topic)?.send(record)
    }

    /// The async twin of [`send`](Self::send).
    pub async fn send_async<W: ValueWriter>(
        &self,
        topic: &str,
        record: Record<'_, W>,
    ) -> Result<Delivery, Error> {
        self.topic_for_send(topic)?.send_async(record).await
    }

    /// Short for `topic(name)?.try_send(record)`, and hands the record back for a bad name too. It
    /// never waits, but it takes a lock to find the topic, and allocates for a new one.
    ///
    /// With `metadata.wait=false` it takes a record for any topic. Otherwise it refuses one as
    /// [`NotReady`](crate::ErrorKind::NotReady) until the topic's partitions are known.
    ///
    /// ```
    /// # use kuring::{Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// let producer = Producer::builder(cluster.bootstrap()).set("metadata.wait", "false").build()?;
    /// let delivery = producer.try_send("visits", Record::new("/home"))?;
    /// assert_eq!(delivery.wait()?.offset(), Some(0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[expect(clippy::result_large_err, reason = "boxing the record would allocate")]
    pub fn try_send<'a, W: ValueWriter>(
        &self,
        topic: &str,
        record: Record<'a, W>,
    ) -> Result<Delivery, TrySendError<'a, W>> {
        match self.topic_for_send(topic) {
            Ok(topic) => topic.try_send(record),
            Err(error) => Err(TrySendError { error, record }),
        }
    }

    /// A topic's partitions as the producer last heard of them, which is at most
    /// `metadata.max.age.ms` ago while the cluster answers.
    ///
    /// # Errors
    /// For a topic that it has not heard of yet, it waits and fails as a [`send`](Self::send) does.
    pub fn partitions_for(&self, topic: &str) -> Result<Vec<PartitionInfo>, Error> {
        self.topic(topic)?.partitions()
    }

    /// The async twin of [`partitions_for`](Self::partitions_for).
    pub async fn partitions_for_async(&self, topic: &str) -> Result<Vec<PartitionInfo>, Error> {
        self.topic(topic)?.partitions_async().await
    }

    /// The cluster's id, controller and brokers as the producer last heard of them.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if no broker has ever answered, after `max.block.ms`.
    pub fn cluster(&self) -> Result<ClusterInfo, Error> {
        let deadline = clock::now() + self.shared.block_max;
        blocking::call(self.accumulator(), deadline, self.describe_cluster_until(deadline))?
    }

    /// The async twin of [`cluster`](Self::cluster).
    pub async fn cluster_async(&self) -> Result<ClusterInfo, Error> {
        let deadline = clock::now() + self.shared.block_max;
        yielding::call(self.accumulator(), deadline, self.describe_cluster_until(deadline)).await?
    }

    /// Asks a broker for every topic that this client may describe, and gives their partitions by
    /// the topics' names. The producer keeps nothing of the topics that it does not use.
    ///
    /// ```
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// cluster.create_topic("orders", 6)?;
    /// let producer = kuring::Producer::builder(cluster.bootstrap()).build()?;
    /// assert_eq!(producer.list_topics()?["orders"].len(), 6);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after `max.block.ms` if no broker answers, or the
    /// answer passes 100,000 topics or 64 MiB. [`Authentication`](crate::ErrorKind::Authentication)
    /// if TLS or the login fails.
    pub fn list_topics(&self) -> Result<BTreeMap<String, Vec<PartitionInfo>>, Error> {
        let deadline = clock::now() + self.shared.block_max;
        blocking::call(self.accumulator(), deadline, self.list_topics_until(deadline))?
    }

    /// The async twin of [`list_topics`](Self::list_topics).
    pub async fn list_topics_async(&self) -> Result<BTreeMap<String, Vec<PartitionInfo>>, Error> {
        let deadline = clock::now() + self.shared.block_max;
        yielding::call(self.accumulator(), deadline, self.list_topics_until(deadline)).await?
    }

    /// Ends the linger of every record accepted so far, from any thread, and returns at once. Call it
    /// at the end of a burst, which then leaves as one batch for each partition.
    ///
    /// It never takes a lock, allocates or frees. It makes a system call only to wake a sender that
    /// is asleep. Later records linger as usual.
    ///
    /// ```
    /// # use kuring::{Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// let producer = Producer::builder(cluster.bootstrap()).set("linger.ms", 60_000).build()?;
    /// let fills = producer.topic("fills")?;
    /// fills.send(Record::new("100 at 101.5"))?;
    /// let last = fills.send(Record::new("200 at 101.6"))?;
    /// producer.send_now();
    /// assert_eq!(last.wait()?.offset(), Some(1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn send_now(&self) {
        self.accumulator().send_now(clock::now());
    }

    /// Sends without lingering every record accepted so far, and waits for their outcomes.
    ///
    /// `Ok` means that each of them was written, or that this caller has already been told of its
    /// failure. So `producer.flush(timeout)?; save(position)` is safe. A failure is reported once to
    /// each caller, and that caller's next flush is `Ok` again.
    ///
    /// # Sharing a producer
    /// A caller is one thread, or for a call that is awaited one task, on one clone of the producer.
    /// Nothing records who sent a record, so every caller is told of every failure, even one that
    /// another caller has heard of, or that is older than the caller itself. A thread or task that
    /// wants to hear only of later ones flushes once before it sends, and ignores that result. A new
    /// clone does not repeat an error to the thread or task that owned the original. To hear only of
    /// your own records, use a [`Scope`].
    ///
    /// A task is known by its waker, on whichever thread it runs. A future that is given a waker of
    /// its own, as in a `FuturesUnordered` or by some `block_on`s, is a new caller each time.
    ///
    /// Work that shares one thread or one waker counts as one caller: jobs of a thread pool, tasks
    /// that use the blocking calls, and futures that are joined in one task. Give each of those a
    /// clone of its own, made before it sends.
    ///
    /// # Errors
    /// [`Undelivered`](crate::ErrorKind::Undelivered) if any record, from any thread and with or
    /// without a [`Delivery`], has failed and this caller has not been told.
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if some have no outcome after `timeout`; they are
    /// still being sent. [`Error::undelivered`] has the numbers.
    pub fn flush(&self, timeout: Duration) -> Result<(), Error> {
        blocking::may_wait()?;
        self.accumulator().check_process()?;
        let (call, deadline) = (self.reported.begin_call(), clock::now() + timeout);
        let reply = blocking::wait(deadline, GRACE, self.accumulator().flush(deadline));
        call.result_for_thread(self.shared.flushed(reply)?)
    }

    /// The async twin of [`flush`](Self::flush).
    pub async fn flush_async(&self, timeout: Duration) -> Result<(), Error> {
        self.accumulator().check_process()?;
        let (call, deadline) = (self.reported.begin_call(), clock::now() + timeout);
        let reply = yielding::wait(deadline, GRACE, self.accumulator().flush(deadline)).await;
        let flushed = self.shared.flushed(reply)?;
        call.result_for_task(&this_task().await, flushed)
    }

    /// Asks what [`flush`](Self::flush) does, without waiting and without hurrying any batch. For
    /// checkpoints: save a position once the mark made after it says `Ok`.
    pub fn mark(&self) -> Mark {
        Mark::new(self.accumulator(), &self.reported)
    }

    /// Fails every record that cannot have reached a broker's log with
    /// [`Purged`](crate::ErrorKind::Purged), and returns how many there were.
    ///
    /// In each partition it stops at the newest batch that is in flight or in doubt; that batch and
    /// older ones go on as before. The outcomes of the purged records are delivered before this
    /// returns, ahead of theirs.
    ///
    /// # Errors
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if the sender has not finished after `timeout`,
    /// for instance because of slow callbacks. The purge still takes place.
    pub fn purge(&self, timeout: Duration) -> Result<u64, Error> {
        let purged = self.purge_unsent(None);
        blocking::call(self.accumulator(), clock::now() + timeout, purged)?
    }

    /// The async twin of [`purge`](Self::purge).
    pub async fn purge_async(&self, timeout: Duration) -> Result<u64, Error> {
        yielding::call(self.accumulator(), clock::now() + timeout, self.purge_unsent(None)).await?
    }

    /// Like [`purge`](Self::purge), for the records of one topic, including those that wait for its
    /// partitions. It leaves all other topics alone, and asks the cluster nothing.
    ///
    /// # Errors
    /// As for `purge`, and [`InvalidTopic`](crate::ErrorKind::InvalidTopic) for an illegal name.
    pub fn purge_topic(&self, topic: &str, timeout: Duration) -> Result<u64, Error> {
        blocking::call(self.accumulator(), clock::now() + timeout, self.purge_unsent(Some(topic)))?
    }

    /// The async twin of [`purge_topic`](Self::purge_topic).
    pub async fn purge_topic_async(&self, topic: &str, timeout: Duration) -> Result<u64, Error> {
        let purged = self.purge_unsent(Some(topic));
        yielding::call(self.accumulator(), clock::now() + timeout, purged).await?
    }

    /// Refuses further records, flushes for up to `timeout`, fails what is left, and stops the
    /// sender. Sends that are waiting return [`Closed`](crate::ErrorKind::Closed).
    ///
    /// When it returns, every outcome has been delivered. It may be called again, and from several
    /// threads at once; the earliest deadline holds.
    ///
    /// With `buffer.path`, what is left stays in the file for the next producer, and has the outcome
    /// [`Kept`](crate::ErrorKind::Kept). [`Error::undelivered`] counts those records apart.
    ///
    /// # Errors
    /// [`Undelivered`](crate::ErrorKind::Undelivered) as for [`flush`](Self::flush).
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if a listener, compression, or a thread that has
    /// stalled inside a send still holds up the sender a second after `timeout`; the close then
    /// finishes in the background. From a listener it begins the close and returns
    /// [`WouldDeadlock`](crate::ErrorKind::WouldDeadlock).
    pub fn close(&self, timeout: Duration) -> Result<(), Error> {
        self.accumulator().check_process()?;
        let call = self.reported.begin_call();
        call.result_for_thread(self.shared.close(timeout)?)
    }

    /// The async twin of [`close`](Self::close). Once it has been polled, the close goes on even if
    /// the future is dropped.
    pub async fn close_async(&self, timeout: Duration) -> Result<(), Error> {
        self.accumulator().check_process()?;
        let (call, deadline) = (self.reported.begin_call(), clock::now() + timeout);
        let mut reply = pin!(self.accumulator().close(deadline));
        let is_answered = yielding::wait(deadline, CLOSE_GRACE, &mut reply).await.is_some()
            || (self.accumulator().is_closing_file()
                && yielding::wait(deadline, SYNC_GRACE, reply).await.is_some());
        let flushed =
            if is_answered { self.accumulator().flushed(None) } else { self.shared.unanswered() };
        call.result_for_task(&this_task().await, flushed)
    }

    /// What the producer found in the file at `buffer.path`, or `None` without that setting.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use kuring::{Producer, Record};
    /// # let cluster = kuring_testkit::Cluster::start(1)?;
    /// # let path = std::env::temp_dir().join(format!("kuring-doc-{}", std::process::id()));
    /// let builder = Producer::builder(cluster.bootstrap())
    ///     .set("buffer.path", path.to_string_lossy())
    ///     .listener(|line, outcome| println!("line {line}: {:?}", outcome.result()));
    /// let producer = builder.clone().build()?;
    /// producer.send("lines", Record::new("first").token(1))?;
    /// producer.close(Duration::from_secs(10))?;
    ///
    /// let producer = builder.build()?;
    /// assert_eq!(producer.recovered().and_then(|found| found.last_token()), Some(1));
    /// # std::fs::remove_file(path)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn recovered(&self) -> Option<Recovered<'_>> {
        self.accumulator().recovered()
    }

    /// The producer's health, for a readiness probe. It never waits or takes a lock.
    pub fn status(&self) -> Status {
        self.accumulator().status(clock::now())
    }

    /// A snapshot of the producer's counters. [`Metrics::to_prometheus`] gives its text form.
    pub fn metrics(&self) -> Metrics {
        self.accumulator().metrics(clock::now())
    }

    /// How the sender thread does its I/O.
    pub fn backend(&self) -> Backend {
        self.shared.started.backend
    }

    /// Why io_uring is not in use, if `io.backend=auto` tried it and fell back to poll.
    pub fn io_uring_refusal(&self) -> Option<&io::Error> {
        self.shared.started.io_uring_refusal.as_ref()
    }

    pub(crate) fn start(plan: Plan) -> Result<Self, Error> {
        let (block_max, drop_timeout) = (plan.config.block_max, plan.config.broker_timeout);
        let (started, thread) = sender_thread::spawn(plan)?;
        Ok(Self::new(started, Some(thread), block_max, drop_timeout))
    }

    pub(crate) fn start_driven(plan: Plan) -> Result<(Self, Driver), Error> {
        let (block_max, drop_timeout) = (plan.config.block_max, plan.config.broker_timeout);
        let (started, driven) = Driven::start(plan)?;
        Ok((Self::new(started, None, block_max, drop_timeout), Driver::new(driven)))
    }

    fn new(
        started: Started,
        thread: Option<JoinHandle<()>>,
        block_max: Duration,
        drop_timeout: Duration,
    ) -> Self {
        let (thread, reported) = (Mutex::new(thread), ReportedFailures::default());
        let shared =
            Shared { started, thread, block_max, drop_timeout, seen: reported.to_anyone.clone() };
        Self { shared: Arc::new(shared), reported, queue: QueueId::OWN }
    }

    pub(crate) fn accumulator(&self) -> &Arc<Accumulator> {
        &self.shared.started.accumulator
    }

    fn topic_for_send(&self, name: &str) -> Result<Topic, Error> {
        self.topic(name).inspect_err(|error| self.accumulator().count_refusal(error))
    }

    async fn describe_cluster_until(&self, deadline: Time) -> Result<ClusterInfo, Error> {
        self.accumulator()
            .describe_cluster(deadline)
            .await
            .ok_or_else(|| self.accumulator().why_gone())?
    }

    async fn list_topics_until(&self, deadline: Time) -> Result<TopicList, Error> {
        self.accumulator()
            .list_topics(deadline)
            .await
            .ok_or_else(|| self.accumulator().why_gone())?
    }

    async fn purge_unsent(&self, topic: Option<&str>) -> Result<u64, Error> {
        self.accumulator().check_process()?;
        let reply = match topic {
            Some(name) => self.accumulator().purge_topic(name)?,
            None => self.accumulator().purge(),
        };
        Ok(reply.await.unwrap_or(0))
    }
}

async fn this_task() -> Waker {
    poll_fn(|context| Poll::Ready(context.waker().clone())).await
}

impl Clone for Producer {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), reported: self.reported.for_clone(), queue: self.queue }
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Producer").field("backend", &self.backend()).finish_non_exhaustive()
    }
}

impl Shared {
    fn close(&self, timeout: Duration) -> Result<Flushed, Error> {
        let deadline = clock::now() + timeout;
        let mut reply = pin!(self.started.accumulator.close(deadline));
        blocking::may_wait()?;
        let is_answered = blocking::wait(deadline, CLOSE_GRACE, &mut reply).is_some()
            || (self.started.accumulator.is_closing_file()
                && blocking::wait(deadline, SYNC_GRACE, reply).is_some());
        if !is_answered {
            return Ok(self.unanswered());
        }
        // The thread has only to return. If it panicked, that has been reported to every waiter.
        let _ = lock(&self.thread).take().map(JoinHandle::join);
        Ok(self.started.accumulator.flushed(None))
    }

    /// `reply` is `None` if the sender did not answer in time.
    fn flushed(&self, reply: Option<Option<Flushed>>) -> Result<Flushed, Error> {
        reply.map_or_else(
            || Ok(self.unanswered()),
            |reply| mark::flushed(&self.started.accumulator, reply),
        )
    }

    /// The result of a flush or close that the sender did not answer in time.
    fn unanswered(&self) -> Flushed {
        let accumulator = &self.started.accumulator;
        accumulator.flushed(Some(Pending::unanswered(accumulator.activity().holdup())))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.started.accumulator.is_inherited() {
            // This is a forked child. Dropping the handle would detach the thread, and could hit a
            // thread of this process that has since been given the same id.
            std::mem::forget(self.thread.get_mut().map(Option::take).ok());
        } else if let Ok(flushed) = self.close(self.drop_timeout)
            && let (Err(error), _) = lock(&self.seen).report(flushed)
        {
            tracing::error!("a producer was dropped with records undelivered: {error}");
        }
    }
}
