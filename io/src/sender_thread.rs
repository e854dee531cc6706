//! The sender thread: it runs the core's state machine over a driver.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kuring_core::config::Config;
use kuring_core::error::{Cause, Failure};
use kuring_core::intake::{Intake, Sink};
use kuring_core::sender::{Action, Sender};

use crate::driver::{self, Driver, Event};
use crate::resolver::Resolver;
use crate::{Backend, Error, ErrorKind, affinity, blocking, clock};

/// What the thread hands back once it runs.
pub(crate) struct Started {
    pub(crate) intake: Arc<Intake>,
    pub(crate) backend: Backend,
    pub(crate) io_uring_refusal: Option<io::Error>,
}

pub(crate) fn spawn(config: Config, sink: Sink) -> Result<(Started, JoinHandle<()>), Error> {
    let (report, reports) = mpsc::sync_channel(1);
    let run = move || match Running::start(config, sink) {
        Ok((running, started)) => {
            if report.send(Ok(started)).is_ok() {
                running.run();
            }
        }
        Err(error) => drop(report.send(Err(error))),
    };
    let no_thread = |why: &dyn std::fmt::Display| {
        Error::from(Failure::new(
            ErrorKind::System,
            format!("cannot start the sender thread: {why}"),
        ))
    };
    let thread = thread::Builder::new()
        .name("kuring-sender".into())
        .spawn(run)
        .map_err(|e| no_thread(&e))?;
    match reports.recv().unwrap_or_else(|_| Err(no_thread(&"it panicked"))) {
        Ok(started) => Ok((started, thread)),
        Err(error) => {
            let _ = thread.join();
            Err(error)
        }
    }
}

struct Running {
    driver: Box<dyn Driver>,
    resolver: Resolver,
    sender: Sender,
    spins: bool,
}

impl Running {
    /// This runs on the new thread: a ring belongs to the thread that made it, and the slab should
    /// be first touched from the CPU that the sender is pinned to.
    fn start(config: Config, sink: Sink) -> Result<(Self, Started), Error> {
        blocking::become_sender();
        match config.sender_cpu {
            Some(cpu) => affinity::pin(cpu)?,
            None => affinity::unpin(),
        }
        clock::now();
        let (driver, io_uring_refusal) = driver::open(config.backend)?;
        let (alarm, spins) = (driver.alarm(), config.sender_spins);
        let resolver = Resolver::new(alarm.clone());
        let sender = Sender::new(config, sink, Box::new(move || alarm()), fastrand::u64(..))?;
        let started = Started {
            intake: sender.intake().clone(),
            backend: driver.backend(),
            io_uring_refusal,
        };
        Ok((Self { driver, resolver, sender, spins }, started))
    }

    fn run(mut self) {
        let breakdown = match catch_unwind(AssertUnwindSafe(|| self.serve())) {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(Cause::new(format_args!("its I/O driver failed: {error}"))),
            Err(_) => Some(Cause::new("it panicked, which is a bug in kuring")),
        };
        let Self { driver, mut sender, .. } = self;
        drop(driver);
        // Should this panic too, dropping the sender still gives every waiter an error.
        if let Some(cause) = breakdown {
            tracing::error!("the sender thread is stopping: {cause}");
            sender.handle_breakdown(cause);
            while !sender.is_finished() {
                sender.handle_turn(clock::now());
                while sender.poll_action().is_some() {}
                thread::sleep(Duration::from_millis(1));
            }
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        let Self { driver, resolver, sender, spins } = self;
        loop {
            sender.handle_turn(clock::now());
            if sender.is_finished() {
                return Ok(());
            }
            while let Some(action) = sender.poll_action() {
                match action {
                    Action::Resolve(id, address) => resolver.start(id, address),
                    Action::Connect(id, address) => driver.connect(id, address)?,
                    Action::Send(id, frame) => driver.send(id, frame)?,
                    Action::Close(id) => driver.close(id)?,
                }
            }
            let may_sleep = !*spins && sender.try_sleep();
            let timeout =
                if may_sleep { sender.poll_timeout().since(clock::now()) } else { Duration::ZERO };
            driver.poll(timeout, &mut |id, event| match event {
                Event::Connected => sender.handle_connected(clock::now(), id),
                Event::Sent(frame) => sender.handle_sent(clock::now(), id, frame),
                Event::Received(bytes) => sender.handle_received(clock::now(), id, bytes),
                Event::Disconnected(error) => sender.handle_disconnected(clock::now(), id, error),
            })?;
            for (id, found) in resolver.finished() {
                sender.handle_resolved(clock::now(), id, found);
            }
        }
    }
}
