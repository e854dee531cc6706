//! Starts every thread of the library.
//!
//! A new thread inherits its starter's CPUs and scheduling policy. If the starter is pinned and spins
//! under a real-time policy, the new thread never runs, and so cannot move itself. The starter therefore
//! places it, and the thread waits until that is done. Threads and programs that other libraries start
//! for us, such as those of an HTTP client, are started from a thread that has been placed.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread::{self, JoinHandle};

use kuring_core::config::{Config, CpuList};
use kuring_core::types::error::{Error, ErrorKind, Failure};

use super::affinity::{self, CPUS_MAX, Cpus};
use super::fork::{self, PerProcess};
use super::mutex::lock;
use super::placement::{self, Placement, Surroundings};
use super::signals::SignalsBlocked;

/// What `Builder::on_thread_start` was given.
pub(crate) type StartHook = Arc<dyn Fn(&str) + Send + Sync>;

/// One for each open producer, oldest first.
static PRODUCERS: PerProcess<Mutex<Vec<Weak<Rules>>>> = PerProcess::new();

/// Starts the threads of one producer.
#[derive(Clone)]
pub(crate) struct Threads(Arc<Rules>);

struct Rules {
    placement: Placement,
    sender_cpus: Option<CpuList>,
    allows_real_time_sender: bool,
    hook: Option<StartHook>,
}

impl Threads {
    /// Call it on the thread that builds the producer.
    pub(crate) fn new(config: &Config, hook: Option<StartHook>) -> Result<Self, Error> {
        fork::watch().map_err(no_thread)?;
        if let Some(list) = &config.thread_cpus {
            // Only the kernel knows which CPUs it allows, and it can be asked only by moving a thread.
            Held::start("kuring-probe", None, || ())
                .map_err(no_thread)?
                .pin("threads.cpus", list)?;
        }
        let around = surroundings(&producers());
        let placement = Placement {
            builder: around.starter.clone(),
            given: config.thread_cpus.as_ref().map(affinity::listed),
            sender: config.sender_cpus.as_ref().map(affinity::listed),
            spins: config.sender_spins,
        };
        let allows_real_time_sender = placement.allows_real_time_sender(&around);
        let sender_cpus = config.sender_cpus.clone();
        let rules = Arc::new(Rules { placement, sender_cpus, allows_real_time_sender, hook });
        let mut all = lock(PRODUCERS.get());
        all.retain(|rules| rules.strong_count() > 0);
        all.push(Arc::downgrade(&rules));
        Ok(Self(rules))
    }

    pub(crate) fn spawn_sender(
        &self,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<JoinHandle<()>, Error> {
        let Rules { placement, sender_cpus, allows_real_time_sender, hook } = &*self.0;
        let held = Held::start("kuring-sender", hook.clone(), work).map_err(no_thread)?;
        let policy = match allows_real_time_sender {
            true => Ok(()),
            false => affinity::leave_real_time(&held.thread),
        };
        let Some(list) = sender_cpus else {
            let around = surroundings(&producers());
            let moved = held.move_to(&placement.cpus(&around), &around);
            return Ok(held.release(policy.and(moved)));
        };
        match held.pin("sender.cpu", list) {
            Ok(()) => Ok(held.release(policy)),
            Err(error) => {
                held.cancel();
                Err(error)
            }
        }
    }

    /// Starts any thread but the sender. It logs in the caller's span, which is its producer's.
    pub(crate) fn spawn(
        &self,
        name: &'static str,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let (span, around) = (tracing::Span::current(), surroundings(&producers()));
        let held = Held::start(name, self.0.hook.clone(), move || span.in_scope(work))?;
        Ok(held.release_as_helper(&self.0.placement.cpus(&around), &around))
    }
}

/// Starts a thread that belongs to no one producer. It takes the hook of the oldest that has one.
pub(crate) fn spawn_shared(
    name: &'static str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let producers = producers();
    let placements: Vec<_> = producers.iter().map(|rules| &rules.placement).collect();
    let (hook, around) =
        (producers.iter().find_map(|rules| rules.hook.clone()), surroundings(&producers));
    let cpus = placement::shared_cpus(&placements, &around);
    Ok(Held::start(name, hook, work)?.release_as_helper(&cpus, &around))
}

fn no_thread(error: io::Error) -> Failure {
    Failure::new(ErrorKind::System, format!("cannot start a thread: {error}")).with_source(error)
}

fn producers() -> Vec<Arc<Rules>> {
    lock(PRODUCERS.get()).iter().filter_map(Weak::upgrade).collect()
}

fn surroundings(producers: &[Arc<Rules>]) -> Surroundings {
    let spinning = producers.iter().filter_map(|rules| rules.placement.spinning());
    Surroundings {
        process: affinity::of_process(),
        starter: affinity::of_this_thread(),
        spinning: spinning.flatten().copied().collect(),
    }
}

/// A new thread that waits to be placed. If this is dropped, the thread ends without doing its work.
struct Held {
    thread: JoinHandle<()>,
    /// The thread itself logs a failure to place it, because its starter may hold a lock.
    placed: mpsc::Sender<io::Result<()>>,
}

impl Held {
    fn start(
        name: &'static str,
        hook: Option<StartHook>,
        work: impl FnOnce() + Send + 'static,
    ) -> io::Result<Self> {
        let (placed, placing) = mpsc::channel();
        let run = move || {
            let Ok(placed) = placing.recv() else { return };
            if let Err(error) = placed {
                tracing::warn!("{name} keeps the CPUs or the priority that it inherited: {error}");
            }
            if hook.is_some_and(|hook| catch_unwind(AssertUnwindSafe(|| hook(name))).is_err()) {
                tracing::error!("the hook of on_thread_start panicked; {name} runs all the same");
            }
            work();
        };
        // A thread inherits its starter's mask. If it set its own, it would first run without it.
        let _blocked = SignalsBlocked::on_this_thread()?;
        Ok(Self { thread: thread::Builder::new().name(name.into()).spawn(run)?, placed })
    }

    /// Moves it to the CPUs of a setting, which may be outside the affinity of every other thread.
    fn pin(&self, key: &str, list: &CpuList) -> Result<(), Error> {
        let Err(error) = affinity::confine(&self.thread, &affinity::listed(list)) else {
            return Ok(());
        };
        let why = match affinity::confine(&self.thread, &(0..CPUS_MAX).collect()) {
            Ok(allowed) => {
                let allowed = Vec::from_iter(allowed);
                format!("the kernel lets this process run only on CPUs {allowed:?}")
            }
            Err(_) => format!("cannot set a thread's CPUs: {error}"),
        };
        let failure = Failure::new(ErrorKind::Config, format!("{key}={list}: {why}"));
        Err(failure.with_source(error).into())
    }

    fn move_to(&self, cpus: &Cpus, around: &Surroundings) -> io::Result<()> {
        if cpus.is_empty() || *cpus == around.starter {
            return Ok(());
        }
        affinity::confine(&self.thread, cpus).map(drop)
    }

    /// The policy comes first, so that it never arrives on another CPU with a real-time priority.
    fn release_as_helper(self, cpus: &Cpus, around: &Surroundings) -> JoinHandle<()> {
        let placed = affinity::leave_real_time(&self.thread).and(self.move_to(cpus, around));
        self.release(placed)
    }

    fn release(self, placed: io::Result<()>) -> JoinHandle<()> {
        // The thread is waiting for this, so it cannot have dropped its end.
        let _ = self.placed.send(placed);
        self.thread
    }

    /// Returns once the thread has dropped its work.
    fn cancel(self) {
        drop(self.placed);
        let _ = self.thread.join();
    }
}
