//! What application threads ask of the sender apart from records, and how it answers.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::{Call, Flushed, Handle};
use crate::base::fork::Origin;
use crate::base::sync::atomic::AtomicBool;
use crate::base::sync::atomic::Ordering::Relaxed;
use crate::base::sync::{Mutex, lock};
use crate::base::time::Time;
use crate::base::waker::wake;
use crate::types::cluster::{ClusterInfo, PartitionInfo, TopicList};
use crate::types::error::Error;

/// A call that the sender carries out. Most are posted by the `Accumulator` method of like name.
#[derive(Debug)]
pub(crate) enum Command {
    Open(Handle),
    Await { topic: Handle, goal: Goal, deadline: Time },
    Describe { deadline: Time, reply_to: ReplySender<Result<ClusterInfo, Error>> },
    List { deadline: Time, reply_to: ReplySender<Result<TopicList, Error>> },
    Flush { deadline: Time, skips_linger: bool, reply_to: ReplySender<Flushed> },
    Purge { topic: Option<String>, reply_to: ReplySender<u64> },
    Transact { call: Call, deadline: Time },
    Close { deadline: Time, reply_to: ReplySender<()> },
}

/// What to wait for of a topic, and who is told.
#[derive(Debug)]
pub(crate) enum Goal {
    /// The topic's table has this partition.
    Partition(i32, ReplySender<Result<(), Error>>),
    /// The table, the producer id and the connections to the leaders are all there.
    Ready(ReplySender<Result<(), Error>>),
    /// Its partitions are known.
    Listed(ReplySender<Result<Vec<PartitionInfo>, Error>>),
}

impl Goal {
    pub(crate) fn is_abandoned(&self) -> bool {
        match self {
            Self::Partition(_, reply_to) | Self::Ready(reply_to) => reply_to.is_abandoned(),
            Self::Listed(reply_to) => reply_to.is_abandoned(),
        }
    }
}

/// The commands that the sender has yet to take.
#[derive(Debug)]
pub(super) struct Mailbox {
    /// `None` once the sender is gone.
    mail: Mutex<Option<Vec<Command>>>,
    /// Spares the sender the lock. The signal that follows each post orders it.
    has_mail: AtomicBool,
}

impl Mailbox {
    pub(super) fn new() -> Self {
        Self { mail: Mutex::new(Some(Vec::new())), has_mail: AtomicBool::new(false) }
    }

    pub(super) fn post(&self, command: Command) {
        if let Some(mail) = &mut *lock(&self.mail) {
            mail.push(command);
            self.has_mail.store(true, Relaxed);
        }
    }

    pub(super) fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    pub(super) fn take(&self) -> Vec<Command> {
        if !self.has_mail() {
            return Vec::new();
        }
        let mut mail = lock(&self.mail);
        self.has_mail.store(false, Relaxed);
        mail.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(super) fn close(&self) {
        // Dropping a command wakes its caller, which must happen outside the lock.
        let unread = lock(&self.mail).take();
        drop(unread);
    }
}

#[derive(Debug)]
struct ReplyState<T> {
    answer: Option<T>,
    finished: bool,
    waker: Option<Waker>,
}

/// A channel for one answer, which needs no runtime. The caller is woken when the sender drops its end.
pub(super) fn channel<T>() -> (ReplySender<T>, Reply<T>) {
    let state = Arc::new(Mutex::new(ReplyState { answer: None, finished: false, waker: None }));
    (ReplySender(state.clone()), Reply(state, Origin::here()))
}

/// The sender's end. Dropping it without an answer says that the producer is closed.
#[derive(Debug)]
pub(crate) struct ReplySender<T>(Arc<Mutex<ReplyState<T>>>);

impl<T> ReplySender<T> {
    /// Whether the caller has stopped listening, as when its future was dropped.
    pub(crate) fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// Gives the answer if there is one, and says whether there is no more to wait for.
    pub(crate) fn settle(&self, answer: Option<T>) -> bool {
        answer.map(|answer| self.answer(answer)).is_some() || self.is_abandoned()
    }

    pub(crate) fn answer(&self, answer: T) {
        lock(&self.0).answer = Some(answer);
    }
}

impl<T> Drop for ReplySender<T> {
    fn drop(&mut self) {
        let mut state = lock(&self.0);
        state.finished = true;
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(wake);
    }
}

/// The caller's end of a command, where the sender's answer arrives.
#[derive(Debug)]
#[must_use]
pub struct Reply<T>(Arc<Mutex<ReplyState<T>>>, Origin);

impl<T> Reply<T> {
    /// The answer, which is `None` if the sender is gone without giving one, or else a promise to
    /// wake `waker`.
    pub fn answer(&self, waker: &Waker) -> Poll<Option<T>> {
        if self.1.is_a_parent() {
            return Poll::Ready(None);
        }
        let mut state = lock(&self.0);
        if state.finished {
            return Poll::Ready(state.answer.take());
        }
        state.waker = Some(waker.clone());
        Poll::Pending
    }
}

impl<T> Future for Reply<T> {
    type Output = Option<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        self.answer(context.waker())
    }
}
