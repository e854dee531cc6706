//! Sending from many Tokio tasks, as the request handlers of a server do.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::runtime::{Builder, Runtime};

use crate::Job;

/// The records of a task between two looks at the clock.
const STRIDE: u64 = 8;

/// A runtime of `bench.workers` threads. With 0, its tasks run on the thread that waits for them.
pub fn runtime(job: &Job) -> Result<Runtime> {
    let workers = job.settings.get("bench.workers").and_then(|value| value.parse().ok());
    Ok(match workers.context("bench.workers is missing, or is not a number")? {
        0 => Builder::new_current_thread().enable_all().build(),
        workers => Builder::new_multi_thread().worker_threads(workers).enable_all().build(),
    }?)
}

/// Deals `numbers` out among the tasks, which send until the deadline. Returns how many they sent.
pub(crate) fn run<F: Future<Output = Result<()>> + Send>(
    runtime: &Runtime,
    tasks: u64,
    numbers: Range<u64>,
    deadline: Instant,
    send: impl Fn(u64) -> F + Copy + Send + 'static,
) -> Result<u64> {
    let start = |task| {
        let own = (numbers.start + task..numbers.end).step_by(tasks as usize);
        runtime.spawn(async move {
            let mut sent = 0;
            for number in own {
                send(number).await?;
                sent += 1;
                if sent % STRIDE == 0 && Instant::now() >= deadline {
                    break;
                }
            }
            anyhow::Ok(sent)
        })
    };
    let started: Vec<_> = (0..tasks).map(start).collect();
    runtime.block_on(async {
        let mut sent = 0;
        for task in started {
            sent += task.await??;
        }
        Ok(sent)
    })
}
