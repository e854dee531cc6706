//! Runs work that may block, such as a DNS lookup or reading a file, on other threads, so that it
//! does not stop the sender.

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};

use kuring_core::sender::ConnectionId;

use super::SenderWaker;
use super::threads::Threads;

/// Tasks that each yield a `T` for one connection. The sender is woken when one finishes.
pub(crate) struct BlockingTasks<T> {
    thread_name: &'static str,
    threads: Threads,
    report: Sender<(ConnectionId, io::Result<T>)>,
    results: Receiver<(ConnectionId, io::Result<T>)>,
    waker: SenderWaker,
}

impl<T: Send + 'static> BlockingTasks<T> {
    pub(crate) fn new(thread_name: &'static str, threads: Threads, waker: SenderWaker) -> Self {
        let (report, results) = mpsc::channel();
        Self { thread_name, threads, report, results, waker }
    }

    /// Each task has its own thread, so that one which hangs does not hold up the others.
    pub(crate) fn start(
        &self,
        id: ConnectionId,
        task: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) {
        let (report, waker) = (self.report.clone(), self.waker.clone());
        let run = move || {
            // The receiver is gone if the producer has closed meanwhile.
            if report.send((id, task())).is_ok() {
                waker();
            }
        };
        if let Err(error) = self.threads.spawn(self.thread_name, run) {
            let _ = self.report.send((id, Err(error)));
            (self.waker)();
        }
    }

    pub(crate) fn finished(&self) -> impl Iterator<Item = (ConnectionId, io::Result<T>)> {
        self.results.try_iter()
    }
}
