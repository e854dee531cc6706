//! The sender thread, which repeats the turns of an [`EventLoop`] until the producer has closed.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use kuring_core::accumulator::Accumulator;
use kuring_core::types::error::{Error, ErrorKind, Failure};

use super::blocking;
use super::event_loop::{EventLoop, Plan, guarded};
use crate::net::Backend;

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
    let threads = plan.threads.clone();
    let run = move || match start(plan) {
        Ok((event_loop, started)) => {
            if report.send(Ok(started)).is_ok() {
                run_until_closed(event_loop);
            }
        }
        Err(error) => drop(report.send(Err(error))),
    };
    let thread = threads.spawn_sender(move || span.in_scope(run))?;
    let panicked =
        || Failure::new(ErrorKind::System, "cannot start the sender thread: it panicked");
    match reports.recv().unwrap_or_else(|_| Err(panicked().into())) {
        Ok(started) => Ok((started, thread)),
        Err(error) => {
            let _ = thread.join();
            Err(error)
        }
    }
}

/// Prepares the new thread, and makes its event loop.
fn start(plan: Plan) -> Result<(EventLoop, Started), Error> {
    blocking::become_sender();
    let (event_loop, io_uring_refusal) = EventLoop::new(plan)?;
    let (accumulator, backend) = (event_loop.accumulator().clone(), event_loop.backend());
    Ok((event_loop, Started { accumulator, backend, io_uring_refusal }))
}

fn run_until_closed(mut event_loop: EventLoop) {
    let turns = || -> io::Result<()> {
        while event_loop.turn()?.is_continue() {}
        Ok(())
    };
    let breakdown = guarded(turns).err();
    event_loop.shut_down(breakdown);
}
