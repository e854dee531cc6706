//! The eventfd through which the thread of a ring is woken, wherever that thread sleeps.
//!
//! Other threads always write to it. While the thread sleeps in the ring, a read of the eventfd is
//! pending there. While it sleeps in the host's loop, the eventfd is the doorbell, and the ring
//! signals it too. The ring's own descriptor would not do, because work that the kernel has deferred
//! wakes nobody who polls that.
//!
//! The two are never combined. A signal would end the read, whose completion would be signalled,
//! and an idle host would be woken for ever.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};
use std::time::Duration;

use io_uring::opcode;
use io_uring::types::Fd;
use rustix::event::{EventfdFlags, eventfd};

use super::{UringDriver, WAKEUP};
use crate::net::HostDoorbell;
use crate::sys::SenderWaker;

pub(super) struct Wakeups {
    eventfd: Arc<OwnedFd>,
    /// The target of a read of the eventfd.
    buffer: Box<u64>,
    /// A read is in the kernel, which may write to `buffer`.
    is_reading: bool,
    /// The ring signals the eventfd.
    is_armed: bool,
}

impl Wakeups {
    pub(super) fn new() -> io::Result<Self> {
        let eventfd = Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        Ok(Self { eventfd, buffer: Box::new(0), is_reading: false, is_armed: false })
    }

    pub(super) fn waker(&self) -> SenderWaker {
        let eventfd = Arc::downgrade(&self.eventfd);
        Arc::new(move || _ = eventfd.upgrade().map(|eventfd| signal(&eventfd)))
    }

    pub(super) fn is_reading(&self) -> bool {
        self.is_reading
    }

    pub(super) fn finish_reading(&mut self) {
        self.is_reading = false;
    }

    pub(super) fn leak_buffer(&mut self) {
        std::mem::forget(std::mem::take(&mut self.buffer));
    }
}

fn signal(eventfd: &OwnedFd) {
    // Adding one to an eventfd fails only when its counter is about to overflow.
    let _ = rustix::io::write(eventfd, &1_u64.to_ne_bytes());
}

impl UringDriver {
    /// Queues the read that a poll with this `timeout` needs. One that may wait must be ended by a
    /// wake-up. One that follows the host's sleep must empty the eventfd, or it would stay readable.
    pub(super) fn listen_for_wakeups(&mut self, timeout: Duration) -> io::Result<()> {
        let was_armed = std::mem::take(&mut self.wakeups.is_armed);
        if was_armed {
            self.ring.completion().disable_eventfd();
        }
        if self.wakeups.is_reading || (timeout.is_zero() && !was_armed) {
            return Ok(());
        }
        let Wakeups { eventfd, buffer, .. } = &mut self.wakeups;
        let read = opcode::Read::new(Fd(eventfd.as_raw_fd()), (&raw mut **buffer).cast(), 8)
            .rw_flags(if timeout.is_zero() { libc::RWF_NOWAIT } else { 0 });
        // SAFETY: the read writes 8 bytes to the boxed `u64`. Nothing else touches the box, and the
        // driver frees it only once the completion has cleared `is_reading` (rule 4).
        unsafe { self.push(read.build().user_data(WAKEUP))? };
        self.wakeups.is_reading = true;
        Ok(())
    }

    pub(super) fn register_doorbell(&mut self) -> io::Result<HostDoorbell> {
        let eventfd = self.wakeups.eventfd.clone();
        self.ring.completion().disable_eventfd();
        self.ring.submitter().register_eventfd(eventfd.as_raw_fd())?;
        Ok(HostDoorbell {
            descriptor: eventfd.try_clone()?,
            ring: Box::new(move || signal(&eventfd)),
        })
    }

    pub(super) fn arm_doorbell(&mut self) -> io::Result<bool> {
        if self.wakeups.is_reading {
            self.cancel(WAKEUP)?;
            return Ok(false);
        }
        if !self.ring.submission().is_empty() {
            self.enter(Duration::ZERO)?;
        }
        self.ring.completion().enable_eventfd();
        self.wakeups.is_armed = true;
        // The kernel publishes its work and then looks whether to signal. We do the reverse, so
        // one of us sees the other.
        fence(Ordering::SeqCst);
        Ok(!self.needs_enter() && self.ring.completion().is_empty())
    }
}
