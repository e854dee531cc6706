//! The threads that make a registry's requests. They exist only while there are requests to make.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};

use crate::sys::mutex::lock;
use crate::sys::threads;

/// A service that starts with a thousand topics must not start a thousand threads.
const THREADS_MAX: usize = 4;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Workers(Mutex<State>);

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
}

impl Workers {
    /// Runs `job`, which must not panic, unless there is no thread and none can be started.
    pub(super) fn run(self: &Arc<Self>, job: Job) -> io::Result<()> {
        let mut state = lock(&self.0);
        if state.threads < THREADS_MAX {
            let workers = self.clone();
            match threads::spawn_shared("kuring-registry", move || workers.work()) {
                Ok(_) => state.threads += 1,
                Err(error) if state.threads == 0 => return Err(error),
                Err(_) => {}
            }
        }
        state.jobs.push_back(job);
        Ok(())
    }

    fn work(&self) {
        while let Some(job) = self.next_or_retire() {
            job();
        }
    }

    fn next_or_retire(&self) -> Option<Job> {
        let mut state = lock(&self.0);
        let job = state.jobs.pop_front();
        state.threads -= usize::from(job.is_none());
        job
    }
}
