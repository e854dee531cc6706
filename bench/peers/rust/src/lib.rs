//! What the peers' programs share: the allocator, and a Tokio runtime for those that need one.

use std::pin::pin;
use std::str::FromStr;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use anyhow::{Result, anyhow};
use kuring_bench_job::Job;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How long a sender sleeps when its client has no room. Spinning would cost the client CPU.
pub const PAUSE: Duration = Duration::from_micros(200);

/// A setting that must be given.
pub fn setting<T: FromStr>(job: &Job, key: &str) -> Result<T> {
    let value = job.settings.get(key).and_then(|value| value.parse().ok());
    value.ok_or_else(|| anyhow!("{key} is missing, or is not a number"))
}

/// The version of a dependency, as it is locked.
pub fn locked_version(name: &str) -> &'static str {
    let head = format!("name = \"{name}\"\nversion = \"");
    let (_, rest) = include_str!("../Cargo.lock").split_once(&head).expect("it is a dependency");
    rest.split('"').next().unwrap_or_default()
}

/// A runtime of `bench.workers` threads. With 0, the client's tasks run on the thread that sends.
#[derive(Debug)]
pub struct Runtime {
    inner: tokio::runtime::Runtime,
    is_shared: bool,
}

impl Runtime {
    /// Starts it.
    pub fn new(job: &Job) -> Result<Self> {
        let is_shared = setting::<usize>(job, "bench.workers")? == 0;
        Ok(Self { inner: kuring_bench_job::runtime(job)?, is_shared })
    }

    /// Tokio's own handle on it.
    pub fn inner(&self) -> &tokio::runtime::Runtime {
        &self.inner
    }

    /// Runs a future to its end.
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.inner.block_on(future)
    }

    /// Runs a future that is mostly ready at once, for no more than an `.await` would cost.
    #[inline]
    pub fn finish<T>(&self, future: impl Future<Output = T>) -> T {
        self.enter();
        let mut future = pin!(future);
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => output,
            Poll::Pending => self.block_on(future),
        }
    }

    /// Puts this thread in the runtime's context for good.
    #[inline]
    pub fn enter(&self) {
        thread_local! {
            static IS_INSIDE: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
        }
        if !IS_INSIDE.replace(true) {
            std::mem::forget(self.inner.enter());
        }
    }

    /// Gives the client's tasks a turn, if they have no thread of their own.
    pub fn tend(&self) {
        if self.is_shared {
            self.block_on(tokio::task::yield_now());
        }
    }

    /// Waits a moment for the client to make room.
    pub fn pause(&self) {
        if self.is_shared { self.tend() } else { std::thread::sleep(PAUSE) }
    }
}
