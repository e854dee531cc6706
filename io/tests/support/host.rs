//! The loops in which a host may run a driven producer's turns.

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::{Driver, PATIENCE};

/// A driver, and the way in which its thread sleeps.
pub(crate) struct Host {
    pub(crate) driver: kuring::Driver,
    sleep: Sleep,
}

enum Sleep {
    InTheTurn,
    LevelTriggered,
    EdgeTriggered(Poll),
    #[cfg(target_os = "linux")]
    InItsOwnRing(Box<io_uring::IoUring>),
}

impl Host {
    /// Each kind of host that this machine can have.
    pub(crate) fn kinds() -> Vec<fn(kuring::Driver) -> Self> {
        let mut kinds: Vec<fn(_) -> _> =
            vec![Self::turning, Self::level_triggered, Self::edge_triggered];
        #[cfg(target_os = "linux")]
        if Driver::io_uring().backend == kuring::Backend::IoUring {
            kinds.push(|driver| {
                let ring = Box::new(io_uring::IoUring::new(4).unwrap());
                Self { driver, sleep: Sleep::InItsOwnRing(ring) }
            });
        }
        kinds
    }

    pub(crate) fn turning(driver: kuring::Driver) -> Self {
        Self { driver, sleep: Sleep::InTheTurn }
    }

    pub(crate) fn level_triggered(driver: kuring::Driver) -> Self {
        Self { driver, sleep: Sleep::LevelTriggered }
    }

    pub(crate) fn edge_triggered(driver: kuring::Driver) -> Self {
        let poll = Poll::new().unwrap();
        let source = &mut SourceFd(&driver.as_raw_fd());
        poll.registry().register(source, Token(0), Interest::READABLE).unwrap();
        Self { driver, sleep: Sleep::EdgeTriggered(poll) }
    }

    /// Runs the loop until `is_so`, which is asked after each turn.
    #[track_caller]
    pub(crate) fn run_until(&mut self, what: &str, is_so: impl FnMut() -> bool) {
        self.run(what, is_so, |timeout| timeout);
    }

    /// The same, but it sleeps through the driver's deadlines. So none of them can hide an event
    /// that has not made the descriptor readable.
    #[track_caller]
    pub(crate) fn run_by_events_until(&mut self, what: &str, is_so: impl FnMut() -> bool) {
        self.run(what, is_so, |timeout| if timeout.is_zero() { timeout } else { PATIENCE });
    }

    #[track_caller]
    fn run(
        &mut self,
        what: &str,
        mut is_so: impl FnMut() -> bool,
        limit: fn(Duration) -> Duration,
    ) {
        let began = Instant::now();
        while !is_so() {
            if let Sleep::InTheTurn = self.sleep {
                self.driver.turn(PATIENCE);
            } else {
                let timeout = limit(self.driver.before_sleep()).min(PATIENCE);
                self.sleep(timeout);
                self.driver.turn(Duration::ZERO);
            }
            assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        }
    }

    fn sleep(&mut self, timeout: Duration) {
        match &mut self.sleep {
            Sleep::InTheTurn | Sleep::LevelTriggered => _ = is_readable(&self.driver, timeout),
            // Before Linux 6.1, the driver's ring interrupts the wait.
            Sleep::EdgeTriggered(poll) => {
                _ = poll.poll(&mut Events::with_capacity(1), Some(timeout))
            }
            #[cfg(target_os = "linux")]
            Sleep::InItsOwnRing(ring) => sleep_in_ring(ring, self.driver.as_raw_fd(), timeout),
        }
    }
}

pub(crate) fn is_readable(driver: &kuring::Driver, timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).unwrap();
    rustix::event::poll(&mut [PollFd::new(driver, PollFlags::IN)], Some(&timeout)) != Ok(0)
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn sleep_in_ring(ring: &mut io_uring::IoUring, descriptor: i32, timeout: Duration) {
    use io_uring::{opcode, squeue, types};

    let timeout = types::Timespec::from(timeout);
    let readable = opcode::PollAdd::new(types::Fd(descriptor), libc::POLLIN as u32).build();
    let entries = [
        readable.flags(squeue::Flags::IO_LINK),
        opcode::LinkTimeout::new(&raw const timeout).build(),
    ];
    // SAFETY: only `timeout` is pointed to, and it outlives the wait for both completions.
    unsafe { ring.submission().push_multiple(&entries) }.unwrap();
    while ring.completion().len() < entries.len() {
        let _ = ring.submit_and_wait(entries.len());
    }
    ring.completion().for_each(drop);
}
