//! The sender thread: it runs the core's state machine over a driver.

use std::io;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use kuring_core::accumulator::{Accumulator, Caller, Sink, SlowWork};
use kuring_core::base::time::Time;
use kuring_core::config::Config;
use kuring_core::sender::{Action, Sender};
use kuring_core::types::error::{Cause, Failure};

use crate::blocking_tasks::BlockingTasks;
use crate::clock::ThisThread;
use crate::compressors::Compressors;
use crate::driver::{self, Driver, Event};
use crate::spinner::Spinner;
use crate::{
    Backend, Error, ErrorKind, Partitioner, TokenProvider, affinity, blocking, clock, fork,
    resolver, security, threads,
};

/// Long enough for a caller that is running on another core to hear its record's outcome and send
/// the next.
const RUNNING_CALLER_WAIT: Duration = Duration::from_micros(5);
/// The same for a caller that has to be woken, or given this core.
const WAKING_CALLER_WAIT: Duration = Duration::from_micros(25);
/// A timeout of centuries overflows in some kernels, which then refuse it or return at once.
const SLEEP_MAX: Duration = Duration::from_secs(3600);
/// Turns that are closer together than this have had no pause between them that matters.
const PAUSE_MIN: Duration = Duration::from_millis(50);
/// A peer that never stops sending must not keep the sender from its deadlines.
const CATCH_UP_POLLS_MAX: usize = 64;

/// What the thread is started with.
pub(crate) struct Plan {
    pub(crate) config: Config,
    pub(crate) sink: Sink,
    pub(crate) partitioner: Option<Box<dyn Partitioner>>,
    pub(crate) token_provider: Option<Box<dyn TokenProvider>>,
}

/// What the thread hands back once it runs.
pub(crate) struct Started {
    pub(crate) accumulator: Arc<Accumulator>,
    pub(crate) backend: Backend,
    pub(crate) io_uring_refusal: Option<io::Error>,
}

pub(crate) fn spawn(plan: Plan) -> Result<(Started, JoinHandle<()>), Error> {
    let (report, reports) = mpsc::sync_channel(1);
    // It tells one producer's events from another's, and has the level that no filter drops.
    let span = tracing::error_span!(parent: None, "producer", client_id = plan.config.client_id);
    let run = move || match Running::start(plan) {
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
    fork::watch().map_err(|e| no_thread(&e))?;
    let thread =
        threads::spawn("kuring-sender", move || span.in_scope(run)).map_err(|e| no_thread(&e))?;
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
    lookups: BlockingTasks<Vec<SocketAddr>>,
    compressors: Compressors,
    sender: Sender,
    spins: bool,
}

impl Running {
    /// This runs on the new thread: a ring belongs to the thread that made it, and the slab should
    /// be first touched from the CPU that the sender is pinned to.
    fn start(plan: Plan) -> Result<(Self, Started), Error> {
        let Plan { config, sink, partitioner, token_provider } = plan;
        blocking::become_sender();
        match config.sender_cpu {
            Some(cpu) => affinity::pin(cpu)?,
            None => affinity::unpin(),
        }
        clock::now();
        let (driver, io_uring_refusal) = driver::open(&config)?;
        let driver = security::secure(driver, &config.security)?;
        let (alarm, spins) = (driver.alarm(), config.sender_spins);
        let authenticator = security::authenticator(&config.security, token_provider, &alarm)?;
        let lookups = BlockingTasks::new("kuring-dns", alarm.clone());
        let compressors = Compressors::start(&config, &alarm).map_err(|error| {
            Failure::new(ErrorKind::System, format!("cannot start compression.threads: {error}"))
        })?;
        let mut sender =
            Sender::new(config, sink, partitioner, Box::new(move || alarm()), fastrand::u64(..))?;
        if let Some(authenticator) = authenticator {
            sender.authenticate_with(authenticator);
        }
        let started = Started {
            accumulator: sender.accumulator().clone(),
            backend: driver.backend(),
            io_uring_refusal,
        };
        Ok((Self { driver, lookups, compressors, sender, spins }, started))
    }

    fn run(mut self) {
        let breakdown = match catch_unwind(AssertUnwindSafe(|| self.serve())) {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(Cause::new(format_args!("its I/O driver failed: {error}"))),
            Err(_) => Some(Cause::new("it panicked, which is a bug in kuring")),
        };
        let Self { driver, compressors, mut sender, .. } = self;
        drop(driver);
        sender.accumulator().activity().during(SlowWork::Compressing, || drop(compressors));
        // Should this panic too, dropping the sender still gives every waiter an error.
        if let Some(cause) = breakdown {
            sender.handle_breakdown(cause);
            while !sender.is_finished() {
                sender.handle_turn(clock::now());
                while sender.poll_action().is_some() {}
                thread::sleep(Duration::from_millis(1));
            }
        }
    }

    fn serve(&mut self) -> io::Result<()> {
        let mut spinners =
            [Spinner::holding(RUNNING_CALLER_WAIT), Spinner::yielding(WAKING_CALLER_WAIT)];
        let mut now = clock::now();
        loop {
            self.sender.handle_wall_clock(now, ThisThread.unix_millis());
            self.sender.handle_turn(now);
            if self.sender.is_finished() {
                return Ok(());
            }
            self.carry_out_actions()?;
            let Self { sender, spins, .. } = self;
            // The next record's request then shares a system call with what the driver has queued.
            // Two lulls never come in a row, so the driver is polled in the next round.
            let has_next_record = !*spins
                && sender.take_lull()
                && spinners
                    .iter_mut()
                    .any(|spinner| spinner.wait(Time::NEVER, || sender.has_news()));
            if !has_next_record {
                let may_sleep = !*spins && sender.try_sleep();
                let timeout = if may_sleep {
                    sender.poll_timeout().since(clock::now())
                } else {
                    Duration::ZERO
                };
                self.report_events(timeout.min(SLEEP_MAX))?;
            }
            now = self.catch_up(now)?;
        }
    }

    fn carry_out_actions(&mut self) -> io::Result<()> {
        let Self { driver, lookups, compressors, sender, .. } = self;
        while let Some(action) = sender.poll_action() {
            match action {
                Action::Resolve(id, lookup) => {
                    lookups.start(id, move || resolver::resolve(&lookup))
                }
                Action::Pack(job) => compressors.run(job),
                Action::Connect(id, address) => driver.connect(id, address, sender.host_of(id))?,
                Action::Send(id, frame) => driver.send(id, frame)?,
                Action::Close(id) => driver.close(id)?,
            }
        }
        while let Some(id) = sender.poll_stalled() {
            if let Some(progress) = driver.progress(id) {
                sender.handle_progress(clock::now(), id, progress);
            }
        }
        Ok(())
    }

    /// Tells the sender what has happened, after waiting up to `timeout` if nothing has. Returns
    /// whether any connection had an event.
    fn report_events(&mut self, timeout: Duration) -> io::Result<bool> {
        let Self { driver, lookups, compressors, sender, .. } = self;
        let mut any_event = false;
        driver.poll(timeout, &mut |id, event| {
            any_event = true;
            match event {
                Event::Connected => sender.handle_connected(clock::now(), id),
                Event::Sent(frame) => sender.handle_sent(clock::now(), id, frame),
                Event::Released => sender.handle_released(),
                Event::Received(bytes) => sender.handle_received(clock::now(), id, bytes),
                Event::Disconnected(error) => sender.handle_disconnected(clock::now(), id, error),
            }
        })?;
        for (id, found) in lookups.finished() {
            sender.handle_resolved(clock::now(), id, found);
        }
        for job in compressors.finished() {
            sender.handle_packed(clock::now(), job.unwrap_or_else(|panic| resume_unwind(panic)));
        }
        Ok(any_event)
    }

    /// The time for the next turn, by which all that had arrived has been read.
    ///
    /// The process may have been stopped since the last poll, or in it, which then ends as
    /// interrupted with nothing read. Answers that came meanwhile must count before any deadline.
    fn catch_up(&mut self, last_turn: Time) -> io::Result<Time> {
        let now = clock::now();
        if now.since(last_turn) >= PAUSE_MIN && self.sender.poll_timeout() <= now {
            for _ in 0..CATCH_UP_POLLS_MAX {
                if !self.report_events(Duration::ZERO)? {
                    break;
                }
            }
        }
        Ok(now)
    }
}
