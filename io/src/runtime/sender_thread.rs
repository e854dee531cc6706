//! The sender thread, which repeats the turns of an [`EventLoop`] until the producer has closed.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use kuring_core::accumulator::Accumulator;
use kuring_core::types::error::{Cause, Error, ErrorKind, Failure};

use super::blocking;
use super::event_loop::{EventLoop, Plan};
use crate::net::Backend;
use crate::sys::{affinity, fork, threads};

/// What the thread hands back once it runs.
pub(crate) struct Started {
    pub(crate) accumulator: Arc<Accumulator>,
    pub(crate) backend: Backend,
    pub(crate) io_uring_refusal: Option<io::Error>,
}

pub(crate) fn spawn(plan: Plan) -> Result<(Started, JoinHandle<()>), Error> {
    let (report, reports) = mpsc::sync_channel(1);
    // The span tells one producer's log events from another's. It has the error level so that no
    // filter drops it.
    let span = tracing::error_span!(parent: None, "producer", client_id = plan.config.client_id);
    let run = move || match start(plan) {
        Ok((event_loop, started)) => {
            if report.send(Ok(started)).is_ok() {
                run_until_closed(event_loop);
            }
        }
        Err(error) => drop(report.send(Err(error))),
    };
    let refused = |error: io::Error| no_thread(&error).with_source(error);
    fork::watch().map_err(refused)?;
    let thread = threads::spawn("kuring-sender", move || span.in_scope(run)).map_err(refused)?;
    match reports.recv().unwrap_or_else(|_| Err(no_thread("it panicked").into())) {
        Ok(started) => Ok((started, thread)),
        Err(error) => {
            let _ = thread.join();
            Err(error)
        }
    }
}

fn no_thread(why: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorKind::System, format!("cannot start the sender thread: {why}"))
}

/// Prepares the new thread, and makes its event loop.
///
/// The thread is pinned only on request, because a library that chose a CPU would put every process
/// on the same one.
fn start(plan: Plan) -> Result<(EventLoop, Started), Error> {
    blocking::become_sender();
    match plan.config.sender_cpu {
        Some(cpu) => affinity::pin(cpu)?,
        None => affinity::unpin(),
    }
    let (event_loop, io_uring_refusal) = EventLoop::new(plan)?;
    let (accumulator, backend) = (event_loop.accumulator().clone(), event_loop.backend());
    Ok((event_loop, Started { accumulator, backend, io_uring_refusal }))
}

fn run_until_closed(mut event_loop: EventLoop) {
    let turns = || -> io::Result<()> {
        while event_loop.turn()?.is_continue() {}
        Ok(())
    };
    let breakdown = match catch_unwind(AssertUnwindSafe(turns)) {
        Ok(Ok(())) => None,
        Ok(Err(error)) => {
            Some(Cause::new(format!("its I/O driver failed: {error}")).with_source(error))
        }
        Err(_) => Some(Cause::new("it panicked, which is a bug in kuring")),
    };
    event_loop.shut_down(breakdown);
}
