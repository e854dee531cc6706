//! Work that may block, and so runs away from the sender thread.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};

use kuring_core::sender::ConnectionId;

use super::{SenderWaker, affinity, threads};

/// What connections have asked for, and have been brought.
pub(crate) struct BlockingTasks<T> {
    thread_name: &'static str,
    report: Sender<(ConnectionId, io::Result<T>)>,
    results: Receiver<(ConnectionId, io::Result<T>)>,
    waker: SenderWaker,
}

impl<T: Send + 'static> BlockingTasks<T> {
    pub(crate) fn new(thread_name: &'static str, waker: SenderWaker) -> Self {
        let (report, results) = mpsc::channel();
        Self { thread_name, report, results, waker }
    }

    /// Each errand has its own thread, so that one which hangs does not hold up the others.
    pub(crate) fn start(
        &self,
        id: ConnectionId,
        errand: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) {
        let (report, waker) = (self.report.clone(), self.waker.clone());
        let run = move || {
            // Nobody listens if the producer has closed meanwhile.
            if report.send((id, errand())).is_ok() {
                waker();
            }
        };
        if let Err(error) = spawn_aside(self.thread_name, run) {
            let _ = self.report.send((id, Err(error)));
            (self.waker)();
        }
    }

    pub(crate) fn finished(&self) -> impl Iterator<Item = (ConnectionId, io::Result<T>)> {
        self.results.try_iter()
    }
}

/// Starts a thread that logs as its producer does, keeps off the sender's CPU, and is never joined.
pub(crate) fn spawn_aside(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let span = tracing::Span::current();
    let run = move || {
        let _entered = span.enter();
        affinity::unpin();
        work();
    };
    threads::spawn(name, run).map(drop)
}
