//! One turn of the event loop, which joins the core's `Sender` to sockets, the resolver and the
//! compression threads.
//!
//! The sender does no I/O. In each turn it says what it wants done, and is then told what has
//! happened. The sender thread and a host that drives the sender run the same steps, and differ
//! only in where a turn begins and ends. Nothing here starts the sender thread or changes the thread
//! that it runs on.

use std::io;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use kuring_core::accumulator::interception::Observer;
use kuring_core::accumulator::partitioner::Partitioner;
use kuring_core::accumulator::{Accumulator, Caller, Sink, SlowWork};
use kuring_core::base::time::Time;
use kuring_core::config::Config;
use kuring_core::sender::{Action, Sender};
use kuring_core::types::error::{Cause, Error, ErrorKind, Failure};

use super::compressors::Compressors;
use super::spinner::Spinner;
use crate::net::resolver::{AddressHook, Resolver};
use crate::net::{self, Backend, Event, HostDoorbell, IoDriver};
use crate::sasl;
use crate::sys::clock::{self, ThisThread};
use crate::sys::threads::Threads;
use crate::sys::{SenderWaker, buffer_file};

/// Long enough for a caller that is running on another core to get its record's outcome and send
/// the next record.
const RUNNING_CALLER_WAIT: Duration = Duration::from_micros(5);
/// Long enough for a caller that must first be woken, or be given this core, to do the same.
const WAKING_CALLER_WAIT: Duration = Duration::from_micros(25);
/// A timeout of centuries overflows in some kernels, which then refuse it or return at once.
const SLEEP_MAX: Duration = Duration::from_secs(3600);
/// If two turns are at least this far apart, the process may have been paused between them.
const PAUSE_MIN: Duration = Duration::from_millis(50);
/// A peer that never stops sending must not keep the sender from its deadlines.
const CATCH_UP_POLLS_MAX: usize = 64;
/// The sender stops filling a frame only at a much greater length. So behind one this short, no
/// request waits for the frame to be handed back.
const QUIET_FRAME_LEN_MAX: usize = 64 << 10;

/// What a sender is made from: the settings, and the user's own code.
pub(crate) struct Plan {
    pub(crate) config: Config,
    pub(crate) address_hook: Option<AddressHook>,
    pub(crate) own_tls: net::OwnTls,
    pub(crate) sink: Sink,
    /// It is there from the first turn, in which recovered records may have outcomes.
    pub(crate) observer: Option<Box<dyn Observer>>,
    pub(crate) partitioner: Option<Box<dyn Partitioner>>,
    pub(crate) login_hooks: sasl::Hooks,
    pub(crate) threads: Threads,
}

/// Runs `turns`, and turns a broken driver or a panic into the cause that records then fail with.
pub(super) fn guarded<T>(turns: impl FnOnce() -> io::Result<T>) -> Result<T, Cause> {
    match catch_unwind(AssertUnwindSafe(turns)) {
        Ok(result) => result.map_err(|error| {
            Cause::new(format!("its I/O driver failed: {error}")).with_source(error)
        }),
        Err(_) => Err(Cause::new("it panicked, which is a bug in kuring")),
    }
}

pub(super) struct EventLoop {
    driver: Box<dyn IoDriver>,
    lookups: Resolver,
    compressors: Compressors,
    sender: Sender,
    /// Whether `sender.idle=spin` forbids sleeping.
    spins: bool,
    /// The two stages of waiting for a caller's next record. The first keeps the core, because
    /// yielding it would hand it to a broker on the same machine.
    spinners: [Spinner; 2],
    /// With `acks=0`, being sent is a record's outcome.
    expects_responses: bool,
    /// The time that the next turn gives the sender.
    now: Time,
    /// When the sender next has work if nothing happens, as of the end of the host's last turn.
    due_at: Time,
}

impl EventLoop {
    /// Also returns why io_uring was refused, if the driver fell back to poll.
    ///
    /// Call it on the thread that will run the turns. An io_uring belongs to the thread that made
    /// it, and the slab should be first touched from the CPU that the sender runs on.
    pub(super) fn new(plan: Plan) -> Result<(Self, Option<io::Error>), Error> {
        Self::with_wake_filter(plan, || true)
    }

    /// The same, but an application's thread wakes the sender only if `must_wake` says so there.
    pub(super) fn with_wake_filter(
        plan: Plan,
        must_wake: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<(Self, Option<io::Error>), Error> {
        let Plan {
            config,
            address_hook,
            own_tls,
            sink,
            observer,
            partitioner,
            login_hooks,
            threads,
        } = plan;
        let (driver, io_uring_refusal) = net::open(&config)?;
        let driver = net::with_tls(driver, &config.security, own_tls, &threads)?;
        let (waker, spins) = (driver.waker(), config.sender_spins);
        let authenticator = sasl::authenticator(&config, login_hooks, &threads, &waker)?;
        let lookups = Resolver::new(address_hook, threads.clone(), waker.clone());
        let compressors = Compressors::start(&config, &threads, &waker).map_err(|error| {
            Failure::new(ErrorKind::System, format!("cannot start compression.threads: {error}"))
                .with_source(error)
        })?;
        let (file, expects_responses) = (buffer_file::open(&config)?, config.acks != 0);
        let waker = Box::new(move || {
            if must_wake() {
                waker();
            }
        });
        let mut sender =
            Sender::with_file(config, file, sink, partitioner, waker, fastrand::u64(..))?;
        #[cfg(target_os = "linux")]
        crate::sys::after_fork::watch(sender.accumulator());
        if let Some(observer) = observer {
            sender.accumulator().observe_with(observer);
        }
        if let Some(authenticator) = authenticator {
            sender.authenticate_with(authenticator);
        }
        let spinners =
            [Spinner::holding(RUNNING_CALLER_WAIT), Spinner::yielding(WAKING_CALLER_WAIT)];
        let (now, due_at) = (clock::now(), Time::ZERO);
        let event_loop = Self {
            driver,
            lookups,
            compressors,
            sender,
            spins,
            spinners,
            expects_responses,
            now,
            due_at,
        };
        Ok((event_loop, io_uring_refusal))
    }

    pub(super) fn accumulator(&self) -> &Arc<Accumulator> {
        self.sender.accumulator()
    }

    pub(super) fn backend(&self) -> Backend {
        self.driver.backend()
    }

    pub(super) fn waker(&self) -> SenderWaker {
        self.driver.waker()
    }

    pub(super) fn doorbell(&mut self) -> io::Result<HostDoorbell> {
        self.driver.doorbell()
    }

    /// Lets the sender work, carries out its actions, and waits for the next event or deadline.
    /// It breaks once the producer has closed. An error means that the driver is broken.
    pub(super) fn turn(&mut self) -> io::Result<ControlFlow<()>> {
        if self.work(false)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        // If a record comes now, its request shares a system call with what the driver has queued.
        // The sender never expects a record in two turns running, so the next turn polls.
        if !self.spin_for_next_record() {
            let timeout = self.try_sleep();
            self.report_events(timeout)?;
        }
        self.now = self.catch_up(self.now)?;
        Ok(ControlFlow::Continue(()))
    }

    /// A turn that the host runs. It ends with the sender's work, and not with the wait, so that
    /// the host finds all that the events have brought about when it returns.
    ///
    /// It waits up to `timeout`, unless the host may already have something to find, or `is_woken`.
    pub(super) fn turn_for_host(
        &mut self,
        timeout: Duration,
        is_woken: impl Fn() -> bool,
    ) -> io::Result<ControlFlow<()>> {
        let mut may_wait = !timeout.is_zero() && !self.spins;
        if self.sender.has_news() {
            let now = clock::now();
            // A deadline is judged only after reading what has arrived while the host was away.
            if now < self.due_at {
                self.now = now;
                may_wait &= !self.accumulator().has_callers();
                let failures = may_wait.then(|| self.accumulator().failed_records());
                if self.work(may_wait && self.expects_responses)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                may_wait = failures.is_some_and(|n| n == self.accumulator().failed_records());
            }
        }
        let timeout =
            if may_wait && !is_woken() { timeout.min(self.try_sleep()) } else { Duration::ZERO };
        self.report_events(timeout)?;
        self.now = self.catch_up(self.now)?;
        let flow = self.work(false)?;
        self.driver.submit()?;
        self.due_at = self.sender.poll_timeout();
        Ok(flow)
    }

    /// Has the doorbell rung for whatever needs a turn, and returns how long the host may sleep.
    pub(super) fn arm(&mut self) -> io::Result<Duration> {
        let timeout = self.try_sleep();
        Ok(if !timeout.is_zero() && self.driver.arm()? { timeout } else { Duration::ZERO })
    }

    /// Closes the sockets and ends the compression threads. If the loop broke down, it then fails
    /// every record and call that is left with that cause.
    pub(super) fn shut_down(self, breakdown: Option<Cause>) {
        self.shut_down_by(breakdown, Time::NEVER);
    }

    /// The same, but waits only until `deadline` for a thread that is still writing a record.
    pub(super) fn shut_down_by(self, breakdown: Option<Cause>, deadline: Time) {
        let Self { driver, compressors, mut sender, .. } = self;
        drop(driver);
        sender.accumulator().activity().during(SlowWork::Compressing, || drop(compressors));
        // If this panics too, dropping the sender still gives every waiter an error.
        if let Some(cause) = breakdown {
            sender.handle_breakdown(cause);
            loop {
                sender.handle_turn(clock::now());
                while sender.poll_action().is_some() {}
                if sender.is_finished() || clock::now() >= deadline {
                    break;
                }
                thread::sleep(Duration::from_millis(1));
            }
        }
    }

    /// Lets the sender work, and carries out its actions. It breaks once the producer has closed.
    fn work(&mut self, sends_quietly: bool) -> io::Result<ControlFlow<()>> {
        self.sender.handle_wall_clock(self.now, ThisThread.unix_millis());
        self.sender.handle_turn(self.now);
        if self.sender.is_finished() {
            return Ok(ControlFlow::Break(()));
        }
        self.carry_out_actions(sends_quietly).map(ControlFlow::Continue)
    }

    /// Tells other threads that the sender sleeps, and returns for how long it may.
    fn try_sleep(&mut self) -> Duration {
        if self.spins || !self.sender.try_sleep() {
            return Duration::ZERO;
        }
        self.sender.poll_timeout().since(clock::now()).min(SLEEP_MAX)
    }

    /// With no linger, a caller that has just been given its last outcome often sends again at
    /// once. This waits briefly for that record without sleeping, and says whether it came.
    fn spin_for_next_record(&mut self) -> bool {
        let Self { sender, spins, spinners, .. } = self;
        !*spins
            && sender.take_lull()
            && spinners.iter_mut().any(|spinner| spinner.wait(Time::NEVER, || sender.has_news()))
    }

    fn carry_out_actions(&mut self, sends_quietly: bool) -> io::Result<()> {
        let Self { driver, lookups, compressors, sender, .. } = self;
        while let Some(action) = sender.poll_action() {
            match action {
                Action::Resolve(id, lookup) => lookups.start(id, lookup),
                Action::Pack(job) => compressors.run(job),
                Action::Connect(id, address) => driver.connect(id, address, sender.host_of(id))?,
                Action::Send(id, frame) if sends_quietly && frame.len() <= QUIET_FRAME_LEN_MAX => {
                    driver.send_quietly(id, frame)?
                }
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

    /// Returns the time for the next turn, and makes sure that what had arrived by then has been
    /// read.
    ///
    /// The process may have been paused since the last poll, or during it. Such a poll ends as
    /// interrupted, with nothing read. Responses that came meanwhile must be handled before any
    /// deadline is, or their requests would time out wrongly.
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
