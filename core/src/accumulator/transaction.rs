//! A transaction as application threads see it.

use std::sync::Arc;
use std::task::{Poll, Waker};

use super::{Accumulator, Command, Flushed, Gate, Reply, ReplySender, Seen};
use crate::base::sync::lock;
use crate::base::text::quoted;
use crate::base::time::Time;
use crate::buffer::signal::Work;
use crate::types::error::{Error, ErrorKind, Failure, Fate, Recovery};
use crate::types::offsets::{ConsumerOffset, GroupMetadata};
use crate::types::prepared::PreparedTransaction;

/// What a transactional producer asks of the sender.
#[derive(Debug)]
pub(crate) enum Call {
    Init(ReplySender<Result<(), Error>>),
    Begin(ReplySender<Result<Transaction, Error>>),
    /// It has entered the open transaction's gate, and leaves when it is answered.
    Offsets(Offsets),
    Prepare(Arc<Gate>, ReplySender<Result<PreparedTransaction, Error>>),
    /// Takes up a transaction that another producer has prepared.
    Resume(PreparedTransaction, ReplySender<Result<Transaction, Error>>),
    End {
        gate: Arc<Gate>,
        commit: bool,
        reply_to: ReplySender<Result<(), Error>>,
    },
}

#[derive(Debug)]
pub(crate) struct Offsets {
    pub(crate) group: GroupMetadata,
    /// Sorted, with no partition twice.
    pub(crate) offsets: Vec<ConsumerOffset>,
    pub(crate) reply_to: ReplySender<Result<(), Error>>,
}

/// One transaction. Dropping it aborts, unless it is prepared or a commit was asked for.
#[derive(Debug)]
pub struct Transaction {
    accumulator: Arc<Accumulator>,
    gate: Arc<Gate>,
}

/// Keeps a transaction from ending while one send is made.
#[derive(Debug)]
#[must_use]
pub struct Pass<'a>(&'a Transaction);

/// A flush or a mark of one transaction. It does not keep the transaction from being dropped.
#[derive(Debug)]
pub struct TransactionFlush {
    gate: Arc<Gate>,
    reply: Reply<Flushed>,
}

impl Accumulator {
    /// Ends when the producer has its epoch, and so its predecessors are fenced and settled.
    pub async fn init_transactions(&self, deadline: Time) -> Result<(), Error> {
        self.call(deadline, Call::Init).await
    }

    /// Gives a new transaction, once the one before it has ended.
    pub async fn begin(&self, deadline: Time) -> Result<Transaction, Error> {
        self.call(deadline, Call::Begin).await
    }

    /// Commits or aborts a prepared transaction. Only for a producer that was built to do just that.
    pub async fn end_prepared(
        &self,
        prepared: &PreparedTransaction,
        commit: bool,
        deadline: Time,
    ) -> Result<(), Error> {
        // This comes first, because a producer with an epoch halts if the cluster's id changes.
        let resumed = self.call(deadline, |to| Call::Resume(prepared.clone(), to)).await?;
        let reached = self.cluster_id(deadline).await?;
        if reached != prepared.cluster_id {
            let what = format!(
                "the transaction was prepared on the cluster {}, and bootstrap.servers leads to {}",
                quoted(&prepared.cluster_id),
                quoted(&reached)
            );
            return Err(Failure::new(ErrorKind::Config, what).advising(Recovery::Fatal));
        }
        if commit { resumed.commit(deadline).await } else { resumed.abort(deadline).await }
    }

    /// It is empty if the brokers give none.
    async fn cluster_id(&self, deadline: Time) -> Result<String, Error> {
        let described = self.describe_cluster(deadline).await;
        match described.unwrap_or_else(|| Err(self.why_gone().into())) {
            Ok(cluster) => Ok(cluster.id.unwrap_or_default()),
            Err(mut error) => {
                let is_late = error.kind() == ErrorKind::TimedOut;
                error.advise(if is_late { Recovery::Retry } else { Recovery::Fatal });
                Err(error)
            }
        }
    }

    async fn call<T>(
        &self,
        deadline: Time,
        call: impl FnOnce(ReplySender<Result<T, Error>>) -> Call,
    ) -> Result<T, Error> {
        let reply = self.request(|reply_to| Command::Transact { call: call(reply_to), deadline });
        reply.await.unwrap_or_else(|| Err(self.why_gone().advising(Recovery::Fatal)))
    }
}

impl Transaction {
    pub(crate) fn new(accumulator: Arc<Accumulator>, gate: Arc<Gate>) -> Self {
        *lock(&accumulator.newest_gate) = Arc::downgrade(&gate);
        Self { accumulator, gate }
    }

    /// Whether it is a transaction of this producer.
    #[inline]
    pub fn is_of(&self, accumulator: &Arc<Accumulator>) -> bool {
        Arc::ptr_eq(&self.accumulator, accumulator)
    }

    /// Its producer.
    pub fn accumulator(&self) -> &Arc<Accumulator> {
        &self.accumulator
    }

    /// A record that is appended while the pass is held is in the transaction.
    #[inline]
    pub fn enter(&self) -> Result<Pass<'_>, Error> {
        self.gate.enter().map(|()| Pass(self))
    }

    /// Puts a group's offsets in the transaction. Of two for one partition the later holds.
    pub async fn send_offsets(
        &self,
        offsets: &[ConsumerOffset],
        group: &GroupMetadata,
        deadline: Time,
    ) -> Result<(), Error> {
        let pass = self.enter()?;
        let checked =
            group.check().and_then(|()| offsets.iter().try_for_each(ConsumerOffset::check));
        checked.map_err(|failure| pass.fail(failure.into()))?;
        if offsets.is_empty() {
            return Ok(());
        }
        let mut offsets: Vec<_> = offsets.iter().rev().cloned().collect();
        offsets.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        offsets.dedup_by(|a, b| (&a.topic, a.partition) == (&b.topic, b.partition));
        // The sender leaves the gate on this call's behalf, so a commit waits even if this is cancelled.
        std::mem::forget(pass);
        let call = |reply_to| Call::Offsets(Offsets { group: group.clone(), offsets, reply_to });
        self.accumulator.call(deadline, call).await
    }

    /// Waits for the records so far, as `reply` does: it is the producer's flush or mark. All of a
    /// producer's records that have no outcome are in its open transaction.
    pub fn flush_with(&self, reply: Reply<Flushed>) -> TransactionFlush {
        TransactionFlush { gate: self.gate.clone(), reply }
    }

    /// Shuts the gate, and gives the transaction's value once every record is acknowledged.
    pub async fn prepare(&self, deadline: Time) -> Result<PreparedTransaction, Error> {
        self.check_process()?;
        self.gate.ask_to_prepare();
        self.accumulator.raise(Work::Urgent);
        let prepare = async {
            // If the cluster's id changes after this, the producer halts and the prepare fails.
            let cluster_id = self.accumulator.cluster_id(deadline).await?;
            let call = |reply_to| Call::Prepare(self.gate.clone(), reply_to);
            Ok(PreparedTransaction { cluster_id, ..self.accumulator.call(deadline, call).await? })
        };
        match prepare.await {
            Ok(prepared) if self.gate.hand_out() => Ok(prepared),
            Err(error) if self.gate.read().is_preparing() => Err(error),
            _ => Err(self.gate.why_shut()),
        }
    }

    /// Commits. That goes on after `deadline`, and if the future is dropped.
    pub async fn commit(&self, deadline: Time) -> Result<(), Error> {
        self.check_process()?;
        self.gate.ask_to_commit();
        self.end(true, deadline).await
    }

    /// Aborts. That goes on after `deadline`, and if the future is dropped.
    pub async fn abort(&self, deadline: Time) -> Result<(), Error> {
        self.check_process()?;
        if !self.gate.ask_to_abort() {
            return Err(self.gate.why_shut());
        }
        self.end(false, deadline).await
    }

    fn check_process(&self) -> Result<(), Error> {
        self.accumulator.check_process().map_err(|failure| failure.advising(Recovery::Fatal))
    }

    async fn end(&self, commit: bool, deadline: Time) -> Result<(), Error> {
        let call = |reply_to| Call::End { gate: self.gate.clone(), commit, reply_to };
        // A sender that has stopped has recorded the result in the gate.
        let answer = self.accumulator.call(deadline, call).await;
        self.gate.verdict(commit).unwrap_or(answer)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.gate.abandon() {
            self.accumulator.raise(Work::Urgent);
        } else {
            self.gate.note_dropped();
        }
    }
}

impl TransactionFlush {
    /// The result, or else a promise to wake `waker`.
    pub fn poll(&self, accumulator: &Accumulator, waker: &Waker) -> Poll<Result<(), Error>> {
        accumulator.check_process().map_err(|failure| failure.advising(Recovery::Fatal))?;
        let answer = self.reply.answer(waker);
        // A record's failure reaches the gate before the flush is answered.
        if let Some(result) = self.gate.settled_flush() {
            return Poll::Ready(result);
        }
        answer.map(|flushed| {
            let flushed =
                flushed.ok_or_else(|| accumulator.why_gone().advising(Recovery::Fatal))?;
            Seen::default().report(flushed).0.map_err(|mut late| {
                late.advise(Recovery::Retry);
                late
            })
        })
    }
}

impl Pass<'_> {
    /// Fails the transaction for the error of its send.
    #[cold]
    pub fn fail(&self, mut error: Error) -> Error {
        // An interceptor meant this record to be left out.
        if error.kind() == ErrorKind::Discarded {
            return error;
        }
        self.0.gate.fail(&error);
        self.0.accumulator.raise(Work::Urgent);
        let is_closed = error.kind() == ErrorKind::Closed;
        error.advise(if is_closed { Recovery::Fatal } else { Recovery::Abort });
        error
    }

    /// Like [`fail`](Self::fail), but a `try_send` that would have had to wait may be repeated.
    pub fn refuse(&self, mut error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::Full | ErrorKind::NotReady) {
            return self.fail(error);
        }
        error.advise(Recovery::Retry);
        error
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.fail(Failure::new(ErrorKind::InvalidRecord, "a send panicked").into());
        }
        if self.0.gate.leave() {
            self.0.accumulator.raise(Work::Urgent);
        }
    }
}

/// The error of a send that a transaction did not let in.
#[cold]
pub fn unsent(error: Error) -> Error {
    error.with_fate(Fate::NotWritten)
}
