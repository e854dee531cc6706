//! The worker threads of `compression.threads`. Each job compresses one batch, and the sender is
//! woken when it is done.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use kuring_core::config::{Compression, Config};
use kuring_core::repack::packer::Packer;
use kuring_core::sender::Job;

use crate::sys::SenderWaker;
use crate::sys::threads::Threads;

/// A job that has run, or the panic of its codec.
type Finished = thread::Result<Job>;

pub(crate) struct Compressors {
    /// Dropping it ends the threads.
    jobs: Option<Sender<Job>>,
    waiting: Arc<Mutex<Receiver<Job>>>,
    finished: Receiver<Finished>,
    threads: Vec<JoinHandle<()>>,
}

impl Compressors {
    pub(crate) fn start(
        config: &Config,
        threads: &Threads,
        waker: &SenderWaker,
    ) -> io::Result<Self> {
        let ((jobs, waiting), (report, finished)) = (mpsc::channel(), mpsc::channel());
        let waiting = Arc::new(Mutex::new(waiting));
        let mut pool = Self { jobs: Some(jobs), waiting, finished, threads: Vec::new() };
        let compression = config.compression;
        let count = if compression == Compression::None { 0 } else { config.compression_threads };
        for _ in 0..count {
            let (waiting, report, waker) = (pool.waiting.clone(), report.clone(), waker.clone());
            let run = move || work(Packer::new(compression), &waiting, &report, &waker);
            pool.threads.push(threads.spawn("kuring-compress", run)?);
        }
        Ok(pool)
    }

    pub(crate) fn run(&self, job: Job) {
        // The pool holds the other end too, so this cannot fail.
        if let Some(jobs) = &self.jobs {
            let _ = jobs.send(job);
        }
    }

    pub(crate) fn finished(&self) -> impl Iterator<Item = Finished> {
        self.finished.try_iter()
    }
}

/// Discards the jobs that are queued, and waits for those that have begun.
impl Drop for Compressors {
    fn drop(&mut self) {
        self.jobs = None;
        while next_job(&self.waiting).is_some() {}
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn work(
    mut packer: Packer,
    waiting: &Mutex<Receiver<Job>>,
    report: &Sender<Finished>,
    waker: &SenderWaker,
) {
    while let Some(mut job) = next_job(waiting) {
        let result = catch_unwind(AssertUnwindSafe(|| job.run(&mut packer)));
        if report.send(result.map(|()| job)).is_ok() {
            waker();
        }
    }
}

fn next_job(waiting: &Mutex<Receiver<Job>>) -> Option<Job> {
    waiting.lock().ok()?.recv().ok()
}
