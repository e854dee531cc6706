//! An executor for very many sends on one thread, which counts how often it polls them.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use crate::support::*;

type Call<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + 'a>>;

pub(super) struct Crowd<'a> {
    tasks: Vec<Option<(Call<'a>, Waker)>>,
    woken: (Sender<usize>, Receiver<usize>),
    pub(super) waiting: usize,
    pub(super) polls: usize,
    pub(super) errors: Vec<Error>,
}

struct Enqueue(usize, Sender<usize>);

impl Wake for Enqueue {
    fn wake(self: Arc<Self>) {
        let _ = self.1.send(self.0);
    }
}

impl<'a> Crowd<'a> {
    pub(super) fn new() -> Self {
        Self { tasks: Vec::new(), woken: channel(), waiting: 0, polls: 0, errors: Vec::new() }
    }

    /// Polls the call for the first time.
    pub(super) fn start<T>(&mut self, call: impl Future<Output = Result<T, Error>> + 'a) {
        let waker = Arc::new(Enqueue(self.tasks.len(), self.woken.0.clone())).into();
        self.tasks.push(Some((Box::pin(async { call.await.map(drop) }), waker)));
        self.waiting += 1;
        self.poll(self.tasks.len() - 1);
    }

    /// Polls one task that is woken within `patience`, and says whether there was one.
    pub(super) fn poll_next(&mut self, patience: Duration) -> bool {
        self.woken.1.recv_timeout(patience).map(|task| self.poll(task)).is_ok()
    }

    /// Polls every task, woken or not, from the last that started to the first.
    pub(super) fn poll_backwards(&mut self) {
        (0..self.tasks.len()).rev().for_each(|task| self.poll(task));
    }

    #[track_caller]
    pub(super) fn finish(&mut self) {
        while self.waiting > 0 {
            assert!(self.poll_next(PATIENCE), "{} tasks were never woken", self.waiting);
        }
    }

    fn poll(&mut self, task: usize) {
        let Some((call, waker)) = &mut self.tasks[task] else { return };
        self.polls += 1;
        if let Poll::Ready(result) = call.as_mut().poll(&mut Context::from_waker(waker)) {
            self.errors.extend(result.err());
            self.tasks[task] = None;
            self.waiting -= 1;
        }
    }
}
